"""The behavior of llama.cpp, Ollama, vLLM, Mistral and OpenAI, reproduced by a scripted server on loopback."""

import json
import re
from urllib.parse import quote

import pytest
from builders import call, reply, result, tool, trajectory, user
from scripted_server import failing, saying

from toolload.curriculum.chat.examples import shared_length
from toolload.curriculum.errors import UserError
from toolload.curriculum.llm.client import connect
from toolload.curriculum.llm.endpoint import Endpoint
from toolload.curriculum.llm.tool_names import create_aliases
from toolload.eval.rollouts.endpoint import EndpointPolicy
from toolload.eval.rollouts.episode import Episode
from toolload.eval.rollouts.suite import Limits
from toolload.scripts.bench.loopback import Response, reference_script, serving

KEY = "sk-test/0123+456789=abcdef"


def build_task(tool_name="count", step_count=1, result_text="12", request="How many?"):
    steps = [message for index in range(step_count) for message in (call(tool_name, part=index), result(result_text))]
    return trajectory(user(request), *steps, reply("Twelve."), tools=[tool(tool_name, part={"type": "integer"})])


TASK = build_task()
answer_correctly = reference_script([TASK])


@pytest.fixture(autouse=True)
def configure_connection(monkeypatch):
    monkeypatch.setattr("toolload.curriculum.llm.connection.FIRST_WAIT", 0.001)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


def run_tasks(script, tasks=(TASK,), journal=None, **settings):
    """Return the first episode, the server and the client."""
    episodes = [Episode(task, Limits(20)) for task in tasks]
    endpoint_settings = {"concurrency": 1, "retries": 1} | settings
    with serving(script) as server, connect(Endpoint("m", server.url, **endpoint_settings), journal) as client:
        list(EndpointPolicy(client).play(episodes))
    return episodes[0], server, client


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (failing(500, "The model produced output that does not match the expected peg-native format"), "parse_error"),
        (failing(500, "Failed to parse input at pos 13: <tool_call>{"), "parse_error"),
        (failing(500, "failed to parse JSON: unexpected end of JSON input"), "parse_error"),
        (failing(500, "XML syntax error on line 8: element <function> closed by </parameter>"), "parse_error"),
        (failing(500, "expected element type <function> but have <parameter>"), "parse_error"),
        (failing(500, "invalid character ']' after object key:value pair"), "parse_error"),
        (failing(500, 'unexpected tokens remaining in message header: Some("to=functions.f")'), "parse_error"),
        (failing(400, "Unexpected token 12606 while expecting start token 200006"), "parse_error"),
        (failing(400, "Could not finish because max_tokens or model output limit was reached."), "token_limit"),
        (failing(400, "failed to parse JSON body of the request"), None),
        (failing(400, "tools.0: string does not match the expected pattern"), None),
    ],
)
def test_http_error_caused_by_the_model_is_its_failure_without_retry(response, expected):
    episode, server, _ = run_tasks(lambda _: response)
    assert (episode.failure, len(server.requests)) == (expected, 1)


@pytest.mark.parametrize(
    "response",
    [
        failing(400, "Only the default (1) value is allowed.", param="temperature", code="unsupported_value"),
        failing(400, "Unsupported value: 'temperature' does not support 0.0 with this model."),
        Response({"detail": "Unexpected fields in the request: {'temperature'}"}, 422),
    ],
)
def test_refused_setting_stops_the_run_and_is_named(response):
    tasks = [TASK.model_copy(update={"id": str(index)}) for index in range(5)]
    episode, server, client = run_tasks(lambda _: response, tasks)
    assert (episode.success, len(server.requests)) == (None, 1)
    assert """--extra-body '{"temperature": null}'""" in client.connection.given_up


