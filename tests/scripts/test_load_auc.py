import json
import math
from pathlib import Path

import numpy as np
import pytest
from builders import REAL_DATA, needs_real_data
from scipy.stats import mannwhitneyu

from toolload.curriculum.errors import UserError
from toolload.curriculum.load.version import OMEGA
from toolload.scripts.bench.load_auc import Outcomes, Tasks, fit_omega, mean_auc, measure, read_outcomes


def simulated(per_intrinsic, per_extraneous, tasks):
    rng = np.random.default_rng(0)
    intrinsic, extraneous = rng.integers(1, 40, tasks).astype(float), rng.uniform(0, 5, tasks)
    hazard = np.outer([0.5, 1, 2], per_intrinsic * intrinsic + per_extraneous * extraneous) + 0.3
    passed = rng.random(hazard.shape) < np.exp(-hazard)
    return intrinsic, extraneous, Outcomes(passed * 1.0, ~passed * 1.0)


@pytest.mark.parametrize("omega", [-1, 0, 5])
def test_a_known_omega_is_recovered(omega):
    assert fit_omega(*simulated(0.02, 0.02 * omega, 20_000)) == pytest.approx(omega, abs=0.6)


def test_omega_is_infinite_when_only_extraneous_load_does_harm():
    assert fit_omega(*simulated(-0.003, 0.2, 20_000)) == math.inf


def test_weighted_auc_is_that_of_the_repeated_tasks():
    scores, _, outcomes = simulated(0.02, 0, 100)
    counts = np.arange(100) % 3
    each = []
    for passed, failed in zip(*outcomes, strict=True):
        high, low = np.repeat(scores, counts * (failed > 0)), np.repeat(scores, counts * (passed > 0))
        each.append(mannwhitneyu(high, low).statistic / (len(high) * len(low)))
    assert mean_auc(scores, outcomes.weighted(counts)) == pytest.approx(np.mean(each))


def test_a_task_that_a_model_did_not_run_is_neither_a_pass_nor_a_failure(tmp_path):
    path = tmp_path / "outcomes.json"
    path.write_text(json.dumps({"reference": {"a": [1, 2]}, "even_tasks_only": {"b": [2]}}))
    outcomes = read_outcomes(path)
    assert (outcomes.passed.sum(axis=1).tolist(), outcomes.failed.sum(axis=1).tolist()) == ([198, 99], [2, 1])
    path.write_text(json.dumps({"even_tasks_only": {"b": [1]}}))
    with pytest.raises(UserError, match=r"even_tasks_only\.b must list"):
        read_outcomes(path)


@needs_real_data
def test_omega_and_the_published_figures_are_those_of_the_real_outcomes():
    figures = measure(read_outcomes(REAL_DATA / "bfcl" / "outcomes.json"), Tasks.all, resamples=2)
    assert round(figures["omega"]) == OMEGA
    page = (Path(__file__).parents[2] / "docs" / "load.md").read_text(encoding="utf-8")
    assert f"| All 200 | {figures['models']} | {figures['auc_load']} | {figures['auc_calls']} |" in page
