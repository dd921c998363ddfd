"""Hashes that identify a record without its text, and the file of them that a checkpoint carries."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any
from zlib import crc32

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, field_validator

from ...curriculum.errors import located
from ...curriculum.load.prose import CJK, fold
from ...curriculum.progress import tracked
from ...curriculum.storage import digest, read_json, read_jsonl, value_at, write_json
from ...curriculum.trajectories.files import read_trajectories
from ...curriculum.trajectories.record import Trajectory
from ..layout import ADAPTER_CONFIG, DATA_FILE, EXPORT_FILE, MANIFEST_FILE, SKIPPED_FILE, run_holding
from .groups import assign_groups, list_task_ids

FINGERPRINTS_FILE = "training_fingerprints.json"

MIN_CALLS = 3
MIN_STATE_LENGTH = 200
"""Characters of JSON. Smaller states, such as an empty queue, are alike by chance."""

_WORD = re.compile(rf"[{CJK}]|[^\W{CJK}]+")


class Fingerprint(BaseModel):
    model_config = ConfigDict(extra="forbid")

    group: str
    """Equal for the records of one conversation or task."""
    marks: dict[str, str]
    """Hashes that identify a task exactly, each with the name of what was hashed."""
    calls: list[str]
    """Of the distinct calls that have arguments, sorted."""
    prefixes: list[str]
    """Of the requests and calls up to each call that has arguments."""
    triples: Annotated[bytes, PlainSerializer(lambda triples: b64encode(triples).decode())] = b""
    """The 32-bit hashes of the requests' word triples."""

    @field_validator("triples", mode="before")
    @classmethod
    def _decode_triples(cls, triples: Any) -> Any:
        return np.frombuffer(b64decode(triples), "<u4").tobytes() if isinstance(triples, str) else triples

    def list_triples(self) -> list[int]:
        return np.frombuffer(self.triples, "<u4").tolist()


class TrainingFingerprints(BaseModel):
    records: list[Fingerprint]
    is_complete: bool = True
    """False if the model was also fine-tuned on data that has no fingerprints."""


def compute_fingerprints(records: Sequence[Trajectory]) -> list[Fingerprint]:
    arguments = zip(records, assign_groups(records), list_task_ids(records), strict=True)
    return [_compute_fingerprint(*values) for values in tracked("Fingerprinting", arguments)]


def _compute_fingerprint(record: Trajectory, group: str, task_ids: Sequence[tuple[str, str]]) -> Fingerprint:
    words: list[str] = []
    prefixes, prefix = [], ""
    for message in record.messages:
        if message.role == "user":
            request_words = _WORD.findall(fold(message.content))
            words += request_words
            prefix = digest([prefix, request_words])
        for call in message.calls:
            if call.arguments:
                prefixes.append(prefix := digest([prefix, call.key]))
    calls = sorted({digest(call.key) for call in record.calls if call.arguments})
    marks = {digest(words): "requests"} if words else {}
    if len(calls) >= MIN_CALLS:
        marks[digest(sorted(call.key for call in record.calls))] = "calls"
    for state in (record.initial_state or {}).values():
        if len(text := json.dumps(state, sort_keys=True)) >= MIN_STATE_LENGTH:
            marks[digest(text)] = "initial state"
    for column, value in task_ids:
        # Unrelated files number their tasks alike, so an equal id counts only beside an equal call.
        marks |= {digest([column, value, call]): f"{column} and a call" for call in calls}
    triples = {crc32(" ".join(triple).encode()) for triple in zip(words, words[1:], words[2:], strict=False)}
    packed = np.array(sorted(triples), "<u4").tobytes()
    return Fingerprint(group=group, marks=marks, calls=calls, prefixes=prefixes, triples=packed)


def merge_fingerprints(parts: Sequence[TrainingFingerprints]) -> TrainingFingerprints:
    """Return the fingerprints of a model that was trained on all of `parts`, with each distinct record once."""
    distinct = {record.model_dump_json(): record for part in parts for record in part.records}
    return TrainingFingerprints(records=list(distinct.values()), is_complete=all(part.is_complete for part in parts))


def write_fingerprints(directory: Path, fingerprints: TrainingFingerprints) -> None:
    write_json(directory / FINGERPRINTS_FILE, fingerprints.model_dump())


def read_fingerprints(*directories: Path) -> TrainingFingerprints | None:
    """Return what a run, a checkpoint or an export was trained on, or an adapter together with its base model.

    None if `directories` are all plain models, whose training is not known here.
    """
    parts = [part for directory in directories if (part := _read_directory(directory)) is not None]
    return merge_fingerprints(parts) if parts else None


def _read_directory(directory: Path) -> TrainingFingerprints | None:
    if (path := directory / FINGERPRINTS_FILE).is_file():
        stored = read_json(path)
        with located(str(path)):
            return TrainingFingerprints.model_validate(stored)
    # Runs of format version 1 have no fingerprint file. They keep their own data, but not that of a named baseline.
    run = directory if (directory / MANIFEST_FILE).is_file() else run_holding(directory)
    if run is not None and (run / DATA_FILE).is_file():
        skipped = {row["id"] for _, row in read_jsonl(run / SKIPPED_FILE)} if (run / SKIPPED_FILE).exists() else set()
        records = [record for record in read_trajectories(run / DATA_FILE) if record.id not in skipped]
        has_named_baseline = isinstance(value_at(read_json(run / MANIFEST_FILE), "recipe", "baseline"), str)
        return TrainingFingerprints(records=compute_fingerprints(records), is_complete=not has_named_baseline)
    is_fine_tuned = any((directory / name).is_file() for name in (ADAPTER_CONFIG, EXPORT_FILE))
    return TrainingFingerprints(records=[], is_complete=False) if is_fine_tuned else None


def export_fingerprints(export_directory: Path, *source_directories: Path) -> None:
    """Copy the fingerprints of a checkpoint and its base model, without the triples.

    An export may be published, and the requests' text could be recovered word by word from the hashes of triples.
    """
    if (fingerprints := read_fingerprints(*source_directories)) is not None:
        fingerprints.records = [record.model_copy(update={"triples": b""}) for record in fingerprints.records]
        write_fingerprints(export_directory, fingerprints)
