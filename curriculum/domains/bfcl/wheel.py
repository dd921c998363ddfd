"""BFCL's wheel, treated as a data set: fetched once without its dependencies, checked, and read in place."""

import hashlib
import io
import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from zipfile import ZipFile

from ...errors import UserError
from ...progress import log
from ...storage import Json, cache_folder

VERSION = "2026.3.23"
SHA256 = "3bb6dfa5f0c68ad403c9ec50b00db2bb3b4cc9b38ab1ff33f48fe30d853d3a0a"
FILE_NAME = f"bfcl_eval-{VERSION}-py3-none-any.whl"
SETTING = "TOOLLOAD_BFCL_WHEEL"


def wheel_path() -> Path:
    if local_copy := os.environ.get(SETTING):
        return Path(local_copy)
    path = cache_folder() / FILE_NAME
    if not path.exists():
        _download(path)
    return path


def _download(path: Path) -> None:
    log.info("Fetching bfcl-eval %s into %s", VERSION, path.parent)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        # pip knows the user's index, proxy and credentials. A wheel runs no code when it is fetched.
        options = ["--no-deps", "--only-binary=:all:", "--dest", folder]
        command = [sys.executable, "-m", "pip", "download", f"bfcl-eval=={VERSION}", *options]
        if subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL).returncode:
            raise UserError(
                f"pip could not fetch BFCL's tasks. Run `pip download --no-deps bfcl-eval=={VERSION}` where that "
                f"works, and set {SETTING} to the file it saves"
            )
        (Path(folder) / FILE_NAME).replace(path)


@cache
def _archive() -> ZipFile:
    path = wheel_path()
    if not path.is_file():
        raise UserError(f"{path}: no such file; {SETTING} must name {FILE_NAME}")
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != SHA256:
        raise UserError(f"{path} is not the published {FILE_NAME}: its SHA-256 differs. Delete or replace it")
    return ZipFile(io.BytesIO(content))


def read_text(name: str) -> str:
    return _archive().read(f"bfcl_eval/{name}").decode()


def read_rows(name: str) -> list[Json]:
    return [json.loads(line) for line in read_text(name).split("\n") if line.strip()]
