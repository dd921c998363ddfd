"""Finding a model, its tokenizer and its adapter, from a Hub id or a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from peft import PeftModel, get_peft_model_state_dict, load_peft_weights
from transformers import AutoTokenizer
from transformers.utils import cached_file

from ...curriculum.errors import UserError
from ...curriculum.storage import digest
from ..layout import ADAPTER_CONFIG, checkpoints_in
from .hub import download_revision, import_bitsandbytes_offline, split_revision
from .tiny import TINY_MODEL, tiny_model_folder


def find_source(name: str, with_weights: bool = True) -> str:
    """Return what `from_pretrained` takes for a directory, a Hub id, or a Hub id followed by `@revision`."""
    if name == TINY_MODEL:
        return str(tiny_model_folder())
    path = Path(name).expanduser()
    if path.is_dir():
        if not (path / "config.json").exists() and not (path / ADAPTER_CONFIG).exists():
            saved = checkpoints_in(path)
            hint = "; name one of its checkpoints or, to evaluate them all, give `eval` --checkpoints" if saved else ""
            raise UserError(f"model {name}: the folder has no config.json or adapter_config.json{hint}")
        return str(path.resolve())  # adapters record it, and are loaded from anywhere
    repository, revision = split_revision(name)
    if name.startswith((".", "/", "~")) or repository.count("/") > 1 or path.exists():
        raise UserError(f"model {name}: no such folder")
    with reading_model(name):
        return download_revision(repository, revision, with_weights) if revision else name


@contextmanager
def reading_model(source: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the Hub, safetensors and torch each have errors of their own
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"model {source} could not be loaded from a folder or the Hugging Face Hub: {cause}") from error


def load_tokenizer(source: str, base: str) -> Any:
    """An adapter's own tokenizer carries the template that it was trained with."""
    own = cached_file(source, "tokenizer_config.json", _raise_exceptions_for_missing_entries=False)
    if not own and base == source and Path(source).is_dir():
        raise UserError("it has no tokenizer_config.json; copy in its base model's tokenizer, or give `eval` --base")
    return AutoTokenizer.from_pretrained(source if own else base)


def with_adapter(network: Any, source: str) -> PeftModel:
    """PEFT only warns about weights that find no place, and the base model would then be scored."""
    import_bitsandbytes_offline()
    weights = load_peft_weights(source, device="cpu")
    _resize_vocabulary(network, weights)
    adapted = PeftModel.from_pretrained(network, source)
    stored = {name for name in weights if "lora_" in name}
    applied = {name for name in get_peft_model_state_dict(adapted, save_embedding_layers=False) if "lora_" in name}
    if stored != applied:
        raise UserError(f"the adapter does not fit its base model; see {min(stored ^ applied)}")
    return adapted


def _resize_vocabulary(model: Any, adapter_weights: dict[str, Any]) -> None:
    """An adapter that was trained with added tokens stores whole embeddings, of another size than its base's."""
    input_layer, output_layer = model.get_input_embeddings(), model.get_output_embeddings()
    stored_sizes = {
        layer: len(adapter_weights[key])
        for name, layer in model.named_modules()
        if layer in (input_layer, output_layer)
        for part in ("", ".base_layer", ".token_adapter.base_layer")
        if (key := f"base_model.model.{name}{part}.weight") in adapter_weights
    }
    base_size, size = len(input_layer.weight), max(stored_sizes.values(), default=None)
    if size in (None, base_size):
        return
    if size > base_size and len(stored_sizes) < 2 and input_layer.weight is not output_layer.weight:
        raise UserError(
            f"its vocabulary has {size} tokens and its base model's {base_size}, but it does not store both the input "
            "and the output embeddings; save it with save_embedding_layers=True"
        )
    model.resize_token_embeddings(size, mean_resizing=False)


def weights_hash(network: Any) -> str:
    """A sample of every tensor tells models apart, without reading gigabytes."""
    return digest([weight.detach().flatten()[:16].bfloat16().tolist() for weight in network.parameters()])
