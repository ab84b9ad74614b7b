"""The kernels' limits that Python applies too. Their reasons are in `simd/tuning.pxi` and `structs.pxd`."""

from fastwls._engine.dispatch import LIMITS

LARGEST_SQUARE: float = LIMITS["LARGEST_SQUARE"]
MOST_COLUMNS: int = LIMITS["MOST_COLUMNS"]
MOST_OBSERVATIONS: float = LIMITS["MOST_OBSERVATIONS"]
ONE_PASS: float = LIMITS["ONE_PASS"]
PINNED_GAP: float = LIMITS["PINNED_GAP"]
PINNED_SHARE: float = LIMITS["PINNED_SHARE"]
SAFE_OFFSET: float = LIMITS["SAFE_OFFSET"]
WIDEST_JACOBI: int = LIMITS["WIDEST_JACOBI"]
