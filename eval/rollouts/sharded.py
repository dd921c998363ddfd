"""An evaluation divided among a launcher's processes."""

from dataclasses import fields, replace
from typing import Any

from ...curriculum.progress import log
from ...curriculum.storage import digest
from .. import processes
from . import evaluation
from .evaluation import Evaluation, Policy
from .suite import Suite


def evaluate(policy: Policy, suite: Suite, *arguments: Any, **options: Any) -> Evaluation:
    """As `evaluation.evaluate`. Every process calls it, inside `processes.launched`, and gets the whole result."""
    if processes.count() == 1:
        return evaluation.evaluate(policy, suite, *arguments, **options)

    def play_own_shard() -> Evaluation:
        tasks = [suite.tasks[place] for place in _shards(suite, processes.count())[processes.rank()]]
        if not tasks:
            return Evaluation([], [])
        return evaluation.evaluate(policy, replace(suite, tasks=tasks), *arguments, **options)

    log.info("Dividing the %d tasks of %s among %d processes.", len(suite.tasks), suite.name, processes.count())
    parts = processes.gathered(play_own_shard)
    places = {task.id: place for place, task in enumerate(suite.tasks)}

    def in_order(name: str) -> list[Any]:
        return sorted((row for part in parts for row in getattr(part, name)), key=lambda row: places[row.id])

    whole = Evaluation(**{field.name: in_order(field.name) for field in fields(Evaluation)})
    return replace(whole, outcomes=[one.model_copy(update={"suite_hash": suite.hash}) for one in whole.outcomes])


def _shards(suite: Suite, count: int) -> list[list[int]]:
    """Places in the suite. Shards have about as many messages, and few menus each, since a menu is computed once."""
    tasks = suite.tasks
    # By hash within a menu: a suite may run from easy to hard, and a model gives up early on the hard tasks.
    order = sorted(range(len(tasks)), key=lambda place: (tasks[place].menu, digest(tasks[place].id)))
    total, before = sum(len(task.messages) for task in tasks), 0
    shards: list[list[int]] = [[] for _ in range(count)]
    for place in order:
        size = len(tasks[place].messages)
        shards[(before + size // 2) * count // total].append(place)
        before += size
    return [sorted(shard) for shard in shards]
