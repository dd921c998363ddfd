"""The Tool Interaction Graph of a trajectory, for networkx.

Nodes are `turn:N` and `call:N`, with a `position`. A turn has its `text`, `ambiguity` and `distraction`; a call has
its `call`, the `turn` that asked for it and the `origins` of its argument values. Edges have `kind`, `distance`,
`interference`, `argument` and `weight`. The graph itself has the `load`.
"""

import networkx as nx

from ..trajectories.record import Trajectory
from .meter import LoadMeter


def build_graph(trajectory: Trajectory, simulate: bool = True) -> nx.DiGraph:
    meter = LoadMeter.of(trajectory, simulate)
    graph = nx.DiGraph(load=meter.load)
    for node in sorted([*meter.turns, *meter.calls], key=lambda node: node.position):
        attributes = node._asdict()
        edges = attributes.pop("edges", {})
        graph.add_node(attributes.pop("name"), **attributes)
        for source, edge in edges.items():
            graph.add_edge(source, node.name, weight=edge.weight, **edge._asdict())
    return graph


def with_execution_labels(trajectory: Trajectory) -> Trajectory:
    """A copy whose `dependencies` also list the orderings that only the simulator knows."""
    found = LoadMeter.of(trajectory, simulate=False).simulate()
    return trajectory.model_copy(update={"dependencies": (trajectory.dependencies or []) + found})
