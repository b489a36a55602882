"""Priors, labels, indexes and tables as JSON.

Whatever is encoded comes back whole, and anything else is refused. Reading builds only public
priors, registered families and the types that are listed here.
"""

import datetime
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import fields, replace
from decimal import Decimal
from fractions import Fraction
from pkgutil import resolve_name
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
from dateutil import tz  # type: ignore[import-untyped]
from scipy import stats

from ..._core.data import column_labels
from ..._core.observations import Observations
from ..._core.value import Value, is_ours
from ..._core.warnings import DataWarning, warn
from ..._numerics.distributions import as_frozen
from ...families.contract import family_of
from ...process.finite import MOST_COMPONENTS
from ..cells.kinds import STORED

#: In this order, since each is a subclass of the next.
_MOMENTS: dict[str, Any] = {
    "Timestamp": pd.Timestamp,
    "datetime": datetime.datetime,
    "date": datetime.date,
    "time": datetime.time,
}
#: Other labels: each one's class, and the arguments that make it again.
_LABELS: dict[str, tuple[Any, Callable[[Any], tuple[Any, ...]]]] = {
    "Interval": (pd.Interval, lambda x: (x.left, x.right, x.closed)),
    "Period": (pd.Period, lambda x: (None, x.freqstr, x.ordinal)),
    "Timedelta": (pd.Timedelta, lambda x: (x.to_timedelta64(),)),
    "timedelta": (datetime.timedelta, lambda x: (x.days, x.seconds, x.microseconds)),
    "timedelta64": (np.timedelta64, lambda x: (x.astype(np.int64), np.datetime_data(x.dtype))),
    "datetime64": (np.datetime64, lambda x: (x.astype(np.int64), np.datetime_data(x.dtype))),
    "Decimal": (Decimal, lambda x: (str(x),)),
    "Fraction": (Fraction, lambda x: (x.numerator, x.denominator)),
    "complex": (complex, lambda x: (x.real, x.imag)),
    "UUID": (UUID, lambda x: (str(x),)),
    "bytes": (bytes, lambda x: (x.decode("latin-1"), "latin-1")),
    "frozenset": (frozenset, lambda x: (tuple(x),)),
    "NA": (type(pd.NA), lambda x: ()),
}
#: How pandas and Arrow refuse a dtype, or values that do not suit it.
_CAST_ERRORS = TypeError, ValueError, LookupError, ArithmeticError, NotImplementedError


def encode(value: Any) -> Any:
    if isinstance(value, Value):
        # A user's subclass is saved as the class above it, which any reader has.
        kind = next(x for x in type(value).__mro__ if is_ours(x) or x in family_of.registry)
        content = {field.name: getattr(value, field.name) for field in fields(kind) if field.init}
        return {
            "value": kind.__name__,
            "fields": {
                name: _encode_components(item) if name == "components" else encode(item)
                for name, item in content.items()
            },
        }
    if isinstance(value, np.float64):
        return float(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple):
        return {"tuple": [encode(item) for item in value]}
    if isinstance(value, Mapping):
        return {"pairs": [[encode(key), encode(item)] for key, item in value.items()]}
    if value is pd.NaT:
        return {"moment": "Timestamp", "text": "NaT"}
    for name, moment in _MOMENTS.items():
        if isinstance(value, moment):
            stored = {"moment": name, "text": value.isoformat()}
            if isinstance(value, datetime.datetime) and value.tzinfo is not None:
                stored["zone"] = _zone_name(value.tzinfo)
            return stored | ({"unit": value.unit} if name == "Timestamp" else {})
    for name, (label, arguments) in _LABELS.items():
        if isinstance(value, label):
            return {"label": name, "args": [encode(item) for item in arguments(value)]}
    if isinstance(value, np.ndarray | np.number | np.bool_) and value.dtype != np.longdouble:
        return value.tolist()
    raise _refusal(f"it holds {value!r}, of the type {type(value).__name__}")


