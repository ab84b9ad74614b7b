"""New rows for a fitted model, and their weights."""

import numpy as np

from fastwls._engine.elementwise import are_positive
from fastwls._engine.rows import Refusal, Rows, plain_rows
from fastwls._engine.solution import Solution
from fastwls._input.arrays import as_design, as_floats, as_numbers
from fastwls._input.domain import live_part, refuse_values
from fastwls._input.faults import explain
from fastwls._input.frames import as_frame, index_of, row_as_frame
from fastwls._input.read import live_rows, read_vector
from fastwls._result.model import Model
from fastwls._types import Data, Floats


def read_new(X: Data, model: Model, width: int, threads: int | None = None) -> Rows:
    """A frame's columns are matched by name. A vector is a column or, for a fit with several, one row."""
    if model.encoding is None:
        plain = plain_rows(X, None, None, model.missing, "precision", threads)
        if plain is not None and plain.width == width:
            return plain
        X = row_as_frame(X, model.names or ())
        labels = index_of(X)
    else:
        X = model.encoding.design(X)
        labels = X.index
    if as_frame(X) is None and (X := as_numbers(X, "X")).ndim < 2:
        X = X.reshape((0, width) if X.size == 0 else (1, width) if X.size == width else (-1, 1))
    design, names = as_design(X, wanted=model.names)
    if names and model.names and len(names) == width and names != model.names:
        raise ValueError(
            f"X is the column {names[0]!r}, but the fit had {model.names[0]!r}: rename it, or pass an array"
        )
    new = Rows(design, None, None, model.missing, threads=threads)
    new.names, new.labels = names, labels
    if new.width != width:
        hint = "; leave out the constant that intercept=True added" if new.width == width + 1 else ""
        raise ValueError(f"X has {new.width} columns, but the fit had {width}{hint}")
    return new


def linear_predictor(solution: Solution, new: Rows) -> Floats:
    """x'b, which is NaN for a row with a missing value if those are dropped. Other faults raise."""
    centres, finite = solution.fitted(new)
    if not finite and (~np.isfinite(centres) & live_rows(new)).any():
        raise explain(Refusal("not finite"), new)
    return centres


def read_weights(weights: Data, new: Rows, *, zeros: bool = False) -> Floats:
    """One precision for each new row, or one for all. A zero is an infinite variance, so few callers allow it."""
    if np.isscalar(weights) or getattr(weights, "shape", None) == ():
        weights = np.broadcast_to(weights, new.count)
    values = as_floats(read_vector(new, weights, "weights"))
    if are_positive(values):
        return values
    bad = (values < 0 if zeros else values <= 0) | np.isinf(values) | (np.isnan(values) & (new.missing != "drop"))
    if bad.any():
        refuse_values(values, bad, live_part(new), new.labels, "weights", "a new row's must be positive and finite")
    return np.where(bad, np.nan, values)
