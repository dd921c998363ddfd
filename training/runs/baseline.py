"""A checkpoint that training starts from, and that is the run's step 0."""

from pathlib import Path
from typing import Any, NamedTuple

from peft import LoraConfig

from ...curriculum.errors import UserError, located
from ...curriculum.hashing import hash_file
from ...curriculum.storage import read_json
from ...eval.layout import ADAPTER_CONFIG, ADAPTER_WEIGHTS, BASE_MODEL_FILE
from ...eval.models.hub import split_revision
from ...eval.models.identity import check_base_sample, hash_weights
from ...eval.models.sources import find_source
from ..sft.checkpoints import load_adapter_weights
from ..sft.trainer import lora_config
from .integrity import find_damaged_file
from .recipe import Recipe

_SCALING = ("r", "lora_alpha", "use_rslora", "use_dora", "rank_pattern", "alpha_pattern")


class Baseline(NamedTuple):
    path: Path
    hash: str

    @classmethod
    def at(cls, path: Path, recipe: Recipe) -> "Baseline":
        """Refuses an adapter whose weights would mean something else in this run."""
        if not (path / ADAPTER_WEIGHTS).exists():
            raise UserError(f"baseline {path}: no {ADAPTER_WEIGHTS} here; name a checkpoint or a number of steps")
        if damaged_path := find_damaged_file([path / ADAPTER_WEIGHTS]):
            raise UserError(f"baseline: {damaged_path} is truncated or damaged")
        stored, defaults = read_json(path / ADAPTER_CONFIG), LoraConfig()
        wanted = {key: getattr(lora_config(recipe), key) for key in _SCALING}
        if (path / BASE_MODEL_FILE).exists():
            if read_json(path / BASE_MODEL_FILE).get("weights_hash") != hash_weights(recipe.model):
                raise _make_base_error(path, recipe.model)
        elif stored.get("base_model_name_or_path") != split_revision(recipe.model)[0]:
            wanted["base_model_name_or_path"] = find_source(recipe.model)
        for key, value in wanted.items():
            if (found := stored.get(key, getattr(defaults, key))) != value:
                raise UserError(f"baseline {path}: its {key} is {found!r}, and this run's is {value!r}")
        return cls(path, hash_file(path / ADAPTER_WEIGHTS)[:16])

    def check_base_sample(self, model: Any, model_name: str) -> None:
        """For a checkpoint of format version 1, whose run's manifest has the only record of its base model."""
        try:
            check_base_sample(self.path, model)
        except UserError as error:
            raise _make_base_error(self.path, model_name) from error

    def load_into(self, network: Any) -> None:
        with located("baseline"):
            load_adapter_weights(network, self.path)


def _make_base_error(path: Path, model_name: str) -> UserError:
    return UserError(f"baseline {path}: it was trained on other weights than {model_name} has")
