"""Intrinsic, extraneous and total load."""

from collections.abc import Callable, Iterator

from ..errors import UserError, located
from ..progress import log
from ..trajectories.files import read_located
from ..trajectories.intake import PLAIN, Reading
from ..trajectories.readers.sources import Source
from ..trajectories.record import Load, Trajectory
from .judgement import VERSION_PREFIX, stored_judgement
from .load_hash import attach_load, compute_load_hash
from .meter import LoadMeter
from .version import LOAD_VERSION


def measure(trajectory: Trajectory) -> tuple[Trajectory, LoadMeter]:
    """A copy of the trajectory with its `load`, and the meter that gave it."""
    for at, message in enumerate(trajectory.messages):
        if message.role == "assistant" and "<tool_call>" in message.content and not message.reply_error:
            raise UserError(f"messages.{at} has a call written as <tool_call> text; give it under 'tool_calls'")
    meter = LoadMeter.of(trajectory)
    return attach_load(trajectory, meter.load, LOAD_VERSION), meter


def score(trajectory: Trajectory) -> Trajectory:
    """A copy of the trajectory with its `load`."""
    return measure(trajectory)[0]


def _score_as_judged(trajectory: Trajectory) -> Trajectory:
    judgement = stored_judgement(trajectory)
    return judgement.applied(score(trajectory), str(trajectory.load_version)) if judgement else score(trajectory)


def has_valid_load(trajectory: Trajectory) -> bool:
    """Return whether the stored load can be used without scoring.

    A load that toolload computed needs a matching `load_hash`. One that the user supplied has neither that nor
    a `load_version` of toolload's, and is used as given.
    """
    if trajectory.load is None:
        return False
    if trajectory.load_hash is not None:
        return trajectory.load_hash == compute_load_hash(vars(trajectory))
    version = trajectory.load_version or ""
    return version != LOAD_VERSION and not version.startswith(VERSION_PREFIX)


def refresh_load(trajectory: Trajectory) -> Trajectory:
    """Return the trajectory, or a rescored copy if its load is missing or stale. A judge's scores are retained."""
    if has_valid_load(trajectory):
        return trajectory
    with located(f"record {trajectory.id}"):
        return _score_as_judged(trajectory)


def create_load_refresher() -> Callable[[Trajectory], Trajectory]:
    """Return a function that rescores a record unless its load is valid, and warns at the first stale load."""
    has_warned = False

    def score_if_invalid(trajectory: Trajectory) -> Trajectory:
        nonlocal has_warned
        if has_valid_load(trajectory):
            return trajectory
        if trajectory.load and not has_warned:
            has_warned = True
            log.warning(
                "Rescoring each record whose load_hash is missing or does not match its content, starting with %r. "
                "`toolload score`, with --judge for judged data, stores the new loads.",
                trajectory.id,
            )
        return _score_as_judged(trajectory)

    return score_if_invalid


def score_files(*sources: Source, reading: Reading = PLAIN, rescore: bool = True) -> Iterator[Trajectory]:
    """Without `rescore`, a valid stored load is kept. A judge's scores always are."""
    then = _score_as_judged if rescore else create_load_refresher()
    return (trajectory for _, trajectory in read_located(*sources, reading=reading, then=then))


def load_of(trajectory: Trajectory) -> Load:
    """The stored load if it is valid, and otherwise a fresh one."""
    load = refresh_load(trajectory).load if trajectory.load else None
    return load or LoadMeter.of(trajectory).load
