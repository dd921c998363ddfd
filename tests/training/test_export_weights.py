"""An export, loaded by stock transformers, computes what its adapter computed."""

import json
import resource
import shutil
from datetime import datetime

import psutil
import pytest
import torch
from chats import tokenizer_for
from peft import LoraConfig, PeftModel, PromptTuningConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from toolload.curriculum.errors import UserError
from toolload.curriculum.outputs import DirectoryInUse
from toolload.eval.models.identity import hash_weights, record_base_model
from toolload.eval.models.loading import load_model
from toolload.eval.models.sources import weights_hash
from toolload.training.export import merging, weights
from toolload.training.export.export import export
from toolload.training.export.logits import compute_logits

ATTENTION = {"target_modules": ["q_proj", "v_proj"]}


def save_base(directory, dtype=torch.float32, model_type="llama", template="qwen2_5", **settings):
    tokenizer = tokenizer_for(template)
    sizes = {"hidden_size": 48, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": 12}
    config = AutoConfig.for_model(
        model_type,
        vocab_size=len(tokenizer),
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.1,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
        **sizes | settings,
    )
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config).to(dtype).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


def save_adapter(base, directory, scale=0.05, added_tokens=(), **lora):
    """Return the adapted model, in float32."""
    model, tokenizer = AutoModelForCausalLM.from_pretrained(base, dtype="float32"), AutoTokenizer.from_pretrained(base)
    if tokenizer.add_tokens(list(added_tokens), special_tokens=True):
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model = get_peft_model(model, LoraConfig(task_type="CAUSAL_LM", r=4, **ATTENTION | lora)).eval()
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += scale * torch.randn_like(parameter)
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return model


def save_bfloat16_run(tmp_path, scale, model_type="llama"):
    """Write the files that export reads of a run that trained in bfloat16, and return its adapted model."""
    base, checkpoint = (
        save_base(tmp_path / "base", torch.bfloat16, model_type),
        tmp_path / "run/checkpoints/checkpoint-1",
    )
    adapted_model = save_adapter(base, checkpoint, scale)
    (checkpoint / "complete").touch()
    hashes = {"model weights": weights_hash(AutoModelForCausalLM.from_pretrained(base))}
    (tmp_path / "run/manifest.json").write_text(json.dumps({"recipe": {}, "hashes": hashes, "dtype": "bfloat16"}))
    return adapted_model


@torch.no_grad()
def compute_all_logits(model):
    """The input holds every token of the vocabulary."""
    return model(input_ids=torch.arange(model.config.vocab_size)[None]).logits


def measure_relative_error(directory, adapted_model):
    expected = compute_all_logits(adapted_model)
    with adapted_model.disable_adapter():
        change = expected - compute_all_logits(adapted_model)
    actual = compute_all_logits(AutoModelForCausalLM.from_pretrained(directory, dtype="float32"))
    return ((actual - expected).norm() / change.norm()).item()


