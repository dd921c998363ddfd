"""The interface between a client and the code that asks it questions."""

from collections.abc import Generator
from typing import NamedTuple, TypeVar

from ..storage import Json
from .responses import Completion

T = TypeVar("T")


class Request(NamedTuple):
    fields: Json
    """`messages`, and whatever else the body needs beside the endpoint's own settings."""
    about: Json
    """Recorded with the reply. Requests share a reply only if both this and their bodies are equal."""


Conversation = Generator[Request, Completion, T]
"""It yields a request and is sent the completion, or has Unanswered raised in it."""
