"""The coverage of every interval for an accuracy or a difference of accuracies, on few tasks."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import binom, binomtest, multinomial

from toolload.eval.profiles.arms import compare_arms, means_over_seeds
from toolload.eval.profiles.comparison import compare
from toolload.eval.profiles.intervals import (
    compute_difference_interval,
    compute_mean_interval,
    compute_stratified_interval,
)
from toolload.eval.profiles.outcomes import Outcome
from toolload.eval.profiles.profile import fit_curve
from toolload.eval.profiles.reliability import score_changes, score_dimensions
from toolload.eval.reports.answer import answers, sentence
from toolload.eval.reports.results import fit_result
from toolload.eval.routing.routing import route

PROPORTIONS = np.linspace(0, 1, 1001)
PAIR_PROBABILITIES = np.array([(gain, loss, 40 - gain - loss) for gain in range(41) for loss in range(41 - gain)]) / 40


def make_outcomes(verdicts, dimension="basic"):
    return [
        Outcome(id=f"{dimension}-{index}", load=index, success=bool(verdict), dimension=dimension)
        for index, verdict in enumerate(verdicts)
    ]


def make_pair(counts):
    """`counts` are those of gains, losses and ties."""
    return make_outcomes(np.repeat([1, 0, 0], counts)), make_outcomes(np.repeat([0, 1, 0], counts))


def list_pair_counts(task_count):
    return [
        (gain, loss, task_count - gain - loss)
        for gain in range(task_count + 1)
        for loss in range(task_count + 1 - gain)
    ]


def compute_coverage(intervals, probabilities, true_values):
    """`probabilities` has a row for each interval and a column for each true value."""
    low, high = np.array(intervals).T[:, :, None]
    return (probabilities * ((low <= true_values) & (true_values <= high))).sum(axis=0)


def repeat_over_seeds(outcomes):
    """Identical seeds add no variance, which gives an arm its narrowest interval."""
    return dict.fromkeys(range(3), outcomes)


def compute_arm_interval(treatment, control):
    arms = {"control": repeat_over_seeds(control), "treatment": repeat_over_seeds(treatment)}
    return compare_arms(arms, "control")[0].differences["accuracy"].ci


ACCURACY_INTERVALS = {
    "profile": lambda outcomes: fit_curve(outcomes).accuracy_ci,
    "reliability": lambda outcomes: score_dimensions(outcomes).mean.ci,
    "arm": lambda outcomes: means_over_seeds([outcomes] * 3)["accuracy"].ci,
}
DIFFERENCE_INTERVALS = {
    "comparison": lambda treatment, control: compare(treatment, control).accuracy_difference_ci,
    "reliability": lambda treatment, control: score_changes(treatment, control).mean.ci,
    "arm": compute_arm_interval,
}


@pytest.mark.parametrize("task_count", [5, 6, 12])
@pytest.mark.parametrize("name", ACCURACY_INTERVALS)
def test_accuracy_interval_covers_by_exact_enumeration(name, task_count):
    pass_counts = np.arange(task_count + 1)
    intervals = [ACCURACY_INTERVALS[name](make_outcomes(np.arange(task_count) < count)) for count in pass_counts]
    probabilities = binom.pmf(pass_counts[:, None], task_count, PROPORTIONS)
    assert compute_coverage(intervals, probabilities, PROPORTIONS).min() >= 0.95


@pytest.mark.parametrize("task_count", [5, 7])
@pytest.mark.parametrize("name", DIFFERENCE_INTERVALS)
def test_difference_interval_covers_by_exact_enumeration(name, task_count):
    tables = list_pair_counts(task_count)
    intervals = [DIFFERENCE_INTERVALS[name](*make_pair(counts)) for counts in tables]
    probabilities = multinomial.pmf(np.array(tables)[:, None], task_count, PAIR_PROBABILITIES)
    true_values = PAIR_PROBABILITIES[:, 0] - PAIR_PROBABILITIES[:, 1]
    assert compute_coverage(intervals, probabilities, true_values).min() >= 0.95


def test_mean_of_two_dimensions_covers_by_exact_enumeration():
    tables = np.array(list(product(range(6), repeat=2)))
    intervals = [
        score_dimensions(make_outcomes(np.arange(5) < basic) + make_outcomes(np.arange(5) < nested, "nested")).mean.ci
        for basic, nested in tables
    ]
    proportions = np.array(list(product(PROPORTIONS[::20], repeat=2)))
    probabilities = binom.pmf(tables[:, None], 5, proportions).prod(axis=2)
    assert compute_coverage(intervals, probabilities, proportions.mean(axis=1)).min() >= 0.95


@pytest.mark.parametrize(("gain", "loss"), [(0.02, 0.0), (0.3, 0.05), (0.5, 0.5), (0.9, 0.0)])
def test_mean_change_over_unequal_dimensions_covers_by_simulation(gain, loss):
    generator = np.random.default_rng(0)
    probabilities = [(gain, loss, 1 - gain - loss), (0, 0, 1), (0.1, 0, 0.9)]
    true_value = (gain - loss + 0.1) / 3
    covered = []
    for _ in range(40):
        strata = [generator.choice([1, -1, 0], size, p=p) for size, p in zip((5, 8, 40), probabilities, strict=True)]
        low, high = compute_stratified_interval(strata, (-1, 1))
        covered.append(low <= true_value <= high)
    assert np.mean(covered) >= 0.95


def test_difference_interval_excludes_zero_exactly_when_mcnemar_rejects():
    for gains, losses, ties in list_pair_counts(13):
        low, high = compute_difference_interval(np.repeat([1, -1, 0], (gains, losses, ties)))
        p_value = binomtest(gains, gains + losses).pvalue if gains + losses else 1
        assert (low > 0 or high < 0) == (p_value < 0.05)


@pytest.mark.parametrize("task_count", [1, 5, 40, 5000])
def test_mean_interval_of_binary_values_is_clopper_pearson(task_count):
    for pass_count in (0, 1, task_count // 2, task_count):
        expected = tuple(binomtest(pass_count, task_count).proportion_ci())
        assert compute_mean_interval(np.arange(task_count) < pass_count, (0, 1)) == pytest.approx(expected, abs=1e-6)


def test_mean_interval_matches_sampled_dirichlet_weights():
    generator = np.random.default_rng(0)
    values = generator.uniform(-0.5, 1, 9)
    weights = generator.dirichlet(np.ones(10), 200_000)
    expected = np.quantile(weights @ [*values, -1], 0.025), np.quantile(weights @ [*values, 1], 0.975)
    assert compute_mean_interval(values, (-1, 1)) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(("gain_count", "expected"), [(3, "+50.0 points (-23.5 to +88.2)"), (0, "(-45.9 to +45.9)")])
def test_report_does_not_claim_a_difference_on_six_tasks(gain_count, expected):
    treatment, control = make_pair((gain_count, 0, 6 - gain_count))
    (answer,) = answers([fit_result(control, "before"), fit_result(treatment, "after")], None)
    assert expected in sentence(answer)


def test_routing_between_identical_models_has_intervals_of_positive_width():
    outcomes = make_outcomes([1] * 20)
    held_out = route({"small": outcomes, "large": outcomes}, {"small": 1, "large": 2}, 0.3).held_out
    margin = 1 - 0.025 ** (1 / 20)
    for interval in (held_out.accuracy_difference_ci, held_out.gain_over_blind_ci):
        assert interval == pytest.approx((-margin, margin), abs=1e-6)
