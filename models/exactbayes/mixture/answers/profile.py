"""What sets groups of rows apart, measured by the share of a column's variance that they explain.

That is the correlation ratio η². For categories, pooled over their indicators, it is Goodman and
Kruskal's (1954) τ. Numbers are winsorised first, so that a wild value decides nothing.
"""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from ..._core.data import column_labels
from ..._core.labels import are_numbers, with_numbers
from ..._core.observations import Observations
from ..._core.summaries.outliers import fences
from ..._core.types import Floats, Ints

#: Two columns count as one if their correlation is so near to ±1.
_COLLINEAR = 1e-9
#: Shares of variance are compared to so many decimals, so that rounding settles no tie.
_DECIMALS = 9


def profile_of(data: Observations, labels: Ints) -> pd.DataFrame:
    """A row for each statistic of each column, and a column for each group."""
    names, values = column_labels(data.columns, data.width), numbers_of(data)
    blocks = [_statistics(data, at, values[:, at], labels) for at in range(data.width)]
    order = np.argsort([-round(strength, _DECIMALS) for strength, _ in blocks], kind="stable")
    rows = [(names[at], name, row) for at in order for name, row in blocks[at][1]]
    keys = [
        pd.Index(each, dtype=object, tupleize_cols=False)
        for each in list(zip(*rows, strict=True))[:2]
    ]
    index = pd.MultiIndex.from_arrays(keys, names=["column", "statistic"])
    groups = pd.Index([*range(labels.max() + 1), "all", "explained"], name="cluster")
    return pd.DataFrame([row for _, _, row in rows], index, groups)


def explained_by_column(data: Observations, labels: Ints) -> Floats:
    """The share of each column's variance that the groups explain, leaving out its gaps."""
    values = numbers_of(data)
    return np.array(
        [
            _explained(
                _indicators(data, at) if at in data.categories else _winsorised(values[:, at]),
                labels,
            )
            for at in range(data.width)
        ]
    )


def best_pair(data: Observations, positions: list[int], labels: Ints) -> list[int]:
    """Of these columns of numbers, the two in whose plane the groups lie farthest apart.

    That is by Pillai's (1955) trace, tr(total⁻¹ between), so a column that only repeats the other
    adds nothing. A gap counts as its column's mean, and so against that column.
    """
    if len(positions) <= 2:
        return positions
    values = pd.DataFrame({at: _winsorised(data.y[:, at]) for at in positions})
    values = ((values - values.mean()) / values.std(ddof=0)).fillna(0)
    means = values.groupby(labels).transform("mean").to_numpy()
    total, between = values.to_numpy().T @ values.to_numpy(), means.T @ means
    own = np.outer(between.diagonal(), total.diagonal())
    areas = np.outer(total.diagonal(), total.diagonal()) - total**2
    traces = (own + own.T - 2 * total * between) / np.where(
        areas > _COLLINEAR * len(labels) ** 2, areas, np.inf
    )
    first, second = np.triu_indices(len(positions), 1)
    best = traces[first, second].round(_DECIMALS).argmax()
    return [positions[first[best]], positions[second[best]]]


def divisors_of(data: Observations) -> dict[str, Floats]:
    """What turns a column of counts into a rate."""
    names = data.row_data.keys() & {"trials", "exposure"} if data.width == 1 else ()
    return {name: data.row_data[name] for name in names}


def numbers_of(data: Observations) -> Floats:
    """The cells, with counts as rates, and labels that are numbers in place of their codes."""
    values = with_numbers(data.y, data.categories)
    for divisor in divisors_of(data).values():
        values = values / np.where(divisor > 0, divisor, np.nan)[:, None]
    return values


def _statistics(
    data: Observations, at: int, values: Floats, labels: Ints
) -> tuple[float, list[tuple[Hashable, list[float]]]]:
    """How telling one column is, and its rows of the profile."""

    def row(cells: Floats, statistic: str, scored: Floats) -> list[float]:
        series = pd.Series(cells).dropna()
        by_group = series.groupby(labels[series.index]).agg(statistic)
        whole = series.agg(statistic) if len(series) else np.nan
        return [*by_group.reindex(range(labels.max() + 1)), whole, _explained(scored, labels)]

    rows: list[tuple[Hashable, list[float]]]
    categories = data.categories.get(at)
    if categories is None:
        tame, suffix = _winsorised(values), " rate" * bool(divisors_of(data))
        rows = [(f"median{suffix}", row(values, "median", tame))]
        distances, scored = (
            np.abs(each - pd.Series(each).groupby(labels).transform("median").to_numpy())
            for each in (values, tame)
        )
        # The spread is shown only where it says more than the middle does.
        if (spread := row(distances, "median", scored))[-1] > rows[0][1][-1]:
            rows.append(("median deviation", spread))
        strength = rows[-1][1][-1]
    elif are_numbers(categories) and len(categories) > 2:
        rows = [("mean", row(values, "mean", values))]
        strength = rows[0][1][-1]
    else:
        cells = _indicators(data, at)
        rows = [
            (f"share of {label}", row(each, "mean", each))
            for label, each in zip(categories, cells.T, strict=True)
        ]
        strength = _explained(cells, labels)
    if (gaps := data.gaps[:, at].astype(float)).any():
        rows.append(("share missing", row(gaps, "mean", gaps)))
        # Each part of the column counts for the rows that show it.
        strength = max(strength * (1 - gaps.mean()), rows[-1][1][-1])
    return strength, rows


def _explained(values: Floats, labels: Ints) -> float:
    """Of the variance of one or more columns, which have their gaps in the same rows."""
    values = values.reshape(len(labels), -1)
    known = ~np.isnan(values[:, 0])
    if not known.any() or not np.ptp(values[known], axis=0).any():
        return 0.0
    centred = values[known] - values[known].mean(axis=0)
    means = pd.DataFrame(centred).groupby(labels[known]).transform("mean").to_numpy()
    return float(np.sum(means**2) / np.sum(centred**2))


def _indicators(data: Observations, at: int) -> Floats:
    codes = data.y[:, [at]]
    return np.where(np.isnan(codes), np.nan, codes == np.arange(len(data.categories[at])))


def _winsorised(column: Floats) -> Floats:
    known = column[~np.isnan(column)]
    return column.clip(*fences(known)) if len(known) else column
