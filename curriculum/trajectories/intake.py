"""What reading decides across records: distinct ids, and whether a bad record stops it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ..errors import UserError
from ..progress import log
from ..storage import Json, json_line, replacing
from .readers.raw import Raw
from .seen import Seen

SHOWN_REJECTS = 3
REJECTS_FILE = "rejects.jsonl"


class Reading(NamedTuple):
    """How to read trajectories."""

    tools: str | Path | None = None
    """A file of tools, for the records that have none."""
    on_reject: Callable[[Json], object] | None = None
    """Gets the `place`, `reason` and `record` of each bad record, which then does not stop the reading."""


PLAIN = Reading()


@contextmanager
def reading_for(out: Path, tools: str | Path | None, skip_invalid: bool) -> Iterator[Reading]:
    """With `skip_invalid`, rejects go beside the file `out`: those of scored.jsonl to scored.rejects.jsonl."""
    if not skip_invalid:
        yield Reading(tools)
        return
    path = out.with_suffix(f".{REJECTS_FILE}")
    with replacing(path) as file:
        yield Reading(tools, lambda reject: file.write(json_line(reject)))
        if file.tell():
            log.warning("The skipped records and their reasons are in %s.", path)


class Intake:
    def __init__(self, reading: Reading, ids: Seen, rename_repeats: bool = True) -> None:
        self._on_reject, self._ids, self._rename_repeats = reading.on_reject, ids, rename_repeats
        self.accepted = self.rejected = 0
        self._first_problem = ""

    def accept(self, given: str, place: str) -> str:
        """The id for a good record."""
        id, times = given, self._ids.count(given)
        if times > 1 and not self._rename_repeats:
            raise UserError(f"{place}: the id {given!r} appears twice")
        while times > 1 and self._ids.count(id := f"{given}#{times}") > 1:
            times = self._ids.count(given)
        self.accepted += 1
        return id

    def reject(self, raw: Raw, error: UserError) -> None:
        """`error` opens with the record's place."""
        if self._on_reject is None:
            raise error
        self.rejected += 1
        self._first_problem = self._first_problem or str(error)
        if self.rejected <= SHOWN_REJECTS:
            log.warning("Skipping %s", error)
        reject = {"place": raw.place, "reason": str(error).removeprefix(f"{raw.place}: "), "record": raw.text}
        self._on_reject({key: text.encode(errors="backslashreplace").decode() for key, text in reject.items()})

    def finish(self) -> None:
        if self.rejected and not self.accepted:
            raise UserError(f"none of the {self.rejected:,} records is valid; the first: {self._first_problem}")
        if self.rejected:
            log.warning("Skipped %d invalid records of %d.", self.rejected, self.rejected + self.accepted)
