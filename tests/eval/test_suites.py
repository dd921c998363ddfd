import json
from collections import Counter, defaultdict

import numpy as np
import pytest
from manual import PAGES

from toolload.curriculum.domains.registry import BUILT_IN
from toolload.curriculum.errors import UserError
from toolload.curriculum.load.scoring import score
from toolload.curriculum.synthesis.synth import synthesize
from toolload.eval.rollouts.evaluation import evaluate
from toolload.eval.rollouts.replay import ReplayPolicy
from toolload.eval.suites import catalogue
from toolload.eval.suites.catalogue import SUITES, load_suite

GENERATED = [name for name in SUITES if name not in ("bfcl-base", "toolload-bench-xl-dev")]


def generated(name):
    return [task for task in load_suite(name).tasks if task.source == "generated"]


def verdicts(suite, recordings):
    return [outcome for outcome in evaluate(ReplayPolicy(recordings), suite).outcomes if outcome.success is not None]


# The large suite's twin takes two minutes to build, by the same code and with the small twins' wording.
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name == "toolload-bench-xl-dev")) for name in SUITES]
)
def test_a_suite_has_its_published_hash_and_references_pass_and_silence_fails(name):
    """A new hash changes published numbers: it needs a new version and a line in the changelog."""
    suite = load_suite(name)
    assert f"`{suite.hash}`" in PAGES["suites"]
    assert len({tuple(task.requests) for task in suite.tasks}) == len(suite.tasks)
    assert [outcome.success for outcome in verdicts(suite, suite.tasks)] == [True] * len(suite.tasks)
    silent = [task.model_copy(update={"messages": [turn[0] for turn in task.turns]}) for task in suite.tasks]
    assert {outcome.failure for outcome in verdicts(suite, silent) if outcome.calls} == {"no_call"}
    assert all(score(task) == task for task in suite.tasks[::10])


@pytest.mark.parametrize("name", ["toolload-mini", "toolload-bench-dev"])
def test_leaving_out_any_call_fails(name):
    suite = load_suite(name)
    for number in range(max(len(task.calls) for task in suite.tasks)):
        recordings = []
        for task in suite.tasks:
            if number < len(task.calls):
                skipped = task.calls[number]
                messages = [
                    message.model_copy(
                        update={"tool_calls": [c for c in message.tool_calls or () if c.function is not skipped]}
                    )
                    for message in task.messages
                ]
                recordings.append(task.model_copy(update={"messages": messages}))
        assert [outcome.success for outcome in verdicts(suite, recordings)] == [False] * len(recordings)


def test_the_bench_has_the_papers_size_and_an_even_ladder_to_twice_bfcls_hardest(bfcl):
    tasks, ours = load_suite("toolload-bench").tasks, generated("toolload-bench")
    assert tasks[:200] == bfcl.tasks
    assert len(ours) == 300
    assert len({call.name for task in tasks for call in task.calls}) >= 106
    totals = np.array([task.load.total for task in ours])
    hardest = max(task.load.total for task in bfcl.tasks)
    assert len(ours[0].calls) == 1
    assert 1.8 < totals.max() / hardest < 2.2
    assert np.histogram(totals, bins=5, range=(0, 2 * hardest))[0].min() >= 45
    for tercile in np.array_split(np.argsort(totals), 3):
        counts = Counter(domain for at in tercile for domain in ours[at].domains)
        assert min(counts[domain] for domain in BUILT_IN) >= 8


def test_load_varies_within_each_number_of_calls():
    by_calls = defaultdict(list)
    for task in generated("toolload-bench"):
        by_calls[len(task.calls)].append(task.load.total)
    assert min(max(totals) / min(totals) for totals in by_calls.values() if len(totals) >= 8) > 1.3


@pytest.mark.parametrize("name", ["toolload-bench-xl", pytest.param("toolload-bench-xl-dev", marks=pytest.mark.slow)])
def test_the_large_suite_varies_the_two_loads_apart(name):
    parts = np.array([(task.load.intrinsic, task.load.extraneous) for task in generated(name)])
    assert len(parts) >= 2000
    assert abs(np.corrcoef(parts.T)[0, 1]) < 0.3
    assert (parts.std(axis=0) > 0.3 * parts.mean(axis=0)).all()


def test_the_mini_suite_is_an_even_ladder_over_small_menus_in_two_wordings(mini):
    assert np.histogram([task.load.total for task in mini.tasks], bins=4)[0].min() >= 20
    assert max(len(task.tools) for task in mini.tasks) <= 8
    assert set(Counter((task.menu, task.wording) for task in mini.tasks).values()) == {15}


def test_test_dev_and_training_share_no_state_and_no_opening():
    splits = [
        [task for name in GENERATED if name.endswith("-dev") == dev for task in generated(name)]
        for dev in (False, True)
    ] + [list(synthesize(1000, seed=8))]
    states = [{json.dumps(state) for row in rows for state in row.initial_state.values() if state} for rows in splits]
    openings = [{row.requests[0] for row in rows} for rows in splits]
    for test, dev, train in (states, openings):
        assert len(test | dev | train) == len(test) + len(dev) + len(train)


def test_training_never_sees_the_test_wording():
    tells = ("Would you ", "I'd like you to ", "Take care not to mix", " from before")
    tested = " ".join(request for task in generated("toolload-bench") for request in task.requests)
    trained = " ".join(request for row in synthesize(500, seed=9) for request in row.requests)
    for tell in (*tells, "reroute ", "offload ", "login is"):
        assert tell in tested
        assert tell not in trained


def test_a_damaged_copy_is_made_again_and_a_changed_suite_is_refused(tmp_path, monkeypatch, mini):
    monkeypatch.setenv("TOOLLOAD_CACHE", str(tmp_path))
    load = catalogue._frozen.__wrapped__
    assert load("toolload-mini").tasks == mini.tasks
    (copy,) = (tmp_path / "suites").iterdir()
    whole = copy.read_text()
    for damaged in (whole[:1000], whole.replace("order", "older")):
        copy.write_text(damaged)
        assert load("toolload-mini").tasks == mini.tasks
    with monkeypatch.context() as patch:
        patch.setattr(catalogue, "build", None)
        assert load("toolload-mini").tasks == mini.tasks
    monkeypatch.setitem(SUITES, "toolload-mini", SUITES["toolload-mini"]._replace(hash="0" * 16))
    with pytest.raises(UserError, match="not the published 0000"):
        load("toolload-mini")
