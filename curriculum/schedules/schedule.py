"""A schedule: a pacing, a difficulty key and their options, written on one line as `root key=calls reverse`."""

import re
import shlex
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from ..errors import UserError, located, unknown
from .keys import COLUMN, check_key
from .own import is_own, own_function

ADAPTIVE = "adaptive"
SHUFFLED = "shuffled"

_STEPS = ("key", "group")
_OWN_OPTIONS = (*_STEPS, "reverse", "replay")
PACINGS: dict[str, tuple[str, ...]] = {
    "easy-to-hard": (*_STEPS, "reverse"),
    "hard-to-easy": _STEPS,
    SHUFFLED: _STEPS,
    "stages": (*_STEPS, "reverse", "stages", "replay"),
    "passes": (*_STEPS, "reverse", "passes"),
    **dict.fromkeys(("linear", "root", "quadratic", "exponential", "competence"), (*_OWN_OPTIONS, "start")),
    "stepped": (*_OWN_OPTIONS, "start", "stages"),
    ADAPTIVE: ("target", "replay"),
}
"""Each with the options that it takes. Any other is refused, since it would change nothing."""


def evenly_spaced(count: int, steps: int) -> list[int]:
    count = min(count, steps)
    return [steps * number // count for number in range(1, count + 1)]


class Schedule(BaseModel):
    """Make one with `parse`, which checks that its parts agree."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    pacing: str
    key: str = "total"
    group: Literal["menu", "none"] = "menu"
    """Whether a step is filled one tool menu at a time."""
    reverse: bool = False
    start: float = Field(default=0.2, gt=0, le=1)
    """The share of the steps that is open at first."""
    stages: int = Field(default=3, ge=2)
    passes: int = Field(default=3, ge=1)
    replay: float | None = Field(default=None, ge=0, le=1)
    target: float = Field(default=0.5, gt=0, lt=1)
    """The accuracy that marks the capability boundary."""

    @classmethod
    def parse(cls, line: str) -> Self:
        with located(f"schedule {line!r}"):
            try:
                pacing, *words = shlex.split(line) or [""]
            except ValueError as error:
                raise UserError(str(error)) from error
            if pacing not in PACINGS and not is_own(pacing):
                raise unknown("schedule", pacing, [*PACINGS, "FILE.py:FUNCTION"])
            allowed, options = PACINGS.get(pacing, _OWN_OPTIONS), {}
            for word in words:
                option, equals, value = word.partition("=")
                if option not in allowed:
                    raise unknown(f"option of {pacing}", option, allowed)
                if option in options:
                    raise UserError(f"{option} appears twice")
                if not equals and option != "reverse":
                    raise UserError(f"expected {option}=VALUE")
                options[option] = value if equals else True
            schedule = cls.model_validate({"pacing": pacing, **options})
            check_key(schedule.key)
            if pacing in ("stages", ADAPTIVE) and schedule.replay == 1:
                raise UserError("replay must be less than 1, or nothing new would be trained")
        return schedule

    def __str__(self) -> str:
        options = self.model_dump(exclude={"pacing"}, exclude_defaults=True)
        words = (option if value is True else f"{option}={value}" for option, value in options.items())
        return shlex.join([self.pacing, *words])

    @property
    def name(self) -> str:
        """Safe as a folder's name: `root-calls-reverse`."""
        words = [
            word.rpartition(":")[2] if is_own(word) else word.removeprefix("key=").removeprefix(COLUMN)
            for word in shlex.split(str(self))
        ]
        return re.sub(r"[^\w.]+", "-", "-".join(words)).strip("-.")

    @property
    def source_files(self) -> list[Path]:
        """The Python files that define a custom pacing or key."""
        names = filter(is_own, (self.pacing, self.key))
        return list(dict.fromkeys(Path(name.rpartition(":")[0]) for name in names))

    @property
    def replay_share(self) -> float:
        usual = 0.2 if self.pacing in ("stages", ADAPTIVE) else 0.0
        return usual if self.replay is None else self.replay

    def stage_ends(self, steps: int) -> list[int]:
        """The last step of each stage; one stage, unless the pacing is `stages`."""
        return evenly_spaced(self.stages if self.pacing == "stages" else 1, steps)

    def load_own_functions(self) -> None:
        """To find a mistake in them before any long work."""
        for name in filter(is_own, (self.pacing, self.key)):
            own_function(name)
