"""One more turn of a conversation: what the user asks, in what words, and what the assistant does and replies."""

from itertools import combinations
from random import Random

from ..domains.domain import Domain, Question, Request, spoken
from ..domains.toolkit import decode_result
from ..load.literal import shows
from .chaining import Chain, Done
from .conversation import Conversation, DeadEnd, Made, Topic
from .dials import Style
from .menus import slots_of
from .wording import ASIDE, Voice, fill_reply, is_shared, options

MAX_CALLS_A_TURN = 7
MAX_DECOYS = 3
_UNDOING = ("cancel", "close", "delete", "remove", "rm", "unfollow")


def pick_request(conversation: Conversation, rng: Random, distance: float = 0) -> tuple[Domain, Request]:
    """Actions are drawn twice as often as questions. A high `distance` favours those that can refer back."""
    domain, requests = rng.choice(list(conversation.menu.requests.items()))
    if rng.random() < distance**2:
        raised = conversation.kinds_raised
        requests = [step for step in requests if not raised.isdisjoint(slots_of(domain, step).values())] or requests
    return domain, rng.choices(requests, [1 if isinstance(request, Question) else 2 for request in requests])[0]


def plain_turn(chain: Chain, style: Style, count: int, most_calls: int) -> None:
    """Add a turn of up to `count` requests."""
    done: list[Done] = []
    for _ in range(count):
        domain, request = pick_request(chain.now, chain.rng, style.distance)
        if len(done) == 1 and not chain.lookups_left and chain.rng.random() < 0.3 and slots_of(*done[-1][:2]):
            domain, request = done[-1][:2]  # the same for another value, as parallel calls often are
        elif any(one.request.tool == request.tool for one in done):
            continue
        if chain.now.closed:
            raise DeadEnd("a request followed a final one")
        done.append(chain.carry_out(domain, request))
        if len(chain.calls) > most_calls:
            raise DeadEnd("too many calls")
        chain.now.closed = request.final
    count = len(done)
    parallel = count > 1 and _are_independent(chain, done)
    if not parallel and len({one.request.tool for one in done}) < count:
        raise DeadEnd("one request would have done for two")
    if count > 1:
        _check_each_is_needed(chain, done)
    links = chain.voice.links("also" if parallel else "then", count)
    sentences = [_word(chain, style, request, link) for request, link in zip(done, links, strict=True)]
    if chain.rng.random() < style.interference:
        sentences += _aside(chain)
    steps = [chain.calls] if parallel else [[made] for made in chain.calls]
    chain.now.tags += ["parallel"] if parallel else []
    chain.now.add_turn(" ".join(chain.preface + sentences), steps, " ".join(reply(one, chain.rng) for one in done))


def _word(chain: Chain, style: Style, done: Done, link: str | None) -> str:
    request = done.request
    phrases = request.hints if request.hints and chain.rng.random() < style.ambiguity else request.phrases
    if is_shared(phrases):
        chain.now.tags.append("shared wording")
    return chain.voice.request(phrases, {name: reference.words for name, reference in done.slots.items()}, link)


def reply(done: Done, rng: Random) -> str:
    result, phrases = decode_result(done.made.result), done.request.reply
    if callable(phrases):
        return spoken(phrases(result))
    values = done.made.call.arguments | (result if isinstance(result, dict) else {"result": result})
    return fill_reply(rng.choice(options(phrases)), values)


def _are_independent(chain: Chain, done: list[Done]) -> bool:
    """Whether the calls need nothing from each other, and do the same in the opposite order."""
    nodes = {made.node for made in chain.calls}
    if len(chain.calls) > len(done) or any(slot.source in nodes for one in done for slot in one.slots.values()):
        return False
    backwards = chain.start.copy()
    same_results = all(backwards.call(made.call) == made.result for made in reversed(chain.calls))
    return same_results and backwards.same_state(chain.now.environment)


def _check_each_is_needed(chain: Chain, done: list[Done]) -> None:
    """Nobody asks for something and then for its undoing."""
    for earlier, later in combinations(done, 2):
        touched = earlier.made.result + earlier.made.call.key
        if later.request.tool.startswith(_UNDOING) and any(shows(touched, slot.value) for slot in later.slots.values()):
            raise DeadEnd("one request undid another")
    actions: list[Made] = [one.made for one in done if not isinstance(one.request, Question)]
    for skipped in actions if len(actions) > 1 else ():
        without = chain.start.copy()
        for made in chain.calls:
            if made is not skipped:
                without.call(made.call)
        if without.same_state(chain.now.environment):
            raise DeadEnd("one request undid another")


def _aside(chain: Chain) -> list[str]:
    """A sentence that names wrong values of a kind that the last request is about."""
    now = chain.now
    topics = [topic for topic in now.topics if topic.turn == now.turns]
    asked_about = [topic for topic in topics if topic.request == now.requests - 1 and topic.reference.words]
    if not asked_about:
        return []
    kind = chain.rng.choice(asked_about).kind
    domain = next(domain for domain in now.menu.domains if kind in domain.kinds)
    right = [topic.reference.value for topic in topics]
    drawn = (chain.state_value(domain, kind) for _ in range(chain.rng.randint(2, MAX_DECOYS)))
    decoys = {decoy.words: decoy for decoy in drawn if decoy.value not in right}
    now.topics += [Topic(now.turns, now.requests - 1, kind, decoy) for decoy in decoys.values()]
    return [chain.voice.say(ASIDE, spoken(list(decoys), "or"))] if decoys else []


def start_chain(conversation: Conversation, rng: Random, voice: Voice, style: Style, lookups: int) -> Chain:
    """A chain that works on a copy, so that a dead end costs nothing."""
    return Chain(conversation.copy(), conversation.environment, rng, voice, style.distance, lookups)
