import pytest
import torch
from builders import reply, trajectory, user
from chats import tokenizer_for
from peft import get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM

from toolload.curriculum.chat.examples import tokenize
from toolload.eval.models.loading import load_model
from toolload.training.sft.checkpoints import blank_adapter, load_adapter_weights
from toolload.training.sft.settings import TrainingSettings
from toolload.training.sft.trainer import PlanTrainer, lora_config
from toolload.training.sft.untrained_tokens import select_trainable_tokens

RECORD = trajectory({"role": "system", "content": "a"}, user("go"), reply("ok"))
STEP_COUNT = 30


def save_base_model(directory, is_tied, has_untrained_rows):
    tokenizer = tokenizer_for("qwen2_5")
    tokenizer.add_tokens([f"<|unused_{index}|>" for index in range(20)], special_tokens=True)
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=len(tokenizer), initializer_range=0.1, tie_word_embeddings=is_tied, **sizes)
    config.eos_token_id = tokenizer.eos_token_id
    network = LlamaForCausalLM(config)
    if has_untrained_rows:
        token_ids, weight = list(tokenizer.added_tokens_decoder), network.lm_head.weight.data
        weight[token_ids] = 0.1 * weight[token_ids[0]] + 1e-5 * torch.randn(len(token_ids), 64)
    network.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


@torch.no_grad()
def compute_logits(model, tokens):
    return model.network.eval()(input_ids=torch.tensor([tokens.tolist()], device=model.network.device)).logits[0]


def test_a_model_with_distinct_output_rows_gets_plain_lora(tmp_path):
    assert select_trainable_tokens(load_model(save_base_model(tmp_path, False, False))) is None


@pytest.mark.parametrize("is_tied", [False, True])
def test_an_untrained_stop_token_is_learned_saved_and_reset(is_tied, tmp_path, caplog):
    model = load_model(save_base_model(tmp_path / "base", is_tied, True))
    (sequence,) = tokenize(RECORD, model.chat)
    base_logits = compute_logits(model, sequence.tokens)
    settings = TrainingSettings(learning_rate=0.01)
    PlanTrainer(model, {"r": [sequence]}, [["r"]] * STEP_COUNT, settings, tmp_path / "out", [STEP_COUNT]).train()
    assert "output rows for <|im_end|>" in caplog.text
    checkpoint = tmp_path / "out" / f"checkpoint-{STEP_COUNT}"
    trained_logits = compute_logits(load_model(checkpoint), sequence.tokens)
    # Among 26 identical rows, the probability cannot exceed 1/26.
    assert trained_logits[sequence.trained[-1] - 1].softmax(-1)[sequence.tokens[-1]] > 0.5
    blank_adapter(model.network)
    torch.testing.assert_close(compute_logits(model, sequence.tokens), base_logits)
    load_adapter_weights(model.network, checkpoint)
    torch.testing.assert_close(compute_logits(model, sequence.tokens), trained_logits)

    # An adapter with no token rows, as 0.1.0 trained them, is a valid baseline.
    adapter = get_peft_model(load_model(tmp_path / "base").network, lora_config(settings))
    for name, weight in adapter.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.1)
    adapter.save_pretrained(tmp_path / "adapter")
    load_adapter_weights(model.network, tmp_path / "adapter")
    expected_logits = compute_logits(load_model(tmp_path / "adapter"), sequence.tokens)
    torch.testing.assert_close(compute_logits(model, sequence.tokens), expected_logits)
