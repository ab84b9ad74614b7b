"""A categorical factor of a formula: its levels, and its columns under a contrast."""

from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np

from fastwls._errors import listing, require
from fastwls._input.frames import as_frame, index_of
from fastwls._input.labels import Labels, Mask, encode
from fastwls._input.series import Series
from fastwls._types import Data, Numbers


@dataclass(frozen=True)
class Request:
    """What `C(...)` in a formula stands for. The arguments are those of formulaic's `C`."""

    data: Data
    contrasts: Any = None
    levels: Any = None
    spans_intercept: bool = True


@dataclass
class Categories:
    text: str
    request: Request
    labels: Labels
    absent: Mask | None
    # The labels' keys as plain values; `levels` holds those that are encoded, in order.
    keys: list[Any]
    levels: list[Any]

    @classmethod
    def read(cls, text: str, request: Request) -> "Categories":
        labels = encode(request.data, text)
        return cls(text, request, labels, labels.absent, plain_levels(labels.keys), [])

    @property
    def spans_constant(self) -> bool:
        return self.request.spans_intercept

    def held_by(self, rows: Mask | None) -> list[Any]:
        """The keys that occur in these rows, or in any if None."""
        if self.absent is not None:
            rows = ~self.absent if rows is None else rows & ~self.absent
        if rows is None:
            return self.keys
        return [self.keys[code] for code in np.flatnonzero(np.bincount(self.labels.codes[rows]))]

    def learn(self, alive: Mask | None) -> list[Any]:
        """The levels asked for; else those that live rows hold, in the column's declared order or sorted."""
        if self.request.levels is not None:
            return plain_levels(self.request.levels)
        held = self.held_by(alive)
        rank = {level: place for place, level in enumerate(declared_order(self.request.data))}
        return sorted(held, key=rank.__getitem__) if rank else held

    def adopt(self, levels: list[Any], alive: Mask | None) -> None:
        """Encode by these levels. Another value is an error in a live row, and missing in a deleted one."""
        self.levels, known = levels, set(levels)
        if known.issuperset(self.keys):
            return
        if unseen := [key for key in self.held_by(alive) if key not in known]:
            raise ValueError(
                f"{self.text} has levels that the fit does not know: {listing(unseen, len(unseen))}. "
                f"Its levels are {listing(levels, len(levels))}."
            )
        strange = np.array([key not in known for key in self.keys])[self.labels.codes]
        self.absent = strange if self.absent is None else strange | self.absent

    def width(self, reduced: bool) -> int:
        return len(self.levels) - reduced

    def columns(self, reduced: bool) -> list[tuple[str, Numbers]]:
        """Named columns. Indicators take a byte a row, unless some must be NaN."""
        if self.request.contrasts is None:
            named = [
                (f"{self.text}[{'T.' * reduced}{level}]", self.indicator(code))
                for level, code in list(zip(self.levels, self.level_codes(), strict=True))[reduced:]
            ]
        else:
            named = self.contrasted(reduced) if self.width(reduced) > 0 else []
        if self.absent is None:
            return named
        return [(name, np.where(self.absent, np.float32("nan"), column)) for name, column in named]

    def level_codes(self) -> list[int]:
        """Each level's code in the labels; one past the last for a level that these rows lack."""
        codes = {key: code for code, key in enumerate(self.keys)}
        return [codes.get(level, len(self.keys)) for level in self.levels]

    def indicator(self, code: int) -> Mask:
        return self.labels.codes == code

    def contrasted(self, reduced: bool) -> list[tuple[str, Numbers]]:
        kinds, contrasts = require("formulaic.transforms.contrasts", "formula"), self.request.contrasts
        contrasts = contrasts() if isinstance(contrasts, type) else contrasts
        if not isinstance(contrasts, kinds.Contrasts):
            contrasts = kinds.CustomContrasts(contrasts)
        try:
            coding = contrasts.get_coding_matrix(self.levels, reduced_rank=reduced)
        except ValueError as error:
            raise ValueError(f"the contrast of {self.text} does not suit its levels: {error}") from error
        form = contrasts.get_factor_format(self.levels, reduced_rank=reduced)
        by_code = np.zeros((coding.shape[1], len(self.keys) + 1))
        by_code[:, self.level_codes()] = coding.to_numpy().T
        return [
            (form.format(name=self.text, field=field), values[self.labels.codes])
            for field, values in zip(coding.columns, by_code, strict=True)
        ]


def plain_levels(values: Any) -> list[Any]:
    """Python values, with whole floats as integers: a column of integers turns to floats by holding a null."""
    levels = values.tolist() if hasattr(values, "tolist") else values
    if not (isinstance(levels, list) and set(map(type, levels)) == {str}):
        levels = require("pandas", "formula").Index(values, tupleize_cols=False).tolist()
    return [int(level) if isinstance(level, float) and level.is_integer() else level for level in levels]


def declared_order(data: Data) -> list[Any]:
    """The categories of a pandas categorical, or of any ordered one. Other libraries list theirs by chance."""
    if not isinstance(found := as_frame(data), Series) or found.is_plain:
        return []
    if index_of(data) is not None and found.dtype == "category":
        return plain_levels(found.dtype.categories)
    series = found.wrapped
    if series.dtype == nw.Enum:
        return plain_levels(list(series.dtype.categories))
    if series.implementation.is_pyarrow() and nw.is_ordered_categorical(series):
        return plain_levels(series.to_frame().to_pandas().iloc[:, 0].cat.categories)
    return []
