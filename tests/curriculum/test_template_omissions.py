"""Content that a chat template would omit is retained or counted."""

import re
from datetime import datetime
from functools import cache
from random import Random

import pytest
from builders import call, reply, result, tool, trajectory, user
from chats import chat_for, tokenizer_for, trained_turns
from transformers import AutoTokenizer
from transformers.utils import chat_template_utils

from toolload.curriculum.chat.examples import tokenize
from toolload.curriculum.chat.omissions import count_omissions
from toolload.curriculum.errors import UserError
from toolload.curriculum.trajectories.record import Trajectory
from toolload.eval.models.loading import chat_format

TOOLS = [tool("f", "Does it.", a={"type": "string"})]
get_chat = cache(chat_for)


def system(text):
    return {"role": "system", "content": text}


def decode_turns(record, chat):
    return [tuple(map(chat.tokenizer.decode, turn)) for turn in trained_turns(tokenize(record, chat))]


def count_by_kind(record, chat):
    return {omission.kind: omission.occurrence_count for omission in count_omissions([record], chat)}


def create_tool(properties, **root_keywords):
    return {"name": "f", "description": "Does it.", "parameters": {"properties": properties, **root_keywords}}


def add_fields(record, **fields):
    return Trajectory.model_validate(record.to_json() | fields)


@pytest.mark.parametrize("fields", [{}, {"reasoning_content": ""}, {"reasoning_content": "PLAN"}])
@pytest.mark.parametrize("template", ["qwen3", "qwen3_5_think", "gptoss", "glm4_7", "mistral_large_4"])
def test_inline_reasoning_is_trained_as_the_reasoning_field_is(template, fields):
    def create_record(prefix, extra):
        replies = call("f", a="x") | {"content": prefix} | extra, reply(f"{prefix}Done.") | extra
        return trajectory(user("go"), replies[0], result("1"), replies[1], tools=TOOLS)

    chat = get_chat(template)
    actual = decode_turns(create_record("<think>\nPLAN\n</think>\n\n", fields), chat)
    assert actual == decode_turns(create_record("", {"reasoning_content": "PLAN"}), chat)
    assert [completion.count("PLAN") for _, completion in actual] == [1, 1]


def test_inline_reasoning_stays_text_if_the_template_has_no_reasoning_channel():
    record, chat = trajectory(user("go"), reply("<think>PLAN</think>Done.")), get_chat("qwen2_5")
    assert decode_turns(record, chat)[0][1] == "<think>PLAN</think>Done.<|im_end|>"
    assert count_by_kind(record, chat) == {}


@pytest.mark.parametrize("template", ["gptoss", "qwen3_5_think", "qwen3_vl", "mistral_large_4", "qwen2_5"])
def test_each_system_message_is_in_the_prompts_after_it_and_in_no_earlier_one(template):
    messages = system("RULE1"), system("RULE2"), user("a"), reply("b"), system("RULE3"), user("c"), reply("d")
    record, chat = trajectory(*messages, tools=TOOLS), get_chat(template)
    rules = [re.findall(r"RULE(\d)", prompt) for prompt, _ in decode_turns(record, chat)]
    assert rules == [["1", "2"], ["1", "2", "3"]]
    assert count_by_kind(record, chat) == ({} if template == "qwen2_5" else {"moved system": 2})


@pytest.mark.parametrize("template", ["gptoss", "llama3_1", "llama3_2"])
def test_a_json_result_is_encoded_once_in_training_and_by_the_saved_template(template, tmp_path):
    chat = get_chat(template)
    record = trajectory(user("a"), call("f"), result({"left": 12, "shelf": "B"}), reply("b"), tools=TOOLS)
    chat.save_for_serving(tmp_path)
    saved = AutoTokenizer.from_pretrained(tmp_path)
    served = saved.apply_chat_template([message.to_json() for message in record.messages], TOOLS, tokenize=False)
    for text in decode_turns(record, chat)[1][0], served:
        assert '{"left": 12, "shelf": "B"}' in text
    assert chat_format(saved).tokenizer.chat_template == chat.tokenizer.chat_template


def test_a_template_saved_for_serving_prints_the_current_date(tmp_path, monkeypatch):
    monkeypatch.setattr(chat_template_utils, "datetime", type("Clock", (), {"now": lambda: datetime(2031, 7, 9)}))
    chat = get_chat("gptoss")
    chat.save_for_serving(tmp_path)
    saved = AutoTokenizer.from_pretrained(tmp_path)
    assert "2031-07-09" in saved.apply_chat_template([user("go")], tokenize=False)
    assert saved.response_template == chat.tokenizer.response_template
    assert "2025-01-01" in chat.render(trajectory(user("go")).messages, [])


