"""The rows of Parquet and Arrow files and of data sets, without what Arrow adds to them.

Arrow gives all the objects in a column the same fields, and fills those that one lacks with nulls. These cannot be
told from real nulls, so all are dropped. JSON in a string, or in Arrow's JSON type, is read exactly.
"""

import json
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import UserError
from .limits import MAX_CHARACTERS, TOO_LONG, decode
from .raw import Raw

_BATCH = 256
_ARGUMENT_KEYS = ("arguments", "input")


def read_table_file(path: Path, name: str, magic: bytes) -> Iterator[Raw]:
    try:
        with pa.OSFile(str(path)) as file:
            if magic.startswith(b"PAR1"):
                parquet = pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20, arrow_extensions_enabled=True)
                batches = parquet.iter_batches(_BATCH, use_threads=False)
            elif magic.startswith(b"ARROW1"):
                reader = pa.ipc.open_file(file)
                batches = map(reader.get_batch, range(reader.num_record_batches))
            else:
                batches = pa.ipc.open_stream(file)
            yield from _rows(batches, name)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise UserError(f"{name}: a damaged Parquet or Arrow file ({' '.join(str(error).split())})") from error


def read_dataset(dataset: Any, name: str) -> Iterator[Raw]:
    """A `datasets.Dataset` or `IterableDataset`. Its own decoding of JSON would round floats."""
    return _rows(dataset.with_format("arrow").iter(_BATCH), name)


def _rows(batches: Iterable[Any], name: str) -> Iterator[Raw]:
    number = 0
    for batch in batches:
        shape = _shape(pa.struct(list(batch.schema)))
        for start in range(0, batch.num_rows, _BATCH):
            for row in batch.slice(start, _BATCH).to_pylist():
                place = f"{name}, row {(number := number + 1)}"
                try:
                    text = json.dumps(_plain(row, shape, False), ensure_ascii=False)
                    problem = TOO_LONG if len(text) > MAX_CHARACTERS else None
                except UserError as error:
                    text, problem = json.dumps(row, ensure_ascii=False, default=str), str(error)
                yield Raw(place, text[:1000] if problem == TOO_LONG else text, problem=problem, from_arrow=True)


def _shape(kind: Any) -> Any:
    """A type in plain Python, which is far quicker to walk: a dict, a list, a tuple for a map, "json" or None."""
    if isinstance(kind, pa.BaseExtensionType):
        return "json" if kind.extension_name == "arrow.json" else None
    if pa.types.is_struct(kind):
        return {field.name: _shape(field.type) for field in kind}
    if pa.types.is_map(kind):
        return (_shape(kind.item_type),)
    return [_shape(kind.value_type)] if pa.types.is_nested(kind) and hasattr(kind, "value_type") else None


def _plain(value: Any, shape: Any, in_arguments: bool) -> Any:
    if value is None or isinstance(value, bytes):
        return None
    if isinstance(shape, dict):
        return {
            key: _plain(item, shape[key], in_arguments or key in _ARGUMENT_KEYS)
            for key, item in value.items()
            if item is not None
        }
    if isinstance(shape, list):
        return [_plain(item, shape[0], in_arguments) for item in value]
    if isinstance(shape, tuple):
        return {str(key): _plain(item, shape[0], in_arguments) for key, item in value}
    if shape == "json":
        return decode(value)
    if isinstance(value, str | int | float | list):
        return value
    if isinstance(value, datetime) and in_arguments:
        raise UserError(
            f"Arrow has made an argument into the timestamp {value}, and its text is lost; "
            "read the JSON file itself, or store arguments as JSON strings"
        )
    if isinstance(value, date | time):
        return value.isoformat()
    return float(value) if isinstance(value, Decimal) else str(value)
