"""Small records and models for tests."""

import json
from pathlib import Path
from random import Random

import pytest

from toolload.curriculum.trajectories.record import Trajectory

REAL_DATA = Path(__file__).parents[3] / "shared" / "data"
needs_real_data = pytest.mark.skipif(not REAL_DATA.exists(), reason="the real data is not beside this checkout")


def user(text):
    return {"role": "user", "content": text}


def reply(text):
    return {"role": "assistant", "content": text}


def call(tool, /, **arguments):
    return {
        "role": "assistant",
        "tool_calls": [{"type": "function", "function": {"name": tool, "arguments": arguments}}],
    }


def result(value):
    return {"role": "tool", "content": value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}


def tool(name, description="", **properties):
    parameters = {"type": "object", "properties": properties}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def trajectory(*messages, **fields):
    return Trajectory.model_validate({"id": "t", "messages": list(messages), **fields})


def pool(size, menus=4, no_call_share=0.0, seed=0):
    rng = Random(seed)
    rows = []
    for number in range(size):
        load = rng.uniform(1, 60)
        rows.append(
            trajectory(
                user("x"),
                reply("no") if rng.random() < no_call_share else call("f"),
                id=f"row-{number}",
                tools=[tool(f"menu{rng.randrange(menus)}")],
                load={"intrinsic": load, "extraneous": 0, "total": load},
            )
        )
    return rows


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_rows(path):
    return [json.loads(line) for line in path.read_text().split("\n") if line]


def random_network(architecture="llama", lora=False, dtype=None, **settings):
    """A tiny model whose adapter, if it has one, is far from its zero start, so that every gradient is live."""
    import torch
    from peft import LoraConfig, get_peft_model
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    sizes = {
        "vocab_size": 50,
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "initializer_range": 0.2,
        "pad_token_id": 0,
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    network = AutoModelForCausalLM.from_config(AutoConfig.for_model(architecture, **sizes | settings), dtype=dtype)
    if lora:
        network = get_peft_model(network, LoraConfig(r=4, target_modules="all-linear", init_lora_weights=False))
    return network.eval()


def plain_greedy(network, prompt, max_length, stop_ids):
    """The slow, obvious decoder: the whole sequence through the model for every token."""
    import torch

    tokens = list(prompt)
    while len(tokens) < max_length and (len(tokens) == len(prompt) or tokens[-1] not in stop_ids):
        with torch.no_grad():
            logits = network(input_ids=torch.tensor([tokens], device=network.device), logits_to_keep=1).logits
        tokens.append(int(logits[0, -1].argmax()))
    return tokens[len(prompt) :]


def plain_loss(network, tokens, trained):
    """The slow, obvious negative log-likelihood: one sequence, and every position through the output head."""
    import torch

    with torch.no_grad():
        logits = network(input_ids=torch.tensor([list(tokens)], dtype=torch.long, device=network.device)).logits[0]
    return -sum(float(logits[at - 1].log_softmax(-1)[tokens[at]]) for at in trained)


def read_plan(path):
    return [row["ids"] for row in read_rows(path)]
