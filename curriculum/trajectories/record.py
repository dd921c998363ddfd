"""The trajectory record: the transformers chat format, plus load and what a simulator needs.

Validation also accepts OpenAI's spellings of the same things. Fields that toolload does not know are kept.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from ..storage import Json, digest, encode_json, parse_json
from .verdict import Verdict, read_verdict

MAX_NESTING = 64
_sorted_json = json.JSONEncoder(sort_keys=True, ensure_ascii=False, check_circular=False).encode

ReplyError = Literal["parse_error", "token_limit", "context_overflow"]


def check_storable(value: Any, depth: int = 0) -> None:
    """Refuse JSON that would crash a later stage: endless nesting, or half of a surrogate pair."""
    if isinstance(value, str):
        if not value.isascii():
            value.encode()
    elif isinstance(value, dict | list):
        if depth > MAX_NESTING:
            raise ValueError(f"nested more than {MAX_NESTING} levels deep")
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            check_storable(item, depth + 1)


class OpenRecord(BaseModel):
    model_config = ConfigDict(extra="allow")

    def to_json(self) -> Json:
        # Nulls inside arguments, schemas and the user's own fields are data, and stay.
        return self.model_dump(exclude_none=True) | (self.model_extra or {})


class Function(OpenRecord):
    name: str = Field(min_length=1)
    arguments: Json = Field(default_factory=dict)

    @field_validator("arguments", mode="before")
    @classmethod
    def _decode_once(cls, arguments: Any) -> Any:
        if isinstance(arguments, str):
            arguments = parse_json(arguments) if arguments.strip() else None
        check_storable(arguments)
        return {} if arguments is None else arguments

    @model_validator(mode="after")
    def _arguments_are_not_misnamed(self) -> Self:
        if "arguments" not in self.model_fields_set and self.model_extra:
            raise ValueError(f"a call has {sorted(self.model_extra)} but no 'arguments'")
        return self

    @property
    def key(self) -> str:
        """Equal for calls that differ only in the order of their arguments."""
        return self.name + _sorted_json(self.arguments)


class ToolCall(OpenRecord):
    id: str | None = Field(default=None, coerce_numbers_to_str=True)
    type: Literal["function"] = "function"
    function: Function

    @model_validator(mode="before")
    @classmethod
    def _wrap_bare_call(cls, call: Any) -> Any:
        if isinstance(call, dict) and "function" not in call and "name" in call:
            return {"id": call.get("id"), "function": {k: v for k, v in call.items() if k not in ("id", "type")}}
        if isinstance(call, dict) and call.get("type", "") is None:  # as a stream's later chunks have it
            return call | {"type": "function"}
        return call


class Message(OpenRecord):
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = Field(default=None, coerce_numbers_to_str=True)
    name: str | None = None
    weight: Literal[0, 1] | None = None
    """OpenAI's switch: 0 keeps an assistant message as context but out of the loss."""
    trained_elsewhere: bool | None = None
    """True if `weight` is 0 only because another record trains this reply. In a task, its calls are still required."""
    reply_error: ReplyError | None = None
    """In a rollout, why this reply could not be used. `content` then holds the raw text."""

    @model_validator(mode="before")
    @classmethod
    def _accept_openai_spellings(cls, message: Any) -> Any:
        if not isinstance(message, dict):
            return message
        message = dict(message)
        role = message.get("role")
        if role in ("developer", "function"):
            role = message["role"] = "system" if role == "developer" else "tool"
        if (old_call := message.pop("function_call", None)) and not message.get("tool_calls"):
            message["tool_calls"] = [{"function": old_call}]
        if not message.get("tool_calls"):
            message["tool_calls"] = None
        elif role != "assistant":
            raise ValueError(f"only assistant messages can hold tool calls, not {role!r} ones")
        message["content"] = _as_text(message.get("content"), role == "tool") or message.get("refusal") or ""
        return message

    @property
    def calls(self) -> list[Function]:
        return [call.function for call in self.tool_calls] if self.tool_calls else []

    @classmethod
    def calling(cls, *calls: Function) -> Self:
        return cls(role="assistant", tool_calls=[ToolCall(function=call) for call in calls])

    @classmethod
    def answering(cls, call: Function, result: str, call_id: str | None = None) -> Self:
        return cls(role="tool", name=call.name, content=result, tool_call_id=call_id)


