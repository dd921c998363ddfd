"""Two models on the same tasks, with paired intervals."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from .conditions import list_comparison_caveats
from .design import Design, total_load
from .intervals import compute_difference_interval
from .likelihood import Interval
from .matching import matched
from .newton import Array
from .outcomes import Judge, Outcome, judge_of

RESAMPLES = 2000
_COUNTS_AT_ONCE = 100_000

OpenInterval = tuple[float | None, float | None]
"""An end is None if it is unbounded."""


class Comparison(BaseModel):
    """Differences are the model's figure less the baseline's."""

    n: int
    """Tasks that were scored for both and need a call."""
    accuracy_difference: float
    accuracy_difference_ci: Interval
    k_difference: float | None = None
    k_difference_ci: OpenInterval | None = None
    b_difference: float | None = None
    b_difference_ci: OpenInterval | None = None
    k_ratio: float | None = None
    k_ratio_ci: OpenInterval | None = None
    even_ratio: float | None = None
    """ln(accuracy) / ln(baseline accuracy): the `k_ratio` that fewer mistakes at every load alike would give."""
    reason: str | None = None
    """Why there is no `k_ratio`."""
    judge: Judge | None = None
    caveats: list[str] = []
    """Sentences on the settings that differ, or that only one side records."""


def compare(
    model: Sequence[Outcome], baseline: Sequence[Outcome], resamples: int = RESAMPLES, seed: int = 0
) -> Comparison:
    """Tasks are matched by id. The intervals of k and b are the bootstrap's 95% percentile intervals."""
    names = ("the model", "the baseline")
    ours, theirs = (Design.of(tasks, total_load) for tasks in matched(model, baseline, names=names))
    accuracy, baseline_accuracy = float(ours.passed.mean()), float(theirs.passed.mean())
    comparison = Comparison(
        n=len(ours.passed),
        accuracy_difference=accuracy - baseline_accuracy,
        accuracy_difference_ci=compute_difference_interval(ours.passed * 1.0 - theirs.passed),
        judge=judge_of([*model, *baseline]),
        caveats=list_comparison_caveats(dict(zip(names, (model[0], baseline[0]), strict=True))),
        even_ratio=even_ratio(accuracy, baseline_accuracy),
        reason=no_ratio_reason([ours], [theirs]),
    )
    if not (ours.obstacle or theirs.obstacle):
        _add_fits(comparison, ours, theirs, draw_counts(len(ours.passed), resamples, seed))
    return comparison


def draw_counts(tasks: int, resamples: int, seed: int) -> Array:
    """How often each task is drawn, with a row for each resample."""
    return np.random.default_rng(seed).multinomial(tasks, np.full(tasks, 1 / tasks), resamples).astype(float)


def even_ratio(accuracy: float, baseline_accuracy: float) -> float | None:
    if accuracy > 0 and 0 < baseline_accuracy < 1:
        return abs(float(np.log(accuracy) / np.log(baseline_accuracy)))
    return None


def no_ratio_reason(models: Sequence[Design], baselines: Sequence[Design]) -> str | None:
    for whose, designs in (("baseline", baselines), ("model", models)):
        for design in designs:
            if obstacle := design.obstacle:
                return f"the {whose}'s k is not identifiable: {obstacle}"
    if any(design.fit().slope_interval(0)[0] <= 0 for design in baselines):
        return "the baseline's k is not clearly above 0"
    return None


def _add_fits(comparison: Comparison, ours: Design, theirs: Design, counts: Array) -> None:
    fits = ours.fit(), theirs.fit()
    batches = np.array_split(counts, min(len(counts), 1 + counts.size // _COUNTS_AT_ONCE))
    (k, b), (baseline_k, baseline_b) = ((ours.k_and_b @ fit.theta).tolist() for fit in fits)
    (ks, bs), (baseline_ks, baseline_bs) = (
        ours.k_and_b @ np.vstack([fit.refit(batch) for batch in batches]).T for fit in fits
    )
    comparison.k_difference, comparison.k_difference_ci = k - baseline_k, _middle_95(ks - baseline_ks)
    comparison.b_difference, comparison.b_difference_ci = b - baseline_b, _middle_95(bs - baseline_bs)
    if comparison.reason:
        return
    # As the baseline's k falls to 0 the ratio grows without bound; below 0 it must not come back with the other sign.
    with np.errstate(divide="ignore", invalid="ignore"):
        comparison.k_ratio, comparison.k_ratio_ci = k / baseline_k, _middle_95(ks / np.maximum(baseline_ks, 0))


def _middle_95(draws: Array) -> OpenInterval:
    """A resample that gave no figure counts against both ends, since dropping it would narrow the interval."""
    unknown = np.isnan(draws)
    ends: Interval = (
        np.quantile(np.where(unknown, -np.inf, draws), 0.025, method="lower"),
        np.quantile(np.where(unknown, np.inf, draws), 0.975, method="higher"),
    )
    low, high = (float(end) if np.isfinite(end) else None for end in ends)
    return low, high
