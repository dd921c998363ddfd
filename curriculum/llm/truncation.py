"""Detection of a server that silently drops the start of a prompt that exceeds its context, as Ollama does."""

import json
import math
from typing import TypeVar

from ..errors import UserError
from .conversation import Conversation, Request
from .responses import Completion, Unanswered

T = TypeVar("T")

MIN_PROMPT_TOKENS = 1024
"""Half of Ollama's smallest default context. Shorter prompts are not checked."""
MAX_CHARACTERS_PER_TOKEN = 5
SHORT_PADDING_WORDS = 16
VERIFIED_MARGIN = 1.25
"""A prompt that fits with 50% more tokens shows that those with 25% more characters fit."""


class TruncationDetector:
    """A low `prompt_tokens` only raises a suspicion: templates drop old reasoning, and some counts omit the cache.

    The test is a probe: the same request with padding in its first user message, which a server drops first.
    """

    def __init__(self) -> None:
        self._verified_characters = 0.0

    def monitor_conversation(self, conversation: Conversation[T]) -> Conversation[T]:
        """Relay `conversation`, and raise UserError before it receives the completion of a truncated prompt."""
        previous_tokens = 0
        try:
            request = next(conversation)
            while True:
                try:
                    completion = yield request
                    if prompt_tokens := completion.usage.prompt_tokens:
                        yield from self._check_prompt(request, prompt_tokens, previous_tokens)
                        previous_tokens = prompt_tokens
                except Unanswered as error:
                    request = conversation.throw(error)
                else:
                    request = conversation.send(completion)
        except StopIteration as end:
            return end.value

    def _check_prompt(self, request: Request, prompt_tokens: int, previous_tokens: int) -> Conversation[None]:
        if max(prompt_tokens, previous_tokens) < MIN_PROMPT_TOKENS:
            return
        character_count = _count_characters(request)
        is_suspect = prompt_tokens <= previous_tokens or character_count > MAX_CHARACTERS_PER_TOKEN * prompt_tokens
        if not is_suspect or character_count <= self._verified_characters:
            return
        long_word_count = prompt_tokens // 2
        probe_tokens = yield from self._count_probe_tokens(request, long_word_count)
        if probe_tokens and probe_tokens >= prompt_tokens + long_word_count / 2:
            self._verified_characters = max(self._verified_characters, VERIFIED_MARGIN * character_count)
        if character_count <= self._verified_characters:
            return
        # The long padding does not fit behind a prompt that is near the limit; the short one does.
        probe_tokens = yield from self._count_probe_tokens(request, SHORT_PADDING_WORDS)
        # Truncation leaves the count unchanged. A count that omits the cached prefix can fall.
        if probe_tokens is None or abs(probe_tokens - prompt_tokens) >= SHORT_PADDING_WORDS / 2:
            self._verified_characters = max(self._verified_characters, character_count)
            return
        raise UserError(
            f"the server truncates long prompts: prompt_tokens is {prompt_tokens} for a request of {character_count} "
            "characters, and does not grow when text is added. Raise its context length (OLLAMA_CONTEXT_LENGTH for "
            "Ollama), then run again with a new --out, since the stored replies answer truncated prompts"
        )

    def _count_probe_tokens(self, request: Request, word_count: int) -> Conversation[int | None]:
        """Return the `prompt_tokens` of the padded request. A probe that fails must not leave its task unscored."""
        try:
            probe: Completion = yield _pad_request(request, word_count)
        except Unanswered:
            return None
        if probe.error == "context_overflow":  # the server reports overflows
            self._verified_characters = math.inf
        return probe.usage.prompt_tokens


def _count_characters(request: Request) -> int:
    """Count the prompt without reasoning fields, which a template may omit."""
    messages = [[message.get("content"), message.get("tool_calls")] for message in request.fields["messages"]]
    return len(json.dumps([request.fields.get("tools"), messages], ensure_ascii=False))


def _pad_request(request: Request, word_count: int) -> Request:
    """Each word of padding is at least one token."""
    messages = list(request.fields["messages"])
    index = next((index for index, message in enumerate(messages) if message["role"] == "user"), 0)
    messages[index] = messages[index] | {"content": "padding " * word_count + messages[index]["content"]}
    return Request(request.fields | {"messages": messages}, request.about | {"probe": "truncation"})