def decode(stored: Any) -> Any:
    match stored:
        case {"value": name, "fields": content}:
            return _prior_named(name)(**{field: decode(item) for field, item in content.items()})
        case {"tuple": items}:
            return tuple(map(decode, items))
        case {"pairs": pairs}:
            return {decode(key): decode(item) for key, item in pairs}
        case {"moment": name, "text": text}:
            read = pd.Timestamp if name == "Timestamp" else _MOMENTS[name].fromisoformat
            moment = read(text).as_unit(stored["unit"]) if "unit" in stored else read(text)
            return moment.astimezone(_zone_named(stored["zone"])) if "zone" in stored else moment
        case {"label": name, "args": args}:
            return _LABELS[name][0](*map(decode, args))
        case {"scipy": name, "args": args, "kwds": kwds} if _is_discrete(name):
            return getattr(stats, name)(*args, **kwds)
        case {"counts": counts, "chances": chances}:
            return stats.rv_discrete(values=(counts, chances))()
    return stored


def _prior_named(name: str) -> Any:
    families = {kind.__name__: kind for kind in (*family_of.registry, *STORED)}
    kind = families.get(name) or getattr(resolve_name("exactbayes"), name, None)
    if not (isinstance(kind, type) and issubclass(kind, Value)):
        raise ValueError(f"The fit has a prior of the type {name}, which is not defined here.")
    return kind


def _refusal(cause: str) -> TypeError:
    return TypeError(
        f"The fit cannot be saved whole, since {cause}. Convert that to text or plain numbers, "
        "as with .astype(str), and fit again."
    )


# Indexes, which also serve to hold a column's cells.


def encode_index(index: pd.Index) -> dict[str, Any]:
    if isinstance(index, pd.MultiIndex):
        levels = [encode_index(level) for level in index.levels]
        return {"of_levels": levels, "codes": [codes.tolist() for codes in index.codes]}
    stored = {"name": encode(index.name)} | _encode_labels(index)
    # pandas has more dtypes than any list could keep up with, so each index is read back.
    # Objects, and so categories, may not even equal their own copies.
    again = decode_index(stored)
    if not (index.dtype.name in ("object", "category") or again.equals(index)):
        raise _refusal(f"values of the dtype {index.dtype} would change")
    return stored


def _encode_labels(index: pd.Index) -> dict[str, Any]:
    if isinstance(index, pd.RangeIndex):
        return {"range": [index.start, index.stop, index.step]}
    if isinstance(index, pd.CategoricalIndex):
        categories = encode_index(index.categories)
        return {"codes": index.codes.tolist(), "of": categories, "ordered": index.ordered}
    if isinstance(index, pd.IntervalIndex):
        ends = [encode_index(index.left), encode_index(index.right)]
        return {"ends": ends, "closed": index.closed}
    if isinstance(index, pd.PeriodIndex):
        return {"ordinals": index.asi8.tolist(), "freq": index.freqstr}
    typed = {"dtype": _encode_dtype(index.dtype)}
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        return typed | {"labels": index.asi8.tolist(), "freq": _frequency_name(index)}
    if _is_dictionary(index.dtype):
        array = index.array.__arrow_array__().combine_chunks()
        values = encode_index(pd.Index(pd.arrays.ArrowExtensionArray(array.dictionary)))
        return typed | {"codes": array.indices.to_pylist(), "dictionary": values}
    return typed | {"labels": [encode(label) for label in index]}


def _frequency_name(index: pd.Index) -> str | None:
    """None if no name says all, as for business days with holidays. The labels do not need it."""
    with suppress(ValueError):
        if pd.tseries.frequencies.to_offset(index.freqstr) == index.freq:
            return index.freqstr
    return None


