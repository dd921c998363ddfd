"""The loads that synthesis aims at: one value, a range or a histogram."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..errors import UserError
from .search import Aim

DEFAULT_LOADS = (10.0, 100.0)
"""This spans all but about one in twenty of BFCL's tasks."""

Loads = str | float | Sequence[float] | Sequence[Sequence[float]]
"""`30`, `(10, 90)`, `[(10, 40, 3), (40, 90, 1)]` with weights, or the same as text: `"10-40:3,40-90:1"`."""

ONE_TURN = 7
"""About the least that a turn adds. In a wide bin, aiming closer than this only wastes draws."""

_GOLDEN = (math.sqrt(5) - 1) / 2


class Bin(NamedTuple):
    lowest: float
    highest: float
    weight: float = 1


def tolerance(load: float) -> float:
    """How far a trajectory's load may be from the one drawn for it."""
    return max(3.0, 0.1 * load)


def around(load: float, within: Bin | None = None) -> Aim:
    """A bin's edges hold, unless it is too narrow to hit."""
    if within and within.highest - within.lowest >= tolerance(within.lowest):
        slack = max(tolerance(load), min(ONE_TURN, (within.highest - within.lowest) / 8))
        return Aim(max(load - slack, within.lowest), min(load + slack, within.highest))
    return Aim(load - tolerance(load), load + tolerance(load))


def parse_loads(loads: Loads) -> list[Bin]:
    try:
        if isinstance(loads, str):
            bins = [_parse_bin(text) for text in loads.split(",")]
        elif isinstance(loads, int | float):
            bins = [Bin(loads, loads)]
        else:
            bins = [Bin(*map(float, row)) for row in (loads if isinstance(loads[0], Sequence) else [loads])]  # pyright: ignore
        if all(0 <= lowest <= highest < math.inf and 0 < weight < math.inf for lowest, highest, weight in bins):
            return bins
    except (IndexError, TypeError, ValueError):
        pass
    raise UserError(f"loads are a number, a range such as 10-90 or a histogram such as 10-40:3,40-90:1, not {loads!r}")


def _parse_bin(text: str) -> Bin:
    span, _, weight = text.partition(":")
    lowest, _, highest = span.partition("-")
    return Bin(float(lowest), float(highest or lowest), float(weight or 1))


def aim_for(bins: Sequence[Bin], number: int) -> Aim:
    """Steps of the golden ratio fill each bin in proportion and evenly, however many are taken."""
    place = (number + 1) * _GOLDEN % 1 * sum(bin.weight for bin in bins)
    for bin in bins[:-1]:
        if place < bin.weight:
            break
        place -= bin.weight
    else:
        bin = bins[-1]
    return around(bin.lowest + (bin.highest - bin.lowest) * place / bin.weight, bin)
