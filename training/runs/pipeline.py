"""The whole job: score, order, train, evaluate each checkpoint, report."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ...curriculum.progress import progress
from ...curriculum.storage import expand_path
from ...eval.processes import launched, on_main
from ...eval.reports.report import finish_report
from ...eval.reports.results import Result
from .data import gather
from .folder import RunFolder
from .launch import check_launch
from .recipe import Recipe
from .shared import Shared
from .tracking import check_trackers


def run(recipe: Recipe, out: str | Path, on_result: Callable[[Result], None] = lambda _: None) -> list[Result]:
    """Carry out a recipe, or resume it. Nothing is written until the recipe, data and model are known to be good."""
    out, shared = expand_path(out), Shared()
    with launched(), progress("Run"):
        check_launch(recipe, out)
        check_before_work(recipe, out)
        RunFolder(out).check_free()
        material = gather(recipe, shared)

        # These import torch, which a mistake in the recipe or the data should not have to wait for.
        from .evaluations import EvaluationsMissing
        from .job import Job, prepare_baseline
        from .pool import Pool

        with progress("Loading the model"):
            pool = Pool(recipe, material, shared)
        job = Job(recipe, pool, out, out.resolve().name)
        with job.folder.locked():
            try:
                results = job.carry_out(prepare_baseline(recipe, pool, out), on_result)
            except EvaluationsMissing as missing:
                kept = missing.results
                with suppress(Exception):  # most likely for the cause that is about to be named
                    on_main(lambda: finish_report(kept, out, material.suites))
                raise
            on_main(lambda: finish_report(results, out, material.suites))
        return results


def check_before_work(recipe: Recipe, out: Path) -> None:
    recipe.parsed_schedule.load_own_functions()
    RunFolder(out).check(recipe, recipe.hash_schedule_files(), recipe.input_paths)
    recipe.weights.check()
    check_trackers(recipe.report_to)
