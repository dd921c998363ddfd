"""An ablation's comparisons as sentences, tables and a figure."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..profiles.arms import TOLERATED_LOSS, ArmComparison, Difference
from ..profiles.seeds import POWER
from .blocks import Table
from .canvas import panels, say_empty, short
from .phrases import Shown, estimate, in_points, number

_MEASURES = {
    "k": ("k", ".4f"),
    "b": ("b", ".2f"),
    "accuracy": ("accuracy", ".1%"),
    "easy_accuracy": ("easiest tercile", ".1%"),
    "nll_slope": ("likelihood slope", ".4f"),
}

RULE = (
    "Each difference is the arm's less the control's, on final checkpoints, as a mean over paired seeds. Its 95% t "
    "interval covers both the seeds and the choice of tasks. The verdict rests on k, with Holm's correction over arms, "
    "so one arm's interval may exclude 0 with no difference declared. An arm has helped if its k is lower and its "
    "accuracy is no worse, overall and in the easiest tercile: measured no lower, with a loss of "
    f"{TOLERATED_LOSS * 100:g} points ruled out. “Could detect” is the true difference that this study would find "
    f"about {POWER:.0%} of the time; from a few seeds it is a rough figure."
)


def _shown(comparison: ArmComparison, measure: str) -> Shown:
    found = comparison.differences.get(measure)
    return estimate(found and found.value, found and found.ci, f"+{_MEASURES[measure][1]}")


def verdict_sentence(comparison: ArmComparison) -> str:
    differences = comparison.differences
    said = f"{comparison.arm} against {comparison.control}: {comparison.verdict}"
    said += f", as {comparison.reason}." if comparison.reason else "."
    figures = [
        f"{_MEASURES[measure][0]} {in_points(_shown(comparison, measure))}"
        for measure in ("k" if "k" in differences else "nll_slope", "accuracy", "easy_accuracy")
        if measure in differences
    ]
    if not figures:
        return said
    seeds = len(comparison.seeds)
    said += f" Differences over {seeds} seed{'s' * (seeds > 1)}: {', '.join(figures)}."
    k, accuracy = differences.get("k"), differences["accuracy"]
    if accuracy.is_detected:
        said += f" Accuracy is detectably {'higher' if accuracy.value > 0 else 'lower'}."
    if comparison.verdict == "lower k, accuracy in doubt":
        said += " Forgetting easy tasks also lowers k, and this study does not rule that out."
    unseen = []
    if k and k.detectable is not None and not k.is_detected:
        share = f" ({k.detectable / k.control:.0%} of the control's)" if k.control > 0 else ""
        unseen.append(f"{k.detectable:.4f} in k{share}")
    if accuracy.detectable is not None and accuracy.detectable < 1 and not accuracy.is_detected and (unseen or not k):
        unseen.append(f"{accuracy.detectable * 100:.1f} points of accuracy")
    return f"{said} The study could have seen about {' or '.join(unseen)}." if unseen else said


def verdict_table(comparisons: Sequence[ArmComparison]) -> Table:
    measures = ("k", "b", "accuracy", "easy_accuracy")
    header = ("arm", "verdict", "seeds", *(f"{_MEASURES[measure][0]} difference (95% CI)" for measure in measures))
    rows = [
        (one.arm, one.verdict, number(len(one.seeds)), *(_shown(one, measure) for measure in measures))
        for one in comparisons
    ]
    return Table("verdicts", header, rows, {at: one.reason for at, one in enumerate(comparisons) if one.reason})


def differences_table(comparisons: Sequence[ArmComparison]) -> Table:
    rows = [
        (
            one.arm,
            name,
            number(found.arm, style),
            number(found.control, style),
            _shown(one, measure),
            Shown("<0.001", found.p) if found.p is not None and found.p < 0.001 else number(found.p, ".3f"),
            number(found.detectable, style),
        )
        for one in comparisons
        for measure, (name, style) in _MEASURES.items()
        if (found := one.differences.get(measure))
    ]
    header = ("arm", "measure", "arm's mean", "control's mean", "difference (95% CI)", "Holm p", "could detect")
    return Table("differences", header, rows)


def forest(comparisons: Sequence[ArmComparison]) -> Figure:
    """Each arm's mean difference and interval, over the differences of its single seeds."""
    measures = [measure for measure in _MEASURES if measure != "nll_slope"]
    with panels(1, len(measures), height=1.3 + 0.45 * len(comparisons)) as (figure, all_axes):
        for axes, measure in zip(all_axes, measures, strict=True):
            name, style = _MEASURES[measure]
            found: dict[int, Difference] = {
                at: one.differences[measure] for at, one in enumerate(comparisons) if measure in one.differences
            }
            for at, difference in found.items():
                axes.plot(difference.by_seed, np.full(len(difference.by_seed), at + 0.18), "|", color="grey")
                axes.plot(difference.ci or [], [at, at] if difference.ci else [], color="C0")
                axes.plot(
                    difference.value, at, "o", color="C0", markerfacecolor="C0" if difference.is_detected else "w"
                )
            axes.xaxis.set_major_locator(MaxNLocator(4))
            if style.endswith("%"):
                axes.xaxis.set_major_formatter(PercentFormatter(1))
            if found:
                axes.axvline(0, color="#1c2330", linewidth=0.8)
            else:
                say_empty(axes, "k not identifiable")
            better = "higher" if style.endswith("%") else "lower"
            axes.set(title=name, xlabel=f"{better} is better", ylim=(len(comparisons) - 0.5, -0.5), yticks=[])
        all_axes[0].set_yticks(range(len(comparisons)), [short(one.arm) for one in comparisons])
        control = short(comparisons[0].control)
        figure.suptitle(
            f"Each arm less {control}. Ticks: single seeds. Filled: detected after Holm's correction.", fontsize=9
        )
        return figure
