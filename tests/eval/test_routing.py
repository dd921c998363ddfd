"""Routing against known curves, outside implementations and slow, obvious versions."""

import math

import numpy as np
import pytest
from builders import call, reply, result, trajectory, user
from scipy.stats import binomtest, bootstrap
from simulated import bench, simulated

from toolload.curriculum.errors import UserError
from toolload.eval.profiles.intervals import compute_difference_interval
from toolload.eval.profiles.outcomes import Outcome
from toolload.eval.profiles.profile import Profile, fit_profile
from toolload.eval.routing.forecast import forecast_from_outcomes
from toolload.eval.routing.held_out import FOLDS, deal_folds
from toolload.eval.routing.routing import route
from toolload.eval.routing.summary import summary

CURVES = {"small": (0.02, 0.02), "medium": (0.007, 0.02), "large": (0.004, 0.02)}
PRICES = {"small": 1, "medium": 3, "large": 10}
TWO = {"small": 1, "large": 10}


def three(n, **fields):
    return {name: simulated(n, k, b, seed=at, **fields) for at, (name, (k, b)) in enumerate(CURVES.items())}


def profile(k, b, **fields):
    known = {"n": 500, "accuracy": math.exp(-30 * k - b), "identifiable": True, "k_ci": (k, k), "b_ci": (b, b)}
    return Profile(k=k, b=b, **known | fields)


def by_rule(passes, n=300):
    return [Outcome(id=str(at), load=at / 3, success=passes(at)) for at in range(n)]


def spans(routing):
    return [(span.model, span.status) for span in routing.router.ranges]


def test_ranges_end_where_the_curves_cross_the_target():
    routing = route({name: profile(*curve) for name, curve in CURVES.items()}, PRICES, 0.8, loads=(2, 80))
    assert spans(routing) == [("small", "clears"), ("medium", "clears"), ("large", "clears"), ("large", "short")]
    for span, (k, b) in zip(routing.router.ranges, CURVES.values(), strict=False):
        assert 0 <= (-math.log(0.8) - b) / k - span.high < 0.08
    assert routing.held_out is None
    assert [routing.router.choose(load) for load in (1.9, 2, 80, 80.1, None)] == [
        ("large", "unmeasured"),
        ("small", "clears"),
        ("large", "short"),
        ("large", "unmeasured"),
        ("large", "unmeasured"),
    ]


@pytest.mark.parametrize("seed", range(20))
def test_any_curves_are_routed_as_trying_each_model_would(seed):
    rng = np.random.default_rng(seed)
    curves = {f"m{at}": (k := rng.uniform(-0.01, 0.02), rng.uniform(0, 0.3) + max(-50 * k, 0)) for at in range(4)}
    prices, target = dict(zip(curves, rng.permutation(4).tolist(), strict=True)), rng.uniform(0.5, 0.9)
    models = {name: profile(k, b, k_ci=(k - 0.001, k + 0.001), b_ci=(0, b + 0.02)) for name, (k, b) in curves.items()}
    router = route(models, prices, target, loads=(0, 50)).router
    assert router == route(dict(reversed(models.items())), prices, target, loads=(0, 50)).router
    for load in rng.uniform(0, 50, 100):
        able = [name for name, (k, b) in curves.items() if math.exp(-(k + 0.001) * load - b - 0.02) >= target]
        model, status = router.choose(load)
        assert status == "short" or model in able
        if all(abs(load - span.high) > 0.05 for span in router.ranges):
            likeliest = min(curves, key=lambda name: curves[name][0] * load + curves[name][1])
            assert (model, status) == ((min(able, key=prices.get), "clears") if able else (likeliest, "short"))


def test_the_floor_is_the_profile_likelihood_limit_found_by_brute_force():
    outcomes = simulated(300, 0.01, 0.2)
    loads, passed = np.array([one.total for one in outcomes]), np.array([one.success for one in outcomes])
    k, b = (axis.ravel() for axis in np.meshgrid(np.linspace(0, 0.025, 200), np.linspace(1e-4, 0.6, 200)))
    hazard = k[:, None] * loads + b[:, None]
    cost = np.where(passed, hazard, -np.log(-np.expm1(-hazard))).sum(axis=1)
    inside, at = cost <= cost.min() + 1.9207, np.array([5.0, 21.3, 40, 60])
    worst = np.exp(-(k[inside, None] * at + b[inside, None]).max(axis=0))
    assert forecast_from_outcomes(loads, passed).at(at, cautious=True) == pytest.approx(worst, abs=0.004)


