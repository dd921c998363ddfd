"""Logs of every request, directories, and output file names."""

import gzip
import json
import os
from collections import Counter
from pathlib import Path
from random import Random

import pytest
from builders import call, reply, result, tool, trajectory, user, write_rows

from toolload.curriculum.errors import UserError
from toolload.curriculum.load.bulk import score_into
from toolload.curriculum.load.scoring import score_files
from toolload.curriculum.trajectories.conversations import get_conversation_ids
from toolload.curriculum.trajectories.files import read_trajectories, write_trajectories
from toolload.curriculum.trajectories.intake import Reading
from toolload.curriculum.trajectories.readers.sources import fingerprint


def build_turn(name):
    return [user(f"ask {name}"), call("find", key=name), result(f"found {name}"), reply(f"answer {name}")]


def build_row(*names, **fields):
    return {"id": "".join(names), "messages": [message for name in names for message in build_turn(name)]} | fields


def read_ids(*sources, **options):
    return [record.id for record in score_files(*sources, **options)]


def count_trained_replies(records):
    replies = (message for record in records for message in record.messages if message.role == "assistant")
    return Counter(message.content or message.calls[0].key for message in replies if message.weight != 0)


def build_request_log(rng):
    """Return one row per request of three conversations, which branch and change their system text and tools."""
    rows = []
    for conversation in range(3):
        histories = [[]]
        for turn_number in range(rng.randint(1, 5)):
            history = rng.choice(histories[1:] or histories)
            turn = build_turn(f"{conversation}.{turn_number}")
            for end_index in (2, 4):
                system = {"role": "system", "content": rng.choice(["Monday"] * 4 + ["Tuesday"])}
                messages = [system, *history, *turn[:end_index]]
                if rng.random() < 0.2:
                    messages[-1] = messages[-1] | {"reasoning_content": "because"}
                tools = [tool("find"), *[tool("extra")] * (rng.random() < 0.2)]
                rows.append({"messages": messages, "tools": tools, "conversation_number": conversation})
            histories.append(history + turn)
    rng.shuffle(rows)
    return rows


@pytest.mark.parametrize("seed", range(20))
def test_each_logged_reply_is_trained_exactly_once(tmp_path, seed):
    rows = build_request_log(Random(seed))
    records = list(score_files(write_rows(tmp_path / "log.jsonl", rows)))
    counts = count_trained_replies(records)
    assert (len(counts), set(counts.values())) == (len(rows), {1})
    replies = [message for record in records for message in record.messages if message.weight != 0]
    assert all(one.trained_elsewhere for record in records for one in record.messages if one.weight == 0)
    reasoning_count = sum("reasoning_content" in row["messages"][-1] for row in rows)
    assert sum("reasoning_content" in message.model_extra for message in replies) == reasoning_count
    write_trajectories(tmp_path / "merged.jsonl", records)
    assert list(score_files(tmp_path / "merged.jsonl")) == records


def test_prefixes_are_omitted_and_reported(tmp_path, caplog):
    path = write_rows(
        tmp_path / "log.jsonl", [build_row("a"), build_row("x"), build_row("a", "b", "c"), build_row("a", "b")]
    )
    assert score_into(tmp_path / "out.jsonl", path, workers=1).trajectories == 2
    assert "line 1: another record continues this conversation, so this record is left out (2 such" in caplog.text
    assert read_ids(path) == ["x", "abc"]
    assert [record.id for record in read_trajectories(path)] == ["a", "x", "abc", "ab"]


def test_log_from_a_pipe_is_merged():
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(write_descriptor, "w") as pipe:
        pipe.write(f"{json.dumps(build_row('a'))}\n{json.dumps(build_row('a', 'b'))}\n")
    with os.fdopen(read_descriptor):
        assert read_ids(f"/dev/fd/{read_descriptor}") == ["ab"]


def test_completions_and_trials_keep_their_replies(tmp_path):
    messages = build_row("a", "b")["messages"]
    completions = [{"prompt": messages[:end], "completion": [messages[end]]} for end in (1, 3, 5, 7)]
    counts = count_trained_replies(score_files(write_rows(tmp_path / "a.jsonl", completions)))
    assert list(counts.values()) == [1] * 4
    trials = write_rows(tmp_path / "b.jsonl", [build_row("a", "b"), build_row("a", "c")])
    assert count_trained_replies(score_files(trials))["answer a"] == 2


