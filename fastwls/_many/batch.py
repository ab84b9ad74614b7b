"""Stacks of problems that broadcast against each other."""

import numpy as np

from fastwls._covariance.choice import CovType
from fastwls._engine.rows import Rows
from fastwls._input.arrays import as_design, as_floats, as_numbers, required
from fastwls._input.frames import Frame, as_frame
from fastwls._input.read import row_count, shared_index
from fastwls._many.fits import Fits, run_job
from fastwls._many.job import read_options
from fastwls._many.stack import Stack, batch_axes
from fastwls._types import Data, Missing, Numbers, WeightType


def fit_batch(
    X: Data,
    y: Data,
    weights: Data = None,
    *,
    intercept: bool | None = None,
    cov_type: CovType = None,
    weight_type: WeightType = "precision",
    missing: Missing = "raise",
    threads: int | None = None,
    progress: bool = False,
) -> Fits:
    """Fit a stack of problems. The leading axes broadcast, and a shared argument is never expanded.

    Parameters
    ----------
    X : array_like of shape (..., n, p), or data frame
        One design, or a stack of them.
    y : array_like of shape (..., n), or data frame
        One response, or a stack of them. A frame has one response in each column.
    weights : array_like of shape (..., n), or data frame, optional
        As for y. Zeros pad problems that have fewer than n rows.
    intercept, weight_type, threads
        As for `fit`.
    cov_type : str, optional
        "nonrobust", "HC0" to "HC5" or "HC4m".
    missing : {"raise", "drop"}
        A member with a missing value is NaN and `Status.INVALID`, unless its rows are dropped.
    progress : bool
        Show a tqdm bar.

    Returns
    -------
    Fits
        With the broadcast axes first.

    Warns
    -----
    FitWarning
        Once, if any member's status is not `Status.OK`.

    Examples
    --------
    >>> import fastwls
    >>> responses = [[2.1, 3.9, 6.2, 7.8], [1.0, 0.4, 0.1, -0.6]]
    >>> fastwls.fit_batch([1, 2, 3, 4], responses, intercept=True).params.round(2)
    array([[ 0.15,  1.94],
           [ 1.5 , -0.51]])
    """
    design, names = read_designs(X)
    count = row_count(design)
    responses, keys = read_vectors(required(y), "y", count)
    weighting, weight_keys = (None, None) if weights is None else read_vectors(weights, "weights", count)
    if keys and weight_keys and keys != weight_keys and set(keys) == set(weight_keys):
        raise ValueError("weights has the columns of y in another order: put them in the same order")
    rows = Rows(design, responses, weighting, missing, weight_type, threads)
    rows.names, rows.labels = names, shared_index(X, y, weights)
    shapes = [shape for shape, _ in batch_axes(rows)]
    try:
        shape = np.broadcast_shapes(*shapes) if len(set(shapes) - {()}) > 1 else max(shapes)
    except ValueError:
        raise ValueError(
            "the batch axes do not broadcast: X has {}, y has {} and weights has {}".format(*shapes)
        ) from None
    job = Stack(rows, *read_options(rows, intercept, cov_type), shape, None)
    return run_job(job, intercept, progress, np.fromiter(keys, object) if keys and shape == (len(keys),) else None)


def unmasked(array: Numbers) -> Numbers:
    """The engine follows a mask along the rows only, so NaN takes its place."""
    return as_floats(array) if isinstance(array, np.ma.MaskedArray) else array


def read_designs(X: Data) -> tuple[Numbers | tuple[Numbers, ...], tuple[str, ...] | None]:
    if as_frame(X) is not None:
        return as_design(X)
    array = as_numbers(X, "X")
    return (unmasked(array), None) if array.ndim > 2 else as_design(array)


def read_vectors(value: Data, argument: str, count: int) -> tuple[Numbers, list[object] | None]:
    """Vectors along the last axis, and their names if they are a frame's columns."""
    array, frame = unmasked(as_numbers(value, argument)), as_frame(value)
    keys = frame.keys if isinstance(frame, Frame) else None
    if keys is not None:
        array = array.T
    if array.shape[-1:] != (count,):
        hint = f"; if each column is one fit's, pass {argument}.T" if array.shape[-2:-1] == (count,) else ""
        raise ValueError(
            f"the last axis of {argument} must match the {count:,} rows of X, but its shape is {array.shape}{hint}"
        )
    return array, keys
