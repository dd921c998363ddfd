"""Cheaper forms of a model's layers, with the same results."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import MethodType
from typing import Any

import torch
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers.models.llama.modeling_llama import LlamaMLP, LlamaRMSNorm

from .cpu import OneDnnLinear, laid_out, use_onednn
from .fused import LoraLinear, apply_rms_norm, should_use_gpu_kernels
from .memory import free_bytes


def streamline(network: nn.Module) -> None:
    """Call it again after adding an adapter."""
    use_onednn(network)
    for module in network.modules():
        if "forward" in vars(module):  # it has been replaced already, here or by accelerate
            continue
        if isinstance(module, LoraLayer) and isinstance(module.get_base_layer(), nn.Linear):
            module.forward = MethodType(_adapted, module)
        elif _has_forward_of(module, LlamaMLP):
            module.forward = MethodType(_gated, module)
        elif _has_forward_of(module, LlamaRMSNorm) and should_use_gpu_kernels(next(module.parameters()).device):
            module.forward = MethodType(apply_rms_norm, module)


def _plain_adapter(layer: Any) -> str | None:
    """The name of the layer's adapter, if it is in use and only adds a scaled product of two matrices."""
    if layer.disable_adapters or layer.merged or len(layer.active_adapters) != 1:
        return None
    (name,) = layer.active_adapters
    plain = name in layer.lora_A and name not in layer.lora_variant and not layer.lora_bias[name]
    return name if plain and not (layer.training and isinstance(layer.lora_dropout[name], nn.Dropout)) else None


def _adapted(layer: Any, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """PEFT copies the input to float32, which autocast then copies back, and makes three copies of the output."""
    name = None if args or kwargs else _plain_adapter(layer)
    if name is None or not (
        input.dtype == layer.lora_A[name].weight.dtype or torch.is_autocast_enabled(input.device.type)
    ):
        return type(layer).forward(layer, input, *args, **kwargs)
    rows = input.flatten(0, -2)
    base, down, up, scaling = layer.base_layer, layer.lora_A[name], layer.lora_B[name], layer.scaling[name]
    if type(base) is nn.Linear and not any(weight.requires_grad for weight in base.parameters()):
        output: Any = LoraLinear.apply(rows, base.weight, base.bias, down.weight, up.weight, scaling)
    else:  # quantised, or through oneDNN
        output = up(down(rows) * scaling).add_(base(rows))
    return output.unflatten(0, input.shape[:-1])


def _gated(block: Any, input: Tensor) -> Tensor:
    """The activation is cheap to compute again, and is a seventh of what a layer keeps for its backward pass."""
    parts = block.act_fn, block.gate_proj(input), block.up_proj(input)
    if not torch.is_grad_enabled():
        return block.down_proj(_gate(*parts))
    return block.down_proj(checkpoint(_gate, *parts, use_reentrant=False, preserve_rng_state=False))


def _gate(activation: nn.Module, gate: Tensor, up: Tensor) -> Tensor:
    return activation(gate) * up


def _has_forward_of(module: nn.Module, original: type[nn.Module]) -> bool:
    """Whether the module's forward pass is a copy of `original`'s, as most models' are of Llama's."""
    actual, expected = getattr(type(module).forward, "__code__", None), original.forward.__code__
    return actual is not None and all(
        getattr(actual, part) == getattr(expected, part) for part in ("co_code", "co_names", "co_consts")
    )


@contextmanager
def for_inference(network: nn.Module) -> Iterator[None]:
    """On a CPU with memory to spare, use copies of the weights with the adapter merged in.

    The weights themselves are untouched, since merging and unmerging would round them. In bfloat16 a merge would
    round away much of the adapter.
    """
    network.eval()
    layers = list(_onednn_layers(network))
    if sum(layer.weight.nbytes for layer in layers) > free_bytes(torch.device("cpu")) // 3:
        layers = []
    before = [vars(layer).get("forward") for layer in layers]
    try:
        for layer in layers:
            layer.forward = laid_out(_merged_weight(layer), layer.bias)
        yield
    finally:
        for layer, forward in zip(layers, before, strict=True):
            vars(layer).pop("forward", None)
            if forward:
                layer.forward = forward


def _onednn_layers(module: Any) -> Iterator[Any]:
    if isinstance(module, LoraLayer):
        if isinstance(module.base_layer, OneDnnLinear) and _plain_adapter(module):
            yield module
    elif isinstance(module, OneDnnLinear):
        yield module
    else:
        for child in module.children():
            yield from _onednn_layers(child)


@torch.no_grad()
def _merged_weight(layer: Any) -> Tensor:
    if isinstance(layer, LoraLayer):
        return layer.weight + layer.get_delta_weight(_plain_adapter(layer))  # pyright: ignore[reportAttributeAccessIssue]
    return layer.weight.detach()
