"""A recipe: everything that decides a run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import Field, field_validator, model_validator

from ...curriculum.domains.registry import BUILT_IN, is_domain_file
from ...curriculum.errors import UserError, located, unknown
from ...curriculum.hashing import hash_file
from ...curriculum.schedules.schedule import ADAPTIVE, Schedule, evenly_spaced
from ...curriculum.storage import expand_path
from ...curriculum.synthesis.dials import Dials
from ...curriculum.synthesis.targets import parse_loads
from ...curriculum.trajectories.readers.sources import names_data
from ...eval.rollouts.evaluation import MAX_NEW_TOKENS
from ...eval.suites.catalogue import DEV, SUITES, check_suite_name
from ...eval.suites.logs import LOGS
from ..sft.settings import TrainingSettings
from .recipe_files import read_settings

Count = Annotated[int, Field(ge=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]

FROM_DATA = "data"
"""As `validation`: a share held out of the training data."""

_SYNTHESIS_KEYS = ("synth_n", "synth_loads", "synth_dials")
_RESOLVED_KEYS = {*_SYNTHESIS_KEYS, "data", "tools", "data_seed", "logs_share", "validation_share", "train_on_failed"}
"""A file with all of these is a resolved recipe that a run saved, which lists its unused keys too."""


class Recipe(TrainingSettings):
    model: str
    data: list[str] = []
    """Trajectory files. With none, the run trains on synthetic data."""
    tools: str | None = None
    """A file of tool schemas, for the records of `data` and of suites' files that have none."""
    skip_invalid: bool = False
    train_on_failed: bool = False
    """Whether episodes with a reward under 1 are trained on."""
    domains: list[str] = list(BUILT_IN)
    """What to synthesise: built-in domains, and domains' files. Each file's suite is evaluated too."""
    hold_out: list[str] = []
    """Domains that training never sees, whether the data is synthesised or read."""
    synth_n: Count = 1000
    synth_loads: float | str | list[float] | list[list[float]] | None = Field(default=None, union_mode="left_to_right")
    synth_dials: Dials = Dials()
    data_seed: Seed | None = None
    """For synthesis and the warm-up; by default `seed`. An ablation's runs differ in `seed` and share this."""
    baseline: int | str | None = Field(default=None, union_mode="left_to_right")
    """Where training starts, if not at the model itself: a warm-up of so many shuffled steps, or a checkpoint."""
    schedule: str = "easy-to-hard"
    steps: Count | None = None
    """By default, enough to use each example once."""
    batch_size: Count = 16
    checkpoints: Count | list[Count] = 5
    """How many, evenly spaced, or at which steps. The last step is always one."""
    evaluate: Literal["all", "final"] = "all"
    """Which checkpoints are evaluated, besides step 0."""
    suites: list[str] = ["toolload-mini"]
    limit: Count | None = None
    """The most tasks that are played of each suite, and of the validation tasks."""
    logs_share: Annotated[float, Field(gt=0, lt=1)] = 0.2
    """Of `data`, held out as the suite `logs` if that is named."""
    split_by: str | None = None
    """The column whose equal values stay on one side of a split. By default, each task and conversation does."""
    validation: str | None = None
    """The tasks that steer the adaptive schedule. They are kept out of training under any schedule."""
    validation_share: Annotated[float, Field(gt=0, lt=1)] = 0.1
    max_new_tokens: Count = MAX_NEW_TOKENS
    likelihood: bool = True
    """Whether evaluation also measures the likelihood of the reference calls."""

    @model_validator(mode="before")
    @classmethod
    def _keys_are_known(cls, values: Any) -> Any:
        for key in values:
            if key in ("arms", "seeds") and key not in cls.model_fields:
                raise UserError(f"{key!r} is a key of an ablation; use `toolload ablate`")
            if key not in cls.model_fields:
                raise unknown("recipe key", str(key), cls.model_fields)
            annotation = cls.model_fields[key].annotation
            if isinstance(values[key], bool) and bool not in (annotation, *get_args(annotation)):
                raise UserError(f"{key}: expected no boolean, got {values[key]}")  # pydantic would take True for 1
        return values

    @field_validator("data", "tools", "domains", "hold_out", "suites", "validation", "baseline")
    @classmethod
    def _expand_home(cls, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(cls._expand_home, value))
        return str(expand_path(value)) if isinstance(value, str) and value.startswith("~") else value

    @field_validator("data", "domains", "hold_out", "suites", mode="before")
    @classmethod
    def _one_is_a_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value or []

    @field_validator("report_to", mode="before")
    @classmethod
    def _none_is_no_tracker(cls, value: Any) -> Any:
        return [] if value == "none" else cls._one_is_a_list(value)

    @field_validator("baseline")
    @classmethod
    def _baseline_is_steps_or_a_folder(cls, baseline: Any) -> Any:
        if isinstance(baseline, int) and baseline < 1:
            raise UserError(f"expected a number of warm-up steps or a checkpoint's folder, not {baseline!r}")
        return baseline

    @field_validator("schedule")
    @classmethod
    def _schedule_is_known(cls, schedule: str) -> str:
        return str(Schedule.parse(schedule))

    @field_validator("suites")
    @classmethod
    def _suites_are_known(cls, suites: list[str]) -> list[str]:
        for suite in suites:
            if suite != LOGS:
                check_suite_name(suite)
        return list(dict.fromkeys(suites))

    @field_validator("domains", "hold_out")
    @classmethod
    def _domains_are_known(cls, domains: list[str]) -> list[str]:
        for domain in domains:
            if domain not in BUILT_IN and not is_domain_file(domain):
                raise unknown("domain", domain, BUILT_IN)
        return list(dict.fromkeys(domains))

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.synth_loads is not None:
            parse_loads(self.synth_loads)
        if LOGS in self.suites and not self.data:
            raise UserError(f"the suite {LOGS!r} is held out of `data`, and there is none")
        if self.validation not in (None, FROM_DATA):
            check_suite_name(self.validation)
            if self.validation in self.all_suites or not (self.validation.endswith(DEV) or _is_data(self.validation)):
                raise UserError(
                    f"validation: {self.validation} is a test suite, and may not steer training; "
                    f"name a {DEV} twin, a file of trajectories, or {FROM_DATA!r}"
                )
        return self

    @property
    def parsed_schedule(self) -> Schedule:
        return Schedule.parse(self.schedule)

    @property
    def shared_seed(self) -> int:
        return self.seed if self.data_seed is None else self.data_seed

    @property
    def validation_source(self) -> str | None:
        if self.validation or self.parsed_schedule.pacing != ADAPTIVE:
            return self.validation
        twins = (name + DEV for name in self.all_suites if name + DEV in SUITES or is_domain_file(name))
        # The load of a user's own data may have little to do with a generated suite's.
        return next((twin for twin in twins if not self.data and twin not in self.all_suites), FROM_DATA)

    @property
    def all_suites(self) -> list[str]:
        return list(dict.fromkeys([*self.suites, *filter(is_domain_file, self.domains + self.hold_out)]))

    @property
    def input_paths(self) -> list[str | Path | None]:
        """The files, directories and globs that a run reads."""
        suites = [name for name in [*self.all_suites, self.validation] if name not in (None, LOGS, FROM_DATA, *SUITES)]
        baseline = self.baseline if isinstance(self.baseline, str) else None
        return [self.model, *self.data, self.tools, baseline, *suites, *self.parsed_schedule.source_files]

    def hash_schedule_files(self) -> dict[str, str]:
        """Return manifest hashes of the Python files of the pacing and the key."""
        return {f"schedule file {path}": hash_file(expand_path(path)) for path in self.parsed_schedule.source_files}

    def find_unused_keys(self) -> dict[str, str]:
        """Return the keys that have no effect beside the recipe's other settings, each with the reason."""
        source, unused = self.validation_source, {}
        if self.data:
            unused |= dict.fromkeys(_SYNTHESIS_KEYS, "nothing is synthesised when `data` is given")
            if not any(map(is_domain_file, self.domains)):
                unused["domains"] = "nothing is synthesised when `data` is given"
            if not isinstance(self.baseline, int):
                unused["data_seed"] = "there is no synthesis and no warm-up"
        else:
            unused["train_on_failed"] = "there is no `data`, and no synthesised episode fails"
            if not any(_is_data(name) for name in [*self.suites, source] if name not in (None, FROM_DATA)):
                unused["tools"] = "there is no `data`, and no suite is a file of trajectories"
        if LOGS not in self.suites:
            unused["logs_share"] = f"`suites` does not include {LOGS!r}"
        if source != FROM_DATA:
            unused["validation_share"] = f"`validation` is not {FROM_DATA!r}"
            if LOGS not in self.suites:
                unused["split_by"] = f"`suites` does not include {LOGS!r}, and `validation` is not {FROM_DATA!r}"
        if not self.all_suites:
            unused["evaluate"] = "`suites` is empty"
        if self.steps and isinstance(self.checkpoints, list) and max(self.checkpoints, default=0) > self.steps:
            unused["checkpoints"] = f"its step {max(self.checkpoints)} is after the last, steps={self.steps}"
        return unused

    def checkpoint_steps(self, steps: int) -> list[int]:
        asked = evenly_spaced(self.checkpoints, steps) if isinstance(self.checkpoints, int) else self.checkpoints
        return sorted({step for step in asked if step < steps} | {*self.parsed_schedule.stage_ends(steps)})


def _is_data(name: str) -> bool:
    return name not in SUITES and names_data(name)


RecipeType = TypeVar("RecipeType", bound=Recipe)


def load_as(kind: type[RecipeType], name: str | Path, overrides: Sequence[str], values: dict[str, Any]) -> RecipeType:
    """Refuses a setting of the user's that has no effect. Those of a shipped or a saved recipe are only defaults."""
    settings = read_settings(name, overrides, values)
    with located(f"recipe {name}"):
        recipe = kind.model_validate(settings.file | settings.overrides)
        is_user_file = not settings.is_shipped and not settings.file.keys() >= _RESOLVED_KEYS
        user_keys = {*settings.overrides, *(settings.file if is_user_file else ())}
        for key, reason in recipe.find_unused_keys().items():
            is_off = any(getattr(recipe, key) is off for off in (None, False))
            if key in user_keys and not is_off:
                raise UserError(f"{key} has no effect, since {reason}; remove it")
    return recipe


def load_recipe(name: str | Path, overrides: Sequence[str] = (), **values: Any) -> Recipe:
    """A shipped recipe by name, or a YAML file; then `key=value` strings and keyword values on top."""
    return load_as(Recipe, name, overrides, values)
