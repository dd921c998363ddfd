import json
import math

import pytest
from builders import REAL_DATA, needs_real_data, read_rows, tool, user, write_rows
from small_runs import small_rows

from toolload.training.runs.data import gather
from toolload.training.runs.recipe import load_recipe
from toolload.training.runs.shared import Shared

REAL_FILES = sorted(path for path in (REAL_DATA / "trajectories").glob("*.json*") if path.stem != "expected")


pytestmark = pytest.mark.usefixtures("no_reports")


@pytest.fixture
def log(tmp_path):
    rows = [row | {"reward": number % 2} for number, row in enumerate(small_rows("log", 4))]
    return write_rows(tmp_path / "log.jsonl", [*rows, {"messages": 3}, {"messages": [user("hi")]}]), write_rows(
        tmp_path / "tools", [tool("f")]
    )


@pytest.mark.parametrize(("options", "trained"), [((), [1, 3]), (("--train-on-failed",), [0, 1, 2, 3])])
def test_a_run_takes_the_reading_options(cli, tmp_path, log, options, trained):
    out, settings = tmp_path / "run", ("suites=[]", "steps=2", "batch_size=2", "checkpoints=1")
    cli("run", "smoke", *settings, "--data", log[0], "--tools", log[1], "--skip-invalid", "--out", out, *options)
    assert {id for step in read_rows(out / "steps.jsonl") for id in step["ids"]} == {f"log-{n}" for n in trained}
    assert all(row["tools"] == [tool("f")] for row in read_rows(out / "data.jsonl"))
    assert [row["place"][-6:] for row in read_rows(out / "rejects.jsonl")] == ["line 5"]
    assert {row["id"] for row in read_rows(out / "skipped.jsonl")} == {f"log-{n}" for n in {0, 2, 5} - {*trained}}


def test_shared_data_keeps_its_rejects_and_follows_the_tools(tmp_path, log):
    recipe = load_recipe("smoke", data=str(log[0]), tools=str(log[1]), skip_invalid=True, suites=[])
    made, kept = (gather(recipe, Shared(tmp_path / "shared")) for _ in range(2))
    assert (made, len(kept.rejects)) == (kept, 1)
    log[1].write_text(json.dumps([tool("g")]))
    assert gather(recipe, Shared(tmp_path / "shared")).trajectories[0].tools == [tool("g")]


@needs_real_data
@pytest.mark.parametrize("path", REAL_FILES, ids=lambda path: path.name)
def test_each_real_file_trains_a_step(cli, tmp_path, path):
    cli("run", "smoke", "suites=[]", "steps=1", "batch_size=1", "checkpoints=1", "--data", path, "--out", tmp_path)
    (step,) = read_rows(tmp_path / "steps.jsonl")
    assert 0 < step["loss"] < math.inf