def decode_index(stored: dict[str, Any]) -> pd.Index:
    match stored:
        case {"of_levels": levels, "codes": codes}:
            levels = [decode_index(level) for level in levels]
            return pd.MultiIndex(levels, codes, names=[level.name for level in levels])
        case {"levels": levels}:  # formats 1 and 2
            return pd.MultiIndex.from_arrays([decode_index(level) for level in levels])
        case {"range": bounds}:
            index = pd.RangeIndex(*bounds)
        case {"codes": codes, "of": categories, "ordered": ordered}:
            index = pd.Index(pd.Categorical.from_codes(codes, decode_index(categories), ordered))
        case {"codes": codes, "dictionary": values, "dtype": dtype}:
            import pyarrow as pa  # type: ignore[import-untyped]

            kind = _decode_dtype(dtype).pyarrow_dtype
            values = decode_index(values).array.__arrow_array__().combine_chunks()
            codes = pa.array(codes, kind.index_type)
            array = pa.DictionaryArray.from_arrays(codes, values, ordered=kind.ordered)
            index = pd.Index(pd.arrays.ArrowExtensionArray(array))
        case {"ends": [left, right], "closed": closed}:
            index = pd.IntervalIndex.from_arrays(decode_index(left), decode_index(right), closed)
        case {"ordinals": ordinals, "freq": freq}:
            index = pd.PeriodIndex.from_ordinals(ordinals, freq=freq)
        case _:
            labels = _cast_or_warn(_objects(map(decode, stored["labels"])), stored["dtype"])
            index = pd.Index(labels, dtype=labels.dtype)
            if stored.get("freq"):
                index = type(index)(index, freq=stored["freq"])
    return index.set_names([decode(stored["name"])])


def _objects(values: Any) -> pd.Series:
    return pd.Series(np.fromiter(values, dtype=object), dtype=object)


# Tables. Their cells are in the array ``y`` already, as doubles and codes.


def encode_source(data: Observations) -> dict[str, Any] | None:
    """The table's columns and dtypes, and the cells of any column that ``y`` does not give back.

    A double drops the last digits of a large integer, and an unknown label is held as a gap.
    """
    if data.source is None:
        return None
    dtypes = [_encode_dtype(dtype) for dtype in data.source.dtypes]
    plain = _plain_columns(data, data.source.columns)
    cells = [
        None if _gives_back(held, dtype, given) else encode_index(pd.Index(given, given.dtype))
        for held, dtype, (_, given) in zip(plain, dtypes, data.source.items(), strict=True)
    ]
    return {"columns": encode_index(data.source.columns), "dtypes": dtypes, "cells": cells}


def with_source(data: Observations, stored: dict[str, Any] | None) -> Observations:
    if stored is None:
        return data
    names = decode_index(stored["columns"])
    parts = zip(_plain_columns(data, names), stored["dtypes"], stored["cells"], strict=True)
    columns = [
        _cast_or_warn(held, dtype) if cells is None else _column_of(decode_index(cells))
        for held, dtype, cells in parts
    ]
    source = pd.DataFrame(dict(enumerate(columns))).set_axis(names, axis=1)
    return replace(data, source=source.set_axis(data.index))


def _column_of(index: pd.Index) -> pd.Series:
    return pd.Series(index, dtype=index.dtype)


def _plain_columns(data: Observations, names: pd.Index) -> list[pd.Series]:
    """The named columns as ``y`` has them, with labels in place of codes."""
    held = pd.Index(_objects(column_labels(data.columns, data.width)), dtype=object)
    return [data.column(at) for at in held.get_indexer(pd.Index(_objects(names), dtype=object))]


def _gives_back(held: pd.Series, dtype: Any, given: pd.Series) -> bool:
    if _is_dictionary(given.dtype):  # it also has an order, and unused values
        return False
    try:
        again = _cast(held, _decode_dtype(dtype))
    except _CAST_ERRORS:
        return False
    # Among objects, 1 equals 1.0 and None equals NaN.
    same_types = given.dtype != object or list(map(type, again)) == list(map(type, given))
    return same_types and again.equals(given.reset_index(drop=True))


def upgraded(description: dict[str, Any]) -> dict[str, Any]:
    """A description with ``source``, in place of the ``dtypes`` that format 2 has.

    That format wrote intervals, periods, durations and decimals among a prior's labels as text.
    Their column's dtype says what they were.
    """
    if "source" in description or description.get("dtypes") is None:
        return {"source": None} | description
    description = description | {"prior": deepcopy(description["prior"])}
    dtypes = {decode(name): dtype for name, dtype in description["dtypes"]}
    base = description["prior"]["fields"]["base"]
    blocks = [(next(iter(dtypes)), base)]
    if base["value"] == "Independent":
        pairs = base["fields"]["blocks"]["pairs"]
        blocks = [(decode(block["fields"]["columns"])[0], block) for _, block in pairs]
    for name, block in blocks:
        if block["value"] == "DirichletCategorical":
            labels = _restored(decode(block["fields"]["categories"]), dtypes[name])
            block["fields"]["categories"] = encode(labels)
    source = {"dtypes": list(dtypes.values()), "cells": [None] * len(dtypes)}
    names = encode_index(pd.Index(list(dtypes)))
    return description | {"source": source | {"columns": names}}


