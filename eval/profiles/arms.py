"""An ablation's arms against its control, on their final checkpoints, and whether each helped."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from .calibration import quantile_groups
from .comparison import even_ratio, no_ratio_reason
from .design import Design, total_load
from .influence import Statistic, k_and_b, pass_rate
from .likelihood import Interval
from .matching import matched
from .outcomes import Outcome
from .seeds import ALPHA, SeedMean, holm, ratio_interval
from .surprise import likelihood_slope

MIN_SEEDS = 3
TOKEN_TOLERANCE = 0.05
"""By this share an arm's trained tokens may differ from the control's, and count as an equal budget."""
TOLERATED_LOSS = 0.02
"""Accuracy is "no worse" if it was measured no lower, and a true loss of this much is ruled out."""

SECONDARY_ALPHA = 0.01
"""k is the question. With the other measures also tested at 5%, false alarms would pass 5%."""

MEASURES = ("k", "b", "accuracy", "easy_accuracy", "nll_slope")

Runs = Mapping[int, Sequence[Outcome]]
"""By seed."""

Verdict = Literal[
    "helped",
    "hurt",
    "traded accuracy for k",
    "lower k, accuracy in doubt",
    "higher k, accuracy no lower",
    "no detectable difference",
    "no detectable difference in k",
    "no verdict",
]


class Mean(NamedTuple):
    value: float
    ci: Interval | None


class Difference(BaseModel):
    """The arm's figure less the control's, as a mean over seeds."""

    value: float
    arm: float
    control: float
    by_seed: list[float]
    ci: Interval | None = None
    """95%, for this arm alone. It takes two seeds."""
    at_least: float | None = None
    """The one-sided 95% lower bound."""
    p: float | None = None
    """After Holm's correction over the arms. It takes three seeds."""
    alpha: float = ALPHA
    detectable: float | None = None

    @property
    def is_detected(self) -> bool:
        return self.p is not None and self.p < self.alpha

    @property
    def is_no_worse(self) -> bool:
        # With few seeds, "not significantly worse" would let heavy forgetting through.
        return self.value > -1e-12 and self.at_least is not None and self.at_least > -TOLERATED_LOSS


class ArmComparison(BaseModel):
    arm: str
    control: str
    seeds: list[int]
    """Those that both have finished."""
    n: int
    differences: dict[str, Difference] = {}
    verdict: Verdict = "no verdict"
    reason: str | None = None
    """Why there is no verdict."""


class BaselineRatio(BaseModel):
    """An arm's mean k over that of its runs' baselines."""

    k_ratio: float | None = None
    k_ratio_ci: Interval | None = None
    even_ratio: float | None = None
    reason: str | None = None


def compare_arms(arms: Mapping[str, Runs], control: str) -> list[ArmComparison]:
    """List every planned arm, even with no finished run, since each counts in Holm's correction."""
    keys = [(arm, seed) for arm, runs in arms.items() for seed in sorted(runs)]
    names = [f"{arm}, seed {seed}" for arm, seed in keys]
    tasks = matched(*(arms[arm][seed] for arm, seed in keys), names=names) if keys else []
    measured = dict(zip(keys, map(_measure, tasks), strict=True))
    others = [arm for arm in arms if arm != control]
    comparisons = []
    for arm in others:
        seeds = sorted(arms[arm].keys() & arms[control].keys())
        comparison = ArmComparison(arm=arm, control=control, seeds=seeds, n=len(tasks[0]) if tasks else 0)
        ours, theirs = ([measured[name, seed] for seed in seeds] for name in (arm, control))
        for measure in MEASURES:
            # Leaving out the seeds with no k would keep just an arm's luckier runs.
            if seeds and all(measure in run for run in ours + theirs):
                pair = [run[measure] for run in ours], [run[measure] for run in theirs]
                alpha = ALPHA if measure == "k" else SECONDARY_ALPHA
                comparison.differences[measure] = _difference(*pair, len(others), alpha)
        comparisons.append(comparison)
    for measure in MEASURES:
        _correct([comparison.differences.get(measure) for comparison in comparisons])
    for comparison in comparisons:
        comparison.verdict, comparison.reason = _verdict(comparison)
    return comparisons


