"""The check that rows of outcomes describe one model on one suite, with each task once."""

import re
from functools import cache
from typing import Any

from ...curriculum.errors import UserError
from ...curriculum.storage import Json

ID_KEYS = ("id", "task_id", "instance_id", "example_id", "sample_id", "question_id", "problem_id", "test_id", "case_id")
TASK_KEYS = ("task", "task_name")
"""Ids only in a row that has none of ID_KEYS, since they can also hold a category or a request."""
EVALUATION_LABELS = (
    *("suite", "suite_name", "suite_hash", "benchmark", "checker_version"),
    *("model", "model_name", "model_id", "model_hash", "llm", "checkpoint"),
)
"""The keys, in toolload's files or in other harnesses', that have one value in an evaluation."""

_KEYS_BY_LETTERS = {key.replace("_", ""): key for key in (*ID_KEYS, *TASK_KEYS, *EVALUATION_LABELS)}


@cache
def normalize_key(key: str) -> str:
    """Return an id's or a label's key as spelled above, given `taskId` or `Task ID`. Any other key is unchanged."""
    return _KEYS_BY_LETTERS.get(re.sub(r"[ _-]", "", key.lower()), key)


def get_task_ids(row: Json) -> dict[str, Any]:
    """Return the row's ids by key, the preferred one first."""
    values = _normalize_keys(row)
    ids = {key: values[key] for key in ID_KEYS if key in values}
    return ids or dict([(key, values[key]) for key in TASK_KEYS if isinstance(values.get(key), str | int)][:1])


def _normalize_keys(row: Json) -> Json:
    return {normalize_key(key): value for key, value in row.items() if value is not None}


class PoolingValidator:
    def __init__(self) -> None:
        self._first_row: Json | None = None
        self._seen_ids: set[tuple[str, str]] = set()

    def check_row(self, row: Json) -> None:
        row = _normalize_keys(row)
        if self._first_row is None:
            self._first_row = row
        for key in (*EVALUATION_LABELS, "settings", "remedies"):
            if (actual := row.get(key)) != (expected := self._first_row.get(key)):
                raise UserError(
                    f"{key} is {actual!r}, and {expected!r} in the first row; a profile describes one model on one "
                    "suite, so put each evaluation in a file of its own"
                )
        # Every id key is checked: `id` may number the trials of a repeated `task_id`.
        for key, value in get_task_ids(row).items():
            if (key, str(value)) in self._seen_ids:
                raise UserError(
                    f"the {key} {value!r} appears twice, and a task counted twice narrows the intervals; "
                    "put each trial in a file of its own"
                )
            if value != "":
                self._seen_ids.add((key, str(value)))
