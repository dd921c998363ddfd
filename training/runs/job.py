"""One run, planned and ready to be carried out in its folder."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from uuid import uuid4

from filelock import FileLock

from ...curriculum.progress import log
from ...curriculum.schedules.schedule import SHUFFLED
from ...curriculum.storage import write_jsonl
from ...curriculum.trajectories.files import write_trajectories
from ...curriculum.trajectories.intake import REJECTS_FILE
from ...eval.layout import DATA_FILE, SKIPPED_FILE, evaluation_folder
from ...eval.processes import is_main, on_each, on_main
from ...eval.reports.results import Result
from ...eval.suites.logs import LOGS
from .baseline import Baseline
from .course import Course
from .folder import WARM_UP, RunFolder
from .integrity import has_complete_evaluation
from .launch import check_agreement
from .pool import Pool
from .provenance import RunProvenance
from .recipe import Recipe
from .stages import Stages


class Job:
    def __init__(self, recipe: Recipe, pool: Pool, path: Path, name: str, evaluated: bool = True) -> None:
        self._recipe, self._pool, self._name = recipe, pool, name
        self._suites = pool.material.suites if evaluated else []
        self.folder = RunFolder(path)
        self.folder.check(recipe)
        # These two decide how each process divides a step.
        code = {"prefix sharing": pool.manifest["shares_prefixes"], "version": pool.manifest["versions"]["toolload"]}
        check_agreement(pool.hashes | code)
        self.course = Course(recipe, pool, self.folder)
        self._hashes = pool.hashes | recipe.hash_schedule_files() | self.course.key_hashes | {"plan": self.course.hash}
        check_agreement(self._hashes)
        self.folder.check(recipe, self._hashes)

    @property
    def planned_tokens(self) -> int:
        examples = self._pool.data.examples
        return sum(len(sequence.trained) for ids in self.course.plan for id in ids for sequence in examples[id])

    @property
    def is_finished(self) -> bool:
        last, folder = self.course.steps, self.folder
        if folder.has_work_left:
            return False
        # Checkpoints may have been deleted to save space, and an evaluated run is finished without them.
        if (folder.is_complete(last) or not self._suites) and not folder.has_finished_training(last):
            return False
        steps = self.course.evaluated_steps
        directories = [evaluation_folder(folder.path, step, suite.name) for step in steps for suite in self._suites]
        if not all(has_complete_evaluation(directory) for directory in directories if directory.exists()):
            return False
        if not all(evaluation_folder(folder.path, last, suite.name).exists() for suite in self._suites):
            return False
        folder.check_step_log(last)
        return True

    def check_baseline(self, baseline: Baseline | None) -> None:
        self.folder.check(self._recipe, {"baseline": baseline and baseline.hash})

    def carry_out(
        self, baseline: Baseline | None, on_result: Callable[[Result], None] = lambda _: None
    ) -> list[Result]:
        with self.folder.locked():
            on_main(lambda: self._write_inputs(baseline))
            provenance = on_each(lambda: RunProvenance(self._recipe, self._pool, self.folder, baseline))
            on_main(provenance.write_run_fingerprints)
            stages = Stages(
                self._recipe, self._pool, self.folder, self.course, self._suites, baseline, provenance, on_result
            )
            results = stages.run(on_main(self.folder.read_tracker_name))
            on_main(self.folder.mark_finished)
            return results

    def _write_inputs(self, baseline: Baseline | None) -> None:
        recipe, pool, path = self._recipe, self._pool, self.folder.path
        manifest = {"seed": recipe.seed, "baseline": "warm-up" if baseline else "starting model"} | pool.manifest
        manifest["hashes"] = self._hashes | {"baseline": baseline and baseline.hash}
        # Trackers resume by name or id, so two run directories must never share one.
        manifest["tracker_name"] = f"{self._name}-{uuid4().hex[:8]}"
        self.folder.claim(recipe, manifest)
        self.course.keep_measures()
        rows = pool.material.trajectories
        pool.shared.place(
            f"data-{pool.hashes['data']}.jsonl", lambda file: write_trajectories(file, rows), path / DATA_FILE
        )
        if LOGS in recipe.suites:
            logs = next(suite for suite in pool.material.wholes if suite.name == LOGS)
            write_trajectories(path / f"{LOGS}.jsonl", logs.tasks)
        if pool.material.rejects:
            write_jsonl(path / REJECTS_FILE, pool.material.rejects)
        if pool.data.skipped:
            write_jsonl(path / SKIPPED_FILE, pool.data.skipped)


def prepare_baseline(recipe: Recipe, pool: Pool, home: Path) -> Baseline | None:
    """The recipe's baseline. A warm-up is trained under `home`, once, while any other process waits for it."""
    if not isinstance(recipe.baseline, int):
        return pool.named_baseline
    warm_up = recipe.model_copy(
        update={
            "schedule": SHUFFLED,
            "steps": recipe.baseline,
            "baseline": None,
            "checkpoints": 1,
            "seed": recipe.shared_seed,
            "validation": recipe.validation_source,
        }
    )
    on_main(lambda: home.mkdir(parents=True, exist_ok=True))
    with FileLock(home / f".{WARM_UP}.lock") if is_main() else nullcontext():
        job = Job(warm_up, pool, home / WARM_UP, f"{home.resolve().name}-{WARM_UP}", evaluated=False)
        if not on_main(lambda: job.is_finished):
            log.info("Warming up for %d shuffled steps.", recipe.baseline)
            job.carry_out(None)
    return Baseline.at(job.folder.checkpoint(recipe.baseline), recipe)
