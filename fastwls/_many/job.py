"""What the three kinds of many fits share: options, the engine's table, and running it piece by piece."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastwls._covariance.choice import CovType, choose, estimate
from fastwls._engine.limits import LOG_WEIGHT, PIECE_WORK, ROW_WORK
from fastwls._engine.many import fit_many
from fastwls._engine.raw import fingerprint
from fastwls._engine.rows import Rows
from fastwls._engine.solution import OUTPUTS, RULES
from fastwls._errors import DataChangedError, require
from fastwls._fit import check_intercept, solve_rows
from fastwls._input.arrays import design_rows
from fastwls._input.read import with_columns
from fastwls._many.status import Status
from fastwls._result.model import Model
from fastwls._result.result import Result
from fastwls._result.stored import restore_rows, rows_state
from fastwls._types import Floats, Numbers, State

Positions: TypeAlias = NDArray[np.intp]
# The engine's output: arrays with one entry for each member.
Table: TypeAlias = dict[str, Numbers]
# Told of each piece's number of fits.
Advance: TypeAlias = Callable[[int], object]

# Ranges that run together differ in length by less than a factor of 2 ** (1 / this), so few lanes idle.
CLASSES_PER_DOUBLING = 2


def new_table(count: int, size: int, *, matrices: bool = False) -> Table:
    """The engine fills every entry, except in the matrices of a member that fails."""
    table: Table = {
        "params": np.empty((count, size)),
        "bse": np.empty((count, size)),
        "statistics": np.empty((LOG_WEIGHT + 1, count)),
        "rank": np.empty(count, np.int32),
        "flags": np.empty(count, np.uint8),
        "status": np.empty(count, np.uint8),
    }
    if matrices:
        table |= {name: np.full((count, size, size), np.nan) for name in ("maps", "meats")}
        table |= {name: np.full((count, size), np.nan) for name in ("effects", "ones")}
    return table


def read_options(rows: Rows, intercept: bool | None, cov_type: CovType) -> tuple[bool, str]:
    """Whether a constant is added, and the covariance's canonical name."""
    check_intercept(intercept, rows.width)
    choice = choose(cov_type, rows.weight_type)
    if not isinstance(choice, str):
        raise ValueError(
            f"many fits take cov_type 'nonrobust' or an HC type, not {type(choice).__name__}: "
            "for one member, use fits.at(position).with_cov(...)"
        )
    return bool(intercept), choice


def ignore(count: int) -> None:
    """The Advance of a call that shows no progress."""


def pieces(start: int, stop: int, most: int, advance: Advance) -> Iterator[tuple[int, int]]:
    """The first member and the number of members of each piece."""
    for first in range(start, stop, most):
        count = min(most, stop - first)
        yield first, count
        advance(count)


def select_rows(rows: Rows, index: slice | Positions) -> Rows:
    X = design_rows(rows.X, index)
    chosen = with_columns(rows, X, rows.y[index], None if rows.weights is None else rows.weights[index])
    chosen.names, chosen.labels = rows.names, None if rows.labels is None else rows.labels[index]
    return chosen


@dataclass
class Job(ABC):
    """The rows and options of many fits. It can be run again, for what the first run did not keep."""

    kind: ClassVar[str]
    rows: Rows
    intercept: bool
    cov_type: str
    shape: tuple[int, ...]
    # Hashes of the data, as the first run found it.
    fingerprints: NDArray[np.uint64] | None

    @abstractmethod
    def fill(self, table: Table, advance: Advance, output: str = "resid") -> None:
        """Fit every member. If the table has a "per_row", `output` goes there."""

    @abstractmethod
    def member_rows(self, member: int) -> Rows: ...

    @abstractmethod
    def per_row(self, output: str) -> Floats:
        """One value for each row of the input, in its order."""

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def size(self) -> int:
        """Coefficients of one member."""
        return self.rows.width + self.intercept

    @property
    def decays(self) -> bool:
        return False

    def run(self, *, progress: bool = False, matrices: bool = False) -> Table:
        table = new_table(self.count, self.size, matrices=matrices)
        if progress:
            with require("tqdm", "progress").tqdm(total=self.count, unit="fit", unit_scale=True) as bar:
                self.fill_checked(table, bar.update)
        else:
            self.fill_checked(table, ignore)
        return table

    def run_per_row(self, output: str, length: int) -> Floats:
        """The values in the order in which the engine reads the rows."""
        table = new_table(self.count, self.size) | {"per_row": np.full(length, np.nan)}
        self.fill_checked(table, ignore, output)
        return table["per_row"]

    def fill_checked(self, table: Table, advance: Advance, output: str = "resid") -> None:
        table["fingerprints"] = np.empty(self.count, np.uint64)
        self.fill(table, advance, output)
        self.check(table.pop("fingerprints"))

    def check(self, fingerprints: NDArray[np.uint64]) -> None:
        if self.fingerprints is None:
            self.fingerprints = fingerprints
        elif not np.array_equal(fingerprints, self.fingerprints):
            raise DataChangedError

    def result(self, member: int, table: Table, model: Model) -> Result:
        """Fit one member again, as `fit` would but with no warning."""
        assert self.fingerprints is not None
        rows, failed = self.member_rows(member), table["status"][member] >= Status.EMPTY
        if not failed and fingerprint(rows) != int(self.fingerprints[member]):
            raise DataChangedError
        result = self.refit(rows, model)
        if failed:
            raise DataChangedError
        return result

    def refit(self, rows: Rows, model: Model) -> Result:
        solution = solve_rows(rows, self.intercept)
        covariance = estimate(self.cov_type, rows, solution)
        rows.fingerprint = solution.fingerprint
        return Result(rows, solution, covariance, model)

    def engine(self, rows: Rows, table: Table, output: str, cov_type: str, **members: Any) -> None:
        # Per-row values do not depend on the covariance.
        rule = RULES["nonrobust" if "per_row" in table else cov_type]
        fit_many(rows, table, intercept=self.intercept, rule=rule, output=OUTPUTS[output], **members)

    def piece_size(self, length: int) -> int:
        """Members of this many rows in one piece."""
        slots = self.rows.width + 2
        return max(1, PIECE_WORK // ((length + 2 * slots) * slots * (ROW_WORK + slots // 2)))

    def fill_ranges(
        self,
        rows: Rows,
        table: Table,
        advance: Advance,
        output: str,
        ranges: tuple[Positions, Positions],
        members: Positions,
    ) -> None:
        """Fit these members, each a range of positions. Those of like length run together."""
        if len(members) == 0:
            return
        starts, stops = ranges
        lengths = stops[members] - starts[members]
        classes = (CLASSES_PER_DOUBLING * np.log2(lengths, dtype=np.float32)).astype(np.uint8)
        if classes.min() < classes.max():
            order = np.argsort(classes, kind="stable")
            members, lengths, classes = members[order], lengths[order], classes[order]
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(classes)) + 1).tolist(), len(members)]):
            longest = int(lengths[start:stop].max())
            for first, count in pieces(start, stop, self.piece_size(longest), advance):
                place = {"first": first, "count": count, "longest": longest}
                self.engine(rows, table, output, self.cov_type, starts=starts, stops=stops, order=members, **place)

    def state(self) -> State:
        return {field.name: getattr(self, field.name) for field in fields(self)} | {"rows": rows_state(self.rows)}

    @classmethod
    def restore(cls, state: State) -> Self:
        return cls(**{**state, "rows": restore_rows(state["rows"])})
