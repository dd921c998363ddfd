"""Timing toolload's trainer beside the stock ones, on the same token ids, labels, adapter and batches.

The first step's gradients are compared, so that a faster wrong answer cannot pass.
"""

import gc
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple
from unittest.mock import patch

import huggingface_hub.constants
import numpy as np
import torch
from datasets import Dataset
from peft import get_peft_model
from transformers import PrinterCallback, Trainer, TrainerCallback, set_seed
from transformers.models.qwen3 import modeling_qwen3
from trl import SFTTrainer

from ...curriculum.chat.examples import TokenSequence
from ...curriculum.errors import UserError
from ...curriculum.progress import log
from ...curriculum.storage import Json
from ...eval.models.loading import best_device
from ...training.sft.packing import by_prefix, distinct_tokens
from ...training.sft.settings import TrainingSettings
from ...training.sft.trainer import OneDeviceConfig, PlanTrainer, get_checkpointing_option, lora_config
from .subjects import OURS, OURS_WITH_KERNELS, Subject, list_own_contenders, set_gpu_kernels
from .utilisation import Utilisation

CHECKPOINTED = ", checkpointed"
SETTINGS = TrainingSettings(activation_checkpointing=None if torch.cuda.is_available() else False)
IGNORED = -100
FLOAT32_GRADIENT_ERROR, BFLOAT16_GRADIENT_ERROR = 1e-3, 0.1
"""The most by which two right gradients differ, as a share of their norm."""

Steps = Sequence[Sequence[TokenSequence]]
MakeTrainer = Callable[..., Trainer]
"""Takes a subject, its steps and an output directory."""


class Timing(NamedTuple):
    seconds: list[float]
    gradient: np.ndarray
    peak_bytes: int
    gpu_busy: float | None


class _Stopwatch(TrainerCallback):
    """Times whole steps, and keeps the first one's gradient."""

    def __init__(self) -> None:
        self.seconds: list[float] = []
        self.gradient = np.empty(0)
        self.utilisation: Utilisation | None = None
        self._started = 0.0

    def on_step_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if len(self.seconds) == 1:
            self.utilisation = Utilisation()
        self._started = time.perf_counter()

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if not self.seconds:
            learning = [weight for weight in kwargs["model"].parameters() if weight.requires_grad]
            self.gradient = torch.cat([weight.grad.flatten() for weight in learning]).float().cpu().numpy()

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        self.seconds.append(time.perf_counter() - self._started)


class _LogitsToKeepTrainer(Trainer):
    """Plain Trainer, sending only the trained positions through the output head."""

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        labels = inputs["labels"][0, 1:]
        kept = (labels != IGNORED).nonzero()[:, 0]
        logits = model(input_ids=inputs["input_ids"], logits_to_keep=kept, use_cache=False).logits[0]
        return torch.nn.functional.cross_entropy(logits.float(), labels[kept], reduction="sum") / num_items_in_batch


def ours(subject: Subject, steps: Steps, folder: str, settings: TrainingSettings = SETTINGS) -> Trainer:
    examples = {str(number): step for number, step in enumerate(steps)}
    return PlanTrainer(subject.local(), examples, [[id] for id in examples], settings, folder)


def _stock(
    kind: type[Trainer],
    subject: Subject,
    steps: Steps,
    folder: str,
    together: int = 1,
    padding_free: bool = False,
    use_liger: bool = False,
    recompute: bool = False,
) -> Trainer:
    rows = []
    for tokens, trained in (sequence for step in steps for sequence in step):
        labels = np.full(len(tokens), IGNORED)
        labels[trained] = tokens[trained]
        rows.append({"input_ids": tokens.tolist(), "labels": labels.tolist()})
    network = subject.network()
    if padding_free:
        network.set_attn_implementation("flash_attention_2")
    on_gpu = network.device.type == "cuda"
    arguments = OneDeviceConfig(
        output_dir=folder,
        max_steps=len(steps),
        per_device_train_batch_size=together,
        gradient_accumulation_steps=len(steps[0]) // together,
        max_length=None,
        padding_free=padding_free,
        use_liger_kernel=use_liger,
        train_sampling_strategy="sequential",
        dataset_kwargs={"skip_prepare_dataset": True},
        use_cpu=not on_gpu,
        bf16=network.dtype == torch.bfloat16,
        dataloader_pin_memory=on_gpu,
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
        **get_checkpointing_option(recompute),
    )
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    set_seed(SETTINGS.seed)
    adapted: Any = get_peft_model(network, lora_config(SETTINGS))
    return kind(adapted, arguments, train_dataset=Dataset.from_list(rows), processing_class=subject.chat.tokenizer)


