"""Function-calling reliability: each dimension's score, their plain mean, and the rate of each flaw."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Self, get_args

from pydantic import BaseModel

from .conditions import check_comparable
from .intervals import compute_difference_interval, compute_proportion_interval, compute_stratified_interval
from .likelihood import Interval
from .outcomes import Dimension, Flaw, Outcome


class Rate(BaseModel):
    n: int
    value: float | None = None
    ci: Interval | None = None

    @classmethod
    def of(cls, events: Iterable[object]) -> Self:
        happened = [bool(event) for event in events]
        if not happened:
            return cls(n=0)
        return cls(n=len(happened), value=fmean(happened), ci=compute_proportion_interval(sum(happened), len(happened)))


class Scores(BaseModel):
    dimensions: dict[str, Rate]
    mean: Rate
    """Each dimension counts alike. It has no value unless each has a scored task."""


class Reliability(Scores):
    languages: dict[str, Scores]
    variants: dict[str, Rate]
    flaws: dict[str, Rate]
    """The share of tasks with each, among those where it can occur."""
    mean_with_unscored: Rate | None = None
    """The mean with unscored tasks counted as failures. None if every task was scored."""


def _by_dimension(outcomes: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    """The scored tasks of each dimension that the suite has."""
    present = {task.dimension for task in outcomes}
    return {
        str(name): [task for task in outcomes if task.dimension == name and task.success is not None]
        for name in get_args(Dimension)
        if name in present
    }


def score_dimensions(outcomes: Sequence[Outcome]) -> Scores | None:
    verdicts = {name: [bool(task.success) for task in tasks] for name, tasks in _by_dimension(outcomes).items()}
    rates = {name: Rate.of(values) for name, values in verdicts.items()}
    return Scores(dimensions=rates, mean=_compute_mean(list(verdicts.values()), (0, 1))) if rates else None


def compute_mean_with_unscored(outcomes: Sequence[Outcome]) -> Rate | None:
    if all(task.success is not None for task in outcomes):
        return None
    scores = score_dimensions([task.model_copy(update={"success": bool(task.success)}) for task in outcomes])
    return scores.mean if scores else None


def _compute_mean(strata: Sequence[Sequence[int]], bounds: Interval) -> Rate:
    mean = Rate(n=sum(map(len, strata)))
    if all(strata):
        mean.value, mean.ci = fmean(map(fmean, strata)), compute_stratified_interval(strata, bounds)
    return mean


def _can_occur(flaw: Flaw, task: Outcome) -> bool:
    if flaw == "serial_calls":
        return task.variant == "independent"
    return flaw != "text_instead_of_call" or task.dimension != "refusal"


def measure_reliability(outcomes: Sequence[Outcome]) -> Reliability | None:
    if (scores := score_dimensions(outcomes)) is None:
        return None
    groups = _by_dimension(outcomes)
    scored = [task for tasks in groups.values() for task in tasks]
    languages = {
        language: score_dimensions([task for task in outcomes if task.language == language])
        for language in sorted({task.language for task in scored if task.language})
    }
    return Reliability(
        **dict(scores),
        mean_with_unscored=compute_mean_with_unscored(outcomes),
        languages={language: own for language, own in languages.items() if own},
        variants={
            f"{dimension}: {variant}": Rate.of(task.success for task in tasks if task.variant == variant)
            for dimension, tasks in groups.items()
            for variant in dict.fromkeys(task.variant for task in tasks if task.variant)
        },
        flaws={
            flaw: Rate.of(flaw in (task.flaws or ()) for task in scored if _can_occur(flaw, task))
            for flaw in get_args(Flaw)
        },
    )


def score_changes(outcomes: Sequence[Outcome], baseline: Sequence[Outcome]) -> Scores | None:
    """Paired differences, over the tasks that both have scored."""
    if outcomes and baseline:
        check_comparable({"the model": outcomes[0], "the baseline": baseline[0]})
    before = {task.id: task.success for task in baseline if task.success is not None}
    differences = {
        name: [bool(task.success) - before[task.id] for task in tasks if task.id in before]
        for name, tasks in _by_dimension(outcomes).items()
    }
    changes = {name: _paired(values) for name, values in differences.items()}
    return Scores(dimensions=changes, mean=_compute_mean(list(differences.values()), (-1, 1))) if changes else None


def _paired(differences: Sequence[int]) -> Rate:
    if not differences:
        return Rate(n=0)
    return Rate(n=len(differences), value=fmean(differences), ci=compute_difference_interval(differences))
