"""What toolload puts in place of a model's chat template, or ahead of it."""

import inspect
import json
import re
from datetime import datetime
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..storage import Json

PINNED_DATE = datetime(2025, 1, 1)

_REPLACED = "".join(f' | replace("%{code}", "{PINNED_DATE:%{code}}")' for code in "aAbBdHIjmMpSyY")
_PIN = f'{{%- macro strftime_now(format) -%}}{{{{- format{_REPLACED} | replace("%-d", "1") -}}}}{{%- endmacro %}}\n'
_QUOTED_CONTENT = re.compile(r"""\b(message(?:\.content|\[['"]content['"]\]))\s*\|\s*tojson\b(?!\()""")
_UNQUOTED_JSON = r"""(\1 if \1 is string and \1[:1] in ["{", "["] else \1 | tojson)"""


def tool_template(tokenizer: Any) -> str:
    """For models whose own template cannot show tools."""
    settings = "".join(f"{{%- set {name} = {json.dumps(text)} -%}}\n" for name, text in _markers(tokenizer).items())
    return settings + Path(__file__).with_name("tool_template.jinja").read_text(encoding="utf-8")


def _markers(tokenizer: Any) -> dict[str, str]:
    vocabulary = tokenizer.get_vocab()
    if "<|im_start|>" in vocabulary and "<|im_end|>" in vocabulary:
        start = tokenizer.bos_token if tokenizer.bos_token != "<|im_start|>" else None
        return {"start": start or "", "opening": "<|im_start|>", "closing": "<|im_end|>"}
    if not tokenizer.eos_token:
        raise UserError("its tokenizer has no end-of-sequence token to end a turn with")
    return {"start": tokenizer.bos_token or "", "opening": "### ", "closing": tokenizer.eos_token}


def with_pinned_date(template: Any) -> Any:
    """Today's date would give a run other tokens tomorrow. The pin is in the text, so checkpoints carry it along."""
    if isinstance(template, dict):
        return {name: with_pinned_date(text) for name, text in template.items()}
    if template and "strftime_now" in template and "macro strftime_now(" not in template:
        return _PIN + template
    return template


def remove_date_pin(template: Any) -> Any:
    """Invert `with_pinned_date`, so that a served template prints the current date."""
    if isinstance(template, dict):
        return {name: remove_date_pin(text) for name, text in template.items()}
    return template and template.removeprefix(_PIN)


def unquote_json_results(template: Any) -> Any:
    """Patch `message.content | tojson`, which encodes a JSON result twice. Checkpoints and servers get the patch."""
    if isinstance(template, dict):
        return {name: unquote_json_results(text) for name, text in template.items()}
    return _QUOTED_CONTENT.sub(_UNQUOTED_JSON, template)


def select_template_kwargs(tokenizer: Any, template_kwargs: Json) -> Json:
    """Retain the keys that the template names, except those that would override `apply_chat_template`'s arguments."""
    reserved = {"messages", "self", *inspect.signature(tokenizer.apply_chat_template).parameters} - {"documents"}
    identifiers = set(re.findall(r"\w+", str(tokenizer.chat_template))) - reserved
    return {key: value for key, value in template_kwargs.items() if key in identifiers}
