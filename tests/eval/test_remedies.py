"""Repair, retries, the prompt's remedies, and what they cost."""

import json
from random import Random

import pytest
from builders import call, read_rows, reply, result, tool, trajectory, user
from policies import Scripted, calling, in_turn, part_of, text
from scripted_server import failing, saying

from toolload.curriculum.errors import UserError
from toolload.curriculum.llm.responses import Usage
from toolload.curriculum.load.scoring import score
from toolload.curriculum.trajectories.conformance import first_violation
from toolload.curriculum.trajectories.files import write_trajectories
from toolload.curriculum.trajectories.record import Message
from toolload.eval.profiles.spending import Prices, Spending, Spent, premium
from toolload.eval.rollouts.evaluation import evaluate
from toolload.eval.rollouts.remedies import Remedies
from toolload.eval.rollouts.repair import conformed, repaired
from toolload.eval.rollouts.replay import ReplayPolicy
from toolload.eval.rollouts.schema_examples import with_examples
from toolload.eval.rollouts.validity import faults_of
from toolload.eval.suites.catalogue import load_suite
from toolload.eval.suites.logs import suite_of
from toolload.scripts.bench.loopback import serving

NOTE = tool(
    "note",
    body={"type": "string"},
    either={"anyOf": [{"type": "object"}, {"type": "string"}]},
    free={},
    count={"type": "integer"},
    urgent={"type": "boolean"},
    level={"type": "string", "enum": ["low", "high"]},
    tags={"type": "array", "items": {"$ref": "#/$defs/tag"}},
)
NOTE["function"]["parameters"] |= {
    "required": ["body"],
    "$defs": {"tag": {"type": "object", "properties": {"id": {"type": "integer"}, "raw": {"type": "string"}}}},
}
TASK = trajectory(user("Note it."), call("note", body="right"), result("ok"), reply("Done."), tools=[NOTE])


def mended(message):
    found = repaired(message, TASK)
    return found and [one.arguments for one in found.calls]


def test_repair_follows_the_schema_so_that_a_string_which_looks_like_json_stays_one():
    kept = {"body": '{"a": 1}', "either": '{"a": 1}', "free": "[1]"}
    sent = kept | {"count": "3", "urgent": "true", "level": "HIGH", "tags": '[{"id": "7", "raw": "[7]"},]'}
    fixed = kept | {"count": 3, "urgent": True, "level": "high", "tags": [{"id": 7, "raw": "[7]"}]}
    assert json.dumps(mended(calling("note", **sent))) == json.dumps([fixed])
    assert mended(calling("note", body=60614, count=None)) == [{"body": "60614"}]


@pytest.mark.parametrize(
    "arguments",
    [
        {"count": 3},
        {"body": None},
        {"body": "x", "count": "3.5"},
        {"body": "x", "count": "true"},
        {"body": True},
        {"body": "x", "level": "medium"},
        {"body": "x", "other": 1},
        {"body": "x", "tags": "[] and more"},
    ],
)
def test_repair_never_supplies_or_drops_a_value(arguments):
    assert mended(calling("note", **arguments)) is None


@pytest.mark.parametrize(
    ("raw", "bodies"),
    [
        ('<call>note {"body": "a,}",}</call>', ["a,}"]),
        ("Sure.\n<call>note {'body': 'a'}</call>\n<call>note {\"body\": \"b\"</call>", ["a", "b"]),
        ('<call>note "{\\"body\\": \\"a\\"}"</call>', ["a"]),
        ('<think>{so}</think><tool_call>\n{"name": "note", "arguments": {"body": "a",},}\n</tool_call>', ["a"]),
        ('[TOOL_CALLS]note[ARGS]{"body": "a",}', ["a"]),
        ('<call>note {"body": "a"}</call><call>note {"body": b}</call>', None),
        ('<call>note {"body": "a"}</call><call>note</call>', None),
        ('<call>note {"body": "a"}, "count": 2}</call>', None),
        ('<call>note {"body": "a</call>', None),
        ('<call>other {"body": "a",}</call>', None),
        ("<call>note " + "{'a':" * 5000, None),
        ("The server could not parse it.", None),
    ],
    ids=range(12),
)
def test_broken_json_is_read_whole_or_not_at_all(raw, bodies):
    assert mended(text(raw, reply_error="parse_error")) == (bodies and [{"body": body} for body in bodies])
    assert not faults_of(text(raw, reply_error="token_limit"), TASK)


