"""Snapshots of reordered runs save replays, and change no execution edge."""

from random import Random

import pytest

from toolload.curriculum.domains.environment import Environment
from toolload.curriculum.load import execution
from toolload.curriculum.load.meter import LoadMeter
from toolload.curriculum.synthesis.synth import synthesize
from toolload.curriculum.trajectories.record import Message


def build_task(domain, call_count):
    """Return a synthetic task with its calls drawn again, in a random order and with repeats."""
    (task,) = synthesize(1, loads="90-100", domains=[domain], workers=1)
    environment, messages = Environment(task), [Message(role="user", content="Do these.")]
    for call in Random(0).choices(task.calls, k=call_count):
        messages += [Message.calling(call), Message.answering(call, environment.call(call))]
    return task.model_copy(update={"messages": messages, "dependencies": None})


@pytest.mark.parametrize(("domain", "snapshot_interval"), [("shop", 1), ("TwitterAPI", 1), ("TwitterAPI", 8)])
def test_snapshots_give_the_same_edges_with_fewer_calls(monkeypatch, domain, snapshot_interval):
    task, executed_calls, run_call = build_task(domain, 50), [], Environment.call

    def count_call(environment, call):
        executed_calls.append(call)
        return run_call(environment, call)

    def score_task(replays_per_snapshot):
        monkeypatch.setattr(execution, "REPLAYS_PER_SNAPSHOT", replays_per_snapshot)
        executed_calls.clear()
        return LoadMeter.of(task).calls, len(executed_calls)

    monkeypatch.setattr(Environment, "call", count_call)
    expected, call_count_without_snapshots = score_task(execution.MAX_SIMULATED_CALLS)
    assert any(edge.kind == "execution" for node in expected for edge in node.edges.values())
    actual, call_count = score_task(snapshot_interval)
    assert actual == expected
    assert call_count < call_count_without_snapshots
