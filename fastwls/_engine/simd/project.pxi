# From a packed panel z to z T: orthonormal coordinates q, the residual u, and a row's weight in a meat.
#
# A column of T whose terms cancel is evaluated in double-double from the unshifted, unweighted
# values, so that q and u are right to the last digit however ill-conditioned X is.

cdef inline void unshifted_lead(const Basis* basis, Py_ssize_t j, double* high, double* low) noexcept nogil:
    """The constant's coefficient in column j of T, once the shift is undone."""
    cdef Py_ssize_t at = j * basis.size, k
    high[0], low[0] = basis.high[at], basis.low[at]
    for k in range(1, j + 1):
        add_product(high, low, -basis.shift[k], basis.high[at + k], basis.low[at + k])
    normalise(high, low)


cdef inline void combine_steps(const Block* b, const Basis* basis, Py_ssize_t j, double lead_high, double lead_low,
                               Py_ssize_t s, int steps) noexcept nogil:
    cdef const double* t_high = basis.high + j * basis.size
    cdef const double* t_low = basis.low + j * basis.size
    cdef const vec* raw = b.raw + s
    cdef vec high[4]
    cdef vec low[4]
    cdef Py_ssize_t k, pitch = b.pitch
    cdef int i
    for i in range(steps):
        high[i] = raw[i] * splat(lead_high)
        low[i] = mul_add(raw[i], splat(lead_low), product_error(raw[i], splat(lead_high), high[i]))
    for k in range(1, j + 1):
        if t_high[k] != 0:
            for i in range(steps):
                add_product(&high[i], &low[i], raw[k * pitch + i], splat(t_high[k]), splat(t_low[k]))
    for i in range(steps):
        b.high[s + i], b.low[s + i] = high[i], low[i]


cdef void combine_exactly(Block* b, const Basis* basis, Py_ssize_t j, const vec* scale) noexcept nogil:
    """Column j of the product into the panel, and its unweighted double-double value into high and low."""
    cdef double lead_high, lead_low
    cdef vec* out = b.panel + j * b.pitch
    cdef Py_ssize_t s = 0
    fetch_ahead(b, 4 * j * b.steps)
    unshifted_lead(basis, j, &lead_high, &lead_low)
    while s + STRIP_STEPS <= b.steps:
        combine_steps(b, basis, j, lead_high, lead_low, s, STRIP_STEPS)
        s += STRIP_STEPS
    while s < b.steps:
        combine_steps(b, basis, j, lead_high, lead_low, s, 1)
        s += 1
    for s in range(b.steps):
        out[s] = (b.high[s] + b.low[s]) * scale[s]


cdef void project_plainly(Block* b, const Basis* basis, const real* transform, bint response_only) noexcept nogil:
    cdef Py_ssize_t m = basis.size, start = basis.start, s
    cdef vec* panel = b.panel + start * b.pitch
    if response_only:
        multiply(b, panel, m - start, transform + (m - 1) * m + start, m, 1, b.high)
        for s in range(b.steps):
            b.panel[(m - 1) * b.pitch + s] = b.high[s]
    else:
        multiply(b, panel, m - start, transform + start * m + start, m, m - start, panel)


cdef void follow_constant(Block* b, const Basis* basis, vec* panel, const vec* shift) noexcept nogil:
    """A deleted or new row may hold any value in the constant column: scale its lead and its shift to match."""
    cdef const vec* deviation = b.panel + basis.size * b.pitch
    cdef Py_ssize_t j, s
    cdef vec excess
    for s in range(b.steps):
        excess = deviation[s] / b.shift[basis.size]
        panel[s] = panel[s] + excess
        for j in range(1, basis.size):
            panel[j * b.pitch + s] = panel[j * b.pitch + s] - excess * shift[j]


cdef void prepare_unweighted(Block* b, const Basis* basis, vec* panel, const vec* shift, bint fitted) noexcept nogil:
    """For fitted values, y is taken as 0: the residual is then their negative."""
    cdef Py_ssize_t s
    if fitted:
        for s in range(b.steps):
            panel[(basis.size - 1) * b.pitch + s] = -shift[basis.size - 1]
    if any_lane(deviates(b, basis)):
        follow_constant(b, basis, panel, shift)


