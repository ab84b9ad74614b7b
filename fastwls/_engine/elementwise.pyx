"""One pass over an array, where NumPy would take several calls or an `errstate`. Those outlast a small fit."""

cimport numpy as cnp
from libc.math cimport fabs
from libc.stdint cimport uint64_t

from fastwls._engine.arrays cimport contiguous, data_of

cnp.import_array()


def are_positive(array):
    """Are all the numbers positive and finite?"""
    cdef cnp.ndarray held = contiguous(array, 0)
    cdef const uint64_t* bits = <const uint64_t*>data_of(held)
    cdef uint64_t signs = 0
    cdef Py_ssize_t i
    # One less than 0 has the sign bit, as has the exponent after that of infinity. Any compiler vectorises this.
    for i in range(cnp.PyArray_SIZE(held)):
        signs |= (bits[i] - 1) | (bits[i] + 0x0010000000000000ULL)
    return signs >> 63 == 0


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


def both_tails(cdf, df, statistics):
    """2 cdf(df, -|statistics|), for a ufunc and degrees of freedom that broadcast to the statistics."""
    cdef cnp.ndarray given = contiguous(statistics, 0)
    cdef cnp.ndarray tails = cnp.PyArray_EMPTY(cnp.PyArray_NDIM(given), cnp.PyArray_DIMS(given), cnp.NPY_DOUBLE, 0)
    cdef Py_ssize_t i
    for i in range(cnp.PyArray_SIZE(given)):
        data_of(tails)[i] = -fabs(data_of(given)[i])
    cdf(df, tails, tails)
    for i in range(cnp.PyArray_SIZE(given)):
        data_of(tails)[i] *= 2
    return tails
