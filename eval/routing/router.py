"""The ranges of load in which each model is the cheapest to clear a target."""

from bisect import bisect_right
from collections.abc import Mapping
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from .forecast import Forecast

STEPS = 1000

Status = Literal["clears", "short", "unmeasured"]
"""Whether the model clears the target, is the most accurate where none does, or is the best overall where the
results say nothing."""


class Choice(NamedTuple):
    model: str
    status: Status


class LoadRange(BaseModel):
    low: float
    high: float
    """It belongs to the next range, if there is one."""
    model: str
    status: Status
    accuracy: tuple[float, float]
    """The least and the most that is expected within the range."""


class Router(BaseModel):
    target: float
    ranges: list[LoadRange]
    """In order, and without gaps, over the loads that were measured."""
    best: str
    """The most accurate model overall."""

    def choose(self, load: float | None) -> Choice:
        """None stands for a task that needs no call, which no profile describes."""
        if load is None or not self.ranges[0].low <= load <= self.ranges[-1].high:
            return Choice(self.best, "unmeasured")
        found = self.ranges[bisect_right(self.ranges, load, key=lambda span: span.low) - 1]
        return Choice(found.model, found.status)


def build_router(
    forecasts: Mapping[str, Forecast],
    accuracies: Mapping[str, float],
    prices: Mapping[str, float],
    target: float,
    cautious: bool = True,
) -> Router:
    """The forecasts must span the same loads. If `cautious`, it is a model's floor that has to clear the target."""
    # A tie goes to the cheaper, then to the more accurate, and never depends on the order given.
    names = sorted(forecasts, key=lambda name: (prices[name], -accuracies[name], name))
    knots = np.concatenate([forecast.loads for forecast in forecasts.values()])
    grid = np.union1d(knots, np.linspace(knots.min(), knots.max(), STEPS + 1))
    grid = grid if len(grid) > 1 else grid.repeat(2)
    expected = np.array([forecasts[name].at(grid, cautious=False) for name in names])
    clears = np.array([forecasts[name].at(grid, cautious) for name in names]) >= target - 1e-12
    clears = clears[:, :-1] & clears[:, 1:]
    cleared = np.count_nonzero(clears, axis=0) > 0
    winners = np.where(cleared, clears.argmax(axis=0), (expected[:, :-1] + expected[:, 1:]).argmax(axis=0))

    ranges, start = [], 0
    for (winner, is_cleared), steps in groupby(zip(winners.tolist(), cleared.tolist(), strict=True)):
        end = start + len(list(steps))
        within = expected[winner, start : end + 1]
        ranges.append(
            LoadRange(
                low=grid[start],
                high=grid[end],
                model=names[winner],
                status="clears" if is_cleared else "short",
                accuracy=(within.min(), within.max()),
            )
        )
        start = end
    return Router(target=target, ranges=ranges, best=max(names, key=accuracies.__getitem__))
