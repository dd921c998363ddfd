"""Scoring sources of any size into a file, on all cores and in constant memory."""

from json.encoder import encode_basestring
from pathlib import Path

from ..storage import expand_path, json_line
from ..trajectories.intake import PLAIN, Reading
from ..trajectories.mapping import map_records
from ..trajectories.output import open_trajectory_file
from ..trajectories.readers.sources import Source
from ..trajectories.record import Trajectory
from ..trajectories.seen import remembering
from .scoring import measure
from .summary import Facts, Summary


def score_into(out: str | Path, *sources: Source, reading: Reading = PLAIN, workers: int | None = None) -> Summary:
    """Write each trajectory with its built-in load, even in place of a judge's, and describe them."""
    # The spool is as large as the output, and the default temporary directory can be in memory.
    scored = map_records(_score_record, sources, reading, workers, expand_path(out).resolve().parent)
    summary = Summary()
    with open_trajectory_file(Path(out)) as write_line, remembering() as contents:
        for id, (line_after_id, facts) in scored:
            write_line(f'{{"id": {encode_basestring(id)}, {line_after_id}')
            summary.add(id, facts, contents.count(facts.content) > 1)
    return summary


def _score_record(trajectory: Trajectory) -> tuple[str, Facts]:
    """Return the output line without its id, which only the parent process can make distinct."""
    trajectory, meter = measure(trajectory)
    row = trajectory.to_stored_json()
    del row["id"]
    return json_line(row)[1:], Facts.of(trajectory, meter, row["load"]["total"])
