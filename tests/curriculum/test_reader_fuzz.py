"""Each parser against an outside one on good input, and against damage: it may refuse, but never crash."""

import io
import json
from collections import Counter
from random import Random

import pytest
from dialects import DIALECTS, conversation, dumps, value, xlam

from toolload.curriculum.errors import UserError, located
from toolload.curriculum.load.scoring import measure
from toolload.curriculum.load.summary import Facts
from toolload.curriculum.storage import json_line, parse_json
from toolload.curriculum.trajectories.readers import documents
from toolload.curriculum.trajectories.readers.limits import checked, decode
from toolload.curriculum.trajectories.readers.literals import Cursor
from toolload.curriculum.trajectories.readers.raw import Raw
from toolload.curriculum.trajectories.readers.reader import as_trajectory

ROUNDS = 600
MARKS = [
    *"[]{}()'\"\\,:= \n",
    "<tool_call>",
    "</tool_call>",
    "<tool_response>",
    "<tools>",
    "<think>",
    "\\ud800",
    "1e999",
]
KEYS = ["role", "from", "content", "value", "type", "name", "function", "tool_calls", "tools", "parameters", "id"]
ODD = [None, True, 7, "", "tool", "user", "tool_call", "tool_result", [], {}, [[]], [{}], [None], ["x"], {"name": []}]


def damaged_text(rng, text):
    at = rng.randint(0, len(text))
    return text[:at] + rng.choice(["", *MARKS]) + text[at + rng.choice([0, 1, 1, 5, len(text)]) :]


def damage(rng, row):
    places, waiting = [], [row]
    while waiting:
        held = waiting.pop()
        for key in list(held) if isinstance(held, dict) else range(len(held)):
            places.append((held, key))
            waiting += [held[key]] if isinstance(held[key], dict | list) else []
    held, key = rng.choice(places)
    odd, how = json.loads(json.dumps(rng.choice(ODD))), rng.randrange(5)
    if how < 2 and isinstance(held[key], str):
        held[key] = damaged_text(rng, held[key])
    elif how == 2 and len(places) > 1:
        del held[key]
    else:
        held[rng.choice(KEYS) if how == 3 and isinstance(held, dict) else key] = odd


def outcome(function, *arguments):
    try:
        return json.dumps(function(*arguments))
    except UserError:
        return None


def test_a_damaged_record_is_read_or_refused():
    outcomes = Counter()
    for seed in range(ROUNDS):
        rng = Random(seed)
        dialect = rng.choice([*DIALECTS, xlam])
        row = dialect(conversation(seed, single=dialect is xlam or rng.random() < 0.3))
        for _ in range(rng.randint(1, 3)):
            row = row or {"messages": []}
            damage(rng, row)
        try:
            with located("fuzz"):
                scored, meter = measure(as_trajectory(Raw("", json.dumps(row), from_arrow=seed % 2), "id", []))
        except UserError:
            outcomes["refused"] += 1
            continue
        outcomes["read"] += 1
        Facts.of(scored, meter, 0)
        line = json_line(scored.to_json())
        assert json_line(as_trajectory(Raw("", line), "id", []).to_json()) == line
    assert min(outcomes["read"], outcomes["refused"]) > ROUNDS / 5


def test_literals_agree_with_json_and_python():
    for seed in range(ROUNDS):
        rng = Random(seed)
        data = [
            value(rng, 3),
            "".join(chr(rng.choice([rng.randrange(300), rng.randrange(0xE000, 0x110000)])) for _ in "abcd"),
        ]
        for text in (repr(data), ascii(data), dumps(data), json.dumps(data, indent=1)):
            assert json.dumps(Cursor(text).value()) == json.dumps(data)
            broken = damaged_text(rng, text)
            got, exact = outcome(Cursor(broken).value), outcome(lambda text: checked(parse_json(text)), broken)
            assert outcome(decode, broken) == exact
            assert exact is None or got == exact or "Infinity" in exact


@pytest.mark.parametrize("depth", [64, 65, 66, 67, 300])
def test_the_quick_decoder_has_the_same_limit(depth):
    text = "[" * depth + "1" + "]" * depth
    assert outcome(decode, text) == outcome(checked, json.loads(text)) == (text if depth <= 65 else None)


def test_documents_stream_as_json_loads_reads_them(monkeypatch):
    def records(text):
        return [json.loads(raw.text) for raw in documents.read_text(io.StringIO(text), "f")]

    for seed in range(ROUNDS // 2):
        rng = Random(seed)
        monkeypatch.setattr(documents, "_BLOCK", rng.choice([1, 2, 7, 64]))
        rows = [{"n": rng.random(), "messages": [value(rng)], "more": value(rng)} for _ in range(rng.randint(1, 4))]
        indent = rng.choice([None, 0, 2])
        whole = [rows, {"version": 1.25e-7, "data": rows, "notes": [1]}]
        texts = [json.dumps(held, indent=indent, ensure_ascii=seed % 2) for held in whole]
        for text in [*texts, "\n".join(json.dumps(row, indent=indent) for row in rows)]:
            assert records("\n" * rng.randrange(3) + text) == rows
        broken = damaged_text(rng, texts[0])
        try:
            got = [raw.text for raw in documents.read_text(io.StringIO(broken), "f")]
        except UserError:
            got = None
        if isinstance(exact := json.loads(outcome(parse_json, broken) or "null"), list):
            assert json.dumps(list(map(json.loads, got))) == json.dumps(exact)


@pytest.mark.parametrize(
    "piece", [*MARKS, "[a(", "[f(a=", '{"name":', '{"name":"', "<tools>[", "</tool_response> ", "'\\"]
)
def test_a_long_repetition_ends(piece):
    """Quadratic time would take minutes here."""
    text = piece * (40_000 // len(piece))
    for at, opening in enumerate(["", "[f(", "<tool_response>"]):
        turns = [{"from": role, "value": "[f()]"} for role in ("system", "gpt", "tool")]
        turns[at]["value"] = opening + text
        raw = Raw("", json.dumps({"conversations": turns}))
        try:
            with located("fuzz"):
                assert as_trajectory(raw, "id", []).messages
        except UserError as error:
            message = str(error)
        else:
            message = ""
        assert len(message) < 300
