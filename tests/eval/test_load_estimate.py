"""The estimate of load from requests alone, and routing on it."""

import dataclasses
import math

import numpy as np
import pytest
from builders import reply, trajectory, user

from toolload.curriculum.errors import UserError
from toolload.curriculum.load.estimate import PENALTIES, LoadEstimator, request_features
from toolload.curriculum.synthesis.synth import synthesize
from toolload.curriculum.trajectories.files import write_trajectories
from toolload.eval.profiles.outcomes import Outcome
from toolload.eval.rollouts.suite import Limits, Suite
from toolload.eval.routing import estimation
from toolload.eval.routing.estimation import estimate_error, generated_estimator, own_estimator
from toolload.eval.routing.routing import route

PRICES = {"small": 1, "large": 10}


@pytest.fixture(scope="module")
def examples():
    return list(synthesize(60, domains=["shop"]))


@pytest.fixture(scope="module")
def held_out():
    return Suite("held-out", list(synthesize(150, seed=1, domains=["ops"])), Limits(steps=20))


@pytest.fixture(scope="module")
def models(held_out):
    rng = np.random.default_rng(0)
    return {
        name: [
            Outcome(id=task.id, load=task.load, success=rng.random() < math.exp(-k * task.load.total))
            for task in held_out.tasks
        ]
        for name, k in (("small", 0.009), ("large", 0.003))
    }


def test_the_fit_is_ridge_regression_with_the_penalty_that_leaving_each_out_picks(examples):
    inputs = np.log1p([request_features(task) for task in examples])
    inputs, target = np.column_stack([inputs, np.ones(60)]), np.log1p([task.load.total for task in examples])

    def solved(rows, penalty):
        ridge = penalty * np.diag([1] * (inputs.shape[1] - 1) + [0])
        return np.linalg.solve(inputs[rows].T @ inputs[rows] + ridge, inputs[rows].T @ target[rows])

    def left_out_error(penalty):
        return sum((inputs[at] @ solved(np.arange(60) != at, penalty) - target[at]) ** 2 for at in range(60))

    expected = np.expm1(inputs @ solved(np.arange(60), min(PENALTIES, key=left_out_error)))
    assert LoadEstimator.fit(examples).estimate(examples) == pytest.approx(expected, abs=0.011)


def test_it_beats_the_mean_on_other_tools_and_never_reads_the_solution(examples, held_out):
    estimator, opening = LoadEstimator.fit(examples), LoadEstimator.fit(examples, first_turn=True)
    estimates = estimator.estimate(held_out.tasks)
    assert estimate_error(estimates, [task.load.total for task in held_out.tasks], 0).difference_ci[1] < 0
    for reader, turns in ((estimator, None), (opening, 1)):
        bare = [trajectory(*map(user, task.requests[:turns]), tools=task.tools) for task in held_out.tasks]
        assert reader.estimate(bare) == reader.estimate(held_out.tasks)


def test_errors_of_a_worked_example():
    error = estimate_error([2, 1, 9], [1, 2, 6], training_mean=10)
    assert (error.error, error.error_of_own_mean, error.error_of_training_mean) == pytest.approx((5 / 3, 2, 7))
    assert (error.bias, error.rank_correlation) == pytest.approx((1, 0.5))
    assert estimate_error([4, 4, 4], [1, 2, 6], 10).rank_correlation is None


def test_odd_requests_get_a_finite_estimate_and_none_gets_a_message(examples):
    estimator = LoadEstimator.fit(examples)
    odd = [trajectory(user(text)) for text in ("", "取消订单 R3，然后退款。", "and 7, " * 5000)]
    assert all(0 <= load < math.inf for load in estimator.estimate(odd))
    with pytest.raises(UserError, match="no user message"):
        estimator.estimate([trajectory(reply("Hello."))])
    with pytest.raises(UserError, match="needs 20"):
        LoadEstimator.fit(examples[:5])


def test_a_biased_estimate_routes_the_same_tasks_to_the_same_models(examples, held_out, models):
    estimator = LoadEstimator.fit(examples)
    tripled = estimator.model_copy(update={"intercept": estimator.intercept + math.log(3)})
    fair, biased = (route(models, PRICES, 0.5, estimator=one, suite=held_out) for one in (estimator, tripled))
    assert biased.estimate_error.bias > 50 > abs(fair.estimate_error.bias)
    chosen = [np.array([one.model for one in routing.assign(held_out.tasks)]) for routing in (fair, biased)]
    assert set(chosen[0]) == set(PRICES)
    assert (chosen[0] == chosen[1]).mean() > 0.98
    assert fair.held_out.cleared_accuracy >= 0.5
    assert fair.held_out != route(models, PRICES, 0.5).held_out


def test_the_requests_must_be_those_of_the_outcomes(examples, held_out, models):
    estimator = LoadEstimator.fit(examples)
    with pytest.raises(UserError, match="--suite"):
        route(models, PRICES, 0.5, estimator=estimator)
    with pytest.raises(UserError, match="is not in held-out"):
        route(models, PRICES, 0.5, estimator=estimator, suite=dataclasses.replace(held_out, tasks=held_out.tasks[1:]))


def test_it_is_never_trained_on_a_test(examples, held_out, tmp_path):
    file = tmp_path / "own.jsonl"
    renamed = [task.model_copy(update={"id": f"copy-{task.id}"}) for task in held_out.tasks[:30]]
    write_trajectories(file, examples + renamed)
    assert own_estimator(file, held_out) == LoadEstimator.fit(examples)
    for id in ("toolload-bench-xl-12", "multi_turn_base_7"):
        write_trajectories(file, [*examples, examples[0].model_copy(update={"id": id})])
        with pytest.raises(UserError, match=f"{id} is a task of a test suite"):
            own_estimator(file, held_out)


def test_the_generated_estimator_is_cached_and_a_damaged_copy_is_made_again(examples, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setenv("TOOLLOAD_CACHE", str(tmp_path))
    monkeypatch.setattr(estimation, "synthesize", lambda n, **_: asked.append(n) or examples[:n])
    assert generated_estimator() == generated_estimator() == LoadEstimator.fit(examples)
    assert generated_estimator(first_turn=True) == LoadEstimator.fit(examples, first_turn=True)
    assert asked.count(estimation.GENERATED_EXAMPLES) == 1
    for copy in tmp_path.glob("estimators/*.json"):
        copy.write_text("{")
    assert generated_estimator() == LoadEstimator.fit(examples)
