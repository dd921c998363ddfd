"""The likelihood slope: how the reference calls' negative log-likelihood grows with load. It is not k."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from .design import MIN_OF_EACH, Design, total_load
from .influence import Statistic
from .likelihood import Interval
from .outcomes import Outcome


def likelihood_slope(tasks: Sequence[Outcome]) -> Statistic | None:
    """Least squares with one intercept for each source. None unless each task has a likelihood, and loads vary."""
    if len(tasks) < MIN_OF_EACH or any(task.reference_nll is None for task in tasks):
        return None
    matrix, nll = Design.of(tasks, total_load).matrix, np.array([task.reference_nll for task in tasks], float)
    if np.linalg.matrix_rank(matrix) < matrix.shape[1]:
        return None
    inverse = np.linalg.pinv(matrix)
    theta, leverage = inverse @ nll, (matrix * inverse.T).sum(axis=1)
    if (np.abs(inverse[0, leverage > 1 - 1e-9]) > 1e-9).any():  # one task alone sets the slope
        return None
    # Leave-one-out residuals make the variance HC3, which allows for the spread's growth with load.
    return Statistic(float(theta[0]), inverse[0] * (nll - matrix @ theta) / np.maximum(1 - leverage, 1e-9))


def robust_interval(slope: Statistic) -> Interval:
    margin = float(stdtrit(len(slope.influence) - 2, 0.975) * np.linalg.norm(slope.influence))
    return slope.value - margin, slope.value + margin
