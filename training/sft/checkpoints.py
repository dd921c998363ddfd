"""Writing a checkpoint whole, and reading its weights back."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from peft import get_peft_model_state_dict, load_peft_weights, set_peft_model_state_dict
from peft.tuners.trainable_tokens import TrainableTokensLayer
from safetensors import SafetensorError

from ...curriculum.errors import UserError, briefly
from ...curriculum.storage import appearing
from ...eval.layout import ADAPTER_WEIGHTS


@contextmanager
def whole_checkpoint(path: Path) -> Iterator[Path]:
    """Where to write the checkpoint that is to appear at `path`."""
    try:
        with appearing(path) as scratch:
            yield scratch
    except Exception as error:  # torch, safetensors and tokenizers each report a full disk in their own way
        cause, free = briefly(error), shutil.disk_usage(path.parent).free
        raise UserError(
            f"{path} could not be written ({cause}); its disk has {free / 1e6:,.0f} MB free. "
            "Earlier checkpoints are good, and the same command resumes from the last"
        ) from error


def load_adapter_weights(network: Any, path: Path) -> None:
    """Through the CPU, so that each process touches only its own GPU. PEFT would pass over weights that do not fit."""
    try:
        weights = load_peft_weights(str(path), device="cpu")
    except SafetensorError as error:
        raise UserError(f"{path / ADAPTER_WEIGHTS}: its weights are damaged ({error})") from error
    blank_adapter(network)
    blank_weights = get_peft_model_state_dict(network, save_embedding_layers=False)
    # An adapter that trained no token rows has the base model's.
    weights = {name: rows for name, rows in blank_weights.items() if "trainable_tokens" in name} | weights
    if odd := weights.keys() ^ blank_weights.keys():
        raise UserError(f"{path}: it adapts other layers than this run does; see {min(odd)}")
    set_peft_model_state_dict(network, weights)


def blank_adapter(network: Any) -> None:
    """As a new one, it then changes nothing. Switching it off would take another route, which rounds otherwise."""
    for weight in network.parameters():
        if weight.requires_grad:
            weight.data.zero_()
    for layer in network.modules():
        if isinstance(layer, TrainableTokensLayer):  # its rows replace the base rows, despite the name "delta"
            for name, rows in layer.trainable_tokens_delta.items():
                rows.data.copy_(layer.trainable_tokens_original[name])
