import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
from builders import read_rows, write_rows
from filelock import FileLock
from small_runs import results_in, skip_reports, small_rows, small_settings

from toolload.curriculum.errors import UserError
from toolload.training.ablations.ablate import ablate
from toolload.training.ablations.study import load_study
from toolload.training.ablations.workers import choose_workers, visible_gpus
from toolload.training.runs import data, evaluations, pool, token_cache, tokens
from toolload.training.runs.pipeline import run
from toolload.training.runs.recipe import load_recipe
from toolload.training.sft import trainer

ARMS = ["easy-to-hard key=loss", "adaptive"]


@pytest.fixture(autouse=True)
def one_device(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """An ablation done one index at a time, and how often each costly thing was done."""
    folder, done = tmp_path_factory.mktemp("ablation"), Counter()
    settings = small_settings(folder, rows=40) | {"arms": ARMS, "baseline": 2, "validation_share": 0.2}
    study = load_study("smoke-ablation", **settings)

    def counted(name, function):
        return lambda *arguments, **options: done.update([name]) or function(*arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        skip_reports(patch)
        patch.setattr(token_cache, "cache_folder", lambda: folder)
        costly = [(data, "score_files"), (tokens, "_tokenized"), (pool, "losses"), (evaluations, "evaluate")]
        for module, name in [*costly, (trainer, "packed_backward")]:
            patch.setattr(module, name, counted(name, getattr(module, name)))
        for index in reversed(range(6)):
            ablate(study, folder / "out", index)
    return study, folder / "out", done


def test_the_smoke_ablation_runs_two_arms_and_two_seeds_on_matched_budgets(cli, tmp_path):
    assert "easy-to-hard" in cli("ablate", "smoke-ablation", "--out", tmp_path)
    record = json.loads((tmp_path / "ablation.json").read_text())
    expected = {"control": "shuffled", "arms": ["shuffled", "easy-to-hard"], "seeds": [0, 1], "steps": 4}
    assert record.items() >= (expected | {"suites": ["toolload-mini"]}).items()
    assert "easy-to-hard" in (tmp_path / "report.html").read_text()
    orders = set()
    for seed in (0, 1):
        folders = [tmp_path / "runs" / arm / f"seed-{seed}" for arm in record["arms"]]
        control, arm = ([(*row["ids"], row["trained_tokens"]) for row in read_rows(f / "steps.jsonl")] for f in folders)
        assert sorted(control) == sorted(arm)
        orders |= {tuple(control), tuple(arm)}
        for folder in folders:
            assert sorted(path.name for path in (folder / "evals").iterdir()) == ["step-0", "step-4"]
            assert json.loads((folder / "manifest.json").read_text())["baseline"] == "starting model"
    assert len(orders) == 4


def test_shared_work_is_done_once_and_every_run_has_the_same_pool_and_baseline(finished):
    _, out, done = finished
    # Step 0 on the suite and on validation, six last steps, and two adaptive runs' middle checkpoints.
    assert done == {
        "score_files": 1,
        "_tokenized": 1,
        "losses": 1,
        "evaluate": 2 + 6 + 2,
        "packed_backward": 2 + 6 * 4,
    }
    runs = list(out.glob("runs/*/seed-*"))
    assert len(runs) == 6
    assert len({(folder / "data.jsonl").read_bytes() for folder in runs}) == 1
    manifests = [json.loads((folder / "manifest.json").read_text()) for folder in runs]
    assert len({(m["baseline"], m["hashes"]["baseline"], m["hashes"]["tokenisation"]) for m in manifests}) == 1
    validation = {row["id"] for row in read_rows(out / "runs/adaptive/seed-0/validation/step-0/outcomes.jsonl")}
    assert not validation & {row["id"] for row in read_rows(out / "runs/shuffled/seed-1/data.jsonl")}


def test_a_run_is_what_its_recipe_gives_alone(finished, no_reports, tmp_path):
    folder = finished[1] / "runs/easy-to-hard-loss/seed-1"
    run(load_recipe(folder / "recipe.yaml"), tmp_path)
    assert results_in(folder).items() < results_in(tmp_path).items()


def test_two_gpus_share_the_runs_and_give_the_same_results(finished, no_reports, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    ablate(finished[0].model_copy(update={"seeds": [1]}), tmp_path)
    assert results_in(tmp_path) == {
        path: data for path, data in results_in(finished[1]).items() if "seed-0" not in path.parts
    }
    manifests = [json.loads(path.read_text()) for path in tmp_path.glob("runs/*/*/manifest.json")]
    assert {manifest["cuda_visible_devices"] for manifest in manifests} == {"3", "5"}


@pytest.mark.parametrize(("named", "gpus"), [("", []), ("-1", []), ("2, 0,-1,1", ["2", "0"]), ("GPU-ab", ["GPU-ab"])])
def test_visible_gpus_are_read_as_cuda_reads_them(monkeypatch, named, gpus):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", named)
    assert visible_gpus() == gpus


@pytest.mark.parametrize(
    ("gpus", "asked", "runs", "settings"),
    [
        ("3,5,7", None, 2, ["3", "5"]),
        ("3,5,7", 1, 12, ["3"]),
        ("", None, 12, ["8"]),
        ("", 3, 12, ["2", "2", "2"]),
        ("", 8, 2, ["4", "4"]),
    ],
)
def test_each_worker_gets_a_gpu_or_its_share_of_the_cores(monkeypatch, gpus, asked, runs, settings):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", gpus)
    monkeypatch.setattr("toolload.training.ablations.workers.usable_cores", lambda: 8)
    name = "CUDA_VISIBLE_DEVICES" if gpus else "OMP_NUM_THREADS"
    assert list(choose_workers(asked, runs).values()) == [{name: setting} for setting in settings]


def test_a_dry_run_shows_one_arm_and_writes_nothing(cli, tmp_path):
    shown = cli("ablate", "smoke-ablation", "--dry-run", "--out", tmp_path / "out")
    assert shown.startswith("4 runs")
    assert "Schedule: easy-to-hard, 4 examples a step" in shown
    assert not (tmp_path / "out").exists()


def test_resuming_finishes_what_is_left_and_keeps_off_a_run_in_use(finished, no_reports, tmp_path):
    study, out = finished[0], shutil.copytree(finished[1], tmp_path / "out")
    for lost in ("shared", "runs/shuffled/seed-1", "runs/adaptive/seed-0/checkpoints/checkpoint-4"):
        shutil.rmtree(out / lost)
    shutil.rmtree(out / "runs/adaptive/seed-0/evals/step-4")
    untouched = (out / "runs/shuffled/seed-0/steps.jsonl").stat().st_ino
    with FileLock(out / "runs/adaptive/seed-0/.lock"):
        ablate(study, out)
        assert not (out / "runs/adaptive/seed-0/evals/step-4").exists()
        with pytest.raises(UserError, match="adaptive, seed 0: another process"):
            ablate(study, out, index=2)
    ablate(study, out)
    assert results_in(out) == results_in(finished[1])
    assert (out / "runs/shuffled/seed-0/steps.jsonl").stat().st_ino == untouched


def test_arms_may_be_added_and_one_that_fails_does_not_stop_the_rest(no_reports, tmp_path, monkeypatch):
    settings, out = small_settings(tmp_path) | {"seeds": 1, "steps": 1}, tmp_path / "out"
    failures = [UserError("the loss is not finite")]

    def fail_once(*arguments, backward=trainer.packed_backward):
        if failures:
            raise failures.pop()
        return backward(*arguments)

    monkeypatch.setattr(trainer, "packed_backward", fail_once)
    with pytest.raises(UserError, match="shuffled, seed 0: the loss is not finite"):
        ablate(load_study("smoke-ablation", **settings), out)
    assert [path.parts[-4] for path in out.glob("runs/*/*/evals/step-1")] == ["easy-to-hard"]
    ablate(load_study("smoke-ablation", arms=["easy-to-hard", "root"], **settings), out)
    assert len(list(out.glob("runs/*/*/evals/step-1"))) == 3

    before = (out / "ablation.json").read_bytes()
    for change, cause in (
        ({"batch_size": 3}, "batch_size was 2"),
        ({"arms": {"root": "linear"}}, "schedule was 'root'"),
    ):
        with pytest.raises(UserError, match=cause):
            ablate(load_study("smoke-ablation", **settings | change), out)
        with pytest.raises(UserError, match=cause):
            ablate(load_study("smoke-ablation", **settings | change), out, index=0)
    write_rows(Path(settings["data"]), small_rows("other", 24))
    with pytest.raises(UserError, match="the data changed"):
        ablate(load_study("smoke-ablation", **settings), out)
    assert (out / "ablation.json").read_bytes() == before


def test_the_control_is_always_there_with_the_arms_key(cli):
    assert load_study("smoke", schedule="root key=calls").schedules == {
        "shuffled": "shuffled key=calls",
        "root-calls": "root key=calls",
    }
    listed = cli("ablate", "smoke", "arms=[root key=calls, linear]", "seeds=[7, 9]", "--list").splitlines()
    assert (len(listed), listed[0], listed[4]) == (6, "0\tshuffled\t7\tshuffled", "4\troot-calls\t9\troot key=calls")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["arms=[shuffled]"], "an arm besides the control"),
        (["arms=[root, root]"], "two arms are named 'root'"),
        (["arms={a: root, b: root}"], "the same schedule"),
        (["arms={../up: root}"], "an arm's name"),
        (["arms={shuffled: root}"], "the control's"),
        (["arms=[rot]"], "Did you mean 'root'"),
        (["arms=[absent.py:f]"], "No such file"),
        (["seeds=[1, 1]"], "none twice"),
        (["suites=[]"], "needs a suite"),
        (["baseline=0"], "warm-up steps or a checkpoint"),
        (["--index", 4], "runs 0 to 3"),
        (["--workers", 2], "from 1 to the 1 GPUs"),
        (["--workers", 1, "--index", 0], "takes no --workers"),
        (["--list"], "--out has no effect with --list"),
        (["--dry-run", "--workers", 1], "--workers has no effect with --dry-run"),
        (["--data", "absent.jsonl"], "No such file"),
    ],
)
def test_a_mistake_gets_one_message_before_anything_is_written(cli, tmp_path, arguments, cause):
    assert cause in cli("ablate", "smoke-ablation", *arguments, "--out", tmp_path / "out", fails=True)
    assert not (tmp_path / "out").exists()


def test_a_run_and_an_ablation_do_not_take_each_others_place(cli, finished):
    assert "use `toolload ablate`" in cli("run", "smoke-ablation", fails=True)
    assert "holds no run" in cli("run", "smoke", "--out", finished[1], fails=True)
    assert "holds no ablation" in cli("ablate", "smoke", "--out", finished[1] / "runs/shuffled/seed-0", fails=True)
