"""Comparison of JSON values, shared by all verifiers."""

from collections.abc import Iterator
from typing import Any

from ...curriculum.load.prose import contains

SIGNIFICANT_DIGITS = 12


def are_equal(first: Any, second: Any) -> bool:
    """Compare two values. 5.0 equals 5, True differs from 1, and fractions are compared to SIGNIFICANT_DIGITS."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(are_equal(item, second[key]) for key, item in first.items())
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(are_equal, first, second))
    return isinstance(first, bool) == isinstance(second, bool) and _round_fraction(first) == _round_fraction(second)


def contains_value(data: Any, value: Any, is_exact: bool = False) -> bool:
    """Return whether each string and number in `value` occurs in `data`, as a scalar or as whole words of a string.

    `data` must be decoded: in JSON text, the `n` of an escaped newline joins the first word of the next line.
    With `is_exact`, fractions must match in all digits.
    """
    scalars = list(_iterate_scalars(data, include_keys=True))
    return all(
        any(_contains_scalar(scalar, expected, is_exact) for scalar in scalars)
        for expected in _iterate_scalars(value, include_keys=False)
    )


def _round_fraction(value: Any) -> Any:
    """Drop the digits that depend on the order of a sum. Whole numbers may be ids, so they keep all digits."""
    return float(f"{value:.{SIGNIFICANT_DIGITS}g}") if isinstance(value, float) and not value.is_integer() else value


def _iterate_scalars(data: Any, include_keys: bool) -> Iterator[str | int | float]:
    if isinstance(data, dict):
        data = [*(data if include_keys else ()), *data.values()]
    if isinstance(data, list):
        for item in data:
            yield from _iterate_scalars(item, include_keys)
    elif data not in (None, "") and not isinstance(data, bool):
        yield data


def _contains_scalar(scalar: str | int | float, expected: str | int | float, is_exact: bool) -> bool:
    if isinstance(scalar, str):
        return contains(scalar, _format_scalar(expected))
    if isinstance(expected, str):
        return _format_scalar(scalar) == expected
    return scalar == expected if is_exact else are_equal(scalar, expected)


def _format_scalar(scalar: str | int | float) -> str:
    return scalar if isinstance(scalar, str) else repr(scalar).removesuffix(".0")
