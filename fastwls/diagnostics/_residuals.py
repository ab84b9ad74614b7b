"""A result's rows as the tests and plots see them: which count, how often, and with what residual."""

from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fastwls._engine.rows import Refusal, Rows
from fastwls._engine.solution import Solution, solve
from fastwls._input.arrays import as_design, as_floats, design_columns
from fastwls._input.read import columns_of, common_index, find_column, live_rows, names_of, read_vector
from fastwls._result.result import Result, check_result
from fastwls._types import Data, Floats, Numbers

Design = Numbers | tuple[Numbers, ...]


class Residuals:
    """Building one sweeps the rows, which checks that they are unchanged; after that NumPy may read them."""

    def __init__(self, res: Result, what: str) -> None:
        check_result(res, what)
        self.rows, self.solution = res._attached(what), res._solution
        self.nobs, self.encoding = res.nobs, res._model.encoding
        # Only precision weights say that a row's error is smaller. The others say how many rows it stands for.
        self.precision = self.rows.weight_type == "precision" or self.rows.weights is None
        # One for each row of the input, and this object's own.
        self.values = self.solution.per_row(self.rows, "wresid" if self.precision else "resid")
        complete = self.precision and self.nobs == self.rows.count
        self.live: NDArray[np.bool_] | None = None if complete else live_rows(self.rows)
        if self.live is not None:
            self.values[~self.live] = 0

    @classmethod
    def for_test(cls, res: Result, what: str) -> Self:
        residuals = cls(res, what)
        if residuals.rows.weight_type == "sampling":
            raise ValueError(
                f"{what} is not valid under sampling weights, which say nothing about the errors' variance. "
                "The fit's robust errors need no such test; to study the errors, fit without the weights."
            )
        return residuals

    @property
    def reason(self) -> str | None:
        """Why the residuals say nothing about the errors, if so."""
        if self.nobs <= self.solution.rank:
            return "no residual degrees of freedom are left"
        return "the fit is exact, so the residuals are rounding noise" if self.solution.exact else None

    @property
    def has_intercept(self) -> bool:
        """Whether the fit put a constant before the columns of X."""
        return self.solution.intercept

    @property
    def names(self) -> tuple[str, ...]:
        return names_of(self.rows)

    @property
    def weighted(self) -> bool:
        """Whether the rows differ in precision."""
        return self.precision and self.rows.weights is not None

    @property
    def positions(self) -> Numbers:
        """Of the rows that count."""
        return np.arange(self.rows.count) if self.live is None else np.flatnonzero(self.live)

    def kept(self, values: Numbers) -> Floats:
        """The entries of the rows that count."""
        return as_floats(values if self.live is None else values[self.live])

    @cached_property
    def counts(self) -> Floats | None:
        """How many rows each kept row stands for; None if one each. They add up to `nobs`."""
        if self.precision:
            return None
        counts = self.kept(self.rows.weights)
        return counts if self.rows.weight_type == "frequency" else counts * (self.nobs / counts.sum())

    @cached_property
    def fitted(self) -> Floats:
        return self.solution.per_row(self.rows, "fittedvalues")

    def masked_weights(self, chosen: NDArray[np.bool_]) -> Numbers:
        """The fit's weights in the chosen rows, and 0 elsewhere."""
        return chosen if self.rows.weights is None else np.where(chosen, as_floats(self.rows.weights), 0)

    def refit(self, X: Design, y: Numbers, weights: Numbers | None, intercept: bool) -> tuple[Rows, Solution]:
        """An auxiliary fit. It may drop columns or be exact, which is for the caller to judge."""
        rows = Rows(X, y, weights, self.rows.missing, self.rows.weight_type, self.rows.threads)
        try:
            return rows, solve(rows, intercept)
        except Refusal:
            raise ValueError("the test's regressors are too large or too small to square: rescale them") from None

    def along(self, by: Data, argument: str) -> tuple[Numbers, str]:
        """A value for each row, and its label: None for the fitted values, a column of X or of a formula's data."""
        if by is None:
            return self.fitted, "Fitted value"
        if isinstance(by, str) and by not in self.names and self.encoding is not None:
            return self.along(self.encoding.column(by), argument)[0], by
        if np.isscalar(by):
            column = find_column(by, self.names, argument)  # type: ignore[arg-type]
            return columns_of(self.rows)[column], self.names[column]
        values = read_vector(self.rows, by, argument)
        self.check_finite(values, argument)
        name = getattr(by, "name", None)
        return values, name if isinstance(name, str) else "Given value"

    def regressors(self, Z: Data) -> tuple[Design, bool]:
        """The columns that Z stands for, and whether they lack a constant."""
        if Z is None:
            return self.rows.X, self.has_intercept or not self.solution.centred
        if isinstance(Z, str) and Z == "fitted":
            return (self.fitted,), True
        listed = [Z] if isinstance(Z, str) else Z
        if isinstance(listed, list | tuple) and listed and all(isinstance(name, str) for name in listed):
            if self.encoding is None and isinstance(Z, str) and Z not in self.names:
                raise ValueError(f"Z must be 'fitted', name columns of X, or hold a row for each row of X, not {Z!r}")
            return tuple(self.along(name, "Z")[0] for name in listed), True
        design, names = as_design(Z, "Z")
        columns = design_columns(design)
        if not columns:
            raise ValueError("Z has no columns")
        if len(columns[0]) != self.rows.count:
            raise ValueError(f"Z has {len(columns[0]):,} rows, but X has {self.rows.count:,}")
        common_index(self.rows.labels, Z, "Z")
        for j, column in enumerate(columns):
            self.check_finite(column, f"column {names[j] if names else j!r} of Z")
        return design, True

    def check_finite(self, values: Numbers, argument: str) -> None:
        bad = ~np.isfinite(as_floats(values))
        if self.live is not None:
            bad &= self.live
        if bad.any():
            raise ValueError(f"{argument} is missing or infinite in row {bad.argmax()}, which the fit used")


def order_statistics(values: Floats, counts: Floats | None, ranks: Numbers) -> Floats:
    """The values at these places, counted from 0, among the sorted and repeated rows."""
    if counts is None:
        return np.sort(values)[ranks]
    order = np.argsort(values)
    return values[order[np.searchsorted(np.cumsum(counts[order])[:-1], ranks, side="right")]]


def standardised(values: Floats, counts: Floats | None) -> Floats:
    """With mean 0 and mean square 1; all zero if the values are equal."""
    centred = values - np.average(values, weights=counts)
    if largest := max(centred.max(), -centred.min()):
        centred /= largest  # so that no square overflows
        centred /= np.sqrt(np.average(centred * centred, weights=counts))
    return centred
