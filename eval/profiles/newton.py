"""Newton's method with a log barrier, for a batch of small convex problems under the same limits `limits @ theta >= 0`.

scipy's constrained solvers take one problem at a time, and a paired comparison has thousands.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.intp]

BARRIERS = (1.0, 1e-2, 1e-4, 1e-6, 1e-8)
"""The barrier's weight at each stage. A stage ends within about that much of the true minimum."""

_MAX_TRIALS = 5000


class Expansion(NamedTuple):
    """A function's value and derivatives, with one row for each problem. Outside its domain the value is not finite."""

    value: Array
    gradient: Array
    hessian: Array


Objective = Callable[[Array, Indices, float], Expansion]
"""Takes some problems' thetas, those problems' places in the batch, and the barrier's weight."""


def minimize(objective: Objective, limits: Array, start: Array, barriers: Sequence[float] = BARRIERS) -> Array:
    """Each row of `start` must be strictly inside the limits and its objective's domain."""
    theta = start.copy()
    with np.errstate(all="ignore"):  # trial steps may leave the domain
        for barrier in barriers:
            _centre(objective, limits, theta, barrier)
    return theta


def with_barrier(function: Expansion, limits: Array, theta: Array, barrier: float) -> Expansion:
    slack, weight = theta @ limits.T, barrier / len(limits)
    return Expansion(
        function.value - weight * np.log(slack).sum(axis=1),
        function.gradient - weight / slack @ limits,
        function.hessian + weighted_gram(limits, weight / slack**2),
    )


def weighted_gram(rows: Array, weights: Array) -> Array:
    """`rows.T @ diag(w) @ rows` for each row w of the weights."""
    return (rows.T * weights[:, None]) @ rows


def solve(hessian: Array, vectors: Array) -> Array:
    # Close to a limit, its term swamps the rest and the matrix rounds to a singular one.
    ridged = hessian * (1 + 1e-14 * np.eye(hessian.shape[-1]))
    return np.asarray(np.linalg.solve(ridged, vectors[..., None])[..., 0], float)


def _centre(objective: Objective, limits: Array, theta: Array, barrier: float) -> None:
    """Move theta, in place, to the minimum for one weight of the barrier. A step that gains too little is halved."""
    value, gain, step = np.full(len(theta), np.inf), np.zeros(len(theta)), np.zeros_like(theta)
    live = np.arange(len(theta))
    for _ in range(_MAX_TRIALS):
        trial = theta[live] + step[live]
        at_trial = with_barrier(objective(trial, live, barrier), limits, trial, barrier)
        better = at_trial.value < value[live] - gain[live] / 4
        step[live] /= 2
        gain[live] /= 2
        if better.any():
            moved, gradient = live[better], at_trial.gradient[better]
            theta[moved], value[moved] = trial[better], at_trial.value[better]
            newton = -solve(at_trial.hessian[better], gradient)
            share_of_slack = (-(newton @ limits.T) / (theta[moved] @ limits.T)).max(axis=1, keepdims=True)
            step[moved] = newton / np.maximum(1, share_of_slack / 0.99)
            gain[moved] = -(gradient * step[moved]).sum(axis=1)
        live = live[gain[live] > barrier / len(limits) / 100]
        if not len(live):
            break
    if len(live) or not np.isfinite(value + gain).all():
        raise ArithmeticError("the fit did not converge")
