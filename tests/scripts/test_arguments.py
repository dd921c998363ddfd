"""Options with no effect are refused, `~` is expanded, and names cannot control a terminal or a shell."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from builders import call, read_rows, result, tool, user, write_rows
from reserved_port import split_command
from typer.main import get_command

from toolload.curriculum.text import format_command
from toolload.eval.suites.catalogue import load_suite
from toolload.eval.suites.logs import drop_duplicates
from toolload.scripts.cli import app, main

TOOLS = [tool("weather", "Forecasts", city={"type": "string"})]


def make_rows(count=3, **fields):
    messages = [[user(f"Weather in town{n}?"), call("weather", city=f"town{n}"), result("ok")] for n in range(count)]
    return [{"id": f"e{n}", "messages": one, **fields} for n, one in enumerate(messages)]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, without_files):
    monkeypatch.chdir(tmp_path)
    write_rows(Path("data.jsonl"), make_rows(tools=TOOLS))


@pytest.mark.parametrize("name", get_command(app).commands)
def test_every_repeated_single_value_option_is_refused(cli, name):
    options = [one for one in get_command(app).commands[name].params if one.param_type_name == "option"]
    assert options
    for option in (option for option in options if not option.multiple):
        first, second = option.opts[0], (option.secondary_opts or option.opts)[0]
        arguments = [first, second] if option.is_flag else [first, "1", f"{first}=2"]
        assert "is given 2 times" in cli(name, *arguments, fails=True), first


@pytest.mark.parametrize(
    ("line", "option"),
    [
        ("eval --replay data.jsonl --suite data.jsonl --max-new-tokens 8", "--max-new-tokens"),
        ("eval --replay data.jsonl --suite data.jsonl --no-likelihood", "--no-likelihood"),
        ("eval m SERVER --suite data.jsonl --likelihood", "--likelihood"),
        ("eval --replay data.jsonl --tools tools.json", "--tools"),
        ("eval --replay data.jsonl --skip-invalid", "--skip-invalid"),
        ("eval --replay data.jsonl --domain shop", "--domain"),
        ("eval --replay data.jsonl --suite data.jsonl --domain shop", "--domain"),
        ("suite toolload-mini --tools tools.json", "--tools"),
        ("suite domain.py --skip-invalid", "--skip-invalid"),
        ("plan data.jsonl --model tiny-random", "--model"),
        ("score data.jsonl --judge m SERVER --workers 2", "--workers"),
        ("synth --n 1 --extend data.jsonl --distractors 0", "--distractors"),
        ("synth --n 1 --extend data.jsonl --no-pairs", "--no-pairs"),
        ("synth --n 1 --extend data.jsonl --domain shop", "--domain shop"),
        ("route --reference --target 0.5 --price a=1 --tasks data.jsonl --suite toolload-mini", "--suite"),
    ],
)
def test_option_with_no_effect_is_refused(cli, line, option):
    assert cli(*split_command(line), "--out", "out", fails=True).startswith(f"Error: {option} has no effect")
    assert not Path("out").exists()


def test_report_refuses_a_suite_that_it_would_not_use(cli):
    cli("eval", "--replay", "data.jsonl", "--suite", "data.jsonl", "--limit", 2, "--out", "out")
    cli("report", "out", "--suite", "data.jsonl")
    write_rows(Path("other.jsonl"), make_rows(5, tools=TOOLS))
    assert "--suite has no effect" in cli("report", "out", "--suite", "other.jsonl", fails=True)
    assert "--suite has no effect" in cli("report", "out", "--suite", "data.jsonl", "--failures", 0, fails=True)


def test_file_that_is_named_twice_is_refused(cli):
    assert "data.jsonl is given twice" in cli("score", "data.jsonl", "data.jsonl", "--out", "o.jsonl", fails=True)


def test_home_directory_is_expanded_in_every_path(cli, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    write_rows(home / "log.jsonl", make_rows(20))
    (home / "tools.json").write_text(json.dumps(TOOLS))
    (home / "key.py").write_text("def count_messages(trajectory):\n    return len(trajectory.messages)\n")
    cli("score", "~/log.*", "--tools=~/tools.json", "--out=~/scored.jsonl")
    assert read_rows(home / "scored.jsonl")[0]["tools"] == TOOLS
    cli("plan", "~/scored.jsonl", "--schedule", "root key=~/key.py:count_messages", "--out", "~/plan.jsonl")
    for name in ("a", "b"):
        cli("eval", "--replay", "~/scored.jsonl", "--suite", "~/scored.jsonl", "--out", f"~/{name}")
    cli("fit", "~/a")
    cli("report", "~/a", "--baseline", "~/b", "--suite", "~/scored.jsonl", "--out", "~/page.html")
    cli("route", "a=~/a", "b=~/b", "--price", "a=1", "--price", "b=2", "--target", 0.1)
    assert (home / "plan.jsonl").is_file()
    assert (home / "page.html").is_file()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data.jsonl", "home"]


def test_control_characters_in_names_do_not_reach_the_terminal(monkeypatch, capsys):
    name = "a\x1b[2J\x07\x9b\r\nb"
    write_rows(Path(f"{name}.jsonl"), [{"messages": row["messages"], "tools": TOOLS} for row in make_rows(20)] + [{}])
    source, output = f"{name}.jsonl", f"{name}-out.jsonl"
    for arguments in (
        ["score", source, "--skip-invalid", "--out", output],
        ["score", source, "--out", output],
        ["explain", source],
        ["plan", source, "--skip-invalid", "--out", output],
        ["synth", "--n", "1", "--domain", "shop", "--calls", "1", "--out", output],
        ["suite", source, "--skip-invalid", "--out", output],
        ["eval", "--replay", output, "--suite", output, "--out", name],
        ["fit", name],
        ["report", name],
        [
            "route",
            name,
            f"{name}/outcomes.jsonl",
            f"--price={name}=1",
            f"--price={name}/outcomes.jsonl=2",
            "--target=.1",
        ],
    ):
        monkeypatch.setattr(sys, "argv", ["toolload", *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        text = "".join(capsys.readouterr()) + str(exit_info.value.code)
        assert bool(exit_info.value.code) == (arguments == ["score", source, "--out", output]), text
        assert r"\x9b\r\nb" in text, arguments
        assert text.replace("\n", "").isprintable(), arguments


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_shell_reads_a_formatted_command_back():
    arguments = ["my model", "it's $(date) `id` *", "", "a\x1b1\\n'\n\x9b", "é\udcff", "~"]
    line = format_command("printf", r"%s\0", *arguments)
    assert line.isprintable()
    output = subprocess.run(["bash", "-c", line], capture_output=True, check=True).stdout
    assert output.decode(errors="surrogateescape").split("\0")[:-1] == arguments


def test_duplicate_tasks_count_once(cli):
    rows = make_rows(4, tools=TOOLS)
    copies = [row | {"id": f"{row['id']}-{n}", "trial": n} for n in range(9) for row in rows]
    other_solution = rows[0] | {"id": "other", "messages": [*rows[0]["messages"][:1], call("weather", city="x")]}
    write_rows(Path("suite.jsonl"), [*rows, *copies, other_solution])
    cli("eval", "--replay", "suite.jsonl", "--suite", "suite.jsonl", "--out", "out")
    assert [row["id"] for row in read_rows(Path("out/outcomes.jsonl"))] == ["e0", "e1", "e2", "e3", "other"]


def test_built_in_suite_has_no_duplicates(mini):
    assert drop_duplicates(mini) is mini


def test_model_is_not_evaluated_on_tasks_without_tools(cli):
    write_rows(Path("log.jsonl"), make_rows(3, tools=TOOLS)[:2] + make_rows(3)[2:])
    for model in ("m SERVER", "tiny-random", "trainer --checkpoints"):
        message = cli("eval", *split_command(model), "--suite", "log.jsonl", "--out", "out", fails=True)
        assert "1 of the 3 tasks of log offer the model no tools, such as e2" in message


def test_model_is_not_evaluated_with_the_wrong_tools(cli, warnings):
    other_tools = [tool("book", "Books a seat")]
    write_rows(Path("log.jsonl"), make_rows(3))
    Path("wrong.json").write_text(json.dumps(other_tools))
    message = cli("eval", "tiny-random", "--suite", "log.jsonl", "--tools", "wrong.json", "--out", "out", fails=True)
    assert "3 of the 3 tasks of log expect a call to a tool that they do not offer, such as weather in e0" in message
    write_rows(Path("log.jsonl"), make_rows(2, tools=TOOLS) + make_rows(3, tools=other_tools)[2:])
    load_suite("log.jsonl").check_tools()
    assert "1 of the 3 tasks of log expect a call" in warnings[-1]


def test_built_in_suites_offer_their_tools(mini, bfcl, warnings):
    for suite in (mini, bfcl):
        suite.check_tools()
    assert warnings == []
