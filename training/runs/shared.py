"""Work that an ablation's runs have in common, done once by whichever process comes to it first."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from ...curriculum.progress import log
from ...curriculum.storage import appearing

T = TypeVar("T")


class Shared:
    """A name must hold a hash of all that decides its content. With no folder, nothing is kept, as suits one run."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder

    def value(
        self,
        name: Callable[[], str],
        make: Callable[[], T],
        write: Callable[[Path, T], object],
        read: Callable[[Path], T],
    ) -> T:
        if self._folder is None:
            return make()
        return read(_once(self._folder / name(), lambda path: write(path, make())))

    def place(self, name: str, write: Callable[[Path], object], destination: Path) -> None:
        """Put a file or folder at `destination`, in place of what is there."""
        if self._folder is None:
            write(destination)
            return
        source = _once(self._folder / name, write)
        with appearing(destination) as scratch:
            if source.is_dir():
                shutil.copytree(source, scratch, copy_function=_link)
            else:
                _link(source, scratch)


def _once(path: Path, write: Callable[[Path], object]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    size_path = path.with_name(f".{path.name}.size")
    with FileLock(path.with_name(f".{path.name}.lock")):
        is_recorded = path.exists() and size_path.exists()
        # Runs hold hard links to these files, so truncating a run's copy truncates this one too.
        if is_recorded and size_path.read_bytes() == b"%d" % _measure_size(path):
            return path
        if is_recorded:
            log.warning("%s is truncated or changed, so it is computed again.", path)
        with appearing(path) as scratch:
            write(scratch)
        size_path.write_bytes(b"%d" % _measure_size(path))
    return path


def _measure_size(path: Path) -> int:
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())


def _link(source: str | Path, destination: str | Path) -> None:
    """The data may be gigabytes, and every run has it."""
    try:
        os.link(source, destination)
    except OSError:
        shutil.copyfile(source, destination)
