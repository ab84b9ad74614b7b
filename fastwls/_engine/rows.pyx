"""A description of the caller's arrays that the kernels can read in place."""

cimport numpy as cnp
from cpython.exc cimport PyErr_Occurred
from libc.stdlib cimport calloc, free

from fastwls._engine.structs cimport (
    BOOLEAN, CONSTANT, DONE, FLOAT32, FLOAT64, INT8, INT16, INT32, INT64, MOST_COLUMNS, NO_MEMORY, NO_ROWS,
    NOT_FINITE, OUT_OF_RANGE, RAISED, UINT8, UINT16, UINT32, UINT64, Column, Kind, Outcome,
)
from fastwls._engine.threads cimport thread_count

from fastwls._memory import check_room

cnp.import_array()

# Narrower designs need under 300 MB, and skip the look at the memory limit.
cdef enum:
    ROOM_CHECKED_FROM = 2048


class Refusal(Exception):
    """The engine cannot fit these rows. The Python layer finds out why, from this reason."""


cdef int check(Outcome outcome) except -1:
    if outcome == DONE:
        return 0
    if outcome == RAISED and PyErr_Occurred():
        return -1
    if outcome == NO_MEMORY:
        raise MemoryError("not enough memory for the work matrices, which grow with the square of the columns of X")
    reasons = {NOT_FINITE: "not finite", NO_ROWS: "no rows", OUT_OF_RANGE: "out of range"}
    raise Refusal(reasons.get(outcome, "unsettled"))


cdef Kind kind_of(cnp.ndarray array) noexcept:
    """CONSTANT if the kernels cannot read this dtype."""
    cdef int number = cnp.PyArray_TYPE(array)
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(array)
    if not cnp.PyArray_ISNOTSWAPPED(array):
        return CONSTANT
    if number == cnp.NPY_DOUBLE or number == cnp.NPY_FLOAT:
        return FLOAT64 if size == 8 else FLOAT32
    if cnp.PyTypeNum_ISSIGNED(number):
        return INT64 if size == 8 else INT32 if size == 4 else INT16 if size == 2 else INT8
    if cnp.PyTypeNum_ISUNSIGNED(number):
        return UINT64 if size == 8 else UINT32 if size == 4 else UINT16 if size == 2 else UINT8
    return BOOLEAN if number == cnp.NPY_BOOL else CONSTANT


def is_readable(cnp.ndarray array not None):
    return kind_of(array) != CONSTANT


cdef inline bint is_plain(object array, int axes):
    return cnp.PyArray_CheckExact(array) and cnp.PyArray_NDIM(array) == axes


