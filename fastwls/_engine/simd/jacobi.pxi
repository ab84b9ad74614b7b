# Eigenvalues and eigenvectors of many small positive semi-definite matrices, one in each lane, by cyclic Jacobi.
#
# A lane whose entry is negligible rotates by exactly 0, so no matrix depends on those beside it.

cdef struct Stack:
    double* matrices            # each is replaced by its eigenvectors, as rows
    double* values
    Py_ssize_t count
    Py_ssize_t size
    Py_ssize_t per_item


cdef inline void turn(vec* first, vec* second, vec cosine, vec sine) noexcept nogil:
    cdef vec x = first[0], y = second[0]
    first[0], second[0] = vec_mul_add(x, cosine, -sine * y), vec_mul_add(y, cosine, sine * x)


cdef bint rotate(vec* a, vec* vectors, Py_ssize_t n, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    """Make entry (i, j) of an upper triangle 0. False if it is so already, in every lane."""
    cdef vec entry = a[i * n + j], half = (a[j * n + j] - a[i * n + i]) * splat(0.5), one = splat(1)
    cdef bits needed = less(splat(NEGLIGIBLE_ENTRY), absolute(entry))
    cdef vec root, tangent, cosine, sine
    cdef Py_ssize_t k
    if not any_lane(needed):
        return False
    root = vec_sqrt(vec_mul_add(half, half, entry * entry))
    tangent = keep(needed, entry / (half + choose(less(half, splat(0)), -root, root)))
    cosine = one / vec_sqrt(vec_mul_add(tangent, tangent, one))
    sine = tangent * cosine
    a[i * n + i], a[j * n + j] = a[i * n + i] - tangent * entry, a[j * n + j] + tangent * entry
    a[i * n + j] = keep(~needed, entry)
    for k in range(n):
        if k != i and k != j:
            turn(a + min(i, k) * n + max(i, k), a + min(j, k) * n + max(j, k), cosine, sine)
        turn(vectors + i * n + k, vectors + j * n + k, cosine, sine)
    return True


cdef void diagonalise_lanes(const Stack* stack, Py_ssize_t first) noexcept nogil:
    """Spare lanes repeat the last matrix. Each is scaled to a trace of 1, so that no square underflows."""
    cdef vec a[WIDEST_JACOBI * WIDEST_JACOBI]
    cdef vec vectors[WIDEST_JACOBI * WIDEST_JACOBI]
    cdef int64_t offsets[8]
    cdef Py_ssize_t n = stack.size, count = min(<Py_ssize_t>LANES, stack.count - first), i, j, k, _sweep
    cdef double* matrices = stack.matrices + first * n * n
    cdef vec trace = splat(0), scale
    cdef bint moved
    for k in range(LANES):
        offsets[k] = min(k, count - 1) * n * n * sizeof(double)
    for i in range(n):
        trace = trace + gather(<const char*>(matrices + i * n + i), offsets, False)
    scale = keep(less(splat(SMALLEST_VARIANCE), trace), splat(1) / trace)
    for i in range(n):
        for j in range(n):
            a[i * n + j] = gather(<const char*>(matrices + i * n + j), offsets, False) * scale
            vectors[i * n + j] = splat(i == j)
    for _sweep in range(MOST_JACOBI_SWEEPS):
        moved = False
        for i in range(n):
            for j in range(i + 1, n):
                moved |= rotate(a, vectors, n, i, j)
        if not moved:
            break
    for k in range(count):
        for i in range(n):
            stack.values[(first + k) * n + i] = max(0, (<double*>&a[i * n + i])[k]) * lane(trace, k)
        for i in range(n * n):
            matrices[k * n * n + i] = (<double*>&vectors[i])[k]


cdef void diagonalise_item(void* context, Py_ssize_t item, int _seat) noexcept nogil:
    cdef const Stack* stack = <const Stack*>context
    cdef Py_ssize_t first = item * stack.per_item
    while first < min((item + 1) * stack.per_item, stack.count):
        diagonalise_lanes(stack, first)
        first += LANES


cdef void diagonalise(double* matrices, Py_ssize_t count, Py_ssize_t size, double* values, int threads) noexcept nogil:
    cdef Py_ssize_t groups = ceiling(BRIEF_WORK, JACOBI_WORK * size * size * size * LANES)
    cdef Stack stack = Stack(matrices, values, count, size, groups * LANES)
    run_parallel(diagonalise_item, &stack, ceiling(count, stack.per_item), threads)
