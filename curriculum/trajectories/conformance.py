"""Whether a call's arguments fit its tool's schema."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

from pydantic_core import SchemaValidator, core_schema

from ..storage import Json
from .readers.schemas import as_parameters

_PYTHON_TYPES = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
}
_REMARKS = frozenset({"description", "default", "title", "examples", "format"})


def schema_problem(arguments: Json, parameters: Json) -> str | None:
    """None if the arguments fit, or if the schema itself is broken and so says nothing."""
    return None if plainly_fits(arguments, parameters) else first_violation(arguments, as_parameters(parameters))


def unlisted_argument(arguments: Json, parameters: Json) -> str | None:
    """JSON Schema allows such an argument unless told otherwise, but few functions do."""
    listed = parameters.get("properties") or as_parameters(parameters).get("properties")
    if not isinstance(listed, dict) or parameters.get("additionalProperties") or "patternProperties" in parameters:
        return None
    return next((name for name in arguments if name not in listed), None)


def plainly_fits(value: Any, schema: Any) -> bool:
    """Settles the common case some thirty times faster than jsonschema. False only means that it must be asked."""
    if not isinstance(schema, dict):
        return False
    for key, rule in schema.items():
        if key == "type":
            fits = isinstance(rule, str) and type(value) in _PYTHON_TYPES.get(rule, ())
        elif key == "properties" and isinstance(value, dict) and isinstance(rule, dict):
            fits = all(name in rule and plainly_fits(item, rule[name]) for name, item in value.items())
        elif key == "required" and isinstance(value, dict) and isinstance(rule, list):
            fits = all(isinstance(name, str) and name in value for name in rule)
        elif key == "items" and isinstance(value, list):
            fits = all(plainly_fits(item, rule) for item in value)
        elif key == "enum":
            fits = isinstance(value, str) and isinstance(rule, list) and value in rule
        else:
            fits = key in _REMARKS and not isinstance(rule, dict)
        if not fits:
            return False
    return True


def first_violation(arguments: Json, schema: Json) -> str | None:
    from referencing import Registry

    try:
        # With a registry of its own, jsonschema does not fetch a `$ref` to a URL.
        error = next(_validator_class()(schema, registry=Registry()).iter_errors(arguments), None)
    except Exception:  # a malformed schema can raise anything
        return None
    path = ".".join(map(str, error.absolute_path)) if error else ""
    return error and (f"{path}: {error.message}" if path else error.message)


@cache
def _validator_class() -> Any:
    import jsonschema
    from jsonschema.validators import extend

    def pattern(_validator: Any, expression: str, value: Any, _schema: Json) -> Iterator[Exception]:
        if isinstance(value, str) and not _matcher(expression).isinstance_python(value):
            yield jsonschema.ValidationError(f"{value!r} does not match {expression!r}")

    return extend(jsonschema.Draft202012Validator, {"pattern": pattern})


@lru_cache(maxsize=256)
def _matcher(expression: str) -> SchemaValidator:
    """pydantic's engine takes linear time, where Python's can backtrack for hours."""
    return SchemaValidator(core_schema.str_schema(pattern=expression))
