"""One BFCL simulator, run so that no call can affect another task."""

import decimal
import inspect
import json
import operator
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, lru_cache, reduce
from random import Random
from types import ModuleType
from typing import Any

from ...storage import Json
from . import wheel
from .limits import check_bounds

BFCL_DOMAINS = {
    "GorillaFileSystem": "gorilla_file_system",
    "MathAPI": "math_api",
    "MessageAPI": "message_api",
    "TicketAPI": "ticket_api",
    "TradingBot": "trading_bot",
    "TravelAPI": "travel_booking",
    "TwitterAPI": "posting_api",
    "VehicleControlAPI": "vehicle_control",
}

_SOURCES = "eval_checker/multi_turn_eval/func_source_code"
_PRIVATE_PREFIX = "_toolload_bfcl_"
_INVALID_FIELDS = "Invalid fields for update: "
_INVALID_CLASS = "Invalid travel class. Must be one of "
_JSON_SCHEMA_TYPES = {"dict": "object", "float": "number"}


@cache
def _module(name: str) -> ModuleType:
    """Load a file of the hash-checked wheel under a private name, so that an installed bfcl_eval is left alone."""
    source = wheel.read_text(f"{_SOURCES}/{name}.py")
    package = f"bfcl_eval.{_SOURCES.replace('/', '.')}."
    if package in source:
        _module("long_context")
    module = sys.modules[_PRIVATE_PREFIX + name] = ModuleType(_PRIVATE_PREFIX + name)
    # From Python 3.12, sum() rounds differently, and results must be the same on every machine.
    vars(module)["sum"] = lambda numbers: reduce(operator.add, numbers, 0)
    exec(compile(source.replace(package, _PRIVATE_PREFIX), f"bfcl_eval/{name}.py", "exec"), vars(module))
    return module


@cache
def signatures(domain: str) -> dict[str, list[inspect.Parameter]]:
    """The parameters of each of the domain's tools."""
    methods = inspect.getmembers(getattr(_module(BFCL_DOMAINS[domain]), domain), inspect.isfunction)
    return {name: [*inspect.signature(method).parameters.values()][1:] for name, method in methods if name[0] != "_"}


class BfclToolkit:
    def __init__(self, domain: str) -> None:
        self._domain = domain

    @property
    def schemas(self) -> dict[str, Json]:
        return _schemas(self._domain)

    def start(self, state: Json) -> "BfclSimulator":
        return BfclSimulator(self._domain, state)


@cache
def _schemas(domain: str) -> dict[str, Json]:
    return {
        tool["name"]: {
            "type": "function",
            "function": {
                "name": tool["name"],
                "description": tool["description"],
                "parameters": _as_json_schema(tool["parameters"]),
            },
        }
        for tool in wheel.read_rows(f"data/multi_turn_func_doc/{BFCL_DOMAINS[domain]}.json")
    }


def _as_json_schema(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    return {
        key: _JSON_SCHEMA_TYPES.get(item, item) if key == "type" and isinstance(item, str) else _as_json_schema(item)
        for key, item in schema.items()
    }


class _Dice:
    """A simulator's `Random`, kept pickled. It is seldom used, and would be most of the cost of copying a state."""

    def __init__(self, random: Random) -> None:
        self._pickled = pickle.dumps(random)

    def randint(self, lowest: int, highest: int) -> int:
        return self._draw(Random.randint, lowest, highest)

    def uniform(self, lowest: float, highest: float) -> float:
        return self._draw(Random.uniform, lowest, highest)

    def _draw(self, method: Callable[..., Any], *bounds: float) -> Any:
        drawn, self._pickled = _advance_random(self._pickled, method, *bounds)
        return drawn


@lru_cache(maxsize=256, typed=True)  # every copy of a state repeats the same draws
def _advance_random(pickled: bytes, method: Callable[..., Any], *bounds: float) -> tuple[Any, bytes]:
    random = pickle.loads(pickled)
    return method(random, *bounds), pickle.dumps(random)


class BfclSimulator:
    def __init__(self, domain: str, state: Json) -> None:
        self._tools = signatures(domain)
        self.state = getattr(_module(BFCL_DOMAINS[domain]), domain)()
        if hasattr(self.state, "_load_scenario"):
            self.state._load_scenario(pickle.loads(pickle.dumps(state)))
        if hasattr(self.state, "_random"):
            self.state._random = _Dice(self.state._random)

    def offers(self, tool: str) -> bool:
        return tool in self._tools

    def call(self, tool: str, arguments: Json) -> str:
        # Defaults are passed as copies because `mention` extends the one that `post_tweet` stores.
        defaults = {given.name: given.default for given in self._tools[tool] if given.default is not given.empty}
        with _own_precision() if tool in ("logarithm", "square_root") else nullcontext():
            try:
                check_bounds(self.state, tool, arguments)
                return _as_bfcl_prints(getattr(self.state, tool)(**pickle.loads(pickle.dumps(defaults | arguments))))
            except Exception as error:  # the simulators do not check their arguments
                return f"Error during execution: {error}"

    def judged_state(self) -> object:
        return {name: value for name, value in vars(self.state).items() if not name.startswith("_")}


@contextmanager
def _own_precision() -> Iterator[None]:
    """Two tools set the precision of the whole process, and their results print by it."""
    import mpmath

    with decimal.localcontext(decimal.DefaultContext), mpmath.workdps(15):
        yield


def _as_bfcl_prints(result: Any) -> str:
    if not isinstance(result, dict):
        return str(result)
    error = result.get("error")
    if isinstance(error, str) and error.startswith(_INVALID_FIELDS):  # joined from a set, in hash order
        result = {"error": _INVALID_FIELDS + ", ".join(sorted(error.removeprefix(_INVALID_FIELDS).split(", ")))}
    elif isinstance(error, str) and error.startswith(_INVALID_CLASS):  # and so is this
        result = result | {"error": _INVALID_CLASS + "{'business', 'economy', 'first'}"}
    try:
        return json.dumps(result)
    except (TypeError, ValueError):
        return str(result)
