"""A conversation so far: what was said and done, and what each side knows."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ..domains.environment import Environment
from ..load.literal import shows
from ..load.load_hash import attach_load
from ..load.meter import LoadMeter
from ..load.version import LOAD_VERSION
from ..trajectories.record import Check, Dependency, Function, Message, Trajectory
from .menus import Menu


class DeadEnd(Exception):
    """The turn that was drawn cannot be carried out, repeats earlier work, or could be read in two ways."""


class Reference(NamedTuple):
    value: Any
    words: str
    """How the user's request says it."""
    source: str | None
    """The node that gave it. None for what the model has to choose itself, such as the next folder."""


class Topic(NamedTuple):
    """A value that a request was about, and that a later one can refer back to."""

    turn: int
    request: int
    kind: str
    reference: Reference


class Made(NamedTuple):
    """A call that was made."""

    node: str
    call: Function
    result: str
    sources: dict[str, str | None]
    """For each argument that was not implied by the wording, the node that gave it."""
    after: tuple[str, ...] = ()
    """The calls that were made as its prerequisites."""
    mistaken: bool = False
    """Made too soon, to show recovery. It is context, and is not trained on."""


class Conversation:
    def __init__(self, menu: Menu, task: Trajectory) -> None:
        """`task` gives the id, tools and initial state. Its messages are not read."""
        self.menu = menu
        self.environment = Environment(task)
        self.meter = LoadMeter(task)
        self.turns = self.requests = self.calls = 0
        self.closed = False
        self.messages: list[Message] = []
        self.labels: list[Dependency] = []
        self.checks: list[Check] = []
        self.topics: list[Topic] = []
        self.told: dict[tuple[str, str], Reference] = {}
        """What the user gives only once, by domain and kind."""
        self.made: dict[str, Made] = {}
        self.results = ""
        """All results so far, as one text."""
        self.tags: list[str] = []
        self._task = task
        self._requests_text = ""
        self._texts: list[tuple[str, str]] = []

    def copy(self) -> "Conversation":
        twin = object.__new__(Conversation)
        own = (list, dict, Environment)
        vars(twin).update(
            {name: value.copy() if isinstance(value, own) else value for name, value in vars(self).items()}
        )
        return twin

    @property
    def turn(self) -> str:
        """The node of the next user turn."""
        return f"turn:{self.turns}"

    @property
    def kinds_raised(self) -> set[str]:
        return {topic.kind for topic in self.topics}

    def has_shown(self, value: Any) -> bool:
        """Whether the user or a tool has given all of it."""
        return shows(self.results + self._requests_text, value)

    def depends_on(self, start: "Conversation") -> bool:
        """Whether a call made since takes a value from that earlier part of this conversation."""
        earlier = {node for node, _ in start._texts}
        return any(label.source in earlier for label in self.labels[len(start.labels) :])

    def run(self, call: Function, sources: dict[str, str | None], after: tuple[str, ...] = ()) -> Made:
        return self.note(Made(f"call:{self.calls}", call, self.environment.call(call), sources, after))

    def note(self, made: Made) -> Made:
        self.calls += 1
        self.made[made.call.key] = made
        self.results += f"{made.result}\n"
        return made

    def add_turn(self, request: str, steps: Iterable[list[Made]], reply: str) -> None:
        """Write down a user turn whose calls have been run. Each step's calls are made in parallel."""
        messages, labels = [Message(role="user", content=request)], []
        self._texts.append((self.turn, request))
        for step in steps:
            messages.append(Message.calling(*(made.call for made in step)))
            messages[-1].weight = 0 if step[0].mistaken else None
            labels += [label for made in step for label in self._labels(made)]
            messages += [Message.answering(made.call, made.result) for made in step]
            self._texts += [(made.node, made.result) for made in step]
        self._append([*messages, Message(role="assistant", content=reply)], labels)
        self.turns += 1

    def adopt(self, messages: list[Message], labels: list[Dependency], texts: list[tuple[str, str]]) -> None:
        """Take over the messages of an existing task, whose calls have been run."""
        self._append(messages, labels)
        self._texts += texts
        self.turns += sum(message.role == "user" for message in messages)

    def _append(self, messages: list[Message], labels: list[Dependency]) -> None:
        self.meter = self.meter.copy()  # only now, since most drafts come to nothing
        self.meter.add(messages, labels)
        self.messages += messages
        self._requests_text += "".join(f"{message.content}\n" for message in messages if message.role == "user")
        self.labels += labels

    def _labels(self, made: Made) -> list[Dependency]:
        labels = [Dependency(source=source, target=made.node, kind="execution") for source in made.after]
        for argument, origin in made.sources.items():
            if source := self._latest_showing(made.call.arguments[argument], origin):
                labels.append(Dependency(source=source, target=made.node, kind="data", argument=argument))
        return labels

    def _latest_showing(self, value: Any, origin: str | None) -> str | None:
        """A value's source is its latest occurrence. A short one that turns up again is taken for a coincidence."""
        if isinstance(value, dict | list | bool) or len(str(value)) < 3:
            return origin
        return next((node for node, text in reversed(self._texts) if node == origin or shows(text, value)), origin)

    def simulate(self) -> None:
        self.labels += self.meter.simulate()

    def trajectory(self) -> Trajectory:
        fields = {"messages": self.messages, "dependencies": self.labels, "checks": self.checks}
        task = self._task.model_copy(update=fields | {"tags": sorted(set(self.tags))})
        return attach_load(task, self.meter.load, LOAD_VERSION)
