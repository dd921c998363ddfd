"""Evaluating one model or recording into a folder of its own."""

from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from ..curriculum.chat.format import ChatFormat
from ..curriculum.chat.omissions import count_omissions
from ..curriculum.errors import UserError
from ..curriculum.llm.endpoint import Endpoint
from ..curriculum.progress import log, progress
from ..curriculum.storage import Json, digest, expand_path, write_json
from . import processes
from .layout import SETTINGS_FILE
from .models.precision import AS_SUITS_THE_DEVICE, Weights
from .output_directory import JOURNAL_FILE, check_same_evaluation, open_output_directory
from .processes import on_main
from .profiles.spending import Prices
from .reports.report import finish_report
from .reports.results import Result, read_result
from .rollouts.evaluation import MAX_NEW_TOKENS, Evaluation, Policy, Provenance, check_remedies, get_local_settings
from .rollouts.remedies import NO_REMEDIES, Remedies
from .rollouts.replay import ReplayPolicy
from .rollouts.rounds import ROUNDS_FILE, round_folder, summarise_rounds
from .rollouts.sharded import evaluate
from .rollouts.suite import Suite
from .suites.fingerprints import read_fingerprints
from .suites.leakage import label_trained_tasks


class Playing(NamedTuple):
    """How a local model is played."""

    max_new_tokens: int = MAX_NEW_TOKENS
    likelihood: bool = True
    weights: Weights = AS_SUITS_THE_DEVICE
    base: str | None = None
    """In place of the base model that an adapter names. A model with no tokenizer gets this one's."""

    @property
    def settings(self) -> Json:
        """What can change a verdict."""
        from .models.loading import best_device

        return get_local_settings(
            self.max_new_tokens, best_device(self.weights.precision)[1], self.weights.quantization
        )

    def identify_model(self, model: str | Path) -> str:
        """Return the model's content hash. Refuse an adapter whose base model has changed."""
        from .models.identity import check_base_model, hash_model

        check_base_model(model, self.base)
        return hash_model(model, self.base)

    def policy(self, model: str | Path, suite: Suite | None = None) -> Policy:
        """Load the model, and warn of what its chat template omits from the tasks of `suite`."""
        from .models.identity import check_base_sample
        from .models.loading import load_model
        from .rollouts.local import LocalPolicy

        with progress(f"Loading {model}"):
            loaded = load_model(model, self.weights, self.base)
        if not self.weights.quantization:
            check_base_sample(expand_path(model), loaded.network)
        if loaded.chat.uses_own_template and (Path(model) / "trainer_state.json").exists():
            log.warning("%s was saved with a template that drops tools or calls, so it may never have seen one.", model)
        if suite:
            for omission in count_omissions(suite.tasks, loaded.chat, is_trained=False):
                log.warning("In suite %s, %s.", suite.name, omission.describe())
        return LocalPolicy(loaded, self.max_new_tokens, self.likelihood)


AS_USUAL = Playing()


def find_training_overlap(suite: Suite, model: str | Path, base: str | None = None) -> dict[str, bool]:
    """Return `Provenance.trained_on` for a local model and its base, and warn of the tasks that were trained on."""
    from .models.identity import find_base_model

    directories = [expand_path(name) for name in (model, find_base_model(model, base)) if name]
    trained_on = label_trained_tasks(suite, read_fingerprints(*directories))
    if task_count := sum(trained_on.values()):
        message = "%d of the %d tasks are in the data that %s trained on, or nearly. This score will flatter it."
        log.warning(message, task_count, len(suite.tasks), model)
    return trained_on


def evaluate_model(
    model: str | Path, suite: Suite, out: str | Path, playing: Playing = AS_USUAL, remedies: Remedies = NO_REMEDIES
) -> Result:
    """Under a launcher every process calls it, plays a part of the tasks, and gets the whole result."""
    from .models.identity import find_base_model

    check_remedies(remedies)  # before the model is loaded
    suite.check_tools()
    out, path = expand_path(out), expand_path(model)
    base = find_base_model(model, playing.base)
    if playing.base and not base:
        raise UserError(f"{model} is a whole model, and needs no --base; for a k ratio, give `report` --baseline")

    def get_provenance() -> Provenance:
        return Provenance(playing.identify_model(model), playing.settings, find_training_overlap(suite, model, base))

    with open_output_directory(out, [model, base]):
        provenance = on_main(get_provenance)
        paths = {"model": str(path.resolve() if path.exists() else model), "base": playing.base}
        settings = {"model_hash": provenance.model_hash, **playing.settings, "likelihood": playing.likelihood}
        record = on_main(lambda: check_same_evaluation(out, paths, settings, suite, remedies))
        return _evaluate_into(out, playing.policy(model, suite), record, provenance, suite, remedies)


