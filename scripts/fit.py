import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    files: Annotated[
        list[Path] | None, Argument(help="outcomes.jsonl, a CSV of id,load,success, or a folder of results.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print a JSON list with every field.")] = False,
    omega: Annotated[
        bool, Option("--omega", help="Also estimate the effect of extraneous load over that of intrinsic load.")
    ] = False,
    reference: Annotated[
        bool, Option("--reference", help="Instead of files, fit the published results of xLAM-2 and Qwen3-32B.")
    ] = False,
    target: Annotated[float, Option(help="The accuracy that defines the capability boundary.")] = 0.5,
) -> None:
    """Fit accuracy = exp(-(k * load + b)) to each file of outcomes."""
    from ..curriculum.errors import UserError
    from ..eval.reports.results import read_results
    from ..eval.reports.table import print_results

    if reference == bool(files):
        raise UserError("give either files of outcomes or --reference; BFCL's tasks in a file bring the references in")
    if not files:
        _fit_references(as_json, omega, target)
    elif as_json:
        print(json.dumps([result.to_json() for result in read_results(files, omega, target)], indent=2))
    else:
        print_results(read_results(files, omega, target))


def _fit_references(as_json: bool, omega: bool, target: float) -> None:
    from ..eval.reports.leaderboard import SUITE, fit_leaderboard
    from ..eval.suites.catalogue import load_suite

    suite = load_suite(SUITE)
    leaderboard = fit_leaderboard(suite.tasks, suite.hash, omega, target)
    if as_json:
        print(json.dumps(leaderboard.to_json(), indent=2))
    else:
        leaderboard.print()
