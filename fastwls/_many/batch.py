"""Stacks of problems that broadcast against each other."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fastwls._covariance.choice import CovType
from fastwls._engine.rows import Rows
from fastwls._input.arrays import as_design, as_floats, as_numbers, required
from fastwls._input.frames import Frame, as_frame
from fastwls._input.read import common_index, with_columns
from fastwls._many.fits import Fits, run_job
from fastwls._many.job import Advance, Job, Positions, Table, ignore, pieces, read_options
from fastwls._many.responses import SharedDesign
from fastwls._types import Data, Floats, Missing, Numbers, WeightType

# With fewer responses or rows than these, factoring the design once saves less than it costs.
FEWEST_RESPONSES = 8
FEWEST_SHARED_ROWS = 32
# Nor does it pay for its set-up with fewer numbers than this in all the designs together.
FEWEST_SHARED_NUMBERS = 1 << 17


def fit_batch(
    X: Data,
    y: Data,
    weights: Data = None,
    *,
    intercept: bool | None = None,
    cov_type: CovType = None,
    weight_type: WeightType = "precision",
    missing: Missing = "raise",
    threads: int | None = None,
    progress: bool = False,
) -> Fits:
    """Fit a stack of problems. The leading axes broadcast, and a shared argument is never expanded.

    Parameters
    ----------
    X : array_like of shape (..., n, p), or data frame
        One design, or a stack of them.
    y : array_like of shape (..., n), or data frame
        One response, or a stack of them. A frame has one response in each column.
    weights : array_like of shape (..., n), or data frame, optional
        As for y. Zeros pad problems that have fewer than n rows.
    intercept, weight_type, threads
        As for `fit`.
    cov_type : str, optional
        "nonrobust", "HC0" to "HC5" or "HC4m".
    missing : {"raise", "drop"}
        A member with a missing value is NaN and `Status.INVALID`, unless its rows are dropped.
    progress : bool
        Show a tqdm bar.

    Returns
    -------
    Fits
        With the broadcast axes first.

    Warns
    -----
    FitWarning
        Once, if any member's status is not `Status.OK`.

    Examples
    --------
    >>> import fastwls
    >>> responses = [[2.1, 3.9, 6.2, 7.8], [1.0, 0.4, 0.1, -0.6]]
    >>> fastwls.fit_batch([1, 2, 3, 4], responses, intercept=True).params.round(2)
    array([[ 0.15,  1.94],
           [ 1.5 , -0.51]])
    """
    design, names = read_designs(X)
    count = len(design[0]) if isinstance(design, tuple) else design.shape[-2]
    if count == 0:
        raise ValueError("X has no rows: there is nothing to fit")
    responses, keys = read_vectors(required(y), "y", count)
    weighting, weight_keys = (None, None) if weights is None else read_vectors(weights, "weights", count)
    if keys and weight_keys and keys != weight_keys and set(keys) == set(weight_keys):
        raise ValueError("weights has the columns of y in another order: put them in the same order")
    rows = Rows(design, responses, weighting, missing, weight_type, threads)
    rows.names = names
    for argument, value in (("X", X), ("y", y), ("weights", weights)):
        rows.labels = common_index(rows.labels, value, argument)
    shapes = [shape for shape, _ in batch_axes(rows)]
    try:
        shape = np.broadcast_shapes(*shapes) if len(set(shapes) - {()}) > 1 else max(shapes)
    except ValueError:
        raise ValueError(
            "the batch axes do not broadcast: X has {}, y has {} and weights has {}".format(*shapes)
        ) from None
    job = Stack(rows, *read_options(rows, intercept, cov_type), shape, None)
    return run_job(job, intercept, progress, np.fromiter(keys, object) if keys and shape == (len(keys),) else None)


def unmasked(array: Numbers) -> Numbers:
    """The engine follows a mask along the rows only, so NaN takes its place."""
    return as_floats(array) if isinstance(array, np.ma.MaskedArray) else array


def read_designs(X: Data) -> tuple[Numbers | tuple[Numbers, ...], tuple[str, ...] | None]:
    if as_frame(X) is not None:
        return as_design(X)
    array = as_numbers(X, "X")
    return (unmasked(array), None) if array.ndim > 2 else as_design(array)


def read_vectors(value: Data, argument: str, count: int) -> tuple[Numbers, list[object] | None]:
    """Vectors along the last axis, and their names if they are a frame's columns."""
    array, frame = unmasked(as_numbers(value, argument)), as_frame(value)
    keys = frame.keys if isinstance(frame, Frame) else None
    if keys is not None:
        array = array.T
    if array.shape[-1:] != (count,):
        hint = f"; if each column is one fit's, pass {argument}.T" if array.shape[-2:-1] == (count,) else ""
        raise ValueError(
            f"the last axis of {argument} must match the {count:,} rows of X, but its shape is {array.shape}{hint}"
        )
    return array, keys


