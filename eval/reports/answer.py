"""The report's opening: did k shrink against the baseline?"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ...curriculum.errors import UserError
from ...curriculum.storage import read_json
from ..layout import MANIFEST_FILE
from ..profiles.comparison import Comparison, compare
from .phrases import PAPER_K_RATIO, RECORDED_CALLS, estimate, in_points, list_accuracy_caveats
from .results import Result, last_checkpoints, read_results

Choice = int | Sequence[Result] | None
"""A baseline: that step of each run, other results, or the default."""

LANDMARK = f"in the paper xLAM-2's is {PAPER_K_RATIO} of Qwen3-32B's"


@dataclass(frozen=True)
class Answer:
    result: Result
    baseline: Result | None = None
    comparison: Comparison | None = None
    obstacle: str | None = None
    """Why the two cannot be compared at all."""


def read_choice(given: str | None) -> Choice:
    """Digits are a step. Anything else is the path of an evaluation, or of a run, whose last checkpoint is meant."""
    if given is None or given.isdecimal():
        return None if given is None else int(given)
    return last_checkpoints(read_results([given]))


def baseline_of(result: Result, results: Sequence[Result], choice: Choice) -> Result | None:
    """By default a run's step 0, and for a lone evaluation the first one that was named."""
    if choice is not None and not isinstance(choice, int):
        same_name = [other for other in choice if other.suite == result.suite]
        return next(iter(same_name or [other for other in choice if None in (other.suite, result.suite)]), None)
    peers = [other for other in results if other.tasks_key == result.tasks_key]
    if result.step is None:
        return None if choice is not None else next(other for other in peers if other.step is None)
    return next((other for other in peers if other.name == result.name and other.step == (choice or 0)), None)


def check_choice(results: Sequence[Result], choice: Choice) -> None:
    if choice is not None and not any(baseline_of(result, results, choice) for result in results):
        if not isinstance(choice, int):
            raise UserError("the baseline was not evaluated on any of these suites")
        steps = sorted({result.step for result in results if result.step is not None})
        raise UserError(f"no run was evaluated at step {choice}; the evaluated steps are {steps}")


def pairings(results: Sequence[Result], choice: Choice) -> list[tuple[Result, Result | None]]:
    """Each model's or run's last result and its baseline, leaving out one that only serves as the others' baseline."""
    found = []
    for result in last_checkpoints(results):
        baseline = baseline_of(result, results, choice)
        found.append((result, None if baseline is None or _is_same(baseline, result) else baseline))
    used = [baseline for _, baseline in found if baseline]
    return [pair for pair in found if pair[1] or not any(_is_same(pair[0], one) for one in used)]


def answers(results: Sequence[Result], choice: Choice) -> list[Answer]:
    found = []
    for result, baseline in pairings(results, choice):
        try:
            found.append(Answer(result, baseline, baseline and compare(result.outcomes, baseline.outcomes)))
        except UserError as error:
            found.append(Answer(result, baseline, obstacle=str(error)))
    return found


def _is_same(one: Result, other: Result) -> bool:
    return one is other or bool(one.folder and other.folder and one.folder.resolve() == other.folder.resolve())


def baseline_name(baseline: Result) -> str:
    if baseline.step != 0:
        return baseline.label
    return "the warm-up checkpoint" if starts_warm(baseline.run_folder) else "the starting model"


def starts_warm(run: Path | None) -> bool:
    with suppress(UserError):
        return run is not None and read_json(run / MANIFEST_FILE).get("baseline") == "warm-up"
    return False


def sentence(answer: Answer) -> str:
    result, baseline, comparison = answer.result, answer.baseline, answer.comparison
    profile = result.profile
    own_k = f"k is {estimate(profile.k, profile.k_ci, '.4f')}" if profile.identifiable else "k is not identifiable"
    if baseline is None or comparison is None:
        why = "There is no baseline, so no ratio."
        if baseline and answer.obstacle:
            why = f"It cannot be compared with {baseline_name(baseline)}: {answer.obstacle}."
        accuracy = estimate(profile.accuracy, profile.accuracy_ci, ".1%", "unknown")
        reason = f" ({profile.reason})" if profile.reason else ""
        return f"{result.label}: {own_k}{reason}, and accuracy is {accuracy}. {why}"
    name = baseline_name(baseline)
    if comparison.k_ratio is None:
        said = f"{result.label}: there is no k ratio to {name}, as {comparison.reason}."
        if profile.identifiable:
            said += f" Its own {own_k}."
        elif not baseline.profile.identifiable:
            said += f" Its own {own_k} either."
        if comparison.k_difference is not None:
            said += f" The difference in k is {estimate(comparison.k_difference, comparison.k_difference_ci, '+.4f')}."
    else:
        said = f"{result.label}: {_direction(comparison)}. Its " + ratio_phrase(
            estimate(comparison.k_ratio, comparison.k_ratio_ci, ".2f"), name, comparison.even_ratio
        )
    change = in_points(estimate(comparison.accuracy_difference, comparison.accuracy_difference_ci, "+.1%"))
    accuracy = f"Accuracy is {profile.accuracy:.1%}, a change of {change} on the same {comparison.n} tasks."
    return " ".join([said, accuracy, *comparison.caveats])


def ratio_phrase(ratio: str, baseline: str, even_ratio: float | None) -> str:
    even = "" if even_ratio is None else f", and an even improvement at every load would give {even_ratio:.2f}"
    return f"k is {ratio} times that of {baseline}; {LANDMARK}{even}."


def _direction(comparison: Comparison) -> str:
    low, high = comparison.k_ratio_ci or (None, None)
    if high is not None and high < 1:
        return "k shrank"
    return "k grew" if low is not None and low > 1 else "no detectable change in k"


def cautions(answer: Answer, results: Sequence[Result]) -> list[str]:
    """What would make the sentence mislead if it were quoted alone, and how to get a ratio where there is none."""
    result, baseline, comparison = answer.result, answer.baseline, answer.comparison
    said = [
        f"The curve fits {one.label} poorly (Hosmer-Lemeshow p = {one.profile.hl_p:.3f}), so its k is a rough summary."
        for one in (result, baseline)
        if one and one.profile.fits_poorly
    ]
    if result.profile.judge == "recorded-calls":
        said.append(f"{result.label} was {RECORDED_CALLS}.")
    for evaluated in filter(None, (result, baseline)):
        said += [f"{evaluated.label}: {caveat}." for caveat in list_accuracy_caveats(evaluated.profile)]
    if comparison and (comparison.k_difference or 0) < 0 and comparison.accuracy_difference < 0:
        said.append(f"{result.label} has a lower k and also lower accuracy. Forgetting easy tasks does that.")
    if baseline and not baseline.profile.identifiable and result.profile.identifiable:
        run = [other for other in results if other.name == result.name and other is not result]
        if usable := [other.step for other in run if other.profile.k_ci and other.profile.k_ci[0] > 0]:
            said.append(
                f"`toolload report --baseline {usable[0]}` compares with the first checkpoint that has a k above 0."
            )
    return said
