"""The tree's kernels against attention over each token's own path, one token at a time."""

from itertools import pairwise
from random import Random

import pytest
import torch
from trees import random_branches, token_by_token

from toolload.eval.models import flash, tiled
from toolload.eval.models.attention import TreeAttention, flash_fault
from toolload.eval.models.tree import make_tree

CPU = torch.device("cpu")


def check(kernel, seed, value_size=8):
    branches = random_branches(Random(seed))
    torch.manual_seed(seed)
    tokens = sum(branch.length for branch in branches)
    queries, pairs = torch.randn(tokens, 6, 8, requires_grad=True), torch.randn(900, 2, 8 + value_size).requires_grad_()
    found = TreeAttention.apply(kernel, make_tree(branches, CPU), 0.9, queries, *pairs.split([100, 800]))
    right = token_by_token(branches, queries, pairs, 0.9)
    gradient = torch.randn_like(right)
    results = [(output, *torch.autograd.grad(output, (queries, pairs), gradient)) for output in (found, right)]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("onednn_scores", [0, 10**9])
@pytest.mark.parametrize("seed", range(6))
def test_the_tiled_kernel(monkeypatch, seed, onednn_scores):
    monkeypatch.setattr(tiled, "ONEDNN_SCORES", onednn_scores)
    monkeypatch.setitem(tiled.TILE_ROWS, "cpu", [21, 384][seed % 2])
    check(tiled, seed, value_size=[8, 8, 5][seed % 3])


@pytest.fixture
def flash_on_the_cpu():
    """The two operators, under their real schemas, as FlashAttention documents them. Gives a switch to break them."""
    fault = {"top_left": False}

    def blocks(query, key, value, query_starts, key_starts, most_queries, most_keys, causal, scale):
        assert query_starts.dtype == key_starts.dtype == torch.int32
        assert all(part.stride(-1) == 1 for part in (query, key, value))
        key, value = (part.repeat_interleave(query.shape[1] // key.shape[1], 1).float() for part in (key, value))
        for (a, b), (c, d) in zip(pairwise(query_starts.tolist()), pairwise(key_starts.tolist()), strict=True):
            assert 0 < b - a <= most_queries
            assert 0 < d - c <= most_keys
            scores = torch.einsum("qhd,khd->hqk", query[a:b].float(), key[c:d]) * scale
            if causal:
                future = torch.ones(b - a, d - c).triu(1 if fault["top_left"] else d - c - (b - a) + 1)
                scores = scores.masked_fill(future.bool(), -torch.inf)
            yield slice(a, b), slice(c, d), scores, key[c:d], value[c:d]

    def forward(query, key, value, *layout, scale):
        *layout, dropout, causal, debug_mask = layout
        assert (dropout, debug_mask) == (0, False)
        parts = list(blocks(query, key, value, *layout, causal, scale))
        output = torch.cat([torch.einsum("hqk,khd->qhd", scores.softmax(-1), v) for *_, scores, _, v in parts])
        return output.to(query.dtype), torch.cat([part[2].logsumexp(-1) for part in parts], 1), *torch.empty(3)

    def backward(gradient, query, key, value, output, log_totals, *layout, scale):
        *layout, dropout, causal, _, _ = layout
        assert not dropout
        assert log_totals.is_contiguous()
        to_query, to_key, to_value = (torch.zeros(len(part), *query.shape[1:]) for part in (query, key, value))
        for rows, slots, scores, k, v in blocks(query, key, value, *layout, causal, scale):
            weights, incoming = (scores - log_totals[:, rows, None]).exp(), gradient[rows].float()
            mean = (incoming * output[rows]).sum(-1).T[..., None]
            to_scores = weights * (torch.einsum("qhd,khd->hqk", incoming, v) - mean) * scale
            to_query[rows] = torch.einsum("hqk,khd->qhd", to_scores, k)
            to_key[slots] = torch.einsum("hqk,qhd->khd", to_scores, query[rows].float())
            to_value[slots] = torch.einsum("hqk,qhd->khd", weights, incoming)
        grouped = (part.unflatten(1, (key.shape[1], -1)).sum(2) for part in (to_key, to_value))
        return tuple(part.to(query.dtype) for part in (to_query, *grouped))

    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("_flash_attention_forward", forward, "CPU")
        library.impl("_flash_attention_backward", backward, "CPU")
        yield fault


@pytest.mark.parametrize("seed", range(3))
def test_flash_attention_is_called_as_it_is_documented(flash_on_the_cpu, seed):
    check(flash, seed)


def test_the_trial_passes_a_right_kernel_and_catches_a_wrong_one(flash_on_the_cpu):
    assert flash_fault(CPU, 16) is None
    flash_on_the_cpu["top_left"] = True
    assert flash_fault(CPU, 16) == "its results differ"


def test_the_trial_catches_a_missing_kernel():
    assert "_flash_attention_forward" in flash_fault(CPU, 16)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_flash_attention_on_the_gpu():
    assert flash_fault(torch.device("cuda", 0), 128) is None
