"""Where a failed conversation first went wrong. The verdict is the judge's; this only points a reader to the place."""

from typing import NamedTuple

from ...curriculum.domains.environment import Environment, has_simulator
from ...curriculum.trajectories.record import Trajectory
from ..rollouts.recorded import RecordedJudge
from ..rollouts.values import contains_value


class Blame(NamedTuple):
    wrong: int | None
    """The number of the model's first wrong call. None if it only left calls out."""
    missed: int | None
    """The number of the first reference call of that turn that the model never made."""


def blame(task: Trajectory, rollout: Trajectory, turn: int, failure: str | None) -> Blame:
    """Earlier turns passed, however they were solved, so only the failed turn is searched."""
    strays, missed = _not_in(rollout, task, turn), _not_in(task, rollout, turn)
    made, due = rollout.calls, task.calls
    if strays and has_simulator(task):
        # A look around is no mistake, if it changed nothing and did not stand in for a call that was due.
        changing, names_due = _changing_state(task, rollout), {due[number].name for number in missed}
        harmful = [number for number in strays if number in changing or made[number].name in names_due]
        strays = harmful or (strays if missed else [])
    if failure == "guessed_value":
        unseen = [check.finds for check in task.checks or () if check.finds is not None and check.call in missed]
        guesses = [
            number
            for number in _numbers(rollout, turn)
            if any(contains_value(made[number].arguments, value) for value in unseen)
        ]
        strays = guesses or strays
    return Blame(min(strays, default=None), min(missed, default=None))


def _numbers(trajectory: Trajectory, turn: int) -> range:
    counts = [sum(len(message.calls) for message in messages) for messages in trajectory.turns[: turn + 1]]
    return range(sum(counts[:turn]), sum(counts))


def _not_in(ours: Trajectory, theirs: Trajectory, turn: int) -> list[int]:
    """The numbers of our calls in that turn that have no match among theirs, in whatever order."""
    judge, calls = RecordedJudge(theirs), ours.calls
    judge.start_turn(theirs.turns[turn])
    return [number for number in _numbers(ours, turn) if judge.run([calls[number]]) is None]


def _changing_state(task: Trajectory, rollout: Trajectory) -> set[int]:
    environment, changing = Environment(task), set()
    for number, call in enumerate(rollout.calls):
        before = environment.copy()
        environment.call(call)
        if not environment.same_state(before):
            changing.add(number)
    return changing
