"""Fits from a formula and a data frame."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastwls._covariance.choice import CovType, choose
from fastwls._covariance.covariance import Estimator
from fastwls._errors import require
from fastwls._fit import fit_rows
from fastwls._input.arrays import as_vector
from fastwls._input.encoding import Encoding, learn
from fastwls._input.factors import Table
from fastwls._input.frames import NamedColumns
from fastwls._input.read import common_index, read_rows
from fastwls._many.groups import fit_groups
from fastwls._many.rolling import fit_rolling
from fastwls._types import Data, Missing, Numbers, WeightType
from fastwls._workflow.boxcox import boxcox
from fastwls._workflow.feasible import reweight
from fastwls.variance import VarianceFunction


def fit_formula(
    formula: str,
    data: Data,
    weights: Data = None,
    *,
    cov_type: CovType = None,
    weight_type: WeightType = "precision",
    missing: Missing = "raise",
    transform: Any = None,
    variance: Any = None,
    method: Any = None,
    groups: Data = None,
    window: Any = None,
    context: Mapping[str, Any] | None = None,
    threads: int | None = None,
) -> Any:
    """Fit a formula such as ``"y ~ log(x) * kind"`` to the columns of a data frame.

    Every row keeps its place, so weights, ids and per-row results line up with `data`. The result
    predicts from a frame with the same columns. A formula runs as Python code: do not take one from strangers.

    Parameters
    ----------
    formula : str
        In formulaic's syntax. It has an intercept unless it says ``0 +`` or ``- 1``.
    data : data frame or dict of columns
    weights : str or array_like, optional
        A column's name, or one weight for each row.
    cov_type : str or Cluster or HAC or Survey or KnownVariance, optional
        As for `fit`. Its ids and variances may be columns' names.
    weight_type, missing, threads
        As for `fit`.
    transform : str or float or BoxCox, optional
        As for `fit`; "boxcox" also estimates the power. Unlike ``log(y) ~ x``, it predicts in y's units.
    variance : variance function, optional
        Estimate the weights, as `fit_feasible` does. Its columns may be named.
    method : {"two-step", "iterated", "ml"}, optional
        How to estimate `variance`.
    groups : str or array_like, optional
        Fit each group, as `fit_groups` does.
    window : int, optional
        Fit each window, within any groups, as `fit_rolling` does.
    context : dict, optional
        Functions and constants that the formula uses. The caller's variables are not searched.

    Returns
    -------
    Result or Fits
        Fits for `groups` or `window`.

    See Also
    --------
    formula_columns : X and y themselves, for any other function or option.

    Examples
    --------
    >>> import fastwls
    >>> data = {"y": [1.1, 2.9, 3.2, 4.8, 5.0], "x": [1, 2, 3, 4, 5], "kind": list("ababa"), "w": [1, 2, 2, 1, 1]}
    >>> res = fastwls.fit_formula("y ~ x + kind", data, weights="w")
    >>> res.names
    ('Intercept', 'x', 'kind[T.b]')
    >>> res.predict({"x": [6], "kind": ["b"]}).round(2)
    array([6.76])
    """
    if (groups is not None or window is not None) and (variance is not None or transform is not None):
        raise ValueError("grouped and rolling fits take no variance or transform; a formula can say log(y) ~ x")
    if variance is None and method is not None:
        raise ValueError("method says how to estimate a variance function: pass variance too")
    if variance is not None and (weights is not None or weight_type != "precision"):
        raise ValueError("variance estimates precision weights: leave out weights and weight_type")
    encoding, X, y, weights = read_formula(formula, data, weights, context, drop=missing == "drop")

    def column(name: str) -> Data:
        return encoding.named.setdefault(name, encoding.column(name))

    shared: dict[str, Any] = {"intercept": encoding.intercept, "weight_type": weight_type}
    shared |= {"missing": missing, "threads": threads}
    if isinstance(transform, str) and transform == "boxcox":
        transform = boxcox(X, y, weights, **shared)
    if isinstance(cov_type, Estimator):
        cov_type = cov_type.resolve(column)
    if variance is not None:
        return reweight(
            read_rows(X, y, None, missing, weight_type, threads),
            variance.resolve(column) if isinstance(variance, VarianceFunction) else variance,
            intercept=encoding.intercept,
            choice=choose(cov_type, weight_type),
            method=method or "two-step",
            transform=transform,
            encoding=encoding,
        )
    if groups is None and window is None:
        rows = read_rows(X, y, weights, missing, weight_type, threads)
        return fit_rows(rows, encoding.intercept, choose(cov_type, weight_type), transform, encoding)
    shared |= {"cov_type": cov_type, "groups": column(groups) if isinstance(groups, str) else groups}
    if window is None:
        fits = fit_groups(X, y, weights, **shared)
    else:
        fits = fit_rolling(X, y, weights, window=window, **shared)
    return fits._with_model(replace(fits._model, encoding=encoding.detach()))


def formula_columns(
    formula: str, data: Data, weights: Data = None, *, context: Mapping[str, Any] | None = None
) -> tuple[Any, Any]:
    """The X and y of a formula, for any function that takes them.

    Parameters
    ----------
    formula, data, context
        As for `fit_formula`.
    weights : str or array_like, optional
        Rows of zero weight add no level to a category, and do not move centres or knots.

    Returns
    -------
    X : pandas.DataFrame
        With the formula's intercept as a column. It has a row for each row of data, and NaN for missing values.
    y : pandas.Series

    Examples
    --------
    >>> import fastwls
    >>> X, y = fastwls.formula_columns("y ~ I(x**2)", {"y": [2.0, 4.5, 9.0], "x": [1, 2, 3]})
    >>> X
       Intercept  I(x ** 2)
    0        1.0        1.0
    1        1.0        4.0
    2        1.0        9.0
    """
    encoding, X, y, _ = read_formula(formula, data, weights, context, drop=True)
    pd = require("pandas", "formula")
    names = ("Intercept",) * encoding.intercept + X.names
    columns = (np.ones(X.count),) * encoding.intercept + X.columns
    frame = pd.DataFrame(dict(enumerate(columns)), index=X.index).set_axis(names, axis=1)
    return frame, pd.Series(y.columns[0], index=X.index, name=y.names[0], copy=True)


def read_formula(
    formula: str, data: Data, weights: Data, context: Mapping[str, Any] | None, *, drop: bool
) -> tuple[Encoding, NamedColumns, NamedColumns, Numbers | None]:
    if not isinstance(formula, str):
        raise TypeError(f"formula must be text such as 'y ~ x', not {type(formula).__name__}")
    require("formulaic", "formula")
    table = Table(data)
    if table.count == 0:
        raise ValueError("data has no rows: there is nothing to fit")
    if weights is not None:
        weights = table.series(weights) if isinstance(weights, str) else weights
        common_index(table.index, weights, "weights")
        weights = as_vector(weights, "weights", table.count)
    return *learn(formula, table, weights, context or {}, drop), weights
