# The accurate path: iterated Cholesky QR, with iterative refinement of the coefficients.
#
# Each pass measures the Gram of q = z T, which is better conditioned than the last by up to 12
# digits, and multiplies T by its inverse factor. A pivot lost in rounding is left for the next
# pass, in which its column is what the earlier ones leave over. That also decides the rank.
# The same pass gives X'We in double-double, which corrects b to the exact solution.

cdef bint correct_response(Fit* fit, const Problem* problem, Algebra* a, const double* measured,
                           bint first) noexcept nogil:
    """One step of refinement from u'u and X'We. True if b and the residual sum of squares are final."""
    cdef Basis* basis = &fit.basis
    cdef Py_ssize_t m = basis.size, j, k
    cdef const double* gradient = measured + 1
    cdef double* response = basis.high + (m - 1) * m
    cdef double* statistics = fit.estimates.statistics
    cdef double ssr = measured[0], high, low, amplified
    for j in range(basis.start, m - 1):
        if a.resolved[j]:
            high = low = 0
            for k in range(basis.start, j + 1):
                add_product(&high, &low, gradient[k], basis.high[j * m + k], basis.low[j * m + k])
                low += gradient[m + k] * basis.high[j * m + k]
            high += low
            ssr -= high * high
            add_multiple(response, basis.low + (m - 1) * m, -high, basis, j)
    normalise_all(response, basis.low + (m - 1) * m, m)
    ssr = max(ssr, 0)
    amplified = amplification(a.squares, response, m) if first else measured[0] * ONE_PASS
    statistics[<int>SSR] = ssr
    statistics[<int>EXACT] = sqrt(ssr + GRAM_NOISE * amplified) <= rounding_floor(fit, problem, a, response, m)
    if first:
        return amplified <= ONE_PASS * ssr
    return statistics[<int>EXACT] or measured[0] <= SETTLED * ssr


cdef Outcome iterate(Fit* fit, const Problem* problem, Algebra* a, bint design_settled, bint unit) noexcept nogil:
    """Make passes until T and b are final."""
    cdef Basis* basis = &fit.basis
    cdef Py_ssize_t p = parameters(basis), gram_size, _attempt
    cdef Outcome outcome
    cdef bint response_settled = False
    basis.hard[basis.size - 1] = 1
    for _attempt in range(SPARE_PASSES + p):
        fit.passes += 1
        outcome = problem.measure(problem.context, basis, design_settled, unit, a.sums)
        if outcome != DONE:
            return outcome
        gram_size = 0 if design_settled else p * p
        if not isfinite(a.sums[gram_size]):
            return OUT_OF_RANGE
        if not design_settled:
            design_settled = orthogonalise(fit, problem, a, SETTLED)
            apply_step(fit, a)
        if a.stopped:
            return RAISED
        response_settled = correct_response(fit, problem, a, a.sums + gram_size, False)
        if design_settled and response_settled:
            return DONE
    return UNSETTLED


cdef void begin_refinement(Fit* fit, const Algebra* a) noexcept nogil:
    cdef Py_ssize_t m = fit.basis.size, j
    fit.basis.refined = True
    memset(fit.basis.low, 0, m * m * sizeof(double))
    for j in range(m):
        a.resolved[j] = fit.kept[j]


cdef Outcome refine(Fit* fit, const Problem* problem, Algebra* a, bint design_settled) noexcept nogil:
    """Take over from the first Gram. If its factor is sound, T holds it and only b needs work."""
    cdef Basis* basis = &fit.basis
    cdef Py_ssize_t m = basis.size, start = basis.start, p = parameters(basis), j
    cdef double* measured = a.sums + p * p
    cdef double amplified
    cdef bint response_settled = False
    cdef Outcome outcome = DONE
    begin_refinement(fit, a)
    if not design_settled:
        set_identity(basis.high, m, start)
        memset(measured, 0, (2 * m + 1) * sizeof(double))
        measured[0] = a.squares[m - 1]
        for j in range(start, m - 1):
            memcpy(a.sums + (j - start) * p, a.gram + j * m + start, p * sizeof(double))
            measured[1 + j], a.amplified[j] = a.gram[j * m + m - 1], a.squares[j]
        design_settled = orthogonalise(fit, problem, a, ONE_PASS)
        apply_step(fit, a)
        if a.stopped:
            return RAISED
        response_settled = correct_response(fit, problem, a, measured, True)
    if a.squares[m - 1] == 0:
        fit.estimates.statistics[<int>EXACT] = response_settled = True
    if not (design_settled and response_settled):
        outcome = iterate(fit, problem, a, design_settled, False)
    amplified = amplification(a.squares, basis.high + (m - 1) * m, m)
    basis.hard[m - 1] = amplified > HARD * fit.estimates.statistics[<int>SSR]
    return outcome


