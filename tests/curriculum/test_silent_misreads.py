"""A field, flag or text that looks like a call, a result, a loss mask or an outcome is read or refused."""

import json

import pytest
from builders import REAL_DATA, call, needs_real_data, reply, result, tool, trajectory, user, write_rows

from toolload.curriculum.errors import UserError
from toolload.curriculum.load.scoring import score_files
from toolload.curriculum.trajectories.files import read_located, without_failed
from toolload.curriculum.trajectories.labels import get_source, get_wording

WEATHER = tool("weather", city={"type": "string"})
OSLO = {"name": "weather", "arguments": {"city": "Oslo"}}
EPISODE = [user("Oslo?"), call("weather", city="Oslo"), result("3 C"), reply("It is 3 C.")]
STORED_LOAD = {"intrinsic": 1, "extraneous": 0, "total": 1}


@pytest.fixture
def read_record(tmp_path):
    def read_single_record(*messages, **fields):
        (record,) = score_files(write_rows(tmp_path / "a.jsonl", [{"messages": messages, "tools": [WEATHER]} | fields]))
        return record

    return read_single_record


def summarize_replies(record):
    return [(one.content, len(one.calls), one.weight) for one in record.messages if one.role == "assistant"]


@pytest.mark.parametrize(
    "text",
    [
        "One moment.\n<function=weather>\n<parameter=city>Oslo</parameter>\n</function>",
        f"<TOOLCALL>[{json.dumps(OSLO)}]</TOOLCALL>",
        f"<functioncall> {json.dumps(OSLO)}",
        '[TOOL_CALLS]weather[ARGS]{"city": "Oslo"}',
        f"<|python_tag|>{json.dumps(OSLO)}",
        '<|tool_call_start|>[weather(city="Oslo")]<|tool_call_end|>',
        '<function_calls>\n<invoke name="weather">',
        "Thought: look it up.\nAction: weather\nAction Input: Oslo",
        f"Calling:\n```json\n{json.dumps(OSLO, indent=2)}\n```",
        'weather(city="Oslo")',
        "<weather>\n<city>Oslo</city>\n</weather>",
    ],
)
def test_call_in_unsupported_syntax_is_refused(read_record, text):
    with pytest.raises(UserError, match=r"line 1: messages\.1 has a call in an unsupported text syntax"):
        read_record(user("Oslo?"), reply(text))


@pytest.mark.parametrize(
    "text",
    [
        "Qwen writes `<function=name>` and then `<tool_response>`.",
        "<think>Should I write <function=weather>?</think>No need.",
        "I can use weather(city=...) if you name a city.",
        'print(end="")',
        f"The schema is {json.dumps({'name': 'weather', 'parameters': WEATHER['function']['parameters']})}",
        "Action: bring an umbrella.",
    ],
)
def test_prose_about_calls_is_read_as_prose(read_record, text):
    assert summarize_replies(read_record(user("How?"), reply(text))) == [(text, 0, None)]


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([reply(f"<tool_call>{json.dumps(OSLO)}</tool_call><tool_response>3</tool_response>3 C")], "result inside"),
        ([call("weather"), user("FUNCTION RESPONSE: 3 C")], "holds a tool result"),
        ([reply("```bash\nls\n```"), user("OBSERVATION:\na.txt")], "holds a tool result"),
        ([{"role": "assistant", "parts": [{"type": "text", "content": "Hi"}]}], "under `parts`"),
        ([{"role": "assistant", "text": "Hi"}], "under `text`"),
        ([reply("3 C") | {"toolInvocations": [{"toolName": "weather"}]}], "`toolInvocations` holds a call"),
        ([reply("Wait") | {"additional_kwargs": {"tool_calls": [OSLO]}}], "`additional_kwargs` holds a call"),
        ([reply("Wait") | {"steps": [{"tool": "weather", "args": {}}]}], "`steps` holds a call"),
        ([call("weather") | {"tool_results": ["3 C"]}], "`tool_results` holds a tool result"),
        ([{"role": "assistant", "tool_calls": [OSLO | {"result": "3 C"}]}], "its result under `result`"),
        ([reply("Hi") | {"loss_weight": 0.5}], "`loss_weight` is 0.5"),
        ([reply("Hi") | {"mask": True}], "`mask` is true"),
    ],
)
def test_unparsed_message_content_is_refused_by_name(read_record, messages, cause):
    with pytest.raises(UserError, match=f"line 1: .*{cause}"):
        read_record(user("Oslo?"), *messages)


