"""Hub revisions, adapters with added tokens, and loading with no network."""

import json
import os
import shutil
import subprocess
import sys
from fnmatch import fnmatch

import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

from toolload.curriculum.errors import UserError
from toolload.eval.models import hub
from toolload.eval.models.identity import hash_model
from toolload.eval.models.loading import load_model
from toolload.eval.models.tiny import tiny_model_folder
from toolload.eval.models.weightless import load_weightless
from toolload.scripts.bench.traced_memory import long_step
from toolload.training.sft.settings import TrainingSettings
from toolload.training.sft.trainer import PlanTrainer

COMMIT = "3" * 40


@pytest.fixture
def snapshot(tmp_path, monkeypatch):
    """A stand-in for the Hub, with one repository whose only revision is a pull request."""
    directory = tmp_path / "models--org--tiny" / "snapshots" / COMMIT

    def download(repository, revision, allow_patterns):
        if repository != "org/tiny" or revision not in ("refs/pr/3", COMMIT):
            raise OSError(f"no revision {revision}")
        directory.mkdir(parents=True, exist_ok=True)
        for file in tiny_model_folder().iterdir():
            patterns = [allow_patterns] if isinstance(allow_patterns, str) else allow_patterns
            if any(fnmatch(file.name, pattern) for pattern in patterns):
                shutil.copy(file, directory)
        return str(directory)

    monkeypatch.setattr(hub, "snapshot_download", download)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    hub.download_revision.cache_clear()
    return directory


@pytest.mark.filterwarnings("error:.*vocabulary was not modified")
def test_revision_is_loaded_recorded_in_the_adapter_and_honoured_from_it(snapshot, tmp_path):
    model = load_model("org/tiny@refs/pr/3")
    assert model.commit == COMMIT
    PlanTrainer(model, {"a": long_step(30, menu=10)}, [["a"]], TrainingSettings(), tmp_path / "out", [1]).train()
    adapter = tmp_path / "out/checkpoint-1"
    config = json.loads((adapter / "adapter_config.json").read_text())
    assert (config["base_model_name_or_path"], config["revision"]) == ("org/tiny", COMMIT)
    assert load_model(adapter).commit == COMMIT
    assert hash_model(adapter) == hash_model(adapter, str(snapshot))
    assert load_model("tiny-random").commit is None
    assert load_model(snapshot).network.name_or_path == str(snapshot)


def test_dry_run_of_a_revision_downloads_no_weights_and_an_unknown_one_is_named(snapshot):
    assert load_weightless("org/tiny@refs/pr/3").context_length == 65536
    assert not list(snapshot.glob("*.safetensors"))
    with pytest.raises(UserError, match=r"org/tiny@v9 .*no revision v9"):
        load_model("org/tiny@v9")


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
@pytest.mark.parametrize(
    ("options", "saves_embeddings"),
    [
        ({"modules_to_save": ["embed_tokens", "lm_head"]}, False),
        ({"target_modules": ["embed_tokens", "lm_head"]}, True),
        ({"trainable_token_indices": [1024, 1025]}, True),
        ({}, True),
        ({"modules_to_save": ["embed_tokens"]}, False),
    ],
)
def test_adapter_with_added_tokens_gives_its_logits_or_is_refused(options, saves_embeddings, tmp_path):
    model = AutoModelForCausalLM.from_pretrained(tiny_model_folder())
    model.resize_token_embeddings(1026, mean_resizing=False)
    model = get_peft_model(model, LoraConfig(**{"target_modules": ["q_proj"], "init_lora_weights": False} | options))
    model.save_pretrained(tmp_path, save_embedding_layers=saves_embeddings)
    if options == {"modules_to_save": ["embed_tokens"]}:
        with pytest.raises(UserError, match="1026 tokens and its base model's 1024"):
            load_model(tmp_path)
        return
    tokens = torch.tensor([[5, 1025, 1024, 7]])
    torch.testing.assert_close(load_model(tmp_path).network(tokens).logits, model(tokens).logits, atol=1e-4, rtol=1e-4)


OFFLINE_JOB = """
import ctypes, sys
import kernels, transformers.modeling_utils

requests = []
def record(*arguments, **_):
    requests.append(arguments)
    raise OSError("offline")

# The hook refuses before anything is sent. bitsandbytes asks for its kernel only on a CPU with bfloat16.
sys.addaudithook(lambda event, arguments: event in ("socket.getaddrinfo", "socket.connect") and record(event))
kernels.get_kernel = transformers.modeling_utils.kernelize = record
load_library = ctypes.cdll.LoadLibrary
def load_with_bfloat16(name):
    library = load_library(name)
    library.has_avx512bf16_cpu = lambda: True
    return library
ctypes.cdll.LoadLibrary = load_with_bfloat16

from toolload.training.runs.pipeline import run
from toolload.training.runs.recipe import load_recipe
run(load_recipe("smoke", steps=1, synth_n=4, limit=2, checkpoints=1), sys.argv[1])
assert hasattr(sys.modules["bitsandbytes.backends.cpu.ops"], "gemm_4bit_forward_kernel")
assert not requests, requests
"""


def test_smoke_run_makes_no_request_and_asks_for_no_hub_kernel(tmp_path):
    pytest.importorskip("kernels")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_HUB_")}
    command = [sys.executable, "-c", OFFLINE_JOB, tmp_path / "run"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr[-2000:]
