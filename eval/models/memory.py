"""Estimates of what fits in the device's free memory."""

import gc
import math
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import torch

from .fused import has_fused_norms

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def free_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        # Inside a container, psutil sees the host's memory.
        limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
        allowed = math.inf if limit == "max" else int(limit) - psutil.Process().memory_info().rss
        return int(min(psutil.virtual_memory().available, allowed))
    unclaimed, total = torch.cuda.mem_get_info(device)
    allowed = int(total * torch.cuda.get_per_process_memory_fraction(device))
    return min(allowed, unclaimed + torch.cuda.memory_reserved(device)) - torch.cuda.memory_allocated(device)


def release_memory() -> None:
    """Free the tensors that only reference cycles hold, and return their memory to the GPU."""
    gc.collect()
    torch.cuda.empty_cache()


class Widths(NamedTuple):
    """How many numbers a token has in one layer."""

    hidden: int
    inner: int
    queries: int
    keys: int
    layers: int
    vocabulary: int
    itemsize: int

    @classmethod
    def of(cls, network: Any) -> "Widths":
        config = network.config.get_text_config()
        hidden, heads = config.hidden_size, config.num_attention_heads
        inner = getattr(config, "intermediate_size", None)
        head_size = getattr(config, "head_dim", None) or hidden // heads
        return cls(
            hidden,
            inner if isinstance(inner, int) else 4 * hidden,
            heads * head_size,
            (getattr(config, "num_key_value_heads", None) or heads) * head_size,
            config.num_hidden_layers,
            config.vocab_size,
            network.dtype.itemsize,
        )


def cacheable_tokens(network: Any) -> int:
    """How many tokens' keys and values take two fifths of the free memory. A cache grows by half at a time."""
    widths = Widths.of(network)
    return free_bytes(network.device) * 2 // 5 // (2 * widths.layers * widths.keys * widths.itemsize)


def step_bytes(network: Any, longest: int, row_tokens: int, trained: int, recompute: bool) -> int:
    """The most that a LoRA step holds beyond the weights, if `trained` tokens are in memory at once."""
    hidden, inner, queries, keys, layers, vocabulary, size = Widths.of(network)
    norms = (size if has_fused_norms(network) else 4) * (2 * hidden + queries + keys)  # else kept in float32
    one_layer = norms + size * (2 * hidden + 2 * queries + 2 * keys + 3 * inner)
    kept = layers * (size * (hidden + 2 * keys) if recompute else one_layer)
    to_trunk = layers * 2 * keys * 4
    in_flight = 2 * one_layer * max(longest, row_tokens)
    return kept * (longest + row_tokens) + to_trunk * longest + in_flight + 2 * size * vocabulary * trained
