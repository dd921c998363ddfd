"""A plan: the ids of each optimiser step, as a pure function of data, schedule and seed."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from random import Random

from ..errors import UserError
from ..progress import log
from ..storage import write_jsonl
from ..trajectories.record import Trajectory
from .batches import Item, Step, make_batches
from .epochs import plan_epochs
from .keys import graded_items
from .pacings import paced
from .schedule import SHUFFLED, Schedule

Plan = list[list[str]]


def make_plan(
    trajectories: Iterable[Trajectory],
    schedule: str,
    steps: int | None,
    batch_size: int,
    seed: int = 0,
    measured: Mapping[str, float] | None = None,
) -> Plan:
    """With `steps=None`, as many as hold every example. `measured` gives a key that needs a model, by id."""
    parsed = Schedule.parse(schedule)
    return plan_items(graded_items(trajectories, parsed.key, seed, measured), parsed, steps, batch_size, seed)


def plan_items(items: Sequence[Item], schedule: Schedule, steps: int | None, batch_size: int, seed: int) -> Plan:
    if schedule.pacing != SHUFFLED and len({item.difficulty for item in items} - {None}) < min(2, len(items)):
        log.warning("The key %s does not tell these examples apart, so their order means nothing.", schedule.key)
    if schedule.group == "none":
        items = [item._replace(menu="") for item in items]
    if steps is not None and batch_size >= 1 and steps > one_pass(len(items), batch_size):
        return plan_epochs(items, schedule, steps, batch_size, seed)
    ordered = paced(make_steps(items, steps, batch_size, seed), schedule, Random(f"pacing-{seed}"))
    return [step.ids for step in ordered]


def make_steps(items: Sequence[Item], steps: int | None, batch_size: int, seed: int) -> list[Step]:
    """From easy to hard. Which examples they hold, and how often, does not depend on the key."""
    if batch_size < 1 or (steps is not None and steps < 1):
        raise UserError("steps and batch size must be at least 1")
    return make_batches(items, steps or one_pass(len(items), batch_size), batch_size, Random(f"plan-{seed}"))


def one_pass(examples: int, batch_size: int) -> int:
    return -(-examples // batch_size)


def write_plan(path: str | Path, plan: Plan) -> None:
    write_jsonl(Path(path), ({"step": step, "ids": ids} for step, ids in enumerate(plan, 1)))
