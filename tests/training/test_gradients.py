"""Packed loss and gradients against separate sequences through the model's own attention and loss."""

from random import Random

import numpy as np
import pytest
import torch
from builders import random_network
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from transformers import AutoModelForCausalLM

from toolload.curriculum.chat.examples import TokenSequence
from toolload.eval.models.layers import for_inference, streamline
from toolload.eval.models.loading import load_model
from toolload.eval.models.precision import Weights
from toolload.eval.models.sharing import enable_sharing
from toolload.training.sft.budget import recompute_activations
from toolload.training.sft.gradients import packed_backward, unshared_backward
from toolload.training.sft.packing import pack

DEVICES = ["cpu", *([pytest.param("cuda", marks=pytest.mark.gpu)] if torch.cuda.is_available() else [])]


def step_sequences(seed):
    """Two menus and a loner, with duplicates, prefixes of each other and branch points inside trained spans."""
    rng = Random(seed)

    def noise(least, most):
        return [rng.randrange(3, 50) for _ in range(rng.randint(least, most))]

    menus = [noise(70, 90), noise(70, 90), noise(1, 3)]
    rows = [(menu + noise(2, 30), len(menu)) for menu in menus[:2] * 2 + menus]
    # A long conversation that its template rewrites, so that a trunk lies behind a trunk and has trained tokens.
    long = menus[0] + noise(150, 160)
    rows += [(long[:end] + noise(2, 9), len(menus[0])) for end in (160, 170, 230, 235)]
    for _ in range(6):
        tokens, opening = rng.choice(rows)
        rows.append((tokens[: rng.randint(opening + 2, len(tokens))] + noise(0, rng.choice([0, 15])), opening))
    return [
        TokenSequence(
            np.array(tokens, np.int32),
            np.array(
                [at for at in range(opening, len(tokens)) if rng.random() < 0.6 or at == len(tokens) - 1], np.int32
            ),
        )
        for tokens, opening in rows
    ]


def gradient(network):
    return torch.cat([weight.grad.flatten() for weight in network.parameters() if weight.requires_grad]).float()


def separately(network, sequences):
    total, trained = 0.0, sum(len(sequence.trained) for sequence in sequences)
    for tokens, positions in sequences:
        inputs = torch.tensor(tokens, dtype=torch.long, device=network.device)
        labels = torch.full_like(inputs, -100)
        labels[positions.tolist()] = inputs[positions.tolist()]
        loss = network(input_ids=inputs[None], labels=labels[None]).loss * len(positions) / trained
        loss.backward()
        total += loss.item()
    return total, gradient(network)


def check(result, network, expected, tolerance=1e-4):
    loss, expected_gradient = expected
    assert result.loss.item() == pytest.approx(loss, rel=tolerance)
    assert (gradient(network) - expected_gradient).norm() < tolerance * expected_gradient.norm()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("recompute", [False, True])
@pytest.mark.parametrize("row_tokens", [1, 100, 10000])
@pytest.mark.parametrize(("architecture", "seed"), [("llama", 0), ("qwen3", 2), ("qwen2", 3), ("granite", 4)])
def test_packed_equals_separate(architecture, seed, row_tokens, recompute, device):
    sequences = step_sequences(seed)
    expected = separately(random_network(architecture, lora=True).to(device), sequences)
    network = random_network(architecture, lora=True).to(device)
    assert enable_sharing(network.get_base_model())
    streamline(network)
    if recompute:
        recompute_activations(network)
    check(packed_backward(network.train(), sequences, row_tokens), network, expected)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("row_tokens", [100, 10000])
def test_bfloat16_stays_near_float32(row_tokens, device):
    sequences = step_sequences(0)
    expected = separately(random_network(lora=True).to(device), sequences)
    network = random_network(lora=True).to(device)
    for weight in network.parameters():
        weight.data = weight.data if weight.requires_grad else weight.data.bfloat16()
    assert enable_sharing(network.get_base_model())
    streamline(network)
    check(packed_backward(network.train(), sequences, row_tokens), network, expected, tolerance=0.06)


def test_the_unshared_path_is_right_for_a_sliding_window():
    sequences = step_sequences(0)
    expected = separately(random_network("mistral", lora=True, sliding_window=8), sequences)
    network = random_network("mistral", lora=True, sliding_window=8)
    check(unshared_backward(network, sequences), network, expected)


def walk(rows, before=()):
    """Each row, with the tokens of the slots that it can see."""
    for row in rows:
        assert row.depth == len(before)
        yield row, [*before, *row.tokens]
        yield from walk(row.behind, [*before, *row.tokens])


@pytest.mark.parametrize("seed", range(30))
def test_packing_predicts_every_trained_token_from_its_own_context(seed):
    sequences = step_sequences(seed)
    expected = sorted(tuple(tokens[: at + 1].tolist()) for tokens, trained in sequences for at in trained)
    longest = max(len(tokens) for tokens, _ in sequences)
    for row_tokens in (1, 60, 150, 10000):
        found = []
        for row, by_slot in walk(pack(sequences, row_tokens)):
            assert len(by_slot) <= longest + row_tokens
            paths = [path[:end] for new, path, _ in row.branches for end in range(len(path) - new + 1, len(path) + 1)]
            assert [len(path) - 1 for path in paths] == row.positions
            found += [
                (*(by_slot[s] for s in paths[at]), label) for at, label in zip(row.predictors, row.labels, strict=True)
            ]
        assert sorted(found) == expected


def test_each_distinct_token_is_computed_once():
    sequences = step_sequences(0)
    (row,) = pack(sequences, 10000)
    distinct = {tuple(tokens[:end].tolist()) for tokens, _ in sequences for end in range(1, len(tokens))}
    assert row.computed_tokens == len(distinct)


def test_trunks_nest_so_that_a_small_budget_recomputes_little():
    sequences = step_sequences(0)
    rows = pack(sequences, 60)
    assert any(later.behind and later.labels for row in rows for later in row.behind)
    assert sum(row.computed_tokens for row in rows) < 1.25 * pack(sequences, 10000)[0].computed_tokens


def test_qlora_gives_the_gradient_of_the_rounded_weights_after_an_evaluation_too():
    from bitsandbytes.functional import dequantize_4bit

    model, sequences = load_model("tiny-random", Weights(quantization="4bit")), step_sequences(0)
    plain, rounded = AutoModelForCausalLM.from_pretrained(model.network.name_or_path), 0
    for name, weight in model.network.named_parameters():
        if hasattr(weight, "quant_state"):
            plain.get_parameter(name).data, rounded = dequantize_4bit(weight.data, weight.quant_state), rounded + 1
    assert (rounded, model.shares_prefixes) == (14, True)
    config = {"r": 4, "target_modules": "all-linear", "init_lora_weights": False}
    network, plain = (get_peft_model(base, LoraConfig(**config)) for base in (model.network, plain))
    set_peft_model_state_dict(plain, get_peft_model_state_dict(network))
    streamline(network)
    with for_inference(network), torch.no_grad():
        network(torch.tensor([[5, 6, 7]]))
    check(packed_backward(network.train(), sequences, 100), network, separately(plain, sequences))


def test_a_row_may_hold_more_trained_tokens_than_one_softmax(monkeypatch):
    monkeypatch.setattr("toolload.training.sft.gradients.SOFTMAX_ROWS", 7)
    network, sequences = random_network(lora=True), step_sequences(1)
    assert enable_sharing(network.get_base_model())
    check(packed_backward(network, sequences, 10000), network, separately(random_network(lora=True), sequences))
