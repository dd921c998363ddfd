import gc
import weakref
from contextlib import suppress

import pytest
import torch
from builders import random_network, read_rows
from trl import SFTTrainer

from toolload.curriculum.errors import UserError
from toolload.curriculum.synthesis.synth import synthesize
from toolload.curriculum.trajectories.files import write_trajectories
from toolload.eval.models.loading import load_model
from toolload.eval.models.memory import step_bytes
from toolload.eval.models.sharing import enable_sharing
from toolload.eval.models.tree import make_tree
from toolload.scripts.bench.subjects import SHAPES
from toolload.scripts.bench.traced_memory import GIB, long_step, on_meta, traced_bytes
from toolload.training.sft import trainer
from toolload.training.sft.budget import Budget, budgets, choose_budget, recompute_activations
from toolload.training.sft.gradients import packed_backward
from toolload.training.sft.settings import TrainingSettings


@pytest.mark.parametrize("budget", [Budget(8192, False), Budget(2048, True)])
def test_the_estimate_is_above_a_traced_step_and_not_far(budget):
    network, step = on_meta(SHAPES["Qwen3-4B"] | {"num_hidden_layers": 6}), long_step(6000, count=5)
    traced = traced_bytes(network, step, budget)
    assert traced < step_bytes(network, 6000, budget.row_tokens, budget.row_tokens // 3, budget.recompute) < 2 * traced


def test_the_budget_shrinks_with_the_memory_and_keeps_what_was_asked():
    network, step = on_meta(SHAPES["Qwen3-4B"]), long_step(4700)
    choices = budgets(8192, TrainingSettings())
    chosen = [choose_budget(network, choices, step, free * GIB) for free in (200, 70, 14, 1)]
    assert chosen == sorted(set(chosen), key=choices.index)
    assert (chosen[0], chosen[-1]) == (Budget(8192, False), Budget(1024, True))
    assert budgets(8192, TrainingSettings(row_tokens=7)) == [Budget(7, False), Budget(7, True)]
    assert budgets(1024, TrainingSettings(activation_checkpointing=True)) == [Budget(1024, True)]


def test_long_rows_with_checkpointing_are_preferred_to_many_short_passes():
    model, choices = on_meta(SHAPES["Qwen3-4B"]), budgets(8192, TrainingSettings())
    many_sequences, one_sequence = long_step(4200, count=64), long_step(4200, count=1)
    free = (step_bytes(model, 4200, 1024, 1024, False) + 2 * GIB) / 0.85
    assert choose_budget(model, choices, many_sequences, free) == Budget(8192, True)
    assert choose_budget(model, choices, one_sequence, free) == Budget(1024, False)


def test_only_the_steps_that_need_checkpointing_use_it(tiny, tmp_path, monkeypatch):
    def backward(model, sequences, row_tokens):
        checkpointed.append(model.is_gradient_checkpointing)
        return packed_backward(model, sequences, row_tokens)

    checkpointed, examples = [], {"short": long_step(90, menu=20), "long": long_step(900, menu=20)}
    monkeypatch.setattr(trainer, "packed_backward", backward)
    monkeypatch.setattr(
        "toolload.training.sft.budget.step_bytes",
        lambda _, longest, row_tokens, trained, recompute: 2**60 * (longest > 100 and not recompute),
    )
    trainer.PlanTrainer(tiny, examples, [["short"], ["long"]] * 2, TrainingSettings(), tmp_path).train()
    assert checkpointed == [False, True, False, True]


def test_a_step_that_runs_out_of_memory_is_done_again_with_less_and_gives_the_same_weights(tmp_path, monkeypatch):
    def trained(failures, **settings):
        def backward(network, sequences, row_tokens):
            tried.append((row_tokens, network.is_gradient_checkpointing))
            result = packed_backward(network, sequences, row_tokens)  # it leaves a gradient behind
            if len(tried) <= failures:
                raise torch.OutOfMemoryError
            return result

        tried, model, losses = [], load_model("tiny-random"), []
        monkeypatch.setattr(trainer, "packed_backward", backward)
        monkeypatch.setattr(type(model), "row_tokens", 2048)
        examples, settings = {"a": long_step(90, menu=20)}, TrainingSettings(learning_rate=0.01, **settings)
        trainer.PlanTrainer(model, examples, [["a"]] * 2, settings, tmp_path, on_step=losses.append).train()
        return tried, [weight for weight in model.network.parameters() if weight.requires_grad]

    tried, weights = trained(2)
    assert tried == [(2048, False), (1024, False), (2048, True), (2048, True)]
    torch.testing.assert_close(weights, trained(0)[1], atol=0, rtol=0)
    with pytest.raises(UserError, match="does not fit the GPU, with row_tokens=50 and activation_checkpointing=true"):
        trained(2, row_tokens=50)


def test_a_quantised_run_trains_evaluates_and_exports(cli, tmp_path, without_files):
    write_trajectories(tasks := tmp_path / "tasks.jsonl", synthesize(3, 5, [4, 9], ["shop"]))
    run = tmp_path / "run"
    cli("run", "smoke", "quantization=4bit", "steps=1", "synth_n=4", f"suites={tasks}", "--out", run)
    (inside,) = (run / "evals" / "step-1").glob("*/outcomes.jsonl")

    def likelihoods(*options):
        out = tmp_path / f"eval-{len(options)}"
        cli("eval", run / "checkpoints/checkpoint-1", "--suite", tasks, "--max-new-tokens", 16, *options, "--out", out)
        return [row["reference_nll"] for row in read_rows(out / "outcomes.jsonl")]

    right = pytest.approx([row["reference_nll"] for row in read_rows(inside)], rel=1e-5)
    assert likelihoods("--quantization", "4bit") == right
    assert likelihoods() != right
    cli("export", run, "--out", tmp_path / "merged")
    assert "quantization_config" not in (tmp_path / "merged/config.json").read_text()


def test_a_step_that_fails_behind_a_checkpointed_trunk_frees_it(monkeypatch):
    def storing(branches, device, store):
        if trunk:
            raise torch.OutOfMemoryError
        return make_tree(branches, device, lambda layer, new: trunk.append(weakref.ref(new)) or store(layer, new))

    network, trunk = random_network(lora=True, vocab_size=1000), []
    assert enable_sharing(network.get_base_model())
    recompute_activations(network)
    monkeypatch.setattr("toolload.training.sft.gradients.make_tree", storing)
    with suppress(torch.OutOfMemoryError):
        packed_backward(network.train(), long_step(200, menu=100), 64)
    gc.collect()
    assert [pairs() for pairs in trunk] == [None] * 3


def test_training_sends_no_telemetry(tiny, tmp_path, monkeypatch):
    sent = []
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.setattr("trl.trainer.base_trainer.send_telemetry", lambda **facts: sent.append(facts))
    made = trainer.PlanTrainer(tiny, {"a": long_step(90, menu=20)}, [["a"]], TrainingSettings(), tmp_path)
    assert not sent
    SFTTrainer._send_telemetry(made)
    assert sent
