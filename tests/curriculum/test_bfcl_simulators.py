import decimal
import shutil

import mpmath
import pytest

from toolload.curriculum.domains.bfcl import wheel
from toolload.curriculum.domains.bfcl.simulator import BfclSimulator
from toolload.curriculum.errors import UserError


def test_one_tasks_mentions_do_not_reach_the_next():
    def post():
        twitter = BfclSimulator("TwitterAPI", {"authenticated": True})
        return twitter, twitter.call("post_tweet", {"content": "hi"})

    twitter, first = post()
    assert "successfully" in twitter.call("mention", {"tweet_id": 0, "mentioned_usernames": ["@a"]})
    assert post()[1] == first


def test_precision_does_not_outlive_a_call():
    before = mpmath.mp.dps, decimal.getcontext().prec
    maths = BfclSimulator("MathAPI", {})
    assert maths.call("square_root", {"number": 2, "precision": 3}) == "{'result': Decimal('1.41')}"
    assert "mpf('2.09" in maths.call("logarithm", {"value": 10, "base": 3, "precision": 4})
    assert (mpmath.mp.dps, decimal.getcontext().prec) == before


def test_an_error_text_does_not_follow_the_hash_seed():
    tickets = BfclSimulator("TicketAPI", {"ticket_queue": [{"id": 1}]})
    assert "a, b, c, d, e, f" in tickets.call("edit_ticket", {"ticket_id": 1, "updates": dict.fromkeys("fbdace", 1)})


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("power", {"base": 10, "exponent": 10**9}),
        ("power", {"base": -2, "exponent": 10**12}),
        ("logarithm", {"value": 10, "base": 3, "precision": 10**6}),
        ("logarithm", {"value": 10, "base": 3, "precision": "9999999"}),
        ("round_number", {"number": 5, "decimal_places": -(10**9)}),
        ("square_root", {"number": 2, "precision": 10**12}),
    ],
)
def test_calls_that_would_hang_give_an_error(tool, arguments):
    assert "10000 digits" in BfclSimulator("MathAPI", {}).call(tool, arguments)


def test_a_folder_that_contains_itself_gives_an_error():
    state = {"root": {"home": {"contents": {"a": {"type": "directory", "contents": {}}}}}}
    files = BfclSimulator("GorillaFileSystem", state)
    assert files.call("find", {}) == '{"matches": ["./a"]}'
    files.call("cp", {"source": "a", "destination": "a"})
    assert all("contains itself" in files.call(tool, {}) for tool in ("find", "du"))


def test_a_wheel_with_another_hash_is_refused(tmp_path, monkeypatch):
    copy = tmp_path / "copy.whl"
    shutil.copy(wheel.wheel_path(), copy)
    monkeypatch.setenv(wheel.SETTING, str(copy))
    assert wheel._archive.__wrapped__().namelist()
    copy.write_bytes(copy.read_bytes() + b" ")
    with pytest.raises(UserError, match="SHA-256"):
        wheel._archive.__wrapped__()
