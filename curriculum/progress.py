"""Progress, as a periodic line on the `toolload` logger.

One background thread writes the lines, so they also appear while a single item takes minutes.
"""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")

log = logging.getLogger("toolload")

SECONDS_BETWEEN_LINES = 10


@dataclass(eq=False)
class _Phase:
    title: str
    total: int | None
    done: int
    note: str = ""
    start_time: float = field(default_factory=time.monotonic)

    def log_status(self) -> None:
        count = f"{self.done}/{self.total}" if self.total is not None else self.done or "running"
        elapsed = time.monotonic() - self.start_time
        log.info("%s: %s after %.0f s%s", self.title, count, elapsed, self.note and f", {self.note}")


class _Heartbeat:
    """Logs the innermost open phase every SECONDS_BETWEEN_LINES. Its thread runs only while a phase is open."""

    def __init__(self) -> None:
        self.reset_state()

    def reset_state(self) -> None:
        self.phases: list[_Phase] = []
        self.lock = threading.RLock()
        self._stop_event = threading.Event()

    def add_phase(self, phase: _Phase) -> None:
        with self.lock:
            self.phases.append(phase)
            if len(self.phases) == 1:
                self._stop_event = threading.Event()
                threading.Thread(target=self._log_until, args=(self._stop_event,), daemon=True).start()

    def remove_phase(self, phase: _Phase) -> None:
        with self.lock:
            self.phases = [other for other in self.phases if other is not phase]
            if not self.phases:
                self._stop_event.set()

    def _log_until(self, stop_event: threading.Event) -> None:
        while not stop_event.wait(SECONDS_BETWEEN_LINES):
            with self.lock:
                if not stop_event.is_set():
                    self.phases[-1].log_status()


_heartbeat = _Heartbeat()
if hasattr(os, "register_at_fork"):
    # A fork in the middle of a line would leave the child's stderr locked. The child reports only its own phases.
    os.register_at_fork(
        before=lambda: _heartbeat.lock.acquire(),
        after_in_parent=lambda: _heartbeat.lock.release(),
        after_in_child=_heartbeat.reset_state,
    )


@contextmanager
def progress(what: str, total: int | None = None, done: int = 0) -> Iterator[Callable[..., None]]:
    """Give a function to call once for each finished item, optionally with a note. Uncounted work need not call it.

    Inside work of the same name it is silent, so that work done in parts is counted once.
    """
    if any(phase.title == what for phase in _heartbeat.phases):
        yield lambda *_: None
        return
    phase = _Phase(what, total, done)

    def advance(note: str = "") -> None:
        phase.done, phase.note = phase.done + 1, note

    try:
        _heartbeat.add_phase(phase)
        yield advance
    finally:
        _heartbeat.remove_phase(phase)
    if phase.done > done and total is not None:
        phase.note = ""
        phase.log_status()


def tracked(what: str, items: Iterable[T], total: int | None = None) -> Iterator[T]:
    with progress(what, total) as advance:
        for item in items:
            yield item
            advance()
