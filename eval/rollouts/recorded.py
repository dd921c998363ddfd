"""Judging a task that has no simulator against its recorded calls. Another right solution fails."""

from typing import Final, Literal, NamedTuple

from ...curriculum.storage import Json
from ...curriculum.trajectories.record import Function, Message, Trajectory, pair_results
from .values import are_equal

Fault = Literal["no_call", "wrong_call", "missing_call"]


class _Recorded(NamedTuple):
    call: list[str | Json]
    result: str
    needed: bool
    """False for a call with weight 0, which the log itself marks as not worth learning."""


class RecordedJudge:
    """Within a turn, the recorded calls may come in any order, and each gets its recorded result."""

    name: Final = "recorded-calls"

    def __init__(self, task: Trajectory) -> None:
        self._schemas = task.parameters
        self._results = {number: task.messages[at].content for at, number in pair_results(task.messages).items()}
        self._calls_before = 0

    def start_turn(self, turn: list[Message]) -> None:
        calls = [
            (call, message.weight != 0 or bool(message.trained_elsewhere)) for message in turn for call in message.calls
        ]
        self._waiting = [
            _Recorded(self._meaning(call), self._results.get(number, ""), needed)
            for number, (call, needed) in enumerate(calls, self._calls_before)
        ]
        self._calls_before += len(calls)
        self._has_called = False

    @property
    def is_satisfied(self) -> bool:
        return not any(recorded.needed for recorded in self._waiting)

    def run(self, calls: list[Function]) -> list[str] | None:
        """None if a call was not recorded, so that nothing can answer it."""
        self._has_called = True
        results = []
        for meaning in map(self._meaning, calls):
            match = next((recorded for recorded in self._waiting if are_equal(recorded.call, meaning)), None)
            if match is None:
                return None
            self._waiting.remove(match)
            results.append(match.result)
        return results

    def judge_turn(self) -> Fault | None:
        return None if self.is_satisfied else "missing_call" if self._has_called else "no_call"

    def _meaning(self, call: Function) -> list[str | Json]:
        """An argument that is null or at its schema's default is the same as one left out."""
        properties = self._schemas.get(call.name, {}).get("properties") or {}
        defaults = {name: schema.get("default") for name, schema in properties.items() if isinstance(schema, dict)}
        arguments = {
            name: value
            for name, value in call.arguments.items()
            if value is not None and not are_equal(value, defaults.get(name))
        }
        return [call.name, arguments]
