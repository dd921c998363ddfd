"""An evaluation is identified by the content of its model or recording, and not by a path or a timestamp."""

import hashlib
import json
import os
import shutil
import time
from pathlib import Path

import pytest
from builders import call, result, tool, user, write_rows
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from toolload.curriculum import hashing
from toolload.curriculum.errors import UserError
from toolload.eval import series
from toolload.eval.models.identity import hash_model, hash_weights, record_base_model
from toolload.eval.models.tiny import tiny_model_folder
from toolload.eval.profiles.outcomes import read_outcomes
from toolload.eval.standalone import Playing, evaluate_model, evaluate_recording
from toolload.eval.suites.catalogue import load_suite
from toolload.eval.suites.fingerprints import TrainingFingerprints, compute_fingerprints, write_fingerprints

RELEASE_0_1_0 = Path(__file__).parents[1] / "support/release_0_1_0"
PLAYING = Playing(max_new_tokens=2, likelihood=False)
TOOLS = [tool("weather", "Forecasts", city={"type": "string"})]
ROWS = [
    {"id": city, "messages": [user(request), call("weather", city=city), result("ok")], "tools": TOOLS}
    for city, request in (("Oslo", "Will it snow in Oslo?"), ("Lima", "Tell me today's temperature for Lima."))
]


@pytest.fixture
def suite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("series.write_report", "series.finish_report", "standalone.finish_report"):
        monkeypatch.setattr(f"toolload.eval.{name}", lambda *_: None)
    return load_suite(write_rows(Path("suite.jsonl"), ROWS))


@pytest.fixture
def base(tmp_path):
    return shutil.copytree(tiny_model_folder(), tmp_path / "base")


def save_adapter(base, directory):
    network = AutoModelForCausalLM.from_pretrained(base)
    get_peft_model(network, LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False)).save_pretrained(directory)
    return Path(directory)


def change_last_weight(path):
    """Keep the file's size and modification time."""
    status, tensors = path.stat(), {name: tensor.clone() for name, tensor in load_file(path).items()}
    tensors[max(tensors)].view(-1)[-1] += 1
    save_file(tensors, path, {"format": "pt"})
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_new_weights_at_the_same_path_do_not_replace_results(suite, base):
    first = evaluate_model(base, suite, "out", PLAYING).outcomes[0]
    assert first.settings == {"max_new_tokens": 2, "precision": "float32", "quantization": None}
    assert (first.model_hash, first.trained_on) == (hash_model("tiny-random"), None)
    moved = base.rename("moved")
    assert evaluate_model(moved, suite, "out", PLAYING).outcomes[0] == first
    change_last_weight(moved / "model.safetensors")
    with pytest.raises(UserError, match="model_hash differs"):
        evaluate_model(moved, suite, "out", PLAYING)
    assert read_outcomes("out")[0] == first


def test_new_recording_at_the_same_path_does_not_replace_results(suite):
    recording = write_rows(Path("recording.jsonl"), ROWS)
    expected = evaluate_recording(recording, suite, "out").outcomes
    assert evaluate_recording(recording.rename("moved.jsonl"), suite, "out").outcomes == expected
    with pytest.raises(UserError, match="model_hash differs"):
        evaluate_recording(write_rows(Path("moved.jsonl"), ROWS[:1]), suite, "out")
    assert read_outcomes("out") == expected


def test_adapter_whose_base_model_changed_is_refused(suite, base):
    adapter = save_adapter(base, "trained/checkpoint-1")
    evaluate_model(adapter, suite, "out", PLAYING)
    original_hash = hash_weights(base)
    change_last_weight(base / "model.safetensors")
    with pytest.raises(UserError, match="model_hash differs"):
        evaluate_model(adapter, suite, "out", PLAYING)
    record_base_model(adapter, original_hash)
    for evaluate, model in ((evaluate_model, adapter), (series.evaluate_checkpoints, "trained")):
        with pytest.raises(UserError, match="trained on other weights"):
            evaluate(model, suite, "new", PLAYING)
    evaluate_model(adapter, suite, "out", PLAYING._replace(base="tiny-random"))


def test_checkpoint_of_0_1_0_is_checked_against_its_manifest(suite, base):
    checkpoint = RELEASE_0_1_0 / "run/checkpoints/checkpoint-2"
    assert len(evaluate_model(checkpoint, suite, "out", PLAYING._replace(base=str(base))).outcomes) == 2
    tensors = {name: 2 * tensor for name, tensor in load_file(base / "model.safetensors").items()}
    save_file(tensors, base / "model.safetensors", {"format": "pt"})
    with pytest.raises(UserError, match="no longer has the weights"):
        evaluate_model(checkpoint, suite, "new", PLAYING._replace(base=str(base)))


@pytest.mark.usefixtures("without_files")
def test_evaluation_of_0_1_0_opens_and_is_not_replaced(suite, cli):
    out = shutil.copytree(RELEASE_0_1_0 / "evaluation", Path("out"))
    expected = (out / "outcomes.jsonl").read_bytes()
    assert "50.0%" in cli("report", out)
    assert [(one.id, one.success) for one in read_outcomes(out)] == [("Oslo", True), ("Lima", False)]
    with pytest.raises(UserError, match="checker_version differs"):
        evaluate_recording(write_rows(Path("recording.jsonl"), ROWS), suite, out)
    assert (out / "outcomes.jsonl").read_bytes() == expected


