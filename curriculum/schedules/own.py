"""A user's own difficulty key or pacing: one function, named as `FILE.py:FUNCTION`."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

from ..errors import UserError
from ..plugins import blamed_on, run_file


def is_own(name: str) -> bool:
    return name.rpartition(":")[0].endswith(".py")


def own_function(name: str) -> Callable[[Any], float]:
    path, _, function_name = name.rpartition(":")
    function = getattr(run_file(path), function_name, None)
    if not callable(function):
        raise UserError(f"{path} has no function named {function_name!r}")

    def checked(argument: Any) -> float:
        with blamed_on(path):
            value = function(argument)
        return finite_number(value, f"the result of {name}")

    return checked


def finite_number(value: Any, what: str) -> float:
    """A NaN would sort anywhere, and text would put 10 before 9."""
    if not isinstance(value, Real) or not math.isfinite(value):
        raise UserError(f"{what} must be a finite number, not {value!r:.60}")
    return float(value)
