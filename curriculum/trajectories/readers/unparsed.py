"""Detecting calls, results and replies in a syntax or field that no reader parses, which would be trained as prose."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from ...text import clipped
from ..record import Message, Trajectory
from .calls import split_reasoning
from .replies import is_reasoning_key

# Every alternative starts with a literal and checks its anchor by lookbehind, so `re` skips to those characters.
_CALL_MARKUP = re.compile(
    r"<(?!tool_call>)(?:\w{1,20}:)?(?i:(?:tool|function)[_-]?(?:calls?|use))[\s>]"
    r"|<function[= ]|<invoke name=|<use_mcp_tool>|<start_function_call>|\[TOOL_(?:CALLS|REQUEST)\]"
    r"|<[|\uff5c](?:tool[_\u2581]calls?|python_tag|action_start|START_ACTION)|t(?<!\wt)o=functions\.|\u273fFUNCTION\u273f"
    r"|`(?<=^`)``(?:tool_code|tool_call)|A(?<=^A)ction: [^\n]{1,200}\n+Action Input:",
    re.MULTILINE,
)
_RESULT_TAG = r"<\|?(?i:(?:tool|function)[_-]?(?:response|result|output)s?|observation)[|\s>]|\[TOOL_RESULTS?\]"
_RESULT_MARKUP = re.compile(_RESULT_TAG)
_RESULT_OPENING = re.compile(
    rf"\s*(?:{_RESULT_TAG}|OBSERVATION:|EXECUTION RESULT of|(?i:(?:tool|function) (?:response|result|output)):)"
)
# A call as code at the start of a reply, as an XML element, or as JSON. Each group captures the tool's name.
_NAMED_CALL = re.compile(
    r"""\A\s*+([\w.-]++)\((?:\w++=|\{|\))"""
    r"""|^<([\w.-]++)>\s*+[<{]"""
    r"""|["'](?:name|tool|tool_name|function|action)["']\s*+:\s*+["']([\w.-]++)["']\s*+,\s*+"""
    r"""["'](?:arguments|args|parameters|params|input|tool_input|action_input)["']\s*+:(?!\s*+\{\s*+["']type["'])""",
    re.MULTILINE,
)
_STRUCTURE = re.compile(r"""[>"']\s*+[<{:]""")
"""Occurs in every match of `_NAMED_CALL` that is not at the start, and is several times faster to search for."""
_INLINE_CODE = re.compile(r"(?<!`)`[^`\n]++`")

_CALL_KEY = re.compile(r"(?:tool|function|func)[_-]?(?:call|invocation|use|request)s?$", re.IGNORECASE)
_RESULT_KEY = re.compile(r"(?:tool|function)[_-]?(?:call[_-]?)?(?:result|response|output)s?$", re.IGNORECASE)
_ARGUMENT_KEYS = frozenset({"arguments", "args", "input", "kwargs"})
_NAME_KEYS = frozenset({"name", "tool", "tool_name", "toolName", "function_name"})
_CONTENT_KEYS = (
    "parts",
    "text",
    "value",
    "message",
    "body",
    "contents",
    "content_blocks",
    "output",
    "result",
    "response",
)
_CALL_RESULT_KEYS = ("result", "output", "response")
_REPLY_KEYS = ("response", "responses", "completion", "output", "outputs", "choices", "chosen", "reply")

_CALL_ADVICE = "convert it to `tool_calls` on an assistant message"
_RESULT_ADVICE = "convert it to a message with the role `tool`"


def find_call_markup(text: str) -> str | None:
    """Return the first call marker that is outside the reasoning and outside inline code."""
    return _search_visible_text(_CALL_MARKUP, text)


def _search_visible_text(pattern: re.Pattern[str], text: str) -> str | None:
    match = pattern.search(text) and pattern.search(_INLINE_CODE.sub("", split_reasoning(text)[1]))
    return match[0].strip() if match else None


def find_unparsed_text(trajectory: Trajectory) -> Iterator[str]:
    """Yield a description of each call or result that is still text."""
    tool_names, previous_role = trajectory.parameters.keys(), None
    for index, message in enumerate(trajectory.messages):
        text = message.content
        if message.role == "assistant" and text and not message.reply_error:
            if marker := find_call_markup(text) or (not message.tool_calls and find_named_call(text, tool_names)):
                yield f"messages.{index} has a call in an unsupported text syntax ({_quote(marker)}); {_CALL_ADVICE}"
            if marker := _search_visible_text(_RESULT_MARKUP, text):
                yield f"messages.{index} has a tool result inside the reply ({_quote(marker)}); {_RESULT_ADVICE}"
        elif (
            message.role == "user" and previous_role in ("assistant", "tool") and (match := _RESULT_OPENING.match(text))
        ):
            yield f"messages.{index} is a user message that holds a tool result ({_quote(match[0])}); {_RESULT_ADVICE}"
        previous_role = message.role


def find_named_call(text: str, tool_names: Collection[str]) -> str | None:
    """Return the start of the first call to one of `tool_names` that is written as code, JSON or XML."""
    if not tool_names or not (_NAMED_CALL.match(text) or (_STRUCTURE.search(text) and _NAMED_CALL.search(text))):
        return None
    matches = _NAMED_CALL.finditer(_INLINE_CODE.sub("", split_reasoning(text)[1]))
    return next((match[0] for match in matches if (match[1] or match[2] or match[3]) in tool_names), None)


def _quote(text: str) -> str:
    return repr(clipped(" ".join(text.split()), 40))


def find_unparsed_fields(trajectory: Trajectory) -> Iterator[str]:
    """Yield a description of each unknown field that holds a call, result or reply which the messages lack."""
    messages, fields = trajectory.messages, trajectory.model_extra or {}
    has_results = any(message.role == "tool" for message in messages)
    for index, message in enumerate(messages):
        if message.model_extra or not has_results:
            yield from (f"messages.{index}: {cause}" for cause in _find_in_message(message, has_results))
    for key, value in fields.items():
        if key in _REPLY_KEYS and _has_content(value) and messages[-1].role != "assistant":
            yield f"`{key}` holds a reply outside the conversation; append it to `messages` as an assistant message"
        elif _CALL_KEY.fullmatch(key) and value and isinstance(value, dict | list) and not trajectory.calls:
            yield f"`{key}` holds a call outside the conversation; {_CALL_ADVICE}"


def _find_in_message(message: Message, has_results: bool) -> Iterator[str]:
    for key, value in (message.model_extra or {}).items():
        if not _has_content(value) or is_reasoning_key(key):
            continue
        if key in _CONTENT_KEYS and not message.content and not message.tool_calls:
            yield f"its content is under `{key}`, which is not read; convert it to `content` and `tool_calls`"
        elif message.role == "assistant" and not message.tool_calls and _contains_match(_CALL_KEY, key, value):
            yield f"`{_quote(key)[1:-1]}` holds a call that is not read; {_CALL_ADVICE}"
        elif message.role != "tool" and not has_results and _contains_match(_RESULT_KEY, key, value):
            yield f"`{_quote(key)[1:-1]}` holds a tool result that is not read; {_RESULT_ADVICE}"
    for call in () if has_results else message.tool_calls or ():
        fields = (call.model_extra or {}) | (call.function.model_extra or {})
        if key := next((key for key in _CALL_RESULT_KEYS if fields.get(key) is not None), None):
            yield f"a call holds its result under `{key}`, which is not read; {_RESULT_ADVICE}"


def _has_content(value: Any) -> bool:
    return isinstance(value, str | list | dict) and value not in ("", "[]", "null", [], {})


def _contains_match(pattern: re.Pattern[str], key: str, value: Any) -> bool:
    """Return whether a key or `type` at any depth matches `pattern`. A call is also recognized by its shape."""
    if pattern.search(value if key == "type" and isinstance(value, str) else key) and _has_content(value):
        return True
    if isinstance(value, list):
        return any(_contains_match(pattern, "", item) for item in value)
    if not isinstance(value, dict):
        return False
    if pattern is _CALL_KEY and not _NAME_KEYS.isdisjoint(value) and not _ARGUMENT_KEYS.isdisjoint(value):
        return True
    return any(_contains_match(pattern, name, item) for name, item in value.items())
