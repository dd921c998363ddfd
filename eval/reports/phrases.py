"""Profiles in words: the cells and notes that the terminal and the HTML report both show."""

from collections.abc import Sequence
from typing import Self

from ..profiles.baseline import CallBaseline
from ..profiles.comparison import Comparison, OpenInterval
from ..profiles.omega import OmegaEstimate
from ..profiles.profile import LENGTH_FAILURES, Curve, Profile

HEADER = ("tasks", "accuracy (95% CI)", "k (95% CI)", "b (95% CI)", "fit p")
BASELINE_HEADER = ("AUC of load", "AUC of calls", "difference (95% CI)", "k per call (95% CI)")
PAPER_K_RATIO = 0.45
POOR_FIT = "the curve fits poorly (Hosmer-Lemeshow p < 0.05)"
RECORDED_CALLS = "judged against recorded calls, not a simulator, so another right solution fails"


class Shown(str):
    """A figure as a reader sees it, with the unrounded numbers for a CSV file: one, or one and its interval."""

    numbers: tuple[float | None, ...]

    def __new__(cls, text: str, *numbers: float | None) -> Self:
        shown = super().__new__(cls, text)
        shown.numbers = numbers
        return shown


def number(value: float | None, style: str = "d") -> Shown:
    return Shown("-" if value is None else f"{value:{style}}", value)


def estimate(value: float | None, interval: OpenInterval | None, style: str, absent: str = "-") -> Shown:
    if value is None or interval is None:
        return Shown(absent if value is None else f"{value:{style}}", value, None, None)
    low, high = ("unbounded" if end is None else f"{end:{style}}" for end in interval)
    return Shown(f"{value:{style}} ({low} to {high})", value, *interval)


def in_points(difference: str) -> str:
    """In a sentence, a difference of "+5%" could be read as a relative one."""
    return difference.replace("%", " points", 1).replace("%", "")


def cells(curve: Curve) -> tuple[str, ...]:
    return (
        number(curve.n),
        estimate(curve.accuracy, curve.accuracy_ci, ".1%"),
        estimate(curve.k, curve.k_ci, ".4f", "k not identifiable"),
        estimate(curve.b, curve.b_ci, ".2f"),
        number(curve.hl_p, ".2f"),
    )


def curve_notes(curves: Sequence[Curve]) -> dict[int, str]:
    """By row, for a table of curves."""
    said = (curve.reason or (POOR_FIT if curve.fits_poorly else None) for curve in curves)
    return {at: note for at, note in enumerate(said) if note}


def notes(profile: Profile) -> list[str]:
    """What a reader must know before quoting the row."""
    said = [RECORDED_CALLS] if profile.judge == "recorded-calls" else []
    if profile.reason:
        said.append(f"k not identifiable: {profile.reason}")
    said += list_accuracy_caveats(profile)
    if profile.fits_poorly:
        said.append(POOR_FIT)
    if too_long := sum(profile.failures.get(kind, 0) for kind in LENGTH_FAILURES):
        without = profile.k_without_length_failures
        said.append(
            f"{too_long} failed by context overflow or the step limit"
            + ("" if without is None else f"; k without them is {without:.4f}")
        )
    if cut_off := profile.failures.get("token_limit"):
        said.append(f"{cut_off} failed on a reply cut off at max_new_tokens")
    if profile.pooled_k is not None:
        said.append(f"with one b for all sources, k is {profile.pooled_k:.4f} and b is {profile.pooled_b:.2f}")
    if profile.no_call_n:
        said.append(f"{profile.no_call_n} tasks need no call and are scored apart: {profile.no_call_accuracy:.1%}")
    return said


def list_accuracy_caveats(profile: Profile) -> list[str]:
    """Describe the unscored tasks and the overlap with training data, which both inflate accuracy."""
    caveats = []
    if profile.unscored:
        text = f"{profile.unscored} tasks are unscored and left out"
        if profile.accuracy_with_unscored is not None:
            accuracy = estimate(profile.accuracy_with_unscored, profile.accuracy_with_unscored_ci, ".1%")
            text += f"; with them counted as failures, accuracy is {accuracy}"
        if (no_call_accuracy := profile.no_call_accuracy_with_unscored) is not None:
            text += f"; with them counted as failures, tasks that need no call score {no_call_accuracy:.1%}"
        caveats.append(text)
    if profile.trained_on:
        text = describe_overlap(profile)
        if profile.accuracy_without_trained_on is not None:
            accuracy = estimate(profile.accuracy_without_trained_on, profile.accuracy_without_trained_on_ci, ".1%")
            text += f"; without them, accuracy is {accuracy}"
        caveats.append(text)
    return caveats


def describe_overlap(profile: Profile) -> str:
    task_count = profile.n + profile.no_call_n
    return f"{profile.trained_on} of {task_count} tasks overlap the model's training data, which inflates the score"


def further_header(target: float) -> tuple[str, ...]:
    return f"boundary at {target * 100:g}% (95% CI)", "likelihood slope (95% CI)", "k given calls (95% CI)"


def further_cells(profile: Profile) -> tuple[str, ...]:
    boundary = estimate(profile.boundary, profile.boundary_ci, ".1f")
    return (
        Shown(f"{boundary}, extrapolated", *boundary.numbers) if profile.boundary_extrapolated else boundary,
        estimate(profile.nll_slope, profile.nll_slope_ci, ".4f"),
        estimate(profile.k_given_calls, profile.k_given_calls_ci, ".4f"),
    )


def baseline_cells(baseline: CallBaseline) -> tuple[str, ...]:
    return (
        number(baseline.auc_load, ".3f"),
        number(baseline.auc_calls, ".3f"),
        estimate(baseline.auc_difference, baseline.auc_difference_ci, "+.3f"),
        estimate(baseline.k_per_call, baseline.k_per_call_ci, ".4f"),
    )


def omega_notes(found: OmegaEstimate) -> list[str]:
    if found.k_intrinsic is None:
        return [f"omega not identifiable from intrinsic and extraneous load: {found.reason}"]
    if found.omega_ci is None:
        value = "undefined" if found.omega is None else f"{found.omega:.2f}"
        ratio = f"omega is {value} and its 95% interval is unbounded, as intrinsic load may have no effect"
    else:
        ratio = f"omega is {estimate(found.omega, found.omega_ci, '.2f')}"
        if found.k_intrinsic < 0:
            ratio += ", but is no use as a weight: accuracy rises with intrinsic load"
    return [
        ratio,
        f"a unit of intrinsic load has the effect {estimate(found.k_intrinsic, found.k_intrinsic_ci, '.4f')}, "
        f"and of extraneous load {estimate(found.k_extraneous, found.k_extraneous_ci, '.4f')}",
    ]


def comparison_notes(comparison: Comparison, model: str, baseline: str) -> list[str]:
    ratio = estimate(comparison.k_ratio, comparison.k_ratio_ci, ".2f")
    said = [
        f"{model} against {baseline}, with paired 95% intervals on the same {comparison.n} tasks:",
        f"k ratio: {f'none, as {comparison.reason}' if comparison.reason else ratio}",
    ]
    if comparison.even_ratio is not None:
        said.append(f"k ratio that an even improvement would give: {comparison.even_ratio:.2f}")
    said.append(f"k difference: {estimate(comparison.k_difference, comparison.k_difference_ci, '+.4f')}")
    said.append(
        f"accuracy difference: {estimate(comparison.accuracy_difference, comparison.accuracy_difference_ci, '+.1%')}"
    )
    said += comparison.caveats
    return [*said, RECORDED_CALLS] if comparison.judge == "recorded-calls" else said
