"""What each process of a test's launch does. A forked process must be able to import it."""

import os
import signal
import sys
from pathlib import Path

import pytest
from small_runs import skip_reports

from toolload.eval import processes
from toolload.scripts.bench.forks import LOOPBACK, Forks, loopback_store
from toolload.scripts.bench.loopback import free_port


def launch(folder, count, *arguments, fault=None):
    """The command line in `count` processes. Gives their exit codes, and all that they wrote to stdout and stderr."""
    said = folder / "said.txt"
    said.write_text("")
    return Forks(count, _command_line, list(map(str, arguments)), said, fault).wait(120), said.read_text()


def _write_to(said):
    for stream in (1, 2):
        os.dup2(os.open(said, os.O_WRONLY | os.O_APPEND | os.O_CREAT), stream)


def _command_line(arguments, said, fault):
    from toolload.scripts.cli import main

    _write_to(said)
    os.chdir(said.parent)
    patch = pytest.MonkeyPatch()
    skip_reports(patch)
    patch.setattr("toolload.training.runs.measures._PART", 4)
    sys.argv = ["toolload", *arguments]
    if fault:
        fault(patch)
    main()


def failing(target, call, error, rank, patch):
    """The function's call number `call` on that process raises the error or, with none, kills the process."""
    import pkgutil

    original, calls = pkgutil.resolve_name(target), []

    def replacement(*arguments, **options):
        calls.append(1)
        if len(calls) == call:
            if error is None:
                os.kill(os.getpid(), signal.SIGKILL)
            raise error
        return original(*arguments, **options)

    if processes.rank() == rank:
        patch.setattr(target, replacement)


def elsewhere(patch):
    """Process 1 is on a machine of its own, as far as relative paths go."""
    if processes.rank():
        patch.chdir("elsewhere")


def with_environment(values, patch):
    for name, value in values.items():
        patch.setenv(name, value)


def counting_reductions(patch):
    import torch.distributed as dist

    def all_reduce(tensor, original=dist.all_reduce):
        with Path(f"reductions-{processes.rank()}").open("a") as file:
            file.write(".")
        original(tensor)

    patch.setattr(dist, "all_reduce", all_reduce)
    # A user's accelerate configuration, which must not change what is computed.
    with_environment({"ACCELERATE_MIXED_PRECISION": "bf16", "ACCELERATE_GRADIENT_ACCUMULATION_STEPS": "2"}, patch)


def real_launcher(arguments, said):
    """accelerate itself, but for the interfaces that its rendezvous listens on."""

    from accelerate.commands.accelerate_cli import main
    from torch.distributed.elastic.rendezvous import static_tcp_rendezvous

    _write_to(said)
    os.chdir(said.parent)
    static_tcp_rendezvous.TCPStore = lambda _, port, *__, **___: loopback_store(port)
    os.environ.update(LOOPBACK | {"HF_HOME": str(said.parent)})
    sys.argv = [*arguments[:2], "--main_process_port", str(free_port()), *arguments[2:]]
    main()
