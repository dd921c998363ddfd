"""One result in the paper's four views, with its calibration."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ...curriculum.trajectories.record import Load
from ..profiles.calibration import quantile_groups
from ..profiles.intervals import compute_proportion_interval
from ..profiles.newton import Array
from ..profiles.outcomes import Outcome, graded
from .canvas import Point, as_accuracy, colours, legend, panels, say_empty, short, with_intervals
from .results import Result

BINS = 6


def views(result: Result) -> Figure:
    """The result must have a graded task."""
    tasks = graded(result.outcomes)
    with panels(2, 3) as (figure, (curve, intrinsic, extraneous, calibration, solved, likelihood)):
        sources = sorted({task.source or "" for task in tasks})
        named = dict(zip(sources, colours(len(sources)), strict=True))
        for source, colour in named.items():
            _fitted_curve(curve, result, [task for task in tasks if (task.source or "") == source], colour)
        if len(sources) > 1:
            legend(figure, {source or "no source": colour for source, colour in named.items()})
        curve.set(title="fitted curve" if result.profile.identifiable else "k not identifiable", xlabel="total load")
        as_accuracy(curve, [result])
        _terciles(intrinsic, result, tasks, "intrinsic")
        _terciles(extraneous, result, tasks, "extraneous")
        _calibration(calibration, result, tasks)
        _solved_loads(solved, tasks)
        _likelihood(likelihood, tasks)
        figure.suptitle(short(result.label), x=0.01, ha="left", fontweight="bold")
        return figure


def binned(values: Array, tasks: Sequence[Outcome], bins: int) -> list[Point]:
    """Accuracy against the mean value, in groups of about equal size."""
    passed = np.array([task.success for task in tasks], bool)
    return [
        (values[group].mean(), passed[group].mean(), compute_proportion_interval(int(passed[group].sum()), len(group)))
        for group in quantile_groups(values, bins)
    ]


def _fitted_curve(axes: Axes, result: Result, tasks: list[Outcome], colour: object) -> None:
    tasks = sorted(tasks, key=lambda task: task.total)
    loads = np.array([task.total for task in tasks])
    with_intervals(axes, binned(loads, tasks, BINS), linestyle="none", color=colour)
    if result.profile.identifiable:
        axes.plot(loads, result.profile.predicted(tasks), color=colour, linewidth=1.2)


def _terciles(axes: Axes, result: Result, tasks: list[Outcome], part: str) -> None:
    axes.set(title=f"terciles of {part} load")
    if not all(isinstance(task.load, Load) for task in tasks):
        return say_empty(axes, "only total load is known")
    values = np.array([getattr(task.load, part) for task in tasks])
    points = [(at, accuracy, interval) for at, (_, accuracy, interval) in enumerate(binned(values, tasks, 3))]
    axes.bar(range(len(points)), [point[1] for point in points], 0.6, color="#a9c8e4")
    with_intervals(axes, points, linestyle="none", color="#1c2330")
    spans = [values[group] for group in quantile_groups(values, 3)]
    axes.set_xticks(range(len(spans)), [f"{span.min():.3g}–{span.max():.3g}\nn = {len(span)}" for span in spans])
    as_accuracy(axes, [result])


def _calibration(axes: Axes, result: Result, tasks: list[Outcome]) -> None:
    profile = result.profile
    if not profile.identifiable:
        axes.set(title="calibration")
        return say_empty(axes, "k not identifiable")
    axes.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
    colour = "C3" if profile.fits_poorly else "C0"
    with_intervals(axes, binned(profile.predicted(tasks), tasks, 10), linestyle="none", color=colour)
    test = "" if profile.hl_p is None else f": HL χ² = {profile.hl_chi2:.1f}, p = {profile.hl_p:.2f}"
    axes.set(title=("POOR FIT" if profile.fits_poorly else "calibration") + test, xlabel="predicted accuracy")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    as_accuracy(axes, [result])


def _solved_loads(axes: Axes, tasks: list[Outcome]) -> None:
    loads = [[task.total for task in tasks if task.success is verdict] for verdict in (True, False)]
    axes.boxplot(loads, widths=0.5, flierprops={"markersize": 3})
    axes.set_xticks([1, 2], [f"solved\nn = {len(loads[0])}", f"failed\nn = {len(loads[1])}"])
    axes.set(title="loads of solved tasks", ylabel="total load")


def _likelihood(axes: Axes, tasks: list[Outcome]) -> None:
    axes.set(title="likelihood of the reference calls")
    known = np.array([(task.total, task.reference_nll) for task in tasks if task.reference_nll is not None])
    if not len(known):
        return say_empty(axes, "not recorded")
    axes.plot(*known.T, ".", markersize=3, alpha=0.4, rasterized=len(known) > 300)
    means = np.array([known[group].mean(axis=0) for group in quantile_groups(known[:, 0], BINS)])
    axes.plot(*means.T, marker="o", markersize=4, color="#1c2330")
    axes.set(xlabel="total load", ylabel="negative log-likelihood (nats)")
