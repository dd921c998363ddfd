"""The training data as tokens."""

import hashlib
import inspect
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from importlib.resources import files

from pydantic_core import to_json

from ...curriculum.chat.examples import TokenSequence, tokenize
from ...curriculum.chat.format import ChatFormat
from ...curriculum.errors import UserError, located
from ...curriculum.progress import tracked
from ...curriculum.trajectories.readers.calls import split_reasoning
from ...curriculum.trajectories.record import Trajectory, pair_results
from .token_cache import cached

Tokens = dict[str, list[TokenSequence]]


def tokenize_all(trajectories: Sequence[Trajectory], chat: ChatFormat, skip_invalid: bool = False) -> Tokens:
    """With `skip_invalid`, a record that cannot be trained on has no sequences."""
    examples = cached(_key(trajectories, chat, skip_invalid), lambda: _tokenized(trajectories, chat, skip_invalid))
    return {trajectory.id: sequences for trajectory, sequences in zip(trajectories, examples, strict=True)}


def _tokenized(trajectories: Sequence[Trajectory], chat: ChatFormat, skip: bool) -> Iterator[list[TokenSequence]]:
    for trajectory in tracked("Tokenising", trajectories, len(trajectories)):
        try:
            with located(f"record {trajectory.id}"):
                sequences = tokenize(trajectory, chat)
        except UserError:
            if not (skip or trajectory.failed):
                raise
            sequences = []
        yield sequences


def _key(trajectories: Sequence[Trajectory], chat: ChatFormat, skip_invalid: bool) -> str:
    """A hash of all that decides the tokens. The code is part of that, as it can change within a version."""
    tokenizer = chat.tokenizer
    deciding = [
        tokenizer.backend_tokenizer.to_str() if tokenizer.is_fast else sorted(tokenizer.get_vocab().items()),
        type(tokenizer).__name__ if tokenizer.is_fast else repr(tokenizer.init_kwargs),
        [tokenizer.chat_template, tokenizer.special_tokens_map, tokenizer.split_special_tokens, sorted(chat.stop_ids)],
        [version(package) for package in ("toolload", "transformers", "tokenizers", "jinja2")],
        sorted(file.read_text("utf-8") for file in files("toolload.curriculum.chat").iterdir() if file.is_file()),
        [inspect.getsource(function) for function in (split_reasoning, pair_results)],
        skip_invalid,
    ]
    key = hashlib.sha256(to_json(deciding))
    for trajectory in trajectories:
        template_kwargs = (trajectory.model_extra or {}).get("chat_template_kwargs")
        key.update(to_json([trajectory.messages, trajectory.tools, trajectory.failed, template_kwargs]))
    return key.hexdigest()[:32]
