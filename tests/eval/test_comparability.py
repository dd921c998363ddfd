"""Results with different settings, unscored tasks or overlap with training data, and the files of a report."""

import json
from dataclasses import replace

import pytest
from builders import write_rows
from scipy.stats import binomtest
from simulated import simulated

from toolload.curriculum.errors import UserError
from toolload.curriculum.storage import write_json
from toolload.eval.layout import evaluation_folder, run_of_ablation
from toolload.eval.profiles.outcomes import read_outcomes, write_outcomes
from toolload.eval.profiles.profile import fit_profile
from toolload.eval.reports.ablation import report_ablation
from toolload.eval.reports.ablation_folder import read_ablation
from toolload.eval.reports.answer import answers, cautions, sentence
from toolload.eval.reports.blocks import Section, Table
from toolload.eval.reports.exports import export
from toolload.eval.reports.phrases import estimate
from toolload.eval.reports.reliability_page import reliability_part
from toolload.eval.reports.report import finish_report, write_html, write_report
from toolload.eval.reports.results import fit_result
from toolload.eval.reports.table import print_results
from toolload.eval.routing.candidates import read_candidate
from toolload.eval.routing.routing import route

SUITE = {"suite": "s", "suite_hash": "hash", "checker_version": "1"}
PRICES = {"a": 1, "b": 2}


@pytest.fixture
def without_figures(monkeypatch, without_files):
    monkeypatch.setattr("toolload.eval.reports.page.encoded", lambda *_: b"")


def make_pair(first_settings, second_settings, **fields):
    return {
        "a": simulated(150, 0.04, settings=first_settings, **SUITE, **fields),
        "b": simulated(150, 0.005, seed=1, settings=second_settings, **SUITE, **fields),
    }


def get_summary(pair):
    results = [fit_result(outcomes, name) for name, outcomes in pair.items()]
    (answer,) = answers(results, None)
    return " ".join([sentence(answer), *cautions(answer, results)])


def write_version_1_outcomes(directory, outcomes):
    directory.mkdir(parents=True, exist_ok=True)
    new_fields = {"settings", "model_hash", "trained_on"}
    rows = [outcome.model_dump(exclude=new_fields) | {"format_version": 1} for outcome in outcomes]
    write_rows(directory / "outcomes.jsonl", rows)


def write_ablation(directory, get_fields=lambda arm, seed: {}, get_hashes=lambda arm, seed: {}):
    layout = {"control": "shuffled", "arms": ["shuffled", "custom"], "seeds": [0, 1], "steps": 1}
    write_json(directory / "ablation.json", layout | {"hashes": {"data": "same"}})
    for arm in layout["arms"]:
        for seed in layout["seeds"]:
            run_directory = run_of_ablation(directory, arm, seed)
            outcomes = simulated(12, **SUITE | get_fields(arm, seed))
            write_outcomes(evaluation_folder(run_directory, 1, "s") / "outcomes.jsonl", outcomes)
            hashes = {"data": "same", "plan": f"{arm}-{seed}", "key": arm} | get_hashes(arm, seed)
            write_json(run_directory / "manifest.json", {"hashes": hashes})
    return directory


@pytest.mark.parametrize("key", ["max_new_tokens", "setting_of_a_later_release"])
def test_results_with_different_test_settings_are_not_compared(key, capsys):
    assert "k shrank" in get_summary(make_pair({key: 8}, {key: 8}))
    pair = make_pair({key: 8}, {key: 64})
    summary = get_summary(pair)
    assert f"cannot be compared with a: the results differ in {key} (64 for the model; 8 for the baseline)" in summary
    assert "shrank" not in summary
    print_results([fit_result(outcomes, name) for name, outcomes in pair.items()])
    assert f"differ in {key} (8 for a; 64 for b)" in capsys.readouterr().out
    for models in (pair, pair | {"a": fit_profile(pair["a"])}, {"unrecorded": simulated(150)} | pair):
        with pytest.raises(UserError, match=f"differ in {key}"):
            route(models, dict.fromkeys(models, 1), 0.5)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"quantization": None}, {"quantization": "4bit"}, "differ in quantization"),
        (None, {"max_new_tokens": 8}, "No max_new_tokens is recorded for"),
        ({"max_new_tokens": 8}, {"max_new_tokens": 8}, "The model hash is the same"),
    ],
)
def test_accepted_comparison_states_what_differs_or_is_unknown(first, second, expected):
    pair = make_pair(first, second, model_hash="weights")
    summary = get_summary(pair)
    assert "k shrank" in summary
    assert expected in summary
    assert any(expected in note for note in route(pair, PRICES, 0.5).notes)


