"""A table of draws, with a row for each draw and a column for each element, as Stan's or JAGS's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core.labels import from_polars, library_of

#: What CmdStanPy, R's posterior, ArviZ and ggmcmc call the columns that say where a row belongs.
_CHAIN = ("chain__", ".chain", "chain", "Chain")
_ORDER = (
    "iter__", ".iteration", "iteration", "Iteration", "iter", "draw__", ".draw", "draw",
)  # fmt: skip


def as_table(draws: Any) -> pd.DataFrame | None:
    """None unless the draws are a table, or a dict of columns among which is the chain."""
    if library_of(draws) == "polars":
        return from_polars(draws)
    if isinstance(draws, dict) and draws.keys() & _CHAIN:
        shapes = {np.shape(column) for column in draws.values()}
        if len(shapes) == 1 and len(shapes.pop()) == 1:
            return pd.DataFrame({name: np.asarray(column) for name, column in draws.items()})
    if not isinstance(draws, pd.DataFrame):
        return None
    levels = [name for name in draws.index.names if name in _CHAIN + _ORDER and name not in draws]
    return draws.reset_index(levels) if levels else draws


def columns_of(table: pd.DataFrame) -> Mapping[str, NDArray[Any]]:
    """Each column with the shape (chain, draw), or (draw,) if the chains cannot be told apart."""
    if not len(table):
        raise ValueError("The table of draws has no rows.")
    if not table.columns.is_unique:
        twice = table.columns[table.columns.duplicated()][0]
        raise ValueError(f"The table of draws has two columns named {twice!r}.")
    if ".log_weight" in table:
        raise ValueError("The draws have weights, in .log_weight. Resample them first.")
    chain, order = _chain_column(table), _order_columns(table)
    rows = _rows(table, chain, order)
    others = table.drop(columns=[name for name in (chain, *order) if name])
    return {str(name): _values(column)[rows] for name, column in others.items()}


def note_on_order(table: pd.DataFrame) -> list[str]:
    """Shuffled rows hide their autocorrelation, so the standard errors would be too small."""
    note = "The table has no column of iterations, so its rows are taken to be in the order drawn."
    return [] if _order_columns(table) else [note]


def _chain_column(table: pd.DataFrame) -> str | None:
    return next((name for name in _CHAIN if name in table and not _is_measured(table[name])), None)


def _order_columns(table: pd.DataFrame) -> list[str]:
    return [name for name in _ORDER if name in table and not _is_measured(table[name])]


def _is_measured(column: pd.Series) -> bool:
    """A column of fractions is a variable, whatever it is called."""
    return column.dtype.kind == "f" and bool((column.dropna() % 1 != 0).any())


def _rows(table: pd.DataFrame, chain: str | None, order: list[str]) -> NDArray[np.intp]:
    """The positions of the rows, by chain and then by iteration."""
    for name in filter(None, (chain, *order)):
        if table[name].isna().any():
            raise ValueError(f"The table of draws has missing values in its column {name!r}.")
    chains = pd.factorize(table[chain], sort=True)[0] if chain else np.zeros(len(table), int)
    # Without a column for it, the index still holds the order of rows that were sorted or shuffled.
    counters = [pd.to_numeric(table[name]).to_numpy() for name in order]
    counters += [table.index.to_numpy()] * (not order and table.index.dtype.kind in "iu")
    counter = next((each for each in counters if _is_unique(chains, each)), None)
    if counter is None and order:
        counter = counters[0]
        chains = _chains_of_restarts(counter, order[0]) if chain is None else chains
        if not _is_unique(chains, counter):
            raise ValueError(
                f"The table has several rows with the same {chain!r} and {order[0]!r}. It needs a "
                "row for each draw, and a column for each element."
            )
    rows = np.lexsort((np.arange(len(table)) if counter is None else counter, chains))
    lengths = np.bincount(chains)
    if len(set(lengths)) > 1:
        raise ValueError(
            f"The chains differ in length: {lengths.tolist()}. Cut them to the shortest."
        )
    return rows.reshape(len(lengths), -1) if len(lengths) > 1 or chain else rows


def _chains_of_restarts(counter: NDArray[Any], name: str) -> NDArray[np.intp]:
    """Where whole chains follow each other, the count starts again with each."""
    once = np.unique(counter)
    if not np.array_equal(counter, np.tile(once, len(counter) // len(once))):
        raise ValueError(
            f"The values of {name!r} repeat, and the table does not say which chain each row is "
            "from. Add a column named 'chain'."
        )
    return np.arange(len(counter)) // len(once)


def _is_unique(chains: NDArray[Any], counter: NDArray[Any]) -> bool:
    return pd.MultiIndex.from_arrays([chains, counter]).is_unique


def _values(column: pd.Series) -> NDArray[Any]:
    is_nullable = column.dtype.kind in "biuf" and not isinstance(column.dtype, np.dtype)
    return column.to_numpy(float, na_value=np.nan) if is_nullable else column.to_numpy()
