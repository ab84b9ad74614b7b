"""The gamma regression behind a log-linear variance function, by Newton's method.

With squared residuals s of d degrees of freedom and variances v = exp(a + x'c), it minimises
sum(s / v + d log v). In coordinates x that have mean 0 and covariance I under the weights d, solving for a
leaves the convex f(c) = log sum(s exp(-x'c)). Under the weights s exp(-x'c), the mean of x is minus its
gradient and the covariance of x is its Hessian, so one Gram gives all three.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs, isfinite, log, sqrt

import numpy as np

from fastwls._engine cimport blas, structs
from fastwls._engine.layout cimport new_sweep, parameters
from fastwls._engine.rows cimport Rows
from fastwls._engine.solution cimport Solution
from fastwls._engine.structs cimport Sweep, Tally

cdef int MOST_SWEEPS = 1000
# A step that changes no log variance by more than this is the last: it leaves an error of the order of its square.
cdef double SETTLED = 3e-4
# Far from the minimum Newton overshoots, so a step is first cut to this root mean square change in the log variances.
cdef double LONGEST_STEP = 10
# Beyond this root mean square, the log variances are on their way to infinity.
cdef double FARTHEST = 500
# Added to the curvature, which vanishes where a few rows have all the weight.
cdef double DAMPING = 1e-6
# The rounding error of a sum over the rows, with a margin.
cdef double NOISE = 1e-13


cdef double length_of(const double* vector, Py_ssize_t size) noexcept:
    cdef double square = 0
    cdef Py_ssize_t j
    for j in range(size):
        square += vector[j] * vector[j]
    return sqrt(square)


cdef bint newton_step(double* gram, Py_ssize_t p, double* step) noexcept nogil:
    """From the Gram of (1, x), times any number, which is spoilt. The step's first entry stays 0."""
    cdef Py_ssize_t i, j
    cdef double* mean = gram
    cdef double inverse = 1 / gram[0], along
    for j in range(1, p):
        mean[j] *= inverse
    for i in range(1, p):
        gram[i * p + i] = gram[i * p + i] * (1 + NOISE) + DAMPING / inverse
        for j in range(i, p):
            gram[i * p + j] = gram[i * p + j] * inverse - mean[i] * mean[j]
        step[i] = 0
    if not blas.invert_cholesky(gram + p + 1, p, p - 1, False):
        return False
    for j in range(1, p):
        along = 0
        for i in range(1, j + 1):
            along += gram[i * p + j] * mean[i]
        for i in range(1, j + 1):
            step[i] += gram[i * p + j] * along
    return True


def descend(Solution basis not None, Rows squares not None, double[::1] c):
    """Move c, whose first entry is 0, to the minimum. False if there is none.

    `basis` is the fit of a constant and the regressors under the weights d, and `squares` has s as its weights.
    """
    cdef Py_ssize_t p = parameters(&basis.fit.basis), j
    cdef double[::1] memory = np.zeros(p * (p + 2))
    cdef double* step = &memory[0]
    cdef double* tilt = step + p
    cdef double* gram = tilt + p
    cdef double root = sqrt(basis.total_weight), least = np.inf, value, size, share = 0
    cdef Sweep sweep = new_sweep(structs.TILTED, NULL, &basis.fit.basis)
    cdef Tally tally
    cdef bint definite
    if c.shape[0] != p or p < 2:
        raise ValueError("there must be a coefficient for the constant, and for each of one or more regressors")
    sweep.tilt = tilt
    for _ in range(MOST_SWEEPS):
        PyErr_CheckSignals()
        for j in range(p):
            tilt[j] = (c[j] + share * step[j]) * root
        basis.sweep(squares, &sweep, gram, &tally)
        value = log(gram[0])
        if not (isfinite(value) and value <= least + NOISE * (1 + fabs(value))):
            if share == 0:
                return False
            share /= 2
            continue
        least = value
        for j in range(p):
            c[j] += share * step[j]
        with nogil:
            definite = newton_step(gram, p, step)
        if length_of(&c[0], p) > FARTHEST or not definite:
            return False
        size = length_of(step, p)
        if size * sqrt(tally.top_leverage) * root < SETTLED:
            for j in range(p):
                c[j] += step[j]
            return True
        share = LONGEST_STEP / max(size, LONGEST_STEP)
    return False
