# Where things lie: slots against coefficients, a Fit in its memory, and scratch buffers.

from libc.stdlib cimport free, malloc
from libc.string cimport memset

from fastwls._engine.structs cimport (
    COORDINATES, GROUP_GRAMS, LIMITS, STATISTICS, Basis, Buffer, Fit, Source, Sweep, Task, Work,
)


cdef inline Py_ssize_t parameters(const Basis* basis) noexcept nogil:
    return basis.size - 1 - basis.start


cdef inline Py_ssize_t parameter_of(const Basis* basis, Py_ssize_t slot) noexcept nogil:
    if basis.constant < 0:
        return slot - basis.start
    if slot == 0:
        return basis.constant
    return slot - 1 if slot <= basis.constant else slot


cdef inline size_t fit_doubles(Py_ssize_t columns) noexcept nogil:
    cdef size_t m = columns + 2
    return 2 * m * m + 9 * (m + 1) + STATISTICS


cdef inline void place_fit(Fit* fit, double* memory, Py_ssize_t columns) noexcept nogil:
    cdef Py_ssize_t m = columns + 2, n = m + 1
    memset(memory, 0, (9 * n + STATISTICS) * sizeof(double))
    fit.basis.shift = memory
    fit.basis.hard = memory + n
    fit.kept = memory + 2 * n
    fit.norms = memory + 3 * n
    fit.estimates.width = 1
    fit.estimates.lead = memory + 4 * n
    fit.estimates.effects = memory + 5 * n
    fit.estimates.ones = memory + 6 * n
    fit.estimates.params = memory + 7 * n
    fit.estimates.errors = memory + 8 * n
    fit.estimates.statistics = memory + 9 * n
    fit.basis.high = fit.estimates.statistics + STATISTICS
    fit.basis.low = fit.basis.high + m * m
    fit.estimates.transform = fit.basis.high
    fit.basis.refined = False
    fit.passes = 0


cdef inline double map_entry(const Basis* basis, const double* transform, const double* lead, Py_ssize_t width,
                             Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """An entry of the coefficient map, by slots."""
    if column < row:
        return 0
    return lead[column * width] if row == 0 else transform[(column * basis.size + row) * width]


cdef inline void coefficient_map(const Basis* basis, const double* transform, const double* lead,
                                 Py_ssize_t width, double* out) noexcept nogil:
    """Write A, p by p, with b = A Q'y and bread A A'. Entries of the input lie `width` apart."""
    cdef Py_ssize_t m = basis.size, start = basis.start, p = parameters(basis), i, j
    cdef double* row
    for i in range(start, m - 1):
        row = out + parameter_of(basis, i) * p - start
        for j in range(start, m - 1):
            row[j] = map_entry(basis, transform, lead, width, i, j)


cdef inline Sweep new_sweep(Task task, const Source* source, const Basis* basis) noexcept nogil:
    cdef Sweep sweep
    memset(&sweep, 0, sizeof(Sweep))
    sweep.task, sweep.source, sweep.basis = task, source, basis
    return sweep


cdef inline Py_ssize_t score_columns(const Sweep* sweep) noexcept nogil:
    return sweep.after_columns if sweep.after != NULL else parameters(sweep.basis)


cdef inline Py_ssize_t grouped_columns(const Sweep* sweep) noexcept nogil:
    cdef Py_ssize_t width = score_columns(sweep)
    return width * (width + 1) // 2 if sweep.task == GROUP_GRAMS else width


cdef inline Py_ssize_t written_columns(const Sweep* sweep) noexcept nogil:
    return score_columns(sweep) + 1 if sweep.output == COORDINATES else 2 if sweep.output >= LIMITS else 1


cdef inline void open_work(Work* work, int threads, bint interruptible) noexcept nogil:
    memset(work, 0, sizeof(Work))
    work.sweeps.growable = work.algebra.growable = True
    work.threads = threads
    work.interruptible = interruptible


cdef inline void close_work(Work* work) noexcept nogil:
    free(work.sweeps.memory)
    free(work.algebra.memory)


cdef inline char* reserve(Buffer* buffer, size_t size) noexcept nogil:
    """At least `size` bytes on a cache line, or NULL. Growing loses the contents."""
    if buffer.size < size + 64:
        if not buffer.growable:
            return NULL
        free(buffer.memory)
        buffer.memory = <char*>malloc(size + 64)
        buffer.size = size + 64 if buffer.memory != NULL else 0
        if buffer.memory == NULL:
            return NULL
    return buffer.memory + (-<size_t>buffer.memory & 63)
