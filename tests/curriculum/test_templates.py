"""Every template in TRL's collection works or is refused, as docs/templates.md says."""

import re
from datetime import datetime
from pathlib import Path
from random import Random

import pytest
from builders import call, reply, result, tool, trajectory, user
from chats import (
    MARKUP,
    TEMPLATES,
    WORDS,
    chat_for,
    random_calls,
    random_menu,
    random_record,
    tokenizer_for,
    trained_turns,
)
from transformers import AutoTokenizer
from transformers.utils import chat_template_utils

from toolload.curriculum.chat.examples import tokenize, trained_places
from toolload.curriculum.chat.format import ChatFormat, is_read_back
from toolload.curriculum.errors import UserError
from toolload.curriculum.trajectories.record import Message
from toolload.eval.models.loading import chat_format

NAMED = ["qwen2_5", "qwen3", "qwen3_5_think", "qwen3_coder", "llama3_1", "gptoss", "glm4moe", "gemma4", "bare_list"]
TOOLS = [tool("f", "Does it.", a={"type": "string", "description": "A."})]
ASKED = trajectory(user("go")).messages
PAGE = (Path(__file__).parents[2] / "docs" / "templates.md").read_text(encoding="utf-8")
DOCUMENTED = {
    name: handling
    for names, handling in re.findall(r"^\| (`\w+`(?:, `\w+`)*) \| (.*) \|$", PAGE, re.MULTILINE)
    for name in re.findall(r"\w+", names)
}


def handling(chat):
    if chat.uses_own_template:
        return "toolload's template"
    notes = {
        "one call a turn": chat.showing.one_call_a_turn,
        "no reasoning": chat.showing.drops_reasoning,
        "no text beside calls": chat.showing.drops_text_beside_calls,
        "date pinned": "strftime_now" in chat.tokenizer.chat_template,
    }
    misread = [f"misreads {what}" for what in chat.misreads]
    return "; ".join(["works", *(note for note, holds in notes.items() if holds), *misread])


def assert_trained_as_served(chat, record):
    shown = chat.as_shown(record.messages)
    conversation = chat.showing.for_template(shown)
    turns = trained_turns(tokenize(record, chat))
    for at, (prompt, completion) in zip(trained_places(shown), turns, strict=True):
        served = chat.tokenizer.apply_chat_template(conversation[:at], record.tools, add_generation_prompt=True)
        assert prompt == served["input_ids"]
        assert [token in chat.stop_ids for token in completion] == [False] * (len(completion) - 1) + [True]
        assert is_read_back(shown[at], chat.parse(prompt, completion, record.tools))


def written(chat, message, tools=TOOLS):
    return chat.exchange(ASKED, Message.model_validate(message), tools)


def parsed(chat, text, tools=TOOLS):
    """The text, ended as the template ends a call."""
    prompt, completion = written(chat, call("f"), tools)
    return chat.parse(prompt, chat.encode([text])[0] + completion[-1:], tools)


@pytest.mark.parametrize("template", TEMPLATES)
def test_every_template_works_or_is_refused_as_the_manual_says(template):
    is_listed = template in DOCUMENTED
    try:
        chat = chat_for(template)
    except UserError as error:
        found = "refused: " + re.findall("writes for (.*) cannot be read back", str(error))[0] + " cannot be read back"
    else:
        found = handling(chat)
        assert_trained_as_served(
            chat, random_record(Random(template), turns=2 if is_listed and not chat.uses_own_template else 1)
        )
    # A newer TRL may bring more.
    assert found == DOCUMENTED.get(template if is_listed else template.removesuffix("_training"), found)


def test_the_manual_lists_real_templates_and_the_named_families_work():
    assert DOCUMENTED.keys() <= TEMPLATES.keys()
    assert len(DOCUMENTED) > 100
    assert all(DOCUMENTED[name].startswith("works") and "misreads" not in DOCUMENTED[name] for name in NAMED)


