"""Counting the values that interfere with a call's arguments, without a pass over the context for each."""

from collections import Counter
from collections.abc import Collection, Iterable, Set
from itertools import islice

from .prose import day_of
from .shown import Group
from .values import spellings

MAX_SMALL_GROUP_SIZE = 32
"""A larger group is counted through a cached union instead of key by key."""


class _GroupUnion:
    """The union of some groups, extended as they grow."""

    def __init__(self, groups: Iterable[Group]) -> None:
        self.merged_counts = dict.fromkeys(groups, 0)
        self.keys: set[str] = set()
        self.counts_by_day: Counter[str] = Counter()

    def merge_new_keys(self, group: Group, keys: dict[str, None]) -> None:
        for key in islice(reversed(keys), len(keys) - self.merged_counts[group]):
            if key not in self.keys:
                self.keys.add(key)
                if day := day_of(key):
                    self.counts_by_day[day] += 1
        self.merged_counts[group] = len(keys)


class ValueGroups:
    """The canonical keys of the values in the context, by the groups within which they interfere."""

    def __init__(self) -> None:
        self._keys: dict[Group, dict[str, None]] = {}
        """Insertion-ordered, so that a union reads only the keys added since its last use."""
        self._unions: dict[frozenset[Group], _GroupUnion] = {}

    def copy(self) -> "ValueGroups":
        groups = ValueGroups()
        groups._keys = {group: keys.copy() for group, keys in self._keys.items()}
        return groups

    def add_keys(self, group: Group, keys: dict[str, None]) -> None:
        self._keys.setdefault(group, {}).update(keys)

    def get_keys(self, group: Group) -> Collection[str]:
        return self._keys.get(group, ())

    def get_union(self, groups: frozenset[Group]) -> _GroupUnion:
        if groups not in self._unions:
            self._unions[groups] = _GroupUnion(groups)
        for group in groups:
            self._unions[groups].merge_new_keys(group, self._keys[group])
        return self._unions[groups]


class InterferenceCounter:
    """Counts for the values of one call. It is valid until `value_groups` changes."""

    def __init__(self, value_groups: ValueGroups, argument_keys: Set[str]) -> None:
        self._value_groups = value_groups
        self._used_keys = {spelling for key in argument_keys for spelling in spellings(key)}
        self._used_days = {key for key in argument_keys if day_of(key) == key}
        self._union_counts: dict[frozenset[Group], tuple[set[str], int]] = {}

    def count_interfering(self, groups: Set[Group], source_key: str | None) -> int:
        """Count the keys in `groups`, except `source_key`, those that the call uses, and times on its dates."""
        small_keys: set[str] = set()
        large_groups = []
        for group in groups:
            keys = self._value_groups.get_keys(group)
            if len(keys) > MAX_SMALL_GROUP_SIZE:
                large_groups.append(group)
            else:
                small_keys.update(keys)
        large_keys, count = self._count_union(frozenset(large_groups)) if large_groups else (frozenset(), 0)
        count += len(self._select_unused(small_keys - large_keys))
        if source_key is not None and (source_key in small_keys or source_key in large_keys):
            count -= len(self._select_unused({source_key}))
        return count

    def _select_unused(self, keys: set[str]) -> set[str]:
        unused = keys - self._used_keys
        return {key for key in unused if day_of(key) not in self._used_days} if self._used_days else unused

    def _count_union(self, groups: frozenset[Group]) -> tuple[set[str], int]:
        if groups not in self._union_counts:
            union = self._value_groups.get_union(groups)
            on_used_days = sum(union.counts_by_day[day] for day in self._used_days)
            used = sum(day_of(key) not in self._used_days for key in union.keys & self._used_keys)
            self._union_counts[groups] = union.keys, len(union.keys) - on_used_days - used
        return self._union_counts[groups]
