# What the Python-facing modules and the vector kernels pass to each other.
#
# A panel has `size` slots: slot 0 is the constant, the last is y, and the columns of X
# lie between. A constant column of X has no slot of its own: slot 0 stands for it.

from libc.stdint cimport int32_t, uint8_t, uint64_t


cdef enum:
    # LAPACK indexes a p x p matrix with 32-bit integers.
    MOST_COLUMNS = 32_768
    # Jacobi's method takes matrices up to this size: one for each lane then fits the first-level cache.
    WIDEST_JACOBI = 16


cdef enum Outcome:
    DONE
    NOT_FINITE      # a row with weight holds NaN or infinity, or a weight is not allowed
    NO_ROWS
    OUT_OF_RANGE    # squares overflow or underflow
    NO_MEMORY
    RAISED          # a Python exception is set, as after Ctrl-C
    UNSETTLED       # refinement did not converge


cdef enum Kind:
    CONSTANT        # `value` in every row
    FLOAT64
    FLOAT32
    INT64
    INT32
    INT16
    INT8
    UINT64
    UINT32
    UINT16
    UINT8
    BOOLEAN
    BOX_COX         # float64 logs, read as expm1(value * log) / value


cdef struct Column:
    const char* data
    Py_ssize_t stride
    const char* mask            # true reads as NaN; NULL for none
    Py_ssize_t mask_stride
    Py_ssize_t run              # columns from this one on that lie side by side in memory
    Kind kind
    double value


cdef enum Argument:
    OF_X
    OF_Y
    OF_WEIGHTS
    OF_NONE


cdef struct Source:
    const Column* x
    Column y
    Column weights
    Py_ssize_t columns
    Py_ssize_t rows
    Py_ssize_t first            # position i is row first + i, or index[first + i]
    const Py_ssize_t* index
    Py_ssize_t base[3]          # bytes from each Argument's data to this member of a batch
    Py_ssize_t origin           # added to positions in the fingerprint
    bint drop                   # rows with NaN have no weight
    bint cold                   # few rows, but not likely to be in the cache
    bint frequency
    bint sampling
    const double* clock         # by position; weights fade by exp(-decay * age)
    double decay


cdef struct Basis:
    # The upper triangular T = high + low, by columns. With z a shifted, weighted panel row,
    # z T holds the orthonormal coordinates q and, in the last slot, the residual u.
    Py_ssize_t size
    Py_ssize_t start            # first slot of the model: 0 with a constant, else 1
    Py_ssize_t constant         # column of X that slot 0 stands for, or -1
    double* shift               # by slot; shift[size] is the constant's value
    double* high
    double* low                 # if refined; a dropped column keeps its null vector here
    double* hard                # by slot: 1 if the column cancels and needs double-double
    bint refined


cdef enum Statistic:
    NOBS
    SSR
    EXPLAINED
    SCALE
    LOG_WEIGHT
    TOTAL_WEIGHT
    RANK
    CENTRED
    EXACT
    STATISTICS


cdef struct Estimates:
    # Indexed by slot. For fits across lanes each entry is `width` doubles.
    Py_ssize_t width
    double* transform           # T, rounded
    double* lead                # first row of T with the shift undone
    double* effects             # Q'y
    double* ones                # Q'1
    double* params
    double* errors
    double* statistics


cdef struct Fit:
    Basis basis
    Estimates estimates
    double* kept                # by slot: 1 or 0
    double* norms               # by slot: of the weighted, unshifted column
    uint64_t fingerprint
    int passes


cdef struct Buffer:
    char* memory
    size_t size
    bint growable


cdef struct Work:
    Buffer sweeps
    Buffer algebra
    int threads
    bint interruptible


cdef enum Rule:
    # The weight of a row in a meat.
    CLASSICAL
    HC0
    HC1
    HC2
    HC3
    HC4
    HC4M
    HC5
    KNOWN           # w times the multiplier, and no residual
    FADED           # the row's decay, and no residual
    PINNED          # 1 for rows of leverage 1
    TOP_LEVERAGE    # no meat: only Tally.top_leverage


cdef enum Task:
    GRAM            # Z'Z
    EXTENT          # per slot, 0 only if every shifted value is 0
    REFINE          # Q'Q, u'u, then X'We in double-double
    MEAT
    PER_ROW
    GROUP_SUMS      # per group the sum of u q, then its rows with weight
    GROUP_GRAMS     # the same with the products q_i q_j, i <= j, in the place of u q
    MOVING_SUMS     # Gram of moving sums of u q
    PRODUCTS        # Gram of all q_i q_j, and u
    TILTED          # Gram of the unweighted q, under the weights w exp(-q tilt)
    COPY            # X, y and w as float64 columns, `out_pitch` apart
    RESPONSES       # per response Q'y and y'y
    RESPONSE_ERRORS


cdef enum Output:
    FITTED
    RESIDUAL
    WEIGHTED_RESIDUAL
    LEVERAGE        # |q|^2
    SPREAD          # |q|^2 without the weight
    # The others write several columns:
    LIMITS          # of an Interval about the fitted value
    DELETION        # the leverage and u
    COORDINATES     # q times the multiplier, and u


cdef struct Interval:
    # Half its width is critical * sqrt(scale * |q|^2 + noise / multiplier).
    Column critical
    double scale
    double noise


