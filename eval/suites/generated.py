"""Suites that the generator makes: ladders of load, in states and wording that training data never has."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from random import Random

from ...curriculum.domains.domain import Domain
from ...curriculum.domains.registry import BUILT_IN
from ...curriculum.errors import UserError
from ...curriculum.progress import tracked
from ...curriculum.synthesis.dials import Dials
from ...curriculum.synthesis.menus import Menu, menus_of
from ...curriculum.synthesis.search import Aim, Search
from ...curriculum.synthesis.synth import opening, reachable_loads
from ...curriculum.synthesis.targets import around
from ...curriculum.synthesis.wording import Split
from ...curriculum.synthesis.workers import in_order
from ...curriculum.trajectories.record import Message, Trajectory
from ..rollouts.replay import passes

MINI_DIALS = Dials(distance=0.5, interference=0, ambiguity=0, distractors=0, requests=1, twists=0, pairs=False)
BENCH_DIALS = Dials(twists=0)
OWN_DOMAIN_SIZE = 300
OWN_DOMAIN_HIGHEST = 200

Plan = Callable[[int, Random], Search]


def mini_tasks(name: str, split: Split) -> list[Trajectory]:
    return _mini_ladder(name, split, 120, wordings=(None, "train"))


def mini_xl_tasks(name: str, split: Split) -> list[Trajectory]:
    return _mini_ladder(name, split, 500, wordings=(None,))


def _mini_ladder(name: str, split: Split, size: int, wordings: Sequence[Split | None]) -> list[Trajectory]:
    """Each run of rungs has every menu once in each wording. None is the split's own."""
    lowest, highest = 4, 42
    menus = [[menu] for own in menus_of((BUILT_IN["shop"], BUILT_IN["ops"]), pairs=False) for menu in own]

    def plan(number: int, rng: Random) -> Search:
        wording = wordings[_shuffled(name, number, len(wordings) * len(menus)) // len(menus)]
        aim = around(lowest + (highest - lowest) * number / (size - 1))
        return Search(aim, MINI_DIALS, rng, split, wording=wording)

    return _tasks(name, size, menus * len(wordings), plan)


def bench_tasks(name: str, split: Split) -> list[Trajectory]:
    return _ladder(name, split, 300, (6, 430), menus_of(tuple(BUILT_IN.values())))


def xl_tasks(name: str, split: Split) -> list[Trajectory]:
    """Extraneous load is summed over turns, so their number is drawn apart from the intrinsic load."""
    size, lowest, highest = 2000, 12, 100

    def plan(number: int, rng: Random) -> Search:
        window = around(lowest + (highest - lowest) * number / (size - 1))
        aim = Aim(window.lowest, window.highest, "intrinsic", turns=rng.randint(3, 7))
        dials = Dials(twists=0, ambiguity=rng.choice((0, 0.5, 1)), distractors=rng.choice((0, 12)))
        return Search(aim, dials, rng, split)

    return _tasks(name, size, menus_of(tuple(BUILT_IN.values())), plan)


def own_domain_tasks(domain: Domain, name: str, split: Split) -> list[Trajectory]:
    menus = menus_of((domain,))
    lowest, highest = reachable_loads(menus[0], BENCH_DIALS, split)
    return _ladder(name, split, OWN_DOMAIN_SIZE, (lowest, min(highest, OWN_DOMAIN_HIGHEST)), menus)


def _ladder(name: str, split: Split, size: int, loads: tuple[int, int], menus: list[list[Menu]]) -> list[Trajectory]:
    def plan(number: int, rng: Random) -> Search:
        aim = around(loads[0] + (loads[1] - loads[0]) * number / (size - 1))
        return Search(aim, BENCH_DIALS, rng, split)

    return _tasks(name, size, menus, plan)


def _shuffled(name: str, number: int, count: int) -> int:
    """Each run of `count` numbers gets each of 0 to `count - 1` once."""
    return Random(f"{name}-run-{number // count}").sample(range(count), count)[number % count]


def _tasks(name: str, size: int, menus: Sequence[Sequence[Menu]], plan: Plan) -> list[Trajectory]:
    def make(number: int, redraw: int = 0) -> Trajectory:
        id = f"{name}-{number}"
        search = plan(number, Random(f"{id}-{redraw}"))
        own = menus[_shuffled(name, number, len(menus))]
        for task in search.run(partial(opening, search, id, own)):
            if passes(task, task) and not any(passes(shortened, task) for shortened in without_each_call(task)):
                tags = (task.model_extra or {})["tags"]
                wording = "familiar" if search.wording or "shared wording" in tags else "unseen"
                return task.model_copy(update={"source": "generated", "wording": wording})
        raise UserError(f"found no fair task for {id} with a load near {search.aim.lowest:.0f}")

    tasks: dict[tuple[str, ...], Trajectory] = {}
    for number, task in enumerate(tracked(f"Building {name}", in_order(make, size), size)):
        redraws = (make(number, redraw) for redraw in range(1, 20))
        while tuple(task.requests) in tasks:
            if (task := next(redraws, None)) is None:
                raise UserError(f"the domain has too few different tasks for the {size} of {name}")
        tasks[tuple(task.requests)] = task
    return list(tasks.values())


def without_each_call(task: Trajectory) -> Iterator[Trajectory]:
    """The reference's replies, less one call at a time."""
    for at, message in enumerate(task.messages):
        for number in range(len(message.calls)):
            kept = message.calls[:number] + message.calls[number + 1 :]
            messages = [*task.messages[:at], *([Message.calling(*kept)] if kept else []), *task.messages[at + 1 :]]
            yield task.model_copy(update={"messages": [message for message in messages if message.role != "tool"]})
