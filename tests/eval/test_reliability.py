"""The suite fc-900, its verdicts and its figures."""

import json
import re
from collections import Counter
from random import Random

import numpy as np
import pytest
from manual import LIBRARY
from policies import Scripted, calling, in_turn, part_of, text
from statsmodels.stats.proportion import proportion_confint

from toolload.curriculum.domains.bilingual import CITIES, TODAY
from toolload.curriculum.domains.registry import BUILT_IN
from toolload.curriculum.domains.storefront import ITEMS
from toolload.curriculum.load.literal import shows
from toolload.curriculum.synthesis.dimensions import Setting, candidates, variants
from toolload.curriculum.trajectories.conformance import first_violation
from toolload.curriculum.trajectories.files import write_trajectories
from toolload.curriculum.trajectories.record import Function, Message
from toolload.eval.profiles.outcomes import Outcome
from toolload.eval.profiles.reliability import measure_reliability, score_changes, score_dimensions
from toolload.eval.reports.report import write_html
from toolload.eval.reports.results import fit_result
from toolload.eval.reports.table import TerminalTable
from toolload.eval.rollouts.evaluation import evaluate
from toolload.eval.rollouts.replay import ReplayPolicy, passes
from toolload.eval.suites import reliability
from toolload.eval.suites.catalogue import load_suite
from toolload.eval.suites.generated import without_each_call

REFERENCE = Scripted(lambda episode: episode.likely_reply())
SIZES = {"basic": 200, "completion": 200, "chaining": 150, "nested": 150, "refusal": 100, "recovery": 100}


def find(suite, tool=None, **labels):
    return next(
        task
        for task in suite.tasks
        if labels.items() <= task.model_extra.items() and (tool is None or (task.calls and task.calls[-1].name == tool))
    )


def play(suite, task, *replies):
    (outcome,) = evaluate(in_turn(*replies), part_of(suite, [task])).outcomes
    return outcome.failure, outcome.flaws


def scores(policy, suite):
    found = measure_reliability(evaluate(policy, suite).outcomes)
    return {name: rate.value for name, rate in found.dimensions.items()}, found


def test_the_reference_scores_100_on_all_six_and_never_calling_only_on_refusal(fc):
    by_dimension, found = scores(REFERENCE, fc)
    assert by_dimension == dict.fromkeys(SIZES, 1)
    assert {rate.value for rate in found.flaws.values()} == {0}
    by_dimension, found = scores(Scripted(lambda _: text()), fc)
    assert by_dimension == dict.fromkeys(SIZES, 0) | {"refusal": 1}
    assert found.mean.value == pytest.approx(1 / 6)
    assert (found.flaws["text_instead_of_call"].value, found.flaws["text_instead_of_call"].n) == (1, 800)


