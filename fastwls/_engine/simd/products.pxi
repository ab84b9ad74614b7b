# Register-tiled products of panels: A'B, summed down the steps, and A T, step by step.
#
# With lanes running down a column, neither needs a shuffle. Tile sizes are constants at
# every call of an inline function, so its loops unroll and its arrays become registers.
# That takes constant bounds: a triangle is a square with a condition.

cdef struct Sums:
    # A matrix by rows. For one fit it is summed in `folded`, tile after tile with no gaps, which leaves the cache
    # to the panel. A last walk over the tiles, `unfolding`, moves it to `plain`.
    vec* lanes                  # for a fit in each lane; else NULL
    Py_ssize_t pitch
    double* plain
    vec* folded
    vec* next                   # in `folded`
    bint unfolding


cdef inline Py_ssize_t folded_size(Py_ssize_t rows, Py_ssize_t columns, bint triangular) noexcept nogil:
    """Vectors that suffice for Sums.folded."""
    cdef Py_ssize_t down = ceiling(rows, TILE), across = ceiling(columns, TILE)
    if triangular and rows >= BLAS_FROM:
        return 0
    return (down * (down + 1) // 2 if triangular else down * across) * ceiling(TILE * TILE, LANES)


cdef void unfold_tile(Sums* sums, Py_ssize_t at, Py_ssize_t rows, Py_ssize_t columns, bint diagonal) noexcept nogil:
    cdef const double* folded = <const double*>sums.next
    cdef double* plain = sums.plain + at
    cdef Py_ssize_t count = 0, pitch = sums.pitch, i, j
    for j in range(columns):
        for i in range(j + 1 if diagonal else rows):
            plain[i * pitch + j] = folded[count]
            count += 1
    sums.next += ceiling(count, LANES)


cdef inline void tile(const vec* left, const vec* right, Py_ssize_t pitch, Py_ssize_t steps, Sums* sums,
                      Py_ssize_t at, int rows, int columns, Drip* drip) noexcept nogil:
    """Only a tile on the diagonal, which is all that a narrow panel has, takes a drip."""
    cdef bint diagonal = drip != NULL
    cdef vec partial[6][6]
    cdef vec listed[25]
    cdef vec a[6]
    cdef vec other
    cdef vec* lanes = sums.lanes
    cdef vec* folded
    cdef Py_ssize_t s, out_pitch = sums.pitch
    cdef int count = rows * (rows + 1) // 2 if diagonal else rows * columns, i, j
    for j in range(columns):
        for i in range(rows):
            partial[i][j] = splat(0)
    for s in range(steps):
        if diagonal:
            fetch_drop(drip)
        for i in range(rows):
            a[i] = held(left[i * pitch + s])
        for j in range(columns):
            other = a[j] if diagonal else held(right[j * pitch + s])
            for i in range(rows):
                if i <= j or not diagonal:
                    partial[i][j] = vec_mul_add(a[i], other, partial[i][j])
    if lanes != NULL:
        for j in range(columns):
            for i in range(rows):
                if i <= j or not diagonal:
                    lanes[at + i * out_pitch + j] = lanes[at + i * out_pitch + j] + partial[i][j]
        return
    for j in range(columns):
        for i in range(rows):
            if i <= j or not diagonal:
                listed[i + (j * (j + 1) // 2 if diagonal else j * rows)] = partial[i][j]
    folded = sums.next
    for i in range(ceiling(count, LANES)):
        folded[i] = folded[i] + totals(listed + i * LANES, count - i * LANES)
    sums.next = folded + ceiling(count, LANES)


cdef void diagonal_tile(Block* b, const vec* panel, Sums* sums, Py_ssize_t at, Py_ssize_t size) noexcept nogil:
    if sums.unfolding:
        unfold_tile(sums, at, size, size, True)
        return
    cdef Drip drip = drip_ahead(b, b.steps * max(4, size * (size + 1) // 4), b.steps)
    if size == 1:
        tile(panel, panel, b.pitch, b.steps, sums, at, 1, 1, &drip)
    elif size == 2:
        tile(panel, panel, b.pitch, b.steps, sums, at, 2, 2, &drip)
    elif size == 3:
        tile(panel, panel, b.pitch, b.steps, sums, at, 3, 3, &drip)
    elif size == 4 or TILE == 3:
        tile(panel, panel, b.pitch, b.steps, sums, at, 4, 4, &drip)
    elif size == 5:
        tile(panel, panel, b.pitch, b.steps, sums, at, 5, 5, &drip)
    else:
        tile(panel, panel, b.pitch, b.steps, sums, at, 6, 6, &drip)


cdef void tile_row(Block* b, const vec* left, Py_ssize_t rows, const vec* right, Py_ssize_t columns,
                   Sums* sums, Py_ssize_t at) noexcept nogil:
    """Up to TILE columns of `left` against a multiple of TILE columns of `right`."""
    cdef Py_ssize_t pitch = b.pitch, steps = b.steps, end = at + columns
    while at < end and sums.unfolding:
        unfold_tile(sums, at, rows, TILE, False)
        at += TILE
    while at < end:
        fetch_ahead(b, steps * rows * TILE // 2)
        if rows == TILE:
            tile(left, right, pitch, steps, sums, at, TILE, TILE, NULL)
        elif rows == 1:
            tile(left, right, pitch, steps, sums, at, 1, TILE, NULL)
        elif rows == 2 or TILE == 3:
            tile(left, right, pitch, steps, sums, at, 2, TILE, NULL)
        elif rows == 3:
            tile(left, right, pitch, steps, sums, at, 3, TILE, NULL)
        else:
            tile(left, right, pitch, steps, sums, at, 4, TILE, NULL)
        at += TILE
        right += TILE * pitch


cdef void add_gram(Block* b, const vec* panel, Py_ssize_t width, Sums* sums) noexcept nogil:
    """Add the upper triangle of panel' panel."""
    cdef Py_ssize_t pitch = b.pitch, chunk = width, stop, i, j
    # A single column left over would wait on its own sums: it joins the first tile.
    cdef Py_ssize_t odd = TILE + 1 if width % TILE == 1 else width % TILE, start = odd
    cdef Py_ssize_t half = odd // 2 if odd > TILE else 0
    if width >= BLAS_FROM:
        if not sums.unfolding:
            blas.add_gram(<const double*>panel, pitch * LANES, b.steps * LANES, width, sums.plain, sums.pitch)
        return
    sums.next = sums.folded
    if 0 < width <= TILE + 1:
        diagonal_tile(b, panel, sums, 0, width)
        return
    if width > WIDEST_NARROW:
        chunk = max(1, CHUNK_BYTES // (TILE * pitch * <Py_ssize_t>sizeof(vec))) * TILE
    if odd:
        diagonal_tile(b, panel, sums, 0, odd)
    while start < width:
        stop = min(start + chunk, width)
        if half:
            tile_row(b, panel, half, panel + start * pitch, stop - start, sums, start)
        if odd:
            tile_row(b, panel + half * pitch, odd - half, panel + start * pitch, stop - start, sums,
                     half * sums.pitch + start)
        i = odd
        while i < stop:
            if i >= start:
                diagonal_tile(b, panel + i * pitch, sums, i * sums.pitch + i, TILE)
            j = max(start, i + TILE)
            tile_row(b, panel + i * pitch, TILE, panel + j * pitch, stop - j, sums, i * sums.pitch + j)
            i += TILE
        start = stop


cdef void add_cross(Block* b, const vec* left, Py_ssize_t rows, const vec* right, Py_ssize_t columns,
                    Sums* sums) noexcept nogil:
    """Add left' right, for a multiple of TILE columns."""
    cdef Py_ssize_t i = 0
    sums.next = sums.folded
    while i < rows:
        tile_row(b, left + i * b.pitch, min(<Py_ssize_t>TILE, rows - i), right, columns, sums, i * sums.pitch)
        i += TILE


cdef inline void add_term(vec (*partial)[4], const vec* column, const real* row, Py_ssize_t matrix_pitch, int first,
                          int columns, int steps) noexcept nogil:
    """One column of the panel times one row of the matrix, from entry `first` on."""
    cdef vec z[4]
    cdef vec entry
    cdef int j, s
    for s in range(steps):
        z[s] = held(column[s])
    for j in range(columns):
        if j >= first:
            entry = held(as_lanes(row[j * matrix_pitch]))
            for s in range(steps):
                partial[j][s] = vec_mul_add(z[s], entry, partial[j][s])


cdef inline void strip(const vec* panel, vec* out, Py_ssize_t pitch, const real* matrix, Py_ssize_t matrix_pitch,
                       Py_ssize_t depth, bint triangular, int columns, int steps) noexcept nogil:
    """`columns` columns of the product from the matrix's `depth` full rows and the triangle below them, if any."""
    cdef vec partial[6][4]
    cdef Py_ssize_t k
    cdef int i, j, s
    for j in range(columns):
        for s in range(steps):
            partial[j][s] = splat(0)
    for k in range(depth):
        add_term(partial, panel, matrix, matrix_pitch, 0, columns, steps)
        panel += pitch
        matrix += 1
    for i in range(columns):
        if triangular:
            add_term(partial, panel + i * pitch, matrix + i, matrix_pitch, i, columns, steps)
        for s in range(steps):
            out[i * pitch + s] = partial[i][s]


cdef inline void strips(Block* b, const vec* panel, vec* out, Py_ssize_t steps, const real* matrix,
                        Py_ssize_t matrix_pitch, Py_ssize_t depth, bint triangular, int columns) noexcept nogil:
    cdef Py_ssize_t s = 0, pitch = b.pitch, effort = STRIP_STEPS * columns * (2 * depth + columns) // 4 + 1
    while s + STRIP_STEPS <= steps:
        fetch_ahead(b, effort)
        if triangular:
            strip(panel + s, out + s, pitch, matrix, matrix_pitch, depth, True, columns, STRIP_STEPS)
        else:
            strip(panel + s, out + s, pitch, matrix, matrix_pitch, depth, False, columns, STRIP_STEPS)
        s += STRIP_STEPS
    while s < steps:
        strip(panel + s, out + s, pitch, matrix, matrix_pitch, depth, triangular, columns, 1)
        s += 1


cdef void multiply(Block* b, const vec* panel, Py_ssize_t depth, const real* matrix, Py_ssize_t matrix_pitch,
                   Py_ssize_t columns, vec* out) noexcept nogil:
    """out = panel @ matrix, the matrix given by columns. With out = panel it is upper triangular."""
    cdef bint triangular = out == panel
    cdef Py_ssize_t pitch = b.pitch, s = 0, steps, j, width, rows
    cdef Py_ssize_t strip_bytes = max(depth, 1) * STRIP_STEPS * sizeof(vec)
    cdef Py_ssize_t slab = max(1, CACHED_PANEL_BYTES // strip_bytes) * STRIP_STEPS
    cdef const real* part
    cdef vec* target
    if real is double:
        if triangular and columns >= BLAS_FROM:
            blas.times_triangle(<double*>out, pitch * LANES, b.steps * LANES, columns, matrix, matrix_pitch)
            return
    while s < b.steps:
        steps, j = min(slab, b.steps - s), columns
        # From the right, so that a column is overwritten only after its last use.
        while j > 0:
            width = min(j, <Py_ssize_t>STRIP_COLUMNS)
            j -= width
            part, target, rows = matrix + j * matrix_pitch, out + j * pitch + s, (j if triangular else depth)
            if width == STRIP_COLUMNS:
                strips(b, panel + s, target, steps, part, matrix_pitch, rows, triangular, STRIP_COLUMNS)
            elif width == 1:
                strips(b, panel + s, target, steps, part, matrix_pitch, rows, triangular, 1)
            elif width == 2:
                strips(b, panel + s, target, steps, part, matrix_pitch, rows, triangular, 2)
            elif width == 3 or STRIP_COLUMNS == 4:
                strips(b, panel + s, target, steps, part, matrix_pitch, rows, triangular, 3)
            elif width == 4:
                strips(b, panel + s, target, steps, part, matrix_pitch, rows, triangular, 4)
            else:
                strips(b, panel + s, target, steps, part, matrix_pitch, rows, triangular, 5)
        s += steps


cdef void row_norms(const Block* b, const vec* panel, Py_ssize_t columns, vec* out) noexcept nogil:
    """The sum of squares of each row."""
    cdef Py_ssize_t pitch = b.pitch, s = 0, j
    cdef vec partial[4]
    cdef int i
    while s + 4 <= b.steps:
        for i in range(4):
            partial[i] = splat(0)
        for j in range(columns):
            for i in range(4):
                partial[i] = vec_mul_add(panel[j * pitch + s + i], panel[j * pitch + s + i], partial[i])
        for i in range(4):
            out[s + i] = partial[i]
        s += 4
    while s < b.steps:
        partial[0] = splat(0)
        for j in range(columns):
            partial[0] = vec_mul_add(panel[j * pitch + s], panel[j * pitch + s], partial[0])
        out[s] = partial[0]
        s += 1


cdef void scale_rows(Block* b, vec* panel, Py_ssize_t columns, const vec* scale) noexcept nogil:
    cdef Py_ssize_t pitch = b.pitch, s = 0, j
    cdef vec factor[4]
    cdef int i
    while s + 4 <= b.steps:
        fetch_ahead(b, 4 * columns)
        for i in range(4):
            factor[i] = scale[s + i]
        for j in range(columns):
            for i in range(4):
                panel[j * pitch + s + i] = panel[j * pitch + s + i] * factor[i]
        s += 4
    while s < b.steps:
        for j in range(columns):
            panel[j * pitch + s] = panel[j * pitch + s] * scale[s]
        s += 1


cdef inline vec dot(const vec* a, const vec* c, Py_ssize_t steps) noexcept nogil:
    cdef vec even = splat(0), odd = even
    cdef Py_ssize_t s
    for s in range(0, steps - 1, 2):
        even, odd = vec_mul_add(a[s], c[s], even), vec_mul_add(a[s + 1], c[s + 1], odd)
    return (vec_mul_add(a[steps - 1], c[steps - 1], even) if steps & 1 else even) + odd
