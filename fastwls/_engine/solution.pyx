"""A fitted basis, and the sweeps that can be run in it.

Vectors and matrices "in coordinates" refer to the p orthonormal columns Q = sqrt(w) X A, in
which a dropped column is zero.
"""

cimport numpy as cnp
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from math import isqrt

import numpy as np

from fastwls._errors import DataChangedError

from fastwls._engine cimport structs
from fastwls._engine.arrays cimport data_of, new_array
from fastwls._engine.dispatch cimport kernels
from fastwls._engine.layout cimport (
    close_work, coefficient_map, fit_doubles, grouped_columns, new_sweep, open_work, parameter_of, parameters,
    place_fit, written_columns,
)
from fastwls._engine.rows cimport Rows, check, plain_rows
from fastwls._engine.structs cimport (
    Basis, Column, Outcome, Output, Problem, Robust, Rule, Source, Sweep, Tally, Task, Work,
)

cnp.import_array()

RULES = {
    "nonrobust": structs.CLASSICAL, "HC0": structs.HC0, "HC1": structs.HC1, "HC2": structs.HC2, "HC3": structs.HC3,
    "HC4": structs.HC4, "HC4m": structs.HC4M, "HC5": structs.HC5,
}
MEAT_RULES = {**RULES, "known": structs.KNOWN, "pinned": structs.PINNED, "top": structs.TOP_LEVERAGE}
OUTPUTS = {
    "fittedvalues": structs.FITTED, "resid": structs.RESIDUAL, "wresid": structs.WEIGHTED_RESIDUAL,
    "leverage": structs.LEVERAGE, "spread": structs.SPREAD, "deletion": structs.DELETION,
    "coordinates": structs.COORDINATES,
}


cdef int verify(Rows rows, const Tally* tally) except -1:
    if rows.fingerprint is not None and rows.fingerprint != tally.fingerprint:
        raise DataChangedError
    return 0


