"""From models' results and prices to a router, its held-out record, and assignments."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel

from ...curriculum.errors import UserError, located, unknown
from ...curriculum.load.estimate import LoadEstimator
from ...curriculum.load.scoring import refresh_load
from ...curriculum.text import format_command
from ...curriculum.trajectories.record import Trajectory
from ..profiles.conditions import check_comparable, list_comparison_caveats
from ..profiles.likelihood import Interval
from ..profiles.newton import Array
from ..profiles.outcomes import Outcome, judge_of
from ..profiles.profile import Profile, fit_profile
from ..reports.phrases import RECORDED_CALLS, list_accuracy_caveats
from ..rollouts.suite import Suite
from .candidates import Candidate, profile_forecast
from .estimation import EstimateError, estimate_error, tasks_behind
from .forecast import Forecast
from .held_out import HeldOut, cross_validate
from .router import Router, Status, build_router
from .scoreboard import Scoreboard

Unit = Literal["task", "call"]


class Assignment(BaseModel):
    id: str
    model: str
    status: Status
    load: float
    estimated: bool


class Routing(BaseModel):
    router: Router
    prices: dict[str, float]
    per: Unit
    cautious: bool
    load_version: str | None
    held_out: HeldOut | None = None
    """None unless every model has outcomes."""
    estimator: LoadEstimator | None = None
    """If there is one, the ranges and `held_out` are of its estimates, and not of loads."""
    estimate_error: EstimateError | None = None
    notes: list[str] = []

    def assign(self, tasks: Iterable[Trajectory]) -> list[Assignment]:
        """With an estimator, a task needs only its user messages and tools. Without, it must have been scored."""
        return [self._assign(task) for task in tasks]

    def _assign(self, task: Trajectory) -> Assignment:
        if task.load and not self.estimator:
            task = refresh_load(task)  # the row may have been edited since it was scored
        if self.estimator:
            (load,) = self.estimator.estimate([task])
        elif task.load is None:
            raise UserError(f"record {task.id} has no load; score it or, if it has no solution yet, use --estimate")
        elif len({task.load_version, self.load_version} - {None}) > 1:
            raise UserError(
                f"record {task.id} has load version {task.load_version} and the models' results {self.load_version}, "
                "whose units differ"
            )
        else:
            load = task.load.total
        model, status = self.router.choose(load if self.estimator or task.calls else None)
        return Assignment(id=task.id, model=model, status=status, load=load, estimated=self.estimator is not None)


def route(
    models: Mapping[str, Candidate],
    prices: Mapping[str, float],
    target: float,
    *,
    per: Unit = "task",
    cautious: bool = True,
    source: str | None = None,
    loads: Interval | None = None,
    estimator: LoadEstimator | None = None,
    suite: Suite | None = None,
    seed: int = 0,
) -> Routing:
    """Each model is given by its outcomes or its profile, and its price is what one task, or one call, costs.

    `loads` is the range that profiles were measured over. With an `estimator`, routing is on its estimates for the
    requests of `suite`, on which the outcomes were measured.
    """
    check_request(list(models), prices, target)
    if per not in ("task", "call"):
        raise unknown("unit of price", per, ("task", "call"))
    outcomes = {name: model for name, model in models.items() if not isinstance(model, Profile)}
    profiles = {name: model for name, model in models.items() if isinstance(model, Profile)}
    if profiles and (estimator or source):
        raise UserError(f"{min(profiles)} is only a profile; --estimate and --source need every model's outcomes")
    if loads is not None and outcomes:
        raise UserError("--loads is for profiles alone; outcomes show which loads were measured")
    board = Scoreboard.of(outcomes, source) if outcomes else None
    load_version = _check_profiles(profiles, board)
    evaluated = {name: model if isinstance(model, Profile) else model[0] for name, model in models.items()}
    check_comparable(evaluated)
    error = None
    if estimator and board:
        board, error = _on_estimates(board, estimator, suite)

    forecasts, accuracies = (board.forecasts(), board.accuracies) if board else ({}, {})
    for name, profile in profiles.items():
        measured = (board.loads.min(), board.loads.max()) if board else _checked(loads)
        with located(name):
            forecasts[name], accuracies[name] = profile_forecast(profile, measured), profile.accuracy or 0.0
    routing = Routing(
        router=build_router(forecasts, accuracies, prices, target, cautious),
        prices=dict(prices),
        per=per,
        cautious=cautious,
        load_version=load_version,
        estimator=estimator,
        estimate_error=error,
        notes=_forecast_notes(forecasts) + _profile_notes(profiles) + (_task_notes(board, outcomes) if board else []),
    )
    routing.notes += list_comparison_caveats(evaluated) + _list_accuracy_notes(models)
    if board and not profiles:

        def fit(part: Scoreboard) -> Router:
            return build_router(part.forecasts(), part.accuracies, prices, target, cautious)

        routing.held_out = cross_validate(board, _costs(board, prices, per), fit, seed)
    return routing


def check_request(names: Sequence[str], prices: Mapping[str, float], target: float) -> None:
    if len(names) < 2:
        raise UserError("routing needs at least two models")
    if not 0 < target < 1:
        raise UserError(f"the target is an accuracy between 0 and 1, such as 0.8, not {target:g}")
    for name, price in prices.items():
        if name not in names:
            raise unknown("priced model", name, names)
        if not 0 <= price < math.inf:
            raise UserError(f"the price of {name} must be a number from 0 up, not {price:g}")
    if unpriced := [name for name in names if name not in prices]:
        option = format_command("--price", f"{unpriced[0]}=NUMBER")
        raise UserError(f"{unpriced[0]} has no price; add {option}")


def _checked(loads: Interval | None) -> Interval:
    if loads is None:
        raise UserError("a profile does not say which loads it was measured on; give them as --loads LOW-HIGH")
    if not 0 <= loads[0] < loads[1] < math.inf:
        raise UserError(f"the measured loads must be a range such as 10-90, not {loads[0]:g}-{loads[1]:g}")
    return loads


def _check_profiles(profiles: Mapping[str, Profile], board: Scoreboard | None) -> str | None:
    """Profiles cannot be matched task by task, so they must come from one test. Gives the load version."""
    measured: dict[str, Profile | Outcome] = {**profiles, **({board.names[0]: board.tasks[0]} if board else {})}
    for field in ("load_version", "suite", "suite_hash", "judge"):
        values = {name: value for name, one in measured.items() if (value := getattr(one, field, None))}
        if len(set(values.values())) > 1:
            found = ", ".join(f"{name} has {value}" for name, value in values.items())
            raise UserError(f"the models' results differ in their {field.replace('_', ' ')}: {found}")
    if len({profile.n for profile in profiles.values()} | ({len(board.tasks)} if board else set())) > 1:
        raise UserError("the models were scored on different numbers of tasks; give outcomes, which can be matched")
    return next((one.load_version for one in measured.values() if one.load_version), None)


def _on_estimates(board: Scoreboard, estimator: LoadEstimator, suite: Suite | None) -> tuple[Scoreboard, EstimateError]:
    """Accuracy is fitted against the estimates, so their bias and noise show in the ranges and cannot mislead them."""
    if suite is None:
        raise UserError("estimating needs the requests that the models were evaluated on; name them with --suite")
    estimates = estimator.estimate(tasks_behind(board.tasks, suite))
    return board._replace(loads=np.array(estimates)), estimate_error(
        estimates, board.loads.tolist(), estimator.mean_load
    )


def _costs(board: Scoreboard, prices: Mapping[str, float], per: Unit) -> Array:
    if per == "call" and any(task.calls is None for task in board.tasks):
        raise UserError(f"{board.names[0]}: a price for each call needs `calls` in the outcomes")
    units = [task.calls or 0 if per == "call" else 1 for task in board.tasks]
    return np.outer([float(prices[name]) for name in board.names], units)


def _forecast_notes(forecasts: Mapping[str, Forecast]) -> list[str]:
    notes = []
    for name, forecast in forecasts.items():
        if forecast.obstacle:
            notes.append(f"{name}: {forecast.obstacle}. Its accuracy in bands of load is used instead.")
        elif forecast.k is not None and forecast.k < 0:
            notes.append(f"{name}: k is negative ({forecast.k:.2g}), so it is expected to do better at higher loads.")
    return notes


def _profile_notes(profiles: Mapping[str, Profile]) -> list[str]:
    notes = [f"{name} has only a profile, so there is no held-out check." for name in profiles]
    if any(profile.judge == "recorded-calls" for profile in profiles.values()):
        notes.append(f"Profiles were {RECORDED_CALLS}.")
    return notes


def _list_accuracy_notes(models: Mapping[str, Candidate]) -> list[str]:
    return [
        f"{name}: {caveat}."
        for name, model in models.items()
        for caveat in list_accuracy_caveats(model if isinstance(model, Profile) else fit_profile(model))
    ]


def _task_notes(board: Scoreboard, outcomes: Mapping[str, Sequence[Outcome]]) -> list[str]:
    used = len(board.tasks)
    notes = [
        f"{name}: {used} of its {len(own)} tasks are used: those of the chosen source, if any, that need a call and "
        "were scored for every model."
        for name, own in outcomes.items()
        if len(own) > used
    ]
    if len(sources := {task.source or "" for task in board.tasks}) > 1:
        notes.append(f"The sources {sorted(sources)} are pooled, so the ranges hold for that mix. --source picks one.")
    if judge_of(board.tasks) == "recorded-calls":
        notes.append(f"Tasks were {RECORDED_CALLS}.")
    return notes