@pytest.mark.parametrize(("prefix_fields", "expected"), [({}, ["ab"]), ({"reward": 1}, ["a", "ab"])])
def test_failed_continuation_replaces_a_prefix_unless_that_succeeded(tmp_path, prefix_fields, expected):
    rows = [build_row("a", **prefix_fields), build_row("a", "b", reward=0)]
    assert read_ids(write_rows(tmp_path / "a.jsonl", rows)) == expected


def test_conversation_ids_join_branches_but_not_a_common_greeting():
    greeting = [user("Hi"), reply("Hello")]
    records = [trajectory(**build_row(*names)) for names in ("a", "ab", "ac", "x")]
    records += [trajectory(*greeting, *build_turn("p")), trajectory(*greeting, *build_turn("q"))]
    records += [trajectory(*build_turn("a")[:2], tools=[tool("find")]), trajectory(*greeting)]
    ids = get_conversation_ids(records)
    assert [ids.index(one) for one in ids[:-1]] == [0, 0, 0, 3, 4, 5, 0]
    assert ids[-1] in ids[4:6]
    assert get_conversation_ids(records[::-1]) == ids[::-1]


@pytest.mark.parametrize("name", ["test.jsonl", "chats_val.jsonl", "validation/0.jsonl", "test-00000-of-00001.jsonl"])
def test_directory_with_several_splits_is_refused(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    paths = write_rows(tmp_path / "train.jsonl", [build_row("a")]), write_rows(tmp_path / name, [build_row("b")])
    for source in (tmp_path, f"{tmp_path}/**/*.jsonl"):
        with pytest.raises(UserError, match=r"more than one split.*train\.jsonl"):
            read_ids(source)
    assert read_ids(*paths) == ["a", "b"]


def test_directory_skips_outputs_and_copies(tmp_path, caplog):
    write_rows(tmp_path / "a.jsonl", [build_row("a"), build_row("a"), build_row("b")])
    before = fingerprint(tmp_path)
    write_trajectories(tmp_path / "scored.jsonl.gz", [trajectory(**build_row("s"))])
    write_trajectories(tmp_path / "run" / "data.jsonl", [trajectory(**build_row("r"))])
    write_rows(tmp_path / "run" / "manifest.json", [{"format_version": 1}])
    write_rows(tmp_path / "run" / "tokenizer.json", [{"model": {}}])
    assert fingerprint(tmp_path) == before
    (tmp_path / "copy.json").write_text(json.dumps([build_row("b", id="copy"), build_row("c")]))
    assert read_ids(tmp_path) == ["a", "a#2", "b", "c"]
    assert "skipping 4 files that toolload wrote" in caplog.text
    assert "record 1: an earlier file of the same source has this record" in caplog.text
    with pytest.raises(UserError, match="only toolload's own outputs"):
        read_ids(tmp_path / "run")


def test_directory_of_scored_files_is_data(tmp_path):
    for name in "ab":
        write_trajectories(tmp_path / f"{name}.jsonl", [trajectory(**build_row(name))])
    write_rows(tmp_path / "plan.jsonl", [{"ids": ["a"], "format_version": 1}])
    (tmp_path / "tools.json").write_text(json.dumps([tool("find")]))
    assert read_ids(tmp_path, reading=Reading(tools=tmp_path / "tools.json")) == ["a", "b"]


def write_scored(path, source):
    score_into(path, source, workers=1)


def write_copy(path, source):
    write_trajectories(path, read_trajectories(source))


@pytest.mark.parametrize("write_output", [write_scored, write_copy])
@pytest.mark.parametrize("name", ["x.jsonl", "x.jsonl.gz", "x.json", "x.JSON.gz"])
def test_output_has_the_format_of_its_name(tmp_path, write_output, name):
    write_output(tmp_path / name, write_rows(tmp_path / "in.jsonl", [build_row("a"), build_row("é")]))
    data = (tmp_path / name).read_bytes()
    data = gzip.decompress(data) if name.endswith(".gz") else data
    rows = map(json.loads, data.splitlines()) if ".jsonl" in name else json.loads(data)
    assert [row["id"] for row in rows] == read_ids(tmp_path / name) == ["a", "é"]


@pytest.mark.parametrize("write_output", [write_scored, write_copy])
@pytest.mark.parametrize("name", ["x.parquet", "x.csv.gz", "x.jsonl.zst", "hf:me/data", "s3://bucket/x.jsonl"])
def test_unsupported_output_is_refused(tmp_path, monkeypatch, write_output, name):
    monkeypatch.chdir(tmp_path)
    source = write_rows(tmp_path / "in.jsonl", [build_row("a")])
    with pytest.raises(UserError, match=r"name a \.jsonl"):
        write_output(Path(name), source)
    assert list(tmp_path.iterdir()) == [source]
