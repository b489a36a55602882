"""Which kind each column of a raw table is. ``kinds=`` overrides it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special, stats

from ..._core.arguments import one_of
from ..._core.categories import MOST_CATEGORIES, find_categories
from ..._core.data import Table, as_frame, column_labels, read_table
from ..._core.labels import are_numbers, has_no_name
from ..._core.summaries.outliers import is_wild, tamed, warn_of_fill_values
from ..._core.summaries.rounding import rounding_steps
from ..._core.types import Data, Floats
from ..transforms import read_transform
from .kinds import NAMES
from .links import LinkFunction
from .rows import find_copies, firsts_of, read_censoring

#: Numbers are grades if there are no more different ones than this, with so many rows for each.
_MOST_GRADES, _ROWS_A_GRADE = 12, 4
#: Whole numbers from zero are counts rather than grades if the highest has less than this share.
_THIN_TAIL = 0.03
#: Whole numbers are counts if zero is within so many sds of their mean, and their median is at most
#: this. Larger ones differ in nothing from an amount that is rounded to 1.
_SDS_FROM_ZERO, _LARGEST_MEDIAN = 4, 30
#: The interval of a larger count would be lost in the latent value's own rounding.
_LARGEST_COUNT = 1e9
#: Zero is a barrier if a Normal would have given a negative value with at least this probability.
_BARRIER = 0.95
#: Zeros are a heap if they number so many times what the next values suggest, and chance would
#: give so many less often than this.
_HEAP, _CHANCE = 3, 0.01
_FEWEST_ZEROS = 5
#: What pandas, Polars and R call the rows' numbers when they make a column of them.
_ROW_NUMBER_NAMES = {"level_0", "row_nr", "rownames", "id"}


@dataclass(frozen=True, eq=False)
class Recognised:
    """A table with its grades read as labels, without rows that are empty or only copies."""

    table: Table
    names: list[str]
    #: As ``FittedRows`` holds it.
    censoring: Floats | None

    @classmethod
    def of(
        cls, y: Data, kinds: Any, missing: str | None, censored: Any, scales: dict[str, Any]
    ) -> Self:
        """``scales`` has ``transform`` and ``bounds``, and ``resolution`` if that was passed."""
        frame, named = as_frame(y, "y")
        labels = column_labels(tuple(frame.columns) if named else None, frame.shape[1])
        told = _read_kinds(kinds, labels)
        for at in (at for at, name in told.items() if name == "category"):
            if frame.dtypes.iloc[at].kind not in "iuf":  # its labels are meant, whatever they are
                y = frame = frame.astype({frame.columns[at]: "category"})
        categories = dict(find_categories(y))
        for at, name in told.items():
            if name not in ("ordinal", "category") and are_numbers(categories.get(at, ())):
                categories.pop(at, None)
        table = read_table(y, categories=categories, missing=missing)
        warn_of_fill_values(table)
        censoring = read_censoring(censored, table)
        kept = _informative(table.values, censoring)
        numbers = ~np.isin(np.arange(table.width), list(categories))
        transform = read_transform(scales["transform"], scales["bounds"], table, numbers)

        names = []
        for at, column in enumerate(table.values[kept].T):
            known = column[~np.isnan(column)]
            if at in categories:
                ordered = getattr(frame.dtypes.iloc[at], "ordered", False)
                name = told.get(at, "ordinal" if ordered else "category")
                _require_labels(name, ordered or are_numbers(categories[at]), table.describe(at))
                if are_numbers(categories[at]) and not ordered:  # in rising order, they have a CDF
                    categories[at] = tuple(sorted(categories[at], key=float))  # type: ignore[arg-type]
            else:
                if at not in told and table.width > 1:
                    _refuse_row_numbers(labels[at], table.values[:, at], table.describe(at))
                is_censored = censoring is not None and not np.isnan(censoring[:, at]).all()
                link, bounds = transform.link(at), scales["bounds"]
                measured = "resolution" in scales or (link and not link.starts_at_zero)
                graded = not (is_censored or (isinstance(bounds, Mapping) and labels[at] in bounds))
                discrete = None if measured else _discrete_kind(known, graded, not is_censored)
                name = told.get(at) or discrete or _measured_kind(known, link, is_censored)
                _require_possible(name, known, table.describe(at), is_censored)
                if name in ("ordinal", "category"):
                    categories[at] = _levels(known)
            names.append(name)
        table = read_table(y, categories=dict(sorted(categories.items())), missing=missing)
        rows = Table(table.values[kept], table.columns, table.index[kept], False, table.categories)
        return cls(rows, names, None if censoring is None else censoring[kept])


def _informative(y: Floats, censoring: Floats | None) -> Any:
    copy_of = find_copies(y, [] if censoring is None else [censoring])
    kept = np.arange(len(y)) if copy_of is None else firsts_of(copy_of)
    return kept[~np.isnan(y[kept]).all(axis=1)] if not np.isnan(y).all() else kept


def _refuse_row_numbers(name: Hashable, y: Floats, where: str) -> None:
    """The clusters would follow them, as they would any other measurement."""
    name_as_read = str(name).strip().lower()
    # A measurement may be called an index too, but would not fill its range or rise in every row.
    counts_rows = name_as_read == "index" and (np.ptp(y) < len(y) or (np.diff(y) > 0).all())
    is_so_named = counts_rows or has_no_name(name) or name_as_read in _ROW_NUMBER_NAMES
    if is_so_named and (y == np.round(y)).all() and len(np.unique(y)) == len(y):
        raise ValueError(
            f"{where} looks like the rows' numbers. Drop it, or read the file with index_col=. "
            f"If it is a measurement, pass kinds={{{name!r}: 'real'}}."
        )


def _discrete_kind(y: Floats, may_be_graded: bool, may_be_heaped: bool) -> str | None:
    levels, counts = np.unique(y, return_counts=True)
    if len(levels) < 2:
        return None
    if may_be_graded and len(levels) <= min(_MOST_GRADES, len(y) / _ROWS_A_GRADE):
        rare_top = counts[-1] == 1 or (levels[0] == 0 and counts[-1] < _THIN_TAIL * len(y))
        if not (are_counts(y) and rare_top and len(levels) > 2):
            return "ordinal"
    if may_be_heaped and _has_heap_at_zero(y, levels):
        return "zero-inflated"
    is_near_zero = not _sds_above_zero(y) > _SDS_FROM_ZERO
    return "count" if are_counts(y) and counts.max() > 1 and is_near_zero else None


def are_counts(y: Floats) -> bool:
    steps = np.diff(np.unique(y))
    is_small = 0 <= y.min() <= y.max() < _LARGEST_COUNT and np.median(y) <= _LARGEST_MEDIAN
    return bool(is_small and _are_whole(y) and steps.min(initial=np.inf) == 1)


def _measured_kind(y: Floats, link: LinkFunction, censored: bool) -> str:
    if link or len(y) == 0 or y.min() < 0 or y.max() == 0:
        return "positive" if link.lower == 0 else "real"
    is_barrier = len(y) * special.log_ndtr(_sds_above_zero(y)) < np.log1p(-_BARRIER)
    return "positive" if is_barrier or censored else "real"


def _sds_above_zero(y: Floats) -> float:
    bulk = tamed(y[:, None])
    bulk = bulk / (bulk.max() or 1)
    return float(bulk.mean() / (bulk.std() or np.nan))


def _are_whole(y: Floats) -> bool:
    return bool(np.all(y == np.rint(y)))


def _has_heap_at_zero(y: Floats, levels: Floats) -> bool:
    zeros, others = np.sum(y == 0), y[y != 0]
    if zeros < _FEWEST_ZEROS or len(levels) < 3:
        return False
    step = rounding_steps(others[:, None])[0]
    # Nothing rounds to zero unless values come that close to it.
    if not np.abs(others[~is_wild(others)]).min() < 2.5 * step:
        return True
    nearby = [[np.sum(np.rint(others / step) == side * k) for k in (1, 2)] for side in (1, -1)]
    beside, beyond = max(nearby)
    # A count's frequencies may well go on rising to zero, as they rise from two to one.
    odds = _HEAP * max((beside + 1) / (beyond + 1), 1)
    share = odds / (odds + 1)
    return bool(stats.binom.sf(zeros - 1, zeros + beside, share) < _CHANCE)


def _levels(y: Floats) -> tuple[Hashable, ...]:
    levels = np.unique(y)
    return tuple(int(each) for each in levels) if _are_whole(levels) else tuple(levels.tolist())


def _read_kinds(kinds: Any, labels: list[Hashable]) -> dict[int, str]:
    if kinds is None:
        return {}
    if isinstance(kinds, pd.Series):
        kinds = kinds.to_dict()
    by_label = kinds if isinstance(kinds, Mapping) else dict.fromkeys(labels, kinds)
    for label in (label for label in by_label if label not in labels):
        raise ValueError(f"kinds names {label!r}, but the columns are {labels}.")
    return {labels.index(label): one_of("kinds", name, NAMES) for label, name in by_label.items()}


def _require_labels(name: str, ordered: bool, where: str) -> None:
    if name == "ordinal" and not ordered:
        raise ValueError(
            f"The labels of {where} have no order. Give them one, with "
            "pandas.Categorical(values, categories=[lowest, ..., highest], ordered=True)."
        )
    if name not in ("ordinal", "category"):
        raise ValueError(f"{where} holds text, so its kind cannot be {name!r}.")


def _require_possible(name: str, y: Floats, where: str, censored: bool) -> None:
    wrong = {"positive": y < 0, "count": (y < 0) | (y != np.rint(y)) | (y >= _LARGEST_COUNT)}.get(
        name
    )
    if wrong is not None and wrong.any():
        raise ValueError(f"{where} holds {y[wrong][0]:g}, so its kind cannot be {name!r}.")
    if censored and name not in NAMES[:3]:
        raise ValueError(f"{where} is censored, so its kind must be one of {NAMES[:3]}.")
    if name in ("ordinal", "category") and (count := len(np.unique(y))) > MOST_CATEGORIES:
        raise ValueError(
            f"{where} has {count:,} different values, past the limit of {MOST_CATEGORIES} for the "
            f"kind {name!r}. Take it as a measurement, or join its rare values."
        )
    if name == "zero-inflated" and len(np.unique(y[y != 0])) < 2:
        raise ValueError(f"{where} has no spread besides its zeros. Give it the kind 'ordinal'.")
