"""A model's accuracy at each load: what to expect, and the least that its results allow."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..profiles.calibration import POOR_FIT_P, hosmer_lemeshow, quantile_groups
from ..profiles.design import Design
from ..profiles.intervals import compute_proportion_interval
from ..profiles.likelihood import Interval
from ..profiles.newton import Array

KNOTS = 17
TASKS_IN_A_BAND = 50
_LEAST_ACCURACY = 1e-9


class Forecast(NamedTuple):
    """Accuracies at some loads. Between them, log accuracy is a straight line."""

    loads: Array
    expected: Array
    floor: Array
    """The lower end of the 95% interval."""
    k: float | None = None
    obstacle: str | None = None
    """Why it is made of bands of load, and not the fitted curve."""

    def at(self, loads: Array, cautious: bool) -> Array:
        logs = np.log(np.clip(self.floor if cautious else self.expected, _LEAST_ACCURACY, 1))
        return np.exp(np.interp(loads, self.loads, logs))


def forecast_from_outcomes(loads: Array, passed: NDArray[np.bool_]) -> Forecast:
    """The fitted curve or, where there is none to trust, the accuracy that was seen in each band of load."""
    design = Design(np.column_stack([loads, np.ones(len(loads))]), passed, [""])
    if obstacle := design.obstacle:
        return _bands(loads, passed, f"k is not identifiable: {obstacle}")
    fit = design.fit()
    calibration = hosmer_lemeshow(np.minimum(np.exp(-design.matrix @ fit.theta), 1), passed)
    if calibration and calibration.p < POOR_FIT_P:
        return _bands(loads, passed, f"the curve fits poorly (Hosmer-Lemeshow p = {calibration.p:.2g})")
    knots = np.linspace(loads.min(), loads.max(), KNOTS)
    rows = np.column_stack([knots, np.ones(KNOTS)])
    # The interval's upper end is convex in load, so the lines between knots err on the safe side.
    worst = np.array([high for _, high in fit.intervals(*rows)])
    return Forecast(knots, np.exp(-rows @ fit.theta), np.exp(-worst), float(fit.theta[0]))


def forecast_from_profile(k: float, b: float, k_ci: Interval, b_ci: Interval, measured: Interval) -> Forecast:
    """A profile does not say how k and b vary together, so the floor takes the worst of both."""
    loads = np.array(measured, float)
    return Forecast(loads, np.exp(-(k * loads + b)), np.exp(-(k_ci[1] * loads + b_ci[1])), k)


def _bands(loads: Array, passed: NDArray[np.bool_], obstacle: str) -> Forecast:
    bands = quantile_groups(loads, min(max(len(loads) // TASKS_IN_A_BAND, 3), 10))
    return Forecast(
        np.array([(loads[band].min(), loads[band].max()) for band in bands]).ravel(),
        np.repeat([passed[band].mean() for band in bands], 2),
        np.repeat([compute_proportion_interval(int(passed[band].sum()), len(band))[0] for band in bands], 2),
        obstacle=obstacle,
    )
