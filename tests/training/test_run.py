import json
import shutil

import pytest
import torch
from builders import REAL_DATA, call, needs_real_data, read_plan, read_rows, reply, user, write_rows
from filelock import FileLock
from safetensors.torch import load_file, save_file

from toolload.curriculum.chat.examples import tokenize
from toolload.curriculum.errors import UserError
from toolload.curriculum.synthesis.dials import Dials
from toolload.curriculum.synthesis.synth import synthesize
from toolload.curriculum.trajectories.files import read_trajectories
from toolload.eval.models.loading import load_model
from toolload.eval.rollouts.evaluation import evaluate
from toolload.eval.rollouts.local import LocalPolicy
from toolload.recipes import SHIPPED
from toolload.training.ablations.study import load_study
from toolload.training.runs.pipeline import run
from toolload.training.runs.recipe import load_recipe
from toolload.training.sft import trainer

RECIPE = load_recipe(
    "smoke",
    ["schedule=shuffled", "learning_rate=1e-2", "steps=6", "checkpoints=3", "max_new_tokens=6"],
    likelihood=False,
)
GOOD = {"messages": [user("Weather in Oslo?"), call("weather", city="Oslo")]}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A run, and the sequences that really reached each of its backward passes."""
    out, consumed = tmp_path_factory.mktemp("runs") / "run", []

    def spy(network, sequences, row_tokens, backward=trainer.packed_backward):
        consumed.append([sequence.tokens.tolist() for sequence in sequences])
        return backward(network, sequences, row_tokens)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trainer, "packed_backward", spy)
        run(RECIPE, out)
    return out, consumed


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def results_of(folder):
    kept = (
        "adapter_model.safetensors",
        "outcomes.jsonl",
        "rollouts.jsonl",
        "steps.jsonl",
        "profiles.jsonl",
        "report.html",
    )
    return {path: data for path, data in contents(folder).items() if path.name in kept}


def test_each_step_consumed_the_plans_ids(finished, tiny):
    out, consumed = finished
    plan = read_plan(out / "plan.jsonl")
    tokens = {row.id: tokenize(row, tiny.chat)[0].tokens.tolist() for row in read_trajectories(out / "data.jsonl")}
    assert consumed == [[tokens[id] for id in ids] for ids in plan]
    assert [(row["step"], row["ids"]) for row in read_rows(out / "steps.jsonl")] == list(enumerate(plan, 1))
    assert len(plan) == 6


def test_the_folder_holds_a_profile_for_the_start_and_each_checkpoint(finished, mini):
    out, _ = finished
    profiles = read_rows(out / "profiles.jsonl")
    assert [(row["step"], row["suite"], row["n"], row["k"]) for row in profiles] == [
        (step, "toolload-mini", 120, None) for step in (0, 2, 4, 6)
    ]
    assert "k not identifiable" in (out / "report.html").read_text()
    assert load_recipe(out / "recipe.yaml") == RECIPE
    assert json.loads((out / "manifest.json").read_text())["hashes"]["suite toolload-mini"] == mini.hash


def test_saved_checkpoints_are_the_models_that_were_evaluated(finished, mini):
    out, _ = finished
    stored = {step: list(read_trajectories(out / f"evals/step-{step}/toolload-mini/rollouts.jsonl")) for step in (0, 6)}
    assert stored[0] != stored[6]
    for step, name in ((0, "tiny-random"), (6, out / "checkpoints/checkpoint-6")):
        assert evaluate(LocalPolicy(load_model(name), RECIPE.max_new_tokens), mini).rollouts == stored[step]


def test_an_adapter_that_does_not_apply_is_refused(finished, tmp_path):
    folder = shutil.copytree(finished[0] / "checkpoints/checkpoint-6", tmp_path / "adapter")
    weights = load_file(folder / "adapter_model.safetensors")
    save_file(
        {name.replace("layers", "blocks"): weight for name, weight in weights.items()},
        folder / "adapter_model.safetensors",
    )
    with (
        pytest.warns(UserWarning, match="missing adapter keys"),
        pytest.raises(UserError, match="does not fit its base"),
    ):
        load_model(folder)


@pytest.mark.parametrize("broken_off", ["while saving", "while evaluating", "and tidied", "after the end"])
def test_the_same_command_resumes_to_the_same_results(finished, tmp_path, broken_off):
    out = shutil.copytree(finished[0], tmp_path / "run")
    if broken_off != "after the end":
        for later in ("checkpoints/checkpoint-6", "evals/step-6", "evals/step-4"):
            shutil.rmtree(out / later)
    if lost := {"while saving": "complete", "and tidied": "optimizer.pt"}.get(broken_off):
        (out / "checkpoints/checkpoint-4" / lost).unlink()
    run(RECIPE, out)
    assert results_of(out) == results_of(finished[0])


def test_another_run_never_touches_the_folder(finished, tmp_path):
    out, _ = finished
    before = contents(out)
    with pytest.raises(UserError, match="steps was 6 and is now 7"):
        run(RECIPE.model_copy(update={"steps": 7}), out)
    with FileLock(out / ".lock"), pytest.raises(UserError, match="another process"):
        run(RECIPE, out)
    assert contents(out) == before
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match="not empty"):
        run(RECIPE, tmp_path)


def test_one_step_trains_and_changed_data_is_refused(tmp_path):
    data = write_rows(tmp_path / "data.jsonl", [GOOD])
    recipe = load_recipe("smoke", data=str(data), steps=1, suites=[])
    run(recipe, tmp_path / "run")
    weights = load_file(tmp_path / "run/checkpoints/checkpoint-1/adapter_model.safetensors")
    assert all(weight.any() for weight in weights.values())
    write_rows(data, [GOOD, GOOD])
    with pytest.raises(UserError, match="the data changed"):
        run(recipe, tmp_path / "run")


def test_test_tasks_and_overlong_records_are_left_out_and_listed(tmp_path, mini):
    rows = [GOOD, {"id": "long", "messages": [user("é" * 40000), reply("ok")]}, mini.tasks[5].to_json()]
    run(
        load_recipe("smoke", data=str(write_rows(tmp_path / "d.jsonl", rows)), steps=1, max_new_tokens=1),
        tmp_path / "run",
    )
    assert [row["id"] for row in read_rows(tmp_path / "run/skipped.jsonl")] == ["long", mini.tasks[5].id]
    assert read_plan(tmp_path / "run/plan.jsonl") == [["d-0"] * 4]


def test_a_loss_that_is_not_finite_stops_training(tiny, tmp_path):
    examples = {row.id: tokenize(row, tiny.chat) for row in read_trajectories(write_rows(tmp_path / "d.jsonl", [GOOD]))}
    with torch.no_grad():
        tiny.network.model.norm.weight[0] = torch.nan
    with pytest.raises(UserError, match="step 1 is not finite"):
        trainer.PlanTrainer(tiny, examples, [["d-0"]], RECIPE, tmp_path / "out").train()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["smok"], "Did you mean 'smoke'"),
        (["smoke", "step=3"], "unknown recipe key 'step'. Did you mean 'steps'"),
        (["smoke", "steps=0"], "steps: Input should be greater"),
        (["smoke", "steps"], "expected key=value"),
        (["smoke", "schedule=hardest"], "unknown schedule"),
        (["smoke", "suites=[bfcl]"], "unknown suite"),
        (["twice.yaml"], "'steps' appears twice"),
        (["smoke", "--model", "./nowhere"], "no such folder"),
        (["smoke", "--model", "not a hub id"], "could not be loaded"),
        (["smoke", "--data", "absent.jsonl"], "absent.jsonl: No such file"),
        (["smoke", "--data", "bad.jsonl"], "bad.jsonl, line 2: messages.0.role"),
        (["smoke", "--data", "silent.jsonl"], "record silent-0: it has no assistant message"),
    ],
)
def test_a_mistake_gets_one_message_before_anything_is_written(cli, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    write_rows(tmp_path / "bad.jsonl", [GOOD, {"messages": [{"role": "robot"}]}])
    write_rows(tmp_path / "silent.jsonl", [{"messages": [user("hi")]}])
    (tmp_path / "twice.yaml").write_text("model: tiny-random\nsteps: 1\nsteps: 2\n")
    assert cause in cli("run", *arguments, "--out", "out", fails=True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_recipes_are_valid_and_save_several_checkpoints(name):
    recipe = load_study(name)  # which takes the recipe of a run too
    least = 2 if name.startswith("smoke") else 3
    assert len(recipe.checkpoint_steps(recipe.steps or recipe.synth_n // recipe.batch_size)) >= least


@needs_real_data
def test_a_real_file_trains(tmp_path):
    data = REAL_DATA / "trajectories" / "openai_tool_calls_multiturn.jsonl"
    run(load_recipe("smoke", data=str(data), steps=1, batch_size=2, suites=[]), tmp_path / "run")
    (step,) = read_rows(tmp_path / "run/steps.jsonl")
    assert step["trained_tokens"] > 0
    assert step["computed_tokens"] < 0.8 * step["unpacked_tokens"]


def test_a_held_out_domain_is_neither_synthesised_nor_read(tmp_path):
    settings = {"steps": 1, "suites": [], "hold_out": "ops"}
    run(load_recipe("smoke", **settings), tmp_path / "made")
    assert {tuple(row["domains"]) for row in read_rows(tmp_path / "made/data.jsonl")} == {("shop",)}
    rows = [row.to_json() for row in synthesize(4, domains=["shop", "ops"], dials=Dials(pairs=False))]
    del rows[3]["domains"]
    run(load_recipe("smoke", data=str(write_rows(tmp_path / "rows.jsonl", rows)), **settings), tmp_path / "read")
    assert [row["id"] for row in read_rows(tmp_path / "read/skipped.jsonl")] == [rows[1]["id"], rows[3]["id"]]