def baseline_ratio(finals: Sequence[Sequence[Outcome]], baselines: Sequence[Sequence[Outcome]]) -> BaselineRatio:
    """The two lists are paired by seed."""
    names = [f"{role} {index + 1}" for role in ("run", "baseline") for index in range(len(finals))]
    designs = [Design.of(tasks, total_load) for tasks in matched(*finals, *baselines, names=names)]
    ours, theirs = designs[: len(finals)], designs[len(finals) :]
    accuracies = (float(np.mean([design.passed for design in side])) for side in (ours, theirs))
    found = BaselineRatio(even_ratio=even_ratio(*accuracies), reason=no_ratio_reason(ours, theirs))
    if found.reason is None:
        ks, baseline_ks = ([k_and_b(design)[0] for design in side] for side in (ours, theirs))
        found.k_ratio = sum(k.value for k in ks) / sum(k.value for k in baseline_ks)
        found.k_ratio_ci = ratio_interval(ks, baseline_ks) if len(ks) > 1 else None
    return found


def means_over_seeds(runs: Sequence[Sequence[Outcome]]) -> dict[str, Mean]:
    """Of each measure that every run has. An interval covers seeds and tasks, and takes two seeds."""
    measured = list(map(_measure, matched(*runs)))
    means = {}
    for measure in (measure for measure in MEASURES if all(measure in run for run in measured)):
        own = [run[measure] for run in measured]
        ci = SeedMean.of_differences(own, own, times=0).interval if len(own) > 1 else None
        if ci and measure.endswith("accuracy"):
            ci = max(ci[0], 0), min(ci[1], 1)
        means[measure] = Mean(float(np.mean([one.value for one in own])), ci)
    return means


def _measure(tasks: Sequence[Outcome]) -> dict[str, Statistic]:
    design = Design.of(tasks, total_load)
    found = {
        "accuracy": pass_rate(design.passed, np.arange(len(tasks))),
        "easy_accuracy": pass_rate(design.passed, quantile_groups(design.matrix[:, 0], 3)[0]),
    }
    if not design.obstacle:
        found["k"], found["b"] = k_and_b(design)
    if slope := likelihood_slope(tasks):
        found["nll_slope"] = slope
    return found


def _difference(ours: list[Statistic], theirs: list[Statistic], tests: int, alpha: float) -> Difference:
    arm, control = np.array([run.value for run in ours]), np.array([run.value for run in theirs])
    found = Difference(
        value=(arm - control).mean(), arm=arm.mean(), control=control.mean(), by_seed=(arm - control).tolist()
    )
    found.alpha = alpha
    if len(ours) > 1:
        mean = SeedMean.of_differences(ours, theirs)
        found.ci, found.at_least = mean.interval, mean.value - mean.margin(ALPHA)
        if ours[0].verdicts is not None:
            found.ci, found.at_least = (max(found.ci[0], -1), min(found.ci[1], 1)), max(found.at_least, -1)
        if len(ours) >= MIN_SEEDS:
            found.p, found.detectable = mean.p, mean.detectable(tests * round(ALPHA / alpha))
    return found


def _correct(family: Sequence[Difference | None]) -> None:
    adjusted = holm([1.0 if found is None or found.p is None else found.p for found in family])
    for found, p in zip(family, adjusted, strict=True):
        if found and found.p is not None:
            found.p = p


def _verdict(comparison: ArmComparison) -> tuple[Verdict, str | None]:
    differences = comparison.differences
    if len(comparison.seeds) < MIN_SEEDS:
        return "no verdict", f"it takes {MIN_SEEDS} seeds finished by both arms, and has {len(comparison.seeds)}"
    if "k" not in differences:
        return "no verdict", "k is not identifiable in every run of the two arms"
    k, accuracies = differences["k"], (differences["accuracy"], differences["easy_accuracy"])
    if not k.is_detected:
        return "no detectable difference in k" if accuracies[0].is_detected else "no detectable difference", None
    if k.value > 0:  # learning the easy tasks better raises k too
        return "hurt" if accuracies[0].value < 0 else "higher k, accuracy no lower", None
    if all(accuracy.is_no_worse for accuracy in accuracies):
        return "helped", None
    if any(accuracy.ci and accuracy.ci[1] < 0 for accuracy in accuracies):
        return "traded accuracy for k", None
    return "lower k, accuracy in doubt", None
