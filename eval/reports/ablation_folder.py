"""An ablation's folder, read from `ablation.json` and whichever outcome files exist."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, model_validator

from ...curriculum.errors import UserError, located
from ...curriculum.storage import read_json
from ..layout import ABLATION_FILE, evaluations_in, run_of_ablation
from ..profiles.outcomes import load_version_of, read_outcomes
from ..profiles.profile import TARGET, fit_profile
from .ablation_checks import check_manifests, check_poolable
from .lessons import read_steps
from .results import Result, read_result


class Layout(BaseModel):
    control: str
    arms: list[str]
    seeds: list[int] = Field(min_length=1)
    steps: int
    suites: list[str] = []

    @model_validator(mode="after")
    def _control_first_and_nothing_twice(self) -> Self:
        self.arms, self.seeds = list(dict.fromkeys([self.control, *self.arms])), list(dict.fromkeys(self.seeds))
        return self


@dataclass(frozen=True)
class Run:
    arm: str
    seed: int
    results: list[Result]
    """Of every checkpoint that was evaluated, on every suite."""
    trained_tokens: int | None
    """None unless every step is on record."""


@dataclass(frozen=True)
class StoredAblation:
    layout: Layout
    runs: list[Run]

    @property
    def results(self) -> list[Result]:
        return [result for run in self.runs for result in run.results]

    def finals(self, suite: str | None) -> dict[str, dict[int, Result]]:
        """By arm and seed. An unfinished run is absent: its latest checkpoint had a smaller budget."""
        found: dict[str, dict[int, Result]] = {arm: {} for arm in self.layout.arms}
        for run in self.runs:
            for result in run.results:
                if result.step == self.layout.steps and result.suite == suite:
                    found[run.arm][run.seed] = result
        return found

    def trained_tokens(self, arm: str, seeds: list[int]) -> float | None:
        """The mean over those seeds."""
        counts = [run.trained_tokens for run in self.runs if run.arm == arm and run.seed in seeds]
        return None if not counts or None in counts else sum(filter(None, counts)) / len(counts)


def read_ablation(folder: Path, target: float = TARGET) -> StoredAblation:
    stored = read_json(folder / ABLATION_FILE)
    with located(str(folder / ABLATION_FILE)):
        layout = Layout.model_validate(stored)
    order = {suite: at for at, suite in enumerate(layout.suites)}
    runs = []
    for arm in layout.arms:
        for seed in layout.seeds:
            path = run_of_ablation(folder, arm, seed)
            files = sorted(
                evaluations_in(path), key=lambda found: (found[0], order.get(found[1].parent.name, len(order)))
            )
            results = [_read(file, f"{arm}, seed {seed}", step, layout, target) for step, file in files]
            runs.append(Run(arm, seed, [replace(one, arm=arm) for one in results], _trained_tokens(path, layout.steps)))
    study = StoredAblation(layout, runs)
    with located(str(folder)):
        load_version_of([result.outcomes[0] for result in study.results])
        check_poolable(study.results)
        check_manifests(folder, layout.arms, layout.seeds, stored.get("hashes") or {})
    return study


def _read(file: Path, name: str, step: int, layout: Layout, target: float) -> Result:
    if step == layout.steps:
        return read_result(file, name, step, target=target)
    outcomes = read_outcomes(file)  # slices are most of the work, and an earlier checkpoint's are in its own report
    with located(str(file)):
        return Result(name, step, outcomes, fit_profile(outcomes, target), {}, folder=file.parent)


def _trained_tokens(run: Path, steps: int) -> int | None:
    with suppress(UserError):
        counts = {step.step: step.trained_tokens for step in read_steps(run) if step.trained_tokens is not None}
        return sum(counts.values()) if len(counts) == steps else None
    return None
