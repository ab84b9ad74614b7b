# Columns of any layout and dtype become vectors of doubles, shifted, scaled and hashed on their way.
#
# Only this step knows about strides, dtypes and masks.
#
# The fingerprint is the sum over cells of low32(v) * high32(v), v being the cell's bits xor its
# row's key, times a multiplier for its column. Integer sums do not depend on lanes or threads.

cdef struct Packing:
    vec* panel
    const vec* shift            # by slot
    const vec* scale            # by step; 0 deletes the row
    bits* digest                # by column, or NULL
    Argument argument
    Py_ssize_t slot             # of the first column
    Py_ssize_t constant         # the column that goes to slot `aside`, or -1
    Py_ssize_t aside


cdef struct Stretch:
    # Steps [start, stop) of some columns.
    const int64_t* offsets      # bytes from `data` to each lane of the first step
    const char* data
    Py_ssize_t advance          # bytes to the next read
    Py_ssize_t column
    Py_ssize_t start
    Py_ssize_t stop
    Drip drip                   # for DRIPPING


cdef enum Access:
    # In a block's regular steps:
    CONSECUTIVE     # the lanes lie side by side, and `offsets` lead to each of `width` columns
    ACROSS          # `width` columns lie side by side
    DRIPPING        # as ACROSS, while it fetches the next block
    ALONG           # four steps lie side by side
    SHARED          # as ACROSS, and every lane reads the same row
    # In the others, whose lanes may be absent:
    LISTED          # as ACROSS, at the block's offsets
    CONVERTED       # as CONSECUTIVE


cdef inline Packing packing(vec* panel, const vec* shift, const vec* scale, bits* digest, bint hashed,
                            Argument argument, Py_ssize_t slot) noexcept nogil:
    if not hashed:
        digest = NULL
    return Packing(panel, shift, scale, digest, argument, slot, -1, 0)


cdef inline Py_ssize_t slot_of(const Packing* how, Py_ssize_t j) noexcept nogil:
    if j == how.constant:
        return how.aside
    return how.slot + j - (0 <= how.constant < j)


cdef inline bits mix(bits keyed) noexcept nogil:
    return low_product(keyed, keyed >> 32)


cdef inline bint is_dense(const Block* b, const Column* column) noexcept nogil:
    """Is the whole block one stretch of doubles in this column?"""
    return (column.kind == FLOAT64 and column.stride == 8 and column.mask == NULL
            and b.regular == b.steps and not b.cursor.across)


cdef inline const char* dense_data(Block* b, const Column* column, Argument argument) noexcept nogil:
    return column.data + integers(&b.cursor.base[<int>argument])[0] + integers(b.place)[0] * column.stride


cdef inline bits first_offsets(const Block* b, const Source* source, Py_ssize_t stride,
                               Argument argument) noexcept nogil:
    return (<const bits*>row_numbers(b, source))[0] * splat_bits(stride) + b.cursor.base[<int>argument]


cdef inline void read_step(const char* data, const int64_t* offset, Access access, int width, bint single,
                           vec* out) noexcept nogil:
    cdef int i
    if access == CONSECUTIVE or access == CONVERTED:
        for i in range(width):
            out[i] = load(data + (offset[i] if i else 0), single)
    elif access == SHARED:
        for i in range(width):
            out[i] = splat(number_at(data + offset[0] + i * (4 if single else 8), single))
    elif access == ALONG or width == 4:
        gather4(data, offset, single, out)
    elif width == 2:
        gather2(data, offset, single, out)
    else:
        out[0] = gather(data, offset, single)


cdef inline void move(const Block* b, const Packing* how, const Stretch* part, Access access, int width, bint single,
                      bint hashed) noexcept nogil:
    """Pack a stretch of `width` columns. The last four arguments are constants."""
    cdef vec value[4]
    cdef vec ahead[4]
    cdef vec shift[4]
    cdef vec* out[4]
    cdef bits digest[4]
    cdef Drip drip = part.drip
    cdef vec scale
    cdef bits key, present
    cdef const vec* scales = how.scale
    cdef const bits* keys = b.key
    cdef const bits* presence = b.present
    cdef const int64_t* offset = part.offsets
    cdef const char* data = part.data
    cdef Py_ssize_t j = part.column, s = part.start, stop = part.stop, advance = part.advance, at
    cdef int i, c
    if s >= stop:
        return
    for i in range(width):
        shift[i], out[i] = how.shift[slot_of(how, j + i)], how.panel + slot_of(how, j + i) * b.pitch
        digest[i] = splat_bits(0)
    if access == LISTED:
        offset = integers(b.offset + s)
    read_step(data, offset, access, width, single, ahead)
    while s < stop:
        if access == DRIPPING:
            fetch_drop(&drip)
        # Reading a step ahead halves the chain of dependent instructions.
        for i in range(4 if access == ALONG else width):
            value[i] = ahead[i]
        if s + (4 if access == ALONG else 1) < stop:
            if access == LISTED:
                offset += LANES
            else:
                data += advance
            read_step(data, offset, access, width, single, ahead)
        for i in range(4 if access == ALONG else width):
            c, at = (0 if access == ALONG else i), (s + i if access == ALONG else s)
            if c == 0:
                scale = scales[at]
                key = keys[at] if hashed else splat_bits(0)
                present = presence[at] if hashed and access >= LISTED else splat_bits(-1)
            if hashed:
                digest[c] = digest[c] + mix((as_bits(value[i]) ^ key) & present)
            out[c][at] = weigh(value[i] - shift[c], scale)
        s += 4 if access == ALONG else 1
    if hashed:
        for i in range(width):
            how.digest[j + i] = how.digest[j + i] + digest[i]


