# From the Gram G of the panel to T with T'GT = I, and on to the estimates.
#
# G is its upper triangle by rows and T lies by columns, both m by m. The last column of T is
# (-b, 1). Functions of `real` serve one fit, or one fit in each lane.

cdef inline void eliminate(number* gram, number* transform, Py_ssize_t m, Py_ssize_t j, number inverse) noexcept nogil:
    """Take column j, whose pivot has this inverse, out of all later columns."""
    cdef Py_ssize_t k, i
    cdef number factor
    for k in range(j + 1, m):
        factor = negated(times(gram[j * m + k], inverse))
        for i in range(k, m):
            gram[k * m + i] = plus_product(gram[k * m + i], factor, gram[j * m + i])
        for i in range(j + 1):
            transform[k * m + i] = plus_product(transform[k * m + i], factor, transform[j * m + i])


cdef inline void set_identity(real* transform, Py_ssize_t m, Py_ssize_t start) noexcept nogil:
    cdef Py_ssize_t j
    memset(transform, 0, m * m * sizeof(real))
    for j in range(start, m):
        transform[j * m + j] = like(transform[0], 1)


cdef void factor(real* gram, real* transform, real* effects, Py_ssize_t m, Py_ssize_t start) noexcept nogil:
    """Cholesky and its inverse at once. The last entry of G becomes the residual sum of squares."""
    cdef Py_ssize_t i, j
    cdef real inverse, root
    set_identity(transform, m, start)
    for j in range(start, m - 1):
        inverse = like(gram[0], 1) / gram[j * m + j]
        eliminate(gram, transform, m, j, inverse)
        root = square_root(inverse)
        effects[j] = gram[j * m + m - 1] * root
        for i in range(j + 1):
            transform[j * m + i] = transform[j * m + i] * root


cdef void factor_by_lapack(double* gram, double* transform, double* effects, Py_ssize_t m,
                           Py_ssize_t start) noexcept nogil:
    cdef Py_ssize_t p = m - 1 - start, i, j
    cdef double* response = transform + (m - 1) * m
    set_identity(transform, m, start)
    if not blas.invert_cholesky(gram + start * m + start, m, p, m >= BLOCKED_LAPACK_FROM):
        transform[start * m + start] = NAN
        return
    memset(effects, 0, m * sizeof(double))
    for i in range(start, m - 1):
        for j in range(i, m - 1):
            transform[j * m + i] = gram[i * m + j]
            effects[j] += gram[i * m + j] * gram[i * m + m - 1]
    for j in range(start, m - 1):
        gram[m * m - 1] -= effects[j] * effects[j]
        for i in range(start, j + 1):
            response[i] -= effects[j] * transform[j * m + i]


cdef inline real amplification(const real* squares, const real* column, Py_ssize_t count) noexcept nogil:
    cdef real result = like(squares[0], 0)
    cdef Py_ssize_t k
    for k in range(count):
        result = mul_add(squares[k] * column[k], column[k], result)
    return result


cdef inline real outside(real value, double smallest, double largest) noexcept nogil:
    return exceeds(like(value, smallest), value) + exceeds(value, like(value, largest))


cdef inline real doubt(const real* squares, const real* shift, const real* transform, Py_ssize_t m, Py_ssize_t j,
                       real length) noexcept nogil:
    """0 if one pass is enough for column j of T, which makes a vector of this squared length."""
    cdef real square = squares[j]
    return (exceeds(amplification(squares, transform + j * m, j + 1), like(square, ONE_PASS) * length)
            + exceeds(shift[j] * shift[j] * squares[0], like(square, SAFE_OFFSET) * square)
            + outside(square, SMALLEST_SQUARE, LARGEST_SQUARE))


cdef inline real design_doubt(const real* squares, const real* shift, const real* transform,
                              const Basis* basis) noexcept nogil:
    cdef real result = like(squares[0], 0)
    cdef Py_ssize_t j
    for j in range(basis.start, basis.size - 1):
        result = result + doubt(squares, shift, transform, basis.size, j, like(result, 1))
    return result


cdef inline void unshift(const real* transform, const real* shift, Py_ssize_t m, real* lead) noexcept nogil:
    """The first row of T for the unshifted columns and a constant of value shift[m]."""
    cdef real inverse = like(shift[0], 1) / shift[m], value
    cdef Py_ssize_t j, k
    for j in range(m):
        value = transform[j * m]
        for k in range(1, j + 1):
            value = mul_add(-shift[k], transform[j * m + k], value)
        lead[j] = value * inverse


cdef real project_constant(const real* transform, const real* first_row, Py_ssize_t m, real* ones) noexcept nogil:
    """For a model with no constant column: Q'1, and the share of the constant that X leaves over."""
    cdef real left = first_row[0], value
    cdef Py_ssize_t j, k
    for j in range(1, m - 1):
        value = like(left, 0)
        for k in range(1, j + 1):
            value = mul_add(transform[j * m + k], first_row[k], value)
        ones[j] = value
        left = left - value * value
    return left / first_row[0]


