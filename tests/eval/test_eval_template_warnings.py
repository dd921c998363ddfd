"""An evaluation reports what the chat template omits from its tasks."""

import shutil

from builders import call, result, tool, user, write_rows

from toolload.eval.models.tiny import tiny_model_folder
from toolload.eval.series import evaluate_checkpoints
from toolload.eval.standalone import Playing, evaluate_model
from toolload.eval.suites.catalogue import load_suite


def test_omission_is_reported_once_for_a_model_and_once_for_a_series(tmp_path, monkeypatch, warnings):
    for name in ("series.write_report", "series.finish_report", "standalone.finish_report"):
        monkeypatch.setattr(f"toolload.eval.{name}", lambda *_: None)
    row = {
        "messages": [user("Weather in Oslo?"), call("weather", city="Oslo"), result("ok")],
        "tools": [tool("weather", "Forecasts", city={"type": "string"})],
        "chat_template_kwargs": {"unused": 1},
    }
    suite, playing = load_suite(write_rows(tmp_path / "log.jsonl", [row])), Playing(2, likelihood=False)
    for step in (1, 2):
        shutil.copytree(tiny_model_folder(), tmp_path / f"trainer/checkpoint-{step}")
    expected = "In suite log, a key of `chat_template_kwargs` is ignored"

    evaluate_model("tiny-random", suite, tmp_path / "model", playing)
    assert sum(expected in warning for warning in warnings) == 1
    evaluate_checkpoints(tmp_path / "trainer", suite, tmp_path / "series", playing)
    assert sum(expected in warning for warning in warnings) == 2