cdef void coordinates(const Fit* fit, double* high, double* low, Py_ssize_t last, double* out) noexcept nogil:
    """Solve T c = high + low up to slot `last`, by back substitution. That gives Q'(z t) for a combination t."""
    cdef const Basis* basis = &fit.basis
    cdef Py_ssize_t j
    cdef double pivot, second
    for j in range(last, basis.start - 1, -1):
        out[j] = 0
        if fit.kept[j]:
            pivot = basis.high[j * basis.size + j]
            out[j] = (high[j] + low[j]) / pivot
            add_multiple(high, low if basis.refined else NULL, -out[j], basis, j)
            if basis.refined:
                second = (high[j] + low[j]) / pivot
                add_multiple(high, low, -second, basis, j)
                out[j] += second


cdef void response_coordinates(const Fit* fit, Algebra* a, double* out) noexcept nogil:
    cdef Py_ssize_t m = fit.basis.size, k
    for k in range(m):
        a.high[k], a.low[k] = -fit.basis.high[(m - 1) * m + k], -fit.basis.low[(m - 1) * m + k]
    coordinates(fit, a.high, a.low, m - 2, out)


cdef Outcome confirm_constant(Fit* fit, const Problem* problem, Algebra* a) noexcept nogil:
    """Decide whether X spans the constant, by fitting it in the place of y."""
    cdef Basis* basis = &fit.basis
    cdef Py_ssize_t m = basis.size, y = m - 1, size = m * sizeof(double), j
    cdef double* statistics = fit.estimates.statistics
    cdef double ssr = statistics[<int>SSR], exact = statistics[<int>EXACT], hard = basis.hard[y]
    cdef double square = a.squares[y], norm = fit.norms[y]
    cdef Outcome outcome
    if not basis.refined:
        begin_refinement(fit, a)
    memcpy(a.saved, basis.high + y * m, size)
    memcpy(a.saved + m, basis.low + y * m, size)
    memset(basis.high + y * m, 0, y * sizeof(double))
    memset(basis.low + y * m, 0, size)
    for j in range(1, y):
        add_multiple(basis.high + y * m, NULL, -fit.estimates.ones[j], basis, j)
    a.squares[y], fit.norms[y] = a.squares[0], fit.norms[0]
    outcome = iterate(fit, problem, a, True, True)
    response_coordinates(fit, a, fit.estimates.ones)
    statistics[<int>CENTRED] = statistics[<int>EXACT]
    statistics[<int>SSR], statistics[<int>EXACT], basis.hard[y] = ssr, exact, hard
    a.squares[y], fit.norms[y] = square, norm
    memcpy(basis.high + y * m, a.saved, size)
    memcpy(basis.low + y * m, a.saved + m, size)
    return outcome


cdef Outcome triangle(const Fit* fit, double* out, Work* work) noexcept nogil:
    """R with panel = Q R, m by m and by columns. The row of a dependent column is zero."""
    cdef const Basis* basis = &fit.basis
    cdef Py_ssize_t m = basis.size, j, k
    cdef Algebra a
    if not open_algebra(&a, m - 2 + (basis.constant >= 0), work):
        return NO_MEMORY
    memset(out, 0, m * m * sizeof(double))
    for j in range(basis.start, m - 1):
        for k in range(j + 1):
            a.high[k], a.low[k] = (k == j if fit.kept[j] else -basis.low[j * m + k]), 0
        coordinates(fit, a.high, a.low, j, out + j * m)
    memcpy(out + (m - 1) * m, fit.estimates.effects, (m - 1) * sizeof(double))
    out[m * m - 1] = sqrt(fit.estimates.statistics[<int>SSR])
    return DONE
