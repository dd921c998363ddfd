import json

import pytest
from builders import call, reply, result, trajectory, user, write_rows

from toolload.curriculum.errors import UserError
from toolload.curriculum.trajectories.files import read_trajectories
from toolload.eval.rollouts.episode import Episode
from toolload.eval.rollouts.replay import ReplayPolicy
from toolload.eval.rollouts.suite import Limits

GOOD = [call("f", a=1), result("ok"), reply("Done.")]
BROKEN = {"name": "f", "arguments": '{"a": 1,'}


@pytest.mark.parametrize(
    "malformed",
    [
        [reply('<tool_call>{"name": "f", "arguments": {"a": </tool_call>')],
        [reply("<tool_call>f(a=1)</tool_call>"), user("<tool_response>Error</tool_response>")],
        [reply(f"<tool_call>{json.dumps(BROKEN)}</tool_call>"), result("Error")],
        [reply("[f(a=)]"), result("Error")],
        [{"role": "assistant", "tool_calls": [{"id": "1", "function": BROKEN}]}, result("Error")],
        [{"role": "assistant", "function_call": BROKEN}, {"role": "function", "content": "Error"}],
        [{"from": "function_call", "value": '{"name": '}, {"from": "observation", "value": "Error"}],
    ],
    ids=["cut", "hermes", "inner", "toolace", "openai", "old-openai", "sharegpt"],
)
def test_a_malformed_call_fails_its_own_task_only_and_is_still_no_training_data(tmp_path, malformed):
    retried = [reply('<tool_call>{"name": "f", "arguments": {"a": 1}}</tool_call>'), *GOOD[1:]]
    rows = [
        {"id": "bad", "messages": [user("go"), *malformed, *retried]},
        {"id": "good", "messages": [user("go"), *GOOD]},
    ]
    path = write_rows(tmp_path / "recorded.jsonl", rows)
    episodes = [Episode(trajectory(user("go"), *GOOD, id=id), Limits(steps=5)) for id in ("bad", "good")]
    played = ReplayPolicy.from_file(path).play(episodes)
    assert [(episode.success, episode.failure) for episode in played] == [(False, "parse_error"), (True, None)]
    with pytest.raises(UserError, match="line 1"):
        list(read_trajectories(path))
