"""Losses over shared prefixes against one plain forward pass for each sequence."""

from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
from builders import plain_loss, random_network

from toolload.curriculum.chat.examples import TokenSequence
from toolload.curriculum.errors import UserError
from toolload.eval.models.cache import SlotCache
from toolload.eval.models.likelihood import Cached, sequence_losses, shared_losses
from toolload.eval.models.sharing import enable_sharing


def sequence(tokens, trained):
    return TokenSequence(np.array(tokens, np.int32), np.array(trained, np.int32))


def tangled_examples(seed):
    """Shared menus, duplicates, prefixes of each other, branch points inside trained spans, and untrained endings."""
    rng = Random(seed)
    rows = [[rng.randrange(3, 50) for _ in range(length)] for length in (60, 60, 4)]
    for _ in range(15):
        row = rng.choice(rows)
        rows.append(row[: rng.choice([None, rng.randint(2, len(row))])] + rng.choices(range(50), k=rng.choice([0, 9])))
    sequences = [
        sequence(row, [at for at in range(rng.randrange(1, len(row)), len(row)) if rng.random() < 0.6]) for row in rows
    ]
    return [[], [sequence([4, 5], [1])], *(sequences[at : at + 2] for at in range(0, len(sequences), 2))]


def local_model(network, row_tokens=2048, context_length=1000):
    shares = enable_sharing(network)
    return SimpleNamespace(
        network=network, shares_prefixes=shares, row_tokens=row_tokens, context_length=context_length
    )


@pytest.mark.parametrize(
    ("architecture", "row_tokens"), [("llama", 2048), ("llama", 7), ("qwen3", 50), ("qwen2", 1), ("gemma2", 2048)]
)
def test_losses_equal_those_of_separate_forward_passes(architecture, row_tokens):
    examples = tangled_examples(row_tokens)
    plain = random_network(architecture)
    model = local_model(random_network(architecture, attention_dropout=0.5), row_tokens)
    assert model.shares_prefixes == (architecture != "gemma2")
    model.network.train()
    losses, counts = zip(*sequence_losses(model, examples), strict=True)
    assert losses == pytest.approx([sum(plain_loss(plain, *part) for part in parts) for parts in examples], rel=1e-4)
    assert list(counts) == [sum(len(part.trained) for part in parts) for parts in examples]
    assert model.network.training


def test_a_menu_is_run_once_and_memory_does_not_grow_with_the_examples():
    network, rng = random_network(), Random(0)
    assert enable_sharing(network)
    rows, used = [], []
    cache = SlotCache(network.device)
    network.model.embed_tokens.register_forward_hook(lambda _, ids, __: rows.append(ids[0].numel()))
    network.model.embed_tokens.register_forward_hook(lambda *_: used.append(cache.used))
    menu = rng.choices(range(50), k=100)
    jobs = [(sequence(menu + rng.choices(range(50), k=11), range(101, 111)), Cached()) for _ in range(60)]
    assert len(list(shared_losses(network, cache, 64, jobs))) == 60
    assert sum(rows) == 100 + 60 * 10
    assert max(rows) == 64
    assert max(used) <= 110 + 64
    assert cache.used == 0


def test_an_example_longer_than_the_context_is_refused():
    with pytest.raises(UserError, match="example 1 has 3 tokens"):
        sequence_losses(local_model(random_network(), context_length=2), [[], [sequence([4, 5, 6], [2])]])
