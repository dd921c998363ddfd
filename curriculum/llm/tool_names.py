"""Aliases for tool names that OpenAI's API refuses, such as `math.factorial`."""

import re

from ..storage import Json, digest

MAX_NAME_LENGTH = 64
_INVALID_CHARACTER = re.compile(r"[^a-zA-Z0-9_-]")


def create_aliases(body: Json) -> dict[str, str]:
    """Map each invalid name in the request to a unique valid one."""
    tools = [tool["function"]["name"] for tool in body.get("tools", ())]
    calls = [call["function"]["name"] for message in body["messages"] for call in message.get("tool_calls", ())]
    aliases, used_names = {}, set(tools)
    for name in dict.fromkeys([*tools, *calls]):  # tools first, so that their aliases are the same in every request
        alias = _INVALID_CHARACTER.sub("_", name)[:MAX_NAME_LENGTH]
        if alias != name:
            suffix = f"_{digest(name)[:8]}" if alias in used_names else ""
            aliases[name] = alias[: MAX_NAME_LENGTH - len(suffix)] + suffix
            used_names.add(aliases[name])
    return aliases


def rename_in_request(body: Json, names: dict[str, str]) -> Json:
    messages = [rename_in_message(message, names) for message in body["messages"]]
    return _rename_functions(body, "tools", names) | {"messages": messages}


def rename_in_message(message: Json, names: dict[str, str]) -> Json:
    return _rename_functions(message, "tool_calls", names)


def _rename_functions(parent: Json, field: str, names: dict[str, str]) -> Json:
    """Entries of a malformed reply are left as they are."""

    def rename_entry(entry: Json) -> Json:
        try:
            return entry | {"function": entry["function"] | {"name": names[entry["function"]["name"]]}}
        except (KeyError, TypeError):
            return entry

    entries = parent.get(field)
    return parent | {field: list(map(rename_entry, entries))} if isinstance(entries, list) else parent
