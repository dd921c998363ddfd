"""The manual's domain file, as it stands and with the mistakes that its readers will make."""

from collections.abc import Sequence

import pytest
from manual import LIBRARY

from toolload.curriculum.domains.domain import Request
from toolload.curriculum.domains.registry import loaded
from toolload.curriculum.domains.toolkit import Toolkit
from toolload.curriculum.errors import UserError
from toolload.curriculum.synthesis.synth import synthesize
from toolload.eval.profiles.outcomes import read_outcomes
from toolload.eval.profiles.profile import fit_profile
from toolload.eval.rollouts.evaluation import evaluate
from toolload.eval.rollouts.replay import ReplayPolicy
from toolload.eval.suites.catalogue import load_suite
from toolload.eval.suites.leakage import LeakIndex


def saved(tmp_path, old="", new=""):
    assert old in LIBRARY
    (tmp_path / "library.py").write_text(LIBRARY.replace(old, new))
    return tmp_path / "library.py"


def test_a_domains_file_gives_data_a_held_out_suite_and_a_profile(tmp_path):
    path = saved(tmp_path)
    rows, suite = list(synthesize(100, domains=[path])), load_suite(path)
    assert (suite.name, len(suite.tasks), {task.wording for task in suite.tasks}) == ("library", 300, {"unseen"})
    assert not any(map(LeakIndex([suite]).reason, rows))
    # A model that gives up after the third turn.
    tiring = [task.model_copy(update={"messages": sum(task.turns[:3], [])}) for task in suite.tasks]  # noqa: RUF017
    assert fit_profile(evaluate(ReplayPolicy(tiring), suite).outcomes).k_ci[0] > 0


def test_a_request_with_one_phrase_is_reported_as_familiar_wording(tmp_path):
    path = saved(tmp_path, "tell me when {loan_id} is due | find the due date of {loan_id} | ", "")
    for task in load_suite(path).tasks:
        assert (task.wording == "familiar") == any(call.name == "get_due_date" for call in task.calls)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("toolkit = Toolkit()", "toolkit = Toolbox()", r"library.py, line \d+: NameError"),
        ("def new_state(rng):", "def new_state(rng)", "SyntaxError"),
        ("LIBRARY = Domain(", "dict(", "expected one Domain"),
        ('name="library"', 'name="shop"', "a built-in domain"),
        ('name="library"', 'name="../up"', "letters, digits"),
        ('Lookup("find_member"', 'Lookup("find_membr"', "unknown tool 'find_membr'. Did you mean 'find_member'"),
        ('gives="member_id"', 'gives="membr_id"', "unknown kind 'membr_id'"),
        ('"days": Kind(between(2, 9)),', "", "renew_loan: the argument 'days' needs a Kind"),
        ("add {days} days to {loan_id}", "extend {loan_id}", r"'extend \{loan_id\}' must hold \{days\}, \{loan_id\}"),
        ("add {days} days to {loan_id}", "add {days days", "renew_loan: .*phrase"),
        ('phrases="{name}"', 'phrases=["{name}"]', "one string"),
        ('reply="In {due_in} days."', 'reply="In {due} days."', r"get_due_date: its reply.*\"due_in.*KeyError: 'due'"),
        ("        Question(", "        Request(", "get_due_date: it never worked .* is a Question"),
        ('loan["due_in"] += days', 'loan["due"] += days', "renew_loan: it never worked .*KeyError"),
        ('"loans": list(own)', '"loans": tuple(own)', "lists for tuples"),
        ("rng.randint(10, 99)", "__import__('random').randint(10, 99)", "only from the Random"),
        (
            "add {days} days to {loan_id}",
            "add {days} days to {loan_id} {why}",
            r"\{why\} in .* no argument with a Kind",
        ),
        ("days | add", "days|add", "a space on each side"),
        ('return {"fine": 0}', 'return {"fine": 0, "id": str(__import__("uuid").uuid4())}', "waive_fine gives another"),
        ('loan["due_in"] += days', 'loan["at"] = __import__("time").time_ns()', "another state each time"),
        (
            "days: int",
            "days: __import__('typing').Literal[2, 3]",
            "the Kind days: it gives a value that the tool refuses",
        ),
        ("days: int", "days: __import__('datetime').date", "days must have a JSON type"),
        ("get_due_date(state, ", "get_due_date(", "first parameter of get_due_date must be the state"),
        ("Kind(between(2, 9))", "Kind([2, 9])", "use one_of"),
        ("between(2, 9)", "between(2.0, 9.0)", "whole numbers"),
        ('reply="In {due_in} days."', 'reply="Soon.", gives={"days": "due"}', "`gives` names 'due'"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, old, new, message):
    with pytest.raises(UserError, match=message):
        synthesize(1, domains=[saved(tmp_path, old, new)])


def test_one_name_may_stand_for_a_list_of_it(tmp_path):
    listed = list(synthesize(10, domains=[saved(tmp_path)]))
    assert list(synthesize(10, domains=[saved(tmp_path, 'before=["renew_loan"]', 'before="renew_loan"')])) == listed
    assert Request("f", "do it", "Done.", gives="visit_id").gives == {"visit_id": "visit_id"}


def test_a_tool_that_the_data_never_calls_is_named(tmp_path, warnings):
    list(synthesize(40, domains=[saved(tmp_path)]))
    assert warnings == []
    list(synthesize(40, domains=[saved(tmp_path, 'before=["renew_loan"]', "before=[]")]))
    assert [text.partition(".")[0] for text in warnings] == ["Nothing calls waive_fine"]


def test_a_docstrings_arguments_are_described_as_transformers_describes_them():
    from transformers.utils import get_json_schema

    def book(state: dict, day: str, urgent: bool):
        """Book a visit.

        Args:
            state: The clinic.
            day: A weekday,
                in lower case.
            urgent: True for an emergency.

        Returns:
            Its id.
        """

    (toolkit := Toolkit()).tool(book)
    ours, theirs = toolkit.schemas["book"]["function"], get_json_schema(book)["function"]
    del theirs["parameters"]["properties"]["state"]
    assert ours["description"] == theirs["description"]
    assert ours["parameters"]["properties"] == theirs["parameters"]["properties"]


def test_a_file_of_a_domains_tasks_is_judged_by_its_simulator(tmp_path, cli):
    path, tasks = saved(tmp_path, 'name="library"', 'name="lending"'), tmp_path / "tasks.jsonl"
    cli("synth", "--domain", path, "--n", 3, "--out", tasks)
    del loaded["lending"]
    arguments = "eval", "--replay", tasks, "--suite", tasks, "--out", tmp_path / "out"
    assert "--domain" in cli(*arguments, fails=True)
    cli(*arguments, "--domain", path)
    assert {(one.judge, one.success) for one in read_outcomes(tmp_path / "out")} == {("simulator", True)}


def test_a_docstring_loses_no_text_that_follows_its_arguments():
    def renew(state, ids: Sequence[str]):
        """Renew loans.

        Args:
            ids (list): Which.

        They must have no fine.
        """

    (toolkit := Toolkit()).tool(renew)
    function = toolkit.schemas["renew"]["function"]
    assert function["description"] == "Renew loans.\n\nThey must have no fine."
    assert function["parameters"]["properties"]["ids"]["description"] == "Which."
