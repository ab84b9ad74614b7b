from fastwls._engine.structs cimport Column, Outcome, Source


cdef class Rows:
    cdef Source source
    cdef Column* columns
    cdef list held
    cdef readonly object X, y, weights, missing, weight_type
    cdef public object names, labels, fingerprint, seen
    cdef readonly object threads
    cdef int thread_limit

    cpdef configure(self, missing, weight_type, threads)
    cpdef hold(self, array)
    cdef bint describe(self, object array, int axis, Column* column) except -1
    cdef bint point(self, object X, object y, object weights) except -1


cdef int check(Outcome outcome) except -1
cpdef Rows plain_rows(X, y, weights, missing, weight_type, threads)
