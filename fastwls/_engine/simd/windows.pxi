# Classical fits of sliding windows, at a cost that does not depend on their length.
#
# Windows that moments in double leave in doubt are done again in double-double, then without
# a shift if the constant column is at fault, and only then one by one from their rows.
#
# With decay d, the errors are those of weights d w on rows of variance s^2 / w: the meat is the
# Gram weighted by d^2 w, and s^2 = ssr / (sum d - trace of that meat).

cdef struct Roller:
    const Many* many
    Running running
    Lanes lanes
    Pair* gram                  # in double-double
    Pair* transform
    Pair* faded                 # the second Gram, in either precision
    Pair* row
    vec* kept
    vec* norms
    Py_ssize_t anchor
    Py_ssize_t first_pending
    Py_ssize_t last_pending


cdef size_t place_roller(const Many* many, Roller* roller, char* memory) noexcept nogil:
    cdef Carver carver = Carver(memory, 0)
    cdef Py_ssize_t m = many.source.columns + 2
    roller.many = many
    place_lanes(&roller.lanes, many.source.columns, &carver)
    roller.gram, roller.transform = <Pair*>carve_vecs(&carver, 2 * m * m), <Pair*>carve_vecs(&carver, 2 * m * m)
    roller.faded, roller.row = <Pair*>carve_vecs(&carver, 2 * m * m), <Pair*>carve_vecs(&carver, 2 * m)
    roller.kept, roller.norms = carve_vecs(&carver, m), carve_vecs(&carver, m)
    place_running(&roller.running, many.source, many.members.longest, &carver)
    return carver.used


cdef inline Py_ssize_t row_of(const Source* source, Py_ssize_t position) noexcept nogil:
    return source.index[position] if source.index != NULL else position


cdef vec settle_column(Roller* roller, const vec* shift, Py_ssize_t j) noexcept nogil:
    """Decide whether column j is dependent, and if not eliminate it. Returns 0 in the lanes beyond doubt."""
    cdef Lanes* lanes = &roller.lanes
    cdef Py_ssize_t m = lanes.basis.size, i
    cdef Pair* column = roller.transform + j * m
    cdef vec* plain = lanes.transform + j * m
    cdef Pair pivot = roller.gram[j * m + j], inverse, root
    cdef vec floor, result
    cdef bits kept
    for i in range(m):
        plain[i] = column[i].high
    floor = splat(RANK_TOLERANCE) * unshifted_size(plain, shift, roller.norms, j + 1)
    kept = less(floor * floor, pivot.high)
    roller.kept[j] = keep(kept, splat(1))
    result = exceeds(amplification(lanes.squares, plain, j + 1), splat(TWOFOLD_LIMIT) * pivot.high)
    result = keep(kept, result + outside(lanes.squares[j], SMALLEST_SQUARE, LARGEST_SQUARE))
    if j <= lanes.basis.constant:
        result = result + keep(~kept, leans_on_constant(plain, shift, roller.norms, j + 1))
    if j == m - 1:
        return result
    inverse = reciprocal(pivot)
    inverse = pair(keep(kept, inverse.high), keep(kept, inverse.low))
    eliminate(roller.gram, roller.transform, m, j, inverse)
    root = pair(vec_sqrt(inverse.high), splat(0))
    (<vec*>lanes.estimates.effects)[j] = roller.gram[j * m + m - 1].high * root.high
    for i in range(j + 1):
        column[i] = times(column[i], root)
        plain[i] = column[i].high
    return result


