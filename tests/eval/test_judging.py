import pytest
from builders import call, trajectory, user

from toolload.curriculum.domains.registry import BUILT_IN
from toolload.curriculum.errors import UserError
from toolload.curriculum.synthesis.dials import Dials
from toolload.curriculum.synthesis.synth import synthesize
from toolload.curriculum.trajectories.record import Function, Message
from toolload.eval.rollouts.episode import Episode
from toolload.eval.rollouts.evaluation import evaluate
from toolload.eval.rollouts.replay import ReplayPolicy
from toolload.eval.suites.catalogue import SUITES


def verdict(task, messages, limits=SUITES["toolload-mini"].limits):
    recording = task.model_copy(update={"messages": messages})
    (episode,) = ReplayPolicy([recording]).play([Episode(task, limits)])
    return episode.success, episode.failure


def test_other_right_solutions_pass(mini):
    mistake = Message.calling(Function(name="no_such_tool"))
    for task in mini.tasks:
        with_mistakes = [message for request, *rest in task.turns for message in (request, mistake, *rest)]
        assert verdict(task, with_mistakes) == (True, None)


def simulated(domain, state, *messages, checks):
    tools = list(BUILT_IN[domain].toolkit.schemas.values())
    return trajectory(*messages, tools=tools, domains=[domain], initial_state={domain: state}, checks=checks)


def played(task, *steps):
    replies = [Message.calling(*(Function(name=name, arguments=given) for name, given in step)) for step in steps]
    return verdict(task, [task.messages[0], *replies])


def test_a_value_may_be_found_another_way_but_not_guessed():
    queue = [{"id": 4711, "title": "Printer", "status": "Open", "created_by": "ana"}]
    task = simulated(
        "TicketAPI",
        {"ticket_queue": queue, "current_user": "ana"},
        *(user("Close my printer ticket."), call("get_user_tickets"), call("close_ticket", ticket_id=4711)),
        checks=[{"call": 0, "finds": 4711}],
    )
    listing, close = ("get_user_tickets", {"status": "open"}), ("close_ticket", {"ticket_id": 4711})
    assert played(task, [listing], [close]) == (True, None)
    assert played(task, [close]) == (False, "guessed_value")
    assert played(task, [listing, close]) == (False, "guessed_value")
    assert played(task, [("get_ticket", {"ticket_id": 4711})], [close]) == (False, "guessed_value")


def test_a_value_that_the_user_gave_in_an_earlier_turn_was_not_guessed():
    users = {"user_map": {"Ana": "USR011", "Ben": "USR012"}, "current_user": "USR011"}
    task = simulated(
        "MessageAPI",
        users,
        *(user("Tell USR012 hi."), call("send_message", receiver_id="USR012", message="hi")),
        *(user("Was that Ben?"), call("get_user_id", user="Ben")),
        checks=[{"call": 1, "finds": "USR012"}],
    )
    assert verdict(task, task.messages) == (True, None)


def test_an_answer_may_be_reached_another_way_and_must_be_right():
    task = simulated(
        "MathAPI",
        {},
        *(user("(0.1 plus 0.2) plus 0.3?"), call("add", a=0.1, b=0.2), call("add", a=0.1 + 0.2, b=0.3)),
        checks=[{"call": 0, "finds": 0.1 + 0.2}, {"call": 1}],
    )
    assert played(task, [("sum_values", {"numbers": [0.3, 0.2, 0.1]})]) == (True, None)
    assert played(task, [("sum_values", {"numbers": [0.3, 0.2, 0.1001]})]) == (False, "missing_result")


def test_a_look_alike_tool_does_not_do_the_job():
    (task,) = synthesize(1, domains=["shop"], dials=Dials(calls=1, distractors=24, twists=0))
    (right,) = task.calls
    names = [tool["function"]["name"] for tool in task.tools]
    wrong = next(name for name in names if name.startswith(f"{right.name}_"))
    assert played(task, [(right.name, right.arguments)]) == (True, None)
    assert played(task, [(wrong, right.arguments)])[0] is False


def test_independent_lookups_may_come_in_either_order(mini):
    task = next(
        task for task in mini.tasks if [call.name for call in task.calls[:2]] == ["get_cart", "search_products"]
    )
    request, first, _, second, _, *rest = task.messages
    assert verdict(task, [request, second, first, *rest]) == (True, None)


def test_a_side_effect_that_was_not_asked_for_fails(mini):
    on_the_orders_menu = [task for task in mini.tasks if "refund_payment" in str(task.tools)]
    task = next(task for task in on_the_orders_menu if "refund_payment" not in {call.name for call in task.calls})
    refund = Function(
        name="refund_payment", arguments={"payment_id": next(iter(task.initial_state["shop"]["payments"]))}
    )
    assert verdict(task, [*task.messages, Message.calling(refund)]) == (False, "wrong_state")


def test_a_turn_may_take_twenty_steps_and_no_more(bfcl):
    task = bfcl.tasks[1]  # its first turn needs one call
    for extra, expected in ((19, (True, None)), (20, (False, "step_limit"))):
        idling = [Message.calling(Function(name="pwd"))] * extra
        assert verdict(task, [task.messages[0], *idling, *task.messages[1:]], bfcl.limits) == expected


def test_the_mini_suite_allows_two_retries_after_an_error(mini):
    task, mistake = mini.tasks[0], Message.calling(Function(name="no_such_tool"))
    for mistakes, expected in ((2, (True, None)), (3, (False, "repeated_errors"))):
        assert verdict(task, [task.messages[0], *[mistake] * mistakes, *task.messages[1:]]) == expected


def test_a_recording_that_stops_early_fails_and_a_missing_one_is_unscored(mini):
    task = next(task for task in mini.tasks if len(task.turns) > 1)
    outcomes = evaluate(ReplayPolicy([task.model_copy(update={"messages": task.turns[0]})]), mini).outcomes
    assert [(o.id, o.failure, o.failure_turn) for o in outcomes if o.success is not None] == [
        (task.id, "incomplete", 1)
    ]
    assert len(outcomes) == len(mini.tasks)


def test_recordings_of_other_tasks_are_refused(mini):
    first = mini.tasks[0]
    later = next(task for task in mini.tasks[1:] if task.domains == first.domains)
    with pytest.raises(UserError, match="no recorded id matches"):
        evaluate(ReplayPolicy([first.model_copy(update={"id": "other"})]), mini)
    with pytest.raises(UserError, match="another initial_state"):
        evaluate(ReplayPolicy([first.model_copy(update={"initial_state": later.initial_state})]), mini)
