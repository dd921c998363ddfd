from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..curriculum.text import printable
from .options import SkipInvalid, Tools, check_reading_options


def command(
    name: Annotated[str, Argument(help="A suite's name, a domain's .py file or trajectories.")],
    out: Annotated[Path, Option(help="The JSONL file to write.")],
    tools: Tools = None,
    skip_invalid: SkipInvalid = False,
) -> None:
    """Write a suite's tasks with their reference solutions, as scored trajectories."""
    from ..curriculum.trajectories.files import write_trajectories
    from ..curriculum.trajectories.intake import reading_for
    from ..eval.suites.catalogue import get_suite_path, load_suite
    from .output_files import check_output_files

    check_reading_options(name, tools=tools, skip_invalid=skip_invalid)
    check_output_files(out, [get_suite_path(name), tools], skip_invalid=skip_invalid)
    with reading_for(out, tools, skip_invalid) as reading:
        suite = load_suite(name, reading)
    task_count = write_trajectories(out, suite.tasks)
    print(printable(f"Wrote {task_count} tasks of {suite.name} (hash {suite.hash}) to {out}"))
