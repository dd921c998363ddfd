"""Reading and writing the plain files that pass between stages."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO
from uuid import uuid4

from .errors import UserError, located
from .termination import ensure_cleanup

FORMAT_VERSION = 2
READABLE_FORMAT_VERSIONS = (1, 2)

Json = dict[str, Any]

encode_json = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode
"""Faster than `json.dumps`. A circular value raises RecursionError."""


def expand_path(path: str | Path) -> Path:
    """Expand a leading `~` or `~user`. Unlike `Path.expanduser`, keep a name such as `~draft` that is no user's."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def cache_folder() -> Path:
    return expand_path(os.environ.get("TOOLLOAD_CACHE") or Path.home() / ".cache" / "toolload").absolute()


def digest(value: Any) -> str:
    """A short hash of a JSON value. Key order counts, as it does in a prompt."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def read_lines(path: Path) -> Iterator[str]:
    try:
        with expand_path(path).open(encoding="utf-8-sig") as file:
            yield from file
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise UserError(f"not valid JSON ({error.msg}, at character {error.pos + 1})") from error
    except (RecursionError, ValueError) as error:
        raise UserError(f"JSON that is too deep or too large to read ({error})") from error


def value_at(value: Any, *path: str) -> Any:
    """What nested objects hold under these keys, or None."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def check_format(row: Json) -> Json:
    version = row.get("format_version", FORMAT_VERSION)
    if version not in READABLE_FORMAT_VERSIONS:
        raise UserError(f"format version {version!r} is not one that this release reads; upgrade toolload")
    return row


def read_jsonl(path: Path) -> Iterator[tuple[str, Json]]:
    """Each row, after its place in the file for use in messages."""
    for number, line in enumerate(read_lines(path), 1):
        if line.strip():
            place = f"{path}, line {number}"
            with located(place):
                if line.lstrip().startswith("[") or line.strip() == "{":
                    raise UserError("expected JSON Lines, one whole object on each line, not a list or indented JSON")
                row = parse_json(line)
                if not isinstance(row, dict):
                    raise UserError("expected a JSON object")
                check_format(row)
            yield place, row


def read_json(path: Path) -> Json:
    text = "".join(read_lines(path))
    with located(str(path)):
        if not isinstance(value := parse_json(text), dict):
            raise UserError("expected a JSON object")
        return check_format(value)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name the file in an error that has none, as a full disk's has not."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(path)
        raise


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """Write a file that appears whole or not at all."""
    path = expand_path(path)
    if path.exists() and not path.is_file():
        raise UserError(f"{path}: not a regular file; name a file to write")
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    with ensure_cleanup(lambda: partial.unlink(missing_ok=True)):
        with writing(path), partial.open("w", encoding="utf-8", newline="\n") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)


@contextmanager
def appearing(path: Path) -> Iterator[Path]:
    """Where to write a file or folder so that it appears whole or not at all, in place of what is there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Two levels down, so that a search for outcomes never meets a half-written folder.
    temporary_directory = path.parent / f".{uuid4().hex}.partial"
    made, replaced = temporary_directory / path.name, temporary_directory / f"{path.name}.replaced"

    def remove_temporary_directory() -> None:
        if replaced.exists() and not path.exists():  # interrupted between the two renames
            replaced.rename(path)
        shutil.rmtree(temporary_directory, ignore_errors=True)

    with writing(path), ensure_cleanup(remove_temporary_directory):
        temporary_directory.mkdir()
        yield made
        for part in [made, *made.rglob("*")]:
            if part.is_file():
                flush_to_disk(part)
        if path.is_dir():
            path.rename(replaced)
        made.replace(path)


def flush_to_disk(file: Path) -> None:
    """Or a machine that loses power may keep a later file and lose this one. NFS reports a full disk only now."""
    with writing(file), file.open("rb+") as opened:
        os.fsync(opened.fileno())


def remove_partial_files(folder: Path) -> None:
    """What killed writers left behind. Only for a folder that nothing else is writing to."""
    for path in list(folder.rglob(".*.partial")):
        with suppress(OSError):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def json_line(row: Json) -> str:
    return encode_json({**row, "format_version": FORMAT_VERSION}) + "\n"


def write_jsonl(path: Path, rows: Iterable[Json]) -> int:
    """Write the rows and return how many there were."""
    count = 0
    with replacing(path) as file:
        for row in rows:
            file.write(json_line(row))
            count += 1
    return count


def write_json(path: Path, value: Json) -> None:
    with replacing(path) as file:
        json.dump({**value, "format_version": FORMAT_VERSION}, file, ensure_ascii=False, indent=2)
