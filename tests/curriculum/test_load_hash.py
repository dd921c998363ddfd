"""A stored load is used only for the content that it was computed from, and depends on nothing but the row."""

import gzip
import json

import pytest
from builders import call, read_rows, reply, result, tool, trajectory, user, write_rows
from manual import LIBRARY

from toolload.curriculum.domains.registry import loaded
from toolload.curriculum.errors import UserError
from toolload.curriculum.load import scoring
from toolload.curriculum.load.graph import with_execution_labels
from toolload.curriculum.load.scoring import has_valid_load, load_of, refresh_load, score
from toolload.curriculum.schedules import scored
from toolload.curriculum.schedules.files import read_items
from toolload.curriculum.schedules.plan import make_plan
from toolload.curriculum.synthesis.synth import synthesize
from toolload.curriculum.trajectories.files import read_trajectories, write_trajectories
from toolload.curriculum.trajectories.intake import PLAIN

TOOLS = [tool("list_orders"), tool("cancel_order", note={"default": None})]


def build_row(row_id, order_count):
    orders = {"orders": [f"R{index}" for index in range(order_count)]}
    cancel = call("cancel_order", order_id="R0", note=None, fee=1e-12)
    return trajectory(
        user("Cancel my order. 谢谢"), call("list_orders"), result(orders), cancel, id=row_id, tools=TOOLS
    )


def read_planned_loads(path):
    return {item.id: item.load for item in read_items(str(path), "total", 0, PLAIN, False, None)}


@pytest.fixture
def scored_path(cli, tmp_path):
    rows = [build_row("short", 3), build_row("long", 30)]
    cli("score", write_rows(tmp_path / "in.jsonl", [row.to_json() for row in rows]), "--out", tmp_path / "scored.jsonl")
    return tmp_path / "scored.jsonl"


@pytest.mark.parametrize(
    "edit",
    [
        lambda row: row["messages"][2].update(content='{"orders": ["R0"]}'),
        lambda row: row["tools"].append(tool("cancel_orders")),
        lambda row: row.update(
            dependencies=[{"source": "turn:0", "target": "call:1", "kind": "data", "argument": "fee"}]
        ),
        lambda row: row["load"].update(total=1.0),
    ],
    ids=["messages", "tools", "dependencies", "load"],
)
@pytest.mark.parametrize("has_hash", [True, False], ids=["current", "0.1.0"])
def test_plan_rescores_a_row_edited_after_scoring(scored_path, edit, has_hash):
    rows = read_rows(scored_path)
    edit(rows[1])
    for row in [] if has_hash else rows:
        del row["load_hash"]
        row["format_version"] = 1
    edited = list(read_trajectories(write_rows(scored_path, rows)))
    expected = {row.id: score(row).load.total for row in edited}
    assert expected["long"] != rows[1]["load"]["total"]
    assert read_planned_loads(scored_path) == {row.id: load_of(row).total for row in edited} == expected
    assert make_plan(edited, "easy-to-hard", None, 1) == [[row_id] for row_id in sorted(expected, key=expected.get)]


def test_unedited_rows_are_neither_rescored_nor_read_in_full(scored_path, tmp_path, monkeypatch):
    write_trajectories(synthetic_path := tmp_path / "synthetic.jsonl", synthesize(5, domains=["shop"]))
    monkeypatch.delattr(scoring, "LoadMeter")
    for path in (scored_path, synthetic_path):
        expected = {row.id: load_of(row).total for row in read_trajectories(path)}
        write_rows(path, [row | {"reviewed": True, "reward": 1} for row in read_rows(path)])
        with monkeypatch.context() as patch:
            patch.delattr(scored, "read_trajectories")
            assert {row.id: row.total for row in scored.read_summaries(path)} == expected


def test_editing_a_scored_trajectory_in_memory_invalidates_its_load():
    row = score(build_row("row", 30))
    assert has_valid_load(row)
    row.messages[2].content = build_row("row", 3).messages[2].content
    assert load_of(row) == score(build_row("row", 3)).load != row.load


JUDGED_BY_0_1_0 = {
    "load": {"intrinsic": 1.0, "extraneous": 0.75, "total": 14.5},
    "load_version": "1+judge-0123abcd",
    "judged": {"model": "judge", "of": "599fa66ca899890c", "turns": [{"ambiguity": 0.5, "distraction": 0.25}]},
    "format_version": 1,
}


def test_judge_scores_stored_by_0_1_0_are_retained_until_the_row_is_edited(tmp_path):
    row = {"id": "a", "messages": [user("List."), call("list_orders"), result("[]"), reply("None.")], "tools": TOOLS}
    path = write_rows(tmp_path / "judged.jsonl", [row | JUDGED_BY_0_1_0])
    assert read_planned_loads(path) == {"a": 14.5}
    (refreshed,) = map(refresh_load, read_trajectories(path))
    assert (has_valid_load(refreshed), refreshed.load_version) == (True, "1+judge-0123abcd")
    refreshed.messages[0].content = "Cancel."
    with pytest.raises(UserError, match="record a: it has changed since its load was judged"):
        load_of(refreshed)


def test_load_does_not_depend_on_whether_a_custom_domain_is_loaded(tmp_path, monkeypatch):
    (tmp_path / "library.py").write_text(LIBRARY)
    rows = list(synthesize(12, domains=[tmp_path / "library.py"]))
    unlabeled = [row.model_copy(update={"dependencies": None}) for row in rows]
    labeled = [with_execution_labels(row) for row in unlabeled]
    expected = [score(row).load for row in [*rows, *unlabeled, *labeled]]
    assert expected[:12] == [row.load for row in rows]
    assert expected[12:24] != expected[24:]
    monkeypatch.delitem(loaded, "library")
    assert [score(row).load for row in [*rows, *unlabeled, *labeled]] == expected


def test_score_writes_the_format_that_the_output_name_specifies(cli, scored_path, tmp_path):
    expected = read_rows(scored_path)
    for name in ("out.json", "out.jsonl.gz"):
        cli("score", tmp_path / "in.jsonl", "--out", tmp_path / name)
    assert json.loads((tmp_path / "out.json").read_text()) == expected
    assert list(map(json.loads, gzip.decompress((tmp_path / "out.jsonl.gz").read_bytes()).splitlines())) == expected
    error = cli("score", tmp_path / "in.jsonl", "--out", tmp_path / "x.parquet", fails=True)
    assert "cannot write a .parquet file" in error
    assert read_planned_loads(tmp_path / "out.jsonl.gz") == read_planned_loads(tmp_path / "out.json")
