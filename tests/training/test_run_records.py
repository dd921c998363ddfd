"""What a run stores about its origin, and what a resume does with truncated files."""

import json
import shutil
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import SimpleNamespace

import pytest
from builders import read_rows, tool, write_rows
from small_runs import results_in, skip_reports, small_rows, small_settings

from toolload.curriculum.errors import UserError
from toolload.eval.models.identity import check_base_model, hash_model
from toolload.eval.models.tiny import tiny_model_folder
from toolload.eval.standalone import Playing, evaluate_model
from toolload.eval.suites.catalogue import load_suite
from toolload.eval.suites.leakage import find_trained_tasks
from toolload.training.ablations.ablate import ablate
from toolload.training.ablations.study import load_study
from toolload.training.runs.data import gather
from toolload.training.runs.pipeline import run
from toolload.training.runs.pool import Pool
from toolload.training.runs.recipe import load_recipe
from toolload.training.runs.shared import Shared

pytestmark = pytest.mark.usefixtures("no_reports")


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("finished")
    recipe = load_recipe("smoke", likelihood=False, **small_settings(directory, rows=12) | {"steps": 2})
    with pytest.MonkeyPatch.context() as patch:
        skip_reports(patch)
        run(recipe, directory / "run")
    return recipe, directory / "run"


