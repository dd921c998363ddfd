"""Calls that are written as text: between Hermes tags, as ToolACE's Python-like list, or as bare JSON."""

import re
from collections.abc import Collection
from typing import Any

from ...errors import UserError, located
from ...storage import Json
from .limits import MAX_CALLS, check_count
from .literals import Cursor, read_values

CALL_TAG = "<tool_call>"

_TOOL_NAME = re.compile(r"[^()\[\]{}\n=\"]{1,200}+(?=\()")
_ARGUMENT_NAME = re.compile(r"""([^=(),\n]{1,200}+)=""")
_JSON_CALL = re.compile(r"""(?:\[\s*+)?\{\s*+"(?:name|arguments)"\s*+:""")


def as_call(given: Any) -> Json:
    function = given.get("function", given) if isinstance(given, dict) else None
    if not isinstance(function, dict) or "name" not in function:
        raise UserError("a call must be an object with a 'name' and 'arguments'")
    key = next((key for key in ("arguments", "parameters", "input", "args") if key in function), None)
    if key is None and (others := sorted(function.keys() - {"name", "id", "type"})):
        raise UserError(f"a call has {others} but no 'arguments'")
    return {"id": given.get("id"), "function": {"name": function["name"], "arguments": function.get(key)}}


def as_calls(given: Any) -> list[Json]:
    """One call or a list of them, as JSON or in a string."""
    if isinstance(given, str):
        given = read_values(given)
    return [as_call(call) for call in (given if isinstance(given, list) else [given])]


def split_reasoning(text: str) -> tuple[str, str]:
    """What opens the text between <think> tags, and the rest."""
    reasoning, closing, rest = text.partition("</think>")
    if closing and (reasoning := reasoning.lstrip()).startswith("<think>"):
        return reasoning.removeprefix("<think>").strip(), rest.lstrip()
    return "", text


def split_calls(text: str, offered: Collection[str], is_answered: bool) -> tuple[str, list[Json]]:
    """The text without its calls, and the calls.

    Brackets occur in prose too, so untagged text counts only if it names an offered tool, is answered by a result,
    or reads through as calls with named arguments.
    """
    bare = text.strip()
    if _JSON_CALL.match(bare):
        try:
            calls = as_calls(bare)
            if is_answered or any(str(call["function"]["name"]) in offered for call in calls):
                return "", calls
        except UserError:
            pass
    elif bare.startswith("["):
        try:
            calls = _listed_calls(bare, offered)
            named = (call["function"]["arguments"] or call["function"]["name"] in offered for call in calls)
            if calls and (is_answered or any(named)):
                return "", calls
        except UserError as error:
            if (is_answered and CALL_TAG not in text) or _offered_name(Cursor(bare, 1), offered):
                raise UserError(f"a list of calls cannot be read: {error}") from error
    if CALL_TAG in text:
        with located(f"a {CALL_TAG} cannot be read"):
            return _tagged_calls(text)
    return text, []


def _tagged_calls(text: str) -> tuple[str, list[Json]]:
    cursor, prose, calls = Cursor(text), [], []
    while (start := text.find(CALL_TAG, cursor.at)) >= 0:
        prose.append(text[cursor.at : start].strip())
        cursor.at = start + len(CALL_TAG)
        calls += as_calls(cursor.value())
        check_count(len(calls), MAX_CALLS, "calls")
        # A server that stops at the closing tag leaves it out.
        if not cursor.take("</tool_call>") and cursor.peek():
            raise cursor.expected("</tool_call>")
    return "\n".join(filter(None, [*prose, text[cursor.at :].strip()])), calls


def _offered_name(cursor: Cursor, offered: Collection[str]) -> str | None:
    """A name may hold brackets and commas itself, so the longest that fits is taken."""
    cursor.peek()
    ahead = cursor.text[cursor.at : cursor.at + 200]
    names = (ahead[: bracket.start()] for bracket in re.finditer(r"\(", ahead))
    return max((name for name in names if name.rstrip() in offered), key=len, default=None)


def _listed_calls(text: str, offered: Collection[str]) -> list[Json]:
    cursor, calls = Cursor(text, 1), []
    while cursor.has_item("]", not calls):
        name = _offered_name(cursor, offered) or ((found := _TOOL_NAME.match(text, cursor.at)) and found[0])
        if not name:
            raise cursor.expected("a tool's name and '('")
        cursor.at += len(name) + 1
        arguments: Json = {}
        while cursor.has_item(")", not arguments):
            if not (found := cursor.match(_ARGUMENT_NAME)):
                raise cursor.expected("name=value")
            if (argument := found[1].strip().strip("'\"")) in arguments:
                raise UserError(f"the argument {argument!r} is given twice")
            arguments[argument] = cursor.value()
        calls.append({"function": {"name": name.rstrip(), "arguments": arguments}})
        check_count(len(calls), MAX_CALLS, "calls")
    if cursor.peek():
        raise cursor.expected("nothing after the list")
    return calls
