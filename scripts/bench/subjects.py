"""The models that the benchmarks run on: pretrained ones, and ones built from their shapes with random weights."""

import os
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import torch
from peft import PeftConfig, PeftModel
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils import find_adapter_config_file, logging

from ...curriculum.chat.format import ChatFormat
from ...curriculum.storage import Json
from ...eval.models.fused import GPU_KERNELS_VARIABLE
from ...eval.models.layers import streamline
from ...eval.models.loading import LocalModel, best_device, chat_format
from ...eval.models.sharing import enable_sharing


def _qwen3(hidden: int, inner: int, layers: int, heads: int, tied: bool) -> Json:
    return {
        "hidden_size": hidden,
        "intermediate_size": inner,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": 8,
        "head_dim": 128,
        "vocab_size": 151936,
        "max_position_embeddings": 40960,
        "tie_word_embeddings": tied,
    }


SHAPES = {
    "Qwen3-0.6B": _qwen3(1024, 3072, 28, 16, tied=True),
    "Qwen3-4B": _qwen3(2560, 9728, 36, 32, tied=True),
    "Qwen3-8B": _qwen3(4096, 12288, 36, 32, tied=False),
}
"""From the models' published configurations."""


OURS, OURS_WITH_KERNELS = "toolload", "toolload, GPU kernels"


def list_own_contenders() -> list[str]:
    return [OURS, OURS_WITH_KERNELS] if torch.cuda.is_available() else [OURS]


def set_gpu_kernels(enabled: bool) -> AbstractContextManager[object]:
    return patch.dict(os.environ, {GPU_KERNELS_VARIABLE: str(int(enabled))})


@dataclass(frozen=True)
class Subject:
    source: str
    """A Hub id, a folder or an adapter. With `shape`, it gives only the tokenizer."""
    shape: Json | None = None
    layers: int | None = None
    dtype: torch.dtype | None = None

    @property
    def chat(self) -> ChatFormat:
        return chat_format(AutoTokenizer.from_pretrained(self.source))

    def network(self, merged: bool = True) -> Any:
        """As transformers alone gives it."""
        logging.set_verbosity_error()  # `layers` leaves weights unused
        logging.disable_progress_bar()
        device, best = best_device()
        dtype, depth = self.dtype or best, {"num_hidden_layers": self.layers} if self.layers else {}
        if self.shape:
            torch.manual_seed(0)
            with device:
                config = AutoConfig.for_model("qwen3", **self.shape | depth)
                return AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
        if find_adapter_config_file(self.source) is None:
            return AutoModelForCausalLM.from_pretrained(
                self.source, dtype=dtype, device_map=device, use_kernels=False, **depth
            )
        base = Subject(str(PeftConfig.from_pretrained(self.source).base_model_name_or_path), dtype=dtype)
        adapted: Any = PeftModel.from_pretrained(base.network(), self.source)
        return adapted.merge_and_unload() if merged else adapted

    def local(self) -> LocalModel:
        network = self.network(merged=False)
        streamline(network)
        return LocalModel(network, self.chat, enable_sharing(network))
