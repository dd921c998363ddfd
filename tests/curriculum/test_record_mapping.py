"""`map_records` parses a record once, and gives the results of the two-pass reader."""

from operator import attrgetter
from random import Random

import pytest
from builders import call, reply, result, tool, user, write_rows

from toolload.curriculum.errors import UserError
from toolload.curriculum.schedules.files import read_items
from toolload.curriculum.trajectories import merging
from toolload.curriculum.trajectories.files import read_located
from toolload.curriculum.trajectories.intake import PLAIN, Reading
from toolload.curriculum.trajectories.mapping import map_records
from toolload.curriculum.trajectories.readers import raw
from toolload.curriculum.trajectories.readers.limits import decode
from toolload.curriculum.trajectories.record import MAX_NESTING


def build_row(names, **fields):
    turns = ([user(f"ask {name}"), call("find", key=name), result(name), reply(f"found {name}")] for name in names)
    return {"id": names, "messages": [message for turn in turns for message in turn]} | fields


@pytest.mark.parametrize(("chunk_size", "workers"), [(1, 1), (4, 1), (4, 2), (100, 1)])
@pytest.mark.parametrize("seed", range(3))
def test_results_equal_those_of_the_two_pass_reader(tmp_path, monkeypatch, seed, chunk_size, workers):
    monkeypatch.setattr(raw, "CHUNK_RECORDS", chunk_size)
    rng = Random(seed)
    variants = [{}, {}, {"tools": [tool("find")]}, {"reward": 0}, {"reward": 1}, {"messages": []}]
    rows = [build_row("".join(rng.choices("abc", k=rng.randint(1, 4))), **rng.choice(variants)) for _ in range(50)]
    path, expected_rejects, actual_rejects = write_rows(tmp_path / "log.jsonl", rows), [], []
    records = read_located(path, reading=Reading(on_reject=expected_rejects.append))
    expected = [(record.id, record.messages) for _, record in records]
    actual = map_records(attrgetter("messages"), [path], Reading(on_reject=actual_rejects.append), workers)
    assert list(actual) == expected
    assert actual_rejects == expected_rejects != []
    assert len(expected) + len(expected_rejects) < len(rows)
    assert any(message.trained_elsewhere for _, messages in expected for message in messages)


def test_unrelated_records_are_parsed_once_and_prefixes_are_not_mapped(tmp_path, monkeypatch):
    parsed_locations, mapped_ids, as_trajectory = [], [], merging.as_trajectory

    def count_parse(record, *arguments, **options):
        parsed_locations.append(record.place)
        return as_trajectory(record, *arguments, **options)

    monkeypatch.setattr(merging, "as_trajectory", count_parse)
    path = write_rows(tmp_path / "log.jsonl", map(build_row, ["x", "a", "ab", "y"]))
    list(map_records(lambda record: mapped_ids.append(record.id), [path], PLAIN, workers=1))
    assert sorted(mapped_ids) == ["ab", "x", "y"]
    assert [parsed_locations.count(f"{path}, line {number}") for number in (1, 2, 3, 4)] == [1, 1, 2, 1]


def test_unreadable_record_stops_the_first_pass(tmp_path, monkeypatch):
    monkeypatch.setattr(raw, "CHUNK_RECORDS", 2)
    path, mapped = write_rows(tmp_path / "a.jsonl", [build_row("a"), {"no": 1}, *map(build_row, "bcdefghijk")]), []
    with pytest.raises(UserError, match="line 2"):
        list(map_records(mapped.append, [path], PLAIN, workers=1))
    assert [record.id for record in mapped] == ["a"]


def test_error_in_an_omitted_prefix_is_not_raised(tmp_path, monkeypatch):
    def refuse_prefix(record):
        if record.id == "a":
            raise UserError("refused")

    monkeypatch.setattr(raw, "CHUNK_RECORDS", 1)
    path = write_rows(tmp_path / "log.jsonl", map(build_row, ["a", "ab"]))
    assert list(map_records(refuse_prefix, [path], PLAIN, workers=1)) == [("ab", None)]


@pytest.mark.parametrize(
    ("train_on_failed", "expected"), [(False, ["ab", "x", "x#3"]), (True, ["ab", "x", "x#2", "x#3"])]
)
def test_plan_items_of_an_unscored_log_are_merged_renamed_and_filtered(tmp_path, train_on_failed, expected):
    rows = [*map(build_row, ["a", "ab", "x"]), build_row("y", id="x", reward=0), build_row("z", id="x")]
    items = read_items(str(write_rows(tmp_path / "log.jsonl", rows)), "total", 0, PLAIN, train_on_failed, None)
    assert [item.id for item in items] == expected


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a": ', "}")])
def test_nesting_limit_counts_containers_and_not_scalars(opening, closing):
    depth = MAX_NESTING + 1
    assert decode(f"{opening * depth}1{closing * depth}")
    with pytest.raises(UserError, match="nested more than"):
        decode(f"{opening * depth}[]{closing * depth}")
