"""Reliability, remedies and spending as tables and sentences, for both the terminal and the page."""

from collections.abc import Sequence
from typing import NamedTuple, get_args

from ..profiles.outcomes import Dimension, Flaw
from ..profiles.reliability import Rate, Scores, score_changes
from ..profiles.spending import Spending
from .phrases import describe_overlap, estimate, in_points, number
from .results import Result, last_checkpoints

RESCUED = "with repair or retries"

Row = tuple[str, ...]


class Listing(NamedTuple):
    name: str
    title: str
    header: Row
    rows: list[Row]
    notes: dict[int, str]
    """By row."""
    explanation: str


def _rate(rate: Rate, style: str = ".1%") -> str:
    return estimate(rate.value, rate.ci, style)


def _score_cells(scores: Scores) -> Row:
    rates = (scores.dimensions.get(name, Rate(n=0)) for name in get_args(Dimension))
    return *(number(rate.value, ".1%") for rate in rates), _rate(scores.mean)


def scores_line(scores: Scores) -> str:
    return ", ".join(f"{name} {number(rate.value, '.1%')}" for name, rate in scores.dimensions.items())


def caveats(result: Result) -> list[str]:
    """What a reader must know before quoting a reliability score."""
    said = [f"{result.profile.unscored} tasks are unscored and left out"] if result.profile.unscored else []
    if said and result.reliability and (mean := result.reliability.mean_with_unscored):
        said[0] += f"; with them counted as failures, the mean is {_rate(mean)}"
    if result.profile.trained_on:
        said.append(describe_overlap(result.profile))
    for kind, cause in (("token_limit", "a reply cut off at max_new_tokens"), ("context_overflow", "context overflow")):
        if count := sum(task.failure == kind for task in result.outcomes):
            said.append(f"{count} failed on {cause}")
    if result.reliability and len(result.reliability.dimensions) < len(get_args(Dimension)):
        said.append(f"the mean is over the {len(result.reliability.dimensions)} dimensions that this suite has")
    return said


def _dimensions(results: Sequence[Result]) -> Listing:
    rows, notes, last = [], {}, {id(result) for result in last_checkpoints(results)}
    for result in results:
        if found := result.reliability:
            notes |= {len(rows): "; ".join(said)} if (said := caveats(result)) else {}
            parts: dict[str, Scores] = {"all": found}
            parts |= found.languages if id(result) in last and len(found.languages) > 1 else {}
            parts |= {RESCUED: result.rescue.scores} if result.rescue and result.rescue.scores else {}
            rows += [(result.label, result.suite or "-", part, *_score_cells(own)) for part, own in parts.items()]
    header = ("model", "suite", "tasks", *get_args(Dimension), "mean (95% CI)")
    about = "The mean gives each dimension the same weight. Scores are strict: a call that breaks its schema fails."
    return Listing("reliability", "Function-calling reliability", header, rows, notes, about)


def _flaws(results: Sequence[Result]) -> Listing:
    rows = [
        (result.label, *(number(rate.value, ".1%") for rate in result.reliability.flaws.values()))
        for result in results
        if result.reliability
    ]
    header = ("model", *(flaw.replace("_", " ").replace("json", "JSON") for flaw in get_args(Flaw)))
    about = (
        "Serial calls are counted among the tasks with independent calls, and text instead of a call among those that "
        "need one. Prose before a call and serial calls do not fail a task."
    )
    return Listing("flaws", "Share of tasks with each flaw", header, rows, {}, about)


