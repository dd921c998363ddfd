"""Metrics for TensorBoard, W&B and Trackio, which the trainer's `report_to` sends on."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec

from ...curriculum.errors import UserError
from ...curriculum.storage import digest
from ...eval.profiles.profile import Curve


def check_trackers(report_to: Sequence[str]) -> None:
    for tracker in report_to:
        if find_spec(tracker) is None:
            raise UserError(f"report_to: {tracker} is not installed; run `pip install {tracker}`")


def metrics_of(curve: Curve, suite: str) -> dict[str, float]:
    """A k that is not identifiable is left out, not sent as 0."""
    values = curve.model_dump(include={"accuracy", "k", "b"}, exclude_none=True)
    return {f"eval_{suite}/{name}": value for name, value in values.items()}


@contextmanager
def open_wandb_run(report_to: Sequence[str], run_name: str) -> Iterator[None]:
    """Open or resume the W&B run of `run_name`, unless the caller has one open.

    The trainer would start a new run at each resume, and leave it open for an ablation's next run to log into.
    """
    if "wandb" not in report_to:
        yield
        return
    import wandb  # pyright: ignore[reportMissingImports]

    if wandb.run is not None:
        yield
        return
    project = os.environ.get("WANDB_PROJECT", "toolload")
    with wandb.init(project=project, id=digest(run_name), name=run_name, resume="allow"):
        yield
