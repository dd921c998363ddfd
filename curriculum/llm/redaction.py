"""Removal of the API key from what a server sends back."""

import json
import re
from contextlib import suppress

PLACEHOLDER = "[key]"


def compile_key_pattern(key: str) -> re.Pattern[str]:
    """Match the ASCII `key` with any character escaped as in JSON (at any nesting depth), a URL or HTML."""

    def match_character(character: str) -> str:
        code = ord(character)
        literal = r"\\+" if character == "\\" else r"(?:(?<!\\)\\++)?" * (character in '/"') + re.escape(character)
        return rf"(?:{literal}|(?i:(?<!\\)\\++u{code:04x}|%{code:02x}|&#x{code:x};|&#0*{code};))"

    return re.compile("".join(map(match_character, key)))


def redact_response(text: str, key_pattern: re.Pattern[str]) -> str:
    """Return the response body without the key. JSON is re-encoded first, which removes optional escapes."""
    normalized = text
    with suppress(ValueError, RecursionError):
        normalized = json.dumps(json.loads(text), ensure_ascii=False)
    redacted, match_count = key_pattern.subn(PLACEHOLDER, normalized)
    return redacted if match_count else text