ADAPTERS = {
    "attention": ({}, True),
    "dora": ({"use_dora": True}, True),
    "lora on the head": ({"target_modules": ["q_proj", "lm_head"]}, False),
    "lora on the embedding": ({"target_modules": ["q_proj", "embed_tokens"]}, False),
    "lora on both": ({"target_modules": ["embed_tokens", "lm_head"]}, False),
    "saved embedding and head": ({"modules_to_save": ["embed_tokens", "lm_head"]}, False),
    "saved embedding": ({"modules_to_save": ["embed_tokens"]}, False),
    "saved tied embedding": ({"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True}, True),
    "saved norm": ({"modules_to_save": ["model.norm"]}, True),
    "trainable tokens": ({"trainable_token_indices": [5, 9]}, True),
    "trainable tokens of the head": ({"trainable_token_indices": {"lm_head": [5]}}, False),
    "added trainable token": (
        {"added_tokens": ["<|plan|>"], "trainable_token_indices": [len(tokenizer_for("qwen2_5"))]},
        True,
    ),
    "added tokens": ({"added_tokens": ["<|plan|>"], "modules_to_save": ["embed_tokens", "lm_head"]}, False),
}


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
@pytest.mark.parametrize("kind", ADAPTERS)
def test_merge_on_tied_embeddings_gives_the_adapters_logits(kind, tmp_path):
    lora, stays_tied = ADAPTERS[kind]
    adapted_model = save_adapter(save_base(tmp_path / "base", tie_word_embeddings=True), tmp_path / "adapter", **lora)
    record = export(tmp_path / "adapter", tmp_path / "merged")
    merged_model = AutoModelForCausalLM.from_pretrained(tmp_path / "merged")
    torch.testing.assert_close(compute_all_logits(merged_model), compute_all_logits(adapted_model), atol=1e-4, rtol=0)
    assert json.loads((tmp_path / "merged/config.json").read_text())["tie_word_embeddings"] == stays_tied
    assert record["logit_error"] < 1e-3


@pytest.mark.parametrize("model_type", ["llama", "gemma3_text"])
def test_small_adapter_of_a_bfloat16_run_is_merged_in_float32(model_type, tmp_path):
    adapted_model = save_bfloat16_run(tmp_path, 2e-4, model_type)
    with pytest.raises(UserError, match=r"in bfloat16 the logits are off by .*use --dtype float32"):
        export(tmp_path / "run", tmp_path / "merged", dtype="bfloat16")
    assert not (tmp_path / "merged").exists()
    record = export(tmp_path / "run", tmp_path / "merged")
    assert record["dtype"] == "float32"
    assert "--dtype float32" in record["serving"]
    assert measure_relative_error(tmp_path / "merged", adapted_model) < 0.01


def test_large_adapter_of_a_bfloat16_run_stays_bfloat16(tmp_path):
    adapted_model = save_bfloat16_run(tmp_path, 0.05)
    assert export(tmp_path / "run", tmp_path / "merged")["dtype"] == "bfloat16"
    assert {tensor.dtype for tensor in load_file(tmp_path / "merged/model.safetensors").values()} == {torch.bfloat16}
    assert measure_relative_error(tmp_path / "merged", adapted_model) < 0.05


def test_reported_logit_error_matches_an_independent_measurement(tmp_path):
    adapted_model = save_bfloat16_run(tmp_path, 1e-3)
    reported = export(tmp_path / "run", tmp_path / "merged", max_error=1)["logit_error"]
    assert reported > 0.05
    assert reported == pytest.approx(measure_relative_error(tmp_path / "merged", adapted_model), rel=0.35)


def test_layerwise_upcast_equals_a_float32_model_and_restores_the_weights(tmp_path):
    base, token_ids = save_base(tmp_path, torch.bfloat16), torch.arange(50)[None]
    model, float32_model = (AutoModelForCausalLM.from_pretrained(base, dtype=dtype) for dtype in ("auto", "float32"))
    first_layer, last_layer = model.model.layers
    dtypes = []
    last_layer.mlp.register_forward_hook(lambda *_: dtypes.append(first_layer.mlp.up_proj.weight.dtype))
    expected = float32_model(token_ids).logits
    torch.testing.assert_close(compute_logits(model, token_ids), expected - expected.mean(-1, keepdim=True))
    assert {parameter.dtype for parameter in model.parameters()} == set(dtypes) == {torch.bfloat16}


@pytest.mark.parametrize("lora", [{}, {"trainable_token_indices": {"lm_head": [5]}}], ids=["lora", "one token"])
def test_merge_that_loses_weights_is_refused(lora, tmp_path, monkeypatch):
    base = save_base(tmp_path / "base")
    save_adapter(base, tmp_path / "adapter", **lora)
    name = "lm_head.weight" if lora else "model.layers.0.self_attn.v_proj.weight"

    def merge_incompletely(adapted_model, dtype):
        model = merging.merge_adapter(adapted_model, dtype)
        model.get_parameter(name).data = load_file(base / "model.safetensors")[name]
        return model

    monkeypatch.setattr(weights, "merge_adapter", merge_incompletely)
    with pytest.raises(UserError, match="gives another model: in float32"):
        export(tmp_path / "adapter", tmp_path / "merged")


def test_adapter_that_changes_nothing_is_exported(tmp_path):
    save_adapter(save_base(tmp_path / "base"), tmp_path / "adapter", scale=0)
    assert export(tmp_path / "adapter", tmp_path / "merged")["logit_error"] == 0


def test_float32_merge_that_exceeds_free_memory_is_refused(tmp_path, monkeypatch):
    save_bfloat16_run(tmp_path, 2e-4)
    available_bytes = 1.5 * (tmp_path / "base/model.safetensors").stat().st_size - psutil.swap_memory().free
    monkeypatch.setattr(merging, "free_bytes", lambda _: available_bytes)
    with pytest.raises(UserError, match=r"float32 needs .* --adapter"):
        export(tmp_path / "run", tmp_path / "merged")


@pytest.fixture
def adapter(tmp_path):
    save_adapter(save_base(tmp_path / "base"), tmp_path / "adapter")
    return tmp_path / "adapter"


@pytest.mark.parametrize("options", [[], ["--adapter"]])
def test_truncated_or_non_finite_adapter_is_refused(options, adapter, cli, tmp_path):
    path = adapter / "adapter_model.safetensors"
    save_file({name: tensor * torch.nan for name, tensor in load_file(path).items()}, path)
    assert "NaN" in cli("export", adapter, "--out", tmp_path / "out", *options, fails=True)
    path.write_bytes(path.read_bytes()[:-100])
    assert f"{path}: the file is truncated" in cli("export", adapter, "--out", tmp_path / "out", *options, fails=True)
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["adapter", "base"]


def test_adapter_of_a_quantized_base_merges_into_the_unquantized_one(adapter, tmp_path):
    unquantized = shutil.copytree(tmp_path / "base", tmp_path / "unquantized")
    config_path = tmp_path / "base/config.json"
    config = json.loads(config_path.read_text()) | {"quantization_config": {"quant_method": "gptq", "bits": 4}}
    config_path.write_text(json.dumps(config))
    (tmp_path / "base/model.safetensors").write_bytes(b"quantized weights")
    record_base_model(adapter, hash_weights(tmp_path / "base"))
    with pytest.raises(UserError, match="is stored quantised"):
        export(adapter, tmp_path / "merged")
    assert export(adapter, tmp_path / "merged", base=str(unquantized))["logit_error"] < 1e-3
    assert export(adapter, tmp_path / "copy", adapter=True)["logit_error"] is None


def test_prompt_tuning_is_exported_only_as_an_adapter(tmp_path):
    model = AutoModelForCausalLM.from_pretrained(save_base(tmp_path / "base"))
    get_peft_model(model, PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)).save_pretrained(
        tmp_path / "a"
    )
    with pytest.raises(UserError, match="cannot be merged"):
        export(tmp_path / "a", tmp_path / "out")
    assert "vLLM cannot load" in export(tmp_path / "a", tmp_path / "out", adapter=True)["serving"]


def test_exported_adapter_loads_by_relative_path_and_detects_a_changed_base(adapter, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export(adapter, "tuned", adapter=True)
    assert json.loads((tmp_path / "tuned/adapter_config.json").read_text())["base_model_name_or_path"] == "./base"
    expected = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained("base"), adapter)
    torch.testing.assert_close(compute_all_logits(load_model("tuned").network), compute_all_logits(expected))
    tensors = load_file("base/model.safetensors")
    tensors = {name: tensor.clone() for name, tensor in tensors.items()}
    tensors["lm_head.weight"][-1, -1] += 1
    save_file(tensors, "base/model.safetensors")
    for options in ([], ["--adapter"]):
        assert "trained on other weights" in cli("export", "tuned", "--out", "again", *options, fails=True)


@pytest.mark.parametrize("is_adapter", [False, True])
def test_exported_template_prints_the_current_date(is_adapter, tmp_path):
    save_adapter(save_base(tmp_path / "base", template="llama3_2"), tmp_path / "adapter")
    load_model(tmp_path / "adapter").chat.tokenizer.save_pretrained(tmp_path / "adapter")  # pinned, as a run saves it
    export(tmp_path / "adapter", tmp_path / "out", adapter=is_adapter)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "out")
    prompt = tokenizer.apply_chat_template([{"role": "user", "content": "Hi"}], tokenize=False)
    assert f"{datetime.now():%b %Y}" in prompt


