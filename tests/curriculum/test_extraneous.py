import os
import subprocess
import sys

import pytest
from builders import call, result, tool, trajectory, user, write_rows

from toolload.curriculum.load.meter import LoadMeter
from toolload.curriculum.load.scoring import score

CANCEL = tool("cancel_order", "Cancel an order.")
PREVIEW = tool("cancel_order_preview", "Preview only.")


def last_turn(*messages, tools=()):
    return LoadMeter.of(trajectory(*messages, tools=list(tools))).turns[-1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Cancel order R5", 0),
        ("I need R5 cancelled", 0),
        ("A cancellation, please: R5", 0),
        ("I've changed my mind about R5", 1 / 2),
        ("Cancel it", 1 / 2),
        ("I've changed my mind", 3 / 4),
    ],
)
def test_each_open_choice_doubles_the_readings(text, expected):
    assert last_turn(user(text), call("cancel_order", order_id="R5"), tools=[CANCEL]).ambiguity == expected


def test_stated_values_do_not_dilute_an_open_choice_and_a_list_is_one_choice():
    assert last_turn(user("Ship A1 to Oslo"), call("ship", item="A1", to="Oslo", tags=["x", "y"])).ambiguity == 1 / 2


def test_a_value_from_the_system_text_or_the_schema_is_not_open():
    system = {"role": "system", "content": "The user is U77."}
    tools = [tool("weather", unit={"enum": ["celsius"]})]
    assert last_turn(system, user("Weather?"), call("weather", who="U77", unit="celsius"), tools=tools).ambiguity == 0


@pytest.mark.parametrize(
    ("step", "answer", "expected"),
    [
        (call("look_up"), {"id": "R5"}, 0),
        (call("log_in"), "ok", 1 / 2),
        (call("unlock", order_id="R5"), {"id": "R5"}, 1 / 2),
    ],
)
def test_an_unstated_step_is_open_unless_it_fetches_a_value(step, answer, expected):
    assert last_turn(user("Cancel R5"), step, result(answer), call("cancel_order", id="R5")).ambiguity == expected


def test_sentences_that_many_tools_share_neither_name_a_tool_nor_make_it_alike():
    names = "cancel", "track", "refund", "search", "pay"
    tools = [tool(name, f"Part of the shop system. Description: {name}.") for name in names]
    turn = last_turn(user("Your shop system got R5 wrong"), call("cancel", order_id="R5"), tools=tools)
    assert (turn.ambiguity, turn.distraction) == (1 / 2, 0)


@pytest.mark.parametrize(
    ("text", "wrong", "pull"),
    [
        ("Cancel order R5", tool("pay_bill"), 0),
        ("Cancel order R5", PREVIEW, (2 / 3 + 2 / 4) / 2),
        ("Undo R5", tool("track_order"), 1 / 4),
        ("Cancel R5", tool("track_order"), 1 / 8),
        ("Cancel R5, the bill", tool("pay_bill"), 1 / 4),
    ],
)
def test_a_wrong_tool_pulls_by_its_likeness_to_the_right_one_or_to_the_request(text, wrong, pull):
    turn = last_turn(user(text), call("cancel_order", order_id="R5"), tools=[CANCEL, wrong])
    assert turn.distraction == pytest.approx(pull / (1 + pull))


def test_look_alikes_raise_distraction_on_bfcls_large_menus_and_leave_the_rest(bfcl):
    plain, crowded = [], []
    for task in bfcl.tasks[::10]:
        twins = [tool(f"{name}_preview", "Preview only.") for name in sorted({made.name for made in task.calls})]
        before = LoadMeter.of(task, simulate=False)
        after = LoadMeter.of(task.model_copy(update={"tools": task.tools + twins}), simulate=False)
        assert after.load.intrinsic == before.load.intrinsic
        assert [turn.ambiguity for turn in after.turns] == [turn.ambiguity for turn in before.turns]
        calling = {made.turn for made in before.calls}
        plain += [turn.distraction for turn in before.turns if turn.name in calling]
        crowded += [turn.distraction for turn in after.turns if turn.name in calling]
    assert all(0 <= low < high < 1 for low, high in zip(plain, crowded, strict=True))
    assert sum(plain) / len(plain) < 0.5


def test_loads_do_not_depend_on_the_hash_seed(bfcl, tmp_path):
    tasks = bfcl.tasks[::10]
    path = write_rows(tmp_path / "tasks.jsonl", [task.to_json() for task in tasks])
    program = "import sys; from toolload.curriculum.load.scoring import score_files as s\n"
    program += "print([task.load for task in s(sys.argv[1])])"
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        printed = subprocess.check_output([sys.executable, "-c", program, path], env=environment, text=True)
        assert printed.strip() == str([score(task).load for task in tasks])
