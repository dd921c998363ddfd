"""Detection of outcome files that lost their end, as an interrupted copy leaves them."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ...curriculum.errors import UserError
from ...curriculum.storage import Json
from ..layout import OUTCOMES_FILE, ROLLOUTS_FILE

COUNT_KEY = "outcome_count"
"""On every row, so that any part of a file states the size of the complete file."""


class TruncatedOutcomesError(UserError):
    def __init__(self, path: Path, evidence: str) -> None:
        super().__init__(f"{path} is truncated: {evidence}. Restore it, or evaluate again")
        self.path, self._evidence = path, evidence

    def __reduce__(self) -> tuple[type, tuple[Path, str]]:
        """Errors are pickled to reach the other ranks."""
        return type(self), (self.path, self._evidence)


def check_last_line(path: Path) -> None:
    """Read bytes, since the file may end inside a UTF-8 character."""
    if not path.is_file():
        return
    content = path.read_bytes()
    if not content:
        raise TruncatedOutcomesError(path, "it is empty")
    lines = content.splitlines()
    if content.startswith(b"{") and lines[-1].startswith(b"{") and content.endswith(lines[-1]):
        try:
            json.loads(lines[-1])
        except (ValueError, RecursionError):
            raise TruncatedOutcomesError(path, f"line {len(lines)} is incomplete JSON") from None


def check_row_count(path: Path, rows: Sequence[Json]) -> None:
    row_counts = Counter(row[COUNT_KEY] for row in rows if isinstance(row.get(COUNT_KEY), int))
    for expected, actual in row_counts.items():
        if actual < expected:
            raise TruncatedOutcomesError(
                path, f"it has {actual} of {expected} rows (to fit a subset, remove the key {COUNT_KEY} from its rows)"
            )
    # Format version 1 has no count, but every rollout has an outcome.
    rollouts_path = path.with_name(ROLLOUTS_FILE)
    if not row_counts and path.name == OUTCOMES_FILE and rows[0].get("suite_hash") and rollouts_path.is_file():
        with rollouts_path.open("rb") as file:
            rollout_count = sum(not line.isspace() for line in file)
        if len(rows) < rollout_count:
            raise TruncatedOutcomesError(path, f"it has {len(rows)} rows, and {ROLLOUTS_FILE} has {rollout_count}")
