"""JSON Schemas from the type hints of a tool's arguments."""

from collections.abc import Mapping, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NewType, NotRequired, Required, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema
from typing_extensions import is_typeddict

from ..storage import Json

SCALAR_TYPES = (str, int, float, bool)


def is_json_type(hint: Any, enclosing_types: tuple[Any, ...] = ()) -> bool:
    """Return whether every value of type `hint` is JSON. `enclosing_types` ends the recursion of a TypedDict."""
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Annotated, Required, NotRequired):
        return is_json_type(parts[0], enclosing_types)
    if origin in (dict, Mapping) and parts and not _is_string_type(parts[0]):
        return False
    if origin in (list, dict, Sequence, Mapping, Union, UnionType):
        return all(is_json_type(part, enclosing_types) for part in parts)
    if isinstance(hint, NewType):
        return is_json_type(hint.__supertype__, enclosing_types)
    if is_typeddict(hint):
        return hint in enclosing_types or all(
            is_json_type(field, (*enclosing_types, hint)) for field in _get_field_hints(hint).values()
        )
    return origin is Literal or hint in (*SCALAR_TYPES, NoneType, Any, object, list, dict)


def _is_string_type(hint: Any) -> bool:
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _is_string_type(parts[0])
    if origin in (Union, UnionType):
        return any(map(_is_string_type, parts))
    if isinstance(hint, NewType):
        return _is_string_type(hint.__supertype__)
    return any(isinstance(part, str) for part in parts) if origin is Literal else hint in (str, Any, object)


def build_parameters_schema(arguments: type[BaseModel], hints: Mapping[str, Any], notes: Mapping[str, str]) -> Json:
    """Return the schema of `arguments`, with `$defs` only for recursive types.

    `notes` are the docstring's descriptions by argument. They take precedence over the docstring of a TypedDict.
    """
    generated = arguments.model_json_schema(schema_generator=_SchemaGenerator)
    _add_annotated_descriptions(generated, hints)
    inliner = _ReferenceInliner(generated.get("$defs", {}))
    schema = inliner.inline_references(generated)
    for name, field in generated["properties"].items():
        if name in notes and "description" not in field:
            schema["properties"][name]["description"] = notes[name]
    return schema | ({"$defs": inliner.recursive_definitions} if inliner.recursive_definitions else {})


def _get_field_hints(typed_dict: Any) -> dict[str, Any]:
    # localns resolves the self-reference of a class that is defined inside a function.
    return get_type_hints(typed_dict, localns={typed_dict.__name__: typed_dict}, include_extras=True)


def _add_annotated_descriptions(schema: Json, hints: Mapping[str, Any]) -> None:
    """Use the text of `Annotated[T, "text"]`, which pydantic ignores, as the property's description."""
    for name, hint in hints.items():
        _add_description(schema["properties"].get(name), hint)


def _add_description(schema: Any, hint: Any) -> None:
    if not isinstance(schema, dict) or not (parts := get_args(hint)):
        return
    origin = get_origin(hint)
    if origin in (Annotated, Required, NotRequired):
        if texts := [item for item in parts[1:] if isinstance(item, str)]:
            schema.setdefault("description", texts[-1])
        _add_description(schema, parts[0])
    elif origin in (list, Sequence, dict, Mapping):
        _add_description(schema.get("items", schema.get("additionalProperties")), parts[-1])
    elif origin in (Union, UnionType):
        members = [part for part in parts if part is not NoneType]
        options = [option for option in schema.get("anyOf", ()) if option != {"type": "null"}]
        # pydantic merges members that have equal schemas.
        for option, member in zip(options, members, strict=True) if len(options) == len(members) else ():
            _add_description(option, member)
        if len(options) == 1 and "description" in options[0] and "description" not in schema:
            schema["description"] = options[0].pop("description")


class _SchemaGenerator(GenerateJsonSchema):
    def typed_dict_schema(self, schema: core_schema.TypedDictSchema) -> Json:
        generated = super().typed_dict_schema(schema)
        if typed_dict := schema.get("cls"):
            _add_annotated_descriptions(generated, _get_field_hints(typed_dict))
        return generated


class _ReferenceInliner:
    def __init__(self, definitions: Json) -> None:
        self._definitions = definitions
        self.recursive_definitions: Json = {}

    def inline_references(self, schema: Json, enclosing_names: tuple[str, ...] = ()) -> Json:
        """Return `schema` with each non-recursive `$ref` inlined, and without keys that only cost tokens."""
        if name := schema.get("$ref", "").rpartition("/")[2]:
            if name not in enclosing_names:
                siblings = {key: value for key, value in schema.items() if key != "$ref"}
                return self.inline_references(self._definitions[name] | siblings, (*enclosing_names, name))
            if name not in self.recursive_definitions:
                self.recursive_definitions[name] = {}  # the definition reaches this branch again
                self.recursive_definitions[name] = self.inline_references(self._definitions[name], (name,))
        inlined: Json = {}
        for key, value in sorted(schema.items(), key=lambda item: (item[0] != "type", item[0])):
            if key == "anyOf":
                inlined[key] = [self.inline_references(option, enclosing_names) for option in value]
            elif key in ("properties", "patternProperties"):
                inlined[key] = {field: self.inline_references(part, enclosing_names) for field, part in value.items()}
            elif key in ("items", "additionalProperties", "propertyNames") and isinstance(value, dict):
                inlined[key] = self.inline_references(value, enclosing_names)
            elif key not in ("title", "$defs", "additionalProperties"):
                inlined[key] = value
        return inlined
