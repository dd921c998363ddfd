"""Value comparison, guessed values, turns that need no call, extra recorded turns and rollout rewards."""

import json

import pytest
from builders import call, reply, result, tool, trajectory, user
from policies import Scripted, calling, in_turn, part_of, text

from toolload.curriculum.domains.registry import BUILT_IN
from toolload.curriculum.trajectories.files import read_trajectories, without_failed
from toolload.curriculum.trajectories.record import Function, Message
from toolload.eval.rollouts.episode import Episode
from toolload.eval.rollouts.evaluation import evaluate
from toolload.eval.rollouts.replay import ReplayPolicy, passes
from toolload.eval.rollouts.suite import Limits
from toolload.eval.rollouts.validity import cast_integers, faults_of
from toolload.eval.rollouts.values import are_equal, contains_value


def build_task(domains, state, *messages, checks=None):
    tools = [schema for domain in domains for schema in BUILT_IN[domain].toolkit.schemas.values()]
    return trajectory(*messages, tools=tools, domains=domains, initial_state=state, checks=checks)


def get_failure(task, *replies):
    (episode,) = in_turn(*replies).play([Episode(task, Limits(20))])
    return episode.failure


def convert_integers_to_floats(task):
    converted = task.model_copy(deep=True)
    for function in converted.calls:
        function.arguments = json.loads(json.dumps(function.arguments), parse_int=float)
    return converted


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"a": [5, {"b": 2}], "c": None}, {"c": None, "a": [5.0, {"b": 2.0}]}, True),
        (0.1 + 0.2, 0.3, True),
        (2.9999999999999996, 3, True),
        (0.3000001, 0.3, False),
        (10**15 + 1, float(10**15), False),
        ([True], [1], False),
        ("5", 5, False),
        ([1, 2], [1], False),
        ({"a": None}, {}, False),
    ],
)
def test_value_equality(first, second, expected):
    assert are_equal(first, second) == are_equal(second, first) == expected


@pytest.mark.parametrize(
    ("data", "value", "expected"),
    [
        ({"text": "first\nsecond line"}, "second line", True),
        ({"text": "id\tR48"}, "R48", True),
        ({"R48": {}}, "R48", True),
        ({"sum": 0.6000000000000001}, 0.6, True),
        ({"id": 4711}, "4711", True),
        ("Ticket 4711 is open", 4711, True),
        ({"price": 5.25}, 5, False),
        ({"id": "R481"}, "R48", False),
        ({"open": True}, 1, False),
        (["a"], ["a", "b"], False),
    ],
)
def test_value_containment(data, value, expected):
    assert contains_value(data, value) == expected


def test_whole_floats_pass_for_integers_in_generated_tasks(mini):
    converted = [convert_integers_to_floats(task) for task in mini.tasks]
    assert sum(str(task.calls) != str(other.calls) for task, other in zip(mini.tasks, converted, strict=True)) >= 27
    assert [outcome.id for outcome in evaluate(ReplayPolicy(converted), mini).outcomes if not outcome.success] == []


def test_whole_floats_are_cast_unless_the_schema_declares_a_number():
    row_schema = {"type": "object", "properties": {"count": {"type": "integer"}, "price": {"type": "number"}}}
    parameters = tool("order", rows={"type": "array", "items": row_schema})["function"]["parameters"]
    function = Function(name="order", arguments={"rows": [{"count": 2.0, "price": 3.0}, {"count": 2.5}]})
    actual = json.dumps(cast_integers(function, parameters).arguments)
    assert actual == '{"rows": [{"count": 2, "price": 3.0}, {"count": 2.5}]}'


def test_only_bfcl_tasks_compare_results_as_text():
    messages = user("Add 2 and 3."), call("add", a=2, b=3)
    with_floats = calling("add", a=2.0, b=3.0)
    assert get_failure(build_task(["MathAPI"], {}, *messages), with_floats) == "missing_result"
    assert get_failure(build_task(["MathAPI"], {}, *messages, checks=[{"call": 0}]), with_floats) is None


def test_task_without_checks_on_another_domain_accepts_whole_floats(mini):
    task = next(task for task in mini.tasks if task.calls[-1].name == "scale_deployment")
    assert passes(convert_integers_to_floats(task), task.model_copy(update={"checks": None}))


def test_state_is_compared_without_the_rounding_of_a_sum():
    state = {"VehicleControlAPI": {"fuelLevel": 0.3}}
    refills = [call("fillFuelTank", fuelAmount=amount) for amount in (0.2, 0.1)]
    task = build_task(["VehicleControlAPI"], state, user("Add 0.2 and 0.1 gallons."), *refills, checks=[])
    reversed_refills = [calling("fillFuelTank", fuelAmount=amount) for amount in (0.1, 0.2)]
    assert get_failure(task, *reversed_refills) is None
    assert get_failure(task.model_copy(update={"checks": None}), *reversed_refills) == "wrong_state"
    assert get_failure(task, calling("fillFuelTank", fuelAmount=0.31)) == "wrong_state"


