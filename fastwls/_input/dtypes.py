"""An array in a dtype that the engine reads, or the reason why it holds no real numbers."""

import datetime

import numpy as np

from fastwls._engine.rows import is_readable
from fastwls._types import Numbers

ADVICE = {
    "c": "is complex: fit the real and imaginary parts separately",
    "M": "holds dates: convert them to numbers, such as seconds",
    "m": "holds durations: convert them to numbers, such as seconds",
    "V": "is a structured array: pass its fields as columns of a plain array or a data frame",
    **dict.fromkeys("SUT", "holds text: convert it to numbers, or encode categories with fit_formula"),
}
# The kind of what an object array may hold. NumPy would turn several of these into floats without a word.
OBJECT_KINDS: dict[str, tuple[type, ...]] = {
    "U": (str, bytes),
    "c": (complex, np.complexfloating),
    "M": (datetime.date, np.datetime64),
    "m": (datetime.timedelta, np.timedelta64),
}


def readable(array: np.ndarray, argument: str) -> Numbers:
    if is_readable(array):
        return array
    kind: str = array.dtype.kind
    if kind == "O":
        held = set(map(type, array.flat))
        kind = next((name for name, types in OBJECT_KINDS.items() if any(issubclass(t, types) for t in held)), kind)
        if nulls := {t for t in held if t.__name__ == "NAType"}:  # pandas.NA, which refuses to become a float
            array = np.where(np.reshape([type(item) in nulls for item in array.flat], array.shape), np.nan, array)
    if kind in ADVICE:
        raise TypeError(f"{argument} {ADVICE[kind]}")
    try:
        with np.errstate(over="raise"):
            return array.astype(np.float64)
    except (OverflowError, FloatingPointError) as error:
        raise ValueError(f"{argument} holds a number too large for float64: rescale it") from error
    except (TypeError, ValueError) as error:
        raise TypeError(f"{argument} must hold real numbers: {error}") from error
