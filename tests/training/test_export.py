import json
import re
import shlex
import shutil
from dataclasses import replace

import pytest
import torch
import yaml
from builders import call, reply, result, tool, user, write_rows
from peft import PeftModel
from safetensors.torch import load_file
from small_runs import skip_reports, small_rows
from transformers import AutoModelForCausalLM, AutoTokenizer

from toolload.curriculum.llm.client import connect
from toolload.eval.models.identity import hash_model, hash_weights, record_base_model
from toolload.eval.models.loading import load_model
from toolload.eval.models.tiny import tiny_model_folder
from toolload.eval.rollouts.endpoint import EndpointPolicy
from toolload.eval.rollouts.evaluation import evaluate
from toolload.eval.rollouts.local import LocalPolicy
from toolload.eval.suites.catalogue import load_suite
from toolload.eval.suites.leakage import find_trained_tasks
from toolload.scripts.bench.served_verdicts import said, transformers_serve
from toolload.training.export.export import export
from toolload.training.runs.pipeline import run
from toolload.training.runs.recipe import load_recipe

STEPS, NEW_TOKENS = 40, 24


def lookup(name, request, **arguments):
    messages = [user(request), call("find", **arguments), result({"id": "C1"}), reply("Done.")]
    return {"id": name, "messages": messages, "tools": [tool("find", x={"type": "integer"})]}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run in which the tiny model learns to answer anything with one call."""
    folder = tmp_path_factory.mktemp("export")
    rows = [lookup(f"t{at}", text, x=1) for at, text in enumerate(["find one", "look up", "the order", "a host"])]
    tasks = [lookup("same", "an alert", x=1), lookup("other", "my cart", x=2)]
    tasks += [row | {"tools": [tool("f")]} for row in small_rows("strange", 2)]
    recipe = load_recipe(
        "smoke",
        data=str(write_rows(folder / "```train.jsonl", rows)),
        suites=str(write_rows(folder / "few.jsonl", tasks)),
        steps=STEPS,
        checkpoints=[1, STEPS],
        learning_rate=0.01,
        max_new_tokens=NEW_TOKENS,
        likelihood=False,
    )
    with pytest.MonkeyPatch.context() as patch:
        skip_reports(patch)
        run(recipe, folder / "run")
    return folder / "run"


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


def last(run):
    return run / f"checkpoints/checkpoint-{STEPS}"


def edit(path, change):
    path.write_text(json.dumps(change(json.loads(path.read_text()))))


def test_merged_weights_are_the_adapted_model_with_its_templates(trained, cli, tmp_path):
    out = tmp_path / "model"
    assert f"step {STEPS}" in cli("export", trained, "--out", out)
    tokens, base = torch.arange(40)[None], AutoModelForCausalLM.from_pretrained(tiny_model_folder())
    before = base(tokens).logits
    adapted = PeftModel.from_pretrained(base, last(trained))(tokens).logits
    merged = AutoModelForCausalLM.from_pretrained(out)
    torch.testing.assert_close(merged(tokens).logits, adapted, atol=1e-4, rtol=0)
    assert (adapted - before).abs().max() > 1
    ours, theirs = AutoTokenizer.from_pretrained(out), load_model(last(trained)).chat
    assert ours.chat_template == theirs.tokenizer.chat_template
    assert ours.response_template == theirs.tokenizer.response_template
    assert set(merged.generation_config.eos_token_id) == theirs.stop_ids
    assert not list(out.glob("adapter*"))
    assert len({file.stat().st_mode for file in out.iterdir()}) == 1
    assert "is not empty" in cli("export", trained, "--out", out, fails=True)


def test_the_card_has_the_recipe_and_the_profile(copy, tmp_path):
    rows = [{"id": at, "load": at, "success": at * 7 % 100 > at, "suite": "a|b"} for at in range(100)]
    write_rows(copy / f"evals/step-{STEPS}/few/outcomes.jsonl", rows)
    record = export(last(copy), tmp_path / "model", adapter=True)
    card, profile = (tmp_path / "model/README.md").read_text(), record["profiles"][-1]
    assert f"| a\\|b | {STEPS} | 100 |" in card
    assert f"| {profile['k']:.4f} (" in card
    shown, whole = map(yaml.safe_load, (card.split("````")[1].removeprefix("yaml"), (copy / "recipe.yaml").read_text()))
    file_names = {"domains": [], "data": ["```train.jsonl"], "suites": ["few.jsonl"]}
    assert shown == {key: value for key, value in whole.items() if not key.startswith("synth_")} | file_names
    assert "unfinished" not in card
    assert "base_model" not in yaml.safe_load(card.split("---\n")[1])
    assert {file.name for file in (tmp_path / "model").iterdir()}.isdisjoint({"optimizer.pt", "model.safetensors"})
    assert load_model(tmp_path / "model").network.peft_config


def test_card_shows_the_overlap_with_training_data(copy, tmp_path):
    rows = [{"id": index, "load": index, "success": index < 6, "trained_on": index < 3} for index in range(13)]
    write_rows(copy / f"evals/step-{STEPS}/few/outcomes.jsonl", rows)
    assert export(copy, tmp_path / "model", adapter=True)["profiles"][-1]["trained_on"] == 3
    assert re.search(r"3 of .*13 tasks .*training data", (tmp_path / "model/README.md").read_text())


def test_card_omits_the_figures_of_other_weights(copy, tmp_path):
    rows = [{"id": index, "load": index, "success": True, "model_hash": hash_model(last(copy))} for index in range(5)]
    write_rows(copy / f"evals/step-{STEPS}/few/outcomes.jsonl", rows)
    assert export(copy, tmp_path / "evaluated", adapter=True)["profiles"][-1]["step"] == STEPS
    shutil.copy(copy / "checkpoints/checkpoint-1/adapter_model.safetensors", last(copy))
    assert export(copy, tmp_path / "replaced", adapter=True)["profiles"] == []
    assert "No evaluation of this checkpoint" in (tmp_path / "replaced/README.md").read_text()


def test_rounding_in_bfloat16_is_measured(trained, tmp_path):
    rounding = export(trained, tmp_path / "half", step=1, dtype="bfloat16")["rounding"]
    export(trained, tmp_path / "full", step=1)
    base, half, full = (
        load_file(at / "model.safetensors") for at in (tiny_model_folder(), tmp_path / "half", tmp_path / "full")
    )
    names = [name for name in base if "proj" in name]
    change = torch.cat([(full[name] - base[name]).flatten() for name in names])
    stored = torch.cat([(half[name].float() - base[name].bfloat16().float()).flatten() for name in names])
    assert rounding == pytest.approx(((stored - change).norm() / change.norm()).item(), rel=1e-2)


def test_an_incomplete_checkpoint_is_never_taken(copy, cli, tmp_path):
    (last(copy) / "complete").unlink()
    assert "no complete checkpoint" in cli("export", last(copy), "--out", tmp_path / "model", fails=True)
    assert export(copy, tmp_path / "model")["step"] == 1


@pytest.mark.parametrize("selection", [{}, {"step": 1}], ids=["last", "named step"])
def test_card_of_an_unfinished_run_says_so(selection, copy, tmp_path):
    shutil.rmtree(last(copy))
    assert export(copy, tmp_path / "model", adapter=True, **selection)["run_finished"] is False
    assert f"**The run was unfinished** when step 1 of {STEPS}" in (tmp_path / "model/README.md").read_text()


@pytest.mark.parametrize("is_adapter", [False, True])
def test_no_exported_file_holds_an_absolute_path(is_adapter, copy, tmp_path, tmp_path_factory):
    base = shutil.copytree(tiny_model_folder(), tmp_path / "private models/base")
    schedule = shlex.join(["root", f"key={tmp_path}/private keys/key.py:rank"])
    recipe = {"model": str(base), "schedule": schedule, "baseline": str(tmp_path / "private/checkpoint-3")}
    edit(copy / "manifest.json", lambda old: old | {"recipe": old["recipe"] | recipe})
    hashes = {f"schedule file {tmp_path}/private keys/key.py": "0"}
    edit(copy / "manifest.json", lambda old: old | {"hashes": old["hashes"] | hashes})
    export(copy, tmp_path / "model", adapter=is_adapter, base=str(base))
    for file in (tmp_path / "model").iterdir():
        assert bytes(tmp_path_factory.getbasetemp()) not in file.read_bytes(), file.name
    record = json.loads((tmp_path / "model/export.json").read_text())
    assert (record["base_model"], record["recipe"]["schedule"]) == ("./base", "root key=key.py:rank")


@pytest.mark.parametrize(
    "change",
    [
        lambda _: {},
        lambda _: [],
        lambda old: old | {"recipe": None},
        lambda old: old | {"hashes": []},
        lambda old: old | {"dtype": "int4"},
        lambda old: old | {"recipe": old["recipe"] | {"data": 3}},
    ],
    ids=["empty", "list", "recipe", "hashes", "dtype", "data"],
)
def test_stale_manifest_is_refused_by_name(change, copy, cli, tmp_path):
    edit(copy / "manifest.json", change)
    assert str(copy / "manifest.json") in cli("export", copy, "--out", tmp_path / "model", fails=True)


def test_unknown_recipe_key_is_refused_only_by_best(copy, cli, tmp_path):
    edit(copy / "manifest.json", lambda old: old | {"recipe": old["recipe"] | {"removed_key": 1}})
    assert str(copy / "manifest.json") in cli("export", copy, "--best", "--out", tmp_path / "model", fails=True)
    assert export(copy, tmp_path / "model")["recipe"]["removed_key"] == 1


@pytest.mark.parametrize("is_adapter", [False, True])
def test_export_carries_the_fingerprints_of_its_training_data(is_adapter, trained, tmp_path):
    export(trained, tmp_path / "model", adapter=is_adapter)
    tasks = write_rows(tmp_path / "tasks.jsonl", [lookup("seen", "look up", x=1), lookup("new", "a team", x=7)])
    assert find_trained_tasks(load_suite(tasks), tmp_path / "model") == {"seen"}


def test_another_base_is_refused_and_leaves_nothing(copy, cli, tmp_path):
    base = AutoModelForCausalLM.from_pretrained(tiny_model_folder())
    base.lm_head.weight.data += 1
    base.save_pretrained(tmp_path / "changed")
    edit(last(copy) / "adapter_config.json", lambda old: old | {"base_model_name_or_path": str(tmp_path / "changed")})
    record_base_model(last(copy), hash_weights(tiny_model_folder()))
    assert "trained on other weights" in cli("export", copy, "--out", tmp_path / "out/model", fails=True)
    (last(copy) / "base_model.json").unlink()  # format version 1 has only the manifest's hash
    for options in ([], ["--adapter"]):
        assert "no longer has the weights" in cli("export", copy, "--out", tmp_path / "out/model", *options, fails=True)
    assert list((tmp_path / "out").iterdir()) == []
    cli("export", copy, "--base", tiny_model_folder(), "--out", tmp_path / "out/model")


def test_a_quantised_runs_card_says_that_the_figures_are_not_of_these_weights(copy, tmp_path):
    edit(copy / "manifest.json", lambda old: old | {"recipe": old["recipe"] | {"quantization": "4bit"}})
    export(copy, tmp_path / "model")
    assert "merged into the unquantised base" in (tmp_path / "model/README.md").read_text()


def test_the_best_is_chosen_on_validation_alone(copy, cli, tmp_path):
    first = copy / "checkpoints/checkpoint-1"
    first.rename(tmp_path / "swap"), last(copy).rename(first), (tmp_path / "swap").rename(last(copy))
    tasks = [lookup("new", "a team", x=1), lookup("trained on", "look up", x=1), lookup("tested on", "an alert", x=1)]
    record = export(copy, tmp_path / "model", best=True, validation=str(write_rows(tmp_path / "dev.jsonl", tasks)))
    assert (record["step"], record["validation"]["n"], record["validation"]["accuracy"]) == (1, 1, {1: 1, STEPS: 0})
    line = ["export", copy, "--out", tmp_path / "other", "--best"]
    assert "held out no validation" in cli(*line, fails=True)
    for suite in ("toolload-mini", record["recipe"]["suites"][0]):
        assert "is a test suite" in cli(*line, "--validation", suite, fails=True)
    assert "was trained on" in cli(*line, "--validation", copy / "data.jsonl", fails=True)


def test_transformers_serve_gives_the_verdicts_of_this_process(trained, tmp_path):
    for package in ("fastapi", "uvicorn"):
        pytest.importorskip(package, reason="the serving extra is not installed")
    export(trained, tmp_path / "model")
    suite, model = load_suite(trained.parent / "few.jsonl"), load_model(last(trained))
    local = evaluate(LocalPolicy(model, NEW_TOKENS, likelihood=False), suite)
    same = replace(suite, tasks=suite.tasks[:1])
    (half_a_call,) = model.chat.encode(['<call>find {"x":'])
    too_long = same.tasks[0].model_copy(deep=True)
    too_long.messages[0].content = "x " * 70_000
    with transformers_serve(tmp_path / "model") as endpoint, connect(endpoint) as client:
        served = evaluate(EndpointPolicy(client, NEW_TOKENS), suite)
        (cut_in_a_call,) = evaluate(EndpointPolicy(client, len(half_a_call)), same).outcomes
        (overflowing,) = evaluate(EndpointPolicy(client), replace(suite, tasks=[too_long])).outcomes
    assert [outcome.success for outcome in local.outcomes] == [True, False, False, False]
    assert [outcome.success for outcome in served.outcomes] == [True, False, False, False]
    assert list(map(said, served.rollouts)) == list(map(said, local.rollouts))
    assert (cut_in_a_call.failure, overflowing.failure) == ("parse_error", "context_overflow")
