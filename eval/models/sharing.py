"""Deciding whether a model can take the shared-prefix path."""

from typing import Any

import torch

from ...curriculum.progress import log
from .attention import TREE_ATTENTION, UnsupportedAttention, autocast, tree_logits
from .tree import Branch, make_tree


def enable_sharing(model: Any) -> bool:
    """Switch the model to tree attention if that gives its own results. Its ordinary forward pass keeps working."""
    obstacle = _obstacle_in_config(model) or _obstacle_in_trial(model)
    if obstacle:
        log.info("Prefixes cannot be shared (%s); taking the slower, unshared path.", obstacle)
    return obstacle is None


def are_logits_close(actual: torch.Tensor, expected: torch.Tensor, dtype: torch.dtype) -> bool:
    """Whether two forward passes in `dtype` differ by no more than its rounding."""
    tolerance = 0.05 if dtype == torch.bfloat16 else 1e-3
    return bool(torch.dist(actual.float(), expected.float()) <= tolerance * expected.float().norm())


def _obstacle_in_config(model: Any) -> str | None:
    """What a short trial would miss, because it only shows in long sequences."""
    config = model.config.get_text_config()
    layers = set(getattr(config, "layer_types", None) or ())
    if other_layers := layers - {"full_attention"}:
        return f"{', '.join(sorted(other_layers))} layers"
    if not layers and getattr(config, "sliding_window", None):
        return "sliding-window attention"
    if (getattr(config, "rope_parameters", None) or {}).get("rope_type") in ("dynamic", "longrope"):
        return "position encodings that depend on the sequence's length"
    if not model.is_backend_compatible() or model.config._attn_implementation != "sdpa":
        return "attention that cannot be replaced"
    return None


@torch.no_grad()
def _obstacle_in_trial(model: Any) -> str | None:
    prefix, first, second = [5, 6, 7, 8], [9, 10, 11, 12, 13], [14, 15, 16]
    tree = make_tree([Branch(9, range(9)), Branch(3, [0, 1, 2, 3, 9, 10, 11])], model.device)
    with autocast(model):
        alone = model(input_ids=torch.tensor([prefix + second], device=model.device)).logits[0, -3:]
    model.set_attn_implementation(TREE_ATTENTION)
    try:
        packed = tree_logits(model, prefix + first + second, [*range(9), 4, 5, 6], tree, [9, 10, 11])
        obstacle = None if are_logits_close(packed, alone, model.dtype) else "packed results differ"
    except (UnsupportedAttention, AttributeError, RuntimeError, TypeError, ValueError) as error:
        obstacle = f"the model refuses a packed row: {error}"
    if obstacle:
        model.set_attn_implementation("sdpa")
    return obstacle
