"""Growing a conversation, a turn at a time, until it has the load and size that were asked for."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from random import Random
from typing import Literal

from ..domains.domain import Domain
from ..domains.environment import Environment
from ..load.version import OMEGA
from ..storage import Json, digest
from ..trajectories.record import Message, Trajectory
from .conversation import Conversation, DeadEnd
from .dials import Dials, Style
from .menus import Menu
from .turns import MAX_CALLS_A_TURN, plain_turn, start_chain
from .twists import twisted_turn
from .wording import Split, Voice

MAX_TURNS = 14
TRIES = 30
"""Turns drawn in a row without progress before starting again."""
RESTARTS = 400
USUAL_EXTRANEOUS = 0.3
"""About what a plain turn adds."""

_SPLITS: tuple[Split, ...] = ("test", "dev", *["train"] * 10)  # pyright: ignore[reportAssignmentType]


def split_of(content: object) -> Split:
    """A hash gives each initial state and each opening request to one split, for good."""
    return _SPLITS[int(digest(content), 16) % len(_SPLITS)]


@dataclass(frozen=True)
class Aim:
    lowest: float = 0
    highest: float = math.inf
    part: Literal["total", "intrinsic"] = "total"
    turns: int | None = None


@dataclass(frozen=True)
class Search:
    """How one trajectory is to be made."""

    aim: Aim
    dials: Dials
    rng: Random
    split: Split = "train"
    wording: Split | None = None
    """Whose phrases to use, if not the split's own."""
    inserting: bool = False
    """Whether each further turn must take a value from those before it."""
    restarts: int = RESTARTS

    def run(self, start: Callable[[], Conversation]) -> Iterator[Trajectory]:
        """Trajectories that meet the aim and replay, until the restarts run out."""
        for _ in range(self.restarts):
            for conversation in self.growth(start()):
                if self._is_finished(conversation):
                    if replays(trajectory := conversation.trajectory()):
                        yield trajectory
                    break

    def growth(self, conversation: Conversation) -> Iterator[Conversation]:
        """The conversation after each turn that stays within the aim."""
        style = self.dials.style(self.rng)
        style = style._replace(distance=1) if self.inserting else style
        voice = Voice(self.wording or self.split, self.rng)
        failures, last_turn = 0, conversation.turns + (self.aim.turns or MAX_TURNS)
        while failures < TRIES and conversation.turns < last_turn and not conversation.closed:
            failures += 1
            with suppress(DeadEnd):
                conversation = self._longer(conversation, style, voice)
                failures = 0
                yield conversation

    def _load(self, conversation: Conversation) -> float:
        return getattr(conversation.meter.load, self.aim.part)

    def _is_finished(self, conversation: Conversation) -> bool:
        sized = self.dials.calls in (None, conversation.calls) and self.aim.turns in (None, conversation.turns)
        # A conversation that ends on a refusal would never show the work going on after one.
        return sized and conversation.messages[-2].role == "tool" and self._load(conversation) >= self.aim.lowest

    def _longer(self, conversation: Conversation, style: Style, voice: Voice) -> Conversation:
        rng, reached = self.rng, self._load(conversation)
        turns_left = self.aim.turns - conversation.turns if self.aim.turns else 1
        room = (self.aim.highest - reached) / turns_left * (1.5 if turns_left > 1 else 1)
        # A turn of n calls weighs at least n * (n + 1) / 2, so longer ones would only be thrown away.
        weight = min(99, max(1, room - OMEGA * USUAL_EXTRANEOUS * (self.aim.part == "total")))
        most = min(MAX_CALLS_A_TURN, (math.isqrt(int(8 * weight) + 1) - 1) // 2)
        most = min(most, self.dials.calls - conversation.calls) if self.dials.calls else most
        if most < 1 or room < 1:
            raise DeadEnd("there is no room for another call")
        count = min(most, rng.choice((1, 1, 1, 2, 2, 3)[: 2 * style.requests] if style.requests > 1 else (1,)))
        lookups = most - count if count == 1 else rng.randint(0, most - count)
        chain = start_chain(conversation, rng, voice, style, lookups)
        if rng.random() < style.twists:
            twisted_turn(chain, style)
        else:
            plain_turn(chain, style, count, most)
        longer = chain.now
        is_linked = longer.depends_on(conversation)
        if self.inserting and not is_linked:
            raise DeadEnd("the turn has no edge to the earlier ones")
        if not conversation.turns and not self._may_open(longer.messages[0].content):
            raise DeadEnd("the opening belongs to another split")
        if longer.calls > (self.dials.calls or longer.calls) or self._load(longer) > self.aim.highest:
            raise DeadEnd("too much")
        longer.simulate()
        gain = self._load(longer) - reached
        if gain > room or (self.aim.turns and gain < (self.aim.lowest - reached) / turns_left / 3):
            raise DeadEnd("too much or too little")
        is_last = longer.closed or longer.turns == self.aim.turns or longer.calls == self.dials.calls
        if is_last and not self._is_finished(longer):
            raise DeadEnd("it ends too soon")
        longer.tags += ["inserted"] if is_linked else []
        return longer

    def _may_open(self, request: str) -> bool:
        """A split's own phrases already set it apart. Those that it shares with training are divided by hash."""
        return split_of(request) == self.split or (self.split != "train" and self.wording is None)

    def fresh(self, id: str, menu: Menu, tools: list[Json]) -> Conversation:
        state = {domain.name: self._new_state(domain) for domain in menu.domains}
        task = Trajectory(id=id, messages=[Message(role="user")], domains=list(state), initial_state=state)
        return Conversation(menu, task.model_copy(update={"tools": tools}))

    def _new_state(self, domain: Domain) -> Json:
        """One of this split's states. A domain whose state hardly varies has to share it."""
        state: Json = {}
        for _ in range(400):
            previous, state = state, domain.new_state(self.rng)
            if state == previous or split_of(state) == self.split:
                break
        return state


def replays(trajectory: Trajectory) -> bool:
    """Whether the calls give the recorded results from a fresh initial state."""
    environment = Environment(trajectory)
    recorded = [message.content for message in trajectory.messages if message.role == "tool"]
    return [environment.call(call) for call in trajectory.calls] == recorded
