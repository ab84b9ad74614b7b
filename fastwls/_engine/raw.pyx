"""Sweeps over rows that have no fit: their fingerprint, and a copy of them."""

cimport numpy as cnp

from fastwls._errors import DataChangedError

from fastwls._engine cimport structs
from fastwls._engine.arrays cimport data_of
from fastwls._engine.layout cimport new_sweep
from fastwls._engine.rows cimport Rows
from fastwls._engine.solution cimport Solution, laid_out
from fastwls._engine.structs cimport Sweep, Tally

cnp.import_array()


def fingerprint(Rows rows not None, Py_ssize_t start=0, stop=None, Py_ssize_t origin=0):
    """The hash of a range of positions, the first of which counts as number `origin`."""
    cdef Solution blank = laid_out(rows.source.columns, 1, -1)
    cdef Rows part = Rows.__new__(Rows)
    cdef Sweep sweep = new_sweep(structs.EXTENT, NULL, NULL)
    cdef Tally tally
    part.source, part.thread_limit = rows.source, rows.thread_limit
    part.source.first, part.source.origin, part.source.clock = start, origin, NULL
    part.source.rows = (rows.source.rows if stop is None else min(stop, rows.source.rows)) - start
    sweep.fingerprint = True
    blank.run(part, &sweep, &tally)
    return tally.fingerprint


def check_unchanged(Rows rows not None):
    """For rows that are about to be read outside a sweep."""
    if rows.fingerprint is not None and rows.fingerprint != fingerprint(rows):
        raise DataChangedError


def copy_rows(Rows rows not None, cnp.ndarray buffer not None, Py_ssize_t at, Py_ssize_t origin):
    """Write X, y and the weights as rows of the buffer, from place `at` on, and return their fingerprint.

    None if a value is missing, huge or no weight, for then only a fit can tell whether the rows are sound.
    """
    cdef Solution blank = laid_out(rows.source.columns, 1, -1)
    cdef Rows part = Rows.__new__(Rows)
    cdef Sweep sweep = new_sweep(structs.COPY, NULL, &blank.fit.basis)
    cdef Tally tally
    cdef double no_sums
    if not (cnp.PyArray_ISCARRAY(buffer) and cnp.PyArray_TYPE(buffer) == cnp.NPY_DOUBLE and buffer.ndim == 2
            and buffer.shape[0] == rows.source.columns + 2 and 0 <= at <= buffer.shape[1] - rows.source.rows):
        raise ValueError("the buffer does not hold these rows")
    part.source, part.thread_limit = rows.source, 1
    part.source.origin = origin
    sweep.out, sweep.out_pitch, sweep.fingerprint = data_of(buffer) + at, buffer.shape[1], True
    blank.sweep(part, &sweep, &no_sums, &tally)
    return None if tally.faulty else tally.fingerprint
