"""Finding the number in the context that an argument was rounded from."""

import re
from collections.abc import Iterable

from .values import digit_count

_DECIMAL = re.compile(r"(-?\d{1,12})\.(\d{1,20})", re.ASCII)


class RoundingIndex:
    def __init__(self) -> None:
        self._key_lists: list[tuple[int, Iterable[str]]] = []
        self._indexed_counts: dict[int, int] = {}
        """By number of decimal places: how many of `_key_lists` are in `_sources`."""
        self._sources: dict[tuple[str, int, int], tuple[int, str]] = {}
        """By integer part, number of decimal places and rounded fraction: a position and a key there."""

    def copy(self) -> "RoundingIndex":
        index = RoundingIndex()
        index._key_lists = self._key_lists.copy()
        return index

    def add_keys(self, position: int, keys: Iterable[str]) -> None:
        """`keys` is iterated again for each number of decimal places."""
        self._key_lists.append((position, keys))

    def find_source(self, rounded_key: str) -> tuple[int, str] | None:
        """Return the latest position, and its first key, with the same integer part and within half a last digit."""
        match = _DECIMAL.fullmatch(rounded_key)
        if not match or digit_count(rounded_key) < 3:
            return None
        decimal_places = len(match[2])
        for position, keys in self._key_lists[self._indexed_counts.get(decimal_places, 0) :]:
            for number in filter(None, map(_DECIMAL.fullmatch, keys)):
                for fraction in _round_fraction(number[2], decimal_places):
                    rounded = number[1], decimal_places, fraction
                    if position > self._sources.get(rounded, (-1, ""))[0]:
                        self._sources[rounded] = position, number[0]
        self._indexed_counts[decimal_places] = len(self._key_lists)
        return self._sources.get((match[1], decimal_places, int(match[2])))


def _round_fraction(digits: str, decimal_places: int) -> list[int]:
    """Return the digits after the point, rounded to `decimal_places`. A tie rounds both ways."""
    truncated, remainder = int(digits[:decimal_places].ljust(decimal_places, "0")), digits[decimal_places:].rstrip("0")
    if remainder == "5":
        return [truncated, truncated + 1]
    return [truncated + (remainder > "5")]
