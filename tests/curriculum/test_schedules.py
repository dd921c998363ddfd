import json
import math
from collections import Counter
from itertools import pairwise
from random import Random
from statistics import fmean

import pytest
from builders import call, pool, read_rows, reply, tool, trajectory, user, write_rows

from toolload.curriculum.schedules import scored
from toolload.curriculum.schedules.adaptive import AdaptivePlan, capability_boundary
from toolload.curriculum.schedules.batches import Step
from toolload.curriculum.schedules.keys import Summary
from toolload.curriculum.schedules.plan import make_plan
from toolload.curriculum.schedules.schedule import PACINGS, Schedule
from toolload.curriculum.storage import FORMAT_VERSION, digest
from toolload.curriculum.trajectories.files import read_trajectories

EACH_STEP_ONCE = ["easy-to-hard", "hard-to-easy", "shuffled", "stages", "passes", "linear", "root", "competence"]
OPEN_SHARE = {
    "linear": lambda u: 0.1 + 0.9 * u,
    "root": lambda u: 0.1 + 0.9 * u**0.5,
    "quadratic": lambda u: 0.1 + 0.9 * u * u,
    "exponential": lambda u: 0.1 * 10**u,
    "competence": lambda u: (0.99 * u + 0.01) ** 0.5,
    "stepped": lambda u: 0.1 if u < 1 / 3 else 0.55 if u < 2 / 3 else 1,
}
ROWS = pool(300)


def ranks(schedule, seed=0, rows=ROWS):
    """Each step's place in the strict order."""
    strict = {tuple(ids): rank for rank, ids in enumerate(make_plan(rows, "easy-to-hard", None, 2, seed))}
    return [strict[tuple(ids)] for ids in make_plan(rows, schedule, None, 2, seed)]


@pytest.mark.parametrize("seed", range(25))
def test_every_schedule_is_deterministic_and_keeps_its_budget(seed):
    rng = Random(seed)
    rows = pool(rng.choice([1, 3, 17, 40]), rng.randint(1, 9), rng.choice([0, 0, 0.3, 1]), seed)
    steps, batch_size = rng.choice([1, 2, 5, 23]), rng.randint(1, 6)
    control = make_plan(rows, "shuffled", steps, batch_size, seed)
    for pacing in PACINGS.keys() - {"adaptive"}:
        key = Random(f"{seed}{pacing}").choice(["total", "intrinsic", "extraneous", "calls", "random"])
        line = f"{pacing} key={key}" + (" reverse" if seed % 2 and "reverse" in PACINGS[pacing] else "")
        plan = make_plan(rows, line, steps, batch_size, seed)
        assert plan == make_plan(rng.sample(rows, len(rows)), line, steps, batch_size, seed)
        assert [len(ids) for ids in plan] == [batch_size] * steps
        same_key = make_plan(rows, f"shuffled key={key}", steps, batch_size, seed)
        assert all(ids in same_key for ids in plan)
        if pacing in EACH_STEP_ONCE:
            assert sorted(plan) == sorted(same_key)
            assert Counter(id for ids in plan for id in ids) == Counter(id for ids in control for id in ids)


def test_single_epoch_plans_equal_those_of_0_1_0():
    rows, pacings = pool(341, no_call_share=0.1), sorted(PACINGS.keys() - {"adaptive"})
    plans = [make_plan(rows, pacing, steps, 2) for pacing in pacings for steps in (None, 100)]
    assert digest(plans) == "0117ff134efeded5"


@pytest.mark.parametrize("replay", [0, 0.3, 1])
@pytest.mark.parametrize("pacing", OPEN_SHARE)
def test_a_pacing_draws_from_the_share_that_is_open_and_reaches_its_edge(pacing, replay):
    order = ranks(f"{pacing} start=0.1 replay={replay}")
    edges = [math.ceil(150 * OPEN_SHARE[pacing](done / 149) - 1e-9) for done in range(150)]
    assert all(rank < edge for rank, edge in zip(order, edges, strict=True))
    for first in (0, 50, 100):
        assert max(order[at] / edges[at] for at in range(first, first + 50)) > 0.85
    if replay == 1:
        assert fmean((rank + 0.5) / edge for rank, edge in zip(order, edges, strict=True)) == pytest.approx(
            0.5, abs=0.08
        )
    if replay == 0:  # a step comes again only when every open step has been trained
        assert all(set(order[:at]) >= set(range(edges[at])) for at in range(150) if order[at] in order[:at])


@pytest.mark.parametrize("pacing", [pacing for pacing, options in PACINGS.items() if "reverse" in options])
def test_reversing_mirrors_the_order(pacing):
    assert ranks(f"{pacing} reverse") == [149 - rank for rank in ranks(pacing)]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("replay", [0, 0.2, 0.5])
