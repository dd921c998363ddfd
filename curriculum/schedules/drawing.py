"""Load against step, as text for the terminal or as a figure."""

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from statistics import fmean

from ..errors import UserError
from ..storage import replacing
from .batches import Item
from .plan import Plan

FIGURE_FORMATS = ("png", "pdf", "svg")
ROWS, COLUMNS = 12, 64


def step_loads(plan: Plan, items: Sequence[Item]) -> dict[int, float]:
    """Each step's mean total load, by step number. A step with no call has none."""
    loads = {item.id: item.load for item in items if item.load is not None}
    known = ([loads[id] for id in ids if id in loads] for ids in plan)
    return {step: fmean(own) for step, own in enumerate(known, 1) if own}


def as_text(loads: dict[int, float], steps: int) -> str:
    if not loads:
        return "No example has a call, so there is no load to draw."
    lowest, highest = min(loads.values()), max(loads.values())
    rows, columns = ROWS if highest > lowest else 1, min(steps, COLUMNS)
    grid = [[" "] * columns for _ in range(rows)]
    for step, load in loads.items():
        grid[round((highest - load) / (highest - lowest or 1) * (rows - 1))][(step - 1) * columns // steps] = "*"
    labels = {rows - 1: f"{lowest:.1f}", 0: f"{highest:.1f}"}
    lines = [f"{labels.get(at, ''):>8} |{''.join(row)}".rstrip() for at, row in enumerate(grid)]
    return "\n".join(
        [f"{'load':>8}", *lines, f"{'':8} +{'-' * columns}", f"{'step':>8}  1 {steps:>{max(1, columns - 2)}}"]
    )


def figure_format(path: Path) -> str:
    if (suffix := path.suffix.lower().removeprefix(".")) not in FIGURE_FORMATS:
        raise UserError(f"{path}: a figure's name must end in .png, .pdf or .svg")
    return suffix


def save_figure(loads: dict[int, float], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.plot(list(loads), list(loads.values()), ".", markersize=4, rasterized=len(loads) > 5000)
    axes.set(xlabel="step", ylabel="mean total load")
    axes.set_title(title, parse_math=False)
    figure.savefig(image := BytesIO(), format=figure_format(path), dpi=200)
    with replacing(path) as file:
        file.buffer.write(image.getvalue())
