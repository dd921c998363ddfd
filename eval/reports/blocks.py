"""What a report is made of. The page and the exported files are two renderings of the same blocks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from matplotlib.figure import Figure

from .failures import FailedTasks


@dataclass(frozen=True)
class Note:
    text: str
    style: Literal["answer", "plain", "quiet", "caveat"] = "quiet"


@dataclass(frozen=True)
class Table:
    name: str
    """The stem of its files."""
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Mapping[int, str] = field(default_factory=dict)
    """By row: what a reader must know before quoting it. They go wherever the table goes."""


@dataclass(frozen=True)
class Chart:
    name: str
    description: str
    figure: Figure


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence["Block"]
    folded: bool = False


Block = Note | Table | Chart | FailedTasks | Section
