"""Checking a domain's description, so that a mistake in it is named and not silently generated around."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from random import Random

from ..domains.domain import Domain, Lookup, Prerequisite, Request, Step
from ..errors import UserError, explained, located, unknown
from ..trajectories.conformance import schema_problem
from .chaining import Chain
from .conversation import DeadEnd
from .dials import Dials
from .menus import menus_of, parameters_of, slots_of, tools_of
from .references import stated
from .search import Aim, Search
from .turns import reply, start_chain
from .wording import Voice, fields_of, options

TRIALS = 300
DRAWS = 50
SUCCESSES = 10
"""One would seldom reach a prerequisite."""


@cache
def check_domain(domain: Domain) -> None:
    with located(f"domain {domain.name}"):
        if not domain.requests:
            raise UserError("it has no requests")
        steps = (*domain.requests, *domain.lookups, *domain.prerequisites)
        served = [tool for first in domain.prerequisites for tool in first.before]
        for tool in [*(step.tool for step in steps), *served, *(tool for menu in domain.menus for tool in menu)]:
            if tool not in domain.toolkit.schemas:
                raise unknown("tool", tool, domain.toolkit.schemas)
        _check_state(domain)
        for kind in domain.kinds.values():
            _check_separators(kind.told)
        for step in steps:
            with located(f"{type(step).__name__} {step.tool}"):
                _check_slots(domain, step)
        for step in (*domain.requests, *domain.lookups):
            with located(f"{type(step).__name__} {step.tool}"):
                _check_values(domain, step)
                _try_out(domain, step)


def _check_state(domain: Domain) -> None:
    try:
        state, again = domain.new_state(Random(0)), domain.new_state(Random(0))
        stored = json.loads(json.dumps(state))
    except Exception as error:
        raise UserError(f"new_state must give a JSON object: {type(error).__name__}: {error}") from error
    if not isinstance(state, dict) or stored != state:
        raise UserError("new_state must give a JSON object, with strings for keys and lists for tuples")
    if state != again:
        raise UserError("new_state must draw only from the Random that it is given")


def _check_slots(domain: Domain, step: Step) -> None:
    try:
        slots, parameters = slots_of(domain, step), parameters_of(domain, step.tool)
        fields_of(getattr(step, "hints", None) or "")
    except (TypeError, ValueError) as error:
        raise UserError(f"phrases are one string, separated by ' | ', with fields in braces ({error})") from error
    for part in ("phrases", "hints", "reply"):
        _check_separators(getattr(step, part, None))
    given = step.gives if isinstance(step, Request) else [step.gives] if isinstance(step, Lookup) else ()
    # These two pass between domains, so one that only gives them need not describe them.
    for kind in [*slots.values(), *(kind for kind in given if kind not in ("text", "number"))]:
        if kind not in domain.kinds:
            raise unknown("kind", kind, domain.kinds)
    is_open = callable(step.fixed) or not slots.keys() <= parameters["properties"].keys()
    for name in () if is_open else parameters.get("required", ()):
        if name not in slots and name not in step.fixed:  # pyright: ignore[reportOperatorIssue]
            raise UserError(f"the argument {name!r} needs a Kind and a place in the phrases, or an entry in `fixed`")
    said = {name for name, kind in slots.items() if not domain.kinds[kind].told}
    if isinstance(step, Prerequisite):
        for later in (later for later in (*domain.requests, *domain.lookups) if later.tool in step.before):
            if missing := said - slots_of(domain, later).keys():
                raise UserError(f"nobody would say {min(missing)!r}: it is not a slot of {later.tool}, nor a told kind")
    elif isinstance(step, Lookup):
        _check_phrases(step.phrases, said - set(step.shares), {"which"} if step.among else set())
    elif isinstance(step, Request):
        _check_phrases(f"{step.phrases} | {step.hints}" if step.hints else step.phrases, said, set())


def _check_separators(phrases: object) -> None:
    if isinstance(phrases, str) and (joined := [phrase for phrase in options(phrases) if "|" in phrase]):
        raise UserError(f"phrases are separated by ' | ', with a space on each side, unlike {joined[0]!r}")


def _check_phrases(phrases: str, needed: set[str], allowed: set[str]) -> None:
    for phrase in options(phrases):
        if strangers := fields_of(phrase) - needed - allowed:
            raise UserError(f"{{{min(strangers)}}} in {phrase!r} is no argument with a Kind, and is not in `takes`")
        if not phrase or not needed <= fields_of(phrase):
            wanted = ", ".join(f"{{{name}}}" for name in sorted(needed)) or "some words"
            raise UserError(
                f"the phrase {phrase!r} must hold {wanted}, as the others do; for an optional argument, write a "
                "second Request"
            )


def _check_values(domain: Domain, step: Step) -> None:
    """The generator would draw again, and the value would be missing from the data without a word."""
    parameters, rng = parameters_of(domain, step.tool) | {"required": []}, Random(0)
    slots = {name: kind for name, kind in slots_of(domain, step).items() if name in parameters["properties"]}
    for _ in range(DRAWS):
        state = domain.toolkit.start(domain.new_state(rng)).state
        for name, kind in slots.items():
            with _users_code(f"the Kind {kind}"), suppress(DeadEnd):
                value = stated(domain, kind, state, rng, "turn:0").value
                if problem := schema_problem({name: value}, parameters):
                    raise UserError(f"it gives a value that the tool refuses ({problem})")


@contextmanager
def _users_code(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise UserError(f"{what}: {explained(error)}") from error


def _try_out(domain: Domain, step: Request | Lookup) -> None:
    menus = [menu for menu in menus_of((domain,))[0] if step.tool in menu.names]
    if not menus:
        raise UserError("the tool is on no menu")
    search = Search(Aim(), Dials(), rng := Random(0))
    voice, style = Voice("train", rng), search.dials.style(rng)
    cause: Exception | None = None
    successes = 0
    for trial in range(TRIALS):
        try:
            conversation = search.fresh("trial", menus[0], tools_of(menus[0], 0, "train"))
            if trial % 2:  # some things can only be asked for after others
                with suppress(Exception):  # a mistake in one of those is reported in its own turn
                    conversation = next(search.growth(conversation), conversation)
            _perform(start_chain(conversation, rng, voice, style, 0), domain, step)
            if (successes := successes + 1) == SUCCESSES:
                break
        except DeadEnd as error:
            cause = error
        except Exception as error:
            raise UserError(explained(error)) from error
    if not successes:
        raise UserError(f"it never worked in {TRIALS} tries; the last time, {cause}")


def _perform(chain: Chain, domain: Domain, step: Request | Lookup) -> None:
    if isinstance(step, Request):
        done = chain.carry_out(domain, step)
        with _users_code(f"its reply, over the arguments and the result {done.made.result}"):
            reply(done, chain.rng)
    else:
        beside = {name: chain.state_value(domain, slots_of(domain, step)[name]) for name in step.shares}
        chain.look_up(domain, step, beside, ())
    again = chain.start.copy()
    for made in chain.calls:
        if again.call(made.call) != made.result:
            raise UserError(f"{made.call.name} gives another result each time; it may not depend on time or chance")
    if not again.same_state(chain.now.environment):
        raise UserError("it leaves another state each time; a tool may not depend on time or chance")
