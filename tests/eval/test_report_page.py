"""The report of a run, an ablation and a set of models: its answer, its failed tasks and its files."""

import csv
import io
import json
import re
import shutil

import pytest
from builders import read_rows, write_rows
from commands import without_torch
from markdown_it import MarkdownIt
from simulated import simulated

from toolload.curriculum.storage import write_json
from toolload.curriculum.trajectories.files import write_trajectories
from toolload.curriculum.trajectories.record import Function, Message, Trajectory
from toolload.eval.layout import evaluation_folder
from toolload.eval.profiles.comparison import compare
from toolload.eval.profiles.outcomes import write_outcomes
from toolload.eval.reports.ablation import report_ablation
from toolload.eval.reports.answer import answers, cautions, sentence
from toolload.eval.reports.blame import blame
from toolload.eval.reports.blocks import Section, Table
from toolload.eval.reports.exports import as_csv, as_latex, as_markdown, export
from toolload.eval.reports.failures import failed_tasks
from toolload.eval.reports.phrases import estimate
from toolload.eval.reports.report import finish_report, write_report
from toolload.eval.reports.results import fit_result, read_result, read_results
from toolload.eval.rollouts.evaluation import evaluate
from toolload.eval.rollouts.replay import ReplayPolicy
from toolload.eval.rollouts.suite import Suite
from toolload.eval.suites.logs import suite_of

HOSTILE = "<img src=x onerror=alert(1)></pre><script>document.title='run'</script> $x^$"


def save_run(folder, outcomes_by_step, tokens=None):
    for step, outcomes in outcomes_by_step.items():
        write_outcomes(evaluation_folder(folder, step, "s") / "outcomes.jsonl", outcomes)
    if tokens:
        steps = [{"step": at + 1, "ids": [f"e{at}"], "loss": 1.0, "trained_tokens": tokens} for at in range(20)]
        write_rows(folder / "steps.jsonl", steps)
        write_rows(
            folder / "data.jsonl", [{"id": f"e{at}", "load": {"intrinsic": at, "total": at}} for at in range(20)]
        )
    return folder


def save_ablation(folder, ks, seeds=3):
    write_json(
        folder / "ablation.json",
        {"control": "shuffled", "arms": list(ks), "seeds": [0, 1, 2], "steps": 20, "suites": ["s"]},
    )
    for arm, k in ks.items():
        for seed in range(seeds):
            steps = {0: simulated(600, 0.04, suite="s"), 20: simulated(600, k, seed=seed + 1, suite="s")}
            save_run(folder / "runs" / arm / f"seed-{seed}", steps, tokens=100 + 50 * (arm == "longer"))
    return folder


def opening(*checkpoints):
    results = [fit_result(outcomes, "run", 10 * at) for at, outcomes in enumerate(checkpoints)]
    (answer,) = answers(results, None)
    return " ".join([sentence(answer), *cautions(answer, results)])


@pytest.fixture(scope="module")
def played(mini, tmp_path_factory):
    """An evaluation in which the last call of each of 20 tasks has wrong arguments, and its suite."""
    folder, suite = tmp_path_factory.mktemp("played"), Suite("own", mini.tasks[::3], mini.limits)
    rows = [task.to_json() for task in suite.tasks]
    for row in rows[::2]:
        call = [message for message in row["messages"] if message.get("tool_calls")][-1]["tool_calls"][-1]["function"]
        call["arguments"] = dict.fromkeys(call["arguments"], HOSTILE)
    evaluate(ReplayPolicy.from_file(write_rows(folder / "recording.jsonl", rows)), suite).save(folder)
    return folder, suite


def test_the_opening_gives_the_ratio_beside_its_two_landmarks():
    before, after = simulated(300, 0.03), simulated(300, 0.01, seed=1)
    found, said = compare(after, before), opening(before, after)
    assert (
        f"k shrank. Its k is {estimate(found.k_ratio, found.k_ratio_ci, '.2f')} times that of the starting model"
        in said
    )
    assert "0.45" in said
    assert f"would give {found.even_ratio:.2f}" in said


def test_a_baseline_with_no_k_gives_no_ratio_and_names_a_step_that_would():
    said = opening(simulated(200, b=9), simulated(200, 0.03), simulated(200, 0.01))
    assert "no k ratio to the starting model, as the baseline's k is not identifiable" in said
    assert "times" not in said
    assert "--baseline 10" in said


def test_forgetting_and_a_poor_fit_are_flagged_in_the_opening():
    assert "Forgetting easy tasks" in opening(simulated(200), simulated(200, 0.001, 1.2))
    stepped = simulated(300)
    for task in stepped:
        task.success = not 20 < task.total < 40
    assert "fits run, step 0 poorly" in opening(stepped)


