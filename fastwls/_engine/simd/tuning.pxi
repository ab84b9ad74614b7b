# Block sizes, crossovers and tolerances.

cdef enum:
    # A Gram tile holds TILE^2 sums and TILE + 1 operands in registers.
    TILE = 3 + 2 * (REGISTERS // 32)
    # A product tile holds STRIP_COLUMNS * STRIP_STEPS sums.
    STRIP_COLUMNS = 4 + 2 * (REGISTERS // 32)
    STRIP_STEPS = 2 + 2 * (REGISTERS // 32)
    # A narrow panel stays in the first-level cache, beside its sums and the incoming rows.
    CACHED_PANEL_BYTES = 24 * 1024
    STREAMED_PANEL_BYTES = 14 * 1024
    # Fewer steps than this spend too long outside a tile's loop.
    FEWEST_STEPS = 16
    # The most rows in a narrow block. Longer blocks are packed in slabs.
    BLOCK_ROWS = 256
    # A wider panel outgrows the first-level cache however few its steps.
    WIDEST_NARROW = 44
    # Rows in such a block, which shares the second-level cache with the next.
    WIDE_BLOCK_ROWS = 128
    # Columns that stay in the second-level cache while the other operand passes over them.
    CHUNK_BYTES = 384 * 1024
    # Panel width from which dsyrk and dtrmm beat the tiles (128, 512 or 1,280), and their rows per call.
    BLAS_FROM = 192 * LANES - 256
    BLAS_ROWS = 1024
    # Factors below this size are too quick for a LAPACK call; from the next, LAPACK uses its threads.
    LAPACK_FROM = 32
    BLOCKED_LAPACK_FROM = BLAS_FROM

    # Fewer numbers than this are likely to be in the cache already.
    PREFETCH_FROM = 1 << 15
    # Rows by which a group's sums are fetched ahead: they seldom fit the first-level cache.
    GROUPS_AHEAD = 32
    # Cycles to pack one vector, by which prefetches are paced.
    PACK_EFFORT = 2
    # Cache lines fetched at a time, which share the cost of the pacing.
    BURST_LINES = 2

    # A segment is one thread's item. Work is counted in multiply-adds, with ROW_WORK per slot for packing.
    ROW_WORK = 8
    LEAST_SEGMENT_WORK = 1 << 19        # about 15 microseconds, several times the cost of handing it over
    LEAST_SHARED_WORK = 1 << 18         # a worker that is awake gains from half of this
    BRIEF_WORK = LANES << 18            # about the time that a worker takes to wake
    WANTED_SEGMENTS = 64
    MOST_SEGMENT_ROWS = 1 << 15         # bounds the length of any running sum
    ROWS_PER_GROUP = 16                 # at least, to outweigh clearing and adding a table of groups
    SUMS_BYTES = 4 << 20                # for the sums of segments that await their turn
    WORK_BETWEEN_SIGNALS = 1 << 30      # about 30 milliseconds

    # Rows that estimate the weighted means.
    FEW_SAMPLES = 8
    MANY_SAMPLES = 64
    LANE_SAMPLES = 4
    # The lengths from which a fit takes the first two. Sampling then costs a few percent of a sweep.
    FEW_SAMPLES_FROM = 64
    MANY_SAMPLES_FROM = 2048

    # Rows of the factor that stay in the second-level cache while all later rows are freed of them.
    PIVOTS_AT_ONCE = 32
    # Refinement gives up after this many passes, and one more for each column, which may need its own to be judged.
    SPARE_PASSES = 8

    # Beyond these, a fit is better off with all the lanes to itself.
    WIDEST_ACROSS_LANES = 34
    LONGEST_ACROSS_LANES = 512
    # A member this short stays packed from the first sweep to the second.
    LONGEST_LANE_BLOCK = 128
    RESPONSES_AT_ONCE = 12 * TILE

    # Jacobi's sweeps converge quadratically, in under a dozen.
    MOST_JACOBI_SWEEPS = 30
    JACOBI_WORK = 32                    # for one matrix, times the cube of its size

    # Rolling sums restart from a checkpoint after a stretch of rows whose table fits this, or after MOST_STEPS.
    STRETCH_BYTES = 128 * 1024
    MOST_STEPS = 64
    FEWEST_WINDOWS = 8192               # per item: each item rebuilds one window's sums
    WANTED_ITEMS = 16                   # a few windows, or wide ones, still give every thread some
    WAVE = 1024                         # windows fitted alone between two looks for Ctrl-C, at most
    REFINED_PASSES = 8                  # what such a window costs, in plain passes over its rows


# A column t of T has the amplification sum (|z_k| t_k)^2, and a Gram gives it a relative error
# of about that many roundings. Up to ONE_PASS, 13 digits are left.
cdef double ONE_PASS = 1024
# After a pass in the new basis the amplification is near 1; this much ends refinement.
cdef double SETTLED = 16
# A Gram's rounding error, with a margin: pivots below 16 times this are not resolved.
cdef double GRAM_NOISE = 2.0 ** -44
# Evaluating z t loses the root of the amplification: beyond 3 digits, use double-double.
cdef double HARD = 2.0 ** 20
# Double-double moments leave 13 digits up to this amplification.
cdef double TWOFOLD_LIMIT = 2.0 ** 64
# What is left of a dependent column, relative to the unshifted columns that explain it.
cdef double RANK_TOLERANCE = 2e-15
# A dependence involves the constant if that is a larger share of it than this, well above rounding.
cdef double LEANING = 16 * RANK_TOLERANCE
# Dummies add up to the constant if each of its coefficients on them is 0 or 1 to 11 digits. This is the square.
cdef double DUMMY_TOLERANCE = 1e-22
# Squared offset over spread below which that tolerance cannot bite on a trusted factor.
cdef double SAFE_OFFSET = 1e20
# Squared norms within these leave room for the low parts of double-double products.
cdef double SMALLEST_SQUARE = 1e-250
cdef double LARGEST_SQUARE = 1e250
# A variance below this has lost digits to underflow.
cdef double SMALLEST_VARIANCE = 1e-300
# 1 - h below this is leverage 1: h itself is good to about 1e-13.
cdef double PINNED_GAP = 1e-11
# Share of a coefficient's bread that such rows must hold to make its error undefined.
cdef double PINNED_SHARE = 1e-12
# A sandwich whose terms are this much larger than their sum is formed from the rows instead.
cdef double CANCELLATION = 1e4
# A constant that leaves less than this share of itself may lie in the span of X.
cdef double NEAR_CONSTANT = 1e-9
# With decay, the shift is renewed after this many e-foldings, lest a trend outrun it.
cdef double EPOCH_DECAY = 6
# Frequency weights are counted in doubles, which hold every whole number up to this.
cdef double MOST_OBSERVATIONS = 2.0 ** 53
# An entry off the diagonal of a matrix of trace 1 moves no eigenvalue by a rounding, if it is below this.
cdef double NEGLIGIBLE_ENTRY = 2.0 ** -56
# Values and weights below this cannot overflow, so a copy of them is sure to be fitted.
cdef double LARGEST_COPIED = 1e50

# Those that Python's drivers apply too.
LIMITS_BY_NAME = {
    "LARGEST_SQUARE": LARGEST_SQUARE, "MOST_COLUMNS": <int>MOST_COLUMNS, "MOST_OBSERVATIONS": MOST_OBSERVATIONS,
    "ONE_PASS": ONE_PASS, "PINNED_GAP": PINNED_GAP, "PINNED_SHARE": PINNED_SHARE, "SAFE_OFFSET": SAFE_OFFSET,
    "WIDEST_JACOBI": <int>WIDEST_JACOBI, "ROW_WORK": <int>ROW_WORK, "PIECE_WORK": <int>WORK_BETWEEN_SIGNALS,
    "STATISTICS": (<int>NOBS, <int>SSR, <int>EXPLAINED, <int>SCALE, <int>LOG_WEIGHT),
    "FLAGS": (<int>IS_CENTRED, <int>IS_EXACT, <int>HAS_PINNED),
}
