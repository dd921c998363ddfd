"""Where a model is served, and how to ask it."""

import ipaddress
import math
import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from ..errors import UserError
from ..storage import Json

KEY_VARIABLE = "OPENAI_API_KEY"
CONCURRENCY = 8
TIMEOUT = 300.0
RETRIES = 8

NEUTRAL_PENALTIES: Json = {"repetition_penalty": 1.0, "frequency_penalty": 0.0, "presence_penalty": 0.0}
"""Servers take an omitted penalty from the model's generation config, and apply it at temperature 0 too."""

_OPENAI_URL = re.compile(r"https://([a-z]+\.)?api\.openai\.com(/|$)")
_OURS_TO_SET = {"model", "messages", "tools", "stream", "n"}


@dataclass(frozen=True)
class Endpoint:
    """It holds the name of the key's variable and never the key, so that it can be printed and stored."""

    model: str
    base_url: str
    api_key_env: str | None = None
    """Without one, OPENAI_API_KEY is sent to OpenAI's API and to a loopback address, and to no other host."""
    concurrency: int = CONCURRENCY
    timeout: float = TIMEOUT
    retries: int = RETRIES
    temperature: float = 0.0
    extra_body: Json = field(default_factory=dict)
    """More fields for every request. A null removes a field."""

    def __post_init__(self) -> None:
        _check_url(self.base_url)
        object.__setattr__(self, "base_url", self.base_url.rstrip("/").removesuffix("/chat/completions"))
        if self.concurrency < 1 or self.retries < 0 or not 0 < self.timeout < math.inf:
            raise UserError("the concurrency and the time-out must be above 0, and the retries at least 0")
        if not 0 <= self.temperature < math.inf:
            raise UserError(f"the temperature must be 0 or more, not {self.temperature}")
        if not isinstance(self.extra_body, dict):
            raise UserError("the extra body must be a JSON object")
        if taken := sorted(_OURS_TO_SET & self.extra_body.keys()):
            raise UserError(f"the extra body cannot set {taken[0]!r}")

    @property
    def identity(self) -> Json:
        """What can change a reply."""
        return {name: getattr(self, name) for name in ("model", "base_url", "temperature", "extra_body")}

    @property
    def is_loopback(self) -> bool:
        host = urlsplit(self.base_url).hostname or ""
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    def body(self, fields: Json) -> Json:
        whole = {"model": self.model, "temperature": self.temperature} | fields | self.extra_body
        if self.extra_body.get("max_completion_tokens") is not None:  # OpenAI refuses a request with both limits
            whole.pop("max_tokens", None)
        template_kwargs = fields.get("chat_template_kwargs")
        if template_kwargs and isinstance(whole["chat_template_kwargs"], dict):  # extra_body overrides single keys
            whole["chat_template_kwargs"] = template_kwargs | whole["chat_template_kwargs"]
        return {name: value for name, value in whole.items() if value is not None}

    def key(self) -> str:
        """Empty if there is none. No message repeats the variable's name, in case a key was given as that."""
        is_openai = _OPENAI_URL.match(self.base_url)
        if not (self.api_key_env or is_openai or self.is_loopback):
            return ""
        key = os.environ.get(self.api_key_env or KEY_VARIABLE, "").strip()
        if self.api_key_env and not key:
            raise UserError("the environment variable named for the API key is not set; give its name, not the key")
        if not (key.isascii() and key.isprintable()):
            raise UserError("the API key in the environment holds a character that cannot be sent in a header")
        return key


def _check_url(url: str) -> None:
    """No message repeats the URL, which may hold a secret."""
    try:
        parts = urlsplit(url)
        is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        parts, is_whole = None, False
    if not parts or not is_whole or not url.isprintable() or " " in url:
        raise UserError("the base URL must look like http://localhost:8000/v1")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise UserError("the base URL is stored, so it cannot hold a login or a query; see --api-key-env")
