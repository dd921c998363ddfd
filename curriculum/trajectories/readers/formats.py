"""A record in any supported format, as a row in the transformers chat format.

Real data sets mix their conventions, such as ShareGPT's roles with Hermes tags, so no format is picked. The shape of
the record, of its messages, of its tools and of the calls in its text are each recognised apart.
"""

from contextlib import suppress
from itertools import groupby
from typing import Any

from ...errors import UserError, located
from ...storage import Json
from .answers import is_tagged, unpacked, untagged
from .calls import CALL_TAG, as_calls, split_calls, split_reasoning
from .limits import MAX_MESSAGES, check_count, decode
from .listings import take_listing
from .malformed import failed_reply, kept_if_malformed, without_answers_to_malformed
from .masks import convert_mask_flags
from .schemas import as_tools
from .tau2 import from_tau2, is_tau2_log
from .turns import as_messages, is_native, reasoning_field

_CONVERSATION_KEYS = ("messages", "conversations", "conversation", "traj")
RECORD_KEYS = (*_CONVERSATION_KEYS, "query", "prompt")


def is_record(row: Any) -> bool:
    return isinstance(row, dict) and any(key in row for key in RECORD_KEYS)


def as_chat(row: Json, header: Json | None, supplied: list[Json], keep_malformed: bool = False) -> Json:
    """OpenAI's and transformers' rows are left to `Trajectory`.

    `header` is what the file says for all its records, and `supplied` are the tools that a record with none will get.
    """
    is_ours = row.pop("format_version", None) is not None
    if ("reward_info" in row or is_tau2_log(header)) and not is_ours:
        row = from_tau2(row, header or {})
    is_foreign = not isinstance(row.get("messages"), list)
    messages = _take_conversation(row) if is_foreign else row["messages"]
    check_count(len(messages), MAX_MESSAGES, "messages")
    if not all(isinstance(message, dict) for message in messages):
        raise UserError("each message must be an object with a role and content")
    convert_mask_flags(row, messages, is_strict=not is_ours)
    if keep_malformed:
        messages = [kept_if_malformed(message) for message in messages]
    if not all(map(is_native, messages)):
        messages, is_foreign = as_messages(messages), True
    row["messages"] = messages
    if is_ours and not is_foreign:
        return row  # in a rollout, text that looks like a call was not one
    if row.get("system") and not any(message["role"] in ("system", "developer") for message in messages):
        messages[:0] = as_messages([{"role": "system", "content": row.pop("system")}])

    if header and header.get("tools") and not row.get("tools") and not row.get("functions"):
        row["tools"] = header["tools"]
    given = row.get("tools") or row.get("functions")
    tools = [] if given else take_listing(messages)
    has_text_calls = _read_text_calls(messages, tools or given or supplied, keep_malformed)
    if keep_malformed:
        row["messages"] = messages = without_answers_to_malformed(messages)
    has_tagged_results = any(message["role"] == "user" and is_tagged(message) for message in messages)
    if is_foreign or tools or has_text_calls or has_tagged_results:
        tools = tools or _listed_or(given, messages)
        row["messages"] = _with_plain_results(_with_reasoning_apart(messages))
    elif given and _has_foreign_tools(given):
        tools = as_tools(given)
    else:
        return row
    row.pop("functions", None)
    return row | {"tools": tools}


def _take_conversation(row: Json) -> list[Any]:
    for key in _CONVERSATION_KEYS:
        if row.get(key) is not None:
            with located(key):
                messages = decode(given) if isinstance(given := row.pop(key), str) else given
                if not isinstance(messages, list):
                    raise UserError("expected a list of messages")
            return messages
    if "query" in row and row.get("answers") is not None:
        with located("answers"):
            calls = as_calls(row.pop("answers"))
        return [{"role": "user", "content": row.pop("query")}, {"role": "assistant", "tool_calls": calls}]
    if isinstance(row.get("prompt"), list) and isinstance(row.get("completion"), list):
        # As in TRL, only the completion is trained on.
        context = [
            turn | {"weight": 0} if isinstance(turn, dict) and turn.get("role") == "assistant" else turn
            for turn in row.pop("prompt")
        ]
        return context + row.pop("completion")
    raise UserError(f"no 'messages', 'conversations', 'traj', or 'query' with 'answers' among {list(row)[:8]}")


def _has_foreign_tools(tools: Any) -> bool:
    if isinstance(tools, str):
        try:
            tools = decode(tools)
        except UserError:
            return True
    return not isinstance(tools, list) or not all(map(_is_openai_tool, tools))


def _is_openai_tool(tool: Any) -> bool:
    function = tool.get("function", tool) if isinstance(tool, dict) else None
    if not isinstance(function, dict) or "input_schema" in function or "inputSchema" in function:
        return False
    return "name" in function and not isinstance(function.get("parameters"), str)


def _read_text_calls(messages: list[Json], tools: Any, keep_malformed: bool) -> bool:
    """Move calls out of the replies' text, and say whether there were any."""
    offered, found = None, False
    # Where calls have a field of their own, a reply in brackets is only a reply.
    only_tagged = any(message.get("tool_calls") or message.get("function_call") for message in messages)
    for at, message in enumerate(messages):
        text = message.get("content")
        if message["role"] != "assistant" or not isinstance(text, str) or message.get("reply_error"):
            continue
        reasoning, text = split_reasoning(text)
        may_call = CALL_TAG in text or (not only_tagged and text.lstrip().startswith(("[", "{")))
        if not may_call or message.get("tool_calls") or message.get("function_call"):
            continue
        if offered is None:
            offered = {tool["function"]["name"] for tool in _listed_or(tools, [dict(held) for held in messages])}
        following = messages[at + 1] if at + 1 < len(messages) else {}
        try:
            with located(f"messages.{at}"):
                text, calls = split_calls(text, offered, following.get("role") == "tool" or is_tagged(following))
        except UserError:
            if not keep_malformed:
                raise
            messages[at], found = failed_reply(message["content"]), True
            continue
        if calls:
            message |= {"content": text, "tool_calls": calls} | reasoning_field(reasoning)
            messages[at] = kept_if_malformed(message) if keep_malformed else message
            found = True
    return found


def _listed_or(tools: Any, messages: list[Json]) -> list[Json]:
    """A listing in the text is what the model saw, so it overrules a column, if it can be read."""
    with suppress(UserError):
        if listed := take_listing(messages):
            return listed
    return as_tools(tools)


def _with_reasoning_apart(messages: list[Json]) -> list[Json]:
    for message in messages:
        if message["role"] == "assistant" and isinstance(text := message.get("content"), str):
            reasoning, rest = split_reasoning(text)
            if rest != text and not message.get("reasoning_content"):
                message |= {"content": rest} | reasoning_field(reasoning)
    return messages


def _with_plain_results(given: list[Json]) -> list[Json]:
    parts: list[Json] = []
    for message in given:
        previous = parts[-1] if parts else {}
        follows_call = previous.get("tool_calls") or previous.get("function_call") or previous.get("role") == "tool"
        is_result = follows_call and message["role"] in ("user", "tool") and is_tagged(message)
        parts += untagged(message) if is_result else [message]
    check_count(len(parts), MAX_MESSAGES, "messages")
    messages: list[Json] = []
    for are_results, run in groupby(parts, key=lambda message: message["role"] == "tool"):
        calls = messages[-1].get("tool_calls") if are_results and messages else None
        are_calls = isinstance(calls, list) and all(isinstance(call, dict) for call in calls)
        together = list(run)
        messages += unpacked(together, calls) if calls and are_calls else together
    return messages
