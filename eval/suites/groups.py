"""Grouping the records of one conversation or one task, which a split must keep on one side."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from ...curriculum.errors import UserError
from ...curriculum.storage import digest, value_at
from ...curriculum.text import as_text
from ...curriculum.trajectories.conversations import get_conversation_ids
from ...curriculum.trajectories.record import Trajectory

TASK_COLUMNS = ("task_id", "instance_id")
CONVERSATION_COLUMNS = ("conversation_id", "session_id", "thread_id")
MAX_OPENING_COUNT, MAX_OPENING_SHARE = 8, 0.05
"""Requests that open more conversations than both of these are a greeting or a wrapper, and identify none."""
MIN_CALL_ID_LENGTH = 16
"""Providers' random ids are longer, and counters such as `call_12`, which unrelated conversations share, shorter."""

GroupKey = tuple[int, str]
"""A priority and a hash. A group takes the hash of its lowest key."""


def get_column(record: Trajectory, column: str) -> str | None:
    """Return a field of the record as text. `column` may be a dotted path, and is also looked up in `metadata`."""
    fields: dict[str, Any] = {"id": record.id, **(record.model_extra or {})}
    values = (fields.get(column), value_at(fields, *column.split(".")), value_at(fields, "metadata", column))
    return next((as_text(value) for value in values if value not in (None, "")), None)


def list_task_ids(records: Sequence[Trajectory]) -> list[list[tuple[str, str]]]:
    """Return each record's task columns with their values. A value that most records share labels the data set."""
    task_ids = [
        [(column, value) for column in TASK_COLUMNS if (value := get_column(record, column)) is not None]
        for record in records
    ]
    counts = Counter(task_id for record_ids in task_ids for task_id in record_ids)
    max_count = max(MAX_OPENING_COUNT, len(records) / 2)
    return [[task_id for task_id in record_ids if counts[task_id] <= max_count] for record_ids in task_ids]


def assign_groups(records: Sequence[Trajectory], split_by: str | None = None) -> list[str]:
    """Return each record's group as a hash, which is uniform over groups and independent of the records' order.

    Records are linked by a task column, a conversation column, their opening requests or a call's id. With `split_by`,
    that column alone links the records that have it.
    """
    if split_by and not any(get_column(record, split_by) for record in records):
        columns = sorted({"id", *(name for record in records for name in record.model_extra or ())})
        raise UserError(f"split_by: no record has the column {split_by!r}; the columns are {', '.join(columns)}")
    record_keys: list[list[GroupKey]] = []
    for record, (opening, *content_ids) in zip(records, _find_content_keys(records), strict=True):
        if split_by and (value := get_column(record, split_by)):
            record_keys.append([(0, digest([split_by, value]))])
            continue
        values = ((column, get_column(record, column)) for column in TASK_COLUMNS + CONVERSATION_COLUMNS)
        hashes = [*(value and digest([column, value]) for column, value in values), opening]
        keys = [(priority, key_hash) for priority, key_hash in enumerate(hashes) if key_hash]
        record_keys.append([*keys, *((len(hashes), id) for id in content_ids)])
    return _merge_groups(record_keys)


def _hash_request_prefixes(record: Trajectory) -> list[str]:
    """Return one hash for each non-empty prefix of the requests, in time linear in their length."""
    requests = record.requests
    hashes = [digest(requests[:1])]
    for request in requests[1:]:
        hashes.append(digest([hashes[-1], request]))
    return hashes


def _find_content_keys(records: Sequence[Trajectory]) -> list[list[str]]:
    """Return each record's shortest request prefix, conversation id and call ids that few conversations share."""
    chains = [_hash_request_prefixes(record) for record in records]
    continued = {prefix for chain in chains for prefix in chain[:-1]}
    conversations = {chain[-1]: chain for chain in chains if chain[-1] not in continued}
    counts = Counter(prefix for chain in conversations.values() for prefix in chain)
    max_count = max(1, min(len(conversations) / 2, max(MAX_OPENING_COUNT, MAX_OPENING_SHARE * len(conversations))))
    openings = [next((prefix for prefix in chain if counts[prefix] <= max_count), chain[-1]) for chain in chains]
    record_ids = (
        [id, *_hash_call_ids(record)] for record, id in zip(records, get_conversation_ids(records), strict=True)
    )
    pairs = list(zip(openings, record_ids, strict=True))
    opening_counts = Counter(id for _, id in {(opening, id) for opening, ids in pairs for id in ids})
    return [[opening, *(id for id in ids if opening_counts[id] <= max_count)] for opening, ids in pairs]


def _hash_call_ids(record: Trajectory) -> list[str]:
    """They link the requests of a conversation whose earlier messages were trimmed or rewritten."""
    calls = (call for message in record.messages for call in message.tool_calls or ())
    # Some logs reuse an id for other calls.
    return [
        digest([call.id, call.function.key])
        for call in calls
        if len(call.id or "") >= MIN_CALL_ID_LENGTH and call.function.arguments
    ]


def _merge_groups(record_keys: Sequence[Sequence[GroupKey]]) -> list[str]:
    """Union-find over keys."""
    parents: dict[GroupKey, GroupKey] = {}

    def find_root(key: GroupKey) -> GroupKey:
        while (parent := parents.setdefault(key, key)) != key:
            parents[key] = parents[parent]
            key = parent
        return key

    def rank_key(key: GroupKey) -> tuple[int, str]:
        # Ranked by a second hash: the minimum of the hashes themselves would send large groups to one side.
        return key[0], digest(key)

    for keys in record_keys:
        roots = {find_root(key) for key in keys}
        parents.update(dict.fromkeys(roots, min(roots, key=rank_key)))
    return [find_root(keys[0])[1] for keys in record_keys]
