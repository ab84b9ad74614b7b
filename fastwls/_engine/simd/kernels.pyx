"""The engine's arithmetic, compiled once for each instruction set. Nothing here needs the GIL.

Each part uses only those above it.
"""

from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport INFINITY, NAN, fabs, fma, isfinite, sqrt
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from fastwls._engine cimport blas
from fastwls._engine.layout cimport (
    close_work, coefficient_map, fit_doubles, grouped_columns, map_entry, new_sweep, open_work, parameter_of,
    parameters, place_fit, reserve, score_columns, written_columns,
)
from fastwls._engine.structs cimport *  # no-cython-lint
from fastwls._engine.threads cimport Job, interrupted, is_in_demand, run_parallel

include "vector.pxi"
include "tuning.pxi"
include "double_double.pxi"
include "block.pxi"
include "prefetch.pxi"
include "read.pxi"
include "pack.pxi"
include "products.pxi"
include "project.pxi"
include "per_row.pxi"
include "tasks.pxi"
include "sweep.pxi"
include "factor.pxi"
include "workspace.pxi"
include "orthogonalise.pxi"
include "refine.pxi"
include "solve.pxi"
include "robust.pxi"
include "table.pxi"
include "members.pxi"
include "responses.pxi"
include "running_sums.pxi"
include "windows.pxi"
include "jacobi.pxi"


cdef Kernels table
table.lanes, table.blas_from = LANES, BLAS_FROM
table.sums_size, table.sweep_bytes, table.algebra_bytes, table.sweep = sums_size, sweep_bytes, algebra_bytes, run_sweep
table.solve, table.solve_moments, table.constant_is_dependent = solve, solve_moments, constant_is_dependent
table.triangle, table.robust, table.robust_errors = triangle, robust, robust_errors
table.fit_members, table.fit_windows, table.fit_responses = fit_members, fit_windows, fit_responses
table.diagonalise = diagonalise
TABLE = PyCapsule_New(&table, b"fastwls.kernels", NULL)
