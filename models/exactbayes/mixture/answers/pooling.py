"""Rubin's rules: one answer from the same analysis of several imputed tables.

The estimate is the mean of the m estimates. Its variance is their mean variance, plus 1 + 1/m times
the variance between them. The degrees of freedom are those of Barnard and Rubin (1999).
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from ..._core.arguments import positive, probability
from ..._core.data import as_frame, is_number, same_labels
from ..._core.labels import library_of
from ..._core.types import Data, Floats

_LAYOUT = "one entry for each imputed table, such as [result.params for result in results]"


def pool(
    estimates: Data, variances: Data, *, df: float = np.inf, prob: float = 0.95
) -> pd.DataFrame:
    """Combine the analyses of several imputed tables, by Rubin's rules.

    Run the same analysis on each table from ``fit.impute(draws=m)``, and pass the results here.
    Each estimate should be roughly Normal, so pool an odds ratio as its logarithm.

    Parameters
    ----------
    estimates : array-like
        One entry for each table: a number, or a vector, Series or dict with a number for each term.
        In a DataFrame or a 2-D array, rows are tables and columns are terms.
    variances : array-like
        The squared standard errors, in the same form, or a covariance matrix for each table. Terms
        are matched by name where both have names, and otherwise by position.
    df : float
        The degrees of freedom that the analysis would have with no missing values. For a
        regression, that is the number of rows less the number of coefficients.
    prob : float
        The interval's coverage.

    Returns
    -------
    pandas.DataFrame
        A row for each term, with its ``estimate``, its standard error ``se``, its degrees of
        freedom ``df``, the ``lower`` and ``upper`` ends of its t interval, and ``fmi``, the
        fraction of missing information.

    References
    ----------
    Barnard, J. and Rubin, D. B. (1999). Small-sample degrees of freedom with multiple imputation.
    Biometrika 86, 948–955.

    Examples
    --------
    >>> import exactbayes as eb
    >>> slopes, variances = [1.2, 0.8, 1.5, 1.1, 0.7], [0.09, 0.11, 0.1, 0.12, 0.08]
    >>> eb.pool(slopes, variances, df=23).round(2)
          estimate    se   df  lower  upper   fmi
    term
    0         1.06  0.47  5.5  -0.12   2.24  0.66
    """
    prob = probability("prob", prob)
    df = np.inf if is_number(df) and df == np.inf else positive("df", df)
    given = _read(estimates, "estimates")
    spread = _read(variances, "variances")
    if (m := len(given.table)) < 2:
        raise ValueError(f"Pooling needs at least two imputed tables, and estimates has {m}.")
    values, within = given.table.to_numpy(), _matched(spread, given).mean(axis=0)

    estimate = values.mean(axis=0)
    between = (1 + 1 / m) * (values - values[0]).var(axis=0, ddof=1)
    total = within + between
    from_gaps = np.divide(between, total, out=np.zeros_like(total), where=total > 0)
    observed_df = np.inf if df == np.inf else (df + 1) / (df + 3) * df * (1 - from_gaps)
    with np.errstate(divide="ignore"):
        pooled_df = 1 / (from_gaps**2 / (m - 1) + 1 / observed_df)
    reach = np.where(pooled_df > 0, stats.t.isf((1 - prob) / 2, pooled_df), np.inf) * np.sqrt(total)
    columns = {
        "estimate": estimate,
        "se": np.sqrt(total),
        "df": pooled_df,
        "lower": estimate - reach,
        "upper": estimate + reach,
        "fmi": from_gaps + (1 - from_gaps) * 2 / (pooled_df + 3),
    }
    terms = given.table.columns
    return pd.DataFrame(columns, terms if terms.nlevels > 1 else terms.rename("term"))


class _Results(NamedTuple):
    #: Rows are imputed tables, and columns are terms.
    table: pd.DataFrame
    named: bool
    #: Whether every table lists the terms in the same order, so that a position means one term.
    in_order: bool = True


def _read(values: Data, name: str) -> _Results:
    if isinstance(values, Mapping | pd.DataFrame | pd.Series) or library_of(values) == "polars":
        results = _from_table(values, name)
    elif isinstance(values, Iterable) and not isinstance(values, str):
        results = _from_entries([_entry(each, name) for each in values], name)
    else:
        raise TypeError(f"{name} must have {_LAYOUT}; got {values!r}.")
    cells = results.table.to_numpy(object)
    for (row, column), cell in np.ndenumerate(cells):
        if not (
            is_number(cell) and np.isfinite(float(cell)) and (cell >= 0 or name != "variances")
        ):
            wanted = "finite numbers" + " that are not negative" * (name == "variances")
            raise ValueError(
                f"{name} must hold {wanted}, but has {cell!r} for the term "
                f"{results.table.columns[column]!r} in the table at position {row}."
            )
    return results._replace(table=results.table.astype(float))


def _from_table(values: Data, name: str) -> _Results:
    table, named = as_frame(values, name)
    if table.index.inferred_type != "integer":
        # Labelled rows are more likely to be terms, unless the columns clearly are.
        numbered = table.columns.inferred_type == "integer" or table.columns.has_duplicates
        if isinstance(values, pd.Series) or numbered or same_labels(table.index, table.columns):
            raise ValueError(
                f"The rows of {name} are labelled {table.index[:3].tolist()}, which look like "
                f"terms. It must have {_LAYOUT}. In a DataFrame, rows are tables: .T turns it."
            )
    _require_distinct(table.columns, name)
    # A lone column's name, such as "variance", is no term's name.
    return _Results(table, named and len(np.shape(values)) != 1)


def _entry(entry: Any, name: str) -> Any:
    """One table's results, as a Series if its terms have names, and else as a vector."""
    if isinstance(entry, Mapping):
        return pd.Series(entry)
    if isinstance(entry, pd.Series):
        return entry
    array = np.ma.filled(np.ma.asarray(entry, dtype=object), np.nan)
    if array.ndim < 2:
        return np.atleast_1d(array)
    if name != "variances" or array.shape != (len(array),) * 2:
        wanted = "a vector" + " or a square covariance matrix" * (name == "variances")
        raise ValueError(f"An entry of {name} has shape {array.shape}, but {wanted} is needed.")
    if not isinstance(entry, pd.DataFrame):
        return array.diagonal()
    if not same_labels(entry.index, entry.columns):
        raise ValueError("A covariance matrix must name each term once, in its rows and columns.")
    return pd.Series(entry[entry.index].to_numpy().diagonal(), entry.index)