cdef class Rows:
    """X, y and weights, with the options that decide which rows count and how.

    X is an array whose last two axes are rows and columns, or a tuple of columns. The last axis
    of y and weights is the rows; either may be None. Once `fingerprint` is set, every sweep checks it.
    """

    def __init__(self, X, y, weights, missing="raise", weight_type="precision", threads=None):
        if not self.point(X, y, weights):
            raise ValueError("X, y and weights must be numeric arrays with the same number of rows")
        self.configure(missing, weight_type, threads)

    def __dealloc__(self):
        free(self.columns)

    def __reduce__(self):
        raise TypeError("rows are stored as part of a result")

    cpdef configure(self, missing, weight_type, threads):
        self.source.drop = missing == "drop"
        if not self.source.drop and missing != "raise":
            raise ValueError(f"missing must be 'raise' or 'drop', not {missing!r}")
        if weight_type != "precision":
            self.source.frequency, self.source.sampling = weight_type == "frequency", weight_type == "sampling"
            if not (self.source.frequency or self.source.sampling):
                raise ValueError(f"weight_type must be 'precision', 'frequency' or 'sampling', not {weight_type!r}")
        self.missing, self.weight_type, self.threads = missing, weight_type, threads
        self.thread_limit = thread_count(threads)

    cdef bint describe(self, object array, int axis, Column* column) except -1:
        """Describe the column whose rows run along `axis`, counted from the end."""
        cdef cnp.ndarray values = <cnp.ndarray?>array, mask
        axis += cnp.PyArray_NDIM(values)
        if axis < 0 or cnp.PyArray_DIM(values, axis) != self.source.rows:
            return False
        column.data, column.stride = cnp.PyArray_BYTES(values), cnp.PyArray_STRIDE(values, axis)
        column.kind, column.run = kind_of(values), 1
        if not cnp.PyArray_CheckExact(array) and getattr(getattr(array, "mask", None), "ndim", 0):
            mask = array.mask
            self.hold(mask)
            column.mask, column.mask_stride = cnp.PyArray_BYTES(mask), cnp.PyArray_STRIDE(mask, axis)
        return column.kind != CONSTANT

    cpdef hold(self, array):
        """Keep an array alive as long as these rows point into it."""
        self.held = [array] if self.held is None else [*self.held, array]

    cdef bint point(self, object X, object y, object weights) except -1:
        cdef bint apart = isinstance(X, tuple)
        cdef cnp.ndarray first = <cnp.ndarray?>(X[0] if apart else X)
        cdef int last = cnp.PyArray_NDIM(first) - 1
        cdef Py_ssize_t count = len(X) if apart else cnp.PyArray_DIM(first, last), j
        cdef Column* columns
        if count > MOST_COLUMNS:
            raise ValueError(f"X has {count:,} columns, and the limit is {<int>MOST_COLUMNS:,}; is it transposed?")
        if count >= ROOM_CHECKED_FROM:
            check_room(count)
        self.X, self.y, self.weights = X, y, weights
        self.source.rows, self.source.columns = cnp.PyArray_DIM(first, last if apart else last - 1), count
        self.source.x = self.columns = columns = <Column*>calloc(count + 1, sizeof(Column))
        if columns == NULL:
            raise MemoryError
        if not apart and not self.describe(X, -2, columns):
            return False
        for j in range(count):
            if apart:
                if not self.describe(X[j], -1, &columns[j]):
                    return False
            elif j:
                columns[j] = columns[0]
                columns[j].data += j * cnp.PyArray_STRIDE(first, last)
                if columns[0].mask != NULL:
                    columns[j].mask += j * cnp.PyArray_STRIDE(self.held[0], last)
        for j in range(count - 2, -1, -1):
            if side_by_side(&columns[j], &columns[j + 1], cnp.PyArray_ITEMSIZE(X[j] if apart else first)):
                columns[j].run = columns[j + 1].run + 1
        self.source.weights.value = self.source.weights.run = self.source.y.run = 1
        return ((y is None or self.describe(y, -1, &self.source.y))
                and (weights is None or self.describe(weights, -1, &self.source.weights)))

    @property
    def count(self):
        return self.source.rows

    @property
    def width(self):
        return self.source.columns

    def take(self, const Py_ssize_t[::1] index):
        """These rows in the order of `index`, whose entries must be in range."""
        cdef Rows taken = Rows(self.X, self.y, self.weights, self.missing, self.weight_type, self.threads)
        taken.hold(index)
        taken.source.index, taken.source.rows = &index[0], index.shape[0]
        return taken

    def track(self, Py_ssize_t origin):
        """Have each sweep leave its fingerprint in `seen`, counting positions from `origin`."""
        self.source.origin, self.seen = origin, 0

    def fade(self, const double[::1] clock, double decay):
        """Weigh each position of a fit by exp(-decay * its age on the clock)."""
        self.hold(clock)
        self.source.clock, self.source.decay = &clock[0], decay


cdef inline bint side_by_side(const Column* a, const Column* b, Py_ssize_t size) noexcept:
    return b.data == a.data + size and a.stride == b.stride and a.kind == b.kind and a.mask == NULL and b.mask == NULL


cpdef Rows plain_rows(X, y, weights, missing, weight_type, threads):
    """Rows, if the arguments are plain arrays that need no conversion; else None."""
    cdef Rows rows
    if not (is_plain(X, 2) and (y is None or is_plain(y, 1)) and (weights is None or is_plain(weights, 1))):
        return None
    rows = Rows.__new__(Rows)
    if not rows.point(X, y, weights) or rows.source.rows == 0:
        return None
    rows.configure(missing, weight_type, threads)
    return rows
