# What each Task does with one block of rows, and the size of what it adds up.

cdef struct Plan:
    # A sweep's geometry, fixed by its shape alone so that the thread count changes no bit.
    const Sweep* sweep
    Shape shape
    Py_ssize_t width            # of the Gram, or rows of the cross product
    Py_ssize_t pitch            # its columns
    Py_ssize_t ring             # steps of history for moving sums
    Py_ssize_t folded           # vectors of Sums.folded
    Py_ssize_t rows
    Py_ssize_t block_rows
    Py_ssize_t fetched_rows     # a whole number of blocks
    Py_ssize_t segment_rows
    Py_ssize_t row_work


cdef struct Scratch:
    Block block
    Sums sums
    vec* gradient
    vec* ring


cdef inline Py_ssize_t padded_responses(const Sweep* sweep) noexcept nogil:
    return ceiling(sweep.response_count, TILE) * TILE


cdef Py_ssize_t gram_width(const Sweep* sweep) noexcept nogil:
    cdef Py_ssize_t p = parameters(sweep.basis)
    if sweep.task == GRAM:
        return sweep.basis.size - 2 * (sweep.sign != 0)
    if sweep.task == REFINE:
        return 0 if sweep.response_only else p
    if sweep.task == MEAT:
        return 0 if sweep.rule == TOP_LEVERAGE else score_columns(sweep)
    if sweep.task == MOVING_SUMS or sweep.task == TILTED:
        return score_columns(sweep)
    if sweep.task == PRODUCTS:
        return p * (p + 1) // 2 + 1
    return p if sweep.task >= RESPONSES else 0


cdef Py_ssize_t plain_size(const Sweep* sweep) noexcept nogil:
    """How many of the sums add as plain doubles. Double-doubles or integers follow them."""
    cdef Py_ssize_t width = gram_width(sweep)
    if sweep.task == EXTENT:
        return sweep.basis.size
    if sweep.groups:
        return sweep.groups * (grouped_columns(sweep) + 1) + LANES
    if sweep.task >= RESPONSES:
        return (width + 1) * padded_responses(sweep)
    return width * width + (sweep.task == REFINE)


cdef Py_ssize_t sums_size(const Sweep* sweep) noexcept nogil:
    if sweep.task == REFINE:
        return plain_size(sweep) + 2 * sweep.basis.size
    return plain_size(sweep) + (sweep.response_count if sweep.task == RESPONSES else 0)


cdef void add_extent(const Block* b, const Basis* basis, double* sums) noexcept nogil:
    cdef Py_ssize_t j, s
    cdef bits seen
    for j in range(basis.size):
        seen = splat_bits(0)
        for s in range(b.steps):
            seen = seen | as_bits(b.panel[j * b.pitch + s])
        sums[j] += any_lane(differs(as_vec(seen), splat(0)))


cdef void add_gradient(Block* b, const Basis* basis, vec* gradient) noexcept nogil:
    """Add X'We in double-double, with the unweighted residual e in high and low."""
    cdef Py_ssize_t m = basis.size, steps = b.steps, j, s
    cdef vec* e_high = b.high
    cdef vec* e_low = b.low
    cdef const vec* x
    cdef vec high, low
    for s in range(steps):
        normalise(&e_high[s], &e_low[s])
        high = b.weight[s] * e_high[s]
        e_low[s] = mul_add(b.weight[s], e_low[s], product_error(b.weight[s], e_high[s], high))
        e_high[s] = high
    for j in range(basis.start, m - 1):
        fetch_ahead(b, 8 * steps)
        x, high, low = b.raw + j * b.pitch, gradient[j], gradient[m + j]
        for s in range(steps):
            add_product(&high, &low, x[s], e_high[s], e_low[s])
        normalise(&high, &low)
        gradient[j], gradient[m + j] = high, low


