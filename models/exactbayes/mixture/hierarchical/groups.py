"""Which group each row is in, and what the groups are called."""

from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ..._core.data import Table, pair_rows
from ..._core.labels import read_labels, respelt, tidy
from ..._core.types import Data, Ints
from ..cells.rows import FittedRows

#: The code of a group that has no rows yet.
NEW = -1


@dataclass(frozen=True, eq=False)
class Groups:
    #: Each row's group, as a position among the labels.
    codes: Ints
    #: Those that have rows: in their categories' order, or sorted, or else as they first appear.
    labels: pd.Index

    @classmethod
    def read(cls, groups: Data, rows: Table | int) -> Self:
        """For a table, matched by index if both have one, or for a number of rows."""
        if groups is None:
            raise TypeError("A HierarchicalDPMixture needs groups=, with each row's group.")
        if isinstance(groups, pd.MultiIndex):
            groups = groups.to_flat_index()
        column = respelt(read_labels(groups, "groups"))
        codes, labels = pd.factorize(column)
        with suppress(TypeError):  # labels of several kinds have no order
            labels, order = labels.sort_values(return_indexer=True)
            codes = np.argsort(order)[codes]
        if isinstance(rows, int):
            rows = Table(np.empty((rows, 1)), None, pd.RangeIndex(rows))
        indexed = isinstance(groups, pd.Series | pd.DataFrame)
        codes = pair_rows(Table(codes[:, None], None, column.index, indexed), rows, "groups")[:, 0]
        name = "group" if column.name is None else column.name
        return cls(codes.astype(int), pd.Index(labels.tolist(), name=name, tupleize_cols=False))

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.codes)

    def code_of(self, group: Any) -> int:
        """None stands for a new group."""
        if group is None:
            return NEW
        if not isinstance(group, Hashable):
            raise TypeError(f"group must be one group's label, got a {type(group).__name__}.")
        if (group := group if group in self._codes else tidy(group)) not in self._codes:
            known = ", ".join([*map(repr, self.labels[:12]), *["..."] * (len(self.labels) > 12)])
            raise ValueError(
                f"There is no group {group!r}: the groups are {known}. For a new group, which "
                "has no rows yet, leave group out."
            )
        return self._codes[group]

    def rows_of(self, code: int) -> Ints:
        return np.flatnonzero(self.codes == code)

    def describe(self) -> str:
        return f"{len(self.labels):,} group{'s' * (len(self.labels) > 1)}"

    def series(self, index: pd.Index) -> pd.Series:
        return pd.Series(self.labels[self.codes], index)

    @cached_property
    def _codes(self) -> dict[Hashable, int]:
        return {label: code for code, label in enumerate(self.labels)}


def labels_in(group: Any) -> list[Hashable]:
    """One label or several, as a list. A tuple is one label."""
    several = isinstance(group, Iterable) and not isinstance(group, str | bytes | tuple)
    labels = list(group) if several else [group]
    if not labels or pd.Index(labels, dtype=object, tupleize_cols=False).has_duplicates:
        raise ValueError(f"group must list at least one group, and each once; got {group!r}.")
    return labels


def name_of(group: Hashable) -> str:
    return "a new group" if group is None else f"group {group}"


def groups_of(posterior: object) -> Groups | None:
    """Those of a fit or an exact posterior, if it was given any."""
    if (groups := getattr(posterior, "_groups", None)) is None:
        return None
    return replace(
        groups, codes=FittedRows.around(vars(posterior)["_data"]).for_every_row(groups.codes)
    )


def refuse_groups(row_data: dict[str, Data]) -> None:
    if "groups" in row_data:
        raise TypeError("An answer is for one group at a time: pass group=, with its label.")
