"""The error of the load estimate, beside predicting the mean, on suites and on files of solved conversations.

    python -m toolload.scripts.bench.load_estimate SUITE_OR_FILE... [--first-turn]

The estimate is trained on generated data. For a file it is also trained on the file itself, in five folds.
"""

import json
import sys

import numpy as np
import typer

from ...curriculum.errors import UserError
from ...curriculum.load.estimate import LoadEstimator
from ...curriculum.load.scoring import load_of
from ...curriculum.storage import digest
from ...curriculum.trajectories.record import Trajectory
from ...eval.routing.estimation import EstimateError, estimate_error, generated_estimator
from ...eval.routing.held_out import FOLDS
from ...eval.suites.catalogue import SUITES, load_suite


def cross_validated(tasks: list[Trajectory], first_turn: bool) -> EstimateError:
    """Conversations that open alike stay in one fold."""
    folds = [int(digest(task.requests[0]), 16) % FOLDS for task in tasks]
    estimates, means = [], []
    estimators = {
        held: LoadEstimator.fit([task for task, fold in zip(tasks, folds, strict=True) if fold != held], first_turn)
        for held in set(folds)
    }
    for task, fold in zip(tasks, folds, strict=True):
        estimates += estimators[fold].estimate([task])
        means.append(estimators[fold].mean_load)
    return estimate_error(estimates, [load_of(task).total for task in tasks], np.array(means))


def main(names: list[str], first_turn: bool = False) -> None:
    try:
        estimator = generated_estimator(first_turn)
        for name in names:
            tasks = [task for task in load_suite(name).tasks if task.calls]
            if not tasks:
                raise UserError(f"{name}: no record makes a call")
            loads = [load_of(task).total for task in tasks]
            errors = {"generated": estimate_error(estimator.estimate(tasks), loads, estimator.mean_load)}
            if name not in SUITES:
                try:
                    errors["itself"] = cross_validated(tasks, first_turn)
                except UserError as error:
                    print(f"{name} is too small to train on: {error}", file=sys.stderr)
            for trained_on, error in errors.items():
                print(json.dumps({"on": name, "trained_on": trained_on, "mean": np.mean(loads)} | error.model_dump()))
    except UserError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    typer.run(main)
