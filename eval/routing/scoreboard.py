"""Several models' verdicts on the same tasks."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...curriculum.errors import UserError, located, unknown
from ..profiles.matching import check_same_task, tasks_by_id
from ..profiles.newton import Array
from ..profiles.outcomes import Outcome, check_single_evaluation, load_version_of
from .forecast import Forecast, forecast_from_outcomes

MIN_TASKS = 20


class Scoreboard(NamedTuple):
    names: list[str]
    tasks: list[Outcome]
    """The first model's outcomes, for what they say of the tasks."""
    loads: Array
    """What is routed on: each task's load, or an estimate of it."""
    passed: NDArray[np.bool_]
    """[model, task]"""

    @classmethod
    def of(cls, outcomes: Mapping[str, Sequence[Outcome]], source: str | None = None) -> Self:
        """The tasks that need a call and were scored for every model. Refuses what is not the same test for all."""
        load_version_of([outcome for own in outcomes.values() for outcome in own])
        by_id = {name: _by_id(name, own) for name, own in outcomes.items()}
        first = next(iter(by_id.values()))
        ids = sorted(set(first).intersection(*by_id.values()))
        if source is not None:
            if source not in (sources := {first[id].source or "" for id in ids}):
                raise unknown("source", source, sources)
            ids = [id for id in ids if first[id].source == source]
        if len(ids) < MIN_TASKS:
            raise UserError(
                f"the models share {len(ids)} scored tasks that need a call, and routing needs {MIN_TASKS}; "
                "evaluate them on one suite"
            )
        # Every pair is checked, since the first model may not record a field in which two others differ.
        for name, other_name in combinations(by_id, 2):
            with located(f"{name} and {other_name}"):
                for id in ids:
                    check_same_task(
                        by_id[name][id], by_id[other_name][id], "total", "source", "calls", "judge", "checker_version"
                    )
        tasks = [first[id] for id in ids]
        passed = np.array([[own[id].success for id in ids] for own in by_id.values()], bool)
        return cls(list(outcomes), tasks, np.array([task.total for task in tasks]), passed)

    def part(self, chosen: NDArray[np.bool_]) -> Self:
        tasks = [task for task, kept in zip(self.tasks, chosen, strict=True) if kept]
        return self._replace(tasks=tasks, loads=self.loads[chosen], passed=self.passed[:, chosen])

    @property
    def accuracies(self) -> dict[str, float]:
        return dict(zip(self.names, self.passed.mean(axis=1).tolist(), strict=True))

    def forecasts(self) -> dict[str, Forecast]:
        return {
            name: forecast_from_outcomes(self.loads, own) for name, own in zip(self.names, self.passed, strict=True)
        }


def _by_id(name: str, outcomes: Sequence[Outcome]) -> dict[str, Outcome]:
    if len(suites := {outcome.suite for outcome in outcomes}) > 1:
        raise UserError(f"{name}: its outcomes mix the suites {sorted(map(str, suites))}; give those of one")
    with located(name):
        tasks = tasks_by_id(outcomes)
        check_single_evaluation(outcomes)
        return tasks
