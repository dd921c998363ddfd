"""The part of the page for results on a reliability suite. Its tasks are too short for a k worth showing."""

from collections.abc import Sequence
from typing import get_args

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ...curriculum.errors import UserError
from ..profiles.conditions import check_comparable, list_comparison_caveats
from ..profiles.outcomes import Dimension
from .answer import Choice, baseline_name, pairings
from .blocks import Block, Chart, Note, Section, Table
from .canvas import as_accuracy, legend, panels, with_intervals
from .progress import coloured
from .reliability import Listing, caveats, change_listing, listings, reliability_sentence, variant_listing
from .results import Result, last_checkpoints


def as_section(listing: Listing, folded: bool = False) -> Section:
    note = [Note(listing.explanation)] if listing.explanation else []
    return Section(listing.title, [*note, Table(listing.name, listing.header, listing.rows, listing.notes)], folded)


def reliability_part(results: Sequence[Result], choice: Choice, on_suite: str) -> tuple[list[Note], list[Block]]:
    """Its opening and its blocks."""
    opening, pairs = [], []
    for result, baseline in pairings(results, choice):
        if baseline and baseline.tasks_key != result.tasks_key:
            opening.append(Note(f"{baseline.label} played other tasks, so it cannot be the baseline.", "caveat"))
            baseline = None
        comparison_caveats: list[str] = []
        if baseline:
            profiles = {"the model": result.profile, "the baseline": baseline.profile}
            try:
                check_comparable(profiles)
                comparison_caveats = list_comparison_caveats(profiles)
            except UserError as error:
                comparison_caveats = [f"It cannot be compared with {baseline_name(baseline)}: {error}."]
                baseline = None
        name = baseline_name(baseline) if baseline else ""
        sentences = [on_suite + reliability_sentence(result, baseline, name), *comparison_caveats]
        opening.append(Note(" ".join(sentences), "answer"))
        for evaluated in filter(None, (result, baseline)):
            opening += [Note(f"{evaluated.label}: {caveat}.", "caveat") for caveat in caveats(evaluated)]
        pairs += [(baseline, result)] if baseline else []
    blocks: list[Block] = [as_section(listing) for listing in listings(results)]
    blocks[1:1] = [as_section(change_listing(pairs))] if pairs else []
    checkpoints = [result for result in results if result.step is not None]
    if len({result.step for result in checkpoints}) > 1:
        chart = Chart("reliability-over-training", "Each dimension's score over steps", _over_steps(checkpoints))
        blocks.insert(0, Section("Over training", [chart]))
    return opening, [*blocks, as_section(variant_listing(last_checkpoints(results)), folded=True)]


def _over_steps(results: Sequence[Result]) -> Figure:
    named, series = coloured(results)
    with panels(2, 3) as (figure, all_axes):
        for axes, name in zip(all_axes, get_args(Dimension), strict=True):
            for colour, run in series:
                rates = [(one.step or 0, one.reliability and one.reliability.dimensions.get(name)) for one in run]
                if points := [(step, rate.value, rate.ci) for step, rate in rates if rate and rate.value is not None]:
                    with_intervals(axes, points, color=colour, linewidth=1.2)
            axes.set(title=name, xlabel="step")
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
            as_accuracy(axes, results)
        if len(named) > 1:
            legend(figure, named)
        return figure
