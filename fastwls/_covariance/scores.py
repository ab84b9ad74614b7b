"""The Gram of scores, which every estimator needs."""

from fastwls._algebra import blas_lock
from fastwls._engine import backend
from fastwls._engine.rows import Rows
from fastwls._types import Floats


def gram(scores: Floats, after: Floats | None = None) -> Floats:
    """The sum of the outer products of the scores, each first multiplied by `after`."""
    if after is None and len(scores) > scores.shape[1]:
        # NumPy would wake its threads, which then spin through the next sweep.
        return backend.run("gram", Rows(scores, None, None, threads=1))[0]
    with blas_lock:
        scores = scores if after is None else scores @ after.T
        return scores.T @ scores
