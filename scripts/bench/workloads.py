"""The optimiser steps that training is timed on."""

from collections.abc import Iterable, Sequence
from copy import deepcopy

import numpy as np
from trl.chat_template_utils import qwen2_5_chat_template

from ...curriculum.chat.examples import TokenSequence, tokenize
from ...curriculum.chat.format import ChatFormat
from ...curriculum.schedules.plan import make_plan
from ...curriculum.synthesis.synth import synthesize
from ...curriculum.trajectories.record import Trajectory
from ...eval.suites.catalogue import load_suite
from ...training.runs.recipe import Recipe, load_recipe

DEFAULTS = Recipe(model="")
MENU = ["VehicleControlAPI"]
"""One of the two menus that 16 of BFCL's tasks have."""

Step = list[TokenSequence]


def one_menu(chat: ChatFormat) -> list[Step]:
    tasks = [task for task in load_suite("bfcl-base").tasks if task.domains == MENU]
    return [_step(tasks[: DEFAULTS.batch_size], _use_qwen_template(chat))]


def mix(chat: ChatFormat, count: int, recipe: Recipe = DEFAULTS) -> list[Step]:
    """Steps from the middles of `count` equal stretches of the plan of `recipe`."""
    rows = {row.id: row for row in synthesize(recipe.synth_n, loads=recipe.synth_loads)}
    plan = make_plan(rows.values(), recipe.schedule, None, recipe.batch_size)
    middles = (len(plan) * (2 * number + 1) // (2 * count) for number in range(count))
    return [_step(map(rows.__getitem__, plan[at]), chat) for at in middles]


def sample_recipe_steps(chat: ChatFormat, count: int, overrides: Sequence[str] = ()) -> list[Step]:
    """Return `count` steps from across the plan of the `qwen3-4b` recipe."""
    return mix(_use_qwen_template(chat), count, load_recipe("qwen3-4b", overrides))


def _use_qwen_template(chat: ChatFormat) -> ChatFormat:
    """Qwen2.5's template, like most, prints the schemas whole. toolload's own would halve their tokens."""
    tokenizer = deepcopy(chat.tokenizer)
    tokenizer.chat_template, tokenizer.response_template = qwen2_5_chat_template, None
    return ChatFormat(tokenizer)


def unshared(step: Step) -> list[Step]:
    """The step with a different first token in each sequence."""
    return [
        [TokenSequence(np.r_[np.int32(100 + at), tokens[1:]], trained) for at, (tokens, trained) in enumerate(step)]
    ]


def _step(trajectories: Iterable[Trajectory], chat: ChatFormat) -> Step:
    step = [tokenize(trajectory, chat) for trajectory in trajectories]
    if any(len(sequences) > 1 for sequences in step):
        raise ValueError("this template rewrites earlier turns, so the stock trainers cannot get the same gradient")
    return [sequence for (sequence,) in step]
