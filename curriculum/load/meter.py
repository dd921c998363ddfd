"""A conversation's graph and load, built up turn by turn."""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Self

from ..errors import UserError
from ..trajectories.record import Dependency, Function, Load, Message, Trajectory, pair_results
from .context import Context, Occurrence, get_interfering_groups
from .extraneous import ambiguity, distraction
from .menu import Menu
from .nodes import Call, Edge, Origin, Turn, keep_heaviest
from .prose import fold
from .text_index import TextIndex
from .values import Value, quoted_pieces, values_in
from .version import OMEGA

if TYPE_CHECKING:
    from .execution import Reorderings


def load_from(intrinsic: float, extraneous_by_turn: Iterable[float]) -> Load:
    extraneous = round(math.fsum(extraneous_by_turn), 4)
    return Load(intrinsic=intrinsic, extraneous=extraneous, total=round(intrinsic + OMEGA * extraneous, 4))


def _create_reorderings(task: Trajectory) -> "Reorderings | None":
    if task.initial_state is None:
        return None
    # Importing the domains takes a sixth of a command's startup, and most logs have no simulator.
    from ..domains.environment import has_simulator
    from .execution import Reorderings

    return Reorderings(task) if has_simulator(task) else None


def _list_argument_values(call: Function) -> list[tuple[str, Value]]:
    """Return each value after the name of the argument that holds it."""
    return [(name, value) for name, data in call.arguments.items() for value in values_in({name: data})]


