"""The batched, drafted policy against one task at a time, on a model that gets some tasks right."""

import dataclasses

import pytest
import torch
from builders import plain_loss

from toolload.curriculum.chat.examples import tokenize
from toolload.curriculum.trajectories.files import write_trajectories
from toolload.curriculum.trajectories.record import Message
from toolload.eval.models.cache import SlotCache
from toolload.eval.models.loading import load_model
from toolload.eval.profiles.outcomes import read_outcomes
from toolload.eval.rollouts.evaluation import Evaluation, evaluate
from toolload.eval.rollouts.local import LocalPolicy
from toolload.eval.rollouts.replay import ReplayPolicy
from toolload.eval.rollouts.suite import Limits, Suite
from toolload.training.sft.gradients import packed_backward


@pytest.fixture(scope="module")
def suite(mini):
    return Suite("part", mini.tasks[:24], Limits(steps=4))


@pytest.fixture(scope="module")
def half_taught(suite):
    """Has some tasks by heart, gives up on two, and makes a mess of the others."""
    model = load_model("tiny-random")
    giving_up = Message(role="assistant", content="No.")
    cut_short = [task.model_copy(update={"messages": [task.messages[0], giving_up]}) for task in suite.tasks[20:22]]
    sequences = [sequence for task in suite.tasks[1:18:3] + cut_short for sequence in tokenize(task, model.chat)]
    optimizer = torch.optim.Adam(model.network.parameters(), lr=5e-3)
    for _ in range(120):
        packed_backward(model.network, sequences, 4096)
        optimizer.step()
        optimizer.zero_grad()
    return model


def verdicts(evaluation):
    """Everything but tokens, which a recording lacks, and the likelihood, which is the same only up to rounding."""
    unmeasured = {"reference_nll": None, "reference_tokens": None, "usage": None}
    return Evaluation([outcome.model_copy(update=unmeasured) for outcome in evaluation.outcomes], evaluation.rollouts)


def test_rollouts_equal_those_of_generate_and_replay_to_the_same_outcomes(half_taught, suite):
    fast = evaluate(LocalPolicy(half_taught, 48), suite)
    half_taught.network.generation_config.repetition_penalty = 2.0  # must not reach greedy decoding
    slow = evaluate(LocalPolicy(dataclasses.replace(half_taught, shares_prefixes=False), 48), suite)
    assert verdicts(fast) == verdicts(slow)
    losses = [[outcome.reference_nll for outcome in played.outcomes] for played in (fast, slow)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)
    assert sum(outcome.success for outcome in fast.outcomes) >= 4
    assert len({outcome.failure for outcome in fast.outcomes}) >= 3
    assert evaluate(ReplayPolicy(fast.rollouts), suite) == verdicts(fast)
    for outcome, rollout in zip(fast.outcomes, fast.rollouts, strict=True):
        replies = [at for at, message in enumerate(rollout.messages) if message.role == "assistant"]
        prompts = [half_taught.chat.prompt(rollout.messages[:at], rollout.tools) for at in replies]
        assert outcome.usage.prompt_tokens == sum(map(len, prompts))


FORGETFUL = "{%- set messages = messages[:1] + messages[1:][(-2 if add_generation_prompt else -3) :] %}"
"""Makes a template rewrite the past: it shows only the first message and the latest."""


@pytest.mark.parametrize(
    ("max_new_tokens", "rewriting"), [(48, ""), (5, ""), (48, FORGETFUL)], ids=["drafted", "cut", "rewritten"]
)
def test_the_likelihood_is_that_of_each_reference_call_after_the_reference_before_it(
    half_taught, suite, max_new_tokens, rewriting, monkeypatch
):
    chat = half_taught.chat
    monkeypatch.setattr(chat.tokenizer, "chat_template", rewriting + chat.tokenizer.chat_template)
    suite = dataclasses.replace(suite, tasks=suite.tasks[:12])
    assert any(len(tokenize(task, chat)) > 1 for task in suite.tasks) == bool(rewriting)
    outcomes = evaluate(LocalPolicy(half_taught, max_new_tokens), suite).outcomes
    for task, outcome in zip(suite.tasks, outcomes, strict=True):
        calling = [at for at, message in enumerate(task.messages) if message.calls]
        pairs = [chat.exchange(task.messages[:at], task.messages[at], task.tools) for at in calling]
        losses = [plain_loss(half_taught.network, a + b, range(len(a), len(a + b))) for a, b in pairs]
        assert outcome.reference_nll == pytest.approx(sum(losses), rel=1e-3)
        assert outcome.reference_tokens == sum(len(reply) for _, reply in pairs)


