"""Making numbered trajectories on several cores."""

import pickle
from collections.abc import Callable, Iterator
from functools import lru_cache

from ..parallel import map_in_order
from ..storage import Json
from ..trajectories.record import Trajectory

CHUNK = 20

_tools: Callable[[bytes], list[Json]] = lru_cache(maxsize=256)(pickle.loads)


def in_order(make: Callable[[int], Trajectory], n: int, workers: int | None = None) -> Iterator[Trajectory]:
    """`make(0)` to `make(n - 1)`. Menus travel as bytes, so that the parent can keep one copy of each."""

    def make_chunk(first: int) -> list[tuple[Trajectory, bytes]]:
        made = map(make, range(first, min(first + CHUNK, n)))
        return [(one.model_copy(update={"tools": []}), pickle.dumps(one.tools)) for one in made]

    for chunk in map_in_order(make_chunk, range(0, n, CHUNK), workers):
        for trajectory, tools in chunk:
            trajectory.tools = _tools(tools)
            yield trajectory
