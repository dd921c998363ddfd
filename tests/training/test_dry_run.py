import shutil

import pytest
from builders import call, read_rows, reply, result, tool, user, write_rows
from small_runs import skip_reports, small_settings

from toolload.eval.models.tiny import tiny_model_folder
from toolload.training.runs.pipeline import run
from toolload.training.runs.preview import dry_run
from toolload.training.runs.recipe import load_recipe


def test_the_stages_are_those_that_the_run_then_takes(tmp_path, monkeypatch):
    skip_reports(monkeypatch)
    recipe = load_recipe("smoke", **small_settings(tmp_path), baseline=1, checkpoints=2, schedule="root key=tokens")
    stages = dry_run(recipe, tmp_path / "out").stages
    assert not (tmp_path / "out").exists()
    run(recipe, tmp_path / "out")
    steps = read_rows(tmp_path / "out" / "steps.jsonl")
    loads = {row["id"]: row["load"]["total"] for row in read_rows(tmp_path / "out" / "data.jsonl")}
    taken = [read_rows(tmp_path / "out" / "warm-up" / "steps.jsonl"), steps[:2], steps[2:]]
    assert [stage.name for stage in stages] == ["warm-up", "steps 1-2", "steps 3-4"]
    for stage, rows in zip(stages, taken, strict=True):
        assert stage.trained_tokens == sum(row["trained_tokens"] for row in rows)
        assert stage.distinct_tokens == sum(row["computed_tokens"] for row in rows)
        assert stage.loads[2] == max(loads[id] for row in rows for id in row["ids"])


@pytest.mark.parametrize("schedule", ["easy-to-hard", "easy-to-hard key=loss"])
def test_it_needs_no_weights_and_shows_what_is_trained_and_what_would_be_misread(cli, tmp_path, schedule):
    model = shutil.copytree(tiny_model_folder(), tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    messages = [user("a\x1b[2J"), call("f", n="3"), result("ok"), reply("Done.")]
    data = write_rows(tmp_path / "d.jsonl", [{"messages": messages, "tools": [tool("f", n={"type": "integer"})]}])
    options = "--model", model, "--data", data, "--out", tmp_path / "out", "--dry-run"
    task = {"messages": [user("Count the sheep."), call("g"), result("ok")], "tools": [tool("g")]}
    suite = write_rows(tmp_path / "suite.jsonl", [task])
    text = cli("run", "smoke", f"schedule={schedule}", f"suites=[{suite}]", *options)
    assert 'a\\x1b[2J<|im_end|>\n<|im_start|>assistant\n⟦<call>f {"n": "3"}</call><|im_end|>⟧\n<|im_start|>tool' in text
    assert "In the data, 1 of 1 calls tried are not read back" in text
    assert ("a shuffled one" in text) == ("loss" in schedule)
    assert not (tmp_path / "out").exists()
