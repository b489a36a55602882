"""What ``plot_density`` draws, whichever kind of estimate it was given."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._data import read_table
from .._types import Columns, Data, Distribution, Floats
from ..density.estimate import Estimate
from ..families.conjugate import Conjugate
from ..families.dirichlet_categorical import DirichletCategorical
from ..mixture.posterior import MixturePosterior
from . import style
from .choosing import choose_columns

_POINTS, _MOST_COUNTS = 400, 2000
#: In widths of the data's middle 90%.
_FENCE = 10


@dataclass(frozen=True)
class Subject:
    """A distribution of one or two columns, with their names and any data."""

    density: Distribution
    names: list[object]
    data: Floats | None
    #: One for each row of the data, where they are a kernel estimate's own.
    weights: Floats | None

    @classmethod
    def of(cls, estimate: Any, y: Data, wanted: Any, facts: dict[str, Data]) -> Self:
        if isinstance(estimate, DirichletCategorical):
            raise TypeError("Categories have no density. Use plot_posterior for their chances.")
        if any(np.ndim(fact) for fact in facts.values()):
            raise ValueError(f"{' and '.join(facts)} must be one number, to give one distribution.")
        facts = _shared_facts(estimate, facts) | facts
        own, columns, width = _own_data(estimate, facts)
        if y is not None:
            table = read_table(y, width=width, columns=columns)
            own, columns = table.values, table.columns
        positions = choose_columns(wanted, columns, width)
        names = [style.name_of(columns, position, width) for position in positions]
        data = own[:, positions] if len(own) else None
        weights = getattr(estimate, "weights", None) if y is None else None
        return cls(_marginal(estimate, positions, width, facts), names, data, weights)

    def sample(self) -> Floats:
        """Points that spread as the density does. A neighbour estimate has only its data."""
        if not hasattr(self.density, "rvs"):
            return self.density.data
        return self.density.rvs(2000, random_state=0).reshape(2000, -1)

    def span(self, column: int) -> style.Span:
        """The data's range, less any value so wild that the rest would shrink to a point."""
        if self.data is None or np.ptp(self.data[:, column]) == 0:
            return style.padded(*style.bulk(lambda q: np.quantile(self.sample()[:, column], q)))
        values = self.data[:, column]
        lower, upper = np.quantile(values, [0.05, 0.95])
        reach = _FENCE * (upper - lower) or np.inf
        near = values[(values >= lower - reach) & (values <= upper + reach)]
        return style.padded(near.min(), near.max())

    def points(self) -> Floats:
        """Evenly spread, and at the data too, so that no narrow peak falls between them."""
        left, right = self.span(0)
        x = np.linspace(left, right, _MOST_COUNTS if hasattr(self.density, "pmf") else _POINTS)
        if self.data is None or not hasattr(self.density, "rvs"):  # neighbours peak at infinity
            return x
        at_data = np.quantile(self.data, np.linspace(0, 1, 100), method="nearest")
        return np.union1d(x, at_data.clip(left, right))


def _shared_facts(estimate: Any, given: dict[str, Data]) -> dict[str, Data]:
    """The ``trials`` or ``exposure`` of a mixture's rows, unless given."""
    if not isinstance(estimate, MixturePosterior):
        return {}
    names, columns = estimate.prior.base._facts, estimate._rows[:, estimate._table.width :].T
    own = {name: fact for name, fact in zip(names, columns, strict=True) if name not in given}
    for name, fact in own.items():
        if np.ptp(fact) > 0:
            raise ValueError(f"The rows differ in {name}. Choose one, as in {name}={fact[0]:g}.")
    return {name: fact[0] for name, fact in own.items()}


def _own_data(estimate: Any, facts: dict[str, Data]) -> tuple[Floats, Columns, int]:
    if isinstance(estimate, Estimate):
        return estimate.data, estimate.columns, estimate.data.shape[1]
    if isinstance(estimate, Conjugate):
        return np.empty((0, estimate._width)), estimate.columns, estimate._width
    table, base = estimate._table, estimate.prior.base
    if not base._facts:
        return table.values, table.columns, table.width
    alike = (estimate._rows[:, table.width :] == base._read_facts(1, **facts)).all(axis=1)
    return table.values[alike], table.columns, table.width


def _marginal(estimate: Any, positions: list[int], width: int, facts: dict[str, Data]) -> Any:
    whole = positions == list(range(width))
    if isinstance(estimate, Estimate):
        for name in facts:
            raise TypeError(f"plot_density takes no keyword {name!r}.")
        if not whole:
            raise ValueError(
                f"A {type(estimate).__name__} is drawn in all its columns, in their order, and "
                f"this one has {width}. Make it from the one or two that you want to see."
            )
        return estimate
    if whole:
        return estimate.predictive(**facts)
    if isinstance(estimate, Conjugate):
        return estimate._select(positions).predictive(**facts)
    predictive = estimate.predictive(**facts)
    return predictive.marginal([(predictive.columns or range(width))[at] for at in positions])
