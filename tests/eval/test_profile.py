import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.stats import binomtest, chi2
from simulated import glm

from toolload.curriculum.errors import UserError
from toolload.eval.profiles.calibration import hosmer_lemeshow
from toolload.eval.profiles.intervals import compute_proportion_interval
from toolload.eval.profiles.outcomes import Outcome, read_outcomes
from toolload.eval.profiles.profile import fit_profile


def simulate(n, k, b, seed=0, top=40):
    rng = np.random.default_rng(seed)
    loads = rng.uniform(2, top, n)
    return loads, rng.random(n) < np.exp(-(k * loads + b))


def outcomes(loads, passed, **columns):
    return [
        Outcome(load=float(load), success=bool(success), **{name: column[at] for name, column in columns.items()})
        for at, (load, success) in enumerate(zip(loads, passed, strict=True))
    ]


def coefficients(passed, *columns):
    return -glm(passed, *columns).params


def log_likelihood(loads, passed, k, b):
    p = np.exp(-(k * loads + b))
    return np.log(np.where(passed, p, 1 - p)).sum() if b >= 0 and p.max() <= 1 and p[~passed].max() < 1 else -1e9


@pytest.mark.parametrize(("k", "b", "top"), [(0.05, 0.3, 40), (0.004, 0.2, 400), (-0.02, 1.5, 40), (0, 0.7, 40)])
def test_known_values_are_recovered_and_statsmodels_agrees(k, b, top):
    loads, passed = simulate(20000, k, b, top=top)
    profile = fit_profile(outcomes(loads, passed))
    assert (profile.k * top, profile.b) == pytest.approx((k * top, b), abs=0.07)
    assert (profile.k, profile.b) == pytest.approx(coefficients(passed, loads, np.ones(len(loads))), abs=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_on_the_limits_no_point_of_a_grid_is_likelier_and_intervals_end_where_they_should(seed):
    loads, passed = simulate(120, *[(0.04, 0), (0.02, 0.05), (-0.03, 1.2)][seed % 3], seed)
    if seed % 4 == 0:
        passed = loads < 20
    profile = fit_profile(outcomes(loads, passed))
    best = log_likelihood(loads, passed, profile.k, profile.b)
    assert all(
        log_likelihood(loads, passed, k, b) <= best + 1e-6
        for k in np.linspace(-0.1, 0.1, 101)
        for b in np.linspace(0, 2, 41)
    )
    for k in profile.k_ci:
        lowest_b = max(0, -k * loads.max())
        found = minimize_scalar(
            lambda b, k=k: -log_likelihood(loads, passed, k, b), bounds=(lowest_b, 5), options={"xatol": 1e-10}
        )
        assert 2 * (best + found.fun) == pytest.approx(chi2.ppf(0.95, 1), abs=1e-3)


@pytest.mark.parametrize(("n", "k", "b"), [(120, 0.04, 0.3), (200, 0.02, 0.02), (300, 0.0, 0.7)])
def test_intervals_cover_about_95_percent(n, k, b):
    profiles = [fit_profile(outcomes(*simulate(n, k, b, seed))) for seed in range(300)]
    assert 0.92 <= np.mean([p.k_ci[0] <= k <= p.k_ci[1] for p in profiles]) <= 0.985
    assert 0.92 <= np.mean([p.b_ci[0] <= b <= p.b_ci[1] for p in profiles]) <= 0.99


@pytest.mark.parametrize(
    ("loads", "passed", "reason"),
    [
        (range(1, 101), [False] * 100, "0 passes"),
        (range(1, 101), [True] * 9 + [False] * 91, "9 passes"),
        (range(1, 101), [True] * 91 + [False] * 9, "9 failures"),
        ([7.1] * 100, [True, False] * 50, "do not vary"),
        ([0, 5] * 50, [True, False] * 50, "one load"),
        ([5, 7, 9, 9] * 25, [False, False, True, False] * 25, "one load"),
    ],
)
def test_k_is_null_where_it_cannot_be_estimated(loads, passed, reason):
    profile = fit_profile(outcomes(loads, passed))
    assert (profile.identifiable, profile.k, profile.b, profile.k_ci) == (False, None, None, None)
    assert reason in profile.reason
    assert profile.accuracy == np.mean(passed)


def test_k_given_calls_is_null_if_only_one_length_of_task_passes():
    profile = fit_profile(outcomes([2, 2, 9, 6] * 25, [True, False, False, False] * 25, calls=[1, 1, 2, 3] * 25))
    assert profile.identifiable  # b >= 0 bounds k
    assert profile.k_given_calls is None


def test_a_source_with_no_pass_leaves_only_the_pooled_fit():
    loads, passed = simulate(200, 0.02, 0.1)
    profile = fit_profile(outcomes(loads, passed & (np.arange(200) < 100), source=["a"] * 100 + ["b"] * 100))
    assert (profile.k, profile.reason) == (None, "a source has no pass")
    assert profile.pooled_b > 0


def test_ten_of_each_are_enough():
    assert fit_profile(outcomes(range(1, 21), [True, False] * 10)).identifiable


def test_an_error_rate_for_each_call_gives_a_k_but_none_given_calls():
    rng = np.random.default_rng(0)
    calls = rng.integers(1, 9, 5000)
    loads = calls * rng.uniform(2, 6, 5000)
    passed = rng.random(5000) < np.exp(-(0.15 * calls + 0.2))
    profile = fit_profile(outcomes(loads, passed, calls=calls.tolist()))
    assert profile.k_ci[0] > 0.02
    assert profile.k_given_calls_ci[0] < 0 < profile.k_given_calls_ci[1]
    assert profile.k_given_calls == pytest.approx(coefficients(passed, loads, calls, np.ones(5000))[0], abs=1e-6)


def test_each_source_gets_its_own_b():
    rng = np.random.default_rng(0)
    hard = np.arange(4000) % 2 == 1
    loads = rng.uniform(2, 20, 4000) + 20 * hard
    passed = rng.random(4000) < np.exp(-np.where(hard, 1.2, 0.3))
    profile = fit_profile(outcomes(loads, passed, source=["hard" if is_hard else "easy" for is_hard in hard]))
    k, extra, easy = coefficients(passed, loads, hard, np.ones(4000))
    assert (profile.k, profile.b) == pytest.approx((k, easy + extra / 2), abs=1e-6)
    assert profile.b_ci[0] < 0.75 < profile.b_ci[1]
    assert profile.k_ci[0] < 0 < profile.k_ci[1] < profile.pooled_k


def test_unscored_no_call_and_overlong_tasks_are_kept_apart():
    base = outcomes(*simulate(300, 0.03, 0.2))
    plain = fit_profile(base)
    more = [Outcome(load=9, success=None), Outcome(load=0, success=True, calls=0)]
    pass_count = sum(outcome.success for outcome in base)
    expected = {"unscored": 1, "no_call_n": 1, "no_call_accuracy": 1, "accuracy_with_unscored": pass_count / 301}
    expected["accuracy_with_unscored_ci"] = compute_proportion_interval(pass_count, 301)
    assert fit_profile(base + more) == plain.model_copy(update=expected)
    overflowing = fit_profile(base + [Outcome(load=40, success=False, failure="context_overflow")] * 50)
    assert overflowing.k > overflowing.k_without_length_failures == pytest.approx(plain.k)


def test_load_versions_are_never_pooled():
    with pytest.raises(UserError, match="mix load versions"):
        fit_profile(outcomes([1, 2], [True, False], load_version=["0", "1"]))


def test_hosmer_lemeshow_matches_the_textbook_table_and_flags_a_wrong_curve():
    loads, passed = simulate(500, 0.04, 0.2)
    predicted = np.exp(-(0.04 * loads + 0.2))
    statistic = sum(
        (observed - expected) ** 2 / expected
        for group in np.split(np.argsort(predicted), 10)
        for observed, expected in [
            (passed[group].sum(), predicted[group].sum()),
            ((~passed[group]).sum(), (1 - predicted[group]).sum()),
        ]
    )
    assert hosmer_lemeshow(predicted, passed) == pytest.approx((statistic, chi2.sf(statistic, 8)))
    assert fit_profile(outcomes(loads, (loads // 10) % 2 == 0)).hl_p < 1e-6


@pytest.mark.parametrize("passes", [0, 1, 17, 40])
def test_proportion_intervals_match_scipy(passes):
    assert compute_proportion_interval(passes, 40) == pytest.approx(
        tuple(binomtest(passes, 40).proportion_ci(method="exact"))
    )


@pytest.mark.parametrize(
    "text",
    [
        "id,load,success\na,1.5,1\nb,20,0\nc,3,\n",
        "\ufeffID;Load;Success\r\na;1,5;TRUE\r\n;;\r\nb;20;FALSE\r\nc;3;\r\n",
        'My model\n\n"id", "success", "load",\n a , pass,"1,5",\nb, fail, 20\nc, NA, 3',
        "id\tload\tsuccess\na\t1.5\t1.0\nb\t2e1\t0.0\nc\t3\t\n",
        '{"id":"a","load":1.5,"success":true}\n{"id":"b","load":20,"success":0}\n{"id":"c","load":3,"success":null}',
    ],
)
def test_outcome_tables_read_alike_however_they_were_saved(tmp_path, text):
    (tmp_path / "o.csv").write_text(text, encoding="utf-8", newline="")
    read = [(outcome.id, outcome.total, outcome.success) for outcome in read_outcomes(tmp_path / "o.csv")]
    assert read == [("a", 1.5, True), ("b", 20, False), ("c", 3, None)]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("b,1,5,1", "4 cells"),
        ('b,"1,234",1', "thousands"),
        ("b,-1,1", "greater than or equal to 0"),
        ("b,nan,1", "finite"),
        ("b,3,0.5", "success"),
        ("b,3", "no success"),
        ("a,3,1", "appears twice"),
    ],
)
def test_a_doubtful_row_is_named(tmp_path, row, cause):
    (tmp_path / "o.csv").write_text(f"id,load,success\na,1,1\n{row}\n")
    with pytest.raises(UserError, match=f"line 3: .*{cause}"):
        read_outcomes(tmp_path / "o.csv")


def test_a_tables_optional_columns_are_read(tmp_path):
    (tmp_path / "o.csv").write_text(
        "id;Load;success;Intrinsic;extraneous;calls;Domain;wording;judge\n"
        'a;4,5;1;3;0,75;2;"shop; ops";Unseen;recorded-calls\n'
        "b;7;0;NA;;;;;\n"
    )
    assert read_outcomes(tmp_path / "o.csv") == [
        Outcome(
            id="a",
            success=True,
            load={"intrinsic": 3, "extraneous": 0.75, "total": 4.5},
            calls=2,
            domains=["shop", "ops"],
            wording="unseen",
            judge="recorded-calls",
        ),
        Outcome(id="b", success=False, load=7),
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ('1,2,"1,234",', "extraneous: .*thousands"),
        ("1,2,,", "extraneous: '' is not a number"),
        ("1,-2,3,", "intrinsic: .*greater than or equal to 0"),
        ("1,2,3,recorded", "judge: .*'recorded-calls'"),
    ],
)
def test_a_doubtful_part_or_label_is_named(tmp_path, row, cause):
    (tmp_path / "o.csv").write_text(f"success,intrinsic,extraneous,judge\n{row}\n")
    with pytest.raises(UserError, match=f"line 2: .*{cause}"):
        read_outcomes(tmp_path / "o.csv")