def evaluate_recording(file: str | Path, suite: Suite, out: str | Path) -> Result:
    out = expand_path(out)
    with open_output_directory(out, [file]):
        policy = ReplayPolicy.from_file(file)
        provenance = Provenance(policy.compute_hash(), {})
        paths, settings = {"replay": str(expand_path(file).resolve())}, {"model_hash": provenance.model_hash}
        record = on_main(lambda: check_same_evaluation(out, paths, settings, suite, NO_REMEDIES))
        return _evaluate_into(out, policy, record, provenance, suite)


def evaluate_endpoint(
    endpoint: Endpoint,
    suite: Suite,
    out: str | Path,
    max_new_tokens: int = MAX_NEW_TOKENS,
    rounds: int = 1,
    parse_with: str | Path | None = None,
    remedies: Remedies = NO_REMEDIES,
    prices: Prices | None = None,
) -> list[Result]:
    """One result for each round. The same call again asks only for the replies that the folder lacks."""
    from ..curriculum.llm.client import connect
    from .rollouts.endpoint import EndpointPolicy

    out = expand_path(out)
    suite.check_tools()
    if processes.count() > 1:
        raise UserError("a served model is asked from one process; leave out the launcher, and raise --concurrency")
    if rounds < 1:
        raise UserError(f"the rounds must be at least 1, not {rounds}")
    if remedies.tool_choice and "tool_choice" in endpoint.extra_body:
        raise UserError("tool_choice is given twice; leave it out of the extra body")
    parser = _parser_of(parse_with) if parse_with else None
    settings = endpoint.identity | {"max_new_tokens": max_new_tokens, "parse_with": parser and _hash_parser(parser)}
    provenance = Provenance(
        digest([endpoint.model, endpoint.base_url]),
        {key: value for key, value in settings.items() if key not in ("model", "base_url")},
    )
    results: list[Result] = []
    with open_output_directory(out, [parse_with]), ExitStack() as stack:
        record = check_same_evaluation(out, {}, settings, suite, remedies)
        client = stack.enter_context(connect(endpoint, out / JOURNAL_FILE))
        write_json(out / SETTINGS_FILE, record)
        for number in range(1, rounds + 1):
            folder, policy = round_folder(out, number), EndpointPolicy(client, max_new_tokens, number, parser)
            evaluation = evaluate(policy, suite, remedies, prices, provenance)
            if not evaluation.rollouts:
                cause = client.connection.given_up or next(iter(policy.unscored.values()))
                raise UserError(f"{endpoint.base_url}: no task of round {number} could be scored, after {cause}")
            policy.save_usage(folder)
            evaluation.save(folder)
            results.append(read_result(folder, f"round {number}" if rounds > 1 else out.resolve().name))
        if rounds > 1:
            write_json(out / ROUNDS_FILE, summarise_rounds([result.outcomes for result in results]).model_dump())
        finish_report(results, out, [suite])
    if cause := client.connection.given_up:
        unscored = sum(one.profile.unscored + (one.rescue.unscored if one.rescue else 0) for one in results)
        raise UserError(
            f"{endpoint.base_url} was given up after {cause}. {unscored} tasks are unscored; "
            "the same command again plays only those"
        )
    return results


def _parser_of(model: str | Path) -> ChatFormat:
    from transformers import AutoTokenizer

    from .models.loading import chat_format

    try:
        tokenizer = AutoTokenizer.from_pretrained(model)
    except (OSError, ValueError) as error:
        raise UserError(f"--parse-with {model}: no tokenizer could be loaded from it") from error
    return chat_format(tokenizer)


def _hash_parser(parser: ChatFormat) -> str:
    return digest([parser.tokenizer.chat_template, getattr(parser.tokenizer, "response_template", None)])


def _evaluate_into(
    out: Path, policy: Policy, record: Json, provenance: Provenance, suite: Suite, remedies: Remedies = NO_REMEDIES
) -> Result:
    def store(evaluation: Evaluation) -> Result:
        evaluation.save(out)
        result = read_result(out, out.resolve().name)
        finish_report([result], out, [suite])
        return result

    # Before the long part, to find out that the folder cannot be written.
    on_main(lambda: write_json(out / SETTINGS_FILE, record))
    evaluation = evaluate(policy, suite, remedies, provenance=provenance)
    return on_main(lambda: store(evaluation))
