"""A routing in the terminal."""

from collections import Counter
from collections.abc import Sequence

from ...curriculum.text import printable
from ..reports.phrases import estimate, in_points
from ..reports.table import aligned
from .estimation import EstimateError
from .held_out import FOLDS, HeldOut, Strategy
from .routing import Assignment, Routing


def summary(routing: Routing, assignments: Sequence[Assignment] = ()) -> str:
    parts = [_ranges(routing)]
    if routing.held_out:
        parts.append(_held_out(routing.held_out, routing.router.target))
    if routing.estimator and routing.estimate_error:
        parts.append(_error(routing.estimate_error, routing.estimator.first_turn))
    if assignments:
        counts = Counter((one.model, one.status) for one in assignments)
        rows = [(model, status, str(count)) for (model, status), count in sorted(counts.items())]
        parts.append(["Assigned:", *_aligned([("model", "status", "tasks"), *rows])])
    if routing.notes:
        parts.append([f"Note: {note}" for note in routing.notes])
    return "\n\n".join("\n".join(map(printable, lines)) for lines in parts)


def _aligned(rows: Sequence[tuple[str, ...]]) -> list[str]:
    return aligned(rows[0], rows[1:]).split("\n")


def _ranges(routing: Routing) -> list[str]:
    router = routing.router
    rows = [
        ("estimated load" if routing.estimator else "load", "model", f"price per {routing.per}", "expected", "status")
    ]
    for span in router.ranges:
        status = "clears" if span.status == "clears" else "short: no model is shown to clear; this is the most accurate"
        expected = "{:.1%} to {:.1%}".format(*span.accuracy)
        rows.append(
            (f"{span.low:.1f} to {span.high:.1f}", span.model, f"{routing.prices[span.model]:g}", expected, status)
        )
    rows.append(("any other", router.best, f"{routing.prices[router.best]:g}", "-", "unmeasured: the best overall"))
    basis = "the lower end of its 95% interval" if routing.cautious else "its expected accuracy, however uncertain"
    return [f"The cheapest model to clear {100 * router.target:g}%, by {basis}:", *_aligned(rows)]


def _held_out(held: HeldOut, target: float) -> list[str]:
    def row(label: str, strategy: Strategy, share: str = "") -> tuple[str, ...]:
        return label, estimate(strategy.accuracy, strategy.accuracy_ci, ".1%"), f"{strategy.cost:.4g}", share

    rows = [
        ("strategy", "accuracy (95% CI)", "cost per task", "share when routed"),
        row("routed", held.routed),
        row("always the best", held.best),
        *(row(f"always {name}", strategy, f"{held.shares[name]:.0%}") for name, strategy in held.always.items()),
    ]
    difference = estimate(held.accuracy_difference, held.accuracy_difference_ci, "+.1%")
    ratio = f", at {estimate(held.cost_ratio, held.cost_ratio_ci, '.2f')} of the cost" if held.cost_ratio_ci else ""
    gain = estimate(held.gain_over_blind, held.gain_over_blind_ci, "+.1%")
    lines = [
        f"On {held.n} held-out tasks ({FOLDS}-fold cross-validation):",
        *_aligned(rows),
        f"Against always using the best: accuracy {in_points(difference)}{ratio}.",
        f"Against the same shares dealt without looking at load: accuracy {in_points(gain)}.",
    ]
    if held.cleared_accuracy is None:
        return [*lines, "No held-out task went to a model that clears the target."]
    cleared = estimate(held.cleared_accuracy, held.cleared_accuracy_ci, ".1%")
    verdict = "which meets the target" if held.cleared_accuracy >= target else "which MISSES the target"
    return [*lines, f"Of the {held.cleared_n} tasks sent to a model said to clear, {cleared} passed, {verdict}."]


def _error(error: EstimateError, first_turn: bool) -> list[str]:
    low, high = error.difference_ci
    verdict = "better than" if high < 0 else "worse than" if low > 0 else "not clearly different from"
    ranks = "none" if error.rank_correlation is None else f"{error.rank_correlation:.2f}"
    read = "the first user turn" if first_turn else "all user turns"
    return [
        f"The estimate, from {read}, is off by {error.error:.1f} on average over these {error.n} tasks "
        f"(bias {error.bias:+.1f}, rank correlation {ranks}).",
        f"That is {verdict} always answering their own mean load ({error.error_of_own_mean:.1f}). "
        f"The training data's mean is off by {error.error_of_training_mean:.1f}.",
    ]
