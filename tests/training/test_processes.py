"""Several processes on a CPU, through gloo."""

import re
import shlex
import shutil
import signal
from functools import partial
from pathlib import Path

import launched
import pytest
import torch
import yaml
from builders import read_rows, write_rows
from launched import failing, launch
from safetensors.torch import load_file
from small_runs import results_in, small_rows, small_settings

from toolload.curriculum.errors import UserError
from toolload.eval.rollouts.sharded import _shards
from toolload.scripts.bench.forks import Forks
from toolload.scripts.bench.kills import differences
from toolload.training.ablations.ablate import ablate
from toolload.training.ablations.study import load_study

BACKWARD = "toolload.training.sft.trainer.packed_backward"


def recipe_file(folder, **changes):
    settings = small_settings(folder, rows=6) | {"model": "tiny-random", "checkpoints": 2} | changes
    (folder / "recipe.yaml").write_text(yaml.safe_dump(settings))
    return folder / "recipe.yaml"


def run_as(count, folder, recipe, fault=None):
    folder.mkdir(exist_ok=True)
    return launch(folder, count, "run", recipe, "--out", "run", fault=fault)


def numbers_of(weights_file):
    """A checkpoint's weights, and the running mean of their gradients."""
    states = torch.load(weights_file.with_name("optimizer.pt"))["state"].values()
    kinds = load_file(weights_file).values(), [state["exp_avg"] for state in states]
    return [torch.cat([tensor.flatten() for tensor in tensors]) for tensors in kinds]


def assert_same_within_rounding(ours, theirs):
    assert results_in(ours).keys() == results_in(theirs).keys()
    for path in results_in(ours):
        if path.suffix == ".safetensors":
            # Not weight by weight: AdamW makes a whole step of a gradient that is nothing but rounding.
            for mine, other in zip(numbers_of(ours / path), numbers_of(theirs / path), strict=True):
                assert (mine - other).norm() < 2e-3 * other.norm(), path
            continue
        for row, other in zip(read_rows(ours / path), read_rows(theirs / path), strict=True):
            # Weights that differ by rounding have different hashes.
            for key in row.keys() - {"computed_tokens", "computed_by_process", "model_hash"}:
                rounded = key in ("loss", "reference_nll")
                assert row[key] == (pytest.approx(other[key], rel=1e-4) if rounded else other[key]), (path, key)


def the_error(said):
    assert "Traceback" not in said
    (line,) = re.findall("^Error: .*", said, re.MULTILINE)
    return line


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("launches")
    recipe = recipe_file(folder, schedule="easy-to-hard key=loss", baseline=1, batch_size=3)
    said = {}
    for count, fault in ((1, None), (2, launched.counting_reductions)):
        codes, said[count] = run_as(count, folder / str(count), recipe, fault)
        assert codes == [0] * count, said[count]
    return folder, recipe, said


def test_two_processes_give_the_batches_weights_and_outcomes_of_one(runs):
    folder, _, said = runs
    assert_same_within_rounding(folder / "2/run", folder / "1/run")
    assert (folder / "2/run/difficulty.json").read_bytes() == (folder / "1/run/difficulty.json").read_bytes()
    for step in read_rows(folder / "2/run/steps.jsonl"):
        assert sum(step["computed_by_process"]) == step["computed_tokens"]
        assert min(step["computed_by_process"]) > 0
    # One for each step of the warm-up and the run, and one as each of the two starts.
    assert (folder / "2/reductions-1").read_text() == "." * (1 + 4 + 2)
    for once in ("Scored 6", "Done.", "suite "):
        assert said[2].count(once) == said[1].count(once) == 1


def test_eval_in_two_processes_gives_the_outcomes_of_one(cli, tmp_path, without_files):
    cli("synth", "--n", 5, "--domain", "shop", "--load", "4-12", "--out", tasks := tmp_path / "tasks.jsonl")
    line = ("eval", "tiny-random", "--suite", tasks, "--max-new-tokens", 4, "--no-likelihood", "--retries", 1, "--out")
    cli(*line, tmp_path / "one")
    codes, said = launch(tmp_path, 2, *line, "two")
    assert (codes, said.count("Dividing the 5 tasks")) == ([0, 0], 1)
    for name in ("outcomes.jsonl", "rollouts.jsonl", "evaluation.json"):
        assert (tmp_path / "two" / name).read_text() == (tmp_path / "one" / name).read_text()


def test_a_process_may_get_nothing_and_the_adaptive_schedule_is_the_same(tmp_path):
    validation = str(write_rows(tmp_path / "validation.jsonl", small_rows("validation", 2)))
    recipe = recipe_file(tmp_path, schedule="adaptive", validation=validation, steps=2, evaluate="final")
    for count in (1, 3):
        codes, said = run_as(count, tmp_path / str(count), recipe)
        assert codes == [0] * count, said
    assert_same_within_rounding(tmp_path / "3/run", tmp_path / "1/run")
    assert all(0 in step["computed_by_process"] for step in read_rows(tmp_path / "3/run/steps.jsonl"))


def test_a_run_resumes_with_another_number_of_processes(runs, tmp_path):
    folder, recipe, _ = runs
    shutil.copytree(folder / "2/run", tmp_path / "run")
    shutil.rmtree(tmp_path / "run/checkpoints/checkpoint-4")
    assert run_as(1, tmp_path, recipe)[0] == [0]
    assert [len(step["computed_by_process"]) for step in read_rows(tmp_path / "run/steps.jsonl")] == [2, 2, 1, 1]
    assert_same_within_rounding(tmp_path / "run", folder / "1/run")


