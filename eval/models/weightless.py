"""A model as far as it can be known without its weights."""

from contextlib import suppress
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, GenerationConfig
from transformers.utils import find_adapter_config_file

from ...curriculum.errors import UserError, located
from .loading import LocalModel, chat_format
from .sources import find_source, load_tokenizer, reading_model


def load_weightless(name: str) -> LocalModel:
    """Its network has shapes only, and cannot be run."""
    source = find_source(name, with_weights=False)
    with reading_model(source):
        if find_adapter_config_file(source) is not None:
            raise UserError("it is an adapter; train from a full model, with it as `baseline`")
        with torch.device("meta"):
            network: Any = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(source))
        with suppress(OSError):  # it has no generation_config.json
            network.generation_config = GenerationConfig.from_pretrained(source)
        tokenizer = load_tokenizer(source, source)
    with located(f"model {name}"):
        return LocalModel(network, chat_format(tokenizer, network.generation_config.eos_token_id), False)
