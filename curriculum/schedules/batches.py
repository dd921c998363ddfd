"""Grouping examples into steps. Every pacing gets these same steps to choose from."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle, islice, pairwise
from operator import attrgetter
from random import Random
from statistics import fmean
from typing import NamedTuple


class Item(NamedTuple):
    id: str
    difficulty: float | None
    """None for an example with no call, which has no graph."""
    load: float | None
    menu: str


class Step(NamedTuple):
    difficulty: float
    epoch: int
    """Which pass through the data made it."""
    ids: list[str]


def make_batches(items: Sequence[Item], steps: int, batch_size: int, rng: Random) -> list[Step]:
    """`steps` full batches, from easy to hard. Examples are used equally often, to within one."""
    pool = sorted(items, key=attrgetter("id"))
    steps_per_pass = max(1, len(pool) // batch_size)
    made: list[Step] = []
    uses = [0] * len(pool)
    while len(made) < steps:
        left = steps - len(made)
        # A short last pass joins the one before it. Alone, each of its few steps would span the whole range of loads.
        size = (steps_per_pass if left >= 2 * steps_per_pass else left) * batch_size
        least_used_first = sorted(rng.sample(range(len(pool)), len(pool)), key=uses.__getitem__)
        chosen = list(islice(cycle(least_used_first), size))
        for at in chosen:
            uses[at] += 1
        epoch = len(made) // steps_per_pass
        for difficulty, batch in _one_pass([pool[at] for at in chosen], batch_size, rng):
            made.append(Step(difficulty, epoch, [item.id for item in batch]))
    return sorted(made, key=lambda step: step.difficulty)


def _one_pass(items: list[Item], batch_size: int, rng: Random) -> list[tuple[float, list[Item]]]:
    steps = len(items) // batch_size
    graded = sorted([item for item in items if item.difficulty is not None], key=attrgetter("difficulty"))
    ungraded = _by_menu([item for item in items if item.difficulty is None])
    # Examples with no call take an even share of every stretch of steps.
    ends = [len(graded) * step // steps for step in range(steps + 1)]
    window = max(min(4, math.ceil(steps / 4)), steps // 10)
    for first in range(0, steps, window):
        start, end = ends[first], ends[min(first + window, steps)]
        graded[start:end] = _menu_by_menu(graded[start:end], rng)

    batches = [graded[start:end] for start, end in pairwise(ends)]
    for batch in batches:
        while len(batch) < batch_size:
            menu = batch[-1].menu if batch and batch[-1].menu in ungraded else next(reversed(ungraded))
            batch.append(ungraded[menu].pop())
            if not ungraded[menu]:
                del ungraded[menu]
    _part_twins(batches)
    # A step with no graded example stays beside the one that comes next.
    return [
        (_mean_difficulty([item for item in batch if item.difficulty is not None] or graded[start : start + 1]), batch)
        for batch, start in zip(batches, ends, strict=False)
    ]


def _part_twins(batches: list[list[Item]]) -> None:
    """Where a step holds an example twice, trade one copy with the nearest step that can take it."""
    for here, batch in enumerate(batches):
        if len(set(batch)) == len(batch):
            continue
        nearby = [
            batches[at]
            for distance in range(1, 9)
            for at in (here + distance, here - distance)
            if 0 <= at < len(batches)
        ]
        for at, item in enumerate(batch):
            trades = (
                (other, there)
                for other in nearby
                if item not in other
                for there in range(len(other))
                if other[there] not in batch
            )
            if batch.count(item) > 1 and (trade := next(trades, None)):
                other, there = trade
                batch[at], other[there] = other[there], item


def _menu_by_menu(window: list[Item], rng: Random) -> list[Item]:
    groups = _by_menu(rng.sample(window, len(window))).values()
    return [item for group in sorted(groups, key=_mean_difficulty) for item in group]


def _by_menu(items: list[Item]) -> dict[str, list[Item]]:
    groups: dict[str, list[Item]] = defaultdict(list)
    for item in items:
        groups[item.menu].append(item)
    return dict(groups)


def _mean_difficulty(items: list[Item]) -> float:
    return fmean([item.difficulty or 0 for item in items] or [0])
