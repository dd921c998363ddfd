"""Training the load estimate on data that is no test, and measuring its error."""

from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from ...curriculum.errors import UserError, located
from ...curriculum.load.estimate import LoadEstimator, request_features
from ...curriculum.load.scoring import score_files
from ...curriculum.progress import log, tracked
from ...curriculum.storage import cache_folder, digest, read_json, write_json
from ...curriculum.synthesis.synth import synthesize
from ...curriculum.trajectories.record import Trajectory
from ..profiles.likelihood import Interval
from ..profiles.newton import Array
from ..profiles.outcomes import Outcome
from ..rollouts.suite import Suite
from ..suites.catalogue import DEV, SUITES
from ..suites.leakage import LeakIndex
from .held_out import percentile_interval, resampled_means

GENERATED_EXAMPLES = 500
GENERATED_LOADS = ((10, 100, 2), (100, 400, 1))

_TEST_IDS = {"multi_turn_base", *(name for name in SUITES if not name.endswith(DEV))}


class EstimateError(BaseModel):
    """Mean absolute errors, in units of load."""

    n: int
    error: float
    error_of_training_mean: float
    error_of_own_mean: float
    """Of always answering these tasks' own mean load, which the estimate has not seen."""
    difference_ci: Interval
    """Of `error` less `error_of_own_mean`."""
    bias: float
    rank_correlation: float | None
    """Spearman's. It is what routing relies on, since accuracy is fitted against the estimates themselves."""


def estimate_error(estimates: Sequence[float], loads: Sequence[float], training_mean: float | Array) -> EstimateError:
    from scipy.stats import spearmanr  # slow to import

    guessed, true = np.array(estimates), np.array(loads)
    errors, of_own_mean = np.abs(guessed - true), np.abs(true.mean() - true)
    return EstimateError(
        n=len(true),
        error=errors.mean(),
        error_of_training_mean=np.abs(training_mean - true).mean(),
        error_of_own_mean=of_own_mean.mean(),
        difference_ci=percentile_interval(resampled_means((errors - of_own_mean)[None])[0]),
        bias=(guessed - true).mean(),
        rank_correlation=np.array(spearmanr(guessed, true))[0] if np.ptp(guessed) and np.ptp(true) else None,
    )


def generated_estimator(first_turn: bool = False) -> LoadEstimator:
    """Trained on synthesis' training split, which shares no task with a suite, and then kept in the cache."""
    # A few examples stand for the generator, the load version and the features, so a change to any trains it anew.
    sample = [(request_features(task), task.load_version, str(task.load)) for task in synthesize(4, domains=["shop"])]
    key = digest([version("toolload"), GENERATED_EXAMPLES, GENERATED_LOADS, sample])
    paths = {
        first: cache_folder() / "estimators" / f"{key}-{'first' if first else 'all'}.json" for first in (True, False)
    }
    with suppress(ValueError, AttributeError):  # a missing or damaged copy is made again
        return LoadEstimator.model_validate(read_json(paths[first_turn]))
    made = synthesize(GENERATED_EXAMPLES, loads=GENERATED_LOADS)
    examples = list(tracked("Generating examples for the load estimate", made, GENERATED_EXAMPLES))
    estimators = {first: LoadEstimator.fit(examples, first) for first in paths}
    with suppress(OSError):  # a cache that cannot be written only costs time
        for first, path in paths.items():
            write_json(path, estimators[first].model_dump())
    return estimators[first_turn]


def own_estimator(file: str | Path, held_out: Suite, first_turn: bool = False) -> LoadEstimator:
    """Trained on a file of solved conversations, less any that are, or nearly are, tasks of `held_out`."""
    examples = list(score_files(file))
    if test := next((task for task in examples if task.id.rstrip("0123456789")[:-1] in _TEST_IDS), None):
        raise UserError(f"{file}: record {test.id} is a task of a test suite, which the estimate may not be trained on")
    leaks = LeakIndex([held_out])
    kept = [task for task in examples if not leaks.reason(task)]
    if dropped := len(examples) - len(kept):
        log.warning("%d records of %s are too like tasks of %s, and are left out.", dropped, file, held_out.name)
    with located(str(file)):
        return LoadEstimator.fit(kept, first_turn)


def tasks_behind(outcomes: Sequence[Outcome], suite: Suite) -> list[Trajectory]:
    """Outcomes do not hold their requests."""
    by_id = {task.id: task for task in suite.tasks}
    for outcome in outcomes:
        task = by_id.get(str(outcome.id))
        changed = outcome.suite == suite.name and outcome.suite_hash not in (None, suite.hash)
        if task is None or task.load is None or abs(task.load.total - outcome.total) > 0.01 or changed:
            raise UserError(f"the task {outcome.id!r} of the outcomes is not in {suite.name}, or has changed since")
    return [by_id[str(outcome.id)] for outcome in outcomes]
