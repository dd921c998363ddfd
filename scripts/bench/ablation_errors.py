"""How often an ablation's verdicts are right, on simulated outcomes whose truth is known.

python -m toolload.scripts.bench.ablation_errors --studies 500
"""

from typing import Annotated, NamedTuple

import numpy as np
import typer
from scipy.special import ndtr

from ...eval.profiles.arms import ArmComparison, compare_arms
from ...eval.profiles.outcomes import Outcome

CONTROL = (0.02, 0.15)


class Scenario(NamedTuple):
    arms: tuple[tuple[float, float], ...]
    """The true (k, b) of each arm but the control."""
    tasks: int = 500
    seeds: int = 3
    seed_spread: float = 0.15
    """The standard deviation of log k and of log b from run to run. None of it cancels in a pair."""
    arm_luck: float = 0.2
    """The share of a task's luck that is particular to an arm and the same in all its seeds."""


SCENARIOS = {
    "no effect": Scenario((CONTROL,)),
    "no effect, four arms": Scenario((CONTROL,) * 4),
    "no effect, seeds vary by 40%": Scenario((CONTROL,), seed_spread=0.4),
    "no effect, seeds alike and tasks favour an arm": Scenario((CONTROL,), seed_spread=0, arm_luck=0.55),
    "k halved": Scenario(((0.01, 0.15),)),
    "k halved, five seeds": Scenario(((0.01, 0.15),), seeds=5),
    "k halved, five seeds, 1,500 tasks": Scenario(((0.01, 0.15),), seeds=5, tasks=1500),
    "k quartered": Scenario(((0.005, 0.15),)),
    "forgetting: easy tasks lose 16 points": Scenario(((0.005, 0.55),), seeds=5),
    "forgetting: easy tasks lose 3 points, accuracy rises": Scenario(((0.005, 0.37),), seeds=5),
}


def simulate(scenario: Scenario, rng: np.random.Generator) -> dict[str, dict[int, list[Outcome]]]:
    """Each study draws new tasks, with loads from 2 to 60. Four tenths of a task's luck is shared by all runs."""
    loads, shared = rng.uniform(2, 60, scenario.tasks).round(1), rng.normal(0, 0.4**0.5, scenario.tasks)
    verdicts = [
        [Outcome(id=str(at), load=load, success=success) for success in (False, True)]
        for at, load in enumerate(loads.tolist())
    ]
    study: dict[str, dict[int, list[Outcome]]] = {}
    for number, truth in enumerate((CONTROL, *scenario.arms)):
        lasting = shared + rng.normal(0, scenario.arm_luck**0.5, scenario.tasks)
        runs = study[f"arm-{number}" if number else "control"] = {}
        for seed in range(scenario.seeds):
            k, b = truth * rng.lognormal(-(scenario.seed_spread**2) / 2, scenario.seed_spread, 2)
            luck = ndtr(lasting + rng.normal(0, (0.6 - scenario.arm_luck) ** 0.5, scenario.tasks))
            passed = (luck < np.exp(-(k * loads + b))).tolist()
            runs[seed] = [pair[success] for pair, success in zip(verdicts, passed, strict=True)]
    return study


def run_studies(scenario: Scenario, studies: int, seed: int = 0) -> list[list[ArmComparison]]:
    rng = np.random.default_rng(seed)
    return [compare_arms(simulate(scenario, rng), "control") for _ in range(studies)]


def rates(studies: list[list[ArmComparison]]) -> dict[str, float]:
    """The share of studies in which any arm is said to differ, or to have helped."""

    def detected(study: list[ArmComparison], *measures: str) -> bool:
        return any(found.is_detected for arm in study for name, found in arm.differences.items() if name in measures)

    return {
        "k differs": float(np.mean([detected(study, "k") for study in studies])),
        "k or accuracy differs": float(np.mean([detected(study, "k", "accuracy") for study in studies])),
        "helped": float(np.mean([any(arm.verdict == "helped" for arm in study) for study in studies])),
    }


def main(studies: Annotated[int, typer.Option(min=5, help="With no effect; a fifth as many with one.")] = 500) -> None:
    for name, scenario in SCENARIOS.items():
        found = run_studies(scenario, studies if CONTROL in scenario.arms else studies // 5)
        detectable = [k.detectable or 0 for study in found if (k := study[0].differences.get("k"))]
        shown = "; ".join(f"{what} {rate:.1%}" for what, rate in rates(found).items())
        print(f"{name}: {shown}; median detectable k {np.median(detectable):.4f}", flush=True)


if __name__ == "__main__":
    typer.run(main)
