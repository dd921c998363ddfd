"""Numbers in a table, whose decimal mark is a point or a comma."""

import re
from collections.abc import Iterable
from typing import NamedTuple, Self

from ...curriculum.errors import UserError

_AMBIGUOUS_NUMBER = re.compile(r"\+?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED_NUMBER = re.compile(r"\+?[1-9]\d{0,2}([.,'\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_FRACTION = re.compile(r"([.,])\d+(?:[eE][+-]?\d+)?$")


class NumberFormat(NamedTuple):
    decimal_marks: set[str]
    """The marks that the table's unambiguous numbers use."""
    default_mark: str
    """The delimiter's usual decimal mark."""

    @classmethod
    def infer(cls, numbers: Iterable[str], delimiter: str) -> Self:
        fractions = (_FRACTION.search(_remove_grouping(text)) for text in numbers)
        return cls({match[1] for match in fractions if match}, "," if delimiter == ";" else ".")

    def parse(self, text: str) -> float:
        """Refuse a number such as 1.020 unless the other numbers or the delimiter determine its value."""
        match = _AMBIGUOUS_NUMBER.fullmatch(text)
        if match and (self.decimal_marks or {self.default_mark}) == {match[1]}:
            return float(text.replace(",", "."))
        if match and len(self.decimal_marks) != 1:
            raise UserError(
                f"{text} could have a decimal mark or a thousands separator, and the table's other numbers do not "
                f"determine which; write {text}0 or {_remove_grouping(text)}"
            )
        try:
            return float(_remove_grouping(text).replace(",", "."))
        except ValueError:
            raise UserError(f"{text!r} is not a number") from None


def _remove_grouping(text: str) -> str:
    match = _GROUPED_NUMBER.fullmatch(text)
    return text.replace(match[1], "") if match else text