def test_a_model_that_is_just_short_is_seldom_said_to_clear_unless_caution_is_off():
    rng, loads, at = np.random.default_rng(0), np.linspace(2, 60, 200), np.array([20.0])
    forecasts = [forecast_from_outcomes(loads, rng.random(200) < np.exp(-0.01 * loads - 0.1)) for _ in range(80)]
    cautious, expected = (sum(one.at(at, care)[0] > math.exp(-0.3) for one in forecasts) for care in (True, False))
    assert cautious <= 6
    assert expected >= 25


def test_a_model_with_too_few_failures_for_a_k_is_not_trusted_where_they_lie():
    models = {"small": by_rule(lambda at: at < 291), "large": by_rule(lambda at: True)}
    routing = route(models, TWO, 0.9)
    assert spans(routing) == [("small", "clears"), ("large", "clears")]
    assert routing.router.ranges[0].high == pytest.approx(250 / 3, abs=0.5)
    assert sum("not identifiable" in note for note in routing.notes) == 2


def test_a_model_that_never_passes_gets_nothing_and_nothing_is_said_to_clear():
    routing = route({"small": by_rule(lambda at: False), "large": by_rule(lambda at: at % 2 == 0)}, TWO, 0.9)
    assert spans(routing) == [("large", "short")]
    assert routing.held_out.cleared_accuracy is None
    assert "No held-out task" in summary(routing)


def test_a_cliff_that_the_curve_cannot_follow_is_routed_on_bands():
    routing = route({"small": by_rule(lambda at: at < 150), "large": by_rule(lambda at: True)}, TWO, 0.3)
    assert "small: the curve fits poorly" in routing.notes[0]
    assert routing.router.ranges[0].high == pytest.approx(50, abs=0.4)


def test_a_negative_k_gets_the_high_loads_and_a_note():
    routing = route({"small": simulated(1000, -0.012, 0.85), "large": simulated(1000, 0, 0.05)}, TWO, 0.7)
    assert spans(routing) == [("large", "clears"), ("small", "clears")]
    assert any("small: k is negative" in note for note in routing.notes)


def test_loads_that_do_not_vary_give_a_range_of_one_load():
    flat = [Outcome(id=str(at), load=7, success=at % 10 > 0) for at in range(100)]
    router = route({"small": flat, "large": flat}, TWO, 0.7).router
    assert (router.choose(7), router.choose(8).status) == (("small", "clears"), "unmeasured")


@pytest.mark.parametrize("per", ["task", "call"])
def test_held_out_figures_equal_routing_each_fold_by_hand(per, monkeypatch):
    models = three(300)
    routing = route(models, PRICES, 0.7, per=per, seed=3)
    monkeypatch.setattr("toolload.eval.routing.routing.cross_validate", lambda *_: None)
    folds = deal_folds(np.array([one.total for one in models["small"]]), 3)
    assert np.bincount(folds).tolist() == [60] * FOLDS
    rows = []
    for fold in range(FOLDS):
        others = {name: [own[at] for at in np.flatnonzero(folds != fold)] for name, own in models.items()}
        router = route(others, PRICES, 0.7).router
        held = np.flatnonzero(folds == fold)
        choices = [router.choose(models["small"][at].total) for at in held]
        for at, (name, status) in zip(held, choices, strict=True):
            units = models[name][at].calls if per == "call" else 1
            blind = np.mean([models[other.model][at].success for other in choices])
            passes = [models[name][at].success, models[router.best][at].success]
            rows.append([*passes, PRICES[name] * units, PRICES[router.best] * units, blind, status == "clears"])
    passed, best, cost, best_cost, blind, cleared = np.array(rows, float).T
    found = routing.held_out
    assert min(found.shares.values()) > 0
    assert [found.routed.accuracy, found.best.accuracy, found.routed.cost, found.best.cost] == pytest.approx(
        [passed.mean(), best.mean(), cost.mean(), best_cost.mean()]
    )
    assert found.gain_over_blind == pytest.approx((passed - blind).mean())
    assert found.cleared_accuracy == pytest.approx(passed[cleared > 0].mean())
    assert found.routed.accuracy_ci == pytest.approx(binomtest(int(passed.sum()), 300).proportion_ci(method="exact"))
    assert found.accuracy_difference_ci == pytest.approx(compute_difference_interval(passed - best))
    assert found.gain_over_blind_ci == pytest.approx(compute_difference_interval(passed - blind))
    for ours, pair, statistic in [
        (found.accuracy_difference_ci, (passed, best), lambda a, b, axis: (a - b).mean(axis)),
        (found.cost_ratio_ci, (cost, best_cost), lambda a, b, axis: a.mean(axis) / b.mean(axis)),
    ]:
        theirs = bootstrap(pair, statistic, paired=True, method="percentile", random_state=0).confidence_interval
        assert ours == pytest.approx(theirs, abs=0.011)


