"""The calls into SciPy's BLAS and LAPACK.

Panels and triangles lie by columns. A Gram is its upper triangle by rows, which Fortran
sees as a lower one. Every call holds one lock, because concurrent calls into a threaded
OpenBLAS can return wrong numbers.
"""

from blas_types cimport blas_int
from scipy.linalg.cython_blas cimport dgemm, dsyrk, dtrmm, dtrsv
from scipy.linalg.cython_lapack cimport dgeqp3, dpotf2, dpotrf, dpstrf, dtpqrt, dtrti2, dtrtri

import numpy as np

from fastwls._engine.threads cimport lock_blas, unlock_blas


cdef enum:
    # OpenBLAS keeps a product of up to 64^3 on the calling thread. Once woken, its own threads
    # spin for a tenth of a second, and would take cores from the sweep that follows.
    SIDE = 64
    # Householder reflections applied at a time. Blocks pay for their set-up only on wide matrices.
    NARROW_BLOCK = 8
    WIDE_BLOCK = 32
    WIDE_FROM = 128


cdef void add_gram(const double* panel, Py_ssize_t pitch, Py_ssize_t rows, Py_ssize_t columns,
                   double* gram, Py_ssize_t gram_pitch) noexcept nogil:
    cdef blas_int n = columns, k = rows, lda = pitch, ldc = gram_pitch
    cdef double one = 1
    lock_blas()
    dsyrk(b"L", b"T", &n, &k, &one, <double*>panel, &lda, &one, gram, &ldc)
    unlock_blas()


cdef void times_triangle(double* panel, Py_ssize_t pitch, Py_ssize_t rows, Py_ssize_t columns,
                         const double* triangle, Py_ssize_t triangle_pitch) noexcept nogil:
    """Multiply in place, from the right, by an upper triangle."""
    cdef blas_int m = rows, n = columns, lda = triangle_pitch, ldb = pitch
    cdef double one = 1
    lock_blas()
    dtrmm(b"R", b"U", b"N", b"N", &m, &n, &one, <double*>triangle, &lda, panel, &ldb)
    unlock_blas()


cdef void multiply(const double* left, const double* right, bint turned, Py_ssize_t rows, Py_ssize_t depth,
                   Py_ssize_t columns, double* out) noexcept nogil:
    """out = left @ right, or left @ right.T if `turned`. All three lie by rows, with no gaps, and none is empty."""
    cdef blas_int m = columns, n = rows, k = depth, lda = depth if turned else columns
    cdef double one = 1, zero = 0
    cdef char turn = b"T" if turned else b"N"
    lock_blas()
    dgemm(&turn, b"N", &m, &n, &k, &one, <double*>right, &lda, <double*>left, &k, &zero, out, &m)
    unlock_blas()


cdef struct Tile:
    # A matrix by columns.
    double* data
    blas_int rows
    blas_int columns
    blas_int pitch


