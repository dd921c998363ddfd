"""Matching several results task by task, and refusing those that did not take the same test."""

from collections.abc import Sequence

from ...curriculum.errors import UserError
from .conditions import check_comparable
from .outcomes import Outcome, graded, load_version_of

_MEANINGS = {"total": "load", "calls": "count of calls", "checker_version": "version of the checker"}


def matched(*results: Sequence[Outcome], names: Sequence[str] = ()) -> list[list[Outcome]]:
    """Of each result, the tasks that were graded in all of them, in one order. `names` are for error messages."""
    load_version_of([task for result in results for task in result])
    by_id = [tasks_by_id(result) for result in results]
    ids = sorted(set.intersection(*map(set, by_id)))
    if not ids:
        raise UserError("the results have no scored task in common")
    for one, other in ((by_id[0][id], tasks[id]) for tasks in by_id[1:] for id in ids):
        check_same_task(one, other, "total", "judge", "checker_version")
        if one.source != other.source:  # even where one has none, as each source is given a b
            raise _different(one, "source")
    labels = names or [f"result {index + 1}" for index in range(len(results))]
    check_comparable({label: tasks[ids[0]] for label, tasks in zip(labels, by_id, strict=True)})
    return [[tasks[id] for id in ids] for tasks in by_id]


def tasks_by_id(outcomes: Sequence[Outcome]) -> dict[str, Outcome]:
    """Those that were graded."""
    tasks = graded(outcomes)
    if len(by_id := {task.id: task for task in tasks if task.id}) < len(tasks):
        raise UserError("to be compared, each task needs an id of its own")
    return by_id


def check_same_task(one: Outcome, other: Outcome, *fields: str) -> None:
    """What one side does not record is no difference."""
    for field in fields:
        if len({getattr(one, field), getattr(other, field)} - {None}) > 1:
            raise _different(one, field)
    if one.suite == other.suite and len({one.suite_hash, other.suite_hash} - {None}) > 1:
        raise UserError(f"the results come from different versions of the suite {one.suite!r}")


def _different(task: Outcome, field: str) -> UserError:
    what = _MEANINGS.get(field, field)
    return UserError(f"task {task.id!r} has another {what} in each result, so they did not take the same test")