def _peers(with_trl: bool) -> dict[str, MakeTrainer]:
    trl: dict[str, MakeTrainer] = {"TRL": partial(_stock, SFTTrainer)}
    if torch.cuda.is_available():
        trl["TRL, 2 padded"] = partial(_stock, SFTTrainer, together=2)
        if find_spec("liger_kernel"):
            trl["TRL with Liger"] = partial(_stock, SFTTrainer, use_liger=True)
        if find_spec("flash_attn"):
            trl["TRL, 2 padding-free"] = partial(_stock, SFTTrainer, together=2, padding_free=True)
    return {"Trainer with logits_to_keep": partial(_stock, _LogitsToKeepTrainer)} | (trl if with_trl else {})


def compare_training(
    subject: Subject, steps: Steps, with_trl: bool = True, excluded_peers: Collection[str] = ()
) -> Json:
    """Against the fastest peer, and in memory against the leanest. A peer that does not fit gets checkpointing."""
    warm_up = int(torch.cuda.is_available())  # a GPU loads its kernels in the first step
    timings: dict[str, Timing] = {}
    own_names = list_own_contenders()
    pending: list[tuple[str, MakeTrainer]] = [(name, ours) for name in own_names]
    pending += [(name, make) for name, make in _peers(with_trl).items() if name not in excluded_peers]
    while pending:
        name, make = pending.pop(0)
        try:
            with set_gpu_kernels(name == OURS_WITH_KERNELS):
                timing = _in_isolation(make, subject, [*steps[:warm_up], *steps])
        except torch.OutOfMemoryError:
            log.warning("%s ran out of memory.", name)
            if not name.endswith(CHECKPOINTED):
                pending.append((name + CHECKPOINTED, partial(make, recompute=True)))
            continue
        timings[name] = timing._replace(seconds=timing.seconds[warm_up:])
        log.info("%s: %.1f s, %.0f MB", name, sum(timings[name].seconds), timing.peak_bytes / 1e6)
    own, peers = timings[OURS], [timing for name, timing in timings.items() if name not in own_names]
    if not peers:
        raise UserError("every stock trainer ran out of memory")
    tokens = sum(len(sequence.tokens) - 1 for step in steps for sequence in step)
    distinct = sum(distinct_tokens(by_prefix(step)) for step in steps)
    ratio = min(sum(peer.seconds) for peer in peers) / sum(own.seconds)
    trainers = {
        name: {
            "seconds": sum(timing.seconds),
            "ratio": sum(timing.seconds) / sum(own.seconds),
            "gpu_busy": timing.gpu_busy,
            "peak_megabytes": timing.peak_bytes / 1e6,
            "gradient_error": float(np.linalg.norm(timing.gradient - own.gradient) / np.linalg.norm(own.gradient)),
        }
        for name, timing in timings.items()
    }
    allowed = FLOAT32_GRADIENT_ERROR if best_device()[1] == torch.float32 else BFLOAT16_GRADIENT_ERROR
    return {
        "passed": all(found["gradient_error"] < allowed for found in trainers.values()),
        "ratio": ratio,
        "memory_ratio": own.peak_bytes / min(peer.peak_bytes for peer in peers),
        "cap": tokens / distinct,
        "share_of_cap": ratio * distinct / tokens,
        "tokens": tokens,
        "distinct_tokens": distinct,
        "trained_tokens": sum(len(sequence.trained) for step in steps for sequence in step),
        "trainers": trainers,
    }


def _in_isolation(make: MakeTrainer, subject: Subject, steps: Steps) -> Timing:
    """A process's peak memory cannot be reset, so on a CPU each trainer gets a process of its own."""
    if torch.cuda.is_available():
        return timed(make, subject, steps)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(timed, make, subject, steps).result()


def timed(make: MakeTrainer, subject: Subject, steps: Steps) -> Timing:
    gc.collect()
    if on_gpu := torch.cuda.is_available():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    watch = _Stopwatch()
    # Liger replaces names in the model's module, which would speed up the trainers after it.
    with tempfile.TemporaryDirectory() as folder, patch.dict(vars(modeling_qwen3)):
        trainer = make(subject, steps, folder)
        trainer.args.max_grad_norm = 0  # clipping would hide a gradient of the wrong size
        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(watch)
        try:
            trainer.train()
        finally:
            busy = watch.utilisation.stop() if watch.utilisation else None
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Timing(watch.seconds, watch.gradient, torch.cuda.max_memory_allocated() if on_gpu else resident, busy)
