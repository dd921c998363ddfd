"""Content hashes that identify a record and the conversation that it belongs to."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

from pydantic_core import to_json

from .readers.replies import is_reasoning_key
from .record import Message, Trajectory


def _extend_hash(previous_hash: bytes, value: Any) -> bytes:
    return blake2b(previous_hash + to_json(value), digest_size=12).digest()


def _get_message_content(message: Message) -> list[Any]:
    return [message.role, message.content, [call.function.key for call in message.tool_calls or ()]]


def hash_dialogue_prefixes(trajectory: Trajectory) -> list[bytes]:
    """Return one hash per message. It omits system text, tools, ids and reasoning, which vary between requests."""
    prefix_hash, hashes = _extend_hash(b"", trajectory.initial_state), []
    for message in trajectory.messages:
        prefix_hash = _extend_hash(prefix_hash, None if message.role == "system" else _get_message_content(message))
        hashes.append(prefix_hash)
    return hashes


def hash_exact_prefixes(trajectory: Trajectory, dialogue_hashes: list[bytes]) -> list[bytes]:
    """Return one hash per message, of all that training reads up to it: `dialogue_hashes` plus what they omit."""
    template_arguments = (trajectory.model_extra or {}).get("chat_template_kwargs")
    omitted_hash, hashes = _extend_hash(b"", [trajectory.tools, template_arguments]), []
    for index, message in enumerate(trajectory.messages):
        reasoning = _get_reasoning(message)
        if message.role == "system" or message.weight == 0 or reasoning:
            omitted_hash = _extend_hash(omitted_hash, [index, message.content, message.weight == 0, reasoning])
        hashes.append(dialogue_hashes[index] + omitted_hash)
    return hashes


def _get_reasoning(message: Message) -> list[Any]:
    fields = message.model_extra
    return [value for key, value in fields.items() if value and is_reasoning_key(key)] if fields else []


def get_conversation_ids(trajectories: Sequence[Trajectory]) -> list[str]:
    """Return one id per record, equal for the records of one conversation and independent of their order.

    Records belong together if they are equal up to their first tool result, or if one is a prefix of the other. A
    prefix joins only its longest continuation, so a common greeting does not merge unrelated conversations.
    """
    prefix_hashes = [hash_dialogue_prefixes(trajectory) for trajectory in trajectories]
    complete_hashes = {hashes[-1] for hashes in prefix_hashes}
    longest: dict[bytes, tuple[int, str]] = {}
    for trajectory, hashes in zip(trajectories, prefix_hashes, strict=True):
        candidate = (len(hashes), _hash_until_first_result(trajectory))
        for prefix_hash in complete_hashes.intersection(hashes):
            longest[prefix_hash] = max(longest.get(prefix_hash, candidate), candidate)
    return [longest[hashes[-1]][1] for hashes in prefix_hashes]


def _hash_until_first_result(trajectory: Trajectory) -> str:
    messages = trajectory.messages
    end_index = next((index + 1 for index, message in enumerate(messages) if message.role == "tool"), None)
    return _extend_hash(b"", [trajectory.initial_state, list(map(_get_message_content, messages[:end_index]))]).hex()