def test_routing_keeps_its_promise_on_new_tasks_and_saves_money():
    routing = route(three(1500), PRICES, 0.7)
    for span in routing.router.ranges:
        k, b = CURVES[span.model]
        assert span.status == "short" or math.exp(-k * span.high - b) >= 0.7
    assert routing.held_out.cleared_accuracy_ci[0] > 0.7
    assert routing.held_out.cost_ratio_ci[1] < 0.7
    assert routing.held_out.gain_over_blind > 0


def test_a_free_best_model_has_no_cost_ratio():
    routing = route(three(100), dict.fromkeys(PRICES, 0), 0.7)
    assert routing.held_out.cost_ratio is None
    assert "of the cost" not in summary(routing)


def test_only_shared_tasks_are_used_and_a_mix_of_sources_is_pointed_out():
    models = {"small": bench(300), "large": bench(300, k=0.005, success=lambda at: None if at < 7 else at % 9 > 0)}
    pooled, alone = route(models, TWO, 0.6), route(models, TWO, 0.6, source="bfcl")
    assert (pooled.held_out.n, alone.held_out.n) == (293, 193)
    assert any("293 of its 300" in note for note in pooled.notes)
    assert [any("pooled" in note for note in one.notes) for one in (pooled, alone)] == [True, False]


STAMPS = {"load_version": "1", "suite": "s", "suite_hash": "h", "judge": "simulator", "checker_version": "1"}


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"load_version": "2"}, "load versions"),
        ({"load_version": None}, "load versions"),
        ({"suite_hash": "other"}, "different versions of the suite"),
        ({"suite": lambda at: "st"[at % 2]}, "mix the suites"),
        ({"id": lambda at: f"elsewhere-{at}"}, "share 0 scored tasks"),
        ({"id": None}, "an id of its own"),
        ({"tasks_seed": 1}, "another load"),
        ({"judge": "recorded-calls"}, "another judge"),
        ({"checker_version": "2"}, "version of the checker"),
    ],
)
def test_results_of_different_tests_are_refused(other, message):
    with pytest.raises(UserError, match=message):
        route({"small": simulated(60, **STAMPS), "large": simulated(60, **STAMPS | other)}, TWO, 0.7)


@pytest.mark.parametrize(
    ("other", "settings", "message"),
    [
        (Profile(n=500), {}, "large: its k is not identifiable"),
        (profile(0.01, 0, hl_p=0.001), {}, "fits poorly"),
        (profile(0.01, 0, k_ci=None), {}, "lacks"),
        (profile(0.01, 0, b_by_source={"a": 0, "b": 1}), {}, "several sources"),
        (profile(0.01, 0, load_version="2"), {}, "load version"),
        (profile(0.01, 0, n=200), {}, "different numbers of tasks"),
        (profile(0.01, 0), {"loads": None}, "--loads"),
        (profile(0.01, 0), {"loads": (9, 3)}, "a range"),
        (profile(0.01, 0), {"source": "bfcl"}, "only a profile"),
    ],
)
def test_a_profile_that_cannot_be_trusted_is_refused(other, settings, message):
    with pytest.raises(UserError, match=message):
        route({"small": profile(0.02, 0, load_version="1"), "large": other}, TWO, 0.7, **{"loads": (0, 50)} | settings)


def test_a_profile_is_no_bolder_than_the_outcomes_behind_it():
    models = three(400)
    from_outcomes = route(models, PRICES, 0.7).router.ranges[0]
    mixed = route(models | {"small": fit_profile(models["small"])}, PRICES, 0.7)
    assert mixed.router.ranges[0].model == from_outcomes.model == "small"
    assert mixed.router.ranges[0].high < from_outcomes.high
    assert mixed.held_out is None


def test_scored_tasks_are_assigned_and_others_refused():
    routing = route({name: profile(*CURVES[name], load_version="custom") for name in TWO}, TWO, 0.8, loads=(2, 40))

    def task(total, *messages, version="custom"):
        load = {"intrinsic": total, "extraneous": 0, "total": total}
        return trajectory(user("Go."), *(messages or (call("go"), result("ok"))), load=load, load_version=version)

    assigned = routing.assign([task(5), task(30), task(500), task(5, reply("No."))])
    assert [(one.model, one.status) for one in assigned] == [
        ("small", "clears"),
        ("large", "clears"),
        ("large", "unmeasured"),
        ("large", "unmeasured"),
    ]
    with pytest.raises(UserError, match="whose units differ"):
        routing.assign([task(5, version="0")])
    with pytest.raises(UserError, match="has no load"):
        routing.assign([trajectory(user("Go."))])
