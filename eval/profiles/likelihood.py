"""Maximum likelihood for P(pass) = exp(-design @ theta), with profile-likelihood intervals.

The cost is convex and the limits on theta are linear, so there is one minimum, and the thetas that the likelihood-ratio
test does not reject form a convex region. An interval is that region's extent. Such intervals are used because
estimates often lie on a limit (b = 0), where standard errors mean nothing.
"""

import numpy as np
from numpy.typing import NDArray

from .newton import BARRIERS, Array, Expansion, Indices, minimize, solve, weighted_gram, with_barrier

Interval = tuple[float, float]

HALF_CHI2_95 = 3.841458820694124 / 2
_NEARLY_ZERO = 1e-7


class ExponentialFit:
    """The design's last `intercepts` columns are indicators of groups, whose coefficients cannot be negative.

    The design must have full rank, and not be `is_unbounded`.
    """

    def __init__(self, design: Array, passed: NDArray[np.bool_], intercepts: int) -> None:
        self._scale = np.abs(design).max(axis=0)
        scaled = design / self._scale
        self._passed, self._passes, self._failures = passed, scaled[passed], scaled[~passed]
        self._pass_sum = self._passes.sum(axis=0)
        self._is_intercept = np.arange(design.shape[1]) >= design.shape[1] - intercepts
        self._limits = np.vstack([np.eye(design.shape[1])[self._is_intercept], _extreme_rows(scaled)])

        def cost(theta: Array, *_: object) -> Expansion:
            return self._cost(theta, self._pass_sum)

        # The first stage ends inside the confidence region and clear of the limits, so other searches start there.
        self._inside = minimize(cost, self._limits, self._is_intercept[None] * 1.0, BARRIERS[:1])
        best = minimize(cost, self._limits, self._inside, BARRIERS[1:])
        self._threshold = cost(best).value[0] + HALF_CHI2_95
        self.theta: Array = self._unscaled(best)[0]

    def intervals(self, *quantities: Array) -> list[Interval]:
        """The 95% interval of each `quantity @ theta`."""
        weights = np.array(quantities)
        lows, highs = np.split(self._furthest(np.vstack([-weights, weights])), 2)
        return list(zip((lows * weights).sum(axis=1).tolist(), (highs * weights).sum(axis=1).tolist(), strict=True))

    def slope_interval(self, column: int) -> Interval:
        return self.intervals(np.eye(len(self.theta))[column])[0]

    def ratio_interval(self, above: int, below: int) -> Interval | None:
        """The 95% interval of theta[above] / theta[below]. None if it is unbounded, as the divisor may be 0."""
        return self.quotient_interval(np.eye(len(self.theta))[above], 0, below)

    def quotient_interval(self, above: Array, offset: float, below: int) -> Interval | None:
        """Likewise, of (above @ theta + offset) / theta[below]."""
        low, high = self.slope_interval(below)
        if low <= 0 <= high:
            return None
        divisor, outwards = np.eye(len(self.theta))[below], np.sign(low) * np.array([[-1], [1]])
        ends = np.full(2, (above @ self.theta + offset) / self.theta[below])
        usual_size = self._scale[below] * np.abs(above / self._scale).sum()
        # Dinkelbach's method: the point furthest beyond the line of one ratio gives the next ratio.
        for _ in range(100):
            points = self._furthest(outwards * (above - ends[:, None] * divisor))
            previous, ends = ends, (points @ above + offset) / points[:, below]
            if (np.abs(ends - previous) <= 1e-4 * (np.abs(ends) + usual_size)).all():
                return float(ends[0]), float(ends[1])
        raise ArithmeticError("the ratio's interval did not converge")

    def refit(self, counts: Array) -> Array:
        """A theta for each row of counts, which says how often each task was drawn. NaN if its passes cannot fix one.

        Probabilities stay within [0, 1] for all the tasks, drawn or not.
        """
        pass_counts = counts[:, self._passed]
        fixed = np.linalg.matrix_rank(weighted_gram(self._passes, pass_counts), rtol=1e-12) == len(self.theta)
        pass_sums, failure_counts = pass_counts[fixed] @ self._passes, counts[fixed][:, ~self._passed]

        def cost(theta: Array, draws: Indices, _: float) -> Expansion:
            return self._cost(theta, pass_sums[draws], failure_counts[draws])

        thetas = np.full((len(counts), len(self.theta)), np.nan)
        thetas[fixed] = self._unscaled(minimize(cost, self._limits, self._inside.repeat(fixed.sum(), axis=0)))
        return thetas

    def _cost(self, theta: Array, pass_sum: Array, failure_counts: Array | float = 1.0) -> Expansion:
        """The negative log-likelihood."""
        chance_of_failing = -np.expm1(-theta @ self._failures.T)
        odds = failure_counts * (1 / chance_of_failing - 1)
        return Expansion(
            (pass_sum * theta).sum(axis=1) - (failure_counts * np.log(chance_of_failing)).sum(axis=1),
            pass_sum - odds @ self._failures,
            weighted_gram(self._failures, odds / chance_of_failing),
        )

    def _furthest(self, directions: Array) -> Array:
        """For each direction, the theta of the confidence region that lies furthest along it."""
        curvature = with_barrier(self._cost(self._inside, self._pass_sum), self._limits, self._inside, 1).hessian
        pull = directions / self._scale
        pull /= np.sqrt((pull * solve(curvature, pull)).sum(axis=1, keepdims=True))  # to about one standard error

        def objective(theta: Array, which: Indices, barrier: float) -> Expansion:
            cost = self._cost(theta, self._pass_sum)
            room = self._threshold - cost.value
            push = cost.gradient / room[:, None]
            return Expansion(
                -(pull[which] * (theta - self._inside)).sum(axis=1) - barrier * np.log(room),
                barrier * push - pull[which],
                barrier * (cost.hessian / room[:, None, None] + push[:, :, None] * push[:, None]),
            )

        return self._unscaled(minimize(objective, self._limits, self._inside.repeat(len(pull), axis=0)))

    def _unscaled(self, theta: Array) -> Array:
        """The barrier stops just short of a limit, so what is nearly zero is on one."""
        return np.where(np.abs(theta) < _NEARLY_ZERO, 0.0, theta / self._scale)


def is_unbounded(design: Array, passed: NDArray[np.bool_], intercepts: int) -> bool:
    """Whether theta can move without end in a way that makes some failure likelier and no pass less likely."""
    width = design.shape[1]
    if np.linalg.matrix_rank(design[passed]) == width:
        return False
    from scipy.optimize import linprog  # slow to import, and seldom needed

    rows, passes = _extreme_rows(design), _extreme_rows(design[passed])
    bounds = [(None, None)] * (width - intercepts) + [(0, None)] * intercepts
    ceiling = np.concatenate([np.zeros(len(rows)), np.ones(len(rows))])
    # With each hazard's rise held within [0, 1], such a direction can make their sum at least 1.
    found = linprog(-rows.sum(axis=0), np.vstack([-rows, rows]), ceiling, passes, np.zeros(len(passes)), bounds)
    return bool(found.fun < -0.5)


def _extreme_rows(design: Array) -> Array:
    """Probabilities are within [0, 1] for every row if they are for these: the ends of the first column's range."""
    rows = design[np.lexsort(design.T)]
    new_group = (rows[1:, 1:] != rows[:-1, 1:]).any(axis=1)
    return rows[np.append(True, new_group) | np.append(new_group, True)]
