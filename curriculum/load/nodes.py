"""The parts of the Tool Interaction Graph. All are immutable, so copies of a meter share them."""

from typing import Literal, NamedTuple

from ..trajectories.record import Function
from .version import LAMBDA

EdgeKind = Literal["request", "data", "execution"]


class Origin(NamedTuple):
    """Where one argument value came from."""

    argument: str
    value: str
    source: str
    """A node; `prompt` for the system text, the tool's schema or the assistant's own words; or `ungrounded`."""


class Edge(NamedTuple):
    kind: EdgeKind
    distance: int
    interference: int = 0
    argument: str | None = None

    @property
    def weight(self) -> float:
        return self.distance * (1 + LAMBDA * self.interference)


class Turn(NamedTuple):
    name: str
    position: int
    text: str
    ambiguity: float = 0.0
    distraction: float = 0.0


class Call(NamedTuple):
    name: str
    position: int
    call: Function
    turn: str | None
    origins: tuple[Origin, ...]
    edges: dict[str, Edge]
    """By the name of their source. Replaced, never changed, once the call is in a meter."""


def keep_heaviest(edges: dict[str, Edge], source: str, edge: Edge) -> None:
    """Keep one edge for a pair of nodes: the heaviest, and among equals the first that says more than `request`."""
    held = edges.get(source)
    if held is None or edge.weight > held.weight or held.kind == "request":
        edges[source] = edge
