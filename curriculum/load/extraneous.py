"""Ambiguity and distraction of a user turn, from deterministic features."""

import math

from .menu import Menu
from .nodes import Call, Turn
from .prose import canonical
from .topics import topic


def ambiguity(turn: Turn, calls: list[Call], menu: Menu) -> float:
    """The share of the request's readings that are wrong, if each choice that it leaves open doubles them."""
    return 1 - math.ldexp(1, -len(_open_tools(turn, calls, menu)) - len(_open_arguments(calls)))


def _open_tools(turn: Turn, calls: list[Call], menu: Menu) -> set[str]:
    """Tools that the request has no word for. One that fetches a value for a later call is settled by that need."""
    asked = topic(turn.text)
    passed = {(call.name, canonical(origin.value)) for call in calls for origin in call.origins}
    used = {(origin.source, canonical(origin.value)) for call in calls for origin in call.origins}
    feeding = {source for source, _ in used - passed}  # a call that echoes its own argument has fetched nothing
    ends = {call.call.name for call in calls if call.name not in feeding}
    return {tool for tool in ends if asked.isdisjoint(menu.wording.topic_of(tool))}


def _open_arguments(calls: list[Call]) -> set[tuple[str, str]]:
    """Arguments that the model must guess or work out. Recalling one from far back is intrinsic load instead."""
    return {
        (call.call.name, origin.argument.partition("[")[0])
        for call in calls
        for origin in call.origins
        if origin.source == "ungrounded"
    }


def distraction(turn: Turn, calls: list[Call], menu: Menu) -> float:
    """The wrong tools' share of all pull, where the solution pulls with 1.

    A wrong tool pulls with its likeness to the request or to a right tool, whichever is greatest. The latter is
    halved for each word of the request that the right tool has and the wrong one lacks.
    """
    wording, asked = menu.wording, topic(turn.text)
    right = {call.call.name for call in calls}
    pulls = wording.fits(asked)
    for tool in right:
        telling = asked & wording.topic_of(tool)
        for other, likeness in wording.look_alikes(tool).items():
            if likeness > (held := pulls.get(other, 0)):
                pulls[other] = max(held, math.ldexp(likeness, -len(telling - wording.topic_of(other))))
    wrong = math.fsum(pull for tool, pull in pulls.items() if tool not in right)
    return wrong / (1 + wrong)
