"""`toolload route`, as a user types it."""

import json
import shlex
from pathlib import Path

import pytest
from builders import call, read_rows, result, trajectory, user, write_rows
from simulated import simulated

from toolload.eval.profiles.outcomes import write_outcomes

PRICED = "--price small=1 --price large=10 --target 0.6"
BOTH = f"small large {PRICED}"


@pytest.fixture
def route(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, k in (("small", 0.02), ("large", 0.004)):
        write_outcomes(Path(name, "outcomes.jsonl"), simulated(200, k, 0.02, suite="s", load_version="1"))
    return lambda line, **options: cli("route", *shlex.split(line), **options)


def test_tasks_are_assigned_by_the_ranges_shown_and_again_into_the_same_file(route):
    loads = [{"intrinsic": total, "extraneous": 0, "total": total} for total in (6, 40, 900)]
    tasks = [trajectory(user("Go."), call("go"), result("ok"), id=at, load=load) for at, load in enumerate(loads)]
    write_rows(Path("tasks.jsonl"), [task.to_json() for task in tasks])
    shown = route(f"{BOTH} --tasks tasks.jsonl --out assigned.jsonl")
    found = json.loads(route(f"{BOTH} --tasks tasks.jsonl --out assigned.jsonl --json"))
    assert [(row["id"], row["model"], row["status"]) for row in read_rows(Path("assigned.jsonl"))] == [
        ("0", "small", "clears"),
        ("1", "large", "clears"),
        ("2", "large", "unmeasured"),
    ]
    assert f"to {found['router']['ranges'][0]['high']:.1f}" in shown
    assert f"{found['held_out']['routed']['accuracy']:.1%}" in shown
    assert "would replace" in route(f"{BOTH} --tasks tasks.jsonl --out tasks.jsonl", fails=True)
    Path("other.jsonl").write_text('{"id": "a"}')
    assert "something other than assignments" in route(f"{BOTH} --tasks tasks.jsonl --out other.jsonl", fails=True)


def test_a_run_gives_its_last_checkpoint_and_a_table_its_rows(route):
    for step, k in ((9, 0.1), (10, 0.02)):
        write_outcomes(
            Path(f"run/evals/step-{step}/s/outcomes.jsonl"), simulated(200, k, 0.02, suite="s", load_version="1")
        )
    rows = [f"{one.id},{one.total},{one.success},1\n" for one in simulated(200, 0.004, 0.02)]
    Path("large.csv").write_text("id,load,success,load_version\n" + "".join(rows))
    expected = route(BOTH)
    assert route(f"small=run large=large.csv {PRICED}") == expected
    write_outcomes(Path("run/evals/step-10/t/outcomes.jsonl"), simulated(50, suite="t", load_version="1"))
    assert "choose one with --suite" in route(f"small=run large {PRICED}", fails=True)
    assert route(f"small=run large {PRICED} --suite s") == expected


def test_profiles_are_read_from_fit_and_from_a_run(route, cli):
    Path("small.json").write_text(cli("fit", "small", "--json"))
    (last,) = json.loads(cli("fit", "large", "--json"))
    write_rows(Path("profiles.jsonl"), [last | {"step": 10}, last | {"step": 0, "identifiable": False}])
    line = f"small=small.json large=profiles.jsonl {PRICED} --loads 3-60"
    ranges = json.loads(route(f"{line} --expected --json"))["router"]["ranges"]
    same = json.loads(route(f"{BOTH} --expected --json"))["router"]["ranges"]
    assert ranges[0]["high"] == pytest.approx(same[0]["high"], abs=0.1)
    write_rows(Path("profiles.jsonl"), [last | {"suite": "t"}])
    assert "differ in their suite" in route(line, fails=True)
    Path("small.json").write_text(cli("fit", "small", "large", "--json"))
    assert "several models" in route(line, fails=True)


def test_a_name_cannot_steer_the_terminal(route):
    shown = route("\x1b[2J[red]=small large --price \x1b[2J[red]=1 --price large=2 --target 0.7")
    assert "\x1b" not in shown
    assert "\\x1b[2J[red]" in shown


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("small --price small=1 --target 0.7", "at least two"),
        ("small large --price small=1 --target 0.7", "large has no price"),
        ("small large --price small=1 --price larg=2 --target 0.7", "Did you mean 'large'"),
        ("small large --price small=$1 --price large=2 --target 0.7", "plain number"),
        ("small large --price small=nan --price large=2 --target 0.7", "from 0 up"),
        ("small large --price 1 --target 0.7", "NAME=VALUE"),
        (BOTH.replace("0.6", "80"), "such as 0.8"),
        (f"{BOTH} small", "given twice"),
        (f"small large=nowhere {PRICED}", "nowhere"),
        (f"{BOTH} --per token", "unit of price"),
        (f"{BOTH} --source bfcl", "unknown source"),
        (f"{BOTH} --loads 1-500", "for profiles alone"),
        (f"{BOTH} --out assigned.jsonl", "go together"),
        (f"{BOTH} --first-turn", "need --estimate"),
        (f"{BOTH} --estimate", "--suite"),
    ],
)
def test_mistakes_get_one_message(route, line, message):
    assert message in route(line, fails=True)
