"""Reading a tool's result."""

import json
import re
from typing import Any

# BFCL's simulators also report an error after a failed status, inside a list and as plain text.
_ERROR = re.compile(
    r"""\s*\[?\s*(\{\s*("\w+": false, )?["']error["']:(?!\s*(null|none|false))|'?error\b)""", re.IGNORECASE
)
_PYTHON_TOKEN = re.compile(r"""'((?:[^'\\]|\\.)*)'|"(?:[^"\\]|\\.)*"|\b(True|False|None)\b""")
_JSON_CONSTANTS = {"True": "true", "False": "false", "None": "null"}


def error_result(message: str) -> str:
    return json.dumps({"error": message}, ensure_ascii=False)


def is_error(result: str) -> bool:
    return bool(_ERROR.match(result))


def parse_result(result: str) -> Any:
    """JSON, or a list or dict as Python prints it. Raises ValueError or RecursionError for anything else."""
    try:
        return json.loads(result)
    except ValueError:
        if not result.startswith(("[", "{")):
            raise
        return json.loads(_PYTHON_TOKEN.sub(_as_json, result))


def parsed(result: str) -> Any:
    """The result's value or, if it has no structure, its text."""
    try:
        return parse_result(result)
    except (ValueError, RecursionError):
        return result


def _as_json(token: re.Match[str]) -> str:
    if token[1] is None:
        return _JSON_CONSTANTS.get(token[0], token[0])
    return '"' + token[1].replace("\\'", "'").replace('"', '\\"') + '"'
