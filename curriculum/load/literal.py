"""Whether a text shows a value letter for letter, as it must for the value to be copied."""

from collections.abc import Iterator
from json.encoder import encode_basestring
from typing import Any

from .prose import contains


def spellings(value: Any) -> Iterator[str]:
    """How each string and number in a value is written in a result."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from spellings(item)
    elif isinstance(value, str):
        if value:
            yield encode_basestring(value)[1:-1]
    elif value is not None and not isinstance(value, bool):
        yield repr(value).removesuffix(".0")


def shows(text: str, value: Any) -> bool:
    """Whether all of the value stands in the text, in whole words."""
    return all(contains(text, spelling) for spelling in spellings(value))
