"""A tau2-bench simulation, as the agent saw it."""

from typing import Any

from ...errors import UserError
from ...storage import Json, value_at
from .calls import as_calls


def is_tau2_log(header: Json | None) -> bool:
    return value_at(header, "info", "environment_info") is not None


def from_tau2(row: Json, header: Json) -> Json:
    if (reward := value_at(row, "reward_info", "reward")) is not None:
        row.setdefault("reward", reward)
    if not isinstance(row.get("messages"), list):
        return row
    if not is_tau2_log(header) and not any(value_at(message, "requestor") for message in row["messages"]):
        return row  # another format that has borrowed the reward
    environment = value_at(header, "info", "environment_info") or {}
    messages = [{"role": "system", "content": policy}] if (policy := value_at(environment, "policy")) else []
    for given in row["messages"]:
        results = value_at(given, "tool_messages")
        messages += filter(None, map(_as_seen, results if isinstance(results, list) else [given]))
    converted = row | {"messages": messages}
    if isinstance(defined := value_at(environment, "tool_defs"), dict) and not row.get("tools"):
        converted["tools"] = [
            {"name": name, "description": value_at(tool, "doc") or "", "parameters": value_at(tool, "params") or {}}
            for name, tool in defined.items()
        ]
    return converted


def _as_seen(given: Any) -> Json | None:
    """The simulated user has tools too. The agent sees neither those calls nor their results."""
    if not isinstance(given, dict):
        raise UserError("each message must be an object with a role and content")
    message = {"role": given.get("role"), "content": given.get("content")}
    if message["role"] == "tool":
        call_id = given.get("tool_call_id", given.get("id"))
        return None if given.get("requestor") == "user" else message | {"tool_call_id": call_id}
    if not given.get("tool_calls"):
        return message
    return None if message["role"] == "user" else message | {"tool_calls": as_calls(given["tool_calls"])}
