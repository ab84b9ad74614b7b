# One step of the accurate path: factor the measured Gram of q = z T, decide which columns are
# dependent, and multiply T by the inverse factor, in double-double where its columns cancel.

cdef void add_multiple(double* high, double* low, double factor, const Basis* basis, Py_ssize_t j) noexcept nogil:
    """Add a multiple of column j of T, in double-double unless `low` is NULL."""
    cdef const double* t_high = basis.high + j * basis.size
    cdef const double* t_low = basis.low + j * basis.size
    cdef Py_ssize_t k
    if factor == 0:
        return
    if low == NULL:
        for k in range(j + 1):
            high[k] = mul_add(factor, t_high[k], high[k])
    else:
        for k in range(j + 1):
            add_product(&high[k], &low[k], factor, t_high[k], t_low[k])


cdef inline void normalise_all(double* high, double* low, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        normalise(&high[k], &low[k])


cdef inline real unshifted_size(const real* column, const real* shift, const real* norms,
                                Py_ssize_t count) noexcept nogil:
    """The sum of |t_k| |x_k| over the unshifted columns, for a combination t of the shifted ones."""
    cdef real lead = column[0], result = like(lead, 0)
    cdef Py_ssize_t k
    for k in range(1, count):
        lead = mul_add(-shift[k], column[k], lead)
        result = mul_add(absolute(column[k]), norms[k], result)
    return mul_add(absolute(lead), norms[0], result)


cdef double rounding_floor(const Fit* fit, const Problem* problem, const Algebra* a, const double* column,
                           Py_ssize_t count) noexcept nogil:
    """A combination of columns that is no longer than this is zero but for rounding."""
    cdef double shifted = 0
    cdef Py_ssize_t k
    if not problem.unshifted_rank:
        # Other chunks may need all that this one leaves of a column, however much its terms cancel.
        return RANK_TOLERANCE * fabs(column[count - 1]) * sqrt(a.squares[count - 1])
    for k in range(count):
        shifted += fabs(column[k]) * sqrt(a.squares[k])
    return RANK_TOLERANCE * unshifted_size(column, fit.basis.shift, fit.norms, count) + problem.noise * shifted


cdef void combine_columns(const Basis* basis, const double* weights, Py_ssize_t j, double* high,
                          double* low) noexcept nogil:
    """The columns of T up to slot j, weighted in the order of the model's slots."""
    cdef Py_ssize_t k
    memset(high, 0, (j + 1) * sizeof(double))
    if low != NULL:
        memset(low, 0, (j + 1) * sizeof(double))
    for k in range(basis.start, j + 1):
        add_multiple(high, low, weights[k - basis.start], basis, k)


cdef bint is_used(const Basis* basis, Py_ssize_t slot) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(slot + 1, basis.size):
        if basis.high[j * basis.size + slot] != 0:
            return True
    return False


cdef inline void subtract_four(double* out, const double* rows, Py_ssize_t pitch, const double* factors,
                               Py_ssize_t count) noexcept nogil:
    cdef double f0 = -factors[0], f1 = -factors[pitch], f2 = -factors[2 * pitch], f3 = -factors[3 * pitch], value
    cdef Py_ssize_t i
    if f0 != 0 or f1 != 0 or f2 != 0 or f3 != 0:
        for i in range(count):
            value = mul_add(f1, rows[pitch + i], mul_add(f0, rows[i], out[i]))
            out[i] = mul_add(f3, rows[3 * pitch + i], mul_add(f2, rows[2 * pitch + i], value))


cdef void take_out(Algebra* a, Py_ssize_t p, Py_ssize_t k, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    """Free column k of the columns in [first, stop), whose rows in `sums` are those of the Cholesky factor."""
    cdef double* gram = a.sums
    cdef double factor
    cdef Py_ssize_t j = first, i
    while j + 4 <= stop:
        subtract_four(gram + k * p + k, gram + j * p + k, p, gram + j * p + k, p - k)
        subtract_four(a.step + k * p, a.step + j * p, p, gram + j * p + k, j + 4)
        j += 4
    for j in range(j, stop):
        factor = -gram[j * p + k]
        for i in range(k, p):
            gram[k * p + i] = mul_add(factor, gram[j * p + i], gram[k * p + i])
        for i in range(j + 1):
            a.step[k * p + i] = mul_add(factor, a.step[j * p + i], a.step[k * p + i])


cdef void catch_up(Algebra* a, Py_ssize_t p, Py_ssize_t j) noexcept nogil:
    """Free column j of all earlier ones. A finished group of pivots is taken out of all later columns at once."""
    cdef Py_ssize_t first = j - j % PIVOTS_AT_ONCE, k
    if first == j > 0:
        for k in range(j, p):
            take_out(a, p, k, j - PIVOTS_AT_ONCE, j)
    take_out(a, p, j, first, j)


cdef bint is_noise(const Fit* fit, const Problem* problem, Algebra* a, const double* weights, Py_ssize_t slot,
                   double length) noexcept nogil:
    """Is this combination of T's columns within its rounding floor? The sum of their own floors bounds that."""
    cdef double bound = 0
    cdef Py_ssize_t k
    for k in range(fit.basis.start, slot + 1):
        bound += fabs(weights[k - fit.basis.start]) * a.floors[k]
    if length > bound:
        return False
    combine_columns(&fit.basis, weights, slot, a.high, NULL)
    return length <= rounding_floor(fit, problem, a, a.high, slot + 1)


cdef bint orthogonalise(Fit* fit, const Problem* problem, Algebra* a, double limit) noexcept nogil:
    """Factor the measured Gram into `step` and mark dependent columns with kept = -1. True if T is then final."""
    cdef const Basis* basis = &fit.basis
    cdef Py_ssize_t p = parameters(basis), slot, i, j
    cdef double* gram = a.sums
    cdef double* column
    cdef double amplified, pivot, length
    cdef bint settled = True, stale = False
    set_identity(a.step, p, 0)
    for j in range(p):
        slot = j + basis.start
        a.diagonal[j] = gram[j * p + j]
        a.floors[slot] = rounding_floor(fit, problem, a, basis.high + slot * basis.size, slot + 1)
    for j in range(p):
        if is_stopped(a, p * p):
            return False
        catch_up(a, p, j)
        slot, column, pivot = j + basis.start, a.step + j * p, gram[j * p + j]
        a.resolved[slot] = 0
        amplified = amplification(a.diagonal, column, j + 1)
        length = sqrt(max(pivot, 0) + GRAM_NOISE * amplified)
        if fit.kept[slot] and (length == 0 or not stale and is_noise(fit, problem, a, column, slot, length)):
            fit.kept[slot] = -1
            # Later columns that lean on this one cannot be judged until they are freed of it.
            stale = stale or is_used(basis, slot)
        if fit.kept[slot] > 0:
            if pivot > 16 * GRAM_NOISE * amplified:
                a.resolved[slot], length = 1, sqrt(pivot)
            settled = settled and amplified <= limit * pivot
            for i in range(j + 1):
                column[i] /= length
        for i in range(j + 1, p):
            gram[j * p + i] = gram[j * p + i] / length if a.resolved[slot] else 0
    return settled and not stale


cdef void retire(Fit* fit, Py_ssize_t slot) noexcept nogil:
    """Free later columns of a dependent one, and keep its null vector in `low`."""
    cdef Basis* basis = &fit.basis
    cdef Py_ssize_t m = basis.size, j
    for j in range(slot + 1, m):
        if basis.high[j * m + slot] != 0:
            add_multiple(basis.high + j * m, basis.low + j * m, -basis.high[j * m + slot] / basis.high[slot * m + slot],
                         basis, slot)
            normalise_all(basis.high + j * m, basis.low + j * m, slot)
            basis.high[j * m + slot] = basis.low[j * m + slot] = 0
            basis.hard[j] = 1
    for j in range(slot + 1):
        basis.low[slot * m + j] = basis.high[slot * m + j] / basis.high[slot * m + slot]
    memset(basis.high + slot * m, 0, m * sizeof(double))
    fit.kept[slot] = basis.hard[slot] = 0


cdef void apply_step(Fit* fit, Algebra* a) noexcept nogil:
    """T becomes T @ step. From the right, so that a column changes only after its last use."""
    cdef Basis* basis = &fit.basis
    cdef Py_ssize_t m = basis.size, start = basis.start, p = parameters(basis), j
    cdef const double* weights
    cdef double resolved = 0
    for j in range(start, m - 1):
        resolved += a.resolved[j]
    # Only resolved columns fill their rows of `step`, and BLAS cannot skip the zeros of the others.
    cdef bint by_blas = p >= BLOCKED_LAPACK_FROM and 8 * resolved > p and not a.stopped
    if by_blas:
        for j in range(p):
            memcpy(a.sums + j * p, basis.high + (j + start) * m + start, p * sizeof(double))
        blas.times_triangle(a.sums, p, p, p, a.step, p)
    for j in range(m - 2, start - 1, -1):
        if is_stopped(a, j * j):
            return
        if fit.kept[j] != 0:
            weights = a.step + (j - start) * p
            if fit.kept[j] > 0 and amplification(a.amplified + start, weights, j + 1 - start) > HARD:
                basis.hard[j] = 1
            if by_blas and not basis.hard[j]:
                memcpy(basis.high + j * m + start, a.sums + (j - start) * p, (j + 1 - start) * sizeof(double))
                continue
            combine_columns(basis, weights, j, a.high, a.low if basis.hard[j] else NULL)
            if basis.hard[j]:
                normalise_all(a.high, a.low, j + 1)
                memcpy(basis.low + j * m, a.low, (j + 1) * sizeof(double))
            memcpy(basis.high + j * m, a.high, (j + 1) * sizeof(double))
    for j in range(start, m - 1):
        if fit.kept[j] < 0:
            retire(fit, j)
        a.amplified[j] = amplification(a.squares, basis.high + j * m, j + 1)
