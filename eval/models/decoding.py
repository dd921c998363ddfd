"""Greedy decoding of many conversations at once, over shared prefixes, with drafts.

A draft is a guess at the reply. One forward pass shows how much of it the model would have written anyway, and the
rest is dropped unseen, so the tokens are those of plain greedy decoding whatever the draft is.
"""

from array import array
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...curriculum.chat.examples import shared_length
from ...curriculum.storage import digest
from .attention import on_device
from .cache import SlotCache
from .drafts import Drafter, packed
from .likelihood import token_losses
from .runner import CachedRow, create_runner
from .tree import Branch


class Pace(NamedTuple):
    boldness: int
    """See `Drafter`."""
    burst: int
    """How many passes follow each other on the device, with nothing read back, while no stream has a draft."""


# A CPU pays for each token, and a GPU for each pass.
CPU_PACE, GPU_PACE = Pace(boldness=1, burst=1), Pace(boldness=4, burst=4)


@dataclass(eq=False)
class Stream:
    """Tokens whose keys and values are cached, and the reply being written after them."""

    borrowed: int = 0
    """How many of its first slots are lent by a prefix."""
    tokens: list[int] = field(default_factory=list)
    slots: "array[int]" = field(default_factory=lambda: array("i"))
    """One for each token that has been through the model. Each pass hands them all to NumPy, so they are packed."""
    draft: list[int] = field(default_factory=list)
    sources: tuple[bytes, bytes] = (b"", b"")
    """The reply's first draft and its prompt, for later drafts."""
    prompt_length: int = 0
    max_length: int = 0
    measured: list[int] = field(default_factory=list)
    """The whole draft, if the next pass is to take its loss."""
    draft_losses: dict[str, float] = field(default_factory=dict)
    """The negative log-likelihood of each measured draft, right or wrong, by its `reply_key`."""

    @property
    def reply(self) -> list[int]:
        return self.tokens[self.prompt_length :]

    @property
    def pending(self) -> list[int]:
        return self.tokens[len(self.slots) :] + self.draft


def reply_key(prompt: list[int], reply: list[int]) -> str:
    return digest([prompt, reply])