cdef inline Tile tile_of(const Tile* whole, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    cdef blas_int rows = min(<Py_ssize_t>SIDE, whole.rows - row * SIDE)
    cdef blas_int columns = min(<Py_ssize_t>SIDE, whole.columns - column * SIDE)
    return Tile(whole.data + (column * whole.pitch + row) * SIDE, rows, columns, whole.pitch)


cdef Tile copy_tile(Tile tile, double* memory, bint lower) noexcept nogil:
    cdef Py_ssize_t i, j
    for j in range(tile.columns):
        for i in range(tile.rows):
            memory[j * SIDE + i] = 0 if lower and i < j else tile.data[j * tile.pitch + i]
    return Tile(memory, tile.rows, tile.columns, SIDE)


cdef void add_product(Tile out, double kept, double sign, Tile left, Tile right, char* turn) noexcept nogil:
    """out = kept * out + sign * left @ right, with `right` transposed if `turn` is "T"."""
    dgemm(b"N", turn, &out.rows, &out.columns, &left.columns, &sign, left.data, &left.pitch, right.data, &right.pitch,
          &kept, out.data, &out.pitch)


cdef bint invert_by_tiles(const Tile* g) noexcept nogil:
    """Cholesky and the inverse of its factor together, one column of tiles at a time."""
    cdef double memory[2][SIDE * SIDE]
    cdef Py_ssize_t count = (g.rows + SIDE - 1) // SIDE, i, j, k
    cdef blas_int info = 0
    cdef Tile pivot
    for k in range(count):
        pivot = tile_of(g, k, k)
        dpotf2(b"L", &pivot.rows, pivot.data, &pivot.pitch, &info)
        if info == 0:
            dtrti2(b"L", b"N", &pivot.rows, pivot.data, &pivot.pitch, &info)
        if info != 0 or count == 1:
            return info == 0
        pivot = copy_tile(pivot, memory[0], True)
        for j in range(k):
            add_product(tile_of(g, k, j), 0, 1, pivot, copy_tile(tile_of(g, k, j), memory[1], False), b"N")
        for i in range(k + 1, count):
            add_product(tile_of(g, i, k), 0, 1, copy_tile(tile_of(g, i, k), memory[1], False), pivot, b"T")
            for j in range(k):
                add_product(tile_of(g, i, j), 1, -1, tile_of(g, i, k), tile_of(g, k, j), b"N")
            for j in range(k + 1, i + 1):
                add_product(tile_of(g, i, j), 1, -1, tile_of(g, i, k), tile_of(g, j, k), b"T")
        for i in range(k + 1, count):
            add_product(tile_of(g, i, k), 0, -1, copy_tile(tile_of(g, i, k), memory[1], False), pivot, b"N")
    return True


cdef bint invert_cholesky(double* gram, Py_ssize_t pitch, Py_ssize_t size, bint threaded) noexcept nogil:
    """Replace G = R'R by the inverse of R, also by rows; the other triangle is spoilt. False if G is not definite."""
    cdef Tile g = Tile(gram, size, size, pitch)
    cdef blas_int info = 0
    lock_blas()
    if threaded:
        dpotrf(b"L", &g.rows, gram, &g.pitch, &info)
        if info == 0:
            dtrtri(b"L", b"N", &g.rows, gram, &g.pitch, &info)
    else:
        info = not invert_by_tiles(&g)
    unlock_blas()
    return info == 0


def absorb_rows(double[::1, :] triangle, double[::1, :] rows):
    """Make `triangle` the R factor of itself stacked on `rows`, by Householder QR. Spoils `rows`."""
    cdef blas_int m = rows.shape[0], n = triangle.shape[0], trapezoid = 0, info = 0
    cdef blas_int block = min(n, NARROW_BLOCK if n < WIDE_FROM else WIDE_BLOCK)
    cdef double[:, ::1] work = np.empty((2, block * n))
    if m:
        with nogil:
            lock_blas()
            dtpqrt(&m, &n, &trapezoid, &block, &triangle[0, 0], &n, &rows[0, 0], &m,
                   &work[0, 0], &block, &work[1, 0], &info)
            unlock_blas()


cdef object pivot_memory(Py_ssize_t count):
    return np.zeros(count, f"i{sizeof(blas_int)}")


def pivoted_triangle(matrix):
    """R of a QR factorisation that takes the longest remaining column each time, and the order of the columns."""
    cdef double[::1, :] factor = np.array(matrix, np.float64, order="F")
    cdef blas_int m = factor.shape[0], n = factor.shape[1], room = (n + 1) * (WIDE_BLOCK + 3), info = 0
    cdef double[::1] scalars = np.empty(n), work = np.empty(room)
    cdef blas_int[::1] pivots = pivot_memory(n)
    with nogil:
        lock_blas()
        dgeqp3(&m, &n, &factor[0, 0], &m, &pivots[0], &scalars[0], &work[0], &room, &info)
        unlock_blas()
    return np.triu(factor), np.subtract(pivots, 1)


def pivoted_effects(double[::1, :] gram, moments, double tolerance):
    """Q'y from a Gram, which is spoilt, and X'y. Pivots below the tolerance count as dependent, and have no entry."""
    cdef blas_int n = gram.shape[0], rank = 0, step = 1, info = 0
    cdef double[::1] work = np.empty(2 * n), effects
    cdef blas_int[::1] pivots = pivot_memory(n)
    with nogil:
        lock_blas()
        dpstrf(b"U", &n, &gram[0, 0], &n, &pivots[0], &rank, &tolerance, &work[0], &info)
        unlock_blas()
    effects = moments[np.subtract(pivots, 1)]
    with nogil:
        lock_blas()
        dtrsv(b"U", b"T", b"N", &rank, &gram[0, 0], &n, &effects[0], &step)
        unlock_blas()
    return np.asarray(effects)[:rank]
