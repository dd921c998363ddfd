"""The loss and gradient of one optimiser step: the mean over its trained tokens, however they are packed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...curriculum.chat.examples import TokenSequence
from ...eval.models.attention import on_device, tree_logits
from ...eval.models.likelihood import SOFTMAX_ROWS, unshared_logits
from ...eval.models.tree import make_tree
from .packing import Row, pack

Trunk = dict[int, Tensor]
"""Each layer's keys and values."""


class StepLoss(NamedTuple):
    loss: Tensor
    trained_tokens: int
    computed_tokens: int


def packed_backward(network: Any, sequences: Sequence[TokenSequence], row_tokens: int) -> StepLoss:
    """Add the step's gradient to the parameters, computing shared tokens once."""
    trained = sum(len(sequence.trained) for sequence in sequences)
    rows = pack(sequences, row_tokens)
    loss = torch.stack([_row_backward(network, row, [], trained) for row in rows]).sum()
    return StepLoss(loss, trained, sum(row.computed_tokens for row in rows))


def unshared_backward(network: Any, sequences: Sequence[TokenSequence]) -> StepLoss:
    """The same, one sequence at a time, for models that cannot share prefixes."""
    trained = sum(len(sequence.trained) for sequence in sequences)
    losses = []
    for sequence in sequences:
        logits = unshared_logits(network, sequence)
        loss, gradient = _loss(logits, range(len(logits)), sequence.tokens[sequence.trained].tolist(), trained)
        logits.backward(gradient)
        losses.append(loss)
    return StepLoss(torch.stack(losses).sum(), trained, sum(len(sequence.tokens) - 1 for sequence in sequences))


def _row_backward(network: Any, row: Row, trunks: list[Trunk], trained: int) -> Tensor:
    """Rows run against detached keys and values of their trunk, whose summed gradient then goes back once."""
    computed: Trunk = {}
    lent: Trunk = {}

    def store(layer: int, new: Tensor) -> list[Tensor]:
        if row.behind:
            computed.setdefault(layer, new)  # activation checkpointing calls this a second time
        return [*(trunk[layer] for trunk in trunks), new]

    kept = {offset: number for number, offset in enumerate(sorted({*row.predictors}))}
    try:
        tree = make_tree(row.branches, network.device, store)
        logits = tree_logits(network, row.tokens, row.positions, tree, [*kept])
        for layer, pairs in computed.items():
            lent[layer] = pairs.detach().requires_grad_()
            lent[layer].grad_dtype = torch.float32  # many rows' gradients are not to be summed in bfloat16
        losses = [_row_backward(network, later, [*trunks, lent], trained) for later in row.behind]
        ends = [(computed[layer], pairs.grad) for layer, pairs in lent.items() if computed[layer].requires_grad]
        if kept:
            loss, gradient = _loss(logits, [kept[offset] for offset in row.predictors], row.labels, trained)
            losses.append(loss)
            ends.append((logits, gradient))
        if ends:
            outputs, gradients = zip(*ends, strict=True)
            torch.autograd.backward(outputs, gradients)
        return torch.stack(losses).sum()
    finally:
        # A checkpointed graph refers to `store`, in a cycle that the garbage collector cannot see.
        computed.clear()
        lent.clear()


@torch.no_grad()
def _loss(logits: Tensor, rows: Sequence[int], labels: Sequence[int], trained: int) -> tuple[Tensor, Tensor]:
    """The share of the step's loss, and its gradient at the logits. A row may predict several labels.

    A few rows at a time are in float32, where autograd would keep three copies of them all.
    """
    chunks: list[list[tuple[int, int]]] = [[] for _ in range(0, len(logits), SOFTMAX_ROWS)]
    for row, label in zip(rows, labels, strict=True):
        chunks[row // SOFTMAX_ROWS].append((row % SOFTMAX_ROWS, label))
    places = on_device([place for chunk in chunks for place in chunk], logits.device)  # pyright: ignore[reportArgumentType]
    gradient, loss = torch.empty_like(logits), logits.new_zeros((), dtype=torch.float32)
    parts = logits.split(SOFTMAX_ROWS), gradient.split(SOFTMAX_ROWS), places.split([len(chunk) for chunk in chunks])
    for part, result, own in zip(*parts, strict=True):
        at, right = own.unbind(1)
        log_chances = part.log_softmax(-1, dtype=torch.float32)
        loss -= log_chances[at, right].sum() / trained
        weight = log_chances.new_full((len(at),), 1 / trained)
        row_weights = log_chances.new_zeros(len(part)).index_add_(0, at, weight)
        result.copy_(log_chances.exp_().mul_(row_weights[:, None]).index_put_((at, right), -weight, accumulate=True))
    return loss, gradient
