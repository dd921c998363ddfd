"""Detecting truncated files in a run directory before a resume or an export relies on them."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

from jinja2 import TemplateSyntaxError
from safetensors import SafetensorError, safe_open

from ...curriculum.errors import UserError
from ...curriculum.progress import log
from ...curriculum.storage import read_json
from ...eval.layout import ROLLOUTS_FILE
from ...eval.profiles.outcomes import has_complete_outcomes, read_outcomes


def find_damaged_file(paths: Iterable[Path]) -> Path | None:
    """Return the first of the existing `paths` that is truncated or unreadable. It loads no tensor."""
    return next((path for path in paths if path.is_file() and not _is_intact(path)), None)


def find_damaged_checkpoint_file(directory: Path, names: Iterable[str]) -> Path | None:
    """Check `names`, and the JSON files and the chat template. Loading would silently replace a broken template."""
    return find_damaged_file(
        [*(directory / name for name in names), *directory.glob("*.json"), *directory.glob("*.jinja")]
    )


def _is_intact(path: Path) -> bool:
    if path.suffix == ".pt":
        return zipfile.is_zipfile(path)  # torch.save writes a ZIP archive, whose index is at the end
    try:
        if path.suffix == ".safetensors":
            safe_open(path, framework="numpy")  # it compares the header with the file's length
        elif path.suffix == ".json":
            read_json(path)
        elif path.suffix == ".jinja":
            from transformers.utils.chat_template_utils import _compile_jinja_template  # slow to import

            _compile_jinja_template(path.read_text(encoding="utf-8"))
            return path.stat().st_size > 0
    except (SafetensorError, TemplateSyntaxError, UnicodeDecodeError, UserError):
        return False
    return True


def count_complete_lines(path: Path) -> int:
    """Return the number of newline-terminated lines, or 0 if the file does not exist."""
    if not path.exists():
        return 0
    with path.open("rb") as file:  # as bytes, since a file can end in the middle of a character
        return sum(line.endswith(b"\n") for line in file)


def has_complete_evaluation(directory: Path) -> bool:
    """Return False if the outcomes are absent, or if they or the rollouts are truncated."""
    if not has_complete_outcomes(directory):
        return False
    rollouts_path = directory / ROLLOUTS_FILE
    scored_count = sum(outcome.success is not None for outcome in read_outcomes(directory))
    if rollouts_path.exists() and count_complete_lines(rollouts_path) < scored_count:
        log.warning("%s is truncated, so it counts as not evaluated.", rollouts_path)
        return False
    return True
