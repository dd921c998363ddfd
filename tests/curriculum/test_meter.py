from random import Random

import pytest
from builders import call, result, trajectory, user

from toolload.curriculum.load.meter import LoadMeter
from toolload.curriculum.load.scoring import score
from toolload.curriculum.trajectories.record import Dependency


def test_turn_by_turn_with_discarded_tries_equals_scoring_from_scratch(bfcl, mini):
    rng = Random(0)
    simulated = 0
    for task in rng.sample(list(bfcl.tasks), 40) + rng.sample(list(mini.tasks), 20):
        labels = [label for label in task.dependencies or () if label.kind == "data"]
        task = task.model_copy(update={"dependencies": labels})
        meter, found = LoadMeter(task), []
        meter.add(task.preamble)
        for turn in task.turns:
            discarded = meter.copy()
            discarded.add(rng.choice(task.turns))
            discarded.simulate()
            meter = meter.copy()
            count = sum(len(message.calls) for message in turn)
            names = {f"call:{len(meter.calls) + number}" for number in range(count)}
            meter.add(turn, [label for label in labels if label.target in names])
            if rng.random() < 0.5:
                found += meter.simulate()
        found += meter.simulate()
        whole = LoadMeter.of(task)
        assert (meter.turns, meter.calls) == (whole.turns, whole.calls)
        assert meter.load == score(task).load == score(task.model_copy(update={"dependencies": labels + found})).load
        assert found == LoadMeter.of(task, simulate=False).simulate()
        assert meter.simulate() == []
        simulated += len(found)
    assert simulated > 20


def test_a_copy_leaves_the_original_as_it_was():
    first = trajectory(user("Look at R1"), call("show", order_id="R1"), result({"order_id": "R1"}))
    meter = LoadMeter.of(first)
    meter.copy().add(trajectory(user("R2, R3 and R4"), call("show"), result({"order_id": "R5"})).messages)
    meter.add(trajectory(user("Cancel it"), call("cancel", order_id="R1")).messages)
    assert meter.load.intrinsic == 1 + 1 + 2


def test_half_a_turn_and_late_labels_are_refused():
    record = trajectory(user("Go"), call("f"), result(""), call("g"), result(""))
    with pytest.raises(ValueError, match="whole user turns"):
        LoadMeter.of(record).add(record.messages[1:])
    with pytest.raises(ValueError, match="call:1 was added earlier"):
        LoadMeter.of(record).add(record.messages, [Dependency(source="call:0", target="call:1", kind="execution")])
