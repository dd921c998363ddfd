"""A trainer's checkpoints as one series, and samples of suites."""

import shutil
from collections import Counter

import numpy as np
import pytest
import torch
from builders import read_rows
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

from toolload.curriculum.errors import UserError
from toolload.eval import series
from toolload.eval.layout import evaluation_folder
from toolload.eval.models.tiny import tiny_model_folder
from toolload.eval.profiles.outcomes import read_outcomes
from toolload.eval.reports.failures import failed_tasks
from toolload.eval.reports.results import read_results
from toolload.eval.standalone import Playing, evaluate_model

BRIEFLY = Playing(max_new_tokens=2)


@pytest.fixture(autouse=True)
def no_pages(monkeypatch):
    for name in ("series.write_report", "series.finish_report", "standalone.finish_report"):
        monkeypatch.setattr(f"toolload.eval.{name}", lambda *_: None)


def save_adapter(folder, seed):
    torch.manual_seed(seed)
    base = AutoModelForCausalLM.from_pretrained(tiny_model_folder())
    get_peft_model(base, LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False)).save_pretrained(folder)


def losses(result):
    return [task.reference_nll for task in result.outcomes]


def test_each_step_is_its_own_checkpoint_and_only_new_ones_are_played(mini, tmp_path, monkeypatch):
    trained, out, suite = tmp_path / "trained", tmp_path / "out", mini.sample(2)
    for step in (10, 2):
        save_adapter(trained / f"checkpoint-{step}", step)
    results = series.evaluate_checkpoints(trained, suite, out, BRIEFLY)
    assert [result.step for result in results] == [result.step for result in read_results([out])] == [0, 2, 10]
    for result, model in zip(
        results, ["tiny-random", trained / "checkpoint-2", trained / "checkpoint-10"], strict=True
    ):
        assert losses(result) == losses(evaluate_model(model, suite, tmp_path / f"alone-{result.step}", BRIEFLY))
    assert len({tuple(losses(result)) for result in results}) == 3
    assert all(case.has_reference for case in failed_tasks(results[-1], 2, []).cases)

    played, evaluate = [], series.evaluate
    monkeypatch.setattr(series, "evaluate", lambda *args, **options: played.append(1) or evaluate(*args, **options))
    (trained / "checkpoint-2").rename(trained / "checkpoint-30")  # as a limit on the number kept would leave it
    again = series.evaluate_checkpoints(trained, suite, out, BRIEFLY)
    assert (len(played), list(map(losses, again))) == (1, list(map(losses, [*results, results[1]])))
    with pytest.raises(UserError, match="max_new_tokens differs"):
        series.evaluate_checkpoints(trained, suite, out, Playing(max_new_tokens=3))

    save_adapter(trained / "checkpoint-30", 3)
    with pytest.raises(UserError, match="step 30 of another training"):
        series.evaluate_checkpoints(trained, suite, out, BRIEFLY)
    shutil.rmtree(trained / "checkpoint-30")
    with pytest.raises(UserError, match="step 30 of another training"):
        series.evaluate_checkpoints(trained, suite, out, BRIEFLY)
    config = trained / "checkpoint-10/adapter_config.json"
    other_base = shutil.copytree(tiny_model_folder(), tmp_path / "other-base")
    (other_base / "chat_template.jinja").write_text("{{ messages }}")
    config.write_text(config.read_text().replace(str(tiny_model_folder()), str(other_base)))
    with pytest.raises(UserError, match="step 0 of another training"):
        series.evaluate_checkpoints(trained, suite, out, BRIEFLY)


def test_a_full_fine_tune_gets_its_step_0_and_its_tokenizer_from_the_base(cli, tmp_path):
    trained, options = tmp_path / "trained", ("--limit", 1, "--max-new-tokens", 2, "--out")
    shutil.copytree(tiny_model_folder(), trained / "checkpoint-5", ignore=shutil.ignore_patterns("tokenizer*"))
    assert "--checkpoints" in cli("eval", trained, *options, tmp_path / "a", fails=True)
    assert "no tokenizer" in cli("eval", trained, "--checkpoints", *options, tmp_path / "b", fails=True)
    cli("eval", trained, "--checkpoints", "--base", "tiny-random", *options, tmp_path / "c")
    first, last = (read_outcomes(evaluation_folder(tmp_path / "c", step, "toolload-mini-sample-1")) for step in (0, 5))
    assert [one.model_dump(exclude={"model_hash"}) for one in first] == [
        one.model_dump(exclude={"model_hash"}) for one in last
    ]


def test_an_adapter_whose_base_has_moved_says_so(mini, tmp_path):
    save_adapter(tmp_path / "adapter", 0)
    config = tmp_path / "adapter/adapter_config.json"
    config.write_text(config.read_text().replace(str(tiny_model_folder()), "./gone"))
    with pytest.raises(UserError, match=r"the base model of .*--base.*no such folder"):
        evaluate_model(tmp_path / "adapter", mini.sample(1), tmp_path / "out", BRIEFLY)
    evaluate_model(tmp_path / "adapter", mini.sample(1), tmp_path / "out", BRIEFLY._replace(base="tiny-random"))
    assert len(read_rows(tmp_path / "out/outcomes.jsonl")) == 1


def test_a_sample_spans_the_loads_under_a_name_of_its_own(mini):
    assert mini.sample(None) is mini.sample(120) is mini
    sample = mini.sample(40)
    assert (sample.name, len({task.id for task in sample.tasks})) == ("toolload-mini-sample-40", 40)
    quartiles = np.quantile([task.load.total for task in mini.tasks], [0.25, 0.5, 0.75])
    assert set(Counter(np.searchsorted(quartiles, [task.load.total for task in sample.tasks])).values()) <= {9, 10, 11}
