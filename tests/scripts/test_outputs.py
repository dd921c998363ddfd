"""No command replaces an input or a foreign file, writes under a misleading name, or leaves a partial file."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import get_type_hints

import pytest
from builders import call, read_rows, result, tool, user, write_rows
from reserved_port import split_command
from typer.main import get_command

from toolload.curriculum.outputs import LOCK_FILE, lock_directory
from toolload.curriculum.storage import appearing
from toolload.scripts.cli import app

ROUTE = "route --target 0.5 --price a=1 --price b=2"
FILE_OUTPUTS = {
    ("synth", "--out"): ["synth --n 1 --extend IN.jsonl", "synth --n 1 --domain IN.py"],
    ("synth", "--replies"): ["synth --n 1 --extend IN.jsonl --out o.jsonl --reword m SERVER"],
    ("suite", "--out"): ["suite IN.jsonl", "suite IN.py-dev", "suite data.jsonl --tools IN.json"],
    ("score", "--out"): ["score IN.jsonl", "score data.jsonl IN.js*", "score data.jsonl --tools IN.json"],
    ("score", "--replies"): ["score IN.jsonl --out o.jsonl --judge m SERVER"],
    ("plan", "--out"): [
        "plan IN.jsonl",
        "plan data.jsonl --tools IN.json",
        "plan data.jsonl --schedule IN.py:pace",
    ],
    ("plan", "--figure"): ["plan IN.jsonl --out o.jsonl"],
    ("route", "--out"): [
        f"{ROUTE} a=IN.jsonl b=data.jsonl --tasks data.jsonl",
        f"{ROUTE} a=data.jsonl b=data.jsonl --tasks IN.jsonl",
        f"{ROUTE} a=data.jsonl b=data.jsonl --tasks data.jsonl --estimate --train IN.jsonl",
        f"{ROUTE} a=data.jsonl b=data.jsonl --tasks data.jsonl --suite IN.jsonl",
    ],
    ("report", "--out"): [
        "report IN.jsonl",
        "report data.jsonl --baseline IN.jsonl",
        "report data.jsonl --suite IN.jsonl",
    ],
}
"""For each output option, command lines without it. The input under test is named IN."""
DIRECTORY_OUTPUTS = {
    ("eval", "--out"): [
        "eval --replay IN.jsonl --suite data.jsonl",
        "eval --replay data.jsonl --suite IN.jsonl",
        "eval --replay data.jsonl --suite IN.py",
        "eval --replay data.jsonl --suite data.jsonl --tools IN.json",
        "eval --replay data.jsonl --suite data.jsonl --domain IN.py",
    ]
}
TESTED_WITH_TRAINING = {("run", "--out"), ("ablate", "--out"), ("export", "--out")}
INPUT_PATH_OPTIONS = {"--tools", "--extend", "--replay", "--train", "--tasks", "--data"}
REPLAY = ("eval", "--replay", "data.jsonl", "--suite", "data.jsonl", "--out", "out")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, without_files):
    monkeypatch.chdir(tmp_path)
    messages = [[user(f"Weather in town{n}?"), call("weather", city=f"town{n}"), result("ok")] for n in range(3)]
    tools = [tool("weather", "Forecasts", city={"type": "string"})]
    write_rows(Path("data.jsonl"), [{"id": f"e{n}", "messages": one, "tools": tools} for n, one in enumerate(messages)])
    for suffix in (".jsonl", ".json", ".py"):
        Path(f"IN{suffix}").write_text("the only copy")


def read_tree():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def list_cases(outputs):
    return [(option, line) for (_, option), lines in outputs.items() for line in lines]


def get_input_path(line):
    return Path("IN.py" if "IN.py" in line else "IN.json" if "--tools IN" in line else "IN.jsonl")


def get_output_suffix(option, line):
    return ".png" if option == "--figure" else ".html" if line.startswith("report") else ".jsonl"


def test_every_output_option_of_the_cli_has_a_test_case():
    options = set()
    for command in app.registered_commands:
        annotations = get_type_hints(command.callback)
        for parameter in get_command(app).commands[command.name].params:
            annotation = str(annotations[parameter.name])
            is_output = "Path" in annotation or ("str" in annotation and parameter.name.startswith(("out", "save")))
            if is_output and parameter.param_type_name == "option" and parameter.opts[0] not in INPUT_PATH_OPTIONS:
                options.add((command.name, parameter.opts[0]))
    assert options == FILE_OUTPUTS.keys() | DIRECTORY_OUTPUTS.keys() | TESTED_WITH_TRAINING


@pytest.mark.parametrize(("option", "line"), list_cases(FILE_OUTPUTS))
def test_output_file_that_is_an_input_is_refused(cli, option, line):
    source, suffix = get_input_path(line), get_output_suffix(option, line)
    Path(f"symbolic{suffix}").symlink_to(source)
    os.link(source, f"hard{suffix}")
    Path("alias").symlink_to(".")
    outputs = [f"symbolic{suffix}", f"hard{suffix}"]
    if suffix != ".html":
        outputs += [source, source.absolute(), f"alias/{source}", f"missing/../{source}"]
    expected = read_tree()
    for output in outputs:
        assert "would replace" in cli(*split_command(line), option, output, fails=True), output
    assert read_tree() == expected


@pytest.mark.parametrize(("option", "line"), list_cases(DIRECTORY_OUTPUTS))
def test_output_directory_that_holds_an_input_is_refused(cli, option, line):
    assert "contains the input" in cli(*split_command(line), option, ".", fails=True)
    for link in (os.link, os.symlink):
        (directory := Path(link.__name__)).mkdir()
        link(get_input_path(line).absolute(), directory / "replies.jsonl")
        assert "would replace" in cli(*split_command(line), option, directory, fails=True)


@pytest.mark.parametrize(
    "line", ["score logs", "plan logs", "suite logs", "synth --n 1 --extend logs", "eval --replay logs", "eval logs"]
)
def test_output_inside_an_input_directory_is_refused(cli, line):
    Path("logs").mkdir()
    Path("alias").symlink_to("logs")
    for output in ("logs/new/out", "alias/out"):
        assert "inside the input directory" in cli(*split_command(line), "--out", output, fails=True)
    assert list(Path("logs").iterdir()) == []


@pytest.mark.parametrize(("key", "lines"), (FILE_OUTPUTS | DIRECTORY_OUTPUTS).items())
def test_output_name_that_misdescribes_the_output_is_refused(cli, key, lines):
    arguments, suffix = [*split_command(lines[0]), key[1]], get_output_suffix(key[1], lines[0])
    names = ["x.parquet", "x.csv", "x.csv.gz", f"hf:me/data{suffix}", f"s3://bucket/x{suffix}", "-"]
    names += ["x.json", "x.jsonl.gz"] if key[0] not in ("synth", "suite", "score") else []
    expected = sorted(Path().iterdir())
    for name in [*names, "x.jsonl" if suffix == ".png" else "x.png"]:
        assert name.replace("//", "/") in cli(*arguments, name, fails=True)
    assert sorted(Path().iterdir()) == expected


@pytest.mark.parametrize("command", ["score", "plan", "suite"])
def test_rejects_file_replaces_only_earlier_rejects(cli, command):
    line = (command, "data.jsonl", "--skip-invalid", "--out", "o.jsonl")
    with Path("data.jsonl").open("a") as file:
        file.write('{"messages": 3}\n')
    cli(*line)
    cli(*line)
    assert len(read_rows(Path("o.rejects.jsonl"))) == 1
    assert "would replace" in cli(command, "o.rejects.jsonl", *line[2:], fails=True)
    Path("o.rejects.jsonl").write_text("notes")
    assert "not written by" in cli(*line, fails=True)
    assert Path("o.rejects.jsonl").read_text() == "notes"


@pytest.mark.parametrize("name", ["report.html", "evaluation.json", "rescued.jsonl", "notes.txt"])
def test_eval_refuses_a_directory_with_a_foreign_file(cli, name):
    Path("out").mkdir()
    Path("out", name).write_text('{"mine": true}')
    assert name in cli(*REPLAY, fails=True)
    assert [(path.name, path.read_text()) for path in Path("out").glob("[!.]*")] == [(name, '{"mine": true}')]


def test_eval_keeps_added_files_and_refuses_a_replaced_page(cli):
    cli(*REPLAY)
    Path("out/notes.txt").write_text("mine")
    cli(*REPLAY)
    Path("out/report.html").write_text("mine")
    assert "report.html" in cli(*REPLAY, fails=True)
    assert Path("out/notes.txt").read_text() == Path("out/report.html").read_text() == "mine"


def test_second_eval_on_a_directory_in_use_is_refused(cli, monkeypatch):
    from toolload.eval import standalone

    def evaluate_during_second_eval(*arguments, **options):
        line = [sys.executable, "-m", "toolload.scripts", *REPLAY, "--limit", "1"]
        second_evals.append(subprocess.run(line, capture_output=True, text=True))
        return evaluate(*arguments, **options)

    second_evals, evaluate = [], standalone.evaluate
    monkeypatch.setattr(standalone, "evaluate", evaluate_during_second_eval)
    cli(*REPLAY)
    assert (second_evals[0].returncode, second_evals[0].stderr) == (1, "Error: another process is running in out\n")
    assert len(read_rows(Path("out/outcomes.jsonl"))) == 3


@pytest.mark.parametrize("line", ["score data.jsonl --out out/new/x.jsonl", "report out"])
def test_file_in_a_directory_in_use_is_refused(cli, line):
    # A lock belongs to a thread, so another thread stands for another process.
    with lock_directory(Path("out")), ThreadPoolExecutor(1) as pool:
        assert "another process is running" in pool.submit(cli, *split_command(line), fails=True).result()


def test_lock_file_of_another_program_is_kept(cli):
    Path(LOCK_FILE).write_text("pid 12")
    cli("score", "data.jsonl", "--out", "o.jsonl")
    assert Path(LOCK_FILE).read_text() == "pid 12"


def test_failed_eval_leaves_no_directory(cli):
    assert "IN.jsonl" in cli("eval", "--replay", "IN.jsonl", *REPLAY[3:], fails=True)
    assert not Path("out").exists()


WRITER = """
import os, signal, sys
from pathlib import Path
from toolload.curriculum.storage import appearing, replacing

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, getattr(signal, sys.argv[2]))
with appearing(Path("checkpoint")) as directory, replacing(Path("data.jsonl")) as file:
    directory.mkdir()
    file.write("new")
    if not (child := os.fork()):  # a terminated worker must not remove its parent's files
        signal.raise_signal(signal.SIGTERM)
    os.waitpid(child, 0)
    print(len(list(Path().glob(".*.partial"))), flush=True)
    signal.raise_signal(int(sys.argv[1]))
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_terminated_writer_leaves_no_partial_file(number):
    expected = sorted(Path().iterdir()), read_tree()
    process = subprocess.run([sys.executable, "-c", WRITER, str(int(number)), "SIG_DFL"], capture_output=True)
    assert (process.returncode, process.stdout) == (-number, b"2\n")
    assert (sorted(Path().iterdir()), read_tree()) == expected


def test_sighup_stays_ignored_under_nohup():
    subprocess.run([sys.executable, "-c", WRITER, str(int(signal.SIGHUP)), "SIG_IGN"], check=True)
    assert Path("data.jsonl").read_text() == "new"


def test_interrupted_replacement_restores_the_old_directory(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    Path("old").mkdir()
    Path("old/weights").write_text("kept")
    expected = read_tree()
    monkeypatch.setattr(Path, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt), appearing(Path("old")) as directory:
        directory.mkdir()
    assert read_tree() == expected
