"""Exporting a checkpoint: weights, templates, a model card and a record."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...curriculum.errors import UserError, briefly, located, unknown
from ...curriculum.outputs import LOCK_FILE, check_output_directory, lock_directory
from ...curriculum.progress import log, progress
from ...curriculum.storage import Json, appearing, expand_path, read_json, write_json
from ...eval.layout import ADAPTER_CONFIG, EXPORT_FILE, evaluations_in
from ...eval.models.identity import check_base_model, find_base_model, hash_model
from ...eval.models.sources import find_source
from ...eval.reports.results import Result, read_result
from ...eval.suites.fingerprints import export_fingerprints
from . import MAX_LOGIT_ERROR
from .card import model_card
from .checkpoints import Checkpoint, find_checkpoint
from .paths import get_portable_model_name, shorten_paths
from .selection import select
from .serving import format_serving_commands
from .weights import is_stored_quantized, write_adapter, write_merged

DTYPES = ("float32", "bfloat16")


def export(
    source: str | Path,
    out: str | Path,
    step: int | None = None,
    best: bool = False,
    validation: str | None = None,
    adapter: bool = False,
    dtype: str | None = None,
    base: str | None = None,
    max_error: float = MAX_LOGIT_ERROR,
) -> Json:
    """From a run's or a checkpoint's folder. `out` appears whole or not at all.

    Return what its export.json holds, but with full local paths, and the commands that serve it as `serving`.
    """
    source, out = expand_path(source), expand_path(out)
    if dtype and dtype not in DTYPES:
        raise unknown("dtype", dtype, DTYPES)
    if adapter and dtype:
        raise UserError("--dtype is for merging, and --adapter does not merge")
    if not max_error > 0:
        raise UserError(f"--max-error must be > 0, got {max_error}")
    if validation and not best:
        raise UserError("--validation names the tasks that --best chooses on; give both")
    checkpoint = find_checkpoint(source, step)
    run = checkpoint.run
    if best and (step is not None or not run or run.folder.path != source):
        raise UserError("--best chooses among a run's checkpoints; give it the run's folder, and no --step")
    base = _resolve_base(checkpoint, base)
    with _create_output(out, [run.folder.checkpoints if run else checkpoint.path, base]) as directory:
        _check_base(checkpoint, base)
        selection = None
        if best and run:
            selection = select(run, validation, base)
            checkpoint = run.checkpoint(selection.step)
        results = _results(checkpoint, base)
        training = _describe_training(checkpoint)
        with progress("Exporting"):
            export_fingerprints(directory, checkpoint.path, Path(find_source(base)))
            if adapter:
                weights = write_adapter(checkpoint, base, directory, max_error)
            else:
                weights = write_merged(checkpoint, base, dtype, directory, max_error)
        record = {
            "base_model": base,
            "weights": "adapter" if adapter else "merged",
            "dtype": weights.serving.dtype,
            "logit_error": weights.logit_error,
            "rounding": weights.rounding,
            "validation": selection and selection._asdict(),
            "profiles": [result.to_json() for result in results],
        } | training
        published = shorten_paths(record) | {"base_model": get_portable_model_name(base)}
        commands = format_serving_commands(weights.serving, f"./{directory.name}", published["base_model"])
        card = model_card(published, results, selection, commands)
        (directory / "README.md").write_text(card, encoding="utf-8")
        write_json(directory / EXPORT_FILE, published)
        for file in directory.glob("*.safetensors"):  # written for their owner alone, and a server may be another user
            shutil.copymode(directory / "README.md", file)
    return record | {"serving": format_serving_commands(weights.serving, str(out), base)}


@contextmanager
def _create_output(out: Path, inputs: list[str | Path]) -> Iterator[Path]:
    """Yield the temporary directory that replaces `out`."""
    check_output_directory(out, inputs)
    target = out.resolve()
    _check_empty(out)
    with lock_directory(target):
        _check_empty(out)
        try:
            with appearing(target) as directory:
                directory.mkdir()
                yield directory
        except Exception as error:
            # safetensors and tokenizers report an I/O error as their own exception, with Rust's text.
            if isinstance(error, UserError) or not (isinstance(error, OSError) or "(os error " in str(error)):
                raise
            cause = getattr(error, "strerror", None) or briefly(error)
            free_bytes = shutil.disk_usage(target.parent).free
            raise UserError(
                f"{out} could not be written ({cause}); its disk has {free_bytes / 1e6:,.0f} MB free"
            ) from error


def _check_empty(out: Path) -> None:
    """Hidden entries such as .git count too, because the directory is replaced whole."""
    if names := [entry.name for entry in out.glob("*") if entry.name != LOCK_FILE]:
        raise UserError(f"{out} is not empty: it holds {min(names)}; choose another --out")
    if out.resolve() == Path.cwd():
        raise UserError(f"{out} is the working directory, which cannot be replaced; choose another --out")


def _resolve_base(checkpoint: Checkpoint, base: str | None) -> str:
    if not base and not read_json(checkpoint.path / ADAPTER_CONFIG).get("base_model_name_or_path"):
        raise UserError(f"{checkpoint.path}: its adapter_config.json names no base model; give --base")
    base = str(find_base_model(checkpoint.path, base))
    with located(f"the base model of {checkpoint.path} (--base names another)"):
        base_source = find_source(base)
    return base_source if expand_path(base).is_dir() else base


def _check_base(checkpoint: Checkpoint, base: str) -> None:
    try:
        check_base_model(checkpoint.path, base)
    except UserError:
        # An adapter of a model that is stored quantised can be merged only into the unquantised one.
        with suppress(UserError):
            if is_stored_quantized(_resolve_base(checkpoint, None)) and not is_stored_quantized(base):
                log.warning("The adapter was trained on a quantised model, so %s cannot be checked against it.", base)
                return
        raise


def _describe_training(checkpoint: Checkpoint) -> Json:
    run = checkpoint.run
    planned_steps = run and run.read_planned_steps()
    is_finished = run.steps[-1] >= planned_steps if run and planned_steps else None
    if run and is_finished is False:
        log.warning("This run is unfinished: its last checkpoint is at step %d of %d.", run.steps[-1], planned_steps)
    manifest = run.manifest if run else {}
    steps = {"step": checkpoint.step, "planned_steps": planned_steps, "run_finished": is_finished}
    return steps | {name: manifest.get(name) for name in ("recipe", "versions", "hashes")}


def _results(checkpoint: Checkpoint, base: str) -> list[Result]:
    if not checkpoint.run:
        log.warning("%s is in no run's folder, so the card has no recipe and no (k, b).", checkpoint.path)
        return []
    run = checkpoint.run.folder.path
    stored = [(step, file) for step, file in evaluations_in(run) if step in (0, checkpoint.step)]
    results = [read_result(file, run.resolve().name, step) for step, file in stored]
    stored_hashes = {outcome.model_hash for one in results if one.step == checkpoint.step for outcome in one.outcomes}
    if (known_hashes := stored_hashes - {None}) and known_hashes != {hash_model(checkpoint.path, base)}:
        log.warning("%s or its base model changed after its evaluation, so the card has no figures.", checkpoint.path)
        return []
    return results
