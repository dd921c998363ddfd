"""The dials of synthesis. One that is left unset is drawn afresh for each trajectory."""

from random import Random
from typing import Annotated, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

MAX_CALLS = 30
MAX_DISTRACTORS = 24

Chance = Annotated[float, Field(ge=0, le=1)]


class Style(NamedTuple):
    """The dials' positions for one conversation."""

    distance: float
    interference: float
    ambiguity: float
    requests: int
    twists: float


class Dials(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    calls: Annotated[int, Field(ge=1, le=MAX_CALLS)] | None = None
    """Exactly this many."""
    distance: Chance | None = None
    """The chance that a value which could be referred back to is."""
    interference: Chance | None = None
    """The chance that a turn also mentions wrong values of a kind that it needs."""
    ambiguity: Chance | None = None
    """The chance that a request only hints at what to do."""
    distractors: Annotated[int, Field(ge=0, le=MAX_DISTRACTORS)] | None = None
    """Look-alike tools on the menu."""
    requests: Annotated[int, Field(ge=1, le=3)] = 3
    """The most that one turn asks for."""
    twists: Annotated[float, Field(ge=0, le=0.5)] = 0.12
    """The chance that a turn calls for a refusal, a question back or recovery from an error."""
    pairs: bool = True
    """Whether menus may join two domains."""

    def style(self, rng: Random) -> Style:
        return Style(
            distance=rng.uniform(0.1, 0.8) if self.distance is None else self.distance,
            interference=rng.choice((0, 0, 0.25, 0.6)) if self.interference is None else self.interference,
            ambiguity=rng.uniform(0, 0.6) if self.ambiguity is None else self.ambiguity,
            requests=self.requests,
            twists=self.twists,
        )

    def distractor_count(self, rng: Random) -> int:
        # Only two sizes, since each is another prefix to compute.
        return rng.choice((0, 0, 6)) if self.distractors is None else self.distractors
