# Loading the next block of rows while this one is worked on.
#
# Prefetches beyond what memory can serve are dropped, and a dropped line stalls the pack. So
# they are dealt out in step with the arithmetic, whose effort is counted in cycles, roughly.
# A narrow panel has so few loops that each one's share would still be too much at once, so
# those loops drip theirs, a little in every turn.


cdef enum:
    BURST = 1 << 20     # one burst, in the fixed point of Ahead.rate and Ahead.due


cdef inline void begin_spans(Block* b) noexcept nogil:
    b.ahead.last, b.ahead.bursts = b.ahead.spans, 0


cdef void queue_columns(Block* b, const Column* columns, Py_ssize_t count, Py_ssize_t base,
                        Py_ssize_t row, Py_ssize_t rows) noexcept nogil:
    cdef Ahead* ahead = &b.ahead
    cdef Py_ssize_t j = 0, after, stride
    cdef const char* start
    while j < count and ahead.last < ahead.limit:
        start, stride, after = columns[j].data, columns[j].stride, j + 1
        # Columns that lie within one stride of each other come in the same lines.
        if stride > item_size(columns[j].kind):
            after = min(j + columns[j].run, count)
            while after < count and columns[after].stride == stride and 0 < columns[after].data - start < stride:
                after += columns[after].run
        # Widely strided columns would fetch more than they use.
        if 0 < stride and (stride <= 64 or stride <= 4 * (after - j) * item_size(columns[j].kind)):
            ahead.last[0] = Span(start + base + row * stride, rows * stride, stride)
            ahead.last += 1
            ahead.bursts += ceiling(rows * stride, 64 * BURST_LINES)
        j = after


cdef void queue_rows(Block* b, const Source* source, const Py_ssize_t* base, Py_ssize_t row,
                     Py_ssize_t rows) noexcept nogil:
    if source.index == NULL and rows > 0:
        queue_columns(b, &source.weights, 1, base[<int>OF_WEIGHTS], row, rows)
        queue_columns(b, source.x, source.columns, base[<int>OF_X], row, rows)
        queue_columns(b, &source.y, 1, base[<int>OF_Y], row, rows)


cdef inline void open_span(Ahead* ahead) noexcept nogil:
    if ahead.span < ahead.last:
        ahead.at = ahead.span.start + ahead.row * ahead.span.stride
        ahead.end = ahead.at + ahead.span.size
        ahead.span += 1
    else:
        ahead.rate = ahead.due = 0


cdef inline void fetch_spans(Block* b, Py_ssize_t row) noexcept nogil:
    """Spread the queued spans, moved on by `row` rows, over as much effort as the last block took."""
    cdef Ahead* ahead = &b.ahead
    ahead.rate = ceiling(ahead.bursts * BURST, max(ahead.effort, 1))
    ahead.span, ahead.row, ahead.effort, ahead.due = ahead.spans, row, 0, 0
    open_span(ahead)


cdef inline void fetch_ahead(Block* b, Py_ssize_t effort) noexcept nogil:
    """Start the loads that fall to the next piece of arithmetic."""
    cdef Ahead* ahead = &b.ahead
    cdef Py_ssize_t due = ahead.due + effort * ahead.rate
    cdef const char* at = ahead.at
    cdef int line
    ahead.effort += effort
    while due > 0:
        for line in range(BURST_LINES):
            prefetch(at + 64 * line)
        at += 64 * BURST_LINES
        due -= BURST
        if at >= ahead.end:
            open_span(ahead)
            at, due = ahead.at, (due if ahead.rate else 0)
    ahead.at, ahead.due = at, due


cdef struct Drip:
    # Memory that a loop fetches itself, a burst or less in each of its turns.
    const char* at
    Py_ssize_t gap


cdef inline Drip drip_ahead(Block* b, Py_ssize_t effort, Py_ssize_t turns) noexcept nogil:
    """As fetch_ahead, but leave to the loop what it can take from the open span."""
    cdef Ahead* ahead = &b.ahead
    cdef Py_ssize_t bursts = min(<Py_ssize_t>(<size_t>max(ahead.due + effort * ahead.rate, 0) // BURST), turns)
    cdef Drip drip = Drip(<const char*>b, 0)    # any address that is in the cache
    if bursts > 0:
        bursts = min(bursts, <Py_ssize_t>(<size_t>(ahead.end - ahead.at - 1) // (64 * BURST_LINES)))
        drip = Drip(ahead.at, <uint32_t>(64 * bursts) // <uint32_t>turns)
        ahead.at += 64 * BURST_LINES * bursts
        ahead.due -= BURST * bursts
    fetch_ahead(b, effort)
    return drip


cdef inline void fetch_drop(Drip* drip) noexcept nogil:
    cdef int line
    for line in range(BURST_LINES):
        prefetch(drip.at + line * drip.gap)
    drip.at += BURST_LINES * drip.gap
