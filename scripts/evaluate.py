from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..eval.layout import REPORT_FILE
from ..eval.models.precision import Precision, Quantization, Weights
from . import endpoint_options as served
from . import remedy_options as remedy
from .options import SkipInvalid, Tools, check_reading_options
from .parsing import refuse_options


def command(
    out: Annotated[Path, Option(help="The folder for outcomes, rollouts and the report.")],
    model: Annotated[str | None, Argument(help="A Hub id, a folder, an adapter or a served model.")] = None,
    suite: Annotated[str, Option(help="A suite's name, a domain's .py file or trajectories.")] = "toolload-mini",
    limit: Annotated[int | None, Option(min=1, help="Play only so many of its tasks, spread over load.")] = None,
    domain: Annotated[list[str] | None, Option(help="A domain's .py file that the suite's records need.")] = None,
    checkpoints: Annotated[bool, Option("--checkpoints", help="MODEL is a trainer's folder: play each step.")] = False,
    base: Annotated[str | None, Option(help="What it was trained from. [default: as an adapter says]")] = None,
    replay: Annotated[Path | None, Option(help="Judge these recorded trajectories instead, matched by id.")] = None,
    max_new_tokens: Annotated[int | None, Option(min=1, help="The longest reply. [default: 1024]")] = None,
    likelihood: Annotated[
        bool | None, Option(help="Also measure the reference calls' likelihood. [default: on]")
    ] = None,
    precision: Annotated[Precision, Option(help="Of a local model. `auto` is bfloat16 on a GPU that has it.")] = "auto",
    quantization: Annotated[Quantization | None, Option(help="Round a local model's weights, as QLoRA does.")] = None,
    base_url: Annotated[str | None, Option(help="The OpenAI-compatible server of MODEL, up to /v1.")] = None,
    rounds: Annotated[int, Option(min=1, help="Play the suite this often against the server.")] = 1,
    parse_with: Annotated[str | None, Option(help="A model whose parser reads calls that come as text.")] = None,
    api_key_env: served.ApiKeyEnv = None,
    concurrency: served.Concurrency = None,
    timeout: served.Timeout = None,
    http_retries: served.HttpRetries = None,
    temperature: served.Temperature = None,
    extra_body: served.ExtraBody = None,
    repair: remedy.Repair = False,
    retries: remedy.Retries = 0,
    parallel_prompt: remedy.ParallelPrompt = False,
    tool_choice: remedy.ToolChoice = None,
    schema_examples: remedy.SchemaExamples = False,
    input_price: remedy.InputPrice = None,
    output_price: remedy.OutputPrice = None,
    cached_price: remedy.CachedPrice = None,
    tools: Tools = None,
    skip_invalid: SkipInvalid = False,
) -> None:
    """Play a suite with a local or a served model, or judge recorded trajectories."""
    from ..curriculum.errors import UserError
    from ..curriculum.progress import log
    from ..curriculum.storage import write_jsonl
    from ..curriculum.synthesis.synth import ready_domains
    from ..curriculum.trajectories.intake import REJECTS_FILE, Reading
    from ..eval.output_directory import open_output_directory
    from ..eval.processes import is_main
    from ..eval.reports.table import print_results
    from ..eval.rollouts.evaluation import MAX_NEW_TOKENS, check_remedies
    from ..eval.rollouts.remedies import Remedies
    from ..eval.rollouts.rounds import summarise_rounds
    from ..eval.series import evaluate_checkpoints
    from ..eval.standalone import Playing, evaluate_endpoint, evaluate_model, evaluate_recording
    from ..eval.suites.catalogue import get_suite_path, load_suite

    rejects: list[dict[str, str]] = []
    reading = Reading(tools, rejects.append if skip_invalid else None)
    endpoint = served.endpoint_of(
        model, base_url, api_key_env, concurrency, timeout, http_retries, temperature, extra_body
    )
    served.check_output_limit(endpoint, max_new_tokens)
    if not endpoint and (rounds > 1 or parse_with):
        raise UserError("--rounds and --parse-with are for a served model, and need --base-url")
    weights = Weights(precision, quantization)
    if (weights != Weights() or checkpoints or base) and (endpoint or replay):
        raise UserError("--precision, --quantization, --checkpoints and --base are for a local model")
    remedies = Remedies(repair, retries, parallel_prompt, tool_choice, schema_examples)
    prices = remedy.prices_of(input_price, output_price, cached_price, is_served=endpoint is not None)
    if (model is None) == (replay is None):
        raise UserError("give either a MODEL or --replay FILE")
    check_remedies(remedies, sends_tool_choice=endpoint is not None, is_recording=replay is not None)
    if endpoint or replay:
        refuse_options("without a local model", likelihood=likelihood, no_likelihood=likelihood is False)
    if replay:
        refuse_options("on a recording", max_new_tokens=max_new_tokens)
    check_reading_options(suite, tools=tools, skip_invalid=skip_invalid, domain=domain)
    playing = Playing(max_new_tokens or MAX_NEW_TOKENS, likelihood is not False, weights, base)
    local_model = None if endpoint or checkpoints else model
    with open_output_directory(out, [local_model, replay, get_suite_path(suite), tools, *(domain or ())]):
        domain_names = {one.name for one in ready_domains(domain)} if domain else set()
        tasks = load_suite(suite, reading)
        if unused_names := domain_names - {name for task in tasks.tasks for name in task.domains or ()}:
            raise UserError(f"--domain has no effect: no task of {tasks.name} uses the domain {min(unused_names)}")
        tasks = tasks.sample(limit)
        if replay:
            results = [evaluate_recording(replay, tasks, out)]
        elif endpoint:
            token_limit = playing.max_new_tokens
            results = evaluate_endpoint(endpoint, tasks, out, token_limit, rounds, parse_with, remedies, prices)
        elif checkpoints:
            results = evaluate_checkpoints(str(model), tasks, out, playing, remedies)
        else:
            results = [evaluate_model(str(model), tasks, out, playing, remedies)]
        if skip_invalid and is_main():
            write_jsonl(out / REJECTS_FILE, rejects)
    print_results(results)
    if rounds > 1:
        print(summarise_rounds([result.outcomes for result in results]))
    log.info("See %s", out / REPORT_FILE)
