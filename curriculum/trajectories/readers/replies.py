"""Joining a reply that a framework logged as several consecutive assistant messages."""

from ..record import Message
from .calls import split_reasoning

PARTLY_MASKED = "a reply that ends in a masked message is not trained at all, since its stop token is masked"


def join_split_replies(messages: list[Message], notes: list[str]) -> list[Message]:
    """Trained separately, each part would end in a stop token, and the model would stop before its call."""
    joined: list[Message] = []
    for message, is_answered in zip(messages, _find_answered(messages), strict=True):
        if joined and _is_continuation(joined[-1], message, is_answered):
            if message.weight == 0 and joined[-1].weight != 0:
                notes.append(PARTLY_MASKED)
            _append_part(joined[-1], message)
        else:
            joined.append(message)
    return joined


def _find_answered(messages: list[Message]) -> list[bool]:
    """Return, for each message, whether the next message that is not the assistant's is a tool result."""
    flags, is_answered = [], False
    for message in reversed(messages):
        flags.append(is_answered)
        is_answered = is_answered if message.role == "assistant" else message.role == "tool"
    return flags[::-1]


def _is_continuation(reply: Message, part: Message, is_answered: bool) -> bool:
    if reply.role != "assistant" or part.role != "assistant" or reply.reply_error or part.reply_error:
        return False
    is_other_speaker = reply.name and part.name and reply.name != part.name
    is_prefill = reply.weight == 0 and part.weight != 0
    # Text after a call with no logged result answers that result, so it must not move in front of the call.
    is_after_omitted_result = reply.tool_calls and not part.tool_calls and not is_answered
    return not (is_other_speaker or is_prefill or is_after_omitted_result)


def _append_part(reply: Message, part: Message) -> None:
    thoughts, texts = zip(*map(split_reasoning, (reply.content, part.content)), strict=True)
    reasoning = _join_texts(*thoughts)
    reply.content = (f"<think>\n{reasoning}\n</think>\n\n" if reasoning else "") + _join_texts(*texts)
    reply.tool_calls = [*(reply.tool_calls or ()), *(part.tool_calls or ())] or None
    reply.weight = 0 if part.weight == 0 else reply.weight
    fields = reply.model_extra if reply.model_extra is not None else {}
    for key, value in (part.model_extra or {}).items():
        if is_reasoning_key(key) and isinstance(value, str) and isinstance(fields.get(key), str):
            fields[key] = _join_texts(fields[key], value)
        elif not fields.get(key):
            fields[key] = value


def is_reasoning_key(key: str) -> bool:
    return key.startswith(("reasoning", "thinking"))


def _join_texts(*texts: str) -> str:
    return "\n\n".join(text for text in texts if text.strip())
