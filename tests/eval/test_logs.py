import pytest
from builders import REAL_DATA, call, needs_real_data, reply, result, tool, trajectory, user

from toolload.curriculum.errors import UserError
from toolload.curriculum.load.scoring import score
from toolload.curriculum.trajectories.record import Message
from toolload.eval.rollouts.episode import Episode
from toolload.eval.rollouts.evaluation import evaluate
from toolload.eval.rollouts.replay import ReplayPolicy
from toolload.eval.rollouts.suite import Limits
from toolload.eval.suites.catalogue import load_suite
from toolload.eval.suites.logs import hold_out, suite_of

OSLO, ROME = call("weather", city="Oslo", days=2), call("weather", city="Rome", days=1)
TASK = trajectory(
    *(user("Weather?"), reply("Where?")),
    *(user("Oslo and Rome."), OSLO, result("3 C"), ROME, result("19 C"), reply("3 and 19.")),
    tools=[tool("weather", city={"type": "string"}, days={"type": "integer"}, unit={"default": "C"})],
)
SAY = reply("Something else.")


def play(task, *replies):
    episode = Episode(task, Limits(20))
    for message in replies:
        assert episode.success is None
        episode.advance(Message.model_validate(message))
    return episode


@pytest.mark.parametrize(
    ("replies", "failure"),
    [
        ([SAY, OSLO, ROME, SAY], None),
        ([SAY, ROME, call("weather", days=2.0, city="Oslo", unit="C", extra=None), SAY], None),
        ([OSLO], "wrong_call"),
        ([reply("<call>weather {") | {"reply_error": "parse_error"}], "parse_error"),
        ([reply("<call>weather {") | {"reply_error": "token_limit"}], "token_limit"),
        ([reply("Which town do") | {"reply_error": "token_limit"}], "token_limit"),
        ([SAY, SAY], "no_call"),
        ([SAY, OSLO, SAY], "missing_call"),
        ([SAY, OSLO, OSLO], "wrong_call"),
        ([SAY, call("weather", city="Oslo", days=2, unit="F")], "wrong_call"),
        ([SAY, call("weather", city="Oslo", days="2")], "wrong_call"),
        ([SAY, call("weather", city="Rome", days=True)], "wrong_call"),
    ],
)
def test_a_turn_needs_the_recorded_calls_and_no_others(replies, failure):
    episode = play(TASK, *replies)
    assert (episode.success, episode.failure) == (failure is None, failure)


def test_the_model_sees_each_calls_own_result_and_the_reply_that_the_user_answered():
    contents = [message.content for message in play(TASK, SAY, ROME, OSLO).messages]
    assert contents == ["Weather?", "Where?", "Oslo and Rome.", "", "19 C", "", "3 C"]


def test_a_log_may_end_on_a_call_or_a_user_turn_and_users_may_write_twice():
    assert play(trajectory(user("Oslo?"), OSLO), OSLO).success
    assert play(
        trajectory(user("Hi."), user("Oslo?"), OSLO, result("3 C"), reply("3."), user("Bye.")), OSLO, SAY
    ).success


def test_a_call_with_weight_0_may_be_left_out():
    task = trajectory(user("Oslo?"), ROME | {"weight": 0}, result("19 C"), OSLO, result("3 C"), reply("3."))
    assert play(task, OSLO, SAY).success


def test_outcomes_say_how_they_were_judged(mini):
    logs = suite_of("logs", [score(TASK)])
    assert [(o.success, o.judge) for o in evaluate(ReplayPolicy([TASK]), logs).outcomes] == [(True, "recorded-calls")]
    assert {outcome.judge for outcome in evaluate(ReplayPolicy(mini.tasks), mini).outcomes} == {"simulator"}


def test_a_row_whose_simulator_is_missing_is_not_judged_as_a_log():
    with pytest.raises(UserError, match="needs the simulators"):
        suite_of("mine", [TASK.model_copy(update={"domains": ["nowhere"], "initial_state": {}})])


def test_a_records_side_depends_on_nothing_but_its_requests():
    rows = [trajectory(user(f"Weather on day {n % 400}?"), OSLO, id=f"r{n}") for n in range(500)]
    kept, suite = hold_out(rows, 0.2)
    assert 70 < len(suite.tasks) < 130
    assert len(kept) + len(suite.tasks) == 500
    assert not {row.requests[0] for row in kept} & {task.requests[0] for task in suite.tasks}
    assert hold_out(rows[:0:-1], 0.2)[1].tasks == [task for task in suite.tasks if task.id != "r0"]
    with pytest.raises(UserError, match="too few, or too alike"):
        hold_out(rows[:1], 0.2)


@needs_real_data
@pytest.mark.parametrize("name", ["openai_function_call", "openai_tool_calls", "openai_tool_calls_multiturn"])
def test_real_logs_pass_their_own_suite_and_silence_fails(name):
    suite = load_suite(REAL_DATA / "trajectories" / f"{name}.jsonl")
    assert all(outcome.success for outcome in evaluate(ReplayPolicy(suite.tasks), suite).outcomes)
    silent = [task.model_copy(update={"messages": [turn[0] for turn in task.turns]}) for task in suite.tasks]
    outcomes = evaluate(ReplayPolicy(silent), suite).outcomes
    assert not any(outcome.success for outcome in outcomes)
