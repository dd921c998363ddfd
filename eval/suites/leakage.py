"""Finding training examples that are, or nearly are, a suite's tasks."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np

from ...curriculum.progress import tracked
from ...curriculum.trajectories.record import Trajectory
from ..rollouts.suite import Suite
from .fingerprints import Fingerprint, TrainingFingerprints, compute_fingerprints, read_fingerprints

NEAR = 0.7
"""The share of word triples in common. Changing one word in ten leaves about this much."""
MIN_TRIPLES_TO_CONTAIN = 20
"""A shorter text turns up inside a long conversation by chance."""
MIN_BOILERPLATE_COUNT = 3
"""Text that occurs in this many unrelated conversations is boilerplate, and the rest is distinctive."""
NEAR_DISTINCTIVE, MIN_DISTINCTIVE_TO_CONTAIN = 0.5, 8
"""The same two thresholds for the distinctive triples alone."""


class LeakIndex:
    def __init__(self, suites: Sequence[Suite], training: Sequence[Fingerprint] = ()) -> None:
        """`training` helps to recognise boilerplate that the suites have too few tasks to show."""
        self._names = [f"task {task.id} of {suite.name}" for suite in suites for task in suite.tasks]
        self._tasks = compute_fingerprints([task for suite in suites for task in suite.tasks])
        self._marks = _build_index(_list_distinctive_marks(suites, self._tasks))
        self._prefixes = _build_index(task.prefixes for task in self._tasks)
        self._last_prefixes = _build_index(task.prefixes[-1:] for task in self._tasks)
        triples = [task.list_triples() for task in self._tasks]
        self._triples = {triple: np.array(indices) for triple, indices in _build_index(triples).items()}
        self._boilerplate = _find_boilerplate(self._tasks, training)
        self._sizes = np.array([len(task_triples) for task_triples in triples])
        self._distinctive_sizes = np.array([len(set(task_triples) - self._boilerplate) for task_triples in triples])

    def reason(self, trajectory: Trajectory) -> str | None:
        """Why it may not be trained on, if there is a reason."""
        return self.find_reason(*compute_fingerprints([trajectory]))

    def find_reason(self, record: Fingerprint) -> str | None:
        return next((f"{cause} {self._names[index]}" for index, cause in self.find_matches(record)), None)

    def find_matches(self, record: Fingerprint) -> Iterator[tuple[int, str]]:
        """Yield the index of each task that `record` overlaps, with the cause. An index may repeat."""
        for mark, kind in record.marks.items():
            yield from ((index, f"it has the {kind} of") for index in self._marks.get(mark, ()))
        yield from ((index, "its requests are nearly those of") for index in self._find_near_copies(record))
        for prefixes, tasks in ((record.prefixes[-1:], self._prefixes), (record.prefixes, self._last_prefixes)):
            for prefix in prefixes:
                if prefix not in self._boilerplate:
                    yield from ((index, "it is the same conversation as") for index in tasks.get(prefix, ()))

    def _find_near_copies(self, record: Fingerprint) -> Iterator[int]:
        """Yield task indices, the most similar first."""
        triples = record.list_triples()
        distinctive = [triple for triple in triples if triple not in self._boilerplate]
        core = self._compute_overlap(distinctive, self._distinctive_sizes, MIN_DISTINCTIVE_TO_CONTAIN)
        if not (candidates := np.flatnonzero(core > NEAR_DISTINCTIVE).tolist()):
            return
        overall = self._compute_overlap(triples, self._sizes, MIN_TRIPLES_TO_CONTAIN)
        for index in sorted(candidates, key=lambda index: -overall[index]):
            calls, task_calls = set(record.calls), set(self._tasks[index].calls)
            is_long = min(len(distinctive), self._distinctive_sizes[index]) >= MIN_TRIPLES_TO_CONTAIN
            # Two short requests that differ in an id, and so in their calls, are different tasks.
            if overall[index] >= NEAR and (is_long or calls <= task_calls or task_calls <= calls):
                yield index

    def _compute_overlap(self, triples: Sequence[int], task_sizes: np.ndarray, min_to_contain: int) -> np.ndarray:
        """Return the share of `triples` in common with each task."""
        if not (postings := [self._triples[triple] for triple in triples if triple in self._triples]):
            return np.zeros(len(self._tasks))
        shared = np.bincount(np.concatenate(postings), minlength=len(self._tasks))
        shorter, longer = np.minimum(task_sizes, len(triples)), np.maximum(task_sizes, len(triples))
        # Against the shorter, this also finds a task that was cut short or continued.
        return shared / np.where(shorter >= min_to_contain, shorter, longer)


def _build_index(task_features: Iterable[Iterable[Hashable]]) -> dict[Hashable, list[int]]:
    """Return the indices of the tasks that have each feature."""
    indices = defaultdict(list)
    for index, features in enumerate(task_features):
        for feature in features:
            indices[feature].append(index)
    return dict(indices)


def _list_distinctive_marks(suites: Sequence[Suite], tasks: Sequence[Fingerprint]) -> Iterator[list[str]]:
    """Yield each task's marks, without those that most of its suite's groups have, such as a constant initial state."""
    remaining_tasks = iter(tasks)
    for suite in suites:
        suite_tasks = list(islice(remaining_tasks, len(suite.tasks)))
        group_counts = Counter(mark for mark, _ in {(mark, task.group) for task in suite_tasks for mark in task.marks})
        min_common_count = max(MIN_BOILERPLATE_COUNT, len({task.group for task in suite_tasks}) // 2 + 1)
        yield from ([mark for mark in task.marks if group_counts[mark] < min_common_count] for task in suite_tasks)


def _find_boilerplate(tasks: Sequence[Fingerprint], training: Sequence[Fingerprint]) -> set[Hashable]:
    """Return the tasks' triples and prefixes that unrelated conversations share.

    Training records count as unrelated only if their calls differ too, so that many copies of a task do not hide it.
    """
    groups: dict[Hashable, set[str]] = defaultdict(set)
    solutions: dict[Hashable, set[tuple[str, ...]]] = defaultdict(set)
    boilerplate: set[Hashable] = set()
    for index, record in enumerate(chain(tasks, training)):
        is_task, solution = index < len(tasks), tuple(record.calls)
        for feature in chain(record.list_triples(), record.prefixes):
            if feature not in boilerplate and (is_task or feature in groups):
                groups[feature].add(record.group)
                solutions[feature].add(solution)
                if len(groups[feature]) >= MIN_BOILERPLATE_COUNT and (
                    is_task or len(solutions[feature]) >= MIN_BOILERPLATE_COUNT
                ):
                    boilerplate.add(feature)
    return boilerplate


def label_trained_tasks(suite: Suite, training: TrainingFingerprints | None) -> dict[str, bool]:
    """Return, by task id, whether a record of `training` is or nearly is that task. Unknown tasks are absent."""
    if training is None:
        return {}
    labels = {task.id: False for task in suite.tasks} if training.is_complete else {}
    if training.records:
        leaks = LeakIndex([suite], training.records)
        for record in tracked("Checking for trained tasks", training.records):
            labels |= {suite.tasks[index].id: True for index, _ in leaks.find_matches(record)}
    return labels


def find_trained_tasks(suite: Suite, directory: Path) -> set[str]:
    """Return the ids of the tasks that a run, a checkpoint or an export is known to have been trained on."""
    return {id for id, is_trained in label_trained_tasks(suite, read_fingerprints(directory)).items() if is_trained}
