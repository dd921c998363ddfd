"""Small conversations that show what a chat template does."""

from ..storage import Json
from ..trajectories.record import Function, Message


def _tool(name: str, description: str, **types: str) -> Json:
    properties: Json = {key: {"type": kind, "description": "A value."} for key, kind in types.items()}
    parameters = {"type": "object", "properties": properties, "required": list(types)[:1]}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


TOOLS = [
    _tool("probe", "PROBE SCHEMA", probe_place="string", probe_count="integer"),
    _tool("typed", "Types.", text="string", ratio="number", flag="boolean", nested="object", rows="array"),
    _tool("odd-name.v2", "A name.", **{"odd-key": "string"}),
]
BARE_TOOLS = [{"type": "function", "function": {"name": "bare"}}]
CALL = Function(name="probe", arguments={"probe_place": "PROBE ARGUMENT", "probe_count": 3})
SECOND_CALL = Function(name="typed", arguments={"text": "SECOND ARGUMENT"})
REQUEST = Message(role="user", content="Hello")
CALLING = Message.calling(CALL)
RESULT = Message.answering(CALL, "PROBE RESULT")
ANSWER = Message(role="assistant", content="Done.")
CONVERSATION = [REQUEST, CALLING, RESULT, ANSWER]
TALKING = [REQUEST, CALLING.model_copy(update={"content": "PROBE TEXT"}), RESULT, ANSWER]
PARALLEL = Message.calling(CALL, SECOND_CALL)
REASONING = Message.model_validate({**CALLING.to_json(), "reasoning_content": "PROBE REASONING"})


def _typed(**arguments: object) -> Message:
    return Message.calling(Function(name="typed", arguments=arguments))


NEEDED = {
    "a call": CALLING,
    "a reply with no call": ANSWER,
    "a call with no arguments": _typed(),
    "numbers and booleans": _typed(text="007", ratio=-1e-12, flag=False),
    "nested arguments": _typed(nested={"a": [{"b": None, "c": "it's"}, True, 2.5], "d": {}}, rows=["1", 1, []]),
    "quotes, backslashes and line breaks": _typed(text='a "b", it\'s C:\\new\n(x=1), {y: [2]} <b> &', rows=['"\\\n']),
    "an empty string": _typed(text=""),
}
"""A template is refused unless these replies are read back."""

WANTED = {
    "parallel calls": PARALLEL,
    "reasoning": REASONING,
    "arguments nested five deep": _typed(nested={"a": [{"b": {"c": [1]}}]}),
    "spaces at the ends of a string": _typed(text="  a\n"),
    "`-` or `.` in a tool's name": Message.calling(Function(name="odd-name.v2", arguments={})),
    "`-` in an argument's name": Message.calling(Function(name="probe", arguments={"odd-key": "a"})),
}
"""The parser that reads most of these back is taken."""

SYSTEM = Message(role="system", content="PROBE SYSTEM")
LATER_SYSTEM = Message(role="system", content="LATER SYSTEM")
JSON_RESULT = Message.answering(CALL, '{"probe": "JSON RESULT"}')

_NESTED = {"type": "object", "properties": {"SCHEMA_1": {"type": "string", "description": "SCHEMA_2"}}}
_DETAILED_PROPERTIES = {
    "rows": {"type": "array", "items": _NESTED, "description": "SCHEMA_3"},
    "description": {"type": "string", "description": "SCHEMA_4", "pattern": "SCHEMA_5", "default": "SCHEMA_6"},
    "either": {"anyOf": [{"type": "string", "enum": ["SCHEMA_7"]}, {"$ref": "#/$defs/Row"}]},
    "nested": {"type": "object", "properties": {"size": {"type": "integer", "enum": [8001], "maximum": 8002}}},
}
_DETAILED_PARAMETERS = {
    "type": "object",
    "properties": _DETAILED_PROPERTIES,
    "required": ["rows"],
    "$defs": {"Row": {"const": "SCHEMA_8"}},
}
DETAILED_TOOLS = [
    {"type": "function", "function": {"name": "detailed", "description": "Text.", "parameters": _DETAILED_PARAMETERS}}
]
DETAILED_MARKERS = [*(f"SCHEMA_{number}" for number in range(1, 9)), "8001", "8002"]
"""A template that prints all of these prints schemas in full, so its tools need no audit."""
