"""The `toolload` command."""

import logging
import sys

import typer

from ..curriculum.errors import UserError, explained
from ..curriculum.progress import progress
from ..curriculum.text import printable
from . import ablate, evaluate, explain, export, fit, plan, report, route, run, score, suite, synth
from .launcher import speaking_as_one
from .parsing import CheckedCommand

app = typer.Typer(
    help="Train tool-calling models on a cognitive-load curriculum, and measure how much load they bear.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name, module in {
    "run": run,
    "ablate": ablate,
    "synth": synth,
    "score": score,
    "explain": explain,
    "plan": plan,
    "suite": suite,
    "eval": evaluate,
    "fit": fit,
    "report": report,
    "route": route,
    "export": export,
}.items():
    app.command(name, cls=CheckedCommand)(module.command)


class _EscapingFormatter(logging.Formatter):
    """File names and ids in a message cannot control the terminal. Only a traceback keeps its line breaks."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(record.message, kept="\n" if "Traceback (most recent call last)" in record.message else "")


def main() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_EscapingFormatter())
    log = logging.getLogger("toolload")
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    try:
        with speaking_as_one(sys.argv[1:]), progress(" ".join(["toolload", *sys.argv[1:2]])):
            app()
    except (UserError, OSError) as error:
        sys.exit(f"Error: {printable(explained(error))}")
