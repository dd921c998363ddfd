"""Users' and models' text, made safe to show."""

import json
import os
import shlex
from typing import Any


def printable(text: str, kept: str = "") -> str:
    """With its control characters spelt out, but for those `kept`: they would steer a terminal or break an SVG."""
    if text.isprintable():
        return text
    return "".join(mark if mark.isprintable() or mark in kept else ascii(mark)[1:-1] for mark in text)


def clipped(text: str, limit: int) -> str:
    """On one line, and printable."""
    return printable(text[:limit]) + "..." * (len(text) > limit)


def format_command(*arguments: object) -> str:
    """Return a line that a shell splits into exactly these arguments, and that holds no control character."""
    return " ".join(_quote_argument(str(argument)) for argument in arguments)


def _quote_argument(argument: str) -> str:
    if argument.isprintable():
        return shlex.quote(argument)
    # $'...' is the only quoting with escapes. An octal escape has a fixed length, unlike a hexadecimal one.
    escaped = (
        character
        if character.isprintable() and character not in "'\\"
        else "".join(f"\\{byte:03o}" for byte in os.fsencode(character))
        for character in argument
    )
    return f"$'{''.join(escaped)}'"


def as_text(value: Any) -> str:
    """A string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
