"""The distribution of a mixture's next observation, in the data's own units."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._core.arguments import probability
from ..._core.data import read_points
from ..._core.docstrings import scipy_docstrings
from ..._core.observations import Observations
from ..._core.types import Data, Floats, Seed
from ...families.contract import family_of
from ...families.density_blocks import SciPyColumn
from ..cells.coding import Coding
from ..cells.links import LinkFunction
from ..distributions.columns import ColumnTails, LinkedTails, tails_in_units
from ..distributions.conditional import ConditionalPredictive
from ..distributions.density import Known
from ..distributions.methods import MixtureDistribution, TailQuery
from ..distributions.tails import TabulatedTails
from ..distributions.terms import FEWEST_FOR_PREDICTIVE, MixtureTerms
from ..draws import Draws
from .components import Components
from .measures import measures_for_band
from .points import Points, in_order_of, one_row, paired, shape_of


@scipy_docstrings
@dataclass(frozen=True, eq=False, repr=False)
class MixturePredictive(MixtureDistribution):
    """The distribution of a mixture's next row, as ``predictive()`` returns it.

    It averages over partitions, and allows for the row to start a new cluster. It has ``pdf`` and
    ``logpdf``, or for counts ``pmf`` and ``logpmf``. With one column it has SciPy's other methods
    too. If ``exposure``, ``X`` or the like was given for several rows, there is an answer for each.

    Examples
    --------
    >>> import exactbayes as eb
    >>> prior = eb.DPMixture(concentration=1, base=eb.NormalMean(mean=0, sd=5, noise_sd=0.5))
    >>> predictive = prior.update([-4.1, -3.8, 3.8, 4.1]).predictive()
    >>> print(predictive.sf(0).round(3), predictive.cdf(predictive.ppf(0.9)).round(3))
    0.5 0.9
    """

    _components: Components
    _row_data: dict[str, Data]
    _coding: Coding
    _draws: Draws | None
    #: The group that it is for, in words.
    _whose: str = ""

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Any:
        shape = shape_of(self._row_data) if size is None else tuple(np.atleast_1d(size))
        count, rng, family = int(np.prod(shape)), np.random.default_rng(random_state), self._family
        # Row data that are one a row go with the last axis, as in SciPy.
        rows = shape[-1] if shape else 1
        known, positions = family.read_row_data(rows, **self._row_data), np.arange(count) % rows
        row_data = {name: values[positions] for name, values in known.items()}
        cumulative = np.cumsum(np.exp(self._components.log_weights))
        chosen = np.searchsorted(cumulative / cumulative[-1], rng.random(count))
        unknowns = family_of(self._components.posteriors(chosen)).draw((count,), rng)
        latent = family_of(self._components.base)
        z = self._coding.sampled(latent, unknowns, count, row_data, rng)
        y = self._coding.values(z).reshape(shape + (family.width,) * (family.width > 1))
        return self._coding.decoded(y[()])

    def marginal(self, columns: Hashable | list[Hashable]) -> Self:
        """The distribution of some of the columns, with the others integrated out.

        Parameters
        ----------
        columns : label or list of labels
            The columns to keep, by name or else by position.

        Returns
        -------
        MixturePredictive
            The distribution of those columns.
        """
        positions = self._positions(columns)
        coding = self._coding.select(positions)
        if coding.tables:  # the numbers depend on labels that are no longer among the columns
            return replace(self, _coding=coding)
        latent, names = coding.latent_columns(), coding.table.row_data_names
        return replace(
            self,
            _components=self._components.select(latent),
            _row_data={name: v for name, v in self._row_data.items() if name in names},
            _coding=coding.compacted(),
            _draws=self._draws and self._draws.select(latent),
        )

    def given(self, x: Data) -> ConditionalPredictive:
        """The distribution of the other columns, given the values of some.

        Parameters
        ----------
        x : pandas.DataFrame or dict
            Values of some of the columns, such as ``{"age": [20, 40]}``. None may be missing.

        Returns
        -------
        ConditionalPredictive
            It holds one distribution for each row of ``x``.
        """
        family, row_data = self._family, self._row_data
        terms = MixtureTerms.of(self._components, one_row(family, row_data))
        columns = range(family.width)
        return ConditionalPredictive(
            terms,
            self._coding,
            row_data,
            list(columns),
            Known(),
            self._draws,
            _fewest=FEWEST_FOR_PREDICTIVE,
        ).given(x)

    def band(
        self, x: Data, prob: float = 0.95, *, draws: int = 1000, random_seed: Seed = 0
    ) -> tuple[Any, Any]:
        """A pointwise credible band for the true density.

        Only the predictive of a ``MixtureFit`` has one.

        Parameters
        ----------
        x : array-like
            One point or many.
        prob : float
            The probability that the band holds at each point.
        draws : int
            The number of posterior draws of the density to take quantiles of.
        random_seed : int or numpy.random.Generator
            Fixed by default, so that the same call gives the same band.

        Returns
        -------
        tuple
            ``(lower, upper)``.
        """
        tail, points = (1 - probability("prob", prob)) / 2, self._points(x)
        measures = measures_for_band(self._draws, draws, random_seed)
        bounds = measures.quantiles(points, [tail, 1 - tail]) * np.exp(points.log_jacobian)
        return points.spread(bounds[0], 0.0), points.spread(bounds[1], 0.0)

    def __repr__(self) -> str:
        kind = type(self._components.base).__name__
        whose = self._whose and f", for {self._whose}"
        return f"Predictive of a mixture of {kind} clusters{self._coding.describe()}{whose}"

    def _points(self, x: Data, missing: str | None = None) -> Points:
        return Points.read(x, self._coding, self._row_data, missing).unrounded()

    def _log_density(self, x: Data, missing: str | None = None, whole: bool = False) -> Any:
        points = self._points(x, missing).whole() if whole else self._points(x, missing)
        together = np.zeros(len(self._components.clusters), dtype=int)
        logs = points.log_sums(self._components, together, 1)[:, 0]
        return points.spread(logs + points.log_jacobian, -np.inf)

    def _ask(self, answer: TailQuery, x: Data, name: str) -> Any:
        """It is asked once of each distribution that the row data make."""
        row_data = in_order_of(x, self._row_data)
        data, shape = paired(*read_points(x, 1, name=name), self._family, row_data)
        answers, known = np.empty(len(data)), data.packed()[:, 1:]
        for distinct in np.unique(known, axis=0):
            alike = np.flatnonzero((known == distinct).all(axis=1))
            answers[alike] = answer(self._tails(data[alike[:1]]), data.y[alike, 0])
        return answers.reshape(shape)[()]

    def _tails(self, row: Observations) -> ColumnTails:
        def log_pmf(counts: Floats) -> Floats:
            rows = row[np.zeros(len(counts), dtype=int)].with_y(counts[:, None])
            return self._components.log_density(rows.packed())

        terms = MixtureTerms.of(self._components, row[0].row_data)
        if self._coding.tables:
            nothing = self._coding.intervals(np.full((1, 1), np.nan))
            wanted = self._coding.latent_columns()
            terms = terms.ready_for(nothing, wanted, FEWEST_FOR_PREDICTIVE)[0].given(
                nothing, wanted
            )
        each = terms.blocks[0][1]
        bounded = isinstance(each, SciPyColumn) and each.is_discrete and each.support[1] < np.inf
        if bounded:
            return LinkedTails(TabulatedTails(terms, log_pmf), LinkFunction())
        return tails_in_units(self._coding.kinds[0], terms, self._numbers)


def predictive_of(
    components: Components,
    row_data: dict[str, Data],
    coding: Coding | None = None,
    draws: Draws | None = None,
) -> MixturePredictive:
    family = family_of(components.base).adapted(row_data)
    if family.row_data_names != family_of(components.base).row_data_names:  # se for noise_sd
        sizes, log_weights = components.clusters[:, 0], components.log_weights
        components = Components.of(family.prior, components.posteriors(), sizes, log_weights)
    coding = coding or Coding.of(family)
    if not coding.recognised:
        coding = replace(coding, table=family)
    row_data = coding.table.tidy_row_data(row_data)
    predictive = MixturePredictive(components, row_data, coding, draws)
    # A table of one column is that column, with all its methods.
    is_lone_column = family.parts[0][1] is not family and family.width == 1
    return predictive.marginal(0) if is_lone_column else predictive
