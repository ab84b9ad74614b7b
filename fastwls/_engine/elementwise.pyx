"""One pass over an array, where NumPy would take several calls or an `errstate`. Those outlast a small fit."""

cimport numpy as cnp
from libc.math cimport INFINITY

from fastwls._engine.arrays cimport contiguous, data_of

cnp.import_array()


def are_positive(array):
    """Are all the numbers positive and finite?"""
    cdef cnp.ndarray held = contiguous(array, 0)
    cdef const double* values = data_of(held)
    cdef Py_ssize_t faults = 0, i
    for i in range(cnp.PyArray_SIZE(held)):
        faults += not (values[i] > 0) & (values[i] < INFINITY)
    return faults == 0


def quotients(numerators, denominators):
    """Of two arrays of one shape, with no warning for a zero."""
    cdef cnp.ndarray above = contiguous(numerators, 0), below = contiguous(denominators, 0)
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(cnp.PyArray_NDIM(above), cnp.PyArray_DIMS(above), cnp.NPY_DOUBLE, 0)
    cdef Py_ssize_t i
    if not cnp.PyArray_SAMESHAPE(above, below):
        raise ValueError("the arrays must have one shape")
    for i in range(cnp.PyArray_SIZE(above)):
        data_of(result)[i] = data_of(above)[i] / data_of(below)[i]
    return result
