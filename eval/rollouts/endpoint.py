"""The policy of a model behind an OpenAI-compatible server."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...curriculum.chat.format import ChatFormat, get_template_kwargs
from ...curriculum.llm.client import Client
from ...curriculum.llm.conversation import Conversation, Request
from ...curriculum.llm.endpoint import NEUTRAL_PENALTIES
from ...curriculum.llm.responses import Completion, Unanswered, Usage
from ...curriculum.llm.wire import from_wire, has_call_markup, to_wire
from ...curriculum.progress import log
from ...curriculum.storage import write_jsonl
from ...curriculum.trajectories.record import Message
from .episode import Episode
from .evaluation import MAX_NEW_TOKENS

USAGE_FILE = "usage.jsonl"


class EndpointPolicy:
    sends_tool_choice = True

    def __init__(
        self, client: Client, max_new_tokens: int = MAX_NEW_TOKENS, round_: int = 1, parser: ChatFormat | None = None
    ) -> None:
        """Rounds share no replies. With a `parser`, calls that the server leaves as text are read here."""
        self.usage: dict[str, list[Usage]] = defaultdict(list)
        """Of each task, its requests in order."""
        self.unscored: dict[str, str] = {}
        """Of each task that the server left undecided, the cause."""
        self._client = client
        self._max_new_tokens = max_new_tokens
        self._round = round_
        self._parser = parser

    def play(self, episodes: Sequence[Episode]) -> Iterator[Episode]:
        # Long tasks first, so that the run does not end on a few of them with the server idle.
        yield from self._client.converse(map(self._play, sorted(episodes, key=lambda one: -len(one.task.messages))))
        for cause, count in Counter(self.unscored.values()).most_common(3):
            log.warning("%d tasks got no answer from the server: %s", count, cause)
        _warn_if_calls_are_not_parsed(episodes)

    def save_usage(self, folder: Path) -> None:
        rows = (
            {
                "id": task,
                "requests": [request.model_dump() for request in requests],
                "unscored": self.unscored.get(task),
            }
            for task, requests in sorted(self.usage.items())
        )
        write_jsonl(folder / USAGE_FILE, rows)

    def _play(self, episode: Episode) -> Conversation[Episode]:
        task = episode.task
        usage = self.usage[task.id]  # a task comes back if it goes on with repair or retries
        try:
            while episode.success is None:
                fields = {
                    "messages": to_wire(episode.messages),
                    "tools": task.tools or None,
                    "tool_choice": episode.tool_choice,
                    "max_tokens": self._max_new_tokens,
                    "chat_template_kwargs": get_template_kwargs(task) or None,
                    **NEUTRAL_PENALTIES,
                }
                completion = yield Request(fields, {"id": task.id, "round": self._round})
                usage.append(completion.usage)
                episode.requests.append(completion.usage)
                episode.advance(self._reply(episode, completion))
        except Unanswered as cause:
            self.unscored[task.id] = str(cause)
        return episode

    def _reply(self, episode: Episode, completion: Completion) -> Message:
        reply, chat, tools = from_wire(completion), self._parser, episode.task.tools
        if chat is None or completion.error or completion.message.get("tool_calls"):
            return reply
        chat = chat.configure_for(episode.task)
        generated = [*chat.encode([reply.content])[0], chat.tokenizer.eos_token_id]
        return chat.parse(chat.prompt(episode.messages, tools), generated, tools)


def _warn_if_calls_are_not_parsed(episodes: Sequence[Episode]) -> None:
    replies = [message for episode in episodes for message in episode.messages if message.role == "assistant"]
    if replies and not any(reply.calls for reply in replies) and any(episode.task.calls for episode in episodes):
        as_text = sum(has_call_markup(reply.content) for reply in replies)
        log.warning(
            "The server returned no tool call at all, and %d of its replies hold one as text. This score may measure "
            "its set-up and not the model: check its chat template and tool parser, or use --parse-with.",
            as_text,
        )
