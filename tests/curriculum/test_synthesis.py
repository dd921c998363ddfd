import json
import re
from collections import Counter
from statistics import mean

import pytest

from toolload.curriculum.domains.environment import Environment
from toolload.curriculum.domains.registry import BUILT_IN
from toolload.curriculum.errors import UserError
from toolload.curriculum.load.meter import LoadMeter
from toolload.curriculum.load.scoring import score
from toolload.curriculum.synthesis.dials import Dials
from toolload.curriculum.synthesis.search import replays
from toolload.curriculum.synthesis.synth import synthesize
from toolload.curriculum.synthesis.targets import tolerance
from toolload.curriculum.synthesis.validation import check_domain
from toolload.curriculum.synthesis.wording import options
from toolload.curriculum.trajectories.record import Function
from toolload.curriculum.trajectories.results import is_error


@pytest.fixture(scope="module")
def examples():
    return list(synthesize(1000, seed=3))


def unlabelled(row):
    return row.model_copy(update={"dependencies": None})


@pytest.mark.parametrize("domain", BUILT_IN.values(), ids=BUILT_IN)
def test_every_request_and_lookup_works_and_has_wording_for_each_split(domain):
    check_domain(domain)
    for phrases in (phrases for request in domain.requests for phrases in (request.phrases, request.hints) if phrases):
        test, dev, train = (set(options(phrases, split)) for split in ("test", "dev", "train"))
        assert len(test | dev | train) == len(test) + len(dev) + len(train), phrases


def test_all_domains_come_alone_and_in_pairs_on_a_small_set_of_menus(examples):
    assert {row.domains[0] for row in examples if len(row.domains) == 1} == set(BUILT_IN)
    assert {domain for row in examples if len(row.domains) == 2 for domain in row.domains} == set(BUILT_IN)
    assert len({row.menu for row in examples}) <= 44
    assert len({call.name for row in examples for call in row.calls}) >= 140
    for row in examples:
        names = [tool["function"]["name"] for tool in row.tools]
        assert len(set(names)) == len(names)


def test_schemas_come_from_the_functions():
    address = {
        "type": "object",
        "properties": {"street": {"type": "string"}, "city": {"type": "string"}},
        "required": ["street", "city"],
    }
    assert BUILT_IN["shop"].toolkit.schemas["checkout"]["function"] == {
        "name": "checkout",
        "description": "Buy a cart and ship it to an address.",
        "parameters": {
            "type": "object",
            "properties": {"cart_id": {"type": "string"}, "address": address},
            "required": ["cart_id", "address"],
        },
    }


def test_examples_replay_keep_their_load_and_fail_only_to_recover(examples):
    for row in examples:
        assert replays(row)
        assert score(row).load == row.load
        assert any(is_error(m.content) for m in row.messages if m.role == "tool") == ("recovery" in row.tags)
        assert not re.search(r"[{}]|\.\.$| \| ", " ".join(row.requests))


def test_every_argument_can_be_worked_out_from_what_the_model_has_seen(examples):
    ungrounded = {
        (node.call.name, origin.argument, origin.value if node.call.name == "cd" else None)
        for row in examples
        for node in LoadMeter.of(unlabelled(row), simulate=False).calls
        for origin in node.origins
        if origin.source == "ungrounded"
    }
    # The parent folder, "halfway", "the last line", and the room that is left in the tank.
    derived = {("cd", "folder", ".."), ("pressBrakePedal", "pedalPosition", None), ("tail", "lines", None)}
    assert ungrounded <= derived | {("fillFuelTank", "fuelAmount", None)}


def test_a_tampered_result_does_not_replay(examples):
    tampered = examples[0].model_copy(deep=True)
    next(message for message in tampered.messages if message.role == "tool").content = "{}"
    assert not replays(tampered)


def test_inferred_graphs_match_the_generators_own(examples):
    """Request edges are left out, since both graphs have them all by construction."""
    true, inferred = set(), set()
    for row in examples:
        true |= {(row.id, label.source, label.target) for label in row.dependencies}
        for node in LoadMeter.of(unlabelled(row)).calls:
            inferred |= {(row.id, source, node.name) for source, edge in node.edges.items() if edge.kind != "request"}
    assert 2 * len(true & inferred) / (len(true) + len(inferred)) >= 0.95


def parts_of(**dials):
    quiet = {"calls": 6, "distance": 0, "interference": 0, "ambiguity": 0, "distractors": 0, "twists": 0}
    meters = [LoadMeter.of(row) for row in synthesize(100, dials=Dials(**quiet | dials))]
    edges = [edge for meter in meters for node in meter.calls for edge in node.edges.values() if edge.kind == "data"]
    return {
        "calls": mean(meter.load.intrinsic for meter in meters),
        "distance": mean(edge.distance for edge in edges),
        "interference": mean(edge.interference for edge in edges),
        "ambiguity": mean(turn.ambiguity for meter in meters for turn in meter.turns),
        "distractors": mean(turn.distraction for meter in meters for turn in meter.turns),
    }


