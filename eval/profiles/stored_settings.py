"""The settings of results that carry none, from the metadata of their evaluation, run or ablation."""

from collections.abc import Iterator
from pathlib import Path

from ...curriculum.storage import Json, read_json
from ..layout import ABLATION_FILE, MANIFEST_FILE, OUTCOMES_FILE, PROFILES_FILE, SETTINGS_FILE

_SETTING_KEYS = ("max_new_tokens", "precision", "quantization", "temperature", "extra_body", "parse_with")


def read_directory_settings(result_path: Path, suite_hash: str | None) -> Json | None:
    """Use only metadata that names `suite_hash`, since a file may have been copied into another directory."""
    if result_path.name not in (OUTCOMES_FILE, PROFILES_FILE) or suite_hash is None:
        return None
    for path in filter(Path.is_file, _list_metadata_paths(result_path.resolve().parent)):
        metadata = read_json(path)
        if suite_hash in (metadata.get("suite_hash"), *(metadata.get("hashes") or {}).values()):
            values = metadata.get("recipe") or metadata
            settings = {key: values[key] for key in _SETTING_KEYS if key in values}
            if "dtype" in metadata:
                settings["precision"] = metadata["dtype"]
            return {key: value for key, value in settings.items() if (key, value) != ("precision", "auto")} or None
    return None


def _list_metadata_paths(directory: Path) -> Iterator[Path]:
    yield from (directory / SETTINGS_FILE, directory / MANIFEST_FILE)
    if directory.name.startswith("round-"):
        yield directory.parent / SETTINGS_FILE
    if directory.parent.name.startswith("step-"):
        run_directory = directory.parent.parent.parent
        yield from (run_directory / SETTINGS_FILE, run_directory / MANIFEST_FILE)
        yield run_directory.parent.parent.parent / ABLATION_FILE
