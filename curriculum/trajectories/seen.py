"""Remembering millions of keys in constant memory."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager


class Seen:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("CREATE TABLE seen (key BLOB PRIMARY KEY, times INTEGER) WITHOUT ROWID")

    def count(self, key: str | bytes) -> int:
        """Note the key, and say how often it has been noted."""
        if self._database.execute("INSERT OR IGNORE INTO seen VALUES (?, 1)", (key,)).rowcount:
            return 1
        self._database.execute("UPDATE seen SET times = times + 1 WHERE key = ?", (key,))
        return self._database.execute("SELECT times FROM seen WHERE key = ?", (key,)).fetchone()[0]

    def add_keys(self, keys: Sequence[bytes]) -> None:
        self._database.executemany("INSERT OR IGNORE INTO seen VALUES (?, 1)", zip(keys))

    def select_keys(self, keys: Sequence[bytes]) -> list[bytes]:
        """Return the members of `keys` that have been added."""
        query = f"SELECT key FROM seen WHERE key IN ({','.join('?' * len(keys))})"
        return [key for (key,) in self._database.execute(query, keys)]


@contextmanager
def remembering() -> Iterator[Seen]:
    # With no name, SQLite keeps a few megabytes in memory and the rest in a file that nobody else can see.
    with closing(sqlite3.connect("", check_same_thread=False)) as database:
        try:
            yield Seen(database)
        except sqlite3.OperationalError as error:
            raise OSError(f"cannot write a temporary file ({error}); set TMPDIR to a folder with room") from error
