"""The one error that users see as a message instead of a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from pydantic import ValidationError


class UserError(ValueError):
    """A mistake in the user's input. The message names the file, record and cause."""


@contextmanager
def located(place: str) -> Iterator[None]:
    """Say where a mistake was found."""
    try:
        yield
    except ValidationError as error:
        raise UserError(f"{place}: {first_problem(error)}") from error
    except UserError as error:
        raise UserError(f"{place}: {error}") from error


def is_users(error: Exception) -> bool:
    """Whether a message will do, without a traceback."""
    return isinstance(error, UserError | OSError)


def explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) if is_users(error) else f"{type(error).__name__}: {error}"


def briefly(error: Exception) -> str:
    """Libraries' messages can run to pages."""
    return explained(error).strip().partition("\n")[0]


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    field = ".".join(map(str, problem["loc"]))
    cause = problem["msg"].removeprefix("Value error, ")
    return f"{field}: {cause}" if field else cause


def unknown(what: str, name: str, known: Iterable[str]) -> UserError:
    choices = sorted(known)
    close = get_close_matches(name, choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return UserError(f"unknown {what} {name!r}.{hint} Choose from: {', '.join(choices)}")
