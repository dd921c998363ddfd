"""Decoding within a memory budget, and after the device runs out of memory."""

import dataclasses

import pytest
import torch

from toolload.curriculum.errors import UserError
from toolload.eval.models.cache import SlotCache
from toolload.eval.models.decoding import TreeDecoder
from toolload.eval.rollouts.evaluation import evaluate
from toolload.eval.rollouts.local import LocalPolicy


@pytest.fixture
def suite(mini):
    return dataclasses.replace(mini, tasks=[task for task in mini.tasks if task.menu == mini.tasks[0].menu][:5])


def test_cache_budget_reserves_max_new_tokens_for_each_task(tiny, suite, monkeypatch):
    def take(cache, count, take=SlotCache.take):
        usage.append(cache.used + count)
        return take(cache, count)

    usage, max_new_tokens, task = [], 3000, suite.tasks[0]
    for layer in tiny.network.model.layers:  # the reply then loops to its limit, and is drafted quickly
        layer.self_attn.o_proj.weight.data.zero_()
    budget = len(tiny.chat.prompt(task.turns[0][:1], task.tools)) + 5 * max_new_tokens // 2
    monkeypatch.setattr(SlotCache, "take", take)
    monkeypatch.setattr("toolload.eval.rollouts.local.cacheable_tokens", lambda _: budget)
    outcomes = evaluate(LocalPolicy(tiny, max_new_tokens, likelihood=False), suite).outcomes
    assert {outcome.failure for outcome in outcomes} == {"token_limit"}
    assert max_new_tokens < max(usage) <= budget


@pytest.mark.parametrize("failing_steps", [{3}, {1, 2, 9}])
def test_decoding_retries_after_out_of_memory_with_the_same_results(tiny, suite, monkeypatch, warnings, failing_steps):
    def step(decoder, step=TreeDecoder.step):
        row_sizes.append(decoder.row_tokens)
        if len(row_sizes) in failing_steps:
            raise torch.OutOfMemoryError
        return step(decoder)

    expected, row_sizes = evaluate(LocalPolicy(tiny, 12), suite), []
    monkeypatch.setattr(TreeDecoder, "step", step)
    actual = evaluate(LocalPolicy(tiny, 12), suite)
    assert actual.rollouts == expected.rollouts
    assert [outcome.reference_nll for outcome in actual.outcomes] == pytest.approx(
        [outcome.reference_nll for outcome in expected.outcomes], rel=1e-4
    )
    assert row_sizes[-1] == row_sizes[0] >> len(failing_steps)
    assert sum("ran out of memory" in warning for warning in warnings) == len(failing_steps)


def test_task_that_never_fits_names_the_setting(tiny, suite, monkeypatch):
    def step(_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(TreeDecoder, "step", step)
    with pytest.raises(UserError, match="does not fit the GPU with max_new_tokens=12"):
        evaluate(LocalPolicy(tiny, 12), suite)
