"""Merging what a data set repeats across records, so that each logged reply is trained once.

A log of every request holds a conversation once per turn, and a directory may hold one file in two formats. A first
pass hashes every record. The second omits a record that another one contains, and masks the replies that the branches
of a conversation share. Hashes go to temporary files, so memory is constant.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..errors import UserError, located
from ..progress import log, tracked
from ..storage import Json
from .conversations import hash_dialogue_prefixes, hash_exact_prefixes
from .readers.raw import Raw
from .readers.reader import as_trajectory
from .record import Trajectory
from .seen import Seen, remembering
from .spool import open_spool
from .verdict import Status

MAX_NOTES = 10

_CONTINUED = "another record continues this conversation, so this record is left out"
_DUPLICATE = "an earlier file of the same source has this record, so it is left out"
_BRANCH = "replies that another record of the same conversation trains are given weight 0"
_NOT_FAILED = b"not failed:"


class Identity(NamedTuple):
    location: str
    exact_hashes: list[bytes]
    """One per message, of everything that training sees up to it. Empty for a bad record."""
    dialogue_hashes: list[bytes]
    reply_indexes: list[int]
    status: Status
    notes: list[str]


class _Notes:
    """Counts the records with each note, to log one line per note."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first_locations: dict[str, str] = {}

    def add_note(self, note: str, location: str) -> None:
        if note in self._counts or len(self._counts) < MAX_NOTES:
            self._counts[note] += 1
            self._first_locations.setdefault(note, location)

    def log_notes(self) -> None:
        for note, count in self._counts.items():
            log.warning("%s: %s (%s such records in all).", self._first_locations[note], note, f"{count:,}")


def merge_records(
    first_pass: Iterable[list[Identity]], second_pass: Iterable[tuple[str, Raw]]
) -> Iterator[tuple[int, str, Raw]]:
    """Yield the index, default id and text of each retained record. Bad records are retained, for the caller to reject.

    `first_pass`, in chunks, is consumed before `second_pass`, which has the same records.
    """
    reading_notes, merging_notes = _Notes(), _Notes()
    with open_spool() as identities, remembering() as complete, remembering() as continued, remembering() as claimed:
        for chunk in first_pass:
            identities.extend(chunk)
            complete.add_keys([key for one in chunk for key in one.exact_hashes[-1:] + one.dialogue_hashes[-1:]])
            for identity in chunk:
                for note in identity.notes:
                    reading_notes.add_note(note, identity.location)
        reading_notes.log_notes()
        has_prefixes = _find_continued(identities, complete, continued)
        for identity in identities if has_prefixes else ():
            # A retained record's last reply is the one that it logged, with reasoning that later requests omit.
            if identity.reply_indexes and not _is_contained(identity, continued):
                claimed.count(_get_reply_key(identity, identity.reply_indexes[-1]))
        for index, (identity, (default_id, raw)) in enumerate(zip(identities, second_pass, strict=False)):
            if raw.place != identity.location:
                raise UserError(f"{raw.place}: the file changed while it was being read")
            if raw.shard and _is_duplicate(identity, raw.shard, claimed):
                merging_notes.add_note(_DUPLICATE, raw.place)
            elif has_prefixes and _is_contained(identity, continued):
                merging_notes.add_note(_CONTINUED, raw.place)
            elif has_prefixes and (repeated := _claim_replies(identity, continued, claimed)):
                merging_notes.add_note(_BRANCH, raw.place)
                yield index, default_id, raw._replace(repeated_reply_indexes=repeated)
            else:
                yield index, default_id, raw
    merging_notes.log_notes()


def parse_record(
    default_id: str, raw: Raw, tools: list[Json], notes: list[str] | None = None
) -> Trajectory | UserError:
    try:
        with located(raw.place):
            return as_trajectory(raw, default_id, tools, notes=notes)
    except UserError as error:
        return error


def identify_record(default_id: str, raw: Raw, tools: list[Json]) -> tuple[Identity, Trajectory | UserError]:
    notes: list[str] = []
    trajectory = parse_record(default_id, raw, tools, notes)
    if isinstance(trajectory, UserError):
        return Identity(raw.place, [], [], [], "missing", []), trajectory
    status, reason = trajectory.verdict
    if status == "ambiguous":
        notes.append(f"cannot be trained on or made a task until its outcome is known: {reason}")
    notes = list(dict.fromkeys(notes))
    dialogue_hashes = hash_dialogue_prefixes(trajectory)
    exact_hashes = hash_exact_prefixes(trajectory, dialogue_hashes)
    if trajectory.initial_state is not None:  # a simulator's task, which an extended copy does not replace
        return Identity(raw.place, exact_hashes[-1:], [], [], status, notes), trajectory
    replies = enumerate(trajectory.messages)
    reply_indexes = [index for index, message in replies if message.role == "assistant" and message.weight != 0]
    return Identity(raw.place, exact_hashes, dialogue_hashes, reply_indexes, status, notes), trajectory


def find_related(identities: Sequence[Identity]) -> list[bool]:
    """Return, for each of `identities`, whether it continues another one or another one continues it."""
    complete = {identity.dialogue_hashes[-1] for identity in identities if identity.dialogue_hashes}
    continued = complete & {prefix for identity in identities for prefix in identity.dialogue_hashes[:-1]}
    return [not continued.isdisjoint(identity.dialogue_hashes) for identity in identities]


def _is_duplicate(identity: Identity, shard: tuple[str, str], claimed: Seen) -> bool:
    """Duplicates within one file may be deliberate, and are kept."""
    if not identity.exact_hashes:
        return False
    key = (identity.exact_hashes[-1], identity.status, shard[0])
    return claimed.count(ascii(key)) > claimed.count(ascii((*key, shard[1])))


def _find_continued(identities: Iterable[Identity], complete: Seen, continued: Seen) -> bool:
    """Add to `continued` each complete record's hash that is a prefix of another record. Return whether any is."""
    has_prefixes = False
    for identity in tracked("Comparing records", identities):
        if prefixes := complete.select_keys(identity.dialogue_hashes[:-1]):
            has_prefixes = True
            prefixes += complete.select_keys(identity.exact_hashes[:-1])  # an exact prefix is also a dialogue prefix
            continued.add_keys(prefixes)
            continued.add_keys([_NOT_FAILED + prefix for prefix in prefixes if identity.status != "failure"])
    return has_prefixes


def _is_contained(identity: Identity, continued: Seen) -> bool:
    """A success is not replaced by a continuation that failed, since that one is not trained on."""
    group = _NOT_FAILED if identity.status == "success" else b""
    return bool(continued.select_keys([group + complete_hash for complete_hash in identity.exact_hashes[-1:]]))


def _get_reply_key(identity: Identity, index: int) -> bytes:
    return (b"" if identity.status == "failure" else _NOT_FAILED) + identity.dialogue_hashes[index]


def _claim_replies(identity: Identity, continued: Seen, claimed: Seen) -> tuple[int, ...]:
    """Return the indexes of the replies that another record trains, and claim the others."""
    # Equal replies are one logged reply only within a prefix that was itself logged. Trials can open alike by chance.
    logged = set(continued.select_keys(identity.dialogue_hashes))
    end_index = max((index for index, prefix in enumerate(identity.dialogue_hashes) if prefix in logged), default=-1)
    return tuple(
        index
        for index in identity.reply_indexes[:-1]
        if index <= end_index and claimed.count(_get_reply_key(identity, index)) > 1
    )
