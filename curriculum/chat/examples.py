"""A trajectory as token sequences in which each assistant turn follows exactly the prompt that inference gives it."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import UserError
from ..trajectories.record import Message, Trajectory
from .format import ChatFormat


class TokenSequence(NamedTuple):
    tokens: NDArray[np.int32]
    trained: NDArray[np.int32]
    """The positions of the tokens that the loss is taken on."""


def tokenize(trajectory: Trajectory, chat: ChatFormat) -> list[TokenSequence]:
    """One sequence, or several if the template rewrites earlier turns as the conversation grows."""
    chat = chat.configure_for(trajectory)
    messages = chat.as_shown(trajectory.messages)
    places = [at for at in trained_places(messages) if not _is_refused_greeting(messages, at, trajectory, chat)]
    if not places:
        raise UserError("it has no assistant message to train on")
    sequences: list[tuple[list[int], list[int]]] = []
    for prompt, completion in chat.exchanges(messages, places, trajectory.tools):
        if not sequences or prompt[: len(sequences[-1][0])] != sequences[-1][0]:
            sequences.append(([], []))
        tokens, trained = sequences[-1]
        tokens += prompt[len(tokens) :] + completion
        trained.extend(range(len(prompt), len(tokens)))
    return [TokenSequence(np.array(tokens, np.int32), np.array(trained, np.int32)) for tokens, trained in sequences]


def trained_places(messages: Sequence[Message]) -> list[int]:
    """An opening greeting has no prompt, and a reply that is empty or failed is nothing to learn from."""
    return [
        at
        for at, message in enumerate(messages)
        if at > 0 and message.role == "assistant" and (message.content or message.calls)
        if not message.reply_error and message.weight != 0
    ]


def _is_refused_greeting(messages: Sequence[Message], at: int, trajectory: Trajectory, chat: ChatFormat) -> bool:
    """Some templates give no prompt before the user has spoken."""
    if any(message.role == "user" for message in islice(messages, at)):
        return False
    try:
        chat.render(messages[:at], trajectory.tools, as_prompt=True)
    except UserError:
        return True
    return False


def shared_length(first: NDArray[np.int32] | list[int], second: NDArray[np.int32] | list[int]) -> int:
    """How many tokens two sequences open with in common."""
    length = min(len(first), len(second))
    differences = np.flatnonzero(np.not_equal(first[:length], second[:length]))
    return int(differences[0]) if len(differences) else length
