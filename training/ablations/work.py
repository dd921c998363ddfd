"""One process's share of an ablation: every run that is neither finished nor being run by another."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from ...curriculum.errors import UserError, located
from ...curriculum.outputs import DirectoryInUse
from ...curriculum.progress import log, progress
from ...curriculum.storage import write_json
from ...eval.layout import ABLATION_FILE
from ...eval.profiles.arms import TOKEN_TOLERANCE
from ...eval.reports.results import Result
from ..runs.data import gather
from ..runs.folder import SHARED, RunFolder, check_same, write_recipe
from ..runs.shared import Shared
from .study import CONTROL, Cell, Study

if TYPE_CHECKING:
    from ..runs.job import Job
    from ..runs.pool import Pool


def folder_lock(out: Path) -> FileLock:
    """For the files at the top of the folder, which any process may write."""
    return FileLock(out / ".ablation.lock")


def work(study: Study, out: Path, index: int | None = None) -> list[str]:
    """Gives the runs' failures. One that diverges should not cost the others their night on the GPU."""
    shared, common = Shared(out / SHARED), study.common
    material = gather(common, shared)

    from ..runs.job import Job, prepare_baseline  # these import torch
    from ..runs.pool import Pool

    with progress("Loading the model"):
        pool = Pool(common, material, shared)
    check_same("ablation", out / ABLATION_FILE, common, pool.hashes)
    jobs = []
    for cell in study.cells if index is None else [study.cells[index]]:
        with located(cell.label):
            name = f"{out.resolve().name}-{cell.arm}-seed-{cell.seed}"
            jobs.append((cell, Job(cell.recipe, pool, cell.folder(out), name)))
    key_hashes = {cell.arm: job.course.key_hashes for cell, job in jobs}
    for cell in study.cells:  # with `index`, the arm's other seeds have no job here
        RunFolder(cell.folder(out)).check(cell.recipe, key_hashes.get(cell.arm))
    _warn_of_unequal_tokens(jobs)
    _claim(study, out, pool, jobs[0][1].course.steps)
    baseline = prepare_baseline(common, pool, out)
    for _, job in jobs:
        job.check_baseline(baseline)

    failures = []
    for cell, job in jobs:
        try:
            if not job.is_finished:
                job.carry_out(baseline, lambda result, cell=cell: _log_result(cell, result))
        except UserError as error:
            if isinstance(error, DirectoryInUse) and index is None:
                log.info("%s: another process is running it.", cell.label)
            else:
                failures.append(f"{cell.label}: {error}")
                log.warning("%s", failures[-1])
    return failures


def _claim(study: Study, out: Path, pool: "Pool", steps: int) -> None:
    """Arms and seeds may be added to an ablation. Nothing that its runs share may change."""
    record = {
        "control": CONTROL,
        "arms": list(study.schedules),
        "seeds": study.seed_list,
        "steps": steps,
        "suites": [suite.name for suite in pool.material.suites],
        "schedules": study.schedules,
        "recipe": study.common.model_dump(mode="json"),
        "hashes": pool.hashes,
    }
    with folder_lock(out):
        check_same("ablation", out / ABLATION_FILE, study.common, pool.hashes)
        write_json(out / ABLATION_FILE, record)
        write_recipe(out, study)


def _warn_of_unequal_tokens(jobs: Sequence[tuple[Cell, "Job"]]) -> None:
    control = {cell.seed: job.planned_tokens for cell, job in jobs if cell.arm == CONTROL}
    for cell, job in jobs:
        if cell.seed in control and not job.course.adapts_at(0):
            ratio = job.planned_tokens / control[cell.seed]
            if abs(ratio - 1) > TOKEN_TOLERANCE:
                log.warning(
                    "%s repeats some steps, and trains %.0f%% of the control's tokens.", cell.label, 100 * ratio
                )


def _log_result(cell: Cell, result: Result) -> None:
    accuracy, k = result.profile.accuracy, result.profile.k
    figures = ("no task with a call" if accuracy is None else f"{accuracy:.1%}") + ("" if k is None else f", k {k:.4f}")
    log.info("%s, step %d, %s: %s", cell.label, result.step, result.suite, figures)
