"""A tree as one table of integers, for the kernel that reads the cache in place."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from .tree import Branch, KeyStore, split_branches

TILE_TOKENS = 16
_HEADER_SIZE, _TILE_SIZE = 3, 4


class PagedTree(NamedTuple):
    layout: Tensor
    store: KeyStore

    def attend(self, queries: Tensor, pairs: Tensor, scale: float) -> Tensor:
        from .paged_kernel import attend_paged

        return attend_paged(queries, pairs, self.layout, scale, TILE_TOKENS)


def build_layout(branches: Sequence[Branch]) -> np.ndarray:
    """Return a header, the causal tiles, the prefix tiles and the slots of every block, as one int32 array.

    The header holds the indices at which those three parts start. A tile is its first query, its query count (at most
    `TILE_TOKENS`), the index of its first slot, and the number of slots that its last query attends to.
    """
    causal_blocks, prefix_blocks = split_branches(branches)
    tile_counts = [
        sum(-(-len(queries) // TILE_TOKENS) for queries, _ in blocks) for blocks in (causal_blocks, prefix_blocks)
    ]
    key_start = _HEADER_SIZE + _TILE_SIZE * sum(tile_counts)
    table = [_HEADER_SIZE, _HEADER_SIZE + _TILE_SIZE * tile_counts[0], key_start]
    for blocks in (causal_blocks, prefix_blocks):
        for queries, slots in blocks:
            for start in queries[::TILE_TOKENS]:
                end = min(start + TILE_TOKENS, queries.stop)
                future_count = queries.stop - end if blocks is causal_blocks else 0
                table += start, end - start, key_start, len(slots) - future_count
            key_start += len(slots)
    parts = [table, *(slots for _, slots in causal_blocks + prefix_blocks)]
    return np.concatenate([np.asarray(part, np.int32) for part in parts])