def test_the_likelihood_is_free_where_the_model_follows_the_reference_and_can_be_turned_off(half_taught, suite):
    rows = []
    learnt = dataclasses.replace(suite, tasks=suite.tasks[1:18:3])
    played = evaluate(LocalPolicy(half_taught, 48), learnt)
    followed = [
        task
        for task, rollout in zip(learnt.tasks, played.rollouts, strict=True)
        if half_taught.chat.render(task.messages, task.tools) == half_taught.chat.render(rollout.messages, task.tools)
    ]
    assert len(followed) >= 3
    learnt = dataclasses.replace(suite, tasks=followed)
    with half_taught.network.model.embed_tokens.register_forward_hook(lambda _, ids, __: rows.append(ids[0].numel())):
        without = evaluate(LocalPolicy(half_taught, 48, likelihood=False), learnt)
        tokens_without = sum(rows)
        measured = evaluate(LocalPolicy(half_taught, 48), learnt)
    assert sum(rows) == 2 * tokens_without
    assert verdicts(measured) == verdicts(without)
    assert all(outcome.reference_nll > 0 for outcome in measured.outcomes)


@pytest.mark.parametrize("context", [50, 330])
def test_running_out_of_context_is_a_failure_of_its_own_kind(tiny, suite, context):
    tiny.network.config.max_position_embeddings = context
    played = evaluate(LocalPolicy(tiny), suite)
    assert {outcome.failure for outcome in played.outcomes} == {"context_overflow"}
    assert evaluate(ReplayPolicy(played.rollouts), suite).outcomes == verdicts(played).outcomes
    for task, outcome in zip(suite.tasks, played.outcomes, strict=True):
        last = max(at for at, message in enumerate(task.messages) if message.calls)
        length = sum(map(len, tiny.chat.exchange(task.messages[:last], task.messages[last], task.tools)))
        assert (outcome.reference_nll is None) == (outcome.reference_tokens is None) == (length > context)


@pytest.mark.parametrize("flags", [[], ["--no-likelihood"]])
def test_eval_measures_the_likelihood_unless_told_not_to(cli, suite, tmp_path, flags):
    write_trajectories(tmp_path / "few.jsonl", suite.tasks[:3])
    cli(
        "eval",
        "tiny-random",
        "--suite",
        tmp_path / "few.jsonl",
        "--max-new-tokens",
        2,
        "--out",
        tmp_path / "out",
        *flags,
    )
    assert [outcome.reference_nll is None for outcome in read_outcomes(tmp_path / "out")] == [bool(flags)] * 3


def test_long_tasks_wait_for_room_in_the_cache(tiny, suite, monkeypatch):
    def take(cache, count, plain=SlotCache.take):
        used.append(cache.used + count)
        return plain(cache, count)

    used, tasks = [], [task.model_copy(deep=True) for task in suite.tasks[:6]]
    for number, task in enumerate(tasks):
        task.turns[0][0].content = f"{number}" + " order" * 3000
    length = len(tiny.chat.prompt(tasks[0].turns[0][:1], tasks[0].tools))
    monkeypatch.setattr(SlotCache, "take", take)
    monkeypatch.setattr("toolload.eval.rollouts.local.cacheable_tokens", lambda _: 3 * length)
    evaluate(LocalPolicy(tiny, 6, likelihood=False), dataclasses.replace(suite, tasks=tasks))
    assert length < max(used) <= 3 * length
