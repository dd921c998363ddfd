"""Omega, the call-count baseline and paired comparisons, each held to a slow or an outside version."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import chi2, mannwhitneyu
from simulated import bench, glm, simulated

from toolload.curriculum.errors import UserError
from toolload.curriculum.trajectories.record import Load
from toolload.eval.profiles.baseline import call_baseline
from toolload.eval.profiles.comparison import compare, draw_counts
from toolload.eval.profiles.design import Design, total_load
from toolload.eval.profiles.omega import estimate_omega
from toolload.eval.profiles.profile import fit_curve

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")


def column(tasks, get):
    return np.array([get(task) for task in tasks], float)


def changed(tasks, **fields):
    return [task.model_copy(update={name: get(task) for name, get in fields.items()}) for task in tasks]


def test_both_ends_of_b_are_where_statsmodels_likelihood_has_fallen_far_enough():
    tasks = simulated(1500, b=0.5)
    loads, curve = column(tasks, total_load), fit_curve(tasks)
    best = glm([task.success for task in tasks], loads, np.ones(1500)).llf
    for b in curve.b_ci:
        held = glm([task.success for task in tasks], loads / 60, offset=np.full(1500, -b))
        assert 2 * (best - held.llf) == pytest.approx(chi2.ppf(0.95, 1), abs=1e-4)


@pytest.mark.parametrize(("k", "b", "omega"), [(0.02, 0.4, 3), (0.02, 0.6, -2), (-0.01, 1.5, 2)])
def test_omega_and_its_interval_agree_with_statsmodels(k, b, omega):
    tasks = simulated(6000, k, b, omega, source=lambda at: "ab"[at % 2])
    intrinsic, extraneous = column(tasks, lambda t: t.load.intrinsic), column(tasks, lambda t: t.load.extraneous)
    sources = np.arange(6000) % 2, np.ones(6000)
    found, best = estimate_omega(tasks), glm([task.success for task in tasks], intrinsic, extraneous, *sources)
    assert (found.k_intrinsic, found.k_extraneous) == pytest.approx(-best.params[:2], abs=1e-6)
    assert found.k_extraneous_ci == pytest.approx(-best.conf_int()[1, ::-1], abs=1e-3)
    assert found.omega_ci[0] < omega < found.omega_ci[1]
    assert found.omega_ci[0] < found.omega < found.omega_ci[1]
    for end in found.omega_ci:
        held = glm([task.success for task in tasks], intrinsic + end * extraneous, *sources)
        assert 2 * (best.llf - held.llf) == pytest.approx(chi2.ppf(0.95, 1), abs=1e-4)


@pytest.mark.parametrize(("n", "k", "b", "omega"), [(400, 0.02, 0.05, 2), (200, 0.006, 0.4, 5)])
def test_omegas_intervals_cover_about_95_percent(n, k, b, omega):
    found = [estimate_omega(simulated(n, k, b, omega, seed)) for seed in range(200)]
    assert 0.91 <= np.mean([f.omega_ci_unbounded or f.omega_ci[0] <= omega <= f.omega_ci[1] for f in found]) <= 0.99
    assert 0.91 <= np.mean([f.k_intrinsic_ci[0] <= k <= f.k_intrinsic_ci[1] for f in found]) <= 0.99
    assert 0.91 <= np.mean([f.k_extraneous_ci[0] <= k * omega <= f.k_extraneous_ci[1] for f in found]) <= 0.99


def test_omegas_interval_is_unbounded_if_intrinsic_load_may_have_no_effect():
    found = estimate_omega(simulated(500, k=1e-6, omega=1e5))
    assert found.k_intrinsic_ci[0] < 0 < found.k_intrinsic_ci[1]
    assert (found.omega_ci, found.omega_ci_unbounded) == (None, True)


def test_an_intrinsic_effect_on_its_limit_gives_no_omega():
    extraneous = {task.id: at % 2 for at, task in enumerate(simulated(200))}
    tasks = changed(
        simulated(200, k=0, b=0.7),
        load=lambda t: Load(intrinsic=t.load.intrinsic, extraneous=extraneous[t.id], total=t.total),
        success=lambda t: t.success or not extraneous[t.id],
    )
    found = estimate_omega(tasks)
    assert (found.k_intrinsic, found.omega, found.omega_ci_unbounded) == (0, None, True)


@pytest.mark.parametrize("share", [0, 0.25])
def test_omega_needs_parts_that_vary_apart(share):
    tasks = changed(simulated(200), load=lambda t: Load(intrinsic=t.total, extraneous=share * t.total, total=t.total))
    found = estimate_omega(tasks)
    assert (found.identifiable, found.omega) == (False, None)
    assert "vary apart" in found.reason


def test_the_baseline_agrees_with_scipy_statsmodels_and_a_bootstrap():
    tasks = simulated(600, b=0.4)
    loads, calls = column(tasks, total_load), column(tasks, lambda task: task.calls)
    failed = column(tasks, lambda task: task.success) == 0

    def auc(scores, failed):
        return mannwhitneyu(scores[failed], scores[~failed]).statistic / failed.sum() / (~failed).sum()

    found = call_baseline(tasks)
    assert (found.auc_load, found.auc_calls) == pytest.approx((auc(loads, failed), auc(calls, failed)))
    assert found.k_per_call == pytest.approx(
        -glm([task.success for task in tasks], calls, np.ones(600)).params[0], abs=1e-6
    )
    draws = np.random.default_rng(0).integers(600, size=(1000, 600))
    differences = [auc(loads[draw], failed[draw]) - auc(calls[draw], failed[draw]) for draw in draws]
    margin = 1.96 * np.std(differences)
    assert np.subtract(found.auc_difference_ci, found.auc_difference) == pytest.approx([-margin, margin], rel=0.06)


def test_the_baseline_needs_every_count_and_k_per_call_needs_them_to_vary():
    assert call_baseline(simulated(200, calls=lambda at: at % 5 or None)) is None
    assert call_baseline(simulated(200, b=9)) is None
    constant = call_baseline(simulated(200, calls=3))
    assert (constant.auc_calls, constant.k_per_call) == (0.5, None)


def test_a_comparison_is_that_of_refitting_each_resample_in_turn():
    model, baseline = (bench(300, id=lambda at: f"{at:03}", k=k, seed=seed) for seed, k in enumerate((0.01, 0.025)))
    figures = []
    for counts in draw_counts(300, 81, seed=3):
        drawn = np.repeat(np.arange(300), counts.astype(int))
        ours, theirs = (fit_curve([tasks[at] for at in drawn]) for tasks in (model, baseline))
        figures.append((ours.k - theirs.k, ours.b - theirs.b, ours.k / theirs.k))
    found = compare(model[::-1], baseline, resamples=81, seed=3)
    intervals = [found.k_difference_ci, found.b_difference_ci, found.k_ratio_ci]
    assert np.array(intervals) == pytest.approx(np.quantile(figures, [0.025, 0.975], axis=0).T, abs=1e-5)
    ours, theirs = fit_curve(model), fit_curve(baseline)
    assert (found.k_ratio, found.k_difference) == pytest.approx((ours.k / theirs.k, ours.k - theirs.k))
    assert found.even_ratio == pytest.approx(np.log(ours.accuracy) / np.log(theirs.accuracy))


def test_a_refit_on_the_limits_is_as_likely_as_scipys():
    design = Design.of(simulated(120, k=0.03, b=0), total_load)
    counts = draw_counts(120, 10, seed=0)

    def cost(theta, weights):
        chance = np.exp(-design.matrix @ theta)
        return -weights @ np.log(np.where(design.passed, chance, 1 - chance))

    thetas = design.fit().refit(counts)
    assert (thetas[:, 1] == 0).any()
    for theta, weights in zip(thetas, counts, strict=True):
        outside = minimize(cost, [0.02, 0.2], (weights,), bounds=[(1e-4, 1), (0, 5)], tol=1e-12)
        assert cost(theta, weights) == pytest.approx(outside.fun, abs=1e-5)


def test_the_ratios_interval_covers_about_95_percent():
    pairs = ((simulated(250, 0.012, seed=seed), simulated(250, 0.024, seed=1000 + seed)) for seed in range(120))
    intervals = [compare(*pair, resamples=300).k_ratio_ci for pair in pairs]
    assert 0.9 <= np.mean([low <= 0.5 <= high for low, high in intervals]) <= 0.995


def test_a_model_differs_from_itself_in_no_resample():
    found = compare(simulated(300), simulated(300), resamples=100)
    assert (found.k_ratio_ci, found.k_difference_ci) == ((1, 1), (0, 0))
    margin = 1 - 0.025 ** (1 / 300)  # the largest share of discordant tasks that 300 concordant ones allow
    assert found.accuracy_difference_ci == pytest.approx((-margin, margin), abs=1e-7)


def test_a_baseline_whose_k_may_be_0_gives_a_difference_and_no_ratio():
    found = compare(simulated(300), simulated(300, k=0, b=0.7, seed=1), resamples=100)
    assert (found.k_ratio, found.k_ratio_ci) == (None, None)
    assert found.k_difference_ci[0] > 0
    untrained = compare(simulated(300), simulated(300, b=9), resamples=100)
    assert (untrained.k_difference, untrained.even_ratio) == (None, None)
    assert "baseline's k is not identifiable" in untrained.reason


def test_resamples_that_cannot_be_fitted_leave_the_interval_unbounded():
    tasks = simulated(300, source=lambda at: "rare" if at < 2 else "common")
    tasks[0].success, tasks[1].success = True, False
    assert compare(tasks, tasks, resamples=100).b_difference_ci == (None, None)


def test_only_tasks_scored_for_both_are_compared():
    model, baseline = simulated(300, 0.01), simulated(300, seed=1)
    partly = changed(model[:50], success=lambda _: None) + model[50:]
    assert compare(partly, baseline[:280], resamples=50) == compare(model[50:280], baseline[50:280], resamples=50)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"tasks_seed": 1}, "another load"),
        ({"load_version": "other"}, "mix load versions"),
        ({"suite_hash": "other"}, "different versions of the suite"),
        ({"id": None}, "an id of its own"),
        ({"id": str}, "no scored task in common"),
    ],
)
def test_results_on_other_tasks_are_not_compared(fields, cause):
    with pytest.raises(UserError, match=cause):
        compare(simulated(50, suite_hash="one"), simulated(50, **{"suite_hash": "one"} | fields))
