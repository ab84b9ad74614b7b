# What the drivers of many fits share: each thread's memory, and writing one fit into the table.

cdef struct Lanes:
    # One fit in each lane.
    Basis basis
    Estimates estimates
    vec* gram
    vec* meat
    vec* squares
    vec* scratch
    vec* transform
    vec* statistics


cdef struct Seat:
    Work work                   # for members fitted alone
    Buffer single
    Buffer lanes
    Outcome outcome
    bint pending                # it left a window to be fitted alone


cdef struct Crew:
    const void* job
    Seat* seats
    Py_ssize_t per_item
    Py_ssize_t constant         # the column expected to be constant, and its value
    double level
    const Py_ssize_t* positions
    bint pending


cdef Outcome run_crew(Crew* crew, Job job, Py_ssize_t items, bint together, Work* work) noexcept nogil:
    """Run the items on all threads; or one by one, with all threads `together` on each."""
    cdef int count = 1 if together else work.threads, i
    cdef Outcome outcome = DONE
    crew.seats, crew.pending = <Seat*>calloc(count, sizeof(Seat)), False
    if crew.seats == NULL:
        return NO_MEMORY
    for i in range(count):
        open_work(&crew.seats[i].work, work.threads if together else 1, together and work.interruptible)
        crew.seats[i].single.growable = crew.seats[i].lanes.growable = True
    run_parallel(job, crew, items, count)
    for i in range(count):
        outcome = max(outcome, crew.seats[i].outcome)
        crew.pending |= crew.seats[i].pending
        close_work(&crew.seats[i].work)
        free(crew.seats[i].single.memory)
        free(crew.seats[i].lanes.memory)
    free(crew.seats)
    return outcome


