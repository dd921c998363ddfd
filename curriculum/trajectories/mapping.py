"""Applying a function to each record that merging retains, on several cores and in constant memory.

The pass that hashes the records also applies the function and spools its results, so a record is parsed once. Only a
record that merging may omit or mask is deferred to the second pass.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from ..errors import UserError, located
from ..parallel import map_in_order
from ..progress import progress, tracked
from ..storage import Json
from .files import list_sources, open_two_passes
from .intake import Intake, Reading
from .merging import Identity, find_related, identify_record, merge_records, parse_record
from .readers.raw import Raw, chunk_records
from .readers.sources import Source
from .record import Trajectory
from .seen import remembering
from .spool import Spool, open_spool

T = TypeVar("T")

_Function: TypeAlias = Callable[[Trajectory], Any]
_Result: TypeAlias = tuple[str, Any] | UserError
"""A record's id and the function's value, or the reason to reject the record."""
_Record: TypeAlias = tuple[str, Raw, _Result | None]
"""A record's default id, its text, and its result, which is None while it is deferred."""


def map_records(
    function: Callable[[Trajectory], T],
    sources: Iterable[Source],
    reading: Reading,
    workers: int | None = None,
    spool_directory: Path | None = None,
) -> Iterator[tuple[str, T]]:
    """Yield each record's distinct id and the value of `function`. A UserError from it rejects the record."""
    tools, parts = list_sources(sources, reading)  # before the first iteration, so that a bad name is refused at once

    def run_first_pass(records: Iterable[tuple[str, Raw]], results: Spool) -> Iterator[list[Identity]]:
        with progress("Scoring") as advance:
            for chunk in map_in_order(partial(_map_unrelated, function, tools), chunk_records(records), workers):
                results.extend([result for _, result in chunk])
                yield [identity for identity, _ in chunk]
                for identity, result in chunk:
                    advance()
                    # Merging can omit only a record with `dialogue_hashes`, so this error is certain to be raised.
                    if isinstance(result, UserError) and not identity.dialogue_hashes and not reading.on_reject:
                        return

    def iterate_values() -> Iterator[tuple[str, T]]:
        with open_two_passes(parts) as passes, open_spool(spool_directory) as results, remembering() as ids:
            records = _join_results(merge_records(run_first_pass(passes[0], results), passes[1]), results)
            intake = Intake(reading, ids)
            for raw, result in tracked("Merging", _fill_deferred(function, tools, records, workers)):
                if isinstance(result, UserError):
                    intake.reject(raw, result)
                else:
                    yield intake.accept(result[0], raw.place), result[1]
            intake.finish()

    return iterate_values()


def _apply_function(function: _Function, location: str, parsed: Trajectory | UserError) -> _Result:
    if isinstance(parsed, UserError):
        return parsed
    try:
        with located(location):
            return parsed.id, function(parsed)
    except UserError as error:
        return error


def _map_unrelated(
    function: _Function, tools: list[Json], chunk: list[tuple[str, Raw]]
) -> list[tuple[Identity, _Result | None]]:
    identified = [identify_record(default_id, raw, tools) for default_id, raw in chunk]
    related = find_related([identity for identity, _ in identified])
    return [
        (identity, None if is_related else _apply_function(function, identity.location, parsed))
        for (identity, parsed), is_related in zip(identified, related, strict=True)
    ]


def _join_results(retained: Iterable[tuple[int, str, Raw]], results: Spool) -> Iterator[_Record]:
    """A result from before a record's replies were masked is discarded."""
    indexed_results = enumerate(results)
    for index, default_id, raw in retained:
        result = next(result for result_index, result in indexed_results if result_index == index)
        yield default_id, raw, None if raw.repeated_reply_indexes else result


def _fill_deferred(
    function: _Function, tools: list[Json], records: Iterator[_Record], workers: int | None
) -> Iterator[tuple[Raw, _Result]]:
    """Worker processes start only at the first deferred record."""
    for default_id, raw, result in records:
        if result is None:
            records = chain([(default_id, raw, result)], records)
            break
        yield raw, result
    submitted: deque[list[_Record]] = deque()

    def select_deferred(chunk: list[_Record]) -> list[tuple[str, Raw]]:
        submitted.append(chunk)
        return [(default_id, raw) for default_id, raw, result in chunk if result is None]

    deferred = map(select_deferred, chunk_records(records))
    for results in map(iter, map_in_order(partial(_map_chunk, function, tools), deferred, workers)):
        for _, raw, result in submitted.popleft():
            yield raw, result or next(results)


def _map_chunk(function: _Function, tools: list[Json], chunk: list[tuple[str, Raw]]) -> list[_Result]:
    return [_apply_function(function, raw.place, parse_record(default_id, raw, tools)) for default_id, raw in chunk]
