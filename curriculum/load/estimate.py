"""An estimate of a conversation's load from the user's words and the tools alone, before any solution exists."""

import re
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from ..errors import UserError
from ..trajectories.record import Trajectory
from .menu import Menu
from .prose import fold, mentions, words
from .scoring import refresh_load
from .topics import topic
from .version import LOAD_VERSION

MIN_EXAMPLES = 20
PENALTIES = np.logspace(-2, 4, 13)

_CLAUSE_END = re.compile(r"[.,;!?](?:\s+|$)|[。，；！？\n]|\b(?:and|then)\b")


def request_features(task: Trajectory, first_turn: bool = False) -> list[float]:
    """Counts that mean the same for any tools. Replies, calls and results are never read."""
    requests = task.requests[:1] if first_turn else task.requests
    wording = Menu(task.tools).wording
    clauses = [clause for request in requests for clause in _CLAUSE_END.split(request) if clause.strip()]
    clause_fits = [fits for clause in clauses if (fits := wording.fits(topic(clause)))]
    pulls = [sum(wording.fits(topic(request)).values()) for request in requests]
    return [
        len(requests),
        sum(len(words(request)) for request in requests),
        sum(len(set(mentions(fold(request)))) for request in requests),
        len(clauses),
        len(clause_fits),
        len({max(sorted(fits), key=fits.__getitem__) for fits in clause_fits}),  # the tools that seem to be meant
        sum(pull / (1 + pull) for pull in pulls),  # distraction, as if every tool were a wrong one
        len(task.tools),
    ]


class LoadEstimator(BaseModel):
    """A ridge regression of log load on the logs of `request_features`."""

    weights: list[float]
    intercept: float
    first_turn: bool
    """Whether it reads only the first user turn, which is all that is known when a live conversation starts."""
    examples: int
    mean_load: float
    load_version: str = LOAD_VERSION

    @classmethod
    def fit(cls, tasks: Sequence[Trajectory], first_turn: bool = False) -> Self:
        """Learns from the scored tasks that make a call. The penalty is the one with the least leave-one-out error."""
        usable = (refresh_load(task) for task in tasks if task.load and task.calls and task.requests)
        scored = [(task, task.load.total) for task in usable if task.load]
        if len(scored) < MIN_EXAMPLES:
            raise UserError(f"a load estimate needs {MIN_EXAMPLES} scored examples with calls, and has {len(scored)}")
        if any(task.load_version != LOAD_VERSION for task, _ in scored):
            raise UserError(f"the examples were not all scored with load version {LOAD_VERSION}; score them again")
        inputs = _inputs([task for task, _ in scored], first_turn)
        loads = np.array([load for _, load in scored])
        target = np.log1p(loads)
        # The inputs are logs, so they share a scale, and one that barely varies is not blown up by standardising.
        weights = _ridge(inputs - inputs.mean(axis=0), target - target.mean())
        return cls(
            weights=weights.tolist(),
            intercept=target.mean() - inputs.mean(axis=0) @ weights,
            first_turn=first_turn,
            examples=len(scored),
            mean_load=loads.mean(),
        )

    def estimate(self, tasks: Sequence[Trajectory]) -> list[float]:
        if silent := next((task for task in tasks if not task.requests), None):
            raise UserError(f"record {silent.id} has no user message to estimate a load from")
        if not tasks:
            return []
        logs = _inputs(tasks, self.first_turn) @ self.weights + self.intercept
        return np.expm1(logs).clip(min=0).round(2).tolist()


def _inputs(tasks: Sequence[Trajectory], first_turn: bool) -> NDArray[np.float64]:
    return np.log1p([request_features(task, first_turn) for task in tasks])


def _ridge(centred: NDArray[np.float64], target: NDArray[np.float64]) -> NDArray[np.float64]:
    left, sizes, right = np.linalg.svd(centred, full_matrices=False)
    along = left.T @ target

    def left_out_error(penalty: float) -> float:
        kept = sizes**2 / (sizes**2 + penalty)
        leverage = left**2 @ kept + 1 / len(target)
        return float(np.mean(((target - left @ (kept * along)) / (1 - leverage)) ** 2))

    return right.T @ (sizes / (sizes**2 + min(PENALTIES, key=left_out_error)) * along)
