"""What each further pass takes from one chunk, and how those parts add up. Dask sends them between workers."""

from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from fastwls._engine.limits import PINNED_GAP
from fastwls._engine.raw import fingerprint
from fastwls._engine.solution import Solution
from fastwls._stream.chunk import Chunk
from fastwls._types import Floats

# Positions of rows with leverage 1 that are kept for the warning.
NAMED_ROWS = 8


class Part(Protocol):
    def merge(self, later: Self) -> Self:
        """This part and that of the rows that follow. Neither changes, since a lost task is run again."""


P = TypeVar("P", bound=Part)
Step = Callable[[Chunk], P]


class AddUp(Protocol):
    def __call__(self, step: Step[P]) -> P:
        """One pass over all the rows."""


class Seen(NamedTuple, Generic[P]):
    """A pass's sum, None before any row, with the number and the fingerprint of the rows that it came from."""

    part: P | None = None
    rows: int = 0
    fingerprint: int = 0

    @classmethod
    def of(cls, step: Step[P], chunk: Chunk) -> "Seen[P]":
        chunk.rows.track(chunk.origin)
        part = step(chunk)
        return cls(part, chunk.rows.count, chunk.rows.seen or fingerprint(chunk.rows, origin=chunk.origin))

    def merge(self, later: "Seen[P]") -> "Seen[P]":
        if self.part is None or later.part is None:
            return later if self.part is None else self
        return Seen(self.part.merge(later.part), self.rows + later.rows, (self.fingerprint + later.fingerprint) % 2**64)


class Refinement(NamedTuple):
    """The sums of Solution.measure. The gradient is a double-double, high + low."""

    plain: Floats
    high: Floats
    low: Floats

    @classmethod
    def of(cls, solution: Solution, response_only: bool, unit: bool, chunk: Chunk) -> "Refinement":
        sums, slots = solution.measure(chunk.rows, response_only, unit), solution.start + solution.size + 1
        return cls(sums[: -2 * slots], sums[-2 * slots : -slots], sums[-slots:])

    def merge(self, later: "Refinement") -> "Refinement":
        high, error = two_sum(self.high, later.high)
        return Refinement(self.plain + later.plain, *two_sum(high, error + (self.low + later.low)))


def two_sum(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """a + b, and exactly what its rounding lost."""
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


class Meat(NamedTuple):
    """The sum of an HC rule, and what is known of the rows with leverage 1."""

    gram: Floats
    top_leverage: float
    rows: int
    pinned: int
    pinned_gram: Floats | None
    positions: tuple[int, ...]

    @classmethod
    def of(cls, solution: Solution, rule: str, after: Floats | None, top_leverage: float, chunk: Chunk) -> "Meat":
        rows = chunk.rows
        gram, pinned, top = solution.meat(rows, rule, after=after, top_leverage=top_leverage)
        if not pinned:
            return cls(gram, top, rows.count, 0, None, ())
        positions = np.flatnonzero(solution.per_row(rows, "leverage") > 1 - PINNED_GAP)[:NAMED_ROWS]
        return cls(gram, top, rows.count, pinned, solution.meat(rows, "pinned")[0], tuple(positions.tolist()))

    def merge(self, later: "Meat") -> "Meat":
        grams = [gram for gram in (self.pinned_gram, later.pinned_gram) if gram is not None]
        return Meat(
            self.gram + later.gram,
            max(self.top_leverage, later.top_leverage),
            self.rows + later.rows,
            self.pinned + later.pinned,
            np.sum(grams, axis=0) if grams else None,
            (*self.positions, *(self.rows + row for row in later.positions))[:NAMED_ROWS],
        )
