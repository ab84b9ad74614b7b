"""The job of a rolling fit: running sums, and the rows of a window where those do not serve."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fastwls._covariance.choice import estimate
from fastwls._covariance.covariance import from_meat
from fastwls._engine.limits import LOG_WEIGHT, NOBS, PIECE_WORK, PINNED, SCALE
from fastwls._engine.raw import fingerprint
from fastwls._engine.rows import Rows
from fastwls._errors import DataChangedError
from fastwls._fit import solve_rows
from fastwls._input.arrays import as_floats
from fastwls._input.read import with_columns
from fastwls._many.job import Advance, Positions, Table, ignore, new_table
from fastwls._many.ordered import Ordered
from fastwls._many.status import Status, is_fitted
from fastwls._result.model import Model
from fastwls._result.result import Result
from fastwls._types import Floats, Numbers

# Positions under one fingerprint, so that checking one window does not read all the rows.
FINGERPRINT_ROWS = 1 << 18


@dataclass
class Windows(Ordered):
    """The window at position k holds the positions from starts[k] to k, and is the member of its last row."""

    kind: ClassVar[str] = "rolling"
    bounds: Positions
    starts: Positions
    # The length of a full window, or 0.
    full: int
    # 0 waits for a full window instead.
    min_obs: int
    # A weight fades by exp(-decay * its age on the clock).
    clock: Floats | None
    decay: float

    @property
    def decays(self) -> bool:
        return self.clock is not None

    def fading_rows(self) -> Rows:
        rows = self.ordered_rows()
        if self.clock is not None:
            rows = with_columns(rows, rows.X, rows.y, rows.weights) if self.order is None else rows
            rows.fade(self.clock, self.decay)
        return rows

    def hashes(self, start: int, stop: int) -> Numbers:
        """The fingerprints that cover these positions."""
        rows, firsts = self.ordered_rows(), range(start - start % FINGERPRINT_ROWS, stop, FINGERPRINT_ROWS)
        return np.array([fingerprint(rows, first, first + FINGERPRINT_ROWS) for first in firsts], np.uint64)

    def fill_checked(self, table: Table, advance: Advance, output: str = "resid") -> None:
        self.fill(table, advance, output)
        self.check(self.hashes(0, self.count))

    def fill(self, table: Table, advance: Advance, output: str = "resid") -> None:
        robust = self.cov_type != "nonrobust" and "per_row" not in table
        self.slide(table, ignore if robust else advance, output)
        if not robust:
            return
        fitted = is_fitted(table["status"])
        advance(self.count - int(fitted.sum()))
        members = np.flatnonzero(fitted)
        ranges = self.by_row(self.starts), self.by_row(np.arange(1, self.count + 1))
        # Under decay only the running sums know the scale and the degrees of freedom.
        target = table | new_table(self.count, self.size) | {"bse": table["bse"]} if self.decays else table
        self.fill_ranges(self.fading_rows(), target, advance, output, ranges, members)
        if target is not table:
            table["status"][members] = np.maximum(table["status"][members], target["status"][members])
            table["flags"][members] |= target["flags"][members] & PINNED

    def slide(self, table: Table, advance: Advance, output: str) -> None:
        """Classical fits, from running sums."""
        rows, ahead = self.fading_rows(), output == "resid_ahead"
        span = 0 if self.min_obs else min(self.full, self.count + 1)
        rule = {"starts": self.starts, "span": span, "min_obs": self.min_obs, "ahead": ahead}
        first, output = 0, "resid" if ahead else output
        while first < self.count:
            # A piece begins by summing a whole window, so it is no shorter than that.
            most = max(PIECE_WORK // (self.size + 8) ** 3, first + 1 - int(self.starts[first]))
            stop = min(first + most, self.count)
            longest = min(self.full, stop) or int((np.arange(first + 1, stop + 1) - self.starts[first:stop]).max())
            self.engine(rows, table, output, "nonrobust", first=first, count=stop - first, longest=longest, **rule)
            advance(stop - first)
            first = stop

    def per_row(self, output: str) -> Floats:
        values = self.run_per_row(output, self.count)
        if output == "resid_ahead":
            values = np.roll(values, 1)
            values[self.bounds[:-1]] = np.nan
        return self.by_row(values)

    def extent(self, member: int) -> tuple[int, int]:
        position = member if self.order is None else int((self.order == member).argmax())
        return int(self.starts[position]), position + 1

    def member_rows(self, member: int) -> Rows:
        return self.range_rows(*self.extent(member))

    def result(self, member: int, table: Table, model: Model) -> Result:
        if table["status"][member] == Status.WARM_UP:
            raise ValueError(f"the window that ends at row {member} is still warming up, and has no fit")
        assert self.fingerprints is not None
        start, stop = self.extent(member)
        found = self.hashes(start, stop)
        if not np.array_equal(found, self.fingerprints[start // FINGERPRINT_ROWS :][: len(found)]):
            raise DataChangedError
        rows = self.range_rows(start, stop)
        if self.clock is None:
            return self.refit(rows, model)
        fade = np.exp((self.clock[start:stop] - self.clock[stop - 1]) * self.decay)
        return self.faded_result(rows, fade, table["statistics"][:, member], model)

    def faded_result(self, rows: Rows, fade: Floats, statistics: Floats, model: Model) -> Result:
        """Detached, since whatever else a Result could do with these rows would take the decay for precision."""
        weights = np.ones(rows.count) if rows.weights is None else as_floats(rows.weights)
        faded = with_columns(rows, rows.X, rows.y, weights * fade)
        solution = solve_rows(faded, self.intercept)
        if self.cov_type == "nonrobust":
            variances = np.divide(statistics[SCALE], weights, out=np.zeros(rows.count), where=weights > 0)

            def meat(after: Floats | None = None) -> Floats:
                return solution.meat(faded, "known", after=after, multiplier=variances)[0]

            covariance = from_meat("nonrobust", solution, meat(), None, meat)
        else:
            covariance = estimate(self.cov_type, faded, solution)
        covariance.df, covariance.detail = float(statistics[NOBS]) - solution.rank, "under exponential decay"
        solution.arrays()["statistics"][[SCALE, LOG_WEIGHT]] = statistics[[SCALE, LOG_WEIGHT]]
        return Result(None, solution, covariance, model)
