"""Intervals and tests for a mean over training seeds, where every seed was scored on the same tasks.

The spread between seeds misses the luck of the tasks, which all seeds share, so the two variances are added. Each takes
its own quantile, Student's for the seeds and the normal for the tasks (Banerjee's interval). Pooling their degrees of
freedom instead raises false alarms whenever three seeds happen to agree.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri, stdtrit

from .influence import Statistic
from .intervals import compute_mean_interval
from .likelihood import Interval

ALPHA = 0.05
POWER = 0.8
_SMALLEST_P = 1e-12


class SeedMean(NamedTuple):
    value: float
    seed_variance: float
    task_variance: float
    seeds: int

    @classmethod
    def of_differences(cls, ours: Sequence[Statistic], theirs: Sequence[Statistic], times: float = 1) -> Self:
        """Of `ours - times * theirs`, paired by seed. It takes two seeds."""
        pairs = list(zip(ours, theirs, strict=True))
        values = np.array([one.value - times * other.value for one, other in pairs])
        influence = np.mean([one.influence - times * other.influence for one, other in pairs], axis=0)
        task_variance = max(float(influence @ influence), _compute_rate_variance(pairs, times))
        return cls(float(values.mean()), float(values.var(ddof=1) / len(pairs)), task_variance, len(pairs))

    def margin(self, tail: float) -> float:
        """The error is above this with a chance of at most `tail`."""
        student, normal = stdtrit(self.seeds - 1, tail), ndtri(tail)
        return float(np.sqrt(student**2 * self.seed_variance + normal**2 * self.task_variance))

    @property
    def interval(self) -> Interval:
        return self.value - self.margin(ALPHA / 2), self.value + self.margin(ALPHA / 2)

    @property
    def p(self) -> float:
        """The two-sided level at which the interval reaches 0."""
        if abs(self.value) <= self.margin(0.4999) + 1e-12:
            return 1.0
        if abs(self.value) >= self.margin(_SMALLEST_P / 2):
            return _SMALLEST_P
        root = brentq(lambda log_p: self.margin(np.exp(log_p) / 2) - abs(self.value), np.log(_SMALLEST_P), 0)
        return float(np.exp(np.asarray(root)))

    def detectable(self, tests: int) -> float:
        """The true difference that would be found about `POWER` of the time, as one of that many tests."""
        return self.margin(ALPHA / 2 / tests) + self.margin(1 - POWER)


def _compute_rate_variance(pairs: Sequence[tuple[Statistic, Statistic]], times: float) -> float:
    """Return the variance whose normal 95% interval contains the small-sample interval of pass rates, or else 0.

    The sandwich estimate is too small on few tasks, and is 0 when every task has the same verdicts.
    """
    differences = [
        treatment.verdicts - times * control.verdicts
        for treatment, control in pairs
        if treatment.verdicts is not None and control.verdicts is not None
    ]
    if not differences:
        return 0.0
    task_means = np.mean(differences, axis=0)
    low, high = compute_mean_interval(task_means, (-times, 1))
    return float(max(task_means.mean() - low, high - task_means.mean()) / ndtri(ALPHA / 2)) ** 2


def ratio_interval(ours: Sequence[Statistic], theirs: Sequence[Statistic]) -> Interval | None:
    """Fieller's: every r for which the interval of `ours - r * theirs` holds 0. None if those are unbounded."""
    means = [SeedMean.of_differences(ours, theirs, times) for times in (-1, 0, 1)]
    quadratic = np.polyfit([-1, 0, 1], [mean.value**2 - mean.margin(ALPHA / 2) ** 2 for mean in means], 2)
    if quadratic[0] <= 0:
        return None
    low, high = sorted(np.roots(quadratic).real.tolist())
    return low, high


def holm(ps: Sequence[float]) -> list[float]:
    order = np.argsort(ps)
    adjusted = np.empty(len(ps))
    adjusted[order] = np.maximum.accumulate(np.asarray(ps)[order] * np.arange(len(ps), 0, -1))
    return np.minimum(adjusted, 1).tolist()
