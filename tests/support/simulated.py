"""Outcomes drawn from a known profile."""

import warnings

import numpy as np

from toolload.curriculum.trajectories.record import Load
from toolload.eval.profiles.outcomes import Outcome

DOMAINS = [f"domain{number}" for number in range(10)]


def simulated(n, k=0.02, b=0.1, omega=1.0, seed=0, tasks_seed=0, **fields):
    """The tasks depend on `tasks_seed` alone. A field is a value, or a function of the task's number."""
    rng = np.random.default_rng([0, tasks_seed])
    intrinsic, extraneous = rng.uniform(2, 60, n).round(1), rng.uniform(0, 6, n).round(2)
    calls = 1 + rng.poisson(intrinsic / 8)
    passed = np.random.default_rng([1, seed]).random(n) < np.exp(-(k * (intrinsic + omega * extraneous) + b))
    return [
        Outcome(
            **{
                "id": f"task-{at:05}",
                "success": bool(passed[at]),
                "load": Load(intrinsic=intrinsic[at], extraneous=extraneous[at], total=intrinsic[at] + extraneous[at]),
                "calls": int(calls[at]),
            }
            | {name: field(at) if callable(field) else field for name, field in fields.items()}
        )
        for at in range(n)
    ]


def bench(n=500, **settings):
    """Shaped like toolload-bench: BFCL's 200 tasks and then generated ones, over ten domains, some in pairs."""
    fields = {
        "id": lambda at: f"multi_turn_base_{at}" if at < 200 else f"generated-{at}",
        "source": lambda at: "bfcl" if at < 200 else "generated",
        "wording": lambda at: None if at < 200 else ("familiar", "unseen")[at // 10 % 2],
        "domains": lambda at: [DOMAINS[at % 10], DOMAINS[(at + 3) % 10]][: 1 + (at % 3 == 0)],
        "suite": "toolload-bench",
        "judge": "simulator",
    }
    return simulated(n, **fields | settings)


def glm(passed, *columns, offset=None):
    """statsmodels' fit. Its last column must be the constant. Its coefficients are ours, negated."""
    import statsmodels.api as sm

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        family = sm.families.Binomial(sm.families.links.Log())
        model = sm.GLM(np.array(passed, float), np.column_stack(columns), family, offset=offset)
        return model.fit(start_params=[0] * (len(columns) - 1) + [-1], tol=1e-12)