def test_repair_undoes_any_stringifying_and_leaves_valid_calls_alone(fc):
    def stringified(value):
        if isinstance(value, dict):
            value = {name: stringified(item) for name, item in value.items()}
        elif isinstance(value, list):
            value = list(map(stringified, value))
        return json.dumps(value) if not isinstance(value, str) and rng.random() < 0.5 else value

    rng = Random(0)
    for task in fc.tasks:
        schemas = task.parameters
        for right in task.calls:
            schema, sent = schemas[right.name], {name: stringified(item) for name, item in right.arguments.items()}
            assert conformed(sent, schema, schema) == conformed(right.arguments, schema, schema) == right.arguments
            assert bool(faults_of(calling(right.name, **sent), task)) == bool(first_violation(sent, schema))


def sloppy(episode):
    """Writes a third of its calls badly, by the conversation alone, and does better when told."""
    steps = [message for message in episode.task.turns[episode.turn] if message.role == "assistant"]
    right, rng = episode.likely_reply() or steps[-1], Random(f"{episode.task.id} {len(episode.messages)}")
    if not right.calls or rng.random() > 1 / 3:
        return right
    raw = "".join(f"<call>{one.name} {one.arguments}</call>" for one in right.calls)
    return rng.choice((text(raw, reply_error="parse_error"), calling("no_such_tool")))


