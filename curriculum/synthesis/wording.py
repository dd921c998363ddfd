"""Turning phrases into sentences, with wording that training data and the suites do not share."""

import re
from collections.abc import Mapping
from functools import cache
from random import Random
from string import Formatter
from typing import Any, Literal

from ..domains.domain import spoken

Split = Literal["test", "dev", "train"]

_SHARED_FRAMES = ("{0}.", "Please {0}.")
_FRAMES: dict[Split, tuple[str, ...]] = {
    "test": ("Would you {0}?", "I'd like you to {0}."),
    "dev": ("Will you {0}?", "I want you to {0}."),
    "train": ("Could you {0}?", "Can you {0}?", "I need you to {0}.", "Go ahead and {0}.", "{0}, please.", "Just {0}."),
}
LINKS = {
    "then": ("Then", "After that,", "Next,", "Once that is done,"),
    "also": ("Also,", "In addition,", "Separately,"),
}
JUST_SAID = ("that {0}", "that {0}", "this {0}", "that same {0}")
ONLY_ONE = "the {0} from before | the {0} that came up earlier | the {0} from earlier | the {0} we dealt with earlier"
SAID_EARLIER = (
    "the {0} of my {1} request | the {0} I meant in my {1} request | the {0} from my {1} request"
    " | the {0} in my {1} request"
)
ASIDE = (
    "Take care not to mix it up with {0}. | I keep confusing it with {0}, so be careful. | I don't mean {0}."
    " | Last time someone got {0} by mistake. | Not {0}, mind."
)
ORDINALS = ("first", "second", "third", "fourth")


@cache
def options(phrases: str, split: Split | None = None) -> tuple[str, ...]:
    """The phrases that a split may use. With fewer than three, all splits share them."""
    every = tuple(phrase.strip() for phrase in phrases.split(" | "))
    if split is None or len(every) < 3:
        return every
    return {"test": every[:1], "dev": every[1:2], "train": every[2:]}[split]


def is_shared(phrases: str) -> bool:
    return len(options(phrases)) < 3


def fields_of(phrase: str) -> set[str]:
    return {name.partition("[")[0] for _, name, _, _ in Formatter().parse(phrase) if name}


class _Spoken(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        return format(value, format_spec) if format_spec else spoken(value)


class _CollectionFormatter(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        return format(spoken(value) if isinstance(value, dict | list | tuple) else value, format_spec)


def format_value(phrase: str, value: Any) -> str:
    """Return `phrase.format(value)`, with a list or dict written as prose instead of as its repr."""
    return (
        _CollectionFormatter().format(phrase, value) if isinstance(value, dict | list | tuple) else phrase.format(value)
    )


def fill_reply(phrase: str, values: Mapping[str, Any]) -> str:
    text = _Spoken().vformat(phrase, (), values)
    return text if text.endswith((".", "?", "!")) else f"{text}."


class Voice:
    """The wording of one split, chosen at random."""

    def __init__(self, split: Split, rng: Random) -> None:
        self._split: Split = split
        self._rng = rng

    def say(self, phrases: str, /, *values: Any, **slots: Any) -> str:
        return self.choose_phrase(phrases).format(*values, **slots)

    def state_value(self, phrases: str, value: Any) -> str:
        """Return one of `phrases`, formatted with the JSON value `value`."""
        return format_value(self.choose_phrase(phrases), value)

    def choose_phrase(self, phrases: str) -> str:
        return self._rng.choice(options(phrases, self._split))

    def links(self, kind: Literal["then", "also"], count: int) -> list[str | None]:
        """What leads into each of so many requests."""
        return [None, *self._rng.sample(LINKS[kind], count - 1)]

    def request(self, phrases: str, slots: Mapping[str, str], link: str | None = None) -> str:
        phrase = self.choose_phrase(phrases)
        text = phrase.format_map(slots)
        if not phrase[0].islower():
            text = text if text.partition(" ")[0] in slots.values() else capitalised(text)
            return f"{link.rstrip(',')}: {text}" if link else text
        if link:
            return f"{link} {text}."
        frames = _SHARED_FRAMES if self._rng.random() < 0.5 else _FRAMES[self._split]
        return capitalised(self._rng.choice(frames).format(text))


def capitalised(text: str) -> str:
    """Unless it opens with something like a file's name, whose case matters."""
    is_literal = re.match(r"[a-z]*[._@\d]\w", text)
    return text if is_literal else text[:1].upper() + text[1:]