cdef inline void move_floats(const Block* b, const Packing* how, const Stretch* part, Access access, int width,
                             bint single) noexcept nogil:
    if how.digest != NULL:
        if single:
            move(b, how, part, access, width, True, True)
        else:
            move(b, how, part, access, width, False, True)
    elif single:
        move(b, how, part, access, width, True, False)
    else:
        move(b, how, part, access, width, False, False)


cdef inline void move_widest(const Block* b, const Packing* how, const Stretch* part, Access access, int width,
                             bint single) noexcept nogil:
    if width == 4:
        move_floats(b, how, part, access, 4, single)
    elif width == 2:
        move_floats(b, how, part, access, 2, single)
    else:
        move_floats(b, how, part, access, 1, single)


cdef inline void find_offsets(Block* b, const Source* source, Py_ssize_t stride, Argument argument,
                              Py_ssize_t start) noexcept nogil:
    cdef const bits* row = <const bits*>row_numbers(b, source)
    cdef bits* offset = b.offset
    cdef bits base = b.cursor.base[<int>argument], factor = splat_bits(stride), advance
    cdef Py_ssize_t s, regular = max(start, b.regular)
    if b.offset_argument == argument and b.offset_stride == stride and b.offset_from <= start:
        return
    b.offset_argument, b.offset_stride, b.offset_from = argument, stride, start
    for s in range(regular, b.steps):
        offset[s] = row[s] * factor + base
    base = first_offsets(b, source, stride, argument) + splat_bits(start * b.cursor.step * stride)
    advance = splat_bits(b.cursor.step * stride)
    for s in range(start, regular):
        offset[s] = base
        base = base + advance


ctypedef fused stored:
    double
    float
    int64_t
    int32_t
    int16_t
    int8_t
    uint64_t
    uint32_t
    uint16_t
    uint8_t


cdef void convert(const stored* data, const int64_t* offset, Py_ssize_t consecutive, Py_ssize_t count,
                  double* out) noexcept nogil:
    cdef stored value
    cdef const char* first = <const char*>data + offset[0]
    cdef Py_ssize_t i
    for i in range(consecutive):
        memcpy(&value, first + i * sizeof(stored), sizeof(stored))
        out[i] = <double>value
    for i in range(consecutive, count):
        memcpy(&value, <const char*>data + offset[i], sizeof(stored))
        out[i] = <double>value


cdef void read_column(Block* b, const Source* source, const Column* column, Argument argument, vec* out) noexcept nogil:
    """Any column as float64."""
    cdef const char* data = column.data
    cdef const int64_t* offset = integers(b.offset)
    cdef double* values = <double*>out
    cdef Kind kind = column.kind
    cdef Py_ssize_t count = b.steps * LANES, consecutive = 0, i
    if kind == CONSTANT:
        fill(out, b.steps, column.value)
        return
    find_offsets(b, source, column.stride, argument, 0)
    if column.stride == item_size(kind) and not b.cursor.across:
        consecutive = b.regular * LANES
    if kind == FLOAT64 or kind == BOX_COX:
        convert(<const double*>data, offset, consecutive, count, values)
    elif kind == FLOAT32:
        convert(<const float*>data, offset, consecutive, count, values)
    elif kind == INT64:
        convert(<const int64_t*>data, offset, consecutive, count, values)
    elif kind == INT32:
        convert(<const int32_t*>data, offset, consecutive, count, values)
    elif kind == INT16:
        convert(<const int16_t*>data, offset, consecutive, count, values)
    elif kind == INT8:
        convert(<const int8_t*>data, offset, consecutive, count, values)
    elif kind == UINT64:
        convert(<const uint64_t*>data, offset, consecutive, count, values)
    elif kind == UINT32:
        convert(<const uint32_t*>data, offset, consecutive, count, values)
    elif kind == UINT16:
        convert(<const uint16_t*>data, offset, consecutive, count, values)
    else:
        convert(<const uint8_t*>data, offset, consecutive, count, values)
    if kind == BOOLEAN:
        for i in range(b.steps):
            out[i] = smaller(out[i], splat(1))
    if kind == BOX_COX and column.value != 0:
        for i in range(b.steps):
            out[i] = exp_minus(out[i] * splat(column.value), 1) * splat(1 / column.value)
    if column.mask != NULL:
        find_offsets(b, source, column.mask_stride, OF_NONE, 0)
        for i in range(count):
            if column.mask[offset[i]]:
                values[i] = NAN


