"""Conversations whose values collide in every way that the load's lookup rules distinguish."""

import json
from random import Random

from builders import call, reply, result, tool, trajectory, user

FIELDS = ["order_id", "orders", "city", "amount", "date", "note", "id", "R12"]
WORDS = ["rear", "left", "red", "car", "cart", "one", "two", "北京", "北京市", "é", "+", "a_b"]


def draw_value(rng):
    day = f"2026-03-0{rng.randint(1, 3)}"
    phrase = rng.choice([" ", " ", "-", "_", ", ", ""]).join(rng.choices(WORDS, k=rng.randint(1, 3)))
    return rng.choice(
        [
            f"{rng.choice(['R', '#R', 'r-'])}{rng.randrange(60)}",
            rng.choice([1, rng.randrange(50), rng.randrange(10000, 10020)]),
            round(rng.choice([-1, 1]) * rng.uniform(9.97, 10.01), rng.randint(1, 4)),
            rng.choice([day, f"{day}T1{rng.randrange(3)}:00:00", f"March {rng.randint(1, 3)}"]),
            rng.choice([f"${rng.randrange(9)}", f"{rng.randrange(9)} kg", f"f{rng.randrange(5)}.txt"]),
            phrase,
            f"{phrase} R{rng.randrange(60)} on {day}",
        ]
    )


def draw_object(rng, max_length):
    return {
        field: [draw_value(rng) for _ in range(rng.randint(1, max_length))]
        for field in rng.sample(FIELDS, rng.randint(1, 3))
    }


def draw_text(rng):
    return " ".join(str(draw_value(rng)) for _ in range(rng.randint(1, 6)))


def draw_conversation(seed, turn_count=6):
    rng, messages = Random(seed), []
    for turn_index in range(turn_count):
        if turn_index or rng.random() < 0.9:
            messages.append(user(draw_text(rng)))
        calls = [
            call(rng.choice(["list_orders", "update"]), **draw_object(rng, 3))["tool_calls"][0] | {"id": str(index)}
            for index in range(rng.randint(1, 4))
        ]
        messages.append({"role": "assistant", "tool_calls": calls})
        for answered in rng.sample(calls, len(calls)):
            content = rng.choice([draw_object(rng, 12), draw_object(rng, 2), draw_text(rng), {"error": draw_text(rng)}])
            messages.append(result(json.dumps(content)) | {"tool_call_id": answered["id"]})
        messages.append(reply(draw_text(rng)))
    return trajectory(*messages, tools=[tool("update", note={"description": draw_text(rng)})])
