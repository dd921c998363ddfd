"""Progress lines appear while no item finishes."""

import multiprocessing
import sys
import threading
import time
from itertools import pairwise

import pytest

from toolload.curriculum import progress as progress_module
from toolload.curriculum.progress import log, progress
from toolload.scripts.cli import main

INTERVAL = 0.02


@pytest.fixture
def lines(monkeypatch):
    """Pairs of time and text."""
    logged = []
    monkeypatch.setattr(progress_module, "SECONDS_BETWEEN_LINES", INTERVAL)
    monkeypatch.setattr(log, "info", lambda text, *values: logged.append((time.monotonic(), text % values)))
    return logged


def wait_for_line(lines, prefix):
    start_index, deadline = len(lines), time.monotonic() + 10
    while not any(text.startswith(prefix) for _, text in lines[start_index:]):
        assert time.monotonic() < deadline, prefix
        time.sleep(0.002)


def test_only_the_innermost_phase_is_logged_during_a_long_item(lines):
    threads_before = set(threading.enumerate())
    with progress("Training", 5, 2) as advance:
        (thread,) = set(threading.enumerate()) - threads_before
        wait_for_line(lines, "Training: 2/5 after")
        with progress("Loading"), progress("Training", 9):
            start_index = len(lines)
            for _ in range(3):
                wait_for_line(lines, "Loading: running after")
            assert {text.partition(":")[0] for _, text in lines[start_index:]} == {"Loading"}
        advance("loss 1.5")
        wait_for_line(lines, "Training: 3/5 after")
        assert lines[-1][1].endswith("s, loss 1.5")
    thread.join(10)
    assert not thread.is_alive()
    assert min(later[0] - earlier[0] for earlier, later in pairwise(lines[:-1])) >= INTERVAL * 0.9


def test_forked_worker_logs_only_its_own_phases(lines):
    def run_worker():
        lines.clear()
        time.sleep(3 * INTERVAL)
        with progress("Worker"):
            wait_for_line(lines, "Worker")
        assert {text.partition(":")[0] for _, text in lines} == {"Worker"}

    with progress("Parent"):
        worker = multiprocessing.get_context("fork").Process(target=run_worker)
        worker.start()
        worker.join(20)
        wait_for_line(lines, "Parent")
    assert worker.exitcode == 0


def test_command_reports_progress_outside_any_counted_phase(lines, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["toolload", "run"])
    monkeypatch.setattr("toolload.scripts.cli.app", lambda: wait_for_line(lines, "toolload run: running after"))
    main()
    assert lines
