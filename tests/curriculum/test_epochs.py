"""Plans of several epochs."""

from collections import Counter
from itertools import pairwise
from random import Random
from statistics import correlation, fmean

import pytest
from builders import pool

from toolload.curriculum.schedules.plan import make_plan

PERMUTING_PACINGS = ["easy-to-hard", "hard-to-easy", "shuffled", "stages", "passes", "linear", "root", "competence"]


def list_repeat_gaps(plan):
    last_indexes, gaps = {}, []
    for index, ids in enumerate(plan):
        for example_id in ids:
            if example_id in last_indexes:
                gaps.append(index - last_indexes[example_id])
            last_indexes[example_id] = index
    return gaps


@pytest.mark.parametrize("schedule", [*PERMUTING_PACINGS, "shuffled key=random", "root reverse group=none"])
def test_repeats_are_exactly_an_epoch_apart(schedule):
    assert Counter(list_repeat_gaps(make_plan(pool(200, no_call_share=0.1), schedule, 150, 4))) == {50: 400}


@pytest.mark.parametrize("seed", range(30))
def test_repeats_are_at_least_an_epoch_apart_for_any_step_count_and_batch_size(seed):
    rng = Random(seed)
    rows, batch_size = pool(rng.randint(20, 90), no_call_share=rng.choice([0, 0.3, 1]), seed=seed), rng.randint(1, 9)
    epoch_length = len(rows) // batch_size
    step_count = rng.randint(epoch_length + 2, 4 * epoch_length)
    plans = [make_plan(rows, pacing, step_count, batch_size, seed) for pacing in PERMUTING_PACINGS]
    for plan in plans:
        assert [len(ids) for ids in plan] == [batch_size] * step_count
        assert min(list_repeat_gaps(plan)) >= epoch_length
        assert sorted(plan) == sorted(plans[0])
        assert Counter(list_repeat_gaps(plan))[epoch_length] >= len(list_repeat_gaps(plan)) - 8 * (batch_size - 1)
    use_counts = Counter(example_id for ids in plans[0] for example_id in ids)
    assert max(use_counts.values()) - min(use_counts[row.id] for row in rows) <= 1


@pytest.mark.parametrize(
    ("row_count", "step_count", "boundaries"), [(810, 150, [0, 50, 100, 150]), (800, 70, [0, 20, 50, 70])]
)
def test_easy_to_hard_rises_within_each_epoch_or_segment(row_count, step_count, boundaries):
    rows = pool(row_count)
    loads = {row.id: row.load.total for row in rows}
    means = [fmean(map(loads.get, ids)) for ids in make_plan(rows, "easy-to-hard", step_count, 16)]
    for start, end in pairwise(boundaries):
        assert correlation(range(start, end), means[start:end]) > 0.98


def test_shuffled_epochs_are_not_ordered_by_load():
    rows = pool(400)
    loads = {row.id: row.load.total for row in rows}
    means = [fmean(map(loads.get, ids)) for ids in make_plan(rows, "shuffled", 300, 4)]
    assert abs(correlation(range(100), means[200:])) < 0.3


def test_passes_are_divided_among_the_epochs():
    rows = pool(60)
    loads = {row.id: row.load.total for row in rows}
    order = [loads[example_id] for (example_id,) in make_plan(rows, "passes passes=6", 180, 1)]
    assert sum(later < earlier for earlier, later in pairwise(order)) == 5


@pytest.mark.parametrize("pacing", ["quadratic", "exponential", "stepped"])
def test_slowly_opening_pacing_repeats_a_step_only_after_its_starting_share(pacing):
    plan = make_plan(pool(200), pacing, 300, 2)
    assert min(list_repeat_gaps(plan)) >= 20
    assert plan[:100] != plan[100:200]
