"""The chances of several categories."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import special

from .._arguments import finite_array
from .._data import Table, read_column, require_counts
from .._types import Data, Distribution, Floats, Ints, Seed, Unknowns
from .._value import show
from .conjugate import Conjugate, Shape
from .labels import label_positions, read_labels
from .shares import draw_shares, share, sum_of_others
from .whole_numbers import tabulated


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DirichletCategorical(Conjugate):
    """p ~ Dirichlet(concentration), and y ~ Categorical(p).

    The labels in ``y`` are 0, 1, 2, ..., or the keys if ``concentration`` is a dict or a Series.
    A concentration of zero is the limit: that category has no chance until it is observed.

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

    _unknowns: ClassVar = {"p": ("category",)}
    _discrete: ClassVar = True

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
        """The uniform prior on the labels in ``y``, or on a pandas Categorical's categories."""
        values: dict[str, Any] = {"concentration": 1.0} | overrides
        if "categories" not in values and np.isscalar(values["concentration"]):
            found = pd.Categorical(read_labels(y, "y")).categories.tolist()
            if not found:
                raise ValueError("There are no observations to take the categories from.")
            values["categories"] = found
        return cls(**values)

    def update_counts(self, counts: Data) -> Self:
        """The exact posterior from each category's count. A dict or Series is matched by label."""
        if isinstance(counts, Mapping | pd.Series):
            counts = _by_category(counts, self.categories, "counts")
        vector = require_counts(read_column(counts, "counts"), "counts")
        if vector.shape != self.concentration.shape:
            raise ValueError(
                f"counts has shape {vector.shape}, but {self.concentration.shape} is needed."
            )
        return self._replace(concentration=self.concentration + vector)

    def predictive(self, **facts: Data) -> Distribution:
        """The distribution of the next label."""
        numbered = super().predictive(**facts)
        return numbered if self._numbered else _NextLabel(self, numbered)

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
        return self.categories == tuple(range(len(self.categories)))

    def _coords(self) -> dict[str, list[Hashable]]:
        labels = self.categories if self._numbered else map(str, self.categories)
        return {"category": list(self._captions or labels)}

    def _labels_at(self, positions: Ints) -> Any:
        if self._numbered:
            return positions
        return np.fromiter(self.categories, dtype=object)[positions]

    def _read(self, y: Data, **facts: Data) -> tuple[Table, Floats]:
        labels = read_labels(y, "y")
        name = "y" if labels.name is None else f"y, column {labels.name!r},"
        positions = label_positions(labels, self.categories, name)
        return super()._read(pd.Series(positions, labels.index, name=labels.name), **facts)

    def _read_facts(self, n: int, **facts: Data) -> Floats:
        self._refuse_other_facts(facts)
        return np.empty((n, 0))

    def _counts(self, rows: Floats) -> Ints:
        return np.bincount(rows[:, 0].astype(int), minlength=len(self.categories))

    def _updated(self, rows: Floats) -> Self:
        return self._replace(concentration=self.concentration + self._counts(rows))

    def _log_evidence(self, rows: Floats) -> float:
        def log_rising(start: Any, steps: Any) -> Any:
            return special.gammaln(steps) - special.betaln(start, steps)

        counts = self._counts(rows)
        seen = log_rising(self.concentration[counts > 0], counts[counts > 0])
        return seen.sum() - log_rising(self.concentration.sum(), len(rows))

    def _marginals(self) -> dict[str, Distribution]:
        return {"p": share(self.concentration, sum_of_others(self.concentration))}

    def _predictive(self, **facts: Any) -> Distribution:
        return tabulated(self.concentration, name="categorical")

    def _logpdf(self, unknowns: Unknowns) -> Floats:
        p, possible = unknowns["p"], self.concentration > 0
        if p.shape[-1:] != possible.shape:
            raise ValueError(f"p has shape {p.shape}, but its last axis must be {len(possible)}.")
        outside = ((p < 0) | ((p > 0) & ~possible)).any(axis=-1) | (abs(p.sum(axis=-1) - 1) > 1e-6)
        a = self.concentration[possible]
        normaliser = special.gammaln(a).sum() - special.gammaln(a.sum())
        kernel = special.xlogy(a - 1, p[..., possible]).sum(axis=-1)
        return np.where(outside, -np.inf, kernel - normaliser)

    def _draw(self, size: Shape, rng: np.random.Generator) -> Unknowns:
        return {"p": draw_shares(self.concentration, size, rng)}

    def _sample(self, unknowns: Unknowns, facts: Floats, rng: np.random.Generator) -> Any:
        return self._labels_at(rng.choice(len(self.categories), len(facts), p=unknowns["p"]))

    def _log_likelihood(self, unknowns: Unknowns, rows: Floats) -> Floats:
        p, positions = unknowns["p"], rows.astype(int)
        axes = max(p.ndim, rows.ndim)
        p, positions = np.array(p, ndmin=axes), np.array(positions, ndmin=axes)
        return special.xlogy(1, np.take_along_axis(p, positions, axis=-1)[..., 0])


@dataclass(frozen=True, repr=False)
class _NextLabel:
    """A distribution on labels, which have no order and so no CDF."""

    prior: DirichletCategorical
    of_position: Distribution

    def logpmf(self, x: Data) -> Any:
        single = isinstance(x, Hashable) and (np.isscalar(x) or x in self.prior.categories)
        labels = read_labels([x] if single else x, "x")
        values = self.of_position.logpmf(label_positions(labels, self.prior.categories, "x"))
        return values[0] if single else values

    def pmf(self, x: Data) -> Any:
        return np.exp(self.logpmf(x))

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Any:
        return self.prior._labels_at(self.of_position.rvs(size, random_state))

    def __repr__(self) -> str:
        return f"Predictive of {self.prior!r}"


def _by_category(values: Any, categories: Sequence[Hashable], name: str) -> Floats:
    """A dict or Series as a vector, with zero for the categories that it leaves out."""
    positions = label_positions(read_labels(list(values.keys()), name), categories, name)
    numbers = read_column([value for _, value in values.items()], name)
    return np.bincount(positions, numbers, minlength=len(categories)).astype(float)
