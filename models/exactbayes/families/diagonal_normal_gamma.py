"""Independent Normal columns, each with its own unknown mean and precision."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from .._arguments import finite_array, positive_array
from .._types import Distribution, Floats
from .columns import align_columns, one_a_column, select_names
from .normal_gamma import NormalGamma, NormalGammaFormulas


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DiagonalNormalGamma(NormalGammaFormulas):
    """A ``NormalGamma`` for each column, independent of the others: a mixture base for wide data.

    Each hyperparameter is one number or one a column, and at least one must be a vector.

    >>> import exactbayes as eb
    >>> eb.DiagonalNormalGamma(mean=[0, 10], kappa=1, shape=2, rate=[1, 4]).update([[2, 10]])
    DiagonalNormalGamma(mean=[1, 10], kappa=[2, 2], shape=[2.5, 2.5], rate=[2, 4])
    """

    _unknowns: ClassVar = {"mu": ("feature",), "precision": ("feature",)}
    _multivariate: ClassVar = True

    def __post_init__(self) -> None:
        columns, given = align_columns(self.columns, **self._fields())
        arrays = {
            name: (finite_array if name == "mean" else positive_array)(name, value)
            for name, value in given.items()
        }
        lengths = [len(columns)] if columns is not None else []
        lengths += [len(value) for value in arrays.values() if value.ndim > 0]
        if not lengths or lengths[0] == 0:
            raise ValueError("mean must have one entry a column, to say how many there are.")
        vectors = {name: one_a_column(name, value, lengths[0]) for name, value in arrays.items()}
        self._set(columns=columns, **vectors)

    @property
    def _width(self) -> int:
        return self.mean.shape[-1]

    def _select(self, positions: list[int]) -> Self:
        chosen = {name: value[..., positions] for name, value in self._fields().items()}
        return self._replace(columns=select_names(self.columns, positions), **chosen)

    def _predictive(self, **facts: Any) -> Distribution:
        if self._width == 1:
            only = {name: value[..., 0] for name, value in self._fields().items()}
            return NormalGamma.flat()._replace(**only)._predictive()
        return _Independent(super()._predictive(), self._width)


@dataclass(frozen=True)
class _Independent:
    """Independent columns as one distribution."""

    each: Distribution
    width: int

    def logpdf(self, x: Floats) -> Floats:
        return self.each.logpdf(x).sum(axis=-1)

    def rvs(self, size: Any, random_state: np.random.Generator) -> Floats:
        leading = () if size is None else np.atleast_1d(size)
        return self.each.rvs((*leading, self.width), random_state=random_state)

    def __repr__(self) -> str:
        return f"{self.width} independent Student-t columns"
