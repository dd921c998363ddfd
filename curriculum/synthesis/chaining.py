"""The calls of one turn, found by chaining back from each request to all that its arguments depend on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from random import Random
from typing import Any, NamedTuple

from ..domains.domain import Domain, Lookup, Question, Request, Step
from ..domains.environment import Environment
from ..domains.toolkit import decode_result
from ..errors import UserError
from ..load.literal import shows, spellings
from ..storage import Json
from ..trajectories.record import Check, Function
from ..trajectories.results import is_error
from .conversation import Conversation, DeadEnd, Made, Reference, Topic
from .menus import parameters_of, slots_of
from .references import recalled, stated
from .wording import Voice

LOOKUP_CHANCE = 0.7
"""Drawn afresh for each value, so that only a request's words tell how many calls it needs."""
MAX_REPEATS = 3
"""Of one prerequisite, as when a folder is several steps away."""

Slots = dict[str, Reference]


class Done(NamedTuple):
    """A request that was carried out."""

    domain: Domain
    request: Request
    slots: Slots
    made: Made


@dataclass
class Chain:
    now: Conversation
    start: Environment
    """As it was when the turn began: a user cannot name what this very turn makes."""
    rng: Random
    voice: Voice
    distance: float
    lookups_left: int
    forgets: bool = False
    """Whether to try one call before its prerequisite."""
    calls: list[Made] = field(default_factory=list)
    preface: list[str] = field(default_factory=list)
    """Sentences that give what is said only once."""
    named: list[Reference] = field(default_factory=list)
    """All that the request in hand speaks of."""
    _recalled_in: int | None = None
    """A request that refers back twice is a riddle."""

    def carry_out(self, domain: Domain, request: Request, given: Mapping[str, Reference] | None = None) -> Done:
        if any((domain.name, kind) in self.now.told for kind in request.gives):
            raise DeadEnd("it would replace a value that the model was told")
        self.named = []
        slots = self._fill(domain, request, dict(given or {}), ())
        if request.when and not self._holds(domain, request.when, self._values(domain, request, slots)):
            raise DeadEnd("its `when` did not hold")
        after = self._prepare(domain, request, slots)
        call, sources = self.call_for(domain, request, slots)
        if call.key in self.now.made:
            raise DeadEnd("it was asked for before")
        if isinstance(request, Question):
            made = self._ask(call, sources, after)
        else:
            before = self.now.environment.copy() if self.calls else self.start
            made = self._run(call, sources, after)
            if self.now.environment.same_state(before):
                raise DeadEnd("it changed nothing; a call that only reads is a Question")
        for kind, name in request.gives.items():
            result = decode_result(made.result)
            returned = isinstance(result, dict) and name in result
            if not returned and name not in slots:
                raise UserError(f"`gives` names {name!r}, which is no slot and no field of the result {made.result}")
            made_value = Reference(result[name], "", made.node) if returned else slots[name]
            self._remember(domain, kind, made_value)
        self.now.requests += 1
        return Done(domain, request, slots, made)

    def state_value(self, domain: Domain, kind: str) -> Reference:
        return stated(domain, kind, self.start.state_of(domain.name), self.rng, self.now.turn)

    def _remember(self, domain: Domain, kind: str, reference: Reference) -> None:
        if domain.kinds[kind].told:
            self.now.told[domain.name, kind] = reference
        elif domain.kinds[kind].noun:
            self.now.topics.append(Topic(self.now.turns, self.now.requests, kind, reference))

    def _fill(self, domain: Domain, step: Step, slots: Slots, within: tuple[str, ...]) -> Slots:
        """A value for each slot. `within` names the lookups that this one serves."""
        if domain.notice and (domain.name, "") not in self.now.told:
            self.now.told[domain.name, ""] = Reference(None, "", self.now.turn)
            self.preface.append(self.voice.say(domain.notice))
        kinds = slots_of(domain, step)
        for name, kind in kinds.items():
            if name not in slots:
                slots[name] = self._obtain(domain, kind, slots, (*within, step.tool))
                if not domain.kinds[kind].told:
                    self._check_reads_well(slots[name])
            self._remember(domain, kind, slots[name])
        return slots

    def _check_reads_well(self, reference: Reference) -> None:
        if any(reference.value == other.value for other in self.named):
            raise DeadEnd("one value came up twice")
        if reference.words.count("(") > 1:
            raise DeadEnd("brackets were nested")
        self.named.append(reference)

    def _obtain(self, domain: Domain, kind: str, beside: Slots, within: tuple[str, ...]) -> Reference:
        """A value that the user has told, refers back to, describes or states."""
        described = domain.kinds[kind]
        if described.told:
            if (domain.name, kind) not in self.now.told:
                told = self.now.told[domain.name, kind] = self.state_value(domain, kind)
                self.preface.append(self.voice.state_value(described.told, told.value))
            return self.now.told[domain.name, kind]
        may_recall = described.noun and self._recalled_in != self.now.requests and self.rng.random() < self.distance
        if may_recall and (reference := recalled(self.now, kind, described.noun or "", self.voice, self.rng)):
            self._recalled_in = self.now.requests
            return reference
        lookups = [
            (owner, lookup)
            for owner, lookup in self.now.menu.lookups.get(kind, ())
            if lookup.tool not in within and all(name in beside for name in lookup.shares)
        ]
        if lookups and self.lookups_left and self.rng.random() < LOOKUP_CHANCE:
            self.lookups_left -= 1
            return self.look_up(*self.rng.choice(lookups), beside, within)
        return self.state_value(domain, kind)

    def look_up(self, domain: Domain, lookup: Lookup, beside: Slots, within: tuple[str, ...]) -> Reference:
        slots = self._fill(domain, lookup, {name: beside[name] for name in lookup.shares}, within)
        call, sources = self.call_for(domain, lookup, slots)
        known = self.now.results
        if made := self.now.made.get(call.key):
            acts = any(step.tool == call.name and not isinstance(step, Question) for step in domain.requests)
            if acts or self.now.environment.call(call) != made.result:
                raise DeadEnd("an earlier result could be used, but is stale")
            which, value = self._pick(lookup, made.result)
        else:
            made = self._run(call, sources, self._prepare(domain, lookup, slots))
            which, value = self._pick(lookup, made.result)
            copied = shows(made.result, value)
            if shows(known + call.key, value if copied else decode_result(made.result)):
                raise DeadEnd("the value was already known")
            self.now.checks.append(Check(call=self.now.calls - 1, finds=value if copied else None))
        words = {name: reference.words for name, reference in slots.items()}
        return Reference(value, self.voice.say(lookup.phrases, **words, which=which), made.node)

    def _pick(self, lookup: Lookup, content: str) -> tuple[str, Any]:
        result, read = decode_result(content), lookup.read or lookup.gives
        try:
            if lookup.among:
                choices = list(lookup.among(result))
                which, value = self.rng.choice(choices)
                if sum(words == which for words, _ in choices) > 1:
                    raise DeadEnd("the words fit several")
            else:
                which, value = "", read(result) if callable(read) else result[read]
        except IndexError as error:
            raise DeadEnd("nothing was found") from error
        if not list(spellings(value)) or (isinstance(value, float) and round(value, 3) != value):
            raise DeadEnd("the value is empty, or could fairly be rounded")
        return which, value

    def _ask(self, call: Function, sources: dict[str, str | None], after: tuple[str, ...]) -> Made:
        """Only what the model cannot already know is a fair question."""
        result = self.now.environment.call(call)
        if is_error(result):
            raise DeadEnd(result)
        answer = decode_result(result)
        # A bare yes or no about the session could be told from any earlier call.
        is_known = self.now.has_shown(answer) if any(spellings(answer)) else self.now.calls and not call.arguments
        if is_known:
            raise DeadEnd("the answer was already known")
        if f"\n{result}\n" in f"\n{self.now.results}":
            raise DeadEnd("another call gave the same result")
        self.now.checks.append(Check(call=self.now.calls))
        self.calls.append(self.now.note(Made(f"call:{self.now.calls}", call, result, sources, after)))
        return self.calls[-1]

    def _prepare(self, domain: Domain, step: Step, slots: Slots) -> tuple[str, ...]:
        """Make the calls that must come first, and give their nodes."""
        values = self._values(domain, step, slots)
        nodes = []
        for first in self.now.menu.prerequisites(domain, step.tool):
            last = None
            for _ in range(MAX_REPEATS):
                if self._holds(domain, first.met, values):
                    break
                if self.forgets:
                    self._try_too_soon(domain, step, slots)
                shared = {name: slots[name] for name in slots_of(domain, first) if name in slots}
                own = self._fill(domain, first, shared, ())
                after = self._prepare(domain, first, own)
                last = self._run(*self.call_for(domain, first, own, values), after)
            else:
                raise DeadEnd(f"calling {first.tool} did not meet its own condition")
            nodes += [last.node] if last else []
        return tuple(nodes)

    def _holds(self, domain: Domain, condition: Callable[[Any, Json], object], values: dict[str, Any]) -> bool:
        try:
            return bool(condition(self.now.environment.state_of(domain.name), values))
        except LookupError as error:  # the value is gone, or could mean two things
            raise DeadEnd(repr(error)) from error

    def _try_too_soon(self, domain: Domain, step: Step, slots: Slots) -> None:
        self.forgets = False
        made = self.now.run(*self.call_for(domain, step, slots))
        if not is_error(made.result):
            raise DeadEnd("the mistake gave no error to recover from")
        del self.now.made[made.call.key]
        self.calls.append(made._replace(mistaken=True))
        self.now.tags.append("recovery")

    def _run(self, call: Function, sources: dict[str, str | None], after: tuple[str, ...]) -> Made:
        made = self.now.run(call, sources, after)
        if is_error(made.result):
            raise DeadEnd(made.result)
        self.calls.append(made)
        return made

    @staticmethod
    def _spread(domain: Domain, step: Step, slots: Slots) -> Slots:
        """The slots, with each dict that is not itself an argument opened up."""
        properties = parameters_of(domain, step.tool).get("properties", {})
        spread = {}
        for name, reference in slots.items():
            if name not in properties and isinstance(reference.value, dict):
                spread |= {key: reference._replace(value=value) for key, value in reference.value.items()}
            else:
                spread[name] = reference
        return spread

    def _values(self, domain: Domain, step: Step, slots: Slots) -> dict[str, Any]:
        return {name: reference.value for name, reference in self._spread(domain, step, slots).items()}

    def call_for(
        self, domain: Domain, step: Step, slots: Slots, served: dict[str, Any] | None = None
    ) -> tuple[Function, dict[str, str | None]]:
        """The call and its arguments' sources. `served` holds the slots of the call that a prerequisite is for."""
        references = self._spread(domain, step, slots)
        fixed = step.fixed
        if callable(fixed):
            values = (served or {}) | self._values(domain, step, slots)
            fixed = fixed(self.now.environment.state_of(domain.name), values)
            references |= {name: Reference(value, "", None) for name, value in fixed.items()}
        names = [name for name in parameters_of(domain, step.tool)["properties"] if name in references or name in fixed]
        arguments = {name: references[name].value if name in references else fixed[name] for name in names}
        sources = {name: references[name].source for name in names if name in references}
        return Function(name=step.tool, arguments=arguments), sources
