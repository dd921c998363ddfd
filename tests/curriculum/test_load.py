import networkx as nx
import pytest
from builders import call, reply, result, tool, trajectory, user

from toolload.curriculum.errors import UserError
from toolload.curriculum.load.graph import build_graph
from toolload.curriculum.load.scoring import score
from toolload.curriculum.load.version import OMEGA


def weights(record):
    return {pair: edge["weight"] for pair, edge in build_graph(record).edges.items()}


def sources(record, node="call:0"):
    return [origin.source for origin in build_graph(record).nodes[node]["origins"]]


@pytest.mark.parametrize(
    ("customer", "orders"),
    [
        ({"customer_id": "C17"}, {"order_ids": ["R1", "R2", "R3"]}),
        ({"customerId": "C17"}, {"orders": [{"id": "R1"}, {"id": "R2"}, {"id": "R3"}]}),
        ({"id": "C17"}, [{"id": "R1"}, {"id": "R2"}, {"id": "R3"}]),
        ({"result": "C17"}, {"result": ["R1", "R2", "R3"]}),
        ({"data": {"id": "C17"}}, {"orders": {"R1": {}, "R2": {}, "R3": {}}}),
        ('"C17"', ["R1", "R2", "R3"]),
        ("C17", "R1, R2, R3"),
        ("Found customer C17.", {"message": "She has orders R1, R2 and R3."}),
        ("客户编号是C17。", "订单有R1、R2和R3。"),
    ],
)
def test_the_worked_example_gives_nine(customer, orders):
    record = trajectory(
        user("Cancel Ana's latest order."),
        *(call("find_customer", name="Ana"), result(customer)),
        *(call("list_orders", customer_id="C17"), result(orders)),
        *(call("cancel_order", order_id="R3"), result({"status": "cancelled"})),
        reply("Done."),
    )
    assert weights(record) == {
        ("turn:0", "call:0"): 1,
        ("turn:0", "call:1"): 2,
        ("turn:0", "call:2"): 3,
        ("call:0", "call:1"): 1,
        ("call:1", "call:2"): 2,
    }
    load = score(record).load
    assert load.intrinsic == 9
    assert load.total == pytest.approx(9 + OMEGA * load.extraneous)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("Send $1,250.50 now", 1250.5),
        ("Send 20,000 RMB", "20000"),
        ("It weighs 5kg.", 5.0),
        ("Set it to -3.", -3),
        ("Use pages 10-20", 20),
        ("about .5 litres", 0.5),
        ("Raise 2.5 million", 2500000),
        ("Buy twenty-five shares", 25),
        ("Buy three hundred shares", 300),
        ("within 1e-12", 1e-12),
        ("ZIP 02134, please", "02134"),
        ("Fly on February 28, 2026.", "2026-02-28"),
        ("Fly on the 3rd of Mar 2026", "2026-03-03"),
        ("Fly on March 5th", "2026-03-05"),
        ("Fly on 28/02/2026", "2026-02-28"),
        ("Fly on 2/3/2026", "2026-03-02"),
        ("Fly on 2026-02-28", "February 28, 2026"),
        ("Fly on March 5, 2026 at ten", "2026-03-05T10:00:00Z"),
        ("帮我订2026年3月5日去北京的票", "2026-03-05"),
        ("帮我订2026年3月5日去北京的票", "北京"),
        ("三月十五号出发", "2026-03-15"),
        ("我要买两百五十股", 250),
        ("贷款30万元", 300000),
        ("订单号是ＡＢ１２３吗", "AB123"),
        ("Open 'Final  Report.pdf'.", "final report.pdf"),
        ("Call Ms O’Brien", "O'Brien"),
        ("Due 2026-03-05T09:00:00+01:00", "2026-03-05"),
        ("Due 2026-03-05 09:00", "2026-03-05T09:00:00Z"),
        ("Buy two hundred and fifty", 250),
        ("转两万五", 25000),
        ("转一百零五", 105),
        ("Order W123 is late", "#W123"),
        ("Mail ana.li@example.com.", "ana.li@example.com"),
        ("Fly on the 6th day of October in 2026", "2026-10-06"),
        ("Open the rear left door", "rear_left"),
        ("Tell him 'I am late, sorry'", "I am late. Sorry."),
        ("Convert 49.967412 litres", 49.97),
        ("I want one", 1),
        ("Ship to 12 Elm St, Oslo", {"address": {"lines": ["12 Elm St"]}}),
    ],
)
def test_values_are_traced_into_prose(text, value):
    assert sources(trajectory(user(text), call("f", value=value))) == ["turn:0"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("Give me a banana", "Ana"),
        ("Order R31", "R3"),
        ("Order R31", 31),
        ("Take 2.5 litres", 5),
        ("Take 150", 15),
        ("Fly on 2026-02-28", 28),
        ("Fly on February 28, 2025", "2026-02-28"),
        ("Free at 2026-03-05T09:00:00", "2026-03-05T23:59:00"),
        ("Someone phoned", 1),
        ("Fly on the 6th day of October in 2025", "2026-10-06"),
        ("Convert 49.967412 litres", 49.96),
        ("Convert 1.52 litres", 1.5),
        ("Install v1-2", "v1.2"),
        ("Card 1234567890123456789012345678901", "1234567890123456789012345678902"),
    ],
)
def test_a_value_that_is_not_there_gets_no_source(text, value):
    record = trajectory(user(text), call("f", value=value))
    assert sources(record) == ["ungrounded"]
    assert weights(record) == {("turn:0", "call:0"): 1}


