import json

import pytest
from builders import REAL_DATA, call, needs_real_data, reply, result, tool, trajectory, user, write_rows
from dialects import DIALECTS, conversation, dumps, essence, said, shared, xlam

from toolload.curriculum.errors import UserError
from toolload.curriculum.load.scoring import score, score_files
from toolload.curriculum.trajectories.files import read_trajectories, write_trajectories
from toolload.curriculum.trajectories.intake import Reading
from toolload.curriculum.trajectories.record import pair_results

WEATHER = tool("weather", "Forecasts.", city={"type": "string"})
OSLO = '{"name": "weather", "arguments": {"city": "Oslo"}}'


@pytest.fixture
def read(tmp_path):
    def read_one(*messages, **row):
        row |= {"messages": messages} if messages else {}
        (one,) = read_trajectories(write_rows(tmp_path / "one.jsonl", [row]))
        return one

    return read_one


@pytest.mark.parametrize(
    "dialect", [*DIALECTS, xlam, lambda row: xlam(row, dumps)], ids=lambda dialect: dialect.__name__
)
def test_a_conversation_and_its_load_are_the_same_in_every_format(tmp_path, dialect):
    rows = [conversation(seed, single=dialect not in DIALECTS) for seed in range(25)]
    scored = list(score_files(write_rows(tmp_path / "in.jsonl", map(dialect, rows))))
    for row, got in zip(rows, scored, strict=True):
        expected = score(trajectory(**row | {"id": "t"}))
        assert essence(got) == essence(expected)
        assert (got.load, pair_results(got.messages)) == (expected.load, pair_results(expected.messages))
    write_trajectories(tmp_path / "out.jsonl", scored)
    assert list(read_trajectories(tmp_path / "out.jsonl")) == scored


@needs_real_data
def test_real_files_give_their_independent_counts():
    expected = json.loads((REAL_DATA / "trajectories" / "expected.json").read_text())
    found = {}
    for name in expected:
        rows = list(score_files(REAL_DATA / "trajectories" / name))
        turns, calls = sum(len(row.requests) for row in rows), sum(len(row.calls) for row in rows)
        found[name] = {"records": len(rows), "user_turns": turns, "tool_calls": calls}
        assert sum(row.failed for row in rows) == {"tau_bench.json": 29, "tau2_bench.json": 22}.get(name, 0)
    assert found == expected


@pytest.mark.parametrize(
    "message",
    [
        reply(f"<think>\nUse <tool_call>.\n</think>\n\nOne moment.\n<tool_call>\n{OSLO}\n</tool_call>"),
        reply(f"<think>Use <tool_call>.</think>One moment.<tool_call>{OSLO}"),
        shared("function_call", f"<think>Use <tool_call>.</think>One moment. <tool_call>{OSLO}</tool_call>"),
        reply(
            [
                {"type": "thinking", "thinking": "Use <tool_call>.", "signature": "x"},
                {"type": "redacted_thinking", "data": "x"},
                {"type": "text", "text": "One moment."},
                {"type": "tool_use", "id": "a", "name": "weather", "input": {"city": "Oslo"}},
            ]
        ),
    ],
)
def test_reasoning_and_text_beside_a_call_are_kept(read, message):
    got = read(user("hi"), message).messages[1]
    assert (got.reasoning_content, got.content) == ("Use <tool_call>.", "One moment.")
    assert [(made.name, made.arguments) for made in got.calls] == [("weather", {"city": "Oslo"})]


def test_ms_swift_calls_join_their_reply_and_its_loss_switch_is_a_weight(read):
    messages = [user("hi"), reply("Wait."), *[said("tool_call", OSLO)] * 2]
    assert [(m.content, len(m.calls), m.weight) for m in read(*messages).messages[1:]] == [("Wait.", 2, None)]
    got = read(*messages, said("tool_call", OSLO, loss=False))
    assert [(m.content, len(m.calls), m.weight) for m in got.messages[1:]] == [("Wait.", 3, 0)]


