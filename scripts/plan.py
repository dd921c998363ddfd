from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..curriculum.outputs import JSONL_SUFFIXES, check_output_file
from ..curriculum.parallel import defer_garbage_collection
from ..curriculum.text import printable
from .options import SOURCE_HELP, SkipInvalid, Tools, TrainOnFailed
from .parsing import refuse_options

SCHEDULE_HELP = (
    "A pacing and its options, such as 'root key=calls reverse'. Pacings: easy-to-hard, hard-to-easy, shuffled, "
    "stages, passes, linear, root, quadratic, exponential, competence, stepped, FILE.py:FUNCTION. Keys: total, "
    "intrinsic, extraneous, calls, tokens, loss, random, column:NAME, FILE.py:FUNCTION."
)


def command(
    file: Annotated[str, Argument(help=f"{SOURCE_HELP} Records with no load are scored on the way.")],
    out: Annotated[Path, Option(help="The JSONL file to write.")],
    schedule: Annotated[str, Option(help=SCHEDULE_HELP)] = "easy-to-hard",
    steps: Annotated[int | None, Option(min=1, help="[default: enough to use each example once]")] = None,
    batch_size: Annotated[int, Option(min=1)] = 16,
    seed: int = 0,
    model: Annotated[str | None, Option(help="The model that measures the keys tokens and loss.")] = None,
    figure: Annotated[Path | None, Option(help="Also draw load against step in this PNG, PDF or SVG file.")] = None,
    tools: Tools = None,
    skip_invalid: SkipInvalid = False,
    train_on_failed: TrainOnFailed = False,
) -> None:
    """Order trajectories into optimiser steps, and draw load against step."""
    from ..curriculum.schedules import drawing
    from ..curriculum.schedules.files import read_items
    from ..curriculum.schedules.keys import MODEL_KEYS
    from ..curriculum.schedules.plan import plan_items, write_plan
    from ..curriculum.schedules.schedule import Schedule
    from ..curriculum.trajectories.intake import reading_for
    from ..curriculum.trajectories.record import Trajectory
    from .output_files import check_output_files

    def measure(key: str, trajectories: Sequence[Trajectory]) -> dict[str, float]:
        from ..training.runs.measures import measure_with  # this imports torch

        return measure_with(str(model), key, trajectories)

    parsed = Schedule.parse(schedule)
    if parsed.key not in MODEL_KEYS:
        refuse_options(f"with the key {parsed.key}; it measures only {' and '.join(MODEL_KEYS)}", model=model)
    inputs = [file, tools, model, *parsed.source_files]
    check_output_files(out, inputs, JSONL_SUFFIXES, skip_invalid)
    if figure:
        check_output_file(figure, inputs, option="--figure")
        drawing.figure_format(figure)
    parsed.load_own_functions()
    with defer_garbage_collection(500_000):
        with reading_for(out, tools, skip_invalid) as reading:
            items = read_items(file, parsed.key, seed, reading, train_on_failed, measure if model else None)
        plan = plan_items(items, parsed, steps, batch_size, seed)
        write_plan(out, plan)
        loads = drawing.step_loads(plan, items)
    if figure:
        drawing.save_figure(loads, str(parsed), figure)
    print(drawing.as_text(loads, len(plan)))
    print(f"Wrote {len(plan)} steps of {batch_size} to {printable(str(out))}")
