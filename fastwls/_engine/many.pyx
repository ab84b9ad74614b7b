"""Entry points for many fits at once. Callers allocate the table and keep every index in range."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

import numpy as np

from fastwls._engine cimport structs
from fastwls._engine.dispatch cimport kernels
from fastwls._engine.layout cimport close_work, new_sweep, open_work
from fastwls._engine.rows cimport Rows, check
from fastwls._engine.solution cimport Solution
from fastwls._engine.structs cimport Many, Outcome, Output, Responses, Rule, Table, Work

cnp.import_array()


cdef void* address(array) except? NULL:
    if array is None:
        return NULL
    if not cnp.PyArray_IS_C_CONTIGUOUS(<cnp.ndarray?>array):
        raise ValueError("the array must be contiguous")
    return cnp.PyArray_DATA(array)


cdef Table table_of(dict arrays, Output output) except *:
    return Table(
        members=len(arrays["status"]),
        params=<double*>address(arrays["params"]),
        errors=<double*>address(arrays["bse"]),
        statistics=<double*>address(arrays["statistics"]),
        rank=<cnp.int32_t*>address(arrays["rank"]),
        flags=<cnp.uint8_t*>address(arrays["flags"]),
        status=<cnp.uint8_t*>address(arrays["status"]),
        fingerprints=<cnp.uint64_t*>address(arrays.get("fingerprints")),
        maps=<double*>address(arrays.get("maps")),
        meats=<double*>address(arrays.get("meats")),
        effects=<double*>address(arrays.get("effects")),
        ones=<double*>address(arrays.get("ones")),
        per_row=<double*>address(arrays.get("per_row")),
        output=output,
    )


def fit_many(Rows rows not None, dict table, *, bint intercept, Rule rule, Output output, Py_ssize_t first,
             Py_ssize_t count, Py_ssize_t longest, shape=None, strides=None, starts=None, stops=None, order=None,
             Py_ssize_t span=0, double min_obs=0, bint ahead=False):
    """Fit slices of a stack (shape, strides), ranges (starts, stops), or sliding windows (starts alone)."""
    cdef bint sliding = starts is not None and stops is None
    cdef Many many
    cdef Work work
    cdef Outcome outcome
    many.source, many.table, many.intercept, many.rule = &rows.source, table_of(table, output), intercept, rule
    many.span, many.min_obs, many.ahead = span, min_obs, ahead
    many.members = structs.Members(
        axes=0 if shape is None else len(shape),
        shape=<Py_ssize_t*>address(shape), strides=<Py_ssize_t*>address(strides),
        starts=<Py_ssize_t*>address(starts), stops=<Py_ssize_t*>address(stops), order=<Py_ssize_t*>address(order),
        first=first, count=count, longest=longest,
    )
    with nogil:
        open_work(&work, rows.thread_limit, True)
        outcome = kernels().fit_windows(&many, &work) if sliding else kernels().fit_members(&many, &work)
        close_work(&work)
    check(outcome)


def fit_responses(Solution design not None, Rows rows not None, cnp.ndarray responses not None, shifts, *,
                  powers=None, params=None, Rule rule=structs.CLASSICAL, double top_leverage=0,
                  bint fingerprints=False):
    """Project each row of `responses`, less its shift, on a fitted design.

    With `powers`, the responses are Box-Cox transforms of one row of logs. Returns Q'y with y'y
    as a last column, the variances under an HC rule (without HC1's factor), and fingerprints.
    `params`, if given, gets the coefficients of the shifted responses.
    """
    cdef Py_ssize_t count = len(shifts), p = design.size
    cdef Responses job
    cdef Work work
    cdef Outcome outcome
    design.admit(rows)
    memset(&job, 0, sizeof(Responses))
    if not rows.describe(responses, -1, &job.first):
        raise ValueError("each response must have one number for each row")
    effects, variances = np.empty((count, p + 1)), np.empty((count, p)) if rule != structs.CLASSICAL else None
    marks, after = np.empty(count, np.uint64) if fingerprints else None, design.coefficient_map()
    job.sweep = new_sweep(structs.RESPONSES, &rows.source, &design.fit.basis)
    job.sweep.rule, job.sweep.top_leverage, job.sweep.rows_per_rank = rule, top_leverage, design.nobs / design.rank
    job.sweep.after, job.sweep.after_columns = <double*>address(after), p
    job.stride, job.count = cnp.PyArray_STRIDE(responses, 0) if powers is None else 0, count
    job.powers, job.shifts = <double*>address(powers), <double*>address(shifts)
    job.effects, job.variances = <double*>address(effects), <double*>address(variances)
    job.params, job.fingerprints = <double*>address(params), <cnp.uint64_t*>address(marks)
    with nogil:
        open_work(&work, rows.thread_limit, True)
        outcome = kernels().fit_responses(&job, &work)
        close_work(&work)
    check(outcome)
    return effects, variances, marks


ctypedef fused moment:
    int64_t
    double


cdef inline bint outside(moment now, moment then, moment span) noexcept nogil:
    if moment is double:
        return now - then >= span
    else:
        # Nanoseconds more than 292 years apart overflow a signed difference.
        return <uint64_t>now - <uint64_t>then >= <uint64_t>span


def window_starts(const moment[::1] times, const Py_ssize_t[::1] bounds, moment span):
    """For each position, the first of its group that is less than `span` older. Times ascend within groups."""
    starts = np.empty(times.shape[0], np.intp)
    cdef Py_ssize_t[::1] out = starts
    cdef Py_ssize_t group, start, i
    with nogil:
        for group in range(bounds.shape[0] - 1):
            start = bounds[group]
            for i in range(bounds[group], bounds[group + 1]):
                while start < i and outside(times[i], times[start], span):
                    start += 1
                out[i] = start
    return starts
