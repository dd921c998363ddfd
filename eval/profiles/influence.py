"""Figures with each task's share of their error, so that the task variance of any sum of them is one dot product."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .design import Design
from .newton import Array


class Statistic(NamedTuple):
    value: float
    influence: Array
    """How far each task moves the value. The sum of squares is the variance from the choice of tasks."""
    verdicts: Array | None = None
    """For a pass rate, the 0 or 1 of each task that it averages."""


def pass_rate(passed: NDArray[np.bool_], among: NDArray[np.intp]) -> Statistic:
    rate, influence = float(passed[among].mean()), np.zeros(len(passed))
    influence[among] = (passed[among] - rate) / len(among)
    return Statistic(rate, influence, passed[among].astype(float))


def k_and_b(design: Design) -> tuple[Statistic, Statistic]:
    """The sandwich estimate. It ignores the limit b >= 0, which overstates the variance of a fit that lies on it."""
    theta, failures = design.fit().theta, design.matrix[~design.passed]
    odds = 1 / np.expm1(failures @ theta)
    scores = -design.matrix.copy()
    scores[~design.passed] = failures * odds[:, None]
    curvature = (failures.T * odds * (1 + odds)) @ failures
    influences = design.k_and_b @ np.linalg.pinv(curvature, 1e-13) @ (scores - scores.mean(axis=0)).T
    k, b = map(Statistic, (design.k_and_b @ theta).tolist(), influences)
    return k, b
