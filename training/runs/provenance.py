"""What a run records about its origin: in each checkpoint, and in each outcome of its evaluations."""

import shutil
from pathlib import Path

from ...curriculum.progress import log
from ...curriculum.storage import appearing
from ...eval.models.identity import hash_model, hash_weights, record_base_model
from ...eval.models.sources import find_source
from ...eval.rollouts.evaluation import Provenance, get_local_settings
from ...eval.rollouts.suite import Suite, whole_name
from ...eval.suites.fingerprints import (
    FINGERPRINTS_FILE,
    TrainingFingerprints,
    merge_fingerprints,
    read_fingerprints,
    write_fingerprints,
)
from ...eval.suites.leakage import label_trained_tasks
from .baseline import Baseline
from .folder import RunFolder
from .pool import Pool
from .recipe import Recipe


class RunProvenance:
    def __init__(self, recipe: Recipe, pool: Pool, directory: RunFolder, baseline: Baseline | None) -> None:
        self._recipe, self._pool, self._directory, self._baseline = recipe, pool, directory, baseline
        self._base_weights_hash = hash_weights(recipe.model)
        # The model may be an export. The run's own data passed the leakage check, so only these can overlap a suite.
        self._inherited = read_fingerprints(Path(find_source(recipe.model)), *([baseline.path] if baseline else []))
        self._trained_on = {suite.name: label_trained_tasks(suite, self._inherited) for suite in pool.material.wholes}
        for name, labels in self._trained_on.items():
            if task_count := sum(labels.values()):
                log.warning("%d tasks of %s are in the data that the starting model trained on.", task_count, name)
        if self._inherited and not self._inherited.is_complete:
            log.warning("Some of the starting model's training data has no fingerprints, so leakage is unknown.")

    def write_run_fingerprints(self) -> None:
        parts = [self._inherited, TrainingFingerprints(records=self._pool.data.fingerprints)]
        write_fingerprints(self._directory.path, merge_fingerprints([part for part in parts if part is not None]))

    def write_checkpoint_records(self, step: int) -> None:
        checkpoint = self._directory.checkpoint(step)
        record_base_model(checkpoint, self._base_weights_hash)
        with appearing(checkpoint / FINGERPRINTS_FILE) as temporary_path:
            shutil.copyfile(self._directory.path / FINGERPRINTS_FILE, temporary_path)

    def describe_evaluation(self, step: int, suite: Suite, dtype: object) -> Provenance:
        """The model hash is the one that `toolload eval` stores for the same checkpoint."""
        adapter = self._directory.checkpoint(step) if step else self._baseline and self._baseline.path
        model_hash = hash_model(adapter, self._recipe.model) if adapter else self._pool.hashes["model files"]
        trained_on = self._trained_on[suite.name if suite.name in self._trained_on else whole_name(suite.name)]
        if step and self._inherited is None:
            trained_on = {task.id: False for task in suite.tasks}
        settings = get_local_settings(self._recipe.max_new_tokens, dtype, self._recipe.quantization)
        return Provenance(model_hash, settings, trained_on)
