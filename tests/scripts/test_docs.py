"""The manual's examples, run as written."""

import re
import shlex
from pathlib import Path

import pytest
from manual import PAGES, ROOT, blocks
from scripted_server import saying
from typer.main import get_command

from toolload.eval.profiles.baseline import CallBaseline
from toolload.eval.profiles.comparison import Comparison
from toolload.eval.profiles.omega import OmegaEstimate
from toolload.eval.profiles.outcomes import Outcome
from toolload.eval.profiles.profile import Profile
from toolload.scripts.bench.loopback import reference_script, serving
from toolload.scripts.cli import app
from toolload.training.ablations.study import load_study
from toolload.training.runs.recipe import Recipe

TOO_LONG_TO_RUN = {"README", "study"}
"""Their commands take hours or a GPU, and are only parsed. test_study.py rebuilds the study's tables."""
RUNNABLE = sorted(page for page in PAGES.keys() - TOO_LONG_TO_RUN if any(language for language, *_ in blocks(page)))
SERVER = "http://localhost:8000/v1"


@pytest.fixture(scope="module")
def server(mini):
    """It stands in for SERVER: it plays toolload-mini's solutions, and answers a judge's or a rewording's question."""
    reference = reference_script(mini.tasks)
    answer = saying('{"ambiguity": 0.2, "distraction": 0.1, "request": "Help me."}')
    with serving(lambda request: reference(request) if "tools" in request else answer) as server:
        yield server


@pytest.mark.parametrize("page", RUNNABLE)
def test_examples_run(page, cli, tmp_path, monkeypatch, server):
    monkeypatch.chdir(tmp_path)
    for language, title, code in blocks(page):
        code = code.replace(SERVER, server.url)
        if title:
            Path(title).write_text(code)
        elif language == "python":
            exec(code, {})
        elif language == "sh":
            assert all(cli(*shlex.split(line)[1:]) for line in code.splitlines())


@pytest.mark.parametrize("page", sorted(TOO_LONG_TO_RUN))
def test_commands_that_cannot_be_run_here_are_understood(page):
    lines = [line for *_, code in blocks(page) for line in code.splitlines() if line.startswith("toolload ")]
    assert lines
    for _, name, *words in (shlex.split(line, comments=True) for line in lines):
        given = get_command(app).commands[name].make_context(name, words).params
        if "recipe" in given:
            assert load_study(given["recipe"], given["overrides"] or (), data=list(map(str, given["data"] or ())))


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    folder = ROOT if page == "README" else ROOT / "docs"
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        assert (folder / file).exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", PAGES[Path(file).stem or page])
            assert anchor in {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("record", [Recipe, Profile, Outcome, CallBaseline, OmegaEstimate, Comparison])
def test_every_field_is_documented(record):
    text = PAGES["training" if record is Recipe else "profiles"]
    assert [field for field in record.model_fields if f"`{field}`" not in text] == []
