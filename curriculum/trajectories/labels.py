"""The labels that generated suites put on their tasks. A user's column of the same name is not one of them."""

from typing import Literal

from .record import Trajectory


def get_source(task: Trajectory) -> str | None:
    """Return `bfcl`, `generated` or a reliability dimension for a generated suite's task, else None."""
    fields = task.model_extra or {}
    source = fields.get("source")
    is_suite_label = isinstance(source, str) and source in ("bfcl", "generated", fields.get("dimension"))
    return source if is_suite_label and task.initial_state is not None else None


def get_wording(task: Trajectory) -> Literal["familiar", "unseen"] | None:
    wording = (task.model_extra or {}).get("wording")
    return wording if get_source(task) == "generated" and wording in ("familiar", "unseen") else None
