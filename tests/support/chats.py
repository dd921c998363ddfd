"""Tokenizers of several kinds for TRL's chat templates, and random conversations to render with them."""

import re
from functools import cache
from importlib.resources import files
from pathlib import Path

from builders import reply, tool, trajectory, user
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

from toolload.eval.models.loading import chat_format

TEMPLATES = {
    file.name.removesuffix(".jinja"): file.read_text(encoding="utf-8")
    for folder in (files("trl") / "chat_templates", Path(__file__).parent)
    for file in sorted(folder.iterdir(), key=lambda file: file.name)
    if file.name.endswith(".jinja")
}
_SPECIAL = re.compile(
    r"<[|｜][^<>\s'{}]+>|<\w+\|>|\[/?[A-Z_]{4,}\]|</?s>|<(?:start|end)_of_\w+>|</?assistant>|\[gMASK\]|<sop>"
)
_ADDED = re.compile(r"</?(?:think|tool_call|tool_response|arg_key|arg_value)>")


@cache
def _vocabulary(kind):
    if kind in ("bytes", "stripping"):
        vocabulary = Tokenizer(models.BPE())
        vocabulary.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        vocabulary.decoder = decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
    else:
        vocabulary = Tokenizer(models.BPE(unk_token="�"))
        if kind == "prepending":
            vocabulary.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
        else:
            vocabulary.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=kind, split=False)
        vocabulary.decoder = decoders.Metaspace()
        alphabet = [*map(chr, range(127)), *"�北京é😀"]
    trainer = trainers.BpeTrainer(vocab_size=600, initial_alphabet=alphabet, max_token_length=8, show_progress=False)
    vocabulary.train_from_iterator([*TEMPLATES["qwen3"].splitlines(True), *WORDS], trainer)
    return vocabulary.to_str()


def tokenizer_for(template, kind="bytes"):
    """Kinds: byte-level BPE, the same with markers that strip spaces, and SentencePiece's three prefix spaces."""
    text = TEMPLATES.get(template, template)
    vocabulary = Tokenizer.from_str(_vocabulary(kind))
    for at, marker in enumerate(sorted({"<s>", "</s>", *_SPECIAL.findall(text)})):
        strips = {"lstrip": at % 3 == 2, "rstrip": at % 2 == 1} if kind == "stripping" else {}
        vocabulary.add_special_tokens([AddedToken(marker, special=True, normalized=False, **strips)])
    vocabulary.add_tokens([AddedToken(tag, normalized=kind == "first") for tag in sorted({*_ADDED.findall(text)})])
    return PreTrainedTokenizerFast(tokenizer_object=vocabulary, bos_token="<s>", eos_token="</s>", chat_template=text)


def chat_for(template, kind="bytes"):
    return chat_format(tokenizer_for(template, kind))


WORDS = ["order", "the", "Oslo", "北京", "é", "😀", '"', "'", "\\", "\\n", "{", "}", "[", "]", ",", ":", "=", "(", ")"]
WORDS += ["<b>", "&", "a\nb", "a\tb", "3", "true", "null", "x=1"]
MARKUP = ["<|im_end|>", "<|im_start|>", "</s>", "<s>", "<|eot_id|>", "<|im_", "<think>", "</think>", " ", "\n", "  "]
FIELDS = {
    "text": {"type": "string"},
    "count": {"type": "integer"},
    "ratio": {"type": "number"},
    "flag": {"type": "boolean"},
    "items": {"type": "array", "items": {"type": "string"}},
    "extra": {"type": "object"},
}


def random_text(rng, words=WORDS):
    return rng.choice(["", " "]).join(rng.choices(words, k=rng.randint(1, 6)))


def random_value(rng, kind=None, depth=0):
    kind = kind or rng.choice(["string", "integer", "number", "boolean", "null", *["array", "object"] * (depth < 4)])
    if kind == "array":
        return [random_value(rng, depth=depth + 1) for _ in range(rng.randrange(3))]
    if kind == "object":
        return {f"k{at}": random_value(rng, depth=depth + 1) for at in range(rng.randrange(3))}
    return {
        "string": rng.choice([random_text(rng), random_text(rng), "", "007"]),
        "integer": rng.randint(-5, 10**12),
        "number": rng.choice([0.3, -2.5, 1e-12, 7]),
        "boolean": rng.random() < 0.5,
        "null": None,
    }[kind]


def random_menu(rng):
    described = {name: schema | {"description": random_text(rng)} for name, schema in FIELDS.items()}
    return [tool(f"tool_{rng.randrange(3)}_{at}", random_text(rng), **described) for at in range(rng.randint(1, 3))]


def random_calls(rng, tools):
    def one():
        arguments = {name: random_value(rng, FIELDS[name]["type"]) for name in rng.sample([*FIELDS], rng.randrange(4))}
        return {"type": "function", "function": {"name": rng.choice(tools)["function"]["name"], "arguments": arguments}}

    return {"role": "assistant", "tool_calls": [one() for _ in range(rng.choice([1, 1, 2, 3]))]}


def random_record(rng, turns=3, steps=2, words=WORDS):
    """`words` are for what the model reads; what it writes never holds a marker's text."""
    tools, reasons = random_menu(rng), rng.random() < 0.5
    messages = [{"role": "system", "content": random_text(rng, words)}] * rng.randrange(2)

    def thought():
        return {"reasoning_content": f"So {random_text(rng)}."} if reasons and rng.random() < 0.8 else {}

    for _ in range(turns):
        messages.append(user(f"{random_text(rng, words)}?{random_text(rng, words)}"))
        for _ in range(rng.randint(steps // 2, steps)):
            calls = random_calls(rng, tools)
            messages.append(calls | thought() | ({"content": "Let me see."} if rng.random() < 0.2 else {}))
            messages += [{"role": "tool", "content": random_text(rng, words)} for _ in calls["tool_calls"]]
        messages.append(reply(f"It is {random_text(rng)}.") | thought())
    return trajectory(*messages, tools=tools)


def trained_turns(sequences):
    """Each run of trained tokens, after the tokens that precede it."""
    for tokens, trained in sequences:
        positions = set(trained.tolist())
        starts = sorted(at for at in positions if at - 1 not in positions)
        ends = sorted(at + 1 for at in positions if at + 1 not in positions)
        yield from (
            (tokens[:start].tolist(), tokens[start:end].tolist()) for start, end in zip(starts, ends, strict=True)
        )
