"""The models to choose among, each known by its outcomes or only by its profile."""

import re
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path

from ...curriculum.errors import UserError, located, unknown
from ...curriculum.storage import Json, parse_json, read_jsonl, read_lines
from ..layout import OUTCOMES_FILE
from ..profiles.likelihood import Interval
from ..profiles.outcomes import Outcome, read_outcomes
from ..profiles.profile import Profile
from ..profiles.stored_settings import read_directory_settings
from ..reports.leaderboard import SUITE, fit_leaderboard
from ..reports.results import last_checkpoints, read_results
from ..rollouts.suite import whole_name
from ..suites.catalogue import load_suite
from .forecast import Forecast, forecast_from_profile


class StoredProfile(Profile):
    """A row of `profiles.jsonl`, or an item of `fit --json`."""

    step: int | None = None
    suite: str | None = None
    suite_hash: str | None = None


Candidate = Sequence[Outcome] | Profile


def profile_forecast(profile: Profile, measured: Interval) -> Forecast:
    k, b, k_ci, b_ci = profile.k, profile.b, profile.k_ci, profile.b_ci
    if not profile.identifiable or k is None or b is None:
        problem = "its k is not identifiable"
    elif k_ci is None or b_ci is None or profile.accuracy is None:
        problem = "its profile lacks `accuracy`, `k_ci` or `b_ci`"
    elif profile.b_by_source:
        problem = "its b is a mean over several sources, and describes none of them"
    elif profile.fits_poorly:
        problem = "its curve fits poorly"
    else:
        return forecast_from_profile(k, b, k_ci, b_ci, measured)
    raise UserError(f"{problem}; give its outcomes instead, which can be routed on all the same")


def read_candidate(path: str | Path, suite: str | None = None, check_suite: bool = True) -> Candidate:
    """Outcomes, an evaluation's folder, a run's folder (its last checkpoint), or a file with one model's profiles.

    With `check_suite`, a single file of outcomes that names a suite other than `suite` is refused.
    """
    path = Path(path)
    if path.is_dir() and not (path / OUTCOMES_FILE).exists():
        results = last_checkpoints(read_results([path]))
        return results[_position(path, [result.suite for result in results], suite)].outcomes
    if not (rows := _profile_rows(path)):
        outcomes = read_outcomes(path)
        if check_suite and outcomes[0].suite:
            _position(path, [outcomes[0].suite], suite)
        return outcomes
    with located(str(path)):
        if len({str(row.get("name")) for row in rows}) > 1:
            raise UserError("it holds the profiles of several models; give a file for each")
        profiles = sorted(map(StoredProfile.model_validate, rows), key=lambda profile: profile.step or 0)
        if len({(profile.suite, profile.step) for profile in profiles}) < len(profiles):
            raise UserError("it holds several profiles for one suite and step; give a file for each")
    last = list({profile.suite: profile for profile in profiles}.values())
    profile = last[_position(path, [profile.suite for profile in last], suite)]
    profile.settings = profile.settings or read_directory_settings(path, profile.suite_hash)
    return profile


def reference_candidates(priced: Collection[str]) -> dict[str, Candidate]:
    """The shipped reference models that have a price, with their outcomes on BFCL's tasks."""
    references = _references()
    if references.keys().isdisjoint(priced):
        raise UserError(f"give a price for the reference models to use: {', '.join(references)}")
    return {name: list(outcomes) for name, outcomes in references.items() if name in priced}


@cache
def _references() -> dict[str, list[Outcome]]:
    suite = load_suite(SUITE)
    return {result.name: result.outcomes for result in fit_leaderboard(suite.tasks, suite.hash).results}


def _position(path: Path, suites: list[str | None], wanted: str | None) -> int:
    if wanted is None:
        if len(suites) > 1:
            raise UserError(f"{path} has results on {', '.join(map(str, suites))}; choose one with --suite")
        return 0
    suites = suites if wanted in suites else [suite and whole_name(suite) for suite in suites]
    # A suite from a file is named after it.
    name = wanted if wanted in suites else re.sub(r"\.(py|jsonl)(?=(-dev)?$)", "", Path(wanted).name)
    if name not in suites:
        with located(str(path)):
            raise unknown("suite", wanted, map(str, suites))
    return suites.index(name)


def _profile_rows(path: Path) -> list[Json]:
    """Empty if the file holds something else."""
    if path.is_dir():
        return []
    opening = next((line.strip() for line in read_lines(path) if line.strip()), "")
    if opening.startswith("[") or opening == "{":
        with located(str(path)):
            parsed = parse_json("".join(read_lines(path)))
        rows = parsed if isinstance(parsed, list) else [parsed]
    else:
        rows = [row for _, row in read_jsonl(path)] if opening.startswith("{") else []
    return rows if all(isinstance(row, dict) and "identifiable" in row for row in rows) else []
