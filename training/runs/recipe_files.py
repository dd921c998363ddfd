"""Reading a recipe's settings from a shipped or a user's YAML file, and from `key=value` overrides."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ...curriculum.errors import UserError, located, unknown
from ...curriculum.storage import Json, expand_path, read_lines
from ...recipes import SHIPPED

_IMPLICIT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")
_YAML_OVERRIDE = re.compile(r"""\[.*\]|\{.*\}|".*"|'.*'|null|~""", re.DOTALL)


class RecipeSettings(NamedTuple):
    """Scalars are still text, which the recipe's field types convert."""

    file: Json
    overrides: Json
    is_shipped: bool


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text. YAML 1.1 would read 010 as 8, 10:3 as 603 and yes as true, whatever the field."""

    yaml_implicit_resolvers = {
        first: [resolver for resolver in resolvers if resolver[0] in _IMPLICIT_TAGS]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [str(key.value) for key, _ in node.value]
        for key in keys:
            if keys.count(key) > 1:  # YAML would keep the last without a word
                raise UserError(f"the key {key!r} appears twice")
        return super().construct_mapping(node, deep)


def _parse_yaml(text: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        cause = re.sub(r'\s*in "<unicode string>",', " at", str(error))
        raise UserError(f"not valid YAML: {' '.join(cause.split())}") from error


def _parse_override(override: str) -> tuple[str, Any]:
    """Only a list, a mapping, a quoted string or null is YAML. Any other value is literal text, `#` included."""
    key, equals, value = override.partition("=")
    if not equals:
        raise UserError(f"expected key=value, not {override!r}")
    if not value.strip():  # most likely an unset shell variable
        raise UserError(f"{key}= has no value; write {key}=null to unset it")
    with located(key):
        return key, _parse_yaml(value) if _YAML_OVERRIDE.fullmatch(value.strip()) else value


def read_settings(name: str | Path, overrides: Sequence[str], values: Json) -> RecipeSettings:
    path = SHIPPED.get(str(name), expand_path(name))
    if not path.is_file() and not path.suffix.endswith("ml"):
        raise unknown("recipe", str(name), SHIPPED)
    text = "".join(read_lines(path))
    with located(f"recipe {name}"):
        file_settings = _parse_yaml(text)
        if not isinstance(file_settings, dict):
            raise UserError("expected lines of `key: value`")
        merged: Json = {}
        for key, value in [*map(_parse_override, overrides), *values.items()]:
            if key in merged:
                raise UserError(f"{key} is given twice, as {merged[key]!r} and as {value!r}; give it once")
            merged[key] = value
    return RecipeSettings(file_settings, merged, str(name) in SHIPPED)
