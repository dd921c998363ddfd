"""Writing a checkpoint's weights, merged or as an adapter, and checking them as they load from disk."""

import gc
import json
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import torch
from peft import PeftConfig
from safetensors import safe_open
from transformers import AutoConfig, AutoModelForCausalLM, GenerationConfig
from transformers.utils import GENERATION_CONFIG_NAME, cached_file
from transformers.utils.logging import disable_progress_bar

from ...curriculum.chat.format import ChatFormat
from ...curriculum.errors import UserError
from ...curriculum.progress import log, progress
from ...curriculum.storage import Json, read_json
from ...eval.layout import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from ...eval.models.hub import split_revision
from ...eval.models.identity import check_base_sample, hash_weights, record_base_model
from ...eval.models.loading import chat_format
from ...eval.models.sources import find_source, load_tokenizer, reading_model, with_adapter
from .checkpoints import Checkpoint
from .logits import compute_reference_logits
from .merging import check_merge_fits, measure_rounding, merge_adapter
from .paths import get_portable_model_name, shorten_paths
from .serving import ServingConfig, select_parsers


class WrittenWeights(NamedTuple):
    serving: ServingConfig
    logit_error: float | None
    """None for an adapter of a base model that is stored quantised."""
    rounding: float | None = None


def write_adapter(checkpoint: Checkpoint, base: str, directory: Path, max_error: float) -> WrittenWeights:
    shutil.copyfile(checkpoint.path / ADAPTER_WEIGHTS, directory / ADAPTER_WEIGHTS)
    adapter_config = _write_adapter_config(checkpoint, base, directory)
    base_generation_config = _read_generation_config(base)
    chat = _load_chat_format(checkpoint, base, base_generation_config)
    chat.save_for_serving(directory)
    _build_generation_config(base_generation_config, chat).save_pretrained(directory)
    logit_error = None
    if is_stored_quantized(base):
        log.warning("The adapter's logits are not checked, because %s is stored quantised.", base)
    else:
        load_dtype = _select_load_dtype(checkpoint, None)
        with progress("Checking the logits"):
            reference = compute_reference_logits(_load_adapted_model(checkpoint, base, load_dtype), chat)
            gc.collect()
            logit_error = reference.measure_error(_load_adapted_model(checkpoint, base, load_dtype, directory))
        if logit_error > max_error:
            raise UserError(
                f"the copy of {checkpoint.path} is another model: {_describe_error(logit_error, max_error)}"
            )
    record_base_model(directory, hash_weights(base))
    base_eos = base_generation_config.eos_token_id
    base_stop_ids = {*(base_eos if isinstance(base_eos, list) else [base_eos]), chat.tokenizer.eos_token_id}
    serving = ServingConfig(select_parsers(chat), None, adapter_config, not chat.stop_ids <= base_stop_ids)
    return WrittenWeights(serving, logit_error)


def write_merged(
    checkpoint: Checkpoint, base: str, dtype: str | None, directory: Path, max_error: float
) -> WrittenWeights:
    """Merge on the CPU. Without `dtype`, try that of training and then float32, and keep the first that passes."""
    if is_stored_quantized(base):
        raise UserError(f"{base} is stored quantised; give --base the unquantised model, or use --adapter")
    with reading_model(str(checkpoint.path)):
        config = PeftConfig.from_pretrained(str(checkpoint.path))
    if config.is_prompt_learning or config.is_adaption_prompt or getattr(config, "alora_invocation_tokens", None):
        raise UserError(f"{checkpoint.path}: this kind of adapter cannot be merged into weights; use --adapter")
    training_dtype = checkpoint.run.manifest["dtype"] if checkpoint.run else "float32"
    candidates = [dtype] if dtype else list(dict.fromkeys([training_dtype, "float32"]))
    load_dtype = _select_load_dtype(checkpoint, candidates[0])
    base_generation_config = _read_generation_config(base)
    chat = _load_chat_format(checkpoint, base, base_generation_config)
    reference, failure = None, ""
    for candidate in candidates:
        if failure:
            log.info("Merging again in %s, because %s.", candidate, failure)
            for file in directory.glob("model*.safetensors*"):
                file.unlink()
        check_merge_fits(_read_config(base), candidate)
        adapted_model = _load_adapted_model(checkpoint, base, load_dtype)
        with progress("Computing the adapter's logits"):
            reference = reference or compute_reference_logits(adapted_model, chat)
        with progress(f"Merging in {candidate}"):
            rounding = measure_rounding(adapted_model, getattr(torch, candidate))
            merged_model = merge_adapter(adapted_model, getattr(torch, candidate))
            merged_model.generation_config = _build_generation_config(base_generation_config, chat)
            merged_model.save_pretrained(directory)
        del adapted_model, merged_model
        gc.collect()  # a model holds reference cycles, and two may not fit in memory
        with progress("Checking the logits"):
            logit_error = reference.measure_error(_load_plain_model(str(directory), "auto"))
        if logit_error <= max_error:
            chat.save_for_serving(directory)
            return WrittenWeights(ServingConfig(select_parsers(chat), candidate, None, False), logit_error, rounding)
        failure = f"in {candidate} {_describe_error(logit_error, max_error)}"
    alternatives = "--adapter" if candidates[-1] == "float32" else "--dtype float32 or --adapter"
    raise UserError(f"merging {checkpoint.path} gives another model: {failure}; use {alternatives}")


