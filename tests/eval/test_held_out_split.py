"""Splitting by conversation and by task, and telling boilerplate from a leak."""

from random import Random

import pytest
from builders import REAL_DATA, call, needs_real_data, reply, result, trajectory, user

from toolload.curriculum.errors import UserError
from toolload.curriculum.trajectories.files import read_trajectories, write_trajectories
from toolload.eval.rollouts.suite import Limits, Suite
from toolload.eval.suites.catalogue import load_suite
from toolload.eval.suites.fingerprints import (
    TrainingFingerprints,
    compute_fingerprints,
    export_fingerprints,
    read_fingerprints,
    write_fingerprints,
)
from toolload.eval.suites.groups import assign_groups
from toolload.eval.suites.leakage import LeakIndex, find_trained_tasks, label_trained_tasks
from toolload.eval.suites.logs import hold_out


def make_text(seed, word_count):
    rng = Random(seed)
    return " ".join(f"w{rng.randrange(10**6)}" for _ in range(word_count))


WRAPPER = make_text("wrapper", 120)


def make_turn(request, order_id):
    return [user(request), call("get_order", order_id=order_id), result("sent"), reply("It was sent.")]


def make_wrapped_record(number, request=None, wrapper=WRAPPER):
    request = request or f"I want my money back for {('lamp', 'rug', 'desk')[number % 3]} A{number}"
    return trajectory(*make_turn(f"{wrapper} {request}. Answer in one short line.", number), id=f"r{number}")


def edit_words(text, offset=0):
    return " ".join("edited" if (index + offset) % 20 == 19 else word for index, word in enumerate(text.split()))


def collect_column(records, column):
    return {record.model_extra[column] for record in records}


def find_leaked_ids(tasks, records):
    fingerprints = compute_fingerprints(records)
    leaks = LeakIndex([Suite("tasks", tasks, Limits(1))], fingerprints)
    return [record.id for record, hashes in zip(records, fingerprints, strict=True) if leaks.find_reason(hashes)]


@pytest.mark.parametrize(
    "opening", [[], [user("Hi"), reply("Hello.")], make_turn("Start", 0)], ids=["none", "greeting", "common call"]
)
def test_conversation_logged_at_each_turn_stays_on_one_side(opening):
    records = []
    for number in range(100):
        messages = list(opening)
        for turn in range(3):
            messages += make_turn(f"Where is order {number}-{turn}?", f"{number}-{turn}")
            records.append(trajectory(*messages, id=f"{number}-{turn}", number=number))
    training, suite = hold_out(records, 0.2)
    assert not collect_column(training, "number") & collect_column(suite.tasks, "number")
    assert 10 <= len(collect_column(suite.tasks, "number")) <= 30
    assert find_leaked_ids(suite.tasks, training) == []


@pytest.mark.parametrize("history", ["trimmed", "rewritten"])
def test_call_ids_link_requests_whose_history_changed(history):
    def make_logged_turn(request, order_id):
        messages = make_turn(request, order_id)
        messages[1]["tool_calls"][0]["id"] = f"call_{order_id:_>24}"
        return messages

    records = []
    for number in range(60):
        for end in range(1, 5):
            messages = make_logged_turn(f"An example at {number}:{end}", "shared")
            for turn in range(max(0, end - 2) if history == "trimmed" else 0, end):
                messages += make_logged_turn(f"Where is order {number}-{turn}?", f"{number}-{turn}")
            records.append(trajectory(*messages, id=f"{number}-{end}", number=number))
    training, suite = hold_out(records, 0.2)
    assert not collect_column(training, "number") & collect_column(suite.tasks, "number")
    assert len(set(assign_groups(records))) == 60