cdef class Solution:
    def __cinit__(self, Py_ssize_t columns):
        self.columns = columns
        self.memory = <double*>malloc(fit_doubles(columns) * sizeof(double))
        if self.memory == NULL:
            check(structs.NO_MEMORY)
        place_fit(&self.fit, self.memory, columns)

    def __dealloc__(self):
        free(self.memory)

    def __reduce__(self):
        return restore_solution, (self.state(),)

    cdef object by_parameter(self, const double* by_slot):
        cdef const Basis* basis = &self.fit.basis
        cdef cnp.ndarray result = new_array(1, parameters(basis))
        cdef Py_ssize_t slot
        for slot in range(basis.start, basis.size - 1):
            data_of(result)[parameter_of(basis, slot)] = by_slot[slot]
        cnp.PyArray_CLEARFLAGS(result, cnp.NPY_ARRAY_WRITEABLE)
        return result

    cdef object view(self, double* data, Py_ssize_t size):
        cdef cnp.npy_intp shape = size
        cdef cnp.ndarray result = cnp.PyArray_SimpleNewFromData(1, &shape, cnp.NPY_DOUBLE, data)
        cnp.set_array_base(result, self)
        return result

    @property
    def params(self):
        return self.by_parameter(self.fit.estimates.params)

    @property
    def errors(self):
        return self.by_parameter(self.fit.estimates.errors)

    @property
    def size(self):
        return parameters(&self.fit.basis)

    @property
    def intercept(self):
        """Whether a constant was added to X."""
        return parameters(&self.fit.basis) > self.columns

    @property
    def rank(self):
        return <Py_ssize_t>self.fit.estimates.statistics[<int>structs.RANK]

    @property
    def nobs(self):
        return int(self.fit.estimates.statistics[<int>structs.NOBS])

    @property
    def df_resid(self):
        return int(self.fit.estimates.statistics[<int>structs.NOBS] - self.fit.estimates.statistics[<int>structs.RANK])

    @property
    def ssr(self):
        return self.fit.estimates.statistics[<int>structs.SSR]

    @property
    def explained(self):
        return self.fit.estimates.statistics[<int>structs.EXPLAINED]

    @property
    def scale(self):
        return self.fit.estimates.statistics[<int>structs.SCALE]

    @property
    def log_weight(self):
        return self.fit.estimates.statistics[<int>structs.LOG_WEIGHT]

    @property
    def total_weight(self):
        return self.fit.estimates.statistics[<int>structs.TOTAL_WEIGHT]

    @property
    def centred(self):
        return self.fit.estimates.statistics[<int>structs.CENTRED] != 0

    @property
    def exact(self):
        return self.fit.estimates.statistics[<int>structs.EXACT] != 0

    @property
    def regular(self):
        """Nothing to warn of: full rank and not exact, which implies degrees of freedom."""
        cdef const double* statistics = self.fit.estimates.statistics
        return statistics[<int>structs.RANK] == parameters(&self.fit.basis) and not statistics[<int>structs.EXACT]

    @property
    def refined(self):
        """Whether one pass left the fit in doubt."""
        return self.fit.basis.refined

    @property
    def passes(self):
        return self.fit.passes

    @property
    def fingerprint(self):
        return self.fit.fingerprint

    @property
    def constant(self):
        """The constant column of X that the shift relies on, or -1."""
        return self.fit.basis.constant

    @property
    def constant_is_dependent(self):
        return kernels().constant_is_dependent(&self.fit)

    @property
    def start(self):
        return self.fit.basis.start

    def arrays(self):
        """Views of the fit by slot. A row of `high` or `low` is a column of T."""
        cdef structs.Fit* fit = &self.fit
        cdef Py_ssize_t m = fit.basis.size
        result = {
            "shift": self.view(fit.basis.shift, m + 1), "hard": self.view(fit.basis.hard, m),
            "kept": self.view(fit.kept, m), "norms": self.view(fit.norms, m),
            "lead": self.view(fit.estimates.lead, m), "effects": self.view(fit.estimates.effects, m),
            "ones": self.view(fit.estimates.ones, m), "params": self.view(fit.estimates.params, m),
            "errors": self.view(fit.estimates.errors, m),
            "statistics": self.view(fit.estimates.statistics, structs.STATISTICS),
            "high": self.view(fit.basis.high, m * m).reshape(m, m),
        }
        if fit.basis.refined:
            result["low"] = self.view(fit.basis.low, m * m).reshape(m, m)
        return result

    def state(self):
        return {
            "columns": self.columns, "start": self.start, "constant": self.constant, "passes": self.passes,
            "fingerprint": self.fingerprint, **{name: array.copy() for name, array in self.arrays().items()},
        }

    def in_coordinates(self, name):
        """"effects" (Q'y), "ones" (Q'1) or "kept"."""
        cdef double* data = self.fit.kept
        if name != "kept":
            data = self.fit.estimates.effects if name == "effects" else self.fit.estimates.ones
        return self.view(data + self.fit.basis.start, self.size).copy()

    def coefficient_map(self):
        """A, with params = A @ effects up to the shift of y, and bread A @ A.T."""
        cdef cnp.ndarray result = new_array(2, self.size)
        coefficient_map(&self.fit.basis, self.fit.basis.high, self.fit.estimates.lead, 1, data_of(result))
        return result

    def classical_meat(self):
        """The scale times the identity, with zeros for the dropped columns."""
        cdef Py_ssize_t p = parameters(&self.fit.basis), j
        cdef cnp.ndarray result = new_array(2, p)
        memset(data_of(result), 0, p * p * sizeof(double))
        for j in range(p):
            data_of(result)[j * p + j] = self.fit.kept[j + self.fit.basis.start] * self.scale
        return result

    def triangle(self):
        """The R factor of the shifted, weighted panel."""
        cdef cnp.ndarray result = new_array(2, self.fit.basis.size)
        cdef double* out = data_of(result)
        cdef Work work
        cdef Outcome outcome
        with nogil:
            open_work(&work, 1, False)
            outcome = kernels().triangle(&self.fit, out, &work)
            close_work(&work)
        check(outcome)
        return result.T

    cdef int admit(self, Rows rows) except -1:
        if rows.source.columns != self.columns:
            raise ValueError(f"X has {rows.source.columns} columns, but the fit has {self.columns}")
        return 0

    cdef int sweep(self, Rows rows, Sweep* sweep, double* sums, Tally* tally) except -1:
        cdef Work work
        cdef Outcome outcome
        self.admit(rows)
        sweep.source = &rows.source
        sweep.fingerprint = sweep.fingerprint or rows.fingerprint is not None or rows.seen is not None
        with nogil:
            open_work(&work, rows.thread_limit, True)
            outcome = kernels().sweep(sweep, &work, sums, tally)
            close_work(&work)
        check(outcome)
        verify(rows, tally)
        if rows.seen is not None:
            rows.seen = tally.fingerprint
        return 0

    cdef object run(self, Rows rows, Sweep* sweep, Tally* tally):
        """The sums of a sweep."""
        sweep.basis = &self.fit.basis
        cdef cnp.ndarray sums = new_array(1, kernels().sums_size(sweep))
        self.sweep(rows, sweep, data_of(sums), tally)
        return sums

    cdef object write(self, Rows rows, Sweep* sweep, Output output, Tally* tally):
        """The values of a sweep that gives each row one, or a few columns of them."""
        cdef cnp.npy_intp shape[2]
        cdef double no_sums
        sweep.basis, sweep.output, sweep.response_only = &self.fit.basis, output, output <= structs.WEIGHTED_RESIDUAL
        shape[0], shape[1] = rows.source.rows, written_columns(sweep)
        cdef cnp.ndarray out = cnp.PyArray_EMPTY(1 + (output >= structs.LIMITS), shape, cnp.NPY_DOUBLE, True)
        sweep.out, tally.faulty = data_of(out), False
        if rows.source.rows:
            self.sweep(rows, sweep, &no_sums, tally)
        return out

    def robust(self, Rows rows not None, Rule rule):
        """Errors and meat under an HC rule; the pinned rows' Gram and the direct covariance, or None."""
        cdef Py_ssize_t p = parameters(&self.fit.basis)
        cdef cnp.ndarray meat = new_array(2, p)
        cdef double* spare = <double*>malloc((2 * p * p + p + 2) * sizeof(double))
        cdef Robust hc
        cdef Work work
        cdef Outcome outcome = structs.NO_MEMORY
        try:
            self.admit(rows)
            hc.rule, hc.fingerprint, hc.meat = rule, rows.fingerprint is not None, data_of(meat)
            if spare != NULL:
                hc.errors, hc.pinned, hc.direct = spare, spare + p + 2, spare + p + 2 + p * p
                with nogil:
                    open_work(&work, rows.thread_limit, True)
                    outcome = kernels().robust(&rows.source, &self.fit, &hc, &work)
                    close_work(&work)
            check(outcome)
            verify(rows, &hc.tally)
            return (self.by_parameter(hc.errors), meat, square_copy(hc.pinned, p) if hc.tally.pinned else None,
                    square_copy(hc.direct, p) if hc.cancels else None)
        finally:
            free(spare)

    def errors_from(self, const double[:, ::1] meat, const double[:, ::1] undefined):
        """Standard errors from a meat in coordinates, and whether the sandwich cancels."""
        cdef cnp.ndarray errors = new_array(1, self.fit.basis.size)
        cdef Robust hc
        cdef Work work
        cdef Outcome outcome
        hc.meat, hc.errors, hc.tally.pinned = <double*>&meat[0, 0], data_of(errors), undefined is not None
        hc.pinned = <double*>&undefined[0, 0] if undefined is not None else NULL
        with nogil:
            open_work(&work, 1, False)
            outcome = kernels().robust_errors(&self.fit, &hc, &work)
            close_work(&work)
        check(outcome)
        return self.by_parameter(hc.errors), hc.cancels

    def meat(self, Rows rows not None, rule, *, after=None, multiplier=None, double top_leverage=0):
        """The Gram of the scores under a rule; the number of pinned rows; the largest leverage."""
        cdef Sweep sweep = sweep_after(structs.MEAT, after)
        cdef Tally tally
        sweep.rule, sweep.top_leverage = MEAT_RULES[rule], top_leverage
        sweep.rows_per_rank = self.nobs / max(self.rank, 1.0)
        describe_factor(rows, multiplier, &sweep.multiplier)
        return symmetric(self.run(rows, &sweep, &tally)), int(tally.pinned), tally.top_leverage

    def per_row(self, Rows rows not None, output, *, after=None, multiplier=None):
        """One value a row. "deletion" is h and u; "coordinates" is q (or q @ after.T) times the multiplier, and u."""
        cdef Sweep sweep = sweep_after(structs.PER_ROW, after)
        cdef Tally tally
        describe_factor(rows, multiplier, &sweep.multiplier)
        return self.write(rows, &sweep, <Output>OUTPUTS[output], &tally)

    def fitted(self, Rows rows not None):
        """The fitted values, and whether all are finite."""
        cdef Sweep sweep = new_sweep(structs.PER_ROW, NULL, NULL)
        cdef Tally tally
        return self.write(rows, &sweep, structs.FITTED, &tally), not tally.faulty

    def predict_plain(self, X, threads):
        """The fitted values of a plain matrix of the right width. None for all else, or if any is not finite."""
        cdef Rows rows = plain_rows(X, None, None, "raise", "precision", threads)
        cdef Sweep sweep = new_sweep(structs.PER_ROW, NULL, NULL)
        cdef Tally tally
        if rows is None or rows.source.columns != self.columns:
            return None
        values = self.write(rows, &sweep, structs.FITTED, &tally)
        return None if tally.faulty else values

    def limits(self, Rows rows not None, critical, double scale, after, double noise, precisions):
        """As `fitted`, less and plus critical * sqrt(scale * |q @ after.T|^2 + noise / precisions)."""
        cdef Sweep sweep = sweep_after(structs.PER_ROW, after)
        cdef structs.Interval interval
        cdef Tally tally
        describe_factor(rows, critical, &interval.critical)
        describe_factor(rows, precisions, &sweep.multiplier)
        sweep.interval, interval.scale, interval.noise = &interval, scale, noise
        return self.write(rows, &sweep, structs.LIMITS, &tally), not tally.faulty

    def group_sums(self, Rows rows not None, const cnp.int32_t[::1] codes, Py_ssize_t groups, *, bint grams=False):
        """Per group, the sum of its scores or the upper triangle of its Q'Q, then its number of rows with weight.

        Codes must be in range.
        """
        cdef Sweep sweep = new_sweep(structs.GROUP_GRAMS if grams else structs.GROUP_SUMS, NULL, &self.fit.basis)
        cdef Tally tally
        cdef Py_ssize_t width = grouped_columns(&sweep) + 1
        if codes.shape[0] != rows.source.rows or groups < 1:
            raise ValueError("there must be one code for each row, and a group for it")
        sweep.codes, sweep.groups = &codes[0], groups
        return self.run(rows, &sweep, &tally)[: groups * width].reshape(groups, width)

    def moving_sums(self, Rows rows not None, Py_ssize_t lags, *, after=None):
        """The Gram of the moving sums of lags + 1 scores."""
        cdef Sweep sweep = sweep_after(structs.MOVING_SUMS, after)
        cdef Tally tally
        sweep.lags = lags
        return symmetric(self.run(rows, &sweep, &tally))

    def products(self, Rows rows not None):
        """The Gram of the products of pairs of coordinates, with u as a last column."""
        cdef Sweep sweep = sweep_after(structs.PRODUCTS, None)
        cdef Tally tally
        return symmetric(self.run(rows, &sweep, &tally))

    def measure(self, Rows rows not None, bint response_only, bint unit):
        """These rows' share of one pass of refinement."""
        cdef Sweep sweep = sweep_after(structs.REFINE, None)
        cdef Tally tally
        sweep.response_only, sweep.unit = response_only, unit
        return self.run(rows, &sweep, &tally)


