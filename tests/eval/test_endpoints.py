"""Evaluation against a scripted server on loopback."""

import io
import json
import logging
import socket
import threading
import time
from collections import Counter
from dataclasses import replace
from itertools import count
from statistics import mean, stdev
from unittest.mock import Mock

import pytest
from builders import read_rows
from scripted_server import failing, saying

from toolload.curriculum.errors import UserError
from toolload.curriculum.llm.client import connect
from toolload.curriculum.llm.endpoint import Endpoint
from toolload.curriculum.llm.wire import to_wire
from toolload.curriculum.trajectories.files import write_trajectories
from toolload.curriculum.trajectories.record import Function, Message, ToolCall
from toolload.eval.profiles.outcomes import read_outcomes
from toolload.eval.rollouts.endpoint import EndpointPolicy
from toolload.eval.rollouts.evaluation import evaluate
from toolload.eval.rollouts.replay import ReplayPolicy
from toolload.scripts.bench.loopback import Response, reference_script, serving

KEY = "sk-test-0123456789abcdef"


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr("toolload.curriculum.llm.connection.FIRST_WAIT", 0.001)
    monkeypatch.setattr("toolload.eval.standalone.finish_report", lambda *_: None)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


@pytest.fixture
def logged(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("toolload"), "handlers", [caplog.handler])
    return caplog


@pytest.fixture(scope="module")
def few(mini):
    return replace(mini, tasks=mini.tasks[::10])


@pytest.fixture(scope="module")
def one(mini):
    return replace(mini, tasks=[next(task for task in mini.tasks if len(task.calls) == 1)])


@pytest.fixture(scope="module")
def reference(mini):
    return reference_script(mini.tasks)


@pytest.fixture
def command(cli, few, tmp_path):
    write_trajectories(tmp_path / "few.jsonl", few.tasks)
    common = ["--suite", tmp_path / "few.jsonl", "--out", tmp_path / "out"]
    return lambda url, *more, **how: cli("eval", "m", "--base-url", url, *common, *more, **how)


def play(suite, script, journal=None, parser=None, **settings):
    with serving(script) as server, connect(Endpoint("m", server.url, **settings), journal) as client:
        policy = EndpointPolicy(client, parser=parser)
        return evaluate(policy, suite), policy, server


def first(response, then):
    """A script that gives `response` once."""
    calls = count()
    return lambda request: then(request) if next(calls) else response


def replies_in(suite):
    return sum(message.role == "assistant" for task in suite.tasks for message in task.messages)


def test_the_reference_passes_and_its_rollouts_replay(few, reference):
    evaluation, policy, server = play(few, reference)
    assert [outcome.success for outcome in evaluation.outcomes] == [True] * len(few.tasks)
    unpaid = [outcome.model_copy(update={"usage": None}) for outcome in evaluation.outcomes]
    assert evaluate(ReplayPolicy(evaluation.rollouts), few).outcomes == unpaid
    assert len(server.requests) == replies_in(few) == sum(map(len, policy.usage.values()))
    assert {(request["temperature"], request["max_tokens"]) for request in server.requests} == {(0, 1024)}
    assert {json.dumps(request["tools"]) for request in server.requests} == {json.dumps(t.tools) for t in few.tasks}


@pytest.mark.parametrize(
    "trouble",
    [
        failing(429),
        failing(429, "too many tokens for this context window per minute"),
        failing(500, "Context size has been exceeded."),
        Response(b"<html>Bad gateway</html>", 502),
        None,
        Response({"choices": []}),
        Response({"choices": [{"message": None}]}),
        Response({"error": {"message": "upstream"}}),
        Response(b'{"choices": [{"mess'),
        saying("Half of", finish="abort"),
    ],
)
def test_trouble_is_retried_and_then_unscored(one, reference, trouble):
    evaluation, policy, _ = play(one, first(trouble, reference))
    assert evaluation.outcomes[0].success
    assert [usage.attempts for usage in policy.usage[one.tasks[0].id]] == [2, 1]
    evaluation, policy, server = play(one, lambda _: trouble, retries=3)
    assert (evaluation.outcomes[0].success, evaluation.outcomes[0].failure, len(server.requests)) == (None, None, 4)
    assert list(policy.unscored) == [one.tasks[0].id]


