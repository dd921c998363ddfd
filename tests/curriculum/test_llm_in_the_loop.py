"""The judge and the rewording, against a scripted server on loopback."""

import json
import re

import numpy as np
import pytest
from builders import call, read_rows, reply, result, tool, trajectory, user, write_rows
from scripted_server import failing, saying

from toolload.curriculum.errors import UserError
from toolload.curriculum.llm.client import connect
from toolload.curriculum.llm.endpoint import Endpoint
from toolload.curriculum.load.meter import LoadMeter
from toolload.curriculum.load.scoring import score
from toolload.curriculum.load.version import LOAD_VERSION, OMEGA
from toolload.curriculum.synthesis.rewording import Rewording
from toolload.curriculum.synthesis.synth import synthesize
from toolload.curriculum.trajectories.files import read_trajectories, write_trajectories
from toolload.eval.rollouts.replay import passes
from toolload.eval.suites.catalogue import load_suite
from toolload.scripts.bench.loopback import serving


@pytest.fixture(scope="module")
def made():
    return list(synthesize(12, domains=["shop", "ops"], workers=1))


@pytest.fixture
def judge(cli, made, tmp_path):
    write_trajectories(tmp_path / "in.jsonl", made)
    files = [tmp_path / "in.jsonl", "--out", tmp_path / "out.jsonl", "--http-retries", 0]
    return lambda url, *more, model="j", **how: cli("score", *files, "--judge", model, "--base-url", url, *more, **how)


def asked(request):
    return json.loads(request["messages"][1]["content"])


def by_length(request):
    scores = {"ambiguity": len(asked(request)["request"]) % 11 / 10, "distraction": 0.25}
    return saying(f'<think>{{"ambiguity": 9}}</think>A draft {{x}}, then:\n```json\n{json.dumps(scores)}\n```')


def ranks(values):
    return [sum(other < value for other in values) + values.count(value) / 2 for value in values]


def test_a_judges_scores_make_a_load_version_of_their_own(judge, made, tmp_path):
    with serving(by_length) as server:
        printed = judge(server.url)
        rows, written, paid = (
            read_rows(tmp_path / "out.jsonl"),
            (tmp_path / "out.jsonl").read_bytes(),
            len(server.requests),
        )
        agreement = json.loads((tmp_path / "out.agreement.json").read_text())
        judge(server.url)
        assert ((tmp_path / "out.jsonl").read_bytes(), len(server.requests)) == (written, paid)
        judge(server.url, model="another")
    assert paid == sum(len(task.requests) for task in made)
    for row, task in zip(rows, made, strict=True):
        extraneous = sum(len(request) % 11 / 10 + 0.25 for request in task.requests)
        assert (row["id"], row["load"]["intrinsic"]) == (task.id, task.load.intrinsic)
        assert row["load"]["total"] == pytest.approx(task.load.intrinsic + OMEGA * extraneous)
    assert len({LOAD_VERSION, rows[0]["load_version"], read_rows(tmp_path / "out.jsonl")[0]["load_version"]}) == 3
    ours = [turn.ambiguity for task in made for turn in LoadMeter.of(task).turns]
    theirs = [turn["ambiguity"] for row in rows for turn in row["judged"]["turns"]]
    assert agreement["ambiguity"]["spearman"] == pytest.approx(np.corrcoef(ranks(ours), ranks(theirs))[0, 1])
    assert agreement["distraction"]["spearman"] is None
    assert rows[0]["load_version"] in printed


def test_judged_loads_reach_outcomes_and_never_go_stale(judge, cli, tmp_path):
    with serving(by_length) as server:
        judge(server.url)
    rows = read_rows(out := tmp_path / "out.jsonl")
    tasks = load_suite(out).tasks
    assert [(task.load.total, task.load_version) for task in tasks] == [
        (row["load"]["total"], row["load_version"]) for row in rows
    ]
    assert rows[0]["load_version"] in cli("explain", out)
    assert "different versions" in cli(
        "run", "smoke", "schedule=adaptive", "validation=toolload-mini-dev", "suites=[]", "--data", out, fails=True
    )
    rows[3]["messages"][0]["content"] += " Now."
    with pytest.raises(UserError, match=r"line 4.*changed since its load was judged"):
        load_suite(write_rows(out, rows))
    cli("score", out, "--out", rescored := out.with_name("rescored.jsonl"))
    assert {task.load_version for task in load_suite(rescored).tasks} == {LOAD_VERSION}


@pytest.mark.parametrize(
    "bad", ["Sorry.", '{"ambiguity": 7, "distraction": 0}', '{"ambiguity": NaN, "distraction": 0}']
)
def test_a_record_without_usable_scores_is_rejected(judge, made, tmp_path, bad):
    def script(request):
        stubborn = asked(request)["request"] == made[2].requests[0]
        return saying(bad) if stubborn or len(request["messages"]) == 2 else by_length(request)

    with serving(script) as server:
        assert "line 3: the judge gave no scores" in judge(server.url, fails=True)
        assert not (tmp_path / "out.jsonl").exists()
        judge(server.url, "--skip-invalid")
    assert [row["id"] for row in read_rows(tmp_path / "out.jsonl")] == [task.id for task in made if task is not made[2]]
    assert len({json.dumps(request) for request in server.requests}) == len(server.requests)


