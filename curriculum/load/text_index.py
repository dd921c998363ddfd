"""Whole-word phrase search over a growing list of texts, in time linear in the texts and the queries."""

import re
from collections.abc import Callable, Iterator

from .prose import CJK, contains, contains_at

SCANS_BEFORE_INDEXING = 100
"""Indexing a text costs about as much as scanning it this many times, and most conversations never get there."""

_TEXT_OVERHEAD = 100
"""The cost of visiting one text in a scan, in characters."""

_TOKEN = re.compile(rf"([^\W{CJK}]+|\w)|\S")


def _iterate_terms(text: str) -> Iterator[tuple[str, int]]:
    """Yield each token, and each span of two consecutive words, with its offset.

    Wherever a phrase occurs as whole words, the text has all of the phrase's terms.
    """
    previous_word_start = None
    for token in _TOKEN.finditer(text):
        yield token[0], token.start()
        if token[1]:
            if previous_word_start is not None:
                yield text[previous_word_start : token.end()], previous_word_start
            previous_word_start = token.start()


class TextIndex:
    def __init__(self, normalize: Callable[[str], str] = str) -> None:
        """`normalize` is applied to each text when it is first searched."""
        self._normalize = normalize
        self._pending: list[tuple[int, str]] = []
        self._texts: list[tuple[int, str]] = []
        self._scan_budget = 0
        self._indexed_count = 0
        self._postings: dict[str, list[tuple[int, int]]] = {}
        """By term: the index in `_texts` and the offset of each occurrence, in ascending order."""
        self._results: dict[str, tuple[int, int]] = {}
        """By phrase: the number of texts searched, and the result over them."""

    def copy(self) -> "TextIndex":
        """Return a copy without the postings and results, which are rebuilt on demand."""
        index = TextIndex(self._normalize)
        index._pending, index._texts, index._scan_budget = self._pending.copy(), self._texts.copy(), self._scan_budget
        return index

    def add_text(self, position: int, text: str) -> None:
        self._pending.append((position, text))

    def find_latest(self, phrase: str) -> int:
        """Return the greatest position of a text that `contains` the phrase, or -1. The phrase is not blank."""
        for position, text in self._pending:
            self._texts.append((position, self._normalize(text)))
            if not self._indexed_count:
                self._scan_budget += SCANS_BEFORE_INDEXING * (len(text) + _TEXT_OVERHEAD)
        self._pending.clear()
        start, latest = self._results.get(phrase, (0, -1))
        if start < len(self._texts):
            search = self._scan_texts if self._scan_budget > 0 else self._search_postings
            latest = search(phrase, start, latest)
            self._results[phrase] = len(self._texts), latest
        return latest

    def _scan_texts(self, phrase: str, start: int, latest: int) -> int:
        for position, text in reversed(self._texts[start:]):
            self._scan_budget -= _TEXT_OVERHEAD
            if position > latest:
                self._scan_budget -= len(text)
                if phrase in text and contains(text, phrase):
                    latest = position
        return latest

    def _search_postings(self, phrase: str, start: int, latest: int) -> int:
        for index in range(self._indexed_count, len(self._texts)):
            for term, offset in _iterate_terms(self._texts[index][1]):
                self._postings.setdefault(term, []).append((index, offset))
        self._indexed_count = len(self._texts)
        candidates = ((self._postings.get(term, []), offset) for term, offset in _iterate_terms(phrase))
        postings, term_offset = min(candidates, key=lambda candidate: len(candidate[0]))
        for index, offset in reversed(postings):
            if index < start:
                break
            position, text = self._texts[index]
            if position > latest and offset >= term_offset and contains_at(text, phrase, offset - term_offset):
                latest = position
        return latest
