"""Priors, names and indexes as JSON. Reading builds only public priors, and registered families."""

import datetime
from collections.abc import Mapping
from dataclasses import fields
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from ..._core.value import Value, is_ours
from ..._core.warnings import DataWarning, warn
from ..._numerics.distributions import as_frozen
from ...families.contract import family_of
from ...process.finite import MOST_COMPONENTS

#: In this order, since each is a subclass of the next.
_MOMENTS: dict[str, Any] = {
    "Timestamp": pd.Timestamp,
    "datetime": datetime.datetime,
    "date": datetime.date,
    "time": datetime.time,
}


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
    if isinstance(value, np.ndarray | np.number | np.bool_):
        return value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, tuple):
        return {"tuple": [encode(item) for item in value]}
    if isinstance(value, Mapping):
        return {"pairs": [[encode(key), encode(item)] for key, item in value.items()]}
    for name, moment in _MOMENTS.items():
        if isinstance(value, moment):
            return {"moment": name, "text": value.isoformat()}
    warn(f"Labels of the type {type(value).__name__} are saved as text.", DataWarning)
    return str(value)


def decode(stored: Any) -> Any:
    match stored:
        case {"value": name, "fields": content}:
            return _prior_named(name)(**{field: decode(item) for field, item in content.items()})
        case {"tuple": items}:
            return tuple(map(decode, items))
        case {"pairs": pairs}:
            return {decode(key): decode(item) for key, item in pairs}
        case {"moment": name, "text": text}:
            return pd.Timestamp(text) if name == "Timestamp" else _MOMENTS[name].fromisoformat(text)
        case {"scipy": name, "args": args, "kwds": kwds} if _is_discrete(name):
            return getattr(stats, name)(*args, **kwds)
        case {"counts": counts, "chances": chances}:
            return stats.rv_discrete(values=(counts, chances))()
    return stored


def _prior_named(name: str) -> Any:
    families = {kind.__name__: kind for kind in family_of.registry}
    kind = families.get(name) or getattr(resolve_name("exactbayes"), name, None)
    if not (isinstance(kind, type) and issubclass(kind, Value)):
        raise ValueError(f"The fit has a prior of the type {name}, which is not defined here.")
    return kind


def encode_index(index: pd.Index) -> dict[str, Any]:
    if isinstance(index, pd.MultiIndex):
        return {"levels": [encode_index(index.get_level_values(i)) for i in range(index.nlevels)]}
    named = {"name": encode(index.name)}
    if isinstance(index, pd.RangeIndex):
        return named | {"range": [index.start, index.stop, index.step]}
    if isinstance(index, pd.CategoricalIndex):
        categories = encode_index(index.categories)
        return named | {"codes": index.codes.tolist(), "of": categories, "ordered": index.ordered}
    if isinstance(index, pd.IntervalIndex):
        ends = [encode_index(index.left), encode_index(index.right)]
        return named | {"ends": ends, "closed": index.closed}
    if isinstance(index, pd.PeriodIndex):
        return named | {"ordinals": index.asi8.tolist(), "freq": index.freqstr}
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        return named | {"labels": index.asi8.tolist(), "dtype": str(index.dtype)}
    return named | {"labels": [encode(label) for label in index], "dtype": str(index.dtype)}


def decode_index(stored: dict[str, Any]) -> pd.Index:
    match stored:
        case {"levels": levels}:
            return pd.MultiIndex.from_arrays([decode_index(level) for level in levels])
        case {"range": bounds}:
            index = pd.RangeIndex(*bounds)
        case {"codes": codes, "of": categories, "ordered": ordered}:
            index = pd.Index(pd.Categorical.from_codes(codes, decode_index(categories), ordered))
        case {"ends": [left, right], "closed": closed}:
            index = pd.IntervalIndex.from_arrays(decode_index(left), decode_index(right), closed)
        case {"ordinals": ordinals, "freq": freq}:
            index = pd.PeriodIndex.from_ordinals(ordinals, freq=freq)
        case _:
            labels = [decode(label) for label in stored["labels"]]
            index = pd.Index(labels, dtype=stored["dtype"], tupleize_cols=False)
    return index.rename(decode(stored["name"]))


def encode_dtypes(frame: pd.DataFrame) -> list[Any]:
    """Each column's name and dtype. A categorical one is held by an empty index of it."""
    return [
        [
            encode(name),
            encode_index(pd.Index([], dtype=dtype)) if dtype == "category" else str(dtype),
        ]
        for name, dtype in frame.dtypes.items()
    ]


def decode_dtypes(stored: list[Any]) -> dict[Any, Any]:
    return {
        decode(name): dtype if isinstance(dtype, str) else decode_index(dtype).dtype
        for name, dtype in stored
    }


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
