"""One fit: rows, a solution, a covariance, a result."""

from typing import Any

from fastwls._covariance.choice import CovType, choose, estimate
from fastwls._covariance.covariance import Estimator
from fastwls._engine.rows import Refusal, Rows
from fastwls._engine.solution import Solution, solve
from fastwls._input.arrays import required
from fastwls._input.faults import explain
from fastwls._input.read import read_rows
from fastwls._result.model import Model
from fastwls._result.result import Result
from fastwls._result.transform import apply_transform
from fastwls._types import Data, Missing, WeightType

NO_CONSTANT = (
    "X has no constant column, nor columns that add up to one: pass intercept=True to add it, "
    "or intercept=False to fit through the origin"
)


def fit(
    X: Data,
    y: Data,
    weights: Data = None,
    *,
    intercept: bool | None = None,
    cov_type: CovType = None,
    weight_type: WeightType = "precision",
    missing: Missing = "raise",
    transform: Any = None,
    threads: int | None = None,
) -> Result:
    """Fit y on the columns of X by weighted least squares.

    Parameters
    ----------
    X : array_like or data frame of shape (n, p)
        The design matrix, of any layout and real dtype. It is read in place. A vector is one column.
    y : array_like of shape (n,)
        The response.
    weights : array_like of shape (n,), optional
        Without weights the fit is ordinary least squares. A zero deletes its row.
    intercept : bool, optional
        True puts a constant first, and False takes X as it is. If it is left out, a constant must
        lie in the span of X.
    cov_type : str or Cluster or HAC or Survey or KnownVariance, optional
        "nonrobust", "HC0" to "HC5" or "HC4m", in any letter case. The default is "nonrobust",
        or "HC1" for sampling weights.
    weight_type : {"precision", "frequency", "sampling"}
        Inverse variances, counts of repeated rows, or inverse probabilities of selection.
    missing : {"raise", "drop"}
        What a NaN, null or masked value does. "drop" gives its row zero weight.
    transform : {"log", "sqrt", "reciprocal"} or float or BoxCox, optional
        Fit this function of y. A number is a Box-Cox power. Predictions come back in y's units.
    threads : int, optional
        The most threads to use; by default, all permitted cores.

    Returns
    -------
    Result

    Warns
    -----
    FitWarning
        Once, if columns are dependent, a row has leverage 1, or the fit is exact.

    References
    ----------
    MacKinnon and White (1985), Journal of Econometrics 29, 305-325, for HC1 to HC3.

    Examples
    --------
    >>> import fastwls
    >>> res = fastwls.fit([1, 2, 3, 4], [2.1, 3.9, 6.2, 7.8], [1, 2, 2, 1], intercept=True, cov_type="HC3")
    >>> res.params.round(3)
    array([0.085, 1.973])
    """
    rows = read_rows(X, required(y), weights, missing, weight_type, threads)
    choice = choose(cov_type, weight_type)
    if transform is None:
        return conclude(rows, solve_rows(rows, intercept), choice, None)
    return fit_rows(rows, intercept, choice, transform)


def fit_rows(
    rows: Rows, intercept: bool | None, choice: str | Estimator, transform: Any, encoding: Any = None
) -> Result:
    """A fit whose model holds more than its rows imply."""
    rows, applied = (rows, None) if transform is None else apply_transform(transform, rows)
    return conclude(rows, solve_rows(rows, intercept), choice, Model.of(rows, transform=applied, encoding=encoding))


def check_intercept(intercept: bool | None, columns: int) -> None:
    if intercept not in (None, True, False):
        raise ValueError(f"intercept must be True, False or None, not {intercept!r}")
    if not (columns or intercept):
        raise ValueError("X has no columns: pass intercept=True to fit a constant alone")


def solve_rows(rows: Rows, intercept: bool | None) -> Solution:
    """Solve, or say why the rows cannot be fitted."""
    if intercept is not True:
        check_intercept(intercept, rows.width)
    try:
        solution = solve(rows, intercept)
    except Refusal as refusal:
        raise explain(refusal, rows) from None
    if intercept is None and not solution.centred:
        raise ValueError(NO_CONSTANT)
    return solution


def conclude(rows: Rows, solution: Solution, choice: str | Estimator, model: Model | None) -> Result:
    """Add the covariance, give the one warning, and guard the rows against change from here on."""
    if model is not None and model.variance is not None:
        covariance = model.variance.estimate(choice, rows, solution)
    else:
        covariance = None if choice == "nonrobust" else estimate(choice, rows, solution)
    rows.fingerprint = solution.fingerprint
    result = Result(rows, solution, covariance, model)
    if not solution.regular or (covariance is not None and covariance.warnings):
        result._warn()
    return result