@pytest.mark.parametrize("column", ["task_id", "session_id", "metadata"])
def test_trials_of_one_task_stay_on_one_side(column):
    records = [
        trajectory(
            *make_turn(make_text(f"{task}-{trial}", 8), f"{task}-{trial}"),
            **{"id": f"{task}-{trial}", "number": task, "reward": trial % 2},
            **{column: {"task_id": task} if column == "metadata" else task},
        )
        for task in range(50)
        for trial in range(4)
    ]
    training, suite = hold_out(records, 0.2)
    held_out = collect_column(suite.tasks, "number")
    assert not held_out & collect_column(training, "number")
    assert (len(suite.tasks), len(training)) == (2 * len(held_out), 4 * (50 - len(held_out)))
    assert hold_out(records[::-1], 0.2)[1].tasks == suite.tasks


def test_split_by_names_the_column():
    records = [
        trajectory(*make_turn(make_text(number, 8), number), id=number, task_id="same", info={"user": number % 40})
        for number in range(200)
    ]
    with pytest.raises(UserError, match=r"1 groups .* split_by"):
        hold_out(records, 0.2)
    training, suite = hold_out(records, 0.2, "info.user")
    assert not {int(record.id) % 40 for record in training} & {int(task.id) % 40 for task in suite.tasks}
    with pytest.raises(UserError, match="no record has the column 'user'; the columns are id, info, task_id"):
        hold_out(records, 0.2, "user")


@pytest.mark.parametrize("seed", range(20))
def test_few_groups_still_give_most_of_the_share(seed):
    records = [trajectory(user(make_text(f"{seed}-{number}", 5)), reply("ok"), id=number) for number in range(40)]
    assert len(hold_out(records, 0.2)[1].tasks) >= 6


def test_group_size_does_not_bias_the_side():
    records = [
        trajectory(user(f"Question {number // 2}"), reply("ok"), task_id=f"{number // 4}-{(number + 1) % 4 // 2}")
        for number in range(2000)
    ]
    groups = set(assign_groups(records))
    assert len(groups) == 500
    assert sum(int(group, 16) < 16**16 / 2 for group in groups) == pytest.approx(250, abs=40)


@pytest.mark.parametrize("task_count", [1, 20])
def test_shared_wrapper_is_no_leak_but_near_copies_behind_it_are(task_count):
    request = make_text("request", 40)
    tasks = [make_wrapped_record(0, request), *map(make_wrapped_record, range(1, task_count))]
    copies = [
        make_wrapped_record(0, edit_words(request, offset)).model_copy(update={"id": f"copy-{offset}"})
        for offset in range(6)
    ]
    copies.append(make_wrapped_record(999, edit_words(request)))
    unrelated = list(map(make_wrapped_record, range(100, 160)))
    assert find_leaked_ids(tasks, unrelated + copies) == [record.id for record in copies]
    assert find_leaked_ids([make_wrapped_record(1)], unrelated) == []


def test_several_wrappers_are_each_boilerplate():
    records = [make_wrapped_record(number, wrapper=make_text(number % 20, 80)) for number in range(200)]
    assert find_leaked_ids(records[:20], records[20:]) == []


@pytest.mark.parametrize("shared", ["calls", "initial state"])
def test_mark_that_most_tasks_share_is_no_leak(shared):
    def make_record(number):
        request = make_text(number, 8)
        if shared == "initial state":
            return trajectory(*make_turn(request, number), id=number, initial_state={"db": {"text": WRAPPER}})
        calls = [message for name in ("status", "diff", "log") for message in (call(name, repo="."), result("ok"))]
        return trajectory(user(request), *calls, reply("Done."), id=number)

    tasks, training = list(map(make_record, range(4))), list(map(make_record, range(3, 10)))
    assert find_leaked_ids(tasks, training) == ["3"]
    other_tasks = [trajectory(*make_turn(make_text(number, 8), number), id=number) for number in range(20, 24)]
    assert len(find_leaked_ids(tasks + other_tasks, training)) == len(training)


