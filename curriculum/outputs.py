"""The checks that a command applies to each output before it writes: name, overlap with inputs, ownership, lock."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from .errors import UserError
from .storage import expand_path

LOCK_FILE = ".lock"
JSONL_SUFFIXES = (".jsonl", ".ndjson")

_LOCK_TIMEOUT = 0.5
"""Seconds. `check_unlocked` in another process holds the lock briefly."""
REMOTE_NAME = re.compile(r"hf:|[a-z][a-z0-9+]+:/")  # Path collapses the two slashes of s3://
_FILE_NAME = re.compile(r".*\.(jsonl?|ndjson|csv|parquet|arrow|html?|pdf|png|gz|zip|tar|safetensors|gguf)", re.I)

Inputs = Iterable[str | Path | None]
"""Files, directories and globs. None and names that match no file, such as Hub ids, are skipped."""
_FileId = tuple[int, int]


class DirectoryInUse(UserError):
    """Another process holds the lock of an output directory."""


def check_output_file(path: Path, inputs: Inputs = (), suffixes: Collection[str] = (), option: str = "--out") -> None:
    """Refuse a file that overlaps an input or is in a locked directory, or whose suffix is not among `suffixes`."""
    _check_local_name(path, option)
    if path.exists() and not path.is_file():
        raise UserError(f"{option} {path}: not a regular file; name a file to write")
    _check_overlap(path, inputs, option)
    if suffixes and path.suffix and path.suffix.lower() not in suffixes:
        raise UserError(
            f"{option} {path}: cannot write a {path.suffix} file; the name must end in {', '.join(suffixes)}"
        )
    for directory in Path(os.path.realpath(path)).parents:
        check_unlocked(directory)


def check_output_directory(
    path: Path, inputs: Inputs = (), marker: str | None = None, allowed: Collection[str] = (), option: str = "--out"
) -> None:
    """Refuse a directory that overlaps an input, is locked, or holds files that the command did not write.

    `marker` is the file that the command writes first. A directory without it may hold only hidden entries and the
    names in `allowed`. The caller compares the marker's content, under `lock_directory`.
    """
    _check_local_name(path, option)
    if path.exists() and not path.is_dir():
        raise UserError(f"{option} {path}: not a directory")
    if not path.exists() and _FILE_NAME.fullmatch(path.name):
        raise UserError(f"{option} {path}: the output is a directory, not a {path.suffix} file")
    _check_overlap(path, inputs, option)
    check_unlocked(path)
    names = {entry.name for entry in path.iterdir() if not entry.name.startswith(".")} if path.exists() else set()
    if marker not in names and (foreign_names := names - set(allowed)):
        raise UserError(
            f"{path} is not empty: it holds {min(foreign_names)}, which this command did not write; "
            f"choose another {option}"
        )


def check_replaceable(path: Path, signature: bytes) -> None:
    """Refuse an existing file unless it is empty or its first 4 KiB match the regular expression `signature`."""
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(4096)
        if head and not re.match(signature, head, re.DOTALL):
            raise UserError(f"{path} was not written by this command and would be replaced; choose another --out")


def check_unlocked(directory: Path) -> None:
    """Raise DirectoryInUse if another process holds the lock. It creates no file."""
    lock_path = directory / LOCK_FILE
    # Ours is empty, and filelock may truncate another program's.
    with suppress(OSError):
        if not lock_path.stat().st_size:
            _acquire_lock(directory).release()


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create the directory and hold its lock. Reentrant. A new directory that stays empty is removed."""
    is_new = not directory.exists()
    directory.mkdir(parents=True, exist_ok=True)
    lock = _acquire_lock(directory)
    try:
        yield
    finally:
        with suppress(OSError):
            if is_new and [entry.name for entry in directory.iterdir()] == [LOCK_FILE]:
                (directory / LOCK_FILE).unlink()
                directory.rmdir()
        lock.release()


def _acquire_lock(directory: Path) -> BaseFileLock:
    lock = FileLock(directory.resolve() / LOCK_FILE, is_singleton=True)
    try:
        lock.acquire(timeout=_LOCK_TIMEOUT)
    except Timeout as error:
        raise DirectoryInUse(f"another process is running in {directory}") from error
    return lock


def _check_local_name(path: Path, option: str) -> None:
    if REMOTE_NAME.match(str(path)) or str(path) == "-":
        raise UserError(f"{option} {path}: only a local path can be written, not a Hub id, a URL or standard output")


def _check_overlap(output: Path, inputs: Inputs, option: str) -> None:
    """Files are compared by device and inode, which covers symbolic links, hard links and case-insensitive names."""
    # Writers resolve the path, so missing/../x is x although it cannot be opened.
    output_entries = _index_entries(output if output.exists() else Path(os.path.realpath(output)))
    output_parents = _index_parents(output)
    for name in filter(None, inputs):
        for source in _expand_input(name):
            if output_entries.keys() & _index_parents(source).keys():
                raise UserError(f"{option} {output} contains the input {source}; choose another {option}")
            source_entries = _index_entries(source)
            for file_id, entry in source_entries.items():
                if file_id in output_entries:
                    relation = f"is the input {source}" if entry == source else f"is read as part of {name}"
                    raise UserError(
                        f"{option} would replace {output_entries[file_id]}, which {relation}; choose another {option}"
                    )
            if output_parents.keys() & source_entries.keys():
                raise UserError(f"{option} {output} is inside the input directory {source}; choose another {option}")


def _expand_input(name: str | Path) -> list[Path]:
    path = str(expand_path(name))
    matches = [path] if os.path.lexists(path) else glob.glob(path, recursive=True)  # noqa: PTH207 (absolute globs)
    return list(map(Path, matches))


def _index_entries(path: Path) -> dict[_FileId, Path]:
    return _index_paths([path, *(path.rglob("*") if path.is_dir() else ())])


def _index_parents(path: Path) -> dict[_FileId, Path]:
    return _index_paths(Path(os.path.realpath(path)).parents)


def _index_paths(paths: Iterable[Path]) -> dict[_FileId, Path]:
    index: dict[_FileId, Path] = {}
    for path in paths:
        with suppress(OSError):  # a path that does not exist yet, or a broken link
            status = path.stat()
            index.setdefault((status.st_dev, status.st_ino), path)
    return index
