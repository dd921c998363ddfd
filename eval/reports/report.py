"""The report of a run or of any set of evaluated models."""

from collections.abc import Sequence
from pathlib import Path

from ...curriculum.storage import write_jsonl
from ...curriculum.text import printable
from ..layout import PROFILES_FILE, REPORT_FILE
from ..rollouts.suite import Suite
from . import sections
from .answer import Choice, answers, cautions, check_choice, sentence
from .blocks import Block, Note, Section
from .exports import export
from .ownership import check_page, check_report_outputs, check_table
from .page import write_page
from .reliability import listings
from .reliability_page import as_section, reliability_part
from .results import Result, last_checkpoints

FAILURES = 200
"""The most failed conversations that a page holds by default."""

_NOT_THE_ORDER = (
    "Any training that makes fewer mistakes lowers k, so a fall does not show that the order of the examples helped. "
    "`toolload ablate` tests that against a shuffled control."
)


def write_report(results: Sequence[Result], folder: Path) -> None:
    """`profiles.jsonl` and a brief page, quick enough to rewrite after each checkpoint."""
    check_report_outputs(folder)
    write_profiles(results, folder)
    opening, parts = _compose(results, None, None)
    closing = (
        "This is a run's brief page. When `toolload run` ends, or with `toolload report`, it gains the "
        "paper's views, the curriculum and the failed conversations, and its figures and tables are saved as files."
    )
    write_page(folder / REPORT_FILE, _title(results), opening, parts, closing)


def finish_report(results: Sequence[Result], folder: Path, suites: Sequence[Suite] = ()) -> None:
    """`profiles.jsonl`, the whole page and its files. The suites that were played give the reference solutions."""
    if results:
        check_report_outputs(folder)
        write_profiles(results, folder)
        write_html(results, folder / REPORT_FILE, suites=suites)


def write_profiles(results: Sequence[Result], folder: Path) -> None:
    check_table(folder / PROFILES_FILE)
    write_jsonl(folder / PROFILES_FILE, (result.to_json() for result in results))


def write_html(
    results: Sequence[Result],
    path: Path,
    baseline: Choice = None,
    suites: Sequence[Suite] = (),
    failures: int = FAILURES,
) -> str:
    """Write the whole page and its files, and return its opening."""
    check_choice(results, baseline)
    opening, parts = _compose(results, baseline, sections.Detail(failures // len(sections.by_tasks(results)), suites))
    publish(path, _title(results), opening, parts)
    return "\n".join(printable(note.text) for note in opening)


def publish(path: Path, title: str, opening: Sequence[Note], parts: Sequence[Section]) -> None:
    files = path.with_name(f"{path.stem}-files")
    closing = f"The figures are also in {files.name}/ as PNG and PDF, and the tables as CSV, Markdown and LaTeX."
    check_page(path)
    export(parts, files)  # first, since it may refuse a file
    write_page(path, title, opening, parts, closing)


def _title(results: Sequence[Result]) -> str:
    names = list(dict.fromkeys(result.name for result in results))
    return ", ".join(names) if len(names) <= 3 else f"{len(names)} models"


def _compose(
    results: Sequence[Result], choice: Choice, detail: sections.Detail | None
) -> tuple[list[Note], list[Section]]:
    opening, parts, groups = [], [], sections.by_tasks(results)
    for group in groups:
        finals = last_checkpoints(group)
        on_suite = f"On {group[0].suite or 'tasks of no named suite'}, " if len(groups) > 1 else ""
        if all(result.reliability for result in group):
            said, blocks = reliability_part(group, choice, on_suite)
        else:
            said, blocks = _profile_part(group, choice, on_suite, bool(detail))
        opening += said
        opening += [Note(f"{one.label} ran with {', '.join(one.remedies)}.") for one in finals if one.remedies]
        if detail:
            blocks += [
                *sections.curriculum(finals if group is groups[0] else []),
                *sections.conversations(finals, detail),
            ]
        parts.append(sections.suite_section(group, blocks))
    if any(result.step and not result.reliability for result in results):
        opening.append(Note(_NOT_THE_ORDER))
    return list(dict.fromkeys(opening)), parts


def _profile_part(
    group: Sequence[Result], choice: Choice, on_suite: str, in_detail: bool
) -> tuple[list[Note], list[Block]]:
    opening, found, finals = [], answers(group, choice), last_checkpoints(group)
    for answer in found:
        opening.append(Note(on_suite + sentence(answer), "answer"))
        opening += [Note(text, "caveat") for text in cautions(answer, group)]
    blocks = [*sections.ratio_table(found), *sections.overview(group, group), *map(as_section, listings(group))]
    if in_detail:
        baselines = [one.baseline for one in found if one.baseline and one.baseline.profile.identifiable]
        featured = {id(one): one for one in [*finals, *baselines]}
        blocks += sections.paper_views(list(featured.values()), finals[-1] if len(finals) == 1 else finals[0])
    return opening, blocks + sections.breakdowns(group)
