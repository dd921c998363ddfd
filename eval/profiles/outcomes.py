"""Outcomes, one for each task, and their files: JSON Lines, or a CSV of `id,load,success`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Discriminator, Field, JsonValue, Tag

from ...curriculum.errors import UserError, located
from ...curriculum.progress import log
from ...curriculum.storage import read_jsonl, read_lines, write_jsonl
from ...curriculum.trajectories.record import Load
from ..layout import OUTCOMES_FILE
from .pooling import PoolingValidator, get_task_ids
from .spending import Spent
from .spreadsheet import read_table
from .stored_settings import read_directory_settings
from .truncation import COUNT_KEY, TruncatedOutcomesError, check_last_line, check_row_count

Wording = Literal["familiar", "unseen"]
Judge = Literal["simulator", "recorded-calls"]
Dimension = Literal["basic", "completion", "chaining", "nested", "refusal", "recovery"]
Flaw = Literal[
    "missing_argument",
    "stringified_object",
    "broken_json",
    "prose_before_call",
    "text_instead_of_call",
    "serial_calls",
    "invented_tool",
    "invalid_argument",
]


class Rescued(BaseModel):
    """A task as it went on from its first invalid reply, with repair or retries."""

    success: bool | None
    failure: str | None = None
    repairs: int = 0
    retries: int = 0
    usage: Spent | None = None
    """Of the whole task."""


class Outcome(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)

    id: str | None = None
    success: bool | None
    """None if the task was not scored."""
    load: Annotated[
        Annotated[Load, Tag("parts")] | Annotated[float, Field(ge=0), Tag("total")],
        Discriminator(lambda load: "parts" if isinstance(load, dict | Load) else "total"),
    ]
    calls: int | None = Field(default=None, ge=0)
    """In the reference solution."""
    source: str | None = None
    domains: list[str] | None = None
    wording: Wording | None = None
    """Whether training can have seen the phrasings of the task's requests."""
    judge: Judge | None = None
    failure: str | None = None
    failure_turn: int | None = None
    reference_nll: float | None = None
    """The model's negative log-likelihood of the reference calls, in nats, summed over their tokens."""
    reference_tokens: int | None = Field(default=None, ge=0)
    load_version: str | None = None
    suite: str | None = None
    suite_hash: str | None = None
    checker_version: str | None = None
    model_hash: str | None = None
    """The content hash of the weights or the recording, or the identity of an endpoint."""
    settings: dict[str, JsonValue] | None = None
    """Every evaluation setting that can change a verdict, such as max_new_tokens and precision."""
    trained_on: bool | None = None
    """Whether the task overlaps the model's training data. None if the training data is unknown."""
    dimension: str | None = None
    variant: str | None = None
    language: str | None = None
    flaws: list[str] | None = None
    remedies: list[str] | None = None
    rescued: Rescued | None = None
    """All other fields are strict: they are what a run without repair and retries gives."""
    usage: Spent | None = None

    @property
    def total(self) -> float:
        return self.load.total if isinstance(self.load, Load) else self.load


def graded(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """The outcomes that a profile is fitted to."""
    return [outcome for outcome in outcomes if outcome.success is not None and outcome.calls != 0]


def load_version_of(outcomes: Sequence[Outcome]) -> str | None:
    """Refuses a mix of versions."""
    versions = {outcome.load_version for outcome in outcomes}
    if len(versions) > 1:
        raise UserError(f"the outcomes mix load versions {sorted(map(str, versions))}, whose units differ")
    return next(iter(versions), None)


def judge_of(outcomes: Sequence[Outcome]) -> Judge | None:
    """One task judged against recorded calls is enough to put that caveat on a result."""
    if any(outcome.judge == "recorded-calls" for outcome in outcomes):
        return "recorded-calls"
    return "simulator" if {outcome.judge for outcome in outcomes} == {"simulator"} else None


def check_single_evaluation(outcomes: Sequence[Outcome]) -> None:
    """Refuse outcomes that repeat a task, or that mix suites, models or settings."""
    validator = PoolingValidator()
    for outcome in outcomes:
        validator.check_row(vars(outcome))


def write_outcomes(path: Path, outcomes: Iterable[Outcome]) -> None:
    rows = [outcome.model_dump() for outcome in outcomes]
    write_jsonl(path, (row | {COUNT_KEY: len(rows)} for row in rows))


def read_outcomes(path: str | Path) -> list[Outcome]:
    """Read one model's outcomes on one suite, from a file or an evaluation's directory."""
    path = Path(path) / OUTCOMES_FILE if Path(path).is_dir() else Path(path)
    check_last_line(path)
    first_line = next((line for line in read_lines(path) if line.strip()), "")
    rows = list(read_jsonl(path) if first_line.lstrip().startswith(("{", "[")) else read_table(path))
    if not rows:
        raise UserError(f"{path}: no outcomes")
    outcomes: list[Outcome] = []
    validator = PoolingValidator()
    for location, row in rows:
        with located(location):
            outcomes.append(Outcome.model_validate(row | {"id": next(iter(get_task_ids(row).values()), None)}))
            validator.check_row(row)
    check_row_count(path, [row for _, row in rows])
    if outcomes[0].settings is None and (settings := read_directory_settings(path, outcomes[0].suite_hash)):
        for outcome in outcomes:
            outcome.settings = settings
    return outcomes


def has_complete_outcomes(directory: Path) -> bool:
    """Return False if the outcome file is absent or truncated, so that the caller evaluates again."""
    if not (directory / OUTCOMES_FILE).exists():
        return False
    try:
        read_outcomes(directory)
    except TruncatedOutcomesError as error:
        log.warning("%s is truncated, so it counts as not evaluated.", error.path)
        return False
    return True