def test_values_from_the_system_text_or_the_schema_are_grounded_but_have_no_edge():
    tools = [tool("f", unit={"enum": ["celsius", "kelvin"]})]
    system = {"role": "system", "content": "The user is U77."}
    record = trajectory(system, user("How warm is it?"), call("f", who="U77", unit="celsius", flag=True), tools=tools)
    assert sources(record) == ["prompt", "prompt"]


def test_the_source_is_the_latest_occurrence_and_the_heaviest_edge_is_kept():
    record = trajectory(
        user("Look at K9."),
        *(call("show", key="K9"), result({"key": "K9", "ports": [8001, 8002, 8003], "host": "alpha"})),
        user("Connect."),
        call("connect", key="K9", host="alpha", port=8002),
    )
    assert sources(record, "call:1") == ["call:0"] * 3
    assert weights(record)["call:0", "call:1"] == 2 * (1 + 0.5 * 2)


def test_other_times_on_the_same_day_interfere():
    slots = {"slots": [f"2026-03-05T{hour}:00:00" for hour in (10, 11, 12)]}
    record = trajectory(user("Book on March 5"), call("find"), result(slots), call("book", at="2026-03-05T11:00:00"))
    assert weights(record)["call:0", "call:1"] == 2


def test_values_that_the_call_itself_uses_do_not_interfere():
    record = trajectory(user("Go"), call("list_items"), result(["A1", "A2", "A3"]), call("drop", items=["A1", "A2"]))
    assert weights(record)["call:0", "call:1"] == 1.5


def interference(record):
    return max(edge["interference"] for edge in [*build_graph(record).pred.values()][-1].values())


@pytest.mark.parametrize(
    ("text", "value", "rivals"),
    [
        ("Cancel R5, not order R12", "R5", 1),
        ("Open notes.txt, not old-notes.md or report1.pdf", "notes.txt", 2),
        ("Open notes.txt, not the others.", "notes.txt", 0),
        ("Pay $40 for 12 gallons over 3 days", 40, 0),
        ("Pay $40, not 35 dollars or $25000", 40, 2),
        ("Pay $40, not 35", 40, 1),
        ("Add 12, not 15 gallons", 12, 1),
        ("Take 3 of the one I like", 3, 0),
        ("Take 3, not two", 3, 1),
        ("Ship 3 to 12 Elm St", {"count": 3, "street": "12 Elm St"}, 0),
        ("Card 2345-6789-1234-5678, code 567", {"card": "2345-6789-1234-5678", "code": 567}, 0),
        ("Convert 49.967412 litres", 49.97, 0),
    ],
)
def test_rivals_in_prose(text, value, rivals):
    assert interference(trajectory(user(text), call("f", value=value))) == rivals


@pytest.mark.parametrize(
    "printed", ["['RMS', 'SBK', 'JFK']", """{'airports': ['RMS', "O'Hare", 'JFK'], 'more': False, 'next': None}"""]
)
def test_a_result_printed_by_python_has_fields_too(printed):
    assert interference(trajectory(user("Go"), call("list_airports"), result(printed), call("fly", to="JFK"))) == 2


@pytest.mark.parametrize(
    ("city", "answer", "rivals"),
    [
        ("Oslo", "sunny", 1),
        ("Oslo", {"error": None}, 1),
        ("Oslo", {"error": "no such city"}, 0),
        ("Oslo", "Error: no such city", 0),
        ("94016", "sunny", 0),
    ],
)
def test_an_earlier_argument_of_the_same_name_is_a_rival_unless_it_was_refused(city, answer, rivals):
    record = trajectory(user("Go"), call("f", city=city), result(answer), user("Now Rome"), call("f", city="Rome"))
    assert interference(record) == rivals


def test_parallel_calls_neither_rival_nor_feed_each_others_arguments():
    both = call("f", city="Oslo", day="2026-03-05")
    both["tool_calls"] += call("f", city="Rome", day="2026-03-05")["tool_calls"]
    record = trajectory(user("Oslo and Rome, tomorrow"), both, result("sunny"), result("wet"))
    assert weights(record) == {("turn:0", "call:0"): 1, ("turn:0", "call:1"): 2}


