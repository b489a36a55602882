"""Independent Normal columns, each with its own unknown mean and precision."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from .._core.arguments import (
    align_columns,
    finite_array,
    one_a_column,
    positive_array,
    select_names,
)
from .._core.observations import RowData
from .._core.types import Distribution, Floats
from .._core.value import fields_of
from .contract import family_of
from .density_blocks import ColumnBlocks, Elliptical
from .normal_gamma import NormalGammaFamily, NormalGammaFormulas


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DiagonalNormalGamma(NormalGammaFormulas):
    """An independent ``NormalGamma`` for each column: a mixture base for wide tables.

    Parameters
    ----------
    mean, kappa, shape, rate : float or array-like
        As in ``NormalGamma``. Each is one number, or one for each column. At least one must be a
        vector.
    columns : sequence, optional
        The names of the data's columns. By default, those of the first table seen.

    Examples
    --------
    >>> import exactbayes as eb
    >>> eb.DiagonalNormalGamma(mean=[0, 10], kappa=1, shape=2, rate=[1, 4]).update([[2, 10]])
    DiagonalNormalGamma(mean=[1, 10], kappa=[2, 2], shape=[2.5, 2.5], rate=[2, 4])
    """

    def __post_init__(self) -> None:
        columns, given = align_columns(self.columns, **self._fields())
        arrays = {
            name: (finite_array if name == "mean" else positive_array)(name, value)
            for name, value in given.items()
        }
        lengths = [len(columns)] if columns is not None else []
        lengths += [len(value) for value in arrays.values() if value.ndim > 0]
        if not lengths or lengths[0] == 0:
            raise ValueError(
                "mean must have one entry for each column, since it sets the number of columns."
            )
        vectors = {name: one_a_column(name, value, lengths[0]) for name, value in arrays.items()}
        self._set(columns=columns, **vectors)


@family_of.register(DiagonalNormalGamma)
class DiagonalNormalGammaFamily(NormalGammaFamily):
    unknowns: ClassVar = {"mu": ("feature",), "precision": ("feature",)}
    multivariate = True

    @property
    def width(self) -> int:
        return self.prior.mean.shape[-1]

    def select(self, positions: list[int]) -> Self:
        chosen = {name: value[..., positions] for name, value in fields_of(self.prior).items()}
        return self.replace(columns=select_names(self.prior.columns, positions), **chosen)

    def predictive(self, **row_data: Any) -> Distribution:
        if self.width == 1:
            return NormalGammaFamily(self.take((..., 0)).prior).predictive()
        return _IndependentColumns(super().predictive(), self.width)

    def predictive_blocks(self, row_data: RowData) -> ColumnBlocks:
        prior = self.prior
        scale = np.sqrt((1 + 1 / prior.kappa) * prior.rate / prior.shape)
        columns = zip(*map(np.transpose, (2 * prior.shape, prior.mean, scale)), strict=True)
        return [([at], Elliptical.in_one_column(*each)) for at, each in enumerate(columns)]


@dataclass(frozen=True)
class _IndependentColumns:
    """Independent columns as one distribution."""

    each: Distribution
    width: int

    def logpdf(self, x: Floats) -> Floats:
        return np.where(np.isnan(x), 0, self.each.logpdf(x)).sum(axis=-1)

    def rvs(self, size: Any, random_state: np.random.Generator) -> Floats:
        leading = () if size is None else np.atleast_1d(size)
        return self.each.rvs((*leading, self.width), random_state=random_state)

    def __repr__(self) -> str:
        return f"{self.width} independent Student-t columns"
