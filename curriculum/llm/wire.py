"""Messages as the chat completions API spells them, in both directions."""

import json
from collections.abc import Sequence
from typing import Any

from ..storage import Json
from ..text import as_text
from ..trajectories.readers.unparsed import find_call_markup
from ..trajectories.record import Message, ToolCall, check_storable, pair_results
from .responses import Completion

# What some servers need back with the message that they sent: reasoning, and signatures over it.
_ECHOED = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
_REASONING_BLOCKS = "reasoning_blocks"
"""Holds the reasoning that a server such as Mistral's sends as blocks of `content`, and expects back there."""
_CALL_TAGS = ("<call>", "<tool_call>")
"""Readers parse these, so `find_call_markup` does not report them."""


def to_wire(messages: Sequence[Message]) -> list[Json]:
    """Every call gets an id of its own, and every result that of its call."""
    answers = pair_results(messages)
    ids: list[str] = []
    sent = []
    for at, message in enumerate(messages):
        row: Json = {"role": message.role, "content": message.content}
        if message.role == "assistant":
            row |= _echoed(message.model_extra or {})
            if blocks := (message.model_extra or {}).get(_REASONING_BLOCKS):
                row["content"] = blocks + [{"type": "text", "text": message.content}] * bool(message.content)
        for call in message.tool_calls or ():
            ids.append(call.id if call.id and call.id not in ids else f"call{len(ids):05d}")  # Mistral needs 9 letters
            function = {
                "name": call.function.name,
                "arguments": json.dumps(call.function.arguments, ensure_ascii=False),
            }
            row.setdefault("tool_calls", []).append(
                {"id": ids[-1], "type": "function", "function": function, **_echoed(call.model_extra or {})}
            )
        sent.append(row | {"tool_call_id": ids[answers[at]]} if at in answers else row)
    return sent


def from_wire(completion: Completion) -> Message:
    """As with a local model, a reply that is cut off or malformed keeps its raw text and makes no call."""
    sent, error = completion.message, completion.error
    if not error:
        try:
            check_storable(sent)
            kept = {name: sent[name] for name in ("content", "function_call", "refusal") if sent.get(name)}
            kept |= _split_reasoning_blocks(kept.get("content"))
            calls = [_call(call) for call in sent.get("tool_calls") or ()]
            reply = Message.model_validate({**kept, **_echoed(sent), "role": "assistant", "tool_calls": calls})
            # vLLM gives back as text what it cannot parse.
            if reply.calls or not has_call_markup(strip_reasoning(reply.content)):
                return reply
        except (ValueError, TypeError, AttributeError):
            pass
    return Message(role="assistant", content=_raw_text(sent), reply_error=error or "parse_error")


def has_call_markup(text: str) -> bool:
    return any(tag in text for tag in _CALL_TAGS) or find_call_markup(text) is not None


def strip_reasoning(text: str) -> str:
    """Return the text after the last `</think>`. The opening tag may be part of the prompt."""
    return text.rpartition("</think>")[2]


def _split_reasoning_blocks(content: Any) -> Json:
    if not isinstance(content, list):
        return {}
    blocks = [block for block in content if block.get("type") in ("thinking", "redacted_thinking", "reasoning")]
    return {"content": [block for block in content if block not in blocks], _REASONING_BLOCKS: blocks} if blocks else {}


def _echoed(fields: Json) -> Json:
    return {name: fields[name] for name in _ECHOED if fields.get(name)}


def _call(call: Json) -> ToolCall:
    function = {name: call.get("function", call).get(name) for name in ("name", "arguments")}
    return ToolCall.model_validate({"id": call.get("id"), "function": function, **_echoed(call)})


def _raw_text(sent: Json) -> str:
    calls = sent.get("tool_calls") or sent.get("function_call") or []
    parts = [as_text(sent.get("content") or ""), *map(_raw_call, calls if isinstance(calls, list) else [calls])]
    return "\n".join(filter(None, parts)).encode(errors="replace").decode()


def _raw_call(call: Any) -> str:
    """In the notation of toolload's tool template."""
    function = call.get("function", call) if isinstance(call, dict) else call
    if not isinstance(function, dict):
        return f"<call>{as_text(function)}</call>"
    return f"<call>{as_text(function.get('name') or '')} {as_text(function.get('arguments'))}</call>"
