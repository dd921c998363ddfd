"""Slices, labels and reference profiles, as `fit` and `report` show them."""

import base64
import json
import re
from xml.etree import ElementTree

import pytest
from builders import read_rows
from commands import without_torch
from rich.cells import cell_len
from simulated import DOMAINS, bench, simulated

from toolload.eval.layout import evaluation_folder
from toolload.eval.profiles.omega import estimate_omega
from toolload.eval.profiles.outcomes import Outcome, write_outcomes
from toolload.eval.profiles.profile import fit_curve
from toolload.eval.profiles.references import CAVEAT, fit_references, reference_outcomes
from toolload.eval.profiles.slices import fit_slices
from toolload.eval.reports.phrases import RECORDED_CALLS, cells
from toolload.eval.reports.results import fit_result
from toolload.eval.reports.table import TerminalTable


def saved(folder, outcomes):
    write_outcomes(folder / "outcomes.jsonl", outcomes)
    return folder


def figure_texts(page):
    figures = re.findall(r'src="data:image/svg\+xml;base64,([^"]*)"', page)
    return {text for figure in figures for text in ElementTree.fromstring(base64.b64decode(figure)).itertext()}


def assert_aligned(printed):
    """Each row's accuracy starts under the heading that was last printed."""
    rows = 0
    for line in printed.split("\n\n")[0].splitlines():
        if "accuracy (95% CI)" in line:
            start = cell_len(line[: line.index("accuracy")])
        elif found := re.search(r"[\d.]+% \(", line):
            assert cell_len(line[: found.start()]) == start
            rows += 1
    assert rows > 2


def test_each_slice_is_the_fit_of_its_own_tasks():
    tasks = bench(900)
    slices = fit_slices(tasks)
    assert {field: list(curves) for field, curves in slices.items()} == {
        "source": ["bfcl", "generated"],
        "wording": ["familiar", "unseen"],
        "domain": DOMAINS,
    }
    assert slices["source"]["bfcl"] == fit_curve(tasks[:200])
    assert slices["wording"]["unseen"] == fit_curve([task for task in tasks if task.wording == "unseen"])
    assert slices["domain"]["domain3"] == fit_curve([task for task in tasks if "domain3" in task.domains])
    assert slices["domain"]["domain3"].identifiable
    assert sum(curve.n for curve in slices["domain"].values()) == 900 + 300


def test_a_field_with_one_value_is_not_sliced_and_no_task_counts_twice():
    tasks = simulated(60, source="generated", wording=lambda at: "unseen" if at % 2 else None, domains=["shop"])
    assert fit_slices(tasks) == {}
    tasks[0].domains, tasks[1].success = ["ops", "ops"], None
    assert {name: curve.n for name, curve in fit_slices(tasks)["domain"].items()} == {"ops": 1, "shop": 58}


@pytest.mark.usefixtures("without_files")
def test_slices_and_the_baseline_reach_the_terminal_the_files_and_the_report(cli, tmp_path):
    printed = cli("report", saved(tmp_path, bench()))
    page = (tmp_path / "report.html").read_text()
    (stored,), (given,) = read_rows(tmp_path / "profiles.jsonl"), json.loads(cli("fit", tmp_path, "--json"))
    assert stored["slices"] == given["slices"]
    assert_aligned(printed)
    for field, curves in fit_slices(bench()).items():
        for value, curve in curves.items():
            assert stored["slices"][field][value] == curve.model_dump(mode="json")
            assert re.search(rf"{field}: {value} +{' +'.join(map(re.escape, cells(curve)))}\n", printed)
            assert "</td><td>".join([value, *cells(curve)]) in page
    for shown in (printed, page):
        assert f"{given['call_baseline']['auc_difference']:+.3f} (" in shown
        assert f"{given['call_baseline']['k_per_call']:.4f} (" in shown
        assert RECORDED_CALLS not in shown


@pytest.mark.parametrize(("announced", "headers"), [(False, 2), (True, 1)])
def test_a_runs_table_stays_aligned_and_leaves_out_domains(capsys, announced, headers):
    suites = ["toolload-mini", "客服-held-out-logs-of-the-support-desk"]
    table = TerminalTable("step", 5, suites if announced else ())
    for step in (0, 100):
        for suite in suites:
            table.print_row(fit_result(bench(suite=suite), "run", step), str(step))
    printed = capsys.readouterr().out
    assert_aligned(printed)
    assert printed.count("accuracy (95% CI)") == headers
    assert printed.count("source: bfcl") == printed.count("wording: unseen") == 4
    assert "domain" not in printed


def test_a_run_folder_prints_domains_and_references_once(cli, tmp_path):
    for step in (5, 10):
        saved(evaluation_folder(tmp_path, step, "toolload-bench"), bench(seed=step))
    printed = cli("fit", tmp_path)
    assert printed.count("domain: domain0") == printed.count("Qwen3-32B") == 1
    assert printed.index("step 10") < printed.index("domain: domain0")


@pytest.mark.parametrize("judge", ["recorded-calls", lambda at: ("simulator", "recorded-calls")[at % 2]])
@pytest.mark.usefixtures("without_files")
def test_a_result_judged_against_recorded_calls_says_so_everywhere(cli, tmp_path, judge):
    outcomes = simulated(200, judge=judge, domains=lambda at: [DOMAINS[at % 3]])
    assert RECORDED_CALLS in cli("report", saved(tmp_path, outcomes))
    page = (tmp_path / "report.html").read_text()
    assert RECORDED_CALLS in page
    assert "accuracy against recorded calls" in figure_texts(page)
    (stored,) = read_rows(tmp_path / "profiles.jsonl")
    assert stored["judge"] == stored["slices"]["domain"]["domain0"]["judge"] == "recorded-calls"
    assert all("recorded calls" in part for part in cli("fit", tmp_path, "--omega").split("\n\n"))


