# One least squares fit: sample the means, sweep for the Gram, factor, and refine if in doubt.

cdef struct Local:
    const Source* source
    Work* work


cdef Outcome measure_rows(void* context, const Basis* basis, bint response_only, bint unit,
                          double* sums) noexcept nogil:
    cdef Local* local = <Local*>context
    cdef Sweep sweep = new_sweep(REFINE, local.source, basis)
    cdef Tally tally
    sweep.response_only, sweep.unit = response_only, unit
    return run_sweep(&sweep, local.work, sums, &tally)


cdef Outcome probe(const Source* source, Work* work, double* means, double* spread) noexcept nogil:
    """Weighted means of a few rows, by slot with no column set aside; `spread` is 0 where they all agree."""
    cdef Py_ssize_t samples = FEW_SAMPLES if source.rows < MANY_SAMPLES_FROM else MANY_SAMPLES, unchecked = 0, j
    cdef Shape shape = Shape(samples // LANES, source.columns, 0, 0)
    cdef Carver carver = Carver(NULL, 0)
    cdef Block block
    cdef Basis basis
    place_block(&block, shape, &carver)
    carver = Carver(reserve(&work.sweeps, max(carver.used, <size_t>CACHED_PANEL_BYTES)), 0)
    if carver.start == NULL:
        return NO_MEMORY
    place_block(&block, shape, &carver)
    basis.size, basis.constant = source.columns + 2, -1
    aim(&block.cursor, source, max(1, source.rows // samples))
    if not sample_means(&block, source, &basis, shape.steps, spread):
        aim(&block.cursor, source, 1)
        while not sample_means(&block, source, &basis, shape.steps, spread):
            if integers(&block.cursor.position)[0] >= source.rows:
                return NO_ROWS
            if must_stop(work, &unchecked, samples * basis.size * 4 * ROW_WORK):
                return RAISED
    for j in range(basis.size):
        means[j] = lane(block.shift[j], 0)
    return DONE


cdef Py_ssize_t first_constant(Py_ssize_t columns, const double* means, const double* spread) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(columns):
        if spread[j + 1] == 0 and means[j + 1] != 0 and isfinite(means[j + 1]):
            return j
    return -1


cdef inline void lay_out(Basis* basis, Py_ssize_t columns, bint intercept, Py_ssize_t constant) noexcept nogil:
    basis.size, basis.constant = columns + 2 - (constant >= 0), constant
    basis.start = not intercept and constant < 0
    basis.refined = False


cdef void set_shift(Basis* basis, const double* means) noexcept nogil:
    """Only a model with a constant can absorb a shift."""
    cdef Py_ssize_t j
    for j in range(basis.size):
        basis.shift[j] = 0 if basis.start else means[j + (0 <= basis.constant < j)]
    basis.shift[basis.size] = means[basis.constant + 1] if basis.constant >= 0 else 1


cdef Outcome check_range(const Source* source, const Problem* problem, Fit* fit, Algebra* a, Work* work) noexcept nogil:
    """Refuse squares that overflow or underflow. One that is 0 must come from a column of zeros."""
    cdef Py_ssize_t m = fit.basis.size, zeros = 0, j
    cdef Sweep sweep = new_sweep(EXTENT, source, &fit.basis)
    cdef Tally tally
    cdef Outcome outcome = DONE
    for j in range(m):
        if not isfinite(a.squares[j]):
            return NOT_FINITE
        if a.squares[j] == 0:
            zeros += j < m - 1 or not problem.responseless
        elif outside(a.squares[j], SMALLEST_SQUARE, LARGEST_SQUARE):
            outcome = OUT_OF_RANGE
    if fit.estimates.statistics[<int>NOBS] > MOST_OBSERVATIONS:
        return OUT_OF_RANGE
    if zeros and outcome == DONE and source.rows:
        outcome = run_sweep(&sweep, work, a.high, &tally)
        for j in range(m if outcome == DONE else 0):
            if a.squares[j] == 0 and a.high[j] != 0:
                return OUT_OF_RANGE
    return outcome


cdef inline real unshifted_norm(real square, real cross, real weight, real shift) noexcept nogil:
    """|x| from the shifted column's square and its product with the constant, to within a factor of 1.5."""
    cdef real offset = cross / weight
    return square_root(absolute(square - offset * cross)) + absolute(shift + offset) * square_root(weight)


cdef Outcome find_constant(Fit* fit, const Problem* problem, Algebra* a) noexcept nogil:
    """For a model with no constant column: is the constant in its span all the same?"""
    cdef const Basis* basis = &fit.basis
    cdef Py_ssize_t m = basis.size, j
    cdef double left = project_constant(basis.high, a.gram, m, fit.estimates.ones), worst = 0
    for j in range(1, m - 1):
        worst = max(worst, amplification(a.squares, basis.high + j * m, j + 1))
    if left > NEAR_CONSTANT + GRAM_NOISE * sqrt(worst):
        return DONE
    if left <= GRAM_NOISE * ONE_PASS and not unlike_dummies(basis.high, a.squares, fit.estimates.ones, m):
        fit.estimates.statistics[<int>CENTRED] = True
        return DONE
    return confirm_constant(fit, problem, a)


cdef Outcome conclude(Fit* fit, const Problem* problem, const Source* source, Algebra* a) noexcept nogil:
    cdef const Basis* basis = &fit.basis
    cdef Estimates* out = &fit.estimates
    cdef Py_ssize_t m = basis.size, j
    cdef double low
    cdef bint has_errors
    if basis.refined:
        response_coordinates(fit, a, out.effects)
        for j in range(m):
            unshifted_lead(basis, j, &out.lead[j], &low)
            out.lead[j] = out.lead[j] / basis.shift[m] if j == m - 1 or fit.kept[j] else 0
    else:
        unshift(basis.high, basis.shift, m, out.lead)
    out.statistics[<int>RANK] = 0
    for j in range(basis.start, m - 1):
        out.statistics[<int>RANK] += fit.kept[j]
    finish_estimates(basis, out, out.statistics, source.sampling)
    if basis.start and out.statistics[<int>EXACT]:
        finish_flat(basis, out, out.statistics, fit.norms[m - 1], source.sampling)
    has_errors = not problem.bare and not out.statistics[<int>EXACT] and isfinite(out.statistics[<int>SCALE])
    for j in range(basis.start, m - 1):
        if not fit.kept[j]:
            out.params[j] = out.errors[j] = NAN
        elif not isfinite(out.params[j]) or has_errors and variance_doubt(out.errors[j]):
            return OUT_OF_RANGE
    return DONE


cdef Outcome solve_moments(double* gram, const Problem* problem, const Source* source, Fit* fit,
                           Work* work) noexcept nogil:
    """Fit from the panel's Gram. The layout, the shift, NOBS and LOG_WEIGHT are set."""
    cdef Basis* basis = &fit.basis
    cdef Estimates* out = &fit.estimates
    cdef Py_ssize_t m = basis.size, j
    cdef Outcome outcome
    cdef bint design_settled, response_settled
    cdef double ssr
    cdef Algebra a
    if not open_algebra(&a, source.columns, work):
        return NO_MEMORY
    a.gram = gram
    for j in range(m):
        a.squares[j] = gram[j * m + j]
        fit.norms[j] = unshifted_norm(a.squares[j], gram[j], gram[0], basis.shift[j])
        fit.kept[j], basis.hard[j], out.ones[j] = j >= basis.start, 0, j == 0
    outcome = check_range(source, problem, fit, &a, work)
    if outcome != DONE:
        return outcome
    memcpy(a.sums, gram, m * m * sizeof(double))
    if m < LAPACK_FROM:
        factor(a.sums, basis.high, out.effects, m, basis.start)
    else:
        factor_by_lapack(a.sums, basis.high, out.effects, m, basis.start)
    ssr = a.sums[m * m - 1]
    out.statistics[<int>SSR], out.statistics[<int>TOTAL_WEIGHT] = ssr, gram[0]
    out.statistics[<int>CENTRED], out.statistics[<int>EXACT] = basis.start == 0, problem.responseless
    design_settled = not design_doubt(a.squares, basis.shift, basis.high, basis)
    response_settled = problem.responseless or not doubt(a.squares, basis.shift, basis.high, m, m - 1, ssr)
    if not (design_settled and response_settled):
        outcome = refine(fit, problem, &a, design_settled)
    if outcome == DONE and basis.start and not problem.bare:
        outcome = find_constant(fit, problem, &a)
    return conclude(fit, problem, source, &a) if outcome == DONE else outcome


cdef inline real leans_on_constant(const real* null, const real* shift, const real* norms,
                                   Py_ssize_t count) noexcept nogil:
    cdef real lead = null[0], size = unshifted_size(null, shift, norms, count)
    cdef Py_ssize_t k
    for k in range(1, count):
        lead = mul_add(-shift[k], null[k], lead)
    return exceeds(absolute(lead) * norms[0], like(lead, LEANING) * size)


cdef bint constant_is_dependent(const Fit* fit) noexcept nogil:
    """Do the columns before the constant one span it? Then it, being later, is the one to drop."""
    cdef const Basis* basis = &fit.basis
    cdef Py_ssize_t j
    for j in range(1, basis.constant + 1):
        if not fit.kept[j] and leans_on_constant(basis.low + j * basis.size, basis.shift, fit.norms, j + 1):
            return True
    return False


cdef Outcome solve(const Source* source, const Problem* asked, Fit* fit, Work* work) noexcept nogil:
    cdef Basis* basis = &fit.basis
    cdef Local local = Local(source, work)
    cdef Problem problem = asked[0]
    cdef Sweep sweep = new_sweep(GRAM, source, basis)
    cdef Py_ssize_t constant, j
    cdef Outcome outcome
    cdef Tally tally
    cdef Algebra a
    if not open_algebra(&a, source.columns, work):
        return NO_MEMORY
    problem.measure, problem.context = measure_rows, &local
    sweep.fingerprint = not problem.bare
    fit.passes = 0
    outcome = probe(source, work, a.means, a.spread) if source.rows else NO_ROWS
    if outcome != DONE:
        return outcome
    constant = -1 if problem.intercept else first_constant(source.columns, a.means, a.spread)
    while True:
        lay_out(basis, source.columns, problem.intercept, constant)
        set_shift(basis, a.means)
        fit.passes += 1
        outcome = run_sweep(&sweep, work, a.gram, &tally)
        if outcome != DONE:
            return outcome
        if tally.varies:
            # The sample misled. This Gram shows which of the other columns are constant.
            for j in range(1, basis.size - 1):
                a.spread[j + (constant < j)] = a.gram[j * basis.size + j] != 0 or a.spread[j + (constant < j)]
            a.spread[constant + 1] = 1
            constant = first_constant(source.columns, a.means, a.spread)
            continue
        fit.fingerprint = tally.fingerprint
        fit.estimates.statistics[<int>NOBS], fit.estimates.statistics[<int>LOG_WEIGHT] = tally.nobs, tally.log_weight
        outcome = solve_moments(a.gram, &problem, source, fit, work)
        if outcome != DONE or not constant_is_dependent(fit):
            return outcome
        constant = -1