def _restored(labels: tuple[Any, ...], stored_dtype: Any) -> tuple[Any, ...]:
    if isinstance(stored_dtype, dict):
        known = _decode_dtype(stored_dtype).categories.tolist()
    elif re.match("interval|period|timedelta|duration|decimal", stored_dtype):
        known = _cast_or_warn(_objects(labels), stored_dtype).tolist()
    else:
        return labels
    by_text = {str(label): label for label in known} | {label: label for label in known}
    return tuple(by_text.get(label, label) for label in labels)


# Dtypes.


def _encode_dtype(dtype: Any) -> Any:
    """Its name, where that says all. A categorical one is held by an empty index of it."""
    if isinstance(dtype, pd.CategoricalDtype):
        return encode_index(pd.Index(pd.Categorical.from_codes([], dtype=dtype)))
    if isinstance(dtype, pd.DatetimeTZDtype):
        return f"datetime64[{dtype.unit}, {_zone_name(dtype.tz)}]"
    if isinstance(dtype, pd.IntervalDtype):
        return f"interval[{_encode_dtype(dtype.subtype)}, {dtype.closed}]"
    if isinstance(dtype, pd.StringDtype) and dtype != _decode_dtype(str(dtype)):
        return {"storage": dtype.storage, "nan": dtype.na_value is not pd.NA}
    with suppress(*_CAST_ERRORS):
        if _decode_dtype(str(dtype)) == dtype:
            return str(dtype)
    raise _refusal(f"it holds values of the dtype {dtype}")


def _decode_dtype(stored: Any) -> Any:
    """pandas cannot read back every name that it gives to a dtype."""
    match stored:
        case {"storage": storage, "nan": nan}:
            return pd.StringDtype(storage, np.nan) if nan else pd.StringDtype(storage)
        case dict():
            return decode_index(stored).dtype
    if stored.endswith("[pyarrow]"):
        return pd.ArrowDtype(_arrow_type(stored.removesuffix("[pyarrow]")))
    if found := re.fullmatch(r"datetime64\[(\w+), (.+)\]", stored):
        return pd.DatetimeTZDtype(found[1], _zone_named(found[2]))
    if found := re.fullmatch(r"interval\[(.+), (\w+)\]", stored):
        return pd.IntervalDtype(_decode_dtype(found[1]), found[2])
    if found := re.fullmatch(r"Sparse\[(\w+), (True|-?\d[\d.e+-]*)\]", stored):
        return pd.SparseDtype(found[1], json.loads(found[2].lower()))
    return pd.api.types.pandas_dtype(stored)


def _arrow_type(name: str) -> Any:
    import pyarrow as pa

    if found := re.fullmatch(r"dictionary<values=(.+), indices=(\w+), ordered=([01])>", name):
        return pa.dictionary(_arrow_type(found[2]), _arrow_type(found[1]), found[3] == "1")
    if found := re.fullmatch(r"(decimal\d+)\((\d+), (-?\d+)\)", name):
        return getattr(pa, found[1])(int(found[2]), int(found[3]))
    if found := re.fullmatch(r"timestamp\[(\w+), tz=(.+)\]", name):
        return pa.timestamp(found[1], found[2])
    if found := re.fullmatch(r"fixed_size_binary\[(\d+)\]", name):
        return pa.binary(int(found[1]))
    return pa.type_for_alias(name)


def _is_dictionary(dtype: Any) -> bool:
    return str(dtype).startswith("dictionary<")