@pytest.mark.parametrize(
    ("options", "max_bytes"), [([], 100_000), (["--adapter"], 20_000)], ids=["weights", "tokenizer"]
)
def test_write_error_gives_a_message_and_leaves_no_file(options, max_bytes, adapter, cli, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, limits[1]))
    try:
        message = cli("export", adapter, "--out", tmp_path / "out", *options, fails=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"{tmp_path / 'out'} could not be written" in message
    assert "File too large" in message
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["adapter", "base"]


def test_output_that_overlaps_an_input_or_holds_hidden_files_is_refused(adapter, cli, tmp_path):
    (tmp_path / "clone/.git").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "base")
    causes = {"clone": "holds .git", "link/merged": "inside the input", "adapter": "the input", "x.gguf": "directory"}
    for name, cause in causes.items():
        assert cause in cli("export", adapter, "--out", tmp_path / name, fails=True)
    assert [entry.name for entry in (tmp_path / "clone").iterdir()] == [".git"]


def test_output_that_another_export_holds_is_refused(adapter, tmp_path):
    fcntl = pytest.importorskip("fcntl")
    (tmp_path / "out").mkdir()
    with (tmp_path / "out/.lock").open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        with pytest.raises(DirectoryInUse):
            export(adapter, tmp_path / "out")
