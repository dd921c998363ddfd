from builders import call, reply, result, tool, user, write_rows

from toolload.curriculum.trajectories.files import read_trajectories
from toolload.eval.rollouts.evaluation import evaluate
from toolload.eval.rollouts.replay import ReplayPolicy
from toolload.eval.suites.catalogue import load_suite


def build_row(number, key):
    messages = [user(f"Find item {number}."), call("find", key=key), result("ok"), reply("Found.")]
    return {"id": f"t{number}", "messages": messages, "tools": [tool("find", key={"type": "integer"})]}


def test_user_columns_do_not_label_outcomes_and_failed_rollouts_are_marked(tmp_path):
    rows = [build_row(n, n) | {"source": f"ticket-{n}", "wording": "formal", "load": 0.5} for n in range(2)]
    suite = load_suite(write_rows(tmp_path / "tasks.jsonl", rows))
    assert suite.tasks[1].model_extra == {"source": "ticket-1", "wording": "formal", "user_load": 0.5}
    recording = write_rows(tmp_path / "recording.jsonl", [build_row(0, 0), build_row(1, 99)])
    evaluation = evaluate(ReplayPolicy.from_file(recording), suite)
    assert [(outcome.source, outcome.wording) for outcome in evaluation.outcomes] == [("tasks", None)] * 2
    evaluation.save(tmp_path / "evaluation")
    assert [row.failed for row in read_trajectories(tmp_path / "evaluation" / "rollouts.jsonl")] == [False, True]
