"""Encoding of a stop token's text inside a reply as ordinary tokens, so that training does not teach an early stop."""

import json
import re
from collections.abc import Callable, Collection
from typing import Any

from pydantic_core import to_json

from ..storage import Json

_PLACEHOLDER = "TOOLLOADSTOP{}X"
_PLACEHOLDER_PATTERN = re.compile(_PLACEHOLDER.format(r"(\d+)"))


class StopTextEscaper:
    """Placeholders distinguish a reply's own text from the stop tokens that the template writes."""

    def __init__(self, tokenizer: Any, stop_ids: Collection[int], encode: Callable[[str], list[int]]) -> None:
        self._tokenizer, self._encode = tokenizer, encode
        self.texts_by_id: dict[int, str] = {stop_id: tokenizer.decode([stop_id]) for stop_id in sorted(stop_ids)}

    def escape_reply(self, reply: Json) -> Json | None:
        """Return `reply` with a placeholder for each stop token's text, or None if it holds none."""
        serialized = escaped = to_json(reply).decode()
        for stop_id, text in self.texts_by_id.items():
            if text.strip():
                escaped = escaped.replace(text, _PLACEHOLDER.format(stop_id))
        return None if escaped == serialized else json.loads(escaped)

    def encode_escaped(self, text: str) -> list[int]:
        first, *parts = _PLACEHOLDER_PATTERN.split(text)
        token_ids = self._encode(first)
        for stop_id, following in zip(parts[::2], parts[1::2], strict=True):
            stop_text = self.texts_by_id[int(stop_id)]
            token_ids += self._encode_continuation(stop_text[0]) + self._encode_continuation(stop_text[1:] + following)
        return token_ids

    def _encode_continuation(self, text: str) -> list[int]:
        """Encode after a newline and drop it: SentencePiece adds a space at the start of a text."""
        return self._encode(f"\n{text}")[len(self._encode("\n")) :]
