# Many separate fits. Short, narrow members go one to a lane through the same steps as a single
# fit. Any member that one pass leaves in doubt is fitted again alone.

cdef inline Py_ssize_t member_at(const Members* members, Py_ssize_t place) noexcept nogil:
    return members.order[place] if members.order != NULL else place


cdef inline void select_member(const Many* many, Py_ssize_t member, Source* source) noexcept nogil:
    """Point a copy of the shared source at one member."""
    cdef const Members* members = &many.members
    cdef Py_ssize_t index
    cdef int axis, argument
    if members.starts != NULL:
        source.first, source.rows = members.starts[member], members.stops[member] - members.starts[member]
        return
    source.base[0] = source.base[1] = source.base[2] = 0
    for axis in range(members.axes - 1, -1, -1):
        index = member
        if axis:
            index, member = member % members.shape[axis], member // members.shape[axis]
        for argument in range(3):
            source.base[argument] += index * members.strides[argument * members.axes + axis]


cdef inline double* member_rows(const Many* many, Py_ssize_t member) noexcept nogil:
    """Where a member's per-row values go."""
    cdef const Py_ssize_t* starts = many.members.starts
    return many.table.per_row + (starts[member] if starts != NULL else member * many.source.rows)


cdef Py_ssize_t fit_member(const Many* many, Py_ssize_t member, Seat* seat, Py_ssize_t constant) noexcept nogil:
    """Fit one member alone. Returns its constant column, or the given one if it fails."""
    cdef Source source = many.source[0]
    cdef Fit fit
    select_member(many, member, &source)
    source.cold = True
    if fit_alone(many, &source, member, seat, &fit) != DONE:
        return constant
    if many.table.per_row != NULL:
        write_alone(&source, &fit, many.table.output, member_rows(many, member), seat)
    return fit.basis.constant


cdef struct Group:
    # The members that share the lanes.
    Block block
    Lanes lanes
    Py_ssize_t longest
    Py_ssize_t count
    Py_ssize_t member[8]


cdef void seat_members(const Many* many, Group* group, Py_ssize_t place, Py_ssize_t count) noexcept nogil:
    """Spare lanes repeat the last member."""
    cdef Cursor* cursor = &group.block.cursor
    cdef Source source = many.source[0]
    cdef Py_ssize_t k
    cdef int argument
    group.count, group.longest = count, 1
    cursor.base[<int>OF_NONE], cursor.across, cursor.backward = splat_bits(0), True, False
    for k in range(LANES):
        group.member[k] = member_at(&many.members, place + min(k, count - 1))
        select_member(many, group.member[k], &source)
        integers(&cursor.first)[k], integers(&cursor.length)[k] = source.first, source.rows
        for argument in range(3):
            integers(&cursor.base[argument])[k] = source.base[argument]
        if source.clock != NULL:
            (<double*>&cursor.now)[k] = source.clock[source.first + source.rows - 1]
        group.longest = max(group.longest, source.rows)


cdef void fetch_scattered(const Column* columns, Py_ssize_t count, const Py_ssize_t* rows,
                          Py_ssize_t length) noexcept nogil:
    """A loop of bare prefetches keeps far more misses in flight than the loads of a pack can."""
    cdef Py_ssize_t j = 0, last, stride, at, i
    cdef const char* data
    while j < count and columns[j].kind != CONSTANT:
        data, stride, last = columns[j].data, columns[j].stride, (columns[j].run - 1) * item_size(columns[j].kind)
        for i in range(length):
            at = 0
            while at < last:
                prefetch(data + rows[i] * stride + at)
                at += 64
            prefetch(data + rows[i] * stride + last)
        j += columns[j].run


