"""What deleting one row would do to a fit, in closed form."""

from functools import cached_property

import numpy as np

from fastwls._engine.limits import PINNED_GAP
from fastwls._engine.raw import check_unchanged
from fastwls._engine.solution import solve
from fastwls._input.arrays import as_floats
from fastwls._input.read import live_rows, with_columns
from fastwls._result.result import Result, check_result
from fastwls._types import Floats, frozen

# If deleting a row leaves less than this share of the sum of squares, the subtraction has lost
# five digits, and the fit is repeated without the row. One gross outlier does that.
LEAST_REMAINDER = 1e-5


class Influence:
    """Deletion diagnostics with one value for each row of the input, each computed when first read.

    With u the weighted residual and h the leverage, s is the residual standard deviation and s(i)
    is that without row i. All are on the scale of the fit and ignore its `cov_type`. A deleted row
    has no influence: 0, or 1 for `covratio`. A row of leverage 1 has NaN.
    """

    def __init__(self, res: Result) -> None:
        self._rows, self._solution, self._result = res._attached("influence"), res._solution, res

    def __reduce__(self) -> tuple[type["Influence"], tuple[Result]]:
        return Influence, (self._result,)

    def __repr__(self) -> str:
        names = ", ".join(name for name in vars(Influence) if not name.startswith("_"))
        return f"<fastwls influence of {self._rows.count:,} rows: {names}>"

    @cached_property
    def leverage(self) -> Floats:
        """h, the diagonal of the hat matrix."""
        return frozen(self._deletion[:, 0])

    @cached_property
    def loo_resid(self) -> Floats:
        """y less its prediction from the other rows: resid / (1 - h)."""
        return frozen(self._result.resid / self._gap)

    @cached_property
    def standardized_resid(self) -> Floats:
        """u / (s sqrt(1 - h))."""
        return frozen(self._scaled(self._scale))

    @cached_property
    def studentized_resid(self) -> Floats:
        """u / (s(i) sqrt(1 - h)), which is t with n - p - 1 degrees of freedom."""
        with np.errstate(divide="ignore"):
            return frozen(self._scaled(self._deleted_scale))

    @cached_property
    def cooks_distance(self) -> Floats:
        """The squared move of the coefficients in the metric of their classical covariance, over p."""
        distance = self._residuals / self._gap
        distance *= (self._scale * max(self._solution.rank, 1)) ** -0.5
        distance *= distance
        distance *= self.leverage
        return frozen(distance)

    @cached_property
    def dffits(self) -> Floats:
        """The move of the row's fitted value, in its standard errors under s(i)."""
        with np.errstate(invalid="ignore"):
            return frozen(self.studentized_resid * np.sqrt(self.leverage / self._gap))

    @cached_property
    def dfbeta(self) -> Floats:
        """The coefficients less those without the row, of shape (n, p)."""
        return self._moves(np.ones(self._solution.size), self._residuals / self._gap)

    @cached_property
    def dfbetas(self) -> Floats:
        """`dfbeta` in classical standard errors under s(i), of shape (n, p)."""
        size = np.hypot.reduce(self._solution.coefficient_map(), axis=1, initial=0)
        factors = np.sqrt(self._deleted_scale)
        factors *= self._gap
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._moves(np.where(size > 0, size, 1), np.divide(self._residuals, factors, out=factors))

    @cached_property
    def covratio(self) -> Floats:
        """The determinant of the classical covariance without the row, over that with it."""
        return frozen((self._deleted_scale / self._scale) ** self._solution.rank / self._gap)

    @cached_property
    def _deletion(self) -> Floats:
        return self._solution.per_row(self._rows, "deletion")

    @cached_property
    def _gap(self) -> Floats:
        gap = 1 - self.leverage
        gap[gap < PINNED_GAP] = np.nan
        return gap

    @cached_property
    def _residuals(self) -> Floats:
        return self._of_one_repeat(self._deletion[:, 1])

    @property
    def _scale(self) -> float:
        if self._rows.weight_type == "sampling":
            raise ValueError(
                "this measure is scaled by the classical error variance, of which sampling weights say nothing: "
                "use leverage, loo_resid or dfbeta"
            )
        return np.nan if self._solution.exact else self._solution.scale

    @cached_property
    def _deleted_scale(self) -> Floats:
        scale, solution = self._scale, self._solution
        df = solution.df_resid - 1
        if df < 1 or np.isnan(scale):
            return np.full(self._rows.count, np.nan)
        remainder = self._residuals**2
        remainder /= self._gap
        np.subtract(solution.ssr, remainder, out=remainder)
        outliers = np.flatnonzero(remainder < LEAST_REMAINDER * solution.ssr).tolist()
        # Only a row without leverage can be a deleted one.
        some_deleted = self.leverage.min() == 0
        if outliers or some_deleted:
            check_unchanged(self._rows)
        for row in outliers:
            remainder[row] = self._ssr_without(row)
        remainder /= df
        if some_deleted:
            remainder[~live_rows(self._rows)] = scale
        return remainder

    def _scaled(self, variance: float | Floats) -> Floats:
        spread = variance * self._gap
        return np.divide(self._residuals, np.sqrt(spread, out=spread), out=spread)

    def _ssr_without(self, row: int) -> float:
        rows = self._rows
        weights = np.ones(rows.count) if rows.weights is None else as_floats(rows.weights).copy()
        weights[row] = weights[row] - 1 if rows.weight_type == "frequency" else 0
        return solve(with_columns(rows, rows.X, rows.y, weights), self._solution.intercept).ssr

    def _of_one_repeat(self, weighted: Floats) -> Floats:
        """Under frequency weights, take the root of the count out again. It follows a sweep, which checks them."""
        if self._rows.weight_type != "frequency" or self._rows.weights is None:
            return weighted
        return weighted / np.sqrt(np.fmax(as_floats(self._rows.weights), 1))

    def _moves(self, units: Floats, residuals: Floats) -> Floats:
        after = self._solution.coefficient_map() / units[:, None]
        factors = self._of_one_repeat(residuals)
        moves = self._solution.per_row(self._rows, "coordinates", after=after, multiplier=factors)[:, :-1]
        moves[:, np.isnan(self._solution.params)] = np.nan
        return frozen(moves)


def influence(res: Result) -> Influence:
    """Leverage, scaled residuals and the effect of deleting each row, under the fit's weights.

    Parameters
    ----------
    res : Result
        A fit that still holds its rows. Under frequency weights the measures are those of one repeat.
        Under sampling weights only `leverage`, `loo_resid` and `dfbeta` have a meaning.

    Returns
    -------
    Influence
        With `leverage`, `loo_resid`, `standardized_resid`, `studentized_resid`, `cooks_distance`,
        `dffits`, `dfbeta`, `dfbetas` and `covratio`, each computed when first read.

    References
    ----------
    Belsley, Kuh and Welsch (1980), Regression Diagnostics, chapter 2.

    Examples
    --------
    >>> import fastwls
    >>> res = fastwls.fit([1, 2, 3, 4, 5, 12], [1, 3, 2, 3, 5, 2], intercept=True)
    >>> int(fastwls.influence(res).cooks_distance.argmax())
    5
    """
    check_result(res, "influence")
    return Influence(res)
