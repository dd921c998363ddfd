"""How well a fitted curve matches the outcomes."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from .newton import Array

Z_95 = NormalDist().inv_cdf(0.975)
POOR_FIT_P = 0.05


class HosmerLemeshow(NamedTuple):
    chi2: float
    p: float


def quantile_groups(values: Array, count: int) -> list[NDArray[np.intp]]:
    """Indices in up to `count` groups of about equal size. Ties stay together, so the rows' order does not matter."""
    group = np.searchsorted(np.sort(values), values, side="left") * count // len(values)
    return [np.flatnonzero(group == number) for number in np.unique(group)]


def hosmer_lemeshow(predicted: Array, passed: NDArray[np.bool_]) -> HosmerLemeshow | None:
    """Ten groups and 8 degrees of freedom; fewer where predictions tie, and None with fewer than three groups."""
    groups = quantile_groups(predicted, 10)
    if len(groups) < 3:
        return None
    chi2 = 0.0
    for group in groups:
        expected = predicted[group].sum()
        variance = expected * (1 - expected / len(group))
        if variance > 1e-9:  # a group predicted to pass for certain can hold no failure at the maximum
            chi2 += float((passed[group].sum() - expected) ** 2 / variance)
    return HosmerLemeshow(chi2, float(chdtrc(len(groups) - 2, chi2)))
