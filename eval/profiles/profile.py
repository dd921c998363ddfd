"""A model's profile: accuracy, and (k, b) where the outcomes can tell them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, JsonValue

from ...curriculum.errors import UserError
from .baseline import CallBaseline, call_baseline
from .calibration import POOR_FIT_P, hosmer_lemeshow
from .design import Design, call_count, total_load
from .intervals import compute_proportion_interval
from .likelihood import Interval
from .newton import Array
from .outcomes import Judge, Outcome, check_single_evaluation, graded, judge_of, load_version_of
from .surprise import likelihood_slope, robust_interval

LENGTH_FAILURES = ("context_overflow", "step_limit")
TARGET = 0.5
_PROVENANCE_FIELDS = {"checker_version", "model_hash", "settings", "remedies"}


class Curve(BaseModel):
    """The core of a profile, which is also given for each slice."""

    n: int
    """Scored tasks that need a call. Accuracy and the fit are over these."""
    accuracy: float | None = None
    accuracy_ci: Interval | None = None
    identifiable: bool = False
    reason: str | None = None
    """Why k is not identifiable."""
    k: float | None = None
    b: float | None = None
    k_ci: Interval | None = None
    b_ci: Interval | None = None
    hl_chi2: float | None = None
    hl_p: float | None = None
    b_by_source: dict[str, float] | None = None
    judge: Judge | None = None

    @property
    def fits_poorly(self) -> bool:
        return self.hl_p is not None and self.hl_p < POOR_FIT_P

    def predicted(self, tasks: Sequence[Outcome]) -> Array:
        """The chance that each task passes. The curve must be identifiable."""
        by_source = self.b_by_source or {}
        b = np.array([by_source.get(task.source or "", self.b) for task in tasks], float)
        return np.minimum(np.exp(-(np.array([task.total for task in tasks]) * self.k + b)), 1)


class Profile(Curve):
    boundary: float | None = None
    """The load at which the curve falls to `boundary_target`. None unless k is clearly above 0."""
    boundary_ci: Interval | None = None
    boundary_target: float = TARGET
    boundary_extrapolated: bool = False
    nll_slope: float | None = None
    nll_slope_ci: Interval | None = None
    nll_per_token: float | None = None
    k_given_calls: float | None = None
    k_given_calls_ci: Interval | None = None
    k_without_length_failures: float | None = None
    pooled_k: float | None = None
    pooled_b: float | None = None
    call_baseline: CallBaseline | None = None
    failures: dict[str, int] = {}
    unscored: int = 0
    no_call_n: int = 0
    no_call_accuracy: float | None = None
    accuracy_with_unscored: float | None = None
    """Accuracy with the unscored tasks that need a call counted as failures. None if there are none."""
    accuracy_with_unscored_ci: Interval | None = None
    no_call_accuracy_with_unscored: float | None = None
    trained_on: int = 0
    """The number of scored tasks that overlap the model's training data."""
    accuracy_without_trained_on: float | None = None
    """None unless some tasks that need a call overlap the training data, and some do not."""
    accuracy_without_trained_on_ci: Interval | None = None
    load_version: str | None = None
    checker_version: str | None = None
    model_hash: str | None = None
    settings: dict[str, JsonValue] | None = None
    remedies: list[str] | None = None


def fit_curve(outcomes: Sequence[Outcome]) -> Curve:
    load_version_of(outcomes)
    tasks = graded(outcomes)
    design = Design.of(tasks, total_load)
    curve = Curve(n=len(tasks), reason=design.obstacle, judge=judge_of(outcomes))
    if tasks:
        curve.accuracy, curve.accuracy_ci = _compute_accuracy(tasks)
    if curve.reason is None:
        _add_fit(curve, design)
    return curve