def test_a_run_is_reported_from_outcomes_alone_without_torch_against_a_chosen_baseline(cli, tmp_path):
    run = save_run(tmp_path, {step: simulated(200, k, suite="s") for step, k in ((0, 9), (10, 0.03), (20, 0.01))})
    assert "step 10; in the paper" in without_torch("report", run, "--baseline", "10")
    page = (run / "report.html").read_text(encoding="utf-8")
    assert "No rollouts.jsonl was found" in page
    assert "cannot be drawn" in page
    files = run / "report-files"
    assert (files / "s-over-training.png").read_bytes().startswith(b"\x89PNG")
    assert (files / "s-over-training.pdf").read_bytes().startswith(b"%PDF")
    table = list(csv.DictReader(io.StringIO((files / "s-profiles.csv").read_text())))
    stored = read_rows(run / "profiles.jsonl")
    assert [row["k"] for row in table] == ["", *(str(row["k"]) for row in stored[1:])]
    assert float(table[2]["k high"]) == stored[2]["k_ci"][1]
    assert "evaluated steps are [0, 10, 20]" in cli("report", run, "--baseline", "15", fails=True)
    assert "HTML file" in cli("report", run, "--out", run / "profiles.jsonl", fails=True)


def test_the_brief_page_names_a_warm_up_baseline_and_exports_nothing(tmp_path):
    save_run(tmp_path, {0: simulated(100, b=9), 10: simulated(100)})
    write_json(tmp_path / "manifest.json", {"baseline": "warm-up"})
    write_report(read_results([tmp_path]), tmp_path)
    assert "to the warm-up checkpoint" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert not (tmp_path / "report-files").exists()


def test_models_are_compared_with_the_first_or_with_the_one_named():
    results = [fit_result(simulated(150, k), name) for name, k in (("a", 0.03), ("b", 0.01))]
    other = fit_result(simulated(150, tasks_seed=1), "c")
    assert [(one.result.name, one.baseline.name) for one in answers(results, None)] == [("b", "a")]
    assert [(one.result.name, one.baseline.name) for one in answers(results, results[1:])] == [("a", "b")]
    assert "cannot be compared" in sentence(answers(results, [other])[0])


