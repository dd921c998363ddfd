"""Loading a Hub id, a model folder or a PEFT adapter, on the best device at hand."""

from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from peft import PeftConfig
from transformers import AutoModelForCausalLM, BitsAndBytesConfig
from transformers.utils import find_adapter_config_file
from transformers.utils.logging import disable_progress_bar
from trl.chat_template_utils import add_response_schema

from ...curriculum.chat.format import ChatFormat
from ...curriculum.errors import UserError, located
from ..processes import own_gpu
from .hub import find_commit, import_bitsandbytes_offline, join_revision, split_revision
from .layers import streamline
from .precision import AS_SUITS_THE_DEVICE, Precision, Weights
from .sharing import enable_sharing
from .sources import find_source, load_tokenizer, reading_model, with_adapter


@dataclass
class LocalModel:
    network: Any
    """A transformers causal language model, perhaps inside a PEFT wrapper."""
    chat: ChatFormat
    shares_prefixes: bool
    commit: str | None = None
    """The Hub commit of the base weights, if they come from the Hub."""
    is_pinned: bool = False
    """Whether they were named with a revision, so that a new adapter must name `commit` too."""

    @property
    def context_length(self) -> int:
        limit = getattr(self.network.config.get_text_config(), "max_position_embeddings", None)
        return limit or self.chat.tokenizer.model_max_length

    @property
    def row_tokens(self) -> int:
        """How many tokens to pack into one forward pass."""
        return 8192 if self.network.device.type == "cuda" else 1024


def best_device(precision: Precision = "auto") -> tuple[torch.device, torch.dtype]:
    device, native_bfloat16 = torch.device("cpu"), False
    if torch.cuda.is_available():
        device, native_bfloat16 = torch.device("cuda", own_gpu()), torch.cuda.is_bf16_supported(False)
    halved = native_bfloat16 if precision == "auto" else precision == "bfloat16"
    return device, torch.bfloat16 if halved else torch.float32


def avoid_cudnn_attention() -> None:
    """PyTorch prefers it on an H100, where it builds a plan for each new length, and lengths here rarely repeat."""
    torch.backends.cuda.enable_cudnn_sdp(False)


def load_model(name: str | Path, weights: Weights = AS_SUITS_THE_DEVICE, base: str | None = None) -> LocalModel:
    """`base` takes the place of the base model that an adapter names, and lends its tokenizer to a model with none."""
    disable_progress_bar()
    avoid_cudnn_attention()
    weights.check()
    import_bitsandbytes_offline()
    source = find_source(str(name))
    with reading_model(source):
        is_adapter = find_adapter_config_file(source) is not None
        config = PeftConfig.from_pretrained(source) if is_adapter else None
        named = join_revision(str(config.base_model_name_or_path), config.revision) if config else source
    with located(f"the base model of {name} (--base names another)") if is_adapter else nullcontext():
        base = find_source(base or named)
        network = _whole_network(base if is_adapter else source, weights)
    commit, (repository, revision) = find_commit(network.name_or_path), split_revision(str(name))
    is_pinned = bool(revision) and not is_adapter and not Path(name).exists()
    if is_pinned:  # PEFT records this name, and a path in the cache would mean nothing on another machine
        network.name_or_path = repository
    with reading_model(source):
        tokenizer = load_tokenizer(source, base)
    shares_prefixes = enable_sharing(network)
    if is_adapter:
        with reading_model(source):
            network = with_adapter(network, source)
    streamline(network)
    with located(f"model {name}"):
        chat = chat_format(tokenizer, network.generation_config.eos_token_id)
    return LocalModel(network.eval(), chat, shares_prefixes, commit, is_pinned)


def _whole_network(source: str, weights: Weights) -> Any:
    device, dtype = best_device(weights.precision)
    with reading_model(source):
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            source,
            dtype=dtype,
            device_map=device,
            output_loading_info=True,
            use_kernels=False,  # on a GPU, transformers would fetch them from the Hub
            **_quantised(weights, dtype),
        )
        network, report = loaded
        if missing := sorted(report["missing_keys"]):
            raise UserError(f"{len(missing)} of its weights are missing, such as {missing[0]}")
    for module in network.modules():
        # In eval mode bitsandbytes would rewrite the weights into a layout that has no backward pass.
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
    return network


def chat_format(tokenizer: Any, eos: int | list[int] | None = None) -> ChatFormat:
    """The format, with TRL's parser for the template if the tokenizer brings none. `eos` is a generation config's."""
    if getattr(tokenizer, "response_template", None) is None:
        with suppress(ValueError):  # TRL does not know this template; ChatFormat tries the common form
            add_response_schema(tokenizer)
    return ChatFormat(tokenizer, [eos] if isinstance(eos, int) else eos or ())


def _quantised(weights: Weights, dtype: torch.dtype) -> dict[str, Any]:
    """QLoRA's format: NF4, with the scales quantised too."""
    if not weights.quantization:
        return {}
    config = BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True, bnb_4bit_compute_dtype=dtype
    )
    return {"quantization_config": config}
