"""The factors of a formula, evaluated on a frame. Every row keeps its place; a missing value becomes NaN."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce, wraps
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np

from fastwls._errors import listing, require, warn
from fastwls._input import labels
from fastwls._input.arrays import as_floats, as_numbers
from fastwls._input.categories import Categories, Request, declared_order
from fastwls._input.frames import Frame, as_frame, index_of
from fastwls._input.series import Series
from fastwls._input.terms import Factor, names_in, plain_code
from fastwls._types import Data, Numbers, State

# Marks some rows, or stands for none of them.
Mask: TypeAlias = labels.Mask | None

# Doubles hold every integer up to this size.
EXACT_INTEGERS = 2**53
# The libraries' commonest names for text and categories, which save wrapping the column.
LABEL_TYPES = frozenset(("category", "str", "string", "String"))


@dataclass
class Numeric:
    """A factor of one column, or of several, such as a spline basis."""

    named: dict[str, Numbers]
    # If the columns add up to a constant, the one to leave out beside an intercept.
    spare: str | None = None

    @property
    def spans_constant(self) -> bool:
        return self.spare is not None

    @cached_property
    def absent(self) -> Mask:
        return union(np.isnan(column) for column in self.named.values() if column.dtype.kind == "f")

    def width(self, reduced: bool) -> int:
        return len(self.named) - reduced

    def columns(self, reduced: bool) -> list[tuple[str, Numbers]]:
        return [(name, column) for name, column in self.named.items() if not (reduced and name == self.spare)]


def union(masks: Iterable[Mask]) -> Mask:
    """The rows that any mask marks, or None if there are none."""
    marked = (mask for mask in masks if mask is not None and mask.any())
    return None if (first := next(marked, None)) is None else reduce(np.logical_or, marked, first)


class Table:
    """The caller's frame, as formulas read it."""

    def __init__(self, data: Data) -> None:
        if isinstance(data, Mapping) or (isinstance(data, np.ndarray) and data.dtype.names):
            data = require("pandas", "formula").DataFrame(data, copy=False)
        frame = as_frame(data)
        if not isinstance(frame, Frame):
            raise TypeError(f"a formula needs a data frame or a dict of columns, not {type(data).__name__}")
        # A view of its own, which sorting the caller's frame in place does not reorder.
        self.frame, self.count = Frame(frame.native[:]), frame.shape[0]
        self.keys, self.index = frame.keys_by_name("data"), index_of(frame.native)
        self.taken: dict[str, Series] = {}

    def series(self, name: str) -> Series:
        if name not in self.keys:
            raise ValueError(f"data has no column {name!r}: it has {listing(self.keys, len(self.keys))}")
        if name not in self.taken:
            self.taken[name] = self.frame.series(self.keys[name])
        return self.taken[name]

    def variable(self, name: str, summed: bool) -> Any:
        """A column as a pandas series for an expression. Numbers are float64, since integers would overflow.

        So are booleans that may be `summed`, since True + True would be True.
        """
        pd, series = require("pandas", "formula"), self.series(name)
        if series.is_plain or series.wrapped.dtype.is_numeric() or series.wrapped.dtype == nw.Boolean:
            values = series.numbers("data")
            huge = (
                values.dtype.kind in "iu" and max(-int(values.min(initial=0)), values.max(initial=0)) > EXACT_INTEGERS
            )
            as_is = huge or (values.dtype == bool and not summed)
            return pd.Series(values if as_is else as_floats(values), copy=False)
        if self.index is not None:
            return series.native.reset_index(drop=True)
        order, values = declared_order(series.native), series.wrapped.to_numpy()
        return pd.Series(pd.Categorical(values, order, ordered=True) if order else values)

    def nulls(self, names: Iterable[str]) -> Mask:
        """The rows in which one of these columns is null or NaN."""
        return union(nulls_of(self.series(name)) for name in names if name in self.keys)


def nulls_of(series: Series) -> Mask:
    if series.is_plain or series.wrapped.dtype.is_float():
        return np.isnan(series.numbers("data"))
    return series.wrapped.is_null().to_numpy()


