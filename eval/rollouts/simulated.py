"""Judging a task against its simulators, by state and results, so that any right solution passes."""

from collections import Counter
from typing import Any, Final, Literal

from ...curriculum.domains.bfcl.simulator import BFCL_DOMAINS
from ...curriculum.domains.environment import Environment
from ...curriculum.domains.toolkit import decode_result
from ...curriculum.trajectories.record import Function, Message, Trajectory
from ...curriculum.trajectories.results import is_error
from .validity import cast_integers
from .values import are_equal, contains_value

Fault = Literal["no_call", "wrong_state", "missing_result", "guessed_value"]


def uses_bfcl_rules(task: Trajectory) -> bool:
    """Return whether the task must get the verdict of BFCL's checker, which compares results as text."""
    domains = set(task.domains or ())
    is_simulated = task.initial_state is not None and bool(domains)
    return is_simulated and task.checks is None and domains <= BFCL_DOMAINS.keys()


class SimulatorJudge:
    """A task without `checks` needs every result of the reference to have been seen.

    One with `checks` needs only the results that the user asked for, and values to be looked up and not guessed.
    """

    name: Final = "simulator"
    environment = Environment

    def __init__(self, task: Trajectory) -> None:
        self._checks = task.checks
        self._uses_bfcl_rules = uses_bfcl_rules(task)
        self._schemas = task.parameters
        self._played = self.environment(task)
        self._reference = self.environment(task)
        self._reference_calls = 0
        self._steps: list[list[tuple[Function, str]]] = []

    def start_turn(self, turn: list[Message]) -> None:
        self._due = [call for message in turn for call in message.calls]
        self._steps_before = len(self._steps)

    def run(self, calls: list[Function]) -> list[str]:
        results = [self._execute_call(self._played, call) for call in calls]
        self._steps.append(list(zip(calls, results, strict=True)))
        return results

    def judge_turn(self) -> Fault | None:
        expected = {
            index: self._execute_call(self._reference, call)
            for index, call in enumerate(self._due, self._reference_calls)
        }
        self._reference_calls += len(expected)
        if not expected and self._uses_bfcl_rules:
            return None
        if expected and len(self._steps) == self._steps_before:
            return "no_call"
        if not self._has_expected_state():
            return "wrong_state"
        if not self._has_expected_results(expected):
            return "missing_result"
        lookups = (check.finds for check in self._checks or () if check.call in expected and check.finds)
        return "guessed_value" if any(map(self._was_guessed, lookups)) else None

    def _execute_call(self, environment: Environment, call: Function) -> str:
        if not self._uses_bfcl_rules:  # 5.0 is an integer in JSON Schema, but not in a simulator
            call = cast_integers(call, self._schemas.get(call.name, {}))
        return environment.call(call)

    def _has_expected_state(self) -> bool:
        if self._played.same_state(self._reference):
            return True
        return not self._uses_bfcl_rules and self._played.same_state(self._reference, are_equal)

    def _has_expected_results(self, expected: dict[int, str]) -> bool:
        """`expected` holds the results of this turn's reference calls, by call index."""
        results = Counter(result for step in self._steps for _, result in step)
        if self._checks is None:
            required = Counter(expected.values())
        else:
            answers = (check.call for check in self._checks if check.finds is None and check.call in expected)
            required = Counter({expected[index] for index in answers})
        if required <= results or self._uses_bfcl_rules:
            return required <= results
        actual = [decode_result(result) for result in results.elements()]
        return all(
            sum(are_equal(value, result) for result in actual) >= count
            for value, count in zip(map(decode_result, required), required.values(), strict=True)
        )

    def _was_guessed(self, value: Any) -> bool:
        """Whether this turn passed it to a call, and never after a result had shown it other than as an echo."""
        used = known = False
        for number, step in enumerate(self._steps):
            # Exact, or an operand 0.3 from the request would count as a guess of the sum 0.1 + 0.2.
            passing = [contains_value(call.arguments, value, is_exact=True) for call, _ in step]
            if number >= self._steps_before and any(passing):
                if known:
                    return False
                used = True
            known = known or any(
                not passed and not is_error(result) and contains_value(decode_result(result), value)
                for passed, (_, result) in zip(passing, step, strict=True)
            )
        return used
