"""Scoring sources into a file with an LLM as the judge."""

from collections.abc import Iterator
from pathlib import Path

from ..errors import UserError, located
from ..llm.answers import Unusable
from ..llm.client import Client, Conversation
from ..llm.responses import Unanswered
from ..progress import tracked
from ..storage import Json
from ..trajectories.files import open_sources, write_trajectories
from ..trajectories.intake import PLAIN, Intake, Reading
from ..trajectories.readers.raw import Raw
from ..trajectories.readers.reader import as_trajectory
from ..trajectories.readers.sources import Source
from ..trajectories.record import Trajectory
from ..trajectories.seen import remembering
from .agreement import Agreement
from .judge import judge, judge_version
from .scoring import measure


def judge_into(out: str | Path, *sources: Source, client: Client, reading: Reading = PLAIN) -> Agreement:
    """A record that the judge cannot score is a bad record. It never falls back on built-in scores, another unit."""
    tools, records = open_sources(sources, reading)
    agreement = Agreement()

    def judged(intake: Intake) -> Iterator[Trajectory]:
        results = client.in_order(_judging(*record, tools, client, agreement) for record in records)
        for raw, result in tracked("Judging", results):
            if isinstance(result, UserError):
                intake.reject(raw, result)
            else:
                yield result.model_copy(update={"id": intake.accept(result.id, raw.place)})
        intake.finish()

    with remembering() as ids:
        write_trajectories(out, judged(Intake(reading, ids)))
    return agreement


def _judging(
    default_id: str, raw: Raw, tools: list[Json], client: Client, agreement: Agreement
) -> Conversation[tuple[Raw, Trajectory | UserError]]:
    try:
        with located(raw.place):
            scored, meter = measure(as_trajectory(raw, default_id, tools))
        judgement = yield from judge(scored, client.endpoint)
    except UserError as error:
        return raw, error
    except (Unusable, Unanswered) as cause:
        client.stop_if_down(cause)
        return raw, UserError(f"{raw.place}: the judge gave no scores: {cause}")
    judged = judgement.applied(scored, judge_version(client.endpoint))
    agreement.add_turns(meter.turns, judgement.turns)
    agreement.add(scored.load, judged.load, "extraneous", "total")
    return raw, judged
