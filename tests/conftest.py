import os
import sys

import pytest
from small_runs import skip_reports

from toolload.curriculum.progress import log
from toolload.eval.suites.catalogue import load_suite


def pytest_configure(config):
    """Most tests expect a CPU's exact results, so only `-m gpu` sees a GPU."""
    if config.option.markexpr != "gpu":
        os.environ |= {"CUDA_VISIBLE_DEVICES": "", "TRITON_INTERPRET": "1"}


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOOLLOAD_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)  # stock TRL would report its runs
        yield


@pytest.fixture(scope="session")
def mini():
    return load_suite("toolload-mini")


@pytest.fixture(scope="session")
def bfcl():
    return load_suite("bfcl-base")


@pytest.fixture(scope="session")
def fc():
    return load_suite("fc-900")


@pytest.fixture
def no_reports(monkeypatch):
    skip_reports(monkeypatch)


@pytest.fixture
def tiny():
    from toolload.eval.models.loading import load_model

    return load_model("tiny-random")


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run a command in this process. Gives its stdout or, with fails=True, its one error message."""
    from toolload.scripts.cli import main

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["toolload", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        out = capsys.readouterr().out
        if fails:
            assert isinstance(ended.value.code, str)
            assert "\n" not in ended.value.code
            return ended.value.code
        assert ended.value.code in (0, None)
        return out

    return run


@pytest.fixture
def warnings(monkeypatch):
    """What toolload has warned of."""
    said = []
    monkeypatch.setattr(log, "warning", lambda text, *parts: said.append(text % parts))
    return said


@pytest.fixture
def without_files(monkeypatch):
    """PNG and PDF files are most of a report's time."""
    monkeypatch.setattr("toolload.eval.reports.report.export", lambda *_: None)
