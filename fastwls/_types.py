"""Names for the types that signatures share."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Numbers: TypeAlias = NDArray[Any]
# An array, a list, a data frame or a series: whatever the caller holds.
Data: TypeAlias = Any
State: TypeAlias = dict[str, Any]
Missing: TypeAlias = Literal["raise", "drop"]
WeightType: TypeAlias = Literal["precision", "frequency", "sampling"]


def frozen(array: Floats) -> Floats:
    array.setflags(write=False)
    return array
