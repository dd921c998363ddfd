"""The model and the examples that a run trains on, which all the runs of an ablation have in common."""

from functools import cached_property
from pathlib import Path

from ...curriculum.errors import UserError
from ...curriculum.progress import log
from ...curriculum.storage import digest, read_json, write_json
from ...eval.models.loading import LocalModel, load_model
from ...eval.models.memory import release_memory
from .baseline import Baseline
from .data import Material, trainable
from .manifest import make_manifest, tokens_hash
from .measures import lengths, losses
from .readback import collect_template_warnings
from .recipe import Recipe
from .shared import Shared
from .tokens import tokenize_all


class Pool:
    def __init__(self, recipe: Recipe, material: Material, shared: Shared) -> None:
        self.material, self.shared = material, shared
        self._model_name, self._weights = recipe.model, recipe.weights
        self._model: LocalModel | None = None
        model = self.model
        if hasattr(model.network, "peft_config"):
            raise UserError(f"model {recipe.model} is an adapter; train from a full model, with it as `baseline`")
        self.manifest = make_manifest(material, model, recipe.model)
        self.hashes = self.manifest["hashes"]
        named = recipe.baseline if isinstance(recipe.baseline, str) else None
        self.named_baseline = Baseline.at(Path(named), recipe) if named is not None else None
        if self.named_baseline and not recipe.quantization:
            self.named_baseline.check_base_sample(model.network, recipe.model)
        examples = tokenize_all(material.trajectories, model.chat, recipe.skip_invalid)
        self.data = trainable(material, examples, model.context_length, recipe.hold_out, recipe.train_on_failed)
        self.hashes["tokenisation"] = tokens_hash(self.data.examples)
        warnings = collect_template_warnings(self.data.trajectories, material.suites, model.chat, max_parsed_calls=100)
        self.manifest["template_warnings"] = warnings
        for warning in warnings:
            log.warning("%s", warning)

    @property
    def model(self) -> LocalModel:
        """The starting model, with no adapter."""
        if self._model is None:
            release_memory()  # the last run's trainer refers to itself, and holds its model on the GPU
            self._model = load_model(self._model_name, self._weights)
        return self._model

    def take_model(self) -> LocalModel:
        """Training changes a model, so the next run loads its own."""
        model, self._model = self.model, None
        return model

    def measured(self, key: str) -> dict[str, float]:
        return lengths(self.data.examples) if key == "tokens" else self._losses

    @cached_property
    def _losses(self) -> dict[str, float]:
        return self.shared.value(
            lambda: f"losses-{digest(self.hashes)}.json",
            lambda: losses(self.model, self.data.examples),
            lambda path, values: write_json(path, {"values": values}),
            lambda path: read_json(path)["values"],
        )
