"""The style that all figures share, and their files' bytes."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from ...curriculum.text import printable
from ..profiles.likelihood import Interval
from .results import Result

_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "figure.constrained_layout.hspace": 0.07,
    "svg.fonttype": "none",
    "svg.hashsalt": "toolload",
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "text.parse_math": False,  # names are the user's, and may hold dollar signs
}
_UNDATED = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}, "png": {}}
_NAME_WIDTH = 34

Point = tuple[float, float, Interval | None]


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # in the page, the browser's own fonts draw the text
        yield


@contextmanager
def panels(rows: int, columns: int, height: float = 2.9) -> Iterator[tuple[Figure, list[Axes]]]:
    with _styled():
        figure = Figure(figsize=(10.5, height * rows), layout="constrained")
        yield figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def encoded(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    with _styled():
        figure.savefig(buffer, format=kind, dpi=150, metadata=_UNDATED[kind])
        figure.set_layout_engine("none")  # laid out once, for all formats
    return buffer.getvalue()


def short(name: str) -> str:
    name = printable(name)
    return name if len(name) <= _NAME_WIDTH else f"…{name[1 - _NAME_WIDTH :]}"


def colours(count: int) -> list[Any]:
    if count <= 10:
        return [f"C{number}" for number in range(count)]
    return list(matplotlib.colormaps["turbo"](np.linspace(0.05, 0.95, count)))


def legend(figure: Figure, named: dict[str, Any]) -> None:
    """Of names and their colours, under the panels."""
    handles = [Line2D([], [], color=colour, marker="o", markersize=4) for colour in named.values()]
    columns = len(named) if len(named) < 7 and sum(map(len, named)) < 80 else min(len(named), 4)
    box = figure.legend(handles, [""] * len(named), loc="outside lower center", ncols=columns)
    # Set afterwards, since matplotlib would leave out a name that starts with an underscore.
    for text, name in zip(box.get_texts(), named, strict=True):
        text.set_text(short(name))


def with_intervals(axes: Axes, points: Sequence[Point], **style: Any) -> None:
    x, y = (np.array([point[at] for point in points], float) for at in (0, 1))
    ends = np.array([interval or (value, value) for _, value, interval in points], float)
    axes.errorbar(x, y, yerr=np.abs(ends.T - y), marker="o", markersize=4, capsize=2, elinewidth=0.8, **style)


def say_empty(axes: Axes, why: str) -> None:
    axes.text(0.5, 0.5, why, ha="center", va="center", color="grey", transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])


def as_accuracy(axes: Axes, results: Sequence[Result]) -> None:
    """The judge is named in the figure itself, which may be copied out of the report."""
    recorded = any(result.profile.judge == "recorded-calls" for result in results)
    axes.set(ylim=(-0.03, 1.03), ylabel="accuracy against recorded calls" if recorded else "accuracy")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
