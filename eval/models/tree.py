"""Which keys each token of a packed row attends to.

A row holds only the new tokens of many sequences. Keys and values lie in numbered slots, and a sequence is a path
through them, so a prefix that several share is computed and stored once.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

KeyStore = Callable[[int, Tensor], Sequence[Tensor]]
"""Takes a layer's number and the row's keys joined to its values, [token, head, dim]. Gives all slots', in parts."""
Block = tuple[range, Sequence[int]]
"""Offsets of queries in the row, and the slots that they attend to."""


class Branch(NamedTuple):
    """A run of the row that ends one sequence."""

    length: int
    path: Sequence[int]
    """The slots of the whole sequence, this run's included."""
    shared: int = 0
    """How many of its first slots the branches beside it are likely to have too. It changes only the speed."""


class Sweep(NamedTuple):
    """Blocks of queries, each with keys of its own, that one call of a kernel attends with."""

    queries: Tensor | slice
    slots: Tensor | slice
    blocks: list[tuple[int, int]]
    """How many queries and keys each has."""
    causal: bool
    """Whether a block's queries are its last keys."""
    query_starts: Tensor
    key_starts: Tensor


class Tree(NamedTuple):
    own: Sweep
    """Every query, over its path past the shared prefix."""
    shared: Sweep | None
    """Each prefix, read once by all the queries behind it."""
    store: KeyStore


def make_tree(branches: Sequence[Branch], device: torch.device, store: KeyStore = lambda _, new: [new]) -> Tree:
    own, shared = split_branches(branches)
    return Tree(_sweep(own, True, device), _sweep(shared, False, device) if shared else None, store)


def split_branches(branches: Sequence[Branch]) -> tuple[list[Block], list[Block]]:
    """Return a causal block for each branch, and a block for each prefix that adjacent branches share."""
    own: list[Block] = []
    shared: list[Block] = []
    end = 0
    # A slot stands for the whole path that leads to it.
    for _, alike in groupby(branches, lambda branch: branch.shared and (branch.shared, branch.path[branch.shared - 1])):
        group, start = list(alike), end
        prefix = group[0].shared if len(group) > 1 else 0
        for branch in group:
            own.append((range(end, end + branch.length), branch.path[prefix:]))
            end += branch.length
        if prefix:
            shared.append((range(start, end), group[0].path[:prefix]))
    return own, shared


def _sweep(blocks: list[Block], causal: bool, device: torch.device) -> Sweep:
    def index(runs: Sequence[Sequence[int]]) -> Tensor | slice:
        numbers = np.concatenate([np.asarray(run, np.int64) for run in runs])
        if (np.diff(numbers) == 1).all():  # no copy is needed
            return slice(int(numbers[0]), int(numbers[-1]) + 1)
        return torch.from_numpy(numbers).to(device)

    def starts(runs: Sequence[Sequence[int]]) -> Tensor:
        return torch.tensor([0, *accumulate(map(len, runs))], dtype=torch.int32, device=device)

    queries, slots = zip(*blocks, strict=True)
    sizes = [(len(own), len(keys)) for own, keys in blocks]
    return Sweep(index(queries), index(slots), sizes, causal, starts(queries), starts(slots))
