"""Reference profiles: published passes and failures on BFCL's tasks, fitted to the loads that we give those tasks."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from pydantic import BaseModel

from ...curriculum.storage import read_json
from .outcomes import Outcome, graded
from .profile import Curve, fit_curve

CAVEAT = (
    "The reference models were run by the Berkeley Function Calling Leaderboard, with its own harness and prompts, "
    "so a gap to a model that was run here may not be due to the models alone."
)


class References(BaseModel):
    own: Curve
    """The user's model on just the tasks that the references are fitted to."""
    models: dict[str, Curve]
    caveat: str = CAVEAT


@cache
def _published() -> dict[str, dict[str, bool]]:
    """Whether each model passed each task id."""
    facts = read_json(Path(__file__).with_name("references.json"))
    return {
        model["name"]: {f"multi_turn_base_{number}": number not in model["failed"] for number in range(facts["tasks"])}
        for model in facts["models"]
    }


def bfcl_outcomes(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Those of BFCL's tasks that were graded. Recorded calls are a stricter judge than the references had."""
    ids = next(iter(_published().values()))
    return [task for task in graded(outcomes) if task.id in ids and task.judge != "recorded-calls"]


def reference_outcomes(tasks: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    """BFCL's tasks with each reference model's verdicts in place of their own."""
    cleared = {"failure": None, "failure_turn": None, "checker_version": None, "judge": "simulator"}
    cleared |= dict.fromkeys(("model_hash", "settings", "remedies", "trained_on"))
    return {
        name: [task.model_copy(update=cleared | {"success": passed[str(task.id)]}) for task in tasks]
        for name, passed in _published().items()
    }


def fit_references(outcomes: Sequence[Outcome]) -> References | None:
    """None if the outcomes hold none of BFCL's tasks."""
    if not (tasks := bfcl_outcomes(outcomes)):
        return None
    models = {name: fit_curve(theirs) for name, theirs in reference_outcomes(tasks).items()}
    return References(own=fit_curve(tasks), models=models)