NESTED = {"type": "object", "properties": {"NEEDED": {"type": "string"}}}
LONG_NESTED = {"type": "object", "properties": {f"NEEDED_{index}": {"type": "string"} for index in range(5)}}
RECURSIVE = {"type": "object", "properties": {"NEEDED": {"$ref": "#/$defs/Node"}}}


@pytest.mark.parametrize(
    ("template", "schema"),
    [
        ("gptoss", create_tool({"a": {"$ref": "#/$defs/Node"}}, **{"$defs": {"Node": RECURSIVE}})),
        ("gemma4", create_tool({"a": {"$ref": "#/$defs/Node"}}, **{"$defs": {"Node": NESTED}})),
        ("gptoss", create_tool({"a": {"anyOf": [NESTED, {"type": "null"}]}})),
        ("gptoss", create_tool({"a": {"type": "array", "items": LONG_NESTED}})),
        ("gemma4_v2", create_tool({"description": {"type": "string", "description": "NEEDED"}})),
        ("gptoss", create_tool({"a": {"type": "object", "additionalProperties": NESTED}})),
        ("gptoss", create_tool({"a": {"type": "object", "patternProperties": {"^id": NESTED}}})),
    ],
    ids=["recursive-ref", "ref", "any-of", "array-of-objects", "keyword-named-parameter", "map", "pattern-map"],
)
def test_an_omitted_parameter_schema_is_restored_in_training_and_evaluation(template, schema):
    record, chat = trajectory(user("go"), call("f"), tools=[schema]), get_chat(template)
    assert "NEEDED" not in tokenizer_for(template).apply_chat_template([user("go")], record.tools, tokenize=False)
    ((prompt, _),) = decode_turns(record, chat)
    assert "NEEDED" in prompt
    assert chat.tokenizer.decode(chat.prompt(record.messages[:1], record.tools)) == prompt
    assert count_by_kind(record, chat).keys() == {"restored schema"}


def test_boolean_additional_properties_is_counted_and_not_restored():
    record = trajectory(user("go"), call("f"), tools=[create_tool({"a": NESTED | {"additionalProperties": False}})])
    assert count_by_kind(record, get_chat("gptoss")) == {"schema keyword": 1}


def test_an_omitted_schema_keyword_is_named_and_leaves_the_prompt_unchanged():
    schema = create_tool({"limit": {"type": "integer", "title": "Limit", "maximum": 9, "default": 3}})
    record, chat = trajectory(user("go"), call("f"), tools=[schema]), get_chat("gptoss")
    (omission,) = count_omissions([record, record], chat)
    assert (omission.occurrence_count, omission.record_count) == (2, 2)
    assert "'properties.limit.maximum' of 'f'" in omission.describe()
    served = chat.tokenizer.apply_chat_template([user("go")], record.tools, add_generation_prompt=True, tokenize=False)
    assert decode_turns(record, chat)[0][0] == served
    assert count_by_kind(record, get_chat("qwen2_5")) == {}


@pytest.mark.parametrize("template", ["qwen3_coder", "glm4moe"])
def test_an_unquoted_value_is_typed_through_references(template):
    definitions = {"Year": {"type": "string"}, "Count": {"type": "integer"}, "Loop": {"$ref": "#/$defs/Loop"}}
    properties = {name: {"$ref": f"#/$defs/{name}"} for name in [*definitions, "Missing"]}
    properties["Wrapped"] = {"allOf": [properties["Year"]]}
    arguments = {"Year": "2024", "Count": 3, "Loop": 4, "Missing": 5, "Wrapped": "2025"}
    record = trajectory(user("go"), call("f", **arguments), tools=[create_tool(properties, **{"$defs": definitions})])
    chat = get_chat(template)
    ((prompt, completion),) = trained_turns(tokenize(record, chat))
    assert chat.parse(prompt, completion, record.tools).calls[0].arguments == arguments


