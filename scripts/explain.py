from typing import Annotated

from typer import Argument, Option

from .options import SOURCE_HELP, Tools


def command(
    file: Annotated[str, Argument(help=SOURCE_HELP)],
    id: Annotated[str | None, Option(help="The trajectory's id. [default: the first]")] = None,
    tools: Tools = None,
    skip_invalid: Annotated[bool, Option("--skip-invalid", help="Go on after a bad record.")] = False,
) -> None:
    """Show one trajectory's graph, edge weights and load."""
    from ..curriculum.errors import UserError, located
    from ..curriculum.load.explanation import explain
    from ..curriculum.load.scoring import score
    from ..curriculum.trajectories.files import read_located
    from ..curriculum.trajectories.intake import Reading

    # `score` numbers repeated ids after it has skipped what it cannot score, and so must this.
    reading = Reading(tools, (lambda _: None) if skip_invalid else None)
    count, first, last = 0, None, None
    records = read_located(file, reading=reading, merge_records=False, then=score if skip_invalid else lambda row: row)
    for place, trajectory in records:
        if id in (None, trajectory.id):
            with located(place):
                print(explain(trajectory))
            return
        count, first, last = count + 1, first or trajectory.id, trajectory.id
    raise UserError(f"{file}: no record has the id {id!r}; its {count} ids run from {first!r} to {last!r}")
