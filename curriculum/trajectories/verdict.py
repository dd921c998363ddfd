"""Whether an episode succeeded, according to the reward, score or flag that its log carries."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from ..text import as_text, clipped

Status = Literal["success", "failure", "ambiguous", "missing"]

_REWARD_KEYS = ("reward", "rewards", "final_reward", "total_reward", "episode_reward")
_SCORE_KEYS = ("score", "scores", "final_score")
_FLAG_KEYS = (
    *("success", "is_success", "successful", "is_successful", "succeeded", "resolved", "is_resolved", "solved"),
    *("passed", "correct", "is_correct", "kto_tag"),
)
_INVERTED_FLAG_KEYS = ("failed", "is_failed")
# These also hold categories and other data, so only a boolean or a known word is a verdict.
_CATEGORY_KEYS = ("label", "status", "outcome", "verdict")
_FIELD_KEYS = frozenset((*_REWARD_KEYS, *_SCORE_KEYS, *_FLAG_KEYS, *_INVERTED_FLAG_KEYS, *_CATEGORY_KEYS))
_CONTAINER_KEYS = ("reward_info", "metadata", "meta", "info", "extra_info", "evaluation")
VERDICT_KEYS = _FIELD_KEYS | frozenset(_CONTAINER_KEYS)
"""The top-level keys that `read_verdict` reads."""

_TOTAL_KEYS = ("success", "reward", "total", "total_reward", "overall", "score")
_SUCCESS_WORDS = (
    "true",
    "yes",
    "success",
    "successful",
    "succeeded",
    "pass",
    "passed",
    "resolved",
    "correct",
    "desirable",
)
_FAILURE_WORDS = ("false", "no", "failure", "fail", "failed", "error", "unresolved", "incorrect", "undesirable")
_TOLERANCE = 1e-6


class Verdict(NamedTuple):
    status: Status
    reason: str = ""
    """The field and value that decide `status`."""


_MISSING = Verdict("missing")


def read_verdict(row: Mapping[str, Any]) -> Verdict:
    """A boolean `success` is final. Otherwise any failure decides, and a binary reward or flag overrides ambiguity."""
    if VERDICT_KEYS.isdisjoint(row):
        return _MISSING
    fields = [("success", row["success"])] if isinstance(row.get("success"), bool) else list(_iterate_fields(row))
    keys = [path.rpartition(".")[2] for path, _ in fields]
    statuses = [_classify_value(key, value) for key, (_, value) in zip(keys, fields, strict=True)]
    is_decided = any(
        status in ("success", "failure") and key not in (*_SCORE_KEYS, *_CATEGORY_KEYS)
        for key, status in zip(keys, statuses, strict=True)
    )
    for status in ("failure", "success") if is_decided else ("ambiguous", "failure", "success"):
        if status in statuses:
            path, value = fields[statuses.index(status)]
            reason = f"`{path}` is {clipped(as_text(value), 60)}"
            if status == "ambiguous":
                reason += (
                    ", which is neither 1 (success) nor 0 (failure); add a `success` field of true or false to each "
                    "record, or rename the field if it is not an outcome"
                )
            return Verdict(status, reason)
    return _MISSING


def _iterate_fields(row: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if key in _FIELD_KEYS:
            yield key, value
        elif key in _CONTAINER_KEYS and isinstance(value, dict):
            yield from ((f"{key}.{name}", item) for name, item in value.items() if name in _FIELD_KEYS)


def _classify_value(key: str, value: Any) -> Status:
    if value is None or value in ("", [], {}):
        return "missing"
    if isinstance(value, str):
        value = _parse_scalar(value)
    if key in _CATEGORY_KEYS and not isinstance(value, bool):
        return "ambiguous" if key == "label" and value == 0 else "missing"
    if isinstance(value, dict):
        total_key = next((name for name in _TOTAL_KEYS if value.get(name) is not None), None)
        return _classify_value(key, value[total_key] if total_key else list(value.values()))
    if isinstance(value, list):
        statuses: set[Status] = {_classify_value(key, item) for item in value}
        statuses.discard("missing")
        return "ambiguous" if len(statuses) > 1 else statuses.pop() if statuses else "missing"
    if not isinstance(value, int | float):
        return "ambiguous"
    if value == 0 or 1 - _TOLERANCE < value < 1 + _TOLERANCE:
        return "success" if bool(value) != (key in _INVERTED_FLAG_KEYS) else "failure"
    # A reward of at most 1 is partial credit or a penalty. A fractional score may as well measure quality.
    return (
        "failure"
        if key in _REWARD_KEYS and (value < 1 or (isinstance(value, float) and math.isnan(value)))
        else "ambiguous"
    )


def _parse_scalar(text: str) -> bool | float | str:
    with suppress(ValueError):
        return float(text)
    word = text.strip().lower()
    return word in _SUCCESS_WORDS if word in _SUCCESS_WORDS + _FAILURE_WORDS else text
