"""What repair and retries achieved, and at what price. These figures stand beside the strict ones."""

from collections.abc import Sequence

from pydantic import BaseModel

from .outcomes import Outcome
from .profile import Curve, fit_curve
from .reliability import Scores, compute_mean_with_unscored, score_dimensions
from .spending import Spending, premium


class Rescue(BaseModel):
    curve: Curve
    scores: Scores | None
    """By dimension, on a reliability suite."""
    tasks: int
    """Those with an invalid reply."""
    gained: int
    lost: int
    unscored: int
    """Of those, the ones that were scored strictly, but not with the remedies."""
    score_with_unscored: float | None = None
    """The accuracy, or the mean over dimensions, with unscored tasks counted as failures."""
    repairs: int
    retries: int
    spending: Spending | None
    retry_premium: float | None


def spending_of(outcomes: Sequence[Outcome]) -> Spending | None:
    return Spending.over([task.usage for task in outcomes if task.usage])


def as_rescued(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """The outcomes with repair and retries."""
    fields = ("success", "failure", "usage")
    return [
        task.model_copy(update={name: getattr(task.rescued, name) for name in fields}) if task.rescued else task
        for task in outcomes
    ]


def has_rescue(outcomes: Sequence[Outcome]) -> bool:
    return any(name.startswith(("repair", "retries")) for task in outcomes for name in task.remedies or ())


def _compute_score_with_unscored(outcomes: Sequence[Outcome]) -> float | None:
    if mean := compute_mean_with_unscored(outcomes):
        return mean.value
    verdicts = [task.success for task in outcomes if task.calls != 0]
    return verdicts.count(True) / len(verdicts) if None in verdicts else None


def summarise_rescue(outcomes: Sequence[Outcome]) -> Rescue | None:
    if not has_rescue(outcomes):
        return None
    after = as_rescued(outcomes)
    tried = [(task.success, task.rescued) for task in outcomes if task.rescued]
    verdicts = [(before, rescued.success) for before, rescued in tried]
    spent = [(one.usage, other.usage) for one, other in zip(outcomes, after, strict=True) if one.usage and other.usage]
    return Rescue(
        curve=fit_curve(after),
        scores=score_dimensions(after),
        tasks=len(tried),
        gained=verdicts.count((False, True)),
        lost=verdicts.count((True, False)),
        unscored=sum(verdict is None for _, verdict in verdicts),
        score_with_unscored=_compute_score_with_unscored(after),
        repairs=sum(rescued.repairs for _, rescued in tried),
        retries=sum(rescued.retries for _, rescued in tried),
        spending=spending_of(after),
        retry_premium=premium(spent),
    )