def test_each_stage_has_harder_steps_than_all_before_it_and_its_share_of_replay(replay, seed):
    order = ranks(f"stages stages=5 replay={replay}", seed)
    stages = [sorted(order[first : first + 30]) for first in range(0, 150, 30)]
    replayed = round(30 * replay)
    for number in range(1, 5):
        hardest_before = max(order[: 30 * number])
        assert stages[number][replayed] > hardest_before
        assert sum(rank < hardest_before for rank in stages[number]) >= replayed - 3
    assert order[:30] != stages[0]
    assert Schedule.parse("stages stages=5").stage_ends(150) == [30, 60, 90, 120, 150]


def test_each_pass_rises_over_the_whole_range_and_with_as_many_epochs_holds_every_example():
    assert ranks("passes") == [*range(0, 150, 3), *range(1, 150, 3), *range(2, 150, 3)]
    plan, loads = make_plan(ROWS, "passes passes=2", 300, 2), {row.id: row.load.total for row in ROWS}
    for half in (plan[:150], plan[150:]):
        assert sorted(id for ids in half for id in ids) == sorted(loads)
        assert all(fmean(map(loads.get, a)) <= fmean(map(loads.get, b)) for a, b in pairwise(half))


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(
        "def length(row):\n    return len(row.requests[0])\n"
        "def there_and_back(u):\n    return 1 - abs(2 * u - 1)\n"
        "def broken(row):\n    return 1 / 0\n"
        "def nan(row):\n    return float('nan')\n"
        "def percent(u):\n    return 100 * u\n"
    )


def test_each_key_sorts_by_its_own_number(mine):
    rng = Random(0)
    keys = [
        "total",
        "intrinsic",
        "extraneous",
        "calls",
        "column:level",
        "column:a.b",
        "mine.py:length",
        "tokens",
        "loss",
    ]
    values = {key: rng.sample(range(1, 9), 8) for key in keys}
    rows = [
        trajectory(
            user("x" * values["mine.py:length"][at]),
            *[call("f")] * values["calls"][at],
            id=str(at),
            load={part: values[part][at] for part in keys[:3]},
            level=-values["column:level"][at],
            a={"b": values["column:a.b"][at]},
        )
        for at in range(8)
    ]
    for key in keys:
        measured = dict(zip("01234567", values[key], strict=True))
        plan = make_plan(rows, f"easy-to-hard key={key}", None, 1, measured=measured if key in keys[-2:] else None)
        assert [id for (id,) in plan] == sorted(measured, key=measured.get, reverse=key == "column:level")


def test_the_random_key_ignores_load_and_follows_the_seed():
    loads = {row.id: row.load.total for row in ROWS}
    plans = [make_plan(ROWS, "easy-to-hard key=random", None, 1, seed) for seed in (0, 1)]
    halves = [{id for (id,) in plan[:150]} for plan in plans]
    assert 55 < len(halves[0] & halves[1]) < 95
    assert fmean(map(loads.get, halves[0])) == pytest.approx(fmean(loads.values()), abs=3)


def test_a_users_pacing_may_open_and_close(mine):
    order = ranks("mine.py:there_and_back")
    assert all(rank <= 150 * (1 - abs(2 * done / 149 - 1)) for done, rank in enumerate(order))
    assert max(order) > 130


@pytest.mark.parametrize(
    ("line", "written", "name"),
    [
        ("root  reverse key=calls start=.2", "root key=calls reverse", "root-calls-reverse"),
        ("stages replay=0 reverse=false", "stages replay=0.0", "stages-replay-0.0"),
        ("'my dir/p.py:cubic' key=column:a/b", "'my dir/p.py:cubic' key=column:a/b", "cubic-a-b"),
    ],
)
def test_a_schedule_has_one_spelling_and_a_safe_name(line, written, name):
    schedule = Schedule.parse(line)
    assert (str(schedule), schedule.name, Schedule.parse(written)) == (written, name, schedule)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "unknown schedule"),
        ("rot", "Did you mean 'root'"),
        ("root key=call", "Did you mean 'calls'"),
        ("root key=calls key=total", "key appears twice"),
        ("root start", "expected start=VALUE"),
        ("root start=0", "start: Input should be greater"),
        ("root 'start", "No closing quotation"),
        ("shuffled reverse", "unknown option of shuffled"),
        ("stages replay=1", "less than 1"),
        ("adaptive", "planned during training"),
        ("root key=loss", "--model"),
        ("root key=column:level", "record row-0: it has no column 'level'"),
        ("root key=column:note", "must be a finite number, not '10'"),
        ("root key=mine.py:broken", "record row-0: mine.py, line 6: ZeroDivisionError"),
        ("root key=mine.py:nan", "must be a finite number"),
        ("mine.py:percent", "a share is from 0 to 1"),
        ("mine.py:absent", "no function named 'absent'"),
        ("absent.py:f", "No such file"),
    ],
)
def test_a_mistake_in_a_schedule_gets_one_message_and_no_file(cli, mine, tmp_path, line, cause):
    data = write_rows(tmp_path / "d.jsonl", [row.to_json() | {"note": "10"} for row in ROWS[:40]])
    assert cause in cli("plan", data, "--schedule", line, "--out", "plan.jsonl", fails=True)
    assert not (tmp_path / "plan.jsonl").exists()


