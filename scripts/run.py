import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ..eval.layout import REPORT_FILE
from ..recipes import SHIPPED
from .options import SOURCE_HELP, SkipInvalid, Tools, TrainOnFailed

if TYPE_CHECKING:
    from ..training.runs.recipe import Recipe

RecipeName = Annotated[str, Argument(help=f"A YAML file, or one of {', '.join(SHIPPED)}.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show the stages, token counts and an example. Loads no weights.")]
Overrides = Annotated[list[str] | None, Argument(help="Recipe settings, as key=value.")]
Model = Annotated[str | None, Option(help="A Hub id or a folder, in place of the recipe's model.")]
Data = Annotated[list[Path] | None, Option(help=f"{SOURCE_HELP} May be repeated.")]
Out = Annotated[Path | None, Option(help="The folder to fill. [default: under runs/, after the recipe and data]")]


def given_values(
    model: str | None, data: list[Path] | None, tools: Path | None = None, **switches: bool
) -> dict[str, Any]:
    given = {"model": model, "data": [str(path) for path in data or ()], "tools": tools and str(tools), **switches}
    return {key: value for key, value in given.items() if value}


def default_out(parent: str, recipe: str, data: list[Path] | None) -> Path:
    from ..curriculum.trajectories.readers.sources import stem

    return Path("runs", parent, "-".join(stem(path) for path in [Path(recipe), *(data or ())[:1]]))


def print_preview(recipe: "Recipe", out: Path) -> None:
    from ..training.runs import preview, preview_text

    print(preview_text.as_text(preview.dry_run(recipe, out), colour=sys.stdout.isatty()))


def command(
    recipe: RecipeName,
    overrides: Overrides = None,
    model: Model = None,
    data: Data = None,
    out: Out = None,
    tools: Tools = None,
    skip_invalid: SkipInvalid = False,
    train_on_failed: TrainOnFailed = False,
    dry_run: DryRun = False,
) -> None:
    """The whole job: score, order, train, evaluate and report. The same line again resumes it."""
    from ..curriculum.progress import log
    from ..eval.reports.table import TerminalTable
    from ..training.runs.pipeline import run
    from ..training.runs.recipe import load_recipe

    given = given_values(model, data, tools, skip_invalid=skip_invalid, train_on_failed=train_on_failed)
    settings = load_recipe(recipe, overrides or (), **given)
    out = out or default_out("", recipe, data)
    if dry_run:
        return print_preview(settings, out)
    table = TerminalTable("step", 5, [Path(name).stem for name in settings.all_suites])
    results = run(settings, out, lambda result: table.print_row(result, str(result.step)))
    log.info("Done. See %s", out / REPORT_FILE if results else out)
