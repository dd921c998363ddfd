"""Choosing a run's best checkpoint on validation tasks. Choosing on a test suite would flatter its reported score."""

import gc
from dataclasses import replace
from typing import NamedTuple

from ...curriculum.errors import UserError, located
from ...curriculum.progress import log
from ...eval.layout import MANIFEST_FILE
from ...eval.models.loading import load_model
from ...eval.rollouts.evaluation import evaluate
from ...eval.rollouts.local import LocalPolicy
from ...eval.rollouts.suite import Suite
from ...eval.suites.leakage import find_trained_tasks
from ..runs.data import gather
from ..runs.recipe import FROM_DATA, Recipe
from ..runs.shared import Shared
from .checkpoints import Run


class Selection(NamedTuple):
    suite: str
    suite_hash: str
    n: int
    accuracy: dict[int, float]
    """By step."""

    @property
    def step(self) -> int:
        """The most accurate, and among equals the latest. The lowest k can be that of a model that forgot."""
        return max(self.accuracy, key=lambda step: (self.accuracy[step], step))


def select(run: Run, validation: str | None = None, base: str | None = None) -> Selection:
    """By default on the run's own validation tasks, or else on those that an adaptive run would have had."""
    with located(f"{run.folder.path / MANIFEST_FILE}, recipe"):
        recipe = Recipe.model_validate(run.manifest["recipe"])
    suite = _validation_tasks(run, recipe, validation)
    accuracy = {}
    for step in run.steps:
        model = load_model(run.checkpoint(step).path, recipe.weights, base)
        outcomes = evaluate(LocalPolicy(model, recipe.max_new_tokens, likelihood=False), suite).outcomes
        del model
        gc.collect()  # a network holds cycles, and two may not fit the GPU
        accuracy[step] = sum(bool(outcome.success) for outcome in outcomes) / len(outcomes)
        log.info("Step %d passes %.1f%% of the validation tasks.", step, 100 * accuracy[step])
    return Selection(suite.name, suite.hash, len(suite.tasks), accuracy)


def _validation_tasks(run: Run, recipe: Recipe, named: str | None) -> Suite:
    source = named or recipe.validation_source or recipe.model_copy(update={"schedule": "adaptive"}).validation_source
    is_own = source == recipe.validation_source
    if source == FROM_DATA and not is_own:
        raise UserError("this run held out no validation tasks; give --validation a -dev suite or a file of tasks")
    with located("--best"):  # the recipe refuses a test suite, and `gather` leaves out what is near one's tasks
        suite = gather(Recipe.model_validate(run.manifest["recipe"] | {"validation": source}), Shared()).validation
    assert suite is not None
    if is_own and suite.hash == run.manifest["hashes"].get("validation"):
        return suite
    if seen := find_trained_tasks(suite, run.folder.path):
        log.warning("%d validation tasks are left out, as they are too near the training data.", len(seen))
    if len(seen) == len(suite.tasks):
        raise UserError(f"every task of {source} was trained on, so it cannot tell the checkpoints apart")
    return replace(suite, tasks=[task for task in suite.tasks if task.id not in seen])