cdef Sweep sweep_after(Task task, object after) except *:
    """The rows of `after` are the columns that q is multiplied by. The caller keeps it alive."""
    cdef Sweep sweep = new_sweep(task, NULL, NULL)
    cdef const double[:, ::1] matrix
    if after is not None:
        matrix = after
        sweep.after, sweep.after_columns = &matrix[0, 0], matrix.shape[0]
    return sweep


cdef int describe_factor(Rows rows, object factor, Column* column) except -1:
    """None stands for 1, and a float for the same in every row. The caller keeps an array alive."""
    column[0] = Column(NULL, 0, NULL, 0, 1, structs.CONSTANT, 1)
    if isinstance(factor, float):
        column.value = factor
    elif factor is not None and not rows.describe(factor, -1, column):
        raise ValueError("a factor must have one number for each row")
    return 0


cdef object square_copy(const double* data, Py_ssize_t size):
    cdef cnp.ndarray result = new_array(2, size)
    memcpy(data_of(result), data, size * size * sizeof(double))
    return result


cdef object symmetric(cnp.ndarray upper):
    cdef Py_ssize_t size = isqrt(upper.size), i, j
    cdef double* data = data_of(upper)
    for i in range(size):
        for j in range(i):
            data[i * size + j] = data[j * size + i]
    return upper.reshape(size, size)


