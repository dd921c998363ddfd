"""Whether an export gets the same verdicts from `transformers serve` as its checkpoint got in process.

python -m toolload.scripts.bench.served_verdicts RUN [--tasks N]
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import typer

from ...curriculum.llm.client import connect
from ...curriculum.llm.endpoint import Endpoint
from ...curriculum.trajectories.files import read_trajectories
from ...curriculum.trajectories.record import Trajectory
from ...eval.layout import ROLLOUTS_FILE, evaluation_folder
from ...eval.profiles.outcomes import read_outcomes
from ...eval.rollouts.endpoint import EndpointPolicy
from ...eval.rollouts.evaluation import evaluate
from ...eval.suites.catalogue import load_suite
from ...training.export.export import export
from .loopback import free_port


@contextmanager
def transformers_serve(folder: Path) -> Iterator[Endpoint]:
    """A real server on loopback, offline."""
    host, port = "127.0.0.1", free_port()
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", str(folder)]
    command += ["--host", host, "--port", str(port), "--log-level", "error"]
    with subprocess.Popen(command, env=os.environ | {"HF_HUB_OFFLINE": "1"}, stdout=subprocess.DEVNULL) as server:
        try:
            while not _is_listening(host, port):
                if server.poll() is not None:
                    raise RuntimeError(f"transformers serve ended with status {server.returncode}")
                time.sleep(0.2)
            yield Endpoint(str(folder), f"http://{host}:{port}/v1", concurrency=2, retries=0)
        finally:
            server.terminate()


def _is_listening(host: str, port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def said(rollout: Trajectory) -> list[object]:
    """The conversation without what only a server adds, or withholds."""
    return [(one.role, "(unusable)" if one.reply_error else one.content, one.calls) for one in rollout.messages]


def main(run: Path, tasks: int | None = None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        record = export(run, folder := Path(scratch, "model"))
        suite = load_suite(record["recipe"]["suites"][0])
        count = min(tasks or len(suite.tasks), len(suite.tasks))
        suite = replace(suite, tasks=[suite.tasks[at * len(suite.tasks) // count] for at in range(count)])
        with transformers_serve(folder) as endpoint, connect(endpoint) as client:
            served = evaluate(EndpointPolicy(client, record["recipe"]["max_new_tokens"]), suite)
    stored = evaluation_folder(run, record["step"], suite.name)
    local = {outcome.id: outcome for outcome in read_outcomes(stored)}
    conversations = {rollout.id: said(rollout) for rollout in read_trajectories(stored / ROLLOUTS_FILE)}
    for there in served.outcomes:
        if (there.success, there.failure) != ((here := local[there.id]).success, here.failure):
            print(f"{here.id}: {here.failure or here.success} in process, {there.failure or there.success} over HTTP")
    print(
        f"Of {count} tasks, {sum(bool(one.success) for one in served.outcomes)} passed over HTTP; "
        f"{sum(one.success == local[one.id].success for one in served.outcomes)} got the same verdict, and "
        f"{sum(said(one) == conversations[one.id] for one in served.rollouts)} the same conversation."
    )


if __name__ == "__main__":
    typer.run(main)