cdef inline bint is_weighted(Output output) noexcept nogil:
    return output != FITTED and output != RESIDUAL and output != SPREAD and output != LIMITS


cdef inline bint is_response(Output output) noexcept nogil:
    return output <= WEIGHTED_RESIDUAL


cdef void project(Block* b, const Sweep* sweep, bint weighted) noexcept nogil:
    """Replace the packed panel by its product with T. If the last column is hard, high and low keep it."""
    cdef const Basis* basis = sweep.basis
    cdef bint response_only = sweep.response_only, fitted = sweep.output != RESIDUAL
    cdef Py_ssize_t m = basis.size, first = m - 1 if response_only else basis.start, hard = 0, j
    if basis.refined:
        for j in range(first, m):
            hard += basis.hard[j] != 0
    if hard:
        pack_values(b, sweep.source, basis, b.raw, b.zeros, b.alive if weighted else b.ones, False)
    if sweep.unit:
        memcpy(b.raw + (m - 1) * b.pitch, b.alive, b.steps * sizeof(vec))
    if not weighted:
        prepare_unweighted(b, basis, b.panel, b.shift, fitted)
        if hard:
            prepare_unweighted(b, basis, b.raw, b.zeros, fitted)
    if hard < m - first:
        project_plainly(b, basis, <const double*>basis.high, response_only)
    if hard:
        for j in range(first, m):
            if basis.hard[j] != 0:
                combine_exactly(b, basis, j, b.root if weighted else b.ones)


cdef void leverages(const Block* b, const Source* source, const Basis* basis, vec* out) noexcept nogil:
    """h = |q|^2, which frequency weights share out among the repeats."""
    cdef Py_ssize_t s
    row_norms(b, b.panel + basis.start * b.pitch, parameters(basis), out)
    if source.frequency:
        for s in range(b.steps):
            out[s] = out[s] / larger(b.weight[s], splat(1))


cdef inline vec leverage_exponent(Rule rule, vec ratio, vec top_ratio) noexcept nogil:
    """d in the row weight (1 - h)^-d, from the ratio of h to its mean."""
    if rule == HC4:
        return smaller(ratio, splat(4))
    if rule == HC4M:
        return smaller(ratio, splat(1)) + smaller(ratio, splat(1.5))
    return splat(0.5) * smaller(ratio, larger(splat(4), splat(0.7) * top_ratio))


cdef void hc_scales(Block* b, const Source* source, const Basis* basis, Rule rule, vec rows_per_rank,
                    vec top_leverage, vec* out) noexcept nogil:
    """The root of each row's HC weight, without the residual. HC1's constant factor is left to the caller."""
    cdef vec one = splat(1), top = b.top_leverage, count = b.pinned, h, gap, scale
    cdef bits pinned
    cdef Py_ssize_t s
    leverages(b, source, basis, out)
    for s in range(b.steps):
        h = out[s]
        top = larger(top, h)
        gap = one - h
        pinned = less(gap, splat(PINNED_GAP))
        count = count + keep(pinned, one)
        if rule == HC3:
            scale = one / gap
        elif rule == HC2:
            scale = one / vec_sqrt(gap)
        elif HC4 <= rule <= HC5:
            scale = leverage_exponent(rule, h * rows_per_rank, top_leverage * rows_per_rank)
            scale = exp_minus(splat(-0.5) * scale * logarithm(gap), 0)
        else:
            scale = one
        out[s] = keep(pinned if rule == PINNED else ~pinned, scale)
    b.top_leverage, b.pinned = top, count
    if source.frequency:
        for s in range(b.steps):
            out[s] = out[s] / larger(b.root[s], one)


cdef inline vec* residuals(const Block* b, const Basis* basis) noexcept nogil:
    return b.panel + (basis.size - 1) * b.pitch


cdef vec* scores(Block* b, const Sweep* sweep) noexcept nogil:
    """q, or q times the sweep's matrix."""
    cdef vec* q = b.panel + sweep.basis.start * b.pitch
    cdef Py_ssize_t p = parameters(sweep.basis)
    if sweep.after == NULL:
        return q
    multiply(b, q, p, sweep.after, p, sweep.after_columns, b.spare)
    return b.spare
