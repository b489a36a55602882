"""A table whose blocks of columns are independent, each with a conjugate prior of its own."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from ..._core.categories import find_categories
from ..._core.data import column_labels, read_table
from ..._core.types import Data
from ..._numerics.predictive import ContinuousPredictive
from ..conjugate import Conjugate
from ..contract import family_of
from ..dirichlet_categorical import DirichletCategorical
from ..normal_gamma import NormalGamma


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Independent(Conjugate):
    """A conjugate prior for a table of numbers, counts and categories.

    The columns are split into blocks, which are independent given the unknowns. ``exposure=`` and
    ``trials=`` apply to all blocks of counts.

    An unknown is named for its block's column, as in ``p_sex``. Those of the first block that is
    given as a tuple keep their plain names.

    Parameters
    ----------
    blocks : dict
        The prior of each column, or tuple of columns. That prior decides how a column is read,
        whatever its dtype.
    columns : sequence, optional
        The order of the columns in data that have no names. By default, that of the blocks.

    Examples
    --------
    >>> import exactbayes as eb
    >>> prior = eb.Independent(
    ...     blocks={
    ...         "sex": eb.DirichletCategorical(concentration={"f": 1, "m": 1}),
    ...         "visits": eb.GammaPoisson(shape=1, rate=1),
    ...     }
    ... )
    >>> y = {"sex": ["f", "f", None], "visits": [2, 0, 5]}
    >>> prior.update(y, missing="impute").summary()["mean"].to_dict()
    {'p_sex[f]': 0.75, 'p_sex[m]': 0.25, 'lam_visits': 2.0}
    """

    blocks: Mapping[Hashable, Conjugate]

    def __post_init__(self) -> None:
        if not isinstance(self.blocks, Mapping) or not self.blocks:
            raise TypeError(f"blocks must be a dict from columns to priors, got {self.blocks!r}.")
        names = [name for key in self.blocks for name in columns_in(key)]
        if len(set(names)) < len(names):
            repeated = next(name for name in names if names.count(name) > 1)
            raise ValueError(f"The column {repeated!r} is in more than one block.")
        columns = tuple(names if self.columns is None else self.columns)
        if len(columns) != len(names) or set(columns) != set(names):
            raise ValueError(f"columns must be the blocks' {names} in some order, got {columns}.")
        blocks = Blocks({key: _named(prior, key) for key, prior in self.blocks.items()})
        self._set(blocks=blocks, columns=columns)

    if TYPE_CHECKING:

        def predictive(self, **row_data: Data) -> ContinuousPredictive: ...

    @classmethod
    def for_data(cls, y: Data, missing: str | None = None) -> Self:
        """A weak prior for each column. Text, Boolean and categorical columns are categories.

        Parameters
        ----------
        y : array-like
            The data. Rows are observations.
        missing : {"impute"}, optional
            Allow missing values, and sum them out.

        Returns
        -------
        Independent
            A prior, not yet updated with ``y``.
        """
        table = read_table(y, categories=find_categories(y), missing=missing)
        names = column_labels(table.columns, table.width)
        blocks: dict[Hashable, Conjugate] = {
            key_of([name]): DirichletCategorical(concentration=1, categories=table.categories[at])
            if at in table.categories
            else NormalGamma.for_data(pd.Series(table.values[:, at], name=name).dropna())
            for at, name in enumerate(names)
        }
        return cls(blocks=blocks, columns=tuple(names))

    def _key(self) -> tuple[Any, ...]:
        return type(self), tuple(self.blocks.items()), self.columns


class Blocks(Mapping[Hashable, Conjugate]):
    """A dict that cannot be changed. Pickled priors name this class, so it keeps its name."""

    def __init__(self, blocks: Mapping[Hashable, Conjugate]) -> None:
        self._blocks = dict(blocks)

    def __getitem__(self, key: Hashable) -> Conjugate:
        return self._blocks[key]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._blocks)

    def __len__(self) -> int:
        return len(self._blocks)

    def __repr__(self) -> str:
        return repr(self._blocks)


def columns_in(key: Hashable) -> tuple[Hashable, ...]:
    return key if isinstance(key, tuple) else (key,)


def key_of(names: list[Hashable]) -> Hashable:
    """A lone column is its own key, unless its name is itself a tuple."""
    return names[0] if len(names) == 1 and not isinstance(names[0], tuple) else tuple(names)


def _named(prior: Conjugate, key: Hashable) -> Conjugate:
    """The block's prior, with the columns of its key."""
    if not isinstance(prior, Conjugate) or isinstance(prior, Independent):
        raise TypeError(
            f"The block {key!r} must be a conjugate prior, such as NormalGamma; got {prior!r}."
        )
    family, names = family_of(prior), columns_in(key)
    if others := set(family.row_data_names) - {"trials", "exposure"}:
        raise TypeError(f"The block {key!r} needs {others.pop()}=, which a table does not take.")
    if family.width != len(names):
        raise ValueError(
            f"The block {key!r} has {len(names)} column(s), but its prior is for {family.width}."
        )
    if len(names) > 1 and prior.columns is not None:
        if set(prior.columns) != set(names):
            raise ValueError(f"The block {key!r} has a prior for the columns {prior.columns}.")
        family = family.select([prior.columns.index(name) for name in names])
    return family.named(names).prior
