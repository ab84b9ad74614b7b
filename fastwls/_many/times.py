"""The `times` of rolling fits, and spans on them, as plain numbers."""

import datetime
import re
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from fastwls._engine.many import window_starts
from fastwls._engine.rows import Rows
from fastwls._errors import require
from fastwls._input.frames import as_frame
from fastwls._input.read import common_index
from fastwls._input.series import Series
from fastwls._many.job import Positions
from fastwls._types import Data, Floats, Numbers

LONGEST_SPAN = 2**63 - 1
# pandas' names for months, quarters and years. Its Timedelta would read "MS", month start, as milliseconds.
CALENDAR_UNIT = re.compile(r"(?<![A-Za-z])([MQY][SE]?|y|q|mo|(?i:months?|quarters?|years?))(?![A-Za-z])")


@dataclass(frozen=True)
class Times:
    """By position, and ascending within each group."""

    # int64 or float64.
    ticks: Numbers
    # The length of a tick, for dates and durations.
    unit: np.timedelta64 | None
    bounds: Positions

    @classmethod
    def read(cls, rows: Rows, times: Data, order: Positions | None, bounds: Positions) -> Self:
        values = time_values(times)
        if values.shape != (rows.count,):
            raise ValueError(f"times must have one entry for each of {rows.count:,} rows, but has shape {values.shape}")
        common_index(rows.labels, times, "times")
        if (bad := ~np.isfinite(values) | np.ma.getmask(times)).any():
            raise ValueError(f"times has a missing or infinite value in row {bad.argmax()}")
        unit = None
        if values.dtype.kind in "mM":
            name, steps = np.datetime_data(values.dtype)
            unit = np.ones(1, f"m8[{steps}{name}]")[0]
        elif values.dtype.kind == "u":
            values = values - values.min()
        ticks = np.ascontiguousarray(values if order is None else values[order])
        ticks = ticks.astype(np.float64 if values.dtype.kind == "f" else np.int64, copy=False)
        backward = ticks[1:] < ticks[:-1]
        backward[bounds[1:-1] - 1] = False
        if backward.any():
            row = backward.argmax() + 1 if order is None else order[backward.argmax() + 1]
            where = " within each group" if len(bounds) > 2 else ""
            raise ValueError(f"times must ascend{where}, but row {row} goes back: sort the rows by time")
        return cls(ticks, unit, bounds)

    def span(self, value: Any, argument: str) -> float:
        """A positive span, in ticks."""
        if self.unit is None:
            return positive(value, argument, "a positive number in the units of times")
        if isinstance(value, str):
            value = parse_duration(value, argument)
        if not isinstance(value, np.timedelta64 | datetime.timedelta):
            raise TypeError(f"with dates as times, {argument} must be a duration such as '30D', not {value!r}")
        duration = value.to_timedelta64() if hasattr(value, "to_timedelta64") else np.timedelta64(value)
        try:
            # NumPy 2.0 crashes in divmod on units that do not mix.
            whole, part = duration // self.unit, duration % self.unit
        except TypeError:
            raise ValueError(
                f"{argument} is {duration} and times has steps of {self.unit}, but months and years have no "
                "fixed length: give both in days"
            ) from None
        if duration.astype(np.int64) <= 0:  # as is NaT
            raise ValueError(f"{argument} must be a positive duration, not {value!r}")
        return int(whole) + float(part / self.unit) if part else int(whole)

    def starts(self, span: float) -> Positions:
        """For each position, the first of its group that is less than `span` older."""
        if self.ticks.dtype.kind == "i":
            span = -int(-min(span, LONGEST_SPAN) // 1)
        return window_starts(self.ticks, self.bounds, span)

    def clock(self) -> Floats:
        """The time since each group's first row: small numbers, whose differences keep their digits."""
        ticks = self.ticks.view(np.uint64) if self.ticks.dtype.kind == "i" else self.ticks
        return (ticks - np.repeat(ticks[self.bounds[:-1]], np.diff(self.bounds))).astype(np.float64, copy=False)


def parse_duration(text: str, argument: str) -> Any:
    if CALENDAR_UNIT.search(text):
        raise ValueError(
            f"{argument} is {text!r}, but months, quarters and years have no fixed length: give days, such as '30D'"
        )
    expected = f"{argument} must be a duration such as '30D', not {text!r}"
    # pandas would read a bare number as nanoseconds.
    if text.strip().isdigit():
        raise ValueError(expected)
    try:
        return require("pandas", "pandas").Timedelta(text)
    except ValueError:
        raise ValueError(expected) from None


def time_values(times: Data) -> Numbers:
    """Numbers, datetime64 or timedelta64. Times with a zone become UTC."""
    if isinstance(series := as_frame(times), Series):
        values = series.wrapped.to_numpy()
    else:
        values = np.asarray(times.tz_convert(None) if getattr(times, "tz", None) else times)
    if values.dtype.kind == "O" and values.size:
        if all(isinstance(value, datetime.date) for value in values.flat):
            return np.array([in_utc(value) for value in values.flat], "datetime64[us]").reshape(values.shape)
        if all(isinstance(value, datetime.timedelta) for value in values.flat):
            return values.astype("timedelta64[us]")
    if values.dtype.kind not in "iufmM":
        raise TypeError(
            f"times must hold numbers, dates or durations, with none missing, not dtype {values.dtype}: "
            "convert text or periods to dates first"
        )
    return values


def in_utc(moment: Any) -> Any:
    return moment.astimezone(datetime.UTC).replace(tzinfo=None) if getattr(moment, "tzinfo", None) else moment


def positive(value: Any, argument: str, expected: str) -> float:
    if isinstance(value, bool | np.timedelta64) or not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise ValueError(f"{argument} must be {expected}, not {value!r}")
    return int(value) if isinstance(value, int | np.integer) else float(value)
