"""A key-value cache whose slots are lent to sequences one token at a time."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .attention import Numbers, on_device
from .tree import KeyStore


class SlotCache:
    def __init__(self, device: torch.device, capacity: int = 0) -> None:
        self._device = device
        self._layers: dict[int, Tensor] = {}
        self._released: list[int] = []
        self._first_unused = 0
        self.capacity = capacity

    @property
    def used(self) -> int:
        return self._first_unused - len(self._released)

    def take(self, count: int) -> list[int]:
        slots = [self._released.pop() for _ in range(min(count, len(self._released)))]
        start, self._first_unused = self._first_unused, self._first_unused + count - len(slots)
        if self._first_unused > self.capacity:
            self.capacity += max(count, self.capacity // 2)
        return [*slots, *range(start, self._first_unused)]

    def release(self, slots: Sequence[int]) -> None:
        self._released += reversed(slots)

    def writing_to(self, slots: Numbers) -> KeyStore:
        """The store for a row whose tokens go to these slots."""
        index = on_device(slots, self._device)

        def write(layer: int, new: Tensor) -> list[Tensor]:
            held = self._layers.get(layer, new[:0])
            if len(held) < self.capacity:
                grown = new.new_empty(self.capacity, *new.shape[1:])
                grown[: len(held)] = held
                held = self._layers[layer] = grown
            return [held.index_copy_(0, index, new)]

        return write