def test_error_that_quotes_the_request_is_not_a_refused_setting():
    detail = [{"loc": ["body", "messages"], "msg": "unknown role", "input": {"temperature": 0, "presence_penalty": 0}}]
    responses = iter([Response({"detail": detail}, 422)])
    _, server, client = run_tasks(lambda request: next(responses, None) or answer_correctly(request))
    assert (client.connection.given_up, len(server.requests)) == (None, 1)


def test_penalties_of_the_generation_config_are_neutralized():
    def apply_generation_config(request):
        return answer_correctly(request) if request.get("repetition_penalty", 1.05) == 1 else saying("Penalized.")

    episode, server, _ = run_tasks(apply_generation_config)
    assert episode.success
    assert (server.requests[0]["frequency_penalty"], server.requests[0]["presence_penalty"]) == (0, 0)


@pytest.mark.parametrize(
    ("message", "expected_fields"),
    [
        ("Unexpected fields in the request: {'repetition_penalty'}", ["frequency_penalty", "presence_penalty"]),
        ("Penalty is not enabled for this model", []),
    ],
)
def test_refused_penalty_is_omitted_unless_the_user_set_it(message, expected_fields):
    def refuse_penalty(request):
        return failing(422, message) if "repetition_penalty" in request else answer_correctly(request)

    episode, server, _ = run_tasks(refuse_penalty)
    assert (episode.success, len(server.requests)) == (True, 3)
    assert [name for name in server.requests[-1] if "penalty" in name] == expected_fields
    assert run_tasks(refuse_penalty, extra_body={"repetition_penalty": 1.2})[0].success is None


def test_max_completion_tokens_replaces_the_default_limit():
    _, server, _ = run_tasks(answer_correctly, extra_body={"max_completion_tokens": 99})
    assert {name: value for name, value in server.requests[0].items() if "max_" in name} == {
        "max_completion_tokens": 99
    }


def test_invalid_tool_name_is_aliased_only_for_a_server_that_refuses_it():
    def require_valid_names(request):
        calls = [entry for message in request["messages"] for entry in message.get("tool_calls", ())]
        if not all(re.fullmatch(r"[\w-]+", entry["function"]["name"]) for entry in request["tools"] + calls):
            return failing(400, "Invalid 'tools[0].function.name': string does not match pattern.")
        return saying("Twelve.") if calls else saying(None, (request["tools"][0]["function"]["name"], '{"part": 0}'))

    task = build_task("store.count")
    episode, server, _ = run_tasks(require_valid_names, [task])
    assert (episode.success, len(server.requests)) == (True, 3)
    assert episode.rollout().calls == task.calls
    episode, server, _ = run_tasks(reference_script([task]), [task])
    assert episode.success
    assert server.requests[-1]["tools"] == task.tools


def test_aliases_are_unique_and_valid():
    names = ["a.b", "a_b", "a/b", "查询", "天气", "x" * 70, "x" * 71]
    aliases = create_aliases({"tools": list(map(tool, names)), "messages": []})
    sent_names = {aliases.get(name, name) for name in names}
    assert len(sent_names) == len(names)
    assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in sent_names)


def test_reasoning_blocks_are_not_a_parse_error_and_are_sent_back():
    block = {"type": "thinking", "thinking": [{"type": "text", "text": "A <tool_call> will tell."}]}

    def reason_in_blocks(request):
        if len(request["messages"]) == 1:
            return saying([block], ("count", '{"part": 0}'))
        return saying([block, {"type": "text", "text": "Twelve."}])

    episode, server, _ = run_tasks(reason_in_blocks)
    assert (episode.success, episode.messages[-1].content) == (True, "Twelve.")
    assert server.requests[1]["messages"][1]["content"] == [block]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("<think>No <tool_call> is needed.</think>Goodbye.", None),
        ("<|tool_call>call:count{part:0}<tool_call|>", "parse_error"),
        ("<|tool_call_start|>[count(part=0)]<|tool_call_end|>", "parse_error"),
    ],
)
def test_call_markup_counts_outside_reasoning_only(content, expected):
    assert run_tasks(lambda _: saying(content), [build_task(step_count=0)])[0].failure == expected


