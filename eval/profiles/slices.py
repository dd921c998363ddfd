"""The curve of each part of a suite."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from .outcomes import Outcome, graded
from .profile import Curve, fit_curve

Slices = dict[str, dict[str, Curve]]
"""By field, then by its value."""

_VALUES: dict[str, Callable[[Outcome], Iterable[str | None]]] = {
    "source": lambda task: [task.source],
    "wording": lambda task: [task.wording],
    "judge": lambda task: [task.judge],
    "domain": lambda task: set(task.domains or ()),
}


def fit_slices(outcomes: Sequence[Outcome]) -> Slices:
    """Only fields with more than one value are sliced. A task with no value is in none of that field's slices."""
    slices: Slices = {}
    for field, values_of in _VALUES.items():
        members: dict[str, list[Outcome]] = defaultdict(list)
        for task in graded(outcomes):
            for value in filter(None, values_of(task)):
                members[value].append(task)
        if len(members) > 1:
            slices[field] = {value: fit_curve(members[value]) for value in sorted(members)}
    return slices
