"""The likelihood of tasks' reference calls, reusing what their rollouts have already computed."""

import math
from collections.abc import Sequence

import numpy as np

from ...curriculum.chat.examples import TokenSequence, tokenize
from ...curriculum.errors import UserError
from ...curriculum.trajectories.record import Trajectory
from ..models.decoding import Stream, TreeDecoder, reply_key
from ..models.likelihood import Cached, shared_losses, unshared_loss
from ..models.loading import LocalModel
from .episode import Episode


def reference_sequences(task: Trajectory, model: LocalModel) -> list[TokenSequence]:
    """The reference, with only its replies that make calls trained. Empty if the model cannot read it."""
    messages = [message if message.calls else message.model_copy(update={"weight": 0}) for message in task.messages]
    try:
        sequences = tokenize(task.model_copy(update={"messages": messages}), model.chat)
    except UserError:  # it has no call, or the template refuses it
        return []
    return sequences if all(len(sequence.tokens) <= model.context_length for sequence in sequences) else []


def measure_alone(episode: Episode, model: LocalModel) -> None:
    sequences = reference_sequences(episode.task, model)
    _record(episode, sum(unshared_loss(model.network, sequence) for sequence in sequences), sequences)


def measure_behind(played: Sequence[tuple[Stream, Episode]], model: LocalModel, decoder: TreeDecoder) -> None:
    """Run only the replies that were never drafts, behind whatever their rollouts left in the cache."""
    references = [reference_sequences(episode.task, model) for _, episode in played]
    jobs: list[tuple[TokenSequence, Cached]] = []
    drafted: list[float] = []
    for (stream, _), sequences in zip(played, references, strict=True):
        for sequence in sequences:
            loss, rest = _less_drafts(sequence, stream)
            drafted.append(loss)
            jobs.append((rest, Cached(stream.tokens[: len(stream.slots)], stream.slots)))
    run = shared_losses(model.network, decoder.cache, decoder.row_tokens, jobs)
    losses = iter([known + new for known, new in zip(drafted, run, strict=True)])
    for (_, episode), sequences in zip(played, references, strict=True):
        _record(episode, sum(next(losses) for _ in sequences), sequences)


def _less_drafts(sequence: TokenSequence, stream: Stream) -> tuple[float, TokenSequence]:
    """The loss of the replies that were drafted after the very same tokens, and the sequence with the others."""
    loss, left = 0.0, [sequence.trained[:0]]
    for reply in np.split(sequence.trained, np.flatnonzero(np.diff(sequence.trained) > 1) + 1):
        key = reply_key(sequence.tokens[: reply[0]].tolist(), sequence.tokens[reply].tolist())
        if key in stream.draft_losses:
            loss += stream.draft_losses[key]
        else:
            left.append(reply)
    return loss, TokenSequence(sequence.tokens, np.concatenate(left))


def _record(episode: Episode, loss: float, sequences: list[TokenSequence]) -> None:
    if sequences and math.isfinite(loss):
        episode.reference_loss = loss, sum(len(sequence.trained) for sequence in sequences)
