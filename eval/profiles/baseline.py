"""The call-count baseline: does load predict failure any better than counting the solution's calls?"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from .calibration import Z_95
from .design import Design, call_count
from .likelihood import Interval
from .newton import Array
from .outcomes import Outcome


class CallBaseline(BaseModel):
    auc_load: float
    auc_calls: float
    auc_difference: float
    """Above 0 if load is the better predictor."""
    auc_difference_ci: Interval
    k_per_call: float | None = None
    k_per_call_ci: Interval | None = None


def call_baseline(tasks: Sequence[Outcome]) -> CallBaseline | None:
    """None unless each of these graded tasks has its calls counted, and there are enough passes and failures."""
    if not all(task.calls for task in tasks) or (design := Design.of(tasks, call_count)).shortage:
        return None
    by_load = _placements(np.array([task.total for task in tasks]), design.passed)
    by_calls = _placements(design.matrix[:, 0], design.passed)
    auc_load, auc_calls = float(by_load[0].mean()), float(by_calls[0].mean())
    # DeLong's variance, of the difference on the same tasks.
    variance = sum(np.var(load - calls, ddof=1) / len(load) for load, calls in zip(by_load, by_calls, strict=True))
    difference, margin = auc_load - auc_calls, Z_95 * float(variance) ** 0.5
    baseline = CallBaseline(
        auc_load=auc_load,
        auc_calls=auc_calls,
        auc_difference=difference,
        auc_difference_ci=(difference - margin, difference + margin),
    )
    if not design.obstacle:
        fit = design.fit()
        baseline.k_per_call, baseline.k_per_call_ci = float(fit.theta[0]), fit.slope_interval(0)
    return baseline


def _placements(scores: Array, passed: NDArray[np.bool_]) -> tuple[Array, Array]:
    """For each failure, the share of passes that score lower; for each pass, the share of failures that score higher.

    The mean of either is the AUC.
    """
    return _share_below(scores[~passed], scores[passed]), 1 - _share_below(scores[passed], scores[~passed])


def _share_below(values: Array, others: Array) -> Array:
    """A tie counts as a half."""
    ordered = np.sort(others)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / (2 * len(others))