cdef struct Sweep:
    Task task
    const Source* source
    const Basis* basis
    bint fingerprint
    bint response_only          # form u but no q
    bint unit                   # REFINE: 1 takes the place of y
    int sign                    # GRAM: +1 or -1 takes the weights of that sign alone
    const double* after         # q is multiplied by this matrix, given by columns
    Py_ssize_t after_columns
    Rule rule
    double rows_per_rank
    double top_leverage
    Column multiplier
    Output output
    const Interval* interval
    double* out
    Py_ssize_t out_pitch
    const double* tilt
    const int32_t* codes
    Py_ssize_t groups
    Py_ssize_t lags
    const Column* responses
    Py_ssize_t response_count
    const double* response_shift
    const double* response_effects


cdef struct Tally:
    double nobs
    double log_weight
    double top_leverage
    double pinned
    double fade                 # FADED: the sum of the decays, and of their squares
    double fade_squared
    uint64_t fingerprint
    bint varies                 # the column taken for constant is not
    bint negative
    bint faulty                 # a fitted value is not finite, or a copied one may not be fitted


cdef struct Robust:
    # Square in the model's slots.
    Rule rule
    bint fingerprint
    double* meat
    double* pinned              # sum of q q' over rows of leverage 1, if there are any
    double* direct              # the covariance itself, if the sandwich cancels
    double* errors              # by slot
    bint cancels
    Tally tally


# Adds up a REFINE sweep over all rows, wherever they are. `unit` puts 1 in the place of y.
ctypedef Outcome (*Measure)(void* context, const Basis* basis, bint response_only, bint unit,
                            double* sums) noexcept nogil


cdef struct Problem:
    bint intercept
    bint bare                   # coefficients only: skip the search for a constant
    bint responseless
    double noise                # error of the measured rows, relative to the shifted columns
    bint unshifted_rank         # judge rank against the unshifted columns
    Measure measure
    void* context


cdef enum Status:
    OK
    WARM_UP
    EXACT_FIT
    LEVERAGE_ONE
    RANK_DEFICIENT
    NO_DEGREES
    EMPTY
    INVALID
    PENDING         # a window that awaits a more accurate method


cdef enum Flag:
    IS_CENTRED = 1
    IS_EXACT = 2
    HAS_PINNED = 4              # a row of leverage 1


cdef struct Members:
    # Slices of a stack, or ranges of positions.
    int axes
    const Py_ssize_t* shape
    const Py_ssize_t* strides   # 3 by axes
    const Py_ssize_t* starts
    const Py_ssize_t* stops
    const Py_ssize_t* order     # NULL for 0, 1, 2, ...
    Py_ssize_t first            # fit `count` members from this place in the order
    Py_ssize_t count
    Py_ssize_t longest


cdef struct Table:
    # One row per member. The arrays from `fingerprints` on may be NULL.
    Py_ssize_t members
    double* params
    double* errors
    double* statistics          # TOTAL_WEIGHT by members
    int32_t* rank
    uint8_t* flags              # of Flag
    uint8_t* status
    uint64_t* fingerprints
    double* maps                # coefficients = map @ effects
    double* meats
    double* effects
    double* ones
    double* per_row
    Output output


cdef struct Many:
    const Source* source
    Members members
    Table table
    bint intercept
    Rule rule
    Py_ssize_t span             # rolling: a shorter window is warming up
    double min_obs
    bint ahead                  # rolling: per_row is of the row after the window


cdef struct Responses:
    Sweep sweep                 # the design, its basis and the rule
    Column first
    Py_ssize_t stride           # bytes between responses
    const double* powers        # for BOX_COX columns
    const double* shifts
    Py_ssize_t count
    double* effects             # count by (p + 1): Q'y, then y'y
    double* params              # count by p, or NULL: those of the shifted y
    double* variances           # count by p, for an HC rule
    uint64_t* fingerprints


cdef struct Kernels:
    int lanes
    Py_ssize_t blas_from
    Py_ssize_t (*sums_size)(const Sweep*) noexcept nogil
    size_t (*sweep_bytes)(Py_ssize_t columns) noexcept nogil
    size_t (*algebra_bytes)(Py_ssize_t columns) noexcept nogil
    Outcome (*sweep)(const Sweep*, Work*, double* sums, Tally*) noexcept nogil
    Outcome (*solve)(const Source*, const Problem*, Fit*, Work*) noexcept nogil
    Outcome (*solve_moments)(double* gram, const Problem*, const Source*, Fit*, Work*) noexcept nogil
    bint (*constant_is_dependent)(const Fit*) noexcept nogil
    Outcome (*triangle)(const Fit*, double* out, Work*) noexcept nogil
    Outcome (*robust)(const Source*, const Fit*, Robust*, Work*) noexcept nogil
    Outcome (*robust_errors)(const Fit*, Robust*, Work*) noexcept nogil
    Outcome (*fit_members)(const Many*, Work*) noexcept nogil
    Outcome (*fit_windows)(const Many*, Work*) noexcept nogil
    Outcome (*fit_responses)(const Responses*, Work*) noexcept nogil
    void (*diagonalise)(double* matrices, Py_ssize_t count, Py_ssize_t size, double* values, int threads) noexcept nogil
