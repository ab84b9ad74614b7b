from fastwls._engine.rows cimport Rows
from fastwls._engine.structs cimport Fit, Output, Sweep, Tally


cdef class Solution:
    cdef Fit fit
    cdef double* memory
    cdef readonly Py_ssize_t columns

    cdef object by_parameter(self, const double* by_slot)
    cdef object view(self, double* data, Py_ssize_t size)
    cdef int sweep(self, Rows rows, Sweep* sweep, double* sums, Tally* tally) except -1
    cdef object run(self, Rows rows, Sweep* sweep, Tally* tally)
    cdef object write(self, Rows rows, Sweep* sweep, Output output, Tally* tally)
    cdef int admit(self, Rows rows) except -1


cdef Solution laid_out(Py_ssize_t columns, Py_ssize_t start, Py_ssize_t constant)
