"""Fitting a step into the device's memory. Nothing here changes the gradient."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import torch

from ...curriculum.chat.examples import TokenSequence
from ...curriculum.errors import UserError
from ...curriculum.progress import log
from ...eval.models.layers import streamline
from ...eval.models.loading import LocalModel
from ...eval.models.memory import Widths, free_bytes, release_memory, step_bytes
from .packing import Row, pack
from .settings import TrainingSettings

T = TypeVar("T")

LEAST_ROW_TOKENS = 1024
USABLE = 0.85
"""Of the free memory. The allocator wastes some."""
RECOMPUTE_COST = 1.4
"""An estimate of a step's time with activation checkpointing over its time without."""
LAUNCH_BOUND_WORK = 1.5e11
"""An estimate of the tokens times one layer's weights below which a pass leaves a GPU waiting for Python."""


class Budget(NamedTuple):
    row_tokens: int
    recompute: bool


def budgets(row_tokens: int, settings: TrainingSettings) -> list[Budget]:
    """Those that the settings allow, without checkpointing first, and from the longest rows down."""
    halved = [row_tokens >> times for times in range(4) if row_tokens >> times >= LEAST_ROW_TOKENS]
    sizes = [settings.row_tokens] if settings.row_tokens else halved
    asked = settings.activation_checkpointing
    return [Budget(size, recompute) for recompute in ([False, True] if asked is None else [asked]) for size in sizes]


def choose_budget(network: Any, choices: Sequence[Budget], sequences: Sequence[TokenSequence], free: int) -> Budget:
    """The fastest for this step of those that are expected to fit, or else the last."""
    longest = max(len(sequence.tokens) for sequence in sequences)
    most_trained = max(len(sequence.trained) for sequence in sequences)
    # Behind a trunk, a row holds conversations and no menus.
    density = max(len(trained) / (len(tokens) - int(trained[0]) + 1) for tokens, trained in sequences)
    # The gradient and AdamW's two moments.
    optimiser = 3 * sum(weight.nbytes for weight in network.parameters() if weight.requires_grad)

    def is_within_memory(budget: Budget) -> bool:
        trained = most_trained + int(density * budget.row_tokens)
        return optimiser + step_bytes(network, longest, budget.row_tokens, trained, budget.recompute) <= USABLE * free

    fitting = filter(is_within_memory, choices)
    first = next(fitting, choices[-1])
    # Short rows without checkpointing can take so many passes that long ones with it are faster.
    second = next((budget for budget in fitting if budget.row_tokens > first.row_tokens), None)
    return min(first, second, key=lambda budget: _estimate_time(network, sequences, budget)) if second else first


def _estimate_time(model: Any, sequences: Sequence[TokenSequence], budget: Budget) -> float:
    """Return a step's duration, in units of one token's."""
    widths = Widths.of(model)
    layer_weights = widths.hidden * (2 * widths.queries + 2 * widths.keys + 3 * widths.inner)
    min_tokens = 0 if model.device.type == "cpu" else LAUNCH_BOUND_WORK / layer_weights

    def sum_tokens(rows: Sequence[Row]) -> float:
        return sum(max(len(row.tokens), min_tokens) + sum_tokens(row.behind) for row in rows)

    return sum_tokens(pack(sequences, budget.row_tokens)) * (RECOMPUTE_COST if budget.recompute else 1)


def recompute_activations(network: Any, enabled: bool = True) -> None:
    # Renamed in transformers 5.23.
    name = (
        "activation_checkpointing" if hasattr(network, "activation_checkpointing_enable") else "gradient_checkpointing"
    )
    if enabled:
        # The reentrant kind would cut a trunk's keys and values off from their gradient.
        getattr(network, f"{name}_enable")({"use_reentrant": False})
    else:
        getattr(network, f"{name}_disable")()
        network.disable_input_require_grads()  # enabling adds these hooks each time


class DeviceBudget:
    """Makes the adapted model ready to train, and keeps each step within the device's memory."""

    def __init__(self, model: LocalModel, settings: TrainingSettings) -> None:
        self._network = network = model.network
        streamline(network)
        self._choices = budgets(model.row_tokens, settings)
        self._free_bytes = free_bytes(network.device)
        self._recomputing = False

    def run(self, sequences: Sequence[TokenSequence], backward: Callable[[int], T]) -> T:
        """`backward` takes the tokens of a forward pass. Where the estimate was too low, it is tried with less."""
        while True:
            row_tokens, recompute = budget = choose_budget(self._network, self._choices, sequences, self._free_bytes)
            if recompute != self._recomputing:
                recompute_activations(self._network, recompute)
                self._recomputing = recompute
            with suppress(torch.OutOfMemoryError):
                return backward(row_tokens)
            # Only out here is the error gone, and with it the tensors that its frames held.
            self._network.zero_grad()
            release_memory()
            if budget == self._choices[-1]:
                raise UserError(
                    f"a step does not fit the GPU, with row_tokens={row_tokens} and activation_checkpointing="
                    f"{str(recompute).lower()}; leave those two unset, or use quantization=4bit or shorter trajectories"
                )
            self._choices.remove(budget)
            log.warning("The GPU ran out of memory, so the step is done again with a smaller budget.")