@pytest.mark.parametrize("template", [*NAMED, "smollm2", "glm4_7"])
def test_random_calls_parse_back_and_damaged_ones_never_crash_or_vanish(template):
    chat, rng = chat_for(template), Random(template)
    tools = random_menu(rng)
    for _ in range(25):
        message = Message.model_validate(random_calls(rng, tools))
        prompt, completion = chat.exchange(ASKED, message, tools)
        assert repr(sort(chat.parse(prompt, completion, tools))) == repr(sort(chat.as_shown([message])[0]))
        for _ in range(3):
            at = rng.randrange(len(completion))
            noise = rng.choice([[], completion[rng.randrange(len(completion)) :][:5], *chat.encode(WORDS + MARKUP)])
            damaged = completion[:at] + noise + completion[at + rng.randrange(6) :]
            found = chat.parse(prompt, damaged, tools)
            found.model_dump_json()
            if found.reply_error:
                assert not found.calls
                assert chat.tokenizer.decode(damaged).startswith(found.content)


def sort(message):
    """For comparing types too: True equals 1. Gemma sorts arguments by name."""
    return [(made.name, sorted(made.arguments.items())) for made in message.calls]


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("qwen3", '<tool_call>{"name": "f", "arguments": {}}</tool_call><tool_call>{"name": "f",</tool_call>'),
        ("qwen3_coder", "<tool_call>\n<function=f>\n</function>\n</tool_call><tool_call>\nf(a=1)</tool_call>"),
        ("qwen3_coder", "<tool_call>\n<function=f>\n<parameter=a>\nx\n</function>\n</tool_call>"),
        ("glm4moe", "<tool_call>f\n<arg_key>a</arg_key>\nx</tool_call>"),
        ("gemma4", "<|tool_call>f{}<tool_call|>"),
        ("gptoss", " to=functions.f<|message|>{'a'}"),
        ("llama3_1", '{"name": "f", "parameters": {"a": }}'),
        ("bare_list", '[{"name": "f", "arguments": {}}, {"name": "f"'),
    ],
)
def test_a_malformed_call_is_a_parse_error_in_every_form(template, text):
    found = parsed(chat_for(template), text)
    assert (found.reply_error, found.content, found.calls) == ("parse_error", text, [])


def test_gpt_oss_is_understood_as_it_really_writes():
    text = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>commentary to=functions.f "
    found = parsed(chat_for("gptoss"), text + '<|constrain|>json<|message|>{"a": "x"}')
    assert (sort(found), found.thinking) == ([("f", [("a", "x")])], "Hm.")


def test_llama_is_understood_as_it_really_writes():
    tokenizer = tokenizer_for("llama3_1")
    chat = chat_format(tokenizer, [tokenizer.convert_tokens_to_ids("<|eom_id|>")])
    (generated,) = chat.encode(['<|python_tag|>{"type": "function", "name": "f", "parameters": {"a": "x"}}<|eom_id|>'])
    found = chat.parse(chat.prompt(ASKED, TOOLS), generated, TOOLS)
    assert (sort(found), found.content) == ([("f", [("a", "x")])], "")


def test_a_bare_list_that_holds_no_calls_is_a_reply():
    assert parsed(chat_for("bare_list"), "[1, 2] are left").content == "[1, 2] are left"


@pytest.mark.parametrize("template", ["qwen3_coder", "qwen3_coder_v2", "glm4moe"])
def test_unquoted_values_get_their_type_back_whatever_the_schema_leaves_open(template):
    schemas = {"any": {}, "ref": {"$ref": "#/$defs/X"}, "n": {"type": "integer"}, "code": {"enum": ["1"]}, "zip": {}}
    arguments = {"any": [1, "it's"], "ref": {"b": False}, "n": None, "code": "1", "zip": "007"}
    chat, tools = chat_for(template), [tool("f", **schemas)]
    assert chat.parse(*written(chat, call("f", **arguments), tools), tools).calls[0].arguments == arguments


@pytest.mark.parametrize("field", ["reasoning_content", "thinking", "reasoning"])
@pytest.mark.parametrize("template", ["qwen3", "qwen3_5_think", "gptoss", "glm4_7", "gemma4", "qwen3_5_nothink"])
def test_reasoning_is_trained_once_if_the_prompt_allows_it_and_leaves_the_history(template, field):
    chat = chat_for(template)
    thinking = call("f", a="x") | {field: "PONDER", "content": "Wait."}
    thinking["tool_calls"] *= 2
    record = trajectory(user("a"), thinking, result("1"), result("2"), reply("b"), user("c"), reply("d"), tools=TOOLS)
    sequences = tokenize(record, chat)
    trained = "".join(chat.tokenizer.decode(tokens[at]) for tokens, at in sequences)
    assert trained.count("PONDER") == (template != "qwen3_5_nothink")
    assert "PONDER" not in chat.tokenizer.decode(sequences[-1].tokens)
    assert "PONDER" not in chat.parse(*written(chat, thinking), TOOLS).content


