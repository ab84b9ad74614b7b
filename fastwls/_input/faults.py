"""Why the engine refused some rows. It reports only that a sum went wrong; this finds the cell."""

import numpy as np

from fastwls._engine.limits import MOST_OBSERVATIONS
from fastwls._engine.rows import Refusal, Rows
from fastwls._input.arrays import as_floats
from fastwls._input.read import columns_of, live_rows
from fastwls._types import Data

# Rows searched at a time, so that an error needs no more memory than a fit.
SEARCH_ROWS = 1 << 16


def explain(refusal: Refusal, rows: Rows, *, origin: int = 0, response: str = "y", signed: bool = False) -> ValueError:
    """The error to raise. Rows are numbered from `origin`; `signed` allows negative weights."""
    reason, counted = refusal.args[0], 0.0
    for start in range(0, rows.count, SEARCH_ROWS):
        part = slice(start, start + SEARCH_ROWS)
        found = bad_weight(rows, part, signed) or bad_value(rows, part, response)
        if found:
            row, what, advice = found
            return ValueError(f"{what} in {name_row(start + row, rows.labels, origin)}: {advice}")
        alive = live_rows(rows, part)
        repeats = rows.weights is not None and rows.weight_type == "frequency"
        counted += (
            np.minimum(as_floats(rows.weights[part])[alive], 2 * MOST_OBSERVATIONS).sum() if repeats else alive.sum()
        )
    if counted > MOST_OBSERVATIONS:
        return ValueError("the frequency weights add up to more than 2**53, too many rows to count exactly")
    if reason == "no rows" and counted:
        return ValueError("X needs more rows with weight than independent columns, to leave degrees of freedom")
    if reason == "no rows":
        return ValueError("no rows are left to fit: all have zero weights or missing values")
    if reason == "unsettled":
        return ValueError("X is too ill-conditioned for its rank to be decided: narrow the range of the weights")
    others = "" if rows.y is None else f" or {response}, or the coefficients' variances,"
    return ValueError(
        f"the weighted squares of X{others} overflow or underflow: "
        "rescale the columns and the weights to magnitudes nearer 1"
    )


def name_row(row: int, labels: Data, origin: int = 0) -> str:
    """A row's position, counted from `origin`, and its label if it has one."""
    return f"row {origin + row}" + ("" if labels is None else f" (index {labels[row]})")


def fault(values: np.ndarray, bad: np.ndarray, argument: str, advice: str) -> tuple[int, str, str] | None:
    if not bad.any():
        return None
    row = int(bad.argmax())
    if np.isnan(values[row]):
        return row, f"{argument} has a missing value (NaN, null or masked)", 'fill it in, or pass missing="drop" to fit'
    return row, f"{argument} has the value {values[row]:g}", advice


def bad_weight(rows: Rows, part: slice, signed: bool) -> tuple[int, str, str] | None:
    if rows.weights is None:
        return None
    weights = as_floats(rows.weights[part])
    bad = np.isinf(weights) | (np.isnan(weights) & (rows.missing != "drop")) | ((weights < 0) & (not signed))
    found = fault(weights, bad, "weights", "a weight must be finite" + ("" if signed else " and not negative"))
    if found or rows.weight_type != "frequency":
        return found
    return fault(weights, np.floor(weights) < weights, "weights", "frequency weights must be whole numbers")


def bad_value(rows: Rows, part: slice, response: str) -> tuple[int, str, str] | None:
    alive = live_rows(rows, part)
    labels = rows.names or range(rows.width)
    named = [(f"X, column {label!r},", column) for label, column in zip(labels, columns_of(rows), strict=True)]
    found = []
    for argument, column in named if rows.y is None else [*named, (response, rows.y)]:
        values = as_floats(column[part])
        found.append(fault(values, alive & ~np.isfinite(values), argument, "a row with weight must be finite"))
    return min(filter(None, found), key=lambda item: item[0], default=None)