def test_text_beside_a_result_is_a_user_turn(read):
    blocks = [{"type": "text", "text": "And Rome?"}, {"type": "tool_result", "tool_use_id": "a", "content": "3 C"}]
    for asked in (
        [call("weather"), user(blocks)],
        [reply(f"<tool_call>{OSLO}</tool_call>"), user("<tool_response>3 C</tool_response>\nAnd Rome?")],
    ):
        got = read(user("hi"), *asked)
        assert [(m.role, m.content) for m in got.messages[2:]] == [("tool", "3 C"), ("user", "And Rome?")]


@pytest.mark.parametrize(
    "text",
    ["[laughs (softly)]", "[1] See (a).", "[]", "[smiles()]", "[a](b=1)", '{"name": "Ana"}', '[{"name": 1', "[x"],
)
def test_prose_in_brackets_is_not_a_call(read, text):
    got = read(user("hi"), reply(text), tools=[WEATHER])
    assert (got.messages[1].content, got.calls) == (text, [])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[weather('Oslo')]", "expected name=value"),
        ("[weather(city=open('x').read())]", "expected a value"),
        ("[weather(city='a', city='b')]", "given twice"),
        ("[weather(city='a')] and more", "nothing after"),
        ("[weather(city=" + "[" * 5000, "64 levels"),
        ("<tool_call>{'name': 'weather', 'city': 'Oslo'}</tool_call>", "no 'arguments'"),
        (f"<tool_call>{OSLO} {OSLO}</tool_call>", "expected </tool_call>"),
    ],
    ids=lambda value: value[:30],
)
def test_a_broken_call_is_refused_and_never_taken_for_prose(read, text, cause):
    with pytest.raises(UserError, match=rf"line 1: messages\.1: .*{cause}"):
        read(user("hi"), reply(text), tools=[WEATHER])


def test_what_a_model_said_in_a_rollout_stays_text(read):
    assert read(user("hi"), reply("[weather(city='Oslo')]"), tools=[WEATHER], format_version=1).calls == []


def test_a_list_is_split_only_among_as_many_calls(read):
    def results(calls, content):
        got = read(user("hi"), shared("function_call", f"[{','.join([OSLO] * calls)}]"), shared("observation", content))
        return [message.content for message in got.messages[2:]]

    assert results(2, '[{"c": 3}, "hot"]') == ['{"c": 3}', "hot"]
    assert results(2, "[1, 2, 3]") == ["[1, 2, 3]"]
    assert results(1, '[{"c": 3}]') == ['[{"c": 3}]']
    assert results(1, '{"name": "Ana", "content": "hi"}') == ['{"name": "Ana", "content": "hi"}']


@pytest.mark.parametrize(
    "listing",
    [
        dumps([WEATHER]),
        json.dumps(WEATHER["function"], indent=4),
        f"[AVAILABLE_TOOLS] {dumps([WEATHER])}[/AVAILABLE_TOOLS]",
        f"<tools>\n{WEATHER!r},\n</tools>",
    ],
)
def test_tools_leave_the_system_text(read, listing):
    other = 'Answer like {"name": "f", "parameters": {"a": 1}} or {"name": <name>}.'
    got = read(said("system", f"Be brief.\n\n{listing}\n\n{other}"), user("hi"))
    assert (got.tools, got.messages[0].content) == ([WEATHER], f"Be brief.\n\n{other}")


def test_a_listing_may_hold_a_tool_without_arguments(read):
    got = read(said("system", dumps([{"name": "now"}, WEATHER])), user("hi"))
    assert [entry["function"]["name"] for entry in got.tools] == ["now", "weather"]


def test_tools_in_the_first_request_count_only_between_tags(read):
    got = read(said("system", "A."), user(f"B.\n<tools>{dumps(WEATHER)}</tools>\nUser: Oslo?"))
    assert (got.tools, [message.content for message in got.messages]) == ([WEATHER], ["A.\n\nB.", "Oslo?"])
    assert read(user(f"Is this schema right? {dumps(WEATHER)}")).tools == []
    with pytest.raises(UserError, match="the tools in its text"):
        read(said("system", '<tools>{"name": </tools>'), user("hi"))


