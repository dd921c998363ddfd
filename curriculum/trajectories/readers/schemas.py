"""Tool definitions in their many spellings, as OpenAI function schemas."""

import re
from pathlib import Path
from typing import Any

from ...errors import UserError, located
from ...storage import Json, read_lines
from .literals import read_values

PARAMETER_KEYS = ("parameters", "input_schema", "inputSchema")

_RENAMED = dict.fromkeys(PARAMETER_KEYS, "parameters") | {
    "name_for_model": "name",
    "description_for_model": "description",
}
_JSON_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_TYPES = {name: name for name in _JSON_TYPES} | {
    **{"str": "string", "int": "integer", "long": "integer", "float": "number", "double": "number"},
    **{"bool": "boolean", "list": "array", "tuple": "array", "set": "array", "dict": "object"},
}
_PYTHON_TYPE = re.compile(r"(?:optional\[)?(\w+)(?:\[(.*?)\]+|\])?(?:,.*)?", re.DOTALL)
_SCHEMAS_BY_NAME = ("properties", "$defs", "definitions")
_SCHEMAS_WITHIN = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")


def read_tools(path: str | Path) -> list[Json]:
    """A JSON list of tools, one tool a line, or an object that has them under `tools`."""
    text = "".join(read_lines(Path(path)))
    with located(str(path)):
        values = read_values(text)
        if len(values) == 1 and isinstance(values[0], dict):
            values = values[0].get("tools") or values[0].get("functions") or values
        if not (tools := as_tools(values)):
            raise UserError("no tools")
    return tools


def as_tools(given: Any) -> list[Json]:
    """Any of them may be JSON in a string."""
    items = given if isinstance(given, list) else [] if given is None else [given]
    with located("tools"):
        return [_as_tool(tool) for item in items for tool in (read_values(item) if isinstance(item, str) else [item])]


def looks_like_tool(value: Any) -> bool:
    function = value.get("function", value) if isinstance(value, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        return False
    # An example of a call may have `parameters` too, but they hold plain values.
    described = [function[key] for key in PARAMETER_KEYS if isinstance(function.get(key), dict)]
    return any("description" in function or "properties" in schema for schema in described) or (
        function is not value and "arguments" not in function
    )


def _as_tool(tool: Any) -> Json:
    given = tool.get("function", tool) if isinstance(tool, dict) else None
    if not isinstance(given, dict) or not isinstance(given.get("name", given.get("name_for_model")), str):
        raise UserError("each tool must be a function schema with a name")
    function = {_RENAMED.get(key, key): value for key, value in given.items() if key not in ("type", "cache_control")}
    required = function.pop("required", None)
    if parameters := function.get("parameters"):
        if isinstance(parameters, str):
            parameters = next(iter(read_values(parameters)), {})
        if not isinstance(parameters, dict):
            raise UserError(f"tool {function['name']!r} must give its arguments as a JSON Schema under 'parameters'")
        function["parameters"] = as_parameters(parameters)
        if isinstance(required, list) and required:
            function["parameters"].setdefault("required", required)
    return {"type": "function", "function": function}


def as_parameters(parameters: Json) -> Json:
    """JSON Schema, from JSON Schema, from the same with Python's types, or from xLAM's bare table of arguments."""
    properties = parameters.get("properties")
    has_properties = isinstance(properties, dict) and all(isinstance(field, dict) for field in properties.values())
    if not parameters or has_properties or not all(isinstance(field, dict) for field in parameters.values()):
        return _as_schema(parameters)
    required = [name for name, field in parameters.items() if field.get("required", _needs_value(field)) is True]
    return _as_schema({"type": "object", "properties": parameters, "required": required})


def _needs_value(field: Json) -> bool:
    """xLAM's fields are taken from Python signatures."""
    kind = str(field.get("type", "string")).lower()
    return kind not in _JSON_TYPES and "optional" not in kind and "default" not in field


def _as_schema(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_as_schema(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    converted: Json = {}
    for key, value in schema.items():
        if key == "type" and isinstance(value, str):
            converted = converted | _as_type(value) | converted
        elif key in _SCHEMAS_BY_NAME and isinstance(value, dict):
            converted[key] = {name: _as_schema(field) for name, field in value.items()}
        elif key != "required" or isinstance(value, list):
            converted[key] = _as_schema(value) if key in _SCHEMAS_WITHIN else value
    if isinstance(fields := schema.get("properties"), dict):
        flagged = [name for name, field in fields.items() if isinstance(field, dict) and field.get("required") is True]
        if flagged:
            converted.setdefault("required", flagged)
    return converted


def _as_type(name: str) -> Json:
    """A type that JSON has no name for, such as `Any` or a union, allows anything."""
    if name in _JSON_TYPES:
        return {"type": name}
    found = _PYTHON_TYPE.fullmatch(name[:100].strip().lower())
    if not found or found[1] not in _TYPES:
        return {}
    items = found[1] in ("list", "set") and found[2] and _as_type(found[2] + "]" * found[2].count("["))
    return {"type": _TYPES[found[1]]} | ({"items": items} if items else {})