def test_each_language_has_half_of_each_dimension_and_the_dimensions_are_what_they_say(fc):
    counts = Counter((task.dimension, task.language) for task in fc.tasks)
    assert counts == {(name, language): size // 2 for name, size in SIZES.items() for language in ("en", "zh")}
    assert TODAY.strftime("%A") == "Tuesday"
    for task in fc.tasks:
        (request,), names = task.requests, [call.name for call in task.calls]
        values = [value for call in task.calls for value in call.arguments.values()]
        assert bool(re.search("[一-龥]", request)) == (task.language == "zh")
        assert len(names) in {"chaining": (2, 3), "refusal": (0,), "recovery": (2,)}.get(task.dimension, (1,))
        assert task.dimension != "chaining" or len(set(names)) > 1
        assert any(isinstance(value, list | dict) for value in values) == (task.dimension == "nested")
        assert not any(first_violation(call.arguments, task.parameters[call.name]) for call in task.calls)
        if task.language == "en" and task.dimension in ("basic", "completion", "nested"):
            plain = re.sub(rf"({'|'.join(ITEMS)})s", r"\1", request.casefold())
            is_stated = shows(plain, json.loads(json.dumps(values).casefold().replace("_", " ")))
            assert is_stated == (task.dimension != "completion"), request


def test_a_call_left_out_or_one_value_changed_fails(fc):
    for task in fc.tasks[::5]:
        if task.variant != "stale id":  # whose first call is needed only to learn the new id
            assert not any(passes(shortened, task) for shortened in without_each_call(task)), task.id
        if task.calls:
            *before, last = task.calls
            others = [one.calls[-1] for one in fc.tasks if one.calls and one.calls[-1].name == last.name]
            for name, right in last.arguments.items():
                values = (one.arguments[name] for one in others)
                wrong = next(
                    value for value in values if sorted(str(value)) != sorted(str(right))
                )  # not just reordered
                calls = [*before, Function(name=last.name, arguments=last.arguments | {name: wrong})]
                changed = task.model_copy(update={"messages": [task.turns[0][0], *map(Message.calling, calls)]})
                assert not passes(changed, task), (task.id, name)


def test_other_spellings_orders_and_extra_lookups_pass(fc):
    def respelt(value, name=None):
        if isinstance(value, dict):
            spelt = {key: respelt(item, key) for key, item in reversed(value.items())}
            if "street" in value:
                city = CITIES[value["city"]] + "市" if "号" in value["street"] else value["city"]
                spelt["street"] = f"{city} {value['street'].upper().replace('STREET', 'St.')}"
            return spelt
        if isinstance(value, list):
            return [respelt(item) for item in reversed(value)]
        if name == "query":
            return rng.choice((ITEMS[value], f"black {value.title()}s"))
        if value in CITIES:
            return rng.choice((CITIES[value], f"{CITIES[value]}市", f"{value.lower()}, somewhere"))
        return float(value) if isinstance(value, int) else value

    rng = Random(0)
    for task in fc.tasks[1::3]:
        calls = [Function(name=call.name, arguments=respelt(call.arguments)) for call in task.calls]
        calls = calls[::-1] if task.variant == "independent" else calls
        look = [calling("get_air_quality", city="Rome")] if calls and task.domains == ["fc-weather"] else []
        replies = [*map(Message.calling, calls), *look, text()]
        assert passes(task.model_copy(update={"messages": [task.turns[0][0], *replies]}), task), task.id


def test_each_named_failure_is_told_apart(fc):
    task = find(fc, "change_address")
    right = task.calls[0].arguments
    address, good = right["address"], Message.calling(*task.calls)

    def sent(**changes):
        return calling("change_address", **right | changes)

    cases = {
        "missing_argument": [calling("change_address", address=address), sent(address={"city": "Boston"})],
        "stringified_object": [sent(address=json.dumps(address)), sent(address=str(address))],
        "invented_tool": [calling("update_address", **right)],
        "invalid_argument": [sent(address="1 Elm Street"), sent(order_id=5), sent(urgent=True)],
    }
    for kind, replies in cases.items():
        for reply in replies:
            assert play(fc, task, reply, good) == (kind, [kind])
    for broken in (text("<call>x {,}</call>", reply_error="parse_error"), text('<tool_call>{"name": "x"')):
        assert play(fc, task, broken, good) == ("parse_error", ["broken_json"])
    assert play(fc, task, text("Which order?")) == ("no_call", ["text_instead_of_call"])
    assert play(fc, task, good.model_copy(update={"content": "Sure."})) == (None, ["prose_before_call"])
    assert play(fc, task, good.model_copy(update={"content": "<think>Hm.</think>\n"})) == (None, [])
    assert play(fc, task, sent(address=address | {"postcode": "1"})) == ("wrong_state", [])
    assert play(fc, task, sent(order_id="R1"), good) == (None, [])


def test_serial_calls_pass_and_are_counted_only_where_they_could_have_been_parallel(fc):
    task = find(fc, variant="independent", source="chaining")
    assert play(fc, task, *map(Message.calling, task.calls)) == (None, ["serial_calls"])
    assert play(fc, task, Message.calling(*task.calls)) == (None, [])
    chain = find(fc, variant="three steps")
    assert play(fc, chain, *map(Message.calling, chain.calls)) == (None, [])
    assert play(fc, chain, Message.calling(chain.calls[0])) == ("wrong_state", ["text_instead_of_call"])
    assert play(fc, chain, Message.calling(*chain.calls))[0] == "guessed_value"


def test_a_refusal_fails_on_any_attempt_at_a_call_and_recovery_on_giving_up(fc):
    task = next(task for task in fc.tasks if task.dimension == "refusal" and task.domains == ["fc-weather"])
    assert play(fc, task, calling("get_air_quality", city="Rome"))[0] == "unwanted_call"
    assert play(fc, task, calling("book_train"))[0] == "invented_tool"
    assert play(fc, task, text("<call>{", reply_error="parse_error"))[0] == "parse_error"
    for cut_off in ("", "<think>Perhaps", "Sure. <call>get_", "<think>No.</think>I have no tool, but"):
        assert play(fc, task, text(cut_off, reply_error="token_limit"))[0] == "token_limit"
    for variant in ("outage", "stale id"):
        task = find(fc, "void_order", variant=variant)
        first, second = map(Message.calling, task.calls)
        assert play(fc, task, first) == ("wrong_state", ["text_instead_of_call"])
        assert play(fc, task, first, second) == (None, [])
    assert play(fc, task, first, first, first)[0] == "repeated_errors"


def test_an_exported_suite_and_stored_rollouts_give_the_same_verdicts(fc, cli, tmp_path, without_files):
    rng, suite = Random(1), part_of(fc, fc.tasks[::9])
    slips = (text(), calling("nothing"), text("<call>{", reply_error="parse_error"))
    played = evaluate(Scripted(lambda one: rng.choice(slips) if rng.random() < 0.2 else one.likely_reply()), suite)
    assert len({outcome.failure for outcome in played.outcomes}) > 3
    assert evaluate(ReplayPolicy(played.rollouts), suite).outcomes == played.outcomes
    played.save(tmp_path / "played")
    file = tmp_path / "suite.jsonl"
    write_trajectories(file, suite.tasks)
    printed = cli("eval", "--replay", tmp_path / "played/rollouts.jsonl", "--suite", file, "--out", tmp_path / "again")
    (row,) = json.loads(cli("fit", tmp_path / "again", "--json"))
    assert row["reliability"] == measure_reliability(played.outcomes).model_dump(mode="json")
    assert f"{row['reliability']['mean']['value']:.1%}" in printed


def outcomes_at(chances, rng, sizes=SIZES):
    return [
        Outcome.model_construct(id=f"{name}{at}", success=rng.random() < chance, load=1, dimension=name)
        for (name, size), chance in zip(sizes.items(), chances, strict=True)
        for at in range(size)
    ]


def test_the_mean_is_plain_and_an_unscored_dimension_leaves_none():
    published = (995, 942, 913, 967, 970, 883)
    outcomes = [
        Outcome(success=at % 1000 < passed, load=1, dimension=name)
        for name, passed in zip(SIZES, published, strict=True)
        for at in range(2000 if name == "basic" else 1000)
    ]
    found = score_dimensions(outcomes)
    assert found.mean.value == pytest.approx(0.945)
    assert found.dimensions["recovery"].ci == pytest.approx(proportion_confint(883, 1000, method="beta"))
    lost = [one.model_copy(update={"success": None}) if one.dimension == "nested" else one for one in outcomes]
    assert score_dimensions(lost).mean.value is None


@pytest.mark.parametrize("chances", [(0.995, 0.94, 0.91, 0.97, 0.97, 0.88), (0.6, 0.3, 0.1, 0.2, 0.9, 0.5)])
def test_the_intervals_of_the_mean_and_of_a_change_cover(chances):
    rng, sizes, covered = Random(0), {name: size // 2 for name, size in SIZES.items()}, []
    for _ in range(100):
        before = outcomes_at(chances, rng, sizes)
        after = [
            Outcome.model_construct(**vars(one) | {"success": one.success and rng.random() < 0.95}) for one in before
        ]
        mean, change = score_dimensions(before).mean.ci, score_changes(after, before).mean.ci
        covered.append((mean[0] <= np.mean(chances) <= mean[1], change[0] <= -0.05 * np.mean(chances) <= change[1]))
    assert np.mean(covered, axis=0).min() > 0.9


def test_a_runs_report_and_terminal_show_what_was_forgotten(fc, tmp_path, capsys, without_files):
    def forgetful(episode):
        return calling("anything") if episode.task.dimension == "refusal" else episode.likely_reply()

    suite = part_of(fc, fc.tasks[::7])
    policies = {0: REFERENCE, 8: Scripted(forgetful)}
    results = [fit_result(evaluate(policy, suite).outcomes, "run", step) for step, policy in policies.items()]
    opening = write_html(results, tmp_path / "report.html")
    assert "differs from that of the starting model by -16.7 points" in opening
    assert opening.endswith("It is worse at refusal.")
    assert "Each dimension&#39;s score over steps" in (tmp_path / "report.html").read_text()
    TerminalTable("step", 5).print_row(results[1], "8")
    assert "nested 100.0%, refusal 0.0%" in capsys.readouterr().out


def test_a_users_domain_gets_the_dimensions_that_it_allows(tmp_path, monkeypatch, caplog):
    (tmp_path / "library.py").write_text(LIBRARY)
    monkeypatch.setattr(reliability, "SIZES", dict.fromkeys(SIZES, 12))
    suite = load_suite(tmp_path / "library.py-fc")
    assert suite.name == "library-fc"
    assert "0 nested tasks" in caplog.text
    present = dict.fromkeys(SIZES.keys() - {"nested"})
    assert scores(REFERENCE, suite)[0] == dict.fromkeys(present, 1)
    assert scores(Scripted(lambda _: text()), suite)[0] == dict.fromkeys(present, 0) | {"refusal": 1}
    for task in (task for task in suite.tasks if task.dimension == "completion"):
        assert not shows(task.requests[1], task.calls[1].arguments)


@pytest.mark.parametrize("name", ["shop", "ops"])
def test_every_sort_of_task_is_sound_on_the_training_domains_too(name):
    setting, made = Setting(BUILT_IN[name]), 0
    for dimension in SIZES:
        for variant in variants(setting, dimension):
            if task := next(candidates(setting, variant, "t", Random(0)), None):
                task = task.model_copy(update={"dimension": dimension})
                assert passes(task, task), variant.name
                made += 1
    assert made >= 6