def batch_axes(rows: Rows) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
    """The shape and strides of the leading axes of X, y and weights."""
    return [
        (array.shape[:-core], array.strides[:-core]) if isinstance(array, np.ndarray) else ((), ())
        for array, core in ((rows.X, 2), (rows.y, 1), (rows.weights, 1))
    ]


@dataclass
class Stack(Job):
    kind: ClassVar[str] = "batch"

    def strides(self) -> Positions:
        """Bytes from one member to the next, by argument and axis; 0 where the argument is shared."""
        own = [[stride * (size > 1) for size, stride in zip(*axes, strict=True)] for axes in batch_axes(self.rows)]
        return np.array([[0] * (max(1, len(self.shape)) - len(strides)) + strides for strides in own], np.intp)

    def fill(self, table: Table, advance: Advance, output: str = "resid") -> None:
        shared = None if "maps" in table or "per_row" in table else self.shared_design()
        if shared is None:
            self.fill_separately(table, advance, output, None)
            return
        responses = self.rows.y.reshape(self.count, -1)
        for first, count in pieces(0, self.count, self.piece_size(self.rows.count) * (self.size + 1), advance):
            doubtful = shared.fill(table, responses, slice(first, first + count))
            self.fill_separately(table, ignore, output, first + np.flatnonzero(doubtful))

    def fill_separately(self, table: Table, advance: Advance, output: str, members: Positions | None) -> None:
        layout = {"shape": np.array(self.shape or 1, np.intp, ndmin=1), "strides": self.strides(), "order": members}
        length = self.rows.count
        for first, count in pieces(
            0, self.count if members is None else len(members), self.piece_size(length), advance
        ):
            self.engine(self.rows, table, output, self.cov_type, first=first, count=count, longest=length, **layout)

    def shared_design(self) -> SharedDesign | None:
        """The factored design, if only y differs between members and they lie evenly spaced in memory."""
        y, length = self.rows.y, self.rows.count
        if self.count < FEWEST_RESPONSES or length < FEWEST_SHARED_ROWS:
            return None
        if self.count * length * self.size < FEWEST_SHARED_NUMBERS or self.strides()[::2].any():
            return None
        if y.shape[:-1] != self.shape or not (y.ndim == 2 or y.flags.c_contiguous):
            return None
        first = self.member_rows(0)
        return SharedDesign.of(with_columns(first, first.X, None, first.weights), self.intercept, self.cov_type)

    def member_rows(self, member: int) -> Rows:
        rows, index = self.rows, np.unravel_index(member, self.shape)

        def part(array: Data, core: int) -> Data:
            if not isinstance(array, np.ndarray) or array.ndim == core:
                return array
            return np.broadcast_to(array, self.shape + array.shape[-core:])[index]

        chosen = with_columns(rows, part(rows.X, 2), part(rows.y, 1), part(rows.weights, 1))
        chosen.names = rows.names
        return chosen

    def per_row(self, output: str) -> Floats:
        return self.run_per_row(output, self.count * self.rows.count).reshape(*self.shape, self.rows.count)
