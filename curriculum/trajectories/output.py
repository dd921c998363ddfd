"""Writing trajectories in the format that the file name specifies: JSON Lines or a JSON list, optionally gzipped."""

import gzip
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from ..errors import UserError
from ..outputs import REMOTE_NAME
from ..storage import replacing

_UNSUPPORTED_SUFFIXES = frozenset(
    {".parquet", ".pq", ".arrow", ".feather", ".csv", ".tsv", ".xlsx", ".xls", ".yaml", ".yml", ".xml", ".html"}
    | {".pkl", ".pickle", ".db", ".sqlite", ".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".lz4"}
    | {".png", ".pdf", ".svg"}
)


def check_trajectory_path(path: Path) -> None:
    """Raise UserError if `path` names a format or a remote location that `open_trajectory_file` does not write."""
    if REMOTE_NAME.match(str(path)):
        raise UserError(f"{path}: trajectories are written to local files only; name a .jsonl file and upload it")
    if (suffix := _get_format_suffix(path)) in _UNSUPPORTED_SUFFIXES:
        raise UserError(f"{path}: cannot write {suffix}; name a .jsonl, .jsonl.gz, .json or .json.gz file")


def _get_format_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_trajectory_file(path: Path) -> Iterator[Callable[[str], None]]:
    """Yield a function that writes one serialized record, as `json_line` returns it. The write is atomic."""
    check_trajectory_path(path)
    is_list, is_compressed = _get_format_suffix(path) == ".json", path.suffix.lower() == ".gz"
    with (
        replacing(path) as file,
        # With no file name or timestamp in the header, equal records give equal bytes.
        gzip.GzipFile("", "wb", 6, file.buffer, mtime=0) if is_compressed else nullcontext(file.buffer) as stream,
    ):
        separator = ""

        def write_line(line: str) -> None:
            nonlocal separator
            stream.write((f"{separator}\n{line.rstrip()}" if is_list else line).encode())
            separator = ","

        stream.write(b"[" if is_list else b"")
        yield write_line
        stream.write(b"\n]\n" if is_list else b"")
