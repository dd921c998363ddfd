"""Merging one optimiser step's sequences into token trees, in rows that fit a token budget."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from ...curriculum.chat.examples import TokenSequence, shared_length
from ...eval.models.tree import Branch

MIN_TRUNK = 64
"""A shorter prefix does not repay a forward pass of its own."""
MAX_NESTING = 64
PREFIX_GRAIN = 128
"""Conversations part a few tokens after their menu. Rounded down to this, their prefixes are the same."""


@dataclass
class Row:
    """The distinct tokens of some sequences. Slots number the tokens of the trunks before it first, then its own."""

    depth: int
    """How many tokens those trunks hold."""
    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    branches: list[Branch] = field(default_factory=list)
    predictors: list[int] = field(default_factory=list)
    """For each trained token, the row offset that predicts it. At a branch point, one offset predicts several."""
    labels: list[int] = field(default_factory=list)
    behind: "list[Row]" = field(default_factory=list)
    """If it is a trunk: the rows that run against its keys and values while it stays in memory."""

    def add(self, sequence: TokenSequence, shared: int, end: int | None = None) -> None:
        """Add a sequence's inputs up to `end`. The first `shared` are those of the last branch."""
        inputs = sequence.tokens[:-1][:end]
        path = list(self.branches[-1].path[:shared] if self.branches else range(shared))
        if new := len(inputs) - shared:
            first_slot = self.depth + len(self.tokens)
            path += range(first_slot, first_slot + new)
            self.tokens += inputs[shared:].tolist()
            self.positions += range(shared, len(inputs))
            opening = min(shared, int(sequence.trained[0])) // PREFIX_GRAIN * PREFIX_GRAIN
            self.branches.append(Branch(new, path, max(self.depth, opening)))
        trained = sequence.trained[(sequence.trained > self.depth) & (sequence.trained <= len(inputs))]
        self.predictors += [path[position - 1] - self.depth for position in trained.tolist()]
        self.labels += sequence.tokens[trained].tolist()

    @property
    def computed_tokens(self) -> int:
        return len(self.tokens) + sum(row.computed_tokens for row in self.behind)


def pack(sequences: Sequence[TokenSequence], row_tokens: int) -> list[Row]:
    """The budget changes memory and speed, never the gradient.

    A row outgrows it only for a stretch of one sequence, so the tokens in memory at once are at most the longest
    sequence and one budget.
    """
    longest = max(len(sequence.tokens) for sequence in sequences)
    return _rows(by_prefix(sequences), 0, row_tokens, max(MIN_TRUNK, row_tokens // 16, longest // MAX_NESTING))


def _rows(ordered: list[TokenSequence], depth: int, row_tokens: int, min_trunk: int) -> list[Row]:
    """For what follows the first `depth` inputs, which these sequences have in common."""
    trunks: list[Row] = []
    rows: list[Row] = []
    last = None
    for family in _families(ordered, depth + min_trunk):
        distinct = distinct_tokens(family) - depth
        if len(family) > 1 and distinct > row_tokens:
            trunk, end = Row(depth), overlap(family[0], family[-1])
            for sequence in family:
                trunk.add(sequence, end if trunk.tokens else depth, end)
            longer = [sequence for sequence in family if len(sequence.tokens) - 1 > end]
            trunk.behind = _rows(longer, end, row_tokens, min_trunk)
            trunks.append(trunk)
            continue
        if last is None or len(rows[-1].tokens) + distinct > row_tokens:
            rows.append(Row(depth))
            last = None
        for sequence in family:
            rows[-1].add(sequence, depth if last is None else overlap(last, sequence))
            last = sequence
    return trunks + rows


def by_prefix(sequences: Sequence[TokenSequence]) -> list[TokenSequence]:
    """In this order, a sequence shares the most with its neighbours."""
    return sorted(sequences, key=lambda sequence: sequence.tokens[:-1].tobytes())


def distinct_tokens(ordered: Sequence[TokenSequence]) -> int:
    """How many are computed for sequences that are `by_prefix`, if each prefix is computed once."""
    return sum(len(sequence.tokens) - 1 for sequence in ordered) - sum(overlap(*pair) for pair in pairwise(ordered))


def overlap(first: TokenSequence, second: TokenSequence) -> int:
    return shared_length(first.tokens[:-1], second.tokens[:-1])


def _families(ordered: list[TokenSequence], least: int) -> Iterator[list[TokenSequence]]:
    """Runs of sequences with at least so many inputs in common."""
    start = 0
    for end in range(1, len(ordered) + 1):
        if end == len(ordered) or overlap(ordered[end - 1], ordered[end]) < least:
            yield ordered[start:end]
            start = end
