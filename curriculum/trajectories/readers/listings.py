"""Tools that are listed in a prompt's text.

The listing leaves the text, along with the stock wording on how to write a call: the chat template of the model
in training prints both in its own way.
"""

import re
from functools import lru_cache

from ...errors import UserError, located
from ...storage import Json
from .literals import Cursor
from .schemas import as_tools, looks_like_tool

_START = re.compile(r"""(?:\[\s*+)?\{\s*+["'](?:name|type|description|function|parameters)["']\s*+:""")
_TAGGED = re.compile(r"<tools>\s*+(?=[\[{])")
_CALL_EXAMPLE = r"\s*<tool_call>.{0,200}?</tool_call>"
_STOCK_WORDING = re.compile(
    "|".join(
        [
            # Qwen
            r"# Tools\s+You may call one or more functions to assist with the user query\.",
            r"You are provided with function signatures within <tools> ?</tools> XML tags[.:]",
            rf"For each function call,? return a json object .{{0,200}}?XML tags[^\n]{{0,60}}:{_CALL_EXAMPLE}",
            # Hermes
            r"Here are the available tools:",
            r"Use the following pydantic model json schema for each tool call you will make: [^\n]{0,400}\}",
            # Kimi
            r"<\|im_system\|>tool_declare<\|im_middle\|>\s*<\|im_end\|>",
            # ToolACE and BFCL
            r"Here is a list of functions in JSON format that you can invoke[.:]",
            r"Should you decide to return the function call\(s\)[.,]",
            r"(?:If you decide to invoke any of the function\(s\),\s+you MUST p|P)ut it in the format of \[.{0,200}?\]",
            r"NO other text MUST be included\.|You SHOULD NOT include any other text in the response\.",
            r"</?tools>|\[/?AVAILABLE_TOOLS\]|\[(?:BEGIN|END) OF AVAILABLE TOOLS\]",
        ]
    ),
    re.DOTALL,
)
_REQUEST = "\nUser: "


def take_listing(messages: list[Json]) -> list[Json]:
    """Take the tools out of the system text or, if they are between <tools> tags, out of the first request."""
    for at, message in enumerate(messages):
        role, text = message.get("role"), message.get("content")
        if isinstance(text, str) and (role in ("system", "developer") or (role == "user" and "<tools>" in text)):
            with located(f"messages.{at}: the tools in its text"):
                tools, rest = (_split_cached if len(text) < 50_000 else _split)(text, role == "user")
            if tools:
                instructions, marker, request = rest.partition(_REQUEST) if role == "user" else (rest, "", "")
                if marker:
                    parts = [{"role": "system", "content": instructions.strip()}, message | {"content": request}]
                    if at and messages[0].get("role") == "system" and isinstance(messages[0].get("content"), str):
                        messages[0]["content"] += "\n\n" + parts.pop(0)["content"]
                else:
                    parts = [message | {"content": rest}] if rest or role == "user" else []
                messages[at : at + 1] = parts
                return tools
        if role == "user":
            break
    return []


def _split(text: str, only_tagged: bool) -> tuple[list[Json], str]:
    cursor, found, kept, kept_from = Cursor(text), [], [], 0
    tagged = _TAGGED.search(text)
    if only_tagged and not tagged:
        return [], text
    while start := tagged or _START.search(text, cursor.at):
        begin = cursor.at = start.end() if tagged else start.start()
        listed = _read_listing(cursor, bool(tagged))
        if listed:
            found += listed
            kept.append(text[kept_from:begin])
            kept_from = cursor.at
        if tagged:
            break
    if not found:
        return [], text
    rest = _STOCK_WORDING.sub("", "".join([*kept, text[kept_from:]]))
    return as_tools(found), re.sub(r"\n(?:[ \t]*+\n)++", "\n\n", rest).strip()


_split_cached = lru_cache(maxsize=64)(_split)

_AFTER_LISTING = re.compile(r"[,.]?")


def _read_listing(cursor: Cursor, is_tagged: bool) -> list[Json]:
    """Between tags, everything must be a tool. Elsewhere, what is not one is ordinary text."""
    listed = []
    try:
        while not listed or (is_tagged and cursor.peek() in ("[", "{")):
            value = cursor.value()
            listed += value if isinstance(value, list) else [value]
            cursor.match(_AFTER_LISTING)
            if not value:
                break
    except UserError:
        if is_tagged:
            raise
        return []
    # A tool that takes no arguments is known only by the company that it keeps.
    are_named = all(isinstance(item, dict) and ("name" in item or "function" in item) for item in listed)
    return listed if is_tagged or (are_named and any(map(looks_like_tool, listed))) else []
