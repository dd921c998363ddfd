"""Reading only what a plan needs from a scored file, many times faster than reading whole trajectories."""

import marshal
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field, TypeAdapter
from pydantic_core import from_json
from typing_extensions import TypedDict

from ..load.load_hash import compute_load_hash
from ..parallel import map_in_order
from ..storage import FORMAT_VERSION, Json
from ..trajectories.files import read_trajectories
from ..trajectories.record import Trajectory
from ..trajectories.verdict import read_verdict
from .keys import Summary

BATCH_LINES = 1000

_Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class _Load(TypedDict):
    total: _Amount
    intrinsic: _Amount
    extraneous: _Amount


class _Call(TypedDict):
    pass


class _Message(TypedDict):
    role: Literal["system", "user", "assistant", "tool"]
    content: NotRequired[str | None]
    tool_calls: NotRequired[list[_Call] | None]
    function_call: NotRequired[None]
    refusal: NotRequired[None]


class _UnhashedRow(TypedDict):
    """A row whose load the user supplied."""

    load: _Load
    messages: Annotated[list[_Message], Field(min_length=1)]
    load_version: NotRequired[None]


def read_summaries(path: Path, in_full: Iterable[Summary] | None = None) -> list[Summary]:
    """Anything unusual, such as a missing or stale load or a repeated id, is left to the full reader, or `in_full`."""
    if path.is_file():  # a pipe cannot be read twice
        try:
            rows = _read_plain(path)
            if rows and len({row.id for row in rows}) == len(rows):
                return rows
        except (OSError, ValueError):
            pass
    return list(in_full or map(Summary.of, read_trajectories(path)))


def _read_plain(path: Path) -> list[Summary]:
    summarise = partial(_summarise, TypeAdapter(_UnhashedRow).validator.validate_python, {})
    with path.open("rb", buffering=1 << 20) as file:  # `from_json` decodes and validates UTF-8
        batches = iter(lambda: list(islice(file, BATCH_LINES)), [])
        return list(map(Summary._make, chain.from_iterable(map_in_order(summarise, batches))))


def _parse_row(line: bytes, validate: Callable[[Json], object]) -> Json:
    """Raise ValueError unless the full reader would retain the row and its load unchanged."""
    row = from_json(line.removeprefix(BOM_UTF8), cache_strings="keys")
    if not isinstance(row, dict) or row.get("format_version") != FORMAT_VERSION:
        raise ValueError(f"the row does not have format_version {FORMAT_VERSION}")
    if not (isinstance(row.get("id"), str) and row["id"]) or read_verdict(row).status not in ("missing", "success"):
        raise ValueError("the row has no id, or is not a successful episode")
    if row.get("functions"):
        raise ValueError("the row has tools under `functions`, which `load_hash` does not cover")
    if "load_hash" not in row:
        validate(row)
    elif row["load_hash"] != compute_load_hash(row):
        raise ValueError("the row was edited after scoring")
    return row


def _summarise(validate: Callable[[Json], object], menus: dict[int, str], lines: list[bytes]) -> list[tuple[Any, ...]]:
    """As plain tuples, which pass between processes several times faster."""
    rows = []
    for line in lines:
        if line.isspace():
            continue
        row = _parse_row(line, validate)
        calls, preamble, opened = 0, [], False
        for message in row["messages"]:
            if made := message.get("tool_calls"):
                calls += len(made)
            if not (opened := opened or message["role"] == "user"):
                preamble.append(message.get("content"))
        # `marshal` is faster than JSON. Equal values can give different bytes, which only repeats the digest.
        opening = hash(marshal.dumps((row.get("tools"), opened and preamble)))
        if opening not in menus:
            menus[opening] = Trajectory.model_validate(row).menu
        load, version = row["load"], row.get("load_version")
        rows.append((row["id"], load["total"], load["intrinsic"], load["extraneous"], calls, menus[opening], version))
    return rows