@pytest.mark.parametrize(
    "fields",
    [
        {"response": {"choices": [{"message": reply("Hi")}]}},
        {"chosen": [reply("Hi")]},
        {"tool_calls": [OSLO]},
        {"loss_mask": [0]},
        {"train": False},
        {"weight": 0},
    ],
)
def test_unparsed_record_field_is_refused_by_name(read_record, fields):
    with pytest.raises(UserError, match=f"line 1: `{next(iter(fields))}`"):
        read_record(user("Oslo?"), **fields)


def test_empty_and_redundant_fields_are_accepted(read_record):
    duplicated = call("weather", city="Oslo") | {"additional_kwargs": {"tool_calls": [OSLO]}}
    empty = reply("3 C") | {"additional_kwargs": {"tool_calls": [], "refusal": None}, "loss": None, "num_tool_calls": 0}
    record = read_record(user("Oslo?"), duplicated, result("3"), empty, response="3 C", loss=2.3)
    assert summarize_replies(record) == [("", 1, None), ("3 C", 0, None)]


def test_tagged_result_after_structured_call_is_a_result(read_record):
    record = read_record(user("Oslo?"), call("weather"), user("<tool_response>\n3 C\n</tool_response>"))
    assert (record.messages[2].role, record.messages[2].content) == ("tool", "3 C")


def test_call_markup_in_a_recording_is_a_parse_error(tmp_path):
    path = write_rows(tmp_path / "a.jsonl", [{"messages": [user("Oslo?"), reply("<function=weather>")]}])
    ((_, record),) = read_located(path, keep_malformed=True)
    assert record.messages[1].reply_error == "parse_error"


def test_version_1_scored_record_opens_with_a_warning(read_record, caplog):
    messages = user("Oslo?"), reply("Wait."), reply("<function=weather>")
    record = read_record(*messages, format_version=1, load=STORED_LOAD)
    assert summarize_replies(record) == [("Wait.\n\n<function=weather>", 0, None)]
    assert "unsupported text syntax" in caplog.text


@pytest.mark.parametrize("flag", [{"loss_weight": 0.0}, {"loss_mask": 0}, {"train": False}, {"masked": True}])
def test_mask_flag_becomes_weight(read_record, flag):
    opposite = {key: not value for key, value in flag.items()}
    record = read_record(user("Oslo?"), call("weather") | flag, result("error"), reply("Sorry.") | opposite)
    assert summarize_replies(record) == [("", 1, 0), ("Sorry.", 0, None)]


def test_sample_weight_is_reported(read_record, caplog):
    assert [weight for *_, weight in summarize_replies(read_record(*EPISODE, weight=0.3))] == [None, None]
    assert "sample weight `weight` is not applied" in caplog.text


def test_split_reply_is_one_message(read_record):
    listing = {"role": "system", "content": f"<|im_system|>tool_declare<|im_middle|>{json.dumps([WEATHER])}<|im_end|>"}
    parts = reply("Both."), call("weather", city="Oslo"), call("weather", city="Rome")
    record = read_record(listing, user("Oslo, Rome?"), *parts, result("3"), result("20"), reply("3, 20."), tools=[])
    assert summarize_replies(record) == [("Both.", 2, None), ("3, 20.", 0, None)]
    assert (record.messages[0].role, record.tools) == ("user", [WEATHER])


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([reply("<think>a</think>b"), reply("<think>c</think>d")], [("<think>\na\n\nc\n</think>\n\nb\n\nd", 0, None)]),
        ([call("weather"), reply("3 C")], [("", 1, None), ("3 C", 0, None)]),
        ([reply("It is") | {"weight": 0}, reply("3 C")], [("It is", 0, 0), ("3 C", 0, None)]),
        ([reply("a") | {"name": "x"}, reply("b") | {"name": "y"}], [("a", 0, None), ("b", 0, None)]),
    ],
)
def test_consecutive_messages_join_only_if_one_reply(read_record, parts, expected):
    assert summarize_replies(read_record(user("Oslo?"), *parts)) == expected


def test_partly_masked_reply_is_masked_and_reported(read_record, caplog):
    record = read_record(user("Oslo?"), reply("Wait."), call("weather") | {"train": False})
    assert summarize_replies(record) == [("Wait.", 1, 0)]
    assert "ends in a masked message" in caplog.text


