"""Fitted variance functions: what `Result.variance` holds."""

from abc import ABC, abstractmethod
from collections.abc import Sequence, Sized
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastwls._algebra import root_of
from fastwls._covariance.choice import estimate
from fastwls._covariance.covariance import Covariance, Estimator
from fastwls._covariance.pinned import named
from fastwls._engine.elementwise import are_positive
from fastwls._engine.matrices import sandwich
from fastwls._engine.rows import Rows
from fastwls._engine.solution import Solution, restore_solution
from fastwls._input.arrays import as_design, as_floats, as_vector, design_columns
from fastwls._input.domain import refuse_values
from fastwls._input.faults import name_row
from fastwls._input.labels import encode
from fastwls._input.matching import comparable
from fastwls._input.read import columns_of
from fastwls._result.model import Model
from fastwls._result.new_rows import linear_predictor, read_new
from fastwls._types import Data, Floats, State, frozen

Degrees: TypeAlias = float | Floats

SIGNS = {1.0: "positive", -1.0: "negative"}
# Approximate degrees of freedom have reciprocals that are multiples of 1 over this, so that many new rows
# need few t quantiles. That moves a quantile by about 1e-4. The number is a multiple of most small df.
DEGREE_STEPS = 27_720


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedVariance(ABC):
    """A variance function as estimated. A row's variance is the result's `scale` over its weight."""

    kind: ClassVar[str]
    method: str
    # Fits made with estimated weights, and whether those had settled. Two-step estimates count as settled.
    iterations: int
    converged: bool
    # How many were estimated, beside the scale.
    parameters: int
    # For each variable its name, and where new rows hold it: a column of X, a name in their data, or nowhere.
    names: tuple[str, ...]
    sources: tuple[int | str | None, ...]
    # How to read new rows, and the columns that they have.
    inputs: Model
    width: int

    @abstractmethod
    def formula(self) -> str: ...

    @abstractmethod
    def evaluate(self, variables: Sequence[Data], labels: Any, drop: bool) -> Floats:
        """Weights from the function's variables. With `drop`, a missing value gives NaN."""

    def describe(self) -> str:
        """The function and how it was found, in a few words."""
        return f"{self.formula()} ({self.method}{'' if self.converged else ', not converged'})"

    def weights(self, X: Data) -> Floats:
        """The weights of new rows, given as for `Result.predict`."""
        return self.supply(X, read_new(X, self.inputs, self.width))

    def weights_at(self, values: Data) -> Floats:
        """The weights at these values of the function's own variables: x, the mean, the columns of Z, or labels."""
        if len(self.names) == 1:
            values = values[()] if isinstance(values, np.ndarray) else values
            single = np.isscalar(values) or not isinstance(values, Sized)
            return self.evaluate([[values] if single else values], None, False)
        columns = design_columns(as_design(values, "values", self.names)[0])
        if len(columns) != len(self.names):
            raise ValueError(f"values has {len(columns)} columns, but the variance function has {len(self.names)}")
        return self.evaluate(columns, None, False)

    def supply(self, X: Data, new: Rows) -> Floats:
        weights = self.evaluate(self.variables(X, new), new.labels, new.missing == "drop")
        if len(weights) != new.count:
            raise ValueError(f"the variance function's variables have {len(weights):,} rows, but X has {new.count:,}")
        return weights

    def variables(self, X: Data, new: Rows) -> list[Data]:
        if None in self.sources:
            raise ValueError(
                "the variance function was given an array, so X does not determine the new rows' weights: "
                "pass weights=res.variance.weights_at(values)"
            )
        return [
            columns_of(new)[at] if isinstance(at, int) else self.inputs.encoding.column(at, X) for at in self.sources
        ]

    def estimate(self, choice: str | Estimator, rows: Rows, solution: Solution) -> Covariance:
        return estimate(choice, rows, solution)

    def interval_degrees(
        self, solution: Solution, covariance: Covariance, new: Rows, weights: Floats | None, df: Degrees
    ) -> Degrees:
        """Degrees of freedom for the new rows' means or, given weights, observations. `df` are the covariance's."""
        return df

    def detach(self) -> Self:
        return replace(self, inputs=self.inputs.detach())

    def state(self) -> State:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        stored = {name: value.state() for name, value in values.items() if isinstance(value, Model | Solution)}
        return {"kind": self.kind, **values, **stored}

    def __repr__(self) -> str:
        return f"<fastwls variance function: {self.describe()}>"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedExponential(FittedVariance):
    """Weights exp(offset - Z @ coefficients). A variable that adds nothing to the others has a NaN coefficient."""

    kind = "exponential"
    coefficients: Floats
    # Zero, unless the weights would then overflow or underflow.
    offset: float

    def formula(self) -> str:
        terms = [f"{value:+.4g} {name}" for value, name in zip(self.coefficients, self.names, strict=True)]
        return f"exp({' '.join(term for term in terms if not term.startswith('+nan')).removeprefix('+') or 0})"

    def regressor(self, values: Floats, name: str, labels: Any) -> Floats:
        return values

    def evaluate(self, variables: Sequence[Data], labels: Any, drop: bool) -> Floats:
        exponent: Any = self.offset
        for variable, name, coefficient in zip(variables, self.names, np.nan_to_num(self.coefficients), strict=True):
            values = as_floats(as_vector(variable, name, len(variables[0])))
            bad = np.isinf(values) if drop else ~np.isfinite(values)
            refuse_values(values, bad, slice(None), labels, name, "the variance function needs finite values")
            exponent = exponent - coefficient * self.regressor(values, name, labels)
        with np.errstate(over="ignore"):
            weights = np.exp(exponent)
        rule = "the row lies too far from the fitted ones"
        refuse_values(weights, (weights == 0) | np.isinf(weights), slice(None), labels, "the fitted weight", rule)
        return weights


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedPower(FittedExponential):
    """Weights abs(base)^-power, where the base is a variable or the fitted mean."""

    kind = "power"
    # Of the base in the fitted rows.
    sign: float
    # The fit whose fitted values are the base, if they are.
    mean: Solution | None

    @property
    def power(self) -> float:
        """The exponent of the variance."""
        return float(self.coefficients[0])

    def formula(self) -> str:
        return f"{self.names[0] if self.sign > 0 else f'abs({self.names[0]})'}^{self.power:.4g}"

    def regressor(self, values: Floats, name: str, labels: Any) -> Floats:
        return log_base(values, self.sign, slice(None), labels, name)

    def variables(self, X: Data, new: Rows) -> list[Data]:
        return super().variables(X, new) if self.mean is None else [linear_predictor(self.mean, new)]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedGroups(FittedVariance):
    """Weights 1/variances, for the sorted labels `groups`."""

    kind = "groups"
    groups: NDArray[Any]
    variances: Floats
    # Residual degrees of freedom behind each variance.
    degrees: Floats
    # F, in the solution's coordinates, such that F M F' is the meat M corrected for the estimated weights.
    widening: Floats
    # K, in the same coordinates, such that a unit contrast c has 1/(c'Kc) degrees of freedom.
    unsteadiness: Floats

    def formula(self) -> str:
        return f"constant within each of {len(self.groups):,} groups"

    def evaluate(self, variables: Sequence[Data], labels: Any, drop: bool) -> Floats:
        new = encode(variables[0], self.names[0])
        absent = np.zeros(len(new.codes), bool) if new.absent is None else new.absent
        known = dict(zip(comparable(self.groups, new.keys), 1 / self.variances, strict=True))
        weights = np.array([*(known.get(key, np.nan) for key in comparable(new.keys, self.groups)), np.nan])[new.codes]
        weights[absent] = np.nan
        if (bad := np.isnan(weights) & ~(absent & drop)).any():
            row = int(bad.argmax())
            label = "a missing label" if absent[row] else f"the label {named(new.keys[[new.codes[row]]])}"
            raise ValueError(
                f"{self.names[0]} has {label} in {name_row(row, labels)}, for which no variance was fitted"
            )
        return weights

    def estimate(self, choice: str | Estimator, rows: Rows, solution: Solution) -> Covariance:
        plain = estimate(choice, rows, solution)
        meat = sandwich(self.widening, plain.full_meat(solution))
        detail = ", ".join(filter(None, (plain.detail, "widened for estimated group variances")))
        errors = solution.errors_from(meat, plain.undefined)[0]
        df = plain.df
        if df is None:
            contrasts = solution.coefficient_map()
            with np.errstate(invalid="ignore"):
                inverse = sandwich(contrasts, self.unsteadiness).diagonal() / (contrasts**2).sum(1)
            df = frozen(np.minimum(stepped_degrees(inverse), solution.df_resid))
        return replace(plain, errors=errors, meat=meat, direct=None, df=df, detail=detail)

    def interval_degrees(
        self, solution: Solution, covariance: Covariance, new: Rows, weights: Floats | None, df: Degrees
    ) -> Degrees:
        df = self.mean_degrees(solution, covariance, new, df)
        if weights is None or not solution.scale > 0:
            return df
        noise = solution.scale / weights
        return self.prediction_degrees(weights, noise / (noise + covariance.mean_variances(solution, new)), df)

    def mean_degrees(self, solution: Solution, covariance: Covariance, new: Rows, df: Degrees) -> Degrees:
        if not isinstance(covariance.df, np.ndarray) or covariance.overall_df is not None:
            return df
        unsteady = solution.per_row(new, "spread", after=root_of(self.unsteadiness))
        with np.errstate(invalid="ignore"):
            return np.fmin(stepped_degrees(unsteady / solution.per_row(new, "spread")), solution.df_resid)

    def prediction_degrees(self, weights: Floats, share: Floats, df: Degrees) -> Degrees:
        """A fitted weight brings its group's few degrees of freedom, for this share of the variance."""
        order = np.argsort(fitted := 1 / self.variances)
        group = order[np.minimum(np.searchsorted(fitted[order], weights), len(order) - 1)]
        own = np.where(fitted[group] == weights, self.degrees[group], self.degrees.sum())
        # Both parts may rest on the same group, so their standard deviations add.
        return stepped_degrees((share / np.sqrt(own) + (1 - share) / np.sqrt(df)) ** 2)


def stepped_degrees(inverse: Floats) -> Floats:
    """Degrees of freedom from their reciprocals, on a grid."""
    with np.errstate(divide="ignore"):
        return DEGREE_STEPS / np.abs(np.round(inverse * DEGREE_STEPS))


def log_base(values: Floats, sign: float, live: Any, labels: Any, name: str) -> Floats:
    """log abs(values), which must all have this sign: next to a zero, a few rows would take all the weight."""
    signed = values if sign > 0 else -values
    if not are_positive(signed):
        rule = "the base of a variance function may not be zero or change sign, and this one is otherwise"
        refuse_values(values, signed <= 0, live, labels, name, f"{rule} {SIGNS[sign]}")
    return np.log(signed[live])


def restore(state: State) -> FittedVariance:
    values = dict(state)
    values.update((name, frozen(value.copy())) for name, value in state.items() if isinstance(value, np.ndarray))
    values["inputs"] = Model.restore(state["inputs"])
    if state.get("mean"):
        values["mean"] = restore_solution(state["mean"])
    kinds = {fitted.kind: fitted for fitted in (FittedExponential, FittedPower, FittedGroups)}
    return kinds[values.pop("kind")](**values)
