"""Each command on a small input, a large one and ten times that, from the shell and from Python.

    python -m toolload.scripts.bench.commands [COMMAND ...]

From Python means the same function in a process that has already imported what it needs. Each call gets a new folder.
"""

import contextlib
import io
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np

from ...curriculum.load.load_hash import attach_load
from ...curriculum.load.version import LOAD_VERSION
from ...curriculum.synthesis.synth import synthesize
from ...curriculum.trajectories.files import write_trajectories
from ...curriculum.trajectories.record import Load, Trajectory
from ...eval.layout import OUTCOMES_FILE
from ...eval.profiles.outcomes import Outcome, write_outcomes
from ..cli import app

SEED = 77
_SCRATCH = tempfile.TemporaryDirectory()
INPUTS = Path(_SCRATCH.name)


@cache
def trajectories(count: int) -> Path:
    write_trajectories(path := INPUTS / f"trajectories-{count}.jsonl", synthesize(count, SEED))
    return path


@cache
def short_rows(count: int) -> Path:
    """Rows as `score` writes them, with a `load_hash` for `plan` to check. Random loads give it an order to find."""

    def build_row(number: int, load: float) -> Trajectory:
        function = {"name": f"tool{number % 20}"}
        call = {"type": "function", "function": function | {"arguments": {"n": number}}}
        asked, answered = {"role": "user", "content": f"Look up {number}."}, {"role": "assistant", "tool_calls": [call]}
        tools = [{"type": "function", "function": function}]
        trajectory = Trajectory.model_validate({"id": f"row-{number}", "messages": [asked, answered], "tools": tools})
        return attach_load(trajectory, Load(intrinsic=load, extraneous=0, total=load), LOAD_VERSION)

    random = Random(SEED)
    rows = (build_row(index, round(random.uniform(1, 100), 4)) for index in range(count))
    write_trajectories(path := INPUTS / f"rows-{count}.jsonl", rows)
    return path


@cache
def outcomes(count: int, k: float = 0.02) -> Path:
    random = np.random.default_rng(SEED)
    rows = [
        Outcome.model_validate(
            {
                "id": str(at),
                "success": bool(random.random() < np.exp(-k * load - 0.1)),
                "load": {"intrinsic": 0.6 * load, "extraneous": 0.4 * load / 18, "total": load},
                "calls": 1 + int(load * random.uniform(0.05, 0.15)),
                "domains": [f"domain-{at % 10}"],
            }
        )
        for at, load in enumerate(random.uniform(4, 100, count))
    ]
    write_outcomes(path := INPUTS / f"outcomes-{count}-{k}" / OUTCOMES_FILE, rows)
    return path.parent


class Case(NamedTuple):
    unit: str
    sizes: tuple[int, ...]
    line: Callable[[int], str]


_SUITES = {120: "toolload-mini", 500: "toolload-bench"}
_SMOKE = "steps=2 checkpoints=1 synth_n={0} --out out"
CASES = {
    "--help": Case("", (0,), lambda _: ""),
    "synth": Case("trajectories", (20, 300, 3000), lambda n: f"--n {n} --seed {SEED} --out out.jsonl"),
    "score": Case("trajectories", (20, 300, 3000), lambda n: f"{trajectories(n)} --out out.jsonl"),
    "explain": Case("trajectories", (20, 300, 3000), lambda n: f"{trajectories(n)}"),
    "plan": Case("rows", (100, 100_000, 1_000_000), lambda n: f"{short_rows(n)} --out out.jsonl"),
    "suite": Case("tasks", tuple(_SUITES), lambda n: f"{_SUITES[n]} --out out.jsonl"),
    "eval": Case(
        "replayed tasks", (20, 300, 3000), lambda n: f"--replay {trajectories(n)} --suite {trajectories(n)} --out out"
    ),
    "fit": Case("tasks", (100, 2000, 20_000), lambda n: f"{outcomes(n)} --json"),
    "report": Case("tasks", (100, 2000, 20_000), lambda n: f"{outcomes(n)} --out out.html"),
    "route": Case(
        "tasks",
        (100, 2000, 20_000),
        lambda n: f"a={outcomes(n)} b={outcomes(n, 0.005)} --price a=1 --price b=4 --target 0.6",
    ),
    "run": Case("trajectories", (32, 300, 3000), lambda n: f"smoke {_SMOKE.format(n)}"),
    "ablate": Case("trajectories", (32, 300), lambda n: f"smoke-ablation {_SMOKE.format(n)}"),
}


def _from_the_shell(words: list[str]) -> None:
    subprocess.run([Path(sys.executable).with_name("toolload"), *words], check=True, capture_output=True)


def _from_python(words: list[str]) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        app(words, standalone_mode=False)


def _seconds(call: Callable[[list[str]], None], words: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        started = time.perf_counter()
        call(words)
        return time.perf_counter() - started


def main(*commands: str) -> None:
    print("| Command | Input | Shell | Python |\n|---|---|---|---|")
    for command in commands or CASES:
        unit, sizes, line = CASES[command]
        lines = [[command, *line(size).split()] for size in sizes]
        _seconds(_from_python, lines[0])
        times = (
            " / ".join(f"{_seconds(call, words):.2f}" for words in lines) for call in (_from_the_shell, _from_python)
        )
        inputs = f"{' / '.join(f'{size:,}' for size in sizes)} {unit}" if unit else ""
        print(f"| `{command}` | {inputs} | {' s | '.join(times)} s |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
