"""Newey-West. The Gram of the moving sums of L + 1 scores is L + 1 times the Bartlett meat."""

from dataclasses import dataclass

from fastwls._covariance.choice import pinned_rows_warning
from fastwls._covariance.covariance import Covariance, Estimator, from_meat, lacks_residuals, may_be_pinned, unknowable
from fastwls._engine.rows import Rows
from fastwls._engine.solution import Solution
from fastwls._errors import check_whole


@dataclass(frozen=True)
class HAC(Estimator):
    """The Newey-West covariance, for rows that are in time order and equally spaced.

    The kernel is Bartlett's, 1 - l/(lags + 1), and the result is scaled by n/(n - p). A deleted
    row keeps its time slot. The cost does not depend on `lags`.

    Parameters
    ----------
    lags : int, optional
        The longest lag with weight. The default is floor(4 (n/100)^(2/9)), and 0 gives HC1.

    References
    ----------
    Newey and West (1987), Econometrica 55, 703-708.

    Examples
    --------
    >>> import fastwls
    >>> res = fastwls.fit([1, 2, 3, 4, 5, 6], [1, 3, 2, 3, 7, 6], intercept=True, cov_type=fastwls.HAC(1))
    >>> res.bse.round(3)
    array([0.624, 0.161])
    """

    __module__ = "fastwls"

    lags: int | None = None

    def __post_init__(self) -> None:
        if self.lags is not None:
            check_whole(self.lags, "lags", 0)

    def estimate(self, rows: Rows, solution: Solution) -> Covariance:
        if rows.weight_type == "frequency" and rows.weights is not None:
            raise ValueError(
                "HAC has no meaning under frequency weights, since a row's repeats have no place in time: "
                "repeat the rows in their true order, or use precision weights"
            )
        if self.lags is not None and self.lags >= rows.count:
            raise ValueError(f"lags must be below the number of rows, {rows.count:,}, not {self.lags:,}")
        if lacks_residuals(solution):
            return unknowable("HAC", solution)
        lags = default_lags(solution.nobs) if self.lags is None else int(self.lags)
        factor = solution.nobs / solution.df_resid / (lags + 1)
        sums, undefined = solution.moving_sums(rows, lags), None
        # The squares of moving sums add up to at most (lags + 1)^2 times those of their terms.
        if may_be_pinned(solution, sums / (lags + 1) ** 2):
            directions, count, _ = solution.meat(rows, "pinned")
            undefined = directions if count else None
        covariance = from_meat(
            "HAC",
            solution,
            factor * sums,
            undefined,
            lambda after: factor * solution.moving_sums(rows, lags, after=after),
        )
        covariance.detail = f"{lags:,} lag{'s' * (lags != 1)}"
        if undefined is not None:
            covariance.warnings = (pinned_rows_warning(rows, solution),)
        return covariance


def default_lags(nobs: int) -> int:
    """floor(4 (n/100)^(2/9)), settled in integers: the power may round to just below a whole number."""
    nearest = round(4 * (nobs / 100) ** (2 / 9))
    return nearest - (nearest**9 * 100**2 > 4**9 * nobs**2)
