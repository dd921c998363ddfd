"""How messages must be arranged for one chat template."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from ..storage import Json
from ..trajectories.readers.calls import split_reasoning
from ..trajectories.record import Message, ToolCall, pair_results

REASONING_FIELDS = ("reasoning_content", "thinking", "reasoning")


@dataclass
class Showing:
    one_call_a_turn: bool = False
    numbers_calls: bool = False
    """The template finds a result's call by id, and takes two missing ids for the same one."""
    drops_reasoning: bool = False
    """The template's prompt leaves the model no room to reason."""
    text_joins_reasoning: bool = False
    """The template takes text or reasoning beside a call, but not both."""
    drops_text_beside_calls: bool = False
    """The template would end the turn at that text, and then prompt for no reply."""
    fills_tools: bool = False
    """The template fails on a tool that has no description or no parameters."""
    has_reasoning_channel: bool = False
    """The template prints a reasoning field."""
    merges_system_messages: bool = False
    """The template omits or refuses a system message at any index but 0."""
    stop_texts: tuple[str, ...] = ()

    @property
    def splits_inline_reasoning(self) -> bool:
        """A template with no notion of reasoning keeps a <think> block as the reply's text."""
        return self.has_reasoning_channel or self.drops_reasoning

    def menu(self, tools: list[Json]) -> list[Json]:
        return [tool | {"function": _filled(tool["function"])} for tool in tools] if self.fills_tools else tools

    def arranged(self, messages: Sequence[Message]) -> list[Message]:
        if self.merges_system_messages:
            messages = _merge_system_messages(messages)
        return _one_call_each(messages) if self.one_call_a_turn else _results_in_call_order(messages)

    def for_template(self, arranged: Sequence[Message]) -> list[Json]:
        conversation = [self._plain(message) for message in arranged]
        if self.numbers_calls:
            for number, call in enumerate(call for message in conversation for call in message.get("tool_calls", ())):
                call["id"] = str(number)
            for at, number in pair_results(arranged).items():
                conversation[at]["tool_call_id"] = str(number)
        return conversation

    def _plain(self, message: Message) -> Json:
        plain = message.model_dump(exclude_none=True, exclude={"weight", "reply_error"})
        if message.role != "assistant":
            return plain
        for field in REASONING_FIELDS:
            plain.pop(field, None)
        reasoning, text = extract_reasoning(message, self.splits_inline_reasoning)
        for stop_text in self.stop_texts:  # logs of raw completions end in one, and the template adds its own
            if text.rstrip().endswith(stop_text):
                text = text.rstrip().removesuffix(stop_text)
        plain["content"] = "" if self.drops_text_beside_calls and message.tool_calls else text
        if self.drops_reasoning or not reasoning:
            return plain
        if self.text_joins_reasoning and message.calls and plain["content"]:
            reasoning, plain["content"] = f"{reasoning}\n\n{text}", ""
        # Each family of templates reads one of the names.
        return plain | dict.fromkeys(REASONING_FIELDS, reasoning)


def extract_reasoning(reply: Message, splits_inline: bool = True) -> tuple[str, str]:
    """Return (reasoning, visible text). With `splits_inline`, an opening <think> block counts as reasoning."""
    inline, text = split_reasoning(reply.content) if splits_inline else ("", reply.content)
    values = map((reply.model_extra or {}).get, REASONING_FIELDS)
    explicit = next((value for value in values if isinstance(value, str) and value.strip()), "")
    return (explicit if inline in explicit else f"{explicit}\n\n{inline}".lstrip()), text


def _merge_system_messages(messages: Sequence[Message]) -> list[Message]:
    """Join the opening system messages, and turn later ones into user text at the same index.

    Moving a later one to the start would show it to replies that were written before it.
    """
    merged: list[Message] = []
    follows_system = False
    for message in messages:
        is_system = message.role == "system"
        if is_system and merged and merged[-1].role != "system":
            message = message.model_copy(update={"role": "user"})
        if merged and merged[-1].role == message.role and (is_system or follows_system):
            merged[-1] = merged[-1].model_copy(update={"content": f"{merged[-1].content}\n\n{message.content}"})
        else:
            merged.append(message)
        follows_system = is_system
    return merged


def _filled(schema: Json) -> Json:
    parameters = schema.get("parameters") or {"type": "object"}
    described = schema | {"description": schema.get("description") or ""}
    return described | {"parameters": parameters | {"properties": parameters.get("properties") or {}}}


def _results_in_call_order(messages: Sequence[Message]) -> list[Message]:
    answered = pair_results(messages)
    runs = groupby(range(len(messages)), key=answered.__contains__)
    return [messages[at] for _, run in runs for at in sorted(run, key=lambda at: answered.get(at, 0))]


def _one_call_each(messages: Sequence[Message]) -> list[Message]:
    results = {call: messages[at] for at, call in pair_results(messages).items()}
    shown: list[Message] = []
    number = 0
    for message in messages:
        calls: list[ToolCall] = message.tool_calls or []
        if not calls and message.role != "tool":
            shown.append(message)
        for at, call in enumerate(calls):
            said_once = {"content": "", **dict.fromkeys(REASONING_FIELDS)} if at else {}
            shown.append(message.model_copy(update={"tool_calls": [call], **said_once}) if calls[1:] else message)
            if number in results:
                shown.append(results[number])
            number += 1
    return shown
