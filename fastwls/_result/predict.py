"""Predictions and intervals for new rows."""

from functools import cached_property

import numpy as np

from fastwls._covariance.covariance import Covariance
from fastwls._engine.rows import Rows
from fastwls._engine.solution import Solution
from fastwls._errors import listing, warn
from fastwls._input.arrays import as_floats
from fastwls._input.domain import as_live, live_part
from fastwls._input.read import columns_of
from fastwls._result.model import Model
from fastwls._result.new_rows import linear_predictor, read_new, read_weights
from fastwls._result.smearing import smear
from fastwls._result.statistics import check_alpha, critical_value
from fastwls._result.transform import Transform
from fastwls._types import Data, Floats

KINDS = ("mean", "median", "transformed")
# A new row keeps a dependence between columns if it breaks it by less than this share of its terms.
DEPENDENCE_TOLERANCE = 1e-11


class Predictor:
    def __init__(self, solution: Solution, covariance: Covariance, model: Model, rows: Rows | None) -> None:
        """`rows` are the fitted ones, unless the result is detached."""
        self.solution, self.covariance, self.model, self.rows = solution, covariance, model, rows
        self.threads = rows.threads if rows else None
        self.full_rank = solution.rank == solution.size
        # Whether a prediction is just a row of an array times the coefficients.
        self.linear = self.full_rank and model.transform is None and model.encoding is None

    @cached_property
    def root(self) -> tuple[float, Floats | None]:
        return self.covariance.root(self.solution)

    def read(self, X: Data) -> Rows:
        return read_new(X, self.model, self.solution.columns, self.threads)

    def centres(self, new: Rows) -> Floats:
        """Predictions on the scale of the fit."""
        centres = linear_predictor(self.solution, new)
        if not self.full_rank:
            warn_if_aliased(self.solution, new)
        return centres

    def transform_for(self, kind: str) -> Transform | None:
        """The transform to undo for this kind of answer."""
        if kind not in KINDS:
            raise ValueError(f"kind must be 'mean', 'median' or 'transformed', not {kind!r}")
        return None if kind == "transformed" else self.model.transform

    def looked_up(self, weights: Data, X: Data) -> Data:
        """After a formula, weights may be the name of a column of the new data."""
        named = isinstance(weights, str) and self.model.encoding is not None
        return self.model.encoding.column(weights, X) if named else weights

    def precisions(self, X: Data, new: Rows, weights: Data, user: str) -> float | Floats:
        """The new rows' weights: as given, from the variance function, or 1 where weights are not precisions."""
        if self.model.weight_type != "precision":
            if weights is not None:
                raise ValueError(f"{self.model.weight_type} weights say nothing of a new row's variance: pass none")
            return 1.0
        if weights is not None:
            return read_weights(self.looked_up(weights, X), new)
        if self.model.variance is not None:
            return self.model.variance.supply(X, new)
        if self.model.weighted:
            raise ValueError(f"after a weighted fit, {user} needs the new rows' weights: pass weights=")
        return 1.0

    def predict(self, X: Data, kind: str, weights: Data) -> Floats:
        transform = self.transform_for(kind)
        centres = self.centres(new := self.read(X))
        if transform is not None and kind == "mean":
            precisions = self.precisions(X, new, weights, "the mean of a transformed y")
            return self.smeared(transform, centres, np.broadcast_to(precisions**-0.5, new.count))
        if weights is not None:
            read_weights(self.looked_up(weights, X), new, zeros=True)
        if transform is None:
            return centres
        if transform.power < 0 and len(past := np.flatnonzero(transform.powered(centres) <= 0)):
            warn(f"Rows {listing(past, len(past))} lie past the pole of {transform.describe()}, where y is infinite.")
        return transform.invert(centres)

    def smeared(self, transform: Transform, centres: Floats, spreads: Floats) -> Floats:
        if self.rows is None:
            raise ValueError(
                "the mean of a transformed y needs the fitted rows for smearing, which a detached or streamed "
                "result does not hold: use kind='median'"
            )
        residuals, shares = error_distribution(self.solution, self.rows)
        if transform.power < 0:
            ends = (transform.powered(centres + spreads * end) for end in (residuals.min(), residuals.max()))
            if len(past := np.flatnonzero(np.minimum(*ends) <= 0)):
                raise ValueError(
                    f"no mean exists for rows {listing(past, len(past))}: the residuals reach past the pole of "
                    f"{transform.describe()}, where y is infinite. Use kind='median'."
                )
        means, known = np.full(len(centres), np.nan), as_live(~np.isnan(centres + spreads))
        if len(centres[known]):
            means[known] = smear(transform, centres[known], spreads[known], residuals, shares)
        return means

    def mean_interval(self, X: Data, kind: str, alpha: float) -> Floats:
        transform = self.transform_for(kind)
        if transform is not None and kind == "mean":
            raise ValueError(
                "after a transform of y, these limits bracket the median and not the mean: "
                "pass kind='median', or kind='transformed' for the scale of the fit"
            )
        return self.band(self.read(X), None, alpha, transform)

    def prediction_interval(self, X: Data, weights: Data, alpha: float) -> Floats:
        new = self.read(X)
        return self.band(new, self.precisions(X, new, weights, "a prediction interval"), alpha, self.model.transform)

    def band(self, new: Rows, precisions: float | Floats | None, alpha: float, transform: Transform | None) -> Floats:
        """Limits for the regression function or, given precisions, for new observations."""
        check_alpha(alpha)
        if new.count == 0:
            return np.empty((0, 2))
        solution, noise = self.solution, 0.0 if precisions is None else self.solution.scale
        critical = critical_values(alpha, self.degrees(new, precisions))
        if self.covariance.undefined is not None:
            critical = np.where(self.covariance.undefined_rows(solution, new), np.nan, critical)
        limits, finite = solution.limits(new, critical, *self.root, noise, precisions)
        if not (finite and self.full_rank):
            self.centres(new)  # which refuses bad rows, and warns of aliased ones
        return limits if transform is None else transform.invert_limits(limits)

    def degrees(self, new: Rows, precisions: float | Floats | None) -> float | Floats:
        solution, covariance = self.solution, self.covariance
        df = covariance.mean_degrees(solution, self.rows, new)
        function = self.model.variance
        return df if function is None else function.interval_degrees(solution, covariance, new, precisions, df)


