"""The reference models' profiles on their own, with no outcomes of the user's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...curriculum.storage import Json
from ...curriculum.trajectories.record import Trajectory
from ..profiles.comparison import Comparison, compare
from ..profiles.outcomes import Outcome
from ..profiles.profile import TARGET
from ..profiles.references import CAVEAT, reference_outcomes
from .phrases import PAPER_K_RATIO, comparison_notes
from .results import Result, fit_result
from .table import print_results

SUITE = "bfcl-base"
TUNED, BASELINE = "xLAM-2-32b", "Qwen3-32B"


@dataclass(frozen=True)
class Leaderboard:
    results: list[Result]
    tuned_against_baseline: Comparison

    def to_json(self) -> list[Json]:
        comparison = {"baseline": BASELINE} | self.tuned_against_baseline.model_dump(mode="json")
        return [
            result.to_json() | {"caveat": CAVEAT, "comparison": comparison if result.name == TUNED else None}
            for result in self.results
        ]

    def print(self) -> None:
        print_results(self.results)
        print("", "\n  ".join(comparison_notes(self.tuned_against_baseline, TUNED, BASELINE)), sep="\n")
        print(f"The paper's k ratio is {PAPER_K_RATIO}, on its own tasks and loads.\n{CAVEAT}")


def fit_leaderboard(
    tasks: Sequence[Trajectory], suite_hash: str, omega: bool = False, target: float = TARGET
) -> Leaderboard:
    """The tasks are those of `SUITE`, scored."""
    unplayed = [
        Outcome.model_validate(
            task.model_dump(include={"id", "load", "load_version", "domains", "source"})
            | {"success": None, "calls": len(task.calls), "suite": SUITE, "suite_hash": suite_hash}
        )
        for task in tasks
    ]
    played = reference_outcomes(unplayed)
    results = [
        replace(fit_result(outcomes, name, omega=omega, target=target), references=None)
        for name, outcomes in played.items()
    ]
    return Leaderboard(results, compare(played[TUNED], played[BASELINE]))