def _zone_name(zone: datetime.tzinfo) -> str:
    # A fixed offset may have been given any name, even that of a real zone.
    fixed = isinstance(zone, datetime.timezone)
    name = str(datetime.timezone(zone.utcoffset(None)) if fixed else zone)  # type: ignore[arg-type]
    try:
        _zone_named(name)
    except _CAST_ERRORS:
        raise _refusal(f"the time zone {zone!r} has no name to find it by") from None
    return name


def _zone_named(name: str) -> Any:
    if found := re.fullmatch(r"tzfile\('(?:.*zoneinfo[^/]*/)?(.+)'\)", name):
        name = f"dateutil/{found[1]}"
    elif found := re.fullmatch(r"tzoffset\((?:None|'(.*)'), (-?\d+)\)", name):
        return tz.tzoffset(found[1], int(found[2]))
    elif found := re.fullmatch(r"pytz\.FixedOffset\((-?\d+)\)", name):
        return datetime.timezone(datetime.timedelta(minutes=int(found[1])))
    return tz.tzutc() if name == "tzutc()" else pd.DatetimeTZDtype(tz=name).tz


def _cast(cells: pd.Series, dtype: Any) -> pd.Series:
    """As ``astype``, which cannot take decimals from doubles, or intervals from their text."""
    if _is_dictionary(dtype):
        kind = dtype.pyarrow_dtype
        values = _cast(cells, pd.ArrowDtype(kind.value_type)).array.__arrow_array__()
        return pd.Series(pd.arrays.ArrowExtensionArray(values.dictionary_encode().cast(kind)))
    if isinstance(dtype, pd.ArrowDtype) and dtype.type is Decimal:
        cells = _objects(None if pd.isna(cell) else Decimal(str(cell)) for cell in cells)
    elif isinstance(dtype, pd.ArrowDtype) and dtype.kind == "m":
        cells = _objects(pd.Timedelta(cell) if isinstance(cell, str) else cell for cell in cells)
    elif isinstance(dtype, pd.IntervalDtype) and all(isinstance(cell, str) for cell in cells):
        ends = zip(*(cell[1:-1].split(", ") for cell in cells), strict=True)
        left, right = (pd.Index(end).astype(dtype.subtype) for end in ends)
        return pd.Series(pd.IntervalIndex.from_arrays(left, right, dtype.closed))
    elif isinstance(dtype, pd.CategoricalDtype):
        codes = {label: code for code, label in enumerate(dtype.categories)}
        found = [codes.get(cell, -1) for cell in cells]
        return pd.Series(pd.Categorical.from_codes(found, dtype=dtype))
    elif dtype.kind in "mM" and pd.api.types.infer_dtype(cells) == "integer":
        return _column_of(pd.Index(cells.to_numpy(np.int64), dtype=dtype))
    with np.errstate(invalid="raise"):
        return cells.astype(dtype)


def _cast_or_warn(cells: pd.Series, stored_dtype: Any) -> pd.Series:
    """A fit is worth more than a dtype that format 2 could not record, or that is absent here."""
    try:
        return _cast(cells, _decode_dtype(stored_dtype))
    except (*_CAST_ERRORS, ImportError) as error:
        warn(f"Values of the dtype {stored_dtype} are left as stored: {error}", DataWarning)
        return cells


def _encode_components(frozen: Any) -> dict[str, Any]:
    """One of SciPy's own by its name, and any other by its probabilities."""
    every = np.arange(MOST_COMPONENTS + 1)
    chances = as_frozen(frozen).pmf(every)
    name = frozen.dist.name if isinstance(frozen, stats.distributions.rv_frozen) else None
    if _is_discrete(name) and type(getattr(stats, str(name))) is type(frozen.dist):
        kwds = {key: np.asarray(value).tolist() for key, value in frozen.kwds.items()}
        named = {"scipy": name, "args": [np.asarray(a).tolist() for a in frozen.args], "kwds": kwds}
        if np.array_equal(decode(named).pmf(every), chances):  # its support may have been changed
            return named
    counts = np.flatnonzero(chances)
    return {"counts": counts.tolist(), "chances": chances[counts].tolist()}


def _is_discrete(name: Any) -> bool:
    return isinstance(getattr(stats, str(name), None), stats.rv_discrete)
