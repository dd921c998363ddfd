import json
import re

import pytest
from builders import read_rows, write_rows
from commands import without_torch


def test_synth_score_explain_and_plan_chain_together(cli, tmp_path):
    made, scored, plan = (tmp_path / f"{name}.jsonl" for name in ("made", "scored", "plan"))
    cli("synth", "--n", 8, "--seed", 1, "--load", "10-20", "--out", made)
    cli("score", made, "--out", scored)
    assert scored.read_bytes() == made.read_bytes()
    row = read_rows(scored)[3]
    explained = cli("explain", scored, "--id", row["id"])
    assert sum(map(float, re.findall(r" weight ([\d.]+)", explained))) == row["load"]["intrinsic"]
    assert "no record has the id 'x'" in cli("explain", scored, "--id", "x", fails=True)
    cli("plan", scored, "--schedule", "hard-to-easy", "--steps", 4, "--batch-size", 2, "--seed", 0, "--out", plan)
    assert [(step["step"], len(step["ids"])) for step in read_rows(plan)] == [(1, 2), (2, 2), (3, 2), (4, 2)]
    assert "would replace" in cli("plan", scored, "--out", scored, fails=True)


def test_suite_replay_fit_and_report_chain_together(cli, tmp_path):
    out = tmp_path / "<img src=x> $1$"
    cli("suite", "toolload-mini", "--out", tmp_path / "suite.jsonl")
    rows = read_rows(tmp_path / "suite.jsonl")
    for row in rows[60::2]:
        row["messages"] = row["messages"][:1]
    recording = write_rows(tmp_path / "recording.jsonl", rows)
    assert "75.0%" in cli("eval", "--replay", recording, "--suite", "toolload-mini", "--out", out)

    (profile,) = json.loads(cli("fit", out / "outcomes.jsonl", "--json"))
    assert profile.keys() >= {"n", "accuracy", "k", "b", "k_ci", "b_ci", "hl_chi2", "hl_p", "identifiable"}
    assert 0 < profile["k_ci"][0] < profile["k"] < profile["k_ci"][1]
    page = (out / "report.html").read_text()
    (out / "report.html").unlink()
    cli("report", out)
    assert (out / "report.html").read_text() == page
    assert f"{profile['k']:.4f}" in page
    assert "<img src=x>" not in page
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert "something else" in cli("eval", "--replay", tmp_path / "suite.jsonl", "--out", out, fails=True)


def test_a_model_is_evaluated_and_reads_k_not_identifiable(cli, tmp_path):
    assert "k not identifiable" in cli("eval", "tiny-random", "--max-new-tokens", 2, "--out", tmp_path)
    assert len(read_rows(tmp_path / "outcomes.jsonl")) == len(read_rows(tmp_path / "rollouts.jsonl")) == 120


@pytest.mark.parametrize(
    "arguments",
    [["--help"], ["score", "a.jsonl", "--out", "b.jsonl"], ["fit", "o.csv"], ["synth", "--n", "1", "--out", "s.jsonl"]],
)
def test_light_commands_do_not_load_torch(tmp_path, arguments):
    write_rows(tmp_path / "a.jsonl", [{"messages": [{"role": "user", "content": "hi"}]}])
    (tmp_path / "o.csv").write_text("id,load,success\na,1,1\n")
    assert without_torch(*arguments, cwd=tmp_path)
