from typing import Annotated

from typer import Option

from ..eval.layout import REPORT_FILE
from .parsing import refuse_options
from .run import Data, DryRun, Model, Out, Overrides, RecipeName, default_out, given_values, print_preview


def command(
    recipe: RecipeName,
    overrides: Overrides = None,
    model: Model = None,
    data: Data = None,
    out: Out = None,
    index: Annotated[int | None, Option(help="Do only this run, counted from 0, as one job of an array.")] = None,
    workers: Annotated[int | None, Option(help="Runs at once. [default: one for each GPU; on a CPU, 1]")] = None,
    dry_run: DryRun = False,
    list_runs: Annotated[bool, Option("--list", help="Print each run's index, arm, seed and schedule.")] = False,
) -> None:
    """Train schedules x seeds and compare each with a shuffled control. The same line again resumes it."""
    from ..curriculum.progress import log
    from ..training.ablations.ablate import ablate
    from ..training.ablations.study import load_study

    study = load_study(recipe, overrides or (), **given_values(model, data))
    if list_runs:
        refuse_options("with --list", out=out, index=index, workers=workers, dry_run=dry_run)
        for number, cell in enumerate(study.cells):
            print(number, cell.arm, cell.seed, cell.recipe.schedule, sep="\t")
        return
    out = out or default_out("ablations", recipe, data)
    if dry_run:
        refuse_options("with --dry-run", workers=workers)
        cell = study.cell(1 if index is None else index)  # the control's stages are all alike
        print(f"{len(study.cells)} runs, which share the data, any warm-up and step 0. This is {cell.label}.")
        return print_preview(cell.recipe, cell.folder(out))
    print(ablate(study, out, index, workers))
    log.info("See %s", out / REPORT_FILE)
