"""The output check for a command that writes one file, with the files that it writes beside that one."""

from collections.abc import Sequence
from pathlib import Path

from ..curriculum.errors import UserError
from ..curriculum.outputs import JSONL_SUFFIXES, Inputs, check_output_file, check_replaceable
from ..curriculum.trajectories.intake import REJECTS_FILE
from ..curriculum.trajectories.output import check_trajectory_path

TRAJECTORY_SUFFIXES = (*JSONL_SUFFIXES, ".json", ".gz")


def check_output_files(
    out: Path,
    inputs: Inputs,
    suffixes: Sequence[str] = TRAJECTORY_SUFFIXES,
    skip_invalid: bool = False,
    replies: Path | None = None,
    agreement: Path | None = None,
) -> None:
    """The user does not name the files of rejects and of agreement, so these may replace only their own kind."""
    inputs = list(inputs)
    rejects = out.with_suffix(f".{REJECTS_FILE}") if skip_invalid and out.name else None
    check_output_file(out, inputs, suffixes)
    if suffixes == TRAJECTORY_SUFFIXES:
        check_trajectory_path(out)
    for path, signature in ((rejects, rb'\{"place": '), (agreement, rb'\{\s*"load_version": .*"judge": ')):
        if path:
            check_output_file(path, inputs)
            check_replaceable(path, signature)
    if replies:
        check_output_file(replies, inputs, JSONL_SUFFIXES, "--replies")
        if replies.resolve() in [path.resolve() for path in (rejects, agreement) if path]:
            raise UserError(f"--replies {replies} is also written beside --out; name another file")
