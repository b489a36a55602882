"""The chances of several categories."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import special

from .._core.arguments import finite_array
from .._core.data import allows_gaps, read_column, require_counts
from .._core.docstrings import scipy_docstrings
from .._core.labels import (
    Categories,
    are_numbered,
    as_series,
    decode_labels,
    label_codes,
    label_positions,
    read_labels,
    respelt,
)
from .._core.observations import Observations, RowData
from .._core.types import Data, Distribution, Floats, Seed, Unknowns
from .._core.value import show
from .._numerics.predictive import DiscretePredictive
from .._numerics.shares import draw_shares, share, sum_of_others
from .._numerics.special import dirichlet_logpdf, log_rising
from .._numerics.whole_numbers import tabulated
from .conjugate import Conjugate
from .contract import Family, Shape, Shrinkage, family_of
from .density_blocks import CategoryColumn, ColumnBlocks
from .statistics import Sums


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DirichletCategorical(Conjugate):
    """The conjugate prior for the probabilities of a few categories.

    p ~ Dirichlet(concentration), and y ~ Categorical(p).

    Parameters
    ----------
    concentration : array-like, dict or float
        For each category, a count that acts as already seen. A dict's keys, or a Series' index, are
        the labels. A category with zero has no probability until it is observed.
    categories : sequence
        The labels, in the order of ``concentration``. By default they are 0, 1, 2, ...
    columns : sequence, optional
        The names of the data's columns. By default, those of the first table seen.

    Examples
    --------
    >>> import exactbayes as eb
    >>> eb.DirichletCategorical(concentration=[1, 2, 0.5]).update([0, 2, 2])
    DirichletCategorical(concentration=[2, 2, 2.5])
    >>> eb.DirichletCategorical(concentration={"yes": 1, "no": 1}).update_counts({"no": 4})
    DirichletCategorical(concentration={'yes': 1, 'no': 5})
    """

    concentration: Any
    #: The labels, in the order of ``concentration``.
    categories: Sequence[Hashable] = field(default=(), repr=False)
    #: What tables and plots call the categories, where that is not their labels.
    _captions: tuple[str, ...] = field(default=(), init=False, repr=False)

    def __post_init__(self) -> None:
        given, categories = self.concentration, tuple(self.categories)
        if isinstance(given, Mapping | pd.Series):
            categories = categories or tuple(given.keys())
            given = _by_category(given, categories, "concentration")
        vector = finite_array("concentration", given)
        if vector.ndim == 0:
            vector = np.full(len(categories), vector)
        categories = categories or tuple(range(len(vector)))
        if (
            not categories
            or vector.shape != (len(set(categories)),)
            or len(vector) < len(categories)
        ):
            raise ValueError(
                f"concentration must have one entry for each distinct category, got {given!r}."
            )
        if (vector < 0).any() or not vector.any():
            raise ValueError(f"concentration must not be negative or all zero, got {vector}.")
        self._set(concentration=vector, categories=categories)

    @classmethod
    def for_data(cls, y: Data, **overrides: Any) -> Self:
        """The uniform prior on the labels in ``y``, or on a pandas Categorical's categories.

        Parameters
        ----------
        y : array-like
            The labels.
        **overrides
            Hyperparameters to set yourself, in place of the defaults.

        Returns
        -------
        DirichletCategorical
            A prior, not yet updated with ``y``.
        """
        gaps = allows_gaps(overrides.pop("missing", None))
        values: dict[str, Any] = {"concentration": 1.0} | overrides
        if "categories" not in values and np.isscalar(values["concentration"]):
            labels = as_series(y, "y") if gaps else read_labels(y, "y")
            found = pd.Categorical(respelt(labels)).categories.tolist()
            if not found:
                raise ValueError("There are no observations to take the categories from.")
            values["categories"] = found
        return cls(**values)

    def update_counts(self, counts: Data) -> Self:
        """The exact posterior, from the number of observations in each category.

        Parameters
        ----------
        counts : array-like or dict
            A count for each category. A dict or a Series is matched by label.

        Returns
        -------
        DirichletCategorical
            The posterior.
        """
        if isinstance(counts, Mapping | pd.Series):
            counts = _by_category(counts, self.categories, "counts")
        vector = require_counts(read_column(counts, "counts"), "counts")
        if vector.shape != self.concentration.shape:
            raise ValueError(
                f"counts has shape {vector.shape}, but {self.concentration.shape} is needed."
            )
        return family_of(self).posterior(Sums(np.asarray(vector.sum()), vector)).prior

    def predictive(self, **row_data: Data) -> "DiscretePredictive | LabelPredictive":
        """The distribution of the next label.

        Parameters
        ----------
        **row_data
            Categories have none.

        Returns
        -------
        LabelPredictive or DiscretePredictive
            The second, which also has a ``cdf``, if the labels are 0, 1, 2, ...
        """
        numbered = super().predictive(**row_data)
        return numbered if self._numbered else LabelPredictive(self, numbered)

    def __repr__(self) -> str:
        if self._numbered:
            return super().__repr__()
        pairs = zip(self.categories[:12], self.concentration.tolist(), strict=False)
        items = [f"{label!r}: {show(value)}" for label, value in pairs]
        items += ["..."] * (len(self.categories) > 12)
        return f"DirichletCategorical(concentration={{{', '.join(items)}}})"

    def _key(self) -> tuple[Any, ...]:
        return *super()._key(), self.categories

    @property
    def _numbered(self) -> bool:
        return are_numbered(self.categories)


@family_of.register(DirichletCategorical)
class DirichletCategoricalFamily(Family[DirichletCategorical]):
    """Its ``y`` holds each label's position among the categories."""

    unknowns: ClassVar = {"p": ("category",)}
    discrete = True

    @property
    def mixture_base(self) -> bool:  # type: ignore[override]
        return bool(np.all(self.prior.concentration > 0))

    @property
    def categories(self) -> Categories:
        return {0: tuple(self.prior.categories)}

    @property
    def ordered(self) -> bool:
        return self.prior._numbered

    @property
    def coords(self) -> dict[str, list[Hashable]]:
        prior = self.prior
        labels = prior.categories if prior._numbered else map(str, prior.categories)
        return {"category": list(prior._captions or labels)}

    def read(self, y: Data, **row_data: Data) -> Observations:
        return super().read(as_series(y, "y"), **row_data)

    def decode(self, y: Any) -> Any:
        return y if self.prior._numbered else decode_labels(y, self.prior.categories)

    def statistics(self, data: Observations) -> Sums:
        batch, size = data.y.shape[1:-1], len(self.prior.categories)
        # Each data set of a batch counts into its own stretch of one vector.
        starts = size * np.arange(math.prod(batch)).reshape(batch)
        cells = (data.y[..., 0].astype(int) + starts).ravel()
        counts = np.bincount(cells, minlength=size * starts.size).reshape(*batch, size)
        return Sums(np.full(batch, float(len(data))), counts.astype(float))

    def posterior(self, statistics: Sums) -> Self:
        """concentration′ = concentration + each category's count."""
        return self.replace(concentration=self.prior.concentration + statistics.total)

    def shrinkage(self, statistics: Sums) -> Shrinkage:
        n, worth = statistics.count, self.prior.concentration.sum()
        return Shrinkage("p", statistics.total / n[..., None], n / (worth + n))

    def log_evidence(self, data: Observations) -> float:
        concentration, counts = self.prior.concentration, self.statistics(data).total
        return log_rising(concentration, counts).sum() - log_rising(concentration.sum(), len(data))

    def log_likelihood(self, unknowns: Unknowns, data: Observations) -> Floats:
        axes = max(unknowns["p"].ndim, data.y.ndim)
        p, positions = np.array(unknowns["p"], ndmin=axes), np.array(data.y, int, ndmin=axes)
        return special.xlogy(1, np.take_along_axis(p, positions, axis=-1)[..., 0])

    def logpdf(self, unknowns: Unknowns) -> Floats:
        p, possible = unknowns["p"], self.prior.concentration > 0
        outside = ((p < 0) | ((p > 0) & ~possible)).any(axis=-1) | (abs(p.sum(axis=-1) - 1) > 1e-6)
        density = dirichlet_logpdf(p[..., possible], self.prior.concentration[possible])
        return np.where(outside, -np.inf, density)

    def marginals(self) -> dict[str, Distribution]:
        return {"p": share(self.prior.concentration, sum_of_others(self.prior.concentration))}

    def predictive(self, **row_data: Any) -> Distribution:
        if self.prior.concentration.ndim > 1:
            return _Batch(self.prior.concentration / self.prior.concentration.sum(-1)[..., None])
        return tabulated(self.prior.concentration, name="categorical")

    def draw(self, size: Shape, rng: np.random.Generator) -> Unknowns:
        return {"p": draw_shares(self.prior.concentration, size, rng)}

    def sample(
        self, unknowns: Unknowns, n: int, row_data: RowData, rng: np.random.Generator
    ) -> Any:
        if unknowns["p"].ndim == 1:
            return rng.choice(len(self.prior.categories), n, p=unknowns["p"])
        cumulative = np.cumsum(unknowns["p"], axis=-1)
        return np.sum(cumulative / cumulative[..., -1:] <= rng.random((n, 1)), axis=-1)

    def likelihood_blocks(self, unknowns: Unknowns, row_data: RowData) -> ColumnBlocks:
        return [([0], CategoryColumn(unknowns["p"][None]))]

    def predictive_blocks(self, row_data: RowData) -> ColumnBlocks:
        counts = self.prior.concentration
        return self.likelihood_blocks({"p": counts / counts.sum(axis=1, keepdims=True)}, row_data)