cdef void queue_ranges(const Many* many, Block* b, Py_ssize_t place, Py_ssize_t count) noexcept nogil:
    """Fetch the next ranges ahead, unless they overlap and so are in the cache already."""
    cdef const Members* members = &many.members
    cdef const Source* source = many.source
    cdef Py_ssize_t previous = member_at(members, place - 1), member, first, length, at
    for at in range(place, place + count):
        member = member_at(members, at)
        first, length = members.starts[member], members.stops[member] - members.starts[member]
        if first < members.stops[previous] and members.starts[previous] < members.stops[member]:
            return
        if source.index == NULL:
            queue_rows(b, source, source.base, first, length)
        else:
            # A row takes up to a line for each column, and the second-level cache must hold them all.
            length = min(length, CHUNK_BYTES // (LANES * 64 * (source.columns // max(1, source.x[0].run) + 3)))
            fetch_scattered(&source.weights, 1, source.index + first, length)
            fetch_scattered(source.x, source.columns, source.index + first, length)
            fetch_scattered(&source.y, 1, source.index + first, length)


cdef void queue_slices(const Many* many, Block* b, Py_ssize_t place, Py_ssize_t count) noexcept nogil:
    """Fetch the next members of a stack ahead, if they follow each other in memory."""
    cdef const Members* members = &many.members
    cdef Source source = many.source[0]
    cdef const Column* column
    cdef Py_ssize_t stride
    cdef int argument
    select_member(many, place, &source)
    for argument in range(3):
        column = source.x if argument == OF_X else &source.y if argument == OF_Y else &source.weights
        stride = members.strides[(argument + 1) * members.axes - 1]
        if (argument != OF_X or source.columns) and stride == source.rows * column.stride:
            queue_columns(b, column, source.columns if argument == OF_X else 1, source.base[argument], 0,
                          count * source.rows)


cdef inline void queue_members(const Many* many, Block* b, Py_ssize_t place, Py_ssize_t count) noexcept nogil:
    begin_spans(b)
    if count > 0 and many.members.starts != NULL:
        queue_ranges(many, b, place, count)
    elif count > 0 and many.members.order == NULL:
        queue_slices(many, b, place, count)
    fetch_spans(b, 0)


cdef inline void pack_lanes(const Many* many, Group* group, Py_ssize_t first, const vec* scale,
                            bint hashed) noexcept nogil:
    cdef Block* b = &group.block
    b.cursor.position, b.cursor.step = splat_bits(first), 1
    pack(b, many.source, &group.lanes.basis, min(b.most_steps, group.longest - first), b.shift, scale, 0, hashed)


cdef inline void clear_upper(vec* matrix, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(size):
        for j in range(i, size):
            matrix[i * size + j] = splat(0)


cdef vec solve_lanes(const Many* many, Group* group) noexcept nogil:
    """Sweep and factor. Returns 0 in the lanes that need nothing more accurate."""
    cdef Block* b = &group.block
    cdef Lanes* lanes = &group.lanes
    cdef const Basis* basis = &lanes.basis
    cdef Py_ssize_t m = basis.size, first = 0
    cdef Py_ssize_t samples = min(LANE_SAMPLES if group.longest < FEW_SAMPLES_FROM else FEW_SAMPLES, b.most_steps)
    cdef Sums sums = Sums(lanes.gram, m, NULL, NULL, NULL, False)
    cdef vec result
    if basis.start:
        fill(b.shift, m, 0)
    else:
        b.cursor.position, b.cursor.step = splat_bits(0), max(1, group.longest // samples)
        sample_means(b, many.source, basis, samples, NULL)
    if basis.constant < 0:
        b.shift[m] = splat(1)
    reset_tally(b, many.source.columns)
    clear_upper(lanes.gram, m)
    while first < group.longest:
        pack_lanes(many, group, first, b.root, many.table.fingerprints != NULL)
        check_constant(b, basis)
        add_gram(b, b.panel, m, &sums)
        first += b.most_steps
    result = factor_lanes(lanes, b.shift) + keep(b.varies, splat(1)) + exceeds(b.nobs, splat(MOST_OBSERVATIONS))
    lanes.statistics[<int>NOBS], lanes.statistics[<int>LOG_WEIGHT] = b.nobs, log_weights(b)
    finish_estimates(basis, &lanes.estimates, lanes.statistics, many.source.sampling)
    return result


cdef vec robust_lanes(const Many* many, Group* group) noexcept nogil:
    cdef Block* b = &group.block
    cdef Lanes* lanes = &group.lanes
    cdef Py_ssize_t p = parameters(&lanes.basis), first, turn
    cdef Sweep sweep = new_sweep(MEAT, many.source, &lanes.basis)
    cdef Sums sums = Sums(lanes.meat, p, NULL, NULL, NULL, False)
    cdef vec nobs = lanes.statistics[<int>NOBS], top = splat(0)
    cdef bint one_block = group.longest <= b.most_steps
    clear_upper(lanes.meat, p)
    for turn in range(1 + (many.rule == HC5)):
        sweep.rule, first = (TOP_LEVERAGE if many.rule == HC5 and turn == 0 else many.rule), 0
        while first < group.longest:
            if not one_block:
                pack_lanes(many, group, first, b.root, False)
            if not one_block or turn == 0:
                project_plainly(b, &lanes.basis, <const vec*>lanes.transform, False)
            add_meat(b, &sweep, nobs / splat(p), top, &sums)
            first += b.most_steps
        top = b.top_leverage
    return sandwich_lanes(lanes, hc_factor(many.rule, nobs, splat(p))) + b.pinned


cdef void write_lanes(const Many* many, Group* group) noexcept nogil:
    cdef Block* b = &group.block
    cdef const Basis* basis = &group.lanes.basis
    cdef Output output = many.table.output
    cdef Py_ssize_t first = 0, k, s
    cdef const double* values
    cdef double* out
    while first < group.longest:
        pack_lanes(many, group, first, b.root if is_weighted(output) else b.ones, False)
        if not is_weighted(output):
            prepare_unweighted(b, basis, b.panel, b.shift, output == FITTED)
        project_plainly(b, basis, <const vec*>group.lanes.transform, is_response(output))
        values = row_values(b, many.source, basis, output)
        for k in range(group.count):
            out = member_rows(many, group.member[k]) + first
            for s in range(min(b.steps, integers(&b.cursor.length)[k] - first)):
                out[s] = values[s * LANES + k]
        first += b.most_steps


cdef inline void fill_missing(double* out, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = NAN


cdef Py_ssize_t fit_group(const Many* many, Group* group, Seat* seat, Py_ssize_t constant) noexcept nogil:
    """Fit and publish the seated members. Returns the column that the next ones likely have constant."""
    cdef Lanes* lanes = &group.lanes
    cdef const Table* table = &many.table
    cdef const double* meat = <const double*>lanes.meat if many.rule != CLASSICAL else NULL
    cdef Py_ssize_t k, member
    cdef vec doubts
    cdef bits marks
    lay_out(&lanes.basis, many.source.columns, many.intercept, constant)
    doubts = solve_lanes(many, group)
    marks = fingerprints(&group.block, many.source.columns)
    if many.rule != CLASSICAL:
        doubts = doubts + robust_lanes(many, group)
    doubts = doubts + errors_doubt(lanes)
    if table.per_row != NULL:
        write_lanes(many, group)
    for k in range(group.count):
        member = group.member[k]
        if lane(doubts, k) == 0:
            publish(table, member, &lanes.basis, &lanes.estimates, LANES, meat, k, OK)
            if table.fingerprints != NULL:
                table.fingerprints[member] = integers(&marks)[k]
        else:
            if table.per_row != NULL:
                fill_missing(member_rows(many, member), integers(&group.block.cursor.length)[k])
            constant = fit_member(many, member, seat, constant)
    return constant


cdef size_t place_group(const Many* many, Group* group, char* memory) noexcept nogil:
    cdef Carver carver = Carver(memory, 0)
    cdef Py_ssize_t columns = many.source.columns, longest = max(1, many.members.longest)
    cdef Py_ssize_t blocks = ceiling(longest, steps_for(columns + 2, True))
    cdef Py_ssize_t steps = longest if longest <= LONGEST_LANE_BLOCK else ceiling(longest, blocks)
    place_block(&group.block, Shape(steps, columns, 0, 0), &carver)
    place_lanes(&group.lanes, columns, &carver)
    return carver.used


cdef inline bint shares_design(const Members* members) noexcept nogil:
    cdef int axis
    for axis in range(members.axes):
        if members.strides[<int>OF_X * members.axes + axis]:
            return False
    return members.starts == NULL


cdef void fit_item_across(void* context, Py_ssize_t item, int seat_number) noexcept nogil:
    cdef const Crew* crew = <const Crew*>context
    cdef const Many* many = <const Many*>crew.job
    cdef Seat* seat = &crew.seats[seat_number]
    cdef Py_ssize_t place = many.members.first + item * crew.per_item, constant = crew.constant
    cdef Py_ssize_t stop = min(place + crew.per_item, many.members.first + many.members.count)
    cdef Group group
    cdef char* memory = reserve(&seat.lanes, place_group(many, &group, NULL))
    if memory == NULL:
        seat.outcome = NO_MEMORY
        return
    place_group(many, &group, memory)
    while place < stop:
        seat_members(many, &group, place, min(<Py_ssize_t>LANES, stop - place))
        place += LANES
        queue_members(many, &group.block, place, min(<Py_ssize_t>LANES, stop - place))
        constant = fit_group(many, &group, seat, constant)
        group.block.same_design = shares_design(&many.members)


cdef void fit_item_alone(void* context, Py_ssize_t item, int seat_number) noexcept nogil:
    cdef const Crew* crew = <const Crew*>context
    cdef const Many* many = <const Many*>crew.job
    cdef Py_ssize_t place
    for place in range(item * crew.per_item, min((item + 1) * crew.per_item, many.members.count)):
        fit_member(many, member_at(&many.members, many.members.first + place), &crew.seats[seat_number], -1)


cdef void guess_constant(Crew* crew, const Source* source, bint intercept, Work* work) noexcept nogil:
    """A wrong guess costs time only."""
    cdef Source complete = source[0]
    cdef Algebra a
    complete.drop, complete.clock = True, NULL
    crew.constant, crew.level = -1, 1
    if not intercept and source.rows and open_algebra(&a, source.columns, work):
        if probe(&complete, work, a.means, a.spread) == DONE:
            crew.constant = first_constant(source.columns, a.means, a.spread)
    if crew.constant >= 0:
        crew.level = a.means[crew.constant + 1]


cdef Outcome fit_members(const Many* many, Work* work) noexcept nogil:
    cdef const Members* members = &many.members
    cdef Py_ssize_t m = many.source.columns + 2
    cdef Py_ssize_t each = member_work(many.source, members.longest)
    cdef Source source = many.source[0]
    cdef Crew crew
    crew.job, crew.per_item = many, ceiling(LEAST_SEGMENT_WORK, each)
    if m > WIDEST_ACROSS_LANES or members.longest > LONGEST_ACROSS_LANES:
        return run_crew(&crew, fit_item_alone, ceiling(members.count, crew.per_item),
                        each >= work.threads * LEAST_SEGMENT_WORK and members.count < 8 * work.threads, work)
    select_member(many, member_at(members, members.first), &source)
    guess_constant(&crew, &source, many.intercept, work)
    # Nothing fetches an item's first members ahead, so items are as long as the threads' balance allows.
    crew.per_item = ceiling(max(4 * crew.per_item, members.count // WANTED_SEGMENTS), LANES) * LANES
    return run_crew(&crew, fit_item_across, ceiling(members.count, crew.per_item), False, work)
