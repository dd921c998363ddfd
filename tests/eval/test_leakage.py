import re

import pytest
from builders import reply, trajectory, user

from toolload.curriculum.synthesis.synth import synthesize
from toolload.eval.rollouts.suite import Limits, Suite
from toolload.eval.suites.leakage import LeakIndex


@pytest.fixture(scope="module")
def leaks(bfcl):
    return LeakIndex([bfcl])


def asking(*requests):
    return trajectory(*(message for request in requests for message in (user(request), reply("ok"))))


def every_20th_word_changed(text):
    return " ".join("banana" if number % 20 == 19 else word for number, word in enumerate(text.split()))


@pytest.mark.parametrize(
    "disguise",
    [
        lambda requests: requests,
        lambda requests: [re.sub(r"[,.?]", " ; ", request).upper() for request in requests],
        lambda requests: [" ".join(requests)],
        lambda requests: map(every_20th_word_changed, requests),
        lambda requests: ["Hello there, I have a few things to do today.", *requests, "Thanks. " * 300],
        lambda requests: requests[:2],
    ],
    ids=["exact", "restyled", "joined", "edited", "continued", "cut short"],
)
def test_a_disguised_task_is_found(leaks, bfcl, disguise):
    for task in bfcl.tasks:
        if len(" ".join(task.requests[:2]).split()) > 25:
            assert leaks.reason(asking(*disguise(task.requests))), task.id


def test_a_reworded_task_is_known_by_its_calls_or_its_state(leaks, bfcl):
    task = bfcl.tasks[0]
    messages = [m.model_copy(update={"content": "Do it."}) if m.role == "user" else m for m in task.messages]
    reworded = task.model_copy(update={"messages": messages, "initial_state": None})
    assert leaks.reason(reworded) == "it has the calls of task multi_turn_base_0 of bfcl-base"
    assert "initial state" in leaks.reason(asking("Hi").model_copy(update={"initial_state": task.initial_state}))


def test_chinese_is_compared_by_characters():
    text = "请帮我查询明天从北京到上海的所有高铁车次，并且预订最早一班的二等座"
    leaks = LeakIndex([Suite("own", [asking(text)], Limits(1))])
    assert leaks.reason(asking(text.replace("请帮我", "麻烦你")))
    assert not leaks.reason(asking("请帮我查询今天广州的天气，并且告诉我需不需要带伞出门"))


def test_synthetic_data_is_not_taken_for_a_leak(bfcl, mini):
    leaks = LeakIndex([bfcl, mini])
    assert [row.id for row in synthesize(500, seed=5) if leaks.reason(row)] == []
