"""Our verdicts against those of BFCL's own checker."""

import json
import subprocess
import sys
from collections import Counter
from copy import deepcopy
from pathlib import Path
from random import Random

from builders import REAL_DATA, needs_real_data, read_rows

from toolload.curriculum.domains.bfcl import wheel
from toolload.curriculum.trajectories.record import Function, Message, Trajectory
from toolload.eval.rollouts.episode import Episode
from toolload.eval.rollouts.replay import ReplayPolicy
from toolload.eval.rollouts.suite import Limits
from toolload.eval.suites.bfcl import TASK_FILE, parse_call

KINDS = {
    None: None,
    "multi_turn:empty_turn_model_response": "no_call",
    "multi_turn:instance_state_mismatch": "wrong_state",
    "multi_turn:execution_response_mismatch": "missing_result",
}


def solutions():
    return {row["id"]: row["ground_truth"] for row in wheel.read_rows(f"data/possible_answer/{TASK_FILE}")}


def official(cases):
    """Each case is a task and its turns of steps of calls, written in Python."""
    entries, truth = {row["id"]: row for row in wheel.read_rows(f"data/{TASK_FILE}")}, solutions()
    payload = json.dumps([[entries[task.id], truth[task.id], turns] for task, turns in cases])
    oracle = Path(__file__).parents[1] / "support" / "bfcl_oracle.py"
    done = subprocess.run(
        [sys.executable, oracle, wheel.wheel_path()], input=payload, text=True, stdout=subprocess.PIPE, check=True
    )
    return [(valid, KINDS[kind]) for valid, kind in json.loads(done.stdout)]


def ours(task, turns):
    messages = []
    for request, steps in zip(task.requests, turns, strict=True):
        messages.append(Message(role="user", content=request))
        messages += [Message.calling(*(parse_call(text, task.domains) for text in step)) for step in steps]
    (episode,) = ReplayPolicy([Trajectory(id=task.id, messages=messages)]).play([Episode(task, Limits(steps=20))])
    return episode.success, episode.failure


def mutated(task, rng):
    turns = [[call.model_copy(deep=True) for message in turn for call in message.calls] for turn in task.turns]
    for _ in range(rng.choice([1, 1, 2])):
        turn, other = rng.choice([turn for turn in turns if turn] or [[task.calls[0]]]), rng.choice(turns)
        at = rng.randrange(len(turn))
        arguments = turn[at].arguments
        name = rng.choice(list(arguments)) if arguments else None
        match rng.choice(["drop", "repeat", "shuffle", "move", "borrow", "stray", "value", "type", "omit"]):
            case "drop":
                del turn[at]
            case "repeat":
                turn.insert(at, deepcopy(turn[at]))
            case "shuffle":
                rng.shuffle(turn)
            case "move":
                other.append(turn.pop(at))
            case "borrow":
                turn.insert(at, deepcopy(rng.choice(task.calls)))
            case "stray":
                turn.insert(
                    at, Function(name=rng.choice([*task.tools, {"function": {"name": "nope"}}])["function"]["name"])
                )
            case "value" if name:
                value = arguments[name]
                arguments[name] = (
                    value + 1 if type(value) in (int, float) else value[:-1] if type(value) in (str, list) else None
                )
            case "type" if name:
                arguments[name] = float(arguments[name]) if type(arguments[name]) is int else str(arguments[name])
            case "omit" if name:
                del arguments[name]
    texts = [
        [f"{c.name}({', '.join(f'{key}={value!r}' for key, value in c.arguments.items())})" for c in turn]
        for turn in turns
    ]
    return [[turn] if turn and rng.random() < 0.3 else [[text] for text in turn] for turn in texts]


def test_the_suite_is_bfcls(bfcl):
    assert [task.id for task in bfcl.tasks] == [f"multi_turn_base_{number}" for number in range(200)]
    assert "cp" in {tool["function"]["name"] for tool in bfcl.tasks[0].tools}  # listed as excluded, but offered
    schemas = json.dumps([task.tools for task in bfcl.tasks])
    assert '"type": "dict"' not in schemas
    assert '"type": "float"' not in schemas


def test_reference_solutions(bfcl):
    truth = solutions()
    cases = [(task, [[[text] for text in turn] for turn in truth[task.id]]) for task in bfcl.tasks]
    assert [ours(*case) for case in cases] == official(cases) == [(True, None)] * 200


def test_seeded_mutations(bfcl):
    rng = Random(0)
    cases = [(task, mutated(task, rng)) for task in bfcl.tasks for _ in range(10)]
    expected = official(cases)
    assert [
        (case[0].id, case[1]) for case, verdict in zip(cases, expected, strict=True) if ours(*case) != verdict
    ] == []
    kinds = Counter(kind for _, kind in expected)
    assert all(kinds[kind] > 50 for kind in KINDS.values())


@needs_real_data
def test_the_recorded_run(bfcl):
    rows = {row["id"]: row for row in read_rows(REAL_DATA / "bfcl" / "recorded_run.jsonl")}
    cases = [(task, rows[task.id]["calls"]) for task in bfcl.tasks]
    verdicts = [ours(*case) for case in cases]
    assert verdicts == official(cases)
    assert [passed for passed, _ in verdicts] == [rows[task.id]["passed"] for task in bfcl.tasks]