def _from_entries(entries: list[Any], name: str) -> _Results:
    named = [entry for entry in entries if isinstance(entry, pd.Series)]
    if not named:
        if len(sizes := sorted({len(entry) for entry in entries})) > 1:
            raise ValueError(f"The entries of {name} differ in their number of terms: {sizes}.")
        return _Results(pd.DataFrame([entry.tolist() for entry in entries]), named=False)
    if len(named) < len(entries):
        raise ValueError(f"Some entries of {name} name their terms, and some do not.")
    terms = named[0].index
    for position, entry in enumerate(named):
        _require_distinct(entry.index, name)
        _require_same(entry.index, terms, f"Entries {position} and 0 of {name}")
    table = pd.DataFrame([entry.reindex(terms).tolist() for entry in named], columns=terms)
    return _Results(table, True, all(entry.index.equals(terms) for entry in named))


def _matched(variances: _Results, estimates: _Results) -> Floats:
    """In the order of the estimates' terms. The order of the tables changes no answer."""
    table, terms = variances.table, estimates.table.columns
    if variances.named and estimates.named:
        _require_same(table.columns, terms, "variances and estimates")
        table = table.iloc[:, table.columns.get_indexer(terms)]
    elif not (variances.in_order and estimates.in_order):
        raise ValueError(
            "The terms' order changes from table to table, so they cannot be matched by position. "
            "Name them in both estimates and variances."
        )
    if table.shape != estimates.table.shape:
        raise ValueError(
            f"As (tables, terms), estimates has shape {estimates.table.shape} and variances has "
            f"shape {table.shape}. Each must have {_LAYOUT}."
        )
    values = table.to_numpy()
    symmetric = len(terms) == len(values) and np.allclose(values, values.T, rtol=1e-12, atol=0)
    if symmetric and not variances.named and np.ptp(values) > 0:
        raise ValueError(
            "variances is square and symmetric, so it looks like a single covariance matrix. Pass "
            "one for each table or, if its rows are tables, a DataFrame with the terms' names."
        )
    return values


def _require_distinct(terms: pd.Index, name: str) -> None:
    if terms.has_duplicates:
        raise ValueError(f"{name} has more than one term named {terms[terms.duplicated()][0]!r}.")


def _require_same(terms: pd.Index, others: pd.Index, where: str) -> None:
    if odd := set(terms) ^ set(others):
        raise ValueError(f"{where} have different terms: only one has {sorted(odd, key=str)}.")
