"""The model card: what was exported, how it was trained, and its profile."""

import re
from collections.abc import Sequence

import yaml

from ...curriculum.domains.registry import is_domain_file
from ...curriculum.storage import Json
from ...eval.models.hub import split_revision
from ...eval.reports.blocks import Table
from ...eval.reports.exports import as_markdown
from ...eval.reports.phrases import HEADER, cells, notes
from ...eval.reports.results import Result
from .paths import is_hub_id
from .selection import Selection


def model_card(record: Json, results: list[Result], selection: Selection | None, serving_commands: str) -> str:
    """`record` is the content of export.json, and `results` are those of this step and of step 0."""
    is_adapter, recipe = record["weights"] == "adapter", record["recipe"]
    front = {"library_name": "peft" if is_adapter else "transformers", "pipeline_tag": "text-generation"}
    if is_hub_id(record["base_model"]):  # the Hub refuses a card that names a folder here
        front["base_model"], _ = split_revision(record["base_model"])
    facts = [("base model", record["base_model"]), ("weights", "LoRA adapter" if is_adapter else "merged LoRA adapter")]
    facts += [(name, str(record[name])) for name in ("dtype", "step") if record[name]]
    if record["planned_steps"]:
        facts.append(("planned steps", str(record["planned_steps"])))
    logit_error = record["logit_error"]
    facts.append(
        ("logit error", "not measured" if logit_error is None else f"{logit_error:.2%} of the adapter's change")
    )
    parts = [
        f"---\n{yaml.safe_dump(front | {'tags': ['toolload', 'tool-use', 'function-calling', 'lora']})}---",
        "# A tool-calling model exported by toolload",
        *_describe_unfinished_run(record),
        _table(("", ""), facts),
        "## Profile",
        *_profile(record, results),
    ]
    if selection:
        rows = [
            (str(step), record["validation"]["suite"], f"{share:.1%}") for step, share in selection.accuracy.items()
        ]
        parts += [
            "## Choice of checkpoint",
            f"The most accurate on {selection.n} validation tasks. No test suite had a part in the choice.",
            _table(("step", "validation", "accuracy"), rows),
        ]
    parts += [
        "## Use",
        "Prompt it with this folder's `chat_template.jinja`, and read its calls with the `response_template` in "
        "`tokenizer_config.json`. The base model's own may differ. Decode greedily to match the figures.",
    ]
    if record["dtype"] == "float32":
        parts.append(
            "Serve it in float32: a cast to 16 bits, which vLLM makes by default, can round away much of the training."
        )
    parts.append(_format_code_block("sh", serving_commands))
    if recipe:
        if recipe.get("data"):  # the defaults of synthesis would read as what it was trained on
            recipe = {key: value for key, value in recipe.items() if not key.startswith("synth_")}
            recipe["domains"] = list(filter(is_domain_file, recipe.get("domains", [])))
        parts += ["## Recipe", _format_code_block("yaml", yaml.safe_dump(recipe, sort_keys=False, allow_unicode=True))]
    return "\n\n".join(parts) + "\n"


def _describe_unfinished_run(record: Json) -> list[str]:
    if record["run_finished"] is not False:
        return []
    return [f"**The run was unfinished** when step {record['step']} of {record['planned_steps']} was exported."]


def _format_code_block(language: str, code: str) -> str:
    fence = "`" * max(3, *(len(backticks) + 1 for backticks in re.findall("`*", code)))
    return f"{fence}{language}\n{code.rstrip()}\n{fence}"


def _profile(record: Json, results: list[Result]) -> list[str]:
    own = [result for result in results if result.step == record["step"]]
    if not own:
        return ["No evaluation of this checkpoint was found, so it has no (k, b) here. `toolload eval` measures them."]
    rows = [(str(one.suite), str(one.step), *cells(one.profile)) for one in results]
    cautions = {at: "; ".join(said) for at, one in enumerate(results) if (said := notes(one.profile))}
    versions = [(str(one.suite), str(one.tasks_key[1]), str(one.profile.load_version)) for one in own]
    caveat = "The figures were measured during the run, with the adapter beside its base model"
    if (record["recipe"] or {}).get("quantization"):
        caveat += " quantised"
        if record["weights"] == "merged":
            caveat += ". These weights are merged into the unquantised base, so evaluate them before quoting a figure"
    return [
        "Accuracy is fitted as `exp(-(k * load + b))`. k is the sensitivity to a task's cognitive load and b the "
        f"difficulty at no load; smaller is better for both. Step 0 is where training began. {caveat}.",
        _table(("suite", "step", *HEADER), rows, cautions),
        _table(("suite", "hash", "load version"), versions),
    ]


def _table(header: tuple[str, ...], rows: Sequence[Sequence[str]], cautions: dict[int, str] | None = None) -> str:
    return as_markdown(Table("", header, rows, cautions or {})).rstrip()
