"""Asking a model for a JSON object, and asking again with the reason if its answer will not do."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from pydantic import ValidationError

from ..errors import first_problem
from ..storage import Json
from .conversation import Conversation, Request
from .responses import Completion
from .wire import from_wire, strip_reasoning

T = TypeVar("T")

TRIES = 3
MAX_TOKENS = 4096
"""Room for a model that reasons first."""


class Unusable(ValueError):
    """What is wrong with the model's answer."""


def ask_for_json(instructions: str, question: str, about: Json, read: Callable[[Json], T]) -> Conversation[T]:
    """`read` refuses an object with Unusable or a ValidationError. The last refusal is raised as Unusable."""
    messages = [{"role": "system", "content": instructions}, {"role": "user", "content": question}]
    problem = ""
    for _ in range(TRIES):
        completion = yield Request({"messages": messages, "max_tokens": MAX_TOKENS}, about)
        if completion.error == "context_overflow":
            raise Unusable("the question does not fit the model's context")
        answer = strip_reasoning(from_wire(completion).content)
        try:
            return read(_last_object(completion, answer))
        except (Unusable, ValidationError) as error:
            problem = first_problem(error) if isinstance(error, ValidationError) else str(error)
        again = f"That will not do: {problem}. Answer again, with the JSON object alone."
        messages = [*messages, {"role": "assistant", "content": answer or "..."}, {"role": "user", "content": again}]
    raise Unusable(problem)


def _last_object(completion: Completion, text: str) -> Json:
    """Models put prose and code fences around it, and drafts before it."""
    if completion.error:
        raise Unusable("the answer was cut off or unreadable")
    found, at = None, text.find("{")
    while at >= 0:
        end = at + 1
        with suppress(ValueError, RecursionError):
            found, end = json.JSONDecoder().raw_decode(text, at)
        at = text.find("{", end)
    if found is None:
        raise Unusable("the answer holds no JSON object")
    return found
