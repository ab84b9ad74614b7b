# A block of rows and the scratch memory that goes with it.
#
# Each column of a block is `steps` vectors, and columns lie `pitch` vectors apart. The lanes
# of a vector are either consecutive rows of one fit or the same position in several fits.

cdef struct Cursor:
    bits position               # of each lane within its fit, at the block's first step
    bits first                  # what Source.first is to one fit
    bits length                 # positions from here on are absent
    bits base[4]                # by Argument
    vec now                     # the clock at the last position
    Py_ssize_t step             # positions from one step to the next
    bint backward
    bint across                 # lanes are fits


cdef struct Span:
    const char* start
    Py_ssize_t size
    Py_ssize_t stride           # of its rows


cdef struct Ahead:
    # Memory to fetch while a block is worked on: the spans from `spans` to `last`.
    Span* spans
    Span* last
    Span* limit
    Py_ssize_t bursts           # in all of them
    Py_ssize_t row              # by which they have moved on
    Span* span                  # the next to open
    const char* at              # what is left of the open one
    const char* end
    Py_ssize_t effort           # spent on this block so far
    Py_ssize_t rate             # bursts for each unit of effort
    Py_ssize_t due


cdef struct Block:
    Cursor cursor
    Ahead ahead
    Py_ssize_t steps
    Py_ssize_t most_steps
    Py_ssize_t pitch
    Py_ssize_t regular          # leading steps that follow each other in memory, with no lane absent
    vec* panel                  # one more column than slots, for the constant's deviations
    vec* raw                    # unshifted and unweighted, for double-double work
    vec* spare
    vec* shift                  # by slot
    vec* zeros
    vec* weight                 # 0 in deleted rows
    vec* root
    vec* alive                  # 1 or 0
    vec* ones
    vec* high                   # two columns of scratch
    vec* low
    bits* place                 # position in the source, before its index
    bits* row
    bits* present
    bits* key
    bits* offset
    Py_ssize_t offset_stride    # what `offset` currently holds
    Py_ssize_t offset_from
    int offset_argument
    # Carried from block to block:
    bits* digest                # weights, y, then X's columns
    bint same_design            # X's digests stand, since it is the X of the last fits
    vec nobs
    vec mantissa                # with `exponent`, the product of the roots of the weights
    bits exponent
    bits varies
    bits negative
    bits faulty
    vec top_leverage
    vec pinned
    vec fade
    vec fade_squared


cdef struct Shape:
    Py_ssize_t steps
    Py_ssize_t columns          # of X and further responses
    Py_ssize_t raw              # columns of Block.raw
    Py_ssize_t spare


cdef struct Carver:
    # Hands out consecutive pieces of memory. From NULL, it only measures.
    char* start
    size_t used


cdef inline void* carve(Carver* carver, size_t size) noexcept nogil:
    cdef size_t at = <size_t>carver.start + carver.used
    carver.used += (size + 63) & ~<size_t>63
    return <void*>at


cdef inline vec* carve_vecs(Carver* carver, size_t count) noexcept nogil:
    return <vec*>carve(carver, count * sizeof(vec))


cdef inline double* carve_doubles(Carver* carver, size_t count) noexcept nogil:
    return <double*>carve(carver, count * sizeof(double))


