"""Choose the build of the kernels that this processor runs, before importing it."""

from cpython.pycapsule cimport PyCapsule_GetPointer

import importlib
import os

from fastwls._engine.structs cimport Kernels


cdef extern from "cpu.h":
    bint has_avx2()
    bint has_avx512()


VARIABLE = "FASTWLS_ISA"
SUPPORTED = ("baseline",) + ("avx2",) * has_avx2() + ("avx512",) * (has_avx2() and has_avx512())

cdef const Kernels* table
cdef str chosen


cdef const Kernels* kernels() noexcept nogil:
    return table


def select(name):
    """Switch to another instruction set. No fit may be running."""
    global table, chosen, LIMITS
    if name not in SUPPORTED:
        raise ValueError(f"{VARIABLE} must be one of {', '.join(SUPPORTED)} on this processor, not {name!r}")
    module = importlib.import_module(f"fastwls._engine.simd.{name}")
    table = <const Kernels*>PyCapsule_GetPointer(module.TABLE, b"fastwls.kernels")
    chosen, LIMITS = name, module.LIMITS_BY_NAME


def selected():
    """The instruction set, its lanes, and the panel width from which BLAS takes over."""
    return chosen, table.lanes, table.blas_from


select(os.environ.get(VARIABLE, "").lower() or SUPPORTED[len(SUPPORTED) - 1])