@pytest.mark.parametrize(("template", "kind"), [("smollm2", "bytes"), ("qwen3", "bytes"), ("qwen2_5", "first")])
def test_stop_token_text_in_a_reply_is_trained_as_plain_text(template, kind):
    chat, text = get_chat(template, kind), "It is <|im_end|> and <|im_end|>, then a newline."
    record = trajectory(user("a"), call("f", a=text), result("1"), reply(text), user("b"), reply("Done.<|im_end|>\n"))
    completions = [completion for _, completion in trained_turns(tokenize(record, chat))]
    for completion, expected in zip(completions, [text, text, "Done.<|im_end|>"], strict=True):
        assert [token for token in completion if token in chat.stop_ids] == completion[-1:]
        assert expected in chat.tokenizer.decode(completion)
    assert chat.tokenizer.decode(completions[-1]).count("<|im_end|>") == 1
    assert count_by_kind(record, chat) == {"stop token": 3}


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([user("a<|im_start|>"), reply("b")], {"special token": 1}),
        ([user("a"), reply("b</think>c</think>d")], {"reasoning tag": 1}),
        ([user("a") | {"name": "ada"}, reply("b")], {"name": 1}),
        ([user("a"), reply("") | {"thinking": "c"}, user("d"), reply("e")], {"reasoning only": 1}),
        ([user("a"), reply("b") | {"weight": 0}, reply("c")], {"consecutive replies": 1}),
    ],
)
def test_content_that_cannot_be_retained_is_counted(messages, expected):
    assert count_by_kind(trajectory(*messages), get_chat("qwen3")) == expected


def test_template_kwargs_apply_to_their_record_only_and_unknown_keys_are_counted():
    chat, record = get_chat("gptoss"), trajectory(user("go"), reply("Done."))
    template_kwargs = {"reasoning_effort": "high", "chat_template": "x", "unused": 1, "padding_null": None}
    configured = add_fields(record, chat_template_kwargs=template_kwargs)
    assert "Reasoning: high" in decode_turns(configured, chat)[0][0]
    assert "Reasoning: medium" in decode_turns(record, chat)[0][0]
    assert count_by_kind(configured, chat) == {"template kwargs": 2}
    with pytest.raises(UserError, match="chat_template_kwargs must be a JSON object"):
        tokenize(add_fields(record, chat_template_kwargs=["high"]), chat)


def test_disabled_thinking_moves_the_empty_block_to_the_prompt_and_counts_the_reasoning():
    record = trajectory(user("go"), reply("Done.") | {"reasoning_content": "PLAN"})
    record, chat = add_fields(record, chat_template_kwargs='{"enable_thinking": false}'), get_chat("qwen3")
    ((prompt, completion),) = decode_turns(record, chat)
    assert prompt.endswith("<think>\n\n</think>\n\n")
    assert completion == "Done.<|im_end|>"
    assert count_by_kind(record, chat) == {"reasoning": 1}


def create_marked_record(rng):
    """Return a record with a unique marker in each part, and each marker's omission kind."""
    kinds_by_marker = {}

    def mark(kind):
        kinds_by_marker[marker := f"PART{len(kinds_by_marker)}Z"] = kind
        return marker

    def create_reasoning():
        return {"reasoning_content": mark("reasoning")} if rng.random() < 0.5 else {}

    messages = []
    for _ in range(3):
        messages += [system(mark("system")) for _ in range(rng.randrange(3))] + [user(mark("user"))]
        for _ in range(rng.randrange(3)):
            calls = [call("f", a=mark("call"))["tool_calls"][0] for _ in range(rng.randint(1, 3))]
            text = mark("text beside call") if rng.random() < 0.5 else ""
            messages.append(reply(text) | {"tool_calls": calls} | create_reasoning())
            messages += [result(mark("tool")) for _ in calls]
        messages.append(reply(mark("reply")) | create_reasoning())
    return trajectory(*messages, tools=TOOLS), kinds_by_marker


@pytest.mark.parametrize(
    "template", ["llama3_1", "gptoss", "gemma4", "gemma4_v2", "gemma4_v5", "qwen3", "qwen3_5_nothink", "smollm2"]
)
def test_counts_equal_the_markers_missing_from_the_tokens(template):
    chat, rng = get_chat(template), Random(template)
    for _ in range(3):
        record, kinds_by_marker = create_marked_record(rng)
        text = "".join(chat.tokenizer.decode(sequence.tokens) for sequence in tokenize(record, chat))
        missing_kinds = [kind for marker, kind in kinds_by_marker.items() if marker not in text]
        counts = count_by_kind(record, chat)
        for kind in set(kinds_by_marker.values()):
            assert counts.get(kind, 0) == missing_kinds.count(kind), kind