cdef Solution laid_out(Py_ssize_t columns, Py_ssize_t start, Py_ssize_t constant):
    if not (columns >= 0 and start in (0, 1) and -1 <= constant < (0 if start else columns)):
        raise ValueError("the stored fit is damaged")
    cdef Solution solution = Solution.__new__(Solution, columns)
    cdef Basis* basis = &solution.fit.basis
    basis.size, basis.start, basis.constant = columns + 2 - (constant >= 0), start, constant
    return solution


def restore_solution(state):
    cdef Solution solution = laid_out(state["columns"], state["start"], state["constant"])
    solution.fit.basis.refined = "low" in state
    solution.fit.passes, solution.fit.fingerprint = state["passes"], state["fingerprint"]
    for name, array in solution.arrays().items():
        array[...] = np.reshape(state[name], array.shape)
    return solution


def solve(Rows rows not None, bint intercept, bint as_chunk=False, Py_ssize_t origin=0):
    """Fit the rows. A chunk keeps all that rounding has not destroyed, since other chunks may give it meaning."""
    cdef Solution solution = Solution.__new__(Solution, rows.source.columns)
    cdef Source source = rows.source
    cdef Problem problem
    cdef Work work
    cdef Outcome outcome
    memset(&problem, 0, sizeof(Problem))
    problem.intercept, problem.unshifted_rank, problem.responseless = intercept, not as_chunk, rows.y is None
    source.origin, source.cold = origin, as_chunk
    with nogil:
        open_work(&work, rows.thread_limit, True)
        outcome = kernels().solve(&source, &problem, &solution.fit, &work)
        close_work(&work)
    check(outcome)
    return solution


