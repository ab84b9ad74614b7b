"""The first pass: a running total of chunks, in O(p^2) memory."""

from typing import NamedTuple

import numpy as np

from fastwls._engine.raw import copy_rows, fingerprint
from fastwls._engine.rows import Refusal, Rows
from fastwls._engine.solution import Solution, solve
from fastwls._input.faults import explain
from fastwls._input.read import columns_of
from fastwls._stream.chunk import Columns, Options
from fastwls._stream.factor import Factor, check_range, combine, from_plain_rows, from_solution

# Parts wait to be combined together, which shares out NumPy's overhead: at most this many, and this many numbers.
MOST_WAITING = 32
MOST_WAITING_NUMBERS = 1 << 16
# A factor costs O(p^3) however few its rows, so short chunks are gathered first. The buffer has this many rows,
# or ROWS_PER_COLUMN for each column if that is more, and takes chunks up to a quarter of its length.
BUFFER_ROWS = 2048
ROWS_PER_COLUMN = 4
# Doubles in a cache line.
LINE = 8

# A sweep empties the cache, after which making one factor takes as long as making several.
Part = Factor | Solution


def merged(parts: list[Part]) -> Factor:
    factors = [from_solution(part) if isinstance(part, Solution) else part for part in parts]
    return combine(factors) if len(factors) > 1 else factors[0]


class Moments(NamedTuple):
    """All that the first pass keeps. The columns are None until a row is seen, the factor until one has weight."""

    columns: Columns | None = None
    factor: Factor | None = None

    def merge(self, other: "Moments") -> "Moments":
        columns = other.columns.join(self.columns) if other.columns else self.columns
        if self.factor and other.factor:
            return Moments(columns, combine([self.factor, other.factor]))
        return Moments(columns, self.factor or other.factor)


class Total:
    """A chunk that `add` refuses changes nothing, and `moments` changes nothing either."""

    def __init__(self, options: Options, start: Moments | None = None) -> None:
        self.options = options
        self.columns = start.columns if start else None
        self.parts: list[Part] = [start.factor] if start and start.factor else []
        # A row for each column of X, for y and for the weights. The first `filled` places are in use.
        self.buffer = np.empty((0, 0))
        self.filled = 0
        # Whether the last chunk had a constant column; None where the next has to be looked at.
        self.has_constant: bool | None = None

    def add(self, rows: Rows, origin: int | None = None) -> int:
        """Take in the rows. If given an origin, return their fingerprint."""
        columns = Columns.of(rows).join(self.columns)
        if (mark := self.gather(rows, origin or 0)) is None:
            part, mark = self.reduce(rows, origin or 0)
            self.parts = self.extended(part, rows.width)
        self.columns = columns
        if origin is None:
            return 0
        return fingerprint(rows, origin=origin) if mark is None else mark

    def moments(self) -> Moments:
        parts = self.parts if (last := self.buffered()) is None else [*self.parts, last]
        return Moments(self.columns, merged(parts) if parts else None)

    def extended(self, part: Part | None, width: int) -> list[Part]:
        if part is None:
            return self.parts
        parts = [*self.parts, part]
        return [merged(parts)] if len(parts) > min(MOST_WAITING, MOST_WAITING_NUMBERS // (width + 2) ** 2) else parts

    def gather(self, rows: Rows, origin: int) -> int | None:
        """Copy a short chunk into the buffer, for its fingerprint. None if it is long, or needs a closer look."""
        count, width = rows.count, rows.width
        capacity = max(BUFFER_ROWS, ROWS_PER_COLUMN * width)
        if 4 * count > capacity:
            return None
        if len(self.buffer) != width + 2:
            # An odd number of cache lines spreads the columns over the cache's sets.
            self.buffer = np.empty((width + 2, LINE * ((capacity // LINE + 1) | 1)))
        if self.filled + count > capacity:
            self.parts, self.filled = self.extended(self.buffered(), width), 0
        if (mark := copy_rows(rows, self.buffer, self.filled, origin)) is not None:
            self.filled += count
        return mark

    def buffered(self) -> Part | None:
        if not self.filled:
            return None
        block = self.buffer[:, : self.filled]
        rows = Rows(block[:-2].T, block[-2], block[-1], "raise", self.options.weight_type, self.options.threads)
        return Total(self.options).reduce(rows, 0)[0]

    def reduce(self, rows: Rows, origin: int) -> tuple[Part | None, int | None]:
        """The rows' part, unless none has weight, and their fingerprint if it came for free."""
        try:
            return self.sweep(rows, origin)
        except Refusal as refusal:
            reason = refusal.args[0]
            if reason == "no rows":
                return None, None
            if reason == "not finite":
                raise explain(refusal, rows) from None
        try:
            with np.errstate(over="ignore", invalid="ignore"):
                return check_range(from_plain_rows(rows)), None
        except Refusal as refusal:
            raise explain(refusal, rows) from None

    def sweep(self, rows: Rows, origin: int) -> tuple[Part, int]:
        """Solve with X's own constant if it has one: beside an added constant it would cost a second sweep."""
        own = seems_to_have_constant(rows) if self.has_constant is None else self.has_constant
        solution = solve(rows, not own, True, origin)
        if solution.start:
            solution = solve(rows, True, True, origin)
        self.has_constant = solution.constant >= 0 if solution.regular else None
        return solution if solution.regular else check_range(from_solution(solution)), solution.fingerprint


def seems_to_have_constant(rows: Rows) -> bool:
    """A guess from a few rows. A wrong one costs only time."""
    some = slice(None, None, max(1, rows.count // 16))
    if isinstance(rows.X, tuple):
        sample = np.array([column[some] for column in columns_of(rows)]).T
    else:
        sample = np.asarray(rows.X[some])
    return bool(((sample == sample[0]).all(axis=0) & (sample[0] != 0)).any())
