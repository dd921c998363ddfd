"""What a conversation has shown so far, indexed to find where a value came from and what rivals it."""

import re
from collections.abc import Iterable, Set
from typing import NamedTuple

from ..trajectories.results import is_error
from .interference import InterferenceCounter, ValueGroups
from .prose import fold, rougher_forms, shape, unpunctuated
from .rounding import RoundingIndex
from .shown import Group, Shown, read_prose, read_result
from .text_index import TextIndex
from .values import Value

_NUMBER = re.compile(r"-?[\d.]+")


class Occurrence(NamedTuple):
    position: int
    kind: str | None = None
    """None in prose, where only the value's shape and unit tell its kind."""
    unit: str = ""
    key: str | None = None
    """The value as it stands there, if the call has rounded it."""


def _passed_as(value: Value) -> Group:
    """A `city` given by its name is no rival of one given by its postcode."""
    return "passed number" if _NUMBER.fullmatch(value.key) else "passed text", value.kind


def get_interfering_groups(value: Value, source: Occurrence) -> set[Group]:
    """Return the groups whose members are of the same kind as `value`."""
    groups: set[Group] = {("field", value.kind), ("field", source.kind or value.kind), _passed_as(value)}
    value_shape = shape(value.key)
    if source.unit:
        groups.update([("unit", source.unit), ("unit", "")])
    elif value_shape and (source.kind is None or value_shape != "number"):
        groups.add(("shape", value_shape))
    return groups


class Context:
    def __init__(self) -> None:
        self._shown: dict[int, Shown] = {}
        """By position."""
        self._latest_positions: dict[str, int] = {}
        """By key. The word "one" is left out."""
        self._latest_day_positions: dict[str, int] = {}
        self._passed: dict[tuple[str | None, str], int] = {}
        self._groups = ValueGroups()
        self._texts = TextIndex()
        self._unpunctuated_texts = TextIndex(unpunctuated)
        self._decimals = RoundingIndex()

    def copy(self) -> "Context":
        context = object.__new__(Context)
        vars(context).update({name: value.copy() for name, value in vars(self).items()})
        return context

    def add_prose(self, position: int, text: str) -> None:
        self._add(position, read_prose(text))

    def add_result(self, position: int, tool: str, arguments: Iterable[Value], content: str) -> None:
        """A result, and with it the arguments that it confirms: their names give plain words a kind."""
        self._add(position, read_result(tool, content))
        if not is_error(content):
            for value in arguments:
                self._passed[value.kind, value.key] = max(position, self._passed.get((value.kind, value.key), 0))
                self._groups.add_keys(_passed_as(value), {value.key.lstrip("#"): None})

    def _add(self, position: int, shown: Shown) -> None:
        self._shown[position] = shown
        for day in shown.days:
            self._latest_day_positions[day] = max(position, self._latest_day_positions.get(day, -1))
        for key in shown.kinds:
            # Parallel calls can be answered out of order.
            if position > self._latest_positions.get(key, -1) and shown.units.get(key) != "one":
                self._latest_positions[key] = position
        for group, keys in shown.groups.items():
            self._groups.add_keys(group, keys)
        self._texts.add_text(position, shown.text)
        self._unpunctuated_texts.add_text(position, shown.text)
        self._decimals.add_keys(position, shown.kinds)

    def source(self, value: Value, request: int) -> Occurrence | None:
        """The value's latest occurrence. The word "one" counts only in the turn at position `request`."""
        forms = rougher_forms(value.key)
        # As a piece of text, 5 would be found in 2.5.
        is_number = shape(value.key) == "number"
        text_position = -1 if is_number else self._texts.find_latest(fold(value.text).lstrip("#@") or value.key)
        positions = {request, text_position, self._latest_day_positions.get(value.key, -1)}
        for key in forms:
            positions.add(self._latest_positions.get(key, -1))
        for position in sorted(positions, reverse=True):
            if (shown := self._shown.get(position)) is None:
                continue
            for key in forms:
                if key in shown.kinds and ((unit := shown.units.get(key, "")) != "one" or position == request):
                    return Occurrence(position, shown.kinds[key], "" if unit == "one" else unit)
            if value.key in shown.days:  # a date can be read off a timestamp
                return Occurrence(position, shown.days[value.key])
            if position == text_position:
                return Occurrence(position)
        return None

    def reworked_source(self, value: Value) -> Occurrence | None:
        """For a value with no `source`: where it was rounded or repunctuated from, or last passed as its kind."""
        if found := self._rounded(value) if shape(value.key) == "number" else self._repunctuated(value):
            return found
        position = self._passed.get((value.kind, value.key))
        return None if position is None else Occurrence(position, value.kind)

    def _rounded(self, value: Value) -> Occurrence | None:
        if (found := self._decimals.find_source(value.key)) is None:
            return None
        position, key = found
        return Occurrence(position, self._shown[position].kinds[key], self._shown[position].units.get(key, ""), key)

    def _repunctuated(self, value: Value) -> Occurrence | None:
        phrase = unpunctuated(fold(value.text))
        if sum(map(str.isalpha, phrase.split())) < 2:  # among digits, punctuation carries meaning
            return None
        position = self._unpunctuated_texts.find_latest(phrase)
        return None if position < 0 else Occurrence(position)

    def create_interference_counter(self, argument_keys: Set[str]) -> InterferenceCounter:
        """Return a counter for the next call, whose values have `argument_keys`."""
        return InterferenceCounter(self._groups, argument_keys)
