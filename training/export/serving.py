"""The commands that serve an export as it was evaluated. The flags are those of vLLM 0.36."""

import json
import re
from typing import NamedTuple

from ...curriculum.chat import probes
from ...curriculum.chat.format import ChatFormat
from ...curriculum.storage import Json
from ...curriculum.text import format_command
from ...curriculum.trajectories.record import Message
from ...eval.models.hub import split_revision

ADAPTER_NAME = "tuned"
BASE_URL = "http://localhost:8000/v1"

_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
"""The values that --max-lora-rank accepts."""
_UNSUPPORTED_ADAPTER_KEYS = (
    "modules_to_save",
    "trainable_token_indices",
    "use_dora",
    "lora_bias",
    "layer_replication",
    "alora_invocation_tokens",
)
_TOOL_PARSERS = (
    # A pattern in the template's rendering of a call, the tool parser, and the reasoning parser that goes with it.
    (r"<tool_call>\s*\{.*<\|end_of_text\|>", "granite4", "deepseek_r1"),
    (r"<tool_call>\s*\{", "hermes", "qwen3"),
    (r"<tool_call>\s*<function=", "qwen3_xml", "qwen3"),
    (r"<tool_call>\w+\n<arg_key>", "glm45", "glm45"),
    (r"<tool_call>\w+<arg_key>", "glm47", "glm47"),
    (r"<\|tool_call>call:", "gemma4", "gemma4"),
    (r"\[TOOL_CALLS\]", "mistral", "mistral"),
    (r"to=functions\.", "openai", "openai_gptoss"),
    (r"<\|tool_call_start\|>\[\w+\(", "lfm2", "deepseek_r1"),
    (r'<function name="', "minicpm5", "deepseek_r1"),
    (r"<function_calls>\w+\(", "olmo3", "olmo3"),
    (r'\A\{"name": "\w+", "parameters"', "llama3_json", "deepseek_r1"),
)
_FALLBACK_TOOL_PARSER = "hermes"
"""vLLM refuses tools without a parser. This one returns what it cannot parse as text, with the special tokens."""


class Parsers(NamedTuple):
    tool_parser: str | None
    """None if vLLM has no parser for this template's calls."""
    reasoning_parser: str | None


class ServingConfig(NamedTuple):
    parsers: Parsers
    dtype: str | None
    """None for an adapter."""
    adapter_config: Json | None
    """None for merged weights."""
    adds_stop_tokens: bool
    """Whether the template ends a turn with a token that the base model does not stop at."""


def select_parsers(chat: ChatFormat) -> Parsers:
    def render_reply(reply: Message) -> str:
        return chat.tokenizer.decode(chat.exchange([probes.REQUEST], reply, probes.TOOLS)[1])

    call_text = render_reply(probes.CALLING)
    for pattern, tool_parser, reasoning_parser in _TOOL_PARSERS:
        if re.search(pattern, call_text, re.DOTALL):
            # A <think> parser takes a reply with no </think> for reasoning, so it suits only models that write one.
            closes_reasoning = "</think>" in render_reply(probes.ANSWER)
            is_needed = closes_reasoning or tool_parser in ("gemma4", "openai")
            return Parsers(tool_parser, reasoning_parser if is_needed else None)
    return Parsers(None, None)


def format_serving_commands(config: ServingConfig, directory: str, base_model: str) -> str:
    """Return shell lines, with comments, that serve the export in `directory` and evaluate the server."""
    directory = f"./{directory}" if directory.startswith("-") else directory
    is_adapter = config.adapter_config is not None
    if config.adapter_config is not None and (feature := _find_unsupported_feature(config.adapter_config)):
        return f"# vLLM cannot load an adapter with {feature}. To serve it, export again without --adapter."
    tool_parser, reasoning_parser = config.parsers
    vllm_command = ["vllm", "serve"]
    if config.adapter_config is None:
        vllm_command += [directory, "--dtype", str(config.dtype)]  # by default it casts float32 to 16 bits
    else:
        vllm_command += _build_adapter_arguments(config.adapter_config, directory, base_model)
    # "vllm" still takes the stop tokens from the served model, which for an adapter is its base.
    vllm_command += ["--generation-config", directory if is_adapter and config.adds_stop_tokens else "vllm"]
    vllm_command += ["--enable-auto-tool-choice", "--tool-call-parser", tool_parser or _FALLBACK_TOOL_PARSER]
    if reasoning_parser:
        vllm_command += ["--reasoning-parser", reasoning_parser]
    if is_adapter and base_model.startswith("mistralai/"):  # vLLM would prefer their own format, which has no template
        vllm_command += ["--tokenizer-mode", "hf", "--config-format", "hf", "--load-format", "hf"]

    eval_command = ["toolload", "eval", ADAPTER_NAME if is_adapter else directory, "--base-url", BASE_URL]
    eval_command += ["--out", "evals/served"]
    lines = []
    if not is_adapter:
        lines += [
            "# With transformers",
            format_command("transformers", "serve", directory),
            format_command(*eval_command),
        ]
    if tool_parser:
        lines.append("# With vLLM")
    else:
        lines.append("# With vLLM, which returns this template's calls as text; --parse-with parses them")
        eval_command += ["--parse-with", directory]
    return "\n".join([*lines, format_command(*vllm_command), format_command(*eval_command)])


def _build_adapter_arguments(adapter_config: Json, directory: str, base_model: str) -> list[str]:
    repository, revision = split_revision(base_model)
    # vLLM reads a value with a comma as JSON.
    module = (
        json.dumps({"name": ADAPTER_NAME, "path": directory}) if "," in directory else f"{ADAPTER_NAME}={directory}"
    )
    max_rank = next(rank for rank in _LORA_RANKS if rank >= _get_rank(adapter_config))
    return [
        repository,
        *(["--revision", revision] if revision else []),
        *["--enable-lora", "--lora-modules", module, "--max-lora-rank", str(max_rank)],
        *["--chat-template", f"{directory}/chat_template.jinja"],
    ]


def _find_unsupported_feature(adapter_config: Json) -> str | None:
    if adapter_config.get("peft_type") != "LORA":
        return f"peft_type {adapter_config.get('peft_type')}"
    if adapter_config.get("bias", "none") != "none":
        return "trained biases"
    if (rank := _get_rank(adapter_config)) > _LORA_RANKS[-1]:
        return f"rank {rank}"
    return next((key for key in _UNSUPPORTED_ADAPTER_KEYS if adapter_config.get(key)), None)


def _get_rank(adapter_config: Json) -> int:
    return max([adapter_config["r"], *(adapter_config.get("rank_pattern") or {}).values()])
