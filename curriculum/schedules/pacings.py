"""Pacings: in what order steps are trained, given those steps from easy to hard."""

import math
from collections import OrderedDict
from collections.abc import Callable, Container, Iterator, Sequence
from itertools import pairwise
from random import Random

from ..errors import UserError
from .batches import Step
from .own import own_function
from .schedule import ADAPTIVE, SHUFFLED, Schedule

SHARES: dict[str, Callable[[float, float, int], float]] = {
    "linear": lambda u, s, _: s + (1 - s) * u,
    "root": lambda u, s, _: s + (1 - s) * math.sqrt(u),
    "quadratic": lambda u, s, _: s + (1 - s) * u**2,
    "exponential": lambda u, s, _: s ** (1 - u),
    "competence": lambda u, s, _: math.sqrt(u * (1 - s * s) + s * s),
    "stepped": lambda u, s, stages: s + (1 - s) * min(math.floor(u * stages) / (stages - 1), 1),
}
"""The share of the steps that is open at progress u, from a starting share s."""


def iterate_epoch_orders(
    easy_to_hard: Sequence[Step], schedule: Schedule, step_count: int, rng: Random
) -> Iterator[list[Step]]:
    """Yield the order of these steps in each epoch of a plan of `step_count` steps.

    An order that trains each step once is reused, which puts repeats exactly an epoch apart. Any other is drawn
    again, so that the same steps are not omitted in every epoch.
    """
    passes = max(1, round(schedule.passes * len(easy_to_hard) / step_count))
    schedule = schedule.model_copy(update={"passes": passes})
    order: list[Step] = []
    while True:
        if len(set(map(id, order))) < len(easy_to_hard):
            order = paced(easy_to_hard, schedule, rng, repeat_oldest=True)
        yield order


def paced(easy_to_hard: Sequence[Step], schedule: Schedule, rng: Random, repeat_oldest: bool = False) -> list[Step]:
    """With `repeat_oldest`, a pacing that runs out of open steps repeats the least recently trained, not any one."""
    steps = list(easy_to_hard)
    if schedule.reverse or schedule.pacing == "hard-to-easy":
        steps.reverse()
    match schedule.pacing:
        case "easy-to-hard" | "hard-to-easy":
            return steps
        case "stages":
            return _in_stages(steps, schedule, rng)
        case "passes":
            return _in_passes(steps, schedule.passes)
        case pacing if pacing == SHUFFLED:
            return rng.sample(steps, len(steps))
        case pacing if pacing == ADAPTIVE:
            raise UserError("the adaptive schedule is planned during training; use it in a run or an ablation")
        case _:
            return _opening(steps, _share(schedule), schedule.replay_share, rng, repeat_oldest)


def _share(schedule: Schedule) -> Callable[[float], float]:
    if schedule.pacing in SHARES:
        return lambda progress: SHARES[schedule.pacing](progress, schedule.start, schedule.stages)
    function = own_function(schedule.pacing)

    def share(progress: float) -> float:
        if not 0 <= (value := function(progress)) <= 1 + 1e-9:
            raise UserError(f"{schedule.pacing} gave {value} at progress {progress:g}; a share is from 0 to 1")
        return value

    return share


def _opening(
    steps: list[Step], share: Callable[[float], float], replay: float, rng: Random, repeat_oldest: bool
) -> list[Step]:
    """Draw among the open steps, and among those not yet trained while there are any, to keep budgets alike."""
    order: list[Step] = []
    trained: OrderedDict[int, None] = OrderedDict()  # least recently trained first
    waiting: list[int] = []
    opened = 0
    for done in range(len(steps)):
        wanted = share(done / max(1, len(steps) - 1)) * len(steps)
        count = min(len(steps), max(1, math.ceil(wanted - 1e-9)))
        if count < opened:  # a user's pacing may close steps again
            waiting = [rank for rank in waiting if rank < count]
        waiting += [rank for rank in range(opened, count) if rank not in trained]
        opened = count
        is_replay = rng.random() < replay
        rank = None if is_replay else _pop_untrained(waiting, trained, rng)
        if rank is None and repeat_oldest and not is_replay:
            rank = next(trained_rank for trained_rank in trained if trained_rank < opened)
        elif rank is None:
            rank = rng.randrange(opened)
        trained[rank] = None
        trained.move_to_end(rank)
        order.append(steps[rank])
    return order


def _pop_untrained(waiting: list[int], trained: Container[int], rng: Random) -> int | None:
    while waiting:
        at = rng.randrange(len(waiting))
        waiting[at], waiting[-1] = waiting[-1], waiting[at]
        if (rank := waiting.pop()) not in trained:
            return rank
    return None


def _in_stages(steps: list[Step], schedule: Schedule, rng: Random) -> list[Step]:
    """From the last stage back: the hardest steps left, and for replay some easier ones, which are held back for it."""
    order: list[Step] = []
    for start, end in reversed(list(pairwise([0, *schedule.stage_ends(len(steps))]))):
        replayed = min(round(schedule.replay_share * (end - start)), end - start - 1)
        easier = start + replayed
        held_back = set(rng.sample(range(easier), replayed))
        stage = [steps[at] for at in sorted(held_back)] + steps[easier:]
        steps = [step for at, step in enumerate(steps[:easier]) if at not in held_back]
        order = rng.sample(stage, len(stage)) + order
    return order


def _in_passes(steps: list[Step], passes: int) -> list[Step]:
    """Distribute the steps round-robin over the passes, each of which rises from easy to hard."""
    dealt = sorted(range(len(steps)), key=lambda rank: (steps[rank].epoch, rank % passes))
    pass_count = min(passes, len(steps))
    size, remainder = divmod(len(steps), pass_count)
    offsets = [index * size + min(index, remainder) for index in range(pass_count + 1)]
    return [steps[rank] for start, end in pairwise(offsets) for rank in sorted(dealt[start:end])]
