"""Timing toolload's evaluation beside other decoders. All get the same prompts, precision and stopping rule."""

import gc
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from queue import SimpleQueue
from threading import Thread

import torch
from transformers import ContinuousBatchingConfig, GenerationConfig

from ...curriculum.progress import log
from ...curriculum.storage import Json
from ...eval.models.loading import LocalModel
from ...eval.rollouts.episode import Episode
from ...eval.rollouts.evaluation import Evaluation, Policy, evaluate
from ...eval.rollouts.local import LocalPolicy, Question
from ...eval.rollouts.suite import Suite
from .subjects import OURS, OURS_WITH_KERNELS, Subject, list_own_contenders, set_gpu_kernels
from .utilisation import Utilisation

PLAIN, BATCHING = "generate", "continuous batching"

Complete = Callable[[Question, int], list[int]]
"""Gives the reply's tokens. The number is a lane, which a conversation keeps from start to end."""
Decoder = Callable[[Subject, int], AbstractContextManager[Policy]]


class Lanes(LocalPolicy):
    """Keeps so many conversations in flight with another decoder."""

    def __init__(self, model: LocalModel, max_new_tokens: int, complete: Complete, lanes: int) -> None:
        super().__init__(model, max_new_tokens, likelihood=False)
        self._complete, self._lanes = complete, lanes

    def play(self, episodes: Sequence[Episode]) -> Iterator[Episode]:
        waiting = deque(sorted(episodes, key=lambda episode: episode.task.menu))
        free, ready = list(range(self._lanes)), list[tuple[Episode, int]]()
        asked: dict[Future[list[int]], tuple[Episode, int, Question]] = {}
        with ThreadPoolExecutor(self._lanes) as pool:
            while waiting or ready or asked:
                ready += [(waiting.popleft(), free.pop()) for _ in range(min(len(waiting), len(free)))]
                while ready:
                    episode, lane = ready.pop(0)
                    if question := self.next_question(episode):
                        asked[pool.submit(self._complete, question, lane)] = episode, lane, question
                    else:
                        free.append(lane)
                        yield episode
                if not (waiting and free):
                    for answered in wait(asked, return_when=FIRST_COMPLETED).done:
                        episode, lane, question = asked.pop(answered)
                        self.answer(episode, question.prompt, answered.result())
                        ready.append((episode, lane))


@contextmanager
def ours(subject: Subject, max_new_tokens: int) -> Iterator[Policy]:
    yield LocalPolicy(subject.local(), max_new_tokens, likelihood=False)


@contextmanager
def generate_loop(subject: Subject, max_new_tokens: int, merged: bool = True) -> Iterator[Policy]:
    yield LocalPolicy(LocalModel(subject.network(merged), subject.chat, False), max_new_tokens, likelihood=False)


@contextmanager
def continuous_batching(subject: Subject, max_new_tokens: int) -> Iterator[Policy]:
    model = LocalModel(subject.network(), subject.chat, False)
    stop_ids, on_gpu = sorted(model.chat.stop_ids), torch.cuda.is_available()
    lanes = 128 if on_gpu else 16
    greedy = GenerationConfig(do_sample=False, max_new_tokens=max_new_tokens, eos_token_id=stop_ids)
    if on_gpu:
        settings = ContinuousBatchingConfig(max_memory_percent=0.5)
    else:
        # Small pages let a turn reuse more of the last one's cache.
        settings = ContinuousBatchingConfig(page_size=16, num_blocks=2048, max_batch_tokens=512)
    replies = [SimpleQueue() for _ in range(lanes)]
    with model.network.continuous_batching_context_manager(greedy, continuous_batching_config=settings) as manager:

        def deliver() -> None:
            for result in manager:
                replies[int(result.request_id.partition("-")[0])].put(result)

        def complete(question: Question, lane: int) -> list[int]:
            most = question.max_length - len(question.prompt)
            manager.add_request(question.prompt, f"{lane}-{time.monotonic_ns()}", most, eos_token_id=stop_ids)
            result = replies[lane].get(timeout=600)
            if result.error:
                raise RuntimeError(result.error)
            return result.generated_tokens

        log.info("Continuous batching attends with %s.", model.network.config._attn_implementation)
        Thread(target=deliver, daemon=True).start()
        yield Lanes(model, max_new_tokens, complete, lanes)


def compare_evaluation(subject: Subject, suite: Suite, max_new_tokens: int, peers: Mapping[str, Decoder]) -> Json:
    """Loading a model or starting a server is not timed. Verdicts and replies are held to the first peer's."""
    played: dict[str, tuple[float, Evaluation, float | None]] = {}
    own_names = list_own_contenders()
    for name, decoder in (dict.fromkeys(own_names, ours) | dict(peers)).items():
        gc.collect()
        with set_gpu_kernels(name == OURS_WITH_KERNELS), decoder(subject, max_new_tokens) as policy:
            utilisation, started = Utilisation(), time.perf_counter()
            evaluation = evaluate(policy, suite)
            played[name] = time.perf_counter() - started, evaluation, utilisation.stop()
        del policy
        log.info("%s: %.1f s", name, played[name][0])
    plain = played[next(iter(peers))][1]
    decoders = {
        name: {
            "seconds": seconds,
            "ratio": seconds / played[OURS][0],
            "gpu_busy": busy,
            "other_verdicts": sum(
                own.success != right.success for own, right in zip(evaluation.outcomes, plain.outcomes, strict=True)
            ),
            "other_rollouts": sum(own != right for own, right in zip(evaluation.rollouts, plain.rollouts, strict=True)),
        }
        for name, (seconds, evaluation, busy) in played.items()
    }
    is_equal = not any(decoders[name]["other_rollouts"] for name in own_names)
    exact = {"passed": is_equal} if subject.dtype == torch.float32 else {}
    tasks_passed = sum(bool(outcome.success) for outcome in plain.outcomes)
    return exact | {"tasks": len(suite.tasks), "tasks_passed": tasks_passed, "decoders": decoders}
