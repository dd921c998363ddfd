import gzip
import json
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from builders import call, reply, result, tool, trajectory, user, write_rows
from dialects import conversation, essence, sharegpt

from toolload.curriculum.errors import UserError
from toolload.curriculum.trajectories.files import read_located, read_trajectories
from toolload.curriculum.trajectories.intake import Reading
from toolload.curriculum.trajectories.readers import documents
from toolload.curriculum.trajectories.readers.limits import MAX_CALLS, MAX_MESSAGES
from toolload.curriculum.trajectories.readers.sources import fingerprint, stem

ROWS = [sharegpt(conversation(seed)) for seed in range(5)]
EXPECTED = [essence(trajectory(**conversation(seed))) for seed in range(5)]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
GOOD = json.dumps({"messages": [user("hi")]})
MIXED = [
    {"messages": [user("a"), call("count", n=2), result("ok")], "tools": [tool("count", n={"type": "integer"})]},
    {
        "messages": [user("b"), call("scale", n=0.3, by=1e-12), reply("c")],
        "tools": [tool("scale", by={"type": "number"})],
    },
]


def read(*sources, **options):
    return [essence(row) for row in read_trajectories(*sources, **options)]


def parquet_bytes(rows):
    pq.write_table(pa.Table.from_pylist(rows), sink := pa.BufferOutputStream(), row_group_size=2)
    return sink.getvalue().to_pybytes()


