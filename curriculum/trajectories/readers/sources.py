"""Where records come from: files, folders, globs, the Hub, and data sets in memory."""

import glob
import gzip
import hashlib
import io
import re
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from ...errors import UserError
from ...progress import log
from ...storage import Json, expand_path
from .directories import (
    ROLLOUT_SUCCESS_PATHS,
    check_single_split,
    find_outputs,
    get_outcomes_path,
    read_rollout_rewards,
)
from .documents import read_text
from .hub import download, is_hub_id
from .limits import decode
from .raw import Raw

if TYPE_CHECKING:
    from datasets import Dataset, IterableDataset

Source: TypeAlias = "str | Path | Dataset | IterableDataset"

_SUFFIX = re.compile(r"\.((jsonl?|ndjson)(\.gz)?|parquet|arrow)$", re.IGNORECASE)
_NOT_DATA = re.compile(
    r"(dataset_(infos?|dict)|state)\.json|cache-.*\.arrow|(.*\.)?rejects\.jsonl|.*\.(replies\.jsonl|agreement\.json)"
)
_TABLE_MAGIC = (b"PAR1", b"ARROW1", b"\xff\xff\xff\xff")


class File(NamedTuple):
    path: Path
    name: str
    """As messages show it. A downloaded file's path is a hash."""


def names_data(name: str) -> bool:
    """Whether a name stands for trajectories, where it might also be a suite's."""
    return bool(_SUFFIX.search(name)) or is_hub_id(name) or _is_glob(name) or Path(name).is_dir()


def stem(name: str | Path) -> str:
    """A short name, fit for a file or an id."""
    if _is_glob(name := str(name)):
        name = str(Path(re.split(r"[*?\[]", name)[0] + "x").parent)
    path = Path(name).resolve() if Path(name).name in ("", "..") else Path(name)
    return re.sub(r"[:@]", "-", path.name) if is_hub_id(name) and not _SUFFIX.search(name) else _bare(path.name)


def _bare(name: str) -> str:
    return Path(name.removesuffix(".gz")).stem


def _is_glob(name: str) -> bool:
    return bool(re.search(r"[*?\[]", name)) and not Path(name).exists()


def files_of(source: str | Path) -> list[File]:
    """In the order of their names. Only a name that starts with `hf:` reaches the network."""
    return _list_files(source)[0]


def _list_files(source: str | Path) -> tuple[list[File], list[Path]]:
    """Return the files to read, and toolload's own outputs that a directory or glob also holds."""
    name, path = str(source), expand_path(source)
    if is_hub_id(name) and not path.exists():
        return [File(*file) for file in download(name)], []
    if path.exists() and not path.is_dir():
        return [File(path, name)], []
    if path.is_dir():
        found = _files_under(path)
    elif _is_glob(str(path)):
        matches = map(Path, sorted(glob.glob(str(path), recursive=True)))  # noqa: PTH207 (Path has no absolute globs)
        found = [file for match in matches for file in (_files_under(match) if match.is_dir() else [match])]
        found = [file for file in found if not _NOT_DATA.fullmatch(file.name)]
    else:
        may_be_id = re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and not _SUFFIX.search(name)
        raise UserError(f"{name}: No such file or directory" + (f". For the Hub, write hf:{name}" if may_be_id else ""))
    if not found:
        raise UserError(f"{name}: no JSON, JSON Lines, Parquet or Arrow file is there")
    first_keys = {file: _read_first_keys(file) for file in found}
    outputs = find_outputs(first_keys)
    if len(outputs) == len(first_keys):
        raise UserError(f"{name} holds only toolload's own outputs, such as {found[0]}; name the file to read")
    return [File(file, str(file)) for file in first_keys if file not in outputs], sorted(outputs)


def _read_first_keys(path: Path) -> frozenset[str]:
    """Return the keys of the first row. A damaged file gives none here, and its error when it is read."""
    with suppress(UserError, StopIteration), closing(_read_file(File(path, str(path)))) as records:
        if path.is_file() and isinstance(row := decode(next(records).text), dict):
            return frozenset(row)
    return frozenset()


