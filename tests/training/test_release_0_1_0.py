"""What toolload 0.1.0 stored still opens."""

import json
import os
import shutil
from pathlib import Path

import pytest
from builders import read_plan, read_rows

from toolload.curriculum.trajectories.files import read_trajectories
from toolload.eval.reports.lessons import read_lessons
from toolload.eval.reports.results import read_results
from toolload.eval.suites.catalogue import load_suite
from toolload.eval.suites.fingerprints import read_fingerprints
from toolload.eval.suites.leakage import find_trained_tasks
from toolload.training.runs.recipe import load_recipe

STORED = Path(__file__).parents[1] / "support" / "release_0_1_0"
CHECKPOINT = "run/checkpoints/checkpoint-2"


@pytest.fixture(autouse=True)
def enter_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))


def read_files(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


@pytest.mark.usefixtures("without_files")
def test_run_is_reported_and_fitted(cli):
    results = read_results(["run"])
    assert [(result.step, result.profile.n, result.profile.accuracy) for result in results] == [(0, 4, 0), (2, 4, 0)]
    assert [step.ids for step in read_lessons(Path("run")).steps] == read_plan(Path("run/plan.jsonl"))
    assert "0.0%" in cli("fit", "run/evals/step-2/logs/outcomes.jsonl")
    cli("report", "run")
    assert read_rows(Path("run/logs.jsonl"))[0]["id"] in Path("run/report.html").read_text()


@pytest.mark.parametrize("options", [(), ("--adapter",)], ids=["merged", "adapter"])
def test_run_is_exported_with_fingerprints(cli, options):
    cli("export", "run", "--out", "exported", *options)
    record = json.loads(Path("exported/export.json").read_text())
    assert (record["step"], [profile["step"] for profile in record["profiles"]]) == (2, [0, 2])
    expected_ids = {row["id"] for row in read_rows(Path("run/data.jsonl"))}
    for directory in ("run", CHECKPOINT, "exported"):
        assert find_trained_tasks(load_suite("logs.jsonl"), Path(directory)) == expected_ids


@pytest.mark.usefixtures("no_reports")
def test_checkpoint_is_evaluated_and_serves_as_baseline(cli):
    def read_marks(directory):
        return {row["id"]: row["trained_on"] for row in read_rows(Path(directory, "outcomes.jsonl"))}

    expected = {row["id"]: name == "data" for name in ("data", "logs") for row in read_rows(Path(f"run/{name}.jsonl"))}
    cli("eval", CHECKPOINT, "--suite", "logs.jsonl", "--max-new-tokens", 1, "--out", "evaluated")
    assert read_marks("evaluated") == expected
    settings = ["steps=1", "checkpoints=1", "max_new_tokens=1", "logs_share=0.6", "likelihood=false"]
    cli("run", "run/recipe.yaml", f"baseline={CHECKPOINT}", *settings, "--out", "continued")
    marks = read_marks("continued/evals/step-1/logs")
    assert marks.items() <= expected.items()
    assert any(marks.values())


@pytest.mark.parametrize("size", [0, 2000])
def test_truncated_chat_template_is_not_exported(cli, size):
    os.truncate(f"{CHECKPOINT}/chat_template.jinja", size)
    assert "chat_template.jinja: the file is truncated" in cli("export", "run", "--out", "exported", fails=True)


def test_training_data_of_a_named_baseline_is_unknown():
    assert read_fingerprints(Path(CHECKPOINT)).is_complete
    manifest = json.loads(Path("run/manifest.json").read_text())
    manifest["recipe"]["baseline"] = "earlier/checkpoints/checkpoint-9"
    Path("run/manifest.json").write_text(json.dumps(manifest))
    assert not read_fingerprints(Path(CHECKPOINT)).is_complete


def test_baseline_with_a_changed_base_model_is_refused(cli):
    manifest = json.loads(Path("run/manifest.json").read_text())
    manifest["hashes"]["model weights"] = "other"
    Path("run/manifest.json").write_text(json.dumps(manifest))
    message = cli("run", "run/recipe.yaml", f"baseline={CHECKPOINT}", "--out", "continued", fails=True)
    assert "trained on other weights than tiny-random" in message


def test_resume_is_refused_by_name_and_changes_nothing(cli):
    files_before = read_files("run")
    message = cli("run", "run/recipe.yaml", "--out", "run", fails=True)
    assert "run/manifest.json was written by toolload 0.1.0" in message
    assert read_files("run") == files_before


def test_saved_recipe_loads():
    stored_recipe = json.loads(Path("run/manifest.json").read_text())["recipe"]
    assert load_recipe("run/recipe.yaml").model_dump(mode="json").items() >= stored_recipe.items()


def test_scored_data_keeps_its_loads_and_gives_the_stored_plan(cli):
    expected_loads = [(row["id"], row["load"]) for row in read_rows(Path("scored.jsonl"))]
    assert [(row.id, row.load.model_dump()) for row in read_trajectories("scored.jsonl")] == expected_loads
    cli("plan", "scored.jsonl", "--batch-size", 2, "--out", "new-plan.jsonl")
    assert read_plan(Path("new-plan.jsonl")) == read_plan(Path("plan.jsonl"))
