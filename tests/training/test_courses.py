"""Runs whose schedule or start needs the model: adaptive, by loss, in stages, from a warm-up."""

import json
import math
import shutil
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from builders import plain_loss, read_plan, read_rows, write_rows
from small_runs import results_in, small_rows, small_settings

from toolload.curriculum.chat.examples import tokenize
from toolload.curriculum.errors import UserError
from toolload.curriculum.storage import digest
from toolload.curriculum.trajectories.files import read_trajectories
from toolload.eval.models.loading import load_model
from toolload.eval.profiles.outcomes import Outcome, read_outcomes
from toolload.eval.profiles.profile import fit_curve
from toolload.eval.rollouts.evaluation import Evaluation
from toolload.training.runs import evaluations, tracking
from toolload.training.runs.data import gather
from toolload.training.runs.pipeline import run
from toolload.training.runs.recipe import load_recipe
from toolload.training.runs.shared import Shared

pytestmark = pytest.mark.usefixtures("no_reports")


@pytest.fixture
def learner(monkeypatch):
    """The tiny model passes nothing, so outcomes are drawn with a k that falls as its real adapter grows."""

    def evaluate(network, suite, provenance):
        size = sum(weight.abs().mean().item() for name, weight in network.named_parameters() if "lora_B" in name)
        k, outcomes = 0.05 / (1 + 2 * size), []
        for number, task in enumerate(sorted(suite.tasks, key=lambda task: task.load.total)):
            draw = (size + number * 0.618034) % 1  # evenly spread, so that a few tasks give a good fit
            success = draw < math.exp(-k * task.load.total)
            outcomes.append(Outcome(id=task.id, load=task.load, success=success, suite=suite.name))
        return Evaluation(outcomes, suite.tasks)

    monkeypatch.setattr(evaluations, "LocalPolicy", lambda model, *_: model.network)
    monkeypatch.setattr(evaluations, "evaluate", evaluate)


def mean_loss(model, row):
    ((tokens, trained),) = tokenize(row, model.chat)
    return plain_loss(model.network, tokens, trained) / len(trained)


def test_the_adaptive_schedule_follows_validation_and_resumes_exactly(tmp_path, learner):
    settings = small_settings(tmp_path, rows=200) | {"steps": 15, "checkpoints": 3, "validation_share": 0.5}
    recipe, out = load_recipe("smoke", schedule="adaptive", evaluate="final", **settings), tmp_path / "run"
    run(recipe, out)
    plan, fits = read_plan(out / "plan.jsonl"), read_rows(out / "validation/boundaries.jsonl")
    assert [row["ids"] for row in read_rows(out / "steps.jsonl")] == plan
    assert (len(plan), [fit["step"] for fit in fits]) == (15, [0, 5, 10])
    assert sorted(path.name for path in (out / "evals").glob("*/*")) == ["few", "few"]
    assert fits[0]["band"] < fits[2]["band"]
    loads = {row.id: row.load.total for row in read_trajectories(out / "data.jsonl")}
    for fit in fits:
        outcomes = read_outcomes(out / f"validation/step-{fit['step']}")
        assert not {outcome.id for outcome in outcomes} & loads.keys()
        curve = fit_curve(outcomes)
        assert math.exp(-(curve.k * fit["boundary"] + curve.b)) == pytest.approx(0.5)
        means = sorted(sum(map(loads.get, ids)) / 2 for ids in plan[fit["step"] :][:5])
        assert means[0] <= fit["band"][0] <= means[1] <= means[-1] <= fit["band"][1]

    for last, lost in ((5, ["validation/step-10"]), (5, ["validation/step-10", "validation/step-5"]), (10, [])):
        again = shutil.copytree(out, tmp_path / f"again-{len(lost)}")
        for path in [*lost, "evals/step-15", *(f"checkpoints/checkpoint-{step}" for step in range(last + 5, 20, 5))]:
            shutil.rmtree(again / path)
        (again / "plan.jsonl").unlink()
        run(recipe, again)
        assert results_in(again) == results_in(out)


def test_validation_is_never_the_test_suite(tmp_path):
    assert load_recipe("smoke", schedule="adaptive").validation_source == "toolload-mini-dev"
    assert load_recipe("smoke", schedule="adaptive", suites="toolload-mini-dev").validation_source == "data"
    assert load_recipe("smoke").validation_source is None
    for suites, validation in (([], "toolload-bench"), ("mine.jsonl", "mine.jsonl")):
        with pytest.raises(UserError, match="is a test suite"):
            load_recipe("smoke", suites=suites, validation=validation)

    settings = small_settings(tmp_path, rows=100)
    copied = write_rows(tmp_path / "copied.jsonl", small_rows("test", 3) + small_rows("new", 1))
    material = gather(load_recipe("smoke", validation=str(copied), **settings), Shared())
    assert [task.id for task in material.validation.tasks] == ["new-0"]
    rows, (logs,), validation, *_ = gather(
        load_recipe("smoke", schedule="adaptive", **settings | {"suites": "logs"}), Shared()
    )
    assert (
        len({row.id for row in rows + logs.tasks + validation.tasks})
        == len(rows + logs.tasks + validation.tasks)
        == 100
    )
    assert 2 < len(validation.tasks) < 16


