"""A fit for the window that ends at each row."""

from typing import Any

import numpy as np

from fastwls._covariance.choice import CovType
from fastwls._input.arrays import required
from fastwls._input.read import read_rows
from fastwls._many.fits import Fits, run_job
from fastwls._many.job import Positions, read_options
from fastwls._many.ordered import arrange
from fastwls._many.times import Times, positive
from fastwls._many.windows import Windows
from fastwls._types import Data, Missing, WeightType

# Half-lives after which a row is left out. Its weight is then 3e-39: even a 1e9 outlier changes no digit.
HORIZON = 128
IN_ROWS = "a positive number of rows, or a span together with times="


def fit_rolling(
    X: Data,
    y: Data,
    weights: Data = None,
    *,
    window: Any = None,
    halflife: Any = None,
    times: Data = None,
    min_obs: int | None = None,
    groups: Data = None,
    intercept: bool | None = None,
    cov_type: CovType = None,
    weight_type: WeightType = "precision",
    missing: Missing = "raise",
    threads: int | None = None,
    progress: bool = False,
) -> Fits:
    """Fit the window that ends at each row. A window's result depends on its own rows alone.

    Parameters
    ----------
    X, y, weights
        As for `fit`.
    window : int or duration or "expanding", optional
        A number of rows or, with `times`, a span: the window at time t holds (t - window, t].
    halflife : float or duration, optional
        Halve a row's weight each time that it gets this much older, in rows or on `times`.
        Give `window`, `halflife` or both.
    times : array_like of shape (n,), optional
        Numbers or dates, ascending within each group.
    min_obs : int, optional
        Fit a window once it has this many rows with weight. By default a window of rows must be
        full, and any other needs one more row than it has coefficients.
    groups : array_like of shape (n,), optional
        Keys of a panel. A window holds rows of its last row's group only.
    intercept, cov_type, weight_type, missing, threads, progress
        As for `fit_batch`. Classical errors cost the same for any length of window; HC errors read
        every window's rows.

    Returns
    -------
    Fits
        Member k is the window that ends at row k. It is NaN, with `Status.WARM_UP`, until it is full.

    Warns
    -----
    FitWarning
        Once, if any member's status is neither `Status.OK` nor `Status.WARM_UP`.

    Examples
    --------
    >>> import fastwls
    >>> fits = fastwls.fit_rolling([1, 2, 3, 4, 5], [2.1, 3.9, 6.1, 6.9, 8.1], window=3, intercept=True)
    >>> fits.params[:, 1].round(2)
    array([nan, nan, 2. , 1.5, 1. ])
    """
    rows = read_rows(X, required(y), weights, missing, weight_type, threads)
    options = read_options(rows, intercept, cov_type)
    if window is None and halflife is None:
        raise TypeError("fit_rolling needs window= (rows, a span of times, or 'expanding'), halflife=, or both")
    if halflife is not None and weight_type != "precision":
        raise ValueError(f"halflife needs precision weights: {weight_type} weights lose their meaning once they decay")
    order, bounds = (None, np.array([0, rows.count], np.intp)) if groups is None else arrange(rows, groups)[1:]
    moments = None if times is None else Times.read(rows, times, order, bounds)
    starts, full = window_starts(window, moments, bounds)
    if min_obs is None:
        least = 0 if full else rows.width + options[0] + 1
    else:
        least = whole(min_obs, "min_obs", "a positive number of rows")
        if 0 < full < least and weight_type != "frequency":
            raise ValueError(f"min_obs is {least:,}, but a window has only {full:,} rows")
    clock, decay = None, 0.0
    if halflife is not None:
        moments = moments or Times(np.arange(rows.count), None, bounds)
        half = moments.span(halflife, "halflife") if times is not None else positive(halflife, "halflife", IN_ROWS)
        clock, decay = moments.clock(), float(np.log(2) / half)
        np.maximum(starts, moments.starts(HORIZON * half), out=starts)
    job = Windows(rows, *options, (rows.count,), None, order, bounds, starts, full, least, clock, decay)
    return run_job(job, intercept, progress, None)


def whole(value: Any, argument: str, expected: str) -> int:
    if (number := positive(value, argument, expected)) % 1:
        raise ValueError(f"{argument} must be a whole number of rows, not {value!r}")
    return int(number)


def window_starts(window: Any, times: Times | None, bounds: Positions) -> tuple[Positions, int]:
    """The first position of each window, and the length of a full one if that is fixed, else 0."""
    if window is None or (isinstance(window, str) and window == "expanding"):
        return np.repeat(bounds[:-1], np.diff(bounds)), 0
    if times is not None:
        return times.starts(times.span(window, "window")), 0
    full, count = whole(window, "window", f"'expanding', {IN_ROWS}"), int(bounds[-1])
    reach = min(full, count)
    starts = np.arange(1 - reach, count + 1 - reach, dtype=np.intp)
    if len(bounds) > 2:
        return np.maximum(starts, np.repeat(bounds[:-1], np.diff(bounds)), out=starts), full
    starts[:reach] = 0
    return starts, full
