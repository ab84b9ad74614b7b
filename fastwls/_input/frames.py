"""Data frames of any library, through narwhals or the Arrow interface."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from fastwls._errors import listing, require
from fastwls._input.series import Series
from fastwls._types import Data, Numbers

Named: TypeAlias = tuple[tuple[Numbers, ...], tuple[str, ...]]

DISTINCT = "give each column its own name, or pass a plain array"
# The most numbers in a frame that is tried as one matrix. If it turns out to be none, the try has copied it.
MOST_TRIED = 1 << 16
NO_FRAMES = (np.ndarray, list, tuple, range, float, int, str)
# The types that narwhals has found to be eager, and whether each is a frame. Asking it takes longer than a small fit.
IS_FRAME: dict[type, bool] = {}


@dataclass(frozen=True)
class NamedColumns:
    """Columns that are arrays already, as a formula makes them. Every entry point takes this as a frame."""

    columns: tuple[Numbers, ...]
    names: tuple[str, ...]
    count: int
    index: Any = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.count, len(self.columns)

    def __len__(self) -> int:
        return self.count

    def read(self, argument: str, wanted: object = None) -> Named:
        return self.columns, self.names


class Frame:
    def __init__(self, native: Any) -> None:
        self.native = native

    @property
    def shape(self) -> tuple[int, int]:
        return self.native.shape

    @property
    def keys(self) -> list[Any]:
        """What the frame holds its columns under."""
        keys = self.native.column_names if hasattr(type(self.native), "column_names") else self.native.columns
        return keys if isinstance(keys, list) else keys.tolist()

    def keys_by_name(self, argument: str) -> dict[str, Any]:
        keys = self.keys
        named = dict(zip(map(str, keys), keys, strict=True))
        if len(named) < len(keys) or len(set(keys)) < len(keys):
            counts = Counter(map(str, keys)) | Counter(keys)
            twice = list(dict.fromkeys(str(name) for name, count in counts.items() if count > 1))
            raise ValueError(f"{argument} repeats the column names {listing(twice, len(twice))}: {DISTINCT}")
        return named

    def series(self, key: Any) -> Series:
        return Series(self.native[key], key)

    def read(self, argument: str, wanted: tuple[str, ...] | None = None) -> Named:
        """The numbers of each column, or of those `wanted` by name, and their names."""
        keys = self.keys_by_name(argument)
        names = tuple(keys) if wanted is None else wanted
        if absent := [name for name in names if name not in keys]:
            raise ValueError(f"{argument} lacks columns that the fit had: {listing(absent, len(absent))}")
        columns = (self.series(keys[name]).numbers(argument) for name in names)
        if (first := next(columns, None)) is None:
            return (), names
        if names == tuple(keys) and (matrix := self.matrix_around(first)) is not None:
            return tuple(matrix.T), names
        return (first, *columns), names

    def matrix_around(self, column: Numbers) -> Numbers | None:
        """The NumPy matrix that holds a short frame, if one does. Taking out a column costs as much as fitting it."""
        if not isinstance(owner := column.base, np.ndarray) or owner.ndim != 2 or index_of(self.native) is None:
            return None
        count, width = self.shape
        if width not in owner.shape or count * width > MOST_TRIED:
            return None
        matrix = self.native.to_numpy()
        return matrix if np.may_share_memory(matrix, column) else None


def as_frame(value: Data) -> Frame | Series | NamedColumns | None:
    """None for all but data frames and their columns."""
    if value is None or isinstance(value, NO_FRAMES):
        return None
    if (is_frame := IS_FRAME.get(type(value))) is not None:
        return Frame(value) if is_frame else Series(value, getattr(value, "name", None))
    if isinstance(value, (NamedColumns, Series)):
        return value
    import narwhals as nw

    try:
        wrapped = nw.from_native(value, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"a data frame repeats a column name: {DISTINCT}. {error}") from None
    if isinstance(wrapped, (nw.DataFrame, nw.Series)):
        IS_FRAME[type(wrapped.to_native())] = isinstance(wrapped, nw.DataFrame)
        return as_frame(wrapped.to_native())
    arrow = hasattr(value, "__arrow_c_array__") or hasattr(value, "__arrow_c_stream__")
    # A stream without a length can be read only once.
    if isinstance(wrapped, nw.LazyFrame) or (arrow and not hasattr(value, "__len__")):
        raise TypeError(
            "a lazy frame or a stream holds no data yet: collect it first, or use fit_chunks or fastwls.dask.fit"
        )
    return as_frame(from_arrow(value)) if arrow else None


def from_arrow(value: Data) -> Any:
    """A pyarrow table or column over the buffers of an array, a record batch or a table."""
    pa = require("pyarrow", "arrow")
    chunks = pa.chunked_array([pa.array(value)] if hasattr(value, "__arrow_c_array__") else value)
    return pa.table(chunks) if pa.types.is_struct(chunks.type) else chunks


def index_of(value: Data) -> Any:
    """The pandas index, or None."""
    index = getattr(value, "index", None)
    return index if hasattr(index, "equals") else None


def row_as_frame(data: Data, names: Iterable[str]) -> Data:
    """A pandas series indexed by the fit's columns, such as `frame.iloc[0]`, is a row. All else is left as it is."""
    if getattr(data, "ndim", None) != 1 or not hasattr(data, "iloc") or data.index.dtype.kind not in "OU":
        return data
    wanted = set(names)
    if data.name in wanted or not any(name in data.index for name in wanted):
        return data
    return data.to_frame().T.infer_objects()
