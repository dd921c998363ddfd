"""Counts of what a chat template omits from records, and of what toolload changes so that it is not omitted."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from pydantic_core import to_json

from ..errors import UserError, located
from ..trajectories.record import Function, Message, Trajectory
from . import probes
from .format import ChatFormat, get_template_kwargs
from .showing import extract_reasoning

_OMITTED = "is left out by the chat template"
_NOT_ON_SERVERS = "; a server does not do this, so its client should"
_DESCRIPTIONS = {
    "system": f"the text of a system message {_OMITTED}",
    "user": f"the text of a user message {_OMITTED}",
    "tool": f"a tool result {_OMITTED}",
    "name": f"the `name` of a message's author {_OMITTED}",
    "reply": f"the text of a reply {_OMITTED}",
    "text beside call": f"text beside a call {_OMITTED}, and is not trained",
    "reasoning": f"reasoning {_OMITTED}, and is not trained",
    "call": f"a call {_OMITTED}",
    "reasoning only": "a reply has reasoning but no text or call, and is not trained",
    "consecutive replies": "an assistant message follows another, and is rendered as a new turn after a stop token",
    "parallel calls": "parallel calls are split into turns, since the chat template allows one call a turn",
    "moved system": f"a system message that the chat template cannot show is merged into another turn{_NOT_ON_SERVERS}",
    "restored schema": f"a parameter's schema {_OMITTED}, so it is appended to the tool's description{_NOT_ON_SERVERS}",
    "schema keyword": f"a keyword of a tool's schema {_OMITTED}",
    "template kwargs": "a key of `chat_template_kwargs` is ignored, since the chat template has no such variable",
    "stop token": "a reply holds a stop token's text, which is trained as plain text or, at the reply's end, removed",
    "special token": "a message holds a special token's text, which is encoded as that token, as a server encodes it",
    "reasoning tag": "a reply holds <think> or </think> outside an opening block, where the chat template may cut it",
}
_REPLY_KINDS = {"reply", "text beside call", "reasoning", "reasoning only", "parallel calls", "stop token"}
_REASONING_TAG = re.compile("</?think>")


class Omission(NamedTuple):
    kind: str
    occurrence_count: int
    record_count: int
    first_record_id: str
    first_detail: str

    def describe(self) -> str:
        detail = f": {self.first_detail}" if self.first_detail else ""
        counts = f"occurrences: {self.occurrence_count:,}; records: {self.record_count:,}"
        return f"{_DESCRIPTIONS[self.kind]} ({counts}; first in {self.first_record_id!r}{detail})"


class _MessageShape(NamedTuple):
    """The properties of a message that a template branches on."""

    role: str
    has_text: bool
    has_name: bool
    has_reasoning: bool
    call_count: int


def count_omissions(records: Sequence[Trajectory], chat: ChatFormat, is_trained: bool = True) -> list[Omission]:
    """Check every record. With `is_trained=False`, as for a suite, skip the kinds that concern only trained replies."""
    special_tokens = [token.content for token in chat.tokenizer.added_tokens_decoder.values() if token.special]
    special_pattern = re.compile("|".join(map(re.escape, special_tokens)) or "(?!)")
    probe_turn = cache(_probe_turn)
    totals: dict[str, Omission] = {}
    for record in records:
        with located(f"record {record.id}"):
            record_chat = chat.configure_for(record)
        findings = [*_check_settings(record, record_chat), *_check_messages(record, record_chat, special_pattern)]
        for turn in _split_turns(record.messages, record_chat):
            findings += [(kind, "") for kind in probe_turn(record_chat, *turn)]
        first_details = dict(reversed(findings))
        for kind, count in Counter(kind for kind, _ in findings).items():
            total = totals.get(kind, Omission(kind, 0, 0, record.id, first_details[kind]))
            totals[kind] = total._replace(
                occurrence_count=total.occurrence_count + count, record_count=total.record_count + 1
            )
    return [total for kind, total in totals.items() if is_trained or kind not in _REPLY_KINDS]


def _check_settings(record: Trajectory, chat: ChatFormat) -> Iterator[tuple[str, str]]:
    """Yield (kind, detail) for the record's template arguments and tool schemas."""
    for key in get_template_kwargs(record):
        if key not in chat.template_kwargs:
            yield "template kwargs", repr(key)
    for audit in map(chat.schema_auditor.audit_tool, record.tools) if chat.schema_auditor else ():
        tool_name = audit.tool["function"]["name"]
        for name in audit.restored_names:
            yield "restored schema", f"{name!r} of {tool_name!r}"
        for path in audit.omitted_paths:
            yield "schema keyword", f"{'.'.join(map(str, path))!r} of {tool_name!r}"


