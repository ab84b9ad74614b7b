"""The job of a batch: members that are slices of stacked arrays."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fastwls._engine.rows import Rows
from fastwls._input.read import with_columns
from fastwls._many.job import Advance, Job, Positions, Table, ignore, pieces
from fastwls._many.responses import SharedDesign
from fastwls._types import Data, Floats

# With fewer responses or rows than these, factoring the design once saves less than it costs.
FEWEST_RESPONSES = 8
FEWEST_SHARED_ROWS = 32
# Nor does it pay for its set-up with fewer numbers than this in all the designs together.
FEWEST_SHARED_NUMBERS = 1 << 17


def batch_axes(rows: Rows) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
    """The shape and strides of the leading axes of X, y and weights."""
    return [
        (array.shape[:-core], array.strides[:-core]) if isinstance(array, np.ndarray) else ((), ())
        for array, core in ((rows.X, 2), (rows.y, 1), (rows.weights, 1))
    ]


@dataclass
class Stack(Job):
    kind: ClassVar[str] = "batch"

    def strides(self) -> Positions:
        """Bytes from one member to the next, by argument and axis; 0 where the argument is shared."""
        own = [[stride * (size > 1) for size, stride in zip(*axes, strict=True)] for axes in batch_axes(self.rows)]
        return np.array([[0] * (max(1, len(self.shape)) - len(strides)) + strides for strides in own], np.intp)

    def fill(self, table: Table, advance: Advance, output: str = "resid") -> None:
        shared = None if "maps" in table or "per_row" in table else self.shared_design()
        if shared is None:
            self.fill_separately(table, advance, output, None)
            return
        responses = self.rows.y.reshape(self.count, -1)
        for first, count in pieces(0, self.count, self.piece_size(self.rows.count) * (self.size + 1), advance):
            doubtful = shared.fill(table, responses, slice(first, first + count))
            self.fill_separately(table, ignore, output, first + np.flatnonzero(doubtful))

    def fill_separately(self, table: Table, advance: Advance, output: str, members: Positions | None) -> None:
        layout = {"shape": np.array(self.shape or 1, np.intp, ndmin=1), "strides": self.strides(), "order": members}
        length = self.rows.count
        for first, count in pieces(
            0, self.count if members is None else len(members), self.piece_size(length), advance
        ):
            self.engine(self.rows, table, output, self.cov_type, first=first, count=count, longest=length, **layout)

    def shared_design(self) -> SharedDesign | None:
        """The factored design, if only y differs between members and they lie evenly spaced in memory."""
        y, length = self.rows.y, self.rows.count
        if self.count < FEWEST_RESPONSES or length < FEWEST_SHARED_ROWS:
            return None
        if self.count * length * self.size < FEWEST_SHARED_NUMBERS or self.strides()[::2].any():
            return None
        if y.shape[:-1] != self.shape or not (y.ndim == 2 or y.flags.c_contiguous):
            return None
        first = self.member_rows(0)
        return SharedDesign.of(with_columns(first, first.X, None, first.weights), self.intercept, self.cov_type)

    def member_rows(self, member: int) -> Rows:
        rows, index = self.rows, np.unravel_index(member, self.shape)

        def part(array: Data, core: int) -> Data:
            if not isinstance(array, np.ndarray) or array.ndim == core:
                return array
            return np.broadcast_to(array, self.shape + array.shape[-core:])[index]

        chosen = with_columns(rows, part(rows.X, 2), part(rows.y, 1), part(rows.weights, 1))
        chosen.names = rows.names
        return chosen

    def per_row(self, output: str) -> Floats:
        return self.run_per_row(output, self.count * self.rows.count).reshape(*self.shape, self.rows.count)
