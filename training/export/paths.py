"""Removing this machine's absolute paths from the files of an export, which may be published."""

import re
import shlex
from pathlib import Path
from typing import Any

from ...curriculum.storage import cache_folder
from ...eval.models.hub import parse_snapshot_path
from ...eval.models.tiny import TINY_MODEL

_LABELED_PATH = re.compile(r" /.*/")
"""The directories in a key such as `schedule file /home/me/key.py`."""


def is_hub_id(name: str) -> bool:
    """`name` is a result of `get_portable_model_name`."""
    return not name.startswith(".") and name != TINY_MODEL


def get_portable_model_name(source: str) -> str:
    """Return the name under which `source` is published: a Hub id, or a relative path, which is never taken for one."""
    path = Path(source)
    if not path.is_absolute():
        return source
    if snapshot := parse_snapshot_path(path):
        return "@".join(snapshot)
    if path.parent == cache_folder().resolve() and path.name.startswith(TINY_MODEL):
        return TINY_MODEL
    working_directory = Path.cwd()
    # From / or /home, the relative path would be the absolute one in all but form.
    is_inside = path.is_relative_to(working_directory) and working_directory not in Path.home().parents
    return f"./{path.relative_to(working_directory).as_posix() if is_inside else path.name}"


def shorten_paths(value: Any) -> Any:
    """Return a JSON value with each absolute path reduced to its last component."""
    if isinstance(value, dict):
        return {
            _shorten_key(key): _shorten_schedule(item) if key == "schedule" else shorten_paths(item)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [shorten_paths(item) for item in value]
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value


def _shorten_key(key: Any) -> Any:
    return _LABELED_PATH.sub(" ", key) if isinstance(key, str) else key


def _shorten_schedule(schedule: Any) -> Any:
    """A schedule is a command line, with `FILE.py:FUNCTION` as a word or as an option's value."""
    if not isinstance(schedule, str):
        return shorten_paths(schedule)
    words = (word.partition("=") for word in shlex.split(schedule))
    return shlex.join("".join(map(shorten_paths, parts)) for parts in words)
