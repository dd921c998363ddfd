import threading

from builders import call, reply, result, tool, trajectory, user, write_rows
from chats import chat_for
from filelock import FileLock

from toolload.curriculum.storage import cache_folder
from toolload.training.runs import token_cache
from toolload.training.runs.data import gather
from toolload.training.runs.pool import Pool
from toolload.training.runs.preview import dry_run
from toolload.training.runs.recipe import load_recipe
from toolload.training.runs.shared import Shared
from toolload.training.runs.tokens import tokenize_all


def test_a_dry_run_and_a_run_report_the_same_omissions_with_cached_tokens(tmp_path, caplog):
    messages = [user("go"), call("f") | {"reasoning_content": "Plan."}, result("ok"), reply("Done.")]
    data_path = write_rows(tmp_path / "data.jsonl", [{"id": "r1", "messages": messages, "tools": [tool("f")]}])
    recipe = load_recipe("smoke", data=[str(data_path)], suites=[])
    expected = (
        "In the data, reasoning is left out by the chat template, and is not trained "
        "(occurrences: 1; records: 1; first in 'r1')."
    )
    assert dry_run(recipe).warnings == [expected]
    pool = Pool(recipe, gather(recipe, Shared()), Shared())
    assert pool.manifest["template_warnings"] == [expected]
    assert expected in caplog.text


def test_the_token_cache_key_includes_template_kwargs():
    chat = chat_for("gptoss")
    for effort in ("low", "high"):
        record = trajectory(user("go"), reply("Done."), chat_template_kwargs={"reasoning_effort": effort})
        (sequence,) = tokenize_all([record], chat)[record.id]
        assert f"Reasoning: {effort}" in chat.tokenizer.decode(sequence.tokens)


def test_a_process_that_waits_for_the_token_cache_logs_progress(monkeypatch):
    logged = threading.Event()
    monkeypatch.setattr(token_cache, "SECONDS_BETWEEN_LINES", 0.01)
    monkeypatch.setattr(token_cache.log, "info", lambda *_: logged.set())
    (cache_folder() / "tokens").mkdir(parents=True, exist_ok=True)
    waiter = threading.Thread(target=token_cache.cached, args=("z-waiting", list))
    with FileLock(cache_folder() / "tokens" / ".z.lock"):
        waiter.start()
        assert logged.wait(10)
    waiter.join()
