"""Argument handling that all commands share: no option is silently overridden, and `~` is expanded."""

from collections import Counter
from pathlib import Path
from typing import Any

from typer.core import TyperCommand

from ..curriculum.errors import UserError
from ..curriculum.storage import expand_path

_TEXT_PARAMETERS = {"id", "source"}
"""Values from the data, in which `~` is no home directory."""


class CheckedCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        values, _, occurrences = self.make_parser(ctx).parse_args(list(args))
        for parameter, count in Counter(occurrences).items():
            if count > 1 and not parameter.multiple:
                raise UserError(
                    f"{'/'.join(parameter.opts + parameter.secondary_opts)} is given {count} times; keep one"
                )
            items = values.get(str(parameter.name))
            if isinstance(items, list | tuple) and len(set(items)) < len(items):
                raise UserError(f"{Counter(items).most_common(1)[0][0]} is given twice")
        remaining_args = super().parse_args(ctx, args)
        # The shell leaves `~` as it is in --out=~/x and in a quoted glob.
        ctx.params |= {name: _expand_home(value) for name, value in ctx.params.items() if name not in _TEXT_PARAMETERS}
        return remaining_args


def _expand_home(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_expand_home, value))
    if isinstance(value, str | Path) and str(value).startswith("~"):
        return type(value)(expand_path(value))
    return value


def refuse_options(reason: str, **options: object) -> None:
    """Raise UserError for the first of `options` that is set, and that has no effect for `reason`."""
    for name, value in options.items():
        if value is not None and value is not False:
            raise UserError(f"--{name.replace('_', '-')} has no effect {reason}")
