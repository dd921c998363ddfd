"""The policy of a local model: greedy decoding, batched over shared prefixes where the model allows."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

import torch
from pydantic_core import to_json
from transformers import GenerationConfig

from ...curriculum.chat.examples import shared_length
from ...curriculum.errors import UserError, located
from ...curriculum.llm.responses import Usage
from ...curriculum.progress import log
from ...curriculum.trajectories.record import Message
from ..models.attention import autocast
from ..models.decoding import Stream, TreeDecoder
from ..models.fused import should_use_gpu_kernels
from ..models.layers import for_inference
from ..models.loading import LocalModel
from ..models.memory import cacheable_tokens, release_memory
from .episode import Episode
from .evaluation import MAX_NEW_TOKENS
from .reference import measure_alone, measure_behind

MAX_LIVE_TASKS = 128
MEMORY_SHARES = (1, 1 / 2, 1 / 4, 0)
"""Of the cache and row budgets, for each attempt after the GPU runs out of memory. At 0, tasks run one at a time."""
BYTES_A_TOKEN = 2.5
"""On the low side, for JSON in any script."""
MEASURED_TOGETHER = 8
"""Decided tasks wait for this many, so that what is left of their references fills a row."""


class Question(NamedTuple):
    prompt: list[int]
    draft: list[int]
    max_length: int


class LocalPolicy:
    def __init__(self, model: LocalModel, max_new_tokens: int = MAX_NEW_TOKENS, likelihood: bool = True) -> None:
        """With `likelihood`, each outcome also gets the negative log-likelihood of its reference calls."""
        self._likelihood = likelihood
        self._model = model
        self._max_new_tokens = max_new_tokens

    def play(self, episodes: Sequence[Episode]) -> Iterator[Episode]:
        with for_inference(self._model.network):
            yield from self._play_together(episodes) if self._model.shares_prefixes else self._play_in_turn(episodes)

    def _play_together(self, episodes: Sequence[Episode]) -> Iterator[Episode]:
        """An episode keeps its finished replies, so a retry decodes only those that were under way."""
        remaining = dict.fromkeys(episodes)
        for share in MEMORY_SHARES:
            with suppress(torch.OutOfMemoryError):
                for episode in self._decode_episodes(list(remaining), share):
                    del remaining[episode]
                    yield episode
                return
            # Only out here is the error gone, and with it the cache that its frames held.
            release_memory()
            if share:
                log.warning("The GPU ran out of memory, so decoding continues with fewer tasks at once.")
        raise UserError(
            f"one task does not fit the GPU with max_new_tokens={self._max_new_tokens}; lower it, or use "
            "quantization=4bit"
        )

    def _decode_episodes(self, episodes: Sequence[Episode], memory_share: float) -> Iterator[Episode]:
        menus = {episode: episode.task.menu for episode in episodes}
        waiting = deque(sorted(episodes, key=menus.__getitem__))
        unfinished = Counter(menus.values())
        prefixes: dict[str, Stream] = {}
        live: dict[Stream, Episode] = {}
        decided: list[tuple[Stream, Episode]] = []
        model = self._model
        room = int(memory_share * cacheable_tokens(model.network))
        expected = {episode: _rough_tokens(episode.task.messages) for episode in episodes}
        reply_tokens = min(self._max_new_tokens, model.context_length)
        longest = sorted(episodes, key=expected.__getitem__)[-MAX_LIVE_TASKS:]
        demand = sum(expected[episode] + _rough_tokens(episode.task.tools) + reply_tokens for episode in longest)
        row_tokens = int(model.row_tokens * max(memory_share, 1 / 8))
        capacity = min(room, demand) if should_use_gpu_kernels(model.network.device) else 0
        decoder = TreeDecoder(model.network, model.chat.stop_ids, row_tokens, capacity=capacity)

        def has_room(following: Episode) -> bool:
            to_come = [expected[live[stream]] - len(stream.slots) + stream.borrowed for stream in live]
            to_come.append(
                expected[following] + (0 if menus[following] in prefixes else _rough_tokens(following.task.tools))
            )
            spoken_for = decoder.cache.used + sum(max(0, tokens) + reply_tokens for tokens in to_come)
            return not live or (len(live) < MAX_LIVE_TASKS and spoken_for <= room)

        while waiting or live:
            if waiting and has_room(waiting[0]):
                episode = waiting.popleft()
                menu = menus[episode]
                if menu not in prefixes:
                    alike = [episode, *(other for other in waiting if menus[other] == menu)]
                    prefixes[menu] = decoder.prefill(self._common_opening(alike))
                ready = [decoder.open(prefixes[menu])]
                live[ready[0]] = episode
            else:
                ready = decoder.step()
                for stream in ready:
                    self.answer(live[stream], stream.tokens[: stream.prompt_length], stream.reply)
            for stream in ready:
                if question := self.next_question(live[stream]):
                    decoder.ask(stream, *question, measure=self._likelihood)
                else:
                    decided.append((stream, live.pop(stream)))
            if self._likelihood:
                if live and len(decided) < MEASURED_TOGETHER:
                    continue
                measure_behind(decided, self._model, decoder)
            while decided:
                stream, episode = decided.pop(0)
                decoder.close(stream)
                unfinished[menus[episode]] -= 1
                if not unfinished[menus[episode]]:
                    decoder.close(prefixes.pop(menus[episode]))
                yield episode

    def _play_in_turn(self, episodes: Sequence[Episode]) -> Iterator[Episode]:
        for episode in episodes:
            while question := self.next_question(episode):
                self.answer(episode, question.prompt, self._generate(question))
            if self._likelihood:
                measure_alone(episode, self._model)
            yield episode

    def _generate(self, question: Question) -> list[int]:
        network, stop_ids = self._model.network, sorted(self._model.chat.stop_ids)
        base = network.get_base_model() if hasattr(network, "get_base_model") else network
        prompt = torch.tensor([question.prompt], device=network.device)
        # `generate` fills in whatever is left unset, such as a repetition penalty, from the model's own settings.
        own_settings, base.generation_config = base.generation_config, GenerationConfig()
        greedy = GenerationConfig(
            do_sample=False, max_length=question.max_length, eos_token_id=stop_ids, pad_token_id=stop_ids[0]
        )
        try:
            with autocast(network):
                output = base.generate(prompt, attention_mask=torch.ones_like(prompt), generation_config=greedy)
        finally:
            base.generation_config = own_settings
        return output[0, len(question.prompt) :].tolist()

    def _common_opening(self, episodes: list[Episode]) -> list[int]:
        prompts = (
            self._model.chat.configure_for(episode.task).prompt(episode.messages, episode.task.tools)
            for episode in episodes
        )
        opening = reduce(lambda first, second: first[: shared_length(first, second)], prompts)
        return opening[:-1] if len(opening) < self._model.context_length else []

    def next_question(self, episode: Episode) -> Question | None:
        """None once the task is decided."""
        if episode.success is not None:
            return None
        chat, tools = self._model.chat.configure_for(episode.task), episode.task.tools
        likely = episode.likely_reply() or Message(role="assistant")
        try:
            prompt, draft = chat.exchange(episode.messages, likely, tools)
        except UserError:  # a draft is only a help
            with located(f"task {episode.task.id}"):
                prompt, draft = chat.prompt(episode.messages, tools), []
        if len(prompt) >= self._model.context_length:
            episode.advance(Message(role="assistant", reply_error="context_overflow"))
            return None
        return Question(prompt, draft, min(len(prompt) + self._max_new_tokens, self._model.context_length))

    def answer(self, episode: Episode, prompt: list[int], generated: list[int]) -> None:
        reply = self._model.chat.configure_for(episode.task).parse(prompt, generated, episode.task.tools)
        if reply.reply_error == "token_limit" and len(prompt) + len(generated) >= self._model.context_length:
            reply.reply_error = "context_overflow"
        episode.requests.append(Usage(prompt_tokens=len(prompt), completion_tokens=len(generated)))
        episode.advance(reply)


def _rough_tokens(value: object) -> int:
    return int(len(to_json(value, exclude_none=True)) / BYTES_A_TOKEN)
