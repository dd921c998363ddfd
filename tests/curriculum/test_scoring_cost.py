"""Scoring does work in proportion to its input, and its indexes give the results of a linear search."""

import sys
from hashlib import md5
from itertools import cycle

import pytest
from builders import call, reply, result, trajectory, user
from naive_context import NaiveContext
from random_conversations import draw_conversation

from toolload.curriculum.load import interference, meter, shown, text_index
from toolload.curriculum.load.meter import LoadMeter


@pytest.mark.parametrize(("scan_count", "small_group_size"), [(0, 0), (1, 4), (100, 32)])
def test_indexed_context_gives_the_edges_and_origins_of_a_linear_search(monkeypatch, scan_count, small_group_size):
    monkeypatch.setattr(text_index, "SCANS_BEFORE_INDEXING", scan_count)
    monkeypatch.setattr(interference, "MAX_SMALL_GROUP_SIZE", small_group_size)
    conversations = [draw_conversation(f"{scan_count}-{seed}") for seed in range(12)]
    actual = [LoadMeter.of(conversation).calls for conversation in conversations]
    monkeypatch.setattr(meter, "Context", NaiveContext)
    assert actual == [LoadMeter.of(conversation).calls for conversation in conversations]


def test_meter_copy_is_independent_of_the_original(monkeypatch):
    monkeypatch.setattr(text_index, "SCANS_BEFORE_INDEXING", 1)
    monkeypatch.setattr(interference, "MAX_SMALL_GROUP_SIZE", 4)
    conversation, other = draw_conversation(1), draw_conversation(2)
    incremental = LoadMeter(conversation)
    incremental.add(conversation.preamble)
    for turn, other_turn in zip(conversation.turns, cycle(other.turns)):
        incremental.copy().add(other_turn)
        incremental.add(turn)
    assert incremental.calls == LoadMeter.of(conversation).calls


def build_bulk_call(listed, passed):
    return [user("Archive all."), call("list_orders"), result({"orders": listed}), call("archive", orders=passed)]


def build_many_ids(size):
    ids = [f"R{index}" for index in range(size)]
    return build_bulk_call(ids, ids[::2])


def build_ids_of_distinct_shapes(size):
    ids = [md5(str(index).encode()).hexdigest() for index in range(size)]
    return build_bulk_call(ids, ids[::2])


def build_ungrounded_texts(size):
    listed = [f"old item {index}" for index in range(size)]
    return build_bulk_call(listed, [f"new item {index}" for index in range(size)])


def build_rounded_numbers(size):
    numbers = [round(0.1 + index / 10**4 + 2 / 10**6, 6) for index in range(size)]
    return build_bulk_call(numbers, [round(number, 4) for number in numbers])


def build_many_turns(size):
    messages = [user("I am Ann Lee.")]
    for index in range(size):
        arguments = {"order_id": f"R{index}", "name": "Ann Lee", "note": f"my note {index}", "day": "2026-03-05"}
        answer = {"order_id": f"R{index + 1}", "day": f"2026-03-05T{index // 60:02}:{index % 60:02}:00"}
        messages += [user("Next."), call("advance", **arguments), result(answer), reply(f"Step {index} is done.")]
    return messages


def build_parallel_calls(size):
    calls = [call("get", order_id=f"R{index}")["tool_calls"][0] | {"id": str(index)} for index in range(size)]
    results = [result({"order_id": f"R{index}"}) | {"tool_call_id": str(index)} for index in reversed(range(size))]
    return [user("Get all."), {"role": "assistant", "tool_calls": calls}, *results]


def count_operations(conversation):
    """Count executed lines, and the elements of each set whose method is called, since one such line can be O(n)."""
    count = 0

    def count_line(frame, event, argument):
        nonlocal count
        count += 1
        return count_line

    def count_set_copy(frame, event, function):
        nonlocal count
        if event == "c_call" and function.__name__ in ("copy", "difference", "union"):
            count += len(function.__self__)

    tracer, profiler = sys.gettrace(), sys.getprofile()
    sys.settrace(count_line)
    sys.setprofile(count_set_copy)
    try:
        LoadMeter.of(conversation)
    finally:
        sys.settrace(tracer)
        sys.setprofile(profiler)
    return count


@pytest.mark.parametrize(
    "build_messages",
    [
        build_many_ids,
        build_ids_of_distinct_shapes,
        build_ungrounded_texts,
        build_rounded_numbers,
        build_many_turns,
        build_parallel_calls,
    ],
)
def test_operation_count_is_linear_in_the_input(monkeypatch, build_messages):
    monkeypatch.setattr(text_index, "SCANS_BEFORE_INDEXING", 2)  # so that both sizes exhaust the scan budget
    monkeypatch.setattr(shown, "_LONGEST_CACHED", 0)
    small, large = (trajectory(*build_messages(size)) for size in (50, 250))
    for conversation in (small, large):
        LoadMeter.of(conversation)  # fills the caches of canonical forms, whatever earlier tests left in them
    assert count_operations(large) < 6 * count_operations(small)


def test_scanned_characters_are_bounded_by_the_text_length(monkeypatch):
    class CountingText(str):
        scan_count = 0

        def __contains__(self, phrase):
            CountingText.scan_count += 1
            return super().__contains__(phrase)

    index = text_index.TextIndex(CountingText)
    index.add_text(3, " ".join(f"item {number}" for number in range(0, 2000, 2)))
    assert [index.find_latest(f"item {number}") for number in range(2000)] == [3, -1] * 1000
    assert 0 < CountingText.scan_count <= text_index.SCANS_BEFORE_INDEXING + 1
