"""Tolerant reading of a model's calls. It changes how a value is written, and never supplies one."""

import re
from typing import Any

from ...curriculum.errors import UserError
from ...curriculum.storage import Json
from ...curriculum.trajectories.readers.literals import Cursor
from ...curriculum.trajectories.readers.schemas import as_parameters
from ...curriculum.trajectories.record import Function, Message, Trajectory
from .validity import decoded, faults_of, is_unreadable, option_for, property_of, said

_TAG = re.compile(r"<call>|<tool_call>|<function=|\[TOOL_CALLS\]")
_OPENING = re.compile(r"""(?:(?:<call>|<function=|\[TOOL_CALLS\])\s*([\w.-]+)(?:>|\[ARGS\])?\s*(?=["{]))|(?=\{)""")
_MORE_FIELDS = re.compile(r"""[\s,}\]]*["']""")
"""After a call, it shows that a bracket was closed too soon, and that an argument would be lost."""


class _Unclosed(Cursor):
    """Closes the brackets that are still open where the call ends."""

    def has_item(self, closing: str, is_first: bool) -> bool:
        return self.peek() not in ("", "<") and super().has_item(closing, is_first)


def repaired(reply: Message, task: Trajectory) -> Message | None:
    """The reply with valid calls, or None. One that was cut off is not touched, since its meaning is unknown."""
    if is_unreadable(reply):
        if not (calls := _calls_in(said(reply))):
            return None
        reply = Message.calling(*calls)
    mended, schemas = reply.model_copy(deep=True), task.parameters
    for number in {fault.call for fault in faults_of(reply, task) if fault.call is not None}:
        call = mended.calls[number]
        root = as_parameters(schemas.get(call.name, {}))
        call.arguments = conformed(call.arguments, root, root)
    return None if faults_of(mended, task) else mended


def _calls_in(text: str) -> list[Function] | None:
    """All of them or none: `<call>name {...}`, or objects with a name and arguments."""
    calls, cursor = [], _Unclosed(text)
    while opening := _OPENING.search(text, cursor.at):
        cursor.at = opening.end()
        try:
            value = decoded(cursor.value())
        except UserError:
            return None
        if not isinstance(value, dict):
            return None
        name = opening[1] or value.get("name")
        arguments = value if opening[1] else decoded(value.get("arguments", value.get("parameters")))
        if not name or not isinstance(name, str) or not isinstance(arguments, dict) or cursor.match(_MORE_FIELDS):
            return None
        calls.append(Function(name=name, arguments=arguments))
    return calls if len(calls) >= len(_TAG.findall(text)) else None


def conformed(value: Any, schema: Any, root: Json) -> Any:
    """The value in the type that its schema wants. Where a string is allowed, a string stays one."""
    if (option := option_for(value, schema, root)) is None:
        other = str(value) if type(value) is int else decoded(value)
        return value if option_for(other, schema, root) is None else conformed(other, schema, root)
    if isinstance(value, dict):
        required = option.get("required")
        return {
            name: conformed(item, property_of(option, name), root)
            for name, item in value.items()
            if item is not None
            or option_for(None, property_of(option, name), root) is not None
            or (isinstance(required, list) and name in required)
        }
    if isinstance(value, list):
        return [conformed(item, option.get("items"), root) for item in value]
    if isinstance(value, str) and isinstance(choices := option.get("enum"), list):
        alike = [choice for choice in choices if isinstance(choice, str) and choice.casefold() == value.casefold()]
        return alike[0] if len(alike) == 1 else value
    return value
