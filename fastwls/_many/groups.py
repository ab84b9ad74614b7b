"""One fit for each value of a key."""

from fastwls._covariance.choice import CovType
from fastwls._input.arrays import required
from fastwls._input.read import read_rows
from fastwls._many.fits import Fits, run_job
from fastwls._many.job import read_options
from fastwls._many.ordered import Groups, arrange
from fastwls._types import Data, Missing, WeightType


def fit_groups(
    X: Data,
    y: Data,
    weights: Data = None,
    *,
    groups: Data,
    intercept: bool | None = None,
    cov_type: CovType = None,
    weight_type: WeightType = "precision",
    missing: Missing = "raise",
    threads: int | None = None,
    progress: bool = False,
) -> Fits:
    """Fit each group of rows separately. The rows may come in any order, and are not copied.

    Parameters
    ----------
    X, y, weights
        As for `fit`.
    groups : array_like of shape (n,)
        Each row's key: integers, text, dates or categoricals. Only a deleted row may lack one.
    intercept, cov_type, weight_type, missing, threads, progress
        As for `fit_batch`.

    Returns
    -------
    Fits
        In the order of its sorted `keys`.

    Warns
    -----
    FitWarning
        Once, if any member's status is not `Status.OK`.

    Examples
    --------
    >>> import fastwls
    >>> x, y = [1, 1, 2, 2, 3, 3], [2.1, 1.0, 3.9, 0.4, 6.1, 0.0]
    >>> fits = fastwls.fit_groups(x, y, groups=["up", "down"] * 3, intercept=True)
    >>> dict(zip(fits.keys, fits.params[:, 1].round(2).tolist()))
    {'down': -0.5, 'up': 2.0}
    """
    rows = read_rows(X, required(y), weights, missing, weight_type, threads)
    options = read_options(rows, intercept, cov_type)
    keys, order, bounds = arrange(rows, groups)
    return run_job(Groups(rows, *options, (len(keys),), None, order, bounds), intercept, progress, keys)
