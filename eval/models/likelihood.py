"""The negative log-likelihood of given tokens, without gradients."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ...curriculum.chat.examples import TokenSequence, shared_length
from ...curriculum.errors import UserError
from ...curriculum.progress import tracked
from .attention import autocast, on_device, tree_logits
from .cache import SlotCache
from .loading import LocalModel
from .tree import Branch, make_tree

SOFTMAX_ROWS = 256


class Cached(NamedTuple):
    """Tokens, and the slots of the cache that already hold their keys and values."""

    tokens: Sequence[int] = ()
    slots: Sequence[int] = ()


def sequence_losses(model: LocalModel, examples: Sequence[Sequence[TokenSequence]]) -> list[tuple[float, int]]:
    """For each example, the summed negative log-likelihood of its trained tokens, in nats, and how many they are."""
    owned = [(number, sequence) for number, example in enumerate(examples) for sequence in example]
    for number, sequence in owned:
        if len(sequence.tokens) > model.context_length:
            raise UserError(
                f"example {number} has {len(sequence.tokens)} tokens; the context is {model.context_length}"
            )
    # In sorted order, a sequence shares the most with the one before it.
    owned.sort(key=lambda pair: pair[1].tokens.tobytes())
    network, was_training = model.network, model.network.training
    network.eval()
    try:
        if model.shares_prefixes:
            jobs = [(sequence, Cached()) for _, sequence in owned]
            losses = shared_losses(network, SlotCache(network.device), model.row_tokens, jobs)
        else:
            losses = (unshared_loss(network, sequence) for _, sequence in owned)
        totals = [0.0] * len(examples)
        for (number, _), loss in zip(owned, tracked("Measuring losses", losses, len(owned)), strict=True):
            totals[number] += loss
    finally:
        network.train(was_training)
    return [(total, sum(len(part.trained) for part in parts)) for total, parts in zip(totals, examples, strict=True)]


def token_losses(logits: Tensor, labels: Sequence[int]) -> list[float]:
    """In float32, a few rows at a time, since a row is as wide as the vocabulary."""
    targets = torch.tensor(labels, dtype=torch.long, device=logits.device)
    parts = zip(logits.split(SOFTMAX_ROWS), targets.split(SOFTMAX_ROWS), strict=True)
    return torch.cat([cross_entropy(part.float(), right, reduction="none") for part, right in parts]).tolist()


def unshared_logits(network: Any, sequence: TokenSequence) -> Tensor:
    """Those that predict the trained tokens, through the model's own attention."""
    tokens, trained = (on_device(part.tolist(), network.device) for part in sequence)
    with autocast(network):
        logits = network(input_ids=tokens[None, :-1], logits_to_keep=trained - 1, use_cache=False).logits[0]
    return logits if len(logits) == len(trained) else logits[trained - 1]  # not every model heeds `logits_to_keep`


@torch.no_grad()
def unshared_loss(network: Any, sequence: TokenSequence) -> float:
    return sum(token_losses(unshared_logits(network, sequence), sequence.tokens[sequence.trained].tolist()))


@dataclass
class _Row:
    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    slots: list[int] = field(default_factory=list)
    runs: list[Branch] = field(default_factory=list)
    predictors: list[int] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)

    @torch.no_grad()
    def losses(self, network: Any, cache: SlotCache) -> list[float]:
        if not self.tokens:
            return []
        tree = make_tree(self.runs, network.device, cache.writing_to(self.slots))
        return token_losses(tree_logits(network, self.tokens, self.positions, tree, self.predictors), self.labels)


def shared_losses(
    network: Any, cache: SlotCache, row_tokens: int, jobs: Sequence[tuple[TokenSequence, Cached]]
) -> Iterator[float]:
    """Each sequence's loss. It starts from the sequence before it or from its own `Cached`, whichever shares more.

    The cache grows by at most a row and the longest sequence, and has its slots back once every loss is taken.
    """
    with closing(_trained_token_losses(network, cache, row_tokens, jobs)) as losses:
        for sequence, _ in jobs:
            yield sum(islice(losses, len(sequence.trained)), 0.0)


def _trained_token_losses(
    network: Any, cache: SlotCache, row_tokens: int, jobs: Sequence[tuple[TokenSequence, Cached]]
) -> Generator[float, None, None]:
    row, last = _Row(), Cached()
    held: set[int] = set()
    try:
        for (tokens, trained), cached in jobs:
            if not len(trained):
                continue
            inputs: list[int] = tokens[: trained[-1]].tolist()
            # The token before the first trained one has to be run, for its logits.
            reusable = inputs[: trained[0] - 1]
            path = max(
                (list(slots[: shared_length(list(known), reusable)]) for known, slots in (cached, last)), key=len
            )
            while len(path) < len(inputs):
                start, end = len(path), min(len(inputs), len(path) + row_tokens - len(row.tokens))
                predicted = trained[np.searchsorted(trained, start + 1) : np.searchsorted(trained, end + 1)]
                row.predictors += (predicted - 1 - start + len(row.tokens)).tolist()
                row.labels += tokens[predicted].tolist()
                row.tokens += inputs[start:end]
                row.positions += range(start, end)
                taken = cache.take(end - start)
                held.update(taken)
                row.slots += taken
                path += taken
                row.runs.append(Branch(len(taken), list(path)))
                if len(row.tokens) == row_tokens:
                    yield from row.losses(network, cache)
                    row = _Row()
                    cache.release(sorted(held.difference(path)))
                    held.intersection_update(path)
            last = Cached(inputs, path)
        yield from row.losses(network, cache)
    finally:
        cache.release(sorted(held))
