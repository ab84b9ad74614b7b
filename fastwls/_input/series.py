"""One column of any data frame library."""

from functools import cached_property
from typing import Any

import numpy as np

from fastwls._input.dtypes import readable
from fastwls._types import Numbers

# The names that polars, Arrow and pandas' nullable columns give to the commonest numbers.
PLAIN_TYPES = frozenset(("Float64", "Float32", "Int64", "Int32", "double", "float", "int64", "int32"))


class Series:
    """narwhals takes longer to wrap a column than a short fit takes, so plain numbers are read without it."""

    def __init__(self, native: Any, name: Any) -> None:
        self.native, self.name = native, name
        dtype = self.dtype = native.dtype if hasattr(type(native), "dtype") else native.type
        self.is_plain = dtype.kind in "fiub" if isinstance(dtype, np.dtype) else str(dtype) in PLAIN_TYPES

    @cached_property
    def wrapped(self) -> Any:
        import narwhals as nw

        return nw.from_native(self.native, series_only=True)

    @property
    def shape(self) -> tuple[int]:
        return (len(self.native),)

    def read(self, argument: str, wanted: object = None) -> tuple[tuple[Numbers], tuple[str] | None]:
        """As `Frame.read`."""
        return (self.numbers(argument),), None if self.name in (None, "") else (str(self.name),)

    def numbers(self, argument: str) -> Numbers:
        """In place if they lie in one piece and have no nulls. Nulls become NaN."""
        if self.is_plain:
            return readable(self.native.to_numpy(), argument)
        import narwhals as nw

        series, dtype = self.wrapped, self.wrapped.dtype
        if type(dtype) in (nw.Decimal, nw.Int128, nw.UInt128) or (dtype == nw.Boolean and series.null_count()):
            return series.cast(nw.Float64).to_numpy()
        if dtype.is_numeric() or dtype == nw.Boolean:
            return readable(series.to_numpy(), argument)
        if series.null_count() == len(series):
            return np.full(len(series), np.nan)
        where = argument if self.name in (None, "") else f"column {self.name!r} of {argument}"
        if dtype not in (nw.Object, nw.Unknown):
            raise TypeError(f"{where} holds {refusal(dtype)}")
        values = series.to_numpy()
        return readable(
            np.where(series.is_null().to_numpy(), np.nan, values) if values.dtype == object else values, where
        )


def refusal(dtype: Any) -> str:
    """What a narwhals dtype that is not numeric holds, and the way out."""
    import narwhals as nw

    if dtype.is_temporal():
        return "dates or times: convert them to numbers, such as seconds since a start"
    if dtype in (nw.Categorical, nw.Enum):
        return "categories: encode them with fit_formula"
    if dtype in (nw.String, nw.Binary):
        return "text: convert it to numbers, or encode it as categories with fit_formula"
    return f"{dtype}, not real numbers: make a column for each part"
