"""The command line under `accelerate launch`: several processes, one voice."""

import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path

from ..curriculum.errors import UserError, explained, is_users
from ..curriculum.text import printable
from ..eval import processes

DIVIDED_COMMANDS = ("run", "eval")
"""Any other would do all of its work in every process."""


@contextmanager
def speaking_as_one(arguments: Sequence[str]) -> Iterator[None]:
    if processes.count() == 1:
        yield
        return
    try:
        with processes.launched(), _silent_unless_main():
            if arguments and arguments[0] not in (*DIVIDED_COMMANDS, "--help"):
                only = " and ".join(f"`toolload {name}`" for name in DIVIDED_COMMANDS)
                raise UserError(
                    f"only {only} can be divided among processes; start `{arguments[0]}` without a launcher"
                )
            yield
    except processes.ContactLost:
        raise
    except Exception as error:
        if processes.is_main():
            message = f"Error: {printable(explained(error))}" if is_users(error) else traceback.format_exc()
            print(message, file=sys.stderr, flush=True)
        # The launcher kills the others as soon as one process exits, so none may before that is printed.
        with suppress(Exception), processes.launched():
            pass
        sys.exit(1)


@contextmanager
def _silent_unless_main() -> Iterator[None]:
    with ExitStack() as stack:
        if not processes.is_main():
            nowhere = Path(os.devnull).open("w")  # noqa: SIM115 - libraries' loggers keep it, so it stays open
            stack.enter_context(redirect_stdout(nowhere))
            stack.enter_context(redirect_stderr(nowhere))
        yield