def test_a_time_out_is_unscored(one):
    released = threading.Event()
    evaluation, policy, _ = play(one, lambda _: released.wait(30) and None, timeout=0.05, retries=1)
    released.set()
    assert evaluation.outcomes[0].success is None
    assert list(policy.unscored.values()) == ["a time-out"]


def test_retry_after_is_obeyed_and_is_not_latency(one, reference):
    times = []
    script = first(failing(429, headers={"Retry-After": "0.3"}), reference)
    _, policy, _ = play(one, lambda request: times.append(time.monotonic()) or script(request))
    assert times[1] - times[0] >= 0.3
    assert policy.usage[one.tasks[0].id][0].latency < times[2] - times[0] - 0.29


@pytest.mark.parametrize(
    ("response", "failure", "kept"),
    [
        (saying(None, ("f", "{}"), ("g", '{"a": 1,}')), "parse_error", '<call>f {}</call>\n<call>g {"a": 1,}</call>'),
        (saying(None, ("f", "[1]")), "parse_error", "[1]"),
        (saying(None, ("f", '"{}"')), "parse_error", '"{}"'),
        (saying(None, (None, "{}")), "parse_error", "{}"),
        (saying("\ud83d", ("f", "{}")), "parse_error", "?"),
        (Response({"choices": [{"message": {"tool_calls": [7]}}]}), "parse_error", "7"),
        (saying('<tool_call>{"name": </tool_call>'), "parse_error", '{"name": '),
        (Response({"detail": "json parser could not parse region: 'context length'"}, 400), "parse_error", "region"),
        (failing(400, code="tool_use_failed", failed_generation="f(a="), "parse_error", "f(a="),
        (failing(500, "error parsing tool call: raw='{'"), "parse_error", "raw="),
        (saying("Let me", finish="length", usage=False), "token_limit", "Let me"),
        (saying(None, ("f", "{}"), finish="length"), "token_limit", "<call>f"),
        (saying(None), "no_call", ""),
    ],
)
def test_the_models_failures_count_and_get_no_second_try(one, response, failure, kept, tmp_path):
    evaluation, _, server = play(one, lambda _: response, tmp_path / "journal")
    assert (evaluation.outcomes[0].failure, len(server.requests)) == (failure, 1)
    assert kept in evaluation.rollouts[0].messages[-1].content
    evaluation.save(tmp_path)
    again, _, server = play(one, lambda _: response, tmp_path / "journal")
    assert (again, server.requests) == (evaluation, [])


def test_calls_that_fill_the_token_limit_were_cut_off(one):
    evaluation, *_ = play(one, lambda _: saying(None, ("f", "{}")), extra_body={"max_tokens": 7})
    assert evaluation.outcomes[0].failure == "token_limit"


@pytest.mark.parametrize(
    "response",
    [
        failing(400, "too long", code="context_length_exceeded"),
        failing(400, "This model's maximum context length is 4096 tokens"),
        failing(400, "request (4476 tokens) exceeds the available context size (4096 tokens)"),
        Response({"detail": "The prompt has 90 tokens, but the model takes at most 64, prompt and answer"}, 400),
    ],
)
def test_overflow_fails_a_task_only_if_the_prompt_itself_is_too_long(one, reference, response):
    assert play(one, lambda _: response)[0].outcomes[0].failure == "context_overflow"
    assert play(one, lambda request: response if "max_tokens" in request else reference(request))[0].outcomes[0].success


@pytest.mark.parametrize("response", [failing(400, "bad schema"), failing(403), saying("", finish="content_filter")])
def test_a_refused_request_is_unscored_at_once(few, reference, response):
    evaluation, _, server = play(few, first(response, reference))
    assert Counter(outcome.success for outcome in evaluation.outcomes) == {True: len(few.tasks) - 1, None: 1}
    assert server.requests.count(server.requests[0]) == 1


def test_missing_usage_is_null(one):
    (usage,) = play(one, lambda _: saying("No.", usage=False))[1].usage[one.tasks[0].id]
    assert (usage.prompt_tokens, usage.completion_tokens) == (None, None)
    assert usage.latency > 0