cdef void finish_gradient(const Basis* basis, const vec* gradient, double* out) noexcept nogil:
    """Sum the lanes, and move from the columns of X to the shifted ones."""
    cdef Py_ssize_t m = basis.size, j, which
    for j in range(basis.start, m - 1):
        for which in range(LANES):
            add_exactly(&out[j], &out[m + j], lane(gradient[j], which), lane(gradient[m + j], which))
        if j:
            add_product(&out[j], &out[m + j], -basis.shift[j], out[0], out[m])
        normalise(&out[j], &out[m + j])


cdef void add_meat(Block* b, const Sweep* sweep, vec rows_per_rank, vec top_leverage, Sums* sums) noexcept nogil:
    """Add the Gram of the scores, each scaled by its row's residual and the root of its weight under the rule."""
    cdef const Source* source = sweep.source
    cdef const vec* u = residuals(b, sweep.basis)
    cdef vec* scale = b.high
    cdef vec* columns
    cdef vec fade
    cdef Py_ssize_t s
    if sweep.rule == KNOWN:
        for s in range(b.steps):
            scale[s] = b.alive[s] if source.frequency else b.root[s]
    elif sweep.rule == FADED:
        for s in range(b.steps):
            fade = fading(b, source, s) * b.alive[s]
            scale[s], b.fade, b.fade_squared = vec_sqrt(fade), b.fade + fade, b.fade_squared + fade * fade
    elif sweep.response_only:
        for s in range(b.steps):
            scale[s] = u[s]
    else:
        hc_scales(b, source, sweep.basis, sweep.rule, rows_per_rank, top_leverage, scale)
        if sweep.rule == TOP_LEVERAGE:
            return
        if sweep.rule != PINNED:
            for s in range(b.steps):
                scale[s] = scale[s] * u[s]
    if sweep.multiplier.kind != CONSTANT:
        read_column(b, source, &sweep.multiplier, OF_NONE, b.low)
        for s in range(b.steps):
            scale[s] = weigh(vec_sqrt(b.low[s]), scale[s])
    columns = scores(b, sweep)
    scale_rows(b, columns, score_columns(sweep), scale)
    add_gram(b, columns, score_columns(sweep), sums)


cdef void multiply_pairs(Block* b, const Basis* basis, const vec* scale) noexcept nogil:
    """Fill `spare` with q_i q_j, i <= j, times the scale."""
    cdef Py_ssize_t p = parameters(basis), pitch = b.pitch, steps = b.steps, i, j, s
    cdef const vec* q = b.panel + basis.start * pitch
    cdef vec* out = b.spare
    cdef vec* scaled = b.high
    for i in range(p):
        for s in range(steps):
            scaled[s] = q[i * pitch + s] * scale[s]
        for j in range(i, p):
            for s in range(steps):
                out[s] = scaled[s] * q[j * pitch + s]
            out += pitch


cdef inline void scatter(Block* b, const char* columns, const int64_t* offsets, const int32_t* codes, Py_ssize_t count,
                         Py_ssize_t known, double* sums, Py_ssize_t pitch) noexcept nogil:
    """Add each row of LANES columns to its group. Groups are fetched ahead as far as `known` codes go."""
    cdef vec rows[4]
    cdef double* target
    cdef Py_ssize_t i = 0, at
    cdef int r
    while i < count:
        fetch_ahead(b, 16)
        gather4(columns + 8 * i, offsets, False, rows)
        if i + 4 + GROUPS_AHEAD <= known:
            for r in range(4):
                target = sums + codes[i + r + GROUPS_AHEAD] * pitch
                for at in range(0, pitch - 1, 8):
                    prefetch(<const char*>(target + at))
                prefetch(<const char*>(target + pitch - 1))
        for r in range(4):
            if i + r < count:
                target = sums + codes[i + r] * pitch
                rows[r] = rows[r] + load(<const char*>target, False)
                memcpy(target, &rows[r], sizeof(vec))
        i += 4


