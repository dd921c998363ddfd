"""A function over a stream on several cores, in order and in constant memory."""

import gc
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, TypeVar

A = TypeVar("A")
B = TypeVar("B")

MAX_WORKERS = 16
GC_THRESHOLD = 50_000

_function: Callable[[Any], Any]


def _start_worker(function: Callable[[Any], Any]) -> None:
    global _function
    _function = function
    gc.freeze()  # the collector would walk all that the parent holds, again and again
    gc.set_threshold(GC_THRESHOLD)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for all

    def end_with_parent() -> None:  # or a killed parent would leave its workers waiting for ever
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()


def _call(item: Any) -> Any:
    return _function(item)


@contextmanager
def defer_garbage_collection(threshold: int = GC_THRESHOLD) -> Iterator[None]:
    """Collect after `threshold` net allocations. The default of Python traverses short-lived rows repeatedly."""
    thresholds = gc.get_threshold()
    gc.set_threshold(threshold)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_in_order(function: Callable[[A], B], items: Iterable[A], workers: int | None = None) -> Iterator[B]:
    """Workers are forked, so they know users' domains and need no `__main__` guard. A short stream needs none."""
    workers = workers or min(usable_cores(), MAX_WORKERS)
    items = iter(items)
    opening = list(islice(items, 3))
    if workers < 2 or len(opening) < 3 or "fork" not in multiprocessing.get_all_start_methods():
        yield from map(function, chain(opening, items))
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_worker, (function,))
    try:
        pending: deque[Future[B]] = deque()
        for item in chain(opening, items):
            pending.append(pool.submit(_call, item))
            if len(pending) > 3 * workers:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        pool.shutdown(cancel_futures=True)
