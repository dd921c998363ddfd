"""What a run would do, found without loading weights or writing to its folder."""

from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from ...curriculum.chat.examples import TokenSequence, shared_length
from ...curriculum.chat.format import ChatFormat
from ...curriculum.load.scoring import load_of
from ...curriculum.schedules.keys import graded_items
from ...curriculum.schedules.plan import Plan, one_pass, plan_items
from ...curriculum.schedules.schedule import ADAPTIVE, SHUFFLED, Schedule
from ...curriculum.storage import Json
from .data import TrainingData, gather, trainable
from .pipeline import check_before_work
from .readback import collect_template_warnings
from .recipe import Recipe
from .shared import Shared
from .tokens import tokenize_all

CALLS_TRIED = 1000


class Stage(NamedTuple):
    """The steps up to a checkpoint, or those of the warm-up."""

    name: str
    steps: int
    examples: int
    loads: tuple[float, float, float] | None
    """The lowest, mean and highest, of examples with a call. None if they are decided during the run."""
    tokens: int
    distinct_tokens: int
    """Once each step's shared prefixes are merged. Training time goes by these."""
    trained_tokens: int


class Span(NamedTuple):
    text: str
    is_trained: bool


@dataclass
class Preview:
    recipe: Recipe
    parameters: int
    context_length: int
    uses_own_template: bool
    examples: int
    tokens: int
    """Of one pass over the examples, before shared prefixes are merged."""
    trained_tokens: int
    longest: int
    skipped: list[Json]
    rejects: int
    suites: dict[str, int]
    """How many tasks each has."""
    stages: list[Stage]
    warnings: list[str]
    example_id: str
    example: list[list[Span]]
    """Its sequences, each from where it parts from the one before."""


def dry_run(recipe: Recipe, out: str | Path | None = None) -> Preview:
    """Refuses what `run` would refuse before it trains, apart from what only weights can tell. Tokens are cached."""
    if out is None:
        recipe.parsed_schedule.load_own_functions()
    else:
        check_before_work(recipe, Path(out))
    material = gather(recipe, Shared())

    from ...eval.models.weightless import load_weightless  # this imports torch

    model = load_weightless(recipe.model)
    examples = tokenize_all(material.trajectories, model.chat, recipe.skip_invalid)
    data = trainable(material, examples, model.context_length, recipe.hold_out, recipe.train_on_failed)
    sequences = [sequence for found in data.examples.values() for sequence in found]
    by_load = sorted(data.trajectories, key=lambda row: load_of(row).total)
    calling = [row for row in by_load if row.calls] or by_load
    typical = calling[len(calling) // 2]
    return Preview(
        recipe=recipe,
        parameters=model.network.num_parameters(),
        context_length=model.context_length,
        uses_own_template=model.chat.uses_own_template,
        examples=len(data.trajectories),
        tokens=sum(len(sequence.tokens) for sequence in sequences),
        trained_tokens=sum(len(sequence.trained) for sequence in sequences),
        longest=max(len(sequence.tokens) for sequence in sequences),
        skipped=data.skipped,
        rejects=len(material.rejects),
        suites={suite.name: len(suite.tasks) for suite in material.suites},
        stages=_stages(recipe, data),
        warnings=collect_template_warnings(data.trajectories, material.suites, model.chat, CALLS_TRIED),
        example_id=typical.id,
        example=_spans(data.examples[typical.id], model.chat),
    )


def order_is_known(schedule: Schedule) -> bool:
    return schedule.pacing != ADAPTIVE and schedule.key != "loss"


def _stages(recipe: Recipe, data: TrainingData) -> list[Stage]:
    from ..sft.packing import by_prefix, distinct_tokens  # these import torch
    from .measures import lengths

    shuffled, is_known = Schedule.parse(SHUFFLED), order_is_known(recipe.parsed_schedule)
    loads = {row.id: load_of(row).total for row in data.trajectories if row.calls}

    def planned(schedule: Schedule, steps: int, seed: int) -> Plan:
        items = graded_items(data.trajectories, schedule.key, seed, lengths(data.examples))
        return plan_items(items, schedule, steps, recipe.batch_size, seed)

    def stage(name: str, plan: Plan, has_loads: bool = True) -> Stage:
        ids = [id for step in plan for id in step]
        seen, sequences = [loads[id] for id in ids if id in loads], [one for id in ids for one in data.examples[id]]
        spread = (min(seen), fmean(seen), max(seen)) if seen and has_loads else None
        tokens, trained = (sum(len(sequence[part]) for sequence in sequences) for part in (0, 1))
        distinct = sum(distinct_tokens(by_prefix([one for id in step for one in data.examples[id]])) for step in plan)
        return Stage(name, len(plan), len(ids), spread, tokens, distinct, trained)

    steps = recipe.steps or one_pass(len(data.trajectories), recipe.batch_size)
    plan = planned(recipe.parsed_schedule if is_known else shuffled, steps, recipe.seed)
    stretches = pairwise([0, *recipe.checkpoint_steps(steps)])
    stages = [stage(f"steps {start + 1}-{end}", plan[start:end], is_known) for start, end in stretches]
    if isinstance(recipe.baseline, int):
        return [stage("warm-up", planned(shuffled, recipe.baseline, recipe.shared_seed)), *stages]
    return stages


def _spans(sequences: list[TokenSequence], chat: ChatFormat) -> list[list[Span]]:
    shown = []
    for before, (tokens, trained) in zip([None, *sequences], sequences, strict=False):
        start = 0 if before is None else min(shared_length(before.tokens, tokens), int(trained[0]))
        runs = groupby(range(start, len(tokens)), set(trained.tolist()).__contains__)
        shown.append([Span(chat.tokenizer.decode(tokens[list(run)].tolist()), is_trained) for is_trained, run in runs])
    return shown
