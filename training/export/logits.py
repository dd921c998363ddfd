"""Comparing an export's logits with those of the adapter that it was made from."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from transformers.modeling_layers import GradientCheckpointingLayer

from ...curriculum.chat import probes
from ...curriculum.chat.format import ChatFormat
from ...curriculum.errors import UserError

MAX_PROBE_TOKENS = 256
MAX_ADDED_TOKENS = 16
MIN_CHANGE = 1e-3
"""Relative to the logits. The error of a smaller change is measured against this, to stay above float32 noise."""


@dataclass(frozen=True)
class ReferenceLogits:
    token_ids: torch.Tensor
    base_logits: torch.Tensor
    adapter_logits: torch.Tensor
    buffer_dtypes: dict[str, torch.dtype]

    def measure_error(self, model: Any) -> float:
        """Return |model - adapter| / |adapter - base| over the logits, in the L2 or the maximum norm if larger.

        The L2 norm alone would hide a lost change to a single token's logit.
        """
        # Some constants, such as Gemma's embedding scale, are rounded to the dtype that the model is loaded in.
        for name, buffer in model.named_buffers():
            buffer.data = buffer.data.to(self.buffer_dtypes.get(name, buffer.dtype))
        error = compute_logits(model, self.token_ids) - self.adapter_logits
        change = self.adapter_logits - self.base_logits
        norms: list[Callable[[torch.Tensor], torch.Tensor]] = [torch.linalg.vector_norm, lambda x: x.abs().max()]
        ratios = [norm(error) / norm(change).maximum(MIN_CHANGE * norm(self.adapter_logits)) for norm in norms]
        return torch.stack(ratios).max().nan_to_num(nan=torch.inf).item()


def compute_reference_logits(adapted_model: Any, chat: ChatFormat) -> ReferenceLogits:
    token_ids = _build_probe(adapted_model, chat)
    adapter_logits = compute_logits(adapted_model, token_ids)
    if not adapter_logits.isfinite().all():
        raise UserError("the adapter's logits are NaN or infinite; export an earlier checkpoint")
    with adapted_model.disable_adapter():
        base_logits = compute_logits(adapted_model, token_ids)
    buffers = adapted_model.get_base_model().named_buffers()
    buffer_dtypes = {name.replace(".base_layer.", "."): buffer.dtype for name, buffer in buffers}
    return ReferenceLogits(token_ids, base_logits, adapter_logits, buffer_dtypes)


@torch.no_grad()
def compute_logits(model: Any, token_ids: torch.Tensor) -> torch.Tensor:
    """Return the logits minus their mean at each position, which softmax ignores.

    The arithmetic is float32, whose noise is far below an adapter's change. To bound memory, each decoder layer is
    upcast only during its own forward pass.
    """
    layers = [module for module in model.modules() if isinstance(module, GradientCheckpointingLayer)]
    layer_parameters = {parameter for layer in layers for parameter in layer.parameters()}
    with ExitStack() as stack:
        stack.enter_context(_upcast_parameters(set(model.parameters()) - layer_parameters))
        for layer in layers:
            stack.enter_context(_upcast_during_forward(layer))
        logits = model.eval()(input_ids=token_ids, use_cache=False).logits
    logits = logits[:, -token_ids.shape[1] :]  # prompt tuning prepends virtual tokens
    return logits - logits.mean(-1, keepdim=True)


@contextmanager
def _upcast_during_forward(layer: torch.nn.Module) -> Iterator[None]:
    with (
        ExitStack() as stack,
        layer.register_forward_pre_hook(lambda *_: stack.enter_context(_upcast_parameters(layer.parameters()))),
        layer.register_forward_hook(lambda *_: stack.close()),
    ):
        yield


@contextmanager
def _upcast_parameters(parameters: Iterable[torch.nn.Parameter]) -> Iterator[None]:
    originals = [(parameter, parameter.data) for parameter in parameters if parameter.is_floating_point()]
    try:
        for parameter, original in originals:
            parameter.data = original.float()
        yield
    finally:
        for parameter, original in originals:
            parameter.data = original


def _build_probe(adapted_model: Any, chat: ChatFormat) -> torch.Tensor:
    """Return a conversation with a call, followed by the tokens whose embedding rows the adapter may replace."""
    (conversation_ids,) = chat.encode([chat.render(probes.CONVERSATION, probes.TOOLS[:1])])
    added_ids = sorted(chat.tokenizer.get_added_vocab().values())[-MAX_ADDED_TOKENS:]
    trainable_ids = [
        token_id
        for module in adapted_model.modules()
        for token_id in getattr(module, "token_indices", {}).get(adapted_model.active_adapter, [])[:MAX_ADDED_TOKENS]
    ]
    vocabulary_size = adapted_model.config.get_text_config().vocab_size
    extra_ids = [token_id for token_id in dict.fromkeys(added_ids + trainable_ids) if token_id < vocabulary_size]
    first_id, *other_ids = conversation_ids  # the first may be BOS, without which some models degenerate
    return torch.tensor([[first_id, *(other_ids + extra_ids)[1 - MAX_PROBE_TOKENS :]]])