def _is_text_block(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") == "text" and isinstance(block.get("text"), str)


def _as_text(content: Any, is_result: bool) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(map(_is_text_block, content)) and (content or not is_result):
        return "\n".join(block["text"] for block in content)
    if is_result:
        return encode_json(content)
    raise ValueError("content must be text or a list of {'type': 'text', 'text': ...} blocks")


class Load(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    intrinsic: float = Field(ge=0)
    extraneous: float = Field(ge=0)
    total: float = Field(ge=0)


class Dependency(BaseModel):
    """A labelled edge. Nodes are named `turn:N` and `call:N`, each counted from 0."""

    model_config = ConfigDict(extra="forbid")

    source: str = Field(pattern=r"^(turn|call):\d+$")
    target: str = Field(pattern=r"^call:\d+$")
    kind: Literal["data", "execution"]
    argument: str | None = None


class Check(BaseModel):
    """What a call of a reference solution is for, beyond the state that it leaves."""

    model_config = ConfigDict(extra="forbid")

    call: int = Field(ge=0)
    finds: Any = None
    """A value that must be looked up before it is used. Without one, the call's result is what the user asked for."""


class Trajectory(OpenRecord):
    id: str = Field(coerce_numbers_to_str=True)
    messages: list[Message] = Field(min_length=1)
    tools: list[Json] = Field(default_factory=list)
    load: Load | None = None
    load_version: str | None = None
    load_hash: str | None = Field(default=None, exclude=True)
    """Hash of the load and the fields it was computed from. Not in `to_json`, which suite hashes digest."""
    domains: list[str] | None = None
    initial_state: Json | None = None
    dependencies: list[Dependency] | None = None
    checks: list[Check] | None = None

    @model_validator(mode="before")
    @classmethod
    def _accept_openai_functions(cls, row: Any) -> Any:
        if isinstance(row, dict) and not row.get("tools") and row.get("functions"):
            return {**{key: value for key, value in row.items() if key != "functions"}, "tools": row["functions"]}
        return row

    @field_validator("tools", mode="before")
    @classmethod
    def _wrap_schemas(cls, tools: Any) -> Any:
        if isinstance(tools, str):
            tools = parse_json(tools) if tools.strip() else None
        if not isinstance(tools, list):
            return [] if tools is None else tools
        return [_wrapped_schema(tool) for tool in tools]

    @model_validator(mode="after")
    def _results_have_calls(self) -> Self:
        pair_results(self.messages)
        return self

    def to_stored_json(self) -> Json:
        """Return the row to write to a trajectory file: `to_json` plus `load_hash`, sharing the largest fields."""
        shared = {name: value for name in ("tools", "initial_state") if (value := getattr(self, name))}
        # Empty placeholders retain the order of the keys.
        row = self.model_copy(update={name: type(value)() for name, value in shared.items()}).to_json() | shared
        return row | ({"load_hash": self.load_hash} if self.load and self.load_hash else {})

    @property
    def calls(self) -> list[Function]:
        return [call for message in self.messages for call in message.calls]

    @property
    def verdict(self) -> Verdict:
        """What the record's own fields, such as `reward` or `resolved`, say about the episode's success."""
        return read_verdict(self.model_extra or {})

    @property
    def failed(self) -> bool:
        return self.verdict.status == "failure"

    @property
    def requests(self) -> list[str]:
        return [message.content for message in self.messages if message.role == "user"]

    @property
    def preamble(self) -> list[Message]:
        """What comes before the first user turn."""
        first = next((at for at, message in enumerate(self.messages) if message.role == "user"), 0)
        return self.messages[:first]

    @property
    def turns(self) -> list[list[Message]]:
        """Each user message with everything that follows it, up to the next."""
        turns: list[list[Message]] = []
        for message in self.messages:
            if message.role == "user":
                turns.append([])
            if turns:
                turns[-1].append(message)
        return turns

    @property
    def parameters(self) -> dict[str, Json]:
        """The schema of each offered tool's arguments, by the tool's name."""
        return {tool["function"]["name"]: tool["function"].get("parameters") or {} for tool in self.tools}

    @property
    def visible(self) -> list[Any]:
        """What a model sees of it, without ids and other fields."""
        said = [(one.role, one.content, [(call.name, call.arguments) for call in one.calls]) for one in self.messages]
        return [said, self.tools]

    @property
    def menu(self) -> str:
        """Equal for trajectories whose prompts open alike."""
        return digest([self.tools, [message.content for message in self.preamble]])


def _wrapped_schema(tool: Any) -> Json:
    schema = tool.get("function", tool) if isinstance(tool, dict) else None
    if not isinstance(schema, dict) or not isinstance(schema.get("name"), str):
        raise ValueError("each tool must be a function schema with a name")
    if "input_schema" in schema or not isinstance(schema.get("parameters") or {}, dict):
        raise ValueError(f"tool {schema['name']!r} must give its arguments as a JSON Schema under 'parameters'")
    if "function" in tool:
        return tool
    return {"type": "function", "function": {key: value for key, value in schema.items() if key != "type"}}


def pair_results(messages: Sequence[Message]) -> dict[int, int]:
    """For each result's index in `messages`, the number of the call that it answers.

    Ids may repeat or be absent, so a result goes to the latest message with an unanswered call that fits,
    and to the first such call in it.
    """
    # Stacks of call numbers; the top is the first call of the latest message. Answered calls are popped lazily.
    by_id: defaultdict[str | None, list[int]] = defaultdict(list)
    by_name: defaultdict[str | None, list[int]] = defaultdict(list)
    all_calls: list[int] = []
    answered: set[int] = set()
    pairs: dict[int, int] = {}
    call_count = 0
    for index, message in enumerate(messages):
        if calls := message.tool_calls:
            number = call_count = call_count + len(calls)
            for call in reversed(calls):
                number -= 1
                by_id[call.id or ""].append(number)
                by_name[call.function.name].append(number)
                all_calls.append(number)
        if message.role == "tool":
            for stack in (by_id.get(message.tool_call_id or None), by_name.get(message.name), all_calls):
                while stack and stack[-1] in answered:
                    stack.pop()
                if stack:
                    pairs[index] = stack.pop()
                    answered.add(pairs[index])
                    break
            else:
                raise ValueError(f"messages.{index} is a tool result, but no call is waiting for one")
    return pairs
