"""From a container's text to a checked trajectory."""

from itertools import chain

from ...errors import UserError
from ...storage import Json, check_format, value_at
from ..record import Trajectory
from .formats import as_chat
from .limits import MAX_CALLS, check_count, decode
from .masks import describe_ignored_weights
from .padding import has_arrow_padding, remove_nulls, remove_schema_padding, restore_integers
from .raw import Raw
from .replies import join_split_replies
from .unparsed import find_call_markup, find_unparsed_fields, find_unparsed_text

USER_LOAD_KEY = "user_load"


def as_trajectory(
    raw: Raw, default_id: str, tools: list[Json], keep_malformed: bool = False, notes: list[str] | None = None
) -> Trajectory:
    """`tools` are for a record that has none. Changes that the user must know of are appended to `notes`."""
    notes = [] if notes is None else notes
    row = _decode_row(raw)
    format_version = row.get("format_version")
    is_foreign = format_version is None
    if is_foreign:
        _rename_user_load(row, notes)
    elif (reward := value_at(raw.header, "rewards", str(row.get("id")))) is not None:
        row.setdefault("reward", reward)
    is_padded = is_foreign and _remove_record_padding(row)
    row = as_chat(row, raw.header, tools, keep_malformed)
    lists = (message.get("tool_calls") for message in row["messages"])
    check_count(sum(len(calls) for calls in lists if isinstance(calls, list)), MAX_CALLS, "calls")
    if row.get("id") in (None, ""):
        row["id"] = default_id
    if not keep_malformed:
        _unquote_arguments(row)
    trajectory = Trajectory.model_validate(row)
    if tools and not trajectory.tools:
        # Load depends on the tools on offer.
        trajectory.tools, trajectory.load, trajectory.load_version = tools, None, None
    if raw.from_arrow or is_padded:
        _restore_arguments(trajectory, row, is_padded, notes)
    if is_foreign:
        _check_all_parsed(trajectory, keep_malformed)
    # A log scored in format version 1 had none of these checks, and must still open.
    if is_unchecked_log := format_version == 1 and trajectory.load and trajectory.initial_state is None:
        notes += chain(find_unparsed_fields(trajectory), find_unparsed_text(trajectory))
    if is_foreign or is_unchecked_log:
        trajectory.messages = join_split_replies(trajectory.messages, notes)
    notes += describe_ignored_weights(row)
    for index in raw.repeated_reply_indexes:
        trajectory.messages[index].weight, trajectory.messages[index].trained_elsewhere = 0, True
    return trajectory


def _decode_row(raw: Raw) -> Json:
    if raw.problem:
        raise UserError(raw.problem)
    try:
        raw.text.encode()
    except UnicodeEncodeError as error:
        raise UserError("not UTF-8 text; save it as UTF-8") from error
    row = decode(raw.text)
    if not isinstance(row, dict):
        raise UserError("expected a JSON object: in JSON Lines, one on each line")
    return check_format(row)


def _rename_user_load(row: Json, notes: list[str]) -> None:
    load = row.get("load")
    if load is None or (isinstance(load, dict) and "intrinsic" in load):
        return
    if USER_LOAD_KEY in row:
        raise UserError(f"the column `load` is not toolload's, and `{USER_LOAD_KEY}` is taken; rename one of them")
    row[USER_LOAD_KEY] = row.pop("load")
    notes.append(f"the column `load` is not toolload's, and is kept as `{USER_LOAD_KEY}`")


def _remove_record_padding(row: Json) -> bool:
    """Remove the padding from the tool schemas, and return whether the record has any."""
    is_padded = has_arrow_padding(row)
    for key in ("tools", "functions") if is_padded else ():
        if key in row:
            row[key] = remove_schema_padding(row[key])
    return is_padded


def _get_raw_functions(row: Json) -> list[Json]:
    """Return each call's object with `name` and `arguments`, before validation and in the order of the calls."""
    functions = []
    for message in row["messages"]:
        calls = message.get("tool_calls") or [message.get("function_call")]
        for call in calls if isinstance(calls, list) else ():
            if isinstance(call, dict) and (function := call.get("function") or call) and isinstance(function, dict):
                functions.append(function)
    return functions


def _unquote_arguments(row: Json) -> None:
    """A logger that serializes an already serialized `arguments` leaves a JSON string inside a JSON string."""
    for function in _get_raw_functions(row):
        while isinstance(text := function.get("arguments"), str) and text.startswith('"'):
            function["arguments"] = decode(text)


def _restore_arguments(trajectory: Trajectory, row: Json, is_padded: bool, notes: list[str]) -> None:
    schemas = trajectory.parameters
    for call, function in zip(trajectory.calls, _get_raw_functions(row), strict=True):
        arguments = call.arguments
        if is_padded and isinstance(function.get("arguments"), dict):  # Arrow does not pad JSON inside a string
            arguments = remove_nulls(arguments, schemas.get(call.name))
            if arguments != call.arguments:
                notes.append("null arguments are removed, as the record has Arrow's null padding")
        call.arguments = restore_integers(arguments, schemas.get(call.name))


def _check_all_parsed(trajectory: Trajectory, keep_malformed: bool) -> None:
    """With `keep_malformed`, the text is a model's own, so call markup in it is that model's `parse_error`."""
    causes = chain(find_unparsed_fields(trajectory), () if keep_malformed else find_unparsed_text(trajectory))
    if cause := next(causes, None):
        raise UserError(cause)
    for message in trajectory.messages if keep_malformed else ():
        if message.role == "assistant" and not message.tool_calls and find_call_markup(message.content):
            message.reply_error = message.reply_error or "parse_error"