cdef inline Py_ssize_t ceiling(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return (a + b - 1) // b


cdef inline void fill(vec* out, Py_ssize_t count, double value) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = splat(value)


cdef Py_ssize_t steps_for(Py_ssize_t width, bint cached) noexcept nogil:
    """Steps in a block of this many columns. Rows that come from memory arrive best in short blocks."""
    cdef Py_ssize_t panel_bytes = CACHED_PANEL_BYTES if cached else STREAMED_PANEL_BYTES
    cdef Py_ssize_t steps = max(<Py_ssize_t>FEWEST_STEPS, panel_bytes // (width * <Py_ssize_t>sizeof(vec)))
    if width >= BLAS_FROM:
        return BLAS_ROWS // LANES
    if width > WIDEST_NARROW:
        return WIDE_BLOCK_ROWS // LANES
    return min(steps, BLOCK_ROWS // LANES) // STRIP_STEPS * STRIP_STEPS


cdef void place_block(Block* b, Shape shape, Carver* carver) noexcept nogil:
    # An odd number of cache lines between columns spreads them over the cache's sets.
    cdef Py_ssize_t per_line = 8 // LANES, slots = shape.columns + 3
    cdef Py_ssize_t pitch = (ceiling(shape.steps, per_line) | 1) * per_line
    cdef vec* columns = carve_vecs(carver, 11 * pitch)
    b.most_steps, b.pitch = shape.steps, pitch
    b.panel = carve_vecs(carver, slots * pitch)
    b.shift = carve_vecs(carver, slots)
    b.zeros = carve_vecs(carver, slots)
    b.digest = <bits*>carve_vecs(carver, slots)
    b.ahead.spans = <Span*>carve(carver, (slots + 3 * LANES) * sizeof(Span))
    b.raw = carve_vecs(carver, shape.raw * pitch)
    b.spare = carve_vecs(carver, shape.spare * pitch)
    if carver.start == NULL:
        return
    b.weight, b.root, b.alive, b.ones = columns, columns + pitch, columns + 2 * pitch, columns + 3 * pitch
    b.high, b.low = columns + 4 * pitch, columns + 5 * pitch
    b.place, b.row = <bits*>(columns + 6 * pitch), <bits*>(columns + 7 * pitch)
    b.present, b.key = <bits*>(columns + 8 * pitch), <bits*>(columns + 9 * pitch)
    b.offset = <bits*>(columns + 10 * pitch)
    fill(b.ones, shape.steps, 1)
    fill(b.zeros, slots, 0)
    b.ahead.limit = b.ahead.spans + slots + 3 * LANES
    b.same_design = False
    b.ahead.effort = b.ahead.rate = b.ahead.due = 0


cdef inline void reset_tally(Block* b, Py_ssize_t columns) noexcept nogil:
    fill(<vec*>b.digest, 2 if b.same_design else columns + 2, 0)
    b.nobs = b.top_leverage = b.pinned = b.fade = b.fade_squared = splat(0)
    b.mantissa = splat(1)
    b.exponent = b.varies = b.negative = b.faulty = splat_bits(0)


cdef inline uint64_t column_multiplier(Py_ssize_t column) noexcept nogil:
    """An odd number that looks random, by position in Block.digest."""
    cdef uint64_t mixed = (<uint64_t>column + 1) * 0xD1342543DE82EF95ULL
    return ((mixed ^ (mixed >> 29)) * 0x9E3779B97F4A7C15ULL) | 1


cdef inline bits fingerprints(const Block* b, Py_ssize_t columns) noexcept nogil:
    cdef bits result = splat_bits(0)
    cdef Py_ssize_t j
    for j in range(columns + 2):
        result = result + b.digest[j] * splat_bits(column_multiplier(j))
    return result


cdef inline vec log_weights(const Block* b) noexcept nogil:
    return splat(2) * log_of_parts(b.mantissa, b.exponent)


cdef void aim(Cursor* cursor, const Source* source, Py_ssize_t gap) noexcept nogil:
    """Lanes run down one fit, taking every gap-th row."""
    cdef int argument
    cursor.position = lane_numbers() * splat_bits(gap)
    cursor.step = gap * LANES
    cursor.first = splat_bits(source.first)
    cursor.length = splat_bits(source.rows)
    for argument in range(3):
        cursor.base[argument] = splat_bits(source.base[argument])
    cursor.base[<int>OF_NONE] = splat_bits(0)
    cursor.backward = cursor.across = False
    if source.clock != NULL:
        cursor.now = splat(source.clock[source.first + source.rows - 1])


cdef inline int64_t* integers(bits* lanes) noexcept nogil:
    return <int64_t*>lanes


cdef void locate(Block* b, const Source* source, Py_ssize_t steps, bint keyed) noexcept nogil:
    """Find the rows of the next `steps` steps. An absent lane repeats its last row, to stay in bounds."""
    cdef Cursor* cursor = &b.cursor
    cdef bits position = cursor.position, length = cursor.length, first = cursor.first
    cdef bits step = splat_bits(cursor.step), flip = splat_bits(-<int64_t>cursor.backward), present, mixed
    cdef bits last = length + before(splat_bits(0), length)
    cdef bits* place = b.place
    cdef bits* presence = b.present
    cdef bits* key = b.key
    cdef int64_t room
    cdef Py_ssize_t s, which, listed
    b.steps, b.offset_argument, b.regular = steps, -1, 0
    if source.index == NULL and not cursor.backward and cursor.step == (1 if cursor.across else LANES):
        room = integers(&length)[0] - integers(&position)[0]
        if cursor.across:
            for which in range(LANES):
                room = min(room, integers(&length)[which] - integers(&position)[which])
        b.regular = max(0, min(steps, room if cursor.across else room // LANES))
    if keyed:
        # A row's key is not linear in its position, so no reordering of rows cancels out.
        mixed = (position + splat_bits(source.origin + 1)) * splat_bits(0x9E3779B97F4A7C15ULL)
        present = splat_bits(<uint64_t>cursor.step * 0x9E3779B97F4A7C15ULL)
        for s in range(steps):
            key[s] = mixed ^ low_product(mixed, mixed >> 32)
            mixed = mixed + present
    # Regular steps follow from the first place, unless the clock is read by place.
    listed = b.regular if source.clock == NULL else 0
    place[0] = first + position
    position = position + splat_bits(listed * cursor.step)
    for s in range(listed, steps):
        present = before(position, length)
        presence[s] = present
        place[s] = first + ((((position & present) | (last & ~present)) ^ flip) - flip)
        position = position + step
    cursor.position = position
    if source.index != NULL:
        for s in range(steps * LANES):
            integers(b.row)[s] = source.index[integers(place)[s]]


cdef inline const int64_t* row_numbers(const Block* b, const Source* source) noexcept nogil:
    return integers(b.place if source.index == NULL else b.row)


cdef inline Py_ssize_t item_size(Kind kind) noexcept nogil:
    if kind == FLOAT64 or kind == INT64 or kind == UINT64 or kind == BOX_COX:
        return 8
    if kind == FLOAT32 or kind == INT32 or kind == UINT32:
        return 4
    return 2 if kind == INT16 or kind == UINT16 else 1
