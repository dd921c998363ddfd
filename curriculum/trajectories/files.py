"""Trajectory files: any supported format in, transformers chat JSONL out."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol, TypeVar

from ..errors import UserError, located
from ..progress import log, tracked
from ..storage import Json, expand_path, json_line
from . import merging
from .intake import PLAIN, Intake, Reading
from .output import open_trajectory_file
from .readers.raw import Raw, chunk_records
from .readers.reader import as_trajectory
from .readers.schemas import read_tools
from .readers.sources import RecordSource, Source, open_source
from .record import Trajectory
from .seen import remembering
from .spool import open_spool
from .verdict import Verdict


def list_sources(sources: Iterable[Source], reading: Reading) -> tuple[list[Json], list[RecordSource]]:
    """Return the tools for records that have none, and the opened sources."""
    tools_path = expand_path(reading.tools).resolve() if reading.tools else None
    parts = [open_source(source, tools_path) for source in sources]
    return read_tools(reading.tools) if reading.tools else [], parts


def open_sources(
    sources: Iterable[Source], reading: Reading, merge_records: bool = True
) -> tuple[list[Json], Iterator[tuple[str, Raw]]]:
    """The tools for records that have none, and each record's text after its default id.

    With `merge_records`, a record that another one contains is omitted.
    """
    tools, parts = list_sources(sources, reading)
    return tools, _read_merged(parts, tools) if merge_records else _read_all(parts)


def _read_all(parts: list[RecordSource]) -> Iterator[tuple[str, Raw]]:
    return (record for part in parts for record in part.read_records())


@contextmanager
def open_two_passes(parts: list[RecordSource]) -> Iterator[list[Iterator[tuple[str, Raw]]]]:
    """Yield two iterators over the same records, to be consumed one after the other."""
    if all(part.is_repeatable for part in parts):
        yield [_read_all(parts), _read_all(parts)]
        return
    with open_spool() as records:
        for chunk in chunk_records(tracked("Reading", _read_all(parts))):
            records.extend(chunk)
        yield [iter(records), iter(records)]


def _read_merged(parts: list[RecordSource], tools: list[Json]) -> Iterator[tuple[str, Raw]]:
    with open_two_passes(parts) as (first_pass, second_pass):
        chunks = chunk_records(tracked("Reading", first_pass))
        identities = ([merging.identify_record(*record, tools)[0] for record in chunk] for chunk in chunks)
        yield from ((default_id, raw) for _, default_id, raw in merging.merge_records(identities, second_pass))


def read_located(
    *sources: Source,
    reading: Reading = PLAIN,
    rename_repeats: bool = True,
    keep_malformed: bool = False,
    merge_records: bool = True,
    then: Callable[[Trajectory], Trajectory] = lambda trajectory: trajectory,
) -> Iterator[tuple[str, Trajectory]]:
    """Each record after its place in the file. A record with no id is named `<file>-<its number from 0>`.

    What `then` refuses is a bad record like any other. With `keep_malformed`, a call that cannot be read does not
    make one: its reply gets the `reply_error` `parse_error`. Without `rename_repeats`, ids identify tasks, so no
    record is merged into another.
    """
    tools, records = open_sources(
        sources, reading, merge_records=merge_records and rename_repeats and not keep_malformed
    )
    with remembering() as ids:
        intake = Intake(reading, ids, rename_repeats)
        for default_id, raw in records:
            try:
                with located(raw.place):
                    trajectory = then(as_trajectory(raw, default_id, tools, keep_malformed))
            except UserError as error:
                intake.reject(raw, error)
                continue
            trajectory.id = intake.accept(trajectory.id, raw.place)
            yield raw.place, trajectory
        intake.finish()


def read_trajectories(*sources: Source, reading: Reading = PLAIN) -> Iterator[Trajectory]:
    """Yield every record, including one that another record continues."""
    return (trajectory for _, trajectory in read_located(*sources, reading=reading, merge_records=False))


class HasVerdict(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def verdict(self) -> Verdict: ...


Episode = TypeVar("Episode", bound=HasVerdict)


def check_verdicts(trajectories: Iterable[HasVerdict]) -> None:
    """Raise UserError for a record whose reward or score is on an unknown scale."""
    for trajectory in trajectories:
        if (verdict := trajectory.verdict).status == "ambiguous":
            raise UserError(f"record {trajectory.id}: {verdict.reason}")


def without_failed(trajectories: Iterable[Episode]) -> Iterator[Episode]:
    retained_count, failed_count, first_failure = 0, 0, ""
    for trajectory in trajectories:
        check_verdicts([trajectory])
        if trajectory.verdict.status == "failure":
            failed_count += 1
            first_failure = first_failure or f"in record {trajectory.id}, {trajectory.verdict.reason}"
        else:
            retained_count += 1
            yield trajectory
    if failed_count and not retained_count:
        raise UserError(f"all {failed_count} episodes failed: {first_failure}")
    if failed_count:
        log.warning("%d failed episodes are left out: %s.", failed_count, first_failure)


def write_trajectories(path: str | Path, trajectories: Iterable[Trajectory]) -> int:
    """Write the format that the file name specifies, and return the record count."""
    record_count = 0
    with open_trajectory_file(Path(path)) as write_line:
        for trajectory in trajectories:
            write_line(json_line(trajectory.to_stored_json()))
            record_count += 1
    return record_count
