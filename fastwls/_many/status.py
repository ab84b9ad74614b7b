"""How each of many fits ended, and the one warning that sums them up."""

from collections.abc import Callable
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from fastwls._errors import listing, warn


class Status(IntEnum):
    """How one member of `Fits` ended. If several apply, it has the largest.

    Attributes
    ----------
    OK
        Nothing to report.
    WARM_UP
        A rolling window is not yet full, or has fewer than `min_obs` rows. Everything is NaN.
    EXACT_FIT
        The residuals are rounding noise, so t and p-values are NaN.
    LEVERAGE_ONE
        A row has leverage 1, and the coefficients that depend on it have NaN robust errors.
    RANK_DEFICIENT
        Dependent columns were dropped, and have NaN in their slots.
    NO_DEGREES
        No residual degrees of freedom are left, so errors and tests are NaN.
    EMPTY
        No row has weight. Everything is NaN.
    INVALID
        `fit` would raise, as for a NaN or a negative weight. Everything is NaN.

    Examples
    --------
    >>> import fastwls
    >>> fits = fastwls.fit_rolling([1, 2, 3, 4], [2.1, 3.9, 6.2, 7.8], window=3, intercept=True)
    >>> [fastwls.Status(code).name for code in fits.status]
    ['WARM_UP', 'WARM_UP', 'OK', 'OK']
    """

    __module__ = "fastwls"

    # The engine's numbers.
    OK = 0
    WARM_UP = 1
    EXACT_FIT = 2
    LEVERAGE_ONE = 3
    RANK_DEFICIENT = 4
    NO_DEGREES = 5
    EMPTY = 6
    INVALID = 7


CONSEQUENCES = {
    Status.INVALID: "NaN throughout, for a missing, infinite or out-of-range value or a bad weight",
    Status.EMPTY: "NaN throughout, since no row has weight",
    Status.NO_DEGREES: "no residual degrees of freedom, so NaN errors",
    Status.RANK_DEFICIENT: "dependent columns dropped",
    Status.LEVERAGE_ONE: "a row with leverage 1, so some NaN errors",
    Status.EXACT_FIT: "exact, so NaN tests",
}
# Members that the warning names for each status.
NAMED = 5


def is_fitted(status: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Which members have coefficients."""
    return (status != Status.WARM_UP.value) & (status < Status.EMPTY.value)


def warn_of(status: NDArray[np.uint8], label: Callable[[int], object]) -> None:
    """One warning for all members that are neither fine nor warming up."""
    if not np.count_nonzero(status) or int(status.max()) <= Status.WARM_UP:
        return
    parts, total = [], 0
    for code, consequence in CONSEQUENCES.items():
        if count := len(members := np.flatnonzero(status == code.value)):
            total += count
            parts.append(f"{code.name} ({consequence}): {listing(map(label, members[:NAMED].tolist()), count, NAMED)}.")
    warn(f"{total:,} of {len(status):,} fits need attention. {' '.join(parts)} See `status`, or `at` for the details.")
