"""Failed tasks, each with its conversation and graph, ready for the page."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...curriculum.errors import UserError, located
from ...curriculum.load.meter import LoadMeter
from ...curriculum.storage import read_jsonl
from ...curriculum.text import clipped, printable
from ...curriculum.trajectories.files import read_trajectories
from ...curriculum.trajectories.record import Function, Trajectory
from ..layout import ROLLOUTS_FILE
from ..profiles.outcomes import Outcome
from ..rollouts.suite import Suite, whole_name
from ..suites.catalogue import SUITES, load_suite
from ..suites.logs import LOGS, suite_of
from .blame import Blame, blame
from .results import Result

_LONGEST_TEXT = 1500
_LONGEST_LABEL = 55


class Line(NamedTuple):
    role: str
    text: str
    mark: str | None = None


class Node(NamedTuple):
    text: str
    is_turn: bool
    is_missed: bool


class Arc(NamedTuple):
    source: int
    target: int
    kind: str
    hint: str


class Case(NamedTuple):
    outcome: Outcome
    lines: list[Line]
    nodes: list[Node]
    arcs: list[Arc]
    has_reference: bool
    due: str | None
    """The reference call that was missed first."""


@dataclass(frozen=True)
class FailedTasks:
    cases: list[Case]
    notes: list[str]


def failed_tasks(result: Result, most: int, suites: Sequence[Suite]) -> FailedTasks:
    """At most that many, spread evenly over the failures' loads."""
    failed = sorted((task for task in result.outcomes if task.success is False), key=lambda task: task.total)
    if not failed:
        return FailedTasks([], ["No task failed."])
    chosen = [failed[at] for at in np.linspace(0, len(failed) - 1, min(most, len(failed))).round().astype(int)]
    notes = []
    if len(chosen) < len(failed):
        notes.append(
            f"Showing {len(chosen)} of {len(failed)} failed tasks, spread evenly over load. "
            "`toolload report --failures N` sets how many the page holds."
        )
    if not chosen:
        return FailedTasks([], notes)
    if result.folder is None or not (file := result.folder / ROLLOUTS_FILE).exists():
        return FailedTasks([], [f"{len(failed)} tasks failed. No rollouts.jsonl was found, so none can be opened."])
    try:
        rollouts = _read_rollouts(file, {task.id for task in chosen})
    except UserError as error:
        return FailedTasks([], [f"The conversations could not be read: {error}"])
    try:
        references = {task.id: task for task in _suite_of(result, suites).tasks}
    except UserError as error:
        references = {}
        notes.append(
            f"The reference solutions are missing: {error}. "
            "So no call is marked as wrong, and each graph is of the model's own calls."
        )
    cases = [_case(task, rollouts[task.id], references) for task in chosen if task.id in rollouts]
    if len(cases) < len(chosen):
        notes.append(f"{len(chosen) - len(cases)} of them have no conversation in rollouts.jsonl.")
    return FailedTasks(cases, notes)


def _read_rollouts(file: Path, ids: set[str | None]) -> dict[str | None, Trajectory]:
    rollouts: dict[str | None, Trajectory] = {}
    for place, row in read_jsonl(file):
        if (id := str(row.get("id"))) in ids:
            with located(place):
                rollouts[id] = Trajectory.model_validate(row)
    return rollouts


def _suite_of(result: Result, given: Sequence[Suite]) -> Suite:
    """Only the very suite that was played will do. A stored name never loads a domain's file, which is code."""
    name, hash, size = whole_name(result.suite or ""), result.tasks_key[1], len(result.outcomes)
    if known := [suite for suite in given if hash in (suite.hash, suite.sample(size).hash)]:
        return known[0]
    if name in SUITES:
        suite = load_suite(name)
    elif name == LOGS and result.run_folder:
        suite = suite_of(LOGS, read_trajectories(result.run_folder / f"{LOGS}.jsonl"))
    else:
        raise UserError("the suite is not built in; name its file with `toolload report --suite`")
    if hash not in (suite.hash, suite.sample(size).hash):
        raise UserError(f"these outcomes are of the suite {hash}, and the {name} found here is {suite.hash}")
    return suite


def _case(outcome: Outcome, rollout: Trajectory, references: Mapping[str, Trajectory]) -> Case:
    task, found, turn = references.get(rollout.id), Blame(None, None), outcome.failure_turn
    if task and turn is not None and turn < min(len(task.turns), len(rollout.turns)):
        found = blame(task, rollout, turn, outcome.failure)
    lines, number = [], 0
    for message in rollout.messages:
        if message.content or not message.calls:
            lines.append(Line(message.role, _cut(message.content, _LONGEST_TEXT) or "(empty)"))
        for call in message.calls:
            mark = "first wrong call" if number == found.wrong else None
            lines.append(Line("call", _cut(_written(call), _LONGEST_TEXT), mark))
            number += 1
    if found.wrong is None:
        lines[-1] = lines[-1]._replace(mark=f"failed here: {(outcome.failure or 'unknown').replace('_', ' ')}")
    due = _cut(_written(task.calls[found.missed]), _LONGEST_TEXT) if task and found.missed is not None else None
    nodes, arcs = [], []
    with suppress(UserError):  # the conversation is still worth showing
        nodes, arcs = _graph(LoadMeter.of(task or rollout, simulate=task is not None), found.missed)
    return Case(outcome, lines, nodes, arcs, task is not None, due)


def _graph(meter: LoadMeter, missed: int | None) -> tuple[list[Node], list[Arc]]:
    rows = {node.name: node.position for node in (*meter.turns, *meter.calls)}
    nodes = {turn.position: Node(_label(turn.text), True, False) for turn in meter.turns}
    nodes |= {
        call.position: Node(_label(_written(call.call)), False, at == missed) for at, call in enumerate(meter.calls)
    }
    arcs = [
        Arc(rows[source], call.position, edge.kind, f"{edge.argument or edge.kind}: weight {edge.weight:g}")
        for call in meter.calls
        for source, edge in call.edges.items()
    ]
    return [nodes[position] for position in sorted(nodes)], arcs


def _written(call: Function) -> str:
    arguments = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in call.arguments.items())
    return f"{call.name}({', '.join(arguments)})"


def _label(text: str) -> str:
    return clipped(" ".join(text[: 4 * _LONGEST_LABEL].split()), _LONGEST_LABEL)


def _cut(text: str, limit: int) -> str:
    kept = "\n".join(map(printable, text[:limit].splitlines()))
    return kept if len(text) <= limit else f"{kept}… ({len(text) - limit} more characters)"
