"""Small dense algebra in NumPy, for p by p matrices."""

import os
import threading

import numpy as np

from fastwls._types import Floats

# Held around NumPy's matrix products and factorisations: before 0.3.34, multithreaded
# OpenBLAS can return wrong numbers to callers that overlap. SciPy's copy is called only
# through the engine, which has a lock of its own.
blas_lock = threading.RLock()
os.register_at_fork(before=blas_lock.acquire, after_in_parent=blas_lock.release, after_in_child=blas_lock.__init__)


def root_of(matrix: Floats) -> Floats:
    """F with F.T @ F equal to a positive semi-definite matrix, whatever the scale of its diagonal."""
    size = np.sqrt(np.maximum(matrix.diagonal(), 0))
    size[size == 0] = 1
    with blas_lock:
        values, vectors = np.linalg.eigh(matrix / size / size[:, None])
    return np.ascontiguousarray(np.sqrt(np.maximum(values, 0))[:, None] * vectors.T * size)
