# pyright: reportMissingImports=false
"""A Triton kernel for attention over cache slots in any order, with no copy of the keys and no backward pass.

Its launch depends only on the number of queries, and reads everything else from the device, so a CUDA graph can replay
it. Triton comes with PyTorch's CUDA builds; `paged` imports this module on first use.
"""

import math
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

MAX_PROGRAMS = 128
"""For each group of heads. A program takes every `MAX_PROGRAMS`-th tile."""
KEY_BLOCK_BYTES = 16384
LAUNCH_OPTIONS = {"num_warps": 4, "num_stages": 2}


def attend_paged(queries: Tensor, pairs: Tensor, layout: Tensor, scale: float, tile_tokens: int) -> Tensor:
    """Return attention's output for `queries`, [token, head, dim], over the tiles of `paged.build_layout`.

    `pairs` holds keys joined to values, [slot, key head, 2 * dim]. A query in no tile gets zeros.
    """
    token_count, head_count, head_size = queries.shape
    if pairs.shape[2] != 2 * head_size:
        raise ValueError(f"keys and values must have one size, got {head_size} and {pairs.shape[2] - head_size}")
    group_size = head_count // pairs.shape[1]
    tile_heads = min(4, triton.next_power_of_2(group_size))
    padded_size = max(16, triton.next_power_of_2(head_size))
    key_block = max(16, min(128, KEY_BLOCK_BYTES // (padded_size * pairs.itemsize)))
    output, log_totals = torch.zeros_like(queries), queries.new_empty(token_count, head_count, dtype=torch.float32)
    grid = min(token_count, MAX_PROGRAMS), pairs.shape[1], triton.cdiv(group_size, tile_heads)
    shape = pairs.shape[1], group_size, head_size, padded_size, tile_tokens, tile_heads, key_block
    launch: Any = _attend_tiles[grid]
    for is_prefix in (False, True):
        launch(queries, pairs, layout, output, log_totals, scale / math.log(2), is_prefix, *shape, **LAUNCH_OPTIONS)
    return output


@triton.jit
def _attend_tiles(
    queries: tl.tensor,
    pairs: tl.tensor,
    layout: tl.tensor,
    output: tl.tensor,
    log_totals: tl.tensor,
    scale: tl.tensor,
    IS_PREFIX: tl.constexpr,
    KEY_HEADS: tl.constexpr,
    GROUP_SIZE: tl.constexpr,
    HEAD_SIZE: tl.constexpr,
    PADDED_SIZE: tl.constexpr,
    TILE_TOKENS: tl.constexpr,
    TILE_HEADS: tl.constexpr,
    KEY_BLOCK: tl.constexpr,
) -> None:
    """An online softmax in base 2. The launch over prefixes continues from the result of the causal one."""
    key_head = tl.program_id(1)
    rows, dims = tl.arange(0, TILE_TOKENS * TILE_HEADS), tl.arange(0, PADDED_SIZE)[None, :]
    token, head = rows // TILE_HEADS, tl.program_id(2) * TILE_HEADS + rows % TILE_HEADS
    bounds = layout + 1 if IS_PREFIX else layout
    for tile in range(tl.load(bounds) + 4 * tl.program_id(0), tl.load(bounds + 1), 4 * tl.num_programs(0)):
        query_start, query_count = tl.load(layout + tile), tl.load(layout + tile + 1)
        key_start, key_count = tl.load(layout + tile + 2), tl.load(layout + tile + 3)
        is_query = (token < query_count) & (head < GROUP_SIZE)
        row_index = ((query_start + token) * KEY_HEADS + key_head) * GROUP_SIZE + head
        row_offsets = row_index.to(tl.int64)[:, None] * HEAD_SIZE + dims
        row_mask = is_query[:, None] & (dims < HEAD_SIZE)
        query = tl.load(queries + row_offsets, row_mask, 0.0)
        if IS_PREFIX:
            visible = key_count + 0 * token
            peak = tl.load(log_totals + row_index, is_query, 0.0)
            total = tl.full(peak.shape, 1.0, tl.float32)
            result = tl.load(output + row_offsets, row_mask, 0.0).to(tl.float32)
        else:
            visible = key_count - query_count + 1 + token
            peak = tl.full(rows.shape, float("-inf"), tl.float32)
            total = tl.zeros(rows.shape, tl.float32)
            result = tl.zeros(query.shape, tl.float32)
        for start in range(0, key_count, KEY_BLOCK):
            columns = start + tl.arange(0, KEY_BLOCK)
            # Past the end, the last key is read again: an unwritten slot may hold NaN, which a zero weight would keep.
            slots = tl.load(layout + key_start + tl.minimum(columns, key_count - 1)).to(tl.int64)
            addresses = pairs + (slots[:, None] * KEY_HEADS + key_head) * (2 * HEAD_SIZE) + dims
            keys = tl.load(addresses, dims < HEAD_SIZE, 0.0)
            values = tl.load(addresses + HEAD_SIZE, dims < HEAD_SIZE, 0.0)
            scores = tl.dot(query, tl.trans(keys), input_precision="ieee") * scale
            scores = tl.where(columns[None, :] < visible[:, None], scores, float("-inf"))
            new_peak = tl.maximum(peak, tl.max(scores, 1))
            weights, decay = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
            total = total * decay + tl.sum(weights, 1)
            result = tl.dot(weights.to(values.dtype), values, result * decay[:, None], input_precision="ieee")
            peak = new_peak
        tl.store(output + row_offsets, (result / total[:, None]).to(query.dtype), row_mask)
        tl.store(log_totals + row_index, peak + tl.log2(total), is_query)