cdef real unlike_dummies(const real* transform, const real* squares, const real* ones, Py_ssize_t m) noexcept nogil:
    """0 if the columns that explain the constant simply add up to it. One pass can tell that much."""
    cdef real result = like(squares[0], 0), tolerance = like(result, DUMMY_TOLERANCE), value, gap
    cdef Py_ssize_t j, k
    for k in range(1, m - 1):
        value = like(result, 0)
        for j in range(k, m - 1):
            value = mul_add(transform[j * m + k], ones[j], value)
        gap = value - like(result, 1)
        result = result + exceeds(gap * gap, tolerance) * exceeds(value * value * squares[k], tolerance * squares[0])
    return result


cdef inline void finish_estimates(const Basis* basis, const Estimates* out, real* statistics,
                                  bint sampling) noexcept nogil:
    """Coefficients, explained sum of squares, scale and classical errors. NOBS, SSR, RANK and CENTRED are set."""
    cdef Py_ssize_t m = basis.size, i, j
    cdef const real* transform = <const real*>out.transform
    cdef const real* lead = <const real*>out.lead
    cdef const real* effects = <const real*>out.effects
    cdef const real* ones = <const real*>out.ones
    cdef real* errors = <real*>out.errors
    cdef real zero = like(statistics[0], 0), centred = statistics[<int>CENTRED], value
    cdef real along = zero, length = like(zero, 1) - centred, explained = zero
    cdef real degrees = statistics[<int>NOBS] - statistics[<int>RANK]
    # 0 / 0 makes the scale NaN when no degrees of freedom are left.
    cdef real scale = statistics[<int>SSR] * exceeds(degrees, zero) / degrees
    if basis.start == 0:
        for j in range(1, m - 1):
            explained = mul_add(effects[j], effects[j], explained)
    else:
        for j in range(1, m - 1):
            along, length = mul_add(ones[j], effects[j], along), mul_add(ones[j], ones[j], length)
        along = along * centred / length
        for j in range(1, m - 1):
            value = effects[j] - along * ones[j]
            explained = mul_add(value, value, explained)
    statistics[<int>EXPLAINED] = explained
    statistics[<int>SCALE] = scale * (statistics[<int>NOBS] / statistics[<int>TOTAL_WEIGHT]) if sampling else scale
    for i in range(basis.start, m - 1):
        (<real*>out.params)[i] = zero - (lead[m - 1] if i == 0 else transform[(m - 1) * m + i])
        length = zero
        for j in range(i, m - 1):
            value = lead[j] if i == 0 else transform[j * m + i]
            length = mul_add(value, value, length)
        errors[i] = square_root(length * scale)


cdef inline void finish_flat(const Basis* basis, const Estimates* out, real* statistics, real norm,
                             bint sampling) noexcept nogil:
    """Finish again, without a constant column. If y, of this norm, is constant, R squared is 0 / 0 and not noise."""
    cdef real floor = like(norm, RANK_TOLERANCE) * norm
    cdef real varies = like(norm, 1) - statistics[<int>EXACT] * exceeds(floor, square_root(statistics[<int>EXPLAINED]))
    statistics[<int>SSR] = statistics[<int>SSR] * varies
    finish_estimates(basis, out, statistics, sampling)
    statistics[<int>EXPLAINED] = statistics[<int>EXPLAINED] * varies


cdef inline real variance_doubt(real error) noexcept nogil:
    """0 unless the variance has overflowed or underflowed."""
    return outside(error * error, SMALLEST_VARIANCE, 1 / SMALLEST_VARIANCE)


cdef vec sandwich(const vec* row, const real* meat, Py_ssize_t first, Py_ssize_t p, vec* terms) noexcept nogil:
    """a'Ma for a row a of the coefficient map in each lane, 0 before `first`. `terms` gets the diagonal's part."""
    cdef vec cross = splat(0), diagonal = cross
    cdef vec partial[4]
    cdef const real* entries
    cdef Py_ssize_t j, k
    cdef int i
    for j in range(first, p):
        entries, k = meat + j * p, j + 1
        for i in range(4):
            partial[i] = splat(0)
        while k + 4 <= p:
            for i in range(4):
                partial[i] = vec_mul_add(as_lanes(entries[k + i]), row[k + i], partial[i])
            k += 4
        while k < p:
            partial[0] = vec_mul_add(as_lanes(entries[k]), row[k], partial[0])
            k += 1
        cross = vec_mul_add(row[j], (partial[0] + partial[1]) + (partial[2] + partial[3]), cross)
        diagonal = vec_mul_add(row[j] * as_lanes(entries[j]), row[j], diagonal)
    terms[0] = diagonal
    return diagonal + cross + cross
