"""The options of every command that talks to a served model."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..curriculum.errors import UserError, located
from ..curriculum.llm.endpoint import CONCURRENCY, KEY_VARIABLE, RETRIES, TIMEOUT, Endpoint
from ..curriculum.storage import parse_json

BaseUrl = Annotated[str | None, Option(help="That model's OpenAI-compatible server, up to /v1.")]
Replies = Annotated[Path | None, Option(help="The cache and record of its replies. [default: beside --out]")]
ApiKeyEnv = Annotated[
    str | None,
    Option(help=f"The variable that holds the server's key. [default: {KEY_VARIABLE}, for OpenAI and loopback only]"),
]
Concurrency = Annotated[int | None, Option(min=1, help=f"Requests in flight. [default: {CONCURRENCY}]")]
Timeout = Annotated[float | None, Option(help=f"Seconds to wait for a response. [default: {TIMEOUT:g}]")]
HttpRetries = Annotated[int | None, Option(min=0, help=f"More tries when the server fails. [default: {RETRIES}]")]
Temperature = Annotated[float | None, Option(min=0, help="The served model's temperature. [default: 0]")]
ExtraBody = Annotated[str | None, Option(help="A JSON object of more fields for each request; null removes one.")]


def endpoint_of(
    model: str | None,
    base_url: str | None,
    api_key_env: str | None,
    concurrency: int | None,
    timeout: float | None,
    http_retries: int | None,
    temperature: float | None,
    extra_body: str | None,
) -> Endpoint | None:
    """None without a base URL: there is no default host."""
    with located("--extra-body"):
        fields = None if extra_body is None else parse_json(extra_body)
    if extra_body is not None and not isinstance(fields, dict):
        raise UserError("--extra-body must be a JSON object")
    if fields and temperature is not None and "temperature" in fields:
        raise UserError("--temperature has no effect, since --extra-body sets 'temperature'; give only one")
    settings = {"api_key_env": api_key_env, "concurrency": concurrency, "timeout": timeout, "retries": http_retries}
    settings |= {"temperature": temperature, "extra_body": fields}
    given = {name: value for name, value in settings.items() if value is not None}
    if base_url is None:
        if given:
            option = next(iter(given)).replace("retries", "http_retries").replace("_", "-")
            raise UserError(f"--{option} is for a served model, and needs --base-url")
        return None
    if not model:
        raise UserError("--base-url needs the name that the server knows its model by")
    return Endpoint(model, base_url, **given)


def check_output_limit(endpoint: Endpoint | None, max_new_tokens: int | None) -> None:
    """Refuse a `max_new_tokens` that the endpoint's extra body replaces or removes."""
    fields = endpoint.extra_body if endpoint else {}
    if max_new_tokens is not None and ("max_tokens" in fields or fields.get("max_completion_tokens") is not None):
        raise UserError("--max-new-tokens has no effect, since --extra-body sets the output limit; give only one")


def journal_beside(out: Path, replies: Path | None) -> Path:
    """The replies of scored.jsonl go to scored.replies.jsonl."""
    if replies and replies.resolve() == out.resolve():
        raise UserError("--replies and --out name the same file")
    return replies or out.with_suffix(".replies.jsonl")
