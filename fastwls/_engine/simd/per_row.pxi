# Values for each row, from a panel. Several columns of them lie one after the other.

cdef const double* row_values(Block* b, const Source* source, const Basis* basis, Output output) noexcept nogil:
    """One value a row, from a projected panel."""
    cdef vec* values = residuals(b, basis)
    cdef vec zero = splat(0), spoilt = zero
    cdef Py_ssize_t s
    if output == LEVERAGE:
        leverages(b, source, basis, b.high)
        return <const double*>b.high
    if output == FITTED:
        for s in range(b.steps):
            values[s] = zero - values[s]
            spoilt = as_vec(as_bits(spoilt) | as_bits(values[s] - values[s]))
        b.faulty = b.faulty | differs(spoilt, zero)
    return <const double*>values


cdef void form_limits(Block* b, const Sweep* sweep) noexcept nogil:
    """The interval's lower limits into `high`, and its upper ones into `low`."""
    cdef const vec* centre = <const vec*>row_values(b, sweep.source, sweep.basis, FITTED)
    cdef vec scale = splat(sweep.interval.scale), noise = splat(sweep.interval.noise), half
    cdef Py_ssize_t s
    row_norms(b, scores(b, sweep), score_columns(sweep), b.high)
    read_column(b, sweep.source, &sweep.multiplier, OF_NONE, b.low)
    for s in range(b.steps):
        b.high[s] = vec_sqrt(b.high[s] * scale + noise / b.low[s])
    read_column(b, sweep.source, &sweep.interval.critical, OF_NONE, b.low)
    for s in range(b.steps):
        half = b.high[s] * b.low[s]
        b.high[s], b.low[s] = centre[s] - half, centre[s] + half


cdef void write_rows(Block* b, const Sweep* sweep, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    """All columns but the last lie side by side in the block."""
    cdef Py_ssize_t width = written_columns(sweep) - 1, j
    cdef vec* columns = b.high
    cdef const void* last = residuals(b, sweep.basis)
    if sweep.output == COORDINATES:
        columns = scores(b, sweep)
        if sweep.multiplier.kind != CONSTANT:
            read_column(b, sweep.source, &sweep.multiplier, OF_NONE, b.low)
            scale_rows(b, columns, width, b.low)
    elif sweep.output == DELETION:
        leverages(b, sweep.source, sweep.basis, b.high)
    elif sweep.output == LIMITS:
        form_limits(b, sweep)
        last = b.low
    elif sweep.output == SPREAD:
        row_norms(b, scores(b, sweep), score_columns(sweep), b.high)
        last = b.high
    else:
        last = row_values(b, sweep.source, sweep.basis, sweep.output)
    for j in range(width + 1):
        memcpy(sweep.out + j * sweep.source.rows + first, <const void*>(columns + j * b.pitch) if j < width else last,
               count * sizeof(double))


cdef void copy_rows(Block* b, const Sweep* sweep, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    """From a panel with no shift, no scale and no constant."""
    cdef Py_ssize_t m = sweep.basis.size, j, s
    cdef vec limit = splat(LARGEST_COPIED)
    cdef bits faulty = b.faulty
    cdef const vec* column
    for j in range(m):
        column = b.panel + (j + 1) * b.pitch if j < m - 1 else b.weight
        for s in range(b.steps):
            faulty = faulty | ~less(absolute(column[s]), limit)
        memcpy(sweep.out + j * sweep.out_pitch + first, column, count * sizeof(double))
    for s in range(b.steps):
        faulty = faulty | less(b.weight[s], splat(0))
    b.faulty = faulty
