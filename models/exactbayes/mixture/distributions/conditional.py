"""Density regression: a predictive given some of its columns, with credible bands."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._core.arguments import probability
from ..._core.types import Data, Seed
from ..answers.measures import measures_for_band
from ..draws import Draws
from .density import MixtureDensity
from .terms import FEWEST_SPLIT

type Band = tuple[Any, Any]


@dataclass(frozen=True, eq=False, repr=False)
class ConditionalPredictive(MixtureDensity):
    """The distribution of a new row's other columns, as ``predictive().given(x)`` returns it.

    It holds one distribution for each row of ``x``. Its methods broadcast, as those of a SciPy
    distribution do when a parameter is an array.

    ``interval`` says where a new observation will fall. The bands say how well the true curve is
    known, so they are narrower, and shrink as data arrive.

    Examples
    --------
    >>> import exactbayes as eb
    >>> fit = eb.fit_mixture(eb.datasets.faithful(), random_seed=1)
    >>> wait = fit.predictive().given({"eruptions": [2.0, 4.5]})
    >>> wait.mean().round()
    array([54., 81.])
    >>> lower, upper = wait.mean_band(draws=50)
    >>> (lower > wait.interval(0.95)[0]).tolist()
    [True, True]
    >>> lower, upper = wait.quantile_band(0.9, draws=20)  # for the 90% quantile
    >>> lower, upper = wait.band(80, draws=20)  # for the density at 80 minutes
    """

    _draws: Draws | None

    def mean_band(self, prob: float = 0.95, *, draws: int = 1000, random_seed: Seed = 0) -> Band:
        """A credible interval for the true mean, at each row that was given.

        Parameters
        ----------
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
        return self._band(MixtureDensity.mean, prob, draws, random_seed)

    def quantile_band(
        self, q: Data, prob: float = 0.95, *, draws: int = 1000, random_seed: Seed = 0
    ) -> Band:
        """A credible interval for a true quantile, at each row that was given.

        Parameters
        ----------
        q : array-like
            The quantile's probability, from 0 to 1.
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
        return self._band(lambda density: density.ppf(q), prob, draws, random_seed)

    def band(
        self, x: Data, prob: float = 0.95, *, draws: int = 1000, random_seed: Seed = 0
    ) -> Band:
        """A credible interval for the true density, or the probability of a count or category.

        Parameters
        ----------
        x : array-like
            Values of the remaining columns. They broadcast against the rows that were given.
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
        return self._band(lambda density: density._density(x), prob, draws, random_seed)

    def _band(
        self, f: Callable[[MixtureDensity], Any], prob: float, draws: int, random_seed: Seed
    ) -> Band:
        tail = (1 - probability("prob", prob)) / 2
        measures = measures_for_band(self._draws, draws, random_seed)
        used = self._whole.base_columns(self._known.columns + self._wanted)
        values = [
            f(replace(self, _terms=each, _fewest=FEWEST_SPLIT))
            for each in measures.terms(self._row_data, used)
        ]
        # Without interpolation, which an infinite mean would turn into NaN.
        lower, upper = np.quantile(values, [tail, 1 - tail], axis=0, method="inverted_cdf")
        return lower, upper