def critical_values(alpha: float, df: float | Floats) -> float | Floats:
    """A t quantile is slow, and rows often share their degrees of freedom."""
    if not isinstance(df, np.ndarray):
        return critical_value(alpha, df)
    distinct, position = np.unique(df, return_inverse=True)
    return critical_value(alpha, distinct)[position]


def error_distribution(solution: Solution, rows: Rows) -> tuple[Floats, Floats]:
    """The residuals of a row of precision 1, and their probabilities."""
    live, precision = live_part(rows), rows.weight_type == "precision"
    residuals = solution.per_row(rows, "wresid" if precision else "resid")[live]
    if precision or rows.weights is None:
        return residuals, np.broadcast_to(1 / len(residuals), len(residuals))
    weights = as_floats(rows.weights)[live]
    return residuals, weights / weights.sum()


def warn_if_aliased(solution: Solution, new: Rows) -> None:
    """Warn of new rows in which a dropped column is not the combination of the others that it was."""
    arrays, columns = solution.arrays(), list(columns_of(new))
    shift, typical = arrays["shift"], arrays["norms"] / np.sqrt(solution.total_weight)
    constant = as_floats(columns.pop(solution.constant)) / shift[-1] if solution.constant >= 0 else np.ones(new.count)
    aliased = np.zeros(new.count, bool)
    for slot in np.flatnonzero(arrays["kept"][1:-1] == 0) + 1:
        null = arrays["low"][slot, : slot + 1]
        left, size = null[0] * constant, np.full(new.count, (np.abs(null) * typical[: slot + 1]).sum())
        for k in np.flatnonzero(null[1:]) + 1:
            column = as_floats(columns[k - 1])
            left += null[k] * (column - shift[k] * constant)
            size += np.abs(null[k] * column)
        aliased |= np.abs(left) > DEPENDENCE_TOLERANCE * size
    if aliased.any():
        where = np.flatnonzero(aliased)
        warn(f"The predictions for rows {listing(where, len(where))} depend on columns that the fit had to drop.")
