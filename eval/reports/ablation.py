"""The report of an ablation: was it the order?"""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure

from ...curriculum.errors import UserError, located
from ...curriculum.storage import Json, write_jsonl
from ...curriculum.text import printable
from ..layout import REPORT_FILE
from ..profiles.arms import TOKEN_TOLERANCE, ArmComparison, BaselineRatio, baseline_ratio, compare_arms
from ..profiles.conditions import list_comparison_caveats
from ..profiles.profile import TARGET, Profile
from ..rollouts.suite import Suite
from . import sections, verdicts
from .ablation_folder import StoredAblation, read_ablation
from .answer import Choice, baseline_name, baseline_of, check_choice, ratio_phrase
from .arms import Arm, arms_figure, arms_table, shared_baseline
from .blocks import Block, Chart, Note, Section, Table
from .ownership import COMPARISONS_FILE, check_report_outputs, check_table
from .phrases import RECORDED_CALLS, describe_overlap, estimate, list_accuracy_caveats
from .reliability import listings
from .reliability_page import as_section
from .report import FAILURES, publish, write_profiles
from .results import Result
from .table import aligned

Finals = dict[str, dict[int, Result]]


def report_ablation(
    folder: Path,
    out: Path | None = None,
    baseline: Choice = None,
    suites: Sequence[Suite] = (),
    failures: int = FAILURES,
    target: float = TARGET,
) -> str:
    """Write the page, its files and `comparisons.jsonl` from whichever runs are finished. Gives the terminal's text."""
    if out is None:
        check_report_outputs(folder)
        check_table(folder / COMPARISONS_FILE)
    study = read_ablation(folder, target)
    check_choice(study.results, baseline)
    groups = sections.by_tasks(study.results)
    if len({group[0].suite for group in groups}) < len(groups):
        raise UserError(f"{folder}: its runs were evaluated on different versions of a suite, and cannot be compared")
    opening: list[Note] = []
    parts: list[Section] = []
    rows: list[Json] = []
    printed: list[str] = []
    for group in groups:
        suite, finals = group[0].suite, study.finals(group[0].suite)
        with located(f"{folder}, suite {suite}"):
            outcomes = {arm: {seed: one.outcomes for seed, one in runs.items()} for arm, runs in finals.items()}
            comparisons = compare_arms(outcomes, study.layout.control)
            ratios = _ratios(finals, group, baseline)
        arms, start = _arms(study, finals, ratios), _baseline(finals, group, baseline)
        said = [Note(verdicts.verdict_sentence(comparison), "answer") for comparison in comparisons]
        said += [Note(text, "caveat") for text in _cautions(study, finals, comparisons, start)]
        said += [Note(text, "plain") for text in _ratio_sentences(ratios)]
        if len(groups) > 1:
            first = group is groups[0]
            said.insert(0, Note(f"On {suite}{'' if first else ', not corrected for being a further suite'}:", "plain"))
        opening += said
        table = arms_table(arms, start)
        printed += [f"Suite {printable(suite or '-')}", aligned(tuple(table.header), list(map(tuple, table.rows))), ""]
        detail = sections.Detail(failures // len(groups), suites)
        blocks = [
            _comparisons(table, arms_figure(arms, start), comparisons),
            *_descriptions(group, finals, detail, group is groups[0]),
        ]
        parts.append(sections.suite_section(group, blocks))
        rows += [_row(study, group[0], comparison, ratios) for comparison in comparisons]
    if not groups:
        opening.append(Note("No run has been evaluated yet, so there is no verdict.", "answer"))
    publish(out or folder / REPORT_FILE, f"Ablation {folder.resolve().name}", opening, parts)
    if out is None:
        write_jsonl(folder / COMPARISONS_FILE, rows)
        write_profiles(study.results, folder)
    return "\n".join([*printed, *(printable(note.text) for note in opening)])


def _ratios(finals: Finals, results: Sequence[Result], choice: Choice) -> dict[str, tuple[str, BaselineRatio]]:
    """For each arm whose finished runs all have a baseline, its name and the ratio to it."""
    ratios = {}
    for arm, runs in finals.items():
        baselines = [found for one in runs.values() if (found := baseline_of(one, results, choice))]
        if runs and len(baselines) == len(runs):
            ratio = baseline_ratio([one.outcomes for one in runs.values()], [one.outcomes for one in baselines])
            own_step = isinstance(choice, int) and choice > 0
            ratios[arm] = f"its step {choice}" if own_step else baseline_name(baselines[0]), ratio
    return ratios


def _ratio_sentences(ratios: dict[str, tuple[str, BaselineRatio]]) -> list[str]:
    said, without = [], {}
    for arm, (baseline, found) in ratios.items():
        if found.k_ratio is None:
            without.setdefault(f"no k ratio to {baseline}, as {found.reason}.", []).append(arm)
        else:
            ratio = estimate(found.k_ratio, found.k_ratio_ci, ".2f") + ("" if found.k_ratio_ci else " (no interval)")
            said.append(f"{arm}: {ratio_phrase(ratio, baseline, found.even_ratio)}")
    return said + [f"{', '.join(arms)}: {why}" for why, arms in without.items()]


def _cautions(
    study: StoredAblation, finals: Finals, comparisons: Sequence[ArmComparison], start: Arm | None
) -> list[str]:
    layout, results = study.layout, [one for runs in finals.values() for one in runs.values()]
    said = []
    if len(results) < (planned := len(layout.arms) * len(layout.seeds)):
        said.append(f"Only {len(results)} of {planned} runs are finished. Wait for the rest before quoting a verdict.")
    for one in comparisons:
        ours, theirs = (study.trained_tokens(arm, one.seeds) for arm in (one.arm, one.control))
        if ours and theirs and abs(ours / theirs - 1) > TOKEN_TOLERANCE:
            said.append(
                f"{one.arm} trained on {ours / theirs:.2f} times the control's tokens, "
                "so a difference may come from the budget and not the order."
            )
    if poor := sum(one.profile.fits_poorly for one in results):
        said.append(f"The curve fits {poor} of {len(results)} final checkpoints poorly (Hosmer-Lemeshow p < 0.05).")
    if start and start.runs[0].profile.fits_poorly:
        said.append(f"The curve fits {start.label} poorly, so its k, and each ratio to it, is a rough summary.")
    if any(one.profile.unscored for one in results) and comparisons:
        said.append(f"Some tasks are unscored, so arms are compared on the {comparisons[0].n} that every run has.")
    for arm, runs in finals.items():
        said += _list_arm_caveats(arm, [result.profile for result in runs.values()])
    if start:
        said += [f"{start.label}: {caveat}." for caveat in list_accuracy_caveats(start.runs[0].profile)]
        if results:
            said += list_comparison_caveats({"the runs": results[0].profile, start.label: start.runs[0].profile})
    if any(one.profile.judge == "recorded-calls" for one in results):
        said.append(f"The runs were {RECORDED_CALLS}.")
    return said


def _list_arm_caveats(arm: str, profiles: Sequence[Profile]) -> list[str]:
    caveats = []
    if any(profile.accuracy_with_unscored is not None for profile in profiles):
        mean = fmean(profile.accuracy_with_unscored or profile.accuracy or 0 for profile in profiles)
        caveats.append(f"{arm}: with unscored tasks counted as failures, mean accuracy is {mean:.1%}.")
    if overlapping := [profile for profile in profiles if profile.trained_on]:
        caveats.append(f"{arm}: {describe_overlap(max(overlapping, key=lambda profile: profile.trained_on))}.")
    return caveats


def _arms(study: StoredAblation, finals: Finals, ratios: dict[str, tuple[str, BaselineRatio]]) -> list[Arm]:
    return [
        Arm.of(
            f"{arm} (control)" if arm == study.layout.control else arm,
            list(runs.values()),
            study.trained_tokens(arm, list(runs)),
            ratios[arm][1] if arm in ratios else None,
        )
        for arm, runs in finals.items()
    ]


def _baseline(finals: Finals, results: Sequence[Result], choice: Choice) -> Arm | None:
    found = [start for runs in finals.values() for one in runs.values() if (start := baseline_of(one, results, choice))]
    return shared_baseline(baseline_name(found[0]), found) if found else None


def _comparisons(arms: Table, figure: Figure, comparisons: Sequence[ArmComparison]) -> Section:
    blocks: list[Block] = [
        Note("Means over each arm's finished runs, at the final checkpoint. Intervals cover seeds and tasks."),
        arms,
        Chart("arms-plot", "Each arm's accuracy by load, and its k", figure),
    ]
    if any(comparison.differences for comparison in comparisons):
        blocks += [
            Chart("differences-plot", "Each arm's difference from the control", verdicts.forest(comparisons)),
            verdicts.verdict_table(comparisons),
            Note(verdicts.RULE),
            Section(
                "Every measure, with p and what could be detected", [verdicts.differences_table(comparisons)], True
            ),
        ]
    return Section("Arms against the control", blocks)


def _descriptions(results: list[Result], finals: Finals, detail: sections.Detail, with_curriculum: bool) -> list[Block]:
    listed = [one for runs in finals.values() for one in runs.values()]
    if not listed:
        return []
    featured = [next(iter(runs.values())) for runs in finals.values() if runs]
    return [
        *sections.overview(results, listed),
        *map(as_section, listings(listed)),
        Note(
            "The views, the curriculum and the failed tasks are of each arm's first seed. Each run has its own report."
        ),
        *sections.paper_views(featured, None),
        *sections.breakdowns(listed),
        *sections.curriculum(featured if with_curriculum else []),
        *sections.conversations(featured, detail),
    ]


def _row(
    study: StoredAblation, on: Result, comparison: ArmComparison, ratios: dict[str, tuple[str, BaselineRatio]]
) -> Json:
    ratio = ratios[comparison.arm][1].model_dump(mode="json") if comparison.arm in ratios else None
    return {
        "suite": on.suite,
        "suite_hash": on.tasks_key[1],
        "load_version": on.profile.load_version,
        **comparison.model_dump(mode="json"),
        "trained_tokens": study.trained_tokens(comparison.arm, comparison.seeds),
        "control_trained_tokens": study.trained_tokens(comparison.control, comparison.seeds),
        "baseline_ratio": ratio,
    }
