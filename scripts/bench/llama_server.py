"""llama.cpp's server as a peer, on loopback, with float32 weights and cache. It takes Llama-shaped models."""

import json
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import torch

from ...curriculum.storage import Json
from ...eval.models.loading import LocalModel
from ...eval.rollouts.evaluation import Policy
from ...eval.rollouts.local import Question
from .decoders import Lanes
from .loopback import free_port
from .subjects import Subject

SLOTS = 16
SLOT_TOKENS = 2048
TUNED = ("--flash-attn", "off")
"""The fastest of those tried on a CPU, with flash attention, a unified cache and n-gram drafts."""


@contextmanager
def llama_server(
    program: str, subject: Subject, max_new_tokens: int, slots: int = SLOTS, tuned: Sequence[str] = TUNED
) -> Iterator[Policy]:
    model = LocalModel(subject.network(), subject.chat, False)
    port = free_port()

    def request(path: str, body: Json | None = None) -> Json:
        with closing(HTTPConnection("127.0.0.1", port, timeout=600)) as connection:
            connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
            return json.load(connection.getresponse())

    def complete(question: Question, lane: int) -> list[int]:
        asked = {"prompt": question.prompt, "n_predict": question.max_length - len(question.prompt), "id_slot": lane}
        greedy = {"samplers": ["top_k"], "top_k": 1, "cache_prompt": True, "return_tokens": True}
        return request("/completion", asked | greedy)["tokens"]

    with tempfile.TemporaryDirectory() as folder:
        _write_gguf(model, file := Path(folder, "model.gguf"))
        options = {
            "--model": file,
            "--host": "127.0.0.1",
            "--port": port,
            "--threads": torch.get_num_threads(),
            "--parallel": slots,
            "--ctx-size": slots * SLOT_TOKENS,
            "--cache-type-k": "f32",
            "--cache-type-v": "f32",
        }
        command = [program, *(str(word) for option in options.items() for word in option), *tuned]
        with (log := Path(folder, "log")).open("w") as output:
            server = subprocess.Popen(command, stdout=output, stderr=output)
        try:
            while True:
                if server.poll() is not None:
                    raise RuntimeError(f"{program} ended: {log.read_text()[-1000:]}")
                with suppress(ConnectionError):
                    if request("/health").get("status") == "ok":
                        break
                time.sleep(0.1)
            yield Lanes(model, max_new_tokens, complete, slots)
        finally:
            server.terminate()
            server.wait()


def _write_gguf(model: LocalModel, path: Path) -> None:
    import gguf

    config, tokenizer = model.network.config, model.chat.tokenizer
    if config.model_type != "llama":
        raise ValueError(f"only a Llama-shaped model can be converted here, not {config.model_type}")
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(model.context_length)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(range(config.vocab_size)))
    kinds = {True: gguf.TokenType.CONTROL, False: gguf.TokenType.NORMAL}
    writer.add_token_types([kinds[token in model.chat.stop_ids] for token in range(config.vocab_size)])
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_eos_token_id(tokenizer.eos_token_id)
    names: Any = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.network.named_parameters():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbours, where transformers pairs a head's two halves.
            weight = weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weight.detach().float().cpu().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
