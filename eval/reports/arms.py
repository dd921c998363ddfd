"""Each arm of an ablation by itself, over its seeds, and the baseline that they all started from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..profiles.arms import BaselineRatio, Mean, means_over_seeds
from ..profiles.outcomes import graded
from .blocks import Table
from .canvas import as_accuracy, colours, legend, panels, say_empty, short, with_intervals
from .phrases import PAPER_K_RATIO, estimate, number
from .results import Result
from .views import BINS, binned


class Arm(NamedTuple):
    label: str
    runs: list[Result]
    """Final checkpoints."""
    means: dict[str, Mean]
    trained_tokens: float | None = None
    ratio: BaselineRatio | None = None

    @classmethod
    def of(cls, label: str, runs: list[Result], tokens: float | None, ratio: BaselineRatio | None) -> "Arm":
        return cls(label, runs, means_over_seeds([run.outcomes for run in runs]) if runs else {}, tokens, ratio)


def shared_baseline(name: str, baselines: Sequence[Result]) -> Arm | None:
    """None unless all the runs have the same one. It is one model, so its intervals are over tasks alone."""
    if any(other.outcomes != baselines[0].outcomes for other in baselines):
        return None
    profile = baselines[0].profile
    values = {field: getattr(profile, field) for field in ("accuracy", "k", "b")}
    means = {
        field: Mean(value, getattr(profile, f"{field}_ci")) for field, value in values.items() if value is not None
    }
    return Arm(name, [baselines[0]], means)


def arms_table(arms: Sequence[Arm], baseline: Arm | None) -> Table:
    def row(arm: Arm, seeds: int | None) -> tuple[str, ...]:
        ratio, means = arm.ratio or BaselineRatio(), arm.means
        return (
            arm.label,
            number(seeds),
            number(arm.trained_tokens, ",.0f"),
            estimate(*means.get("accuracy", (None, None)), ".1%"),
            estimate(*means.get("k", (None, None)), ".4f"),
            number(means["b"].value if "b" in means else None, ".2f"),
            estimate(ratio.k_ratio, ratio.k_ratio_ci, ".2f"),
            number(ratio.even_ratio, ".2f"),
        )

    header = ("arm", "seeds", "trained tokens", "accuracy (95% CI)", "k (95% CI)", "b")
    rows = [row(arm, len(arm.runs)) for arm in arms] + ([row(baseline, None)] if baseline else [])
    return Table("arms", (*header, "k ratio to baseline (95% CI)", "even ratio"), rows)


def arms_figure(arms: Sequence[Arm], baseline: Arm | None) -> Figure:
    drawn = [*zip(arms, colours(len(arms)), strict=True), *([(baseline, "grey")] if baseline else [])]
    drawn = [(arm, colour) for arm, colour in drawn if arm.runs and graded(arm.runs[0].outcomes)]
    with panels(1, 2, height=3.8) as (figure, (by_load, ks)):
        for arm, colour in drawn:
            _accuracy_by_load(by_load, arm, colour)
        by_load.set(title="accuracy by load, and the fitted curve", xlabel="total load")
        as_accuracy(by_load, [run for arm in arms for run in arm.runs])
        _ks(ks, drawn, baseline)
        legend(figure, {arm.label: colour for arm, colour in drawn})
        return figure


def _accuracy_by_load(axes: Axes, arm: Arm, colour: object) -> None:
    """The points get no intervals: seeds share their tasks, so pooling them would make those too narrow."""
    tasks = sorted((task for run in arm.runs for task in graded(run.outcomes)), key=lambda task: task.total)
    loads = np.array([task.total for task in tasks])
    axes.plot(*np.array([point[:2] for point in binned(loads, tasks, BINS)]).T, "o", markersize=4, color=colour)
    if "k" in arm.means:
        span = np.linspace(loads[0], loads[-1], 100)
        curve = np.exp(-(arm.means["k"].value * span + arm.means["b"].value))
        axes.plot(span, np.minimum(curve, 1), color=colour, linewidth=1.2)


def _ks(axes: Axes, drawn: Sequence[tuple[Arm, object]], baseline: Arm | None) -> None:
    axes.set(title="k, with its 95% interval and single seeds")
    fitted = [(arm, colour) for arm, colour in drawn if "k" in arm.means]
    if not fitted:
        return say_empty(axes, "k not identifiable")
    for at, (arm, colour) in enumerate(fitted):
        with_intervals(axes, [(at, arm.means["k"].value, arm.means["k"].ci)], color=colour)
        if len(arm.runs) > 1:
            axes.plot([at + 0.15] * len(arm.runs), [run.profile.k or 0 for run in arm.runs], "_", color=colour)
    axes.axhline(0, color="grey", linewidth=0.8)
    if baseline and any(arm.ratio and arm.ratio.k_ratio is not None for arm, _ in drawn):
        axes.axhline(PAPER_K_RATIO * baseline.means["k"].value, color="grey", linestyle="--", linewidth=1)
        axes.set(xlabel=f"dashed: {PAPER_K_RATIO} of the baseline's k, which is xLAM-2's ratio in the paper")
    axes.set_xticks(range(len(fitted)), [short(arm.label) for arm, _ in fitted], rotation=15, ha="right")
    axes.set(xlim=(-0.5, len(fitted) - 0.5), ylabel="k (lower is better)")
