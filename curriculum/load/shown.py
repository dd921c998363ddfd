"""The values that one user turn or tool result shows."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

from ..trajectories.results import parse_result
from .prose import day_of, fold, is_quantity, measured_mentions, shape
from .values import Value, field_kind, is_composite, values_in

Group = tuple[Literal["field", "shape", "unit", "passed number", "passed text"], str | None]

_LONGEST_CACHED = 2000


class Shown(NamedTuple):
    text: str
    kinds: dict[str, str | None]
    """Each value's kind; None in prose."""
    days: dict[str, str | None]
    """The same for the day of each date and timestamp."""
    units: dict[str, str]
    """The unit of each value in prose."""
    groups: dict[Group, dict[str, None]]
    """The values that may be taken for one another, as the keys of a dict."""


def read_prose(text: str) -> Shown:
    return _shown(fold(text))


def read_result(tool: str, content: str) -> Shown:
    # A search for a conversation of a given load reads the same results again and again.
    return (_read_cached if len(content) < _LONGEST_CACHED else _read_result)(tool, content)


def _read_result(tool: str, content: str) -> Shown:
    try:
        # What `list_orders` returns without a field name is taken to be orders.
        values = values_in(parse_result(content), kind=field_kind(tool).rpartition("_")[2])
    except (ValueError, RecursionError):
        return read_prose(content)
    prose, plain = [], []
    for value in values:
        if is_composite(value.key):
            prose.append(value.text)
        elif not is_quantity(value.key):
            plain.append(value.key)
    return _shown(fold(" | ".join(prose)), " | ".join(plain), values)


_read_cached = lru_cache(maxsize=1 << 12)(_read_result)


def _shown(folded: str, plain: str = "", values: Iterable[Value] = ()) -> Shown:
    units: dict[str, str] = {}
    groups: dict[Group, dict[str, None]] = {}
    for key, unit in measured_mentions(folded) if folded else ():
        if unit == "one":
            units.setdefault(key, unit)
            continue
        units[key] = unit
        groups.setdefault(("shape", shape(key)), {})[key] = None
        if unit or shape(key) == "number":
            groups.setdefault(("unit", unit), {})[key] = None
    kinds: dict[str, str | None] = dict.fromkeys(units)
    for value in values:
        units.pop(value.key, None)
        kinds[value.key] = value.kind
        groups.setdefault(("field", value.kind), {})[value.key.lstrip("#")] = None
    days = {day: kind for key, kind in kinds.items() if "-" in key and (day := day_of(key))}
    return Shown(f"{folded} | {plain}", kinds, days, units, groups)
