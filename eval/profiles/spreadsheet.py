"""Outcomes in a table, as a spreadsheet saves it."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from ...curriculum.errors import UserError, located
from ...curriculum.load.version import OMEGA
from ...curriculum.storage import Json, read_lines
from .number_format import NumberFormat
from .pooling import EVALUATION_LABELS, ID_KEYS, TASK_KEYS, normalize_key

_PARTS = ("intrinsic", "extraneous")
_NUMERIC_COLUMNS = ("load", "calls", *_PARTS)
_AS_WRITTEN = (*ID_KEYS, *TASK_KEYS, *EVALUATION_LABELS, "source", "failure", "load_version")
_CHOICES = ("wording", "judge")
_COLUMNS = ("success", "domains", "trained_on", *_NUMERIC_COLUMNS, *_AS_WRITTEN, *_CHOICES)
_ALIASES = {"domain": "domains"}
_VERDICTS = {"pass": "1", "passed": "1", "1.0": "1", "fail": "0", "failed": "0", "0.0": "0"}
_MISSING = {"", "null", "none", "na", "n/a", "nan", "#n/a", "<na>"}


def read_table(path: Path) -> Iterator[tuple[str, Json]]:
    """Each row as an outcome's fields, after its place in the file."""
    lines = list(read_lines(path))
    skipped, delimiter, header = _find_header(path, lines)
    reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True, strict=True)
    records: list[tuple[str, dict[str, str]]] = []
    try:
        for cells in reader:
            place = f"{path}, line {skipped + reader.line_num}"
            if any(cell.strip() for cell in cells):
                with located(place):
                    records.append((place, _label_cells(header, [cell.strip() for cell in cells])))
    except csv.Error as error:
        raise UserError(f"{path}, line {skipped + reader.line_num}: {error}") from error
    numbers = (record.get(column, "") for _, record in records for column in _NUMERIC_COLUMNS)
    number_format = NumberFormat.infer(numbers, delimiter)
    for location, record in records:
        with located(location):
            row = _parse_record(record, number_format)
        yield location, row


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The header's line number, delimiter and names. A title may stand above it."""
    for number, line in enumerate(lines[:20], 1):
        for delimiter in ",;\t|":
            # The csv module refuses a very long cell, which any file that is not a table may hold.
            cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True))
            names = (re.sub(r"[ -]", "_", cell.strip().lower()) for cell in cells)
            header = [_ALIASES.get(name) or normalize_key(name) for name in names]
            if "success" in header and ("load" in header or set(header) >= set(_PARTS)):
                if any(header.count(name) > 1 for name in _COLUMNS):
                    raise UserError(f"{path}, line {number}: a column's name appears twice")
                return number, delimiter, header
    raise UserError(f"{path}: expected JSON Lines of outcomes, or a table with the columns id, load and success")


def _label_cells(header: list[str], cells: list[str]) -> dict[str, str]:
    if any(cells[len(header) :]):
        raise UserError(f"{len(cells)} cells under {len(header)} columns; is a decimal comma unquoted?")
    record = dict(zip(header, cells, strict=False))
    if "success" not in record or ("load" in header and "load" not in record):
        raise UserError("the row has no load or no success")
    return record


def _parse_record(record: dict[str, str], number_format: NumberFormat) -> Json:
    def parse_number(column: str) -> float:
        with located(column):
            return number_format.parse(record.get(column, ""))

    present = {column: text for column, text in record.items() if text.lower() not in _MISSING}
    row: Json = {name: present[name] for name in _AS_WRITTEN if name in present}
    row |= {name: present[name].lower() for name in _CHOICES if name in present}
    if "domains" in present:
        row["domains"] = [name.strip() for name in re.split(r"[,;|]", present["domains"]) if name.strip()]
    if "calls" in present:
        row["calls"] = parse_number("calls")
    for column in ("success", "trained_on"):
        verdict = present.get(column, "").lower().replace(",", ".")
        row[column] = _VERDICTS.get(verdict, verdict) or None
    if "load" in record and not present.keys() >= set(_PARTS):
        return row | {"load": parse_number("load")}
    intrinsic, extraneous = map(parse_number, _PARTS)
    total = parse_number("load") if "load" in record else round(intrinsic + OMEGA * extraneous, 4)
    return row | {"load": {"intrinsic": intrinsic, "extraneous": extraneous, "total": total}}