def test_a_native_row_keeps_its_text_and_schemas(read):
    row = {"messages": [said("system", dumps([WEATHER])), user("hi"), reply("<think>a</think>b")]}
    row["tools"] = [tool("f", x={"type": "str"})]
    assert read(**row, id="t").to_json() == trajectory(**row).to_json()


def test_xlams_parameters_become_json_schema(read):
    fields = {
        "type": {"type": "str"},
        "ids": {"type": "List[List[int]]"},
        "limit": {"type": "int, optional"},
        "scale": {"type": "float", "default": 1.5},
        "any": {"type": "Union[int, str]"},
        "flagged": {"type": "string", "required": True},
        "unflagged": {"type": "string"},
    }
    (got,) = read(query="hi", answers=[], tools=[{"name": "f", "parameters": fields}]).tools
    assert got["function"]["parameters"] == {
        "type": "object",
        "properties": {
            "type": {"type": "string"},
            "ids": {"type": "array", "items": {"type": "array", "items": {"type": "integer"}}},
            "limit": {"type": "integer"},
            "scale": {"type": "number", "default": 1.5},
            "any": {},
            "flagged": {"type": "string"},
            "unflagged": {"type": "string"},
        },
        "required": ["type", "ids", "any", "flagged"],
    }


def test_only_a_completion_is_trained_on(read):
    got = read(prompt=[user("a"), reply("b"), user("c")], completion=[call("f")])
    assert [message.weight for message in got.messages] == [None, 0, None, None]


@pytest.mark.parametrize("indent", [None, 2])
def test_a_tau2_log_is_read_as_the_agent_saw_it(tmp_path, indent):
    own = {"id": "u", "name": "toggle", "arguments": {}, "requestor": "user"}
    messages = [
        user("hi"),
        said("user", None, tool_calls=[own]),
        said("tool", "on", id="u", requestor="user"),
        said("assistant", None, tool_calls=[json.loads(OSLO) | {"id": id, "requestor": "assistant"} for id in "ab"]),
        {"role": "tool", "tool_messages": [said("tool", id, id=id, requestor="assistant") for id in "ba"]},
    ]
    defined = {"weather": {"doc": "Forecasts.", "params": WEATHER["function"]["parameters"]}}
    log = {
        "info": {"environment_info": {"policy": "Be kind.", "tool_defs": defined}},
        "tasks": [{"id": "0"}],
        "simulations": [{"messages": messages, "reward_info": info} for info in ({"reward": 0}, {"reward": 1}, None)],
    }
    (tmp_path / "log.json").write_text(json.dumps(log, indent=indent))
    rows = list(read_trajectories(tmp_path / "log.json"))
    assert [row.failed for row in rows] == [True, False, False]
    assert [message.content for message in rows[0].messages] == ["Be kind.", "hi", "", "b", "a"]
    assert (rows[0].tools, pair_results(rows[0].messages)) == ([WEATHER], {3: 1, 4: 0})


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([WEATHER], indent=2),
        f"\ufeff{dumps(WEATHER)}\r\n",
        dumps(
            {
                "tools": [
                    {"name": "weather", "description": "Forecasts.", "inputSchema": WEATHER["function"]["parameters"]}
                ]
            }
        ),
    ],
)
def test_a_file_of_tools_serves_the_records_that_have_none(tmp_path, text):
    (tmp_path / "tools.json").write_text(text, encoding="utf-8")
    stale = {"intrinsic": 99, "extraneous": 0, "total": 99}
    rows = [
        {"messages": [user("hi"), call("weather"), result("ok")], "load": stale, "format_version": 1},
        {"messages": [user("hi"), reply("[weather()]")]},
        {"messages": [user("hi")], "tools": [tool("own")]},
    ]
    write_rows(tmp_path / "log.jsonl", rows)
    got = list(read_trajectories(tmp_path, reading=Reading(tools=tmp_path / "tools.json")))
    assert [(row.tools, len(row.calls), row.load) for row in got] == [
        ([WEATHER], 1, None),
        ([WEATHER], 1, None),
        ([tool("own")], 0, None),
    ]
