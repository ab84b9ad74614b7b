# A block of rows becomes the float64 panel sqrt(w) * ([1, X, y] - shift).
#
# Only this step knows about the constant and deleted rows. A value or weight that is not
# allowed becomes NaN, so that it shows in whatever is summed from the panel.

cdef void pack_values(Block* b, const Source* source, const Basis* basis, vec* panel, const vec* shift,
                      const vec* scale, bint hashed) noexcept nogil:
    """Fill every slot of `panel` with (value - shift) * scale."""
    cdef Packing how = packing(panel, shift, scale, b.digest + 2, hashed and not b.same_design, OF_X, 1)
    cdef Py_ssize_t s
    how.constant, how.aside = basis.constant, basis.size
    pack_columns(b, source, source.x, source.columns, &how)
    how = packing(panel, shift, scale, b.digest + 1, hashed, OF_Y, basis.size - 1)
    pack_columns(b, source, &source.y, 1, &how)
    for s in range(b.steps):
        panel[s] = scale[s]


cdef void rescale(Block* b, const Basis* basis, const vec* shift, const vec* scale) noexcept nogil:
    """Shift and scale a panel of plain values, in place."""
    cdef Py_ssize_t j, s, steps = b.steps
    cdef vec* column
    for j in range(basis.size + (basis.constant >= 0)):
        column = b.panel + j * b.pitch
        for s in range(steps):
            column[s] = weigh(column[s] - shift[j], scale[s])


cdef inline vec fading(const Block* b, const Source* source, Py_ssize_t s) noexcept nogil:
    cdef bits offset = b.place[s] << 3
    cdef vec age = b.cursor.now - gather(<const char*>source.clock, integers(&offset), False)
    return exp_minus(age * splat(-source.decay), 0)


cdef inline void take_roots(Block* b, const Source* source, const char* given, bint hashed) noexcept nogil:
    """Set weight, root and alive, and add to the block's tally: all hidden behind the square roots."""
    cdef vec* weight = b.weight
    cdef const bits* key = b.key
    cdef vec* root = b.root
    cdef vec* alive = b.alive
    cdef vec nobs = b.nobs, mantissa = b.mantissa, one = splat(1), w, r, counts
    cdef bits exponent = b.exponent, digest = b.digest[0], live
    cdef bint plain = source.weights.kind == CONSTANT and source.clock == NULL, frequency = source.frequency
    cdef Py_ssize_t s
    cdef Drip drip = drip_ahead(b, 2 * PACK_EFFORT * b.steps, b.steps)
    for s in range(b.steps):
        fetch_drop(&drip)
        weight[s] = w = load(given + s * sizeof(vec), False)
        if hashed:
            digest = digest + mix(as_bits(w) ^ key[s])
        live = differs(w, splat(0))
        alive[s] = counts = keep(live, one)
        nobs = nobs + (w if frequency else counts)
        if plain:
            root[s] = counts
            continue
        root[s] = r = vec_sqrt(w)
        r = r + (one - counts)
        mantissa = mantissa * mantissa_of(r)
        exponent = exponent + exponent_of(r)
    b.digest[0] = digest
    b.nobs, b.mantissa, b.exponent = nobs, mantissa_of(mantissa), exponent + exponent_of(mantissa)