@pytest.mark.parametrize("name", ["fc-900", "toolload-mini"])
def test_the_strict_figures_are_those_of_a_run_without_repair_and_retries(name):
    suite = load_suite(name)
    suite = part_of(suite, suite.tasks[:: len(suite.tasks) // 40])
    plain, passed = evaluate(Scripted(sloppy), suite), []
    for remedies in (Remedies(repair=True), Remedies(repair=True, retries=10)):
        found = evaluate(Scripted(sloppy), suite, remedies)
        assert found.rollouts == plain.rollouts
        assert [one.model_copy(update={"remedies": None, "rescued": None}) for one in found.outcomes] == plain.outcomes
        passed.append(sum((one.rescued or one).success for one in found.outcomes))
    assert sum(one.success for one in plain.outcomes) < passed[0] < passed[1] == len(suite.tasks)


def test_a_retry_is_told_the_error_runs_no_call_twice_and_is_bounded(fc):
    task = next(task for task in fc.tasks if task.variant == "independent" and task.calls[0].name == "add_to_basket")
    good, wrong = Message.calling(*task.calls), calling("add_to_basket", quantity=1)
    half = Message.calling(task.calls[0], *wrong.calls)

    def play(*replies):
        found = evaluate(in_turn(*replies), part_of(fc, [task]), Remedies(retries=2))
        return found.outcomes[0], found.rescued[0]

    outcome, conversation = play(half, text("<call>{", reply_error="parse_error"), good)
    assert (outcome.failure, outcome.rescued.success, outcome.rescued.retries) == ("missing_argument", True, 2)
    assert "customer_id is required; product_id is required" in conversation.messages[4].content
    assert "not valid JSON" in conversation.requests[1]
    assert play(wrong, wrong, wrong, good)[0].rescued.failure == "missing_argument"


def test_remedies_work_on_logs_and_spare_a_recorded_call_that_breaks_its_schema():
    odd = trajectory(user("Note 3."), call("note", body=3), result("ok"), reply("Done."), tools=[NOTE], id="odd")
    suite = suite_of("logs", map(score, [TASK, odd]))
    policy = in_turn(calling("note", body=3), calling("note", body="right"))
    outcomes = evaluate(policy, part_of(suite, suite.tasks[:1]), Remedies(retries=1)).outcomes
    assert (outcomes[0].failure, outcomes[0].rescued.success) == ("wrong_call", True)
    outcomes = evaluate(in_turn(calling("note", body=3)), part_of(suite, suite.tasks[1:]), Remedies(True, 1)).outcomes
    assert (outcomes[0].success, outcomes[0].rescued) == (True, None)


def test_examples_fit_their_schemas_are_alike_for_all_tasks_and_leave_the_suite_alone(fc):
    before = json.dumps(fc.tasks[0].tools)
    menus = {json.dumps(with_examples(task)) for task in [*fc.tasks[::7], TASK]}
    assert len(menus) == 3
    for function in (one["function"] for menu in menus for one in json.loads(menu)):
        example = json.loads(function["description"].partition("Example arguments: ")[2])
        assert first_violation(example, function["parameters"]) is None
        assert function["name"] == "note" or "..." not in str(example)
    assert json.dumps(fc.tasks[0].tools) == before


def test_costs_and_the_premium():
    requests = [Usage(prompt_tokens=1000, completion_tokens=10, cached_tokens=400, latency=0.5)] * 2
    assert Spent.on(requests, Prices(2, 10, 0.5)).cost == pytest.approx((1200 * 2 + 800 * 0.5 + 20 * 10) / 1e6)
    known, unknown = Spent.on(requests, Prices(2, 10)), Spent.on([*requests, Usage(latency=2)], Prices(2, 10))
    total = Spending.over([known, unknown])
    assert (total.requests, total.uncounted, total.prompt_tokens, total.cost) == (5, 1, 2000, pytest.approx(0.0042))
    assert Spending.over([unknown]).cost is None
    before, after = (known.model_copy(update={"cost": cost}) for cost in (22.3, 26.1))
    assert premium([(before, after), (known, unknown)]) == pytest.approx(0.170, abs=5e-4)


@pytest.fixture
def small(fc, tmp_path):
    tasks = [task for task in fc.tasks if task.dimension in ("nested", "refusal")][::10]
    write_trajectories(tmp_path / "small.jsonl", tasks)
    return tmp_path / "small.jsonl", {task.requests[0]: task for task in tasks}


def stringifying(tasks, on_retry=None):
    """Sends nested arguments as strings until it is told not to, and makes a call whenever one is required."""

    def script(request):
        task, last = tasks[request["messages"][1]["content"]], request["messages"][-1]
        if not task.calls:
            return saying(None, ("anything", "{}")) if request.get("tool_choice") == "required" else saying("No.")
        (right,) = task.calls
        if "Not run" in last["content"]:
            return on_retry or saying(None, (right.name, json.dumps(right.arguments)))
        strings = {name: item if isinstance(item, str) else json.dumps(item) for name, item in right.arguments.items()}
        return saying(None, (right.name, json.dumps(strings))) if last["role"] == "user" else saying("Done.")

    return script


def test_a_served_model_with_retries_prices_rounds_and_a_resume(small, cli, tmp_path, without_files):
    (file, tasks), out = small, tmp_path / "out"
    with serving(stringifying(tasks)) as server:
        line = ("eval", "m", "--base-url", server.url, "--suite", file, "--out", out, "--rounds", 2)
        printed = cli(*line, "--retries", 2, "--input-price", 2, "--output-price", 10)
        assert len(server.requests) == 2 * (15 * 3 + 10)
        assert printed == cli(*line, "--retries", 2, "--input-price", 2, "--output-price", 10)
        assert "remedies differs" in cli(*line, fails=True)
        assert len(server.requests) == 2 * 55
    row = read_rows(out / "profiles.jsonl")[0]
    assert (row["reliability"]["mean"]["value"], row["rescue"]["scores"]["mean"]["value"]) == (0.5, 1)
    assert row["reliability"]["flaws"]["stringified_object"]["value"] == 15 / 25
    each = (100 * 2 + 7 * 10) / 1e6
    assert (row["spending"]["cost"], row["rescue"]["spending"]["cost"]) == pytest.approx((25 * each, 55 * each))
    assert row["rescue"]["retry_premium"] == pytest.approx(30 / 25)
    assert sum(len(task["requests"]) for task in read_rows(out / "usage.jsonl")) == 55
    assert "+120.0%" in printed
    assert "mean 50.0% (sd 0.0%)" in printed


def test_an_outage_during_a_retry_is_not_the_models_failure(small, cli, tmp_path, without_files):
    file, tasks = small
    with serving(stringifying(tasks, failing(403))) as server:
        printed = cli("eval", "m", "--base-url", server.url, "--suite", file, "--out", tmp_path / "o", "--retries", 1)
    assert "15 failing tasks are unscored" in printed
    assert read_rows(tmp_path / "o/profiles.jsonl")[0]["rescue"]["scores"]["mean"]["value"] is None


def test_the_prompts_remedies_reach_the_server_and_are_measured_against_a_run_without(
    small, cli, tmp_path, without_files
):
    file, tasks = small
    switches = ("--tool-choice", "required", "--parallel-prompt", "--schema-examples", "--repair")
    with serving(stringifying(tasks)) as server:
        for name, more in (("plain", ()), ("remedied", switches)):
            cli("eval", "m", "--base-url", server.url, "--suite", file, "--out", tmp_path / name, *more)
    for at, request in enumerate(server.requests):
        (system, *rest), remedied = request["messages"], at >= 25
        assert request.get("tool_choice") == (("required" if len(rest) == 1 else "auto") if remedied else None)
        assert ("all at once" in system["content"] or "一次全部发出" in system["content"]) == remedied
        assert ("Example arguments" in request["tools"][0]["function"]["description"]) == remedied
    printed = cli("report", tmp_path / "plain", tmp_path / "remedied", "--out", tmp_path / "both.html")
    assert "It is worse at refusal." in printed
    assert "ran with repair, parallel_prompt, tool_choice=required, schema_examples" in printed


def test_a_local_model_gets_the_remedies_through_its_episodes(fc, tiny, monkeypatch):
    from toolload.eval.rollouts.local import LocalPolicy

    task, prompts = next(task for task in fc.tasks if task.domains == ["fc-weather"]), []

    def parse(prompt, *_):
        prompts.append(tiny.chat.tokenizer.decode(prompt))
        return [calling(task.calls[0].name), Message.calling(*task.calls), text()][len(prompts) - 1]

    monkeypatch.setattr(tiny.chat, "parse", parse)
    remedies = Remedies(retries=1, parallel_prompt=True)
    (outcome,) = evaluate(LocalPolicy(tiny, 2, likelihood=False), part_of(fc, [task]), remedies).outcomes
    assert (outcome.success, outcome.rescued.success) == (False, True)
    assert "all at once" in prompts[0]
    assert "is required" in prompts[1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent-model --tool-choice required", "needs a served model"),
        ("absent-model --tool-choice any", "unknown tool choice"),
        ("absent-model --retries -1", "from 0 to 10"),
        ("absent-model --input-price 1 --output-price 1", "need --base-url"),
        ("--replay absent.jsonl --repair", "needs a model"),
        ("m --base-url {url} --input-price 1", "give both"),
        ("m --base-url {url} --input-price nan --output-price 1", "a price must be"),
        ('m --base-url {url} --tool-choice auto --extra-body {"tool_choice":"none"}', "given twice"),
    ],
)
def test_a_switch_that_cannot_work_is_refused_before_anything_is_written(arguments, cause, cli, tmp_path):
    with serving(lambda _: saying("No.")) as server:
        line = arguments.replace("{url}", server.url).split()
        assert cause in cli("eval", *line, "--out", tmp_path / "out", fails=True)
    assert not (tmp_path / "out").exists()


def test_a_recording_is_refused_remedies_from_python_too(fc):
    with pytest.raises(UserError, match="needs a model"):
        evaluate(ReplayPolicy(fc.tasks), fc, Remedies(parallel_prompt=True))