cdef void add_to_groups(Block* b, const Sweep* sweep, Py_ssize_t first, Py_ssize_t count, double* sums) noexcept nogil:
    """Lanes run across the scores or products, and `alive` after them. Spare lanes add zeros."""
    cdef Py_ssize_t width = grouped_columns(sweep), done = 0, start, j
    cdef vec* columns = b.spare
    cdef const vec* column
    cdef int64_t offsets[8]
    if sweep.task == GROUP_GRAMS:
        multiply_pairs(b, sweep.basis, b.ones)
    else:
        columns = scores(b, sweep)
        scale_rows(b, columns, width, residuals(b, sweep.basis))
    fill(b.low, b.pitch, 0)
    while done <= width:
        # The last vector reaches back, not into the next group's cache lines.
        start = max(0, min(done, width + 1 - LANES))
        for j in range(start, start + LANES):
            column = columns + j * b.pitch if done <= j < width else b.alive if j == width else b.low
            offsets[j - start] = <const char*>column - <const char*>columns
        scatter(b, <const char*>columns, offsets, sweep.codes + first, count, 0 if done else sweep.source.rows - first,
                sums + start, width + 1)
        done += LANES


cdef vec* moving_sums(Block* b, const Plan* plan, vec* ring, Py_ssize_t step) noexcept nogil:
    """Sums of lags + 1 consecutive scores, as differences of running totals kept in a ring.

    Their Gram is lags + 1 times the Bartlett meat. Each column's ring has one more vector,
    which repeats its first, so that an unaligned load can cross the seam.
    """
    cdef const Sweep* sweep = plan.sweep
    cdef Py_ssize_t size = plan.ring, at = step % size, rows = size * LANES, j, s, lagged
    cdef vec* columns = scores(b, sweep)
    cdef const vec* u = residuals(b, sweep.basis)
    cdef vec* column
    cdef vec* totals
    cdef vec carry, local
    for j in range(score_columns(sweep)):
        fetch_ahead(b, 8 * b.steps)
        column, totals = columns + j * b.pitch, ring + j * (size + 1)
        carry = last_lane(totals[at - 1 if at else size - 1])
        for s in range(b.steps):
            local = running_total(column[s] * u[s])
            totals[at + s] = carry + local
            carry = carry + last_lane(local)
        totals[size] = totals[0]
        lagged = (at * LANES - sweep.lags - 1 + rows) % rows
        for s in range(b.steps):
            column[s] = totals[at + s] - load(<const char*>(<double*>totals + lagged), False)
            lagged += LANES if lagged + LANES < rows else LANES - rows
    return columns