@dataclass
class Evaluator:
    table: Table
    context: Mapping[str, Any]
    # What transforms such as center() and bs() have learnt. Evaluating fills it in.
    learnt: State
    # The rows that they must not learn from; found only if one of them is used.
    find_deleted: Callable[[], Mask]

    @cached_property
    def deleted(self) -> Mask:
        return self.find_deleted()

    def evaluate(self, factor: Factor, categorical: bool | None) -> Numeric | Categories:
        """`categorical` is what the fit found, or None to go by the values."""
        text, method = factor
        if method == "lookup":
            return read_factor(text, self.table.series(text), categorical)
        result = read_factor(text, self.run(factor), categorical)
        parts = result.named.values() if isinstance(result, Numeric) else [result.labels.codes]
        if any(part.shape != (self.table.count,) for part in parts):
            raise ValueError(f"{text} must give one value for each of the {self.table.count:,} rows of data")
        inputs, calls = names_in(factor)
        return result if "lag" in calls else self.carry_nulls(text, result, self.table.nulls(inputs))

    def carry_nulls(self, text: str, result: Numeric | Categories, nulls: Mask) -> Numeric | Categories:
        """Make a factor missing where its inputs are, which `x > 0` would hide. Warn if it is so elsewhere."""
        if result.absent is not None:
            excused = union([nulls, self.deleted])
            if len(made := np.flatnonzero(result.absent if excused is None else result.absent & ~excused)):
                warn(f"{text} is undefined in rows {listing(made, len(made))}, which count as missing.")
        if nulls is None:
            return result
        if isinstance(result, Numeric):
            return Numeric({name: np.where(nulls, np.nan, c) for name, c in result.named.items()}, result.spare)
        result.absent = union([nulls, result.absent])
        return result

    def run(self, factor: Factor) -> Any:
        text, (inputs, calls) = factor[0], names_in(factor)
        known = {**require("formulaic.transforms", "formula").TRANSFORMS, "sqrt": np.sqrt, "C": Request, **self.context}
        names = {name: known[name] for name in inputs | calls if name in known}
        learners = [name for name in calls - {"Q"} if getattr(names.get(name), "__is_stateful_transform__", False)]
        names |= {name: on_live_rows(names[name], self.deleted) for name in learners}
        columns = {
            name: self.table.variable(name, "+" in text or "-" in text) for name in inputs if name in self.table.keys
        }
        names |= {"Q": columns.__getitem__} | {name: column for name, column in columns.items() if name not in calls}
        try:
            with np.errstate(all="ignore"):
                if not learners and (code := plain_code(text)):
                    return eval(code, {}, names)
                evaluate = require("formulaic.utils.stateful_transforms", "formula").stateful_eval
                return evaluate(text, names, None, self.learnt, None)
        except NameError as error:
            raise ValueError(f"{text} uses {error.name!r}, which is neither a column of data nor in context") from None
        except Exception as error:
            raise ValueError(f"{text} cannot be evaluated: {type(error).__name__}: {error}") from error


def on_live_rows(transform: Callable[..., Any], deleted: Mask) -> Callable[..., Any]:
    """A transform that learns from data, shown only the complete, live rows. The others get NaN."""

    @wraps(transform)
    def wrapped(data: Data, *arguments: Any, **options: Any) -> Any:
        values = np.asarray(data, np.float64)
        skipped = union([deleted, *np.atleast_2d(np.isnan(values).T)])
        if skipped is None:
            return transform(values, *arguments, **options)

        def spread(part: Any) -> Any:
            whole = np.full((len(values), *np.shape(part)[1:]), np.nan)
            whole[~skipped] = part
            return whole

        result = transform(values[~skipped], *arguments, **options)
        whole = {key: spread(part) for key, part in result.items()} if isinstance(result, dict) else spread(result)
        metadata = getattr(result, "__formulaic_metadata__", None)
        return require("formulaic", "formula").FactorValues(whole, metadata=metadata) if metadata else whole

    return wrapped


def read_factor(text: str, value: Any, categorical: bool | None) -> Numeric | Categories:
    if isinstance(value, Request):
        return Categories.read(text, value)
    if isinstance(value, Series):
        if categorical or (categorical is None and not value.is_plain and holds_labels(value)):
            return Categories.read(text, Request(value.native))
        return Numeric({text: value.numbers("data")})
    metadata, value = getattr(value, "__formulaic_metadata__", None), getattr(value, "__wrapped__", value)
    if metadata and metadata.encoder:
        raise ValueError(f"{text} brings an encoder of its own, which fastwls does not run: use C(...)")
    if categorical or (categorical is None and holds_labels(value)):
        return Categories.read(text, Request(value))
    if hasattr(value, "items") and getattr(value, "ndim", 2) == 2:
        parts = {key: vector(part, text) for key, part in value.items()}
    elif (numbers := vector(value, text)).ndim == 2:
        parts = dict(zip(getattr(metadata, "column_names", None) or range(numbers.shape[1]), numbers.T, strict=True))
    else:
        return Numeric({text: numbers})
    spare = f"{text}[{metadata.drop_field}]" if metadata and metadata.spans_intercept else None
    return Numeric({f"{text}[{key}]": part for key, part in parts.items()}, spare)


def vector(value: Any, text: str) -> Numbers:
    """A series' numbers or an array's, with NaN for what is missing."""
    numbers = as_numbers(value, text)
    return numbers if type(numbers) is np.ndarray else as_floats(numbers)


def holds_labels(value: Any) -> bool:
    if isinstance(series := as_frame(value), Series):
        return not series.is_plain and (
            str(series.dtype) in LABEL_TYPES or series.wrapped.dtype in (nw.String, nw.Categorical, nw.Enum)
        )
    return hasattr(value, "categories") or (isinstance(value, np.ndarray) and value.dtype.kind in "UT")
