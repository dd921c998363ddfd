"""The records of a JSON or JSON Lines text, one at a time, however large the text is."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import chain, count
from typing import Any, TextIO

from ...errors import UserError
from ...storage import Json
from .formats import RECORD_KEYS, is_record
from .limits import MAX_CHARACTERS, TOO_DEEP, TOO_LONG
from .raw import Raw
from .tau2 import is_tau2_log

_BLOCK = 1 << 20
_SPACE = re.compile(r"[\s\ufeff]*")
_LIST_UNDER_KEY = re.compile(r'"\s*:\s*\[')
_RECORD_KEY = re.compile(rf'"({"|".join(RECORD_KEYS)})"\s*:')
_HEADER_KEYS = ("info", "tools")
_DECODER = json.JSONDecoder()


def read_text(file: TextIO, name: str) -> Iterator[Raw]:
    lines = _lines(file)
    filled: list[tuple[int, str]] = []
    for number, text in lines:
        filled += [(number, text)] if text.strip() else []
        if len(filled) == 2 or len(text) > MAX_CHARACTERS:
            break
    if filled and _is_document(*(text for _, text in filled)):
        gaps = zip(filled, [0, filled[0][0]], strict=False)
        opening = "".join("\n" * (number - before - 1) + text for (number, text), before in gaps)
        yield from _Document(opening, file.read, name).records()
        return
    for number, text in chain(filled, lines):
        if len(text) > MAX_CHARACTERS:
            yield Raw(f"{name}, line {number}", text[:1000], problem=TOO_LONG)
        elif text := text.lstrip("\ufeff").strip():  # joined files leave their byte-order marks inside
            yield Raw(f"{name}, line {number}", text)


def _lines(file: TextIO) -> Iterator[tuple[int, str]]:
    """Of a line that is too long, only the start. The rest is passed over only when the next line is asked for."""
    for number in count(1):
        if not (line := file.readline(MAX_CHARACTERS + 1)):
            return
        yield number, line
        while line and not line.endswith("\n"):
            line = file.readline(_BLOCK)


def _is_document(first: str, second: str = "") -> bool:
    """JSON Lines are told apart from other JSON because only they can go on after a broken record."""
    is_cut = len(first) > MAX_CHARACTERS
    if (first := first.strip()).startswith("["):
        return not first.endswith("]") or not second.startswith("{")
    if not first.startswith("{"):
        return False
    # What comes before any list of objects says whether this is a record or something that holds records.
    opening = re.split(r"\[\s*\{", first[:_BLOCK], maxsplit=1)[0]
    opens_record = bool(_RECORD_KEY.search(opening)) and '"environment_info"' not in opening
    if is_cut:
        return not opens_record
    if (row := _parsed(first)) is not None:
        return not is_record(row) and not second and bool(_LIST_UNDER_KEY.search(first))
    if opens_record and is_record(_parsed(second)):
        return False
    return bool(second) and (first.endswith(("{", "[")) or not second.startswith("{"))


def _parsed(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


class _Document:
    """Lists of records, records one after another, or an object with a list of records under some key."""

    def __init__(self, opening: str, read: Callable[[int], str], name: str) -> None:
        self._text, self._at, self._line = opening, 0, 1
        self._read, self._name, self._count = read, name, 0

    def records(self) -> Iterator[Raw]:
        while opening := self._peek():
            if opening == "[":
                for _ in self._items("]"):
                    yield self._record(self._line, self._value()[1])
            elif opening == "{":
                yield from self._object()
            else:
                raise self._error("not valid JSON (expected an object or a list)")

    def _object(self) -> Iterator[Raw]:
        fields: Json = {}
        line, size, is_wrapper = self._line, 0, False
        for _ in self._items("}"):
            key = self._value()[0]
            if not isinstance(key, str) or not self._take(":"):
                raise self._error("not valid JSON (expected a name and ':')")
            if is_wrapper and key in (*_HEADER_KEYS, *RECORD_KEYS):
                raise self._error(f"{key!r} must come before any list of records")
            if self._peek() != "[" or is_record(fields) or key in RECORD_KEYS:
                fields[key], text = self._value()
                size += len(text)
            else:
                fields[key], holds_records = [], None
                header = {name: fields[name] for name in _HEADER_KEYS if name in fields}
                for _ in self._items("]"):
                    item_line, (item, text) = self._line, self._value()
                    if holds_records is None:
                        holds_records = key != "tasks" and is_record(item)
                        if holds_records and is_wrapper:  # such as "train" and "test"
                            raise self._error(f"{key!r} is a second list of records; give each a file of its own")
                    if holds_records:
                        is_wrapper = True
                        yield self._record(item_line, text, header)
                    elif not is_tau2_log(header) and (size := size + len(text)) <= MAX_CHARACTERS:
                        fields[key].append(item)
            if size > MAX_CHARACTERS:
                raise self._error(TOO_LONG)
        if not is_wrapper:
            yield self._record(line, json.dumps(fields, ensure_ascii=False))

    def _record(self, line: int, text: str, header: Json | None = None) -> Raw:
        self._count += 1
        place = f"{self._name}, line {line}, record {self._count}"
        return Raw(place, text[:1000], problem=TOO_LONG) if len(text) > MAX_CHARACTERS else Raw(place, text, header)

    def _items(self, closing: str) -> Iterator[None]:
        """Stop before each item, which the caller must read."""
        self._advance(self._at + 1)
        while not self._take(closing):
            yield
            if not self._take(",") and self._peek() != closing:
                raise self._error(f"not valid JSON (expected ',' or {closing!r})")

    def _value(self) -> tuple[Any, str]:
        self._peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                may_go_on = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if may_go_on and len(self._text) - self._at > MAX_CHARACTERS:
                    raise self._error(TOO_LONG) from error
                if not (may_go_on and self._extend()):
                    self._advance(error.pos)
                    raise self._error(f"not valid JSON ({error.msg})") from error
            except RecursionError as error:
                raise self._error(TOO_DEEP) from error
            except ValueError as error:
                raise self._error("a number has too many digits") from error
            else:
                if end < len(self._text) - 2 or not self._extend():  # a number may go on in the next block
                    text = self._text[self._at : end]
                    self._advance(end)
                    return value, text

    def _peek(self) -> str:
        while True:
            spaces = _SPACE.match(self._text, self._at)
            self._advance(spaces.end() if spaces else self._at)
            if self._at < len(self._text) or not self._extend():
                return self._text[self._at : self._at + 1]

    def _take(self, mark: str) -> bool:
        if found := self._peek() == mark:
            self._advance(self._at + 1)
        return found

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _extend(self) -> bool:
        """Doubling what is held keeps the repeated parsing of a long record linear."""
        if more := self._read(max(_BLOCK, len(self._text) - self._at)):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _error(self, cause: str) -> UserError:
        return UserError(f"{self._name}, line {self._line}: {cause}")
