"""A look at a data set, gathered in constant memory while it is scored."""

import math
from collections import Counter
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import accumulate
from typing import NamedTuple

from pydantic_core import to_json

from ..text import clipped
from ..trajectories.conformance import schema_problem, unlisted_argument
from ..trajectories.record import Trajectory
from .meter import LoadMeter

BINS = 10
BAR_WIDTH = 40

FINDINGS = {
    "failed": "Failed episodes (not trained on)",
    "duplicates": "Duplicate trajectories",
    "no_tools": "Trajectories that call, with no tools (see --tools)",
    "unoffered": "Calls that name no offered tool",
    "broken": "Calls that break their schema",
    "unlisted": "Calls with an argument that their schema lacks",
    "ungrounded": "Ungrounded argument values",
}


class Facts(NamedTuple):
    """What the summary needs of one trajectory."""

    load: float
    turns: int
    called: list[str]
    values: int
    content: bytes
    """A hash that leaves out ids and other fields that no model sees."""
    findings: list[tuple[str, str]]

    @classmethod
    def of(cls, trajectory: Trajectory, meter: LoadMeter, load: float) -> "Facts":
        schemas = trajectory.parameters
        findings = [("failed", trajectory.verdict.reason)] if trajectory.failed else []
        if meter.calls and not schemas:
            findings.append(("no_tools", ""))
        for node in meter.calls:
            name, arguments = node.call.name, node.call.arguments
            if name in schemas:
                if problem := schema_problem(arguments, schemas[name]):
                    findings.append(("broken", f"{name}: {problem}"))
                if (argument := unlisted_argument(arguments, schemas[name])) is not None:
                    findings.append(("unlisted", f"{name}: {argument}"))
            elif schemas:
                findings.append(("unoffered", name))
            for origin in node.origins:
                if origin.source == "ungrounded":
                    findings.append(("ungrounded", f"{name}: {origin.argument} = {origin.value[:100]}"))
        content = blake2b(to_json(trajectory.visible), digest_size=12).digest()
        values = sum(len(node.origins) for node in meter.calls)
        return cls(load, len(meter.turns), [node.call.name for node in meter.calls], values, content, findings)


@dataclass
class Summary:
    trajectories: int = 0
    turns: int = 0
    values: int = 0
    calls: Counter[int] = field(default_factory=Counter)
    """Trajectories by their number of calls."""
    tools: Counter[str] = field(default_factory=Counter)
    """Calls by tool."""
    loads: Counter[int] = field(default_factory=Counter)
    """Trajectories with a call, by their load rounded down to a whole number of at most three figures."""
    lowest: float = math.inf
    highest: float = 0.0
    load_sum: float = 0.0
    findings: Counter[str] = field(default_factory=Counter)
    """By the keys of `FINDINGS`."""
    examples: dict[str, str] = field(default_factory=dict)

    def add(self, id: str, facts: Facts, is_duplicate: bool) -> None:
        self.trajectories += 1
        self.turns += facts.turns
        self.values += facts.values
        self.calls[len(facts.called)] += 1
        self.tools.update(facts.called)
        if facts.called:
            whole = int(facts.load)
            self.loads[whole - whole % 10 ** max(len(str(whole)) - 3, 0)] += 1
            self.lowest, self.highest = min(self.lowest, facts.load), max(self.highest, facts.load)
            self.load_sum += facts.load
        for kind, detail in facts.findings + ([("duplicates", "")] if is_duplicate else []):
            self.findings[kind] += 1
            if kind not in self.examples:
                self.examples[kind] = clipped(id, 50) + (f", {clipped(detail, 90)}" if detail else "")

    def histogram(self) -> list[tuple[int, int | None, int]]:
        """Each bin's start, end and count. The last may be open, so that a long tail does not flatten the rest."""
        ordered = sorted(self.loads)
        running = accumulate(self.loads[load] for load in ordered)
        usual = next(load for load, seen in zip(ordered, running, strict=True) if seen >= 0.95 * self.loads.total())
        widths = (step * 10**power for power in range(len(str(usual)) + 1) for step in (1, 2, 5))
        # A bin is never narrower than the rounding of the loads in it.
        width = next(w for w in widths if usual // w - ordered[0] // w < BINS and w * 100 > usual)
        first, last = ordered[0] // width, min(ordered[-1] // width, usual // width + 1)
        counts: Counter[int] = Counter()
        for load, count in self.loads.items():
            counts[min(load // width, last)] += count
        is_open = ordered[-1] // width > last
        return [
            (at * width, None if is_open and at == last else (at + 1) * width, counts[at])
            for at in range(first, last + 1)
        ]

    def __str__(self) -> str:
        calls = self.tools.total()
        lines = [f"{self.trajectories:,} trajectories, {self.turns:,} user turns, {calls:,} calls"]
        if calls:
            common = ", ".join(f"{clipped(name, 40)} {count:,}" for name, count in self.tools.most_common(5))
            mean = self.load_sum / self.loads.total()
            lines += [
                f"Calls in a trajectory: mean {calls / self.trajectories:.1f}, at most {max(self.calls):,}; "
                f"{self.calls[0]:,} have none",
                f"Tools called: {len(self.tools):,}; most often {common}",
                "",
                f"Total load of those with a call: {self.lowest:.1f} to {self.highest:.1f}, mean {mean:.1f}",
            ]
            bins = self.histogram()
            tallest = max(count for *_, count in bins)
            for start, end, count in bins:
                label = f"{start} and up" if end is None else f"{start} to {end}"
                lines.append(f"{label:>16} {count:>9,} {'#' * math.ceil(BAR_WIDTH * count / tallest)}".rstrip())
        lines.append("")
        for kind, label in FINDINGS.items():
            whole = self.values if kind == "ungrounded" else calls if label.startswith("Calls") else self.trajectories
            if count := self.findings[kind]:
                lines.append(f"{label}: {count:,} of {whole:,}; first in {self.examples[kind]}")
            elif kind in ("duplicates", "unoffered", "broken", "ungrounded"):
                lines.append(f"{label}: 0")
        return "\n".join(lines)
