"""Carrying out an ablation, or resuming it, and reporting on it."""

from pathlib import Path

from ...curriculum.errors import UserError
from ...curriculum.progress import log
from ...curriculum.storage import expand_path
from ...curriculum.trajectories.intake import Reading
from ...eval import processes
from ...eval.layout import ABLATION_FILE
from ...eval.profiles.arms import MIN_SEEDS
from ...eval.reports.ablation import report_ablation
from ...eval.rollouts.suite import Suite
from ...eval.suites.catalogue import SUITES, load_suite
from ...eval.suites.logs import LOGS
from ..runs.folder import check_same
from ..runs.launch import check_started_properly
from ..runs.pipeline import check_before_work
from .study import Study
from .work import folder_lock, work
from .workers import choose_workers, work_on


def _own_suites(study: Study) -> list[Suite]:
    """The report finds the built-in suites and the logs by itself, but never loads a file that a result names."""
    reading = Reading(study.tools, (lambda _: None) if study.skip_invalid else None)
    return [load_suite(name, reading) for name in study.all_suites if name != LOGS and name not in SUITES]


def ablate(study: Study, out: str | Path, index: int | None = None, workers: int | None = None) -> str:
    """Every run, or only the one at `index` of `study.cells`. Gives the comparison of the finished runs, as text."""
    out, cells = expand_path(out), study.cells
    if processes.count() > 1:
        raise UserError("an ablation gives each GPU a run of its own, which is faster; start it without a launcher")
    check_started_properly()
    if index is not None:
        study.cell(index)  # it refuses a run that is not there
        if workers is not None:
            raise UserError("--index does one run, so it takes no --workers")
    check_same(
        "ablation",
        out / ABLATION_FILE,
        study.common,
        inputs={path for cell in cells for path in cell.recipe.input_paths},
    )
    for cell in cells:
        check_before_work(cell.recipe, cell.folder(out))
    if len(study.seed_list) < MIN_SEEDS:
        log.warning("With fewer than three seeds the comparison gives figures, but no verdict.")
    chosen = choose_workers(workers, len(cells)) if index is None else {}
    failures = work_on(chosen, study, out) if len(chosen) > 1 else work(study, out, index)
    comparison = ""
    if (out / ABLATION_FILE).exists():
        with folder_lock(out):
            comparison = report_ablation(out, suites=_own_suites(study))
    if failures:
        raise UserError(f"{'; '.join(failures)}. The finished runs are kept in {out}")
    return comparison
