"""The arguments of a Wald test as independent restrictions R b = q."""

from collections.abc import Sequence

import numpy as np

from fastwls._algebra import blas_lock
from fastwls._engine.blas import pivoted_triangle
from fastwls._errors import listing
from fastwls._input.arrays import as_design, as_floats, as_numbers
from fastwls._input.frames import Frame, as_frame, index_of
from fastwls._input.read import find_column
from fastwls._types import Data, Floats

# A row of R is redundant if the others leave less than this of it: a few hundred roundings.
REDUNDANT = 1e-13
# Its value must then agree with theirs to this share of the terms, which allows for a rounded q.
CONSISTENT = 1e-9


def are_names(items: Data) -> bool:
    return items.ndim == 1 and all(isinstance(item, str) for item in items)


def read_matrix(R: Data, names: Sequence[str]) -> Floats:
    """Numbers, the names of coefficients, or a data frame or pandas series of numbers labelled by them."""
    if type(R) is np.ndarray and R.ndim == 2 and R.dtype == float:
        return R
    if index_of(R) is not None and R.ndim == 1 and not are_names(R):
        R = R.infer_objects().to_frame().T
    if isinstance(as_frame(R), Frame):
        columns, labels = as_design(R, "R")
        matrix = np.column_stack([as_floats(column) for column in columns])
        return matrix if labels is None or set(labels).isdisjoint(names) else spread_out(matrix, labels, names)
    items = np.atleast_1d(R if isinstance(R, np.ndarray) else np.asarray(R, object))
    if are_names(items):
        return spread_out(np.eye(len(items)), items.tolist(), names)
    return np.atleast_2d(as_floats(as_numbers(R, "R")))


def spread_out(matrix: Floats, labels: Sequence[str], names: Sequence[str]) -> Floats:
    result = np.zeros((len(matrix), len(names)))
    for label, column in zip(labels, matrix.T, strict=True):
        result[:, find_column(label, names, "the coefficient")] += column
    return result


def row_labels(R: Data) -> list[Data]:
    """What R calls its restrictions: a pandas frame's index, or the names of the coefficients that it lists."""
    if index_of(R) is not None and R.ndim == 2:
        return R.index.tolist()
    items = np.atleast_1d(np.asarray(R, object))
    return items.tolist() if are_names(items) else []


def matched(q: Data, R: Data) -> Data:
    """q in the order of the restrictions, if it is a pandas series that names any of them."""
    if index_of(q) is None or not are_names(q.index):
        return q
    labels = row_labels(R)
    if set(labels).isdisjoint(q.index):
        return q
    if lacking := [label for label in labels if label not in q.index]:
        raise ValueError(f"q is matched to the restrictions by its labels, but lacks {listing(lacking, len(lacking))}")
    return q if labels == q.index.tolist() else q.loc[labels]


def read_restrictions(R: Data, q: Data, names: Sequence[str]) -> tuple[Floats, Floats]:
    matrix, values = read_matrix(R, names), as_floats(as_numbers(matched(q, R), "q"))
    if matrix.ndim != 2 or matrix.shape[1] != len(names):
        raise ValueError(
            f"R must have one column for each of the {len(names)} coefficients, or be a list of their names, "
            f"but its shape is {matrix.shape}"
        )
    if values.shape not in ((), (1,), (len(matrix),), (len(matrix), 1)):
        raise ValueError(
            f"q must be one number, or one for each of the {len(matrix)} restrictions, but its shape is {values.shape}"
        )
    for argument, array in (("R", matrix), ("q", values)):
        if np.count_nonzero(np.isfinite(array)) < array.size:
            raise ValueError(f"{argument} must be finite, but it holds {array[~np.isfinite(array)][0]}")
    return matrix, np.zeros(len(matrix)) + values.ravel()


def largest(matrix: Floats, axis: int) -> Floats:
    size = np.abs(matrix).max(axis, initial=0)
    return np.where(size > 0, size, 1)


def independent(R: Floats, q: Floats) -> tuple[Floats, Floats]:
    """The restrictions less those that follow from the others, whatever the units of the coefficients."""
    scaled = R / largest(R, 0)
    size = largest(scaled, 1)
    triangle, order = pivoted_triangle(scaled.T / size) if R.any() else (R.T, np.arange(len(R)))
    with blas_lock:
        rank = np.count_nonzero(np.abs(triangle.diagonal()) > REDUNDANT)
        kept, rest, values = order[:rank], order[rank:], q / size
        mix = np.linalg.solve(triangle[:rank, :rank], triangle[:rank, rank:]) if rank else np.zeros((0, len(R)))
        allowed = np.abs(values[kept]) @ (CONSISTENT * np.abs(mix) + REDUNDANT)
        conflict = np.abs(values[kept] @ mix - values[rest]) > allowed
    if conflict.any():
        raise ValueError(
            f"the restrictions contradict each other: row {rest[conflict].min()} of R is zero or follows from "
            "the others, but its value in q does not"
        )
    kept = np.sort(kept)
    # Powers of two change no digit, and keep a row of any size clear of overflow.
    exponents = np.frexp(largest(R[kept], 1))[1]
    return np.ldexp(R[kept], -exponents[:, None]), np.ldexp(q[kept], -exponents)
