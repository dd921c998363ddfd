"""What a domain tells the generator: its kinds of value, how tools lead from one to another, and its wording.

Phrases are format strings over a call's slots, separated by ` | `. Of three or more, the first is kept for the test
suites and the second for their dev twins, and training data gets the rest.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from random import Random
from typing import Any, NamedTuple, Protocol

from ..storage import Json

Sampler = Callable[[Any, Random], Any]


class Simulator(Protocol):
    state: Any
    """All that a call can change."""

    def offers(self, tool: str) -> bool: ...

    def call(self, tool: str, arguments: Json) -> str: ...

    def judged_state(self) -> object: ...


class Tools(Protocol):
    @property
    def schemas(self) -> Mapping[str, Json]: ...

    def start(self, state: Json) -> Simulator: ...


class Said(NamedTuple):
    """A sampled value with its own words, such as 2027-03-05 and "March 5, 2027"."""

    value: Any
    words: str


@dataclass(frozen=True)
class Kind:
    """A kind of value. By default an argument takes the kind that has its name."""

    sample: Sampler
    """Draws one that a user could state, given the state when the turn begins."""
    stated: str = "{0}"
    noun: str | None = None
    """Lets users refer back to one ("that order") and mention others."""
    told: str | None = None
    """Phrases for a value that users give once, in a sentence of its own, such as a password."""
    implied: Callable[[Any, Random], Said] | None = None
    """For reliability suites: draws one with words from which it has to be worked out, such as "tomorrow"."""

    def __post_init__(self) -> None:
        if not callable(self.sample):
            raise TypeError("a Kind takes a function of the state and rng; for fixed values, use one_of(...)")


@dataclass(frozen=True, eq=False)
class Step:
    tool: str
    _: KW_ONLY
    takes: Mapping[str, str] = field(default_factory=dict)
    """Slots and their kinds, beyond the arguments in the phrases that are named after theirs.

    A slot that is not an argument is spread into arguments if its value is a dict, and is otherwise only said.
    """
    fixed: Json | Callable[[Any, Json], Json] = field(default_factory=dict)
    """Arguments that the wording implies, or a function of the state and the slots' values that gives them."""


@dataclass(frozen=True, eq=False)
class Lookup(Step):
    """A call whose result gives a value that the user only described."""

    gives: str
    phrases: str
    read: str | Callable[[Any], Any] | None = None
    """The result's field that holds the value, if it is not named after the kind, or a function of the result."""
    among: Callable[[Any], Iterable[tuple[str, Any]]] | None = None
    """If the result lists several: each one's words, for `{which}`, and its value."""
    shares: Sequence[str] = ()
    """Slots that it takes over, unsaid, from the call that needs it: "at its current price"."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "shares", _names(self.shares))


@dataclass(frozen=True, eq=False)
class Request(Step):
    """A call that a user asks for, to change something."""

    phrases: str
    """A phrase in lower case is an order, which is framed in various ways. Any other is used as it stands."""
    reply: str | Callable[[Any], str]
    """Phrases over the arguments and the result's fields, or a function of the result."""
    hints: str | None = None
    """Phrases that leave the action unnamed, but allow only this one."""
    gives: Mapping[str, str] = field(default_factory=dict)
    """Kinds of value that it makes, and their fields in the result, so that later requests can refer to them."""
    when: Callable[[Any, Json], object] | None = None
    """Whether it makes sense, given the state and its slots, where the simulator would allow what does not."""
    final: bool = False
    """It ends the conversation, as logging out does."""

    def __post_init__(self) -> None:
        if not isinstance(self.gives, Mapping):
            object.__setattr__(self, "gives", {kind: kind for kind in _names(self.gives)})


class Question(Request):
    """A call that a user asks for, to learn its result."""


@dataclass(frozen=True, eq=False)
class Prerequisite(Step):
    """A call that others need first, and that users never mention. It takes over their slots of the same name."""

    before: Sequence[str]
    met: Callable[[Any, Json], object]
    """Whether it is not needed, given the state and the later call's slots."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "before", _names(self.before))


@dataclass(frozen=True, eq=False)
class Domain:
    name: str
    toolkit: Tools
    new_state: Callable[[Random], Json]
    kinds: Mapping[str, Kind]
    requests: Sequence[Request]
    lookups: Sequence[Lookup] = ()
    prerequisites: Sequence[Prerequisite] = ()
    menus: Sequence[Sequence[str]] = ()
    """Sets of tools to offer. By default, all of them."""
    notice: str | None = None
    """Phrases for what users say once, when the domain is first needed."""
    beyond: str | None = None
    """For reliability suites: phrases, over kinds, for requests on the domain's subject that no call helps with."""


def _names(given: str | Sequence[str]) -> Sequence[str]:
    return [given] if isinstance(given, str) else given


def key_of(table: str) -> Sampler:
    return lambda state, rng: rng.choice(list(state[table]))


def field_of(table: str, name: str) -> Sampler:
    return lambda state, rng: rng.choice(list(state[table].values()))[name]


def one_of(*values: Any) -> Sampler:
    return lambda _, rng: rng.choice(values)


def between(lowest: int, highest: int, step: int = 1) -> Sampler:
    if not all(isinstance(number, int) for number in (lowest, highest, step)):
        raise TypeError("between draws whole numbers; for fractions, write a function such as rng.uniform")
    return lambda _, rng: rng.randrange(lowest, highest + 1, step)


def listed(listing: str, by: str, value: str) -> Callable[[Any], list[tuple[str, Any]]]:
    """For `Lookup.among`: the rows under a result's field `listing`, told apart `by` one of their own."""
    return lambda result: [(row[by], row[value]) for row in result[listing]]


def id_maker(rng: Random) -> Callable[[str], str]:
    """Distinct ids such as `R48`, up to 90 for each letter. They are short, since digits are a token each."""
    taken: dict[str, set[int]] = defaultdict(set)

    def draws(letter: str) -> Iterator[int]:
        while len(taken[letter]) < 90:
            yield 10 + int(90 * rng.random())

    def new_id(letter: str) -> str:
        number = next(number for number in draws(letter) if number not in taken[letter])
        taken[letter].add(number)
        return f"{letter}{number}"

    return new_id


def spoken(value: Any, joiner: str = "and") -> str:
    """A JSON value as people say it: `a, b and c`."""
    if isinstance(value, dict):
        return ", ".join(f"{name} {spoken(item)}" for name, item in value.items())
    if isinstance(value, list | tuple):
        items = [spoken(item) for item in value] or ["none"]
        return f"{', '.join(items[:-1])} {joiner} {items[-1]}" if len(items) > 1 else items[0]
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else str(value)
