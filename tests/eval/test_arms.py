"""An ablation's statistics, against simulations whose truth is known and against slow, obvious versions."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from simulated import bench, simulated
from statsmodels.stats.multitest import multipletests

from toolload.curriculum.errors import UserError
from toolload.eval.profiles.arms import baseline_ratio, compare_arms, means_over_seeds
from toolload.eval.profiles.comparison import compare, draw_counts
from toolload.eval.profiles.design import Design, total_load
from toolload.eval.profiles.influence import Statistic, k_and_b
from toolload.eval.profiles.intervals import compute_mean_interval
from toolload.eval.profiles.profile import fit_profile
from toolload.eval.profiles.seeds import SeedMean, holm, ratio_interval
from toolload.scripts.bench.ablation_errors import CONTROL, Scenario, rates, run_studies


def runs(k=0.02, b=0.1, seeds=3, n=600, first=0):
    return {seed: simulated(n, k, b, seed=first + seed) for seed in range(seeds)}


def against_control(arm, n=600, seeds=3):
    return compare_arms({"control": runs(n=n, seeds=seeds, first=100), "arm": arm}, "control")[0]


def test_false_alarms_are_rare_with_three_seeds_that_vary():
    scenario = Scenario((CONTROL,), tasks=300, seed_spread=0.3)
    assert rates(run_studies(scenario, 100))["k or accuracy differs"] <= 0.05


def test_tasks_that_favour_an_arm_in_every_seed_raise_no_more_alarms():
    scenario = Scenario((CONTROL,), tasks=300, seed_spread=0, arm_luck=0.55)
    assert rates(run_studies(scenario, 80))["k or accuracy differs"] <= 0.05


def test_a_planted_effect_is_found_with_three_seeds():
    found = rates(run_studies(Scenario(((0.005, 0.1),), tasks=1000, seed_spread=0.1), 20))
    assert found["helped"] >= 0.8


@pytest.mark.parametrize("truth", [(0.002, 0.7), (0.004, 0.42)], ids=["everywhere", "only on easy tasks"])
def test_forgetting_lowers_k_and_is_never_a_gain(truth):
    found = rates(run_studies(Scenario((truth,), tasks=1000, seed_spread=0.1), 20))
    assert found["k differs"] >= 0.7
    assert found["helped"] == 0


@pytest.mark.parametrize("spread", [0.1, 1, 3, 30])
def test_the_interval_covers_and_the_detectable_effect_is_found_at_any_mix_of_noise(spread):
    rng, count = np.random.default_rng(0), 4000
    seeds, tasks = rng.normal(0, spread, (count, 3)), rng.normal(0, 1, count)
    means = [SeedMean(row.mean() + luck, row.var(ddof=1) / 3, 1, 3) for row, luck in zip(seeds, tasks, strict=True)]
    assert np.mean([low < 0 < high for low, high in (mean.interval for mean in means)]) > 0.94
    effect = SeedMean(0, spread**2 / 3, 1, 3).detectable(tests=1)
    assert 0.7 < np.mean([mean.interval[0] + effect > 0 for mean in means]) < 0.9


def test_with_no_task_variance_it_is_the_paired_t_test():
    ours, theirs = [3.0, 4.5, 5.0, 7.0], [1.0, 3.0, 4.5, 4.0]
    mean = SeedMean.of_differences(*([Statistic(value, np.zeros(5)) for value in side] for side in (ours, theirs)))
    expected = stats.ttest_rel(ours, theirs)
    assert (mean.p, *mean.interval) == pytest.approx((expected.pvalue, *expected.confidence_interval()))


def test_holm_is_statsmodels():
    ps = [0.03, 0.001, 0.5, 0.03, 0.9, 0.012]
    assert holm(ps) == pytest.approx(multipletests(ps, method="holm")[1])


@pytest.mark.parametrize("make", [simulated, bench])
def test_task_variance_is_the_bootstraps(make):
    design = Design.of(make(800, b=0.4), total_load)
    drawn = design.k_and_b @ design.fit().refit(draw_counts(800, 400, 0)).T
    assert [np.linalg.norm(found.influence) for found in k_and_b(design)] == pytest.approx(drawn.std(axis=1), rel=0.12)


def test_seeds_that_agree_exactly_still_leave_the_tasks_variance():
    ours, theirs = simulated(800, b=0.4, seed=1), simulated(800, b=0.4, seed=2)
    (found,) = compare_arms(
        {"control": dict.fromkeys(range(3), theirs), "arm": dict.fromkeys(range(3), ours)}, "control"
    )
    resampled = compare(ours, theirs, 500)
    assert found.differences["k"].ci == pytest.approx(resampled.k_difference_ci, abs=0.001)
    assert found.differences["accuracy"].ci == pytest.approx(resampled.accuracy_difference_ci, abs=0.008)


@pytest.mark.parametrize(
    ("k", "b", "verdict"),
    [
        (0.005, 0.1, "helped"),
        (0.05, 0.1, "hurt"),
        (0.002, 0.9, "traded accuracy for k"),
        (0.006, 0.31, "lower k, accuracy in doubt"),
        (0.02, 0.1, "no detectable difference"),
        (0.02, 0.7, "no detectable difference in k"),
    ],
)
def test_verdicts(k, b, verdict):
    assert against_control(runs(k, b, seeds=4, n=1500), n=1500, seeds=4).verdict == verdict


def test_an_arm_that_learns_easy_tasks_better_is_not_said_to_hurt():
    found = compare_arms({"control": runs(0.002, 0.9, n=1500), "arm": runs(n=1500, first=9)}, "control")
    assert found[0].verdict == "higher k, accuracy no lower"


def test_an_arm_identical_to_the_control_does_not_differ():
    found = against_control(runs(first=100))
    assert (found.verdict, found.differences["k"].p) == ("no detectable difference", 1)
    assert found.differences["accuracy"].detectable > 1 / 600


@pytest.mark.parametrize("seeds", [0, 1, 2])
def test_fewer_than_three_seeds_give_figures_and_no_verdict(seeds):
    found = against_control(runs(0.002, seeds=seeds))
    assert found.verdict == "no verdict"
    assert [(k.value < 0, k.ci is not None, k.p) for k in [found.differences.get("k")] if k] == (
        [(True, seeds == 2, None)] if seeds else []
    )


def test_one_run_with_no_k_withholds_the_verdict_and_not_the_accuracy():
    found = against_control(runs(0.002) | {1: simulated(600, b=9)})
    assert (found.verdict, "k" in found.differences) == ("no verdict", False)
    assert len(found.differences["accuracy"].by_seed) == 3


def test_unfinished_arms_count_in_holms_correction():
    arms = {"control": runs(first=100), "arm": runs(0.01)}
    alone, among = (compare_arms(arms | more, "control")[0].differences["k"] for more in ({}, {"x": {}, "y": {}}))
    assert among.p == pytest.approx(3 * alone.p)
    assert among.detectable > alone.detectable


def test_tasks_are_matched_by_id_and_an_unscored_one_leaves_every_run():
    arm = {seed: tasks[::-1] for seed, tasks in runs(0.01).items()}
    assert against_control(arm) == against_control(runs(0.01))
    arm[1][0].success = None
    assert against_control(arm).n == 599
    with pytest.raises(UserError, match="another load"):
        against_control(arm | {2: simulated(600, tasks_seed=1)})


def test_fiellers_interval_ends_where_the_difference_is_just_detected():
    ours, theirs = (
        [k_and_b(Design.of(run, total_load))[0] for run in runs(k, first=at).values()]
        for at, k in ((0, 0.01), (9, 0.02))
    )
    ends = ratio_interval(ours, theirs)
    assert ends[0] < 0.5 < ends[1]
    assert [SeedMean.of_differences(ours, theirs, end).p for end in ends] == pytest.approx([0.05, 0.05])
    assert baseline_ratio([simulated(300)], [simulated(300, b=9)]).k_ratio is None


def test_the_likelihood_slope_is_least_squares_with_hc3_errors_even_at_zero_accuracy():
    tasks, rng = bench(400, b=30, reference_tokens=20), np.random.default_rng(0)
    for task in tasks:
        task.reference_nll = rng.exponential(0.3 * task.total + 5 * (task.source == "bfcl"))
    tasks[0].reference_nll = None
    profile, nll = fit_profile(tasks), [task.reference_nll for task in tasks[1:]]
    expected = sm.OLS(nll, Design.of(tasks[1:], total_load).matrix).fit(cov_type="HC3", use_t=True)
    assert not profile.identifiable
    assert (profile.nll_slope, *profile.nll_slope_ci) == pytest.approx(
        [expected.params[0], *expected.conf_int()[0]], 1e-4
    )
    assert profile.nll_per_token == pytest.approx(np.mean(nll) / 20)
    assert fit_profile(simulated(50)).nll_slope is None


@pytest.mark.parametrize("target", [0.5, 0.7])
def test_the_boundarys_interval_is_what_a_grid_of_likelihoods_gives(target):
    tasks = simulated(500, b=0.15)
    profile = fit_profile(tasks, target)
    assert np.exp(-(profile.k * profile.boundary + profile.b)) == pytest.approx(target)
    loads, passed = np.array([task.total for task in tasks]), np.array([task.success for task in tasks])
    k, b = (grid.ravel() for grid in np.meshgrid(np.linspace(0.01, 0.03, 150), np.linspace(0, 0.35, 150)))
    chance = np.exp(-(np.outer(k, loads) + b[:, None]))
    likelihood = np.log(np.where(passed, chance, 1 - chance)).sum(axis=1)
    inside = ((-np.log(target) - b) / k)[likelihood > likelihood.max() - 1.92073]
    assert profile.boundary_ci == pytest.approx((inside.min(), inside.max()), abs=0.15)


def test_a_boundary_needs_a_clear_slope_and_says_when_it_is_extrapolated():
    assert fit_profile(simulated(300, k=0, b=0.5)).boundary is None
    far, none = fit_profile(simulated(2000, k=0.005, b=0)), fit_profile(simulated(2000, b=1.2))
    assert (far.boundary > 66, far.boundary_extrapolated, none.boundary) == (True, True, 0)
    with pytest.raises(UserError, match="between 0 and 1"):
        fit_profile(simulated(30), 50)


def test_an_arms_own_interval_adds_the_seeds_t_margin_and_the_tasks_margin():
    own = list(runs(n=200).values())
    passed = np.array([[task.success for task in run] for run in own], float)
    over_seeds = stats.t.ppf(0.975, 2) * stats.sem(passed.mean(axis=1))
    over_tasks = np.abs(np.subtract(compute_mean_interval(passed.mean(axis=0), (0, 1)), passed.mean())).max()
    assert 1 < over_tasks / (stats.norm.ppf(0.975) * stats.sem(passed.mean(axis=0), ddof=0)) < 1.1
    means = means_over_seeds(own)
    assert means["accuracy"].ci == pytest.approx(passed.mean() + np.array([-1, 1]) * np.hypot(over_seeds, over_tasks))
    assert means["k"].value == pytest.approx(np.mean([fit_profile(run).k for run in own]))
    assert means_over_seeds(own[:1])["k"].ci is None
