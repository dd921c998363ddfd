"""Executed, checked and scored trajectories, over any domains and at the loads asked for."""

import math
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random

from ..domains.domain import Domain
from ..domains.registry import BUILT_IN, find_domain
from ..errors import UserError
from ..progress import log
from ..storage import digest
from ..trajectories.record import Trajectory
from .conversation import Conversation
from .dials import Dials
from .insertion import check_extensible, resumed
from .menus import Menu, menus_of, pick_menu, tools_of
from .search import Aim, Search
from .targets import DEFAULT_LOADS, Bin, Loads, aim_for, around, parse_loads
from .validation import check_domain
from .wording import Split
from .workers import in_order

QUICK_RESTARTS = 25
"""For finding out at the start that a load is out of reach."""
MAX_REDRAWS = 50
_SEEN_BITS = 1 << 27


def ready_domains(names: Iterable[str | Path | Domain] | None) -> tuple[Domain, ...]:
    """The domains of these names or files, checked. By default, all that are built in."""
    domains = tuple(dict.fromkeys(map(find_domain, BUILT_IN if names is None else names)))
    if not domains or len({domain.name for domain in domains}) < len(domains):
        raise UserError("synthesis needs at least one domain, and no two of the same name")
    for domain in domains:
        if domain.name not in BUILT_IN:
            check_domain(domain)
    return domains


def opening(search: Search, id: str, menus: Sequence[Menu]) -> Conversation:
    menu = pick_menu(menus, search.rng)
    return search.fresh(id, menu, tools_of(menu, search.dials.distractor_count(search.rng), search.split))


def reachable_loads(menus: Sequence[Menu], dials: Dials, split: Split = "train") -> tuple[int, int]:
    """The least and greatest total load that a domain makes dependably, by trial."""
    search = Search(Aim(), dials, Random(0), split)
    start = partial(opening, search, "trial", menus)
    least = sorted(task.load.total for _, task in zip(range(200), search.run(start), strict=False) if task.load)
    if len(least) < 10:
        raise UserError(f"the domain {menus[0].domains[0].name} cannot make conversations with these dials")
    if dials.calls:
        return math.ceil(least[2]), math.floor(least[-len(least) // 10])
    greatest = [max((step.meter.load.total for step in search.growth(start())), default=0) for _ in range(12)]
    return math.ceil(least[2]), math.floor(statistics.median(greatest))


@dataclass(frozen=True)
class _Job:
    seed: int
    bins: list[Bin] | None
    menus: list[list[Menu]]
    dials: Dials
    bases: list[Trajectory]

    def make(self, number: int, redraw: int = 0) -> Trajectory:
        id = f"synth-{self.seed}-{number}"
        rng = Random(f"{id}-{redraw}")
        aim = aim_for(self.bins, number) if self.bins else Aim()
        if self.bases:
            return self._extension(id, Search(aim, self.dials, rng, inserting=True))
        return self.find(id, Search(aim, self.dials, rng), self.menus[number % len(self.menus)])

    def find(self, id: str, search: Search, menus: list[Menu]) -> Trajectory:
        if found := next(search.run(partial(opening, search, id, menus)), None):
            return found
        lowest, highest = reachable_loads(menus, self.dials)
        raise UserError(
            f"the domain {menus[0].domains[0].name} cannot reach a load of {search.aim.lowest:.0f} to "
            f"{search.aim.highest:.0f}; with these dials its range is {lowest} to {highest}"
        )

    def _extension(self, id: str, search: Search) -> Trajectory:
        if found := next(search.run(lambda: resumed(search.rng.choice(self.bases), id)), None):
            return found
        raise UserError("no turn that refers back could be added to these tasks within the load and calls asked for")

    def check_reach(self, bins: list[Bin]) -> None:
        first, last = min(bins), max(bins, key=lambda bin: bin.highest)
        for menus in self.menus:
            for aim in (Aim(0, last.highest), around(first.lowest, first), around(last.highest, last)):
                self.find("trial", Search(aim, self.dials, Random(0), restarts=QUICK_RESTARTS), menus)


def synthesize(
    n: int,
    seed: int = 0,
    loads: Loads | None = None,
    domains: Iterable[str | Path | Domain] | None = None,
    dials: Dials | None = None,
    extend: Iterable[Trajectory] = (),
    workers: int | None = None,
) -> Iterator[Trajectory]:
    """`n` distinct trajectories. They depend on the seed, and not on the number of workers.

    With `extend`, each is one of those tasks with further turns that depend on it.
    """
    dials, bases = dials or Dials(), list(extend)
    ready = ready_domains(domains)
    menus = menus_of(ready, dials.pairs)
    for base in bases:
        check_extensible(base)
    if loads is None and not dials.calls and not bases:
        loads = DEFAULT_LOADS
    job = _Job(seed, None if loads is None else parse_loads(loads), menus, dials, bases)
    if job.bins and not bases:
        job.check_reach(job.bins)
    own = [] if bases else [domain for domain in ready if domain.name not in BUILT_IN]
    return _counting_calls(_distinct(job, in_order(job.make, n, workers)), own)


def _counting_calls(trajectories: Iterator[Trajectory], domains: Sequence[Domain]) -> Iterator[Trajectory]:
    """A forgotten prerequisite, or loads too low for a long chain, leave a tool untaught and give no error."""
    counts = {domain.name: Counter(dict.fromkeys(domain.toolkit.schemas, 0)) for domain in domains}
    for trajectory in trajectories:
        for name in counts.keys() & set(trajectory.domains or ()):
            counts[name].update(call.name for call in trajectory.calls)
        yield trajectory
    for name, calls in counts.items():
        log.info("Calls in %s: %s.", name, ", ".join(f"{tool} {count}" for tool, count in calls.most_common()))
        if never := [tool for tool, count in calls.items() if not count]:
            log.warning(
                "Nothing calls %s. Each needs a Request, Lookup or Prerequisite, loads that allow it, and enough data.",
                ", ".join(never),
            )


def _distinct(job: _Job, trajectories: Iterator[Trajectory]) -> Iterator[Trajectory]:
    """Redraw any whose requests were seen before. A bit for each hash keeps memory fixed; a clash only costs a draw."""
    seen = bytearray(_SEEN_BITS // 8)
    for number, trajectory in enumerate(trajectories):
        for redraw in range(1, MAX_REDRAWS):
            byte, bit = divmod(int(digest(trajectory.requests), 16) % _SEEN_BITS, 8)
            if not seen[byte] >> bit & 1:
                seen[byte] |= 1 << bit
                break
            trajectory = job.make(number, redraw)
        else:
            raise UserError(f"after {number} trajectories these domains and loads give no new ones; ask for fewer")
        yield trajectory
