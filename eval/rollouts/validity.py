"""What is wrong with the form of a reply's calls, whatever the task: their JSON, their tools and their schemas."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from ...curriculum.errors import UserError
from ...curriculum.llm.wire import has_call_markup, strip_reasoning
from ...curriculum.storage import Json
from ...curriculum.trajectories.conformance import schema_problem, unlisted_argument
from ...curriculum.trajectories.readers.literals import Cursor
from ...curriculum.trajectories.readers.schemas import as_parameters
from ...curriculum.trajectories.readers.unparsed import find_named_call
from ...curriculum.trajectories.record import Function, Message, ReplyError, Trajectory
from .values import are_equal

Invalid = Literal["parse_error", "invented_tool", "missing_argument", "stringified_object", "invalid_argument"]

_TYPES = {str: ("string",), int: ("integer", "number"), float: ("number",), bool: ("boolean",)}
_TYPES |= {list: ("array",), dict: ("object",), type(None): ("null",)}
_MOST_REFERENCES = 8
"""Followed in a row. A schema may refer to itself."""


class Fault(NamedTuple):
    kind: Invalid
    message: str
    call: int | None = None
    """Its number within the reply."""


def said(reply: Message) -> str:
    """The reply's text, without any reasoning before it."""
    return strip_reasoning(reply.content).strip()


def is_unreadable(reply: Message) -> bool:
    if reply.calls or reply.reply_error:
        return reply.reply_error == "parse_error"
    return has_call_markup(said(reply))


def may_be_a_call(reply: Message) -> bool:
    """Of a reply with an error. A long answer that was cut off is none; half a call or a thought may be."""
    text = said(reply)
    return reply.reply_error == "parse_error" or not text or "<think>" in text or has_call_markup(text)


def find_answer_error(
    reply: Message, reference: Message, task: Trajectory
) -> ReplyError | Literal["empty_reply"] | None:
    """Return why `reply` is no answer to a turn that needs no call. `reference` is the turn's last message."""
    if reply.reply_error:
        return reply.reply_error
    text = said(reply)
    if has_call_markup(text) or find_named_call(text.removeprefix("["), task.parameters):
        return "parse_error"
    is_empty = not text or text.startswith("<think>")
    expects_text = reference.role == "assistant" and bool(said(reference))
    return "empty_reply" if is_empty and expects_text else None


def faults_of(reply: Message, task: Trajectory) -> list[Fault]:
    """The reference's own calls have none: a few of BFCL's, and of users' logs, break their schemas."""
    if is_unreadable(reply):
        return [Fault("parse_error", "it is not valid JSON")]
    schemas, reference_calls = task.parameters, task.calls
    return [
        Fault(kind, message, number)
        for number, call in enumerate(reply.calls)
        if not any(call.name == other.name and are_equal(call.arguments, other.arguments) for other in reference_calls)
        for kind, message in _faults_of_call(call, schemas)
    ]


def _faults_of_call(call: Function, schemas: dict[str, Json]) -> list[tuple[Invalid, str]]:
    if call.name not in schemas:
        return [("invented_tool", f"there is no tool named {call.name}")]
    parameters, found = schemas[call.name], []
    if problem := schema_problem(call.arguments, parameters):
        root = as_parameters(parameters)
        found = list(_named_faults(call.arguments, root, root, "")) or [("invalid_argument", problem)]
    if extra := unlisted_argument(call.arguments, parameters):
        found.append(("invalid_argument", f"{extra} is not an argument of {call.name}"))
    return found


def _named_faults(value: Any, schema: Any, root: Json, path: str) -> Iterator[tuple[Invalid, str]]:
    option = option_for(value, schema, root)
    if option is None:
        if isinstance(inner := decoded(value), dict | list) and option_for(inner, schema, root) is not None:
            yield "stringified_object", f"{path} must be an {_TYPES[type(inner)][0]}, not a string that holds one"
    elif isinstance(value, dict):
        prefix, required = path and f"{path}.", option.get("required")
        for name in required if isinstance(required, list) else ():
            if name not in value:
                yield "missing_argument", f"{prefix}{name} is required"
        for name, item in value.items():
            yield from _named_faults(item, property_of(option, name), root, prefix + name)
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from _named_faults(item, option.get("items"), root, f"{path}[{at}]")


def cast_integers(call: Function, parameters: Json) -> Function:
    """Return the call with each whole float as an int, except where `parameters` declares the type `number`."""

    def cast_value(value: Any, schema: Any, root: Json) -> Any:
        option = option_for(value, schema, root) or {}
        if isinstance(value, dict):
            return {name: cast_value(item, property_of(option, name), root) for name, item in value.items()}
        if isinstance(value, list):
            return [cast_value(item, option.get("items"), root) for item in value]
        return int(value) if _has_whole_float(value) and option.get("type") != "number" else value

    if not _has_whole_float(call.arguments):
        return call
    schema = as_parameters(parameters)
    return Function(name=call.name, arguments=cast_value(call.arguments, schema, schema))


def _has_whole_float(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_whole_float, value.values() if isinstance(value, dict) else value))
    return isinstance(value, float) and value.is_integer()


def property_of(schema: Json, name: str) -> Any:
    listed = schema.get("properties")
    return listed[name] if isinstance(listed, dict) and name in listed else schema.get("additionalProperties")


def options_of(schema: Any, root: Json, references: int = 0) -> list[Json]:
    """The schema's alternatives, with references within it followed. What cannot be understood allows anything."""
    if not isinstance(schema, dict) or references > _MOST_REFERENCES:
        return [{}]
    if isinstance(reference := schema.get("$ref"), str):
        target: Any = root if reference.startswith("#") else None
        for part in reference.split("/")[1:]:
            target = target.get(part) if isinstance(target, dict) else None
        return options_of(target, root, references + 1)
    if "type" not in schema and isinstance(choices := schema.get("anyOf") or schema.get("oneOf"), list):
        return [option for choice in choices for option in options_of(choice, root, references)]
    return [schema]


def option_for(value: Any, schema: Any, root: Json) -> Json | None:
    """The first alternative that allows a value of this type."""
    own = {*_TYPES[int if isinstance(value, float) and value.is_integer() else type(value)]}
    for option in options_of(schema, root):
        allowed = option.get("type")
        if not allowed or not own.isdisjoint(map(str, allowed) if isinstance(allowed, list) else [str(allowed)]):
            return option
    return None


def decoded(value: Any) -> Any:
    """What a string spells, in JSON or as Python prints it. Anything else comes back as it is."""
    if isinstance(value, str):
        try:
            inner = (cursor := Cursor(value)).value()
        except UserError:
            return value
        return value if cursor.peek() else inner
    return value
