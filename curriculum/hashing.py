"""Content hashes of files."""

import hashlib
import re
import time
from contextlib import suppress
from pathlib import Path

from .storage import cache_folder, digest, replacing

MIN_CACHED_BYTES = 256 * 2**20
MIN_CACHED_AGE = 2.0
"""Seconds since the last change. A second write within one tick of the file system's clock keeps the timestamps."""

_SHA256 = re.compile(r"[0-9a-f]{64}")


def hash_file(path: Path) -> str:
    """Return the SHA-256 of the whole file, in hexadecimal. That of a large file is cached until the file changes."""
    if blob_hash := _get_hub_blob_hash(path):
        return blob_hash
    status = path.stat()
    if status.st_size < MIN_CACHED_BYTES or time.time() - status.st_ctime < MIN_CACHED_AGE:
        return _compute_sha256(path)
    # Every write updates st_ctime_ns, even one that restores the modification time.
    key = digest([str(path.resolve()), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns])
    cache_path = cache_folder() / "hashes" / key
    with suppress(OSError, ValueError):
        if _SHA256.fullmatch(cached_hash := cache_path.read_text(encoding="ascii")):
            return cached_hash
    file_hash = _compute_sha256(path)
    with suppress(OSError), replacing(cache_path) as file:  # a read-only cache only costs time
        file.write(file_hash)
    return file_hash


def _compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _get_hub_blob_hash(path: Path) -> str | None:
    """In the Hub's cache a large file links to blobs/SHA256. A second link, into the shared store, has another hash."""
    if not path.is_symlink() or not path.exists():
        return None
    target = path.readlink()
    is_blob = target.parent.name == "blobs" and "snapshots" in path.parts and _SHA256.fullmatch(target.name)
    return target.name if is_blob else None
