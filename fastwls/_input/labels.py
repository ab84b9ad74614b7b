"""Ids of clusters, strata and groups, as integer codes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastwls._engine.codes import code_bytes, code_objects, code_pairs, code_range
from fastwls._engine.rows import Rows
from fastwls._input.frames import Frame, as_frame
from fastwls._input.read import common_index, live_rows
from fastwls._input.series import Series
from fastwls._types import Data

Codes = NDArray[np.int32]
Mask = NDArray[np.bool_]

# Integers whose range is at most this many times their number are coded by a table, not a hash.
DENSE_RANGE = 4
# Rows that usually suffice to show that one kind of id is not nested in another.
NESTING_SAMPLE = 4096


@dataclass(frozen=True)
class Labels:
    """Row i has the label keys[codes[i]], and every key occurs. A row marked `absent` has none, and code 0."""

    codes: Codes
    keys: NDArray[Any]
    absent: Mask | None


def encode(ids: Data, argument: str, ordered: bool = True, threads: int | None = 1) -> Labels:
    """Integers, text, dates or categoricals, in any order. The keys are sorted if `ordered`."""
    if type(ids) is np.ndarray and ids.ndim == 1 and ids.dtype.kind in "iub":
        return Labels(*code_values(ids, argument, ordered, threads), None)
    if isinstance(frame := as_frame(ids), Frame) and frame.shape[1] == 1:
        ids = frame.series(frame.keys[0]).native
    if (found := dictionary_of(ids)) is not None:
        positions, dictionary = found
        used = code_present(positions, positions < 0, argument, ordered, threads)
        return relabel(used, encode(dictionary[used.keys], argument, ordered))
    values, absent = label_values(ids, argument)
    if values.dtype.kind not in "OT":
        return code_present(values, absent, argument, ordered, threads)
    values = values.astype(object, copy=False)
    if absent is not None:
        values = np.where(absent, np.array(None), values)
    try:
        codes, firsts = code_objects(values)
    except TypeError as error:
        raise TypeError(f"{argument} must hold numbers, text or dates: {error}") from error
    distinct = Labels(codes, values[firsts], None)
    if not ordered and set(map(type, distinct.keys)) == {str}:
        return distinct
    nulls = np.fromiter(map(is_null, distinct.keys), bool, len(firsts))
    return relabel(distinct, code_present(distinct.keys, nulls, argument, True))


def read_labels(rows: Rows, ids: Data, argument: str, ordered: bool = True) -> Labels:
    """A label for each of the rows. Only a deleted row may lack one."""
    labels = encode(ids, argument, ordered, rows.threads)
    if len(labels.codes) != rows.count:
        raise ValueError(f"{argument} has {len(labels.codes):,} rows, but X has {rows.count:,}")
    common_index(rows.labels, ids, argument)
    if labels.absent is not None and (lacking := labels.absent & live_rows(rows)).any():
        raise ValueError(
            f"{argument} has a missing id in row {lacking.argmax()}: fill it in, or give the row zero weight"
        )
    return labels


def cross(first: Labels, second: Labels) -> Labels:
    """The pairs that occur. A key is the first code times the number of second keys, plus the second code."""
    count = len(second.keys)
    may_nest = owners_of(first, second, slice(NESTING_SAMPLE)) is not None
    if may_nest and (owners := owners_of(first, second, slice(None))) is not None:
        return Labels(second.codes, owners * np.int64(count) + np.arange(count), None)
    if len(first.keys) * count <= DENSE_RANGE * len(first.codes):
        return Labels(*code_pairs(first.codes, second.codes, len(first.keys), count), None)
    pairs = np.multiply(first.codes, count, dtype=np.int64)
    pairs += second.codes
    return Labels(*code_values(pairs, "ids", False), None)


def owners_of(outer: Labels, inner: Labels, part: slice) -> Codes | None:
    """The outer code of each inner one, if these rows give none of them two."""
    owners = np.zeros(len(inner.keys), np.int32)
    owners[inner.codes[part]] = outer.codes[part]
    return owners if (owners.take(inner.codes[part]) == outer.codes[part]).all() else None


def dictionary_of(ids: Data) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """Text, categories or a library's own type, as positions (negative if null) in a dictionary."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(ids).__mro__}
    if "pandas" in libraries and hasattr(ids, "dtype") and not isinstance(ids.dtype, np.dtype):
        array: Any = getattr(ids, "array", ids)
        positions, dictionary = (array.codes, array.categories) if ids.dtype == "category" else array.factorize()
        return positions, np.asarray(dictionary)
    if "polars" in libraries and hasattr(ids, "dtype"):
        import polars as pl

        if ids.dtype in (pl.String, pl.Categorical, pl.Enum):
            texts = ids.unique(maintain_order=True).drop_nulls().cast(pl.String)
            return ids.cast(pl.Enum(texts)).to_physical().cast(pl.Int32).fill_null(-1).to_numpy(), texts.to_numpy()
    if "pyarrow" in libraries and hasattr(ids, "dictionary_encode"):
        coded = ids.dictionary_encode()
        coded = coded.combine_chunks() if hasattr(coded, "chunks") else coded
        return coded.indices.cast("int32").fill_null(-1).to_numpy(), coded.dictionary.to_numpy(zero_copy_only=False)
    return None