def truncate_file(path, at_line_end=False):
    data = path.read_bytes()
    with path.open("rb+") as file:  # in place, so that hard links are truncated too
        file.truncate(data.index(b"\n") + 1 if at_line_end else len(data) * 3 // 4)


def test_outcomes_record_model_hash_and_settings(finished_run):
    _, out = finished_run
    settings = {"max_new_tokens": 3, "precision": "float32", "quantization": None}
    for step, model, trained_on in ((0, "tiny-random", None), (2, out / "checkpoints/checkpoint-2", False)):
        rows = read_rows(out / f"evals/step-{step}/few/outcomes.jsonl")
        expected = [(hash_model(model), settings, trained_on)] * 3
        assert [(row["model_hash"], row["settings"], row["trained_on"]) for row in rows] == expected


def test_checkpoint_records_its_base_model(finished_run, tmp_path):
    recipe, out = finished_run
    checkpoint, base = out / "checkpoints/checkpoint-2", shutil.copytree(tiny_model_folder(), tmp_path / "base")
    check_base_model(checkpoint, str(base))
    weights = bytearray((base / "model.safetensors").read_bytes())
    weights[-4] ^= 1
    (base / "model.safetensors").write_bytes(weights)
    with pytest.raises(UserError, match="other weights"):
        check_base_model(checkpoint, str(base))
    with pytest.raises(UserError, match="other weights"):
        run(recipe.model_copy(update={"model": str(base), "baseline": str(checkpoint)}), tmp_path / "run")


def test_tasks_that_the_baseline_trained_on_are_marked(finished_run, tmp_path):
    baseline = shutil.copytree(finished_run[1] / "checkpoints/checkpoint-2", tmp_path / "baseline")
    data = write_rows(tmp_path / "logs.jsonl", small_rows("train", 12) + small_rows("new", 12))
    settings = {"suites": "logs", "logs_share": 0.4, "steps": 1, "max_new_tokens": 1, "likelihood": False}
    for result in run(load_recipe("smoke", data=str(data), baseline=str(baseline), **settings), tmp_path / "run"):
        marks = {(outcome.id.split("-")[0], outcome.trained_on) for outcome in result.outcomes}
        assert marks == {("train", True), ("new", False)}
    checkpoint = shutil.copytree(tmp_path / "run/checkpoints/checkpoint-1", tmp_path / "moved")
    new_task_ids = {row["id"] for row in read_rows(tmp_path / "run/logs.jsonl") if row["id"].startswith("new")}
    assert find_trained_tasks(load_suite(data), checkpoint) == {row["id"] for row in read_rows(data)} - new_task_ids


@pytest.mark.usefixtures("without_files")
def test_baseline_without_fingerprints_leaves_trained_on_null_in_later_evaluations(finished_run, tmp_path):
    recipe, original = finished_run
    ignored = shutil.ignore_patterns("training_fingerprints.json")
    baseline = shutil.copytree(original / "checkpoints/checkpoint-2", tmp_path / "baseline", ignore=ignored)
    results = run(recipe.model_copy(update={"baseline": str(baseline), "steps": 1}), tmp_path / "run")
    assert {outcome.trained_on for result in results for outcome in result.outcomes} == {None}
    rows = [row | {"tools": [tool("f")]} for row in small_rows("train", 1) + small_rows("new", 1)]
    suite = load_suite(write_rows(tmp_path / "tasks.jsonl", rows))
    result = evaluate_model(tmp_path / "run/checkpoints/checkpoint-1", suite, tmp_path / "later", Playing(1, False))
    assert {outcome.id: outcome.trained_on for outcome in result.outcomes} == {"train-0": True, "new-0": None}


@pytest.mark.parametrize(
    ("name", "at_line_end"),
    [
        ("evals/step-2/few/outcomes.jsonl", True),
        ("evals/step-0/few/outcomes.jsonl", False),
        ("evals/step-1/few/rollouts.jsonl", True),
        ("checkpoints/checkpoint-1/optimizer.pt", False),
        ("checkpoints/checkpoint-2/optimizer.pt", False),
        ("checkpoints/checkpoint-2/adapter_model.safetensors", False),
        ("checkpoints/checkpoint-2/trainer_state.json", False),
        ("checkpoints/checkpoint-2/chat_template.jinja", False),
    ],
)
def test_truncated_file_is_named_and_resume_gives_same_results(finished_run, tmp_path, warnings, name, at_line_end):
    recipe, original = finished_run
    out = shutil.copytree(original, tmp_path / "run")
    truncate_file(out / name, at_line_end)
    if "checkpoint-1" in name:
        shutil.rmtree(out / "checkpoints/checkpoint-2")
    run(recipe, out)
    assert sum(str(out / name) in warning for warning in warnings) == 1
    assert results_in(out) == results_in(original)


@pytest.mark.parametrize("name", ["steps.jsonl", "manifest.json"])
def test_truncated_file_that_cannot_be_rebuilt_is_refused_by_name(finished_run, tmp_path, name):
    out = shutil.copytree(finished_run[1], tmp_path / "run")
    truncate_file(out / name)
    results_before = results_in(out)
    with pytest.raises(UserError, match=name):
        run(finished_run[0], out)
    assert results_in(out) == results_before


def test_truncated_outcomes_without_their_checkpoint_are_refused_by_name(finished_run, tmp_path):
    out = shutil.copytree(finished_run[1], tmp_path / "run", ignore=shutil.ignore_patterns("checkpoint-1"))
    truncate_file(out / "evals/step-1/few/outcomes.jsonl", at_line_end=True)
    with pytest.raises(UserError, match="step-1/few is truncated, and its checkpoint is gone"):
        run(finished_run[0], out)


def test_pinned_revision_is_hashed_and_its_commit_recorded(finished_run, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")  # PEFT looks up the base model when it saves
    commit = "ab" * 20
    snapshot = shutil.copytree(tiny_model_folder(), tmp_path / "models--org--tiny/snapshots" / commit)
    revisions = {"refs/pr/3": str(snapshot), commit: str(snapshot)}
    monkeypatch.setattr("toolload.eval.models.sources.download_revision", lambda _, name, *__: revisions[name])
    run(finished_run[0].model_copy(update={"model": "org/tiny@refs/pr/3", "steps": 1}), tmp_path / "run")
    manifest = json.loads((tmp_path / "run/manifest.json").read_text())
    assert (manifest["model_commit"], manifest["hashes"]["model files"]) == (commit, hash_model("tiny-random"))


def test_model_in_a_copied_hub_cache_is_hashed_without_the_hub(finished_run, tmp_path, monkeypatch):
    snapshot = shutil.copytree(tiny_model_folder(), tmp_path / "models--org--tiny/snapshots" / ("ab" * 20))
    monkeypatch.setattr("toolload.eval.models.sources.download_revision", lambda *_: pytest.fail("Hub request"))
    pool = Pool(
        recipe := finished_run[0].model_copy(update={"model": str(snapshot)}), gather(recipe, Shared()), Shared()
    )
    assert pool.hashes["model files"] == hash_model("tiny-random")


def test_suite_without_tools_is_refused_when_training_data_has_them(finished_run):
    with pytest.raises(UserError, match="tasks of few offer the model no tools"):
        gather(load_recipe("smoke", synth_n=1, suites=finished_run[0].suites), Shared())


def test_foreign_manifest_and_output_inside_input_are_refused(finished_run, tmp_path):
    recipe = finished_run[0]
    (tmp_path / "manifest.json").write_text('{"name": "web app"}')
    with pytest.raises(UserError, match=r"manifest\.json was not written by a toolload run"):
        run(recipe, tmp_path)
    with pytest.raises(UserError, match="inside the input directory"):
        run(recipe.model_copy(update={"data": [str(tmp_path)]}), tmp_path / "run")


def test_ablation_refuses_edited_key_and_repairs_shared_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = (
        "from pathlib import Path\nget_difficulty = lambda record: len(record.calls) * int(Path('sign').read_text())"
    )
    Path("key.py").write_text(source)
    Path("sign").write_text("1")
    arms = {"custom": "easy-to-hard key=key.py:get_difficulty"}
    study = load_study("smoke-ablation", arms=arms, **small_settings(tmp_path, rows=4) | {"steps": 1})
    ablate(study, "out", index=1)
    Path("key.py").write_text(source.replace("len", "-len"))
    with pytest.raises(UserError, match=r"the schedule file key\.py changed"):
        ablate(study, "out", index=3)
    Path("key.py").write_text(source)
    Path("sign").write_text("-1")
    with pytest.raises(UserError, match="the output of the difficulty key changed"):
        ablate(study, "out", index=3)
    assert not Path("out/runs/custom/seed-1").exists()

    Path("sign").write_text("1")
    expected = results_in(Path("out"))
    truncate_file(Path("out/runs/custom/seed-0/evals/step-0/few/outcomes.jsonl"), at_line_end=True)
    truncate_file(next(Path("out/shared").glob("scored-*/data.jsonl")), at_line_end=True)
    ablate(study, "out", index=1)
    assert results_in(Path("out")) == expected


class FakeTrackio:
    """As in Trackio, runs are resumed by name, and a call without `step` takes the next step."""

    def __init__(self):
        self.runs, self.__spec__ = {}, ModuleSpec("trackio", None)
        unset = SimpleNamespace(get=lambda: None)
        self.context_vars = SimpleNamespace(current_space_id=unset, current_run=unset)

    def init(self, name, **_):
        self.points = self.runs.setdefault(name, [])
        self.config = type("Config", (dict,), {"update": lambda *_, **__: None})()

    def log(self, metrics, step=None):
        self.points.append((len(self.points) if step is None else step, metrics))

    def finish(self):
        self.points = None


def test_each_run_directory_has_one_tracker_run_on_the_step_axis(finished_run, tmp_path, monkeypatch):
    pytest.importorskip("tensorboard")
    monkeypatch.setitem(sys.modules, "trackio", trackio := FakeTrackio())
    recipe = finished_run[0].model_copy(update={"report_to": ["trackio", "tensorboard"]})
    first, second = tmp_path / "a/run", tmp_path / "b/run"
    run(recipe, first)
    run(recipe, second)
    shutil.rmtree(second / "checkpoints/checkpoint-2")
    run(recipe, second)
    names = [json.loads((out / "manifest.json").read_text())["tracker_name"] for out in (first, second)]
    assert list(trackio.runs) == names
    for key, expected_steps in (("train/loss", [1, 2, 2]), ("eval/few/accuracy", [0, 1, 2, 2])):
        assert [step for step, metrics in trackio.runs[names[1]] if key in metrics] == expected_steps
    assert {path.parent for path in second.rglob("events.out.*")} == {second / "tensorboard"}
