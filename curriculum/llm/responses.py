"""What a server's response means: the model's answer, the model's failure, or trouble that is not the model's."""

import json
import re
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from ..storage import Json, value_at
from ..trajectories.record import ReplyError

# How transformers, Groq, Ollama and llama.cpp say that they could not parse what the model wrote.
_MALFORMED_OUTPUT = re.compile(
    r"json parser could not parse|json: (could not parse|input contains)|python-call-list: |transform placeholder"
    r"|response_template fields missing|tool_use_failed|error parsing tool call|failed to parse tool call",
    re.IGNORECASE,
)
# vLLM's parser for gpt-oss.
_HARMONY_ERROR = re.compile(
    r"HarmonyError|tokens remaining in message header|while expecting start token|while waiting for message header"
    r"|^unknown channel: ",
    re.IGNORECASE,
)
# llama.cpp and Ollama. With a status of 4xx, the same words describe the request and not the model's output.
_PARSER_CRASH = re.compile(
    r"does not match the expected|failed to parse (input at pos|JSON|XML)|XML syntax error|expected element type"
    r"|unexpected end of JSON input|invalid character '.{1,6}' (after|in) ",
    re.IGNORECASE,
)
_OUTPUT_LIMIT = re.compile("max_tokens or model output limit was reached")
_OVERFLOW = re.compile(
    r"context[ _](length|window|size)|(prompt|input) is too long|maximum (model|prompt) length"
    r"|the model takes at most|input token count.*exceeds|longer than the maximum|exceeds the maximum allowed length"
    r"|max_tokens must be at least 1, got -",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile("insufficient_quota")
_REFUSAL = re.compile(
    r"unsupported|not support|unrecogni[sz]ed|unknown|unexpected|not (permitted|allowed)", re.IGNORECASE
)
_PROMPT_FIELDS = ("model", "messages", "tools")


class Usage(BaseModel):
    """Of one request. A count that the server did not give is None, never 0."""

    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cached_tokens: int | None = None
    """The part of `prompt_tokens` that the server read from its cache."""
    latency: float = 0.0
    """Seconds for the attempt that was answered, without waits and failed attempts."""
    attempts: int = 1


class Completion(BaseModel):
    message: Json = {}
    """As the server sent it."""
    error: ReplyError | None = None
    """The model's failure, if it is one."""
    usage: Usage = Usage()


class Unanswered(Exception):
    """The server gave no answer, which says nothing about the model. As it stands, it concerns this request alone."""


class Outage(Unanswered):
    """Worth another try."""


class Misconfigured(Unanswered):
    """No other request would do better."""


class BadRequest(Unanswered):
    """HTTP 400 or 422, for a cause that is not the model's."""

    def __init__(self, message: str, parameter: object = None) -> None:
        super().__init__(message)
        self._parameter = parameter

    @property
    def cause(self) -> str:
        """The message without the request that a validation error may quote, which names every setting."""
        return re.split(r"""['"]input['"]:""", str(self))[0]

    def find_refused_setting(self, body: Json) -> str | None:
        """Return the field of `body` that the server refused, unless it is specific to this request's prompt."""
        settings = [name for name in body if name not in _PROMPT_FIELDS]
        if self._parameter:
            return next((name for name in settings if name == self._parameter), None)
        named_settings = (name for name in settings if re.search(rf"\b{re.escape(name)}\b", self.cause))
        return next(named_settings, None) if _REFUSAL.search(self.cause) else None


def read_response(status: int, text: str, max_tokens: int | None) -> Completion:
    """Raises Unanswered."""
    body: Any = None
    with suppress(ValueError, RecursionError):
        body = json.loads(text)
    if not 200 <= status < 300:
        return _read_error(status, text, body)
    try:
        choice = body["choices"][0]
        message, finish = {**choice["message"]}, choice.get("finish_reason")
    except (LookupError, TypeError) as error:
        raise Outage(f"a response with no choices: {_cause(text, body)}") from error
    if finish in ("error", "abort"):
        raise Outage(f"the server ended the reply with {finish!r}")
    if finish == "content_filter":
        raise Unanswered("the server's content filter withheld the reply")
    counts = body.get("usage")
    usage = Usage(
        prompt_tokens=_count(counts, "prompt_tokens"),
        completion_tokens=_count(counts, "completion_tokens"),
        cached_tokens=_count(counts, "prompt_tokens_details", "cached_tokens"),
    )
    # Servers say "tool_calls" even of a reply that they cut off after its first calls.
    cut_off = finish == "length" or (finish == "tool_calls" and usage.completion_tokens == (max_tokens or -1))
    return Completion(message=message, error="token_limit" if cut_off else None, usage=usage)


def _read_error(status: int, text: str, body: Any) -> Completion:
    cause = _cause(text, body)
    # Looked for first, since such a message quotes the model, which can say anything.
    is_malformed = status in (400, 422, 500) and (_MALFORMED_OUTPUT.search(text) or _HARMONY_ERROR.search(cause))
    if is_malformed or (status == 500 and _PARSER_CRASH.search(cause)):
        return Completion(
            message={"content": value_at(body, "error", "failed_generation") or cause}, error="parse_error"
        )
    if status == 400 and _OUTPUT_LIMIT.search(cause):
        return Completion(error="token_limit")
    if status in (400, 413, 422) and _OVERFLOW.search(text):  # with a 5xx, other requests may have filled the cache
        return Completion(error="context_overflow")
    if 300 <= status < 400:
        raise Misconfigured(f"HTTP {status}, a redirect, which is not followed; give the final address")
    if status in (401, 402, 404, 405) or _NO_CREDIT.search(text):
        raise Misconfigured(f"HTTP {status}: {cause}")
    if status in (400, 422):
        raise BadRequest(f"HTTP {status}: {cause}", value_at(body, "error", "param"))
    raise (Outage if status in (408, 409, 429) or status >= 500 else Unanswered)(f"HTTP {status}: {cause}")


def _cause(text: str, body: Any) -> str:
    said = (value_at(body, *path) for path in (("error", "message"), ("error",), ("detail",), ("message",)))
    return next((words for words in said if isinstance(words, str)), text)


def _count(usage: Any, *path: str) -> int | None:
    count = value_at(usage, *path)
    return count if type(count) is int and count >= 0 else None
