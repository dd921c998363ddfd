"""The serving commands that export prints."""

import json
import shlex

import pytest
from chats import chat_for

from toolload.training.export.paths import get_portable_model_name
from toolload.training.export.serving import Parsers, ServingConfig, format_serving_commands, select_parsers

LORA = {"peft_type": "LORA", "r": 24}
HERMES = Parsers("hermes", None)


def parse_commands(config, directory, base_model="Qwen/Qwen3-4B-Instruct-2507"):
    lines = format_serving_commands(config, directory, base_model).splitlines()
    return [arguments for line in lines if (arguments := shlex.split(line, comments=True))]


def get_option(arguments, name):
    return arguments[arguments.index(name) + 1]


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("qwen3_instruct_2507", ("hermes", None)),
        ("qwen3", ("hermes", "qwen3")),
        ("qwen3_5_think", ("qwen3_xml", "qwen3")),
        ("qwen3_5_nothink", ("qwen3_xml", None)),
        ("llama3_1", ("llama3_json", None)),
        ("gemma4", ("gemma4", "gemma4")),
        ("glm4moe", ("glm45", "glm45")),
        ("glm4_7", ("glm47", "glm47")),
        ("gptoss", ("openai", "openai_gptoss")),
        ("mistral_medium_3_5", ("mistral", None)),
        ("olmo3_instruct", ("olmo3", None)),
        ("smollm2", (None, None)),
    ],
)
def test_parsers_match_the_template(template, expected):
    assert select_parsers(chat_for(template)) == expected


def test_merged_commands_quote_the_directory_and_keep_the_dtype():
    directory = "my models/$(it's)"
    serve, _, vllm, evaluate = parse_commands(ServingConfig(HERMES, "float32", None, False), directory)
    assert serve == ["transformers", "serve", directory]
    options = "--dtype float32 --generation-config vllm --enable-auto-tool-choice --tool-call-parser hermes"
    assert vllm == ["vllm", "serve", directory, *options.split()]
    assert evaluate[:3] == ["toolload", "eval", directory]
    assert "--parse-with" not in evaluate


def test_adapter_command_names_the_base_model_and_a_rank_that_vllm_accepts():
    vllm, evaluate = parse_commands(ServingConfig(HERMES, None, LORA, False), "out", "org/name@refs/pr/3")
    assert vllm[:5] == ["vllm", "serve", "org/name", "--revision", "refs/pr/3"]
    assert get_option(vllm, "--lora-modules") == f"{evaluate[2]}=out"
    assert get_option(vllm, "--max-lora-rank") == "32"
    assert get_option(vllm, "--chat-template") == "out/chat_template.jinja"
    assert get_option(vllm, "--generation-config") == "vllm"


def test_adapter_with_the_builtin_template_gets_its_stop_tokens_and_parse_with():
    vllm, evaluate = parse_commands(ServingConfig(Parsers(None, None), None, LORA, True), "a,b")
    assert json.loads(get_option(vllm, "--lora-modules")) == {"name": "tuned", "path": "a,b"}
    assert get_option(vllm, "--generation-config") == get_option(evaluate, "--parse-with") == "a,b"


@pytest.mark.parametrize(
    "feature", [{"use_dora": True}, {"trainable_token_indices": [2]}, {"r": 1024}, {"bias": "all"}]
)
def test_adapter_that_vllm_rejects_gets_no_command(feature):
    assert parse_commands(ServingConfig(HERMES, None, LORA | feature, False), "out") == []


def test_hub_cache_path_becomes_the_hub_id_and_commit():
    commit = "0123456789" * 4
    path = f"/home/user/.cache/huggingface/hub/models--org--name/snapshots/{commit}"
    assert get_portable_model_name(path) == f"org/name@{commit}"
