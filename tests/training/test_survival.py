"""Interruptions, full disks and failed evaluations: the same command ends as an unbroken run does."""

import gc
import resource
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import torch
from builders import read_rows, write_rows
from filelock import FileLock
from launched import failing
from small_runs import results_in, skip_reports, small_rows, small_settings

from toolload.curriculum.errors import UserError
from toolload.curriculum.storage import appearing, read_json, write_json
from toolload.eval.models.tiny import tiny_model_folder
from toolload.scripts.bench.kills import differences
from toolload.training.ablations.ablate import ablate
from toolload.training.ablations.study import load_study
from toolload.training.runs import pipeline
from toolload.training.runs.pipeline import run
from toolload.training.runs.recipe import load_recipe
from toolload.training.sft import trainer

EVALUATE = "toolload.training.runs.evaluations.evaluate"


pytestmark = pytest.mark.usefixtures("no_reports")


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """Each run collects garbage several times, and walking all that torch imports would be most of its time."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """The model has dropout, so that resuming has the random numbers to get right too."""
    folder = tmp_path_factory.mktemp("unbroken")
    model = shutil.copytree(tiny_model_folder(), folder / "model")
    write_json(model / "config.json", read_json(model / "config.json") | {"attention_dropout": 0.2})
    recipe = load_recipe("smoke", model=str(model), **small_settings(folder, rows=8))
    with pytest.MonkeyPatch.context() as patch:
        skip_reports(patch)
        run(recipe, folder / "run")
    return recipe, folder / "run"


@contextmanager
def failure_of(target, call, error):
    with pytest.MonkeyPatch.context() as patch:
        failing(target, call, error, 0, patch)
        yield


@contextmanager
def no_training():
    with failure_of("toolload.training.sft.trainer.packed_backward", 1, AssertionError("it trained")):
        yield


@contextmanager
def disk_full_at(size):
    """Writes past this size really fail, inside whichever library makes them."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("call", [1, 2])
def test_a_failed_evaluation_is_reported_after_training_and_filled_in_later(unbroken, tmp_path, call):
    recipe, good = unbroken
    step, out = 2 * (call - 1), tmp_path / "run"
    cause = rf"step {step} on few failed \(OutOfMemoryError: too big\). Training is finished"
    with failure_of(EVALUATE, call, torch.OutOfMemoryError("too big")), pytest.raises(UserError, match=cause):
        run(recipe, out)
    assert results_in(out) == {
        path: data for path, data in results_in(good).items() if f"step-{step}" not in path.parts
    }
    with no_training():
        assert [result.step for result in run(recipe, out)] == [0, 2, 4]
    assert differences(out, good) == []


def test_an_evaluation_that_ends_the_process_waits_until_training_is_over(unbroken, tmp_path):
    recipe, good = unbroken
    for call in (2, 2):  # step 2's, each time
        with failure_of(EVALUATE, call, KeyboardInterrupt()), pytest.raises(KeyboardInterrupt):
            run(recipe, tmp_path / "run")
    assert {path.parts[1] for path in results_in(good).keys() - results_in(tmp_path / "run").keys()} == {"step-2"}


def test_a_failed_report_costs_nothing(unbroken, tmp_path):
    recipe, good = unbroken
    fault = failure_of("toolload.training.runs.evaluations.write_report", 1, ValueError("no font"))
    with fault, pytest.raises(UserError, match="the report failed"):
        run(recipe, tmp_path / "run")
    assert results_in(tmp_path / "run") == results_in(good)


def test_the_adaptive_schedule_stops_where_validation_fails_and_goes_on_from_there(tmp_path):
    validation = str(write_rows(tmp_path / "validation.jsonl", small_rows("validation", 2)))
    settings = small_settings(tmp_path, rows=8) | {"validation": validation, "suites": []}
    recipe = load_recipe("smoke", schedule="adaptive", **settings)
    run(recipe, tmp_path / "good")
    with failure_of(EVALUATE, 2, RuntimeError("lost")), pytest.raises(UserError, match="validation of step 2 failed"):
        run(recipe, tmp_path / "run")
    assert len(read_rows(tmp_path / "run/steps.jsonl")) == 2
    saved = (tmp_path / "run/checkpoints/checkpoint-2").stat().st_ino
    run(recipe, tmp_path / "run")
    assert results_in(tmp_path / "run") == results_in(tmp_path / "good")
    assert (tmp_path / "run/checkpoints/checkpoint-2").stat().st_ino == saved


