"""The CPU time and size of a large run's report, on simulated verdicts and copies of toolload-mini's tasks.

python -m toolload.scripts.bench.report_speed --checkpoints 20 --tasks 2000
"""

import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import typer

from ...curriculum.trajectories.files import write_trajectories
from ...eval.layout import OUTCOMES_FILE, REPORT_FILE, ROLLOUTS_FILE, evaluation_folder
from ...eval.profiles.outcomes import Outcome, write_outcomes
from ...eval.reports.report import finish_report, write_report
from ...eval.reports.results import read_results
from ...eval.rollouts.suite import Suite
from ...eval.suites.catalogue import load_suite


def _write_run(run: Path, suite: Suite, checkpoints: int) -> None:
    rng = np.random.default_rng(0)
    for step, k in enumerate(np.linspace(0.05, 0.015, checkpoints)):
        outcomes = [
            Outcome(
                id=task.id,
                success=bool(rng.random() < np.exp(-k * task.load.total - 0.1)),
                load=task.load,
                calls=len(task.calls),
                domains=[f"domain-{at % 10}"],
                failure_turn=0,
                reference_nll=rng.exponential(5 * k * task.load.total),
                suite=suite.name,
                suite_hash=suite.hash,
            )
            for at, task in enumerate(suite.tasks)
            if task.load
        ]
        write_outcomes(evaluation_folder(run, step, suite.name) / OUTCOMES_FILE, outcomes)
    write_trajectories(evaluation_folder(run, checkpoints - 1, suite.name) / ROLLOUTS_FILE, suite.tasks)


def main(checkpoints: int = 20, tasks: int = 2000, out: Path | None = None) -> None:
    mini = load_suite("toolload-mini")
    copies = [task.model_copy(update={"id": str(at)}) for at, task in enumerate(islice(cycle(mini.tasks), tasks))]
    suite = Suite("copies", copies, mini.limits)
    with tempfile.TemporaryDirectory() as scratch:
        run = out or Path(scratch)
        _write_run(run, suite, checkpoints)
        start = time.process_time()
        results = read_results([run])
        print(f"reading and fitting: {time.process_time() - start:.1f} s")
        for name, write in (
            ("brief page", lambda: write_report(results, run)),
            ("whole report", lambda: finish_report(results, run, [suite])),
        ):
            start = time.process_time()
            write()
            print(f"{name}: {time.process_time() - start:.1f} s, {(run / REPORT_FILE).stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    typer.run(main)