def test_a_server_may_ask_for_the_other_name_of_the_limit(one, reference):
    refusal = failing(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    script = lambda request: refusal if "max_tokens" in request else reference(request)  # noqa: E731
    evaluation, _, server = play(one, script, extra_body={"temperature": None})
    assert evaluation.outcomes[0].success
    assert [request.get("max_completion_tokens") for request in server.requests] == [None, 1024, 1024]
    assert "temperature" not in server.requests[0]


def test_results_answer_their_own_calls_whatever_ids_the_server_gave():
    calls = [
        ToolCall(id=id_, function=Function(name=name, arguments={"a": "é"}))
        for id_, name in (("x", "f"), ("x", "g"), (None, "h"))
    ]
    asking = Message.model_validate({"role": "assistant", "tool_calls": calls, "reasoning_content": "hm", "weight": 0})
    sent = to_wire([asking, *(Message.answering(call.function, "ok", call.id) for call in calls)])
    ids = [call["id"] for call in sent[0]["tool_calls"]]
    assert len(set(ids)) == 3
    assert ids == [result["tool_call_id"] for result in sent[1:]]
    assert sent[0].keys() == {"role", "content", "tool_calls", "reasoning_content"}
    assert sent[0]["tool_calls"][0]["function"]["arguments"] == '{"a": "é"}'


def test_as_many_requests_are_in_flight_as_asked_and_no_more(few):
    together, inside, seen = threading.Barrier(4, timeout=20), [], []

    def script(_):
        inside.append(None)
        together.wait()
        seen.append(len(inside))
        inside.pop()
        return saying("No.")

    play(few, script, concurrency=4)
    assert (max(seen), len(seen)) == (4, len(few.tasks))


def test_calls_left_as_text_are_pointed_out_or_parsed_here(one, tiny, logged):
    (call,) = one.tasks[0].calls
    text = saying(f"<call>{call.name} {json.dumps(call.arguments)}</call>")
    assert play(one, lambda _: text)[0].outcomes[0].failure == "parse_error"
    assert "1 of its replies hold one as text" in logged.text
    assert play(one, first(text, lambda _: saying("Done.")), parser=tiny.chat)[0].outcomes[0].success


def test_an_outage_loses_nothing_and_nothing_is_paid_for_twice(command, few, reference, tmp_path):
    paid, allowance = [], count()

    def script(request):
        paid.append(json.dumps(request))
        return reference(request)

    with serving(lambda request: script(request) if next(allowance) < 22 else failing(503)) as server:
        assert "are unscored" in command(server.url, "--concurrency", 1, "--http-retries", 1, fails=True)
        assert {outcome.success for outcome in read_outcomes(tmp_path / "out")} == {True, None}
        assert {row["unscored"] for row in read_rows(tmp_path / "out/usage.jsonl")} == {None, "HTTP 503: trouble"}
        with (tmp_path / "out/replies.jsonl").open("a") as journal:
            journal.write('{"key": "cut sho')
        server.script = script
        for _ in range(2):
            command(server.url, "--concurrency", 5)
            assert len(paid) == len(set(paid)) == replies_in(few)
        assert "its temperature differs" in command(server.url, "--temperature", 1, fails=True)
    assert all(outcome.success for outcome in read_outcomes(tmp_path / "out"))
    usage = [request for row in read_rows(tmp_path / "out/usage.jsonl") for request in row["requests"]]
    assert sum(request["prompt_tokens"] for request in usage) == 100 * len(paid)


def test_ctrl_c_keeps_the_replies_in_flight(few, reference, tmp_path, monkeypatch):
    with serving(reference) as server:
        endpoint = Endpoint("m", server.url)
        with monkeypatch.context() as patch:
            patch.setattr("toolload.eval.rollouts.episode.Episode._end_turn", Mock(side_effect=KeyboardInterrupt))
            with pytest.raises(KeyboardInterrupt), connect(endpoint, tmp_path / "journal") as client:
                evaluate(EndpointPolicy(client), few)
        assert 0 < len(server.requests) < replies_in(few)
        with connect(endpoint, tmp_path / "journal") as client:
            assert all(outcome.success for outcome in evaluate(EndpointPolicy(client), few).outcomes)
            with pytest.raises(UserError, match="another process"), connect(endpoint, tmp_path / "journal"):
                pass
    assert len(server.requests) == replies_in(few)


def test_rounds_are_added_and_give_mean_and_spread(command, few, reference, tmp_path):
    with serving(reference) as server:
        command(server.url)
        server.script = first(saying("No."), reference)
        printed = command(server.url, "--rounds", 3)
    folders = [tmp_path / "out" / name for name in ("", "round-2", "round-3")]
    accuracies = [mean(outcome.success for outcome in read_outcomes(folder)) for folder in folders]
    assert accuracies == [1, 11 / 12, 1]
    summary = json.loads((tmp_path / "out/rounds.json").read_text())
    assert (summary["accuracy"]["mean"], summary["accuracy"]["sd"]) == pytest.approx((35 / 36, stdev(accuracies)))
    assert (summary["changed"], summary["k"]) == (1, None)
    assert "accuracy 97.2% (sd 4.8%)" in printed
    assert len(server.requests) < 3 * replies_in(few)


def test_the_key_reaches_the_named_server_and_no_file_or_log(command, tmp_path, monkeypatch):
    said = io.StringIO()
    monkeypatch.setattr(logging, "StreamHandler", lambda _, make=logging.StreamHandler: make(said))
    monkeypatch.setenv("OPENAI_ADMIN_KEY", "admin-secret")
    with serving(lambda _: saying("elsewhere")) as other, serving(lambda _: failing(401, f"bad key {KEY}")) as server:
        for variable in ("HTTP_PROXY", "http_proxy", "OPENAI_BASE_URL"):
            monkeypatch.setenv(variable, other.url)
        monkeypatch.setenv("no_proxy", "")
        assert "HTTP 401: bad key [key]" in command(server.url, "--concurrency", 1, fails=True)
        assert len(server.requests) == 1
        server.script = lambda _: Response({}, 307, {"Location": f"{other.url}/chat/completions"})
        assert "redirect" in command(server.url, fails=True)
        server.script = first(failing(400, KEY), lambda _: saying(f"Your key is {KEY}"))
        printed = command(server.url)
    assert other.requests == []
    assert {headers["authorization"] for headers in server.headers} == {f"Bearer {KEY}"}
    assert "admin-secret" not in json.dumps(server.headers)
    written = "".join(file.read_text() for file in (tmp_path / "out").iterdir())
    assert "Your key is" in written
    assert "HTTP 400: [key]" in said.getvalue()
    assert KEY not in written + printed + said.getvalue()


def test_another_variable_may_hold_the_key(one, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", "other\n")
    assert play(one, lambda _: saying("No."), api_key_env="OTHER_KEY")[2].headers[0]["authorization"] == "Bearer other"


def test_a_wrong_address_is_one_message_and_leaves_the_folder_usable(command, reference):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "failed connection" in command(f"http://127.0.0.1:{closed.getsockname()[1]}/v1", fails=True)
    with serving(reference) as server:
        assert "100.0%" in command(server.url)


def test_mistakes_are_refused_before_any_request(command, cli, tmp_path):
    with serving(lambda _: None) as server:
        for url, more, message in [
            (server.url.removeprefix("http://"), [], "must look like"),
            (server.url.replace("//", f"//me:{KEY}@"), [], "cannot hold a login"),
            (f"{server.url}?key={KEY}", [], "cannot hold a login"),
            (server.url, ["--api-key-env", KEY], "not set"),
            (server.url, ["--extra-body", "{"], "--extra-body: not valid JSON"),
            (server.url, ["--extra-body", '{"stream": true}'], "cannot set 'stream'"),
            (server.url, ["--timeout", "0"], "above 0"),
        ]:
            said = command(url, *more, fails=True)
            assert message in said
            assert KEY not in said
    assert server.requests == []
    for option in ("--rounds", "--concurrency"):
        assert "--base-url" in cli("eval", "m", option, 2, "--out", tmp_path, fails=True)
