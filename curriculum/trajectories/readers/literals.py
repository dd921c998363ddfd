"""Values written as JSON or as Python prints them, read out of a longer text. Nothing is evaluated."""

import json
import math
import re
from contextlib import suppress
from typing import Any

from ...errors import UserError
from ..record import MAX_NESTING
from .limits import TOO_DEEP, checked, decode

_SPACE = re.compile(r"\s*")
_STRING = re.compile(r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\"""", re.DOTALL)
_NUMBER = re.compile(r"[-+]?(?:\d{1,1000}+(\.\d*+)?|(\.\d++))([eE][-+]?\d++)?", re.ASCII)
_CONSTANT = re.compile(r"(true|false|null|True|False|None)\b")
_ESCAPE = re.compile(r"\\(?:x[\da-fA-F]{2}|u[\da-fA-F]{4}|U00(?:0[\da-fA-F]|10)[\da-fA-F]{4}|.)", re.DOTALL)
_ESCAPED = dict(zip("\\'\"abfnrtv\n", [*"\\'\"\a\b\f\n\r\t\v", ""], strict=True))
_CLOSING = {"[": "]", "(": ")", "{": "}"}


class Cursor:
    """A place in a text. It only moves forward, so reading takes linear time."""

    def __init__(self, text: str, at: int = 0) -> None:
        self.text, self.at = text, at

    def peek(self) -> str:
        """The next character after any spaces; empty at the end."""
        self.match(_SPACE)
        return self.text[self.at : self.at + 1]

    def take(self, mark: str) -> bool:
        self.peek()
        if found := self.text.startswith(mark, self.at):
            self.at += len(mark)
        return found

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def expected(self, what: str) -> UserError:
        found = repr(self.text[self.at : self.at + 20]) if self.peek() else "the end"
        return UserError(f"expected {what} at character {self.at + 1}, not {found}")

    def has_item(self, closing: str, is_first: bool) -> bool:
        """Step to the next of some items with commas between them, or past their closing bracket."""
        is_apart = is_first or self.take(",")
        if self.take(closing):
            return False
        if not is_apart:
            raise self.expected(f"',' or {closing!r}")
        return True

    def value(self, depth: int = 0) -> Any:
        if (opening := self.peek()) in _CLOSING:
            if depth > MAX_NESTING:
                raise UserError(TOO_DEEP)
            self.at += 1
            items: list[Any] = []
            while self.has_item(_CLOSING[opening], not items):
                items.append(self._pair(depth + 1) if opening == "{" else self.value(depth + 1))
            return dict(items) if opening == "{" else items
        if found := self.match(_STRING):
            return checked(_unquoted(found[0]))
        if found := self.match(_CONSTANT):
            return {"t": True, "f": False, "n": None}[found[0][0].lower()]
        if (found := self.match(_NUMBER)) and not any(found.groups()):
            return int(found[0])
        if found and math.isfinite(number := float(found[0])):
            return number
        raise self.expected("a value")

    def _pair(self, depth: int) -> tuple[str, Any]:
        key = self.value(depth)
        if isinstance(key, list | dict) or not self.take(":"):
            raise self.expected("a name and ':'")
        return key if isinstance(key, str) else json.dumps(key), self.value(depth)


def _unquoted(token: str) -> str:
    if "\\" not in token:
        return token[1:-1]
    with suppress(ValueError):
        return json.loads(token, strict=False)
    return _ESCAPE.sub(_unescaped, token[1:-1])


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[0][2:], 16)) if len(escape[0]) > 2 else _ESCAPED.get(escape[0][1], escape[0])


def read_values(text: str) -> list[Any]:
    """The items of a list, or of values that follow one another, with or without commas."""
    try:
        values = [decode(text)]
    except UserError:
        cursor, values = Cursor(text), []
        while cursor.peek():
            values.append(cursor.value())
            cursor.take(",")
    return [item for value in values if value is not None for item in (value if isinstance(value, list) else [value])]
