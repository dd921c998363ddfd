import json
from pathlib import Path

import pytest
from builders import call, read_rows, result, tool, user, write_rows

from toolload.eval.suites.catalogue import load_suite
from toolload.eval.suites.logs import hold_out

TOOLS = [tool("weather", "Forecasts", city={"type": "string"}), tool("old_weather", "Forecasts")]


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    """Every third episode failed, and one more is broken."""
    monkeypatch.chdir(tmp_path)
    turns = [[user(f"Weather in town{n}?"), call("weather", city=f"town{n}"), result("ok")] for n in range(30)]
    rows = [{"id": f"e{n}", "reward": float(n % 3 > 0), "traj": traj} for n, traj in enumerate(turns)]
    Path("log.json").write_text(json.dumps([*rows, {"traj": 3}]))
    Path("tools.json").write_text(json.dumps(TOOLS))


OPTIONS = ("--tools", "tools.json", "--skip-invalid")
PASSED = {f"e{n}" for n in range(30) if n % 3}


def test_score_and_explain_take_tools_and_skip_bad_records(cli):
    assert "log.json, line 1, record 31: traj" in cli("score", "log.json", "--out", "out.jsonl", fails=True)
    assert sorted(map(str, Path().iterdir())) == ["log.json", "tools.json"]
    cli("score", "log.json", "--out", "out.jsonl", *OPTIONS)
    rows, (reject,) = read_rows(Path("out.jsonl")), read_rows(Path("out.rejects.jsonl"))
    assert (len(rows), rows[0]["tools"], rows[0]["reward"]) == (30, TOOLS, 0)
    assert (reject["reason"], json.loads(reject["record"])) == ("traj: expected a list of messages", {"traj": 3})
    explained = cli("explain", "log.json", "--id", "e0", *OPTIONS)
    assert explained.endswith(f"total {rows[0]['load']['total']:g}\n")
    assert explained != cli("explain", "log.json", "--id", "e0")


def test_score_refuses_to_read_its_own_output_or_to_write_nothing(cli):
    assert "would replace log.json" in cli("score", ".", "--out", "log.json", *OPTIONS, fails=True)
    assert "none of the 2 records" in cli("score", "tools.json", "--out", "x.jsonl", "--skip-invalid", fails=True)
    assert not Path("x.jsonl").exists()


def test_a_plan_leaves_out_failed_episodes_unless_asked(cli):
    def planned(source, *options):
        cli("plan", source, "--out", "plan.jsonl", "--batch-size", 2, *options)
        return {id for step in read_rows(Path("plan.jsonl")) for id in step["ids"]}

    cli("score", "log.json", "--out", "out.jsonl", *OPTIONS)
    assert planned("log.json", *OPTIONS) == planned("out.jsonl") == PASSED
    assert len(read_rows(Path("plan.rejects.jsonl"))) == 1
    assert len(planned("out.jsonl", "--train-on-failed")) == 30


def test_a_failed_episode_is_no_reference_solution(cli):
    cli("suite", "log.json", "--out", "suite.jsonl", *OPTIONS)
    tasks = load_suite("suite.jsonl").tasks
    assert ({task.id for task in tasks}, tasks[0].tools) == (PASSED, TOOLS)
    failed = [task.model_copy(update={"id": f"failed-{task.id}", "reward": 0}) for task in tasks]
    kept, suite = hold_out(tasks + failed, 0.5)
    assert {task.id for task in suite.tasks} < PASSED
    assert len(kept) + 2 * len(suite.tasks) == 40  # the failed copy of a held-out task is withheld
    write_rows(Path("bad.jsonl"), [task.to_json() for task in failed])
    assert "all 20 episodes failed" in cli("suite", "bad.jsonl", "--out", "x.jsonl", fails=True)


@pytest.mark.usefixtures("without_files")
def test_eval_reads_its_suite_with_the_options(cli):
    cli("suite", "log.json", "--out", "suite.jsonl", *OPTIONS)
    cli("eval", "--replay", "suite.jsonl", "--suite", "log.json", "--out", "result", *OPTIONS)
    assert {row["id"] for row in read_rows(Path("result/outcomes.jsonl")) if row["success"]} == PASSED
    assert len(read_rows(Path("result/rejects.jsonl"))) == 1
    again = ("eval", "--replay", "suite.jsonl", "--suite", "log.json", "--out", "result", "--skip-invalid")
    assert "something else" in cli(*again, fails=True)
