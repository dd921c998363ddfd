"""Tokens kept on disk between runs, and mapped into memory, so that all the processes on a machine hold one copy.

A file is 32-bit numbers: every array's values, their lengths, each example's number of sequences, how many arrays and
examples there are, and a checksum of all that.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from itertools import accumulate, islice, pairwise
from pathlib import Path
from zlib import crc32

import numpy as np
from filelock import FileLock, Timeout

from ...curriculum.chat.examples import TokenSequence
from ...curriculum.progress import SECONDS_BETWEEN_LINES, log
from ...curriculum.storage import cache_folder
from ...curriculum.termination import ensure_cleanup

MAX_BYTES = 4 * 2**30

Example = list[TokenSequence]


def cached(key: str, make: Callable[[], Iterable[Example]]) -> list[Example]:
    """Of several processes that come at once, one makes the examples and the others wait for its file."""
    folder = cache_folder() / "tokens"
    path = folder / f"{key}.tokens"
    if (examples := _mapped(path)) is not None:
        return examples
    # Named by the key's first digit, so that locks and what killed processes leave behind do not pile up.
    lock, partial = folder / f".{key[0]}.lock", folder / f".{key[0]}.partial"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _acquire_lock(lock):
            if (examples := _mapped(path)) is None:
                with ensure_cleanup(lambda: partial.unlink(missing_ok=True)):
                    _write(partial, make())
                    examples = _mapped(partial)  # once it has its name, another process may evict it
                    partial.replace(path)
                _evict(folder, path)
    except OSError as error:
        log.warning("Tokens cannot be cached in %s (%s), so they are kept in memory.", folder, error.strerror)
    return list(make()) if examples is None else examples


def _acquire_lock(path: Path) -> AbstractContextManager[object]:
    """Log while waiting, since the process that holds the lock may print its progress elsewhere."""
    lock = FileLock(path)
    while True:
        try:
            return lock.acquire(timeout=SECONDS_BETWEEN_LINES)
        except Timeout:
            log.info("Tokenising: waiting for another process that is writing to %s.", path.parent)


def _write(path: Path, examples: Iterable[Example]) -> None:
    lengths, counts, checksum = [], [], 0
    with path.open("wb") as file:
        for sequences in examples:
            counts.append(len(sequences))
            for array in (array for sequence in sequences for array in sequence):
                lengths.append(len(array))
                file.write(array.data)
                checksum = crc32(array.data, checksum)
        index = np.array([*lengths, *counts, len(lengths), len(counts)], np.int32).tobytes()
        file.write(index + np.uint32(crc32(index, checksum)).tobytes())


def _mapped(path: Path) -> list[Example] | None:
    """None for a file that is missing or damaged."""
    try:
        numbers = np.asarray(np.memmap(path, np.int32, "c"))
    except (OSError, ValueError):
        return None
    if len(numbers) < 3 or crc32(numbers[:-1].data) != numbers.view(np.uint32)[-1]:
        return None
    with suppress(OSError):  # the cache may be read-only
        os.utime(path)
    arrays, examples = numbers[-3:-1].tolist()
    index = numbers[-3 - examples - arrays : -3].tolist()
    views = (numbers[start:end] for start, end in pairwise(accumulate(index[:arrays], initial=0)))
    sequences = map(TokenSequence, views, views)
    return [list(islice(sequences, count)) for count in index[arrays:]]


def _evict(folder: Path, newest: Path) -> None:
    """Delete the files that were used longest ago. A process that has one mapped keeps its contents."""
    found = []
    for path in folder.glob("*.tokens"):
        with suppress(OSError):  # another process is evicting too
            found.append((path.stat().st_mtime, path.stat().st_size, path))
    total = sum(size for _, size, _ in found)
    for _, size, path in sorted(found):
        if total > MAX_BYTES and path != newest:
            total -= size
            with suppress(OSError):
                path.unlink()
