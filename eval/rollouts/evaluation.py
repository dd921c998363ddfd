"""Playing a suite with a policy, and storing what happened."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from ...curriculum.errors import UserError
from ...curriculum.progress import log, progress
from ...curriculum.storage import Json
from ...curriculum.trajectories.files import write_trajectories
from ...curriculum.trajectories.labels import get_source, get_wording
from ...curriculum.trajectories.record import Trajectory
from ..layout import OUTCOMES_FILE, ROLLOUTS_FILE
from ..profiles.outcomes import Outcome, Rescued, write_outcomes
from ..profiles.spending import Prices, Spent
from .episode import CHECKER_VERSION, Episode
from .remedies import NO_REMEDIES, Remedies
from .replay import ReplayPolicy
from .strict import StrictJudge
from .suite import Suite

MAX_NEW_TOKENS = 1024


class Policy(Protocol):
    def play(self, episodes: Sequence[Episode]) -> Iterator[Episode]:
        """Advance every episode, and yield each when done with it. One left undecided is unscored."""
        ...


class Provenance(NamedTuple):
    """What produced an evaluation. Each outcome stores it."""

    model_hash: str | None = None
    settings: Json | None = None
    """All that can change a verdict, apart from the model, the suite and the remedies."""
    trained_on: Mapping[str, bool] = {}
    """By task id, whether the task overlaps the model's training data. A task is absent if that is unknown."""

    def get_outcome_fields(self, task_id: str) -> Json:
        return {"model_hash": self.model_hash, "settings": self.settings, "trained_on": self.trained_on.get(task_id)}


UNKNOWN_PROVENANCE = Provenance()


def get_local_settings(max_new_tokens: int, dtype: object, quantization: str | None) -> Json:
    """Return `Provenance.settings` for a local model. `dtype` is the torch dtype that `precision` resolved to."""
    precision = str(dtype).removeprefix("torch.")
    return {"max_new_tokens": max_new_tokens, "precision": precision, "quantization": quantization}


@dataclass(frozen=True)
class Evaluation:
    outcomes: list[Outcome]
    rollouts: list[Trajectory]
    rescued: list[Trajectory] = field(default_factory=list)
    """The conversations that went on with repair or retries."""

    def save(self, folder: str | Path) -> None:
        write_trajectories(Path(folder) / ROLLOUTS_FILE, self.rollouts)
        if self.rescued:
            write_trajectories(Path(folder) / "rescued.jsonl", self.rescued)
        # Last, since it marks the evaluation as finished.
        write_outcomes(Path(folder) / OUTCOMES_FILE, self.outcomes)


def evaluate(
    policy: Policy,
    suite: Suite,
    remedies: Remedies = NO_REMEDIES,
    prices: Prices | None = None,
    provenance: Provenance = UNKNOWN_PROVENANCE,
) -> Evaluation:
    """Tasks are first played without repair and retries. Those with an invalid reply then go on from it with them."""
    check_remedies(remedies, getattr(policy, "sends_tool_choice", False), isinstance(policy, ReplayPolicy))
    episodes = [Episode(task, suite.limits, remedies) for task in suite.tasks]
    _play(policy, episodes, f"Evaluating on {suite.name}")
    decided = [episode for episode in episodes if episode.success is not None]
    forks = {episode: fork for episode in decided if (fork := episode.second_chance())}
    if undecided := [fork for fork in forks.values() if fork.success is None]:
        _play(policy, undecided, "Going on with repair and retries")
    outcomes = []
    for episode in episodes:
        rescued = _rescued(forks[episode], prices) if episode in forks else None
        more = {"remedies": remedies.names or None, "rescued": rescued, "usage": Spent.on(episode.requests, prices)}
        outcomes.append(_outcome(episode, suite, more | provenance.get_outcome_fields(episode.task.id)))
    return Evaluation(outcomes, [episode.rollout() for episode in decided], [one.rollout() for one in forks.values()])


def check_remedies(remedies: Remedies, sends_tool_choice: bool = False, is_recording: bool = False) -> None:
    """A policy that passes on `Episode.tool_choice` says so, with `sends_tool_choice = True`."""
    if remedies.names and is_recording:
        raise UserError(
            f"the remedy {remedies.names[0]} needs a model: a recording cannot show what one would have done with it"
        )
    if remedies.tool_choice and not sends_tool_choice:
        raise UserError("tool_choice is enforced by a server, so it needs a served model (--base-url)")


def _play(policy: Policy, episodes: Sequence[Episode], title: str) -> None:
    passed = 0
    with progress(title, len(episodes)) as advance:
        for episode in policy.play(episodes):
            passed += bool(episode.success)
            advance(f"{passed} passed")
    if unscored := sum(episode.success is None for episode in episodes):
        log.warning("%d of %d tasks were not played and are unscored.", unscored, len(episodes))


def _outcome(episode: Episode, suite: Suite, more: Json) -> Outcome:
    task = episode.task
    if task.load is None:
        raise UserError(f"task {task.id} has not been scored")
    reference_nll, reference_tokens = episode.reference_loss or (None, None)
    return Outcome(
        id=task.id,
        success=episode.success,
        load=task.load,
        calls=len(task.calls),
        source=get_source(task) or suite.name,
        domains=task.domains,
        wording=get_wording(task),
        judge=episode.judge.name,
        failure=episode.failure,
        failure_turn=episode.turn if episode.failure else None,
        reference_nll=reference_nll,
        reference_tokens=reference_tokens,
        load_version=task.load_version,
        suite=suite.name,
        suite_hash=suite.hash,
        checker_version=CHECKER_VERSION,
        **more,
        **_reliability(episode),
    )


def _reliability(episode: Episode) -> Json:
    if not isinstance(episode.judge, StrictJudge):
        return {}
    labels = {name: (episode.task.model_extra or {}).get(name) for name in ("dimension", "variant", "language")}
    return labels | {"flaws": sorted(episode.judge.flaws)}


def _rescued(fork: Episode, prices: Prices | None) -> Rescued:
    usage = Spent.on(fork.requests, prices)
    return Rescued(success=fork.success, failure=fork.failure, repairs=fork.repairs, retries=fork.retries, usage=usage)
