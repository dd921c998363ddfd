"""The settings and versions that results were evaluated with, and the differences that prevent a comparison."""

import json
from collections.abc import Mapping
from typing import Protocol

from pydantic import JsonValue

from ...curriculum.errors import UserError
from ...curriculum.storage import Json

MODEL_SETTINGS = frozenset({"precision", "quantization", "temperature", "extra_body", "parse_with", "remedies"})
"""These configure the model rather than the test. Comparing them is legitimate, so a difference is only stated."""

_REQUIRED_CONDITIONS = ("max_new_tokens", "checker_version")


class Evaluated(Protocol):
    """An outcome or a profile."""

    settings: dict[str, JsonValue] | None
    checker_version: str | None
    remedies: list[str] | None
    model_hash: str | None


def get_conditions(result: Evaluated) -> Json:
    """Return only the recorded conditions. A result with no checker version came from another harness."""
    conditions: Json = dict(result.settings or {})
    # These fields of the extra body replace each request's output limit. A null max_tokens removes it.
    extra_body = conditions.get("extra_body")
    if isinstance(extra_body, dict) and (extra_body.get("max_completion_tokens") or "max_tokens" in extra_body):
        conditions["max_new_tokens"] = extra_body.get("max_completion_tokens") or extra_body["max_tokens"]
    if result.checker_version:
        conditions["checker_version"] = result.checker_version
    if result.checker_version or result.remedies:
        conditions["remedies"] = result.remedies or []
    return conditions


def describe_differences(values_by_name: Mapping[str, Json]) -> dict[str, str]:
    """Describe each key that has several values among the names that record it."""
    descriptions = {}
    for key in dict.fromkeys(key for values in values_by_name.values() for key in values):
        groups: list[tuple[JsonValue, list[str]]] = []
        for name, values in values_by_name.items():
            if key in values:
                if names := next((names for value, names in groups if value == values[key]), None):
                    names.append(name)
                else:
                    groups.append((values[key], [name]))
        if len(groups) > 1:
            parts = (f"{json.dumps(value, ensure_ascii=False)} for {_format_names(names)}" for value, names in groups)
            descriptions[key] = f"{key} ({'; '.join(parts)})"
    return descriptions


def find_differences(results: Mapping[str, Evaluated]) -> dict[str, str]:
    return describe_differences({name: get_conditions(result) for name, result in results.items()})


def check_comparable(results: Mapping[str, Evaluated]) -> None:
    """Refuse results that differ in any recorded condition outside `MODEL_SETTINGS`."""
    if differences := [text for key, text in find_differences(results).items() if key not in MODEL_SETTINGS]:
        raise UserError(f"the results differ in {' and '.join(differences)}; evaluate them with the same settings")


def list_comparison_caveats(results: Mapping[str, Evaluated]) -> list[str]:
    """Return the sentences to show beside a comparison that `check_comparable` accepts."""
    differences = find_differences(results)
    caveats = [f"The results differ in {text}, which may account for a difference." for text in differences.values()]
    for key in _REQUIRED_CONDITIONS:
        names = [name for name, result in results.items() if key not in get_conditions(result)]
        if 0 < len(names) < len(results):
            caveats.append(f"No {key} is recorded for {_format_names(names)}, so it may differ.")
    if not differences:
        # A served model, which has an extra_body, is hashed by name and address: its weights may have changed.
        hashes = {name: one.model_hash for name, one in results.items() if "extra_body" not in (one.settings or {})}
        for model_hash in dict.fromkeys(filter(None, hashes.values())):
            names = [name for name in hashes if hashes[name] == model_hash]
            if len(names) > 1:
                caveats.append(f"The model hash is the same for {_format_names(names)}, so any difference is noise.")
    return caveats


def _format_names(names: list[str]) -> str:
    return " and ".join(names) if len(names) <= 2 else f"{names[0]} and {len(names) - 1} others"