def label_values(ids: Data, argument: str) -> tuple[NDArray[Any], Mask | None]:
    """The ids as a vector, and which of them are null. Nulls among objects are left to be found."""
    absent = None
    if isinstance(found := as_frame(ids), Series) and found.is_plain and isinstance(found.dtype, np.dtype):
        ids = found.native.to_numpy()
    elif isinstance(found, Series):
        if (series := found.wrapped).null_count():
            # Without its nulls, a column of integers does not turn into floats.
            absent, present = series.is_null().to_numpy(), series.drop_nulls().to_numpy()
            ids = np.zeros(len(series), present.dtype)
            ids[~absent] = present
        else:
            ids = series.to_numpy()
    elif isinstance(ids, np.ma.MaskedArray):
        absent = np.ma.getmaskarray(ids).ravel()
    elif isinstance(ids, list | tuple) and not set(map(type, ids)) <= {float}:
        # NumPy would turn NaN among text into "nan", 1 into "1", and large integers among floats into one another.
        whole = all(issubclass(kind, int | np.integer) for kind in set(map(type, ids)))
        ids = array if whole and (array := np.asarray(ids)).dtype.kind != "f" else np.asarray(ids, object)
    values = np.asarray(ids)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        hint = "only fit_formula looks up a column's name" if values.ndim == 0 else "combine several keys into one"
        raise ValueError(f"{argument} must have one id for each row, but its shape is {values.shape}: {hint}")
    if values.dtype.kind in "fcmM":
        absent = np.isnan(values) | (False if absent is None else absent)
    return values, absent


def is_null(value: object) -> bool:
    """None, NaN, NaT, or pandas' NA, which answers a comparison with itself."""
    same = value == value
    return value is None or not isinstance(same, bool | np.bool_) or not same


def relabel(rows: Labels, keys: Labels) -> Labels:
    """The rows under the labels that `keys` gives to each of their keys."""
    if len(keys.codes) == 0:
        return Labels(rows.codes, keys.keys, rows.absent)
    codes, absent = keys.codes.take(rows.codes), rows.absent
    if keys.absent is not None:
        absent = keys.absent.take(rows.codes) | (False if absent is None else absent)
    if absent is not None:
        codes[absent] = 0
    return Labels(codes, keys.keys, absent)


def code_present(
    values: NDArray[Any], absent: Mask | None, argument: str, ordered: bool, threads: int | None = 1
) -> Labels:
    if absent is None or not absent.any():
        return Labels(*code_values(values, argument, ordered, threads), None)
    codes = np.zeros(len(values), np.int32)
    codes[~absent], keys = code_values(values[~absent], argument, ordered, threads)
    return Labels(codes, keys, absent)


def code_values(
    values: NDArray[Any], argument: str, ordered: bool = True, threads: int | None = 1
) -> tuple[Codes, NDArray[Any]]:
    """Codes and keys of values with no nulls."""
    if len(values) == 0:
        return np.empty(0, np.int32), values
    kind = values.dtype.kind
    if kind in "iub" and (kind != "u" or values.max() < 2**63):
        longest = min(DENSE_RANGE * len(values), 2**31)
        if coded := code_range(np.ascontiguousarray(values, np.int64), longest, threads):
            return coded[0], coded[1].astype(values.dtype)
    if kind == "O":
        codes, firsts = code_objects(values)
    else:
        # Adding zero gives -0.0 the bits of 0.0.
        plain = np.ascontiguousarray(values.astype(np.float64) + 0.0 if kind == "f" else values)
        codes, firsts = code_bytes(plain.view(np.uint8).reshape(len(values), -1))
    if not ordered:
        return codes, values[firsts]
    try:
        order = np.argsort(values[firsts])
    except TypeError as error:
        raise TypeError(f"{argument} mixes ids that cannot be sorted together: {error}") from error
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    return ranks.take(codes), values[firsts[order]]