@pytest.mark.parametrize(
    ("extra_body", "limit"),
    [({"max_tokens": 8}, "8"), ({"max_tokens": None}, "null"), ({"max_tokens": None, "max_completion_tokens": 8}, "8")],
)
def test_output_limit_in_the_extra_body_prevents_a_comparison(extra_body, limit):
    pair = make_pair({"max_new_tokens": 64, "extra_body": extra_body}, {"max_new_tokens": 64, "extra_body": {}})
    assert f"differ in max_new_tokens (64 for the model; {limit} for the baseline)" in get_summary(pair)
    assert "shrank" not in get_summary(pair)


def test_served_models_with_one_name_are_not_called_identical():
    settings = {"max_new_tokens": 8, "temperature": 0, "extra_body": {}}
    summary = get_summary(make_pair(settings, settings, model_hash="name and address"))
    assert "k shrank" in summary
    assert "noise" not in summary


@pytest.mark.parametrize("fields", [{"settings": {"max_new_tokens": 64}}, {"checker_version": "2"}])
def test_reliability_results_with_different_conditions_are_not_compared(fields):
    common = SUITE | {"dimension": "basic", "settings": {"max_new_tokens": 8}}
    results = [fit_result(simulated(20, **common), "a"), fit_result(simulated(20, **common | fields), "b")]
    (note, *_), _ = reliability_part(results, None, "")
    assert "cannot be compared with a" in note.text
    assert "points" not in note.text


@pytest.mark.parametrize(
    ("directory", "metadata_path"),
    [
        ("eval", "eval/evaluation.json"),
        ("eval/round-2", "eval/evaluation.json"),
        ("series/evals/step-5/s", "series/evaluation.json"),
        ("run/evals/step-5/s", "run/manifest.json"),
        ("study/runs/arm/seed-0/evals/step-5/s", "study/ablation.json"),
    ],
)
def test_version_1_settings_are_read_from_the_directory(tmp_path, directory, metadata_path):
    write_version_1_outcomes(tmp_path / directory, simulated(3, **SUITE))
    settings = {"max_new_tokens": 8, "precision": "auto", "model": "/some/path"}
    for suite_hash, expected in (("hash", {"max_new_tokens": 8}), ("another", None)):
        metadata = {"recipe": settings, "hashes": {"suite s": suite_hash}}
        is_evaluation = metadata_path.endswith("evaluation.json")
        write_json(tmp_path / metadata_path, settings | {"suite_hash": suite_hash} if is_evaluation else metadata)
        assert [outcome.settings for outcome in read_outcomes(tmp_path / directory)] == [expected] * 3


def test_route_refuses_version_1_profile_with_another_token_limit(tmp_path):
    pair = make_pair(None, {"max_new_tokens": 64})
    write_json(tmp_path / "evaluation.json", {"max_new_tokens": 8, "suite_hash": "hash"})
    write_rows(tmp_path / "profiles.jsonl", [fit_result(pair["a"], "a").to_json()])
    with pytest.raises(UserError, match="differ in max_new_tokens"):
        route(pair | {"a": read_candidate(tmp_path / "profiles.jsonl")}, PRICES, 0.5)


def test_route_refuses_outcomes_of_another_suite_than_requested(tmp_path):
    write_outcomes(tmp_path / "outcomes.jsonl", simulated(3, **SUITE))
    assert read_candidate(tmp_path, "s.jsonl") == read_candidate(tmp_path, "other", check_suite=False)
    with pytest.raises(UserError, match="unknown suite 'other'"):
        read_candidate(tmp_path, "other")


def format_accuracy(pass_count, task_count):
    return estimate(pass_count / task_count, binomtest(pass_count, task_count).proportion_ci(), ".1%")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (
            {"success": lambda index: None if index >= 30 else index < 20},
            f"with them counted as failures, accuracy is {format_accuracy(20, 40)}",
        ),
        (
            {"success": lambda index: index < 20, "trained_on": lambda index: index < 10},
            "10 of 40 tasks overlap the model's training data, which inflates the score; "
            f"without them, accuracy is {format_accuracy(10, 30)}",
        ),
        ({"trained_on": True}, "40 of 40 tasks overlap the model's training data"),
    ],
    ids=["unscored", "partial overlap", "complete overlap"],
)
def test_inflated_accuracy_is_flagged_wherever_it_is_shown(tmp_path, capsys, fields, expected):
    pair = {"a": simulated(40, **fields), "b": simulated(40)}
    result = fit_result(pair["a"], "a")
    print_results([result])
    write_report([result], tmp_path)
    assert expected in capsys.readouterr().out
    assert (tmp_path / "report.html").read_text().replace("&#39;", "'").count(expected) == 2  # summary and table
    assert expected in get_summary(pair)  # as the baseline
    assert any(expected in note for note in route(pair, PRICES, 0.5).notes)


