"""The kernels' limits and codes that Python applies too. Their reasons are in `simd/tuning.pxi` and `structs.pxd`."""

from fastwls._engine.dispatch import LIMITS

LARGEST_SQUARE: float = LIMITS["LARGEST_SQUARE"]
MOST_COLUMNS: int = LIMITS["MOST_COLUMNS"]
MOST_OBSERVATIONS: float = LIMITS["MOST_OBSERVATIONS"]
ONE_PASS: float = LIMITS["ONE_PASS"]
PINNED_GAP: float = LIMITS["PINNED_GAP"]
PINNED_SHARE: float = LIMITS["PINNED_SHARE"]
SAFE_OFFSET: float = LIMITS["SAFE_OFFSET"]
WIDEST_JACOBI: int = LIMITS["WIDEST_JACOBI"]
ROW_WORK: int = LIMITS["ROW_WORK"]
# Multiply-adds in one call of the engine for many fits, after which Ctrl-C is seen.
PIECE_WORK: int = LIMITS["PIECE_WORK"]
# The rows of a table's "statistics", and the bits of its "flags".
NOBS, SSR, EXPLAINED, SCALE, LOG_WEIGHT = map(int, LIMITS["STATISTICS"])
CENTRED, EXACT, PINNED = map(int, LIMITS["FLAGS"])
