"""Labels of new rows, made comparable with the fitted ones however their dates are written."""

from datetime import date, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray


def numpy_times(keys: NDArray[Any]) -> NDArray[Any]:
    """Objects that are all dates without a zone, or all durations, in NumPy's type. Other labels as they are."""
    if keys.dtype != object:
        return keys
    for kinds, convert in ((date | np.datetime64, np.datetime64), (timedelta | np.timedelta64, np.timedelta64)):
        if all(isinstance(key, kinds) and getattr(key, "tzinfo", None) is None for key in keys):
            # Only pandas' own conversion keeps its nanoseconds.
            return np.array([key.to_numpy() if hasattr(key, "to_numpy") else convert(key) for key in keys])
    return keys


def comparable(keys: NDArray[Any], others: NDArray[Any]) -> list[Any]:
    """Labels as Python objects. Dates first take a unit in common with the other labels."""
    keys, others = numpy_times(keys), numpy_times(others)
    dates = keys.dtype.kind in "mM" and keys.dtype.kind == others.dtype.kind
    return (keys.astype(np.result_type(keys, others)) if dates else keys).tolist()