def test_environment_headers_are_not_sent(monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer secret-1\nX-Gateway-Key: secret-2")
    monkeypatch.setenv("OPENAI_ORG_ID", "secret-3")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "secret-4")
    _, server, _ = run_tasks(answer_correctly)
    assert server.headers[0]["authorization"] == f"Bearer {KEY}"
    assert "secret" not in json.dumps(server.headers)


@pytest.mark.parametrize(
    "escaped_key",
    [
        KEY.replace("/", r"\/"),
        "".join(f"\\u{ord(character):04X}" for character in KEY),
        KEY.replace("+", r"\u002b"),
        quote(KEY, safe=""),
    ],
)
def test_escaped_key_is_redacted_at_any_nesting_depth(escaped_key, tmp_path, warnings):
    def echo_key(response):
        return lambda _: response._replace(body=json.dumps(response.body).replace("KEY", escaped_key).encode())

    episode = run_tasks(echo_key(saying("Got KEY")), journal=tmp_path / "text")[0]
    assert episode.messages[-1].content == "Got [key]"
    nested = saying(None, ("count", '{"part": "' + escaped_key + '"}'))
    assert run_tasks(lambda _: nested, journal=tmp_path / "call")[0].messages[-1].calls[0].arguments == {
        "part": "[key]"
    }
    run_tasks(echo_key(failing(500, "error parsing tool call KEY")), journal=tmp_path / "error")
    assert all("[key]" in (tmp_path / name).read_text() for name in ("text", "call", "error"))
    client = run_tasks(lambda _: Response(f"<html>{escaped_key}</html>".encode(), 401))[2]
    assert client.connection.given_up == "HTTP 401: <html>[key]</html>"


def count_tokens(messages):
    """Return one token per word, as an exact tokenizer would."""
    return sum(len(message["content"].split()) + 4 for message in messages)


def build_server_script(task, count_prompt_tokens):
    def respond(request):
        step_index = sum(message["role"] == "assistant" for message in request["messages"])
        calls = [(function.name, json.dumps(function.arguments)) for function in task.calls[step_index:][:1]]
        response = saying(None if calls else "Twelve.", *calls)
        response.body["usage"]["prompt_tokens"] = count_prompt_tokens(request["messages"])
        return response

    return respond


def count_after_dropping_messages(messages):
    return next(count for start in range(len(messages)) if (count := count_tokens(messages[start:])) <= 2048)


@pytest.mark.parametrize(
    ("task", "count_prompt_tokens"),
    [
        (build_task(step_count=5, result_text="row " * 600), count_after_dropping_messages),
        (build_task(step_count=5, result_text="row " * 600), lambda messages: min(count_tokens(messages), 2048)),
        (build_task(step_count=0, request="row " * 4000), lambda messages: min(count_tokens(messages), 2048)),
    ],
    ids=["dropped-messages", "dropped-tokens", "first-request"],
)
def test_silent_truncation_stops_the_run_also_when_resumed(task, count_prompt_tokens, tmp_path):
    for count_function in (count_prompt_tokens, count_tokens):  # stored replies stay invalid after the server is fixed
        with pytest.raises(UserError, match="truncates long prompts"):
            run_tasks(build_server_script(task, count_function), [task], tmp_path / "journal")


@pytest.mark.parametrize(
    ("count_prompt_tokens", "expected_probe_count"),
    [
        (count_tokens, 0),
        (lambda messages: count_tokens(messages) + 900 * (len(messages) == 3), 1),
        (lambda messages: min(count_tokens(messages) + 700 * (len(messages) == 3), 1400), 2),
    ],
    ids=["growing", "reasoning-dropped", "near-the-limit"],
)
def test_complete_prompts_are_not_reported_as_truncated(count_prompt_tokens, expected_probe_count):
    task = build_task(step_count=2, result_text="row " * 600)
    episode, server, _ = run_tasks(build_server_script(task, count_prompt_tokens), [task])
    assert (episode.success, len(episode.requests), len(server.requests)) == (True, 3, 3 + expected_probe_count)


