"""The parts of a report on results that share their tasks."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ...curriculum.errors import UserError
from ..profiles.outcomes import graded
from ..rollouts.suite import Suite
from . import phrases
from .answer import Answer
from .blocks import Block, Chart, Note, Section, Table
from .failures import failed_tasks
from .lessons import curriculum_figure, read_lessons
from .phrases import HEADER, cells, estimate, number
from .progress import over_steps, side_by_side
from .results import Result, beside_references, last_checkpoints, list_condition_differences
from .views import views

MOST_VIEWS = 12


class Detail(NamedTuple):
    """For the parts that read more than outcomes."""

    failures: int
    """The most conversations to show, over all results."""
    suites: Sequence[Suite]


def ratio_table(answers: Sequence[Answer]) -> list[Block]:
    header = ("model", "baseline", "tasks", "k ratio (95% CI)", "even ratio", "k difference (95% CI)")
    compared = [(one.result, one.baseline, one.comparison) for one in answers if one.baseline and one.comparison]
    rows = [
        (
            result.label,
            baseline.label,
            number(found.n),
            estimate(found.k_ratio, found.k_ratio_ci, ".2f"),
            number(found.even_ratio, ".2f"),
            estimate(found.k_difference, found.k_difference_ci, "+.4f"),
            estimate(found.accuracy_difference, found.accuracy_difference_ci, "+.1%"),
        )
        for result, baseline, found in compared
    ]
    notes = {at: f"no ratio, as {found.reason}" for at, (*_, found) in enumerate(compared) if found.reason}
    table = Table("baseline", (*header, "accuracy difference (95% CI)"), rows, notes)
    note = Note("Intervals are paired by task. They do not cover the training seed.")
    return [Section("Against the baseline", [table, note])] if rows else []


def overview(results: Sequence[Result], listed: Sequence[Result]) -> list[Block]:
    """The course of all the results over steps, and then those listed."""
    blocks: list[Block] = []
    if len({result.step for result in results} - {None}) > 1:
        figure = over_steps([result for result in results if result.step is not None])
        about = "Accuracy, k, b, the capability boundary and the likelihood slope over steps, and the path of (k, b)"
        blocks.append(Section("Over training", [Chart("over-training", about, figure)]))
    if len(finals := last_checkpoints(listed)) > 1 and any(one.profile.identifiable for one in finals):
        about = "Each model's fitted curve, and its place in the (k, b) plane"
        blocks.append(Section("Side by side", [Chart("side-by-side", about, side_by_side(listed))]))
    return [*blocks, _profiles(listed), _boundaries(listed), *_references(listed)]


def _profiles(results: Sequence[Result]) -> Section:
    rows = [(one.label, *cells(one.profile), number(one.profile.hl_chi2, ".1f")) for one in results]
    notes = {at: "; ".join(said) for at, one in enumerate(results) if (said := phrases.notes(one.profile))}
    note = Note(
        "Each profile fits accuracy = exp(−(k × load + b)). k is sensitivity to load and b the difficulty at no load; "
        "smaller is better for both. Intervals are 95%, over tasks. The last two columns are the Hosmer-Lemeshow test."
    )
    return Section("Profiles", [note, Table("profiles", ("model", *HEADER, "fit chi2"), rows, notes)])


def _boundaries(results: Sequence[Result]) -> Section:
    header = ("model", *phrases.further_header(results[0].profile.boundary_target))
    rows = [(one.label, *phrases.further_cells(one.profile)) for one in results]
    notes = {
        at: "; ".join(said)
        for at, one in enumerate(results)
        if (
            said := [phrases.POOR_FIT] * one.profile.fits_poorly
            + ["the boundary lies outside the loads that were tested"] * one.profile.boundary_extrapolated
        )
    }
    note = Note(
        "The boundary is the load at which the curve falls to that accuracy. The likelihood slope is the rise in the "
        "reference calls' negative log-likelihood for a unit of load: it is defined at zero accuracy, needs a local "
        "model, and is not k. “k given calls” is k with the number of calls held fixed."
    )
    return Section("Capability boundary and likelihood slope", [note, Table("boundaries", header, rows, notes)])


def _references(results: Sequence[Result]) -> list[Block]:
    sections: list[Block] = []
    for group in beside_references(results):
        own = [(result.label, result.references) for result in group if result.references]
        first = own[0][1]
        curves = [(label, references.own) for label, references in own]
        curves += [(f"{name} (reference)", curve) for name, curve in first.models.items()]
        rows = [(label, *cells(curve)) for label, curve in curves]
        table = Table("references", ("model", *HEADER), rows, phrases.curve_notes([curve for _, curve in curves]))
        title = f"Beside the reference models, on the same {first.own.n} BFCL tasks"
        sections.append(Section(title, [Note(first.caveat), table]))
    return sections


def paper_views(results: Sequence[Result], unfolded: Result | None) -> list[Block]:
    drawn = [result for result in results if graded(result.outcomes)]
    about = "Accuracy by load and by tercile, calibration, the loads of solved tasks and the likelihood, for"
    blocks: list[Block] = [
        Section(one.label, [Chart(f"views-{one.label}", f"{about} {one.label}", views(one))], one is not unfolded)
        for one in drawn[:MOST_VIEWS]
    ]
    if len(drawn) > MOST_VIEWS:
        blocks.append(Note(f"The first {MOST_VIEWS} of {len(drawn)} are drawn. Report on fewer to see the others."))
    return [Section("Accuracy by load, and calibration", blocks)] if blocks else []


def breakdowns(results: Sequence[Result]) -> list[Block]:
    return [*_slices(results), *_call_baselines(results), *_failure_kinds(results)]


def _slices(results: Sequence[Result]) -> list[Block]:
    finals = last_checkpoints(results)
    unfolded = finals[0] if len(finals) == 1 else None
    blocks: list[Block] = []
    for result in reversed(results) if unfolded else results:
        parts = [(field, value, curve) for field, curves in result.slices.items() for value, curve in curves.items()]
        if parts:
            rows = [(field, value, *cells(curve)) for field, value, curve in parts]
            notes = phrases.curve_notes([curve for *_, curve in parts])
            table = Table(f"slices-{result.label}", ("slice", "value", *HEADER), rows, notes)
            blocks.append(Section(result.label, [table], result is not unfolded))
    note = Note("A task with two domains counts in both. Intervals are not corrected for the number of slices.")
    return [Section("Slices", [note, *blocks])] if blocks else []


def _call_baselines(results: Sequence[Result]) -> list[Block]:
    rows = [(one.label, *phrases.baseline_cells(found)) for one in results if (found := one.profile.call_baseline)]
    note = Note(
        "The AUC is the chance that a failed task has more load, or more calls, than a passed one; 0.5 is a coin toss. "
        "Load is the better predictor of failure if the difference's interval lies above 0."
    )
    table = Table("load-against-calls", ("model", *phrases.BASELINE_HEADER), rows)
    return [Section("Load against counting calls", [note, table])] if rows else []


def _failure_kinds(results: Sequence[Result]) -> list[Block]:
    counts = [
        Counter(task.failure or "not recorded" for task in graded(one.outcomes) if not task.success) for one in results
    ]
    kinds = [kind for kind, _ in sum(counts, Counter()).most_common()]
    rows = [
        (one.label, number(own.total()), *(number(own[kind]) for kind in kinds))
        for one, own in zip(results, counts, strict=True)
    ]
    table = Table("failure-kinds", ("model", "failed", *(kind.replace("_", " ") for kind in kinds)), rows)
    return [Section("Kinds of failure", [table])] if kinds else []


def curriculum(results: Sequence[Result]) -> list[Block]:
    """Of those results that are checkpoints, their runs' order of examples."""
    runs, missing = {}, []
    for name, folder in {result.name: result.run_folder for result in results}.items():
        try:
            runs |= {name: read_lessons(folder)} if folder else {}
        except UserError as error:
            missing.append(Note(f"The curriculum of {name} cannot be drawn: {error}."))
    about = "The load of the examples and the training loss, over steps"
    charts = [Chart("curriculum", about, curriculum_figure(runs))] if runs else []
    return [Section("The curriculum", [*charts, *missing])] if runs or missing else []


def conversations(results: Sequence[Result], detail: Detail) -> list[Block]:
    each = detail.failures // len(results) if results else 0
    blocks = [Section(one.label, [failed_tasks(one, each, detail.suites)], len(results) > 1) for one in results]
    return [Section("Failed tasks", blocks)] if blocks else []


def by_tasks(results: Sequence[Result]) -> list[list[Result]]:
    """Results share a part of the page, and so a figure, only if they come from the very same tasks."""
    groups: dict[tuple[str | None, str | None], list[Result]] = {}
    for result in results:
        groups.setdefault(result.tasks_key, []).append(result)
    return list(groups.values())


def suite_section(results: Sequence[Result], blocks: Sequence[Block]) -> Section:
    (suite, hash), version = results[0].tasks_key, results[0].profile.load_version
    stamp = Note(f"Suite hash {hash or 'unknown'}; load version {version or 'unknown'}.")
    differences = [Note(text, "caveat") for text in list_condition_differences(results)]
    return Section(suite or "Outcomes", [stamp, *differences, *blocks])
