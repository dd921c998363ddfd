"""What must hold before several processes can share a run."""

import os
from contextlib import nullcontext
from pathlib import Path
from uuid import uuid4

from ...curriculum.errors import UserError
from ...curriculum.progress import log
from ...curriculum.storage import Json
from ...curriculum.termination import ensure_cleanup
from ...eval import processes
from .recipe import Recipe


def check_started_properly() -> None:
    """Trainer would take such processes for one job, and wait for them."""
    for size in ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE"):
        if "LOCAL_RANK" not in os.environ and int(os.environ.get(size, "1")) > 1:
            raise UserError(
                f"{size} is {os.environ[size]}, but LOCAL_RANK is not set; "
                f"start several processes with `accelerate launch --multi_gpu`, or unset {size}"
            )


def check_launch(recipe: Recipe, out: Path) -> None:
    check_started_properly()
    if processes.count() > 1:
        check_agreement(recipe.model_dump(mode="json"))
        _check_shared(out)
        log.info("Running as %d processes.", processes.count())


def check_agreement(facts: Json) -> None:
    """Each process reads the recipe, the data and the model for itself, perhaps on another machine."""
    first, *others = processes.gathered(lambda: facts)
    for rank, other in enumerate(others, 1):
        if differing := [key for key in first | other if first.get(key) != other.get(key)]:
            raise UserError(f"processes 0 and {rank} differ in their {', '.join(differing)}; give all the same")


def _check_shared(out: Path) -> None:
    """Resuming and warm-ups need every process to read what the main one wrote. `out` may not exist yet."""
    upwards = [out.resolve(), *out.resolve().parents]

    def name_token() -> tuple[int, str]:
        return next(level for level, directory in enumerate(upwards) if directory.exists()), f".{uuid4().hex}.partial"

    level, name = processes.on_main(name_token)
    token = upwards[min(level, len(upwards) - 1)] / name
    with ensure_cleanup(lambda: token.unlink(missing_ok=True)) if processes.is_main() else nullcontext():
        processes.on_main(token.touch)
        seen = processes.gathered(token.exists)
    if not all(seen):
        raise UserError(
            f"process {seen.index(False)} does not see the {out} that process 0 does; "
            "put --out on a file system that all machines share"
        )
