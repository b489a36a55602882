"""What ``plot_density`` draws, whichever kind of estimate it was given."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._core.data import read_table
from .._core.labels import with_numbers
from .._core.types import Columns, Data, Distribution, Floats
from .._core.value import show
from .._numerics.distributions import is_discrete
from ..density.estimate import Estimate
from ..density.kernel import KernelDensity
from ..density.neighbours import KNNDensity
from ..families.conjugate import Conjugate
from ..families.contract import family_of
from ..families.dirichlet_categorical import DirichletCategorical
from ..families.student_t.posterior import data_of
from ..mixture.cells.rows import FittedRows
from ..mixture.posterior import MixturePosterior
from ..mixture.prior import reader_of
from . import style
from .choosing import Group, choose_columns

_POINTS, _MOST_COUNTS = 400, 2000


@dataclass(frozen=True)
class Subject:
    """A distribution of one or two columns, with their names and any data."""

    density: Distribution
    names: list[object]
    data: Floats | None
    #: One for each row of the data, where they are a kernel estimate's own.
    weights: Floats | None
    discrete: bool

    @classmethod
    def of(
        cls, estimate: Any, y: Data, wanted: Any, row_data: dict[str, Data], group: Group
    ) -> Self:
        if isinstance(estimate, DirichletCategorical):
            raise TypeError("Categories have no density. Use plot_posterior for their chances.")
        base = (
            reader_of(estimate.prior).prior if isinstance(estimate, MixturePosterior) else estimate
        )
        if row_data and isinstance(base, Conjugate):
            row_data = family_of(base).adapted(row_data).tidy_row_data(row_data)
        if any(np.ndim(values) for values in row_data.values()):
            raise ValueError(
                f"{' and '.join(row_data)} must be one number, to give one distribution."
            )
        row_data = _shared_row_data(estimate, row_data, group) | row_data
        own, columns, width = _own_data(estimate, row_data, group)
        if y is not None:
            table = read_table(y, width=width, columns=columns)
            own, columns = table.values, table.columns
        categories = family_of(base).categories if isinstance(base, Conjugate) else {}
        measured = [position for position in range(width) if position not in categories]
        usual = measured[:2] if wanted is None else []
        positions = usual or choose_columns(wanted, columns, width)
        names = [style.name_of(columns, position, width) for position in positions]
        known = own[:, positions][~np.isnan(own[:, positions]).any(axis=1)]
        data = known if len(known) else None
        weights = estimate.weights if isinstance(estimate, KernelDensity) and y is None else None
        density = _marginal(estimate, positions, width, row_data | group.keywords)
        return cls(density, names, data, weights, len(positions) == 1 and is_discrete(density))

    def sample(self) -> Floats:
        """Points that spread as the density does. A neighbour estimate has only its data."""
        if isinstance(self.density, KNNDensity):
            return self.density.data
        return self.density.rvs(2000, random_state=0).reshape(2000, -1)

    def span(self, column: int) -> style.Span:
        """The data's range, less any value so wild that the rest would shrink to a point."""
        if self.data is None or np.ptp(self.data[:, column]) == 0:
            return style.padded(*style.bulk(lambda q: np.quantile(self.sample()[:, column], q)))
        values = self.data[:, column]
        near = values[style.is_near(values)]
        return style.padded(near.min(), near.max())

    def support(self) -> style.Span:
        return (-np.inf, np.inf) if isinstance(self.density, KNNDensity) else self.density.support()

    def points(self) -> Floats:
        """Evenly spread, and at the data too, so that no narrow peak falls between them."""
        left, right = np.clip(self.span(0), *self.support())
        x = np.linspace(left, right, _MOST_COUNTS if self.discrete else _POINTS)
        if self.data is None or isinstance(self.density, KNNDensity):  # it is infinite at ties
            return x
        at_data = np.quantile(self.data, np.linspace(0, 1, 100), method="nearest")
        return np.union1d(x, at_data.clip(left, right))


def _shared_row_data(estimate: Any, given: dict[str, Data], group: Group) -> dict[str, Data]:
    """The ``trials`` or ``exposure`` of a mixture's rows, unless given."""
    if not isinstance(estimate, MixturePosterior):
        return {}
    row_data = group.data_of(estimate).row_data
    own = {name: values for name, values in row_data.items() if name not in given}
    for name, values in own.items():
        if np.ptp(values, axis=0).any():
            first = show(values[0].squeeze())
            raise ValueError(f"The rows differ in {name}. Choose one, as in {name}={first}.")
    return {name: values[0] for name, values in own.items()}


def _own_data(
    estimate: Any, row_data: dict[str, Data], group: Group
) -> tuple[Floats, Columns, int]:
    if isinstance(estimate, Estimate):
        return estimate.data, estimate.columns, estimate.data.shape[1]
    if isinstance(estimate, Conjugate):
        width = family_of(estimate).width
        return np.empty((0, width)), estimate.columns, width
    if not isinstance(estimate, MixturePosterior):
        return data_of(estimate).y, estimate.columns, 1
    data = group.data_of(estimate)
    family = reader_of(estimate.prior).adapted(row_data)
    for name, chosen in family.read_row_data(1, **row_data).items():
        alike = data.row_data.get(name, np.full(len(data), np.nan)) == chosen
        data = data[alike.reshape(len(data), -1).all(axis=1)]
    y, censoring = with_numbers(data.y, data.categories), FittedRows.around(data).censoring
    if censoring is not None:  # the recorded values would not follow the density of the true ones
        y[:, ~np.isnan(censoring[..., 0]).all(axis=0)] = np.nan
    return y, data.columns, data.width


def _marginal(estimate: Any, positions: list[int], width: int, row_data: dict[str, Data]) -> Any:
    whole = positions == list(range(width))
    if isinstance(estimate, Estimate):
        for name in row_data:
            raise TypeError(f"plot_density takes no keyword {name!r}.")
        if not whole:
            raise ValueError(
                f"A {type(estimate).__name__} is drawn in all its columns, in their order, and "
                f"this one has {width}. Make it from the one or two that you want to see."
            )
        return estimate
    if whole:
        return estimate.predictive(**row_data)
    if isinstance(estimate, Conjugate):
        return family_of(estimate).select(positions).prior.predictive(**row_data)
    predictive = estimate.predictive(**row_data)
    return predictive.marginal([(predictive.columns or range(width))[at] for at in positions])
