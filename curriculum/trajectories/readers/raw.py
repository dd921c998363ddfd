"""A record as its container gives it: still text, so that any process can do the parsing."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from ...storage import Json

CHUNK_RECORDS = 100
CHUNK_CHARACTERS = 1_000_000


class Raw(NamedTuple):
    place: str
    text: str
    header: Json | None = None
    """What the file says for all its records."""
    problem: str | None = None
    """Why the container could not give the record whole."""
    from_arrow: bool = False
    shard: tuple[str, str] | None = None
    """The names of the source and the file, if the source has several files."""
    repeated_reply_indexes: tuple[int, ...] = ()
    """The messages that another record of the same conversation trains."""


Record = TypeVar("Record", bound=tuple[str, Raw] | tuple[str, Raw, Any])


def chunk_records(records: Iterable[Record]) -> Iterator[list[Record]]:
    """Group records into the units of work of a worker process."""
    chunk: list[Record] = []
    character_count = 0
    for record in records:
        chunk.append(record)
        character_count += len(record[1].text)
        if len(chunk) == CHUNK_RECORDS or character_count > CHUNK_CHARACTERS:
            yield chunk
            chunk, character_count = [], 0
    if chunk:
        yield chunk
