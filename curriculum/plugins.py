"""Running a Python file that the user has named. Data never names one."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType

from .errors import UserError
from .storage import digest, expand_path, read_lines


def run_file(path: str | Path) -> ModuleType:
    """The file as a module. It runs again only if its text has changed."""
    return _run(str(expand_path(path).resolve()), "".join(read_lines(Path(path))))


@contextmanager
def blamed_on(path: str | Path) -> Iterator[None]:
    """Turn whatever the user's code raises into one message, with its line in the file."""
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(expand_path(path).resolve())]
        raise UserError(f"{path}{f', line {lines[-1]}' if lines else ''}: {type(error).__name__}: {error}") from error


@cache
def _run(path: str, source: str) -> ModuleType:
    module = ModuleType(f"_toolload_user_{digest([path, source])}")
    module.__file__ = path
    sys.modules[module.__name__] = module  # pickle and type hints look for it there
    with blamed_on(path):
        exec(compile(source, path, "exec"), vars(module))
    return module