cdef Outcome call_measure(void* context, const Basis* basis, bint response_only, bint unit,
                          double* sums) noexcept with gil:
    cdef list call = <list>context
    cdef const double[::1] measured
    cdef Py_ssize_t size = (0 if response_only else parameters(basis) ** 2) + 1 + 2 * basis.size
    try:
        measured = call[0](call[1], response_only, unit).reshape(size)
    except BaseException as error:
        call.append(error)
        return structs.RAISED
    memcpy(sums, &measured[0], size * sizeof(double))
    return structs.DONE


def solve_moments(double[:, ::1] gram, shift, *, Py_ssize_t start, Py_ssize_t constant, double nobs, double log_weight,
                  bint sampling, double noise, measure):
    """Fit from a panel's Gram. If that is not enough, measure(solution, response_only, unit) makes further passes."""
    cdef Solution solution = laid_out(gram.shape[0] - 2 + (constant >= 0), start, constant)
    cdef list call = [measure, solution]
    cdef Problem problem
    cdef Source source
    cdef Work work
    cdef Outcome outcome
    memset(&problem, 0, sizeof(Problem))
    memset(&source, 0, sizeof(Source))
    source.columns, source.sampling = solution.columns, sampling
    problem.unshifted_rank, problem.noise, problem.measure, problem.context = True, noise, call_measure, <void*>call
    solution.view(solution.fit.basis.shift, solution.fit.basis.size + 1)[:] = shift
    solution.fit.estimates.statistics[<int>structs.NOBS] = nobs
    solution.fit.estimates.statistics[<int>structs.LOG_WEIGHT] = log_weight
    solution.fit.passes = 1
    with nogil:
        open_work(&work, 1, False)
        outcome = kernels().solve_moments(&gram[0, 0], &problem, &source, &solution.fit, &work)
        close_work(&work)
    if len(call) > 2:
        raise call.pop()
    check(outcome)
    return solution