class LoadMeter:
    """Starts empty: `task` gives the tools, domains and initial state, and its messages are not read."""

    def __init__(self, task: Trajectory) -> None:
        self.turns: list[Turn] = []
        self.calls: list[Call] = []
        self._menu = Menu(task.tools)
        self._reorderings = _create_reorderings(task)
        self._context = Context()
        self._names: list[str] = []
        self._positions: dict[str, int] = {}
        self._own_words = TextIndex(fold)
        self._intrinsic = 0.0

    @classmethod
    def of(cls, trajectory: Trajectory, simulate: bool = True) -> Self:
        """A meter that has read the whole trajectory.

        Only built-in domains are simulated, so the load does not depend on the domain files that this process loaded.
        """
        meter = cls(trajectory)
        meter.add(trajectory.messages, trajectory.dependencies)
        if simulate and meter._reorderings and meter._reorderings.has_built_in_domains():
            meter.simulate()
        return meter

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        twin.turns, twin.calls = self.turns.copy(), self.calls.copy()
        twin._menu = self._menu
        twin._reorderings = self._reorderings and self._reorderings.copy()
        twin._context = self._context.copy()
        twin._names, twin._positions = self._names.copy(), self._positions.copy()
        twin._own_words = self._own_words.copy()
        twin._intrinsic = self._intrinsic
        return twin

    @property
    def load(self) -> Load:
        """The load so far. Execution edges count only if they were labelled or `simulate` has found them."""
        return load_from(self._intrinsic, (turn.ambiguity + turn.distraction for turn in self.turns))

    def add(self, messages: Sequence[Message], labels: Iterable[Dependency] | None = None) -> None:
        """Read whole user turns, or the preamble, with the labels of the calls in them."""
        first_turn, first_call = len(self.turns), len(self.calls)
        if first_turn and messages and messages[0].role != "user":
            raise ValueError("after the preamble, messages must be added in whole user turns")
        labels_by_target: dict[str, list[Dependency]] = {}
        for label in labels or ():
            labels_by_target.setdefault(label.target, []).append(label)
        results = pair_results(messages)
        values_by_call: list[list[tuple[str, Value]]] = []
        for at, message in enumerate(messages):
            if message.role == "user":
                self._add_turn(message.content)
            elif message.role == "tool":
                answered = self.calls[first_call + results[at]]
                arguments = [value for _, value in values_by_call[results[at]]]
                self._context.add_result(answered.position, answered.call.name, arguments, message.content)
            else:
                if message.content:
                    self._own_words.add_text(0, message.content)
                for call in message.calls:
                    values_by_call.append(values := _list_argument_values(call))
                    self._add_call(call, values, labels_by_target.get(f"call:{len(self.calls)}", ()))
        self._check_labels(labels_by_target, first_call)
        self._score_turns(first_turn, first_call)

    def simulate(self) -> list[Dependency]:
        """Add the orderings that only the simulator knows, and return those that are new."""
        if self._reorderings is None:
            return []
        found = []
        for source, number in self._reorderings.extend(self.calls):
            target = self.calls[number]
            edge = Edge("execution", target.position - self._positions[source])
            self.calls[number] = target._replace(edges=target.edges | {source: edge})
            self._intrinsic += edge.weight
            found.append(Dependency(source=source, target=target.name, kind="execution"))
        return found

    def _place(self, name: str) -> int:
        position = self._positions[name] = len(self._names)
        self._names.append(name)
        return position

    def _add_turn(self, text: str) -> None:
        name = f"turn:{len(self.turns)}"
        self.turns.append(Turn(name, self._place(name), text))
        self._context.add_prose(self._positions[name], text)

    def _add_call(self, call: Function, values: list[tuple[str, Value]], labels: Sequence[Dependency]) -> None:
        position = len(self._names)
        turn = self.turns[-1] if self.turns else None
        edges = {turn.name: Edge("request", position - turn.position)} if turn else {}
        origins = self._trace(call, values, labels, edges)
        for label in labels:
            if label.argument and label.argument not in call.arguments:
                raise UserError(f"dependencies: {label.target} has no argument {label.argument!r}")
            if label.source in self._positions:
                distance = position - self._positions[label.source]
                keep_heaviest(edges, label.source, Edge(label.kind, distance, argument=label.argument))
        name = f"call:{len(self.calls)}"
        self.calls.append(Call(name, self._place(name), call, turn and turn.name, origins, edges))
        # Weights are multiples of a half, so their sum is exact in any order.
        self._intrinsic += sum(edge.weight for edge in edges.values())

    def _trace(
        self, call: Function, values: list[tuple[str, Value]], labels: Sequence[Dependency], edges: dict[str, Edge]
    ) -> tuple[Origin, ...]:
        """Find where the next call's `values` came from, and put their data edges into `edges`."""
        labelled = {label.argument: label.source for label in labels if label.kind == "data"}
        counter = self._context.create_interference_counter({value.key for _, value in values})
        request = self.turns[-1].position if self.turns else 0

        def link(source: str, value: Value, occurrence: Occurrence) -> None:
            distance = len(self._names) - self._positions[source]
            rivals = counter.count_interfering(get_interfering_groups(value, occurrence), occurrence.key)
            keep_heaviest(edges, source, Edge("data", distance, rivals, value.path))

        origins = []
        for argument, value in values:
            occurrence = self._context.source(value, request)
            in_prompt = not occurrence and self._is_in_prompt(call, value)
            if not occurrence and not in_prompt:
                occurrence = self._context.reworked_source(value)
            source = labelled.get(argument) or (occurrence and self._names[occurrence.position])
            if source and source in self._positions:
                link(source, value, occurrence or Occurrence(0))
            elif not source and not in_prompt:
                for piece in quoted_pieces(value):
                    if found := self._context.source(piece, request):
                        link(self._names[found.position], piece, found)
            origins.append(Origin(value.path, value.text, source or ("prompt" if in_prompt else "ungrounded")))
        return tuple(origins)

    def _is_in_prompt(self, call: Function, value: Value) -> bool:
        phrase = fold(value.text)
        return self._menu.is_in_parameters(call.name, phrase) or self._own_words.find_latest(phrase) >= 0

    def _check_labels(self, labels_by_target: dict[str, list[Dependency]], first_call: int) -> None:
        for target, labels in labels_by_target.items():
            for label in labels:
                for end in (label.source, target):
                    if end not in self._positions:
                        raise UserError(f"dependencies: there is no {end} (turns and calls are each counted from 0)")
                if self._positions[label.source] >= self._positions[target]:
                    raise UserError(f"dependencies: {label.source} does not come before {target}")
            if int(target.partition(":")[2]) < first_call:
                raise ValueError(f"{target} was added earlier, and its labels had to come with it")

    def _score_turns(self, first_turn: int, first_call: int) -> None:
        calls_by_turn: dict[str | None, list[Call]] = {}
        for call in self.calls[first_call:]:
            calls_by_turn.setdefault(call.turn, []).append(call)
        for number, turn in enumerate(self.turns[first_turn:], first_turn):
            calls = calls_by_turn.get(turn.name, [])
            scores = ambiguity(turn, calls, self._menu), distraction(turn, calls, self._menu)
            self.turns[number] = Turn(turn.name, turn.position, turn.text, *scores)
