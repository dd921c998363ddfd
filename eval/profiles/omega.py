"""omega: the effect of a unit of extraneous load over that of a unit of intrinsic load."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from ...curriculum.errors import UserError
from ...curriculum.trajectories.record import Load
from .design import Design
from .likelihood import Interval
from .outcomes import Outcome, graded, load_version_of


class OmegaEstimate(BaseModel):
    """From accuracy = exp(-(k_intrinsic * intrinsic + k_extraneous * extraneous + b)), with one b for each source."""

    n: int
    identifiable: bool = False
    reason: str | None = None
    k_intrinsic: float | None = None
    k_intrinsic_ci: Interval | None = None
    k_extraneous: float | None = None
    k_extraneous_ci: Interval | None = None
    omega: float | None = None
    omega_ci: Interval | None = None
    omega_ci_unbounded: bool | None = None
    """True, with no `omega_ci`, if the interval of `k_intrinsic` includes 0."""


def estimate_omega(outcomes: Sequence[Outcome]) -> OmegaEstimate:
    load_version_of(outcomes)
    tasks = graded(outcomes)
    design = Design.of(tasks, lambda task: _parts(task).intrinsic, lambda task: _parts(task).extraneous)
    if reason := design.obstacle:
        return OmegaEstimate(n=len(tasks), reason=reason)
    fit = design.fit()
    intrinsic, extraneous = fit.theta[:2].tolist()
    intrinsic_ci, extraneous_ci = fit.intervals(*np.eye(len(fit.theta))[:2])
    omega_ci = fit.ratio_interval(above=1, below=0)
    return OmegaEstimate(
        n=len(tasks),
        identifiable=True,
        k_intrinsic=intrinsic,
        k_intrinsic_ci=intrinsic_ci,
        k_extraneous=extraneous,
        k_extraneous_ci=extraneous_ci,
        omega=extraneous / intrinsic if intrinsic else None,
        omega_ci=omega_ci,
        omega_ci_unbounded=omega_ci is None,
    )


def _parts(task: Outcome) -> Load:
    if not isinstance(task.load, Load):
        which = f"task {task.id!r}" if task.id else "a task"
        raise UserError(f"omega needs each task's intrinsic and extraneous load, and {which} has only a total")
    return task.load
