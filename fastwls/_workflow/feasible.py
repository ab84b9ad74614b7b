"""Feasible weighted least squares: the weights come from a variance function that is fitted too."""

from typing import Any, Literal

import numpy as np

from fastwls._covariance.choice import CovType, choose
from fastwls._covariance.covariance import Estimator
from fastwls._engine.rows import Rows
from fastwls._errors import check_whole, warn
from fastwls._fit import conclude, solve_rows
from fastwls._input.arrays import required
from fastwls._input.read import read_rows, with_columns
from fastwls._result.model import Model
from fastwls._result.result import Result
from fastwls._result.transform import apply_transform
from fastwls._types import Data, Floats, Missing
from fastwls._workflow.group_variances import Grouped
from fastwls._workflow.variance_models import DIVERGES, LogLinear, Stage, VarianceModel
from fastwls.variance import ByGroup, Exponential, Power, PowerOfMean, VarianceFunction

Method = Literal["two-step", "iterated", "ml"]

METHODS = ("two-step", "iterated", "ml")
MAX_ITER = 200
# The weights have settled when none changes by more than this share, a common factor aside.
SETTLED = 1e-7


def fit_feasible(
    X: Data,
    y: Data,
    *,
    variance: VarianceFunction,
    method: Method = "two-step",
    intercept: bool | None = None,
    cov_type: CovType = None,
    missing: Missing = "raise",
    transform: Any = None,
    max_iter: int = MAX_ITER,
    threads: int | None = None,
) -> Result:
    """Fit by weighted least squares, with weights from an estimated variance function.

    Parameters
    ----------
    X, y, intercept, cov_type, missing, transform, threads
        As for `fit`. After a transform, the variance function is that of the transformed y.
    variance : Power or PowerOfMean or Exponential or ByGroup
        From `fastwls.variance`.
    method : {"two-step", "iterated", "ml"}
        "two-step" estimates the function once, from the residuals of an unweighted fit, corrected
        for leverage. "iterated" repeats that until the weights settle, which gives the REML
        estimate. "ml" iterates on the raw residuals, which gives maximum likelihood.
    max_iter : int
        The most weighted fits that "iterated" and "ml" make.

    Returns
    -------
    Result
        Its `variance` is the fitted function, which gives new rows their weights.

    Warns
    -----
    FitWarning
        If the weights have not settled; `res.variance.converged` is then False.

    References
    ----------
    Carroll and Ruppert (1988), Transformation and Weighting in Regression, chapters 2 and 3.

    Examples
    --------
    >>> import numpy as np, fastwls
    >>> x = np.linspace(1, 20, 2000)
    >>> y = 3 + 2 * x + x * np.random.default_rng(0).normal(size=2000)
    >>> res = fastwls.fit_feasible(x, y, intercept=True, variance=fastwls.variance.Power(0))
    >>> round(res.variance.power)
    2
    """
    rows, choice = read_rows(X, required(y), None, missing, "precision", threads), choose(cov_type, "precision")
    return reweight(
        rows, variance, intercept=intercept, choice=choice, method=method, transform=transform, max_iter=max_iter
    )


def reweight(
    rows: Rows,
    variance: VarianceFunction,
    *,
    intercept: bool | None,
    choice: str | Estimator,
    method: str = "two-step",
    transform: Any = None,
    max_iter: int = MAX_ITER,
    encoding: Any = None,
) -> Result:
    """`fit_feasible` on rows that have been read, and have no weights."""
    if method not in METHODS:
        raise ValueError(f"method must be 'two-step', 'iterated' or 'ml', not {method!r}")
    check_whole(max_iter, "max_iter", 1)
    model, applied = bind(variance, rows, method), None
    if not isinstance(model.live, slice):
        rows = with_columns(rows, rows.X, rows.y, model.live)
    if transform is not None:
        rows, applied = apply_transform(transform, rows)
    previous, final, iterations, converged = alternate(model, rows, intercept, max_iter)
    common = {
        "method": method if model.needs_fit else "given",
        "iterations": iterations,
        "converged": converged,
        "names": tuple(variable.name for variable in model.variables),
        "sources": tuple(variable.source for variable in model.variables),
        "inputs": Model.of(rows, encoding=encoding),
        "width": rows.width,
    }
    fitted = model.fitted(previous, final, common)
    if not converged:
        warn(f"The weights had not settled after {iterations} fits: raise max_iter, or use method='two-step'.")
    parts = Model.of(final.rows, transform=applied, variance=fitted, encoding=encoding)
    return conclude(final.rows, final.solution, choice, parts)


def bind(function: VarianceFunction, rows: Rows, method: str) -> VarianceModel:
    if isinstance(function, ByGroup):
        return Grouped(function, rows, method)
    if isinstance(function, Power | PowerOfMean | Exponential):
        return LogLinear(function, rows, method)
    raise TypeError(
        "variance must be Power(...), PowerOfMean(), Exponential(...) or ByGroup(...) from fastwls.variance, "
        f"not {function!r}"
    )


def alternate(
    model: VarianceModel, rows: Rows, intercept: bool | None, max_iter: int
) -> tuple[Stage | None, Stage, int, bool]:
    """Fit and estimate in turn. Returns the last two fits, the number of weighted ones, and whether they settled."""

    def fit_with(weights: Floats) -> Stage:
        weighted = with_columns(rows, rows.X, rows.y, model.in_full(weights))
        return Stage(weighted, solve_rows(weighted, intercept))

    previous = Stage(rows, solve_rows(rows, intercept)) if model.needs_fit else None
    if previous is not None and model.needs_residuals and previous.solution.exact:
        raise ValueError("the fit is exact, so there are no residuals to estimate a variance function from")
    weights = model.update(previous)
    stage = fit_with(weights)
    if model.method == "two-step" or not model.needs_fit:
        return previous, stage, 1, True
    for iteration in range(2, max_iter + 1):
        if model.needs_residuals and stage.solution.exact:
            raise ValueError(DIVERGES)
        before, weights = weights, model.update(stage)
        previous, stage = stage, fit_with(weights)
        if np.ptp(ratios := weights / before) <= SETTLED * ratios[0]:
            return previous, stage, iteration, True
    return previous, stage, max_iter, False