def test_stages_by_the_starting_models_loss_end_in_checkpoints(cli, tmp_path, tiny):
    settings = small_settings(tmp_path, rows=6) | {"steps": 6, "batch_size": 1, "checkpoints": 1, "suites": []}
    run(load_recipe("smoke", schedule="stages key=loss replay=0", **settings), tmp_path / "run")
    rows = list(read_trajectories(settings["data"]))
    easiest_first = [row.id for row in sorted(rows, key=lambda row: mean_loss(tiny, row))]
    plan = [id for (id,) in read_plan(tmp_path / "run/plan.jsonl")]
    assert [{*plan[at : at + 2]} for at in (0, 2, 4)] == [{*easiest_first[at : at + 2]} for at in (0, 2, 4)]
    assert sorted(path.name[-1] for path in (tmp_path / "run/checkpoints").glob("checkpoint-*")) == ["2", "4", "6"]

    options = ["--model", "tiny-random", "--batch-size", 1, "--out", tmp_path / "plan.jsonl"]
    for key, expected in (("loss", easiest_first), ("tokens", [row.id for row in rows])):
        cli("plan", settings["data"], "--schedule", f"easy-to-hard key={key}", *options)
        assert [id for (id,) in read_plan(tmp_path / "plan.jsonl")] == expected


def test_training_starts_from_the_warm_up(tmp_path):
    settings, out = small_settings(tmp_path) | {"batch_size": 1, "steps": 2}, tmp_path / "run"
    run(load_recipe("smoke", baseline=3, **settings), out)
    checkpoint = out / "warm-up/checkpoints/checkpoint-3"
    first = read_rows(out / "steps.jsonl")[0]
    (row,) = (row for row in read_trajectories(out / "data.jsonl") if [row.id] == first["ids"])
    assert first["loss"] == pytest.approx(mean_loss(load_model(checkpoint), row), rel=1e-4)
    assert json.loads((out / "manifest.json").read_text())["baseline"] == "warm-up"

    shutil.rmtree((resumed := shutil.copytree(out, tmp_path / "resumed")) / "checkpoints/checkpoint-2")
    run(load_recipe("smoke", baseline=3, **settings), resumed)
    assert results_in(resumed) == results_in(out)
    run(load_recipe("smoke", baseline=str(checkpoint), **settings), tmp_path / "named")
    assert results_in(tmp_path / "named").items() < results_in(out).items()
    with pytest.raises(UserError, match="its lora_alpha is 32, and this run's is 8"):
        run(load_recipe("smoke", baseline=str(checkpoint), lora_alpha=8, **settings), tmp_path / "other")
    assert not (tmp_path / "other").exists()


def test_metrics_reach_tensorboard(tmp_path, learner):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    suite = str(write_rows(tmp_path / "many.jsonl", small_rows("many", 60)))
    settings = small_settings(tmp_path) | {"suites": suite, "report_to": "tensorboard"}
    results = run(load_recipe("smoke", **settings), tmp_path / "run")
    (file,) = (tmp_path / "run").rglob("events.out.*")
    scalars = events.EventAccumulator(str(file)).Reload().Scalars
    expected = {"train/loss": {row["step"]: row["loss"] for row in read_rows(tmp_path / "run/steps.jsonl")}}
    for name in ("accuracy", "k", "b"):
        expected[f"eval/many/{name}"] = {result.step: getattr(result.profile, name) for result in results}
    for tag, values in expected.items():
        assert {event.step: event.value for event in scalars(tag)} == pytest.approx(values, abs=1e-4)


def test_a_tracker_that_is_not_installed_is_named_before_any_work(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(tracking, "find_spec", lambda _: None)
    assert "pip install trackio" in cli("run", "smoke", "report_to=trackio", "--out", tmp_path / "run", fails=True)
    assert load_recipe("smoke", report_to="none").report_to == load_recipe("smoke").report_to == []


@pytest.mark.parametrize("callers_run", [None, "the caller's"])
def test_a_wandb_run_is_resumed_by_id_and_closed_unless_the_caller_opened_it(monkeypatch, callers_run):
    opened = []

    @contextmanager
    def open_run(project, id, name, resume):
        opened.append((project, id, resume))
        wandb.run = name
        yield
        wandb.run = None

    wandb = SimpleNamespace(run=callers_run, init=open_run)
    monkeypatch.setitem(sys.modules, "wandb", wandb)
    monkeypatch.setenv("WANDB_PROJECT", "mine")
    names = ["run-1", "run-2", "run-1"]
    for name in names:
        with tracking.open_wandb_run(["wandb"], name):
            assert wandb.run == (callers_run or name)
        assert wandb.run == callers_run
    assert opened == ([] if callers_run else [("mine", digest(name), "allow") for name in names])
