"""Predictions from the coefficients of many fits."""

import numpy as np

from fastwls._algebra import blas_lock
from fastwls._engine.rows import Refusal, Rows
from fastwls._errors import listing, warn
from fastwls._input.arrays import as_floats, as_numbers
from fastwls._input.faults import explain
from fastwls._input.frames import as_frame, index_of
from fastwls._input.labels import encode
from fastwls._input.matching import comparable
from fastwls._input.read import common_index
from fastwls._result.model import Model
from fastwls._result.new_rows import read_new
from fastwls._types import Data, Floats, Numbers


def new_design(X: Data, model: Model, columns: int) -> Floats:
    """New rows, as a matrix or a stack of them. A frame's columns are matched by name."""
    if model.encoding is None and as_frame(X) is None and (X := as_numbers(X, "X")).ndim > 2:
        design, labels = as_floats(X), None
        if design.shape[-1] != columns:
            raise ValueError(f"X has {design.shape[-1]} columns, but the fits had {columns}")
    else:
        new = read_new(X, model, columns)
        design = np.array([as_floats(part) for part in new.X]).T if isinstance(new.X, tuple) else as_floats(new.X)
        labels = new.names, new.labels
    if np.isfinite(design).all():
        return design
    bad = ~np.isfinite(design).all(axis=-1)
    if model.missing == "drop":
        bad &= ~np.isnan(design).any(axis=-1)
    if bad.any():
        stack = tuple(np.argwhere(bad)[0, :-1].tolist())
        rows = Rows(design[stack], None, None, model.missing)
        rows.names, rows.labels = labels or (None, None)
        error = explain(Refusal("not finite"), rows)
        raise ValueError(f"in the design at {stack}, {error}") if stack else error
    return design


def find_members(keys: Numbers, groups: Data, X: Data, design: Floats) -> Numbers:
    """The member of each new row, from its key."""
    labels = encode(groups, "groups")
    if design.shape[:-1] != labels.codes.shape:
        raise ValueError(f"groups has {len(labels.codes):,} keys, one for each row, but X has shape {design.shape}")
    common_index(index_of(X), groups, "groups")
    if labels.absent is not None:
        raise ValueError(f"groups has a missing key in row {labels.absent.argmax()}")
    wanted = labels.keys
    members = {key: member for member, key in enumerate(comparable(keys, wanted))}
    found = np.array([members.get(key, -1) for key in comparable(wanted, keys)], np.intp)
    if count := int((found < 0).sum()):
        raise ValueError(f"groups has keys that were not fitted: {listing(map(plain, wanted[found < 0]), count)}")
    return found[labels.codes]


def plain(key: object) -> object:
    """A key as a message should show it."""
    return str(key) if isinstance(key, str) else key


def linear_predictions(design: Floats, params: Floats) -> Floats:
    """Designs (..., m, p) times coefficients (..., p), of which the first may be an added intercept's."""
    try:
        np.broadcast_shapes(design.shape[:-2], params.shape[:-1])
    except ValueError:
        raise ValueError(
            f"the leading axes of X, {design.shape[:-2]}, do not broadcast with those of the fits, {params.shape[:-1]}"
        ) from None
    added = params.shape[-1] - design.shape[-1]
    dropped = np.isnan(params)
    dropped &= ~dropped.all(axis=-1, keepdims=True)
    if dropped.any():
        params = np.where(dropped, 0, params)
        if (dropped[..., added:] & (design != 0).any(axis=-2)).any():
            warn(
                "Some fits dropped dependent columns, which count as 0 here. Their predictions hold only for rows "
                "with the same dependence; `at(position).predict` names the others."
            )
    if design.ndim == 2:
        with blas_lock, np.errstate(all="ignore"):
            result = params[..., added:] @ design.T
    else:
        result = np.einsum("...mj,...j->...m", design, params[..., added:])
    if added:
        result += params[..., :1]
    return result