def fit_profile(outcomes: Sequence[Outcome], target: float = TARGET) -> Profile:
    if not 0 < target < 1:
        raise UserError(f"the target accuracy must lie between 0 and 1, not {target:g}")
    check_single_evaluation(outcomes)
    tasks = graded(outcomes)
    no_call = [outcome.success for outcome in outcomes if outcome.success is not None and outcome.calls == 0]
    profile = Profile(
        **dict(fit_curve(outcomes)),
        boundary_target=target,
        call_baseline=call_baseline(tasks),
        failures=dict(Counter(task.failure for task in tasks if task.failure).most_common()),
        unscored=sum(outcome.success is None for outcome in outcomes),
        no_call_n=len(no_call),
        no_call_accuracy=sum(no_call) / len(no_call) if no_call else None,
        trained_on=sum(bool(outcome.trained_on) for outcome in outcomes if outcome.success is not None),
        load_version=load_version_of(outcomes),
        **(outcomes[0].model_dump(include=_PROVENANCE_FIELDS) if outcomes else {}),
    )
    _add_adjusted_accuracies(profile, outcomes)
    several_sources = len({task.source or "" for task in tasks}) > 1
    if several_sources and not (pooled := Design.of(tasks, total_load, by_source=False)).obstacle:
        profile.pooled_k, profile.pooled_b = pooled.fit().theta.tolist()
    if profile.identifiable:
        _add_controls(profile, tasks)
        _add_boundary(profile, Design.of(tasks, total_load))
    _add_likelihood(profile, [task for task in tasks if task.reference_nll is not None])
    return profile


def _compute_accuracy(tasks: Sequence[Outcome]) -> tuple[float, Interval]:
    """An unscored task counts as a failure."""
    pass_count = sum(bool(task.success) for task in tasks)
    return pass_count / len(tasks), compute_proportion_interval(pass_count, len(tasks))


def _add_adjusted_accuracies(profile: Profile, outcomes: Sequence[Outcome]) -> None:
    call_tasks = [outcome for outcome in outcomes if outcome.calls != 0]
    if len(call_tasks) > profile.n:
        profile.accuracy_with_unscored, profile.accuracy_with_unscored_ci = _compute_accuracy(call_tasks)
    no_call_tasks = [outcome for outcome in outcomes if outcome.calls == 0]
    if len(no_call_tasks) > profile.no_call_n:
        profile.no_call_accuracy_with_unscored, _ = _compute_accuracy(no_call_tasks)
    held_out_tasks = [task for task in graded(outcomes) if not task.trained_on]
    if 0 < len(held_out_tasks) < profile.n:
        profile.accuracy_without_trained_on, profile.accuracy_without_trained_on_ci = _compute_accuracy(held_out_tasks)


def _add_fit(curve: Curve, design: Design) -> None:
    fit = design.fit()
    curve.identifiable = True
    curve.k, curve.b = (design.k_and_b @ fit.theta).tolist()
    curve.k_ci, curve.b_ci = fit.intervals(*design.k_and_b)
    if len(design.sources) > 1:
        curve.b_by_source = dict(zip(design.sources, fit.theta[1:].tolist(), strict=True))
    if calibration := hosmer_lemeshow(np.minimum(np.exp(-design.matrix @ fit.theta), 1), design.passed):
        curve.hl_chi2, curve.hl_p = calibration


def _add_boundary(profile: Profile, design: Design) -> None:
    fit, hazard, loads = design.fit(), -float(np.log(profile.boundary_target)), design.matrix[:, 0]
    k, b = (design.k_and_b @ fit.theta).tolist()
    if k > 0 and (ends := fit.quotient_interval(-design.k_and_b[1], hazard, 0)):
        profile.boundary, profile.boundary_ci = max((hazard - b) / k, 0), (max(ends[0], 0), max(ends[1], 0))
        profile.boundary_extrapolated = not loads.min() <= profile.boundary <= loads.max()


def _add_likelihood(profile: Profile, tasks: list[Outcome]) -> None:
    if slope := likelihood_slope(tasks):
        profile.nll_slope, profile.nll_slope_ci = slope.value, robust_interval(slope)
    if tasks and all(task.reference_tokens for task in tasks):
        total = sum(task.reference_nll or 0 for task in tasks)
        profile.nll_per_token = total / sum(task.reference_tokens or 0 for task in tasks)


def _add_controls(profile: Profile, tasks: list[Outcome]) -> None:
    """k with two other explanations taken out: an error rate for each call, and running out of room."""
    if all(task.calls for task in tasks) and not (with_calls := Design.of(tasks, total_load, call_count)).obstacle:
        fit = with_calls.fit()
        profile.k_given_calls, profile.k_given_calls_ci = float(fit.theta[0]), fit.slope_interval(0)
    within_limits = [task for task in tasks if task.failure not in LENGTH_FAILURES]
    if len(within_limits) < len(tasks) and not (design := Design.of(within_limits, total_load)).obstacle:
        profile.k_without_length_failures = float(design.fit().theta[0])
