"""Figures as PNG and PDF files, and tables as CSV, Markdown and LaTeX, in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ...curriculum.storage import read_lines, replacing
from ...curriculum.text import printable
from .blocks import Block, Chart, Section, Table
from .canvas import encoded
from .ownership import check_absent
from .phrases import Shown

_INDEX = ".written"
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "#$%&_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*`'-"}  # or they would join a line break before them, or form ligatures
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def export(sections: Sequence[Section], folder: Path) -> None:
    """Files of an earlier export that this one lacks are removed, so that none is stale. Others are left alone."""
    blocks = _name_files(sections)
    indexed_names = {line.strip() for line in read_lines(folder / _INDEX)} if (folder / _INDEX).exists() else set()
    for name in sorted(blocks.keys() - indexed_names):
        check_absent(folder / name)
    # Indexed before they are written, so that an interrupted export can be repeated.
    _write_index(folder, indexed_names | blocks.keys())
    for name, block in blocks.items():
        extension = name.rpartition(".")[2]
        is_chart = isinstance(block, Chart)
        content = encoded(block.figure, extension) if is_chart else _format_table(block, extension).encode()
        with replacing(folder / name) as file:
            file.buffer.write(content)
    for name in indexed_names - blocks.keys():
        if re.fullmatch(r"[\w-]+\.(png|pdf|csv|md|tex)", name):
            (folder / name).unlink(missing_ok=True)
    _write_index(folder, blocks)


def _name_files(sections: Sequence[Section]) -> dict[str, Table | Chart]:
    blocks: dict[str, Table | Chart] = {}
    stems: set[str] = set()
    for section in sections:
        for block in _exportable(section.blocks):
            stem = base = f"{_slug(section.title)}-{_slug(block.name)}".strip("-")
            while stem in stems:
                stem = f"{base}-{len(stems)}" if stem == base else f"{stem}x"
            stems.add(stem)
            extensions = ("png", "pdf") if isinstance(block, Chart) else ("csv", "md", "tex")
            blocks |= {f"{stem}.{extension}": block for extension in extensions}
    return blocks


def _format_table(table: Table, extension: str) -> str:
    return {"csv": as_csv, "md": as_markdown, "tex": as_latex}[extension](table)


def _write_index(directory: Path, names: Iterable[str]) -> None:
    with replacing(directory / _INDEX) as file:
        file.write("\n".join(sorted(names)))


def _exportable(blocks: Sequence[Block]) -> Iterator[Table | Chart]:
    for block in blocks:
        if isinstance(block, Section):
            yield from _exportable(block.blocks)
        elif isinstance(block, Table | Chart):
            yield block


def _slug(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))[-60:]


def as_csv(table: Table) -> str:
    """Numbers are unrounded, and each end of an interval has a column."""
    header, first_row = [], table.rows[0]
    for name, cell in zip(table.header, first_row, strict=True):
        name = name.removesuffix(" (95% CI)")
        header += [name, f"{name} low", f"{name} high"][: len(cell.numbers) if isinstance(cell, Shown) else 1]
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_inert, [*header, "notes"]))
    for at, row in enumerate(table.rows):
        cells = [*row, table.notes.get(at, "")]
        writer.writerow(
            part for cell in cells for part in (cell.numbers if isinstance(cell, Shown) else [_inert(cell)])
        )
    return buffer.getvalue()


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that opens like a formula, even if it is quoted."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@", "＝", "＋", "－", "＠")) else text


def as_markdown(table: Table) -> str:
    def text(cell: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|$&~@:#]|(?<=www)\.)", r"\\\1", printable(cell))

    rows = [table.header, ["---"] * len(table.header), *_footnoted(table)]
    lines = [f"| {' | '.join(map(text, row))} |" for row in rows]
    return "\n".join([*lines, *(f"\n{text(note)}" for note in _footnotes(table))]) + "\n"


def as_latex(table: Table) -> str:
    """A plain `tabular`, which needs no package."""

    def text(cell: str) -> str:
        if isinstance(cell, Shown):
            return re.sub(r"-(?=\d)", "$-$", cell).replace("%", r"\%")
        return printable(cell).translate(_LATEX)

    header, *rows = (" & ".join(map(text, row)) + r" \\" for row in [table.header, *_footnoted(table)])
    columns = "".join("r" if isinstance(cell, Shown) else "l" for cell in table.rows[0])
    notes = [rf"\par{{\footnotesize {text(note)}}}" for note in _footnotes(table)]
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]
    return "\n".join([*lines, *notes]) + "\n"


def _footnoted(table: Table) -> list[Sequence[str]]:
    numbers = {note: number for number, note in enumerate(dict.fromkeys(table.notes.values()), 1)}
    return [
        [f"{row[0]} ({numbers[table.notes[at]]})", *row[1:]] if at in table.notes else row
        for at, row in enumerate(table.rows)
    ]


def _footnotes(table: Table) -> list[str]:
    return [f"({number}) {note}" for number, note in enumerate(dict.fromkeys(table.notes.values()), 1)]
