"""Dividing a step's sequences among processes, so that the slowest has as few tokens to compute as possible."""

from bisect import bisect_left, insort
from collections.abc import Sequence
from itertools import pairwise

from ...curriculum.chat.examples import TokenSequence
from .packing import by_prefix, overlap

Parts = list[list[int]]
"""For each process, places in the sorted sequences, ascending."""


class _Costs:
    """A process computes each distinct prefix once."""

    def __init__(self, ordered: Sequence[TokenSequence], shares_prefixes: bool) -> None:
        self.lengths = [len(sequence.tokens) - 1 for sequence in ordered]
        self._overlaps = [overlap(*pair) if shares_prefixes else 0 for pair in pairwise(ordered)]

    def _shared(self, first: int, second: int) -> int:
        return min(self._overlaps[first:second])

    def of(self, part: list[int]) -> int:
        return sum(self.lengths[place] for place in part) - sum(self._shared(*pair) for pair in pairwise(part))

    def added(self, part: list[int], place: int) -> int:
        at = bisect_left(part, place)
        before = self._shared(part[at - 1], place) if at else 0
        after = self._shared(place, part[at]) if at < len(part) else 0
        return self.lengths[place] - max(before, after)


def divide(sequences: Sequence[TokenSequence], count: int, shares_prefixes: bool) -> list[list[TokenSequence]]:
    """The same on every process. A part may be empty."""
    if count == 1:
        return [list(sequences)]
    ordered = by_prefix(sequences)
    costs = _Costs(ordered, shares_prefixes)
    ways = [_in_runs(costs, count), _longest_first(costs, count)]
    best = min(ways, key=lambda parts: sorted(map(costs.of, parts), reverse=True))
    return [[ordered[place] for place in part] for part in best]


def _in_runs(costs: _Costs, count: int) -> Parts:
    """The best cuts of the sorted order. It keeps menus together, and wins where they are most of the tokens."""

    def cut(limit: int) -> Parts:
        parts: Parts = [[]]
        load = 0
        for place, length in enumerate(costs.lengths):
            load += costs.added(parts[-1], place)
            if load > limit:
                parts.append([])
                load = length
            parts[-1].append(place)
        return parts

    limits = range(max(costs.lengths), sum(costs.lengths) + 1)
    parts = cut(limits[bisect_left(limits, True, key=lambda limit: len(cut(limit)) <= count)])
    return parts + [[] for _ in range(count - len(parts))]


def _longest_first(costs: _Costs, count: int) -> Parts:
    """Each goes where the total stays lowest. It wins where little is shared, or all share the same."""
    parts: Parts = [[] for _ in range(count)]
    loads = [0] * count
    for place in sorted(range(len(costs.lengths)), key=costs.lengths.__getitem__, reverse=True):
        load, chosen = min((loads[at] + costs.added(part, place), at) for at, part in enumerate(parts))
        loads[chosen] = load
        insort(parts[chosen], place)
    return parts