@pytest.mark.parametrize("template", NAMED)
def test_a_greeting_and_sparse_schemas_are_ordinary_input(template):
    chat, sparse = chat_for(template), tool("f", any={}, either={"type": ["string", "null"]}, list={"type": "array"})
    messages = {"role": "system", "content": "Help."}, reply("Hi!"), user("go"), call("g"), result("1"), reply("Done.")
    sequences = tokenize(trajectory(*messages, tools=[sparse, {"name": "g"}]), chat)
    assert "Done." in chat.tokenizer.decode(sequences[-1].tokens[sequences[-1].trained])


def test_gemma_names_each_result_after_its_own_call():
    both = call("f") | {"tool_calls": call("f")["tool_calls"] + call("g")["tool_calls"]}
    text = chat_for("gemma4").render(trajectory(user("a"), both, result("1"), result("2")).messages, TOOLS)
    assert re.findall(r"response:(\w)", text) == ["f", "g"]


@pytest.mark.parametrize("template", ["gptoss", "llama3_2"])
def test_a_date_in_the_template_is_the_same_on_every_day_and_in_a_checkpoint(template, monkeypatch, tmp_path):
    def on(day):
        monkeypatch.setattr(chat_template_utils, "datetime", type("Day", (), {"now": lambda: day}))

    on(datetime(2025, 1, 1))
    expected = tokenizer_for(template).apply_chat_template([user("go")], TOOLS, tokenize=False)
    on(datetime(2031, 7, 9))
    assert tokenizer_for(template).apply_chat_template([user("go")], TOOLS, tokenize=False) != expected
    chat = chat_for(template)
    chat.tokenizer.save_pretrained(tmp_path)
    saved = AutoTokenizer.from_pretrained(tmp_path)
    assert chat.render(ASKED, TOOLS) == saved.apply_chat_template([user("go")], TOOLS, tokenize=False) == expected
    assert chat_format(saved).tokenizer.chat_template == chat.tokenizer.chat_template


@pytest.mark.parametrize("lost", ["tool | tojson", "tool_call.arguments | tojson", "message.content"])
def test_a_template_that_drops_schemas_calls_or_results_is_replaced_in_the_checkpoint_too(lost, tmp_path, caplog):
    caplog.set_level("INFO", "toolload")
    chat = chat_for(TEMPLATES["qwen2_5"].replace(f"{{{{- {lost} }}}}", ""))
    assert "using toolload's tool template" in caplog.text
    chat.tokenizer.save_pretrained(tmp_path)
    reloaded = ChatFormat(AutoTokenizer.from_pretrained(tmp_path))
    assert written(reloaded, call("f", a="x")) == written(chat, call("f", a="x"))
    assert reloaded.tokenizer.response_template == chat.tokenizer.response_template


def test_bos_comes_once_and_the_end_is_trained_though_it_is_also_the_padding():
    tokenizer = tokenizer_for("llama3_1")
    tokenizer.add_bos_token, tokenizer.pad_token = True, "<|eot_id|>"
    assert tokenizer.encode("a")[0] == tokenizer.bos_token_id
    ((tokens, trained),) = tokenize(trajectory(user("a"), reply("b")), chat_format(tokenizer))
    assert tokens.tolist().count(tokenizer.bos_token_id) == 1
    assert tokenizer.decode(tokens[trained]) == "b<|eot_id|>"


def test_nothing_is_cut_at_the_tokenizer_s_own_limit():
    tokenizer = tokenizer_for("qwen2_5")
    tokenizer.model_max_length = 64
    tokenizer.backend_tokenizer.enable_truncation(64)
    ((tokens, trained),) = tokenize(trajectory(user("a " * 2000), reply("b " * 2000)), chat_format(tokenizer))
    assert tokenizer.decode(tokens[trained]) == "b " * 2000 + "<|im_end|>"