def test_a_value_worked_out_once_comes_from_the_call_that_passed_it():
    record = trajectory(
        user("Fly to Chicago"),
        *(call("price", to="ORD", seats=2), result({"cost": 400})),
        call("book", to="ORD", bags=2),
    )
    assert sources(record) == ["ungrounded", "ungrounded"]
    assert sources(record, "call:1") == ["call:0", "ungrounded"]


@pytest.mark.parametrize(("text", "linked"), [("It is 750.0 km.", True), ("See T88", True), ("Give me 5 days", False)])
def test_a_composed_text_is_ungrounded_but_depends_on_the_values_it_quotes(text, linked):
    found = result({"distance": 750, "trip_id": "T88", "stops": 5})
    record = trajectory(user("Tell Bob"), call("measure"), found, call("send", text=text))
    assert sources(record, "call:1") == ["ungrounded"]
    assert (("call:0", "call:1") in weights(record)) == linked


def test_the_word_one_in_an_earlier_turn_is_no_source():
    assert sources(trajectory(user("All in one go"), user("Brake"), call("brake", position=1))) == ["ungrounded"]


def test_a_value_from_an_earlier_turn_raises_distance_and_nothing_else():
    def load(first, second):
        return score(trajectory(user(first), user(second), call("cancel_order", order_id="R5"))).load

    stated, recalled = load("Hello", "Cancel R5"), load("I have R5", "Cancel it")
    assert (stated.intrinsic, recalled.intrinsic) == (1, 1 + 2)
    assert stated.extraneous == recalled.extraneous == 0


def test_parallel_calls_count_in_order_but_cannot_feed_each_other():
    both = call("a", x="Oslo")
    both["tool_calls"] += call("b", x="Z99")["tool_calls"]
    record = trajectory(user("Oslo"), both, result({"x": "Z99"}), result("ok"))
    assert weights(record) == {("turn:0", "call:0"): 1, ("turn:0", "call:1"): 2}


def test_labels_are_kept_and_replace_the_traced_source():
    messages = [
        user("Use T1"),
        call("login"),
        result({"token": "T1"}),
        call("noop"),
        result(""),
        call("go", token="T1"),
    ]
    labels = [
        {"source": "turn:0", "target": "call:2", "kind": "data", "argument": "token"},
        {"source": "call:1", "target": "call:2", "kind": "execution"},
    ]
    assert set(build_graph(trajectory(*messages)).pred["call:2"]) == {"turn:0", "call:0"}
    labelled = trajectory(*messages, dependencies=labels)
    assert set(build_graph(labelled).pred["call:2"]) == {"turn:0", "call:1"}
    assert score(labelled).to_json()["dependencies"] == labels


@pytest.mark.parametrize(
    ("label", "cause"),
    [
        ({"source": "call:5", "target": "call:0"}, "no call:5"),
        ({"source": "call:0", "target": "call:0"}, "does not come before"),
        ({"source": "turn:0", "target": "call:0", "argument": "x"}, "no argument"),
    ],
)
def test_impossible_labels_are_refused(label, cause):
    with pytest.raises(UserError, match=cause):
        score(trajectory(user("x"), call("f"), dependencies=[label | {"kind": "data"}]))


def execution_edges(domain, state, *calls):
    tools = [tool(made["tool_calls"][0]["function"]["name"]) for made in calls]
    record = trajectory(user("Go"), *calls, tools=tools, domains=[domain], initial_state={domain: state})
    return {pair for pair, edge in build_graph(record).edges.items() if edge["kind"] == "execution"}


def test_the_simulator_finds_logging_in_before_posting():
    calls = (
        call("authenticate_twitter", username="u", password="p"),
        call("search_tweets", keyword="x"),
        call("post_tweet", content="hi"),
    )
    state = {"username": "u", "password": "p", "authenticated": False}
    assert execution_edges("TwitterAPI", state, *calls) == {("call:0", "call:2")}
    assert execution_edges("TwitterAPI", state | {"authenticated": True}, *calls) == set()


def test_an_order_that_only_shows_in_the_state_is_found_and_independent_writes_have_no_edge():
    state = {"root": {"home": {"type": "directory", "contents": {"docs": {"type": "directory", "contents": {}}}}}}
    calls = call("ls"), call("cd", folder="docs"), call("touch", file_name="a"), call("touch", file_name="b")
    assert execution_edges("GorillaFileSystem", state, *calls) == {("call:1", "call:2"), ("call:1", "call:3")}


def test_any_order_that_the_graph_allows_gives_the_writes_their_results(mini):
    from toolload.curriculum.domains.environment import Environment

    for task in mini.tasks:
        graph = build_graph(task.model_copy(update={"dependencies": None}))
        latest_first = nx.lexicographical_topological_sort(
            graph, key=lambda node, graph=graph: -graph.nodes[node]["position"]
        )
        in_order, reordered = Environment(task), Environment(task)
        for made in task.calls:
            in_order.call(made)
        results = [reordered.call(graph.nodes[node]["call"]) for node in latest_first if node.startswith("call")]
        assert not any("error" in text for text in results)
        assert reordered.same_state(in_order)
