"""Calls that would hang a BFCL simulator or exhaust memory, caught before they run."""

from typing import Any

from ...storage import Json

MAX_DIGITS = 10_000
MAX_FILES = 10_000


def check_bounds(simulator: Any, tool: str, arguments: Json) -> None:
    if tool in ("logarithm", "square_root", "round_number"):
        digits = arguments.get("precision", arguments.get("decimal_places", 0))
        # mpmath also takes a precision written as a string.
        if isinstance(digits, int | float | str) and abs(float(digits)) > MAX_DIGITS:
            raise ValueError(f"at most {MAX_DIGITS} digits are supported")
    elif tool == "power":
        base, exponent = arguments.get("base"), arguments.get("exponent")
        if isinstance(base, int) and isinstance(exponent, int) and (base.bit_length() - 1) * exponent > 4 * MAX_DIGITS:
            raise ValueError(f"the result would have more than {MAX_DIGITS} digits")
    elif tool in ("find", "du"):
        waiting = [simulator._navigate_to_directory(arguments.get("path"))]
        for _ in range(MAX_FILES):
            if not waiting:
                return
            waiting.extend(getattr(waiting.pop(), "contents", {}).values())
        raise ValueError("the folder contains itself, or too many files")
