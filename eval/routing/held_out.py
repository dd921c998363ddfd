"""What routing costs and achieves on tasks that its ranges were not fitted to."""

from collections.abc import Callable

import numpy as np
from pydantic import BaseModel

from ..profiles.comparison import RESAMPLES
from ..profiles.intervals import compute_difference_interval, compute_proportion_interval
from ..profiles.likelihood import Interval
from ..profiles.newton import Array, Indices
from .router import Router
from .scoreboard import Scoreboard

FOLDS = 5


class Strategy(BaseModel):
    accuracy: float
    accuracy_ci: Interval
    cost: float
    """The mean for a task."""


class HeldOut(BaseModel):
    n: int
    routed: Strategy
    best: Strategy
    """Always using the model that was the most accurate on the other folds."""
    always: dict[str, Strategy]
    shares: dict[str, float]
    accuracy_difference: float
    """Routed less best."""
    accuracy_difference_ci: Interval
    cost_ratio: float | None
    """Routed over best. None if the best can be free."""
    cost_ratio_ci: Interval | None
    gain_over_blind: float
    """Routed accuracy less that of dealing the same shares to the models at random: what knowing the load adds."""
    gain_over_blind_ci: Interval
    cleared_n: int
    """Tasks in a range whose model was said to clear the target."""
    cleared_accuracy: float | None
    cleared_accuracy_ci: Interval | None


def deal_folds(loads: Array, seed: int = 0) -> Indices:
    """Each run of tasks of neighbouring load has one in every fold."""
    rng = np.random.default_rng(seed)
    runs = rng.permuted(np.tile(np.arange(FOLDS), (len(loads) // FOLDS + 1, 1)), axis=1)
    folds = np.empty(len(loads), np.intp)
    folds[np.lexsort([rng.random(len(loads)), loads])] = runs.ravel()[: len(loads)]
    return folds


def cross_validate(board: Scoreboard, costs: Array, fit: Callable[[Scoreboard], Router], seed: int = 0) -> HeldOut:
    """Route each fold with a router fitted to the others. `costs` is [model, task]."""
    count = len(board.loads)
    folds, tasks = deal_folds(board.loads, seed), np.arange(count)
    routed, best = np.zeros((2, count), np.intp)
    cleared, blind = np.zeros(count, bool), np.zeros(count)
    for fold in range(FOLDS):
        held = folds == fold
        router = fit(board.part(~held))
        choices = [router.choose(load) for load in board.loads[held].tolist()]
        routed[held] = [board.names.index(choice.model) for choice in choices]
        cleared[held] = [choice.status == "clears" for choice in choices]
        best[held] = board.names.index(router.best)
        blind[held] = _shares(routed[held], board) @ board.passed[:, held]

    def strategy(models: Indices) -> Strategy:
        passes = int(board.passed[models, tasks].sum())
        cost = costs[models, tasks].mean()
        return Strategy(accuracy=passes / count, accuracy_ci=compute_proportion_interval(passes, count), cost=cost)

    passed = board.passed[routed, tasks] * 1.0
    differences, gains = passed - board.passed[best, tasks], passed - blind
    task_costs = np.array([costs[routed, tasks], costs[best, tasks]])
    cost, best_cost = task_costs.mean(axis=1)
    drawn_costs, drawn_best_costs = resampled_means(task_costs, seed)
    has_ratio = bool(drawn_best_costs.all())
    cleared_n, cleared_passes = int(cleared.sum()), int(passed[cleared].sum())
    return HeldOut(
        n=count,
        routed=strategy(routed),
        best=strategy(best),
        always={name: strategy(np.full(count, number)) for number, name in enumerate(board.names)},
        shares=dict(zip(board.names, _shares(routed, board).tolist(), strict=True)),
        accuracy_difference=differences.mean(),
        accuracy_difference_ci=compute_difference_interval(differences),
        cost_ratio=cost / best_cost if has_ratio else None,
        cost_ratio_ci=percentile_interval(drawn_costs / drawn_best_costs) if has_ratio else None,
        gain_over_blind=gains.mean(),
        gain_over_blind_ci=compute_difference_interval(gains),
        cleared_n=cleared_n,
        cleared_accuracy=cleared_passes / cleared_n if cleared_n else None,
        cleared_accuracy_ci=compute_proportion_interval(cleared_passes, cleared_n) if cleared_n else None,
    )


def resampled_means(rows: Array, seed: int = 0) -> Array:
    """[row, resample]. Every row is averaged over the same draws of tasks, so their intervals are paired."""
    rng, count = np.random.default_rng(seed), rows.shape[1]
    return np.array([rows[:, rng.integers(count, size=count)].mean(axis=1) for _ in range(RESAMPLES)]).T


def percentile_interval(draws: Array) -> Interval:
    low, high = np.quantile(draws, [0.025, 0.975]).tolist()
    return low, high


def _shares(models: Indices, board: Scoreboard) -> Array:
    return np.bincount(models, minlength=len(board.names)) / len(models)
