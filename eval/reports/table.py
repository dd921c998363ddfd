"""Results in the terminal."""

from collections.abc import Collection, Iterable, Sequence

from rich.cells import cell_len, set_cell_size

from ...curriculum.text import printable
from ..profiles.references import CAVEAT
from .phrases import (
    BASELINE_HEADER,
    HEADER,
    baseline_cells,
    cells,
    estimate,
    further_cells,
    further_header,
    notes,
    omega_notes,
)
from .reliability import Listing, caveats, listings, scores_line
from .results import Result, beside_references, last_checkpoints, list_condition_differences

Row = tuple[str, ...]
Line = Row | str
"""A row of cells, or a note under one."""

_USUAL_WIDTHS = (5, 24, 28, 22, 5)


class _Table:
    """Keeps its columns aligned over several prints: if a later row needs wider ones, the header is repeated."""

    def __init__(self, header: Row, widths: Sequence[int] | None = None) -> None:
        self._header, self._widths, self._started = header, list(widths or [0] * len(header)), False

    def print(self, lines: Sequence[Line]) -> None:
        print(self.text(lines), flush=True)

    def text(self, lines: Sequence[Line]) -> str:
        rows = [self._header, *(line for line in lines if isinstance(line, tuple))]
        needed = (max(cell_len(printable(cell)) for cell in column) for column in zip(*rows, strict=True))
        widths = list(map(max, self._widths, needed))
        if widths != self._widths or not self._started:
            lines = [self._header, *lines]
        self._widths, self._started = widths, True
        return "\n".join(map(self._format, lines))

    def _format(self, line: Line) -> str:
        if isinstance(line, str):
            return f"{'':{self._widths[0]}}  ({printable(line)})"
        return "  ".join(map(set_cell_size, map(printable, line), self._widths)).rstrip()


class TerminalTable:
    """Prints a run's results as soon as they are known. Name its suites, and the header is printed only once."""

    def __init__(self, first_column: str, width: int, suites: Iterable[str] = ()) -> None:
        suite_width = max(map(cell_len, ["  source: generated", *suites]))
        self._table = _Table((first_column, "suite", *HEADER), (width, suite_width, *_USUAL_WIDTHS))

    def print_row(self, result: Result, first_cell: str) -> None:
        if found := result.reliability:
            mean = estimate(found.mean.value, found.mean.ci, ".1%")
            row = (first_cell, result.suite or "-", str(found.mean.n), mean, "-", "-", "-")
            self._table.print([row, f"the mean of {scores_line(found)}", *caveats(result)])
        else:
            self._table.print(_profile_lines(result, first_cell, without={"domain"}))


def aligned(header: Row, rows: Sequence[Row]) -> str:
    return _Table(header).text(rows)


def print_results(results: Sequence[Result]) -> None:
    """Everything that was fitted, except the domains of a run's earlier checkpoints."""
    if profiled := [result for result in results if not result.reliability]:
        _print_profiles(profiled)
    for at, listing in enumerate(listings(results)):
        print("\n" * bool(at or profiled) + f"{listing.title}:")
        _print_listing(listing)
    if differences := list_condition_differences(results):
        print("", *map(printable, differences), sep="\n")


def _print_listing(listing: Listing) -> None:
    lines: list[Line] = []
    for at, row in enumerate(listing.rows):
        lines += [row, listing.notes[at]] if at in listing.notes else [row]
    _Table(listing.header).print(lines)


def _print_profiles(results: Sequence[Result]) -> None:
    last = {id(result) for result in last_checkpoints(results)}
    lines = [
        line
        for result in results
        for line in _profile_lines(result, result.label, without=() if id(result) in last else {"domain"})
    ]
    _Table(("model", "suite", *HEADER)).print(lines)
    _print_further(results)
    _print_call_baselines(results)
    _print_omegas(results)
    for group in beside_references(results):
        _print_references(group)


def _named(result: Result) -> Row:
    recorded = " (recorded calls)" if result.profile.judge == "recorded-calls" else ""
    return result.label, (result.suite or "-") + recorded


def _profile_lines(result: Result, first_cell: str, without: Collection[str]) -> list[Line]:
    slices = [
        ("", f"  {field}: {value}", *cells(curve))
        for field, curves in result.slices.items()
        if field not in without
        for value, curve in curves.items()
    ]
    return [(first_cell, result.suite or "-", *cells(result.profile)), *notes(result.profile), *slices]


def _print_further(results: Sequence[Result]) -> None:
    known = [result for result in results if result.profile.identifiable or result.profile.nll_slope is not None]
    if known:
        header = ("model", "suite", *further_header(known[0].profile.boundary_target))
        print("", aligned(header, [(*_named(result), *further_cells(result.profile)) for result in known]), sep="\n")


def _print_call_baselines(results: Sequence[Result]) -> None:
    rows = [(*_named(result), *baseline_cells(found)) for result in results if (found := result.profile.call_baseline)]
    if rows:
        print("\nLoad against counting calls, as predictors of failure:")
        _Table(("model", "suite", *BASELINE_HEADER)).print(rows)


def _print_omegas(results: Sequence[Result]) -> None:
    for result in results:
        if result.omega:
            model, suite = map(printable, _named(result))
            print(f"\nomega for {model}, suite {suite}; the loads above keep their own weighting:")
            print("\n".join(f"  {note}" for note in omega_notes(result.omega)))


def _print_references(group: Sequence[Result]) -> None:
    own = [(result, result.references) for result in group if result.references]
    rows = [(result.label, result.suite or "-", *cells(references.own)) for result, references in own]
    rows += [(name, "reference", *cells(curve)) for name, curve in own[0][1].models.items()]
    print(f"\nBeside the reference models, on the same {own[0][1].own.n} BFCL tasks:")
    _Table(("model", "suite", *HEADER)).print(rows)
    print(CAVEAT)
