# The driver of one pass over the rows: blocks make a segment, threads take segments, and
# their sums are added in the order of the rows.

cdef struct Wave:
    # Segments that run together, each with a slot for its tally and sums.
    const Plan* plan
    Py_ssize_t first
    int threads
    char* scratch
    size_t scratch_bytes
    char* slots
    size_t slot_bytes


cdef enum:
    TALLY_BYTES = 128   # whole cache lines


cdef inline bint is_cached(const Source* source, Py_ssize_t columns) noexcept nogil:
    return not source.cold and source.rows * columns <= PREFETCH_FROM


cdef void make_plan(const Sweep* sweep, Plan* plan) noexcept nogil:
    cdef Py_ssize_t m = sweep.basis.size, p = parameters(sweep.basis), needed, least, segments = 1
    cdef Py_ssize_t responses = padded_responses(sweep) if sweep.task >= RESPONSES else 0
    cdef Py_ssize_t width = gram_width(sweep), depth = max(m, width)
    cdef bint light = width == 0 and (sweep.response_only or sweep.task == EXTENT)
    plan.sweep, plan.width, plan.pitch = sweep, width, (responses if responses else width)
    plan.rows = sweep.source.rows + (sweep.lags if sweep.task == MOVING_SUMS else 0)
    plan.shape.columns = sweep.source.columns + responses
    plan.shape.raw = m + 1 if sweep.basis.refined else 0
    plan.shape.spare = sweep.after_columns + (width if sweep.task == PRODUCTS else 0)
    plan.shape.spare += responses if sweep.task == RESPONSE_ERRORS else 0
    plan.shape.spare += grouped_columns(sweep) if sweep.task == GROUP_GRAMS else 0
    plan.shape.steps = steps_for(depth + responses, is_cached(sweep.source, plan.shape.columns))
    if light and m > WIDEST_NARROW:
        plan.shape.steps = FEWEST_STEPS
    plan.shape.steps = max(1, min(plan.shape.steps, ceiling(plan.rows, LANES)))
    plan.block_rows = plan.fetched_rows = plan.shape.steps * LANES
    if sweep.source.columns > 1 and sweep.source.x[0].stride <= sizeof(double):
        # Memory serves separate columns well only in long runs.
        plan.fetched_rows *= ceiling(BLOCK_ROWS, plan.block_rows)
    plan.folded = folded_size(width, plan.pitch, not responses)
    plan.row_work = ROW_WORK * (m + responses) + p * responses + (0 if light else depth * depth // 2)
    plan.ring = 0
    plan.segment_rows = plan.block_rows
    if sweep.task == MOVING_SUMS:
        plan.ring = (ceiling(sweep.lags + 1, plan.block_rows) + 1) * plan.shape.steps
    if plan.rows <= plan.block_rows:
        return
    # A segment must outweigh clearing and adding its sums, and refilling its ring.
    needed = max(4 * width, 4 * plan.ring * LANES, ROWS_PER_GROUP * sweep.groups, plan.block_rows)
    least = max(LEAST_SEGMENT_WORK // plan.row_work, needed)
    if plan.rows >= max(LEAST_SHARED_WORK // plan.row_work, 2 * needed):
        segments = 2
    while segments < WANTED_SEGMENTS and 2 * segments * least <= plan.rows:
        segments *= 2
    plan.segment_rows = min(ceiling(plan.rows, segments), max(<Py_ssize_t>MOST_SEGMENT_ROWS, 2 * least))
    plan.segment_rows = ceiling(plan.segment_rows, plan.block_rows) * plan.block_rows


cdef size_t place_scratch(const Plan* plan, char* memory) noexcept nogil:
    """One thread's memory, which begins with its Scratch."""
    cdef Carver carver = Carver(memory, 0)
    cdef Scratch measured
    cdef Scratch* scratch = <Scratch*>carve(&carver, sizeof(Scratch))
    if memory == NULL:
        scratch = &measured
    place_block(&scratch.block, plan.shape, &carver)
    scratch.sums = Sums(NULL, plan.pitch, NULL, carve_vecs(&carver, plan.folded), NULL, False)
    scratch.gradient = carve_vecs(&carver, 2 * plan.sweep.basis.size if plan.sweep.task == REFINE else 0)
    scratch.ring = carve_vecs(&carver, (plan.ring + 1) * plan.width if plan.ring else 0)
    return carver.used


cdef void begin_segment(const Plan* plan, Scratch* scratch, double* sums) noexcept nogil:
    cdef const Sweep* sweep = plan.sweep
    cdef Block* b = &scratch.block
    cdef Py_ssize_t m = sweep.basis.size, i
    memset(sums, 0, sums_size(sweep) * sizeof(double))
    scratch.sums.plain, scratch.sums.unfolding = sums, False
    fill(scratch.sums.folded, plan.folded, 0)
    if sweep.task == REFINE:
        fill(scratch.gradient, 2 * m, 0)
    if plan.ring:
        fill(scratch.ring, (plan.ring + 1) * plan.width, 0)
    for i in range(m + 1):
        b.shift[i] = splat(sweep.basis.shift[i])
    for i in range(sweep.response_count):
        b.shift[m + 1 + i] = splat(sweep.response_shift[i])
    reset_tally(b, plan.shape.columns)
    aim(&b.cursor, sweep.source, 1)


cdef void end_segment(const Plan* plan, Scratch* scratch, double* sums, Tally* tally) noexcept nogil:
    cdef const Sweep* sweep = plan.sweep
    cdef Block* b = &scratch.block
    cdef Py_ssize_t i, j
    scratch.sums.unfolding = True
    if sweep.task >= RESPONSES:
        add_cross(b, b.panel, plan.width, b.panel, plan.pitch, &scratch.sums)
    else:
        add_gram(b, b.panel, plan.width, &scratch.sums)
    if sweep.task == REFINE:
        finish_gradient(sweep.basis, scratch.gradient, sums + plain_size(sweep))
    if sweep.task == RESPONSES:
        for j in range(sweep.response_count):
            (<uint64_t*>sums)[plain_size(sweep) + j] = bits_total(b.digest[2 + sweep.source.columns + j])
        b.digest[1] = splat_bits(0)     # each response takes the place of y
    tally.nobs, tally.pinned = total(b.nobs), total(b.pinned)
    tally.fade, tally.fade_squared = total(b.fade), total(b.fade_squared)
    tally.log_weight = total(log_weights(b)) if sweep.task == GRAM else 0
    tally.fingerprint = bits_total(fingerprints(b, sweep.source.columns)) if sweep.fingerprint else 0
    tally.varies, tally.negative, tally.faulty = any_lane(b.varies), any_lane(b.negative), any_lane(b.faulty)
    tally.top_leverage = 0
    for i in range(LANES):
        tally.top_leverage = max(tally.top_leverage, lane(b.top_leverage, i))


cdef void queue_block(const Plan* plan, Block* b) noexcept nogil:
    """List the memory of the first rows. That of later ones lies further along the same columns."""
    cdef const Sweep* sweep = plan.sweep
    cdef const Source* source = sweep.source
    cdef Column written = Column(<const char*>sweep.out, sizeof(double), NULL, 0, 1, FLOAT64, 0)
    cdef Py_ssize_t j
    begin_spans(b)
    if not is_cached(source, plan.shape.columns):
        queue_rows(b, source, source.base, source.first, plan.fetched_rows)
        queue_columns(b, sweep.responses, sweep.response_count, 0, 0, plan.fetched_rows)
        for j in range(written_columns(sweep) if sweep.task == PER_ROW else 0):
            queue_columns(b, &written, 1, j * source.rows * sizeof(double), 0, plan.fetched_rows)


cdef void run_segment(const Plan* plan, Py_ssize_t segment, int threads, Scratch* scratch, double* sums,
                      Tally* tally) noexcept nogil:
    cdef Block* b = &scratch.block
    cdef Py_ssize_t start = segment * plan.segment_rows, stop = min(start + plan.segment_rows, plan.rows)
    cdef Py_ssize_t first = max(0, start - plan.ring * LANES), step = 0, fetched = first, following
    begin_segment(plan, scratch, sums)
    b.cursor.position = b.cursor.position + splat_bits(first)
    if b.ahead.effort == 0:
        # Nothing has fetched this thread's first block, and packing reads it in too scattered an order.
        queue_block(plan, b)
        fetch_spans(b, first)
        fetch_ahead(b, 1)
    while first < stop:
        if first == fetched:
            fetched += plan.fetched_rows
            # Threads take segments in turn, so this one's next can be guessed.
            following = fetched if fetched < stop else start + threads * plan.segment_rows
            if following < plan.rows:
                fetch_spans(b, following)
        run_block(plan, scratch, first, min(plan.block_rows, stop - first), step, first >= start)
        first, step = first + plan.block_rows, step + plan.shape.steps
    end_segment(plan, scratch, sums, tally)


cdef void run_slot(void* context, Py_ssize_t item, int seat) noexcept nogil:
    cdef const Wave* wave = <const Wave*>context
    cdef char* slot = wave.slots + item * wave.slot_bytes
    run_segment(wave.plan, wave.first + item, wave.threads, <Scratch*>(wave.scratch + seat * wave.scratch_bytes),
                <double*>(slot + TALLY_BYTES), <Tally*>slot)


cdef void add_slot(const Sweep* sweep, const char* slot, double* sums, Tally* tally) noexcept nogil:
    cdef const Tally* part = <const Tally*>slot
    cdef const double* values = <const double*>(slot + TALLY_BYTES)
    cdef Py_ssize_t plain = plain_size(sweep), m = sweep.basis.size, i, j
    cdef Py_ssize_t width = gram_width(sweep) if sweep.task < RESPONSES else 0
    for i in range(width):
        for j in range(i * width + i, (i + 1) * width):
            sums[j] += values[j]
    for i in range(width * width, plain):
        sums[i] += values[i]
    if sweep.task == REFINE:
        for i in range(plain, plain + m):
            add_exactly(&sums[i], &sums[i + m], values[i], values[i + m])
            normalise(&sums[i], &sums[i + m])
    else:
        for i in range(plain, sums_size(sweep)):
            (<uint64_t*>sums)[i] += (<const uint64_t*>values)[i]
    tally.nobs += part.nobs
    tally.log_weight += part.log_weight
    tally.pinned += part.pinned
    tally.fade += part.fade
    tally.fade_squared += part.fade_squared
    tally.fingerprint += part.fingerprint
    tally.top_leverage = max(tally.top_leverage, part.top_leverage)
    tally.varies |= part.varies
    tally.negative |= part.negative
    tally.faulty |= part.faulty


cdef inline size_t slot_bytes(const Sweep* sweep) noexcept nogil:
    return TALLY_BYTES + ceiling(sums_size(sweep), 8) * 64


cdef inline bint must_stop(const Work* work, Py_ssize_t* unchecked, Py_ssize_t done) noexcept nogil:
    """Count work, and look for Ctrl-C once enough of it has gone by."""
    unchecked[0] += done
    if not work.interruptible or unchecked[0] < WORK_BETWEEN_SIGNALS:
        return False
    unchecked[0] = 0
    return interrupted()


cdef Outcome run_sweep(const Sweep* sweep, Work* work, double* sums, Tally* tally) noexcept nogil:
    """Run a task over all rows. `sums` needs sums_size doubles; a Gram fills its upper triangle, by rows."""
    cdef Plan plan
    cdef Wave wave
    cdef Py_ssize_t segments, slots = 1, count, i, unchecked = 0
    cdef int threads = work.threads
    make_plan(sweep, &plan)
    wave.plan, wave.first, wave.scratch_bytes = &plan, 0, place_scratch(&plan, NULL)
    if plan.rows <= plan.segment_rows:
        wave.scratch = reserve(&work.sweeps, wave.scratch_bytes)
        if wave.scratch == NULL:
            return NO_MEMORY
        place_scratch(&plan, wave.scratch)
        run_segment(&plan, 0, 1, <Scratch*>wave.scratch, sums, tally)
        return DONE
    segments, wave.slot_bytes = ceiling(plan.rows, plan.segment_rows), slot_bytes(sweep)
    if max(sweep.basis.size, plan.width) >= BLAS_FROM and plan.width:
        threads = 1     # BLAS brings its own
    elif threads > 1 and plan.rows * plan.row_work < BRIEF_WORK and not is_in_demand():
        threads = 1
    threads = min(threads, segments)
    if threads > 1:
        slots = WORK_BETWEEN_SIGNALS // (plan.segment_rows * plan.row_work) * threads
        slots = min(slots, SUMS_BYTES // wave.slot_bytes)
        slots = min(segments, max(1, slots // threads) * threads)
    wave.scratch = reserve(&work.sweeps, threads * wave.scratch_bytes + slots * wave.slot_bytes)
    if wave.scratch == NULL:
        return NO_MEMORY
    wave.threads, wave.slots = threads, wave.scratch + threads * wave.scratch_bytes
    for i in range(threads):
        place_scratch(&plan, wave.scratch + i * wave.scratch_bytes)
    memset(sums, 0, sums_size(sweep) * sizeof(double))
    memset(tally, 0, sizeof(Tally))
    while wave.first < segments:
        count = min(slots, segments - wave.first)
        run_parallel(run_slot, &wave, count, threads)
        for i in range(count):
            add_slot(sweep, wave.slots + i * wave.slot_bytes, sums, tally)
        wave.first += count
        if must_stop(work, &unchecked, count * plan.segment_rows * plan.row_work):
            return RAISED
    return DONE


cdef size_t sweep_bytes(Py_ssize_t columns) noexcept nogil:
    """Enough for Work.sweeps, on one thread, to solve and to form a meat for any number of rows."""
    cdef Py_ssize_t m = columns + 2, tiled = min(m, <Py_ssize_t>BLAS_FROM - 1)
    cdef Carver carver = Carver(NULL, 0)
    cdef Block block
    carve(&carver, sizeof(Scratch))
    place_block(&block, Shape(max(steps_for(m, True), BLOCK_ROWS // LANES), columns, m + 1, m), &carver)
    carve_vecs(&carver, folded_size(tiled, tiled, True) + 2 * m)
    carve_doubles(&carver, m * m + 2 * m + 1)
    return carver.used + 8 * TALLY_BYTES
