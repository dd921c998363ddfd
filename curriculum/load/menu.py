"""The tools on offer, indexed by their words."""

import json
import re
from collections import Counter
from functools import lru_cache

from ..storage import Json
from .prose import fold
from .text_index import TextIndex
from .topics import overlap, topic

BOILERPLATE_TOOLS = 5
"""A sentence in this many descriptions tells no tool from another."""

_SENTENCE_END = re.compile(r"[.:!?](?:\s+|$)|[。：\n]")


class Menu:
    def __init__(self, tools: list[Json]) -> None:
        self._schemas = {tool["function"]["name"]: tool["function"] for tool in tools}
        self._parameter_texts: dict[str, TextIndex] = {}
        self.wording = _wording(
            tuple((name, str(tool.get("description") or "")) for name, tool in self._schemas.items())
        )

    def is_in_parameters(self, tool: str, phrase: str) -> bool:
        """Return whether the folded `phrase` occurs in the parameters schema of `tool`."""
        if tool not in self._parameter_texts:
            parameters = self._schemas.get(tool, {}).get("parameters")
            self._parameter_texts[tool] = TextIndex(fold)
            self._parameter_texts[tool].add_text(0, json.dumps(parameters, ensure_ascii=False))
        return self._parameter_texts[tool].find_latest(phrase) >= 0


class Wording:
    """What the tools' names and descriptions say, and how alike that makes them."""

    def __init__(self, described: tuple[tuple[str, str], ...]) -> None:
        sentences = {name: set(_SENTENCE_END.split(description)) - {""} for name, description in described}
        uses = Counter(sentence for held in sentences.values() for sentence in held)
        self._topics: dict[str, frozenset[str]] = {}
        self._tools_by_word: dict[str, list[str]] = {}
        self._look_alikes: dict[str, dict[str, float]] = {}
        for name, held in sentences.items():
            own = [sentence for sentence in held if uses[sentence] < BOILERPLATE_TOOLS]
            self._topics[name] = topic(name).union(*map(topic, own or held))
            for word in self._topics[name]:
                self._tools_by_word.setdefault(word, []).append(name)

    def topic_of(self, tool: str) -> frozenset[str]:
        return self._topics.get(tool) or topic(tool)

    def fits(self, asked: frozenset[str]) -> dict[str, float]:
        """The `overlap` with these words of each tool that has any."""
        tools = {tool for word in asked for tool in self._tools_by_word.get(word, ())}
        return {tool: overlap(asked, self._topics[tool]) for tool in tools}

    def look_alikes(self, tool: str) -> dict[str, float]:
        """Each tool's likeness to this one, if any: the mean of their names' overlap and that of all their words."""
        if tool in self._look_alikes:
            return self._look_alikes[tool]
        fits = self.fits(self.topic_of(tool))
        alike = {other: (fit + overlap(topic(tool), topic(other))) / 2 for other, fit in fits.items()}
        if tool in self._topics:
            self._look_alikes[tool] = alike
        return alike


_wording = lru_cache(maxsize=1 << 10)(Wording)
