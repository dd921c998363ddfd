"""The forward pass over a tree, which training and evaluation both use."""

from collections.abc import Sequence
from functools import cache
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from ...curriculum.progress import log
from . import flash, tiled
from .paged import PagedTree
from .tree import Branch, Tree, make_tree

TREE_ATTENTION = "toolload_tree"

Numbers = Sequence[int] | Tensor


class UnsupportedAttention(Exception):
    """The model's attention does something that the tree does not."""


def autocast(model: Any) -> torch.autocast:
    """Compute in the weights' precision. LoRA weights stay float32, for the optimiser's sake."""
    return torch.autocast(model.device.type, torch.bfloat16, enabled=model.dtype == torch.bfloat16)


def on_device(numbers: Numbers, device: torch.device) -> Tensor:
    return torch.as_tensor(numbers, dtype=torch.long, device=device)


def tree_logits(model: Any, tokens: Numbers, positions: Numbers, tree: Tree | PagedTree, keep: Numbers) -> Tensor:
    """The logits at the row's offsets `keep`. Nothing else reaches the output head."""
    device = model.device
    with autocast(model):
        return model(
            input_ids=on_device(tokens, device)[None],
            position_ids=on_device(positions, device)[None],
            # Any 4-D mask stops transformers from building its own, which is quadratic in the row's length.
            attention_mask=torch.empty(1, 1, 0, 0, dtype=torch.bool, device=device),
            logits_to_keep=on_device(keep, device),
            use_cache=False,
            tree=tree,
        ).logits.squeeze(0)


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Any,
    tree: Tree | PagedTree | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if tree is None:
        return sdpa_attention_forward(module, query, key, value, mask, **options)
    for feature in ("sliding_window", "softcap", "s_aux", "position_bias"):
        if options.get(feature) is not None:
            raise UnsupportedAttention(feature)
    scale = options.get("scaling") or query.shape[-1] ** -0.5
    queries, keys, values = (part.squeeze(0).transpose(0, 1).to(value.dtype) for part in (query, key, value))
    parts = tree.store(module.layer_idx, torch.cat([keys, values], -1))
    if isinstance(tree, PagedTree):
        return tree.attend(queries.contiguous(), _joined(parts), scale)[None], None
    kernel = kernel_for(queries.device, queries.dtype, keys.shape[-1], values.shape[-1])
    return TreeAttention.apply(kernel, tree, scale, queries.contiguous(), *parts)[None], None  # pyright: ignore[reportOptionalSubscript]


class TreeAttention(torch.autograd.Function):
    """A softmax over a whole path is those over its two sweeps, weighted by their denominators.

    Keys are gathered again in the backward pass, so that no copy of a prefix is kept for each branch.
    """

    @staticmethod
    def forward(ctx: Any, kernel: ModuleType, tree: Tree, scale: float, queries: Tensor, *parts: Tensor) -> Tensor:
        with torch.autocast(queries.device.type, enabled=False):
            pairs = _joined(parts)
            output, log_totals = kernel.forward(queries, _taken(pairs, tree.own.slots), tree.own, scale)
            if sweep := tree.shared:
                behind = sweep.queries
                on_prefix, log_prefix = kernel.forward(
                    _taken(queries, behind), _taken(pairs, sweep.slots), sweep, scale
                )
                log_totals[behind] = log_whole = torch.logaddexp(log_totals[behind], log_prefix)
                share = (log_prefix - log_whole).exp()[..., None]
                output[behind] = _taken(output, behind).float().lerp(on_prefix.float(), share).to(output.dtype)
        ctx.settings = kernel, tree.own, tree.shared, scale
        ctx.save_for_backward(queries, output, log_totals, *parts)
        return output

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        kernel, own, shared, scale = ctx.settings
        queries, output, log_totals, *parts = ctx.saved_tensors
        with torch.autocast(queries.device.type, enabled=False):
            pairs, gradient = _joined(parts), gradients[0].contiguous()
            to_queries, to_pairs = (torch.zeros_like(part, dtype=torch.float32) for part in (queries, pairs))
            for sweep in filter(None, (own, shared)):
                incoming, asking, *result = (
                    _taken(part, sweep.queries) for part in (gradient, queries, output, log_totals)
                )
                back = kernel.backward(incoming, asking, _taken(pairs, sweep.slots), *result, sweep, scale)
                _add(to_queries, sweep.queries, back[0])
                _add(to_pairs, sweep.slots, back[1])
        return None, None, None, to_queries, *to_pairs.split([len(part) for part in parts])


def _joined(parts: Sequence[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(list(parts))


def _taken(whole: Tensor, index: Tensor | slice) -> Tensor:
    return whole[index] if isinstance(index, slice) else whole.index_select(0, index)


def _add(whole: Tensor, index: Tensor | slice, part: Tensor) -> None:
    if isinstance(index, slice):
        whole[index].add_(part)
    else:
        whole.index_add_(0, index, part.float().contiguous())


@cache
def kernel_for(device: torch.device, dtype: torch.dtype, key_size: int, value_size: int) -> ModuleType:
    if device.type != "cuda" or dtype != torch.bfloat16 or key_size != value_size:
        return tiled
    if fault := flash_fault(device, key_size):
        log.warning("FlashAttention is not used here (%s), so attention is slower.", fault)
        return tiled
    return flash


@torch.enable_grad()
def flash_fault(device: torch.device, size: int) -> str | None:
    """The operators are private and differ between builds, so they are tried against the plain kernel first."""
    prefix = range(40)
    decoding = [Branch(1, [*prefix, 40, 41], 40), Branch(1, [*prefix, 42], 40)]
    random = torch.Generator(device).manual_seed(0)
    for branches in (decoding, [Branch(40, prefix), *decoding, Branch(3, [*prefix, 40, 43, 44, 45], 40)]):
        tree, tokens = make_tree(branches, device), sum(branch.length for branch in branches)
        queries, gradient, pairs = (
            torch.randn(shape, generator=random, device=device, dtype=torch.bfloat16, requires_grad=True)
            for shape in ((tokens, 4, size), (tokens, 4, size), (46, 2, 2 * size))
        )
        try:
            results = []
            for kernel in (flash, tiled):
                output: Any = TreeAttention.apply(kernel, tree, 2 * size**-0.5, queries, pairs)
                results.append((output, *torch.autograd.grad(output, (queries, pairs), gradient)))
            if not all(torch.dist(found, right) <= 0.03 * right.norm() for found, right in zip(*results, strict=True)):
                return "its results differ"
        except (RuntimeError, IndexError) as error:
            return str(error).partition("\n")[0]
    return None


AttentionInterface.register(TREE_ATTENTION, _attend)
AttentionMaskInterface.register(TREE_ATTENTION, sdpa_mask)