class TreeDecoder:
    """Holds a cache, so make a new one whenever the weights change."""

    def __init__(
        self, network: Any, stop_ids: frozenset[int], row_tokens: int, pace: Pace | None = None, capacity: int = 0
    ) -> None:
        """`capacity` is the number of slots to allocate at once. Growing the cache discards its CUDA graphs."""
        self._network = network
        self._stop_ids = stop_ids
        self.row_tokens = row_tokens
        boldness, self._burst = pace or (CPU_PACE if network.device.type == "cpu" else GPU_PACE)
        self._drafter = Drafter(boldness)
        self.cache = SlotCache(network.device, capacity)
        self._runner = create_runner(network, self.cache)
        self._writing: list[Stream] = []

    def prefill(self, tokens: list[int]) -> Stream:
        """Cache a prefix for other streams to borrow. Close it after them."""
        prefix = Stream(tokens=tokens)
        self._cache_tokens(prefix, len(tokens))
        return prefix

    def open(self, prefix: Stream) -> Stream:
        return Stream(len(prefix.tokens), list(prefix.tokens), prefix.slots[:])

    def close(self, stream: Stream) -> None:
        self._rewind(stream, 0)

    def ask(self, stream: Stream, prompt: list[int], draft: list[int], max_length: int, measure: bool = False) -> None:
        """Start a reply, reusing whatever the prompt has in common with the stream's past."""
        self._rewind(stream, min(shared_length(stream.tokens, prompt), len(prompt) - 1))
        stream.tokens, stream.prompt_length, stream.max_length = list(prompt), len(prompt), max_length
        # A draft's last token is checked by the one before it, and need not be run.
        stream.draft = draft[: max_length - len(prompt)][:-1]
        stream.measured = draft if measure and len(draft) == len(stream.draft) + 1 else []
        stream.sources = packed(draft), packed(prompt)
        self._writing.append(stream)

    def step(self) -> list[Stream]:
        """Run a forward pass, or a burst of them, and return the streams whose replies are finished."""
        if not self._writing:
            return []
        chosen, room = [], self.row_tokens
        for stream in self._writing:
            size = len(stream.pending)
            if size == 1 or size <= room or room == self.row_tokens:
                chosen.append(stream)
                room -= size if size > 1 else 0
        for stream in chosen:
            if len(stream.tokens) - len(stream.slots) > self.row_tokens:
                self._cache_tokens(stream, len(stream.tokens) - 1)
        # Streams behind one prefix stand together, so that it is read once.
        chosen.sort(key=lambda stream: stream.borrowed and stream.slots[stream.borrowed - 1])
        passes = 1
        if all(len(stream.pending) == 1 and not stream.measured for stream in chosen):
            passes = min(self._burst, *(stream.max_length - len(stream.tokens) for stream in chosen))
        predictions = zip(chosen, self._forward(chosen, passes), strict=True)
        finished = [stream for stream, predicted in predictions if self._accept(stream, predicted)]
        self._writing = [stream for stream in self._writing if stream not in finished]
        return finished

    @torch.no_grad()
    def _cache_tokens(self, stream: Stream, end: int) -> None:
        """Run the stream's tokens up to `end` a row at a time, so that a long prompt needs no more memory."""
        for start in range(len(stream.slots), end, self.row_tokens):
            tokens = stream.tokens[start : min(start + self.row_tokens, end)]
            row = self._lay_out([stream], [len(tokens)])._replace(keep=[0])
            self._runner.prepare_pass(row)(on_device(tokens, self._network.device))

    def _accept(self, stream: Stream, predicted: list[int]) -> bool:
        """Take predictions for as long as the model was fed them. True once the reply is over."""
        over = False
        for token, fed in zip(predicted, [*(stream.draft or predicted[:-1]), None], strict=True):
            stream.tokens.append(token)
            over = token in self._stop_ids or len(stream.tokens) >= stream.max_length
            if over or token != fed:
                break
        if over:
            self._drafter.remember(stream.reply)
        guess = [] if over else self._drafter.guess(stream.reply, *stream.sources)
        stream.draft = list(takewhile(lambda token: token not in self._stop_ids, guess))
        del stream.draft[stream.max_length - len(stream.tokens) - 1 :]
        self._rewind(stream, len(stream.tokens) - 1)
        return over

    def _rewind(self, stream: Stream, length: int) -> None:
        self.cache.release(stream.slots[max(length, stream.borrowed) :])
        del stream.slots[length:]
        stream.borrowed = min(stream.borrowed, length)

    @torch.no_grad()
    def _forward(self, streams: list[Stream], passes: int = 1) -> list[list[int]]:
        """For each stream, the next token after its known tokens, then after each of its draft or of the burst."""
        pending = [stream.pending for stream in streams]
        tokens = on_device([token for own in pending for token in own], self._network.device)
        # All are laid out first, since a copy to the device waits for it just as a copy back does.
        counts = [len(own) for own in pending]
        forwards = [self._runner.prepare_pass(self._lay_out(streams, counts)) for _ in range(passes)]
        written = []
        for forward in forwards:
            logits = forward(tokens)
            written.append(tokens := logits.argmax(-1))
            self._measure(streams, logits)
        predicted = iter(torch.stack(written, 1).flatten().tolist())
        return [[next(predicted) for _ in range(len(stream.draft) + passes)] for stream in streams]

    def _lay_out(self, streams: list[Stream], counts: list[int]) -> CachedRow:
        positions: list[int] = []
        slots: list[int] = []
        keep: list[int] = []
        branches = []
        for stream, count in zip(streams, counts, strict=True):
            positions += range(len(stream.slots), len(stream.slots) + count)
            slots += (taken := self.cache.take(count))
            stream.slots.extend(taken)
            keep += range(len(slots) - len(stream.draft) - 1, len(slots))
            branches.append(Branch(count, stream.slots, stream.borrowed))
        return CachedRow(positions, slots, branches, keep)

    def _measure(self, streams: list[Stream], logits: Tensor) -> None:
        if not any(stream.measured for stream in streams):
            return
        for stream, own in zip(streams, logits.split([len(stream.draft) + 1 for stream in streams]), strict=True):
            if stream.measured:
                stream.draft_losses[reply_key(stream.tokens, stream.measured)] = sum(token_losses(own, stream.measured))
                stream.measured = []
