"""Running a chat template, without printing the menu and the early turns again for every reply.

A template renders whole conversations only. So a shorter one is rendered, with a stand-in menu and without its early
turns, and the opening of that text is swapped for the true one.
"""

from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

from pydantic_core import to_json

from ..errors import UserError
from ..storage import Json

REMEMBERED_MENUS = 256
DROPPED_TOGETHER = 6
LONG_TURN = 24
"""Up to this many messages a user's turn is kept whole, as many templates rewrite it once the next one begins."""

_STAND_IN_PARAMETERS = {"type": "object", "properties": {"x": {"type": "string", "description": "x"}}, "required": []}
_STAND_IN_NAME = "toolload_stand_in"
_STAND_IN_SCHEMA = {"name": _STAND_IN_NAME, "description": "x", "parameters": _STAND_IN_PARAMETERS}
_STAND_IN = [{"type": "function", "function": _STAND_IN_SCHEMA}]


class _Swap(NamedTuple):
    short: str
    full: str

    @classmethod
    def between(cls, short: str, full: str) -> Self:
        """What is left of two texts without their common ending."""
        cut = bisect_left(range(len(short)), True, key=lambda at: full.endswith(short[at:]))
        return cls(short[:cut], full[: len(full) - len(short) + cut])

    def fits(self, text: str) -> bool:
        return text.startswith(self.short) and _STAND_IN_NAME not in text[len(self.short) :]

    def applied(self, text: str) -> str:
        return self.full + text[len(self.short) :]


class Renderer:
    def __init__(self, tokenizer: Any, template_kwargs: Json) -> None:
        self._tokenizer, self._template_kwargs = tokenizer, template_kwargs
        self._menus: OrderedDict[bytes, _Swap] = OrderedDict()
        self._swaps_menus = False

    def try_swapping_menus(self, conversation: list[Json], tools: list[Json]) -> None:
        """Swap menus from now on, unless this one has a bearing on how the template prints these messages."""
        self._swaps_menus = True
        try:
            self._swaps_menus = all(self._agrees(conversation[:end], tools) for end in (1, len(conversation)))
        except UserError:  # it refuses a call of a tool that is not on the menu
            self._swaps_menus = False

    def plain(self, conversation: list[Json], tools: list[Json], as_prompt: bool = False) -> str:
        try:
            return self._tokenizer.apply_chat_template(
                conversation,
                tools=tools or None,
                add_generation_prompt=as_prompt,
                tokenize=False,
                **self._template_kwargs,
            )
        except Exception as error:  # a template is a program, and can raise anything
            raise UserError(f"the model's chat template refuses this conversation: {error}") from error

    def quick(self, conversation: list[Json], tools: list[Json], as_prompt: bool = False) -> str:
        """The text of `plain`, with each menu printed once."""
        if not (self._swaps_menus and tools and conversation):
            return self.plain(conversation, tools, as_prompt)
        key = to_json([tools, _system(conversation)])
        short, swap = self.plain(conversation, _STAND_IN, as_prompt), self._menus.get(key)
        if swap is None or not swap.fits(short):
            swap = self._menus[key] = _Swap.between(short, self.plain(conversation, tools, as_prompt))
        self._menus.move_to_end(key)
        if len(self._menus) > REMEMBERED_MENUS:
            self._menus.popitem(last=False)
        return swap.applied(short)

    def replies(self, conversation: list[Json], tools: list[Json], places: Sequence[int]) -> Iterator[tuple[str, str]]:
        """For the reply at each place, its prompt and the conversation up to its end."""
        if len(places) > 1 and self._swaps_menus:
            with suppress(UserError):  # it may be only the shortened conversation that the template refuses
                if shortened := self._shortened(conversation, tools, places):
                    return ((swap.applied(prompt), swap.applied(whole)) for swap, prompt, whole in shortened)
        render = self.quick if len(places) > 1 else self.plain
        return ((render(conversation[:at], tools, True), render(conversation[: at + 1], tools)) for at in places)

    def _shortened(
        self, conversation: list[Json], tools: list[Json], places: Sequence[int]
    ) -> list[tuple[_Swap, str, str]] | None:
        """None unless the last text, which is built on all the others, is what the template gives for the whole."""
        stand_in, system = _STAND_IN if tools else [], _system(conversation)
        opening: list[Json] = []
        start = asked = seen = 0
        swap, texts = None, []
        for at in places:
            prompt = self.plain([*opening, *conversation[start:at]], stand_in, True)
            whole = self.plain([*opening, *conversation[start : at + 1]], stand_in)
            if swap is None:
                swap = _Swap.between(whole, self.quick(conversation[: at + 1], tools))
            if not (swap.fits(prompt) and swap.fits(whole)):
                return None
            texts.append((swap, prompt, whole))
            asked = max([asked, *(place for place in range(seen, at) if conversation[place]["role"] == "user")])
            seen, later = at, asked if at - asked <= LONG_TURN else at
            if later - start >= DROPPED_TOGETHER and at != places[-1]:
                opening, start = system if later == asked else [*system, conversation[asked]], later
                shorter = self.plain([*opening, *conversation[start : at + 1]], stand_in)
                swap = _Swap.between(shorter, swap.applied(whole))
        swap, _, whole = texts[-1]
        if swap.applied(whole) == self.plain(conversation[: places[-1] + 1], tools):
            return texts
        self._swaps_menus = self._agrees(conversation[: places[-1] + 1], tools)
        return None

    def _agrees(self, conversation: list[Json], tools: list[Json]) -> bool:
        return self.quick(conversation, tools) == self.plain(conversation, tools)


def _system(conversation: list[Json]) -> list[Json]:
    return conversation[:1] if conversation[0]["role"] == "system" else []