cdef inline Py_ssize_t member_work(const Source* source, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t m = source.columns + 2
    return (rows + 2 * m) * m * (ROW_WORK + m // 2)


cdef void place_lanes(Lanes* lanes, Py_ssize_t columns, Carver* carver) noexcept nogil:
    cdef Py_ssize_t m = columns + 2
    cdef Estimates* out = &lanes.estimates
    lanes.gram, lanes.transform = carve_vecs(carver, m * m), carve_vecs(carver, m * m)
    lanes.squares, lanes.statistics = carve_vecs(carver, m), carve_vecs(carver, STATISTICS)
    out.width, out.transform, out.statistics = LANES, <double*>lanes.transform, <double*>lanes.statistics
    out.lead, out.effects = <double*>carve_vecs(carver, m), <double*>carve_vecs(carver, m)
    out.ones, out.params = <double*>carve_vecs(carver, m), <double*>carve_vecs(carver, m)
    out.errors = <double*>carve_vecs(carver, m)
    lanes.meat, lanes.scratch = carve_vecs(carver, m * m), carve_vecs(carver, m)


cdef vec factor_lanes(Lanes* lanes, const vec* shift) noexcept nogil:
    """Factor each lane's Gram and set SSR, RANK and CENTRED. Returns 0 in the lanes for which one pass is enough."""
    cdef const Basis* basis = &lanes.basis
    cdef Py_ssize_t m = basis.size, j
    cdef vec* statistics = lanes.statistics
    cdef vec* ones = <vec*>lanes.estimates.ones
    cdef vec result, left, near
    for j in range(m):
        lanes.squares[j], ones[j] = lanes.gram[j * m + j], splat(j == 0)
    factor(lanes.gram, lanes.transform, <vec*>lanes.estimates.effects, m, basis.start)
    statistics[<int>SSR], statistics[<int>TOTAL_WEIGHT] = lanes.gram[m * m - 1], lanes.squares[0]
    statistics[<int>RANK] = splat(parameters(basis))
    statistics[<int>CENTRED], statistics[<int>EXACT] = splat(1), splat(0)
    unshift(lanes.transform, shift, m, <vec*>lanes.estimates.lead)
    result = design_doubt(lanes.squares, shift, lanes.transform, basis)
    result = result + doubt(lanes.squares, shift, lanes.transform, m, m - 1, statistics[<int>SSR])
    if basis.start:
        left = project_constant(lanes.transform, lanes.gram, m, ones)
        near = splat(1) - exceeds(left, splat(NEAR_CONSTANT))
        statistics[<int>CENTRED] = near
        result = result + near * exceeds(left, splat(GRAM_NOISE * ONE_PASS))
        result = result + near * unlike_dummies(lanes.transform, lanes.squares, ones, m)
    return result


cdef vec sandwich_lanes(Lanes* lanes, vec scale) noexcept nogil:
    """Scale the meat and set the errors from it. Returns 0 in the lanes where nothing cancels."""
    cdef Py_ssize_t m = lanes.basis.size, start = lanes.basis.start, p = parameters(&lanes.basis), i, j
    cdef vec result = splat(0), variance, terms
    for i in range(p):
        for j in range(i, p):
            lanes.meat[i * p + j] = lanes.meat[i * p + j] * scale
    for i in range(lanes.basis.start, lanes.basis.size - 1):
        for j in range(i, m - 1):
            lanes.scratch[j - start] = (<vec*>lanes.estimates.lead)[j] if i == 0 else lanes.transform[j * m + i]
        variance = sandwich(lanes.scratch, <const vec*>lanes.meat, i - start, p, &terms)
        (<vec*>lanes.estimates.errors)[i] = vec_sqrt(variance)
        result = result + exceeds(terms, splat(CANCELLATION) * variance)
    return result


cdef inline vec errors_doubt(const Lanes* lanes) noexcept nogil:
    cdef vec result = splat(0)
    cdef Py_ssize_t i
    for i in range(lanes.basis.start, lanes.basis.size - 1):
        result = result + variance_doubt((<const vec*>lanes.estimates.errors)[i])
    return result


cdef inline Status status_of(const Basis* basis, const double* statistics, Py_ssize_t width,
                             bint pinned) noexcept nogil:
    if not statistics[<int>NOBS * width] > statistics[<int>RANK * width]:
        return NO_DEGREES
    if statistics[<int>RANK * width] < parameters(basis):
        return RANK_DEFICIENT
    return LEVERAGE_ONE if pinned else EXACT_FIT if statistics[<int>EXACT * width] else OK


cdef void publish_matrices(const Table* table, Py_ssize_t member, const Basis* basis, const Estimates* estimates,
                           const double* meat, Py_ssize_t k) noexcept nogil:
    """A NULL meat is the classical one."""
    cdef Py_ssize_t p = parameters(basis), width = estimates.width, i, j
    cdef double* out = table.meats + member * p * p
    coefficient_map(basis, estimates.transform + k, estimates.lead + k, width, table.maps + member * p * p)
    for i in range(p):
        table.effects[member * p + i] = estimates.effects[(i + basis.start) * width + k]
        table.ones[member * p + i] = estimates.ones[(i + basis.start) * width + k]
        for j in range(i, p):
            if meat != NULL:
                out[i * p + j] = meat[(i * p + j) * width + k]
            else:
                out[i * p + j] = estimates.statistics[<int>SCALE * width + k] if i == j else 0
    mirror(out, p, 1)


cdef inline void publish(const Table* table, Py_ssize_t member, const Basis* basis, const Estimates* estimates,
                         Py_ssize_t width, const double* meat, Py_ssize_t k, Status status) noexcept nogil:
    """Write lane k of the estimates as one member. `width` is theirs, as a constant."""
    cdef Py_ssize_t p = parameters(basis), members = table.members, slot, at
    cdef const double* statistics = estimates.statistics + k
    cdef const double* params = estimates.params + k
    cdef const double* errors = estimates.errors + k
    cdef double* params_out = table.params + member * p
    cdef double* errors_out = table.errors + member * p
    cdef double* statistics_out = table.statistics + member
    cdef Basis layout = basis[0]
    for slot in range(layout.start, layout.size - 1):
        at = parameter_of(&layout, slot)
        params_out[at], errors_out[at] = params[slot * width], errors[slot * width]
    for at in range(<Py_ssize_t>TOTAL_WEIGHT):
        statistics_out[at * members] = statistics[at * width]
    table.rank[member] = <int32_t>statistics[<int>RANK * width]
    table.flags[member] = (IS_CENTRED * (statistics[<int>CENTRED * width] != 0)
                           + IS_EXACT * (statistics[<int>EXACT * width] != 0))
    table.status[member] = status
    if table.maps != NULL:
        publish_matrices(table, member, basis, estimates, meat, k)


cdef void publish_failure(const Many* many, Py_ssize_t member, Status status) noexcept nogil:
    """The optional arrays start as NaN and stay so."""
    cdef const Table* table = &many.table
    cdef Py_ssize_t p = many.source.columns + many.intercept, j
    for j in range(p):
        table.params[member * p + j] = table.errors[member * p + j] = NAN
    for j in range(<Py_ssize_t>TOTAL_WEIGHT):
        table.statistics[j * table.members + member] = NAN
    table.rank[member], table.flags[member], table.status[member] = 0, 0, status
    if table.fingerprints != NULL:
        table.fingerprints[member] = 0


cdef Outcome fit_alone(const Many* many, const Source* source, Py_ssize_t member, Seat* seat,
                       Fit* fit) noexcept nogil:
    """Fit and publish one member as `fit` would. Only outcomes that end the whole call are kept in the seat."""
    cdef Py_ssize_t m = source.columns + 2, size = fit_doubles(source.columns)
    cdef double* memory = <double*>reserve(&seat.single, (size + 3 * m * m) * sizeof(double))
    cdef const double* statistics
    cdef Outcome outcome = NO_MEMORY
    cdef Problem problem
    cdef Robust hc
    if seat.outcome != DONE:
        return seat.outcome
    memset(&problem, 0, sizeof(Problem))
    memset(&hc, 0, sizeof(Robust))
    problem.intercept, problem.unshifted_rank = many.intercept, True
    if memory != NULL:
        place_fit(fit, memory, source.columns)
        outcome = solve(source, &problem, fit, &seat.work)
    statistics = fit.estimates.statistics
    hc.rule = FADED if many.rule == CLASSICAL and source.clock != NULL else many.rule
    if outcome == DONE and (hc.rule == FADED or hc.rule != CLASSICAL and statistics[<int>NOBS] > statistics[<int>RANK]):
        hc.errors = fit.estimates.errors
        hc.meat, hc.pinned, hc.direct = memory + size, memory + size + m * m, memory + size + 2 * m * m
        outcome = robust(source, fit, &hc, &seat.work)
    if outcome == DONE:
        publish(&many.table, member, &fit.basis, &fit.estimates, 1, hc.meat, 0,
                status_of(&fit.basis, statistics, 1, hc.tally.pinned > 0))
        many.table.flags[member] |= HAS_PINNED * (hc.tally.pinned > 0)
        if many.table.fingerprints != NULL:
            many.table.fingerprints[member] = fit.fingerprint
    elif outcome == NO_MEMORY or outcome == RAISED:
        seat.outcome = outcome
    else:
        publish_failure(many, member, EMPTY if outcome == NO_ROWS else INVALID)
    return outcome


cdef void write_alone(const Source* source, const Fit* fit, Output output, double* out, Seat* seat) noexcept nogil:
    cdef Sweep sweep = new_sweep(PER_ROW, source, &fit.basis)
    cdef Tally tally
    cdef double nothing
    sweep.output, sweep.out, sweep.response_only = output, out, is_response(output)
    seat.outcome = run_sweep(&sweep, &seat.work, &nothing, &tally)
