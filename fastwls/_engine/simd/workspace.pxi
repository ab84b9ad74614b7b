# The p by p memory of one fit, from its first Gram to its last refinement.

cdef struct Algebra:
    double* gram                # of the first sweep
    double* sums                # of the latest pass
    double* step                # its inverse factor
    double* squares             # by slot: the first Gram's diagonal,
    double* amplified           # the amplification of T's columns,
    double* resolved            # 1 if that column is orthonormal,
    double* means               # and the sample's mean and spread
    double* spread
    double* diagonal
    double* high                # two columns in double-double
    double* low
    double* saved
    double* floors              # the rounding floor of T's columns
    const Work* work
    Py_ssize_t unchecked        # work since the last look for Ctrl-C
    bint stopped


cdef size_t place_algebra(Algebra* a, Py_ssize_t columns, char* memory) noexcept nogil:
    cdef Carver carver = Carver(memory, 0)
    cdef Py_ssize_t m = columns + 2, n = m + 1
    cdef double* vectors = carve_doubles(&carver, 11 * n)
    a.gram = carve_doubles(&carver, m * m)
    a.sums = carve_doubles(&carver, n * n)
    a.step = carve_doubles(&carver, m * m)
    if memory != NULL:
        a.squares, a.amplified, a.resolved, a.means = vectors, vectors + n, vectors + 2 * n, vectors + 3 * n
        a.spread, a.diagonal, a.high, a.low = vectors + 4 * n, vectors + 5 * n, vectors + 6 * n, vectors + 7 * n
        a.saved, a.floors = vectors + 8 * n, vectors + 10 * n
    return carver.used


cdef size_t algebra_bytes(Py_ssize_t columns) noexcept nogil:
    cdef Algebra a
    return place_algebra(&a, columns, NULL) + 64


cdef bint open_algebra(Algebra* a, Py_ssize_t columns, Work* work) noexcept nogil:
    cdef char* memory = reserve(&work.algebra, place_algebra(a, columns, NULL))
    if memory != NULL:
        place_algebra(a, columns, memory)
    a.work, a.unchecked, a.stopped = work, 0, False
    return memory != NULL


cdef inline bint is_stopped(Algebra* a, Py_ssize_t done) noexcept nogil:
    """The algebra of thousands of columns takes seconds, at an eighth of a sweep's rate or less."""
    a.stopped = a.stopped or must_stop(a.work, &a.unchecked, 8 * done)
    return a.stopped