@pytest.mark.parametrize(("task_count", "expected_count"), [(4, 4), (1, 12)], ids=["trials", "data set label"])
def test_trials_of_a_task_count_once_and_a_constant_task_id_is_ignored(task_count, expected_count, tmp_path):
    records = [
        trajectory(*make_turn(make_text(number, 8), 7), id=str(number), task_id=number % task_count)
        for number in range(12)
    ]
    write_trajectories(tmp_path / "tasks.jsonl", records)
    assert [task.id for task in load_suite(tmp_path / "tasks.jsonl").tasks] == list(map(str, range(expected_count)))
    marks = [set(fingerprint.marks.values()) for fingerprint in compute_fingerprints(records)]
    assert all(("task_id and a call" in kinds) == (task_count > 1) for kinds in marks)


def test_task_id_counts_only_beside_an_equal_call():
    task = trajectory(*make_turn("Where is my lamp?", 1), task_id=7)
    other_trial = trajectory(*make_turn("Has it shipped yet?", 1), id="trial", task_id=7)
    other_benchmark = trajectory(*make_turn("Refund the rug.", 2), id="unrelated", task_id=7)
    assert find_leaked_ids([task], [other_trial, other_benchmark]) == ["trial"]


def test_checkpoint_finds_edited_copies_and_export_holds_no_triples(tmp_path):
    first_turn, request = make_turn("Where is A1?", 1), make_text("request", 40)
    training = [trajectory(*first_turn), trajectory(*make_turn(request, 2))]
    tasks = [
        trajectory(*first_turn, id="exact"),
        trajectory(*first_turn, *make_turn("And B2?", 3), id="continued"),
        trajectory(*make_turn(edit_words(request), 2), id="edited"),
        trajectory(*make_turn("Where is A9?", 9), id="new"),
    ]
    suite, checkpoint, export = Suite("tasks", tasks, Limits(1)), tmp_path / "checkpoint", tmp_path / "export"
    assert read_fingerprints(checkpoint) is None
    write_fingerprints(checkpoint, TrainingFingerprints(records=compute_fingerprints(training)))
    export_fingerprints(export, checkpoint)
    assert find_trained_tasks(suite, checkpoint) == {"exact", "continued", "edited"}
    assert find_trained_tasks(suite, export) == {"exact", "continued"}
    assert [hashes.triples for hashes in read_fingerprints(export).records] == [b"", b""]


@pytest.mark.parametrize("file_name", ["config.json", "adapter_config.json", "export.json"])
def test_task_is_unknown_if_a_fine_tuned_ancestor_has_no_fingerprints(tmp_path, file_name):
    tasks = [trajectory(*make_turn(f"Where is {name}?", name), id=name) for name in ("seen", "new")]
    checkpoint, ancestor, export = tmp_path / "checkpoint", tmp_path / "ancestor", tmp_path / "export"
    write_fingerprints(checkpoint, TrainingFingerprints(records=compute_fingerprints(tasks[:1])))
    ancestor.mkdir()
    (ancestor / file_name).write_text("{}")
    export_fingerprints(export, checkpoint, ancestor)
    expected = {"seen": True, "new": False} if file_name == "config.json" else {"seen": True}
    for directories in ((checkpoint, ancestor), (export,)):
        assert label_trained_tasks(Suite("tasks", tasks, Limits(1)), read_fingerprints(*directories)) == expected


@needs_real_data
@pytest.mark.parametrize("name", ["request_prefixes.jsonl", "shared_wrapper.jsonl", "tau_airline_4_trials.json"])
def test_real_logs_are_split_with_no_overlap_and_no_false_leak(name):
    def identify_tasks(records):
        return {record.model_extra.get("task_id", record.requests[0]) for record in records}

    training, suite = hold_out(list(read_trajectories(REAL_DATA / "logs" / f"{name}.gz")), 0.2)
    assert not identify_tasks(training) & identify_tasks(suite.tasks)
    # This trial of tau's task 46 makes exactly the three calls of the held-out task 45.
    assert find_leaked_ids(suite.tasks, training) == (["tau_airline_4_trials-146"] if "tau" in name else [])
