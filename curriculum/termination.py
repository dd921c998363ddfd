"""Cleanup that also runs on SIGTERM and SIGHUP, whose default action skips `finally` blocks."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

_callbacks: list[tuple[int, Callable[[], None]]] = []
"""Each with the id of the process that registered it, since a forked worker inherits the list."""


@contextmanager
def ensure_cleanup(callback: Callable[[], None]) -> Iterator[None]:
    """Call the idempotent `callback` when the block exits or a signal terminates the process inside it.

    A signal that is ignored, as under nohup, or that has another handler keeps its disposition.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [number for number in _SIGNALS if is_main_thread and signal.getsignal(number) == signal.SIG_DFL]
    _callbacks.append(entry := (os.getpid(), callback))
    try:
        for number in numbers:
            signal.signal(number, _terminate_process)
        yield
    finally:
        try:
            callback()
        finally:
            _callbacks.remove(entry)
            for number in numbers:
                signal.signal(number, signal.SIG_DFL)


def run_cleanup() -> None:
    """Call this process's pending callbacks. For code that is about to call `os._exit`."""
    for process_id, callback in reversed(_callbacks):
        if process_id == os.getpid():
            with suppress(OSError):
                callback()


def _terminate_process(number: int, _frame: object) -> None:
    run_cleanup()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # the kernel applies no default action to process 1 of a container
