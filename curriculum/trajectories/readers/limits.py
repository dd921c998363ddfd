"""How large a record may be. The limits bound the memory and time that one record can take."""

import gc
from typing import Any

from pydantic_core import from_json

from ...errors import UserError
from ...storage import parse_json
from ..record import MAX_NESTING, check_storable

MAX_CHARACTERS = 16_000_000
MAX_MESSAGES = 10_000
MAX_CALLS = 2_000

TOO_LONG = f"the record is longer than the limit of {MAX_CHARACTERS:,} characters"
TOO_DEEP = f"nested more than {MAX_NESTING} levels deep"


def check_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise UserError(f"the record has more than the limit of {limit:,} {what}")


def checked(value: Any) -> Any:
    try:
        check_storable(value)
    except ValueError as error:
        raise UserError(str(error)) from error
    return value


def decode(text: str) -> Any:
    """The same as `checked(parse_json(text))`, which is several times slower and is left to explain a refusal."""
    try:
        value = from_json(text)
    except (ValueError, TypeError):
        return checked(parse_json(text))
    level = [value]
    for _ in range(MAX_NESTING + 1):
        # The referents of a list or dict are its items, and a scalar has none. This is a traversal in C.
        if not (level := gc.get_referents(*level)):
            return value
    if any(isinstance(item, dict | list) for item in level):
        raise UserError(TOO_DEEP)
    return value
