"""The distribution of a mixture's next observation, in the data's own units."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._arguments import probability, whole
from .._data import column_labels, read_points
from .._types import Columns, Data, Floats, Seed
from ..families.conjugate import Conjugate
from .components import Components
from .draws import Draws, evenly
from .measures import Measures

_TERMS_AT_ONCE = 2_000_000


@dataclass(frozen=True, eq=False)
class Points:
    """Where to evaluate, as a family's formulas see it."""

    #: Only the points that have any density.
    rows: Floats
    inside: Any
    log_jacobian: Floats
    shape: tuple[int, ...]

    @classmethod
    def read(cls, x: Data, base: Conjugate, transform: str | None, facts: dict[str, Data]) -> Self:
        values, shape = read_points(x, base._width, base.columns)
        known = base._read_facts(len(values), **facts)
        inside = np.isfinite(values).all(axis=1)
        if base._discrete:
            lowest, highest = base._predictive(**_by_name(base, known.T)).support()
            counts = values[:, 0]
            inside &= (counts >= lowest) & (counts <= highest) & (counts == np.rint(counts))
        if transform is None:
            return cls(np.hstack([values, known])[inside], inside, np.zeros(inside.sum()), shape)
        inside &= (values > 0).all(axis=1)
        logs = np.log(values[inside])
        return cls(logs, inside, -logs.sum(axis=1), shape)

    def spread(self, values: Floats, outside: float) -> Any:
        """One value a row, put back among all the points."""
        full = np.full(len(self.inside), outside)
        full[self.inside] = values
        return full.reshape(self.shape)[()]


@dataclass(frozen=True, eq=False, repr=False)
class MixturePredictive:
    """Each cluster's predictive, and the base's for a new cluster, averaged over partitions."""

    _components: Components
    _facts: dict[str, Data]
    _transform: str | None
    _draws: Draws | None

    @property
    def columns(self) -> Columns:
        return self._base.columns

    def cdf(self, x: Data) -> Any:
        base = self._base
        if base._width > 1:
            raise ValueError(f"cdf needs one column, and there are {base._width}. Use marginal.")
        values, shape = read_points(x, 1)
        known, values = base._read_facts(len(values), **self._facts), values[:, 0]
        if self._transform:
            with np.errstate(divide="ignore"):
                values = np.log(np.maximum(values, 0))
        below = np.empty(len(values))
        for facts in np.unique(known, axis=0):
            alike = (known == facts).all(axis=1)
            below[alike] = self._cdf(values[alike], facts)
        return below.clip(0, 1).reshape(shape)[()]

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Any:
        """Independent draws, as in SciPy."""
        shape = () if size is None else tuple(np.atleast_1d(size))
        count, rng = int(np.prod(shape)), np.random.default_rng(random_state)
        cumulative = np.cumsum(np.exp(self._components.log_weights))
        chosen = np.searchsorted(cumulative / cumulative[-1], rng.random(count))
        unknowns = self._components.posteriors(chosen)._draw((count,), rng)
        y = self._base._sample(unknowns, self._base._read_facts(count, **self._facts), rng)
        y = y.reshape(shape + (self._base._width,) * (self._base._width > 1))
        return (np.exp(y) if self._transform else y)[()]

    def marginal(self, columns: Hashable | list[Hashable]) -> Self:
        """The distribution of one column, or of a list of them, by name or else by position."""
        labels = column_labels(self.columns, self._base._width)
        wanted = [columns] if np.ndim(columns) == 0 or columns in [*labels] else list(columns)  # type: ignore[arg-type]
        choices: list[Any] = (
            labels if all(name in labels for name in wanted) else list(range(len(labels)))
        )
        if not wanted or len(set(wanted)) < len(wanted) or not set(wanted) <= set(choices):
            raise ValueError(f"columns must be some of {labels}, each once; got {columns!r}.")
        positions = [choices.index(name) for name in wanted]
        draws = self._draws and self._draws.select(positions)
        return replace(self, _components=self._components.select(positions), _draws=draws)

    def band(
        self, x: Data, prob: float = 0.95, *, draws: int = 1000, random_seed: Seed = 0
    ) -> tuple[Any, Any]:
        """``(lower, upper)``: pointwise credible bounds on the true density at ``x``.

        They are quantiles over ``draws`` draws of the random measure.
        """
        if self._draws is None:
            raise ValueError("A band needs draws of the random measure: use fit_mixture(y, prior).")
        tail, points = (1 - probability("prob", prob)) / 2, self._points(x)
        numbers = evenly(self._draws.n_clusters.size, whole("draws", draws))
        measures = Measures.of(self._draws, numbers, np.random.default_rng(random_seed))
        lower, upper = measures.quantiles(points.rows, [tail, 1 - tail]) * np.exp(
            points.log_jacobian
        )
        return points.spread(lower, 0.0), points.spread(upper, 0.0)

    @property
    def _base(self) -> Conjugate:
        return self._components.base

    def _points(self, x: Data) -> Points:
        return Points.read(x, self._base, self._transform, self._facts)

    def _log_density(self, x: Data) -> Any:
        points = self._points(x)
        logs = self._components.log_density(points.rows) + points.log_jacobian
        return points.spread(logs, -np.inf)

    def _cdf(self, values: Floats, facts: Floats) -> Floats:
        named = _by_name(self._base, facts)
        highest = self._base._predictive(**named).support()[1]
        if np.isfinite(highest):  # SciPy would add up each cluster's chances for each value
            counts = np.arange(np.clip(values.max(), 0, highest) + 1)
            rows = np.column_stack([counts, np.tile(facts, (len(counts), 1))])
            below = np.cumsum([0, *np.exp(self._components.log_density(rows))])
            return below[np.searchsorted(counts, values, side="right")]
        heavy = self._components.heaviest(left_out=1e-14)
        each, weights = heavy.posteriors()._predictive(**named), np.exp(heavy.log_weights)
        parts = np.array_split(values, 1 + len(values) * len(weights) // _TERMS_AT_ONCE)
        return np.concatenate([each.cdf(part[:, None]) @ weights for part in parts])

    def __repr__(self) -> str:
        scale = " on the log scale" * bool(self._transform)
        return f"Predictive of a mixture of {type(self._base).__name__} clusters{scale}"


class ContinuousMixturePredictive(MixturePredictive):
    def logpdf(self, x: Data) -> Any:
        return self._log_density(x)

    def pdf(self, x: Data) -> Any:
        return np.exp(self._log_density(x))


class DiscreteMixturePredictive(MixturePredictive):
    def logpmf(self, x: Data) -> Any:
        return self._log_density(x)

    def pmf(self, x: Data) -> Any:
        return np.exp(self._log_density(x))


def predictive_of(
    components: Components,
    facts: dict[str, Data],
    transform: str | None = None,
    draws: Draws | None = None,
) -> MixturePredictive:
    components.base._refuse_other_facts(facts)
    kind = DiscreteMixturePredictive if components.base._discrete else ContinuousMixturePredictive
    return kind(components, facts, transform, draws)


def _by_name(base: Conjugate, facts: Any) -> dict[str, Any]:
    return dict(zip(base._facts, facts, strict=True))