@pytest.mark.filterwarnings("error")
def test_users_text_stays_text(cli, tmp_path):
    names = ["_<b>$x^$</b>", "[red]客服\x1b[2J\n"]
    outcomes = simulated(300, suite=names[0], source=lambda at: names[at % 2], domains=lambda at: [names[at // 150]])
    printed = cli("report", saved(tmp_path, outcomes))
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert_aligned(printed)
    assert "\x1b" not in printed
    assert "<b>" not in page
    for shown in ("_<b>$x^$</b>", r"[red]客服\x1b[2J\n"):
        assert f"domain: {shown}" in printed
        assert shown in figure_texts(page)


def test_omega_is_estimated_from_a_table_with_or_without_totals(cli, tmp_path):
    tasks = simulated(1000, omega=3)
    expected = estimate_omega(tasks)
    rows = [f"{t.id},{t.load.intrinsic},{t.load.extraneous},{t.success},{t.total}" for t in tasks]
    for last in ("load", "ignored"):
        (tmp_path / "o.csv").write_text("\n".join([f"id,intrinsic,extraneous,success,{last}", *rows]))
        (given,) = json.loads(cli("fit", tmp_path / "o.csv", "--omega", "--json"))
        assert given.pop("omega") == expected.model_dump(mode="json")
        assert [given] == json.loads(cli("fit", tmp_path / "o.csv", "--json"))
    assert f"omega is {expected.omega:.2f} ({expected.omega_ci[0]:.2f} to" in cli("fit", tmp_path / "o.csv", "--omega")
    assert "interval is unbounded" in cli("fit", saved(tmp_path, simulated(500, k=1e-6, omega=1e5)), "--omega")
    assert "omega not identifiable" in cli("fit", saved(tmp_path, simulated(12)), "--omega")
    (tmp_path / "o.csv").write_text("id,load,success\na,1,1\n")
    assert "o.csv: omega needs" in cli("fit", tmp_path / "o.csv", "--omega", fails=True)


def test_the_shipped_facts_give_the_leaderboards_accuracies():
    accuracies = {name: curve.accuracy for name, curve in fit_references(bench()).models.items()}
    assert accuracies == {"xLAM-2-32b": 0.815, "xLAM-2-8b": 0.76, "Qwen3-32B": 0.56}


def test_references_are_fitted_to_just_the_bfcl_tasks_that_were_scored():
    tasks = bench()[20:]
    for task in tasks[:30]:
        task.success = None
    references = fit_references(tasks[::-1])
    assert references.own.model_dump(include={"n", "accuracy"}) == {
        "n": 150,
        "accuracy": sum(task.success for task in tasks[30:180]) / 150,
    }
    failed = {53, 58, 61, 66, 70, 75, 79, 85, 86, 92, 93, 97, 104, 125, 143, 154, 159, 168, 173, 175, 176, 178, 180}
    failed |= {187, 188, 196, 197}
    by_hand = [Outcome(load=task.total, success=at not in failed) for at, task in enumerate(tasks[30:180], 50)]
    assert references.models["xLAM-2-32b"].k_ci == pytest.approx(fit_curve(by_hand).k_ci)


@pytest.mark.parametrize(
    "fields",
    [
        {"id": lambda at: f"multi_turn_base_{200 + at}"},
        {"id": lambda at: f"multi_turn_base_{at}-inserted"},
        {"judge": "recorded-calls"},
    ],
)
def test_other_tasks_and_other_judges_get_no_references(fields):
    assert fit_references(bench(100, **fields)) is None


@pytest.mark.usefixtures("without_files")
def test_references_stand_beside_each_set_of_tasks_with_the_caveat(cli, tmp_path):
    whole, part = saved(tmp_path / "whole", bench()), saved(tmp_path / "part", bench()[100:])
    printed = cli("report", whole, part, "--out", tmp_path / "report.html")
    for shown in (printed, (tmp_path / "report.html").read_text()):
        assert shown.count(CAVEAT) == 2
        for first in (0, 100):
            assert f"the same {200 - first} BFCL tasks" in shown
            assert cells(fit_references(bench()[first:]).models["Qwen3-32B"])[2] in shown


def test_fit_shows_references_with_neither_torch_nor_bfcls_wheel(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLLOAD_BFCL_WHEEL", str(tmp_path / "absent.whl"))
    assert "xLAM-2-32b" in without_torch("fit", saved(tmp_path, bench()))


def test_the_references_alone_are_fitted_to_the_suites_loads(cli, bfcl):
    tasks = [Outcome(id=task.id, load=task.load, success=None) for task in bfcl.tasks]
    ks = {name: fit_curve(outcomes).k for name, outcomes in reference_outcomes(tasks).items()}
    given = json.loads(cli("fit", "--reference", "--json"))
    assert {row["name"]: row["k"] for row in given} == pytest.approx(ks)
    comparison = given[0]["comparison"]
    assert comparison["k_difference"] == pytest.approx(ks["xLAM-2-32b"] - ks["Qwen3-32B"])
    assert comparison["k_ratio"] == (
        pytest.approx(ks["xLAM-2-32b"] / ks["Qwen3-32B"]) if given[2]["k_ci"][0] > 0 else None
    )
    printed = cli("fit", "--reference")
    assert f"k difference: {comparison['k_difference']:+.4f} (" in printed
    assert printed.count(CAVEAT) == 1
    assert "either" in cli("fit", fails=True)
