"""Plain typed functions as tools: their schemas, and a simulator that runs them."""

import inspect
import json
import pickle
import re
import textwrap
from collections.abc import Callable
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from ..errors import first_problem
from ..storage import Json
from ..trajectories.results import error_result, parsed
from .type_schemas import SCALAR_TYPES, build_parameters_schema, is_json_type


class ToolError(Exception):
    """Raised by a tool, before it changes anything, to answer with an error."""


class TextResult(str):
    """The result of a tool that returned a `str`, which is passed to the model unquoted."""


def decode_result(result: str) -> Any:
    """Return the value of a simulator's result. The text "123" stays text; text that holds a list or dict is parsed."""
    value = parsed(result)
    return str(result) if isinstance(result, TextResult) and not isinstance(value, dict | list) else value


def find(state: Json, table: str, key: str) -> Json:
    if key not in state[table]:
        raise ToolError(f"{key} is not among the {table}")
    return state[table][key]


class Toolkit:
    """Each tool takes the state first, then its arguments. Its docstring is its description."""

    def __init__(self, tables: tuple[str, ...] = ()) -> None:
        """`tables` are the keys that every state must have."""
        self._tables = tables
        self.tools: dict[str, tuple[Callable[..., Any], type[BaseModel]]] = {}
        self.schemas: dict[str, Json] = {}

    def tool(self, function: Callable[..., Any]) -> Callable[..., Any]:
        name, hints = function.__name__, get_type_hints(function, include_extras=True)
        parameters = list(inspect.signature(function).parameters.values())
        if not parameters or hints.get(parameters.pop(0).name) in SCALAR_TYPES:
            raise TypeError(f"the first parameter of {name} must be the state")
        fields: dict[str, Any] = {
            one.name: (hints.get(one.name, Any), ... if one.default is one.empty else one.default) for one in parameters
        }
        for argument, (hint, _) in fields.items():
            if not is_json_type(hint):
                raise TypeError(
                    f"{name}: {argument} must have a JSON type; use Literal[...] for an enum, str for a date, "
                    "list for a tuple or a set, str for the keys of a dict, and TypedDict for an object"
                )
        arguments = create_model(name, __config__=ConfigDict(strict=True, extra="forbid"), **fields)
        description, notes = _read_docstring(inspect.getdoc(function) or "")
        schema = build_parameters_schema(arguments, hints, notes)
        described: Json = {"name": name, "description": description, "parameters": schema}
        self.tools[name] = function, arguments
        self.schemas[name] = {"type": "function", "function": described}
        return function

    def start(self, state: Json) -> "ToolkitSimulator":
        tables = {table: state[table] for table in self._tables or state}
        return ToolkitSimulator(self, pickle.loads(pickle.dumps(tables)))


def _read_docstring(text: str) -> tuple[str, dict[str, str]]:
    """The description, and each argument's from a Google-style `Args:`. transformers' parser would import torch."""
    section = r"(?m)^(Args|Returns|Raises):\n((?:[ \t].*\n|\n(?=[ \t]))+)"
    listed = dict(re.findall(section, f"{text}\n")).get("Args", "")
    _, *parts = re.split(r"(?m)^(\w+)(?: \(.*?\))?:", textwrap.dedent(listed))
    notes = {name: " ".join(note.split()) for name, note in zip(parts[::2], parts[1::2], strict=True)}
    return re.sub(r"\n{3,}", "\n\n", re.sub(section, "", f"{text}\n")).strip(), notes


class ToolkitSimulator:
    def __init__(self, toolkit: Toolkit, state: Json) -> None:
        self._toolkit = toolkit
        self.state = state

    def offers(self, tool: str) -> bool:
        return tool in self._toolkit.tools

    def call(self, tool: str, arguments: Json) -> str:
        function, signature = self._toolkit.tools[tool]
        try:
            value = function(self.state, **dict(signature.model_validate(arguments)))
            return TextResult(value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        except ValidationError as error:
            return error_result(first_problem(error))
        except ToolError as error:
            return error_result(str(error))
        except Exception as error:  # a model's odd arguments must not end an evaluation, whoever wrote the tool
            return error_result(f"{type(error).__name__}: {error}")

    def judged_state(self) -> object:
        return self.state
