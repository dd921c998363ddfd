from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..curriculum.text import printable
from ..training.export import MAX_LOGIT_ERROR


def command(
    checkpoint: Annotated[Path, Argument(help="A checkpoint's folder, or a run's for its last checkpoint.")],
    out: Annotated[Path, Option(help="The new folder to write.")],
    step: Annotated[int | None, Option(help="Take the run's checkpoint at this step.")] = None,
    best: Annotated[bool, Option("--best", help="Take the run's most accurate checkpoint on validation.")] = False,
    validation: Annotated[str | None, Option(help="For --best: a -dev suite or a file of trajectories.")] = None,
    adapter: Annotated[bool, Option("--adapter", help="Write the LoRA adapter, and do not merge it.")] = False,
    dtype: Annotated[
        str | None, Option(help="float32 or bfloat16. [default: as trained, or float32 if that fails the logit check]")
    ] = None,
    base: Annotated[str | None, Option(help="The base model, if it is no longer where the checkpoint says.")] = None,
    max_error: Annotated[
        float, Option(help="Maximum error of the export's logits, relative to the adapter's change of them.")
    ] = MAX_LOGIT_ERROR,
) -> None:
    """Write merged weights or an adapter, with templates and a model card, ready to serve."""
    from ..training.export.export import export

    record = export(checkpoint, out, step, best, validation, adapter, dtype, base, max_error)
    what = "the adapter" if adapter else f"merged {record['dtype']} weights"
    print(printable(f"Wrote {what} of {f'step {step}' if (step := record['step']) else checkpoint} to {out}"))
    if record["logit_error"] is not None:
        print(f"Its logits differ from the adapter's by {record['logit_error']:.2%} of the adapter's change.")
    print(f"\n{record['serving']}")