cdef void add_products(Block* b, const Sweep* sweep, Sums* sums, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t s
    for s in range(b.steps):
        b.low[s] = weigh(splat(1) / b.root[s], b.alive[s])
    multiply_pairs(b, sweep.basis, b.low)
    memcpy(b.spare + (width - 1) * b.pitch, residuals(b, sweep.basis), b.steps * sizeof(vec))
    add_gram(b, b.spare, width, sums)


cdef void add_tilted(Block* b, const Sweep* sweep, Sums* sums) noexcept nogil:
    """The largest |q|^2 is tallied as the top leverage."""
    cdef Py_ssize_t p = parameters(sweep.basis), s
    cdef vec* q = scores(b, sweep)
    cdef vec top = b.top_leverage
    row_norms(b, q, p, b.low)
    multiply(b, q, p, sweep.tilt, p, 1, b.high)
    for s in range(b.steps):
        top = larger(top, b.low[s])
        b.high[s] = b.root[s] * exp_minus(b.high[s] * splat(-0.5), 0)
    b.top_leverage = top
    scale_rows(b, q, p, b.high)
    add_gram(b, q, p, sums)


cdef vec* pack_responses(Block* b, const Sweep* sweep, bint hashed) noexcept nogil:
    """Further responses go after the panel's slots; their shifts and digests are laid out alike."""
    cdef Py_ssize_t slot = sweep.basis.size + 1, count = sweep.response_count
    cdef Packing how = packing(b.panel, b.shift, b.root, b.digest + 2 + sweep.source.columns, hashed, OF_NONE, slot)
    pack_columns(b, sweep.source, sweep.responses, count, &how)
    fill(b.panel + (slot + count) * b.pitch, (padded_responses(sweep) - count) * b.pitch, 0)
    return b.panel + slot * b.pitch


cdef void add_responses(Block* b, const Sweep* sweep, Sums* sums) noexcept nogil:
    cdef Py_ssize_t p = parameters(sweep.basis), j
    cdef const vec* y = pack_responses(b, sweep, sweep.fingerprint)
    add_cross(b, b.panel + sweep.basis.start * b.pitch, p, y, padded_responses(sweep), sums)
    for j in range(sweep.response_count):
        sums.plain[p * sums.pitch + j] += total(dot(y + j * b.pitch, y + j * b.pitch, b.steps))


cdef void add_response_errors(Block* b, const Sweep* sweep, Sums* sums) noexcept nogil:
    """Add, for each coefficient and response, the squared influence of a row times its squared residual."""
    cdef Py_ssize_t p = parameters(sweep.basis), pitch = b.pitch, j, s
    cdef vec* y = pack_responses(b, sweep, False)
    cdef vec* influence = scores(b, sweep)
    cdef vec* fitted = b.spare + p * pitch
    cdef vec value
    multiply(b, b.panel + sweep.basis.start * pitch, p, sweep.response_effects, p + 1, sweep.response_count, fitted)
    hc_scales(b, sweep.source, sweep.basis, sweep.rule, splat(sweep.rows_per_rank), splat(sweep.top_leverage), b.high)
    for j in range(sweep.response_count):
        for s in range(b.steps):
            value = y[j * pitch + s] - fitted[j * pitch + s]
            y[j * pitch + s] = value * value
    for j in range(p):
        for s in range(b.steps):
            value = influence[j * pitch + s] * b.high[s]
            influence[j * pitch + s] = value * value
    add_cross(b, influence, p, y, padded_responses(sweep), sums)


cdef void run_block(const Plan* plan, Scratch* scratch, Py_ssize_t first, Py_ssize_t count, Py_ssize_t step,
                    bint counted) noexcept nogil:
    """Pack and work on `count` rows. Blocks that only fill the ring of moving sums are not `counted`."""
    cdef const Sweep* sweep = plan.sweep
    cdef const Basis* basis = sweep.basis
    cdef Block* b = &scratch.block
    cdef Sums* sums = &scratch.sums
    cdef Task task = sweep.task
    cdef bint weighted = is_weighted(sweep.output) if task == PER_ROW else task != TILTED and task != COPY
    cdef const vec* columns = b.alive if task == EXTENT else b.root if weighted else b.ones
    pack(b, sweep.source, basis, ceiling(count, LANES), b.shift, columns, sweep.sign, sweep.fingerprint and counted)
    if task == GRAM:
        check_constant(b, basis)
        add_gram(b, b.panel + (sweep.sign != 0) * b.pitch, plan.width, sums)
        return
    if task == EXTENT:
        add_extent(b, basis, sums.plain)
        return
    if task == COPY:
        copy_rows(b, sweep, first, count)
        return
    project(b, sweep, weighted)
    if task == REFINE:
        add_gradient(b, basis, scratch.gradient)
        sums.plain[plan.width * plan.width] += total(dot(residuals(b, basis), residuals(b, basis), b.steps))
        add_gram(b, b.panel + basis.start * b.pitch, plan.width, sums)
    elif task == MEAT:
        add_meat(b, sweep, splat(sweep.rows_per_rank), splat(sweep.top_leverage), sums)
    elif task == PER_ROW:
        write_rows(b, sweep, first, count)
    elif sweep.groups:
        add_to_groups(b, sweep, first, count, sums.plain)
    elif task == MOVING_SUMS:
        columns = moving_sums(b, plan, scratch.ring, step)
        if counted:
            add_gram(b, columns, plan.width, sums)
    elif task == PRODUCTS:
        add_products(b, sweep, sums, plan.width)
    elif task == TILTED:
        add_tilted(b, sweep, sums)
    elif task == RESPONSES:
        add_responses(b, sweep, sums)
    else:
        add_response_errors(b, sweep, sums)
