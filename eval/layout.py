"""The names in the folders of evaluations, runs and ablations, which training writes and reports read."""

from pathlib import Path

OUTCOMES_FILE = "outcomes.jsonl"
ROLLOUTS_FILE = "rollouts.jsonl"
PROFILES_FILE = "profiles.jsonl"
REPORT_FILE = "report.html"
SETTINGS_FILE = "evaluation.json"

MANIFEST_FILE = "manifest.json"
DATA_FILE = "data.jsonl"
SKIPPED_FILE = "skipped.jsonl"
PLAN_FILE = "plan.jsonl"
STEPS_FILE = "steps.jsonl"
CHECKPOINTS = "checkpoints"
ABLATION_FILE = "ablation.json"

ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
BASE_MODEL_FILE = "base_model.json"
EXPORT_FILE = "export.json"


def evaluation_folder(run: Path, step: int, suite: str) -> Path:
    return run / "evals" / f"step-{step}" / suite


def evaluations_in(run: Path) -> list[tuple[int, Path]]:
    """Each outcome file of a run, after its step."""
    folders = _numbered(run / "evals", "step-").items()
    return [(step, file) for step, folder in folders for file in sorted(folder.glob(f"*/{OUTCOMES_FILE}"))]


def checkpoint_folder(parent: Path, step: int) -> Path:
    """As transformers' Trainer names it."""
    return parent / f"checkpoint-{step}"


def checkpoints_in(parent: Path) -> dict[int, Path]:
    """By step, in order, of a trainer's output folder or of a run's."""
    return _numbered(parent, "checkpoint-") or _numbered(parent / CHECKPOINTS, "checkpoint-")


def run_holding(checkpoint: Path) -> Path | None:
    """The run's folder, if this is one of its checkpoints."""
    parent = checkpoint.resolve().parent
    return parent.parent if parent.name == CHECKPOINTS and (parent.parent / MANIFEST_FILE).is_file() else None


def run_of_ablation(ablation: Path, arm: str, seed: int) -> Path:
    return ablation / "runs" / arm / f"seed-{seed}"


def _numbered(parent: Path, prefix: str) -> dict[int, Path]:
    named = ((path.name.removeprefix(prefix), path) for path in parent.glob(f"{prefix}*") if path.is_dir())
    return dict(sorted((int(number), path) for number, path in named if number.isdecimal()))
