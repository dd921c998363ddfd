"""Runs that play only a sample of their suites, and what is said before and after training."""

from builders import read_rows, write_rows
from small_runs import skip_reports, small_rows, small_settings

from toolload.eval.standalone import find_training_overlap
from toolload.eval.suites.catalogue import load_suite
from toolload.training.runs.pipeline import run
from toolload.training.runs.recipe import load_recipe


def test_a_sample_is_played_and_the_whole_suite_is_kept_out_of_training(tmp_path, monkeypatch, warnings):
    skip_reports(monkeypatch)
    settings, out = small_settings(tmp_path) | {"steps": 1, "checkpoints": 1}, tmp_path / "out"
    write_rows(tmp_path / "train.jsonl", small_rows("train", 6) + small_rows("test", 3))
    results = run(load_recipe("smoke", limit=1, **settings), out)
    assert [(result.suite, len(result.outcomes)) for result in results] == [("few-sample-1", 1)] * 2
    assert [row["id"] for row in read_rows(out / "skipped.jsonl")] == ["test-0", "test-1", "test-2"]
    assert warnings[0].startswith("9 records make calls with no tools")
    assert warnings[1].startswith("few-sample-1 can give no k")

    warnings.clear()
    find_training_overlap(load_suite(tmp_path / "few.jsonl"), out / "checkpoints/checkpoint-1")
    assert warnings == []
    find_training_overlap(load_suite(tmp_path / "train.jsonl"), out / "checkpoints/checkpoint-1")
    assert warnings[0].startswith("6 of the 9 tasks are in the data")
