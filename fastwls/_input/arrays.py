"""Array-likes as vectors and designs, copied only where the engine cannot read them in place."""

import numpy as np

from fastwls._input.dtypes import readable
from fastwls._input.frames import as_frame
from fastwls._types import Data, Floats, Numbers


def as_numbers(value: Data, argument: str) -> Numbers:
    """An array of any shape. A mask is kept, and None or a null becomes NaN."""
    if type(value) is np.ndarray:
        return readable(value, argument)
    if (frame := as_frame(value)) is not None:
        columns = frame.read(argument)[0]
        if len(columns) == 1:
            return columns[0].reshape(frame.shape)
        return np.array(columns).reshape(frame.shape[::-1]).T
    if hasattr(value, "toarray") and hasattr(value, "nnz"):
        raise TypeError(f"{argument} is sparse, and fastwls fits dense data: pass {argument}.toarray()")
    if isinstance(value, dict):
        raise TypeError(f"{argument} must hold real numbers, not be a dict: make a data frame of it")
    if isinstance(value, np.ma.MaskedArray):
        numbers = as_numbers(value.filled(np.nan) if value.dtype.kind == "O" else value.data, argument)
        return np.ma.MaskedArray(numbers, value.mask) if np.ndim(value.mask) else numbers
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{argument} must be rectangular, with rows of equal length") from error
    if array.ndim > 1 and isinstance(value, list | tuple) and np.ma.MaskedArray in set(map(type, value)):
        return as_numbers(np.ma.stack(value), argument)
    return readable(array, argument)


def required(y: Data) -> Data:
    """The y of a fit. Rows would take None for a design without a response."""
    if y is None:
        raise TypeError("y must hold one number for each row of X, not None")
    return y


def as_vector(value: Data, argument: str, count: int) -> Numbers:
    """One number for each of `count` rows."""
    array = as_numbers(value, argument)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        hint = "; fit_batch fits several responses" if argument == "y" and array.ndim > 1 else ""
        raise ValueError(f"{argument} must have one number for each row of X, but its shape is {array.shape}{hint}")
    if len(array) != count:
        raise ValueError(f"{argument} has {len(array):,} rows, but X has {count:,}: pass one number for each row of X")
    return array


def as_design(
    value: Data, argument: str = "X", wanted: tuple[str, ...] | None = None
) -> tuple[Numbers | tuple[Numbers, ...], tuple[str, ...] | None]:
    """A matrix or, for a data frame, a tuple of its (`wanted`) columns and their names. A vector is one column."""
    if (frame := as_frame(value)) is not None:
        columns, names = frame.read(argument, wanted)
        return columns or np.empty((frame.shape[0], 0)), names
    array = as_numbers(value, argument)
    if array.ndim not in (1, 2):
        hint = "; fit_batch fits stacks of problems" if array.ndim else ""
        raise ValueError(f"{argument} must be a matrix of rows by columns, but its shape is {array.shape}{hint}")
    return array[:, None] if array.ndim == 1 else array, None


def design_columns(X: Numbers | tuple[Numbers, ...]) -> tuple[Numbers, ...]:
    return X if isinstance(X, tuple) else tuple(X.T)


def design_rows(X: Numbers | tuple[Numbers, ...], index: slice | Numbers) -> Numbers | tuple[Numbers, ...]:
    """Some rows of a design, be it a matrix or separate columns."""
    return tuple(column[index] for column in X) if isinstance(X, tuple) else X[index]


def as_floats(array: Numbers) -> Floats:
    """Plain float64, with NaN for masked entries. No copy if it is that already."""
    return np.ma.filled(array.astype(np.float64), np.nan) if type(array) is not np.ndarray else np.asarray(array, float)
