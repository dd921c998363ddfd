"""How well load predicts real models' failures on `bfcl-base`, beside a count of calls, and what omega they imply.

    python -m toolload.scripts.bench.load_auc OUTCOMES.json [--tasks even|odd] [--resamples 1000]

The file has two objects, `reference` (run on all 200 tasks) and `even_tasks_only`. Each maps a model to the N of every
`multi_turn_base_N` that it failed. Models share tasks, so intervals come from resampling tasks, not outcomes.
"""

import json
import math
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import typer
from numpy.typing import NDArray
from scipy.optimize import minimize

from ...curriculum.errors import UserError
from ...curriculum.load.scoring import load_of
from ...curriculum.load.version import LOAD_VERSION, OMEGA
from ...curriculum.storage import Json, read_json
from ...eval.suites.catalogue import load_suite

Array = NDArray[np.float64]

TASK_COUNT = 200
_LEAST_HAZARD = 1e-4


class Tasks(StrEnum):
    all = "all"
    even = "even"
    odd = "odd"


class Outcomes(NamedTuple):
    """Models by tasks. Both are 0 where a model did not run a task."""

    passed: Array
    failed: Array

    def weighted(self, weights: Array) -> "Outcomes":
        """With each task counted so many times, less the models that then have no pass or no failure."""
        passed, failed = self.passed * weights, self.failed * weights
        informative = passed.any(axis=1) & failed.any(axis=1)
        return Outcomes(passed[informative], failed[informative])


def read_outcomes(path: Path) -> Outcomes:
    groups = read_json(path)
    passed, failed = [], []
    for group, ran in (("reference", range(TASK_COUNT)), ("even_tasks_only", range(0, TASK_COUNT, 2))):
        models = groups.get(group, {})
        if not isinstance(models, dict):
            raise UserError(f"{path}: {group} must map each model to the tasks that it failed")
        for model, failures in models.items():
            if not isinstance(failures, list) or any(number not in ran for number in failures):
                raise UserError(f"{path}: {group}.{model} must list numbers of tasks that the model ran")
            failed.append([number in failures for number in range(TASK_COUNT)])
            passed.append([number in ran and number not in failures for number in range(TASK_COUNT)])
    if not failed:
        raise UserError(f"{path}: no model under 'reference' or 'even_tasks_only'")
    return Outcomes(np.array(passed, dtype=float), np.array(failed, dtype=float))


def mean_auc(scores: Array, outcomes: Outcomes) -> float:
    """The chance that a model's failed task scores above its passed one, ties counting half, averaged over models."""
    above = (np.sign(scores[:, None] - scores) + 1) / 2
    pairs = outcomes.failed.sum(axis=1) * outcomes.passed.sum(axis=1)
    return float(np.mean((outcomes.failed @ above * outcomes.passed).sum(axis=1) / pairs))


def fit_omega(intrinsic: Array, extraneous: Array, outcomes: Outcomes) -> float:
    """Maximum likelihood for P(pass) = exp(-(k * (intrinsic + omega * extraneous) + b)), with k and b per model.

    The search is over the angle of the two parts' mix, which stays finite where omega does not. If intrinsic load
    does no harm beside extraneous load, omega is infinite.
    """
    scales = np.array([intrinsic.std(), extraneous.std()])
    parts = np.stack([intrinsic, extraneous]) / scales[:, None]
    passed, failed = outcomes
    models = len(passed)

    def cost(parameters: Array) -> tuple[float, Array]:
        angle, k, b = parameters[0], parameters[1 : models + 1], parameters[models + 1 :]
        load = np.array([math.cos(angle), math.sin(angle)]) @ parts
        turning = np.array([-math.sin(angle), math.cos(angle)]) @ parts
        hazard = k[:, None] * load + b[:, None]
        # A probability cannot pass 1. Below the floor a failure's cost goes on along its tangent, to stay finite.
        floored = np.maximum(hazard, _LEAST_HAZARD)
        failing = -np.expm1(-floored)
        failure_slope = 1 - 1 / failing
        costs = passed * floored + failed * (failure_slope * (hazard - floored) - np.log(failing))
        slopes = passed * (hazard > _LEAST_HAZARD) + failed * failure_slope
        return costs.sum(), np.concatenate([[k @ slopes @ turning], slopes @ load, slopes.sum(axis=1)])

    flat = -np.log(passed.sum(axis=1) / (passed + failed).sum(axis=1))
    bounds = [(None, None)] * (models + 1) + [(0, None)] * models
    starts = (np.concatenate([[angle], flat / 10, flat * 0.7]) for angle in (0.0, math.pi / 2))
    fits = [minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-10) for start in starts]
    best = min(fits, key=lambda fit: fit.fun).x
    harm = best[1 : models + 1].mean() * np.array([math.cos(best[0]), math.sin(best[0])]) / scales
    return float(harm[1] / harm[0]) if harm[0] > 0 else math.copysign(math.inf, harm[1])


def measure(outcomes: Outcomes, tasks: Tasks, resamples: int) -> Json:
    by_id = {task.id: task for task in load_suite("bfcl-base").tasks}
    numbers = list(range(TASK_COUNT)[int(tasks == Tasks.odd) :: 1 if tasks == Tasks.all else 2])
    chosen = [by_id[f"multi_turn_base_{number}"] for number in numbers]
    intrinsic, extraneous, total = np.array([(x.intrinsic, x.extraneous, x.total) for x in map(load_of, chosen)]).T
    calls = np.array([len(task.calls) for task in chosen], dtype=float)
    outcomes = Outcomes(outcomes.passed[:, numbers], outcomes.failed[:, numbers]).weighted(np.ones(len(numbers)))
    if not len(outcomes.passed):
        raise UserError("no model has both a pass and a failure among these tasks")

    draws = np.random.default_rng(0).multinomial(len(numbers), np.full(len(numbers), 1 / len(numbers)), resamples)
    samples = [sample for weights in draws if len((sample := outcomes.weighted(weights)).passed)]
    return {
        "load_version": LOAD_VERSION,
        "omega_in_use": OMEGA,
        "tasks": len(numbers),
        "models": len(outcomes.passed),
        "auc_load": _shown(mean_auc(total, outcomes)),
        "auc_calls": _shown(mean_auc(calls, outcomes)),
        "auc_intrinsic": _shown(mean_auc(intrinsic, outcomes)),
        "auc_extraneous": _shown(mean_auc(extraneous, outcomes)),
        "difference": _shown(mean_auc(total, outcomes) - mean_auc(calls, outcomes)),
        "difference_ci": _interval([mean_auc(total, sample) - mean_auc(calls, sample) for sample in samples]),
        "omega": _shown(fit_omega(intrinsic, extraneous, outcomes)),
        "omega_ci": _interval([fit_omega(intrinsic, extraneous, sample) for sample in samples]),
    }


def _interval(estimates: list[float]) -> list[float | str]:
    # Interpolating between infinite estimates would give NaN.
    return [_shown(end) for end in np.quantile(estimates, [0.025, 0.975], method="nearest")]


def _shown(number: float) -> float | str:
    return round(float(number), 3) if math.isfinite(number) else str(number)


def main(outcomes: Path, tasks: Tasks = Tasks.all, resamples: Annotated[int, typer.Option(min=40)] = 1000) -> None:
    try:
        print(json.dumps(measure(read_outcomes(outcomes), tasks, resamples), indent=2))
    except UserError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    typer.run(main)
