"""TRL's SFTTrainer, with the plan as its data loader and token trees as its training step."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import torch
from datasets import Dataset
from peft import LoraConfig
from torch.optim.lr_scheduler import LambdaLR
from torch.utils.data import DataLoader
from transformers import PrinterCallback, TrainerCallback
from trl import SFTConfig, SFTTrainer

from ...curriculum.chat.examples import TokenSequence
from ...curriculum.errors import UserError
from ...curriculum.schedules.plan import Plan
from ...eval import processes
from ...eval.layout import checkpoint_folder
from ...eval.models.loading import LocalModel
from .balance import divide
from .budget import DeviceBudget
from .checkpoints import load_adapter_weights, whole_checkpoint
from .gradients import StepLoss, packed_backward, unshared_backward
from .replicas import join_step, start_alike
from .settings import TrainingSettings
from .untrained_tokens import select_trainable_tokens

Examples = Mapping[str, Sequence[TokenSequence]]


class StepRecord(NamedTuple):
    step: int
    ids: list[str]
    loss: float
    trained_tokens: int
    computed_tokens: int
    unpacked_tokens: int
    computed_by_process: list[int]


def lora_config(
    settings: TrainingSettings, trainable_token_indices: dict[str, list[int]] | None = None, revision: str | None = None
) -> LoraConfig:
    return LoraConfig(
        task_type="CAUSAL_LM",
        r=settings.lora_rank,
        lora_alpha=settings.lora_alpha,
        target_modules="all-linear",
        trainable_token_indices=trainable_token_indices,
        revision=revision,
    )


def get_checkpointing_option(enabled: bool) -> dict[str, Any]:
    """TRL's default is on, under a name that changed in transformers 5.23."""
    renamed = hasattr(SFTConfig, "activation_checkpointing")
    return {"activation_checkpointing" if renamed else "gradient_checkpointing": enabled}


class OneDeviceConfig(SFTConfig):
    @property
    def n_gpu(self) -> int:
        # With several GPUs in sight, Trainer would spread each batch over them with DataParallel.
        return min(super().n_gpu, 1)


class _AfterStep(TrainerCallback):
    def __init__(self, save_steps: Collection[int], report: Callable[[], None]) -> None:
        self._save_steps, self._report = save_steps, report

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._report()
        control.should_save = state.global_step in self._save_steps


