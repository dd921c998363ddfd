"""Difficulty keys: the number by which examples are sorted."""

from collections.abc import Callable, Iterable, Mapping
from hashlib import blake2b
from typing import Any, NamedTuple

from ..errors import UserError, located, unknown
from ..load.scoring import refresh_load
from ..trajectories.record import Trajectory
from .batches import Item
from .own import finite_number, is_own, own_function

COLUMN = "column:"


class Summary(NamedTuple):
    """All that the plain keys need of an example."""

    id: str
    total: float
    intrinsic: float
    extraneous: float
    calls: int
    menu: str
    load_version: str | None

    @classmethod
    def of(cls, trajectory: Trajectory) -> "Summary":
        return cls.from_scored(refresh_load(trajectory))

    @classmethod
    def from_scored(cls, scored: Trajectory) -> "Summary":
        """`scored` has a load that is known to be valid."""
        load, version, calls = scored.load, scored.load_version, len(scored.calls)
        assert load is not None
        return cls(scored.id, load.total, load.intrinsic, load.extraneous, calls, scored.menu, version)


PLAIN_KEYS: dict[str, Callable[[Summary, int], float]] = {
    "total": lambda row, _: row.total,
    "intrinsic": lambda row, _: row.intrinsic,
    "extraneous": lambda row, _: row.extraneous,
    "calls": lambda row, _: row.calls,
    "random": lambda row, seed: int.from_bytes(blake2b(f"{seed} {row.id}".encode(), digest_size=6).digest()),
}
"""Each takes an example and the seed."""

MODEL_KEYS = ("tokens", "loss")
"""Whoever holds the model measures these, and passes the values in."""


def check_key(key: str) -> None:
    if not (key in PLAIN_KEYS or key in MODEL_KEYS or key.startswith(COLUMN) or is_own(key)):
        raise unknown("difficulty key", key, [*PLAIN_KEYS, *MODEL_KEYS, f"{COLUMN}NAME", "FILE.py:FUNCTION"])


def graded_items(
    trajectories: Iterable[Trajectory], key: str, seed: int, measured: Mapping[str, float] | None = None
) -> list[Item]:
    if key in PLAIN_KEYS:
        return plain_items(map(Summary.of, trajectories), key, seed)
    difficulty = _reader(key, measured)

    def graded(trajectory: Trajectory) -> tuple[Summary, float]:
        trajectory = refresh_load(trajectory)  # a custom key may read `load`
        with located(f"record {trajectory.id}"):
            return Summary.of(trajectory), difficulty(trajectory) if trajectory.calls else 0

    return _items(map(graded, trajectories))


def plain_items(rows: Iterable[Summary], key: str, seed: int) -> list[Item]:
    difficulty = PLAIN_KEYS[key]
    return _items((row, difficulty(row, seed)) for row in rows)


def _items(graded: Iterable[tuple[Summary, float]]) -> list[Item]:
    items, versions = [], set()
    for row, difficulty in graded:
        items.append(Item(row.id, difficulty, row.total, row.menu) if row.calls else Item(row.id, None, None, row.menu))
        versions.add(row.load_version)
    if not items:
        raise UserError("there are no examples to plan")
    if len(versions) > 1:
        raise UserError(f"the examples mix load versions {sorted(map(str, versions))}; score them again")
    if len({item.id for item in items}) < len(items):
        raise UserError("the examples' ids are not unique")
    return items


def _reader(key: str, measured: Mapping[str, float] | None) -> Callable[[Trajectory], float]:
    if key.startswith(COLUMN):
        return lambda trajectory: _column(trajectory, key.removeprefix(COLUMN))
    if is_own(key):
        function = own_function(key)
        # A copy, so that the function cannot change what is trained on.
        return lambda trajectory: function(trajectory.model_copy(deep=True))
    if measured is None:
        raise UserError(f"the key {key!r} is measured with a model; name one with --model")
    return lambda trajectory: finite_number(measured.get(trajectory.id), f"the key {key!r}")


def _column(trajectory: Trajectory, name: str) -> float:
    value: Any = trajectory.model_extra or {}
    for part in [name] if name in value else name.split("."):
        if not isinstance(value, dict) or part not in value:
            raise UserError(f"it has no column {name!r}")
        value = value[part]
    return finite_number(value, f"the column {name!r}")
