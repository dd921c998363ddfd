"""One HTTP request, tried again for as long as the server is at fault."""

import json
import random
import threading
import time
from collections.abc import Mapping
from contextlib import suppress

import httpx2

from ..progress import SECONDS_BETWEEN_LINES, log
from ..storage import Json
from ..text import clipped, format_command
from .compatibility import RequestAdapter
from .endpoint import Endpoint
from .redaction import PLACEHOLDER, compile_key_pattern, redact_response
from .responses import BadRequest, Completion, Misconfigured, Outage, Unanswered, read_response

FIRST_WAIT = 0.5
LONGEST_WAIT = 60.0
RETRIES_BEFORE_CONTACT = 2
"""An address that has never answered is more likely mistyped than down."""
OUTAGES_IN_A_ROW = 8
"""This many requests, or all in flight if that is more, use up their retries before the server is given up."""
SHORTEST_SECRET = 12
"""A shorter key may be an ordinary word, which must not be taken out of the model's replies."""


class Connection:
    """Safe to share between threads.

    The `openai` package is not used: it sends headers from the environment to any host, and its retries would give a
    model another try wherever a server answers 500 to its malformed output.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self.given_up: str | None = None
        """Why no more requests are sent."""
        self._endpoint = endpoint
        self._key = endpoint.key()
        self._key_pattern = compile_key_pattern(self._key)
        self._adapter = RequestAdapter(endpoint.extra_body)
        self._stopped = threading.Event()
        self._lock = threading.Lock()
        self._has_contact = False
        self._outages = 0
        self._paused_until = self._quiet_until = 0.0
        self._client = httpx2.Client(
            base_url=endpoint.base_url,
            headers={"Authorization": f"Bearer {self._key or 'EMPTY'}", "Accept": "application/json"},
            timeout=httpx2.Timeout(endpoint.timeout, connect=min(endpoint.timeout, 10)),
            follow_redirects=False,  # these two keep requests, and the key, to the host that was named
            trust_env=not endpoint.is_loopback,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=endpoint.concurrency),
        )

    def complete(self, body: Json) -> Completion:
        """Raises Unanswered."""
        completion = self._with_retries(body)
        unlimited = {name: value for name, value in body.items() if name not in ("max_tokens", "max_completion_tokens")}
        if completion.error == "context_overflow" and not completion.message and unlimited != body:
            # vLLM and others refuse a prompt that fits, unless the longest reply allowed would fit behind it too.
            completion = self._with_retries(unlimited)
            completion.error = "context_overflow" if completion.error == "token_limit" else completion.error
        return completion

    def stop(self, why: str) -> None:
        """Requests in flight end as they will, but nothing more is sent."""
        self.given_up = self.given_up or why
        self._stopped.set()

    def close(self) -> None:
        self._client.close()

    def _with_retries(self, body: Json) -> Completion:
        attempts, wait = 0, 0.0
        while not self._stopped.wait(max(wait, self._paused_until - time.monotonic())):
            attempts += 1
            try:
                completion = self._attempt(body)
            except Unanswered as trouble:
                cause = self._printable(str(trouble))
                if not self._is_worth_retrying(trouble, cause, attempts):
                    raise type(trouble)(cause) from None
                wait = min(FIRST_WAIT * 2 ** min(attempts - 1, 16), LONGEST_WAIT) * random.uniform(0.75, 1.25)
            else:
                self._outages = 0
                completion.usage.attempts = attempts
                return completion
        raise Unanswered(self.given_up)

    def _is_worth_retrying(self, trouble: Unanswered, cause: str, attempts: int) -> bool:
        if isinstance(trouble, Misconfigured):
            self.stop(cause)
        if not isinstance(trouble, Outage):
            return False
        retries = self._endpoint.retries if self._has_contact else min(self._endpoint.retries, RETRIES_BEFORE_CONTACT)
        with self._lock:
            if attempts > retries:
                self._outages += 1
                if not self._has_contact or self._outages >= max(OUTAGES_IN_A_ROW, self._endpoint.concurrency):
                    self.stop(cause)
            elif time.monotonic() > self._quiet_until:
                self._quiet_until = time.monotonic() + SECONDS_BETWEEN_LINES
                log.warning("Trying again after %s", cause)
        return attempts <= retries

    def _attempt(self, body: Json) -> Completion:
        sent_body = self._adapter.adapt_request(body)
        try:
            completion = self._send_request(sent_body)
        except BadRequest as error:
            self._adapter.record_refusal(error.cause, sent_body)
            if self._adapter.adapt_request(body) != sent_body:
                return self._attempt(body)
            if setting := error.find_refused_setting(sent_body):
                raise Misconfigured(
                    f"the server's refusal of the setting {setting!r}, which you can change, or omit with "
                    f"--extra-body {format_command(json.dumps({setting: None}))} ({error})"
                ) from None
            raise
        self._adapter.restore_completion(completion, body)
        return completion

    def _send_request(self, body: Json) -> Completion:
        started = time.monotonic()
        response = self._post(body)
        latency = time.monotonic() - started
        text = redact_response(response.text, self._key_pattern) if len(self._key) >= SHORTEST_SECRET else response.text
        if response.status_code == 401 and not self._key:
            raise Misconfigured("HTTP 401: no key was sent; --api-key-env names the variable that holds the key")
        if response.status_code in (429, 503):  # a limit is the account's, so every request waits
            self._paused_until = max(self._paused_until, time.monotonic() + _asked_wait(response.headers))
        completion = read_response(
            response.status_code, text, body.get("max_completion_tokens", body.get("max_tokens"))
        )
        completion.usage.latency = round(latency, 4)
        return completion

    def _post(self, body: Json) -> httpx2.Response:
        try:
            response = self._client.post("/chat/completions", json=body)
        except httpx2.RequestError as error:
            self._has_contact |= not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
            is_timeout = isinstance(error, httpx2.TimeoutException)
            raise Outage("a time-out" if is_timeout else f"a failed connection: {error}") from None
        self._has_contact = True
        return response

    def _printable(self, cause: str) -> str:
        """One short line. Servers quote a wrong key back."""
        line = " ".join((self._key_pattern.sub(PLACEHOLDER, cause) if self._key else cause).split())
        return clipped(line, 300)


def _asked_wait(headers: Mapping[str, str]) -> float:
    """Retry-After, if it is in seconds."""
    with suppress(KeyError, ValueError):
        if (seconds := float(headers["retry-after"])) > 0:
            return min(seconds, 5 * LONGEST_WAIT)
    return 0.0
