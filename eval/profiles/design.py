"""Outcomes as the matrix that is fitted: some measures of each task, then one indicator for each source."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .likelihood import ExponentialFit, is_unbounded
from .newton import Array
from .outcomes import Outcome

MIN_OF_EACH = 10

Measure = Callable[[Outcome], float]


def total_load(task: Outcome) -> float:
    return task.total


def call_count(task: Outcome) -> float:
    return task.calls or 0


class Design(NamedTuple):
    matrix: Array
    passed: NDArray[np.bool_]
    sources: list[str]

    @classmethod
    def of(cls, tasks: Sequence[Outcome], *measures: Measure, by_source: bool = True) -> "Design":
        labels = [(task.source or "") if by_source else "" for task in tasks]
        sources = sorted(set(labels))
        columns: list[Sequence[float]] = [[measure(task) for task in tasks] for measure in measures]
        columns += [[label == source for label in labels] for source in sources]
        return cls(np.array(columns, float).T, np.array([task.success for task in tasks], bool), sources)

    def fit(self) -> ExponentialFit:
        return ExponentialFit(self.matrix, self.passed, len(self.sources))

    @property
    def shortage(self) -> str | None:
        passes, failures = int(self.passed.sum()), int((~self.passed).sum())
        if min(passes, failures) < MIN_OF_EACH:
            return f"{passes} passes and {failures} failures, where {MIN_OF_EACH} of each are needed"
        return None

    @property
    def obstacle(self) -> str | None:
        """Why there can be no fit."""
        if self.shortage:
            return self.shortage
        one_slope = self.matrix.shape[1] == len(self.sources) + 1
        if np.linalg.matrix_rank(self.matrix) < self.matrix.shape[1]:
            return "the loads do not vary" if one_slope else "the two do not vary apart from each other"
        if is_unbounded(self.matrix, self.passed, len(self.sources)):
            if not self.matrix[self.passed, -len(self.sources) :].any(axis=0).all():
                return "a source has no pass"
            where = "have one load, at an end of the range" if one_slope else "lie on an edge of the range"
            return f"the passes all {where}, so no slope is too steep"
        return None

    @property
    def k_and_b(self) -> Array:
        """Two rows that, times a fit's theta, give the first measure's slope and the mean of the sources' b."""
        column = np.arange(self.matrix.shape[1])
        return np.array([column == 0, (column >= len(column) - len(self.sources)) / len(self.sources)], float)