cdef void pack_converted(Block* b, const Source* source, const Column* column, Py_ssize_t j,
                         const Packing* how) noexcept nogil:
    cdef vec* out = how.panel + slot_of(how, j) * b.pitch
    cdef Stretch part = Stretch(NULL, <const char*>out, sizeof(vec), j, 0, b.regular, Drip(NULL, 0))
    read_column(b, source, column, how.argument, out)
    move_floats(b, how, &part, CONSECUTIVE, 1, False)
    part.data, part.start, part.stop = <const char*>(out + b.regular), b.regular, b.steps
    move_floats(b, how, &part, CONVERTED, 1, False)


cdef inline int pack_dense(Block* b, const Column* column, Py_ssize_t j, Py_ssize_t left,
                           const Packing* how) noexcept nogil:
    """Pack one, two or four dense columns, and say how many."""
    cdef int64_t offsets[4]
    cdef const char* data = dense_data(b, column, how.argument)
    cdef Stretch part = Stretch(&offsets[0], data, sizeof(vec), j, 0, b.steps, Drip(NULL, 0))
    cdef int width = 0
    while width < min(4, left) and is_dense(b, &column[width]):
        offsets[width] = column[width].data - column.data
        width += 1
    width -= width == 3
    fetch_ahead(b, (width - 1) * PACK_EFFORT * b.steps)
    move_widest(b, how, &part, CONSECUTIVE, width, False)
    return width


cdef void pack_fours(Block* b, const Packing* how, const Stretch* whole, Py_ssize_t count, bint single) noexcept nogil:
    """The regular steps of adjacent columns, in slabs whose half-read cache lines stay in the first level."""
    cdef Stretch part = whole[0]
    cdef Py_ssize_t j, steps
    while part.start < whole.stop:
        part.stop = min(part.start + BLOCK_ROWS // LANES, whole.stop)
        steps = part.stop - part.start
        for j in range(0, count, 4):
            part.column = whole.column + j
            part.data = whole.data + part.start * whole.advance + j * (4 if single else 8)
            if steps > FEWEST_STEPS:
                part.drip = drip_ahead(b, 4 * PACK_EFFORT * steps, steps)
                move_floats(b, how, &part, DRIPPING, 4, single)
            else:
                fetch_ahead(b, 4 * PACK_EFFORT * steps)
                move_floats(b, how, &part, ACROSS, 4, single)
        part.start = part.stop


cdef Py_ssize_t pack_floats(Block* b, const Source* source, const Column* column, Py_ssize_t j, Py_ssize_t run,
                            const Packing* how) noexcept nogil:
    """Pack some of a run of float columns, and say how many."""
    cdef bint single = column.kind == FLOAT32
    cdef bint dense = column.stride == (4 if single else 8) and b.regular
    cdef int width = 1 if dense or run == 1 else 4 if run >= 4 else 2
    cdef Py_ssize_t count = run & ~3 if width == 4 else width, k = 0
    cdef bits offsets = first_offsets(b, source, column.stride, how.argument)
    cdef Stretch part = Stretch(integers(&offsets), column.data, b.cursor.step * column.stride, j, 0, b.regular,
                                Drip(NULL, 0))
    if b.cursor.across and not any_lane(unequal(offsets, splat_bits(part.offsets[0]))):
        count = width
        move_widest(b, how, &part, SHARED, width, single)
        part.start = part.stop
    elif dense and b.cursor.across:
        part.advance, part.stop = 4 * part.advance, b.regular & ~3
        move_floats(b, how, &part, ALONG, 1, single)
        part.data += part.stop * column.stride
        part.advance, part.start, part.stop = column.stride, part.stop, b.regular
    if dense and not b.cursor.across:
        part.data += part.offsets[0]
        move_floats(b, how, &part, CONSECUTIVE, 1, single)
    elif width == 4:
        pack_fours(b, how, &part, count, single)
    else:
        part.drip = drip_ahead(b, width * PACK_EFFORT * (part.stop - part.start), part.stop - part.start)
        move_widest(b, how, &part, DRIPPING, width, single)
    while b.regular < b.steps and k < count:
        find_offsets(b, source, column.stride, how.argument, b.regular)
        part.data, part.column, part.start, part.stop = column[k].data, j + k, b.regular, b.steps
        move_widest(b, how, &part, LISTED, width, single)
        k += width
    return count


cdef void pack_columns(Block* b, const Source* source, const Column* columns, Py_ssize_t count,
                       const Packing* how) noexcept nogil:
    cdef const Column* column
    cdef Py_ssize_t j = 0
    while j < count:
        column = &columns[j]
        fetch_ahead(b, PACK_EFFORT * b.steps)
        if is_dense(b, column):
            j += pack_dense(b, column, j, count - j, how)
        elif column.mask == NULL and (column.kind == FLOAT64 or column.kind == FLOAT32):
            j += pack_floats(b, source, column, j, min(column.run, count - j), how)
        else:
            pack_converted(b, source, column, j, how)
            j += 1