@dataclass(frozen=True, eq=False)
class _Batch:
    """The moments of the next code, for each of a batch of posteriors."""

    chances: Floats

    def mean(self) -> Floats:
        return self.chances @ np.arange(self.chances.shape[-1])

    def var(self) -> Floats:
        return self.chances @ np.arange(self.chances.shape[-1]) ** 2 - self.mean() ** 2


@scipy_docstrings
@dataclass(frozen=True, repr=False)
class LabelPredictive:
    """The distribution of the next label, as ``DirichletCategorical.predictive`` gives it.

    Labels have no order, so it has no CDF or mean.

    Examples
    --------
    >>> import exactbayes as eb
    >>> eb.DirichletCategorical(concentration={"yes": 3, "no": 1}).predictive().pmf(["yes", "no"])
    array([0.75, 0.25])
    """

    prior: DirichletCategorical
    of_position: Distribution

    def logpmf(self, x: Data, missing: str | None = None) -> Any:
        single = isinstance(x, Hashable) and (np.isscalar(x) or x in self.prior.categories)
        labels = as_series([x] if single else x, "x")
        codes = label_codes(labels, self.prior.categories, "x", allows_gaps(missing))
        values = self.of_position.logpmf(codes, missing)
        return values[0] if single else values

    def pmf(self, x: Data, missing: str | None = None) -> Any:
        return np.exp(self.logpmf(x, missing))

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Any:
        return family_of(self.prior).decode(self.of_position.rvs(size, random_state))

    def __repr__(self) -> str:
        return f"Predictive of {self.prior!r}"


def _by_category(values: Any, categories: Sequence[Hashable], name: str) -> Floats:
    """A dict or Series as a vector, with zero for the categories that it leaves out."""
    positions = label_positions(read_labels(list(values.keys()), name), categories, name)
    numbers = read_column([value for _, value in values.items()], name)
    return np.bincount(positions, numbers, minlength=len(categories)).astype(float)
