"""Hugging Face Hub names with a revision, and keeping libraries from making requests that the user did not ask for."""

import logging
import re
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

from huggingface_hub import snapshot_download
from transformers.utils import cached_file

_SNAPSHOT_PATH = re.compile(r"/models--([^/]+)/snapshots/([0-9a-f]{40})$")
_METADATA_PATTERNS = ["*.json", "*.jinja", "*.model", "*.tiktoken", "*.txt"]


def split_revision(name: str) -> tuple[str, str | None]:
    """Split `org/name@revision`. A revision may hold slashes, as `refs/pr/3` does. A local path has none."""
    repository, _, revision = name.partition("@")
    return (name, None) if name.startswith((".", "/", "~")) else (repository, revision or None)


def join_revision(repository: str, revision: str | None) -> str:
    """Return the name that `split_revision` splits. An adapter of a local model may still store a revision."""
    return f"{repository}@{revision}" if revision and not Path(repository).expanduser().exists() else repository


@cache
def download_revision(repository: str, revision: str, with_weights: bool = True) -> str:
    """Return the directory of that revision in the Hub's cache. It is resolved once, in case a branch moves."""
    path = snapshot_download(repository, revision=revision, allow_patterns=_METADATA_PATTERNS)
    for pattern in ("*model*.safetensors", "*model*.bin") if with_weights else ():
        path = snapshot_download(repository, revision=Path(path).name, allow_patterns=pattern)
        if any(Path(path).glob(pattern)):
            break
    return path


def parse_snapshot_path(path: str | Path) -> tuple[str, str] | None:
    """Return the repository and the commit of a directory in the Hub's cache, or None for any other path."""
    match = _SNAPSHOT_PATH.search(Path(path).as_posix())
    return (match[1].replace("--", "/"), match[2]) if match else None


def find_commit(source: str) -> str | None:
    """Return the Hub commit of a model that has been loaded from `source`, or None for a local model."""
    snapshot = parse_snapshot_path(Path(str(cached_file(source, "config.json", local_files_only=True))).parent)
    return snapshot[1] if snapshot else None


def import_bitsandbytes_offline() -> None:
    """Import it before PEFT does, with `kernels` hidden: on some CPUs the import asks the Hub for a kernel."""
    if "bitsandbytes" in sys.modules:
        return
    logging.getLogger("bitsandbytes.backends.cpu.ops").addFilter(lambda record: "gemm_4bit" not in str(record.msg))
    kernels = sys.modules.get("kernels")
    sys.modules["kernels"] = None  # pyright: ignore[reportArgumentType]
    try:
        with suppress(ModuleNotFoundError):
            import_module("bitsandbytes")
    finally:
        del sys.modules["kernels"]
        if kernels:
            sys.modules["kernels"] = kernels
