"""Detection of the parts of a tool schema that a chat template omits, and restoration of those that a call needs."""

import json
from collections.abc import Callable, Iterator
from functools import lru_cache, reduce
from operator import getitem
from typing import Any, NamedTuple

from pydantic_core import to_json

from ..errors import UserError
from ..storage import Json

SchemaPath = tuple[str | int, ...]

CACHE_SIZE = 16_384

_ANNOTATION_KEYWORDS = frozenset({"title", "$schema", "$id", "$comment"})
_STRUCTURAL_KEYWORDS = frozenset(
    {"properties", "items", "prefixItems", "anyOf", "oneOf", "allOf", "enum", "const", "$ref", "$defs", "definitions"}
)
# Without a second property, removing the first also removes the template's text around the property list.
_PADDING_PROPERTY = {"toolload_padding": {"type": "string", "description": "text"}}


class ToolAudit(NamedTuple):
    tool: Json
    """The tool, with the schemas of `restored_names` appended to its description."""
    restored_names: list[str]
    """Parameters, or root keywords such as `$defs`, whose structure the template omits."""
    omitted_paths: list[SchemaPath]
    """The remaining omissions, such as ("properties", "limit", "maximum")."""


class SchemaAuditor:
    """A part of a schema is omitted if removing it leaves the rendered text unchanged."""

    def __init__(self, render_tools: Callable[[list[Json]], str]) -> None:
        self._render_tools = render_tools
        self._audit_cached = lru_cache(CACHE_SIZE)(self._audit_serialized_tool)
        self._find_omissions_cached = lru_cache(CACHE_SIZE)(self._find_omissions)

    def audit_tool(self, tool: Json) -> ToolAudit:
        return self._audit_cached(to_json(tool))

    def _audit_serialized_tool(self, serialized_tool: bytes) -> ToolAudit:
        tool = json.loads(serialized_tool)
        function = tool["function"]
        restored: Json = {}
        omitted_paths: list[SchemaPath] = []
        for name, schema, fragment in _split_parameters(function.get("parameters") or {}):
            paths = self._find_omissions_cached(to_json(_mask_descriptions(fragment)))
            if any(_is_structural(path, fragment) for path in paths):
                restored[name] = schema
            else:
                omitted_paths += paths
        if restored:
            suffix = f"Parameter schemas: {json.dumps(restored, ensure_ascii=False)}"
            function["description"] = f"{function.get('description') or ''} {suffix}".lstrip()
        return ToolAudit(tool, list(restored), omitted_paths)

    def _find_omissions(self, serialized_fragment: bytes) -> list[SchemaPath]:
        fragment = json.loads(serialized_fragment)
        complete_text = self._render_fragment(fragment)
        paths: list[SchemaPath] = []
        if complete_text is None:  # the template's error is raised when the record is rendered
            return paths
        for path, reduced in _generate_removals(fragment, ()):
            is_inside_omission = bool(paths) and path[: len(paths[-1])] == paths[-1]
            if path != ("properties",) and not is_inside_omission and self._render_fragment(reduced) == complete_text:
                paths.append(path)
        return paths

    def _render_fragment(self, fragment: Json) -> str | None:
        parameters = fragment | {"type": "object", "properties": _PADDING_PROPERTY | fragment.get("properties", {})}
        function = {"name": "probe", "description": "text", "parameters": {"required": []} | parameters}
        try:
            return self._render_tools([{"type": "function", "function": function}])
        except UserError:
            return None


def _split_parameters(parameters: Json) -> Iterator[tuple[str, Any, Json]]:
    """Yield (name, schema, root fragment) for each parameter and root keyword. Fragments recur across tools."""
    for keyword, value in parameters.items():
        if keyword == "properties":
            for name, schema in value.items() if isinstance(value, dict) else ():
                yield name, schema, {"properties": {name: schema}}
        elif keyword not in ("type", "required"):
            yield keyword, value, {keyword: value}


def _mask_descriptions(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {
        key: "text" if key == "description" and item and isinstance(item, str) else _mask_descriptions(item)
        for key, item in value.items()
    }


def _is_property(path: SchemaPath) -> bool:
    return path[-2:-1] == ("properties",)


def _is_structural(path: SchemaPath, fragment: Any) -> bool:
    if path[-1] in ("additionalProperties", "patternProperties"):  # a map's value type, unless it is a boolean
        return _is_property(path) or isinstance(reduce(getitem, path, fragment), dict)
    return _is_property(path) or path[-1] in _STRUCTURAL_KEYWORDS


def _generate_removals(value: Any, parent_path: SchemaPath) -> Iterator[tuple[SchemaPath, Any]]:
    """Yield (path, `value` without that path) for each informative key, parents before their children."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            for path, reduced in _generate_removals(item, (*parent_path, index)):
                yield path, [*value[:index], reduced, *value[index + 1 :]]
    elif isinstance(value, dict):
        for key, item in value.items():
            key_path = (*parent_path, key)
            if _is_property(key_path) or not (key in _ANNOTATION_KEYWORDS or item in ("", [], {})):
                yield key_path, {other: retained for other, retained in value.items() if other != key}
                for path, reduced in _generate_removals(item, key_path):
                    yield path, value | {key: reduced}
