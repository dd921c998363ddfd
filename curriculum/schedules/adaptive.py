"""The adaptive schedule: each stretch of steps comes from around the model's capability boundary."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from random import Random

from .batches import Step

NARROWEST_BAND = 0.2
"""As a share of the steps. A boundary fitted to a few hundred tasks is not known more exactly."""


def capability_boundary(k: float | None, b: float | None, accuracy: float, target: float) -> float:
    """The load at which accuracy falls to the target. Without a falling curve, it lies below or above every load."""
    if k is None or b is None or k <= 0:
        return math.inf if accuracy >= target else -math.inf
    return (-math.log(target) - b) / k


class AdaptivePlan:
    """A pure function of the steps, the seed and the boundaries so far, so a resumed run can make it again."""

    def __init__(self, easy_to_hard: Sequence[Step], replay: float, seed: int) -> None:
        self.plan: list[list[str]] = []
        self._steps, self._replay, self._seed = easy_to_hard, replay, seed
        self._uses = [0] * len(easy_to_hard)

    def extend(self, until: int, boundary: float) -> tuple[float, float]:
        """Plan up to step `until`. Gives the lowest and highest load of the band that was drawn from."""
        rng = Random(f"adaptive-{self._seed}-{len(self.plan)}")
        length, count = until - len(self.plan), len(self._steps)
        replayed = min(round(self._replay * length), length - 1)
        width = min(count, max(length - replayed, math.ceil(NARROWEST_BAND * count)))
        centre = bisect_left(self._steps, boundary, key=lambda step: step.difficulty)
        first = min(max(0, centre - width // 2), count - width)
        band = range(first, first + width)
        # With little or nothing below the band, the easiest steps serve for replay.
        ranks = self._least_used(band, length - replayed, rng)
        ranks += self._least_used(range(max(first, replayed)), replayed, rng)
        self.plan += [self._steps[rank].ids for rank in rng.sample(ranks, length)]
        return self._steps[band[0]].difficulty, self._steps[band[-1]].difficulty

    def _least_used(self, ranks: range, count: int, rng: Random) -> list[int]:
        chosen = sorted(rng.sample(ranks, len(ranks)), key=self._uses.__getitem__)[:count]
        for rank in chosen:
            self._uses[rank] += 1
        return chosen
