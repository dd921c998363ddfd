"""95% intervals for accuracies and their differences, with at least that coverage on as few as five tasks."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import betaincinv

from .likelihood import Interval
from .newton import Array

_TAIL_PROBABILITY = 0.025
_LOG_FREQUENCY_STEP = 0.025
_FREQUENCIES = np.exp(np.arange(-16, 16, _LOG_FREQUENCY_STEP))
_DRAW_COUNT = 20_000


def compute_proportion_interval(pass_count: int, task_count: int) -> Interval:
    """Return the Clopper-Pearson interval. Wilson's is narrower, but its coverage falls below 85% near 0 and 1."""
    failure_count = task_count - pass_count
    low = betaincinv(pass_count, failure_count + 1, _TAIL_PROBABILITY) if pass_count else 0
    high = betaincinv(pass_count + 1, failure_count, 1 - _TAIL_PROBABILITY) if failure_count else 1
    return float(low), float(high)


def compute_mean_interval(values: ArrayLike, bounds: Interval) -> Interval:
    """Return Gaffke's interval for the mean of independent `values` that lie within `bounds`.

    Each end is a quantile of the Bayesian bootstrap of the values plus one observation at that bound. On values of 0
    and 1 it equals the Clopper-Pearson interval.
    """
    samples = np.asarray(values, float)
    return _compute_lower_limit(samples, bounds[0]), -_compute_lower_limit(-samples, -bounds[1])


def compute_difference_interval(differences: ArrayLike) -> Interval:
    """Return the interval for a paired difference of accuracies, given each task's difference.

    On differences of -1, 0 and 1 it excludes 0 if and only if McNemar's exact two-sided p is below 0.05.
    """
    return compute_mean_interval(differences, (-1, 1))


def compute_stratified_interval(strata: Sequence[Sequence[float]], bounds: Interval) -> Interval:
    """Return the interval for the unweighted mean of the strata's means.

    It averages seeded draws of the distributions behind each stratum's `compute_mean_interval`. Adding the squares
    of the strata's margins instead covers only 92.6% with two strata of five tasks.
    """
    if len(strata) == 1:
        return compute_mean_interval(strata[0], bounds)
    generator = np.random.default_rng(0)

    def draw_means(stratum: Sequence[float], bound: float) -> Array:
        values, counts = np.unique([*stratum, bound], return_counts=True)
        return bound + generator.dirichlet(counts, _DRAW_COUNT) @ (values - bound)  # exact if all equal the bound

    low, high = (
        np.quantile(np.mean([draw_means(stratum, bound) for stratum in strata], axis=0), probability)
        for bound, probability in zip(bounds, (_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY), strict=True)
    )
    return float(low), float(high)


def _compute_lower_limit(samples: Array, lower_bound: float) -> float:
    values, counts = np.unique(np.append(samples, lower_bound), return_counts=True)
    if len(values) == 1:
        return float(lower_bound)
    mean = np.average(values, weights=counts)
    deviation = np.sqrt(np.average((values - mean) ** 2, weights=counts) / (counts.sum() + 1))

    def compute_excess_probability(limit: float) -> float:
        # Dirichlet weights are normalised gamma variables, so this is P(sum(gamma * (value - limit)) <= 0), which
        # the Gil-Pelaez formula gives from the characteristic function.
        coefficients = (values - limit) / (deviation * counts.sum())
        products = np.outer(_FREQUENCIES, coefficients)
        phase, modulus = np.arctan(products) @ counts, np.exp(-np.log1p(products**2) @ counts / 2)
        return 0.5 - float(np.sin(phase) @ modulus) * _LOG_FREQUENCY_STEP / np.pi - _TAIL_PROBABILITY

    # By Cantelli's inequality the quantile is within 6.25 standard deviations of the mean.
    root = brentq(compute_excess_probability, max(lower_bound, mean - 6.25 * deviation), mean, xtol=1e-10)
    return float(np.asarray(root))
