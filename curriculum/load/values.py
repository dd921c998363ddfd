"""The values in JSON, each with the kind that its field's name gives it."""

from functools import lru_cache
from typing import Any, NamedTuple

from .prose import canonical, mentions, rougher_forms, shape, words

# These name no kind of value, so what they hold takes its kind from the field around them.
_EMPTY_NAMES = {"id", "data", "result", "value", "response", "output"}


class Value(NamedTuple):
    path: str
    kind: str | None
    """None for a piece of a text, which no field names."""
    text: str
    key: str


@lru_cache(maxsize=1 << 13)
def field_kind(name: str) -> str:
    """`order` for order_id, orderIds and orders."""
    return "_".join(word for word in words(name) if word not in _EMPTY_NAMES)


@lru_cache(maxsize=1 << 13)
def _is_id(name: str) -> bool:
    """Whether an object's key is itself a value (`R1`, `card_7803`) and not a field's name (`address1`)."""
    digits = sum(map(str.isdigit, name))
    return digits > 2 or (digits > 0 and name == name.upper())


def values_in(data: Any, kind: str = "") -> list[Value]:
    """Every string and number in a JSON value. Booleans and nulls are too common to trace."""
    values: list[Value] = []
    _collect_values(data, kind, "", values)
    return values


def _collect_values(data: Any, kind: str, path: str, values: list[Value]) -> None:
    if isinstance(data, dict):
        for name, item in data.items():
            if is_id := _is_id(name):
                values.append(Value(path, kind, name, canonical(name)))
            _collect_values(
                item, kind if is_id else field_kind(name) or kind, f"{path}.{name}" if path else name, values
            )
    elif isinstance(data, list):
        for index, item in enumerate(data):
            _collect_values(item, kind, f"{path}[{index}]", values)
    elif data is not None and not isinstance(data, bool) and (key := canonical(text := str(data))):
        values.append(Value(path, kind, text, key))


@lru_cache(maxsize=1 << 12)
def spellings(key: str) -> tuple[str, ...]:
    """All that prose may show of a value, such as the 12 of `12 Elm St` and a date without its year."""
    return key.lstrip("#"), *rougher_forms(key), *(mentions(key) if is_composite(key) else ())


def is_composite(key: str) -> bool:
    """Whether a value can hold others: a sentence, a path or a number in groups."""
    return " " in key or "," in key or "/" in key or key.count("-") > 2 or not key.isascii()


def quoted_pieces(value: Value) -> list[Value]:
    """The ids, names of files, dates and numbers within a text. Numbers under three digits recur by chance."""
    pieces = dict.fromkeys(mentions(value.key) if is_composite(value.key) else ())
    return [Value(value.path, None, key, key) for key in pieces if shape(key) != "number" or digit_count(key) > 2]


def digit_count(number: str) -> int:
    return len(number.replace(".", "").lstrip("-0"))