INFLATING_FIELDS = {"success": lambda index: None if index >= 9 else index < 6, "trained_on": lambda index: index < 2}


def test_reliability_score_is_flagged_for_unscored_tasks_and_overlap(capsys):
    print_results([fit_result(simulated(12, dimension="basic", **INFLATING_FIELDS), "a")])
    output = capsys.readouterr().out
    assert f"counted as failures, the mean is {format_accuracy(6, 12)}" in output
    assert "2 of 9 tasks overlap" in output


@pytest.mark.usefixtures("without_figures")
def test_arm_is_flagged_for_unscored_tasks_and_overlap(tmp_path):
    output = report_ablation(write_ablation(tmp_path, lambda arm, seed: INFLATING_FIELDS if arm == "custom" else {}))
    assert "custom: with unscored tasks counted as failures, mean accuracy is 50.0%" in output
    assert "custom: 2 of 9 tasks overlap" in output
    assert "shuffled: with" not in output


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"get_hashes": lambda arm, seed: {"key": f"v{seed}"} if arm == "custom" else {}}, "arm custom differ in key"),
        ({"get_hashes": lambda arm, seed: {"data": "new"} if arm == "custom" else {}}, "differ in data"),
        ({"get_hashes": lambda arm, seed: {"baseline": arm}}, "differ in baseline"),
        ({"get_fields": lambda arm, seed: {"settings": {"precision": arm}}}, "differ in precision"),
    ],
)
def test_ablation_runs_that_differ_are_not_pooled(tmp_path, changes, message):
    assert len(read_ablation(write_ablation(tmp_path)).results) == 4
    with pytest.raises(UserError, match=message):
        read_ablation(write_ablation(tmp_path, **changes))


def test_truncated_version_1_run_of_an_ablation_is_named(tmp_path):
    directory = evaluation_folder(run_of_ablation(write_ablation(tmp_path), "custom", 1), 1, "s")
    write_version_1_outcomes(directory, simulated(12, **SUITE)[:6])
    with pytest.raises(UserError, match=r"seed-1.*outcomes\.jsonl is truncated: it has 6 rows"):
        read_ablation(tmp_path)


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (write_report, "report.html"),
        (write_report, "profiles.jsonl"),
        (finish_report, "report.html"),
        (lambda results, directory: write_html(results, directory / "page.html"), "page.html"),
        (lambda _, directory: report_ablation(directory), "report.html"),
        (lambda _, directory: report_ablation(directory), "comparisons.jsonl"),
    ],
)
def test_report_refuses_to_replace_a_foreign_file(tmp_path, write, name):
    content = "<!doctype html><title>toolload: my notes</title>" if name.endswith("html") else json.dumps({"name": "a"})
    (write_ablation(tmp_path) / name).write_text(content)
    paths = set(tmp_path.iterdir())
    with pytest.raises(UserError, match=f"{name} was not written by"):
        write([fit_result(simulated(5), "a")], tmp_path)
    assert ((tmp_path / name).read_text(), set(tmp_path.iterdir())) == (content, paths)


@pytest.mark.usefixtures("without_figures")
def test_report_replaces_its_own_files(tmp_path):
    result = fit_result(simulated(5), "first")
    write_report([result], tmp_path)
    write_report([replace(result, name="second")], tmp_path)
    assert all("second" in (tmp_path / name).read_text() for name in ("report.html", "profiles.jsonl"))
    assert report_ablation(write_ablation(tmp_path)) == report_ablation(tmp_path)


def test_export_refuses_a_foreign_file_and_writes_nothing(tmp_path):
    (tmp_path / "suite-table.md").write_text("mine")
    with pytest.raises(UserError, match=r"suite-table\.md was not written by"):
        export([Section("suite", [Table("table", ["name"], [["a"]])])], tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("suite-table.md", "mine")]
