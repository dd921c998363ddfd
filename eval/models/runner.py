"""Forward passes that read and extend a cache: plain ones anywhere, and optionally CUDA graphs on a GPU.

A pass of a few tokens is thousands of short kernels, which a graph launches at once.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...curriculum.errors import briefly
from ...curriculum.progress import log
from .attention import on_device, tree_logits
from .cache import SlotCache
from .fused import should_use_gpu_kernels
from .paged import PagedTree, build_layout
from .sharing import are_logits_close
from .tree import Branch, make_tree

GRAPH_SIZES = (16, 32, 64, 128, 256, 512, 768, 1024)
"""A row is padded to one of these token counts. A longer one keeps the GPU busy without a graph."""


class CachedRow(NamedTuple):
    positions: Sequence[int]
    slots: Sequence[int]
    """Where each token's keys and values are written."""
    branches: Sequence[Branch]
    keep: Sequence[int]
    """The offsets whose logits are needed."""


Forward = Callable[[Tensor], Tensor]
"""From a row's tokens to its kept logits, which the next pass may overwrite."""


class Runner:
    def __init__(self, model: Any, cache: SlotCache) -> None:
        self._model, self._cache = model, cache

    def prepare_pass(self, row: CachedRow) -> Forward:
        """Copy the row to the device, so that the pass itself does not wait for a transfer."""
        device = self._model.device
        tree = make_tree(row.branches, device, self._cache.writing_to(row.slots))
        positions, keep = on_device(row.positions, device), on_device(row.keep, device)
        return partial(tree_logits, self._model, positions=positions, tree=tree, keep=keep)


class _Graph(NamedTuple):
    inputs: Tensor
    replay: Callable[[], Tensor]


class GraphRunner(Runner):
    """Attends with the paged kernel, and replays a CUDA graph for each row size that occurs more than once."""

    def __init__(self, model: Any, cache: SlotCache) -> None:
        super().__init__(model, cache)
        (self._padding_slot,) = cache.take(1)
        self._layout = torch.empty(0, dtype=torch.int32, device=model.device)
        self._captured_capacity = cache.capacity
        self._graphs: dict[int, _Graph | None] = {}
        """None after the first pass of a size, which warms up its kernels."""
        self._pool = None

    def prepare_pass(self, row: CachedRow) -> Forward:
        token_count, keep_count = len(row.positions), len(row.keep)
        size = next((size for size in GRAPH_SIZES if size >= token_count), token_count)
        # Tokens, positions, slots and kept offsets.
        table = np.zeros((4, size), np.int64)
        table[2] = self._padding_slot
        table[1, :token_count], table[2, :token_count], table[3, :keep_count] = row.positions, row.slots, row.keep
        inputs, layout = (torch.from_numpy(part).to(self._model.device) for part in (table, build_layout(row.branches)))

        def forward(tokens: Tensor) -> Tensor:
            inputs[0, :token_count] = tokens
            if size not in GRAPH_SIZES:
                return self._compute_logits(inputs, layout, keep_count)
            return self._replay_graph(inputs, layout)[:keep_count]

        return forward

    def _compute_logits(self, inputs: Tensor, layout: Tensor, keep_count: int | None = None) -> Tensor:
        tokens, positions, slots, keep = inputs
        tree = PagedTree(layout, self._cache.writing_to(slots))
        return tree_logits(self._model, tokens, positions, tree, keep[:keep_count])

    def _replay_graph(self, inputs: Tensor, layout: Tensor) -> Tensor:
        # A graph holds the addresses of the cache and of the layout, so it cannot outlive either.
        if len(layout) > len(self._layout) or self._cache.capacity != self._captured_capacity:
            self._layout = layout.new_empty(4 * max(len(layout), self._cache.capacity))
            self._graphs, self._pool, self._captured_capacity = {}, None, self._cache.capacity
        self._layout[: len(layout)] = layout
        size = inputs.shape[1]
        if size not in self._graphs:
            self._graphs[size] = None
            return self._compute_logits(inputs, self._layout)
        graph = self._graphs[size]
        if graph is None:
            static = inputs.clone()
            replay, self._pool = capture_graph(lambda: self._compute_logits(static, self._layout), self._pool)
            graph = self._graphs[size] = _Graph(static, replay)
        graph.inputs.copy_(inputs)
        return graph.replay()


def capture_graph(compute: Callable[[], Tensor], pool: Any) -> tuple[Callable[[], Tensor], Any]:
    """Return a function that replays `compute`, and the memory pool for the next capture to share."""
    graph = torch.cuda.CUDAGraph()
    # NCCL's watchdog thread makes CUDA calls of its own, which would abort a global capture.
    with torch.cuda.graph(graph, pool, capture_error_mode="thread_local"):
        output = compute()

    def replay() -> Tensor:
        graph.replay()
        return output

    return replay, graph.pool()


def create_runner(model: Any, cache: SlotCache) -> Runner:
    if not should_use_gpu_kernels(model.device):
        return Runner(model, cache)
    if reason := find_graph_unsupported_reason(model):
        log.warning("CUDA graphs are not used here (%s), so decoding is slower.", reason)
        return Runner(model, cache)
    return GraphRunner(model, cache)


@torch.no_grad()
def find_graph_unsupported_reason(model: Any) -> str | None:
    """Compare a graph's logits with a plain pass's. Triton may lack a compiler, and a layer may read from the GPU."""
    prefix = range(20)
    branches = [Branch(20, prefix), Branch(2, [*prefix, 21, 20], 20), Branch(1, [*prefix, 22], 20)]
    row = CachedRow([*range(22), 20], [*prefix, 21, 20, 22], branches, range(23))
    tokens = on_device(range(5, 28), model.device)

    def prepare_trial(runner_type: type[Runner]) -> Forward:
        cache = SlotCache(model.device)
        cache.take(len(tokens))
        return runner_type(model, cache).prepare_pass(row)

    expected = prepare_trial(Runner)(tokens)
    try:
        forward = prepare_trial(GraphRunner)
        # A failed capture can leave CUDA unusable, so look for its usual cause in the pass before it.
        with _forbid_synchronization():
            forward(tokens.flip(0))
        forward(tokens.flip(0))  # captured on other tokens, so that a replay must read its inputs to pass
        return None if are_logits_close(forward(tokens), expected, model.dtype) else "their results differ"
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # Triton, its compilers and CUDA each raise errors of their own
        return briefly(error)


@contextmanager
def _forbid_synchronization() -> Iterator[None]:
    previous = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(previous)
