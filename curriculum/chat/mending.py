"""Values that a template writes and that a response template has no means to read back."""

import json
import re
from contextlib import suppress
from typing import Any

from ..errors import UserError
from ..storage import Json, parse_json
from ..trajectories.readers.literals import Cursor
from ..trajectories.record import Function

GEMMA_QUOTE = '<|"|>'

_GEMMA_CALL = re.compile(r"(<\|tool_call>call:[^{<]*)(.*?)(?=<tool_call\|>|\Z)", re.DOTALL)
_GEMMA_PART = re.compile(
    r'<\|"\|>.*?<\|"\|>|(?<=[:,\[])(?P<none>None)(?=[,}\]])|(?<=[{,])(?P<key>[^{}\[\],:"<]+)(?=:)', re.DOTALL
)


def with_gemma_json(text: str) -> str:
    """Gemma 4 writes keys bare, whatever they hold, and some of its templates write null as `None`."""

    def part(found: re.Match[str]) -> str:
        return "null" if found["none"] else json.dumps(found["key"].strip()) if found["key"] else found[0]

    return _GEMMA_CALL.sub(lambda call: call[1] + _GEMMA_PART.sub(part, call[2]), text)


def type_bare_values(call: Function, tools: list[Json]) -> None:
    """Where values are written without quotes, transformers types only JSON whose schema names that very type."""
    schema = next((tool["function"] for tool in tools if tool["function"]["name"] == call.name), {})
    root = schema.get("parameters") or {}
    properties = root["properties"] if isinstance(root.get("properties"), dict) else {}
    for key, value in call.arguments.items():
        if isinstance(value, str) and not _takes_text(properties.get(key), root, set()):
            call.arguments[key] = _literal(value)


def _takes_text(schema: Any, root: Json, visited_references: set[str]) -> bool:
    if not isinstance(schema, dict):
        return False
    kinds, choices = _listed(schema, "type"), _listed(schema, "enum", "const")
    options = _listed(schema, "anyOf", "oneOf", "allOf")
    if isinstance(reference := schema.get("$ref"), str) and reference not in visited_references:
        visited_references.add(reference)
        options.append(_resolve_reference(reference, root))
    return (
        any(kind in ("string", "str") for kind in kinds)
        or any(isinstance(choice, str) for choice in choices)
        or any(_takes_text(option, root, visited_references) for option in options)
    )


def _resolve_reference(reference: str, root: Json) -> Any:
    """Return the subschema of `root` that `reference` names, or None. An empty registry fetches no URL."""
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable

    with suppress(Unresolvable):
        return Registry().resolver_with_root(Resource.opaque(root)).lookup(reference).contents


def _listed(schema: Json, *keys: str) -> list[Any]:
    values = [schema[key] for key in keys if key in schema]
    return [item for value in values for item in (value if isinstance(value, list) else [value])]


def _literal(text: str) -> Any:
    """The value that the text spells as JSON or as Python prints it, unless that is a string; otherwise the text."""
    with suppress(UserError):
        value = Cursor(text).value()
        if not isinstance(value, str) and (text.strip() == repr(value) or value == parse_json(text)):
            return value
    return text
