from collections import Counter
from random import Random
from statistics import fmean

import pytest
from builders import pool

from toolload.curriculum.errors import UserError
from toolload.curriculum.schedules.plan import make_plan

SCHEDULES = ("easy-to-hard", "hard-to-easy", "shuffled")


@pytest.mark.parametrize("seed", range(40))
def test_schedules_keep_the_budget_and_differ_only_in_the_order_of_steps(seed):
    rng = Random(seed)
    rows = pool(rng.choice([1, 3, 17, 90]), rng.randint(1, 30), rng.choice([0, 0, 0.3, 0.9, 1]), seed)
    steps, batch_size = rng.randint(1, 30), rng.randint(1, 9)
    plans = {schedule: make_plan(rows, schedule, steps, batch_size, seed) for schedule in SCHEDULES}
    for schedule, plan in plans.items():
        assert [len(ids) for ids in plan] == [batch_size] * steps
        assert sorted(plan) == sorted(plans["easy-to-hard"])
        assert plan == make_plan(rows[::-1], schedule, steps, batch_size, seed)

    uses = Counter(id for ids in plans["shuffled"] for id in ids)
    assert max(uses.values()) - min(uses[row.id] for row in rows) <= 1
    if len(rows) >= batch_size:
        assert all(len(set(ids)) == batch_size for ids in plans["shuffled"])
    loads = {row.id: row.load.total for row in rows if row.calls}
    means = [fmean(own) for ids in plans["easy-to-hard"] if (own := [loads[id] for id in ids if id in loads])]
    if (steps - 1) * batch_size < len(rows):  # one epoch; test_epochs.py has longer plans
        assert means == sorted(means)
        assert plans["hard-to-easy"] == plans["easy-to-hard"][::-1]


def test_steps_draw_on_few_menus_and_similar_loads():
    rows = {row.id: row for row in pool(800)}
    plan = make_plan(rows.values(), "shuffled", None, 8)
    assert sorted(id for ids in plan for id in ids) == sorted(rows)
    assert fmean(len({rows[id].menu for id in ids}) for ids in plan) < 1.4
    loads = [[rows[id].load.total for id in ids] for ids in plan]
    assert max(max(step) - min(step) for step in loads) < 9
    assert abs(fmean(map(fmean, loads[:50])) - fmean(map(fmean, loads[50:]))) < 10
    assert plan != make_plan(rows.values(), "shuffled", None, 8, seed=1)


def test_ungrouped_steps_mix_menus_and_keep_the_windows():
    rows = {row.id: row for row in pool(800)}
    grouped, mixed = (make_plan(rows.values(), line, None, 8) for line in ("easy-to-hard", "easy-to-hard group=none"))
    assert fmean(len({rows[id].menu for id in ids}) for ids in mixed) > 2
    assert {id for ids in mixed[:50] for id in ids} == {id for ids in grouped[:50] for id in ids}


def test_data_that_does_not_divide_into_steps_leaves_no_step_of_mixed_loads():
    rows = {row.id: row for row in pool(810)}
    loads = [[rows[id].load.total for id in ids] for ids in make_plan(rows.values(), "easy-to-hard", None, 16)]
    assert max(max(step) - min(step) for step in loads) < 9


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_examples_with_no_call_are_spread_evenly(schedule):
    rows = {row.id: row for row in pool(400, no_call_share=0.3)}
    counts = [sum(not rows[id].calls for id in ids) for ids in make_plan(rows.values(), schedule, None, 8)]
    assert 1 <= min(counts) >= max(counts) - 1


def test_loads_of_different_versions_are_not_ordered_together():
    rows = pool(2)
    rows[0].load_version = "other"
    with pytest.raises(UserError, match="mix load versions"):
        make_plan(rows, "shuffled", 1, 1)
