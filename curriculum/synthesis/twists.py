"""Turns that teach when not to call: no tool fits, an argument is missing, or a call fails."""

import re
from functools import cache

from ..domains.domain import Domain, Request
from ..load.prose import words
from ..trajectories.results import is_error, parsed
from .chaining import Chain, Slots
from .conversation import DeadEnd, Made, Reference
from .dials import Style
from .menus import Menu, slots_of
from .turns import MAX_CALLS_A_TURN, plain_turn, reply
from .wording import capitalised

# Each with the word that would show a tool on the menu to be for it after all.
_UNSERVED = {
    "weather": "tell me tomorrow's weather in {city} | Will it rain in {city} this weekend?",
    "table": "reserve a table for {count} in {city} | get me a restaurant table for {count} tonight",
    "calendar": "put a meeting in my calendar at {count} pm | clear my calendar after {count} pm",
    "taxi": "get a taxi to the station in {city} | call me a taxi for {count} pm",
    "hotel": "find me a hotel room in {city} for {count} nights | extend my hotel stay by {count} nights",
    "playlist": "play track {count} of my playlist | shuffle my running playlist",
    "pizza": "have {count} pizzas delivered | get a pizza sent to the office",
    "alarm": "set an alarm for {count} am | switch off my {count} o'clock alarm",
    "password": "reset the password of my bank account | change my email password",
    "fax": "fax the contract to the {city} office | send {count} pages by fax",
    "score": "look up the score of the {city} match | Who won in {city} last night? I want the final score.",
    "dentist": "move my dentist appointment to {count} pm | make me an appointment with a dentist in {city}",
    "invoice": "send an invoice for {count} hours to the {city} branch | chase the unpaid invoice from {city}",
    "print": "print {count} copies of the handout | print my boarding pass",
}
_CITIES = ("Lyon", "Porto", "Leeds", "Graz", "Turin", "Ghent", "Malmo", "Denver")
_REFUSALS = (
    "I can't do that: none of my tools covers it. | I have no tool for that, so I can't help with it here."
    " | That is beyond the tools I have, I'm afraid."
)
_QUESTIONS = ("Which {0} do you mean?", "Certainly. Which {0}?", "Could you tell me which {0}?")
_ANSWERS = ("{0}.", "I mean {0}.", "Sorry, it's {0}.", "Oh, {0}.")


def twisted_turn(chain: Chain, style: Style) -> None:
    # A refusal always works out, and the others seldom do.
    twists = {_refusal: 1, _question_back: 2, _mistyped_value: 2, _forgotten_prerequisite: 3}
    chain.rng.choices(list(twists), list(twists.values()))[0](chain, style)


@cache
def _unserved(menu: Menu) -> list[str]:
    schemas = [domain.toolkit.schemas[name] for domain in menu.domains for name in domain.toolkit.schemas]
    covered = {word for schema in schemas for word in words(str(schema))}
    return [phrases for word, phrases in _UNSERVED.items() if word not in covered]


def _refusal(chain: Chain, style: Style) -> None:
    rng, now = chain.rng, chain.now
    if not _unserved(now.menu) or "refusal" in now.tags:
        raise DeadEnd("nothing is left to refuse")
    slots = {"city": rng.choice(_CITIES), "count": str(rng.randint(2, 9))}
    now.tags.append("refusal")
    now.requests += 1
    now.add_turn(chain.voice.request(rng.choice(_unserved(now.menu)), slots), [], rng.choice(_REFUSALS.split(" | ")))


def _forgotten_prerequisite(chain: Chain, style: Style) -> None:
    chain.forgets = True
    plain_turn(chain, style, 1, MAX_CALLS_A_TURN)
    if chain.forgets:
        raise DeadEnd("there was no prerequisite to forget")


@cache
def _nameable_slots(menu: Menu) -> list[tuple[Domain, Request, str, str]]:
    return [
        (domain, request, name, kind)
        for domain, requests in menu.requests.items()
        for request in requests
        for name, kind in slots_of(domain, request).items()
        if domain.kinds[kind].noun and not request.final
    ]


def _stated_request(chain: Chain) -> tuple[Domain, Request, Slots, str]:
    """A request with every value stated, and the one slot that the user will get wrong."""
    # "An order" could be taken for one that has come up before.
    raised = chain.now.kinds_raised
    choices = [choice for choice in _nameable_slots(chain.now.menu) if choice[3] not in raised]
    if not choices:
        raise DeadEnd("no slot can be left out")
    domain, request, wrong, _ = chain.rng.choice(choices)
    kinds = slots_of(domain, request)
    slots = {name: chain.state_value(domain, kind) for name, kind in kinds.items() if not domain.kinds[kind].told}
    return domain, request, slots, wrong


def _question_back(chain: Chain, style: Style) -> None:
    domain, request, slots, missing = _stated_request(chain)
    noun = domain.kinds[slots_of(domain, request)[missing]].noun or ""
    vague = f"{'an' if noun[0] in 'aeio' else 'a'} {noun}"
    text = chain.voice.request(request.phrases, {name: slot.words for name, slot in slots.items()} | {missing: vague})
    chain.now.add_turn(text, [], chain.rng.choice(_QUESTIONS).format(noun))
    _correct(chain, domain, request, slots, missing, "question")


def _mistyped_value(chain: Chain, style: Style) -> None:
    domain, request, slots, mistyped = _stated_request(chain)
    right, kinds = slots[mistyped], slots_of(domain, request)
    text = re.sub(r"\d(?=\D*$)", lambda digit: str((int(digit[0]) + 1) % 10), str(right.value))
    if len(slots) < len(kinds) or not isinstance(right.value, str | int) or text == str(right.value):
        raise DeadEnd("there is no digit to mistype")
    wrong = Reference(type(right.value)(text), right.words.replace(str(right.value), text), right.source)
    failed: Made = chain.now.run(*chain.call_for(domain, request, slots | {mistyped: wrong}))
    result = parsed(failed.result)
    if not is_error(failed.result) or not isinstance(result, dict) or text not in str(result.get("error")):
        raise DeadEnd("the error does not point at the value")
    said = chain.voice.request(
        request.phrases, {name: slot.words for name, slot in (slots | {mistyped: wrong}).items()}
    )
    question = f"I couldn't find {wrong.words}. Could you check the {domain.kinds[kinds[mistyped]].noun}?"
    chain.now.add_turn(said, [[failed]], question)
    _correct(chain, domain, request, slots, mistyped, "recovery")


def _correct(chain: Chain, domain: Domain, request: Request, slots: Slots, name: str, tag: str) -> None:
    """The user's second turn gives the value, and the request is carried out."""
    chain.now.tags.append(tag)
    done = chain.carry_out(domain, request, slots | {name: slots[name]._replace(source=chain.now.turn)})
    answer = capitalised(chain.rng.choice(_ANSWERS).format(slots[name].words))
    chain.now.add_turn(" ".join([answer, *chain.preface]), [[made] for made in chain.calls], reply(done, chain.rng))
