"""Plans of more than one epoch, in which an example's repeats are an epoch apart under every pacing."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from random import Random

from .batches import Item, Step, make_batches
from .pacings import iterate_epoch_orders
from .schedule import Schedule


def plan_epochs(
    items: Sequence[Item], schedule: Schedule, step_count: int, batch_size: int, seed: int
) -> list[list[str]]:
    """Return the ids of each step. Which examples are used, and how often, does not depend on `schedule`.

    A partial last epoch is a seeded sample. Its repeats are an epoch apart only if that sample opens every epoch,
    so each epoch is then two segments, the sample and the rest, which are paced separately.
    """
    rng, pacing_rng = Random(f"plan-{seed}"), Random(f"pacing-{seed}")
    stream = cycle(rng.sample(sorted(items, key=lambda item: item.id), len(items)))
    epoch_length = max(1, len(items) // batch_size)
    partial_length = step_count % epoch_length
    lengths = [length for length in (partial_length, epoch_length - partial_length) if length]
    segments = [
        _iterate_segment(stream, schedule, length, step_count, batch_size, rng, pacing_rng) for length in lengths
    ]
    plan: list[list[str]] = []
    for segment in cycle(segments):
        plan += next(segment)
        if len(plan) >= step_count:
            break
    return plan


def _iterate_segment(
    stream: Iterator[Item],
    schedule: Schedule,
    length: int,
    step_count: int,
    batch_size: int,
    rng: Random,
    pacing_rng: Random,
) -> Iterator[list[list[str]]]:
    """Yield the `length` steps of one segment in each epoch, with the next examples of `stream`."""
    examples = list(islice(stream, length * batch_size))
    steps = make_batches(examples, length, batch_size, rng)
    for order in iterate_epoch_orders(steps, schedule, step_count, pacing_rng):
        yield [step.ids.copy() for step in order]
        _replace_examples(steps, list(islice(stream, length * batch_size)), rng)


def _replace_examples(easy_to_hard: Sequence[Step], examples: Sequence[Item], rng: Random) -> None:
    """Make the steps hold `examples`, in place. An example that they already hold stays in its step.

    Fewer than `batch_size` examples are replaced: as many as an epoch's full batches leave over.
    """
    unplaced_counts = Counter(item.id for item in examples)
    vacancies: list[tuple[Step, int]] = []
    for step in easy_to_hard:
        for index, example_id in enumerate(step.ids):
            if unplaced_counts[example_id]:
                unplaced_counts[example_id] -= 1
            else:
                vacancies.append((step, index))
    items_by_id = {item.id: item for item in examples}
    unplaced = [items_by_id[example_id] for example_id in unplaced_counts.elements()]
    # An example with no call has no difficulty, and may take any vacancy.
    unplaced.sort(key=lambda item: rng.choice(easy_to_hard).difficulty if item.difficulty is None else item.difficulty)
    for (step, index), item in zip(vacancies, unplaced, strict=True):
        step.ids[index] = item.id
