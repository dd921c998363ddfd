"""The curriculum as a run consumed it: the load and the loss of each step."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from pydantic import BaseModel

from ...curriculum.errors import UserError, located
from ...curriculum.storage import read_jsonl
from ..layout import DATA_FILE, PLAN_FILE, STEPS_FILE
from .canvas import colours, legend, panels, say_empty

_MOST_POINTS = 100


class Step(BaseModel):
    step: int
    ids: list[str] = []
    loss: float | None = None
    trained_tokens: int | None = None


class Lessons(NamedTuple):
    steps: list[Step]
    loads: dict[str, float]
    """By id, of the examples that have a call."""


def read_steps(run: Path) -> list[Step]:
    """What was trained or, with no record of that, what was planned."""
    steps = []
    for place, row in read_jsonl(run / STEPS_FILE if (run / STEPS_FILE).exists() else run / PLAN_FILE):
        with located(place):
            steps.append(Step.model_validate(row))
    return steps


def read_lessons(run: Path) -> Lessons:
    steps = read_steps(run)
    totals = {row.get("id"): (row.get("load") or {}) for _, row in read_jsonl(run / DATA_FILE)}
    loads = {str(id): float(load["total"]) for id, load in totals.items() if load.get("intrinsic")}
    if not any(id in loads for step in steps for id in step.ids):
        raise UserError(f"{run}: no step has trained on a scored example with a call")
    return Lessons(steps, loads)


def curriculum_figure(runs: Mapping[str, Lessons]) -> Figure:
    named = dict(zip(runs, colours(len(runs)), strict=True))
    with panels(1, 2, height=3.3) as (figure, (load_axes, loss_axes)):
        for name, (steps, loads) in runs.items():
            width = math.ceil(len(steps) / _MOST_POINTS)
            stretches = [steps[start : start + width] for start in range(0, len(steps), width)]
            seen = [
                (part[-1].step, [loads[id] for step in part for id in step.ids if id in loads]) for part in stretches
            ]
            at, low, middle, high = np.array([(end, *np.quantile(own, [0.1, 0.5, 0.9])) for end, own in seen if own]).T
            load_axes.plot(at, middle, ".-", color=named[name], markersize=3)
            load_axes.fill_between(at, low, high, color=named[name], alpha=0.15, linewidth=0)
            if all(step.loss is not None for step in steps):
                losses = [(part[-1].step, np.mean([step.loss or 0 for step in part])) for part in stretches]
                loss_axes.plot(*np.array(losses).T, ".-", color=named[name], markersize=3)
        load_axes.set(title="load trained on: median, 10th to 90th percentile", xlabel="step", ylabel="total load")
        loss_axes.set(title="training loss", xlabel="step")
        if not loss_axes.lines:
            say_empty(loss_axes, "not recorded")
        if len(runs) > 1:
            legend(figure, named)
        return figure
