"""`route --tasks` on rows that were edited after scoring."""

from builders import call, read_rows, result, trajectory, user, write_rows
from simulated import simulated

from toolload.curriculum.load.scoring import score
from toolload.eval.profiles.outcomes import write_outcomes


def test_route_assigns_an_edited_row_by_its_current_load(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, k in (("small", 0.02), ("large", 0.004)):
        write_outcomes(tmp_path / name / "outcomes.jsonl", simulated(200, k, 0.02, suite="s", load_version="1"))
    messages = [user("Go."), call("go"), result("ok")]
    row = score(trajectory(*messages, *messages[1:] * 10)).to_stored_json() | {"messages": messages}
    write_rows(tmp_path / "tasks.jsonl", [row])
    options = "--price small=1 --price large=10 --target 0.6 --tasks tasks.jsonl --out assigned.jsonl"
    cli("route", "small", "large", *options.split())
    (assignment,) = read_rows(tmp_path / "assigned.jsonl")
    assert assignment["load"] == score(trajectory(*messages)).load.total < row["load"]["total"]