cdef Pair twofold_dot(const Pair* column, const Pair* values, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Pair result = pair(splat(0), splat(0))
    cdef Py_ssize_t k
    for k in range(start, stop):
        result = plus_product(result, column[k], values[k])
    return result


cdef vec factor_twofold(Roller* roller, const vec* shift) noexcept nogil:
    """What factor_lanes does, in double-double and with dependent columns dropped."""
    cdef Lanes* lanes = &roller.lanes
    cdef Py_ssize_t m = lanes.basis.size, start = lanes.basis.start, j
    cdef vec* statistics = lanes.statistics
    cdef vec* ones = <vec*>lanes.estimates.ones
    cdef vec result = splat(0), rank = splat(0), floor = splat(0)
    cdef Pair left = roller.gram[0], product
    memset(roller.transform, 0, m * m * sizeof(Pair))
    fill(lanes.transform, m, 0)
    for j in range(m):
        lanes.squares[j], ones[j] = roller.gram[j * m + j].high, splat(j == 0)
        roller.norms[j] = unshifted_norm(lanes.squares[j], roller.gram[j].high, lanes.squares[0], shift[j])
        roller.transform[j * m + j].high = splat(j >= start)
        roller.row[j] = pair(splat(1) if j == 0 else -shift[j], splat(0))
    for j in range(start, m):
        result = result + settle_column(roller, shift, j)
    for j in range(start, m):
        (<vec*>lanes.estimates.lead)[j] = twofold_dot(roller.transform + j * m, roller.row, 0, j + 1).high / shift[m]
    for j in range(start, m - 1):
        rank = rank + roller.kept[j]
        if start:
            # T's columns have their lengths only to 16 digits, so the constant's remainder divides by the pivots.
            product = twofold_dot(roller.transform + j * m, roller.gram, 1, j + 1)
            ones[j] = product.high
            product = times(times(product, product), reciprocal(
                times(times(roller.transform[j * m + j], roller.transform[j * m + j]), roller.gram[j * m + j])))
            product = pair(weigh(product.high, roller.kept[j]), weigh(product.low, roller.kept[j]))
            left = plus(left, negated(product))
            floor = floor + absolute(ones[j]) * unshifted_size(lanes.transform + j * m, shift, roller.norms, j + 1)
    floor = splat(RANK_TOLERANCE) * (floor + roller.norms[0])
    statistics[<int>CENTRED] = splat(1) - exceeds(left.high, floor * floor) if start else splat(1)
    statistics[<int>SSR] = larger(roller.gram[m * m - 1].high, splat(0))
    statistics[<int>TOTAL_WEIGHT], statistics[<int>RANK] = lanes.squares[0], rank
    statistics[<int>EXACT] = splat(1) - roller.kept[m - 1]
    return result


cdef inline vec has_scale(const Lanes* lanes) noexcept nogil:
    """1 in the lanes with degrees of freedom, else 0."""
    return splat(1) - exceeds(lanes.statistics[<int>SCALE], splat(INFINITY))


cdef vec blank_dropped(Roller* roller) noexcept nogil:
    """Put NaN in the slots of dropped columns. Returns 0 in the lanes whose other variances are in range."""
    cdef Lanes* lanes = &roller.lanes
    cdef vec* params = <vec*>lanes.estimates.params
    cdef vec* errors = <vec*>lanes.estimates.errors
    cdef vec result = splat(0), blank
    cdef Py_ssize_t j
    for j in range(lanes.basis.start, lanes.basis.size - 1):
        result = result + roller.kept[j] * variance_doubt(errors[j])
        blank = choose(differs(roller.kept[j], splat(0)), splat(0), splat(NAN))
        params[j], errors[j] = params[j] + blank, errors[j] + blank
    return result * has_scale(lanes) * (splat(1) - lanes.statistics[<int>EXACT])


cdef vec fade_errors(Roller* roller, const lanes_number* transform, vec fade, vec fade_squared) noexcept nogil:
    """Replace the scale, the errors and the number of rows by those under decay. 0 in the lanes beyond doubt.

    A direction that only old rows hold fades twice as fast in the second Gram, which so runs out of digits first.
    """
    cdef Lanes* lanes = &roller.lanes
    cdef Py_ssize_t m = lanes.basis.size, start = lanes.basis.start, p = parameters(&lanes.basis), i, j, k
    cdef const lanes_number* faded = <const lanes_number*>roller.faded
    cdef lanes_number* product = <lanes_number*>roller.row
    cdef lanes_number zero = exactly(faded[0], splat(0)), value = zero
    cdef vec* statistics = lanes.statistics
    cdef vec limit = splat(TWOFOLD_LIMIT if lanes_number is Pair else ONE_PASS), trace = splat(0), result = trace
    for j in range(m):
        lanes.scratch[j] = rounded(faded[j * m + j])
    for j in range(start, m - 1):
        for i in range(start, j + 1):
            value = zero
            for k in range(start, j + 1):
                value = plus_product(value, faded[min(i, k) * m + max(i, k)], transform[j * m + k])
            product[i] = value
        for i in range(start, j + 1):
            value = zero
            for k in range(start, i + 1):
                value = plus_product(value, transform[i * m + k], product[k])
            lanes.meat[(i - start) * p + j - start] = rounded(value)
        trace = trace + rounded(value)
        result = result + exceeds(amplification(lanes.scratch, lanes.transform + j * m, j + 1), limit * rounded(value))
    fade_statistics(statistics, trace, fade, fade_squared)
    return result + sandwich_lanes(lanes, statistics[<int>SCALE]) * has_scale(lanes)


cdef vec window_values(Roller* roller, const lanes_number* transform, Py_ssize_t position) noexcept nogil:
    """The asked-for value of each window's last row, or of the row after it."""
    cdef const Many* many = roller.many
    cdef const Basis* basis = &roller.lanes.basis
    cdef Block* b = &roller.running.block
    cdef Source source = many.source[0]
    cdef Output output = many.table.output
    cdef Py_ssize_t m = basis.size, j, k
    cdef lanes_number* z = <lanes_number*>roller.row
    cdef lanes_number zero = exactly(transform[0], splat(0)), value = zero
    cdef vec leverage = splat(0)
    source.clock = NULL
    aim_at(b, &source, 0, 0, position + many.ahead, source.rows, False)
    pack(b, &source, basis, 1, b.zeros, b.ones, 0, False)
    if basis.constant >= 0:
        b.panel[0] = b.panel[m * b.pitch] / b.shift[m]
    if output == FITTED:
        b.panel[(m - 1) * b.pitch] = splat(0)
    for j in range(m):
        z[j] = difference(zero, b.panel[j * b.pitch], b.shift[j] * b.panel[0])
    for j in range(basis.start, m):
        leverage = leverage + rounded(value) * rounded(value)
        value = zero
        for k in range(basis.start, j + 1):
            value = plus_product(value, z[k], transform[j * m + k])
    if output == LEVERAGE:
        return weigh(leverage, b.alive[0] if source.frequency else b.weight[0])
    if output == WEIGHTED_RESIDUAL:
        return weigh(rounded(value), b.root[0])
    return -rounded(value) if output == FITTED else rounded(value)


cdef void fit_window_lanes(Roller* roller, lanes_number model, Py_ssize_t position, Py_ssize_t count,
                           Py_ssize_t ahead, const int64_t* behind) noexcept nogil:
    """Fit and publish the `count` windows that end from `position` on."""
    cdef const Many* many = roller.many
    cdef const Source* source = many.source
    cdef const Running* r = &roller.running
    cdef Lanes* lanes = &roller.lanes
    cdef Py_ssize_t m = lanes.basis.size, extra = r.moments * (1 + (source.clock != NULL))
    cdef Py_ssize_t e = 0, i, j, k, member
    cdef lanes_number* gram = <lanes_number*>roller.gram if lanes_number is Pair else <lanes_number*>lanes.gram
    cdef lanes_number* transform = (
        <lanes_number*>roller.transform if lanes_number is Pair else <lanes_number*>lanes.transform
    )
    cdef vec fade = splat(1), doubts, live, finite = splat(0), values = fade
    cdef const double* meat = NULL
    cdef Status status = OK
    if source.clock != NULL:
        for k in range(count):
            (<double*>&values)[k] = source.clock[roller.anchor] - source.clock[position + k]
        fade = exp_minus(values * splat(source.decay), 0)
    for i in range(m):
        for j in range(i, m):
            gram[i * m + j] = window_sum(r, model, e, ahead, behind)
            if source.clock != NULL:
                gram[i * m + j] = times(gram[i * m + j], exactly(model, fade))
                (<lanes_number*>roller.faded)[i * m + j] = times(
                    window_sum(r, model, e + r.moments, ahead, behind), exactly(model, fade * fade))
            e += 1
        finite = finite + rounded(gram[i * m + i]) * splat(0)
    live = rounded(window_sum(r, model, extra + COUNTED, ahead, behind))
    doubts = factor_twofold(roller, r.block.shift) if lanes_number is Pair else factor_lanes(lanes, r.block.shift)
    doubts = doubts + rounded(window_sum(r, model, extra + DEVIATION, ahead, behind))
    doubts = doubts + exceeds(live, splat(MOST_OBSERVATIONS))
    lanes.statistics[<int>NOBS] = live
    lanes.statistics[<int>LOG_WEIGHT] = splat(2) * rounded(window_sum(r, model, extra + LOG_ROOT, ahead, behind))
    finish_estimates(&lanes.basis, &lanes.estimates, lanes.statistics, source.sampling)
    if lanes_number is Pair and lanes.basis.start:
        finish_flat(&lanes.basis, &lanes.estimates, lanes.statistics, roller.norms[m - 1], source.sampling)
    if source.clock != NULL:
        meat = <const double*>lanes.meat
        doubts = doubts + fade_errors(
            roller, transform, fade * rounded(window_sum(r, model, extra + FADE, ahead, behind)),
            fade * fade * rounded(window_sum(r, model, extra + FADE_SQUARED, ahead, behind)))
    doubts = doubts + (blank_dropped(roller) if lanes_number is Pair else errors_doubt(lanes))
    if many.table.per_row != NULL:
        values = window_values(roller, transform, position)
    for k in range(count):
        member = row_of(source, position + k)
        if lanes_number is Pair and many.table.status[member] != PENDING:
            continue
        if lane(finite, k) != 0:
            publish_failure(many, member, INVALID)
        elif lane(live, k) < max(many.min_obs, 1):
            publish_failure(many, member, WARM_UP if many.min_obs else EMPTY)
        elif lane(doubts, k) != 0:
            many.table.status[member] = PENDING
            roller.first_pending, roller.last_pending = min(roller.first_pending, position + k), position + k
        else:
            if lanes_number is Pair:
                status = status_of(&lanes.basis, lanes.estimates.statistics + k, LANES, False)
            publish(&many.table, member, &lanes.basis, &lanes.estimates, LANES, meat, k, status)
            if many.table.per_row != NULL:
                many.table.per_row[position + k] = lane(values, k)


cdef void roll(Roller* roller, lanes_number model) noexcept nogil:
    """Fit the pending windows of an epoch, and narrow their range to those still in doubt."""
    cdef Running* r = &roller.running
    cdef const Py_ssize_t* starts = roller.many.members.starts
    cdef Py_ssize_t anchor = roller.anchor, position = roller.first_pending, stop = roller.last_pending + 1
    cdef Py_ssize_t reach = anchor - starts[position], done = 0, tabulated = -1, stretch, end, count, e
    cdef int64_t behind[8]
    roller.first_pending, roller.last_pending = stop, -1
    set_checkpoints(r, model, anchor, reach)
    memset(r.carried, 0, r.entries * sizeof(Pair))
    while anchor + done < stop:
        end = min(stop, anchor + done + r.stretch)
        tabulate(r, model, anchor, done, stop - anchor, False)
        stretch = -1
        while position < end:
            if stretch != max(anchor - starts[position] - 1, 0) // r.stretch:
                stretch = max(anchor - starts[position] - 1, 0) // r.stretch
                if stretch != tabulated:
                    tabulate(r, model, anchor, stretch * r.stretch, reach, True)
                tabulated = stretch
                set_offsets(r, stretch)
            count = 0
            for e in range(LANES):
                behind[e] = anchor - starts[min(position + e, end - 1)] - 1 - stretch * r.stretch
                if position + e < end and (behind[e] >= 0 or stretch == 0):
                    count += 1
                behind[e] = max(behind[e], -1) * 8
            fit_window_lanes(roller, model, position, count, position - anchor - done, behind)
            position += count
        for e in range(r.entries):
            r.carried[e] = plus(r.carried[e], r.totals[e])
        done += r.stretch


cdef void begin_epoch(Roller* roller, Py_ssize_t constant, double level, Py_ssize_t shared) noexcept nogil:
    """Take the shift from the `shared` rows up to the anchor, which every window of the epoch holds."""
    cdef const Many* many = roller.many
    cdef Basis* basis = &roller.lanes.basis
    cdef Block* b = &roller.running.block
    lay_out(basis, many.source.columns, many.intercept, constant)
    if roller.running.basis == NULL or roller.running.moments != basis.size * (basis.size + 1) // 2:
        list_entries(&roller.running, basis)
    if basis.start:
        fill(b.shift, basis.size, 0)
    else:
        aim_at(b, many.source, roller.anchor, roller.anchor, 0, shared, True)
        sample_means(b, many.source, basis, ceiling(shared, LANES), NULL)
    b.shift[basis.size] = splat(level if constant >= 0 else 1)


cdef void fit_window_alone(void* context, Py_ssize_t item, int seat_number) noexcept nogil:
    cdef const Crew* crew = <const Crew*>context
    cdef const Many* many = <const Many*>crew.job
    cdef Seat* seat = &crew.seats[seat_number]
    cdef Py_ssize_t position = crew.positions[item]
    cdef Source source = many.source[0]
    cdef Fit fit
    source.first, source.rows = many.members.starts[position], position + 1 - many.members.starts[position]
    if fit_alone(many, &source, row_of(&source, position), seat, &fit) == DONE and many.table.per_row != NULL:
        source.first, source.rows = min(position + many.ahead, many.source.rows - 1), 1
        write_alone(&source, &fit, many.table.output, many.table.per_row + position, seat)


cdef Py_ssize_t fit_epoch(Roller* roller, const Crew* crew, Seat* seat, Py_ssize_t anchor,
                          Py_ssize_t stop) noexcept nogil:
    """Fit the window that ends at the anchor and as many more as contain it. Returns the next position."""
    cdef const Many* many = roller.many
    cdef const Source* source = many.source
    cdef const Py_ssize_t* starts = many.members.starts
    cdef Py_ssize_t shared = min(<Py_ssize_t>FEW_SAMPLES, ceiling(anchor + 1 - starts[anchor], 8)), last = anchor
    cdef Pair twofold = pair(splat(0), splat(0))
    while last + 1 < stop and starts[last + 1] <= anchor + 1 - shared and last + 2 - starts[last + 1] >= many.span:
        if source.clock != NULL and (source.clock[last + 1] - source.clock[anchor]) * source.decay > EPOCH_DECAY:
            break
        last += 1
    roller.anchor, roller.first_pending, roller.last_pending = anchor, anchor, last
    begin_epoch(roller, crew.constant, crew.level, shared)
    roll(roller, twofold.high)
    if roller.last_pending >= 0:
        roll(roller, twofold)
    if roller.last_pending >= 0 and crew.constant >= 0:
        begin_epoch(roller, -1, 1, shared)
        roll(roller, twofold)
    seat.pending |= roller.last_pending >= 0
    return last + 1


cdef void fit_window_item(void* context, Py_ssize_t item, int seat_number) noexcept nogil:
    cdef const Crew* crew = <const Crew*>context
    cdef const Many* many = <const Many*>crew.job
    cdef Seat* seat = &crew.seats[seat_number]
    cdef Py_ssize_t position = many.members.first + item * crew.per_item
    cdef Py_ssize_t stop = min(position + crew.per_item, many.members.first + many.members.count)
    cdef Roller roller
    cdef char* memory = reserve(&seat.lanes, place_roller(many, &roller, NULL))
    if memory == NULL:
        seat.outcome = NO_MEMORY
        return
    place_roller(many, &roller, memory)
    roller.running.basis = NULL
    while position < stop:
        if position + 1 - many.members.starts[position] < many.span:
            publish_failure(many, row_of(many.source, position), WARM_UP)
            position += 1
        else:
            position = fit_epoch(&roller, crew, seat, position, stop)


cdef Outcome fit_pending(Crew* crew, Work* work) noexcept nogil:
    """Fit from their rows the windows that the sums left in doubt, a wave at a time so that Ctrl-C is seen."""
    cdef const Many* many = <const Many*>crew.job
    cdef Py_ssize_t position = many.members.first, stop = position + many.members.count, unchecked = 0, count
    cdef Py_ssize_t each = REFINED_PASSES * member_work(many.source, many.members.longest)
    cdef Py_ssize_t most = max(1, min(<Py_ssize_t>WAVE, WORK_BETWEEN_SIGNALS // each))
    cdef Py_ssize_t[WAVE] positions
    cdef Outcome outcome = DONE
    crew.positions = positions
    while position < stop and outcome == DONE:
        count = 0
        while position < stop and count < most:
            positions[count] = position
            count += many.table.status[row_of(many.source, position)] == PENDING
            position += 1
        outcome = run_crew(crew, fit_window_alone, count, most < work.threads, work)
        if outcome == DONE and must_stop(work, &unchecked, count * each):
            return RAISED
    return outcome


cdef Outcome fit_windows(const Many* many, Work* work) noexcept nogil:
    """Window k is the positions from starts[k] to k. Starts never decrease."""
    cdef Crew crew
    cdef Py_ssize_t count = many.members.count
    cdef Py_ssize_t share = min(<Py_ssize_t>FEWEST_WINDOWS, ceiling(count, WANTED_ITEMS * LANES) * LANES)
    cdef Outcome outcome
    crew.job, crew.per_item = many, max(share, many.members.longest // 4)
    guess_constant(&crew, many.source, many.intercept, work)
    outcome = run_crew(&crew, fit_window_item, ceiling(count, crew.per_item), False, work)
    return fit_pending(&crew, work) if outcome == DONE and crew.pending else outcome
