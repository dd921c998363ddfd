"""Outcome files that are pooled, truncated or ambiguous."""

import json
import pickle
import re

import pytest
from builders import read_rows, write_rows
from simulated import simulated

from toolload.curriculum.errors import UserError
from toolload.eval.profiles.outcomes import Outcome, has_complete_outcomes, read_outcomes, write_outcomes
from toolload.eval.profiles.profile import fit_profile
from toolload.eval.profiles.truncation import TruncatedOutcomesError


def read_text(directory, text):
    (directory / "outcomes.csv").write_text(text, encoding="utf-8")
    return read_outcomes(directory / "outcomes.csv")


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("suite", "ab"),
        ("suite_hash", "ab"),
        ("model_hash", "ab"),
        ("checker_version", "12"),
        ("settings", [{"max_new_tokens": 8}, {"max_new_tokens": 64}]),
    ],
)
def test_two_evaluations_in_one_file_are_refused(cli, tmp_path, key, values):
    outcomes = simulated(40, **{key: lambda index: values[index // 20]})
    write_outcomes(tmp_path / "both.jsonl", outcomes)
    assert f"both.jsonl, line 21: {key} is" in cli("fit", tmp_path / "both.jsonl", fails=True)
    with pytest.raises(UserError, match=f"{key} is"):
        fit_profile(outcomes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model,id,load,success\nsmall,a,1,1\nlarge,b,1,0", "line 3: model is 'large', and 'small'"),
        ("Model name,load,success\nsmall,1,1\nlarge,1,0", "line 3: model_name is 'large'"),
        ("suite,load,success\none,1,1\ntwo,1,0", "line 3: suite is 'two'"),
        ("task_id,load,success\n0,1,1\n0,1,0", "line 3: the task_id '0' appears twice"),
        ("id,Task ID,load,success\n1,a,1,1\n2,a,1,0", "line 3: the task_id 'a' appears twice"),
        ("task,load,success\na,1,1\na,1,0", "line 3: the task 'a' appears twice"),
        ('{"task_id":0,"load":1,"success":1}\n' * 2, "line 2: the task_id 0 appears twice"),
        ('{"model":"a","load":1,"success":1}\n{"model":"b","load":1,"success":1}', "line 2: model is 'b'"),
        ('{"taskId":0,"load":1,"success":1}\n' * 2, "line 2: the task_id 0 appears twice"),
        ('{"modelName":"a","load":1,"success":1}\n{"modelName":"b","load":1,"success":1}', "model_name is 'b'"),
        ("Task Name,load,success\na,1,1\na,1,0", "line 3: the task_name 'a' appears twice"),
        ("LLM,load,success\nsmall,1,1\nlarge,1,0", "line 3: llm is 'large'"),
        ("ModelId,load,success\nsmall,1,1\nlarge,1,0", "line 3: model_id is 'large'"),
    ],
)
def test_pooled_rows_from_another_harness_are_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read_text(tmp_path, text)


def test_task_id_column_is_the_id(tmp_path):
    outcomes = read_text(tmp_path, "model,task_id,load,success\nsmall,0,1,1\nsmall,1,2,0")
    assert [outcome.id for outcome in outcomes] == ["0", "1"]


def test_truncation_at_any_byte_is_detected(tmp_path):
    path = tmp_path / "outcomes.jsonl"
    assert not has_complete_outcomes(tmp_path)
    write_outcomes(path, [Outcome(id=f"任务{index}", load=1, success=True) for index in range(2)])
    content = path.read_bytes()
    assert has_complete_outcomes(tmp_path)
    for size in range(len(content) - 1):
        path.write_bytes(content[:size])
        with pytest.raises(TruncatedOutcomesError, match=re.escape(f"{path} is truncated")) as raised:
            read_outcomes(tmp_path)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
    assert not has_complete_outcomes(tmp_path)


@pytest.mark.parametrize("command", ["fit", "report", "route"])
def test_commands_name_a_truncated_file(cli, tmp_path, command):
    for name in "ab":
        write_outcomes(tmp_path / name / "outcomes.jsonl", simulated(60))
    path = tmp_path / "b" / "outcomes.jsonl"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:30]))
    arguments = [tmp_path / "b"]
    if command == "route":
        arguments = [f"a={tmp_path / 'a'}", f"b={tmp_path / 'b'}", "--price=a=1", "--price=b=2", "--target=0.5"]
    assert f"{path} is truncated: it has 30 of 60 rows" in cli(command, *arguments, fails=True)


def test_version_1_file_is_checked_against_its_rollouts(tmp_path):
    rows = [outcome.model_dump() | {"format_version": 1} for outcome in simulated(4, suite_hash="hash")]
    write_rows(tmp_path / "rollouts.jsonl", [{"id": row["id"]} for row in rows])
    assert len(read_outcomes(write_rows(tmp_path / "outcomes.jsonl", rows))) == 4
    with pytest.raises(TruncatedOutcomesError, match=r"it has 2 rows, and rollouts\.jsonl has 4"):
        read_outcomes(write_rows(tmp_path / "outcomes.jsonl", rows[:2]))


def test_subset_without_the_count_is_read(tmp_path):
    write_outcomes(tmp_path / "outcomes.jsonl", simulated(4))
    rows = read_rows(tmp_path / "outcomes.jsonl")[:2]
    for row in rows:
        del row["outcome_count"]
    assert read_text(tmp_path, "\n".join(map(json.dumps, rows))) == simulated(4)[:2]


@pytest.mark.parametrize("marker", ["NA", "N/A", "#N/A", "NaN", "null", "None", "<NA>"])
def test_missing_value_marker_equals_an_empty_cell(tmp_path, marker):
    header = "load,success,id,calls,source,domains,wording,judge,failure,load_version,intrinsic,extraneous,trained_on"
    outcomes = read_text(tmp_path, f"{header}\n" + f"3,1{f',{marker}' * 11}\n" * 2)
    assert outcomes == [Outcome(load=3, success=True)] * 2


@pytest.mark.parametrize(
    ("delimiter", "cells", "expected"),
    [
        (";", ["1.020", "12.5"], [1.02, 12.5]),
        (";", ["1.020", "0.125"], [1.02, 0.125]),
        (";", ["1.020", "12,5"], [1020, 12.5]),
        (";", ["1.020", "1.020,5"], [1020, 1020.5]),
        (";", ["1,020", "12"], [1.02, 12]),
        (";", ["1,020", "12.5"], [1020, 12.5]),
        (";", ["1\u00a0020,5", "1'020"], [1020.5, 1020]),
        (",", ["1.020", "12"], [1.02, 12]),
        (",", ['"1,020"', '"1,020.5"'], [1020, 1020.5]),
        (";", ["1.020", "12"], None),
        (";", ["1.020", "12,5", "3.5"], None),
        ("\t", ["1,020", "12"], None),
    ],
)
def test_decimal_mark_is_inferred_from_the_table_or_refused(tmp_path, delimiter, cells, expected):
    text = "\n".join([f"load{delimiter}success", *(f"{cell}{delimiter}1" for cell in cells)])
    if expected:
        assert [outcome.total for outcome in read_text(tmp_path, text)] == expected
    else:
        with pytest.raises(UserError, match=r"line 2: load: 1.020 could have a decimal mark or a thousands separator"):
            read_text(tmp_path, text)
