"""The bandwidth that a user gives, or that a rule takes from the data."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._arguments import one_of, positive_array, positive_definite
from .._data import Table
from .._moments import column_spreads, require_full_rank
from .._types import Floats
from .._warnings import DataWarning, warn
from .cross_validation import best_multiple
from .sample import Sample, read_per_column
from .shapes import Bandwidth, Gaussian, Kernel, from_sds
from .sheather_jones import sheather_jones
from .ties import usual_steps

_RULES = ("sheather-jones", "silverman", "scott", "cv")
_REMEDY = "Pass bandwidth as a number."
_FEWEST_EFFECTIVE_ROWS = 1.5


def read_bandwidth(
    given: Any, table: Table, sample: Sample, kernel: Kernel, cores: int
) -> Bandwidth:
    if given is None or isinstance(given, str):
        rule = None if given is None else one_of("bandwidth", given, _RULES)
        return from_sds(*_apply(rule, replace(table, values=sample.values), sample, cores), kernel)
    if np.ndim(given) < 2:
        widths = positive_array("bandwidth", read_per_column(given, table, "bandwidth"))
        _require_ordinary("bandwidth", widths)
        return Bandwidth(widths)
    if isinstance(given, pd.DataFrame) and table.columns is not None:
        names = list(table.columns)
        if not set(given.index) == set(given.columns) == set(names):
            raise ValueError(f"bandwidth must have {names} as its index and its columns.")
        given = given.loc[names, names]
    return from_sds(*_split(positive_definite("bandwidth", given, table.width)), kernel)


def _apply(rule: str | None, table: Table, sample: Sample, cores: int) -> tuple[Floats, Floats]:
    """The kernel's sds and correlations."""
    ranges = np.ptp(sample.values, axis=0)
    _require_ordinary("The range of y", ranges[ranges > 0])
    column_spreads(table, _REMEDY)
    n, width = sample.effective_size, sample.width
    if n < _FEWEST_EFFECTIVE_ROWS:
        warn(
            f"One row has {sample.weights.max():.1%} of the weight, which leaves a rule too little "
            f"to go on. {_REMEDY}",
            DataWarning,
        )
    columns = [sample.sorted_column(column) for column in range(width)]
    tamed = _pull_in_outliers(sample, columns) if width > 1 else sample
    correlation = _correlation(table, tamed) if width > 1 else np.ones((1, 1))
    chosen = rule or ("sheather-jones" if width == 1 else "cv")
    sds = np.array([_for_one_column(chosen, column) for column in columns])
    sds *= _best_for_normal(n, width) / _best_for_normal(n, 1)
    if rule not in (None, "cv"):
        return sds, correlation

    steps = usual_steps(sample.values)
    if chosen == "cv":
        start = from_sds(sds, correlation, Gaussian())
        sds *= best_multiple(sample if rule else tamed, start, steps, cores)
    # Any narrower, and the estimate has a spike at each rounded value.
    return np.maximum(sds, steps / 2), correlation


def _require_ordinary(name: str, sizes: Floats) -> None:
    """Their squares must neither overflow nor underflow."""
    for size in sizes[(sizes < 1e-140) | (sizes > 1e140)]:
        raise ValueError(f"{name} is {size:g}, outside 1e-140 to 1e140. Use other units.")


def _for_one_column(rule: str, column: Sample) -> float:
    sd, (lower, upper) = _sd(column), _quantiles(column, 0.25, 0.75)
    if rule == "sheather-jones" and upper > lower:
        return sheather_jones(column, min(sd, (upper - lower) / 1.349))
    factor = 1.06 if rule in ("scott", "cv") else 0.9
    return factor * (min(sd, (upper - lower) / 1.34) or sd) * column.effective_size**-0.2


def _best_for_normal(n: float, width: int) -> float:
    """The bandwidth of least integrated squared error, for standard Normal columns."""
    return (4 / ((width + 2) * n)) ** (1 / (width + 4))


def _pull_in_outliers(sample: Sample, columns: list[Sample]) -> Sample:
    """A far one can make two columns look collinear, or set the leave-one-out score alone."""
    lower, upper = np.transpose([_quantiles(column, 0.25, 0.75) for column in columns])
    fence = np.where(upper > lower, 5 * (upper - lower), np.inf)
    return replace(sample, values=np.clip(sample.values, lower - fence, upper + fence))


def _correlation(table: Table, sample: Sample) -> Floats:
    require_full_rank(replace(table, values=sample.values), _REMEDY)
    correlation = _split(sample.covariance())[1]
    if np.linalg.eigvalsh(correlation)[0] < 1e-15 * sample.width:
        raise ValueError(f"The rows with nearly all the weight are collinear. {_REMEDY}")
    return correlation


def _split(covariance: Floats) -> tuple[Floats, Floats]:
    sds = np.sqrt(np.diag(covariance))
    return sds, covariance / np.outer(sds, sds)


def _sd(column: Sample) -> float:
    return float(np.sqrt(column.covariance()[0, 0]))


def _quantiles(column: Sample, *levels: float) -> list[float]:
    """Of a sorted column. With equal weights these are R's and NumPy's default quantiles."""
    values, n = column.values[:, 0], column.effective_size
    if column.unequal_weights is None:
        return np.quantile(values, levels).tolist()
    # The mean of the values within a window of weight 1/n.
    ranks, quantiles = n * np.concatenate([[0], np.cumsum(column.weights)]), []
    for level in levels:
        shares = np.diff(np.clip(ranks - level * (n - 1), 0, 1)).round(12)
        anchor = values[shares.argmax()]  # so that tied values give exactly their value
        quantiles.append(float(anchor + shares @ (values - anchor)))
    return quantiles
