"""The words that say what a request or a tool is about."""

import re
from functools import lru_cache

from .prose import words

_FILLER = (
    "a about after all also am an and any are as at based be been before but by can could did do for from get given "
    "go had has have help here how if in into is it its just kindly let like ll me my need no not now of on one "
    "or our out please re should so some specific specified that the their them then there these they this those to "
    "up us ve want was we were what when where which while who will with would you your"
)
_ENDING = re.compile(r"(?<=\w{3})(?:ation|ment|ing|ed|e)$")
_DOUBLED = re.compile(r"(?<=\w\w)(\w)\1$")
_STOP_WORDS = frozenset(words(_FILLER))
_STEM_LENGTH = 6


@lru_cache(maxsize=1 << 13)
def topic(text: str) -> frozenset[str]:
    return frozenset().union(*map(_stems, text.split()))


@lru_cache(maxsize=1 << 13)
def _stems(token: str) -> tuple[str, ...]:
    """`cancel` for cancelled, canceling and cancellation."""
    meaningful = (word for word in words(token) if word not in _STOP_WORDS)
    return tuple(_DOUBLED.sub(r"\1", _ENDING.sub("", word))[:_STEM_LENGTH] for word in meaningful)


def overlap(first: frozenset[str], second: frozenset[str]) -> float:
    """The squared cosine of two sets of words."""
    shared = len(first & second)
    return shared * shared / (len(first) * len(second)) if shared else 0.0
