from importlib.resources import files

import pytest
from builders import call, reply, result, tool, trajectory, user
from chats import trained_turns
from transformers import AutoTokenizer

from toolload.curriculum.chat.examples import tokenize
from toolload.curriculum.chat.format import ChatFormat
from toolload.curriculum.errors import UserError
from toolload.eval.models.loading import chat_format
from toolload.eval.models.tiny import tiny_model_folder

TOOLS = [tool("weather", "Get the weather.", city={"type": "string"}, days={"type": "integer"})]
PARALLEL = call("weather", city="Rome", days=2)
PARALLEL["tool_calls"] += call("weather", city='北京 "x"', days=3)["tool_calls"]
RECORD = trajectory(
    {"role": "system", "content": "Be brief."},
    *(user("Oslo?"), call("weather", city="Oslo"), result({"c": 3}), reply("Cold.")),
    *(user("And two more?"), PARALLEL, result("warm"), result("mild"), reply("Better.")),
    tools=TOOLS,
)


def chat_for(template):
    tokenizer = AutoTokenizer.from_pretrained(tiny_model_folder())
    tokenizer.add_special_tokens({"bos_token": "<|begin_of_text|>", "extra_special_tokens": ["<|eot_id|>"]})
    tokenizer.chat_template = (files("trl") / "chat_templates" / f"{template}.jinja").read_text(encoding="utf-8")
    return chat_format(tokenizer)


@pytest.mark.parametrize(
    ("template", "own", "sequences"),
    [
        ("smollm2", True, 1),
        ("qwen2_5", False, 1),
        ("qwen3_instruct_2507", False, 1),
        ("qwen3", False, 4),
        ("qwen3_coder", False, 1),
        ("llama3_1", False, 1),
    ],
)
def test_each_turn_is_trained_after_its_inference_prompt_and_parses_back(template, own, sequences):
    chat = chat_for(template)
    assert chat.uses_own_template == own
    tokenized = tokenize(RECORD, chat)
    assert len(tokenized) == sequences
    shown = chat.as_shown(RECORD.messages)
    assert [made for message in shown for made in message.calls] == RECORD.calls
    replies = [at for at, message in enumerate(shown) if message.role == "assistant"]
    for at, (prompt, completion) in zip(replies, trained_turns(tokenized), strict=True):
        history = [message.to_json() for message in shown[:at]]
        served = chat.tokenizer.apply_chat_template(history, tools=TOOLS, add_generation_prompt=True)
        assert prompt == served["input_ids"]
        assert prompt.count(chat.tokenizer.bos_token_id) <= 1
        assert completion[-1] in chat.stop_ids
        parsed = chat.parse(prompt, completion, TOOLS)
        assert (parsed.calls, parsed.content.strip()) == (shown[at].calls, shown[at].content)


def test_the_tool_template_shows_all_of_a_schema():
    chat = chat_for("smollm2")
    stops = {
        "type": "array",
        "items": {"type": "object", "properties": {"items": {"type": "string"}}, "required": ["items"]},
    }
    mode = {"type": "string", "enum": ["bus", "火车"], "description": "How."}
    tools = [
        tool(
            "go",
            "Travel.",
            stops=stops,
            mode=mode,
            when={"anyOf": [{"type": "string"}, {"type": "null"}], "default": None},
            free=True,
        )
    ]
    assert (
        'go(stops?: [{items: string}], mode?: string (enum ["bus", "火车"]) (How.), '
        "when?: string | null (default null), free?: true) Travel.\n"
    ) in chat.render(RECORD.messages[1:2], tools)


@pytest.mark.parametrize(
    "text",
    [
        '<call>weather {"city": }</call>',
        "<call>weather {}</call><call>weather {</call>",
        "<call>{}</call>",
        "<call>weather</call>",
        "<call>weather",
        '<call>weather {"city": "\\ud800"}</call>',
        "<call>weather {}",
        "<call>weather " + '{"a":' * 5000 + "</call>",
    ],
    ids=range(8),
)
def test_a_malformed_call_is_a_parse_error_that_keeps_its_text(text):
    chat = chat_for("smollm2")
    parsed = chat.parse(chat.prompt(RECORD.messages[:2], TOOLS), chat.encode([text + "<|im_end|>"])[0], TOOLS)
    assert (parsed.reply_error, parsed.content, parsed.calls) == ("parse_error", text, [])


def test_a_weight_of_zero_keeps_a_turn_out_of_the_loss():
    chat = chat_for("smollm2")
    record = trajectory(user("a"), reply("wrong") | {"weight": 0}, user("b"), reply("right"), user("bye"))
    ((tokens, trained),) = tokenize(record, chat)
    assert chat.tokenizer.decode(tokens[trained]) == "right<|im_end|>"
    with pytest.raises(UserError, match="no assistant message"):
        tokenize(trajectory(user("a")), chat)


def test_an_openai_refusal_is_trained_and_an_empty_reply_is_not():
    chat = chat_for("smollm2")
    ((tokens, trained),) = tokenize(
        trajectory(user("a"), reply(None), user("b"), reply(None) | {"refusal": "No."}), chat
    )
    assert chat.tokenizer.decode(tokens[trained]) == "No.<|im_end|>"


@pytest.mark.parametrize("template", ["smollm2", "qwen3_instruct_2507", "llama3_1"])
def test_results_that_came_back_out_of_order_are_shown_in_the_order_of_their_calls(template):
    both = {
        "role": "assistant",
        "tool_calls": [made | {"id": id} for id, made in zip("ab", PARALLEL["tool_calls"], strict=True)],
    }
    record = trajectory(
        user("?"), both, result("SECOND") | {"tool_call_id": "b"}, result("FIRST") | {"tool_call_id": "a"}
    )
    text = chat_for(template).render(record.messages, TOOLS)
    assert text.index("FIRST") < text.index("SECOND")


def test_a_template_whose_calls_cannot_be_read_back_is_refused():
    tokenizer = chat_for("qwen2_5").tokenizer
    tokenizer.chat_template = tokenizer.chat_template.replace("tool_call>", "invoke>")
    with pytest.raises(UserError, match="cannot be read back"):
        ChatFormat(tokenizer)
