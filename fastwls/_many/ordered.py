"""Jobs whose members are ranges of the rows, once those are put in order."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fastwls._engine.codes import ascends, sort_codes
from fastwls._engine.rows import Rows
from fastwls._input.labels import read_labels
from fastwls._many.job import Advance, Job, Positions, Table, select_rows
from fastwls._types import Data, Floats, Numbers


def arrange(rows: Rows, groups: Data) -> tuple[Numbers, Positions | None, Positions]:
    """The sorted keys, the rows in their order, and each group's bounds in that order.

    The order is None if the rows have it already. Rows that lack a key form a last group.
    """
    labels = read_labels(rows, groups, "groups")
    codes, count = labels.codes, len(labels.keys)
    if labels.absent is not None:
        codes, count = np.where(labels.absent, np.int32(count), codes), count + 1
    if ascends(codes):
        return labels.keys, None, np.searchsorted(codes, np.arange(count + 1, dtype=np.int32))
    return labels.keys, *sort_codes(codes, count, rows.threads)


@dataclass
class Ordered(Job):
    """Members that are ranges of positions. Position i is row order[i]."""

    order: Positions | None

    def ordered_rows(self) -> Rows:
        return self.rows if self.order is None else self.rows.take(self.order)

    def range_rows(self, start: int, stop: int) -> Rows:
        return select_rows(self.rows, slice(start, stop) if self.order is None else self.order[start:stop])

    def by_row(self, by_position: Numbers) -> Numbers:
        if self.order is None:
            return by_position
        result = np.empty_like(by_position)
        result[self.order] = by_position
        return result


@dataclass
class Groups(Ordered):
    kind: ClassVar[str] = "groups"
    bounds: Positions

    def fill(self, table: Table, advance: Advance, output: str = "resid") -> None:
        ranges = self.bounds[:-1], self.bounds[1:]
        self.fill_ranges(self.ordered_rows(), table, advance, output, ranges, np.arange(self.count))

    def member_rows(self, member: int) -> Rows:
        return self.range_rows(self.bounds[member], self.bounds[member + 1])

    def per_row(self, output: str) -> Floats:
        return self.by_row(self.run_per_row(output, self.rows.count))