def test_faults_on_one_process_end_both_and_the_run_still_ends_the_same(runs, tmp_path):
    folder, recipe, _ = runs

    def attempt(*fault):
        return run_as(2, tmp_path, recipe, partial(failing, *fault))

    codes, said = attempt(BACKWARD, 2, UserError("a bad row"), 1)
    assert (codes, the_error(said)) == ([1, 1], "Error: process 1: a bad row")
    codes, said = attempt("toolload.training.sft.checkpoints.appearing", 1, OSError(28, "No space left"), 0)
    assert codes == [1, 1]
    assert "checkpoint-2 could not be written" in the_error(said)
    codes, said = attempt(BACKWARD, 3, None, 1)
    assert codes == [1, -signal.SIGKILL]
    assert "process 0 lost contact" in the_error(said)
    codes, said = attempt("toolload.eval.rollouts.evaluation.evaluate", 1, UserError("a bad task"), 1)
    assert codes == [1, 1]
    assert "step 4 on few failed (process 1: a bad task). Training is finished" in the_error(said)
    assert run_as(2, tmp_path, recipe)[0] == [0, 0]
    assert differences(tmp_path / "run", folder / "2/run") == []


def test_a_bug_on_another_process_shows_its_traceback_once(tmp_path):
    fault = partial(failing, "toolload.training.runs.pipeline.gather", 1, KeyError("oops"), 1)
    codes, said = run_as(2, tmp_path, recipe_file(tmp_path), fault)
    assert (codes, said.count("in replacement"), said.count("process 1: KeyError: 'oops'")) == ([1, 1], 1, 1)


@pytest.mark.parametrize(
    ("arguments", "fault", "cause"),
    [
        (["run", "smoke", "step=3"], None, "Did you mean 'steps'"),
        (["run", "smoke"], launched.elsewhere, "process 1 does not see the out that process 0 does"),
        (["run", "recipe.yaml"], launched.elsewhere, "processes 0 and 1 differ in their seed"),
        (["run", "smoke"], partial(launched.with_environment, {"ACCELERATE_USE_FSDP": "true"}), "use FSDP"),
        (["ablate", "smoke-ablation"], None, "start `ablate` without a launcher"),
    ],
)
def test_a_mistake_gets_one_message_and_nothing_is_written(tmp_path, arguments, fault, cause):
    (tmp_path / "elsewhere").mkdir()
    recipe_file(tmp_path)
    (tmp_path / "elsewhere/recipe.yaml").write_text((tmp_path / "recipe.yaml").read_text() + "seed: 1")
    codes, said = launch(tmp_path, 2, *arguments, "--out", "out", fault=fault)
    assert (codes, said.count("\n")) == ([1, 1], 1)
    assert cause in the_error(said)
    assert not [*tmp_path.rglob("out"), *tmp_path.rglob(".*")]


def test_processes_that_no_launcher_placed_and_a_launched_ablation_are_refused(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "LOCAL_RANK is not set" in cli("run", "smoke", "--out", tmp_path, fails=True)
    monkeypatch.setenv("LOCAL_RANK", "0")
    with pytest.raises(UserError, match="without a launcher"):
        ablate(load_study("smoke-ablation"), tmp_path)


def test_the_manuals_line_starts_processes_that_find_each_other(tmp_path):
    """It stops at a mistake in the recipe: each process would take longer to import the trainer than all else here."""
    page = (Path(__file__).parents[2] / "docs/processes.md").read_text()
    line = re.search(r"^accelerate launch .* run smoke .*", page, re.MULTILINE)[0]
    assert Forks(1, launched.real_launcher, [*shlex.split(line), "step=1"], tmp_path / "said").wait(120) == [1]
    assert (tmp_path / "said").read_text().count("unknown recipe key 'step'") == 1


@pytest.mark.parametrize("count", [2, 7, 500])
def test_shards_hold_each_task_once_are_even_and_split_few_menus(mini, count):
    shards = _shards(mini, count)
    assert sorted(place for shard in shards for place in shard) == list(range(len(mini.tasks)))
    sizes = [len(task.messages) for task in mini.tasks]
    assert max(sum(sizes[place] for place in shard) for shard in shards) <= sum(sizes) / count + max(sizes)
    menus = sum(len({mini.tasks[place].menu for place in shard}) for shard in shards)
    assert menus < len({task.menu for task in mini.tasks}) + count


def test_kills_in_a_checkpoint_an_evaluation_and_the_report_resume_to_the_same_files(runs, tmp_path):
    """scripts/bench/kills.py does this at random moments, and with two processes."""
    folder, recipe, _ = runs
    for target, call in (
        ("torch.save", 2),  # in the warm-up's checkpoint
        ("toolload.training.runs.folder.flush_to_disk", 2),  # a checkpoint is in place, and not yet marked
        ("toolload.eval.rollouts.evaluation.write_outcomes", 1),
        ("toolload.training.runs.pipeline.finish_report", 1),
    ):
        codes, said = run_as(1, tmp_path, recipe, partial(failing, target, call, None, 0))
        assert codes == [-signal.SIGKILL], said
    assert run_as(1, tmp_path, recipe)[0] == [0]
    assert differences(tmp_path / "run", folder / "1/run") == []
