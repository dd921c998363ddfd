"""Training and evaluation beside the best peers, on this machine.

    python -m toolload.scripts.bench.speed CHECKPOINT [--llama-server PROGRAM] [--only PART] [--out runs/bench.json]

The file is rewritten after each part, and keeps the parts that are not run again.
"""

import json
import logging
import platform
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import torch
import typer
from peft import PeftConfig

from ...curriculum.errors import explained
from ...curriculum.progress import log
from ...curriculum.storage import Json, read_json, write_json
from ...eval.models.loading import avoid_cudnn_attention
from ...eval.rollouts.suite import Suite
from ...eval.suites.catalogue import load_suite
from . import workloads
from .decoders import BATCHING, PLAIN, Decoder, compare_evaluation, continuous_batching, generate_loop
from .llama_server import llama_server
from .subjects import Subject
from .trainers import compare_training

TRAINING = ("train_one_menu", "train_mix", "train_unshared")
EVALUATION = {"eval_vs_generate": PLAIN, "eval_vs_batching": BATCHING, "eval_vs_llama_cpp": "llama.cpp"}
PEERS: dict[str, Decoder] = {PLAIN: generate_loop, BATCHING: continuous_batching}
MAX_NEW_TOKENS = 56
"""The quickstart's."""

Parts = Mapping[str, Callable[[], Json]]


def training_parts(subject: Subject, mix_steps: int, with_trl: bool = True) -> Parts:
    steps = (
        lambda: workloads.one_menu(subject.chat),
        lambda: workloads.mix(subject.chat, mix_steps),
        lambda: workloads.unshared(*workloads.mix(subject.chat, 1)),
    )
    return {
        name: lambda make=make: compare_training(subject, make(), with_trl) | {"layers": subject.layers}
        for name, make in zip(TRAINING, steps, strict=True)
    }


def some_tasks(count: int) -> Suite:
    """Spread evenly over the ladder of loads."""
    suite = load_suite("toolload-mini")
    return replace(suite, tasks=suite.tasks[:: max(1, len(suite.tasks) // count)][:count])


def ratios(parts: Json) -> Json:
    """Null for what was not run. Of several builds of a peer, the fastest counts."""
    trained = {name: parts[name] for name in TRAINING if "ratio" in parts.get(name, {})}
    decoders = parts.get("eval_good", {}).get("decoders", {})
    return (
        {name: trained[name]["ratio"] if name in trained else None for name in TRAINING}
        | {"train_memory": max((part["memory_ratio"] for part in trained.values()), default=None)}
        | {
            key: min((found["ratio"] for name, found in decoders.items() if name.startswith(peer)), default=None)
            for key, peer in EVALUATION.items()
        }
    )


def run_parts(parts: Parts, only: list[str] | None, out: Path) -> None:
    avoid_cudnn_attention()  # for the peers too
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    if unknown := set(only or ()) - parts.keys():
        raise typer.BadParameter(f"no part {min(unknown)}; there are {', '.join(parts)}")
    cpu = f"{platform.machine()} CPU, {torch.get_num_threads()} threads"
    machine = {
        "device": torch.cuda.get_device_name() if torch.cuda.is_available() else cpu,
        "versions": {package: version(package) for package in ("torch", "transformers", "trl", "peft")},
    }
    stored = read_json(out) if only and out.exists() else {}
    done: Json = stored["parts"] if machine.items() <= stored.items() else {}
    for name in only or parts:
        log.info("== %s", name)
        try:
            done[name] = parts[name]()
        except Exception as error:  # the other parts are still worth having
            log.exception("%s failed.", name)
            done[name] = {"passed": False, "error": explained(error)}
        write_json(out, ratios(done) | machine | {"parts": done})
    for name, part in done.items():
        for contender, found in (part.get("trainers") or part.get("decoders") or {}).items():
            busy = "" if found["gpu_busy"] is None else f"GPU busy {found['gpu_busy']:.0%}"
            print(f"{name:16}{found['seconds']:8.1f} s{found['ratio']:7.2f}x  {contender:30}{busy}")
    print(json.dumps(ratios(done), indent=2))
    if failed := [name for name, part in done.items() if part.get("passed") is False]:
        raise SystemExit(f"Failed: {', '.join(failed)}. See {out}.")


def main(
    checkpoint: Annotated[Path, typer.Argument(help="The quickstart's last checkpoint.")],
    llama_server_program: Annotated[
        list[str] | None, typer.Option("--llama-server", help="May be repeated. With none, that ratio is null.")
    ] = None,
    layers: Annotated[int, typer.Option(help="Training keeps only so many of the model's layers.")] = 4,
    mix_steps: int = 3,
    trl: Annotated[bool, typer.Option(help="On a CPU it is the slower of the two stock trainers.")] = True,
    tasks: int = 30,
    only: Annotated[list[str] | None, typer.Option(help="A part to run. May be repeated.")] = None,
    out: Path = Path("runs/bench.json"),
) -> None:
    base = str(PeftConfig.from_pretrained(str(checkpoint)).base_model_name_or_path)
    programs = llama_server_program or []
    peers = PEERS | {f"llama.cpp ({program})": partial(llama_server, program) for program in programs}

    def evaluation(subject: Subject, against: dict[str, Decoder]) -> Callable[[], Json]:
        return lambda: compare_evaluation(subject, some_tasks(tasks), MAX_NEW_TOKENS, against)

    parts = {
        **training_parts(Subject(base, layers=layers), mix_steps, trl),
        "eval_good": evaluation(Subject(str(checkpoint), dtype=torch.float32), peers),
        "eval_weak": evaluation(Subject(base, dtype=torch.float32), peers),
        "eval_bfloat16": evaluation(
            Subject(str(checkpoint), dtype=torch.bfloat16), {PLAIN: partial(generate_loop, merged=False)}
        ),
    }
    run_parts(parts, only, out)


if __name__ == "__main__":
    typer.run(main)
