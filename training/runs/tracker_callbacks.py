"""Trainer callbacks that keep one tracker run for each run directory, on the optimiser's step axis."""

from pathlib import Path
from typing import Any

from transformers import Trainer
from transformers.integrations.integration_utils import TensorBoardCallback, TrackioCallback, rewrite_logs

TENSORBOARD_DIRECTORY = "tensorboard"


class StepTrackioCallback(TrackioCallback):
    def on_log(self, args: Any, state: Any, control: Any, model: Any = None, logs: Any = None, **kwargs: Any) -> None:
        """Without `step`, Trackio numbers the calls, so each evaluation would shift all later steps."""
        if "train_runtime" not in logs:  # the trainer's closing summary is no point on a curve
            self._trackio.log({**rewrite_logs(logs), "train/global_step": state.global_step}, step=state.global_step)


def configure_tracker_callbacks(trainer: Trainer, run_directory: Path) -> None:
    """Adapt the callbacks that `report_to` gave the trainer."""
    if trainer.pop_callback(TrackioCallback):
        trainer.add_callback(StepTrackioCallback())
    for callback in trainer.callback_handler.callbacks:
        # By default each resume gets a directory named after the time, which TensorBoard shows as another run.
        if isinstance(callback, TensorBoardCallback) and not getattr(callback, "logging_dir", None):
            callback.logging_dir = str(run_directory / TENSORBOARD_DIRECTORY)
