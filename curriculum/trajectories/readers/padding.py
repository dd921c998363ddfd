"""Undoing Arrow's changes to values: null padding, and integers widened to floats.

JSON that was exported from Parquet or a `datasets.Dataset` keeps both. Each call then has the arguments of every other
tool in the data set, as nulls.
"""

from typing import Any

from ...storage import Json, value_at


def has_arrow_padding(row: Json) -> bool:
    """Return whether a parameter's schema is null, or every message has the same keys, `tool_calls` among them."""
    if _has_null_parameter(row.get("tools") or row.get("functions")):
        return True
    messages = row.get("messages")
    if not isinstance(messages, list) or not messages or not isinstance(first := messages[0], dict):
        return False
    is_first_padded = first.get("tool_calls", ()) is None
    return is_first_padded and all(isinstance(other, dict) and other.keys() == first.keys() for other in messages)


def _has_null_parameter(tools: Any) -> bool:
    for tool in tools if isinstance(tools, list) else ():
        parameters = value_at(tool, "function", "parameters") or value_at(tool, "parameters")
        # xLAM's `parameters` is the table of properties itself.
        is_schema = isinstance(parameters, dict) and parameters.get("type") == "object"
        properties = parameters.get("properties") if is_schema else parameters
        if isinstance(properties, dict) and None in properties.values():
            return True
    return False


def remove_schema_padding(tools: Any) -> Any:
    """A schema with no null parameter keeps its nulls, such as `"default": null`."""
    return remove_nulls(tools, None) if _has_null_parameter(tools) else tools


def remove_nulls(value: Any, schema: Any) -> Any:
    """Remove each null field that `schema` does not declare nullable."""
    if isinstance(value, list):
        return [remove_nulls(item, value_at(schema, "items")) for item in value]
    if not isinstance(value, dict):
        return value
    schemas = {name: value_at(schema, "properties", name) for name in value}
    return {
        name: remove_nulls(item, schemas[name])
        for name, item in value.items()
        if item is not None or _is_nullable(schemas[name])
    }


def _is_nullable(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return False
    types, options = schema.get("type"), schema.get("anyOf") or schema.get("oneOf")
    if schema.get("nullable") is True or "null" in (types if isinstance(types, list) else [types]):
        return True
    return isinstance(options, list) and any(map(_is_nullable, options))


def restore_integers(value: Any, schema: Any) -> Any:
    """Arrow makes 2 into 2.0 if any other call has a fraction under the same name. The schema says which it was."""
    if not isinstance(schema, dict):
        return value
    if isinstance(value, dict) and isinstance(fields := schema.get("properties"), dict):
        return {name: restore_integers(item, fields.get(name)) for name, item in value.items()}
    if isinstance(value, list):
        return [restore_integers(item, schema.get("items")) for item in value]
    if isinstance(value, float) and value.is_integer() and schema.get("type") == "integer":
        return int(value)
    return value
