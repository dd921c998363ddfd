"""Execution dependencies, found by running a trajectory's calls in other orders."""

from collections.abc import Sequence
from typing import NamedTuple

from ..domains.environment import Environment
from ..domains.registry import is_built_in
from ..errors import UserError
from ..trajectories.record import Trajectory
from .nodes import Call

MAX_SIMULATED_CALLS = 200
REPLAYS_PER_SNAPSHOT = 8
"""A snapshot of a reordered run saves replaying its writes for each later call, and costs several replays."""


class _Write(NamedTuple):
    """A call that changed the state, and the run in which it is postponed. Only writes need to be run again."""

    node: Call
    postponed: tuple[Call, ...]
    """`node`, and the writes before index `replayed_count` that depend on it."""
    environment: Environment
    """After all other writes before that index. Never called, only copied."""
    replayed_count: int


class Reorderings:
    """An earlier call must come first if postponing it, with all that depends on it, changes the later call's
    result or the state after both.
    """

    def __init__(self, task: Trajectory) -> None:
        self._task = task
        self._latest: Environment | None = None
        self._writes: list[_Write] = []
        self._ancestors: dict[str, frozenset[str]] = {}

    def copy(self) -> "Reorderings":
        twin = Reorderings(self._task)
        twin._latest, twin._writes, twin._ancestors = self._latest, self._writes.copy(), self._ancestors.copy()
        return twin

    def has_built_in_domains(self) -> bool:
        return all(map(is_built_in, self._task.domains or ()))

    def extend(self, calls: Sequence[Call]) -> list[tuple[str, int]]:
        """For the calls not seen before: (an earlier call's name, the call's number) where their order matters and
        no other edges force it.
        """
        if len(calls) > MAX_SIMULATED_CALLS:
            raise UserError(f"{len(calls)} calls; a trajectory with an initial_state can have {MAX_SIMULATED_CALLS}")
        self._latest = self._latest or Environment(self._task)
        running = self._latest.copy()
        before = running.fingerprint()
        found = []
        for number, node in enumerate(calls[len(self._ancestors) :], len(self._ancestors)):
            result = running.call(node.call)
            parents = node.edges.keys() & self._ancestors.keys()
            forced = parents.union(*(self._ancestors[parent] for parent in parents))
            for at in reversed(range(len(self._writes))):
                earlier = self._writes[at].node.name
                if earlier not in forced and not self._can_wait(at, node, result, running):
                    forced |= {earlier} | self._ancestors[earlier]
                    found.append((earlier, number))
            self._ancestors[node.name] = frozenset(forced)
            after = running.fingerprint()
            if after != before:
                self._writes.append(_Write(node, (node,), self._latest, len(self._writes) + 1))
                self._latest, before = running.copy(), after
        return found

    def _can_wait(self, at: int, later: Call, result: str, original: Environment) -> bool:
        """Whether write number `at` can follow `later`, which gave `result` and left `original`, to the same effect."""
        earlier, postponed, environment, replayed_count = self._writes[at]
        reordered = environment.copy()
        for node, *_ in self._writes[replayed_count:]:
            if earlier.name in self._ancestors[node.name]:
                postponed += (node,)
            else:
                reordered.call(node.call)
        if len(self._writes) - replayed_count >= REPLAYS_PER_SNAPSHOT:
            self._writes[at] = _Write(earlier, postponed, reordered.copy(), len(self._writes))
        if reordered.call(later.call) != result:
            return False
        for node in postponed:
            reordered.call(node.call)
        return reordered.same_state(original)
