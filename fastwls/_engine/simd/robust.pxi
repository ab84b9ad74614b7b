# HC covariances of one fit: V = A M A', with the meat M summed in orthonormal coordinates.

cdef inline void mirror(double* matrix, Py_ssize_t p, double factor) noexcept nogil:
    """Scale an upper triangle and copy it below the diagonal."""
    cdef Py_ssize_t i, j
    for i in range(p):
        for j in range(i, p):
            matrix[j * p + i] = matrix[i * p + j] = matrix[i * p + j] * factor


cdef Outcome robust_errors(const Fit* fit, Robust* out, Work* work) noexcept nogil:
    """Standard errors from a meat: NaN for dropped columns and for those that rest on pinned rows."""
    cdef const Basis* basis = &fit.basis
    cdef Py_ssize_t start = basis.start, p = parameters(basis), first = 0, slot, j, k
    cdef vec* rows = <vec*>reserve(&work.algebra, p * sizeof(vec))
    cdef vec variance, terms, undefined = splat(0)
    if rows == NULL:
        return NO_MEMORY
    out.cancels = False
    while first < p:
        # Each lane takes one coefficient's row of the map, and spare lanes the last.
        for j in range(first, p):
            for k in range(LANES):
                (<double*>&rows[j])[k] = map_entry(basis, basis.high, fit.estimates.lead, 1,
                                                   start + min(first + k, p - 1), start + j)
        if out.tally.pinned:
            undefined = sandwich(rows, <const double*>out.pinned, first, p, &terms)
            undefined = undefined - splat(PINNED_SHARE) * dot(rows + first, rows + first, p - first)
        variance = sandwich(rows, <const double*>out.meat, first, p, &terms)
        for k in range(min(<Py_ssize_t>LANES, p - first)):
            slot = start + first + k
            out.errors[slot] = NAN
            if fit.kept[slot] and not lane(undefined, k) > 0:
                out.cancels = out.cancels or lane(terms, k) > CANCELLATION * lane(variance, k)
                out.errors[slot] = sqrt(max(lane(variance, k), 0))
        first += LANES
    return DONE


cdef Outcome sweep_meat(const Source* source, const Fit* fit, Sweep* sweep, Robust* out, Work* work) noexcept nogil:
    cdef const double* statistics = fit.estimates.statistics
    cdef Outcome outcome
    sweep[0] = new_sweep(MEAT, source, &fit.basis)
    sweep.fingerprint, sweep.rows_per_rank = out.fingerprint, statistics[<int>NOBS] / statistics[<int>RANK]
    if out.rule == HC5:
        sweep.rule = TOP_LEVERAGE
        outcome = run_sweep(sweep, work, out.meat, &out.tally)
        if outcome != DONE:
            return outcome
        sweep.top_leverage = out.tally.top_leverage
    sweep.rule = out.rule
    return run_sweep(sweep, work, out.meat, &out.tally)


cdef inline real hc_factor(Rule rule, real nobs, real rank) noexcept nogil:
    return nobs / (nobs - rank) if rule == HC1 else like(nobs, 1)


cdef inline void fade_statistics(real* statistics, real trace, real fade, real fade_squared) noexcept nogil:
    """The scale and the number of rows under decay, from the trace of the FADED meat and the sums of d and d^2."""
    cdef real zero = like(fade, 0), left = fade - trace
    left = left * exceeds(left, like(fade, PINNED_GAP) * fade) * exceeds(statistics[<int>NOBS], statistics[<int>RANK])
    statistics[<int>SCALE] = statistics[<int>SSR] * exceeds(left, zero) / left
    statistics[<int>NOBS] = statistics[<int>RANK] + left * fade / fade_squared
    statistics[<int>LOG_WEIGHT] = like(fade, NAN)


cdef double meat_factor(const Fit* fit, const Robust* out) noexcept nogil:
    """What the summed meat is multiplied by. Under FADED, that is the scale, which this sets."""
    cdef double* statistics = fit.estimates.statistics
    cdef Py_ssize_t p = parameters(&fit.basis), j
    cdef double trace = 0
    if out.rule != FADED:
        return hc_factor(out.rule, statistics[<int>NOBS], statistics[<int>RANK])
    for j in range(p):
        trace += out.meat[j * p + j]
    fade_statistics(statistics, trace, out.tally.fade, out.tally.fade_squared)
    return statistics[<int>SCALE]


cdef Outcome robust(const Source* source, const Fit* fit, Robust* out, Work* work) noexcept nogil:
    """The meat under an HC rule or FADED and, unless `errors` is NULL, the standard errors."""
    cdef const Basis* basis = &fit.basis
    cdef Py_ssize_t p = parameters(basis), slot
    cdef double scale
    cdef double* after
    cdef Tally tally
    cdef Sweep sweep
    cdef Outcome outcome = sweep_meat(source, fit, &sweep, out, work)
    if outcome != DONE:
        return outcome
    scale = meat_factor(fit, out)
    mirror(out.meat, p, scale)
    if out.errors == NULL:
        return DONE
    sweep.fingerprint = False
    if out.tally.pinned:
        sweep.rule = PINNED
        outcome = run_sweep(&sweep, work, out.pinned, &tally)
        mirror(out.pinned, p, 1)
    if outcome == DONE:
        outcome = robust_errors(fit, out, work)
    if outcome != DONE or not out.cancels:
        return outcome
    after = <double*>reserve(&work.algebra, p * p * sizeof(double))
    if after == NULL:
        return NO_MEMORY
    coefficient_map(basis, basis.high, fit.estimates.lead, 1, after)
    sweep.rule, sweep.after, sweep.after_columns = out.rule, after, p
    outcome = run_sweep(&sweep, work, out.direct, &tally)
    mirror(out.direct, p, scale)
    for slot in range(basis.start, basis.size - 1):
        if isfinite(out.errors[slot]):
            out.errors[slot] = sqrt(out.direct[parameter_of(basis, slot) * (p + 1)])
    return outcome
