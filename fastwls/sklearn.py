"""A scikit-learn regressor."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fastwls._errors import require
from fastwls._fit import fit
from fastwls._input.arrays import as_design, as_numbers
from fastwls._input.frames import NamedColumns, as_frame, index_of
from fastwls._input.read import common_index
from fastwls._result.result import Result
from fastwls._types import Data, Floats, WeightType

if not TYPE_CHECKING:
    require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

__all__ = ["WLSRegressor"]


class WLSRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Weighted least squares for pipelines and searches, in place of `LinearRegression`.

    Parameters
    ----------
    fit_intercept : bool
        Whether to add a constant.
    cov_type : str or HAC, optional
        The covariance of `result_`, as for `fastwls.fit`.
    weight_type : {"precision", "frequency", "sampling"}
        What `sample_weight` means. It changes `result_`'s errors, and not the coefficients.
    keep_data : bool
        Whether `result_` refers to the training rows, as residuals and diagnostics need. By default
        it is detached, so that a stored model holds no training data.
    threads : int, optional
        The most threads to use; by default, all permitted cores.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        A column that depends on earlier ones gets 0, and a `FitWarning`.
    intercept_ : float or ndarray of shape (n_targets,)
    result_ : Result or list of Result
        The fit with its inference; one for each target if y is a matrix.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        If X had column names, all of them text.

    Examples
    --------
    >>> from fastwls.sklearn import WLSRegressor
    >>> model = WLSRegressor(cov_type="HC3").fit([[1], [2], [3], [4]], [2.1, 3.9, 6.2, 7.8], sample_weight=[1, 2, 2, 1])
    >>> model.coef_.round(3), model.result_.cov_type
    (array([1.973]), 'HC3')
    """

    result_: Any
    coef_: Floats
    intercept_: float | Floats

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        cov_type: Any = None,
        weight_type: WeightType = "precision",
        keep_data: bool = False,
        threads: int | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.cov_type = cov_type
        self.weight_type = weight_type
        self.keep_data = keep_data
        self.threads = threads

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit each target.

        Parameters
        ----------
        X : array_like or data frame of shape (n_samples, n_features)
        y : array_like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array_like of shape (n_samples,) or float, optional
        """
        if self.fit_intercept not in (True, False):
            raise ValueError(f"fit_intercept must be True or False, not {self.fit_intercept!r}")
        if y is None:
            raise ValueError("WLSRegressor requires y to be passed, but the target y is None")
        design, targets = self._design(X), as_numbers(plain(y, ensure_2d=False), "y")
        if targets.ndim not in (1, 2):
            raise ValueError(f"y must be a vector or a matrix, but its shape is {targets.shape}")
        common_index(common_index(index_of(X), y, "y"), sample_weight, "sample_weight")
        if np.isscalar(sample_weight):
            sample_weight = np.broadcast_to(sample_weight, len(design))
        several = targets.ndim == 2
        results = [self._solve(design, target, sample_weight) for target in (targets.T if several else [targets])]
        self._check_features(X, reset=True)
        intercepts, slopes = zip(*map(self._split, results), strict=True)
        self.result_, self.coef_, self.intercept_ = (
            (results, np.array(slopes), np.array(intercepts)) if several else (results[0], slopes[0], intercepts[0])
        )
        return self

    def predict(self, X: Data) -> Floats:
        """Predict each target for the rows of X."""
        if not hasattr(self, "result_"):
            check_is_fitted(self)
        design = self._design(X, reset=False)
        if isinstance(self.result_, list):
            return np.column_stack([result.predict(design) for result in self.result_])
        return self.result_.predict(design)

    def _split(self, result: Result) -> tuple[float, Floats]:
        params = result.params.copy() if result.rank == len(result.params) else np.nan_to_num(result.params)
        return (float(params[0]), params[1:]) if self.fit_intercept else (0.0, params)

    def _check_features(self, X: Data, reset: bool) -> None:
        """scikit-learn's check outlasts a small fit, and has only the width to note where no names are involved."""
        unnamed = type(X) is np.ndarray and not hasattr(self, "feature_names_in_")
        if unnamed and (reset or X.shape[1] == self.n_features_in_):
            self.n_features_in_: int = X.shape[1]
        else:
            validate_data(self, X, reset=reset, skip_check_array=True)

    def _design(self, X: Data, reset: bool = True) -> Data:
        """X as the engine reads it. The engine checks the values, so scikit-learn does not scan them."""
        X = plain(X, ensure_2d=True)
        if not reset:
            self._check_features(X, reset=False)
        if type(X) is np.ndarray:
            return X
        columns, names = as_design(X)
        if not isinstance(columns, tuple) or names is None:
            return columns
        return NamedColumns(columns, names, len(columns[0]), index_of(X))

    def _solve(self, X: Data, y: Data, weights: Data) -> Result:
        result = fit(
            X,
            y,
            weights,
            intercept=bool(self.fit_intercept),
            cov_type=self.cov_type,
            weight_type=self.weight_type,
            threads=self.threads,
        )
        return result if self.keep_data else result.detach()


def plain(value: Data, ensure_2d: bool) -> Data:
    """A frame or a filled array of reals as it is; anything else converted or refused in scikit-learn's words."""
    readable = (isinstance(value, np.ndarray) and value.dtype.kind in "fiub") or as_frame(value) is not None
    shape = getattr(value, "shape", (1,))
    if readable and 0 not in shape and (len(shape) == 2 or not ensure_2d):
        return value
    return check_array(value, ensure_2d=ensure_2d, ensure_all_finite=False)