def _check_messages(
    record: Trajectory, chat: ChatFormat, special_pattern: re.Pattern[str]
) -> Iterator[tuple[str, str]]:
    """Yield (kind, detail) for the findings that depend on a message's text or index."""
    for index, message in enumerate(record.messages):
        is_reply = message.role == "assistant"
        for token in dict.fromkeys(special_pattern.findall(to_json(message).decode() if is_reply else message.content)):
            yield "stop token" if is_reply and token in chat.showing.stop_texts else "special token", repr(token)
        if message.role == "system" and index and chat.showing.merges_system_messages:
            yield "moved system", ""
        if is_reply:
            reasoning, text = extract_reasoning(message)
            if reasoning and not (message.content or message.tool_calls):
                yield "reasoning only", ""
            if chat.showing.has_reasoning_channel and _REASONING_TAG.search(text):
                yield "reasoning tag", ""
            if index and record.messages[index - 1].role == "assistant":
                yield "consecutive replies", ""
            if chat.showing.one_call_a_turn and len(message.calls) > 1:
                yield "parallel calls", ""


def _split_turns(
    messages: Sequence[Message], chat: ChatFormat
) -> Iterator[tuple[int | None, tuple[_MessageShape, ...]]]:
    """For each reply, yield the previous reply's call count (None for the first) and the shapes after that reply."""
    previous_call_count: int | None = None
    shapes: list[_MessageShape] = []
    for message in messages:
        reasoning, text = "", message.content
        if message.role == "assistant":
            reasoning, text = extract_reasoning(message, chat.showing.splits_inline_reasoning)
        has_name = bool(message.name) and message.role != "tool"
        shapes.append(_MessageShape(message.role, bool(text), has_name, bool(reasoning), len(message.tool_calls or ())))
        if message.role == "assistant":
            yield previous_call_count, tuple(shapes)
            previous_call_count, shapes = shapes[-1].call_count, []


def _probe_turn(chat: ChatFormat, previous_call_count: int | None, shapes: tuple[_MessageShape, ...]) -> list[str]:
    """Render a turn of these shapes with a unique marker in each part, and return the kinds of the missing markers."""
    kinds_by_marker: dict[str, str] = {}

    def create_marker(kind: str) -> str:
        marker = f"MARKER{len(kinds_by_marker)}X"
        kinds_by_marker[marker] = kind
        return marker

    messages: list[Message] = []
    if previous_call_count is not None:
        call_count = max(previous_call_count, sum(shape.role == "tool" for shape in shapes))
        messages += [probes.REQUEST, Message.calling(*[probes.CALL] * call_count) if call_count else probes.ANSWER]
    for shape in shapes:
        text_kind = shape.role if shape.role != "assistant" else "text beside call" if shape.call_count else "reply"
        calls = [
            Function(name=probes.CALL.name, arguments={"probe_place": create_marker("call")})
            for _ in range(shape.call_count)
        ]
        fields = {
            "role": shape.role,
            "content": create_marker(text_kind) if shape.has_text else "",
            "name": create_marker("name") if shape.has_name else None,
            "reasoning_content": create_marker("reasoning") if shape.has_reasoning else None,
            "tool_calls": [{"function": call} for call in calls],
        }
        messages.append(Message.model_validate(fields))
    arranged = chat.as_shown(messages)
    # Split parallel calls end at several indices, and a template prints reasoning only in the last reply.
    reply_ends = [index + 1 for index, message in enumerate(arranged) if message.role == "assistant"]
    try:
        text = "".join(chat.render(arranged[:end], probes.TOOLS) for end in reply_ends)
    except UserError:  # tokenising reports a conversation that the template refuses
        return []
    return [kind for marker, kind in kinds_by_marker.items() if marker not in text]
