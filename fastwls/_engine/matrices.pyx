"""Algebra on p by p matrices. For small p, NumPy's calls would take far longer than their arithmetic."""

cimport numpy as cnp
from libc.math cimport NAN, fabs, sqrt

from fastwls._engine cimport blas
from fastwls._engine.arrays cimport contiguous, data_of, new_array
from fastwls._engine.dispatch cimport kernels
from fastwls._engine.structs cimport WIDEST_JACOBI
from fastwls._engine.threads cimport thread_count

from fastwls._engine import limits

cnp.import_array()

cdef double ONE_PASS = limits.ONE_PASS, LARGEST_SQUARE = limits.LARGEST_SQUARE


cdef cnp.ndarray product(cnp.ndarray left, cnp.ndarray right, bint turned):
    """left @ right, or left @ right.T if `turned`."""
    cdef Py_ssize_t depth = left.shape[1]
    cdef cnp.npy_intp shape[2]
    shape[0], shape[1] = left.shape[0], right.shape[not turned]
    if right.shape[turned] != depth:
        raise ValueError("the shapes of a product's matrices do not match")
    cdef cnp.ndarray result = cnp.PyArray_ZEROS(2, shape, cnp.NPY_DOUBLE, 0)
    cdef const double* first = data_of(left)
    cdef const double* second = data_of(right)
    cdef double* out = data_of(result)
    if shape[0] and shape[1] and depth:
        with nogil:
            blas.multiply(first, second, turned, shape[0], depth, shape[1], out)
    return result


cpdef cnp.ndarray sandwich(outer, meat):
    """outer @ meat @ outer.T, exactly symmetric."""
    cdef cnp.ndarray bread = contiguous(outer, 2)
    cdef cnp.ndarray result = product(product(bread, contiguous(meat, 2), False), bread, True)
    cdef Py_ssize_t count = result.shape[0], i, j
    cdef double* out = data_of(result)
    for i in range(count):
        for j in range(i):
            out[i * count + j] = out[j * count + i] = (out[i * count + j] + out[j * count + i]) / 2
    return result


cdef bint invert_factor(cnp.ndarray matrix):
    cdef double* data = data_of(matrix)
    cdef Py_ssize_t size = matrix.shape[0]
    cdef bint definite
    with nogil:
        definite = blas.invert_cholesky(data, size, size, False)
    return definite


def exceeds(meat, double floor):
    """Is every eigenvalue above the floor?"""
    cdef cnp.ndarray lowered = contiguous(meat, 2).copy()
    cdef Py_ssize_t p = lowered.shape[0], j
    if lowered.shape[1] != p:
        raise ValueError("the meat must be square")
    for j in range(p):
        data_of(lowered)[j * p + j] -= floor
    return invert_factor(lowered)


def diagonalise(cnp.ndarray stack not None, threads):
    """The eigenvalues of small positive semi-definite matrices, in no order. Their eigenvectors replace their rows."""
    if not (cnp.PyArray_ISCARRAY(stack) and cnp.PyArray_TYPE(stack) == cnp.NPY_DOUBLE and stack.ndim == 3
            and 0 < stack.shape[1] == stack.shape[2] <= WIDEST_JACOBI):
        raise ValueError(f"the stack must hold float64 squares of up to {<int>WIDEST_JACOBI} rows, with no gaps")
    cdef cnp.ndarray values = cnp.PyArray_EMPTY(2, stack.shape, cnp.NPY_DOUBLE, 0)
    cdef Py_ssize_t count = stack.shape[0], size = stack.shape[1]
    cdef double* matrices = data_of(stack)
    cdef double* out = data_of(values)
    cdef int limit = thread_count(threads)
    with nogil:
        kernels().diagonalise(matrices, count, size, out, limit)
    return values


cdef inline double weighted_size(const double* a, const double* b, Py_ssize_t size) noexcept:
    cdef double result = 0
    cdef Py_ssize_t j
    for j in range(size):
        result += fabs(a[j] * b[j])
    return result


cdef void bound_errors(const double* mapping, const double* meat, Py_ssize_t p, double* out, double* spare) noexcept:
    """For each row of the map, or of the identity if it is NULL, its standard error if no terms cancelled."""
    cdef double* spread = out if mapping == NULL else spare
    cdef Py_ssize_t j
    for j in range(p):
        spread[j] = sqrt(meat[j * p + j])
    for j in range(0 if mapping == NULL else p):
        out[j] = weighted_size(mapping + j * p, spread, p)


cdef double whitened_square(const double* inverse, const double* distance, const double* bulk,
                            Py_ssize_t count) noexcept:
    """From the inverse factor of an equilibrated covariance, and the distances with the sizes of their terms."""
    cdef double total = 0, worst = 0, entry, whitened, amplified, noise
    cdef Py_ssize_t i, j
    for j in range(count):
        whitened = amplified = noise = 0
        for i in range(j + 1):
            entry = inverse[i * count + j]
            whitened += entry * distance[i]
            amplified += entry * entry
            noise += fabs(entry) * bulk[i]
        if not amplified <= ONE_PASS:
            return NAN
        total, worst = total + whitened * whitened, max(worst, noise)
    return total if worst <= ONE_PASS * sqrt(total) and total < LARGEST_SQUARE else NAN


def chi_squared(R, point, q, A, meat):
    """d' V^-1 d for d = R point - q, where the point's covariance is A meat A'. None stands for A = I.

    NaN unless that keeps 13 digits, as a bound on the terms of each sum shows.
    """
    cdef cnp.ndarray rows = contiguous(R, 2), at = contiguous(point, 1), values = contiguous(q, 1)
    cdef cnp.ndarray middle = contiguous(meat, 2), mapping = middle if A is None else contiguous(A, 2)
    cdef Py_ssize_t count = rows.shape[0], p = rows.shape[1], i, j
    if not (at.shape[0] == mapping.shape[0] == mapping.shape[1] == middle.shape[0] == middle.shape[1] == p
            and values.shape[0] == count):
        raise ValueError("the shapes of the restrictions and the covariance do not match")
    if not 0 < count <= p:
        return NAN
    cdef cnp.ndarray scaled = rows.copy(), vectors = new_array(1, 3 * p)
    cdef double* errors = data_of(vectors)
    cdef double* distance = errors + p
    cdef double* bulk = distance + p
    cdef double* row
    cdef double size
    bound_errors(NULL if A is None else data_of(mapping), data_of(middle), p, errors, distance)
    for i in range(count):
        row = data_of(scaled) + i * p
        size = weighted_size(row, errors, p)
        if not 1 / LARGEST_SQUARE < size * size < LARGEST_SQUARE:
            return NAN
        distance[i], bulk[i] = -data_of(values)[i], weighted_size(row, data_of(at), p) / size
        for j in range(p):
            distance[i] += row[j] * data_of(at)[j]
            row[j] /= size
        distance[i] /= size
    covariance = sandwich(scaled if A is None else product(scaled, mapping, False), middle)
    return whitened_square(data_of(covariance), distance, bulk, count) if invert_factor(covariance) else NAN
