"""How each variance function is estimated from a fit's residuals.

With d = 1 - h (or 1, for maximum likelihood), each minimises sum(e^2/v + d log v) over the variances
v that it allows. Iterated with the fit, that gives the REML (or ML) estimate.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from fastwls._engine.elementwise import are_positive
from fastwls._engine.gamma import descend
from fastwls._engine.limits import PINNED_GAP
from fastwls._engine.rows import Refusal, Rows
from fastwls._engine.solution import Solution, solve
from fastwls._input.arrays import as_design, as_floats, design_columns
from fastwls._input.domain import Live, as_live, live_part, refuse_values
from fastwls._input.read import columns_of, common_index, find_column, live_rows, names_of, read_vector
from fastwls._result.variance import FittedExponential, FittedPower, FittedVariance, log_base
from fastwls._types import Data, Floats, frozen
from fastwls.variance import Exponential, Power, PowerOfMean, VarianceFunction

# Weights are rescaled if their logs would centre beyond this, and refused if they span more.
LOG_RANGE = 200.0

DIVERGES = (
    "the estimate of the variance function diverges: it gives nearly all the weight to a few rows, which are then "
    "fitted exactly. Use a given power, a function with fewer parameters or, in place of iterating, method='two-step'."
)


@dataclass(frozen=True)
class Stage:
    """A fit on the way to the final one."""

    rows: Rows
    solution: Solution


@dataclass(frozen=True)
class Variable:
    name: str
    # As FittedVariance.sources.
    source: int | str | None
    values: Data


def is_single(given: Data) -> bool:
    return given is None or np.isscalar(given)


def find_variable(function: VarianceFunction, given: Data, rows: Rows, argument: str) -> Variable:
    names = names_of(rows)
    if isinstance(given, str) and given not in names and function._lookup is not None:
        return Variable(given, given, function._lookup(given))
    if is_single(given):
        position = find_column(given, names, argument)
        return Variable(names[position], position, columns_of(rows)[position])
    return Variable(argument, None, given)


def find_variables(function: Exponential, rows: Rows) -> list[Variable]:
    """A list or a short array of integers names columns; anything with a row for each row of X holds values."""
    given = [function.columns] if is_single(function.columns) else function.columns
    listed = isinstance(given, list | tuple | range) and all(isinstance(item, str | int | np.integer) for item in given)
    if len(given) == 0:
        raise ValueError("columns must name at least one variable")
    if (listed and len(given) < rows.count) or (getattr(given, "ndim", 0) == 1 and len(given) < rows.count):
        return [find_variable(function, item, rows, "columns") for item in given]
    common_index(rows.labels, given, "columns")
    design, names = as_design(given, "columns")
    columns = design_columns(design)
    return [Variable(names[j] if names else f"z{j}", None, column) for j, column in enumerate(columns)]


class VarianceModel(ABC):
    """A variance function while it is estimated. Its vectors hold the rows that count."""

    variables: list[Variable]
    live: Live
    # Whether the weights depend on a fit at all, and whether on its residuals.
    needs_fit = needs_residuals = True

    def __init__(self, rows: Rows, method: str) -> None:
        self.rows, self.method = rows, method

    def residuals(self, stage: Stage) -> tuple[Floats, Floats]:
        """Squared residuals, and the degrees of freedom that each carries."""
        if self.method == "ml":
            squares = stage.solution.per_row(stage.rows, "resid")[self.live]
            return np.square(squares, out=squares), np.ones(len(squares))
        degrees, squares = stage.solution.per_row(stage.rows, "deletion")[self.live].T
        np.square(squares, out=squares)
        if stage.rows.weights is not None:
            squares /= stage.rows.weights[self.live]
        np.subtract(1, degrees, out=degrees)
        if degrees.min() < PINNED_GAP:
            squares[degrees < PINNED_GAP] = degrees[degrees < PINNED_GAP] = 0
        return squares, degrees

    def in_full(self, values: Floats) -> Floats:
        """With 0 for the deleted rows."""
        if isinstance(self.live, slice):
            return values
        full = np.zeros(self.rows.count)
        full[self.live] = values
        return full

    @abstractmethod
    def update(self, stage: Stage | None) -> Floats:
        """Estimate from this fit, and return the weights."""

    @abstractmethod
    def fitted(self, previous: Stage | None, final: Stage, common: dict[str, Any]) -> FittedVariance: ...


class LogLinear(VarianceModel):
    """Power, PowerOfMean and Exponential: the log variance is linear in some regressors."""

    def __init__(self, function: Power | PowerOfMean | Exponential, rows: Rows, method: str) -> None:
        super().__init__(rows, method)
        self.of_mean, self.is_power = isinstance(function, PowerOfMean), not isinstance(function, Exponential)
        if isinstance(function, Exponential):
            self.variables = find_variables(function, rows)
        else:
            self.variables = (
                [find_variable(function, function.column, rows, "column")] if isinstance(function, Power) else []
            )
        power = getattr(function, "power", None)
        self.needs_residuals = power is None
        self.needs_fit = self.needs_residuals or self.of_mean
        self.coefficients = np.array([float(power or 0)] * (len(self.variables) or 1))
        # The same with 0 for NaN.
        self.slopes = self.coefficients
        columns = [
            np.ascontiguousarray(as_floats(read_vector(rows, variable.values, variable.name)))
            for variable in self.variables
        ]
        self.live = live_part(rows)
        if rows.missing == "drop":
            self.live = as_live(reduce(np.logical_and, (~np.isnan(column) for column in columns), live_rows(rows)))
        for column, variable in zip(columns, self.variables, strict=True):
            if not are_positive(column):
                rule = "the variance function needs finite values"
                refuse_values(column, ~np.isfinite(column), self.live, rows.labels, variable.name, rule)
        if isinstance(function, Power):
            self.take_base(columns[0], self.variables[0].name)
        else:
            self.regressors = tuple(column[self.live] for column in columns)

    def take_base(self, values: Floats, name: str) -> None:
        self.sign = -1.0 if 2 * np.count_nonzero(values[self.live] < 0) > len(values[self.live]) else 1.0
        self.regressors = (log_base(values, self.sign, self.live, self.rows.labels, name),)

    def update(self, stage: Stage | None) -> Floats:
        if stage is not None and self.of_mean:
            self.take_base(stage.solution.per_row(stage.rows, "fittedvalues"), "the fitted mean")
        if stage is not None and self.needs_residuals:
            self.coefficients = gamma_regression(
                self.regressors, *self.residuals(stage), self.slopes, self.rows.threads
            )
            self.slopes = np.where(np.isnan(self.coefficients), 0, self.coefficients)
            if self.is_power and np.isnan(self.coefficients[0]):
                raise ValueError("the base of the variance function is constant, so its power cannot be estimated")
        logs = reduce(np.add, map(np.multiply, self.slopes, self.regressors))
        low, high = (logs.min(), logs.max()) if len(logs) else (0, 0)
        if high - low > LOG_RANGE:
            raise ValueError(DIVERGES if self.needs_residuals else "this power gives weights too far apart to fit with")
        self.offset = float(low + high) / 2 if abs(low + high) > LOG_RANGE else 0.0
        return np.exp(np.subtract(self.offset, logs, out=logs), out=logs)

    def fitted(self, previous: Stage | None, final: Stage, common: dict[str, Any]) -> FittedVariance:
        parameters = int(np.count_nonzero(np.isfinite(self.coefficients))) if self.needs_residuals else 0
        common = common | {"coefficients": frozen(self.coefficients), "offset": self.offset, "parameters": parameters}
        if not self.is_power:
            return FittedExponential(**common)
        if previous is None or not self.of_mean:
            return FittedPower(**common, sign=self.sign, mean=None)
        common["names"] = ("fitted",)
        return FittedPower(**common, sign=self.sign, mean=previous.solution)


def gamma_regression(
    regressors: tuple[Floats, ...], squares: Floats, degrees: Floats, start: Floats, threads: int | None
) -> Floats:
    """The slopes of the log variance that minimise sum(squares/v + degrees log v); NaN for a dependent regressor."""
    try:
        basis = solve(Rows(regressors, None, degrees, threads=threads), True)
    except Refusal:
        raise ValueError(
            "the squares of the variance function's variables overflow or underflow: rescale them"
        ) from None
    root, c = basis.total_weight**0.5, np.zeros(basis.size)
    if np.count_nonzero(start):
        c[1:] = np.einsum("ij,j->i", basis.triangle()[1:-1, 1:-1], start) / root
    if not descend(basis, Rows(regressors, None, squares, threads=threads), c):
        raise ValueError(DIVERGES)
    # The basis has no response, so its own coefficients are 0, or NaN for a dropped column.
    return (basis.params + (basis.coefficient_map() * c).sum(1) * root)[1:]
