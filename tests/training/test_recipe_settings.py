"""Settings are parsed by their field's type, and one with no effect is refused."""

import pytest
from builders import call, reply, tool, user, write_rows

from toolload.curriculum.errors import UserError
from toolload.training.ablations.study import load_study
from toolload.training.runs.data import gather
from toolload.training.runs.folder import write_recipe
from toolload.training.runs.preview import dry_run
from toolload.training.runs.recipe import load_recipe
from toolload.training.runs.shared import Shared


@pytest.fixture(params=["override", "file"])
def load_setting(request, tmp_path):
    def load(key, text):
        if request.param == "override":
            return load_recipe("smoke", [f"{key}={text}"])
        (path := tmp_path / "recipe.yaml").write_text(f"model: tiny-random\n{key}: {text}\n")
        return load_recipe(path)

    return load


@pytest.mark.parametrize(
    ("key", "text", "expected"),
    [
        ("steps", "010", 10),
        ("steps", "null", None),
        ("checkpoints", "[02, 3]", [2, 3]),
        ("baseline", "040", 40),
        ("baseline", "1.10", "1.10"),
        ("synth_loads", "10:3", "10:3"),
        ("synth_loads", "'8-120:2'", "8-120:2"),
        ("synth_loads", "[4, 040]", [4, 40]),
        ("learning_rate", "1e-3", 0.001),
        ("likelihood", "no", False),
        ("data", "2024-05-01", ["2024-05-01"]),
        ("data", "[no, 007]", ["no", "007"]),
    ],
)
def test_value_is_parsed_by_field_type(load_setting, key, text, expected):
    assert getattr(load_setting(key, text), key) == expected


@pytest.mark.parametrize(
    ("key", "text"),
    [("steps", "10:3"), ("steps", "yes"), ("learning_rate", "true"), ("synth_dials", "{distance: on}")],
)
def test_value_of_wrong_type_is_refused(load_setting, key, text):
    with pytest.raises(UserError, match=key):
        load_setting(key, text)


def test_boolean_keyword_is_not_a_number():
    with pytest.raises(UserError, match="learning_rate: expected no boolean"):
        load_recipe("smoke", learning_rate=True)


@pytest.mark.parametrize("name", ["set #2.jsonl", "a: b.jsonl", "*.jsonl", "[ab].jsonl", "a=b.jsonl", "@x.jsonl"])
def test_override_is_literal_text(name):
    assert load_recipe("smoke", [f"data={name}"]).data == [name]


def test_home_is_expanded_in_every_path(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    recipe = load_recipe("smoke", ["data=~/d.jsonl", "tools=~/t.json", "baseline=~/b", "suites=[~/s.jsonl]"])
    expected = [str(tmp_path / name) for name in ("d.jsonl", "t.json", "b", "s.jsonl")]
    assert [*recipe.data, recipe.tools, recipe.baseline, *recipe.suites] == expected


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "synth_n=5", "--data", "d.jsonl"], "synth_n has no effect"),
        (["run", "domains=shop", "data=d.jsonl"], "domains has no effect"),
        (["run", "data_seed=0", "data=d.jsonl"], "data_seed has no effect"),
        (["run", "--tools", "t.json"], "tools has no effect"),
        (["run", "--train-on-failed"], "train_on_failed has no effect"),
        (["run", "logs_share=0.5"], "logs_share has no effect"),
        (["run", "validation_share=0.5"], "validation_share has no effect"),
        (["run", "split_by=user", "data=d.jsonl"], "split_by has no effect"),
        (["run", "checkpoints=[2, 9]"], "checkpoints has no effect"),
        (["run", "suites=[]", "evaluate=final"], "evaluate has no effect"),
        (["run", "steps=1", "steps=2"], "steps is given twice"),
        (["run", "data=a.jsonl", "--data", "b.jsonl"], "data is given twice"),
        (["run", "data="], "data= has no value"),
        (["ablate", "arms=[root]", "schedule=linear"], "schedule has no effect"),
    ],
)
def test_setting_without_effect_is_refused(cli, tmp_path, arguments, cause):
    assert cause in cli(arguments[0], "smoke", *arguments[1:], "--out", tmp_path / "out", fails=True)


def test_unused_key_is_refused_in_user_file_but_not_in_shipped_or_saved_recipe(tmp_path):
    recipe = load_recipe("qwen3-4b", data="my.jsonl")
    write_recipe(tmp_path, recipe)
    assert load_recipe(tmp_path / "recipe.yaml") == recipe
    write_recipe(tmp_path, study := load_study("study-gpu", data="my.jsonl"))
    assert load_study(tmp_path / "recipe.yaml") == study
    (tmp_path / "custom.yaml").write_text("model: tiny-random\ndata: my.jsonl\nsynth_n: 50\n")
    with pytest.raises(UserError, match="synth_n has no effect"):
        load_recipe(tmp_path / "custom.yaml")


@pytest.mark.parametrize(
    ("tools", "suites"), [([], ["toolload-mini"]), ([tool("weather")], [])], ids=["with a suite", "with tools"]
)
def test_data_without_call_is_refused(tmp_path, tools, suites):
    messages = [user("Weather?"), reply("Sunny.")]
    data = write_rows(tmp_path / "chat.jsonl", [{"messages": messages, "tools": tools}])
    with pytest.raises(UserError, match=r"no tool call to train on in the 1 records of .*chat\.jsonl"):
        gather(load_recipe("smoke", data=str(data), suites=suites), Shared())


@pytest.mark.parametrize("answer", [reply("Sunny."), call("weather") | {"weight": 0}], ids=["text", "masked call"])
def test_plain_chat_or_masked_calls_are_accepted_with_a_warning(tmp_path, warnings, answer):
    data = write_rows(tmp_path / "chat.jsonl", [{"messages": [user("Weather?"), answer, user("Bye."), reply("Bye.")]}])
    dry_run(load_recipe("smoke", data=str(data), suites=[]))
    assert "No tool call is trained: the data has none, or masks them all." in warnings
