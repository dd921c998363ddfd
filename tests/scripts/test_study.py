"""The published study, rebuilt from the outcomes that are kept with it."""

import json
import shlex

from manual import PAGES, ROOT, blocks

from toolload.eval.profiles.outcomes import read_outcomes
from toolload.eval.suites.catalogue import SUITES
from toolload.training.ablations.study import load_study
from toolload.training.runs.recipe import Recipe

STORED = ROOT / "studies/study-cpu"


def test_the_pages_tables_are_those_that_its_command_gives(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("toolload.eval.reports.exports.encoded", lambda *_: b"")  # drawing is most of the time
    (tmp_path / "studies").symlink_to(ROOT / "studies")
    (command,) = (code for *_, code in blocks("study") if code.startswith("toolload report"))
    cli(*shlex.split(command)[1:])
    for table in ("arms", "verdicts"):
        assert (tmp_path / f"runs/study-files/toolload-mini-xl-{table}.md").read_text() in PAGES["study"]


def test_it_is_of_the_shipped_recipe_and_suite():
    stored, study = json.loads((STORED / "ablation.json").read_text()), load_study("study-cpu", precision="bfloat16")
    assert (Recipe.model_validate(stored["recipe"]), stored["schedules"]) == (study.common, study.schedules)
    assert {task.suite_hash for task in read_outcomes(STORED / "warm-up")} == {SUITES["toolload-mini-xl"].hash}
