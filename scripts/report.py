from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..curriculum.errors import UserError
from .parsing import refuse_options

if TYPE_CHECKING:
    from ..eval.reports.results import Result
    from ..eval.rollouts.suite import Suite


def command(
    folders: Annotated[list[Path], Argument(help="Folders of runs or evaluations, outcome files, or one ablation.")],
    out: Annotated[Path | None, Option(help="The HTML file. [default: in the folder, or here for several]")] = None,
    baseline: Annotated[
        str | None, Option(help="A step, or an evaluation's path. [default: step 0, or the first model named]")
    ] = None,
    suite: Annotated[
        list[str] | None, Option(help="The file of a suite that is not built in, for its reference solutions.")
    ] = None,
    failures: Annotated[int, Option(min=0, help="The most failed conversations that the page holds.")] = 200,
    target: Annotated[float, Option(help="The accuracy that defines the capability boundary.")] = 0.5,
) -> None:
    """Rebuild the report from stored outcomes."""
    from ..curriculum.outputs import check_output_file
    from ..curriculum.progress import log
    from ..eval.layout import ABLATION_FILE, REPORT_FILE
    from ..eval.reports.ablation import report_ablation
    from ..eval.reports.answer import read_choice
    from ..eval.reports.ownership import check_report_outputs
    from ..eval.reports.report import write_html, write_profiles
    from ..eval.reports.results import read_results
    from ..eval.reports.table import print_results
    from ..eval.suites.catalogue import get_suite_path, load_suite

    if out and out.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out must name an HTML file, not {out}")
    in_place = out is None and len(folders) == 1 and folders[0].is_dir()
    page = out or (folders[0] if in_place else Path()) / REPORT_FILE
    if not failures:
        refuse_options("with --failures 0, since only failed conversations show references", suite=suite)
    # A page belongs in a directory of results, so those directories do not count as inputs.
    result_files = [path for path in (*folders, baseline) if path and Path(path).is_file()]
    check_output_file(page, [*result_files, *map(get_suite_path, suite or ())])
    if in_place:
        check_report_outputs(folders[0])
    choice, suites = read_choice(baseline), [load_suite(name) for name in suite or ()]
    if any((folder / ABLATION_FILE).exists() for folder in folders):
        if len(folders) > 1:
            raise UserError("an ablation has a report of its own; name it alone, or name single runs inside it")
        print(report_ablation(folders[0], out, choice, suites, failures, target))
    else:
        results = read_results(folders, target=target)
        _check_suites_are_used(suites, results)
        opening = write_html(results, page, choice, suites, failures)
        if in_place:
            write_profiles(results, folders[0])
        print_results(results)
        print(f"\n{opening}")
    log.info("Wrote %s", page)


def _check_suites_are_used(suites: "list[Suite]", results: "list[Result]") -> None:
    for suite in suites:
        samples = ((suite.sample(len(result.outcomes)), result) for result in results)
        if not any(result.suite == sample.name or result.tasks_key[1] == sample.hash for sample, result in samples):
            raise UserError(f"--suite has no effect: none of these results was evaluated on {suite.name}")