@pytest.mark.usefixtures("without_files")
def test_an_ablation_is_rebuilt_from_whichever_runs_are_finished(cli, tmp_path):
    save_ablation(tmp_path, {"shuffled": 0.02, "good": 0.002, "same": 0.02, "longer": 0.002})
    shutil.rmtree(evaluation_folder(tmp_path / "runs" / "longer" / "seed-2", 20, "s"))
    (tmp_path / "runs" / "same" / "seed-0" / "steps.jsonl").unlink()
    printed = cli("report", tmp_path)
    rows = {row["arm"]: row for row in read_rows(tmp_path / "comparisons.jsonl")}
    assert {arm: (row["verdict"], row["trained_tokens"]) for arm, row in rows.items()} == {
        "good": ("helped", 2000),
        "same": ("no detectable difference", None),
        "longer": ("no verdict", 3000),
    }
    for shown in (printed, (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert "good against shuffled: helped" in shown
        assert f"could have seen about {rows['same']['differences']['k']['detectable']:.4f} in k" in shown
        assert "11 of 12 runs" in shown
        assert "longer trained on 1.50 times" in shown
    assert "name it alone" in cli("report", tmp_path, tmp_path / "runs/good/seed-0", fails=True)


def test_a_runs_held_out_logs_give_the_references(played, tmp_path):
    suite = suite_of("logs", played[1].tasks)
    write_trajectories(tmp_path / "logs.jsonl", suite.tasks)
    folder = evaluation_folder(tmp_path, 0, "logs")
    evaluate(ReplayPolicy.from_file(played[0] / "recording.jsonl"), suite).save(folder)
    found = failed_tasks(read_result(folder, "run", 0), 100, [])
    assert (found.notes, {case.has_reference for case in found.cases}) == ([], {True})


def test_an_ablation_with_no_run_says_so(tmp_path):
    assert "no verdict" in report_ablation(save_ablation(tmp_path, {"shuffled": 0.02, "good": 0.01}, seeds=0))


def test_the_wrong_call_is_marked_and_the_cap_is_stated(played):
    folder, suite = played
    result = read_result(folder, "model")
    found = failed_tasks(result, 8, [suite])
    assert f"Showing 8 of {sum(not task.success for task in result.outcomes)} failed" in found.notes[0]
    for case in found.cases:
        (marked,) = [line for line in case.lines if line.mark]
        assert (marked.mark, "onerror" in marked.text) == ("first wrong call", True)
        assert case.due.partition("(")[0] == marked.text.partition("(")[0]
        assert sum(node.is_missed for node in case.nodes) == 1


@pytest.mark.parametrize(("name", "why"), [("toolload-mini", "found here is"), ("shop.py", "not built in")])
def test_another_suite_than_was_played_marks_no_call(played, mini, name, why):
    result = read_result(played[0], "model")
    result.outcomes[0].suite = name
    found = failed_tasks(result, 100, [mini])
    assert why in found.notes[0]
    assert {line.mark[:11] for case in found.cases for line in case.lines if line.mark} == {"failed here"}


def test_a_harmless_look_around_is_not_the_wrong_call(mini):
    task = next(
        task
        for task in mini.tasks
        if task.domains == ["shop"] and [call.name for call in task.calls] == ["cancel_order"]
    )
    look = Function(name="get_order", arguments=task.calls[0].arguments)
    wrong = Function(name="cancel_order", arguments={"order_id": "R0"})

    def blamed(*calls):
        rollout = Trajectory(id="x", messages=[task.turns[0][0], *map(Message.calling, calls)], tools=task.tools)
        return blame(task, rollout, 0, "wrong_state")

    assert (blamed(look, wrong), blamed(look), blamed()) == ((1, 0), (0, 0), (None, 0))


NAMES = ["=1+1", " @SUM(A1)", "-2", "a|b\\|c", "$x$ 5% _a_ {b} #c & ~^", "[1](http://x)<b>`*", 'say "a,b"\n']
TABLE = Table("t", ("+name", "k (95% CI)"), [(name, estimate(-0.5, (-1, None), ".1f")) for name in NAMES], {0: "=note"})


def test_csv_keeps_numbers_and_disarms_formulas():
    header, *rows = csv.reader(io.StringIO(as_csv(TABLE)))
    assert header == ["'+name", "k", "k low", "k high", "notes"]
    assert rows[0] == ["'=1+1", "-0.5", "-1", "", "'=note"]
    assert [row[0] for row in rows[1:]] == ["' @SUM(A1)", "'-2", *NAMES[3:6], 'say "a,b"\\n']


def test_markdown_renders_back_to_the_text():
    tokens = MarkdownIt().enable("table").parse(as_markdown(TABLE))
    cells = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for cell in cells for child in cell} == {"text"}
    assert [cell[0].content for cell in cells[8:14:2]] == NAMES[3:6]


def test_latex_has_no_live_markup_from_the_text():
    lines = as_latex(TABLE).splitlines()
    assert lines[7].startswith(r"a\textbar{}b\textbackslash{}\textbar{}c & $-$0.5 ($-$1.0 to unbounded)")
    assert lines[8].startswith(r"\$x\$ 5\% \_a\_ \{b\} \#c \& \textasciitilde{}\textasciicircum{} & ")
    assert lines[9].startswith("{[}1{]}")


def test_an_export_removes_only_its_own_stale_files_and_keeps_names_apart(tmp_path):
    (tmp_path / "mine.csv").write_text("kept")
    export([Section("old", [TABLE])], tmp_path)
    export([Section("../客", [TABLE, TABLE])], tmp_path)
    assert sorted(file.name for file in tmp_path.glob("*.csv")) == ["mine.csv", "t-1.csv", "t.csv"]


@pytest.mark.usefixtures("without_files")
def test_a_browser_opens_a_failed_task_and_runs_nothing(played, tmp_path):
    browser_path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser_path is None:
        pytest.skip("no Chromium or Chrome is on PATH")
    from playwright.sync_api import sync_playwright

    finish_report([read_result(played[0], HOSTILE)], tmp_path, [played[1]])
    report_ablation(save_ablation(tmp_path / "study", {"shuffled": 0.02, "<b>good": 0.002}))
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser_path).new_page(offline=True)
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        for folder, answer in ((tmp_path / "study", "<b>good against shuffled: helped"), (tmp_path, HOSTILE)):
            page.goto((folder / "report.html").as_uri())
            assert page.locator(".answer").first.inner_text().startswith(answer)
            assert page.locator("script, b, img:not([src^='data:'])").count() == 0
            assert page.evaluate("document.images.length && [...document.images].every(image => image.naturalWidth)")
            assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        case = page.locator(".case").first
        assert not case.locator(".wrong").is_visible()
        case.locator("summary").click()
        assert json.dumps(HOSTILE) in case.locator(".wrong").inner_text()
        assert case.locator(".graph .missed").is_visible()
    assert (complaints, [url for url in requests if not re.match("file:|data:", url)]) == ([], [])
