"""An ablation's recipe, and the runs that it stands for."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import field_validator, model_validator

from ...curriculum.errors import UserError
from ...curriculum.schedules.schedule import SHUFFLED, Schedule
from ...eval.layout import run_of_ablation
from ..runs.recipe import Count, Recipe, Seed, load_as

CONTROL = SHUFFLED


class Cell(NamedTuple):
    """One run: an arm with a seed."""

    arm: str
    seed: int
    recipe: Recipe

    @property
    def label(self) -> str:
        return f"{self.arm}, seed {self.seed}"

    def folder(self, out: Path) -> Path:
        return run_of_ablation(out, self.arm, self.seed)


class Study(Recipe):
    arms: dict[str, str] = {}
    """Schedules by name, or a list of them. By default, the recipe's `schedule`. The control is always added."""
    seeds: Count | list[Seed] = 3
    """How many, counting up from `seed`, or which."""

    @field_validator("arms", mode="before")
    @classmethod
    def _arms_are_named(cls, arms: Any) -> Any:
        arms = cls._one_is_a_list(arms)
        if not isinstance(arms, list):
            return arms
        if not all(isinstance(arm, str) for arm in arms):
            raise UserError("expected a list of schedules, or lines of `name: schedule`")
        return _unique([(Schedule.parse(arm).name, arm) for arm in arms])

    @field_validator("arms")
    @classmethod
    def _arms_are_good(cls, arms: dict[str, str]) -> dict[str, str]:
        for name, line in arms.items():
            if not re.fullmatch(r"\w([\w.-]{0,98}\w)?", name):
                raise UserError(f"an arm's name is a folder's: up to 100 letters, digits, _, . and -, not {name!r}")
            if name.lower() == CONTROL and (name, Schedule.parse(line).pacing) != (CONTROL, SHUFFLED):
                raise UserError(f"the name {CONTROL!r} is the control's")
        return _unique([(name, str(Schedule.parse(line))) for name, line in arms.items()])

    @model_validator(mode="after")
    def _can_be_compared(self) -> Self:
        schedules = self.schedules
        if len(schedules) < 2:
            raise UserError(f"an ablation needs an arm besides the control, {CONTROL}; name some in `arms`")
        if len(set(schedules.values())) < len(schedules):
            raise UserError(f"arms: two of {schedules} are the same schedule")
        if not self.seed_list or len(set(self.seed_list)) < len(self.seed_list):
            raise UserError("seeds: expected at least one, and none twice")
        if not self.all_suites:
            raise UserError("an ablation needs a suite to compare its arms on")
        return self

    @property
    def schedules(self) -> dict[str, str]:
        """By arm, the control first. Where the arms agree on a key it has that key, and so their very steps."""
        arms = self.arms or {self.parsed_schedule.name: self.schedule}
        keys = {Schedule.parse(line).key for line in arms.values()}
        control = Schedule(pacing=SHUFFLED, key=keys.pop()) if len(keys) == 1 else SHUFFLED
        return {CONTROL: str(control)} | arms

    @property
    def seed_list(self) -> list[int]:
        return list(range(self.seed, self.seed + self.seeds)) if isinstance(self.seeds, int) else self.seeds

    @property
    def common(self) -> Recipe:
        """What every run has. If one arm needs validation tasks, no arm trains on them."""
        recipe = Recipe.model_validate(self.model_dump(exclude={"arms", "seeds"}))
        sources = (recipe.model_copy(update={"schedule": line}).validation_source for line in self.schedules.values())
        shared = {"schedule": SHUFFLED, "data_seed": self.shared_seed, "validation": next(filter(None, sources), None)}
        return recipe.model_copy(update=shared)

    @property
    def cells(self) -> list[Cell]:
        """Seed by seed, so that an unfinished ablation already has pairs to compare."""
        common, schedules = self.common, self.schedules
        return [
            Cell(arm, seed, common.model_copy(update={"schedule": line, "seed": seed}))
            for seed in self.seed_list
            for arm, line in schedules.items()
        ]

    def find_unused_keys(self) -> dict[str, str]:
        unused = self.common.find_unused_keys()
        if self.arms:
            unused["schedule"] = "`arms` gives each run its schedule"
        if isinstance(self.seeds, list) and (self.data_seed is not None or "data_seed" in unused):
            unused["seed"] = "`seeds` lists each run's seed"
        return unused

    def cell(self, index: int) -> Cell:
        if not 0 <= index < len(cells := self.cells):
            raise UserError(f"there is no run {index}; this ablation has runs 0 to {len(cells) - 1}")
        return cells[index]


def _unique(arms: list[tuple[str, str]]) -> dict[str, str]:
    names = [name.lower() for name, _ in arms]  # some file systems ignore case
    for name in names:
        if names.count(name) > 1:
            raise UserError(f"two arms are named {name!r}; name them yourself, as `name: schedule`")
    return dict(arms)


def load_study(name: str | Path, overrides: Sequence[str] = (), **values: Any) -> Study:
    """As `load_recipe`, with `arms` and `seeds`."""
    return load_as(Study, name, overrides, values)