cdef void pack_weights(Block* b, const Source* source, const Basis* basis, int sign, bint hashed) noexcept nogil:
    """Set weight, root and alive. To drop missing rows, the panel must hold the plain values."""
    cdef Packing how = packing(b.weight, b.zeros, b.ones, b.digest, hashed, OF_WEIGHTS, 0)
    cdef vec* weight = b.weight
    cdef const vec* column
    cdef vec w, zero = splat(0), large = splat(4503599627370496.0)
    cdef Py_ssize_t s, j, steps = b.steps
    if not (sign or source.frequency or source.drop or source.clock != NULL):
        if is_dense(b, &source.weights):
            take_roots(b, source, dense_data(b, &source.weights, OF_WEIGHTS), hashed)
            return
        if source.weights.kind == CONSTANT and b.regular == steps:
            take_roots(b, source, <const char*>b.ones, hashed)
            return
    pack_columns(b, source, &source.weights, 1, &how)
    if sign:
        for s in range(steps):
            b.negative = b.negative | less(weight[s], zero)
            w = weight[s] * splat(sign)
            weight[s] = keep(~less(w, zero), w)
    if source.frequency:
        for s in range(steps):
            w = weight[s]
            weight[s] = choose(less(w, large) & differs((w + large) - large, w), splat(-1), w)
    if source.drop:
        for j in range(1, basis.size + (basis.constant >= 0) + 1):
            column = weight if j == basis.size + (basis.constant >= 0) else b.panel + j * b.pitch
            for s in range(steps):
                w = weight[s]
                # A negative or infinite weight stays, to be refused.
                weight[s] = keep(~differs(column[s], column[s]) | less(w, zero) | at_most(splat(INFINITY), w), w)
    if source.clock != NULL:
        for s in range(steps):
            weight[s] = weight[s] * fading(b, source, s)
    for s in range(b.regular, steps):
        weight[s] = keep(b.present[s], weight[s])
    take_roots(b, source, <const char*>weight, False)


cdef void pack(Block* b, const Source* source, const Basis* basis, Py_ssize_t steps, const vec* shift,
               const vec* scale, int sign, bint hashed) noexcept nogil:
    """Pack the next block. `scale` is the block's root, alive or ones."""
    locate(b, source, steps, hashed)
    if source.drop:
        pack_values(b, source, basis, b.panel, b.zeros, b.ones, hashed)
        pack_weights(b, source, basis, sign, hashed)
        rescale(b, basis, shift, scale)
    else:
        pack_weights(b, source, basis, sign, hashed)
        pack_values(b, source, basis, b.panel, shift, scale, hashed)


cdef inline bits deviates(const Block* b, const Basis* basis) noexcept nogil:
    """Lanes in which the constant column has another value."""
    cdef const vec* column = b.panel + basis.size * b.pitch
    cdef bits seen = splat_bits(0)
    cdef Py_ssize_t s
    if basis.constant >= 0:
        for s in range(b.steps):
            seen = seen | as_bits(column[s])
    return differs(as_vec(seen), splat(0))


cdef void check_constant(Block* b, const Basis* basis) noexcept nogil:
    b.varies = b.varies | deviates(b, basis)


cdef bint sample_means(Block* b, const Source* source, const Basis* basis, Py_ssize_t steps,
                       double* spread) noexcept nogil:
    """Set the shift to the weighted means of the next block, exactly so for a constant column.

    `spread`, if given, gets 0 for such slots. False if no row has weight.
    """
    cdef const vec* column
    cdef bits* heavier = <bits*>b.high
    cdef vec weights = splat(0), most = weights, reference, difference, mean
    cdef bits seen
    cdef Py_ssize_t j, s, chosen = 0
    cdef bint across = b.cursor.across
    pack(b, source, basis, steps, b.zeros, b.alive, 0, False)
    for s in range(steps):
        # Differences are taken from the heaviest row, so that light ones move the mean by no more than their share.
        heavier[s], most, weights = less(most, b.weight[s]), larger(most, b.weight[s]), weights + b.weight[s]
    if not across:
        for j in range(1, LANES):
            chosen = j if lane(most, j) > lane(most, chosen) else chosen
        weights = splat(total(weights))
    for s in range(steps):
        # The reciprocal of a subnormal sum would overflow.
        b.weight[s] = keep(differs(weights, splat(0)), b.weight[s] / weights)
    b.shift[0] = splat(0)
    for j in range(1, basis.size + (basis.constant >= 0)):
        column = b.panel + j * b.pitch
        reference = mean = splat(0)
        seen = splat_bits(0)
        for s in range(steps):
            reference = choose(heavier[s], column[s], reference)
        if not across:
            reference = splat(lane(reference, chosen))
        for s in range(steps):
            difference = (column[s] - reference) * b.alive[s]
            mean = vec_mul_add(difference, b.weight[s], mean)
            seen = seen | as_bits(difference)
        b.shift[j] = reference + (mean if across else splat(total(mean)))
        if spread != NULL:
            spread[j] = any_lane(differs(as_vec(seen), splat(0)))
    return any_lane(differs(weights, splat(0)))
