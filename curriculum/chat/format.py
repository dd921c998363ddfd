"""One renderer and parser for both training and evaluation."""

import json
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..progress import log
from ..storage import Json, parse_json
from ..trajectories.record import Message, ToolCall, Trajectory
from . import probes
from .bounds import Bounds
from .encoding import Encoder
from .forms import known_forms
from .parsing import ReplyParser
from .rendering import Renderer
from .schemas import SchemaAuditor
from .showing import Showing
from .stop_text import StopTextEscaper
from .templates import remove_date_pin, select_template_kwargs, tool_template, unquote_json_results, with_pinned_date

Exchange = tuple[list[int], list[int]]
"""A prompt, and the reply to it up to its stop token."""

CACHED_CONFIGURATIONS = 16


class ChatFormat:
    """Wraps a transformers tokenizer. Sets its chat and response templates where it has none that work."""

    def __init__(self, tokenizer: Any, eos_ids: Iterable[int] = ()) -> None:
        self.tokenizer, self._eos_ids = tokenizer, {*eos_ids, tokenizer.eos_token_id} - {None}
        self._reset_rendering({})
        tokenizer.chat_template = with_pinned_date(tokenizer.chat_template)
        self.uses_own_template = not self._shows(probes.CONVERSATION, "PROBE SCHEMA", "PROBE ARGUMENT", "PROBE RESULT")
        if self.uses_own_template:
            log.info("The model's chat template cannot show tools, calls and results; using toolload's tool template.")
            tokenizer.chat_template, tokenizer.response_template = tool_template(tokenizer), None
        elif not self._shows([probes.REQUEST, probes.CALLING, probes.JSON_RESULT], probes.JSON_RESULT.content):
            tokenizer.chat_template = unquote_json_results(tokenizer.chat_template)
        self._encoder = Encoder(tokenizer, self._probed([*probes.CONVERSATION, probes.REQUEST], True))
        self._probe_template()
        tokenizer.response_template = self._parser.response_template
        self._configure_cached = lru_cache(CACHED_CONFIGURATIONS)(self._configure)

    def configure_for(self, record: Trajectory) -> "ChatFormat":
        """Return the format that renders with the record's `chat_template_kwargs`."""
        template_kwargs = get_template_kwargs(record)
        return self._configure_cached(json.dumps(template_kwargs)) if template_kwargs else self

    def render(self, messages: Sequence[Message], tools: list[Json], as_prompt: bool = False) -> str:
        return self._renderer.quick(self._shown(messages), self._prepare_tools(tools), as_prompt)

    def as_shown(self, messages: Sequence[Message]) -> Sequence[Message]:
        """The messages with results in the order of their calls, since most templates print no ids.

        Parallel calls are made one after another if the template allows one a turn.
        """
        return self.showing.arranged(messages)

    def encode(self, texts: list[str]) -> list[list[int]]:
        return [self._encoder.encode(text) for text in texts]

    def prompt(self, messages: Sequence[Message], tools: list[Json]) -> list[int]:
        return self._encoder.encode(self.render(messages, tools, as_prompt=True))

    def exchange(self, history: Sequence[Message], reply: Message, tools: list[Json]) -> Exchange:
        """The prompt that inference gives after `history`, and the tokens of `reply` up to its stop token.

        Of parallel calls that the template cannot show together, the reply holds the first.
        """
        tools = self._prepare_tools(tools)
        shown = self.showing.for_template([*self.as_shown(history), self.as_shown([reply])[0]])
        prompt, whole = self._renderer.quick(shown[:-1], tools, as_prompt=True), self._renderer.quick(shown, tools)
        return self._encode_exchange(prompt, whole, reply, shown, len(shown) - 1, tools)

    def exchanges(self, shown: Sequence[Message], places: Sequence[int], tools: list[Json]) -> Iterator[Exchange]:
        """`exchange` for the reply at each place of a conversation that `as_shown` gave."""
        conversation, tools = self.showing.for_template(shown), self._prepare_tools(tools)
        texts = self._renderer.replies(conversation, tools, places)
        return (
            self._encode_exchange(prompt, whole, shown[index], conversation, index, tools)
            for index, (prompt, whole) in zip(places, texts, strict=True)
        )

    def parse(self, prompt: list[int], generated: list[int], tools: list[Json]) -> Message:
        """The reply that the tokens spell. One that is cut off or malformed keeps its raw text and makes no call."""
        return self._parser.parse(prompt, generated, tools)

    def collect_reply_marker_ids(self) -> list[int]:
        """Return the ids of the added tokens, stop tokens included, that the template writes in replies."""
        replies = (probes.ANSWER, probes.REASONING)
        token_ids = {token for reply in replies for token in self.exchange([probes.REQUEST], reply, probes.TOOLS)[1]}
        return sorted(token_ids & self.tokenizer.added_tokens_decoder.keys())

    def save_for_serving(self, output_directory: Path) -> None:
        """Save the tokenizer with its chat and response templates, without the date pin."""
        pinned_template = self.tokenizer.chat_template
        self.tokenizer.chat_template = remove_date_pin(pinned_template)
        try:
            self.tokenizer.save_pretrained(output_directory)
        finally:
            self.tokenizer.chat_template = pinned_template

    def _shown(self, messages: Sequence[Message]) -> list[Json]:
        return self.showing.for_template(self.as_shown(messages))

    def _prepare_tools(self, tools: list[Json]) -> list[Json]:
        if self.schema_auditor:
            tools = [self.schema_auditor.audit_tool(tool).tool for tool in tools]
        return self.showing.menu(tools)

    def _encode_exchange(
        self, prompt: str, whole: str, reply: Message, conversation: list[Json], reply_index: int, tools: list[Json]
    ) -> Exchange:
        encode_reply = self._encoder.encode
        if escaped_reply := self._escaper.escape_reply(conversation[reply_index]):
            whole = self._renderer.quick([*conversation[:reply_index], escaped_reply], tools)
            encode_reply = self._escaper.encode_escaped
        return self._encoder.encode(prompt), self._bounds.reply_tokens(prompt, whole, reply, encode_reply)

    def _reset_rendering(self, template_kwargs: Json) -> None:
        self.template_kwargs = template_kwargs
        self.showing, self._renderer = Showing(), Renderer(self.tokenizer, template_kwargs)
        self.schema_auditor: SchemaAuditor | None = None
        """None if the template prints schemas in full."""

    def _configure(self, serialized_kwargs: str) -> "ChatFormat":
        """Probe again: an argument such as `enable_thinking` changes where a reply starts and how it is parsed."""
        template_kwargs = select_template_kwargs(self.tokenizer, json.loads(serialized_kwargs))
        if not template_kwargs:
            return self
        configured = copy(self)
        configured._reset_rendering(template_kwargs)
        configured._probe_template()
        return configured

    def _probe_template(self) -> None:
        self._learn_how_to_show()
        self._bounds = Bounds(self.tokenizer, self._probed, self._eos_ids)
        self.stop_ids = self._bounds.stop_ids
        self._escaper = StopTextEscaper(self.tokenizer, self.stop_ids, self._encoder.encode)
        self.showing.stop_texts = tuple(self._escaper.texts_by_id.values())
        self._parser, self.misreads = self._best_parser()
        """The rarer kinds of reply that are not read back as they were written."""
        self._renderer.try_swapping_menus(self._shown(probes.CONVERSATION), probes.TOOLS)
        if not self._shows([probes.REQUEST], *probes.DETAILED_MARKERS, tools=probes.DETAILED_TOOLS):
            request = self._shown([probes.REQUEST])
            self.schema_auditor = SchemaAuditor(lambda tools: self._renderer.plain(request, tools))

    def _probed(self, messages: Sequence[Message], as_prompt: bool = False) -> str:
        return self.render(messages, probes.TOOLS, as_prompt)

    def _shows(self, messages: list[Message], *expected: str, tools: list[Json] = probes.TOOLS) -> bool:
        try:
            text = self.render(messages, tools)
        except UserError:
            return False
        return all(part in text for part in expected)

    def _learn_how_to_show(self) -> None:
        showing, asked = self.showing, [probes.REQUEST]
        try:
            self.render(asked, probes.BARE_TOOLS)
        except UserError:
            showing.fills_tools = True
        showing.one_call_a_turn = not self._shows([*asked, probes.PARALLEL], "PROBE ARGUMENT", "SECOND ARGUMENT")
        showing.merges_system_messages = not all(
            self._shows([*earlier, probes.LATER_SYSTEM, *asked], *(message.content for message in earlier), "LATER")
            for earlier in ([probes.SYSTEM], [probes.SYSTEM, *asked, probes.ANSWER])
        )
        showing.has_reasoning_channel = self._shows([*asked, probes.REASONING], "PROBE REASONING")
        if self._shows([*asked, probes.REASONING]):
            talking = probes.REASONING.model_copy(update={"content": "Wait."})
            showing.text_joins_reasoning = not self._shows([*asked, talking])
            showing.drops_reasoning = not self._shows([*asked, probes.REASONING], self._probed(asked, True))
        else:
            showing.drops_reasoning = True
        if self._shows(probes.TALKING):
            ending = self._probed(probes.TALKING[:3], True).rpartition("PROBE TEXT")[2]
            showing.drops_text_beside_calls = "RESULT" not in ending and not self._shows(
                probes.TALKING, f"TEXT{ending}"
            )
        if not showing.one_call_a_turn:
            calls = probes.PARALLEL.calls
            unnumbered = self._probed([*asked, probes.PARALLEL, *(Message.answering(call, "") for call in calls)])
            numbered = Message(role="assistant", tool_calls=[ToolCall(id=f"ID{c.name}", function=c) for c in calls])
            text = self._probed([*asked, numbered, *(Message.answering(c, "", f"ID{c.name}") for c in calls)])
            showing.numbers_calls = text != unnumbered and "IDprobe" not in text

    def _best_parser(self) -> tuple[ReplyParser, list[str]]:
        """Of the tokenizer's own parser and the known forms, the first that reads the most replies back."""
        replies = probes.NEEDED | probes.WANTED
        written = {what: self.exchange([probes.REQUEST], reply, probes.TOOLS) for what, reply in replies.items()}
        written["a reply after a result"] = self.exchange(probes.CONVERSATION[:3], probes.ANSWER, probes.TOOLS)
        replies["a reply after a result"] = probes.ANSWER
        a_call = self.tokenizer.decode(written["a call"][1])
        brought = getattr(self.tokenizer, "response_template", None)
        stops = self.showing.stop_texts
        tried: list[tuple[ReplyParser, list[str]]] = []
        for form in known_forms(stops, self._probed([probes.REQUEST], True), brought):
            parser = ReplyParser(self.tokenizer, form, self.stop_ids, a_call)

            def misreads(what: str, parser: ReplyParser = parser) -> bool:
                return not is_read_back(self.as_shown([replies[what]])[0], parser.parse(*written[what], probes.TOOLS))

            tried.append((parser, list(replies) if misreads("a call") else list(filter(misreads, replies))))
            if not tried[-1][1]:
                break
        parser, missed = min(tried, key=lambda one: (len(one[1] - probes.WANTED.keys()), len(one[1])))
        if needed := [what for what in missed if what not in probes.WANTED]:
            raise UserError(
                f"what the model's chat template writes for {needed[0]} cannot be read back; give its tokenizer a "
                "`response_template` that parses it, or remove its chat template to use toolload's"
            )
        return parser, missed


def get_template_kwargs(record: Trajectory) -> Json:
    """Return the record's `chat_template_kwargs`, without the nulls that a Parquet file pads it with."""
    value = (record.model_extra or {}).get("chat_template_kwargs") or {}
    template_kwargs = parse_json(value) if isinstance(value, str) else value
    if not isinstance(template_kwargs, dict):
        raise UserError(f"chat_template_kwargs must be a JSON object, got {value!r}")
    return {key: item for key, item in template_kwargs.items() if item is not None}


def is_read_back(reply: Message, parsed: Message) -> bool:
    """Text beside a call is left aside, as some templates drop it or make it reasoning."""
    if parsed.reply_error or parsed.calls != reply.calls:
        return False
    return "PROBE REASONING" not in parsed.content if reply.calls else parsed.content.strip() == reply.content.strip()
