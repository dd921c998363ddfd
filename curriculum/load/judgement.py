"""A judge's scores as a record keeps them, and the load that they give."""

from pydantic import BaseModel, Field

from ..errors import UserError
from ..storage import digest
from ..trajectories.record import Trajectory
from .load_hash import attach_load
from .meter import load_from
from .version import LOAD_VERSION

FIELD = "judged"
VERSION_PREFIX = f"{LOAD_VERSION}+judge-"


class TurnScores(BaseModel):
    ambiguity: float = Field(ge=0, le=1, strict=True)
    distraction: float = Field(ge=0, le=1, strict=True)


class Judgement(BaseModel):
    model: str
    of: str
    """A hash of the conversation and tools that were judged."""
    turns: list[TurnScores]

    def applied(self, scored: Trajectory, version: str) -> Trajectory:
        """A copy of a scored trajectory, with these scores in place of the built-in ones."""
        assert scored.load is not None
        if self.of != digest(scored.visible):
            raise UserError("it has changed since its load was judged; score it again, with or without --judge")
        load = load_from(scored.load.intrinsic, (turn.ambiguity + turn.distraction for turn in self.turns))
        return attach_load(scored.model_copy(update={FIELD: self.model_dump()}), load, version)


def stored_judgement(trajectory: Trajectory) -> Judgement | None:
    if not (trajectory.load_version or "").startswith(VERSION_PREFIX):
        return None
    if FIELD not in (extra := trajectory.model_extra or {}):
        raise UserError(f"it has a judge's load version but no {FIELD!r} field; score it again")
    return Judgement.model_validate(extra[FIELD])