def _files_under(folder: Path) -> list[Path]:
    return sorted(
        file
        for file in folder.rglob("*")
        if _SUFFIX.search(file.name) and not _NOT_DATA.fullmatch(file.name) and file.is_file()
        if not any(part.startswith(".") for part in file.relative_to(folder).parts)
    )


def fingerprint(source: str | Path) -> list[tuple[str, str]]:
    """Changes with anything that changes the records or their ids."""
    hashes = []
    for path, name in files_of(source):
        with path.open("rb") as file:
            hashes.append((_bare(name), hashlib.file_digest(file, "sha256").hexdigest()))
    return hashes


class RecordSource(NamedTuple):
    read_records: Callable[[], Iterator[tuple[str, Raw]]]
    """Yields each record, after the id that it gets if it has none."""
    is_repeatable: bool
    """False for a pipe or a streamed data set."""


def open_source(source: Source, tools_path: Path | None = None) -> RecordSource:
    """The files are found at once, so that a mistyped name is refused before the sources ahead of it are read.

    `tools_path` is the file of tools, which a directory may hold beside its data.
    """
    if isinstance(source, str | Path):
        name, (files, outputs) = str(source), _list_files(source)
        files = [file for file in files if len(files) == 1 or file.path.resolve() != tools_path]
        if outputs:
            log.warning("%s: skipping %d files that toolload wrote, such as %s.", name, len(outputs), outputs[0])
        if not is_hub_id(name):
            check_single_split(name, [file.path for file in files])
        return RecordSource(lambda: _numbered(name, _read_files(name, files)), all(f.path.is_file() for f in files))
    if isinstance(source, dict) or not hasattr(source, "with_format"):
        choice = f"; choose one of its splits {list(source)[:8]}" if isinstance(source, dict) else ""
        raise UserError(f"expected a path or a datasets.Dataset, not a {type(source).__name__}{choice}")
    from .tables import read_dataset

    return RecordSource(
        lambda: _numbered("dataset", [("dataset", read_dataset(source, "dataset"))]), hasattr(source, "__len__")
    )


def _read_files(source_name: str, files: list[File]) -> Iterator[tuple[str, Iterator[Raw]]]:
    for file in files:
        fields: Json = {"shard": (source_name, file.name)} if len(files) > 1 else {}
        if file.path.name in ROLLOUT_SUCCESS_PATHS and "format_version" in _read_first_keys(
            get_outcomes_path(file.path)
        ):
            fields["header"] = {"rewards": read_rollout_rewards(file.path)}
        records = _read_file(file)
        yield _bare(file.name), map(methodcaller("_replace", **fields), records) if fields else records


def _numbered(name: str, parts: Iterable[tuple[str, Iterator[Raw]]]) -> Iterator[tuple[str, Raw]]:
    is_empty = True
    for prefix, records in parts:
        for number, raw in enumerate(records):
            is_empty = False
            yield f"{prefix}-{number}", raw
    if is_empty:
        raise UserError(f"{name}: no records")


def _read_file(file: File) -> Generator[Raw, None, None]:
    try:
        with file.path.open("rb") as stream:
            magic = stream.peek(8)
            if magic.startswith(_TABLE_MAGIC):
                from .tables import read_table_file

                yield from read_table_file(file.path, file.name, magic)
                return
            if magic.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" in magic[:2]:
                raise UserError(f"{file.name}: not UTF-8 text; save it as UTF-8")
            plain = gzip.GzipFile(fileobj=stream) if magic.startswith(b"\x1f\x8b") else stream
            # A byte that is not UTF-8 spoils only its own record.
            with io.TextIOWrapper(plain, encoding="utf-8-sig", errors="surrogateescape") as text:
                yield from read_text(text, file.name)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{file.name}: a damaged gzip file ({error})") from error
    except OSError as error:
        raise UserError(f"{file.name}: {error.strerror}") from error
