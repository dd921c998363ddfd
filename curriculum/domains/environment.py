"""A task's simulators, in a fresh state, behind the tools that the task offers."""

import operator
import pickle
from collections.abc import Callable
from copy import copy
from typing import Any

from ..errors import UserError
from ..storage import Json
from ..trajectories.record import Function, Trajectory
from ..trajectories.results import error_result
from .domain import Simulator
from .registry import loaded

LOOK_ALIKE_RESULT = '{"status": "accepted"}'


def has_simulator(trajectory: Trajectory) -> bool:
    if trajectory.initial_state is None or not trajectory.domains:
        return False
    return all(name in loaded for name in trajectory.domains)


class _Held:
    """A simulator that is copied only when it is used, since most copies of an environment never touch it."""

    def __init__(self, simulator: Simulator, pickled: bytes | None = None) -> None:
        self.original = simulator
        """Its state is this one's only once `own` has been read."""
        self._own = None if pickled else simulator
        self._pickled = pickled

    @property
    def own(self) -> Simulator:
        if self._own is None:
            self._own = self.original = copy(self.original)
            self._own.state = pickle.loads(self.pickled)  # several times faster than deepcopy
        return self._own

    @property
    def pickled(self) -> bytes:
        self._pickled = self._pickled or pickle.dumps(self.own.state)
        return self._pickled

    def call(self, call: Function) -> str:
        simulator, self._pickled = self.own, None
        return simulator.call(call.name, call.arguments)

    def matches(self, other: "_Held", are_equal: Callable[[Any, Any], bool]) -> bool:
        if self._pickled and self._pickled == other._pickled:
            return True
        return are_equal(self.own.judged_state(), other.own.judged_state())


class Environment:
    def __init__(self, task: Trajectory) -> None:
        self._offered = {tool["function"]["name"] for tool in task.tools}
        states = task.initial_state or {}
        self._held = {name: _Held(_start(name, states.get(name, {}))) for name in task.domains or ()}

    def call(self, call: Function) -> str:
        """Run a call by name; its text is never evaluated. A bad call gives an error result."""
        if call.name not in self._offered:
            return error_result(f"there is no tool named {call.name}")
        for held in self._held.values():
            if held.original.offers(call.name):
                return held.call(call)
        return LOOK_ALIKE_RESULT  # as a real sandbox would, a distractor takes the call and does nothing

    def state_of(self, domain: str) -> Any:
        """For reading only."""
        return self._held[domain].own.state

    def copy(self) -> "Environment":
        twin = object.__new__(Environment)
        twin._offered = self._offered
        twin._held = {name: _Held(held.original, held.pickled) for name, held in self._held.items()}
        return twin

    def same_state(self, other: "Environment", are_equal: Callable[[Any, Any], bool] = operator.eq) -> bool:
        try:
            return all(held.matches(other._held[name], are_equal) for name, held in self._held.items())
        except RecursionError:  # a BFCL folder can be made to contain itself
            return False

    def fingerprint(self) -> list[bytes]:
        """Changes whenever a call changes anything, judged or not, such as a working directory."""
        return [held.pickled for held in self._held.values()]


def _start(domain: str, state: Json) -> Simulator:
    try:
        return loaded[domain].toolkit.start(state)
    except (AttributeError, IndexError, KeyError, TypeError) as error:
        raise UserError(f"initial_state does not fit the domain {domain}: {error!r}") from error
