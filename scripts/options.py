"""The options of every command that reads trajectories."""

from pathlib import Path
from typing import Annotated

from typer import Option

from .parsing import refuse_options

SOURCE_HELP = "Trajectories in any supported format: a file, a folder, a glob or hf:OWNER/NAME."

Tools = Annotated[Path | None, Option(help="A JSON file of tool schemas, for the records that have none.")]
SkipInvalid = Annotated[
    bool, Option("--skip-invalid", help="Go on after a bad record, and write the rejects with their reasons.")
]
TrainOnFailed = Annotated[bool, Option("--train-on-failed", help="Also use episodes with a reward under 1.")]


def check_reading_options(suite: str, **options: object) -> None:
    """Refuse options for reading trajectories beside a built-in suite or a domain's."""
    from ..eval.suites.catalogue import check_suite_name, is_trajectory_suite

    check_suite_name(suite)
    if not is_trajectory_suite(suite):
        refuse_options(f"on the suite {suite}, which is not read from trajectories", **options)