class PlanTrainer(SFTTrainer):
    """Trains a new LoRA adapter on `model.network`, and replaces that with the adapted model.

    Given `steps`, the plan may be shorter, and grow during training. Under a launcher every process makes one, with
    the same arguments, and computes a part of each step. The main process alone saves, tracks and calls `on_step`.
    """

    def __init__(
        self,
        model: LocalModel,
        examples: Examples,
        plan: Plan,
        settings: TrainingSettings,
        output_dir: str | Path,
        save_steps: Collection[int] = (),
        on_step: Callable[[StepRecord], None] = lambda _: None,
        steps: int | None = None,
        run_name: str | None = None,
    ) -> None:
        steps = steps or len(plan)
        self._examples, self._plan, self._on_step = examples, plan, on_step
        self._settings = settings
        self._shares_prefixes = model.shares_prefixes
        arguments = OneDeviceConfig(
            output_dir=str(output_dir),
            max_steps=steps,
            per_device_train_batch_size=1,  # one item of the loader is a whole step
            learning_rate=settings.learning_rate,
            seed=settings.seed,
            use_cpu=model.network.device.type == "cpu",
            bf16=False,  # the forward pass autocasts by itself, alike in training and evaluation
            dataset_kwargs={"skip_prepare_dataset": True},
            save_strategy="no",
            logging_strategy="no",  # Trainer's own would wait for the other processes, even for one that has failed
            report_to=list(settings.report_to) if processes.is_main() else [],
            project="toolload",
            run_name=run_name,
            disable_tqdm=True,
            **get_checkpointing_option(False),  # decided below, from the data
        )
        arguments.mixed_precision = "no"  # whatever accelerate's configuration says; fp16 would unscale the gradient
        super().__init__(
            model=model.network,
            args=arguments,
            data_collator=_only_step,
            train_dataset=Dataset.from_dict({"step": range(1, steps + 1)}),
            processing_class=model.chat.tokenizer,
            callbacks=[_AfterStep(save_steps, self._report_step)],
            peft_config=lora_config(
                settings, select_trainable_tokens(model), model.commit if model.is_pinned else None
            ),
        )
        self.remove_callback(PrinterCallback)
        # A step is many backward passes, and not as many on each process, so DDP may not wrap the model.
        self.accelerator.prepare_model = partial(self.accelerator.prepare_model, evaluation_mode=True)
        model.network = self.model
        # PEFT would ask the Hub at each checkpoint whether the vocabulary has been resized.
        model.network.save_pretrained = partial(model.network.save_pretrained, save_embedding_layers=False)
        self._weights = [weight for weight in model.network.parameters() if weight.requires_grad]
        start_alike(self._weights)
        self._budget = DeviceBudget(model, settings)

    def get_train_dataloader(self) -> DataLoader:
        """The plan is the order. No sampler, and so no shuffling or padding of the tail, stands in between."""
        steps: Any = [{"step": step} for step in range(1, self.args.max_steps + 1)]
        return DataLoader(steps, batch_size=1, collate_fn=_only_step)

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        """transformers' warm-up starts at 0, which would waste the plan's first step."""
        optimizer = optimizer or self.optimizer
        if self.lr_scheduler is None:
            self.lr_scheduler = LambdaLR(optimizer, lambda done: self._settings.rate_share(done, num_training_steps))
        return self.lr_scheduler

    def training_step(self, model: Any, inputs: dict[str, Any], *_: Any, **__: Any) -> torch.Tensor:
        model.train()
        step, ids = inputs["step"], self._plan[inputs["step"] - 1]
        # Dropout, where a model has any, then owes nothing to evaluations or to where a run resumed.
        torch.manual_seed(Random(f"{self._settings.seed}-{step}-{processes.rank()}").getrandbits(63))
        sequences = [sequence for id in ids for sequence in self._examples[id]]
        trained = sum(len(sequence.trained) for sequence in sequences)
        own = divide(sequences, processes.count(), self._shares_prefixes)[processes.rank()]
        loss, computed = join_step(self._weights, self._backward(model, own) if own else None, trained)
        norm = torch.nn.utils.get_total_norm(
            [weight.grad for weight in self._weights if weight.grad is not None]
        ).item()
        if not (math.isfinite(loss) and math.isfinite(norm)):
            raise UserError(f"the loss or gradient of step {step} is not finite (ids {ids}); lower learning_rate")
        self._metrics_of_step = {"loss": loss, "grad_norm": norm, "learning_rate": self._get_learning_rate()}
        if processes.is_main():
            unpacked = sum(len(sequence.tokens) - 1 for sequence in sequences)
            self._on_step(StepRecord(step, ids, loss, trained, sum(computed), unpacked, computed))
        return torch.tensor(loss, device=self.args.device)

    def _backward(self, network: Any, sequences: Sequence[TokenSequence]) -> StepLoss:
        if self._shares_prefixes:
            return self._budget.run(sequences, lambda row_tokens: packed_backward(network, sequences, row_tokens))
        return self._budget.run(sequences, lambda _: unshared_backward(network, sequences))

    def _report_step(self) -> None:
        if self.args.report_to:
            self.log(self._metrics_of_step)

    def log_at(self, step: int, metrics: dict[str, float]) -> None:
        """Send the trackers figures of a step that may be long past."""
        if self.args.report_to:
            now, self.state.global_step = self.state.global_step, step
            try:
                self.log(metrics)
            finally:
                self.state.global_step = now

    def _send_telemetry(self) -> None:
        """TRL would report each run's model type and hardware to Hugging Face."""

    def store_flos(self) -> None:
        """None are counted, and Trainer would wait for the other processes to add them up."""

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        """Trainer writes a checkpoint file by file, in its place, and would resume from a part of one."""
        home, save = str(self.args.output_dir), super()._save_checkpoint

        def write() -> None:
            with whole_checkpoint(checkpoint_folder(Path(home), self.state.global_step)) as scratch:
                self.args.output_dir = str(scratch.parent)
                try:
                    save(model, trial)
                finally:
                    self.args.output_dir = home

        processes.on_main(write)

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: Any = None) -> None:
        load_adapter_weights(self.model, Path(resume_from_checkpoint))

    def _load_rng_state(self, checkpoint: str | None) -> None:
        """Each step seeds itself."""


def _only_step(steps: list[dict[str, Any]]) -> dict[str, Any]:
    return steps[0]
