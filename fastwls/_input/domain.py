"""Checks on values that are transformed before the engine sees them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastwls._engine.elementwise import are_positive
from fastwls._engine.rows import Rows
from fastwls._input.arrays import as_floats
from fastwls._input.faults import name_row
from fastwls._input.read import live_rows
from fastwls._types import Floats

# An index of the rows that count. If all do it is a slice, so that indexing copies nothing.
Live: TypeAlias = slice | NDArray[np.bool_]


def as_live(alive: NDArray[np.bool_]) -> Live:
    return slice(None) if alive.all() else alive


def live_part(rows: Rows) -> Live:
    if rows.missing != "drop" and (rows.weights is None or are_positive(as_floats(rows.weights))):
        return slice(None)
    return as_live(live_rows(rows))


def live_mean(values: Floats, live: Live, rows: Rows) -> tuple[float, float]:
    """The mean over the rows that count, and their number. Frequency weights repeat rows; other weights do not."""
    part = values[live]
    with np.errstate(all="ignore"):
        if rows.weight_type != "frequency" or rows.weights is None:
            return part.sum() / np.float64(len(part)), len(part)
        repeats = as_floats(rows.weights)[live]
        return (part * repeats).sum() / repeats.sum(), repeats.sum()


def refuse_values(values: Floats, bad: NDArray[np.bool_], live: Live, labels: Any, argument: str, rule: str) -> None:
    """Raise for the first bad value in a row that counts."""
    if not bad[live].any():
        return
    row = int(np.arange(len(values))[live][bad[live].argmax()])
    where = f"in {name_row(row, labels)}"
    if np.isnan(values[row]):
        raise ValueError(f'{argument} has a missing value {where}: fill it in, or pass missing="drop" to the fit')
    raise ValueError(f"{argument} has the value {values[row]:g} {where}: {rule}")


def positive_logs(values: Floats, live: Live, labels: Any, argument: str, user: str, zeros: bool = False) -> Floats:
    """The logs of values that must be positive (or zero, with `zeros`) and finite in the rows that count."""
    if are_positive(values := np.ascontiguousarray(values)):
        return np.log(values)
    with np.errstate(all="ignore"):
        logs = np.log(values)
    bad = ~np.isfinite(logs) & ~(zeros & (values == 0))
    refuse_values(values, bad, live, labels, argument, f"{user} needs finite, positive values" + " or zeros" * zeros)
    logs[bad] = np.nan
    return logs
