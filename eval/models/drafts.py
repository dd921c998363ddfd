"""Guessing how a reply goes on once it has left its first draft. A guess changes the speed, never the tokens."""

from array import array
from collections.abc import Sequence
from itertools import cycle, islice

EVIDENCE = (24, 12, 8, 5, 3)
"""How many of the reply's last tokens to look for, from the surest match down."""
LOOP_DRAFT = 64
REMEMBERED_TOKENS = 50_000

_WIDTH = array("I").itemsize


class Drafter:
    """Looks for the reply's ending in the reply itself, its first draft, earlier replies and its prompt."""

    def __init__(self, boldness: int) -> None:
        """`boldness` is how many tokens to guess for each that matched, less where a wrong token costs more."""
        self._boldness = boldness
        self._continuations: dict[bytes, tuple[bytes, int]] = {}
        """For each run of tokens in earlier replies: the latest reply with it, and the offset of what follows."""

    def remember(self, reply: Sequence[int]) -> None:
        if len(self._continuations) > REMEMBERED_TOKENS * len(EVIDENCE):
            self._continuations.clear()
        source = packed(reply)
        for size in (count * _WIDTH for count in EVIDENCE):
            self._continuations |= {source[end - size : end]: (source, end) for end in range(size, len(source), _WIDTH)}

    def guess(self, reply: Sequence[int], first_draft: bytes, prompt: bytes) -> list[int]:
        written = packed(reply)
        for count in (count for count in EVIDENCE if count <= len(reply)):
            ending, length = written[-count * _WIDTH :], count * self._boldness
            # Weak models repeat themselves until they are cut off.
            if count >= 12 and (period := _after(written, ending, LOOP_DRAFT)):
                return list(islice(cycle(period), LOOP_DRAFT))
            if following := (
                _after(first_draft, ending, length)
                or _unpack_tokens(*self._continuations.get(ending, (b"", 0)), length)
                or _after(written, ending, length)
                or _after(prompt, ending, length)
            ):
                return following
        return []


def packed(tokens: Sequence[int]) -> bytes:
    """So that a search is one call of `rfind`."""
    return array("I", tokens).tobytes()


def _after(source: bytes, ending: bytes, most: int) -> list[int]:
    """What follows the last place, short of its end, where `source` has `ending`."""
    at = source.rfind(ending, 0, len(source) - _WIDTH)
    if at < 0 or at % _WIDTH:
        return []
    return _unpack_tokens(source, at + len(ending), most)


def _unpack_tokens(source: bytes, offset: int, count: int) -> list[int]:
    return array("I", source[offset : offset + count * _WIDTH]).tolist()
