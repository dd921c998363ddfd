"""In a recording that is to be judged, a call that cannot be read is the model's failure, not a fault of the file."""

from pydantic import ValidationError

from ...errors import UserError
from ...storage import Json
from ...text import as_text
from ..record import Message
from .answers import is_tagged
from .turns import CALLING_ROLES, as_messages


def failed_reply(written: object) -> Json:
    return {"role": "assistant", "content": as_text(written), "reply_error": "parse_error"}


def kept_if_malformed(message: Json) -> Json:
    """For calls that have a field or a role of their own."""
    calls = {key: message[key] for key in ("tool_calls", "function_call") if message.get(key)}
    try:
        if calls and message.get("role") == "assistant":
            Message.model_validate(as_messages([{"role": "assistant", **calls}])[0])
        elif message.get("role", message.get("from")) in CALLING_ROLES:
            Message.model_validate(as_messages([message])[0])
    except (UserError, ValidationError):
        return failed_reply(calls or message.get("content", message.get("value")))
    return message


def without_answers_to_malformed(messages: list[Json]) -> list[Json]:
    kept: list[Json] = []
    for message in messages:
        is_result = message["role"] in ("tool", "function") or (message["role"] == "user" and is_tagged(message))
        if not (is_result and kept and kept[-1].get("reply_error")):
            kept.append(message)
    return kept