def test_recording_is_read_once_so_that_it_may_be_a_pipe(suite):
    read_end, write_end = os.pipe()
    os.write(write_end, Path("suite.jsonl").read_bytes())
    os.close(write_end)
    outcomes = evaluate_recording(f"/dev/fd/{read_end}", suite, "out").outcomes
    os.close(read_end)
    assert outcomes == evaluate_recording("suite.jsonl", suite, "other").outcomes


def test_series_accepts_touched_or_moved_checkpoints_and_refuses_changed_ones(suite, base, monkeypatch):
    save_adapter(base, "trained/checkpoint-1")
    expected = [one.outcomes for one in series.evaluate_checkpoints("trained", suite, "out", PLAYING)]
    assert [outcomes[0].model_hash for outcomes in expected] == [hash_model(base), hash_model("trained/checkpoint-1")]
    outcomes_path = Path("out/evals/step-1/suite/outcomes.jsonl")
    outcomes_path.write_text(outcomes_path.read_text().splitlines(keepends=True)[0])
    assert [one.outcomes for one in series.evaluate_checkpoints("trained", suite, "out", PLAYING)] == expected

    monkeypatch.delattr(series, "evaluate")
    moved = Path("trained").rename("moved")
    for path in [*base.iterdir(), *moved.rglob("*")]:
        os.utime(path, (1, 1))
    assert [one.outcomes for one in series.evaluate_checkpoints(moved, suite, "out", PLAYING)] == expected
    Path("other").mkdir()
    (moved / "checkpoint-1").rename("other/checkpoint-2")
    with pytest.raises(UserError, match="step 1 of another training"):
        series.evaluate_checkpoints("other", suite, "out", PLAYING)
    Path("other/checkpoint-2").rename(moved / "checkpoint-1")
    change_last_weight(moved / "checkpoint-1/adapter_model.safetensors")
    with pytest.raises(UserError, match="step 1 of another training"):
        series.evaluate_checkpoints(moved, suite, "out", PLAYING)


def test_outcomes_mark_the_tasks_that_the_base_model_was_trained_on(suite, base):
    write_fingerprints(base, TrainingFingerprints(records=compute_fingerprints(suite.tasks[:1])))
    outcomes = evaluate_model(save_adapter(base, "adapter"), suite, "out", PLAYING).outcomes
    # The adapter has no fingerprints, so it may have been trained on Lima.
    assert [(outcome.id, outcome.trained_on) for outcome in outcomes] == [("Oslo", True), ("Lima", None)]


def test_model_hash_covers_every_shard_the_template_and_the_adapter_scale(base, tmp_path):
    adapter = save_adapter(base, tmp_path / "adapter")
    AutoModelForCausalLM.from_pretrained(tiny_model_folder()).save_pretrained(base, max_shard_size="200KB")
    (base / "model.safetensors").unlink(missing_ok=True)
    hashes = [hash_model(adapter)]
    for shard in base.glob("model-*.safetensors"):
        change_last_weight(shard)
        hashes.append(hash_model(adapter))
    (base / "chat_template.jinja").write_text("{{ messages }}")
    hashes.append(hash_model(adapter))
    config_path = adapter / "adapter_config.json"
    config = json.loads(config_path.read_text())
    config_path.write_text(json.dumps(config | {"target_modules": config["target_modules"][::-1]}))
    assert hash_model(adapter) == hashes[-1]
    config_path.write_text(json.dumps(config | {"lora_alpha": 99}))
    hashes.append(hash_model(adapter))
    assert len(set(hashes)) == len(hashes) > 5


def test_hub_model_has_the_hash_of_its_local_copy(base, tmp_path, monkeypatch):
    repository, commit = tmp_path / "hub/models--owner--name", "a" * 40
    for name in ("blobs", "refs", f"snapshots/{commit}"):
        (repository / name).mkdir(parents=True)
    (repository / "refs/main").write_text(commit)
    for path in base.iterdir():
        blob_name = hashlib.sha256(path.read_bytes()).hexdigest()
        shutil.copy(path, repository / "blobs" / blob_name)
        (repository / "snapshots" / commit / path.name).symlink_to(f"../../blobs/{blob_name}")
    expected = hash_model(base)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(repository.parent))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.delattr(hashing, "_compute_sha256")
    assert hash_model("owner/name") == expected


def test_cached_file_hash_follows_the_content(tmp_path, monkeypatch):
    read_paths, compute_sha256 = [], hashing._compute_sha256
    monkeypatch.setattr(hashing, "_compute_sha256", lambda path: read_paths.append(path) or compute_sha256(path))
    monkeypatch.setattr(hashing, "MIN_CACHED_BYTES", 1)
    monkeypatch.setattr(hashing, "MIN_CACHED_AGE", 0.05)
    path = tmp_path / "weights"
    for content in (b"one", b"two"):
        path.write_bytes(content)
        os.utime(path, (1, 1))
        time.sleep(0.06)
        assert hashing.hash_file(path) == hashing.hash_file(path) == hashlib.sha256(content).hexdigest()
    assert len(read_paths) == 2
