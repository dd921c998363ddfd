"""`bfcl-base`: the 200 `multi_turn_base` tasks of the Berkeley Function Calling Leaderboard, version 4."""

import ast

from ...curriculum.domains.bfcl import wheel
from ...curriculum.domains.bfcl.simulator import signatures
from ...curriculum.domains.environment import Environment
from ...curriculum.domains.registry import BUILT_IN
from ...curriculum.load.graph import with_execution_labels
from ...curriculum.load.scoring import score
from ...curriculum.storage import Json
from ...curriculum.trajectories.record import Function, Message, Trajectory

TASK_FILE = "BFCL_v4_multi_turn_base.json"


def bfcl_tasks() -> list[Trajectory]:
    solutions = {row["id"]: row["ground_truth"] for row in wheel.read_rows(f"data/possible_answer/{TASK_FILE}")}
    return [_task(entry, solutions[entry["id"]]) for entry in wheel.read_rows(f"data/{TASK_FILE}")]


def _task(entry: Json, solution: list[list[str]]) -> Trajectory:
    domains = entry["involved_classes"]
    requests = [Message.model_validate(message) for (message,) in entry["question"]]
    # `excluded_function` is not applied, as BFCL's own harness does not apply it.
    task = Trajectory(
        id=entry["id"],
        messages=requests,
        tools=[tool for domain in domains for tool in BUILT_IN[domain].toolkit.schemas.values()],
        domains=domains,
        initial_state={domain: entry["initial_config"].get(domain, {}) for domain in domains},
    )
    environment = Environment(task)
    task.messages = []
    for request, calls in zip(requests, solution, strict=True):
        task.messages.append(request)
        for call in (parse_call(text, domains) for text in calls):
            task.messages += [Message.calling(call), Message.answering(call, environment.call(call))]
    return score(with_execution_labels(task)).model_copy(update={"source": "bfcl"})


def parse_call(text: str, domains: list[str]) -> Function:
    """Read a call written in Python with literal arguments, as BFCL stores them. Nothing is evaluated."""
    call = ast.parse(text, mode="eval").body
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
        raise ValueError(f"not a plain call: {text}")
    names = [parameter.name for domain in domains for parameter in signatures(domain).get(call.func.id, ())]
    given = [*zip(names, call.args, strict=False), *((str(keyword.arg), keyword.value) for keyword in call.keywords)]
    return Function(name=call.func.id, arguments={name: ast.literal_eval(value) for name, value in given})
