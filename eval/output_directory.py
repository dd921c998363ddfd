"""The output directory of `eval`: its lock, and the record of which evaluation it holds."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..curriculum.errors import UserError
from ..curriculum.outputs import Inputs, check_output_directory, lock_directory
from ..curriculum.storage import Json, read_json, remove_partial_files
from .layout import OUTCOMES_FILE, PROFILES_FILE, ROLLOUTS_FILE, SETTINGS_FILE, evaluations_in
from .processes import launched, on_main
from .reports.ownership import check_report_outputs
from .rollouts.episode import CHECKER_VERSION
from .rollouts.remedies import Remedies
from .rollouts.suite import Suite

JOURNAL_FILE = "replies.jsonl"

_MODEL_KEYS = ("model", "base_url", "replay", "checkpoints")
"""Which of these a record has tells the kind of evaluation."""


@contextmanager
def open_output_directory(out: Path, inputs: Inputs) -> Iterator[None]:
    """Check the directory and hold its lock. Every process calls it, and it may be nested."""

    def acquire_directory() -> None:
        check_output_directory(out, inputs, SETTINGS_FILE, allowed=[JOURNAL_FILE])
        stack.enter_context(lock_directory(out))
        if (out / SETTINGS_FILE).exists():
            if not {"suite_hash", "format_version"} <= read_json(out / SETTINGS_FILE).keys():
                raise UserError(f"{out / SETTINGS_FILE} was not written by `toolload eval`; choose another --out")
            check_report_outputs(out)
            remove_partial_files(out)

    with launched(), ExitStack() as stack:
        on_main(acquire_directory)
        yield


def check_same_evaluation(out: Path, paths: Json, settings: Json, suite: Suite, remedies: Remedies) -> Json:
    """Refuse `out` if it holds results of another evaluation. Return the record to write to SETTINGS_FILE.

    `paths` are recorded but not compared: files may move, and their hashes are in `settings`.
    """
    expected = {"checker_version": CHECKER_VERSION, **settings}
    expected |= {"suite": suite.name, "suite_hash": suite.hash, "remedies": remedies.names or None}
    record = paths | expected
    if _has_results(out) and (out / SETTINGS_FILE).exists():
        stored = read_json(out / SETTINGS_FILE)
        differing_keys = [key for key in _MODEL_KEYS if (key in stored) != (key in record)]
        differing_keys += [key for key, value in expected.items() if stored.get(key) != value]
        if differing_keys:
            key = differing_keys[0]
            raise UserError(
                f"{out} holds the results of something else (its {key} differs: {stored.get(key)!r}, now "
                f"{record.get(key)!r}); choose another --out"
            )
    return record


def _has_results(out: Path) -> bool:
    files = (out / name for name in (OUTCOMES_FILE, ROLLOUTS_FILE, PROFILES_FILE, JOURNAL_FILE))
    return any(file.exists() and file.stat().st_size for file in files) or bool(evaluations_in(out))
