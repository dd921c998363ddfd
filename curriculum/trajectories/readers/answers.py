"""Tool results that arrive between tags, inside an envelope, or several to a message."""

import re
from contextlib import suppress
from typing import Any

from ...errors import UserError
from ...storage import Json
from ...text import as_text
from .limits import decode
from .literals import Cursor

_OPENING, _CLOSING = "<tool_response>", "</tool_response>"
_BETWEEN = re.compile(rf"{_CLOSING}\s*+{_OPENING}")
_PAYLOADS = ("content", "results", "result", "response", "output")


def is_tagged(message: Json) -> bool:
    return isinstance(text := message.get("content"), str) and text.lstrip().startswith(_OPENING)


def untagged(message: Json) -> list[Json]:
    """A result for each pair of tags. Text after the last is the user's."""
    text = message["content"].lstrip().removeprefix(_OPENING)
    inside, closing, after = text.rpartition(_CLOSING)
    parts = [part.removeprefix("\n").removesuffix("\n") for part in _BETWEEN.split(inside if closing else text)]
    kept = message if len(parts) == 1 and message["role"] == "tool" else {"role": "tool"}
    request = [{"role": "user", "content": after.strip()}] if closing and after.strip() else []
    return [kept | {"content": part} for part in parts] + request


def unpacked(results: list[Json], calls: list[Json]) -> list[Json]:
    """The results that follow a message's calls, one to a call and with nothing around them."""
    names = [call["function"].get("name") for call in calls if isinstance(call.get("function"), dict)]
    if len(results) == 1 and not results[0].get("tool_call_id") and isinstance(items := _held(results[0]), list):
        if items and all(_opened(item, names) for item in items):
            return [_opened(item, names) or {} for item in items]
        if len(items) == len(calls) > 1:
            return [{"role": "tool", "content": as_text(item)} for item in items]
    return [result | (_opened(_held(result), names) or {}) for result in results]


def _held(result: Json) -> Any:
    content = result.get("content")
    if not isinstance(content, str):
        return content
    cursor = Cursor(content)
    if cursor.peek() != "[" and not (cursor.peek() == "{" and "name" in content):
        return None
    with suppress(UserError):
        return decode(content)
    try:
        value = cursor.value()
    except UserError:
        return None
    return None if cursor.peek() else value


def _opened(envelope: Any, names: list[Any]) -> Json | None:
    """An envelope has the name of a called tool, one payload, and at most an id."""
    if not isinstance(envelope, dict) or "name" not in envelope or envelope["name"] not in names:
        return None
    others = [key for key in envelope if key not in ("name", "tool_call_id")]
    if len(others) != 1 or others[0] not in _PAYLOADS:
        return None
    labels = {key: value for key, value in envelope.items() if key != others[0]}
    return {"role": "tool", "content": as_text(envelope[others[0]]), **labels}
