"""A run's training data: read or synthesised, scored, and kept apart from the suites."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from ...curriculum.domains.domain import Domain
from ...curriculum.domains.registry import find_domain, is_domain_file
from ...curriculum.errors import UserError, located
from ...curriculum.load.scoring import load_of, score_files
from ...curriculum.load.version import LOAD_VERSION
from ...curriculum.progress import log, tracked
from ...curriculum.storage import FORMAT_VERSION, Json, digest, read_jsonl, write_jsonl
from ...curriculum.synthesis.synth import synthesize
from ...curriculum.trajectories.files import check_verdicts, read_trajectories, write_trajectories
from ...curriculum.trajectories.intake import REJECTS_FILE, Reading
from ...curriculum.trajectories.readers.sources import fingerprint
from ...curriculum.trajectories.record import Trajectory
from ...eval.layout import DATA_FILE
from ...eval.profiles.design import MIN_OF_EACH
from ...eval.rollouts.suite import Suite
from ...eval.suites.catalogue import SUITES, load_suite
from ...eval.suites.fingerprints import Fingerprint, compute_fingerprints
from ...eval.suites.leakage import LeakIndex
from ...eval.suites.logs import LOGS, drop_duplicates, hold_out
from .recipe import FROM_DATA, Recipe
from .shared import Shared
from .tokens import Tokens

Scored = tuple[list[Trajectory], list[Json]]
"""The good records and the rejects."""


class TrainingData(NamedTuple):
    trajectories: list[Trajectory]
    examples: Tokens
    skipped: list[Json]
    fingerprints: list[Fingerprint]
    """Of `trajectories`."""


class Material(NamedTuple):
    """What a recipe gives before any model is loaded."""

    trajectories: list[Trajectory]
    """Scored, less what is held out."""
    suites: list[Suite]
    validation: Suite | None
    wholes: list[Suite]
    """Those two before any `limit`. Training keeps clear of all their tasks, which may be played later."""
    rejects: Sequence[Json]
    """The bad records that `skip_invalid` passed over."""
    withheld: Sequence[Trajectory] = ()
    """Records of a held-out task or conversation that are no tasks themselves, such as its failed trials."""


def gather(recipe: Recipe, shared: Shared) -> Material:
    domains, held_out = ([find_domain(name) for name in names] for names in (recipe.domains, recipe.hold_out))
    trajectories, rejects = shared.value(
        lambda: f"scored-{_source_hash(recipe)}",
        lambda: _scored(recipe, [domain for domain in domains if domain not in held_out]),
        _write_scored,
        _read_scored,
    )
    if not recipe.train_on_failed:
        check_verdicts(trajectories)
    # Data with no reply at all has a more specific error, at tokenisation.
    if any(message.role == "assistant" for record in trajectories for message in record.messages):
        description = f"the {len(trajectories)} records of {', '.join(recipe.data)}"
        _check_has_calls(trajectories, description, bool(recipe.all_suites or recipe.validation_source))
    reading = _reading(recipe, rejects)
    suites, withheld = [], []

    def split_data(records: list[Trajectory], share: float, taken_share: float = 0) -> tuple[list[Trajectory], Suite]:
        training, suite = hold_out(records, share, recipe.split_by, taken_share)
        used_ids = {record.id for record in [*training, *suite.tasks]}
        withheld.extend(record for record in records if record.id not in used_ids)
        return training, drop_duplicates(suite)

    for name in recipe.all_suites:
        if name == LOGS:
            trajectories, suite = split_data(trajectories, recipe.logs_share)
            log.info("Holding out %d trajectories as the suite %r.", len(suite.tasks), LOGS)
        else:
            suite = load_suite(name, reading)
        if all(suite.name != other.name for other in suites):
            suites.append(suite)
        elif all(suite.hash != other.hash for other in suites):
            raise UserError(f"two different suites are named {suite.name!r}; rename a file or a domain")
    if all(record.tools for record in trajectories):  # a model trained without schemas may pass tasks that have none
        for suite in suites:
            suite.check_tools()
    played = [suite.sample(recipe.limit) for suite in suites]
    _warn_of_gaps(recipe, trajectories, played)
    if (source := recipe.validation_source) is None:
        return Material(trajectories, played, None, suites, rejects, withheld)
    if source == FROM_DATA:
        taken = recipe.logs_share if LOGS in recipe.suites else 0
        with located("validation"):
            trajectories, validation = split_data(trajectories, recipe.validation_share, taken)
        validation = replace(validation, name="validation")
    else:
        validation = load_suite(source, reading)
        versions = sorted({str(row.load_version) for row in [*trajectories, *validation.tasks]})
        if len(versions) > 1:  # a boundary in one unit would choose examples in another
            raise UserError(f"validation: its loads and the data's are of different versions, {' and '.join(versions)}")
    validation = _apart_from_tests(validation, suites, held_out)
    return Material(trajectories, played, validation.sample(recipe.limit), [*suites, validation], rejects, withheld)


def _check_has_calls(records: Sequence[Trajectory], description: str, is_evaluated: bool) -> None:
    """Plain chat may be trained on purpose, but then no record offers tools and no suite expects calls."""
    if not any(record.calls for record in records) and (is_evaluated or any(record.tools for record in records)):
        raise UserError(
            f"there is no tool call to train on in {description}, so the model would learn never to call a tool. "
            "If the data has calls, `toolload explain` shows how a record is read"
        )


def _warn_of_gaps(recipe: Recipe, trajectories: Sequence[Trajectory], suites: Sequence[Suite]) -> None:
    """Before any training is paid for."""
    if bare := sum(bool(row.calls and not row.tools) for row in trajectories):
        log.warning("%d records make calls with no tools on offer; --tools gives them their schemas.", bare)
    if recipe.data and all(name in SUITES for name in recipe.all_suites):
        log.info("No suite here is of your data. `suites=%s` holds out a part of it as one.", LOGS)
    for suite in suites:
        if (count := sum(bool(task.calls) for task in suite.tasks)) < 2 * MIN_OF_EACH:
            log.warning(
                "%s can give no k: that takes %d passes and as many failures, and its tasks with a call are only %d.",
                suite.name,
                MIN_OF_EACH,
                count,
            )


def _reading(recipe: Recipe, rejects: list[Json]) -> Reading:
    return Reading(recipe.tools, rejects.append if recipe.skip_invalid else None)


def _scored(recipe: Recipe, domains: list[Domain]) -> Scored:
    if recipe.data:
        rejects: list[Json] = []
        trajectories = list(score_files(*recipe.data, reading=_reading(recipe, rejects)))
        log.info("Scored %d trajectories.", len(trajectories))
        return trajectories, rejects
    made = synthesize(recipe.synth_n, recipe.shared_seed, recipe.synth_loads, domains, recipe.synth_dials)
    return list(tracked("Synthesising", made, recipe.synth_n)), []


def _write_scored(folder: Path, scored: Scored) -> None:
    write_trajectories(folder / DATA_FILE, scored[0])
    write_jsonl(folder / REJECTS_FILE, scored[1])


def _read_scored(folder: Path) -> Scored:
    return list(read_trajectories(folder / DATA_FILE)), [row for _, row in read_jsonl(folder / REJECTS_FILE)]


def _source_hash(recipe: Recipe) -> str:
    """Of all that decides the scored data."""
    files = recipe.data or filter(is_domain_file, recipe.domains)
    texts = [fingerprint(file) for file in [*files, recipe.tools] if file]
    settings = recipe.model_dump(mode="json", include={"domains", "hold_out", "synth_n", "synth_loads", "synth_dials"})
    versions = [LOAD_VERSION, FORMAT_VERSION, version("toolload")]
    return digest([texts, settings, recipe.skip_invalid, recipe.shared_seed, versions])


def _apart_from_tests(validation: Suite, suites: Sequence[Suite], held_out: Sequence[Domain]) -> Suite:
    """Neither a test task nor a held-out domain may steer training."""
    fingerprints = compute_fingerprints(validation.tasks)
    leaks = LeakIndex(suites, fingerprints)
    pairs = zip(validation.tasks, fingerprints, strict=True)
    tasks = [task for task, hashes in pairs if not (_held_out_reason(task, held_out) or leaks.find_reason(hashes))]
    if not any(task.calls for task in tasks):
        raise UserError("validation: it has no task with a call, apart from test tasks and held-out domains")
    log.info("Keeping %d of %d validation tasks.", len(tasks), len(validation.tasks))
    return replace(validation, tasks=tasks)


def _held_out_reason(trajectory: Trajectory, held_out: Sequence[Domain]) -> str | None:
    """A row that does not name its domains is known by its tools."""
    offered = {tool["function"]["name"] for tool in trajectory.tools}
    for domain in held_out:
        if domain.name in trajectory.domains if trajectory.domains else len(offered & {*domain.toolkit.schemas}) > 2:
            return f"the domain {domain.name} is held out"
    return None


def trainable(
    material: Material, examples: Tokens, context_length: int, held_out: Sequence[str], train_on_failed: bool = False
) -> TrainingData:
    """Leave out, and list, what is too near a test task or does not fit the model's context. Nothing is cut short."""
    trajectories = material.trajectories
    fingerprints = compute_fingerprints(trajectories)
    leaks, unseen = LeakIndex(material.wholes, fingerprints), [find_domain(name) for name in held_out]
    data = TrainingData([], {}, [], [])

    def skip_record(record: Trajectory, reason: str) -> None:
        data.skipped.append({"id": record.id, "load": load_of(record).total, "reason": reason})

    for trajectory, hashes in tracked("Checking for leakage", zip(trajectories, fingerprints, strict=True)):
        sequences = examples[trajectory.id]
        length = max((len(sequence.tokens) for sequence in sequences), default=0)
        reason = _held_out_reason(trajectory, unseen) or leaks.find_reason(hashes)
        if not sequences:
            reason = "it has no assistant message to train on, or the chat template refuses it"
        if trajectory.failed and not train_on_failed:
            reason = f"the episode failed ({trajectory.verdict.reason}), and `train_on_failed` is off"
        if length > context_length:
            reason = f"its {length} tokens exceed the model's context of {context_length}"
        if reason:
            skip_record(trajectory, reason)
        else:
            data.trajectories.append(trajectory)
            data.examples[trajectory.id] = sequences
            data.fingerprints.append(hashes)
    for trajectory in material.withheld:
        skip_record(trajectory, "another record of its task or conversation is held out")
    for row in data.skipped[:10]:
        log.warning("Not training on %s (load %.1f): %s.", row["id"], row["load"], row["reason"])
    if not data.trajectories:
        raise UserError(f"none of the {len(trajectories)} records can be trained on")
    _check_has_calls(data.trajectories, f"the {len(data.trajectories)} records that can be used", bool(material.wholes))
    if not any(message.calls and message.weight != 0 for row in data.trajectories for message in row.messages):
        log.warning("No tool call is trained: the data has none, or masks them all.")
    if data.skipped:
        record_count = len(data.skipped) + len(data.trajectories)
        log.warning("%d of %d records are left out; see a run's skipped.jsonl.", len(data.skipped), record_count)
    return data
