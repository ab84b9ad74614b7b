"""Tests that the weighted residuals have one variance."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from fastwls._engine.blas import pivoted_effects
from fastwls._engine.rows import Rows
from fastwls._engine.solution import Solution
from fastwls._input.arrays import as_floats
from fastwls._result.result import Result
from fastwls._types import Data, Floats
from fastwls.diagnostics._outcome import ResidualTest
from fastwls.diagnostics._residuals import Design, Residuals, order_statistics

# White's test costs p^4 / 8 operations a row. This many regressors make 1,890 terms, whose Gram takes 29 MB.
MOST_WHITE_REGRESSORS = 60
# A product is dependent if the others leave this share of its bound. A Gram's rounding leaves about 1e-14.
DEPENDENT_PRODUCT = 1e-11
# Squared residuals whose variance is below this share of their squared mean differ only by rounding.
EQUAL_SQUARES = 1e-20


def breusch_pagan(res: Result, Z: Data = None, *, studentize: bool = True) -> ResidualTest:
    """Test whether the variance of the weighted residuals changes with the regressors.

    The squared weighted residuals are regressed, without weights, on a constant and Z.

    Parameters
    ----------
    res : Result
    Z : "fitted" or str or list of str or array_like or data frame of shape (n, k), optional
        What the variance may depend on; by default, the columns of X. A name is that of a column of X,
        or of a formula's data.
    studentize : bool
        Koenker's n R², which does not assume normal errors. False gives the original statistic,
        which rejects too often when the errors have heavy tails.

    Returns
    -------
    ResidualTest
        Chi-squared, with `df` one less than the rank of that regression.

    References
    ----------
    Breusch and Pagan (1979), Econometrica 47, 1287-1294. Koenker (1981), Journal of Econometrics 17, 107-112.

    Examples
    --------
    >>> import numpy as np, fastwls
    >>> x = np.linspace(1, 10, 100)
    >>> y = x + x * np.random.default_rng(0).normal(size=100)
    >>> fastwls.diagnostics.breusch_pagan(fastwls.fit(x, y, intercept=True)).pvalue < 0.001
    True
    >>> fastwls.diagnostics.breusch_pagan(fastwls.fit(x, y, 1 / x**2, intercept=True)).pvalue > 0.05
    True
    """
    name = "Breusch-Pagan" if studentize else "Breusch-Pagan, original"
    residuals = Residuals.for_test(res, "the Breusch-Pagan test")
    regressors = residuals.regressors(Z)
    if residuals.reason:
        return ResidualTest(name, reason=residuals.reason)
    squares = fit_squares(residuals, *regressors)[1]
    return score_test(name, squares, squares.explained, squares.rank, studentize)


def white(res: Result, Z: Data = None) -> ResidualTest:
    """Test whether the variance changes with the regressors, their squares or their products.

    Terms that repeat others, such as the square of a dummy, do not count in `df`.

    Parameters
    ----------
    res : Result
    Z : "fitted" or str or list of str or array_like or data frame of shape (n, k), optional
        The regressors, as for `breusch_pagan`: at most 60 beside the constant. "fitted" uses
        the fitted values and their squares, which suits any number of columns.

    Returns
    -------
    ResidualTest
        n R², which is chi-squared.

    References
    ----------
    White (1980), Econometrica 48, 817-838.

    Examples
    --------
    >>> import numpy as np, fastwls
    >>> x = np.linspace(-3, 3, 200)
    >>> y = x + x * np.random.default_rng(0).normal(size=200)
    >>> test = fastwls.diagnostics.white(fastwls.fit(x, y, intercept=True))
    >>> test.df, test.pvalue < 0.001
    (2, True)
    """
    name = "White, on fitted values" if isinstance(Z, str) and Z == "fitted" else "White"
    residuals = Residuals.for_test(res, "White's test")
    design, intercept = residuals.regressors(Z)
    width = (len(design) if isinstance(design, tuple) else design.shape[1]) + intercept - 1
    if width > MOST_WHITE_REGRESSORS:
        raise ValueError(
            f"White's test takes at most {MOST_WHITE_REGRESSORS} regressors beside the constant, and these {width:,} "
            f"would make {width * (width + 3) // 2:,} terms: use white(res, 'fitted'), or pass a few columns as Z"
        )
    if residuals.reason:
        return ResidualTest(name, reason=residuals.reason)
    rows, squares = fit_squares(residuals, design, intercept)
    further, rank = explained_by_products(squares.products(rows), squares.size)
    return score_test(name, squares, squares.explained + further, rank, True)


def fit_squares(residuals: Residuals, design: Design, intercept: bool) -> tuple[Rows, Solution]:
    """Regress the squared residuals, scaled to mean 1, on the design. This uses up `residuals.values`."""
    squares = residuals.values
    squares *= np.sqrt(residuals.nobs / residuals.solution.ssr)
    squares *= squares
    live = residuals.live
    weights = live if live is None or residuals.precision else residuals.masked_weights(live)
    return residuals.refit(design, squares, weights, intercept)


def explained_by_products(gram: Floats, size: int) -> tuple[float, int]:
    """What the products of pairs of coordinates explain of the Gram's last column, and their rank.

    The coordinates span a constant, so their products span every quadratic in the regressors.
    """
    first, second = np.triu_indices(size)
    fourth = gram.diagonal()[:-1][first == second] ** 0.25
    # Scaling by Cauchy-Schwarz's bound, not by its own norm, keeps a product that is only rounding noise small.
    bound = fourth[first] * fourth[second]
    bound[bound == 0] = 1
    effects = pivoted_effects((gram[:-1, :-1] / bound / bound[:, None]).T, gram[-1, :-1] / bound, DEPENDENT_PRODUCT)
    return float((effects * effects).sum()), len(effects)


def score_test(name: str, squares: Solution, explained: float, rank: int, studentize: bool) -> ResidualTest:
    from scipy.special import chdtrc

    variance, df = (squares.explained + squares.ssr) / squares.nobs, rank - 1
    if df == 0:
        return ResidualTest(name, df=df, reason="the regressors are constant")
    if studentize and variance < EQUAL_SQUARES:
        return ResidualTest(name, df=df, reason="all residuals have the same size")
    if studentize and rank >= squares.nobs:
        return ResidualTest(name, df=df, reason="it has as many terms as rows; Z='fitted' needs fewer")
    # Under normal errors, the scaled squares have variance 2.
    statistic = explained / (variance if studentize else 2)
    return ResidualTest(name, statistic, float(chdtrc(df, statistic)), df)


def goldfeld_quandt(
    res: Result,
    by: Data = None,
    *,
    drop: float = 0.0,
    alternative: Literal["two-sided", "increasing", "decreasing"] = "two-sided",
) -> ResidualTest:
    """Compare the variances of separate fits to the low and the high rows.

    The test is exact for normal errors, and rejects too often for heavy-tailed ones. Rows that tie
    stay on one side, so the order of the rows does not matter.

    Parameters
    ----------
    res : Result
    by : int or str or array_like of shape (n,), optional
        What orders the rows: a column of X, or a value for each row. By default, the fitted values.
    drop : float
        The share of rows to leave out in the middle. About 0.2 adds power against a steady trend.
    alternative : {"two-sided", "increasing", "decreasing"}
        How the variance may change with `by`.

    Returns
    -------
    ResidualTest
        F, the variance of the high rows over that of the low ones.

    References
    ----------
    Goldfeld and Quandt (1965), Journal of the American Statistical Association 60, 539-547.

    Examples
    --------
    >>> import numpy as np, fastwls
    >>> x = np.linspace(1, 10, 100)
    >>> y = x + x * np.random.default_rng(0).normal(size=100)
    >>> test = fastwls.diagnostics.goldfeld_quandt(fastwls.fit(x, y, intercept=True), by=0, drop=0.2)
    >>> test.df, test.df_denom, test.pvalue < 0.001
    (38, 38, True)
    """
    from scipy.special import fdtr, fdtrc

    name = "Goldfeld-Quandt"
    if alternative not in ("two-sided", "increasing", "decreasing"):
        raise ValueError(f"alternative must be 'two-sided', 'increasing' or 'decreasing', not {alternative!r}")
    if not 0 <= drop < 1:
        raise ValueError(f"drop must be a share of the rows, from 0 to below 1, not {drop!r}")
    residuals = Residuals.for_test(res, "the Goldfeld-Quandt test")
    values = as_floats(residuals.along(by, "by")[0])
    if residuals.reason:
        return ResidualTest(name, reason=residuals.reason)
    sides = split(residuals, values, drop)
    if not all(side.any() for side in sides):
        return ResidualTest(name, reason="the values that order the rows are all equal")
    rows = residuals.rows
    low, high = (
        residuals.refit(rows.X, rows.y, residuals.masked_weights(side), residuals.has_intercept)[1] for side in sides
    )
    df, df_denom = high.nobs - high.rank, low.nobs - low.rank
    if low.exact or high.exact or min(df, df_denom) < 1:
        return ResidualTest(name, df=df, df_denom=df_denom, reason="the fit to one side is exact")
    statistic = high.scale / low.scale
    above, below = float(fdtrc(df, df_denom, statistic)), float(fdtr(df, df_denom, statistic))
    pvalue = {"increasing": above, "decreasing": below, "two-sided": 2 * min(above, below)}[alternative]
    return ResidualTest(name, statistic, pvalue, df, df_denom)


def split(residuals: Residuals, values: Floats, drop: float) -> list[NDArray[np.bool_]]:
    """Masks of the low and the high rows. A tie that reaches into both joins the smaller side."""
    nobs, kept, counts = residuals.nobs, residuals.kept(values), residuals.counts
    # Rounding keeps a share such as 0.3, which binary cannot hold, from costing a row.
    middle = round(drop * nobs, 6)
    ranks = np.array([(nobs - middle) // 2 - 1, (nobs + middle) // 2], int).clip(0, nobs - 1)
    last, first = order_statistics(kept, counts, ranks)
    sides = [values <= last, values >= first]
    if last == first:
        if np.average(kept < last, weights=counts) <= np.average(kept > last, weights=counts):
            sides[1] = values > last
        else:
            sides[0] = values < last
    return sides if residuals.live is None else [side & residuals.live for side in sides]
