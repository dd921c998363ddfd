"""Merging an adapter into its base model's weights."""

import math
from copy import deepcopy
from typing import Any

import psutil
import torch
from peft.tuners.lora import Linear as LoraLinear
from transformers import AutoModelForCausalLM

from ...curriculum.errors import UserError
from ...eval.models.memory import free_bytes


@torch.no_grad()
def merge_adapter(adapted_model: Any, dtype: torch.dtype) -> Any:
    """Return the plain model in `dtype`. `adapted_model` is modified in place."""
    model = adapted_model.get_base_model()
    load_dtype = model.dtype
    was_tied = _untie_embeddings(model)
    if dtype.itemsize > load_dtype.itemsize:
        model.to(dtype)
    model = adapted_model.merge_and_unload(safe_merge=True)
    if dtype != load_dtype:
        model.to(dtype)
    if was_tied:
        input_embeddings, output_embeddings = model.get_input_embeddings(), model.get_output_embeddings()
        if torch.equal(input_embeddings.weight, output_embeddings.weight):
            output_embeddings.weight = input_embeddings.weight
            _set_tied(model, True)
    return model


@torch.no_grad()
def measure_rounding(adapted_model: Any, dtype: torch.dtype) -> float:
    """Return the L2 error of rounding the merged linear layers to `dtype`, relative to LoRA's change of them."""
    squared_change = squared_error = 0.0
    for layer in adapted_model.modules():
        if isinstance(layer, LoraLinear) and not layer.lora_variant:
            base_layer: Any = layer.get_base_layer()
            weight, delta = base_layer.weight.float(), layer.get_delta_weight(adapted_model.active_adapter).float()
            stored_delta = (weight + delta).to(dtype).float() - weight.to(dtype).float()
            squared_change += delta.square().sum().item()
            squared_error += (stored_delta - delta).square().sum().item()
    return math.sqrt(squared_error / squared_change) if squared_change else 0.0


def check_merge_fits(config: Any, dtype: str) -> None:
    """Refuse a merge that the kernel would kill. The base model is memory-mapped, so only the result counts."""
    with torch.device("meta"):
        parameter_count = AutoModelForCausalLM.from_config(deepcopy(config)).num_parameters()
    required_bytes = parameter_count * getattr(torch, dtype).itemsize
    available_bytes = free_bytes(torch.device("cpu")) + psutil.swap_memory().free
    if required_bytes > available_bytes:
        raise UserError(
            f"merging in {dtype} needs {required_bytes / 1e9:.1f} GB of memory and {available_bytes / 1e9:.1f} GB is "
            "free; export with --adapter, which is exact"
        )


def _untie_embeddings(model: Any) -> bool:
    """Copy a weight that the output and input embeddings share, so that merging into one leaves the other.

    Return whether the config tied them.
    """
    if not getattr(model.config.get_text_config(), "tie_word_embeddings", False):
        return False
    input_parameters = set(model.get_input_embeddings().parameters())
    for module in model.get_output_embeddings().modules():
        for name, parameter in list(module.named_parameters(recurse=False)):
            if name == "weight" and parameter in input_parameters:
                module.weight = torch.nn.Parameter(parameter.clone(), requires_grad=False)
    _set_tied(model, False)
    return True


def _set_tied(model: Any, is_tied: bool) -> None:
    model.config.tie_word_embeddings = model.config.get_text_config().tie_word_embeddings = is_tied
