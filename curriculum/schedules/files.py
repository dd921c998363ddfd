"""The items to plan from a file of trajectories, reading no more of it than the key needs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..load.scoring import create_load_refresher, score_files
from ..trajectories.files import without_failed
from ..trajectories.intake import PLAIN, Reading
from ..trajectories.mapping import map_records
from ..trajectories.record import Trajectory
from ..trajectories.verdict import Verdict
from .batches import Item
from .keys import MODEL_KEYS, PLAIN_KEYS, Summary, graded_items, plain_items
from .scored import read_summaries

Measure = Callable[[str, Sequence[Trajectory]], Mapping[str, float]]
"""Gives a key that needs a model, by id."""


class _Episode(NamedTuple):
    id: str
    verdict: Verdict
    summary: Summary


def read_items(
    source: str, key: str, seed: int, reading: Reading, train_on_failed: bool, measure: Measure | None
) -> list[Item]:
    if key in PLAIN_KEYS:
        summaries = _summarize_records(source, reading, train_on_failed)
        return plain_items(read_summaries(Path(source), summaries) if reading == PLAIN else summaries, key, seed)
    rows = score_files(source, reading=reading, rescore=False)
    rows = rows if train_on_failed else without_failed(rows)
    if key in MODEL_KEYS and measure:
        trajectories = list(rows)
        return graded_items(trajectories, key, seed, measure(key, trajectories))
    return graded_items(rows, key, seed)


def _summarize_records(source: str, reading: Reading, train_on_failed: bool) -> Iterator[Summary]:
    refresh_load = create_load_refresher()

    def summarize_record(trajectory: Trajectory) -> tuple[Verdict, Summary]:
        return trajectory.verdict, Summary.from_scored(refresh_load(trajectory))

    # With more workers, each would log the warning about stale loads.
    episodes = (_Episode(id, *value) for id, value in map_records(summarize_record, [source], reading, workers=1))
    for episode in episodes if train_on_failed else without_failed(episodes):
        yield episode.summary._replace(id=episode.id)
