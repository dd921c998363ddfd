"""A suite: scored trajectories that serve as tasks and as their own reference solutions."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ...curriculum.errors import UserError
from ...curriculum.load.scoring import load_of
from ...curriculum.progress import log
from ...curriculum.storage import digest
from ...curriculum.trajectories.labels import get_source
from ...curriculum.trajectories.record import Function, Trajectory


class Limits(NamedTuple):
    """What one turn may take."""

    steps: int
    """Replies with calls."""
    retries: int | None = None
    """Further tries in a row after a reply whose calls all gave errors."""


@dataclass(frozen=True)
class Suite:
    name: str
    tasks: list[Trajectory]
    limits: Limits

    @cached_property
    def hash(self) -> str:
        return digest([self.limits, [digest(task.to_json()) for task in self.tasks]])

    def sample(self, size: int | None) -> "Suite":
        """At most so many tasks, at even steps through each source's loads. Its name tells it from the whole."""
        if size is None or size >= len(self.tasks):
            return self
        ranked = sorted(self.tasks, key=lambda task: (str(get_source(task)), (task.load or load_of(task)).total))
        chosen = {ranked[(2 * number + 1) * len(ranked) // (2 * size)].id for number in range(size)}
        return Suite(f"{self.name}-sample-{size}", [task for task in self.tasks if task.id in chosen], self.limits)

    def check_tools(self) -> None:
        """Refuse tasks that would measure a model without offering it the tools that they need."""
        ids = [task.id for task in self.tasks if task.calls and not task.tools]
        if ids or not any(task.tools for task in self.tasks):
            raise UserError(
                f"{len(ids or self.tasks)} of the {len(self.tasks)} tasks of {self.name} offer the model no tools, "
                f"such as {ids[0] if ids else self.tasks[0].id}; name a file of their schemas with --tools"
            )
        missing_tools = {task.id: call.name for task in self.tasks for call in _list_unoffered_calls(task)}
        if not missing_tools:
            return
        task_id, tool_name = next(iter(missing_tools.items()))
        message = (
            f"{len(missing_tools)} of the {len(self.tasks)} tasks of {self.name} expect a call to a tool that they do "
            f"not offer, such as {tool_name} in {task_id}"
        )
        # Real logs hold a few calls to invented tools. A majority means that the schemas are the wrong ones.
        if 2 * len(missing_tools) > sum(bool(task.calls) for task in self.tasks):
            raise UserError(f"{message}; check their `tools`, or the file of --tools")
        log.warning("%s. A model is unlikely to pass them.", message)


def _list_unoffered_calls(task: Trajectory) -> list[Function]:
    """A masked call is not required of the model."""
    offered = task.parameters
    messages = (message for message in task.messages if message.weight != 0 or message.trained_elsewhere)
    return [call for message in messages for call in message.calls if call.name not in offered]


def whole_name(name: str) -> str:
    """Of the suite that a sample was taken from."""
    return re.sub(r"-sample-\d+$", "", name)