def _describe_error(logit_error: float, max_error: float) -> str:
    return f"the logits are off by {logit_error:.1%} of the adapter's change, above --max-error {max_error:g}"


def _select_load_dtype(checkpoint: Checkpoint, output_dtype: str | None) -> str:
    """Return the smallest dtype that holds the evaluated weights exactly. "auto" is that of the base model's files."""
    if checkpoint.run:
        return checkpoint.run.manifest["dtype"]
    with safe_open(checkpoint.path / ADAPTER_WEIGHTS, "pt") as file:
        # PEFT loads these into the base model's dtype, whereas LoRA's matrices stay float32.
        has_full_weights = any("lora_" not in name for name in file.keys())  # noqa: SIM118 (not a mapping)
    return "float32" if has_full_weights or output_dtype == "float32" else "auto"


def _load_adapted_model(checkpoint: Checkpoint, base: str, dtype: str, adapter_directory: Path | None = None) -> Any:
    """`adapter_directory` holds a copy of the checkpoint to load in its place."""
    with progress("Loading the base model"):
        model = _load_plain_model(find_source(base), dtype)
        check_base_sample(checkpoint.path, model)
        with reading_model(str(checkpoint.path)):
            return with_adapter(model, str(adapter_directory or checkpoint.path))


def _load_plain_model(source: str, dtype: str) -> Any:
    disable_progress_bar()
    with reading_model(source):
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            source, dtype=dtype, output_loading_info=True, use_kernels=False
        )
    model, report = loaded
    if missing_keys := report["missing_keys"]:
        raise UserError(f"{source} lacks {len(missing_keys)} weights, such as {min(missing_keys)}")
    return model


def is_stored_quantized(base: str) -> bool:
    return bool(getattr(_read_config(base), "quantization_config", None))


def _read_config(base: str) -> Any:
    source = find_source(base, with_weights=False)
    with reading_model(source):
        return AutoConfig.from_pretrained(source)


def _write_adapter_config(checkpoint: Checkpoint, base: str, directory: Path) -> Json:
    repository, revision = split_revision(get_portable_model_name(base))
    config = shorten_paths(read_json(checkpoint.path / ADAPTER_CONFIG))
    config |= {"base_model_name_or_path": repository, "revision": revision}
    (directory / ADAPTER_CONFIG).write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")
    return config


def _read_generation_config(base: str) -> Any:
    source = find_source(base)
    with reading_model(source):
        if cached_file(source, GENERATION_CONFIG_NAME, _raise_exceptions_for_missing_entries=False):
            return GenerationConfig.from_pretrained(source)
    return GenerationConfig.from_model_config(_read_config(base))


def _build_generation_config(base_generation_config: Any, chat: ChatFormat) -> GenerationConfig:
    """As evaluated: greedy, with no repetition penalty, and stopping at every token that ends a turn."""
    return GenerationConfig(
        do_sample=False,
        bos_token_id=base_generation_config.bos_token_id,
        pad_token_id=chat.tokenizer.pad_token_id,
        eos_token_id=sorted(chat.stop_ids),
    )


def _load_chat_format(checkpoint: Checkpoint, base: str, base_generation_config: Any) -> ChatFormat:
    with reading_model(str(checkpoint.path)):
        tokenizer = load_tokenizer(str(checkpoint.path), find_source(base))
    return chat_format(tokenizer, base_generation_config.eos_token_id)
