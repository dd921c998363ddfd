"""Content hashes of models and adapters, and the record of the base model that an adapter was trained on."""

from pathlib import Path
from typing import Any

from torch.nn import ParameterList
from transformers.utils import cached_file
from transformers.utils.logging import disable_progress_bar

from ...curriculum.errors import UserError, located
from ...curriculum.hashing import hash_file
from ...curriculum.progress import progress
from ...curriculum.storage import Json, digest, read_json, value_at, write_json
from ..layout import ADAPTER_CONFIG, ADAPTER_WEIGHTS, BASE_MODEL_FILE, MANIFEST_FILE, run_holding
from .hub import join_revision
from .sources import find_source, reading_model, weights_hash

# Both in the order in which the libraries look for them.
_ADAPTER_WEIGHT_FILES = (ADAPTER_WEIGHTS, "adapter_model.bin")
_MODEL_WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_TOKENIZER_CONFIG = "tokenizer_config.json"
_CONFIG_FILES = (ADAPTER_CONFIG, "config.json", "generation_config.json", _TOKENIZER_CONFIG)
_IGNORED_KEYS = {"base_model_name_or_path", "_name_or_path", "peft_version", "transformers_version", "inference_mode"}
"""These describe where and how a model was saved, and change no output."""


class _ModelFiles:
    """The files of a directory, read without the network, or of a Hub id, downloaded to the cache that loading uses."""

    def __init__(self, name: str | Path) -> None:
        disable_progress_bar()
        self._name, self._source = name, find_source(str(name))
        self._revision: str | None = None
        if not (config_path := self.find_first(ADAPTER_CONFIG, "config.json")):
            with reading_model(self._source):
                raise UserError("no config.json was found; check the name, and the connection to the Hub")
        self.adapter_config = read_json(config_path) if config_path.name == ADAPTER_CONFIG else None
        if not Path(self._source).is_dir():
            self._revision = config_path.parent.name  # the snapshot's commit: its cached files need no request

    def find_first(self, *file_names: str) -> Path | None:
        with reading_model(self._source):
            for name in file_names:
                path = cached_file(
                    self._source, name, revision=self._revision, _raise_exceptions_for_missing_entries=False
                )
                if path:
                    return Path(path)
        return None

    def find_base(self, base: str | None) -> str | None:
        if (config := self.adapter_config) is not None:
            return base or join_revision(str(config.get("base_model_name_or_path")), config.get("revision"))
        return base if base and not self.find_first(_TOKENIZER_CONFIG) else None

    def hash_weights(self) -> str:
        file_names = _MODEL_WEIGHT_FILES if self.adapter_config is None else _ADAPTER_WEIGHT_FILES
        with progress(f"Reading the weights of {self._name}"):
            path = self.find_first(*file_names)
            with reading_model(self._source):
                if path is None:
                    raise UserError(f"no {file_names[0]} was found")
                if path.suffix != ".json":
                    return digest([hash_file(path)])
                shard_names = sorted(set(read_json(path)["weight_map"].values()))
                shards = (cached_file(self._source, name, revision=self._revision) for name in shard_names)
                return digest([hash_file(Path(str(shard))) for shard in shards])

    def hash_parts(self) -> Json:
        parts: Json = {"weights": self.hash_weights()}
        for name in _CONFIG_FILES:
            if path := self.find_first(name):
                parts[name] = _normalize_config(read_json(path))
        for names in (("tokenizer.json", "tokenizer.model", "vocab.json"), ("chat_template.jinja",)):
            if path := self.find_first(*names):
                parts[path.name] = hash_file(path)
        return parts


def hash_weights(name: str | Path) -> str:
    """Return the hash of the complete weight files of a model directory, an adapter or a Hub id."""
    return _ModelFiles(name).hash_weights()


def hash_model(name: str | Path, base: str | None = None) -> str:
    """Return the hash of the weights, configuration, tokenizer and template that `load_model(name, base=base)` reads.

    An adapter's hash covers its base model. Paths and timestamps do not count.
    """
    files = _ModelFiles(name)
    parts = [files.hash_parts()]
    if base := files.find_base(base):
        with located(_describe_base(name)):
            parts.append(_ModelFiles(base).hash_parts())
    return digest(parts)


def find_base_model(name: str | Path, base: str | None = None) -> str | None:
    """Return the model that supplies an adapter's other weights, or the tokenizer of a model that has none."""
    return _ModelFiles(name).find_base(base)


def record_base_model(directory: Path, base_hash: str) -> None:
    """Store `hash_weights(base)` beside an adapter, for `check_base_model`."""
    write_json(directory / BASE_MODEL_FILE, {"weights_hash": base_hash})


def check_base_model(name: str | Path, base: str | None = None) -> None:
    """Refuse an adapter whose base model's weights differ from the recorded ones. One with no record passes."""
    files = _ModelFiles(name)
    if files.adapter_config is None or not (record_path := files.find_first(BASE_MODEL_FILE)):
        return
    expected, base = read_json(record_path).get("weights_hash"), str(files.find_base(base))
    with located(_describe_base(name)):
        actual = hash_weights(base)
    if actual != expected:
        raise UserError(
            f"{name} was trained on other weights than {base} now has (hash {expected} in its {BASE_MODEL_FILE}, "
            f"now {actual}); name the original base model with --base"
        )


def check_base_sample(checkpoint: Path, model: Any) -> None:
    """Check a run's checkpoint that has no BASE_MODEL_FILE against its manifest's hash of a sample of the weights.

    `model` is the unquantised base model, with or without the checkpoint's adapter.
    """
    if (checkpoint / BASE_MODEL_FILE).is_file() or not (run := run_holding(checkpoint)):
        return
    manifest = read_json(run / MANIFEST_FILE)
    if value_at(manifest, "recipe", "quantization"):  # the hash is then that of the quantised weights
        return
    base_weights = ParameterList(weight for name, weight in model.named_parameters() if "lora_" not in name)
    if weights_hash(base_weights) != value_at(manifest, "hashes", "model weights"):
        raise UserError(
            f"the base model no longer has the weights that {run / MANIFEST_FILE} records for {checkpoint}; "
            "give --base a copy of those"
        )


def _describe_base(name: str | Path) -> str:
    return f"the base model of {name} (--base names another)"


def _normalize_config(config: Json) -> Json:
    if isinstance(config.get("target_modules"), list):  # PEFT writes a set, in arbitrary order
        config = config | {"target_modules": sorted(config["target_modules"])}
    return {key: config[key] for key in sorted(config.keys() - _IGNORED_KEYS)}
