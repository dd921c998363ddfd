"""A run folder: claiming it, and the files and checkpoints in it."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from itertools import islice
from pathlib import Path

import yaml

from ...curriculum.errors import UserError, located
from ...curriculum.outputs import DirectoryInUse, Inputs, check_output_directory, check_unlocked, lock_directory
from ...curriculum.progress import log
from ...curriculum.storage import (
    FORMAT_VERSION,
    Json,
    flush_to_disk,
    json_line,
    read_json,
    remove_partial_files,
    replacing,
    value_at,
    write_json,
    writing,
)
from ...eval.layout import ADAPTER_WEIGHTS, CHECKPOINTS, MANIFEST_FILE, STEPS_FILE, checkpoint_folder, evaluation_folder
from ...eval.processes import on_main
from .integrity import count_complete_lines, find_damaged_checkpoint_file, find_damaged_file
from .recipe import Recipe

_COMPLETE = "complete"
_UNFINISHED = ".unfinished"
_NEEDED_TO_EVALUATE = (_COMPLETE, ADAPTER_WEIGHTS)
_NEEDED_AT_THE_END = (*_NEEDED_TO_EVALUATE, "trainer_state.json")
_OPTIMIZER_FILES = ("optimizer.pt", "scheduler.pt")
_NEEDED_TO_RESUME = (*_NEEDED_AT_THE_END, *_OPTIMIZER_FILES)
_FREE_SETTINGS = {"row_tokens", "activation_checkpointing", "report_to"}
"""These leave the gradient as it is, so a run that ran out of memory, say, can resume with others."""

WARM_UP = "warm-up"
SHARED = "shared"


def check_same(what: str, record: Path, recipe: Recipe, hashes: Json | None = None, inputs: Inputs = ()) -> None:
    """Refuse the folder of `record` unless it is new, or `record` has this recipe and these hashes."""
    folder = record.parent
    context = located(f"--out holds no {what}") if folder.is_dir() and not record.exists() else nullcontext()
    with context, suppress(DirectoryInUse):  # an ablation checks the runs that its other processes are writing
        check_output_directory(folder, inputs, record.name, allowed=[WARM_UP if what == "run" else SHARED])
    if not record.exists():
        return
    stored = read_json(record)
    if not all(isinstance(stored.get(key), dict) for key in ("recipe", "hashes")):
        raise UserError(f"{record} was not written by a toolload {what}; choose another --out")
    if stored.get("format_version") != FORMAT_VERSION:
        raise UserError(
            f"{record} was written by toolload {value_at(stored, 'versions', 'toolload') or '0.1.0'}, whose verdicts "
            f"and splits differ, so this {what} cannot be resumed, and is left as it is. Its results and checkpoints "
            "still open. Finish it with that version, or choose another --out"
        )
    with located(str(record)):
        before = Recipe.model_validate(stored["recipe"]).model_dump(mode="json")
    changes = [
        f"{key} was {before[key]!r} and is now {value!r}"
        for key, value in recipe.model_dump(mode="json", exclude=_FREE_SETTINGS).items()
        # Files may move; their hash tells whether the data is the same.
        if before[key] != value and not (key == "data" and before[key] and value)
    ]
    changes = changes or [
        f"the {key} changed" for key, value in (hashes or {}).items() if stored["hashes"].get(key) != value
    ]
    if changes:
        raise UserError(f"{folder} holds a different {what} ({'; '.join(changes)}); choose another --out")


def write_recipe(folder: Path, recipe: Recipe) -> None:
    with replacing(folder / "recipe.yaml") as file:
        yaml.safe_dump(recipe.model_dump(mode="json"), file, sort_keys=False, allow_unicode=True)


class RunFolder:
    """Under a launcher the main process alone reads and writes it, through `on_main` where a method does not."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints = path / CHECKPOINTS
        self._manifest = path / MANIFEST_FILE
        self._steps = path / STEPS_FILE

    def check(self, recipe: Recipe, hashes: Json | None = None, inputs: Inputs = ()) -> None:
        """Refuse a folder that holds anything but this same run, or that overlaps `inputs`."""
        on_main(lambda: check_same("run", self._manifest, recipe, hashes, inputs))

    def check_free(self) -> None:
        """Before a model is loaded, which could take the GPU's memory from the process that is running."""
        on_main(lambda: check_unlocked(self.path))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """It may be nested."""
        with ExitStack() as stack:
            on_main(lambda: stack.enter_context(lock_directory(self.path)))
            yield

    def claim(self, recipe: Recipe, manifest: Json) -> None:
        """While it is locked."""
        check_same("run", self._manifest, recipe, manifest["hashes"])
        remove_partial_files(self.path)
        (self.path / _UNFINISHED).touch()
        if not self._manifest.exists():
            write_json(self._manifest, {"recipe": recipe.model_dump(mode="json"), **manifest})
        write_recipe(self.path, recipe)

    def read_tracker_name(self) -> str:
        return read_json(self._manifest)["tracker_name"]

    def mark_finished(self) -> None:
        (self.path / _UNFINISHED).unlink()

    @property
    def has_work_left(self) -> bool:
        """Whether the last attempt broke off, or left out an evaluation."""
        return (self.path / _UNFINISHED).exists()

    def checkpoint(self, step: int) -> Path:
        return checkpoint_folder(self.checkpoints, step)

    def mark_complete(self, step: int) -> None:
        flush_to_disk(self._steps)
        (self.checkpoint(step) / _COMPLETE).touch()

    def is_complete(self, step: int) -> bool:
        return self._holds(step, _NEEDED_TO_EVALUATE)

    def _holds(self, step: int, names: Sequence[str]) -> bool:
        return all((self.checkpoint(step) / name).exists() for name in names)

    def is_intact(self, step: int, names: Sequence[str] = _NEEDED_TO_EVALUATE) -> bool:
        """Whether the checkpoint has `names`, and none of its files is truncated."""
        if not self._holds(step, names):
            return False
        if path := find_damaged_checkpoint_file(self.checkpoint(step), names):
            log.warning("%s is truncated or damaged, so this checkpoint is not used.", path)
        return path is None

    def has_finished_training(self, last_step: int) -> bool:
        return self.is_intact(last_step, _NEEDED_AT_THE_END)

    def validation(self, step: int) -> Path:
        return self.path / "validation" / f"step-{step}"

    def last_complete(self, steps: list[int]) -> int:
        """Trainer would resume without the optimiser's state, and reach other weights. The last step needs none."""
        if not self.has_finished_training(steps[-1]):
            return next((step for step in reversed(steps[:-1]) if self.is_intact(step, _NEEDED_TO_RESUME)), 0)
        for name in _OPTIMIZER_FILES:  # Trainer loads them if they exist
            if path := find_damaged_file([self.checkpoint(steps[-1]) / name]):
                log.warning("%s is truncated or damaged, and is removed: a finished run does not need it.", path)
                path.unlink()
        return steps[-1]

    def check_step_log(self, step: int) -> None:
        """Refuse a log with fewer than `step` steps. Training them again would replace good checkpoints."""
        if (logged_count := count_complete_lines(self._steps)) < step:
            raise UserError(
                f"{self._steps} is truncated: it has {logged_count} of the {step} steps trained. Restore it, or "
                f"delete the checkpoints after step {logged_count} to train those steps again"
            )

    def forget_evaluations(self, step: int) -> None:
        """Before a step's checkpoint is made again: a GPU may not reach the very weights that these describe."""
        for folder in (evaluation_folder(self.path, step, ""), self.validation(step)):
            if folder.exists():
                shutil.rmtree(folder)

    def log_step(self, record: Json) -> None:
        with writing(self._steps), self._steps.open("a", encoding="utf-8") as file:
            file.write(json_line(record))

    def forget_steps_after(self, step: int) -> None:
        # As bytes: a full disk can end the last line in the middle of a character. Cutting needs no free space.
        with self._steps.open("ab+") as file:
            file.seek(0)
            file.truncate(sum(map(len, islice(file, step))))