def test_double_encoded_arguments_are_decoded(read_record):
    function = {"name": "weather", "arguments": json.dumps(json.dumps({"city": '"Oslo"'}))}
    record = read_record(user("Oslo?"), {"role": "assistant", "tool_calls": [{"function": function}]})
    assert record.calls[0].arguments == {"city": '"Oslo"'}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        *[({key: False}, "failure") for key in ("resolved", "success", "label", "kto_tag", "is_correct")],
        *[({"reward": value}, "failure") for value in (0, -1, 0.5, "0.0", {"total": 0, "format": 1}, {"a": 0, "b": 0})],
        *[({"reward": value}, "success") for value in (1, "1", True, {"reward": 1.0, "length": -0.2}, [1, 1])],
        *[({"reward": value}, "ambiguous") for value in (7, 10**400, "high", {"format": 1, "answer": 0}, [0, 1])],
        ({"failed": True}, "failure"),
        ({"status": "FAILED"}, "failure"),
        ({"metadata": {"resolved": False}}, "failure"),
        ({"status": "success", "reward": 0}, "failure"),
        ({"status": "success", "score": 3}, "ambiguous"),
        ({"score": 0.8}, "ambiguous"),
        ({"label": 0}, "ambiguous"),
        ({"reward": 1, "score": 0.8}, "success"),
        ({"reward": -3, "success": True}, "success"),
        ({"reward": None, "label": "billing", "status": "open", "info": "x"}, "missing"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_outcome_field_sets_the_verdict(fields, expected):
    record = trajectory(*EPISODE, **fields)
    assert (record.verdict.status, record.failed) == (expected, expected == "failure")


def test_unknown_reward_scale_is_scored_but_not_trained_on(read_record, caplog):
    record = read_record(*EPISODE, reward=7, id="e1")
    assert "`reward` is 7" in caplog.text
    with pytest.raises(UserError, match=r"record e1: `reward` is 7.*add a `success` field"):
        list(without_failed([record]))


def test_version_1_rollouts_take_rewards_from_their_outcomes(tmp_path):
    rollouts = [{"id": name, "messages": [user(name), reply("x")], "format_version": 1} for name in "ab"]
    outcomes = [{"id": name, "success": name == "b", "format_version": 1} for name in "ab"]
    write_rows(tmp_path / "outcomes.jsonl", outcomes)
    assert [row.failed for row in score_files(write_rows(tmp_path / "rollouts.jsonl", rollouts))] == [True, False]


def test_user_columns_survive_and_are_not_suite_labels(read_record):
    record = read_record(*EPISODE, load="heavy", source="generated", wording="formal")
    expected = {"user_load": "heavy", "source": "generated", "wording": "formal"}
    assert (record.model_extra, record.load) == (expected, read_record(*EPISODE).load)
    assert (get_source(record), get_wording(record)) == (None, None)
    generated = trajectory(*EPISODE, initial_state={}, source="generated", wording="unseen")
    assert (get_source(generated), get_wording(generated)) == ("generated", "unseen")


@pytest.mark.parametrize("has_tools", [True, False])
def test_json_exported_from_arrow_loses_its_padding(tmp_path, has_tools):
    import pyarrow as pa

    rows = [
        {"messages": [user("a"), call("order", items=[{"sku": "x"}, {"gift": "y"}])]},
        {"messages": [user("b"), call("weather", city="Oslo")]},
    ]
    if has_tools:
        rows = [rows[0] | {"tools": [tool("order", items={"type": "array"})]}, rows[1] | {"tools": [WEATHER]}]
    padded = pa.Table.from_pylist(rows).to_pylist()
    assert padded[1]["messages"][1]["tool_calls"][0]["function"]["arguments"] == {"items": None, "city": "Oslo"}
    actual = score_files(write_rows(tmp_path / "a.jsonl", padded))
    assert [row.visible for row in actual] == [trajectory(**row).visible for row in rows]


def test_real_nulls_survive_in_a_padded_record(read_record):
    schema = tool("f", note={"type": ["string", "null"]}, other=None)
    as_string = {"role": "assistant", "function_call": {"name": "f", "arguments": '{"x": null}'}}
    record = read_record(user("a"), call("f", note=None, other=None), result("ok"), as_string, tools=[schema])
    assert [made.arguments for made in record.calls] == [{"note": None}, {"x": None}]


@needs_real_data
def test_real_request_log_has_one_record_per_conversation():
    records = list(score_files(REAL_DATA / "logs" / "request_prefixes.jsonl.gz"))
    assert [record.id for record in records] == [f"c{number}-turn2" for number in range(100)]
