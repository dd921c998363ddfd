"""A suite from a user's own trajectories."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ...curriculum.domains.environment import has_simulator
from ...curriculum.errors import UserError
from ...curriculum.progress import log
from ...curriculum.storage import digest
from ...curriculum.trajectories.files import without_failed
from ...curriculum.trajectories.record import Trajectory
from ..rollouts.suite import Limits, Suite
from .groups import assign_groups, list_task_ids

LOGS = "logs"
"""In a recipe, the suite that is held out of its own data."""
MIN_SHARE_RATIO = 0.75
"""With few groups, their hashes can select far fewer tasks than requested. Below this ratio, groups are added."""


def suite_of(name: str, trajectories: Iterable[Trajectory]) -> Suite:
    tasks, given = [], 0
    for task in without_failed(trajectories):
        given += 1
        if task.initial_state is not None and task.domains and not has_simulator(task):
            raise UserError(
                f"record {task.id} needs the simulators of {task.domains}; "
                "name the domain's file with `eval --domain`, or in a recipe's `domains`"
            )
        if is_playable(task):
            tasks.append(task)
    if not tasks:
        raise UserError(f"no record of {name} has a user turn with a reply")
    if len(tasks) < given:
        log.warning(
            "%d records have no user turn with a reply, or call before one; they are left out.", given - len(tasks)
        )
    longest = max(sum(len(message.calls) for message in turn) for task in tasks for turn in task.turns)
    return Suite(name, tasks, Limits(steps=max(20, longest)))


def drop_duplicates(suite: Suite) -> Suite:
    """Keep the first of the copies of a task, and of its trials: those with the same task id and a call in common.

    Their verdicts are not independent, so counting each would narrow the intervals.
    """
    first_ids: dict[str, str] = {}
    tasks, duplicates = [], []
    for task, task_ids in zip(suite.tasks, list_task_ids(suite.tasks), strict=True):
        keys = [digest([task.menu, task.requests, task.initial_state, [call.key for call in task.calls]])]
        calls = [call.key for call in task.calls if call.arguments] or [None]
        keys += [digest([task_id, call]) for task_id in task_ids for call in calls]
        first_id = next((first_ids[key] for key in keys if key in first_ids), None)
        first_ids |= dict.fromkeys(keys, first_id or task.id)
        if first_id:
            duplicates.append((task.id, first_id))
        else:
            tasks.append(task)
    if not duplicates:
        return suite
    message = "%d of the %d tasks of %s are duplicates or further trials and are left out; for example, %s repeats %s."
    log.warning(message, len(duplicates), len(suite.tasks), suite.name, *duplicates[0])
    return replace(suite, tasks=tasks)


def is_playable(task: Trajectory) -> bool:
    return any(len(turn) > 1 for turn in task.turns) and not any(message.calls for message in task.preamble)


def hold_out(
    trajectories: Sequence[Trajectory], share: float, split_by: str | None = None, taken_share: float = 0
) -> tuple[list[Trajectory], Suite]:
    """Split into training data and a suite, keeping each conversation and each task on one side.

    A group's hash decides its side, so the split depends on neither a seed nor the order of the rows. A record that
    cannot be a task, such as a failed trial, is on neither side if its group is held out. `taken_share` is the
    share of an earlier split that left `trajectories`, and that took the groups with the lowest hashes.
    """
    groups = assign_groups(trajectories, split_by)
    pairs = zip(trajectories, groups, strict=True)
    candidates = [(record, group) for record, group in pairs if is_playable(record) and not record.failed]
    held_out_groups = _select_groups(Counter(group for _, group in candidates), share, taken_share)
    tasks = [record for record, group in candidates if group in held_out_groups]
    training = [record for record, group in zip(trajectories, groups, strict=True) if group not in held_out_groups]
    if not (tasks and training):
        raise UserError(
            f"{len(trajectories)} records are too few, or too alike, to hold out {share:.0%} of them: they form "
            f"{len(set(groups))} groups of one task or conversation. split_by names another column to group by"
        )
    log.info("Holding out %d of %d groups of one task or conversation.", len(held_out_groups), len(set(groups)))
    return training, suite_of(LOGS, sorted(tasks, key=lambda task: task.id))


def _select_groups(task_counts: Counter[str], share: float, taken_share: float) -> set[str]:
    max_hash = (taken_share + (1 - taken_share) * share) * 16**16
    selected = {group for group in task_counts if int(group, 16) < max_hash}
    selected_count, target_count = sum(task_counts[group] for group in selected), share * task_counts.total()
    if selected_count < MIN_SHARE_RATIO * target_count:
        for group in sorted(task_counts.keys() - selected):
            if selected_count + task_counts[group] <= target_count:
                selected.add(group)
                selected_count += task_counts[group]
    return selected