CONTAINERS = {
    "lines": LINES.encode(),
    "windows": ("\ufeff\n" + LINES.replace("\n", "\r\n\r\n")).encode(),
    "joined": LINES.replace("\n", "\n\ufeff").encode(),
    "list": json.dumps(ROWS).encode(),
    "indented": ("\ufeff" + json.dumps(ROWS, indent=2).replace("\n", "\r\n")).encode(),
    "wrapped": json.dumps({"data": ROWS}).encode(),
    "gzip lines": gzip.compress(LINES.encode()),
    "gzip list": gzip.compress(json.dumps(ROWS, indent=1).encode()),
    "parquet": parquet_bytes(ROWS),
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_container_is_known_by_its_content(tmp_path, kind):
    (tmp_path / "data.txt").write_bytes(CONTAINERS[kind])
    assert read(tmp_path / "data.txt") == EXPECTED


@pytest.mark.parametrize("kind", ["list", "indented", "wrapped", "gzip lines", "parquet"])
def test_a_cut_file_is_refused_even_when_skipping(tmp_path, kind):
    (tmp_path / "cut").write_bytes(CONTAINERS[kind][:-30])
    rejects = []
    with pytest.raises(UserError, match="cut"):
        read(tmp_path / "cut", reading=Reading(on_reject=rejects.append))


def test_folders_and_globs_are_read_in_order_of_name(tmp_path):
    (tmp_path / "b").mkdir()
    (tmp_path / ".git").mkdir()
    write_rows(tmp_path / "a[1].jsonl", ROWS[:2])
    (tmp_path / "b" / "c.json.gz").write_bytes(gzip.compress(json.dumps(ROWS[2:4]).encode()))
    (tmp_path / "d.parquet").write_bytes(parquet_bytes(ROWS[4:]))
    for name in ("README.md", "dataset_info.json", ".git/x.json", "a.rejects.jsonl"):
        (tmp_path / name).write_text("junk")
    assert read(tmp_path) == read(f"{tmp_path}/[abd]*") == EXPECTED
    assert [row.id for row in read_trajectories(f"{tmp_path}/**/*.gz", tmp_path / "a[1].jsonl")] == [
        *("c-0", "c-1", "a[1]-0", "a[1]-1")
    ]
    before = fingerprint(tmp_path)
    write_rows(tmp_path / "b" / "new.jsonl", ROWS)
    assert fingerprint(tmp_path) != before
    with pytest.raises(UserError, match="no JSON"):
        read(f"{tmp_path}/*.nothing")


def test_a_source_has_a_short_name():
    names = ["a/b.jsonl.gz", "a/logs/", "a/logs/*.json", "hf:me/set:test", "hf:me/set/x.json"]
    assert [stem(name) for name in names] == ["b", "logs", "logs", "set-test", "x"]


def test_arrows_padding_and_widened_integers_are_undone(tmp_path):
    table = pa.Table.from_pylist(MIXED)
    assert table["messages"][0][1]["tool_calls"][0]["function"]["arguments"].as_py() == {"n": 2.0, "by": None}
    pq.write_table(table, tmp_path / "x.parquet")
    assert read(tmp_path / "x.parquet") == [essence(trajectory(**row)) for row in MIXED]


def test_json_in_arrow_keeps_real_nulls_and_a_lost_text_is_refused(tmp_path):
    messages = [user("a"), call("f", none=None, tiny=1e-12, x=0.3)]
    column = pa.array([json.dumps(messages)], pa.json_())
    pq.write_table(pa.table({"messages": column, "at": [datetime(2024, 5, 20)]}), tmp_path / "x.parquet")
    (got,) = read_trajectories(tmp_path / "x.parquet")
    assert (essence(got), got.at) == (essence(trajectory(*messages)), "2024-05-20T00:00:00")
    (tmp_path / "x.parquet").write_bytes(parquet_bytes([{"messages": [call("f", day=datetime(2024, 5, 20))]}]))
    with pytest.raises(UserError, match=r"row 1: .*timestamp"):
        read(tmp_path / "x.parquet")


def test_datasets_in_memory_and_on_disk(tmp_path):
    from datasets import Dataset, DatasetDict

    dataset, expected = Dataset.from_list(MIXED), [essence(trajectory(**row)) for row in MIXED]
    dataset.save_to_disk(tmp_path / "saved")
    assert read(dataset) == read(dataset.to_iterable_dataset()) == read(tmp_path / "saved") == expected
    assert read(dataset.select([1, 0])) == expected[::-1]
    with pytest.raises(UserError, match="choose one of its splits"):
        read(DatasetDict(train=dataset))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A folder stands in for the repository. Gives the ids that were asked for."""
    import datasets

    (repo := tmp_path / "repo").mkdir()
    write_rows(repo / "train.jsonl", MIXED)
    write_rows(repo / "test.jsonl", ROWS)
    asked, real = [], datasets.load_dataset_builder

    def from_folder(name, config, revision, data_files):
        asked.append((name, config, revision))
        return real(str(repo), data_files=data_files, cache_dir=str(tmp_path / "cache"))

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets, "load_dataset_builder", from_folder)
    return asked


def test_a_hub_id_gives_one_split_with_its_values_exact(hub):
    assert read("hf:me/set") == read(Path("hf://datasets/me/set")) == [essence(trajectory(**row)) for row in MIXED]
    assert read("hf:me/set:test") == read("hf:me/set@v1:en:test") == read("hf:me/set/te*.jsonl") == EXPECTED
    assert hub[2:4] == [("me/set", None, None), ("me/set", "en", "v1")]
    with pytest.raises(UserError, match="unknown split 'tset'"):
        read("hf:me/set:tset")


@pytest.mark.parametrize("name", ["dta/train", "data/train.jsonl", "train", "hf:nothing"])
def test_a_mistyped_path_never_reaches_the_hub(hub, name):
    with pytest.raises(UserError, match=name) as refusal:
        read(name)
    assert ("write hf:dta/train" in str(refusal.value), hub) == (name == "dta/train", [])


def test_a_record_in_a_list_is_named_by_its_line(tmp_path):
    (tmp_path / "a.json").write_text(f'\n[\n\n{GOOD},\n  {GOOD},\n{{"messages":\n 3}}]')
    places = []
    with pytest.raises(UserError, match=r"a\.json, line 6, record 3: messages: expected a list"):
        places.extend(place.rpartition("json, ")[2] for place, _ in read_located(tmp_path / "a.json"))
    assert places == ["line 4, record 1", "line 5, record 2"]


@pytest.mark.parametrize("at", [0, 1, 2])
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"messages": [', "not valid JSON"),
        (b"Export of 3 May", "not valid JSON"),
        (b'{"messages": [{"role": "user", "content": "caf\xe9"}]}', "not UTF-8"),
        (json.dumps({"messages": [user("x" * 900_000)]}).encode(), "longer than the limit"),
        (json.dumps({"messages": [user("")] * (MAX_MESSAGES + 1)}).encode(), "10,000 messages"),
        (json.dumps({"query": "", "answers": [{"name": "f"}] * (MAX_CALLS + 1)}).encode(), "2,000 calls"),
        (b'{"messages": ' + b"[" * 70 + b"]" * 70 + b"}", "64 levels"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_line_costs_only_itself(tmp_path, monkeypatch, at, bad, cause):
    monkeypatch.setattr(documents, "MAX_CHARACTERS", 400_000)
    lines = [GOOD.encode()] * 2
    lines.insert(at, bad)
    (tmp_path / "a.jsonl").write_bytes(b"\n".join(lines))
    with pytest.raises(UserError, match=f"line {at + 1}: .*{cause}"):
        read(tmp_path / "a.jsonl")
    rejects = []
    rows = list(read_trajectories(tmp_path / "a.jsonl", reading=Reading(on_reject=rejects.append)))
    assert [row.id for row in rows] == [f"a-{number}" for number in range(3) if number != at]
    assert [(row["place"][-6:], cause in row["reason"]) for row in rejects] == [(f"line {at + 1}", True)]


def test_two_splits_in_one_file_are_not_mixed(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"train": ROWS, "test": ROWS}))
    with pytest.raises(UserError, match="'test' is a second list"):
        read(tmp_path / "a.json")


def test_a_document_may_be_longer_than_a_record(tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "MAX_CHARACTERS", 200)
    for text in ("[%s]", '{"info": {}, "simulations": [%s]}'):
        (tmp_path / "a.json").write_text(text % ", ".join([GOOD] * 50))
        assert len(read(tmp_path / "a.json")) == 50
