"""Finding the checkpoint to export, and the run that it belongs to."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from ...curriculum.errors import UserError, located
from ...curriculum.storage import Json, read_json
from ...eval.layout import ADAPTER_CONFIG, ADAPTER_WEIGHTS, MANIFEST_FILE, checkpoints_in, run_holding
from ..runs.folder import RunFolder
from ..runs.integrity import find_damaged_checkpoint_file

ADAPTER_FILES = (ADAPTER_CONFIG, ADAPTER_WEIGHTS)


class _StoredRecipe(BaseModel):
    data: list[str] = []
    domains: list[str] = []


class _StoredManifest(BaseModel):
    """The fields that export reads. The recipe may have keys that this release does not know."""

    recipe: _StoredRecipe
    hashes: Json
    dtype: Literal["float32", "bfloat16"]


class _TrainerState(BaseModel):
    max_steps: int


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    manifest: Json

    @property
    def steps(self) -> list[int]:
        """Of its complete checkpoints."""
        return [step for step in checkpoints_in(self.folder.checkpoints) if self.folder.is_complete(step)]

    def read_planned_steps(self) -> int | None:
        paths = (self.folder.checkpoint(step) / "trainer_state.json" for step in reversed(self.steps))
        if not (path := next(filter(Path.is_file, paths), None)):
            return None
        state = read_json(path)
        with located(str(path)):
            return _TrainerState.model_validate(state).max_steps

    def checkpoint(self, step: int) -> "Checkpoint":
        if step not in self.steps:
            raise UserError(f"{self.folder.path} has no complete checkpoint at step {step}, only at {self.steps}")
        return Checkpoint(self.folder.checkpoint(step), self, step)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    run: Run | None = None
    """None for an adapter outside any run folder."""
    step: int | None = None

    def __post_init__(self) -> None:
        for name in ADAPTER_FILES:
            if not (self.path / name).is_file():
                raise UserError(f"{self.path}: no {name} here; name a run's folder or a checkpoint's")
        if damaged_path := find_damaged_checkpoint_file(self.path, ADAPTER_FILES):
            raise UserError(f"{damaged_path}: the file is truncated or damaged")


def find_run(path: Path) -> Run | None:
    if not (path / MANIFEST_FILE).is_file() or (path / ADAPTER_CONFIG).is_file():
        return None
    manifest = read_json(path / MANIFEST_FILE)
    with located(f"{path / MANIFEST_FILE} is not a run's manifest that this release can read"):
        _StoredManifest.model_validate(manifest)
    run = Run(RunFolder(path), manifest)
    if not run.steps:
        raise UserError(f"{path} has no complete checkpoint yet")
    return run


def find_checkpoint(path: Path, step: int | None = None) -> Checkpoint:
    """Of a run's folder, the checkpoint at `step` or else the last."""
    if run := find_run(path):
        return run.checkpoint(run.steps[-1] if step is None else step)
    if step is not None:
        raise UserError(f"--step picks a checkpoint of a run, and {path} is not a run's folder")
    path = path.resolve()
    steps = {folder: step for step, folder in checkpoints_in(path.parent).items()}
    if path in steps and (home := run_holding(path)) and (run := find_run(home)):
        return run.checkpoint(steps[path])
    return Checkpoint(path)
