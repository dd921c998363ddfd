"""Which files of a directory or glob are one data set: not toolload's own outputs, and not several splits."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ...errors import UserError
from ...storage import read_jsonl, value_at
from .formats import RECORD_KEYS

_OUTCOMES_FILE = "outcomes.jsonl"
# A run's, an evaluation's or an ablation's directory has one of these.
_MARKER_FILES = ("manifest.json", "steps.jsonl", _OUTCOMES_FILE, "ablation.json")
ROLLOUT_SUCCESS_PATHS = {"rollouts.jsonl": ("success",), "rescued.jsonl": ("rescued", "success")}
_HELD_OUT_WORDS = frozenset(
    {"test", "testing", "eval", "evaluation", "heldout", "holdout", "val", "valid", "validation", "dev"}
)


def find_outputs(first_keys: Mapping[Path, frozenset[str]]) -> set[Path]:
    """Return the files to skip, given the keys of their first rows. Scored files are data unless raw data is there."""
    written = {path for path, keys in first_keys.items() if "format_version" in keys}
    with_records = {path for path, keys in first_keys.items() if not keys.isdisjoint(RECORD_KEYS)}
    output_directories = {path.parent for path in written if path.name in _MARKER_FILES}
    outputs = {path for path in first_keys if not output_directories.isdisjoint(path.parents)}
    return outputs | (written if with_records - written - outputs else written - with_records)


def check_single_split(source: str, paths: Sequence[Path]) -> None:
    """Which split is meant depends on the command, so none is chosen."""
    root = os.path.commonpath([path.absolute() for path in paths])
    examples: dict[frozenset[str], Path] = {}
    for path in paths:
        words = re.findall(r"[a-z]+", str(path.absolute().relative_to(root)).lower())
        examples.setdefault(_HELD_OUT_WORDS.intersection(words), path)
    if len(examples) > 1:
        first, second, *_ = examples.values()
        raise UserError(
            f"{source} holds more than one split ({first} and {second}); name the files of one split, or a quoted "
            "glob that matches only them"
        )


def get_outcomes_path(rollouts_path: Path) -> Path:
    return rollouts_path.with_name(_OUTCOMES_FILE)


def read_rollout_rewards(path: Path) -> dict[str, float]:
    """Return the reward by id for an evaluation's rollouts, which carry none in format version 1."""
    return {
        str(row.get("id")): float(bool(value_at(row, *ROLLOUT_SUCCESS_PATHS[path.name])))
        for _, row in read_jsonl(get_outcomes_path(path))
        if row.get("format_version") == 1
    }
