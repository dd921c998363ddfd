"""The GPU path's checks and benchmarks, on models with random weights, with no network.

    python -m toolload.scripts.bench.gpu [--only PART] [--out runs/bench-gpu.json]

It needs BFCL's wheel in the cache, or named by TOOLLOAD_BFCL_WHEEL. It exits with 1 if a check fails. `--toy` runs
every part on a CPU with a tiny model, to try the script itself.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import huggingface_hub.constants
import numpy as np
import torch
import typer
from peft import get_peft_model

from ...curriculum.chat.examples import tokenize
from ...curriculum.storage import Json
from ...curriculum.synthesis.synth import synthesize
from ...eval.models.attention import flash_fault
from ...eval.models.loading import load_model
from ...eval.models.precision import Weights
from ...eval.models.tiny import train_tokenizer
from ...eval.suites.catalogue import load_suite
from ...training.sft.budget import recompute_activations
from ...training.sft.gradients import packed_backward, unshared_backward
from ...training.sft.settings import TrainingSettings
from ...training.sft.trainer import PlanTrainer, lora_config
from . import workloads
from .decoders import BATCHING, PLAIN, compare_evaluation, continuous_batching, generate_loop
from .speed import MAX_NEW_TOKENS, PEERS, run_parts, some_tasks, training_parts
from .subjects import SHAPES, Subject
from .traced_memory import FITS, GIB, long_step
from .trainers import BFLOAT16_GRADIENT_ERROR, FLOAT32_GRADIENT_ERROR, compare_training, ours, timed

TOY = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "head_dim": 16, "vocab_size": 8192}
TOY |= {"num_attention_heads": 4, "num_key_value_heads": 2}
TOY_RECIPE = ("synth_n=16", "batch_size=2")
MEMORISING_SECONDS = 40
LONG_REPLY_TOKENS = 128
SLOWER_TRAINERS = ("TRL", "TRL, 2 padded") if find_spec("liger_kernel") else ("TRL, 2 padded",)
"""Left out of the longest part, to save its time."""


def check_gradients(subject: Subject) -> Json:
    """Packed, in bfloat16, against separate sequences through the model's own attention in float32."""
    step = workloads.mix(subject.chat, 1)[0][:6]
    with tempfile.TemporaryDirectory() as folder:

        def gradient(dtype: torch.dtype, backward: Callable[..., object], recompute: bool = False) -> torch.Tensor:
            network = ours(replace(subject, dtype=dtype), [step], folder).model
            assert network is not None
            if recompute:
                recompute_activations(network)
            learning = [weight for weight in network.train().parameters() if weight.requires_grad]
            random = np.random.default_rng(0)
            for weight in learning:  # a new adapter is half zeros, and so is its gradient
                weight.data.copy_(torch.from_numpy(random.normal(0, 0.01, weight.shape)))
            backward(network, step)
            return torch.cat([weight.grad.flatten() for weight in learning if weight.grad is not None])

        right = gradient(torch.float32, unshared_backward)
        errors = {
            name: float(torch.dist(gradient(*how), right) / right.norm())
            for name, how in {
                "float32": (torch.float32, partial(packed_backward, row_tokens=2048)),
                "bfloat16, unpacked": (torch.bfloat16, unshared_backward),
                "bfloat16": (torch.bfloat16, partial(packed_backward, row_tokens=8192)),
                "bfloat16, small rows, recomputed": (torch.bfloat16, partial(packed_backward, row_tokens=512), True),
            }.items()
        }
    fault = flash_fault(torch.device("cuda", 0), 128) if torch.cuda.is_available() else None
    passed = errors["float32"] < FLOAT32_GRADIENT_ERROR and max(errors.values()) < BFLOAT16_GRADIENT_ERROR and not fault
    return {"passed": passed, "relative_errors": errors, "flash_fault": fault}


def check_verdicts(subject: Subject, tasks: int) -> Json:
    found = compare_evaluation(
        replace(subject, dtype=torch.float32), some_tasks(tasks), MAX_NEW_TOKENS, {PLAIN: generate_loop}
    )
    # Two decoders agree too easily on a model that fails at once.
    return found | {"passed": found["passed"] and 2 * found["tasks_passed"] >= tasks}


