from random import Random

import jsonschema
import pytest
from builders import call, read_rows, reply, result, tool, user, write_rows
from dialects import DIALECTS, conversation

from toolload.curriculum.load import bulk
from toolload.curriculum.load.scoring import score_files
from toolload.curriculum.load.summary import Facts, Summary
from toolload.curriculum.trajectories.conformance import plainly_fits, schema_problem
from toolload.curriculum.trajectories.files import write_trajectories
from toolload.curriculum.trajectories.intake import Reading

TOOLS = [tool("weather", city={"type": "string"})]
OSLO = {"messages": [user("Oslo?"), call("weather", city="Oslo"), result("3 C")], "tools": TOOLS}


def test_the_summary_counts_each_kind_of_finding(cli, tmp_path):
    rows = [
        OSLO,
        OSLO | {"id": "twin", "reward": 0},
        {"id": "typed", "messages": [user("7?"), call("weather", city=7)], "tools": TOOLS},
        {"id": "guess", "messages": [user("Oslo?"), call("weather", city="Oslo", unit="kelvin")], "tools": TOOLS},
        {"id": "odd", "messages": [user("Oslo?"), call("wea\x1b[2Jther")], "tools": TOOLS},
        {"id": "bare", "messages": [user("Oslo?"), call("weather")]},
        {"messages": [user("Hi"), reply("Hello"), user("Bye")]},
    ]
    lines = cli("score", write_rows(tmp_path / "in.jsonl", rows), "--out", tmp_path / "out.jsonl").splitlines()
    assert lines[:3] == [
        "7 trajectories, 8 user turns, 6 calls",
        "Calls in a trajectory: mean 0.9, at most 1; 1 have none",
        "Tools called: 2; most often weather 5, wea\\x1b[2Jther 1",
    ]
    assert lines[-9:-2] == [
        "Failed episodes (not trained on): 1 of 7; first in twin, `reward` is 0",
        "Duplicate trajectories: 1 of 7; first in twin",
        "Trajectories that call, with no tools (see --tools): 1 of 7; first in bare",
        "Calls that name no offered tool: 1 of 6; first in odd, wea\\x1b[2Jther",
        "Calls that break their schema: 1 of 6; first in typed, weather: city: 7 is not of type 'string'",
        "Calls with an argument that their schema lacks: 1 of 6; first in guess, weather: unit",
        "Ungrounded argument values: 1 of 5; first in guess, weather: unit = kelvin",
    ]


@pytest.mark.parametrize("workers", [1, 2])
def test_bulk_scoring_writes_what_plain_scoring_does(tmp_path, monkeypatch, workers):
    monkeypatch.setattr("toolload.curriculum.trajectories.readers.raw.CHUNK_RECORDS", 3)
    rows = [DIALECTS[n % len(DIALECTS)](conversation(n % 30)) | {"id": f'"{n % 7}é'} for n in range(40)]
    rows[5], rows[20] = {"no": 1}, OSLO | {"dependencies": [{"source": "turn:9", "target": "call:0", "kind": "data"}]}
    source, quick, slow = write_rows(tmp_path / "in.jsonl", rows), [], []
    summary = bulk.score_into(tmp_path / "a", source, reading=Reading(on_reject=quick.append), workers=workers)
    write_trajectories(tmp_path / "b", score_files(source, reading=Reading(on_reject=slow.append)))
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert (quick, len(quick)) == (slow, 2)
    assert (summary.trajectories, len({row["id"] for row in read_rows(tmp_path / "a")})) == (38, 38)
    assert summary.findings["duplicates"] == 9


def test_the_histogram_counts_the_exact_loads():
    for seed in range(200):
        rng, summary = Random(seed), Summary()
        middle, spread = rng.uniform(0, 10), rng.choice([0, 0.01, 0.3, 2])
        loads = [rng.lognormvariate(middle, spread) for _ in range(rng.choice([1, 5, 100]))]
        for load in loads:
            summary.add("", Facts(load, 1, ["f"], 0, b"", []), is_duplicate=False)
        bins = summary.histogram()
        exact = [sum(start <= load and (end is None or load < end) for load in loads) for start, end, _ in bins]
        assert [count for *_, count in bins] == exact
        assert (sum(exact), len(bins) <= 11) == (len(loads), True)


def test_the_quick_schema_check_agrees_with_jsonschema():
    def schema(rng, depth):
        rules = {"type": rng.choice(["string", "integer", "number", "boolean", "array", "object"]), "minimum": 1}
        rules |= {"enum": ["a", 1], "required": ["a"], "description": "x", "pattern": "^a"}
        if depth:
            rules |= {"properties": {"a": schema(rng, depth - 1)}, "items": schema(rng, depth - 1)}
        return dict(rng.sample(sorted(rules.items()), rng.randrange(3)))

    quick = 0
    for seed in range(1500):
        rng = Random(seed)
        rules = {"type": "object", "properties": {"x": schema(rng, 2)}}
        leaf = rng.choice(["a", "b", 0, 1, 1.0, 1.5, True, None])
        arguments = {"x": rng.choice([leaf, [leaf], {"a": leaf}, {"b": leaf}])}
        assert (schema_problem(arguments, rules) is None) == jsonschema.Draft202012Validator(rules).is_valid(arguments)
        quick += plainly_fits(arguments, rules)
    assert 300 < quick < 1200


def test_a_schema_cannot_hang_crash_or_fetch(monkeypatch):
    def problem(rule, value="a" * 60 + "!"):
        return schema_problem({"x": value}, {"type": "dict", "properties": {"x": rule}})

    fetched = []
    monkeypatch.setattr("urllib.request.urlopen", lambda *arguments, **_: fetched.append(arguments))
    assert "does not match" in problem({"pattern": "^(a+)+$"})
    assert "not of type 'integer'" in problem({"type": "int"})
    for rule in ({"$ref": "#/properties/x"}, {"$ref": "http://127.0.0.1/schema"}, {"minLength": "x"}):
        assert problem(rule) is None
    assert not fetched
