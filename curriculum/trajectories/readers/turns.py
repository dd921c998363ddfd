"""Messages with other names for their roles, or with content in blocks, as transformers chat messages."""

from ...errors import UserError, located
from ...storage import Json
from .calls import CALL_TAG, as_call, as_calls, split_calls, split_reasoning

_OWN_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
CALLING_ROLES = ("function_call", "tool_call")
_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "function": "tool"} | dict.fromkeys(
    ("observation", "tool_response", "function_response", "ipython"), "tool"
)
_TEXT_BLOCKS = ("text", "input_text", "output_text")
_REASONING_BLOCKS = ("reasoning", "thinking", "redacted_thinking")


def is_native(message: Json) -> bool:
    """Whether `Message` reads it as it stands, or else is the one to say what is wrong with it."""
    is_plain = not isinstance(message.get("tool_calls"), str)
    return message.get("role") in _OWN_ROLES and is_plain and not _has_blocks(message)


def is_reply(message: Json) -> bool:
    role = str(message.get("role", message.get("from"))).lower()
    return _ROLES.get(role, role) in ("assistant", *CALLING_ROLES)


def reasoning_field(reasoning: str) -> Json:
    return {"reasoning_content": reasoning} if reasoning else {}


def _has_blocks(message: Json) -> bool:
    content = message.get("content")
    if not isinstance(content, list) or not content or not all(isinstance(block, dict) for block in content):
        return False
    if message.get("role") in ("tool", "function"):  # any other list is the result itself
        return all(block.keys() == {"type", "value"} and block["type"] == "text" for block in content)
    return not all(block.get("type") == "text" and "text" in block for block in content)


def as_messages(given: list[Json]) -> list[Json]:
    messages: list[Json] = []
    for at, message in enumerate(given):
        with located(f"messages.{at}"):
            message = _renamed(message)
            if message["role"] in CALLING_ROLES:
                _add_calls(messages, message)
            else:
                messages += _from_blocks(message) if _has_blocks(message) else [message]
    return messages


def _renamed(given: Json) -> Json:
    message = dict(given)
    if "role" not in message:
        message["role"] = message.pop("from", None)
    if "content" not in message and "value" in message:
        message["content"] = message.pop("value")
    if not isinstance(message["role"], str):
        raise UserError(f"no 'role' or 'from' among {list(given)[:8]}")
    message["role"] = _ROLES.get(role := message["role"].lower(), role)
    if isinstance(message.get("tool_calls"), str):  # kept as JSON, out of Arrow's reach
        with located("its calls cannot be read"):
            message["tool_calls"] = as_calls(message["tool_calls"])
    return message


def _add_calls(messages: list[Json], message: Json) -> None:
    """ShareGPT and ms-swift give calls a role of their own. They belong to the reply that they follow."""
    content, reply = message.get("content"), message | {"role": "assistant", "content": ""}
    if isinstance(content, str):
        reasoning, content = split_reasoning(content)
        reply |= reasoning_field(reasoning)
    if isinstance(content, str) and CALL_TAG in content and not content.lstrip().startswith(("{", "[")):
        reply["content"], calls = split_calls(content, (), is_answered=True)
    else:
        with located("its call cannot be read"):
            calls = as_calls(content)
    if not calls:
        raise UserError(f"a {message['role']} message holds no call")
    last = messages[-1] if messages else {}
    is_same_reply = last.get("role") == "assistant" and last.get("weight") == reply.get("weight")
    if is_same_reply and not last.get("reply_error") and not reply["content"] and "reasoning_content" not in reply:
        if not isinstance(last.get("tool_calls"), list):
            last["tool_calls"] = []
        last["tool_calls"] += calls
    else:
        messages.append(reply | {"tool_calls": calls})


def _from_blocks(message: Json) -> list[Json]:
    """Anthropic's and LLaMA-Factory's blocks. Each result becomes a message, and so does what lies between results."""
    messages: list[Json] = []
    blocks: list[Json] = []
    for block in message["content"]:
        if not str(block.get("type")).endswith("tool_result"):
            blocks.append(block)
            continue
        if blocks and message["role"] == "assistant":  # a tool that the provider ran within the reply
            messages.append(_joined(message, blocks))
            blocks = []
        messages.append(_result(block))
    if message["role"] == "tool":
        return [message | {"content": block["value"]} for block in blocks]
    return [*messages, _joined(message, blocks)] if blocks else messages


def _joined(message: Json, blocks: list[Json]) -> Json:
    texts, thoughts, calls = [], [], []
    for block in blocks:
        kind = str(block.get("type"))
        if kind.endswith("tool_use"):
            calls.append(as_call(block))
        elif kind == "tool_call":
            calls += as_calls(block.get("value", block))
        elif kind in _TEXT_BLOCKS:
            texts.append(_text_of(block))
        elif kind in _REASONING_BLOCKS:
            thoughts += [] if kind == "redacted_thinking" else [_text_of(block)]
        else:
            raise _not_text(kind)
    joined = message | {"content": "\n".join(texts)} | reasoning_field("\n".join(thoughts))
    return joined | {"tool_calls": calls} if calls else joined


def _text_of(block: Json) -> str:
    for key in ("text", "value", "thinking"):
        if isinstance(block.get(key), str):
            return block[key]
    raise UserError(f"a {block['type']} block has no text")


def _not_text(kind: str) -> UserError:
    return UserError(f"content must be text, reasoning, calls or results, not a block of type {kind[:40]!r}")


def _result(block: Json) -> Json:
    content = block.get("content", block.get("value"))
    for part in content if isinstance(content, list) else ():
        if isinstance(part, dict) and part.get("type") in ("image", "document") and "source" in part:
            raise _not_text(part["type"])
    result = {"role": "tool", "content": content, "tool_call_id": block.get("tool_use_id")}
    return result | {"is_error": True} if block.get("is_error") else result