def test_an_ablation_comes_back_for_a_warm_ups_failed_evaluation(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    study = load_study("smoke-ablation", **small_settings(tmp_path, rows=4) | {"seeds": 1, "steps": 1, "baseline": 1})
    with failure_of(EVALUATE, 1, RuntimeError("lost")), pytest.raises(UserError, match="shuffled, seed 0: the eval"):
        ablate(study, tmp_path / "out")
    shutil.rmtree(tmp_path / "out/shared")
    with no_training():
        ablate(study, tmp_path / "out")
    control, arm = (results_in(folder) for folder in tmp_path.glob("out/runs/*/*/evals/step-0"))
    assert control == arm != {}


@pytest.mark.parametrize("too_big", ["adapter_model.safetensors", "optimizer.pt"])
def test_a_full_disk_leaves_earlier_checkpoints_good(unbroken, tmp_path, too_big):
    recipe, good = unbroken
    out = shutil.copytree(good, tmp_path / "run")
    shutil.rmtree(out / "checkpoints/checkpoint-4")
    size = (good / "checkpoints/checkpoint-4" / too_big).stat().st_size // 2

    def save(*arguments, original=trainer.PlanTrainer._save_checkpoint):
        with disk_full_at(size):
            original(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trainer.PlanTrainer, "_save_checkpoint", save)
        with pytest.raises(UserError, match=r"checkpoint-4 could not be written .* MB"):
            run(recipe, out)
    assert [path.name for path in (out / "checkpoints").iterdir()] == ["checkpoint-2"]
    assert not (out / "evals/step-4").exists()  # it was of weights that are gone
    with (out / "steps.jsonl").open("ab") as steps:
        steps.write('{"ids": ["é'.encode()[:-1])
    run(recipe, out)
    assert differences(out, good) == []


def test_a_file_that_does_not_fit_is_named_and_the_old_one_kept(tmp_path):
    write_json(tmp_path / "kept.json", {"a": 1})
    with pytest.raises(OSError, match=r"kept\.json"), disk_full_at(100):
        write_json(tmp_path / "kept.json", {"a": "b" * 200})
    with pytest.raises(OSError, match=r"kept\.json"), disk_full_at(100), appearing(tmp_path / "kept.json") as scratch:
        scratch.write_text("b" * 200)
    assert [read_json(path)["a"] for path in tmp_path.iterdir()] == [1]


def test_a_finished_run_without_its_optimiser_states_is_not_trained_again(unbroken, tmp_path):
    recipe, good = unbroken
    out = shutil.copytree(good, tmp_path / "run", ignore=shutil.ignore_patterns("optimizer.pt"))
    with no_training():
        run(recipe, out)
    assert results_in(out) == results_in(good)


def test_a_second_process_is_refused_before_it_loads_a_model(unbroken, monkeypatch):
    recipe, good = unbroken
    monkeypatch.delattr("toolload.training.runs.pool.load_model")
    with FileLock(good / ".lock"), pytest.raises(UserError, match="another process"):
        run(recipe, good)


def test_the_folder_is_held_from_the_warm_up_to_the_report(tmp_path, monkeypatch):
    recipe = load_recipe("smoke", baseline=1, **small_settings(tmp_path, rows=2) | {"steps": 1, "suites": []})
    refused = []

    def second_process(*arguments):
        # In a thread, since the lock is reentrant in the one that holds it.
        with ThreadPoolExecutor() as executor, pytest.raises(UserError, match="another process"):
            executor.submit(run, recipe, tmp_path / "run").result()
        refused.append(1)

    backward = trainer.packed_backward
    monkeypatch.setattr(trainer, "packed_backward", lambda *arguments: second_process() or backward(*arguments))
    monkeypatch.setattr(pipeline, "finish_report", second_process)
    run(recipe, tmp_path / "run")
    assert len(refused) == 3
