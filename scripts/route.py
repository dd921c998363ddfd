import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Option

from ..curriculum.errors import UserError, located
from .parsing import refuse_options

if TYPE_CHECKING:
    from ..eval.routing.candidates import Candidate


def command(
    target: Annotated[float, Option(help="The accuracy to clear, such as 0.8.")],
    price: Annotated[list[str], Option(help="NAME=NUMBER, once for each model, all in one currency.")],
    models: Annotated[
        list[str] | None, Argument(help="NAME=PATH: outcomes, an evaluation's or a run's folder, or a profile.")
    ] = None,
    per: Annotated[str, Option(help="What a price buys: one `task`, or one tool `call`.")] = "task",
    reference: Annotated[bool, Option("--reference", help="Add the reference models that have a price.")] = False,
    cautious: Annotated[
        bool, Option("--cautious/--expected", help="What must clear: the 95% interval's lower end, or the fit.")
    ] = True,
    suite: Annotated[str | None, Option(help="The suite of the results, where they do not settle it.")] = None,
    source: Annotated[str | None, Option(help="Use only the tasks of this source, such as bfcl.")] = None,
    loads: Annotated[str | None, Option(help="LOW-HIGH: the loads that profiles were measured on.")] = None,
    estimate: Annotated[bool, Option("--estimate", help="Route on load estimated from requests and tools.")] = False,
    train: Annotated[Path | None, Option(help="Train the estimate on these trajectories, not generated ones.")] = None,
    first_turn: Annotated[bool, Option("--first-turn", help="Estimate from the first user turn alone.")] = False,
    tasks: Annotated[
        Path | None, Option(help="Assign these: scored trajectories or, with --estimate, requests.")
    ] = None,
    out: Annotated[Path | None, Option(help="The file for the assignments.")] = None,
    seed: Annotated[int, Option(min=0, help="For the folds and the intervals.")] = 0,
    as_json: Annotated[bool, Option("--json", help="Print every field as JSON.")] = False,
) -> None:
    """Pick the cheapest model that clears a target accuracy at each load."""
    from ..curriculum.outputs import JSONL_SUFFIXES, check_output_file
    from ..curriculum.storage import expand_path, write_jsonl
    from ..curriculum.trajectories.files import read_located
    from ..eval.profiles.profile import Profile
    from ..eval.profiles.references import CAVEAT
    from ..eval.routing.candidates import read_candidate, reference_candidates
    from ..eval.routing.estimation import generated_estimator, own_estimator
    from ..eval.routing.routing import Unit, check_request, route
    from ..eval.routing.summary import summary
    from ..eval.suites.catalogue import get_suite_path, load_suite

    if (tasks is None) != (out is None):
        raise UserError("--tasks and --out go together")
    if (train or first_turn) and not estimate:
        raise UserError("--train and --first-turn need --estimate")
    paths = _named(text if "=" in text and not Path(text).exists() else (text, text) for text in models or ())
    if not paths and not estimate:
        refuse_options("on the reference models without --estimate", suite=suite)
    if out:
        check_output_file(out, [*paths.values(), tasks, train, suite and get_suite_path(suite)], JSONL_SUFFIXES)
    if out and out.exists() and not _holds_assignments(out):
        raise UserError(f"{out} holds something other than assignments; choose another --out")
    prices = {name: _number(text, f"the price of {name}") for name, text in _named(price).items()}
    candidates = reference_candidates(prices) if reference else {}
    if taken := candidates.keys() & paths.keys():
        raise UserError(f"{min(taken)} is the name of a reference model; give yours another")
    result_paths = {name: expand_path(path) for name, path in paths.items()}
    check_request([*paths, *candidates], prices, target)
    candidates = {
        name: read_candidate(path, suite, check_suite=not estimate) for name, path in result_paths.items()
    } | candidates
    if any(isinstance(candidate, Profile) for candidate in candidates.values()):
        refuse_options("where a model is only a profile, since nothing is cross-validated", seed=seed or None)
    waiting = [task for _, task in read_located(tasks, rename_repeats=False)] if tasks else []
    evaluated_on = estimator = None
    if estimate:
        evaluated_on = load_suite(suite or _built_in_suite(candidates.values()))
        estimator = own_estimator(train, evaluated_on, first_turn) if train else generated_estimator(first_turn)
    low, _, high = (loads or "").partition("-")
    routing = route(
        candidates,
        prices,
        target,
        per=cast(Unit, per),
        cautious=cautious,
        source=source,
        loads=(_number(low, "LOW of --loads"), _number(high, "HIGH of --loads")) if loads else None,
        estimator=estimator,
        suite=evaluated_on,
        seed=seed,
    )
    if reference and paths:
        routing.notes.append(CAVEAT)
    with located(str(tasks)):
        assignments = routing.assign(waiting)
    if out:
        write_jsonl(out, (assignment.model_dump() for assignment in assignments))
    print(json.dumps(routing.model_dump(mode="json"), indent=2) if as_json else summary(routing, assignments))


def _named(pairs: Iterable[str | tuple[str, str]]) -> dict[str, str]:
    named: dict[str, str] = {}
    for pair in pairs:
        name, value = pair.partition("=")[::2] if isinstance(pair, str) else pair
        if not name or not value:
            raise UserError(f"expected NAME=VALUE, such as small=0.002, not {pair!r}")
        if name in named:
            raise UserError(f"{name} is given twice")
        named[name] = value
    return named


def _number(text: str, what: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise UserError(f"{what} must be a plain number, not {text!r}") from None


def _holds_assignments(path: Path) -> bool:
    from ..curriculum.storage import read_jsonl
    from ..eval.routing.routing import Assignment

    try:
        return path.is_file() and all(row.keys() >= Assignment.model_fields.keys() for _, row in read_jsonl(path))
    except UserError:
        return False


def _built_in_suite(candidates: "Iterable[Candidate]") -> str:
    from ..eval.rollouts.suite import whole_name
    from ..eval.suites.catalogue import SUITES

    for candidate in candidates:
        if isinstance(candidate, list) and (name := whole_name(candidate[0].suite or "")) in SUITES:
            return name
    raise UserError("--estimate needs outcomes and the requests behind them; name their suite's file with --suite")