def test_prompt_tokens_without_the_cached_prefix_are_not_reported_as_truncated():
    cached_words = []

    def count_uncached_tokens(messages):
        words = " ".join(message["content"] for message in messages).split()
        cached_count = shared_length(cached_words, words)
        cached_words[:] = words
        return max(1, len(words) - cached_count)

    steps = build_task(step_count=2, result_text="row " * 600)
    task = trajectory({"role": "system", "content": "regulation " * 3000}, *steps.messages, tools=steps.tools)
    episode, server, _ = run_tasks(build_server_script(task, count_uncached_tokens), [task])
    assert (episode.success, len(episode.requests)) == (True, 3)
    assert any("padding" in request["messages"][1]["content"] for request in server.requests)


@pytest.mark.parametrize("status", [400, 413])
def test_refused_probe_does_not_leave_the_task_unscored(status):
    task = build_task(step_count=0, request="regulation " * 2000)
    respond = build_server_script(task, count_tokens)

    def refuse_long_prompt(request):
        return failing(status, "Too large") if count_tokens(request["messages"]) > 2500 else respond(request)

    episode, server, _ = run_tasks(refuse_long_prompt, [task])
    assert (episode.success, len(server.requests)) == (True, 3)


@pytest.mark.parametrize(
    ("extra_fields", "expected"),
    [
        ({}, {"enable_thinking": False, "effort": "low"}),
        ({"chat_template_kwargs": {"effort": "high"}}, {"enable_thinking": False, "effort": "high"}),
        ({"chat_template_kwargs": None}, None),
    ],
)
def test_template_kwargs_of_a_task_are_sent(extra_fields, expected):
    task = TASK.model_copy(update={"chat_template_kwargs": {"enable_thinking": False, "effort": "low"}})
    _, server, _ = run_tasks(answer_correctly, [task], extra_body=extra_fields)
    assert [request.get("chat_template_kwargs") for request in server.requests] == [expected] * 2


def test_refused_template_kwargs_stop_the_run():
    task = TASK.model_copy(update={"chat_template_kwargs": {"enable_thinking": False}})
    response = failing(400, "Unrecognized request argument supplied: chat_template_kwargs")
    assert """'{"chat_template_kwargs": null}'""" in run_tasks(lambda _: response, [task])[2].connection.given_up
    assert "chat_template_kwargs" not in run_tasks(answer_correctly)[1].requests[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--temperature", 1, "--extra-body", '{"temperature": null}'], "--temperature has no effect"),
        (["--max-new-tokens", 9, "--extra-body", '{"max_tokens": 5}'], "--max-new-tokens has no effect"),
        (["--max-new-tokens", 9, "--extra-body", '{"max_completion_tokens": 5}'], "--max-new-tokens has no effect"),
        (["--extra-body", "null"], "must be a JSON object"),
    ],
)
def test_overridden_option_is_refused(options, message, cli, tmp_path):
    with serving(lambda _: saying("No.")) as server:
        assert message in cli("eval", "m", "--base-url", server.url, "--out", tmp_path / "out", *options, fails=True)
    assert server.requests == []


@pytest.mark.parametrize(
    ("base_url", "is_sent"),
    [
        ("https://api.openai.com/v1", True),
        ("https://eu.api.openai.com/v1", True),
        ("http://localhost:8000/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example/v1", False),
        ("https://models.example/v1", False),
    ],
)
def test_default_key_is_for_openai_and_loopback_only(base_url, is_sent):
    assert Endpoint("m", base_url).key() == (KEY if is_sent else "")
    assert Endpoint("m", base_url, api_key_env="OPENAI_API_KEY").key() == KEY