def _remedies(results: Sequence[Result]) -> Listing:
    rows, notes = [], {}
    for result in (result for result in results if result.remedies):
        strict, rescue = result.reliability.mean.value if result.reliability else result.profile.accuracy, result.rescue
        figures = ("-",) * 6
        if rescue:
            score = rescue.scores.mean.value if rescue.scores else rescue.curve.accuracy
            counts = map(number, (rescue.repairs, rescue.retries, rescue.gained, rescue.lost))
            figures = (number(score, ".1%"), *counts, number(rescue.retry_premium, "+.1%"))
            if rescue.unscored:
                notes[len(rows)] = f"{rescue.unscored} failing tasks are unscored {RESCUED}, which flatters that score"
                if rescue.score_with_unscored is not None:
                    notes[len(rows)] += f"; with unscored tasks as failures it is {rescue.score_with_unscored:.1%}"
        rows.append((result.label, ", ".join(result.remedies), number(strict, ".1%"), *figures))
    header = ("model", "remedies", "strict", RESCUED, "repairs", "retries", "tasks gained", "lost", "retry premium")
    about = "The retry premium is what repair and retries add to the cost or, without prices, to the tokens."
    return Listing("remedies", "Remedies", header, rows, notes, about)


def _spending_cells(spent: Spending) -> Row:
    counts = map(number, (spent.requests, spent.prompt_tokens, spent.completion_tokens))
    seconds = (number(value, ".3f") for value in (spent.latency_median, spent.latency_p95))
    return *counts, number(spent.cost, ".4f"), *seconds


def _spending(results: Sequence[Result]) -> Listing:
    rows, notes = [], {}
    for result in results:
        for part, spent in (("strict", result.spending), (RESCUED, result.rescue and result.rescue.spending)):
            if spent:
                if spent.uncounted:
                    notes[len(rows)] = (
                        f"tokens and cost leave out {spent.uncounted} tasks that the server did not count"
                    )
                rows.append((result.label, part, *_spending_cells(spent)))
    header = ("model", "played", "requests", "prompt tokens", "completion tokens", "cost", "median s", "95th pct s")
    about = "A server's tokens are as it counted them, and its seconds are for one request that was answered."
    return Listing("spending", "Tokens, latency and cost", header, rows, notes, about)


def listings(results: Sequence[Result]) -> list[Listing]:
    """Those that have something to show."""
    return [listing for make in (_dimensions, _flaws, _remedies, _spending) if (listing := make(results)).rows]


def variant_listing(results: Sequence[Result]) -> Listing:
    rows = [
        (result.label, name, number(rate.n), _rate(rate))
        for result in results
        if result.reliability
        for name, rate in result.reliability.variants.items()
    ]
    return Listing("variants", "By sort of task", ("model", "sort", "tasks", "score (95% CI)"), rows, {}, "")


def change_listing(pairs: Sequence[tuple[Result, Result]]) -> Listing:
    """Of each result, after its baseline."""
    rows = [
        (result.label, baseline.label, name, number(rate.n), _rate(rate, "+.1%"))
        for baseline, result in pairs
        if (changes := score_changes(result.outcomes, baseline.outcomes))
        for name, rate in (changes.dimensions | {"mean": changes.mean}).items()
    ]
    header = ("model", "baseline", "dimension", "tasks", "strict difference (95% CI)")
    about = "Differences are paired by task. Intervals are not corrected for the number of dimensions."
    return Listing("reliability-changes", "Against the baseline", header, rows, {}, about)


def reliability_sentence(result: Result, baseline: Result | None, baseline_name: str) -> str:
    mean = result.reliability.mean if result.reliability else Rate(n=0)
    said = f"{result.label}: the strict mean over the dimensions is {_rate(mean)}"
    if result.rescue and result.rescue.scores:
        said += f", and {RESCUED} {_rate(result.rescue.scores.mean)}"
    if baseline is None or (changes := score_changes(result.outcomes, baseline.outcomes)) is None:
        return f"{said}."
    said += f". The strict mean differs from that of {baseline_name} by {in_points(_rate(changes.mean, '+.1%'))}."
    fell = [name for name, rate in changes.dimensions.items() if rate.ci and rate.ci[1] < 0]
    return f"{said} It is worse at {', '.join(fell)}." if fell else said
