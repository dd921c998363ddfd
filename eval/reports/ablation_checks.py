"""The checks that an ablation's runs differ only in their schedule and seed, before they are pooled."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ...curriculum.errors import UserError
from ...curriculum.storage import Json, read_json, value_at
from ..layout import ABLATION_FILE, MANIFEST_FILE, OUTCOMES_FILE, run_of_ablation
from ..profiles.conditions import describe_differences, get_conditions
from ..profiles.truncation import TruncatedOutcomesError
from .results import Result

_SEED_DEPENDENT_HASHES = {"plan"}


def check_poolable(results: Sequence[Result]) -> None:
    """Refuse a difference in any evaluation setting, and a result with fewer rows than another on the same suite."""
    _check_no_differences({result.label: get_conditions(result.profile) for result in results}, "the runs")
    for result in results:
        expected = max(len(other.outcomes) for other in results if other.tasks_key == result.tasks_key)
        if result.folder and result.tasks_key[1] and len(result.outcomes) < expected:
            evidence = f"it has {len(result.outcomes)} rows, and another run's has {expected}"
            raise TruncatedOutcomesError(result.folder / OUTCOMES_FILE, evidence)


def check_manifests(directory: Path, arms: Sequence[str], seeds: Sequence[int], shared_hashes: Json) -> None:
    """All runs must have `shared_hashes` and one initial adapter. An arm's seeds must agree on all but the plan."""
    shared_values = {ABLATION_FILE: shared_hashes}
    for arm in arms:
        arm_values: dict[str, Json] = {}
        for seed in seeds:
            if not (path := run_of_ablation(directory, arm, seed) / MANIFEST_FILE).exists():
                continue
            manifest = read_json(path)
            hashes = {
                key: value for key, value in manifest.get("hashes", {}).items() if key not in _SEED_DEPENDENT_HASHES
            }
            arm_values[f"seed {seed}"] = hashes | {"schedule": value_at(manifest, "recipe", "schedule")}
            shared_values[f"{arm}, seed {seed}"] = {
                key: hashes[key] for key in hashes if key in {*shared_hashes, "baseline"}
            }
        _check_no_differences(arm_values, f"the runs of the arm {arm}")
    _check_no_differences(shared_values, "the runs")


def _check_no_differences(values_by_name: Mapping[str, Json], subject: str) -> None:
    if differences := describe_differences(values_by_name):
        raise UserError(
            f"{subject} differ in {' and '.join(differences.values())}, so they cannot be pooled; "
            "move the outdated runs out of the ablation's directory and run it again"
        )