def test_an_outage_drops_no_record(judge, made, tmp_path):
    with serving(lambda request: failing(503) if len(server.requests) > 5 else by_length(request)) as server:
        assert "given up after HTTP 503" in judge(server.url, "--skip-invalid", "--concurrency", 1, fails=True)
        assert not (tmp_path / "out.jsonl").exists()
        server.script, server.requests = by_length, []
        judge(server.url)
    assert len(server.requests) == sum(len(task.requests) for task in made) - 5


def test_no_other_file_is_taken_for_the_journal(judge, cli, tmp_path):
    before = (tmp_path / "in.jsonl").read_bytes()
    (tmp_path / "other.jsonl").write_bytes(before)
    with serving(by_length) as server:
        assert "is the input" in judge(server.url, "--replies", tmp_path / "in.jsonl", fails=True)
        assert "something other" in judge(server.url, "--replies", tmp_path / "other.jsonl", fails=True)
    assert (tmp_path / "in.jsonl").read_bytes() == (tmp_path / "other.jsonl").read_bytes() == before
    assert "--base-url" in cli("score", tmp_path / "in.jsonl", "--judge", "j", "--out", tmp_path / "x", fails=True)


REQUEST = "Pay Ana Li $25 for the power bill from account A17, not A18."
PAYMENT = trajectory(
    user(REQUEST),
    call("list_bills", name="Ana Li"),
    result({"bills": [{"kind": "power", "bill_id": "B1"}, {"kind": "water", "bill_id": "B2"}]}),
    call("pay_bill", bill_id="B1", account="A17", amount=25),
    result({"status": "settled"}),
    reply("Done."),
    tools=[tool("list_bills"), tool("pay_bill")],
)
GOOD = "Could Ana Li get 25 dollars toward the power bill? Use account A17 and not A18."


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("", "", None),
        ("Ana Li", "Ana", "keep every value"),
        ("Ana Li", "ana li", "keep every value"),
        ("25 dollars", "2.25 dollars", "keep every value"),
        ("25 dollars", "25 percent", "keep every value"),
        ("power", "electricity", "keep every value"),
        (" and not A18", ", not the other", "keep every value"),
        ("power bill", "power bill B1", "bring in no value"),
        ("Use", "Call pay_bill with", "bring in no value"),
        ("A17 and not A18", "A18 and not A17", "in their order"),
        ("and not", "or", "negation"),
        ("Use", "<tool_call> Use", "plain text"),
        ("Use", "\ud83d Use", "valid text"),
        (GOOD, REQUEST, "other words"),
        (GOOD, "", "other words"),
    ],
)
def test_a_rewording_is_kept_only_if_every_value_survives(old, new, cause):
    text = GOOD.replace(old, new)
    with (
        serving(lambda _: saying(json.dumps({"request": text}))) as server,
        connect(Endpoint("w", server.url)) as client,
    ):
        rewording = Rewording(client)
        (task,) = rewording.reword([PAYMENT])
    assert task.requests == [REQUEST if cause else GOOD]
    assert [cause in said for said in rewording.dropped] == ([True] if cause else [])


def test_reworded_data_is_right_scored_again_and_cached(cli, made, tmp_path):
    def script(request):
        """Every third request loses its digits, again and again."""
        old = asked(request)["request"]
        return saying(json.dumps({"request": "Hi there! " + (re.sub(r"\d", "", old) if len(old) % 3 == 0 else old)}))

    with serving(script) as server:
        line = [
            "synth",
            "--n",
            12,
            "--domain",
            "shop",
            "--domain",
            "ops",
            "--workers",
            1,
            "--out",
            tmp_path / "a.jsonl",
        ]
        printed, paid = cli(*line, "--reword", "w", "--base-url", server.url), len(server.requests)
        assert (cli(*line, "--reword", "w", "--base-url", server.url), len(server.requests)) == (printed, paid)
    kept = 0
    for new, old in zip(read_trajectories(tmp_path), made, strict=True):
        damaged = [len(text) % 3 == 0 and bool(re.search(r"\d", text)) for text in old.requests]
        assert new.requests == [
            text if bad else f"Hi there! {text}" for text, bad in zip(old.requests, damaged, strict=True)
        ]
        assert all(damaged) or new.model_extra["reworded"] == {"model": "w", "from": old.requests}
        assert (new.load, new.load.intrinsic) == (score(new).load, old.load.intrinsic)
        assert passes(old, new)
        kept += damaged.count(False)
    assert 0 < kept < (total := sum(len(task.requests) for task in made))
    assert f"Reworded {kept} of {total} requests" in printed