def test_plan_draws_load_against_step(cli, tmp_path):
    data, out = write_rows(tmp_path / "d.jsonl", [row.to_json() for row in ROWS]), tmp_path / "plan.jsonl"
    text = cli(
        "plan", data, "--schedule", "hard-to-easy", "--batch-size", 5, "--out", out, "--figure", tmp_path / "plan.png"
    )
    assert [row["ids"] for row in read_rows(out)] == make_plan(ROWS, "hard-to-easy", None, 5)
    marks = [line.index("*") for line in text.splitlines() if "*" in line]
    assert len(marks) > 9
    assert marks == sorted(marks)
    assert (tmp_path / "plan.png").read_bytes().startswith(b"\x89PNG")


PLAIN = {"id": "x", "load": {"intrinsic": 1, "extraneous": 0, "total": 1}, "messages": [user("a"), call("f")]}


@pytest.mark.parametrize(
    ("odd", "quick"),
    [
        ({}, True),
        ({"messages": [{"role": "system", "content": "s"}, user("a"), call("f"), call("g")]}, True),
        ({"messages": [{"role": "system", "content": "s"}, reply("no user")]}, True),
        ({"tools": json.dumps([tool("menu1")])}, True),
        ({"tools": [tool("menu1")["function"]]}, True),
        ({"functions": [tool("menu1")]}, False),
        ({"messages": [user("a"), {"role": "assistant", "function_call": {"name": "f"}}]}, False),
        ({"id": "row-0"}, False),
        ({"id": 7}, False),
        ({"id": ""}, False),
        ({"load": None}, False),
        ({"load_version": "1"}, False),
        ({"load_version": "1", "load_hash": "0" * 16}, False),
        ({"format_version": 1}, False),
    ],
)
def test_the_quick_reader_agrees_with_the_full_one(tmp_path, monkeypatch, odd, quick):
    rows = [row.to_json() for row in pool(20, no_call_share=0.3)] + [PLAIN | {"id": "y"}, PLAIN | odd]
    path = write_rows(tmp_path / "d.jsonl", [{"format_version": FORMAT_VERSION} | row for row in rows])
    expected = [Summary.of(row) for row in read_trajectories(path)]
    if quick:
        monkeypatch.delattr(scored, "read_trajectories")
    monkeypatch.setattr(scored, "BATCH_LINES", 1)  # so that the workers read it
    assert scored.read_summaries(path) == expected


LADDER = [Step(load, 0, [str(load)]) for load in range(100)]


def test_the_boundary_is_where_accuracy_meets_the_target():
    assert math.exp(-(0.02 * capability_boundary(0.02, 0.1, 0.4, 0.7) + 0.1)) == pytest.approx(0.7)
    assert [capability_boundary(k, 0, 0.1, 0.5) for k in (None, -0.01)] == [-math.inf] * 2
    assert capability_boundary(None, None, 0.95, 0.5) == math.inf


@pytest.mark.parametrize(("boundary", "lowest"), [(50, 40), (73.5, 64), (math.inf, 80), (-math.inf, 0), (3, 0)])
def test_a_stretch_lies_around_the_boundary_with_replay_below(boundary, lowest):
    adaptive = AdaptivePlan(LADDER, replay=0.2, seed=0)
    assert adaptive.extend(10, boundary) == (lowest, lowest + 19)
    adaptive.extend(20, boundary)
    loads = [int(id) for (id,) in adaptive.plan]
    assert len(loads) == 20
    assert max(loads) < lowest + 20
    if lowest:
        assert sum(load < lowest for load in loads) == 4
        assert len(set(loads)) == 20


@pytest.mark.parametrize("seed", range(30))
def test_an_adaptive_plan_is_deterministic_and_keeps_its_budget(seed):
    rng = Random(seed)
    steps, replay = LADDER[: rng.choice([1, 2, 7, 100])], rng.choice([0, 0.2, 0.99])
    ends = sorted({*rng.choices(range(1, len(steps) + 1), k=4), len(steps)})
    first, second = AdaptivePlan(steps, replay, seed), AdaptivePlan(steps, replay, seed)
    for end in ends:
        before, boundary = list(first.plan), rng.uniform(-20, 120)
        assert first.extend(end, boundary) == second.extend(end, boundary)
        assert (len(first.plan), first.plan[: len(before)], first.plan) == (end, before, second.plan)
