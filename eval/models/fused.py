"""LoRA and RMSNorm in fewer kernels, since each elementwise step reads and writes a whole activation."""

import os
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import rms_norm

GPU_KERNELS_VARIABLE = "TOOLLOAD_GPU_KERNELS"


def should_use_gpu_kernels(device: torch.device) -> bool:
    """Whether to fuse RMSNorm and decode with CUDA graphs. Both are opt-in until they have been measured on a GPU."""
    return device.type == "cuda" and os.environ.get(GPU_KERNELS_VARIABLE) == "1"


class LoraLinear(torch.autograd.Function):
    """A frozen linear layer with its adapter, in the layer's dtype. The large product adds the small one as it ends."""

    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None, down: Tensor, up: Tensor, scaling: float
    ) -> Tensor:
        rows, down, up = (part.to(weight.dtype) for part in (rows, down, up))
        low_rank = rows.mm(down.T)
        ctx.save_for_backward(rows, weight, down, up, low_rank)
        ctx.scaling = scaling
        output = low_rank.mm(up.T).addmm_(rows, weight.T, beta=scaling)
        return output if bias is None else output.add_(bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight, down, up, low_rank = ctx.saved_tensors
        gradient, scaling = gradients[0], ctx.scaling
        to_low_rank = gradient.mm(up).mul_(scaling)
        to_rows = to_low_rank.mm(down).addmm_(gradient, weight) if ctx.needs_input_grad[0] else None
        return to_rows, None, None, to_low_rank.T.mm(rows), gradient.T.mm(low_rank).mul_(scaling), None


def apply_rms_norm(norm: Any, hidden_states: Tensor) -> Tensor:
    """The forward pass of Llama's RMSNorm in one kernel, which keeps no float32 copy for the backward pass."""
    if hidden_states.dtype != norm.weight.dtype:
        return type(norm).forward(norm, hidden_states)
    with torch.autocast(hidden_states.device.type, enabled=False):  # it would return float32
        return rms_norm(hidden_states, norm.weight.shape, norm.weight, norm.variance_epsilon)


def has_fused_norms(model: Any) -> bool:
    return any(getattr(vars(module).get("forward"), "__func__", None) is apply_rms_norm for module in model.modules())
