"""A sequence in a temporary file, for values that are read more than once in constant memory."""

import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any


class Spool:
    """Add all values first, and then iterate, one iteration at a time."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def extend(self, values: list[Any]) -> None:
        """`values` is read back into memory as a whole."""
        pickle.dump(values, self._file)

    def __iter__(self) -> Iterator[Any]:
        size = self._file.seek(0, os.SEEK_END)
        self._file.seek(0)
        while self._file.tell() < size:
            yield from pickle.load(self._file)  # the file has no name, and only this process wrote it


@contextmanager
def open_spool(directory: Path | None = None) -> Iterator[Spool]:
    with TemporaryFile(dir=directory) as file:
        yield Spool(file)
