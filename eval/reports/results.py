"""Stored evaluations, found in a run's or an evaluation's folder and fitted."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pydantic_core import to_jsonable_python

from ...curriculum.errors import UserError, located
from ...curriculum.storage import Json
from ..layout import OUTCOMES_FILE, evaluations_in
from ..profiles.conditions import describe_differences, get_conditions
from ..profiles.omega import OmegaEstimate, estimate_omega
from ..profiles.outcomes import Outcome, read_outcomes
from ..profiles.profile import TARGET, Profile, fit_profile
from ..profiles.references import References, bfcl_outcomes, fit_references
from ..profiles.reliability import Reliability, measure_reliability
from ..profiles.rescue import Rescue, spending_of, summarise_rescue
from ..profiles.slices import Slices, fit_slices
from ..profiles.spending import Spending


@dataclass(frozen=True)
class Result:
    """One model on one suite."""

    name: str
    step: int | None
    """None unless the model is a checkpoint of a run."""
    outcomes: list[Outcome]
    profile: Profile
    slices: Slices
    references: References | None = None
    omega: OmegaEstimate | None = None
    folder: Path | None = None
    """Where its outcomes, and perhaps its rollouts, are stored."""
    arm: str | None = None

    @cached_property
    def reliability(self) -> Reliability | None:
        return measure_reliability(self.outcomes)

    @cached_property
    def rescue(self) -> Rescue | None:
        return summarise_rescue(self.outcomes)

    @cached_property
    def spending(self) -> Spending | None:
        return spending_of(self.outcomes)

    @property
    def remedies(self) -> list[str]:
        return self.outcomes[0].remedies or []

    @property
    def run_folder(self) -> Path | None:
        return self.folder.parents[2] if self.folder and self.step is not None else None

    @property
    def tasks_key(self) -> tuple[str | None, str | None]:
        """Equal for results on the very same tasks."""
        return self.suite, self.outcomes[0].suite_hash

    @property
    def suite(self) -> str | None:
        return self.outcomes[0].suite

    @property
    def label(self) -> str:
        return self.name if self.step is None else f"{self.name}, step {self.step}"

    def to_json(self) -> Json:
        place = {"name": self.name, "step": self.step, "suite": self.suite, "suite_hash": self.outcomes[0].suite_hash}
        optional = {name: getattr(self, name) for name in ("omega", "reliability", "remedies", "rescue", "spending")}
        parts = {"slices": self.slices, "references": self.references}
        parts |= {name: part for name, part in optional.items() if part}
        return place | self.profile.model_dump(mode="json") | to_jsonable_python(parts)


def fit_result(
    outcomes: list[Outcome], name: str, step: int | None = None, omega: bool = False, target: float = TARGET
) -> Result:
    profile, estimate = fit_profile(outcomes, target), estimate_omega(outcomes) if omega else None
    return Result(name, step, outcomes, profile, fit_slices(outcomes), fit_references(outcomes), estimate)


def last_checkpoints(results: Sequence[Result]) -> list[Result]:
    """Of each model or run, its last result on each suite."""
    return list({(result.name, result.suite): result for result in results}.values())


def list_condition_differences(results: Sequence[Result]) -> list[str]:
    """Return a sentence for each condition that differs among the results on a suite, to show beside their table."""
    conditions_by_suite: dict[str | None, dict[str, Json]] = defaultdict(dict)
    for result in results:
        suite, suite_hash = result.tasks_key
        suite_version = {"suite_hash": suite_hash} if suite_hash else {}
        conditions_by_suite[suite][result.label] = get_conditions(result.profile) | suite_version
    return [
        f"The results{f' on {suite}' if suite else ''} were not evaluated alike: they differ in {difference}."
        for suite, conditions in conditions_by_suite.items()
        for difference in describe_differences(conditions).values()
    ]


def beside_references(results: Sequence[Result]) -> list[list[Result]]:
    """The results that hold BFCL's tasks, grouped where those tasks, and so the references' figures, are the same."""
    groups: dict[frozenset[tuple[str | None, float, str | None]], list[Result]] = defaultdict(list)
    for result in results:
        if result.references:
            tasks = frozenset((task.id, task.total, task.source) for task in bfcl_outcomes(result.outcomes))
            groups[tasks].append(result)
    return list(groups.values())


def read_result(path: Path, name: str, step: int | None = None, omega: bool = False, target: float = TARGET) -> Result:
    outcomes = read_outcomes(path)
    folder = path if path.is_dir() else path.parent if path.name == OUTCOMES_FILE else None
    with located(str(path)):
        return replace(fit_result(outcomes, name, step, omega, target), folder=folder)


def read_results(paths: Sequence[str | Path], omega: bool = False, target: float = TARGET) -> list[Result]:
    """Each path is an outcome file, an evaluation's folder or a run's folder."""
    results = []
    for path in map(Path, paths):
        in_run = evaluations_in(path)
        if path.is_dir() and not in_run and not (path / OUTCOMES_FILE).exists():
            raise UserError(f"{path}: no outcomes here; expected a folder that `toolload run` or `eval` wrote")
        name = path.resolve().name if path.is_dir() and len(paths) == 1 else str(path)
        results += [read_result(file, name, step, omega, target) for step, file in in_run or [(None, path)]]
    versions = {result.profile.load_version for result in results} - {None}
    if len(versions) > 1:
        raise UserError(f"these results have load versions {sorted(map(str, versions))}, so their k cannot be compared")
    return results
