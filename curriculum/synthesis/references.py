"""Values that a user states, or refers back to in words that can mean only one thing."""

from random import Random
from typing import Any

from ..domains.domain import Domain, Said
from .conversation import Conversation, DeadEnd, Reference
from .wording import JUST_SAID, ONLY_ONE, ORDINALS, SAID_EARLIER, Voice, format_value


def stated(domain: Domain, kind: str, state: Any, rng: Random, turn: str) -> Reference:
    try:
        value = domain.kinds[kind].sample(state, rng)
    except IndexError as error:  # from choosing among nothing
        raise DeadEnd(f"the state holds no {kind}") from error
    if isinstance(value, Said):
        return Reference(value.value, value.words, turn)
    return Reference(value, format_value(domain.kinds[kind].stated, value), turn)


def recalled(conversation: Conversation, kind: str, noun: str, voice: Voice, rng: Random) -> Reference | None:
    """The one order of the request just before, of the whole conversation, or of an early turn, by its number."""
    topics = [topic for topic in conversation.topics if topic.kind == kind]
    if not topics:
        return None
    topic = topics[-1] if rng.random() < 0.5 else rng.choice(topics)
    if topics[-1].request == conversation.requests:
        return None  # beside another of its kind, it could be taken for that one
    same_turn = [other for other in topics if other.turn == topic.turn]
    if any(other.reference.value != topic.reference.value for other in same_turn):
        return None
    if topic.request == conversation.requests - 1:
        return topic.reference._replace(words=rng.choice(JUST_SAID).format(noun))
    if all(other.reference.value == topic.reference.value for other in topics):
        return topic.reference._replace(words=voice.say(ONLY_ONE, noun))
    is_alone = all(other.request == topic.request for other in conversation.topics if other.turn == topic.turn)
    if is_alone and topic.turn < min(conversation.turns, len(ORDINALS)):
        return topic.reference._replace(words=voice.say(SAID_EARLIER, noun, ORDINALS[topic.turn]))
    return None
