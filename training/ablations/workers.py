"""One process for each GPU, or for each share of a CPU's cores. The runs' locks divide the work among them."""

import logging
import os
import subprocess
import sys
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

from ...curriculum.errors import UserError
from ...curriculum.parallel import usable_cores
from ...curriculum.progress import log, progress
from ...curriculum.storage import read_json, write_json
from .study import Study
from .work import work

Workers = dict[str, dict[str, str]]
"""By name, what each has in its environment."""


def visible_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them."""
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    if named is None:
        import torch

        return [str(number) for number in range(torch.cuda.device_count())]
    names = (name.strip() for name in named.split(","))
    return list(takewhile(lambda name: name.isdigit() or name.startswith(("GPU-", "MIG-")), names))


def choose_workers(asked: int | None, runs: int) -> Workers:
    """By default one for each GPU. A CPU gets just one, since each holds a model in the same memory."""
    gpus, cores = visible_gpus(), usable_cores()
    most, what = (len(gpus), "GPUs") if gpus else (cores, "cores")
    if asked is not None and not 1 <= asked <= most:
        raise UserError(f"the workers must be from 1 to the {most} {what} here, not {asked}")
    count = min(asked or len(gpus) or 1, runs)
    if gpus:
        return {f"GPU {gpu}": {"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus[:count]}
    return {f"worker {number}": {"OMP_NUM_THREADS": str(cores // count)} for number in range(count)}


def work_on(workers: Workers, study: Study, out: Path) -> list[str]:
    """Gives the failures, as `work` does."""
    with TemporaryDirectory() as scratch:
        order = Path(scratch, "order.json")
        write_json(order, {"study": study.model_dump(mode="json"), "out": str(out), "log": log.getEffectiveLevel()})
        replies = [Path(scratch, f"reply-{number}.json") for number in range(len(workers))]
        processes = []
        try:
            for (name, environment), reply in zip(workers.items(), replies, strict=True):
                command = [sys.executable, "-P", "-m", __name__, name, order, reply]
                processes.append(subprocess.Popen(command, env=os.environ | environment, stdout=2))
            codes = [process.wait() for process in processes]
        finally:
            for process in processes:
                process.terminate()
                process.wait()
        failures = [failure for reply in replies if reply.exists() for failure in read_json(reply).get("failures", [])]
        for reply in replies:
            if reply.exists() and (refusal := read_json(reply).get("refusal")):
                raise UserError(refusal)
    crashes = [f"{name}: its process ended with code {code}" for name, code in zip(workers, codes, strict=True) if code]
    return list(dict.fromkeys(failures + crashes))


def _serve(name: str, order_file: Path, reply: Path) -> None:
    order = read_json(order_file)
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter(f"{name}: %(message)s"))
    log.handlers, log.propagate = [handler], False
    log.setLevel(order["log"])
    try:
        with progress("Ablation"):
            write_json(reply, {"failures": work(Study.model_validate(order["study"]), Path(order["out"]))})
    except UserError as error:
        write_json(reply, {"refusal": str(error)})


if __name__ == "__main__":
    _serve(sys.argv[1], *map(Path, sys.argv[2:]))
