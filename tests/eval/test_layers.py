import pytest
import torch
from builders import random_network
from peft import LoraConfig, get_peft_model

from toolload.eval.models import layers
from toolload.eval.models.fused import has_fused_norms
from toolload.eval.models.layers import for_inference, streamline

TOKENS = torch.arange(3, 23)[None]
ADAPTERS = [
    {"lora_alpha": 3},
    {"use_rslora": True, "lora_dropout": 0.5, "target_modules": ["q_proj", "lm_head"]},
    {"use_dora": True},
    {"modules_to_save": ["lm_head"], "target_modules": ["up_proj", "embed_tokens"]},
]


def adapted(architecture, **options):
    config = LoraConfig(**{"r": 4, "target_modules": "all-linear", "init_lora_weights": False} | options)
    return get_peft_model(random_network(architecture), config).eval()


@pytest.mark.parametrize("options", ADAPTERS)
def test_any_adapter_gives_the_same_logits_and_keeps_its_weights(options):
    network = adapted("qwen2", **options)
    with torch.no_grad():
        right, weights = network(TOKENS).logits, {name: w.clone() for name, w in network.state_dict().items()}
        with network.disable_adapter():
            base = network(TOKENS).logits
        streamline(network)
        lean = network(TOKENS).logits
        with for_inference(network):
            torch.testing.assert_close(network(TOKENS).logits, right, atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(lean, right, atol=1e-4, rtol=1e-4)
        assert torch.equal(network(TOKENS).logits, lean)
        with network.disable_adapter():
            torch.testing.assert_close(network(TOKENS).logits, base, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(network.state_dict(), weights, atol=0, rtol=0)


def test_no_copy_of_the_weights_outlives_an_evaluation_or_is_made_without_room(monkeypatch):
    network = adapted("llama")
    streamline(network)
    with for_inference(network):
        before = network(TOKENS).logits
    network.base_model.model.model.layers[0].mlp.up_proj.lora_B.default.weight.data *= 3
    assert not torch.allclose(network(TOKENS).logits, before, atol=1e-2)
    monkeypatch.setattr(layers, "free_bytes", lambda _: 0)
    monkeypatch.delattr(layers, "laid_out")
    with for_inference(network):
        assert network(TOKENS).logits.requires_grad


@pytest.mark.parametrize(("architecture", "usual"), [("llama", True), ("qwen3", True), ("phi3", False)])
def test_only_the_usual_gated_block_is_replaced(architecture, usual):
    network = random_network(architecture)
    streamline(network)
    assert ("forward" in vars(network.model.layers[0].mlp)) == usual


@pytest.mark.gpu
@pytest.mark.parametrize("architecture", ["qwen2", "qwen3", "granite"])
def test_fused_lora_and_norms_give_the_stock_loss_and_gradients(architecture, monkeypatch):
    monkeypatch.setattr(layers, "use_onednn", lambda _: None)
    monkeypatch.setattr(layers, "should_use_gpu_kernels", lambda _: True)
    results, tokens = [], TOKENS.to("cuda" if torch.cuda.is_available() else "cpu")
    for is_fused in (False, True):
        model = adapted(architecture, lora_alpha=3).to(tokens.device)
        for name, weight in model.named_parameters():
            if "norm" in name or "bias" in name:
                weight.data += torch.linspace(-0.5, 0.5, len(weight), device=tokens.device)
        if is_fused:
            streamline(model)
        assert has_fused_norms(model) == is_fused
        loss = model(tokens, labels=tokens).loss
        results.append([loss, *torch.autograd.grad(loss, [w for w in model.parameters() if w.requires_grad])])
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("architecture", ["gemma2", "olmo2"])
def test_norm_with_another_formula_is_not_fused(architecture, monkeypatch):
    monkeypatch.setattr(layers, "should_use_gpu_kernels", lambda _: True)
    streamline(model := random_network(architecture))
    assert not has_fused_norms(model)


def test_every_weight_has_its_gradient_through_onednn():
    gradients = []
    for lean in (False, True):
        network = random_network("qwen2")
        if lean:
            streamline(network)
        network(TOKENS, labels=TOKENS).loss.backward()
        gradients.append([weight.grad for weight in network.parameters()])
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)
