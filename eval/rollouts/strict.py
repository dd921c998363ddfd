"""Judging a reliability task: by execution, and also by the form of every call."""

from collections import Counter
from typing import Literal, get_args

from ...curriculum.domains.environment import has_simulator
from ...curriculum.domains.mishaps import UnreliableEnvironment
from ...curriculum.trajectories.record import Function, Message, Trajectory
from ...curriculum.trajectories.results import is_error
from ..profiles.outcomes import Dimension, Flaw
from . import simulated
from .validity import Invalid, faults_of, said

Fault = Invalid | Literal["unwanted_call"]


def dimension_of(task: Trajectory) -> Dimension | None:
    """A user's own field of that name is left alone."""
    dimension = (task.model_extra or {}).get("dimension")
    return dimension if dimension in get_args(Dimension) and has_simulator(task) else None


class StrictJudge(simulated.SimulatorJudge):
    environment = UnreliableEnvironment

    def __init__(self, task: Trajectory) -> None:
        super().__init__(task)
        self.flaws: set[Flaw] = set()
        self._task = task

    def inspect(self, reply: Message) -> Fault | None:
        """Note the reply's flaws, and give the one that fails the task before any call is run."""
        faults = faults_of(reply, self._task)
        self.flaws |= {"broken_json" if fault.kind == "parse_error" else fault.kind for fault in faults}
        if reply.calls and said(reply):
            self.flaws.add("prose_before_call")
        if faults:
            return faults[0].kind
        return "unwanted_call" if reply.calls and not self._due else None

    def run(self, calls: list[Function]) -> list[str]:
        results = super().run(calls)
        if (self._task.model_extra or {}).get("variant") == "independent":
            self._note_serial_calls()
        return results

    def note_text(self) -> None:
        """The model ended a turn with text, and the turn failed."""
        made = Counter(call.name for step in self._steps[self._steps_before :] for call, _ in step)
        if made < Counter(call.name for call in self._due):
            self.flaws.add("text_instead_of_call")

    def _note_serial_calls(self) -> None:
        """Checking a result afterwards, or repeating a call that failed, is not serial calling."""
        due = Counter(call.name for call in self._due)
        tried = [Counter(call.name for call, _ in step) & due for step in self._steps]
        worked = [step for step in self._steps if any(call.name in due and not is_error(out) for call, out in step)]
        if len(worked) > 1 and due not in tried:
            self.flaws.add("serial_calls")