def test_each_dial_raises_its_own_part():
    quiet = parts_of()
    for dial, value in {"calls": 12, "distance": 1, "interference": 1, "ambiguity": 1, "distractors": 12}.items():
        assert parts_of(**{dial: value})[dial] > 1.15 * quiet[dial], dial


def test_the_data_teaches_when_not_to_call(examples):
    tags = Counter(tag for row in examples for tag in row.tags)
    assert min(tags[tag] for tag in ("refusal", "question", "recovery", "parallel", "inserted")) >= 30
    for row in examples:
        silent = [turn for turn in row.turns if not any(message.calls for message in turn)]
        assert bool(silent) == bool({"refusal", "question"} & set(row.tags))
        assert any(len(message.calls) > 1 for message in row.messages) == ("parallel" in row.tags)
        for message, after in zip(row.messages, row.messages[1:], strict=False):
            assert message.weight is None or is_error(after.content)


@pytest.mark.parametrize("load", [12, 60, 300])
def test_a_single_load_is_met(load):
    assert all(abs(row.load.total - load) <= tolerance(load) for row in synthesize(10, loads=load))


def test_a_histogram_is_met():
    totals = [row.load.total for row in synthesize(200, loads="10-30:3,90-140:1", domains=["shop", "TravelAPI"])]
    easy, hard = sum(10 <= total <= 30 for total in totals), sum(90 <= total <= 140 for total in totals)
    assert easy + hard == 200
    assert abs(easy - 150) <= 2


@pytest.mark.parametrize(("load", "dials"), [(5000, Dials()), ((0, 0.5), Dials()), (300, Dials(calls=2))])
def test_an_unreachable_load_states_a_range_that_can_be_reached(load, dials):
    with pytest.raises(UserError, match=r"MessageAPI cannot reach .* its range is \d+ to \d+$") as refusal:
        synthesize(1, loads=load, domains=["MessageAPI"], dials=dials)
    stated = tuple(map(int, re.findall(r"\d+", str(refusal.value))[-2:]))
    assert len(list(synthesize(10, loads=stated, domains=["MessageAPI"], dials=dials))) == 10


@pytest.mark.parametrize("loads", ["", "many", "40-10", "10-40:0", "nan", "10-inf", [], [1, 2, 3, 4]])
def test_loads_that_make_no_sense_are_refused(loads):
    with pytest.raises(UserError, match="a range such as"):
        synthesize(1, loads=loads)


def test_the_seed_decides_everything_and_the_workers_nothing(examples):
    for workers in (1, 3):
        assert list(synthesize(70, seed=3, workers=workers)) == examples[:70]
    assert next(synthesize(1, seed=4)).messages != examples[0].messages


def test_rows_are_distinct_even_where_repeats_are_likely():
    rows = list(synthesize(400, domains=["VehicleControlAPI"], dials=Dials(calls=1, twists=0)))
    assert len({tuple(row.requests) for row in rows}) == 400


def test_inserted_turns_depend_on_the_task_that_they_extend(examples):
    bases = {tuple(row.requests[:1]): row for row in examples[:40]}
    for row in synthesize(30, extend=bases.values()):
        base = bases[tuple(row.requests[:1])]
        assert row.messages[: len(base.messages)] == base.messages
        assert replays(row)
        assert score(row).load == row.load
        assert row.load.total > base.load.total
        old = {f"turn:{n}" for n in range(len(base.turns))} | {f"call:{n}" for n in range(len(base.calls))}
        assert any(label.source in old and label.target not in old for label in row.dependencies)


def test_a_suites_task_is_never_extended(mini, bfcl):
    for task in (mini.tasks[0], bfcl.tasks[0]):
        with pytest.raises(UserError, match="must not derive"):
            synthesize(1, extend=[task])


def test_a_copied_environment_is_independent(examples):
    for row in examples[:100]:
        environment, recorded = Environment(row), [m.content for m in row.messages if m.role == "tool"]
        for number, call in enumerate(row.calls):
            twin = environment.copy()
            assert [twin.call(later) for later in row.calls[number:]] == recorded[number:]
            assert environment.call(call) == recorded[number]
        assert environment.same_state(twin)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("cancel_order", {}),
        ("cancel_order", {"order_id": 5}),
        ("cancel_order", {"order_id": "R0"}),
        ("cancel_order", {"order_id": "R0", "state": {}}),
        ("redirect_order", {"order_id": "R0", "address": '{"street": "a", "city": "b"}'}),
        ("search_products", {"item": "lamp"}),  # in the domain, but not on this menu
        ("__class__", {}),
    ],
)
def test_a_bad_call_is_an_error_result_and_changes_nothing(mini, name, arguments):
    task = next(task for task in mini.tasks if "cancel_order" in str(task.tools))
    environment = Environment(task)
    assert list(json.loads(environment.call(Function(name=name, arguments=arguments)))) == ["error"]
    assert environment.same_state(Environment(task))