def test_reference_call_that_violates_its_schema_is_valid_with_whole_floats():
    task = trajectory(user("Go."), call("f", count=5, unlisted=1), tools=[tool("f", count={"type": "integer"})])
    assert faults_of(calling("f", count=5.0, unlisted=1), task) == []


def test_value_read_from_a_multiline_result_is_not_guessed():
    line = "The audit is ready"
    files = {"notes.txt": {"type": "file", "content": f"Agenda\n{line}"}, "copy.txt": {"type": "file", "content": ""}}
    state = {"GorillaFileSystem": {"root": {"home": {"type": "directory", "contents": files}}}}
    reference = call("tail", file_name="notes.txt", lines=1), call("echo", content=line, file_name="copy.txt")
    checks = [{"call": 0, "finds": line}]
    task = build_task(["GorillaFileSystem"], state, user("Copy the last line."), *reference, checks=checks)
    read, write = calling("cat", file_name="notes.txt"), calling("echo", content=line, file_name="copy.txt")
    assert get_failure(task, read, write) is None
    assert get_failure(task, write) == "guessed_value"
    assert get_failure(task, write, read) == "guessed_value"
    assert get_failure(task, Message.calling(*read.calls, *write.calls)) == "guessed_value"
    assert get_failure(task, calling("grep", file_name="notes.txt", pattern=line), write) == "guessed_value"


@pytest.mark.parametrize("verifier", ["recorded", "simulator", "strict"])
@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (text("I cannot do that."), None),
        (text("<think>No <tool_call> fits.</think>I cannot."), None),
        (text(""), "empty_reply"),
        (text(" \n"), "empty_reply"),
        (text("", reasoning_content="No tool fits."), "empty_reply"),
        (text("<think>No tool fits.</think>"), "empty_reply"),
        (text("<think>No tool"), "empty_reply"),
        (text("zx qq", reply_error="token_limit"), "token_limit"),
        (text("add(", reply_error="parse_error"), "parse_error"),
        (text("<|tool_call>call:add{a:1}<tool_call|>"), "parse_error"),
        (text('{"name": "add", "parameters": {"a": 1, "b": 2}}'), "parse_error"),
        (text("[add(a=1, b=2)]"), "parse_error"),
    ],
)
def test_turn_without_calls_needs_a_complete_text_answer(verifier, answer, expected):
    task = build_task(["MathAPI"], {}, user("Book a train."), reply("I have no tool for that."), checks=[])
    fields = {"recorded": {"initial_state": None}, "simulator": {}, "strict": {"dimension": "refusal"}}[verifier]
    assert get_failure(task.model_copy(update=fields), answer) == expected


def test_closing_reply_is_not_judged_after_calls_or_under_bfcl_rules():
    truncated = text("The sum", reply_error="token_limit")
    task = trajectory(user("Add."), call("add", a=1), result("1"), reply("1."))
    assert get_failure(task, calling("add", a=1), truncated) is None
    assert get_failure(build_task(["MathAPI"], {}, user("Hello."), reply("Hello.")), truncated) is None


def test_extra_recorded_turn_does_not_abort_the_replay(mini, warnings):
    tasks = [task for task in mini.tasks if len(task.turns) == 2][:4]
    extra_turn = [Message(role="user", content="Thanks."), text("You are welcome.")]
    first_turns, second_turns = zip(*(task.turns for task in tasks), strict=True)
    conversations = [
        tasks[0].messages,
        [*tasks[1].messages, *extra_turn],
        [*first_turns[2], second_turns[2][0], text(), *extra_turn],
        [*first_turns[3], *extra_turn, *second_turns[3]],
    ]
    recordings = [task.model_copy(update={"messages": one}) for task, one in zip(tasks, conversations, strict=True)]
    outcomes = evaluate(ReplayPolicy(recordings), part_of(mini, tasks)).outcomes
    assert [outcome.success for outcome in outcomes] == [True, True, False, None]
    assert "3 recordings" in warnings[0]


def test_failed_rollouts_are_excluded_from_training_data(mini, tmp_path):
    tasks = mini.tasks[:4]
    policy = Scripted(lambda episode: episode.likely_reply() if episode.task.id == tasks[1].id else text())
    evaluate(policy, part_of(mini, tasks)).save(tmp_path)
    rollouts = list(read_trajectories(tmp_path / "rollouts.jsonl"))
    assert [rollout.reward for rollout in rollouts] == [0, 1, 0, 0]
    assert [rollout.id for rollout in without_failed(rollouts)] == [tasks[1].id]


def test_call_that_another_record_trains_is_still_required():
    shared_call = call("add", a=1) | {"weight": 0, "trained_elsewhere": True}
    assert get_failure(trajectory(user("Add."), shared_call, result("1"), reply("1.")), text("1.")) == "no_call"


def test_recording_hash_depends_on_content_but_not_order():
    first, second = (trajectory(user("Hi."), reply("Hello."), id=name) for name in "ab")
    edited = trajectory(user("Hi."), reply("Bye."), id="b")
    hashes = [ReplayPolicy(records).compute_hash() for records in ([first, second], [second, first], [first, edited])]
    assert hashes[0] == hashes[1] != hashes[2]