def check_fit(subject: Subject, card: int, length: int) -> Json:
    """One step, with the allocator held to a card of this size."""
    step = long_step(length, menu=length // 4)
    with _limited_to(card):
        timing = timed(partial(ours, settings=TrainingSettings()), subject, [step])
    return {"passed": True, "seconds": timing.seconds[0], "peak_gib": timing.peak_bytes / GIB}


@contextmanager
def _limited_to(card: int) -> Iterator[None]:
    if not torch.cuda.is_available():
        yield
        return
    torch.cuda.set_per_process_memory_fraction(min(1.0, card / torch.cuda.mem_get_info()[1]))
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def check_qlora(subject: Subject) -> Json:
    if find_spec("bitsandbytes") is None:
        return {"skipped": "bitsandbytes is not installed"}
    losses: list[float] = []
    with tempfile.TemporaryDirectory() as folder:
        _save(subject.network(), subject, folder)
        model = load_model(folder, Weights(quantization="4bit"))
        examples = {"one": tokenize(some_tasks(1).tasks[0], model.chat)}
        settings = TrainingSettings(learning_rate=1e-3)
        PlanTrainer(model, examples, [["one"]] * 8, settings, folder, on_step=lambda at: losses.append(at.loss)).train()
    return {"passed": model.shares_prefixes and losses[-1] < losses[0], "losses": losses}


def compare_large_evaluation(subject: Subject, task_count: int) -> Json:
    """Random weights write one reply a task, to the token limit. With a tied head it would be one repeated token."""
    untied = replace(subject, shape={**(subject.shape or {}), "tie_word_embeddings": False})
    peers = {BATCHING: continuous_batching}
    return compare_evaluation(untied, load_suite("toolload-bench").sample(task_count), LONG_REPLY_TOKENS, peers)


def memorised(subject: Subject, tasks: int, folder: str, seconds: float) -> Subject:
    """Random weights make a weak checkpoint. Having learnt the tasks by heart, they stand in for a good one."""
    model = replace(subject, dtype=torch.float32).local()
    sequences = [sequence for task in some_tasks(tasks).tasks for sequence in tokenize(task, model.chat)]
    optimiser = torch.optim.AdamW(model.network.train().parameters(), lr=0.4 / model.network.config.hidden_size)
    rising, deadline = torch.optim.lr_scheduler.LinearLR(optimiser, 0.05, total_iters=20), time.monotonic() + seconds
    torch.set_float32_matmul_precision("high" if torch.cuda.is_available() else "highest")
    while packed_backward(model.network, sequences, model.row_tokens).loss > 0.01 and time.monotonic() < deadline:
        torch.nn.utils.clip_grad_norm_(model.network.parameters(), 1.0)
        optimiser.step()
        rising.step()
        optimiser.zero_grad()
    torch.set_float32_matmul_precision("highest")
    return as_checkpoint(model.network, subject, folder)


def as_checkpoint(network: Any, subject: Subject, folder: str) -> Subject:
    """With a new adapter, which changes no reply and costs as much as a trained one."""
    _save(network, subject, f"{folder}/base")
    adapted = get_peft_model(Subject(f"{folder}/base").network(), lora_config(TrainingSettings()))
    _save(adapted, subject, f"{folder}/adapter")
    return Subject(f"{folder}/adapter")


def _save(network: Any, subject: Subject, folder: str) -> None:
    network.save_pretrained(folder)
    subject.chat.tokenizer.save_pretrained(folder)


def main(
    only: Annotated[list[str] | None, typer.Option(help="A part to run. May be repeated.")] = None,
    toy: bool = False,
    out: Path = Path("runs/bench-gpu.json"),
) -> None:
    if not (toy or torch.cuda.is_available()):
        raise typer.BadParameter("there is no GPU; --toy tries the script on a CPU")
    huggingface_hub.constants.HF_HUB_OFFLINE = True  # continuous batching would look there for a kernel
    tasks = 4 if toy else 16
    with tempfile.TemporaryDirectory() as scratch:
        train_tokenizer(synthesize(200, seed=1), TOY["vocab_size"]).save_pretrained(scratch)
        shaped = {name: Subject(scratch, TOY if toy else shape) for name, shape in SHAPES.items()}
        small = replace(shaped["Qwen3-0.6B"], layers=2 if toy else 8)
        large = shaped["Qwen3-4B"]
        good = cache(lambda: memorised(small, tasks, f"{scratch}/good", 25 if toy else MEMORISING_SECONDS))
        weak = cache(lambda: as_checkpoint(small.network(), small, f"{scratch}/weak"))
        parts = {
            "gradients": partial(check_gradients, small),
            "verdicts": lambda: check_verdicts(good(), tasks),
            "qlora": partial(check_qlora, small),
            **{f"fit_{name}": partial(check_fit, shaped[name], card, 512 if toy else 16384) for name, card in FITS},
            **training_parts(large, 1 if toy else 3),
            "train_recipe": lambda: compare_training(
                large,
                workloads.sample_recipe_steps(large.chat, 1 if toy else 3, TOY_RECIPE if toy else ()),
                excluded_peers=SLOWER_TRAINERS,
            ),
            "eval_good": lambda: compare_evaluation(good(), some_tasks(tasks), MAX_NEW_TOKENS, PEERS),
            "eval_weak": lambda: compare_evaluation(weak(), some_tasks(tasks), MAX_NEW_TOKENS, PEERS),
            "eval_large": lambda: compare_large_evaluation(large, 2 if toy else 64),
        }
        run_parts(parts, only, out)


if __name__ == "__main__":
    typer.run(main)
