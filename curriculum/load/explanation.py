"""A trajectory's load, spelled out edge by edge."""

import json

from ..text import clipped
from ..trajectories.record import Trajectory
from .graph import build_graph
from .judgement import stored_judgement
from .version import LAMBDA, LOAD_VERSION, OMEGA


def _quoted(value: object, limit: int = 110) -> str:
    return clipped(json.dumps(value, ensure_ascii=False), limit)


def explain(trajectory: Trajectory) -> str:
    graph = build_graph(trajectory)
    lines = [
        f"{_quoted(trajectory.id)}, load version {LOAD_VERSION}",
        f"weight = distance * (1 + {LAMBDA} * interference)",
    ]
    for name, node in graph.nodes.items():
        if "text" in node:
            lines += ["", f"{name}  {_quoted(node['text'])}"]
            lines.append(f"        ambiguity {node['ambiguity']:.2f}, distraction {node['distraction']:.2f}")
            continue
        lines.append(f"{name}  {_quoted(node['call'].name)[1:-1]} {_quoted(node['call'].arguments)}")
        for source, edge in graph.pred[name].items():
            carried = f"  {_quoted(edge['argument'])}" if edge["argument"] else ""
            lines.append(
                f"        from {source:8} {edge['kind']:9}  distance {edge['distance']:<3} "
                f"interference {edge['interference']:<3} weight {edge['weight']:<5g}{carried}".rstrip()
            )
        lines += [
            f"        {origin.source}: {_quoted(origin.argument)} = {_quoted(origin.value, 60)}"
            for origin in node["origins"]
            if origin.source not in graph
        ]
    load = graph.graph["load"]
    lines += ["", f"intrinsic {load.intrinsic:g} + {OMEGA:g} * extraneous {load.extraneous:g} = total {load.total:g}"]
    if judgement := stored_judgement(trajectory):
        lines += [
            "",
            f"The record keeps load version {_quoted(trajectory.load_version)}, by {_quoted(judgement.model)}:",
        ]
        for number, turn in enumerate(judgement.turns):
            lines.append(f"turn:{number}  ambiguity {turn.ambiguity:.2f}, distraction {turn.distraction:.2f}")
    return "\n".join(lines)
