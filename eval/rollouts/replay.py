"""The policy that plays back recorded trajectories. Their calls are run again; their recorded results are ignored."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ...curriculum.errors import UserError
from ...curriculum.progress import log
from ...curriculum.storage import digest
from ...curriculum.trajectories.files import read_located
from ...curriculum.trajectories.record import Message, Trajectory
from .episode import Episode
from .suite import Limits


class ReplayPolicy:
    def __init__(self, recorded: Iterable[Trajectory]) -> None:
        self._recorded = {trajectory.id: trajectory for trajectory in recorded}

    @classmethod
    def from_file(cls, path: str | Path) -> "ReplayPolicy":
        return cls(trajectory for _, trajectory in read_located(path, rename_repeats=False, keep_malformed=True))

    def compute_hash(self) -> str:
        """Return the content hash of the records, whatever their order and file format."""
        return digest(sorted(digest(trajectory.to_json()) for trajectory in self._recorded.values()))

    def play(self, episodes: Sequence[Episode]) -> Iterator[Episode]:
        """Tasks with no recording stay undecided."""
        strangers = self._recorded.keys() - {episode.task.id for episode in episodes}
        if len(strangers) == len(self._recorded):
            raise UserError(f"no recorded id matches the suite's, which look like {episodes[0].task.id!r}")
        if strangers:
            log.warning("%d recorded ids are not in the suite, such as %r.", len(strangers), min(strangers))
        overlong: list[Episode] = []
        for episode in episodes:
            if recording := self._recorded.get(episode.task.id):
                _play_back(recording, episode)
                if len(recording.turns) > len(episode.task.turns):
                    overlong.append(episode)
            yield episode
        if overlong:
            log.warning(
                "%d recordings, such as %r, have more user turns than their tasks. Turns after a task's last are "
                "ignored; %d recordings with a different request before that are unscored.",
                len(overlong),
                overlong[0].task.id,
                sum(episode.success is None for episode in overlong),
            )


def passes(recording: Trajectory, task: Trajectory) -> bool:
    episode = Episode(task, Limits(steps=len(recording.calls)))
    _play_back(recording, episode)
    return bool(episode.success)


def _play_back(recording: Trajectory, episode: Episode) -> None:
    turns, task = recording.turns, episode.task
    requests = task.requests
    if not turns:
        raise UserError(f"record {task.id} has no user turn, but the task has {len(requests)}")
    if recording.initial_state and any(
        recording.initial_state.get(domain, state) != state for domain, state in (task.initial_state or {}).items()
    ):
        raise UserError(f"record {task.id} starts from another initial_state than the suite's task")
    for number, (turn, request) in enumerate(zip(turns, requests, strict=False)):
        if len(turns) > len(requests) and turn[0].content.split() != request.split():
            return  # an inserted turn would misalign all later ones, so the task stays undecided
        replies = [message for message in turn if message.role == "assistant"]
        # A malformed reply ends its turn, as it does when a model is played.
        replies = replies[: next((at + 1 for at, reply in enumerate(replies) if reply.reply_error), None)]
        closing = replies[-1] if replies and not replies[-1].calls else Message(role="assistant")
        for reply in [*(reply for reply in replies if reply.calls), closing]:
            if episode.turn == number:  # against recorded calls, a turn can end without a closing reply
                episode.advance(reply)
            if episode.success is not None:
                return
    episode.fail("incomplete")
