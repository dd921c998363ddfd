"""The hash that binds a stored load to the fields it was computed from."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

from pydantic_core import to_json

from ..trajectories.record import Load, Trajectory

_HASHED_FIELDS = ("messages", "tools", "domains", "initial_state", "dependencies", "load", "load_version")


def compute_load_hash(fields: Mapping[str, Any]) -> str:
    """`fields` is `vars(trajectory)` or the parsed row that was written for it. Both give the same hash."""
    serialized = to_json(list(map(fields.get, _HASHED_FIELDS)), exclude_none=True)
    return blake2b(serialized, digest_size=8).hexdigest()


def attach_load(trajectory: Trajectory, load: Load | None, load_version: str | None) -> Trajectory:
    """Return a copy with `load`, which must be the load of its current content, and a matching `load_hash`."""
    fields = {"load": load, "load_version": load_version}
    return trajectory.model_copy(update=fields | {"load_hash": compute_load_hash(vars(trajectory) | fields)})
