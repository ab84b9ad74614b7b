"""The caller's arguments as Rows, and Rows back as columns."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastwls._engine.rows import Rows, plain_rows
from fastwls._errors import listing
from fastwls._input.arrays import as_design, as_floats, as_vector, design_columns
from fastwls._input.frames import index_of
from fastwls._types import Data, Numbers


def read_rows(
    X: Data, y: Data, weights: Data, missing: str = "raise", weight_type: str = "precision", threads: int | None = None
) -> Rows:
    """Check shapes, dtypes and indexes; the engine checks the values as it reads them. y may be None."""
    if (rows := plain_rows(X, y, weights, missing, weight_type, threads)) is not None:
        return rows
    design, names = as_design(X)
    count = row_count(design)
    response = None if y is None else as_vector(y, "y", count)
    rows = Rows(
        design,
        response,
        None if weights is None else as_vector(weights, "weights", count),
        missing,
        weight_type,
        threads,
    )
    rows.names, rows.labels = names, shared_index(X, y, weights)
    return rows


def row_count(design: Numbers | tuple[Numbers, ...]) -> int:
    """Of a design, or of each in a stack."""
    if count := len(design[0]) if isinstance(design, tuple) else design.shape[-2]:
        return count
    raise ValueError("X has no rows: there is nothing to fit")


def shared_index(X: Data, y: Data, weights: Data) -> Any:
    return common_index(common_index(index_of(X), y, "y"), weights, "weights")


def common_index(labels: Any, value: Data, argument: str) -> Any:
    """The pandas index seen so far, which this argument must share if it has one."""
    index = index_of(value)
    if labels is not None and index is not None and index is not labels and not index.equals(labels):
        raise ValueError(
            f"the index of {argument} differs from that of the other arguments, so their rows may not match. "
            f"Align them with reindex, or pass {argument} as an array to match rows by position."
        )
    return index if labels is None else labels


def read_vector(rows: Rows, value: Data, argument: str) -> Numbers:
    """One more number for each of the rows."""
    vector = as_vector(value, argument, rows.count)
    common_index(rows.labels, value, argument)
    return vector


def with_columns(rows: Rows, X: Numbers | tuple[Numbers, ...], y: Numbers | None, weights: Numbers | None) -> Rows:
    """Other arrays under the same options and labels. The names carry over only with X itself."""
    changed = Rows(X, y, weights, rows.missing, rows.weight_type, rows.threads)
    changed.names, changed.labels = rows.names if X is rows.X else None, rows.labels
    return changed


def columns_of(rows: Rows) -> tuple[Numbers, ...]:
    """Views of the columns of X."""
    return design_columns(rows.X)


@lru_cache(maxsize=16)
def default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(count))


def names_of(rows: Rows) -> tuple[str, ...]:
    return rows.names or default_names(rows.width)


def find_column(column: int | str, names: Sequence[str], argument: str = "column") -> int:
    """The position of a column given by name or number."""
    if isinstance(column, str):
        if names.count(column) != 1:
            raise ValueError(f"{argument} {column!r} must name exactly one of {listing(names, len(names))}")
        return names.index(column)
    if isinstance(column, bool) or not isinstance(column, int | np.integer) or not -len(names) <= column < len(names):
        raise ValueError(f"{argument} must be a name or a position below {len(names)}, not {column!r}")
    return int(column) % len(names)


def live_rows(rows: Rows, part: slice = slice(None)) -> NDArray[np.bool_]:
    """Which rows count: those with weight and, under missing="drop", with no NaN."""
    alive = np.ones(len(range(rows.count)[part]), bool) if rows.weights is None else as_floats(rows.weights[part]) != 0
    if rows.missing == "drop":
        for column in (*columns_of(rows), rows.y, rows.weights):
            if column is not None:
                alive &= ~np.isnan(as_floats(column[part]))
    return alive
