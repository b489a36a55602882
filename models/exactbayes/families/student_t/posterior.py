"""The exact posterior of the Student-t model."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..._core.observations import Observations
from ..._core.posterior import ExactPosterior, as_tree
from ..._core.types import Data, Distribution
from ..._numerics.distributions import Continuous
from ..._numerics.predictive import ContinuousPredictive
from ..contract import family_of
from .joint import StudentTFields
from .predictive import NextObservation
from .solution import GridPosterior, solve
from .weights import StudentTWeights

if TYPE_CHECKING:
    import xarray as xr


class StudentTPosterior(ExactPosterior):
    """The posterior of a Student-t model, as ``StudentT.update`` returns it.

    It is found by quadrature. Probabilities and moments are accurate to 1e-6 or better.
    ``summary`` and ``draw`` leave out the weights.

    Attributes
    ----------
    prior : StudentT
        The prior that was updated.
    log_evidence : float or None
        The log marginal likelihood, log p(y). None under the flat prior.

    Examples
    --------
    >>> import exactbayes as eb
    >>> prior = eb.StudentT(df=4, base=eb.NormalMean(mean=0, sd=10, noise_sd=1))
    >>> prior.update([0.9, 1.0, 1.1, 30]).summary().loc["mu"].round(1).to_dict()
    {'mean': 1.1, 'sd': 0.6, 'lower': -0.1, 'upper': 2.2}
    """

    def __init__(self, prior: StudentTFields, data: Observations) -> None:
        self.prior, self.columns = prior, data.columns
        self._data, self._y = data, data.y[:, 0]
        self._solution = solve(prior.base, prior.df, self._y)
        is_proper = family_of(prior.base).proper
        self.log_evidence = self._solution.grid.log_integral if is_proper else None

    def update(self, y: Data) -> "StudentTPosterior":
        """The posterior after further data.

        Parameters
        ----------
        y : array-like
            The data. Rows are observations.

        Returns
        -------
        StudentTPosterior
            Given the earlier data and these.
        """
        old, new = self._data, family_of(self.prior.base).read(y)
        if len(new) == 0:
            return self
        indexed = old.indexed and new.indexed
        labels = old.index.append(new.index) if indexed else None
        both = Observations(np.concatenate([old.y, new.y]), {}, old.columns, labels, indexed)
        return StudentTPosterior(self.prior, both)

    def marginals(self) -> dict[str, Continuous]:
        """The distribution of each unknown by itself.

        Returns
        -------
        dict of Marginal
            The base's unknowns, ``df`` if it is unknown, and each observation's ``weight``.
        """
        return {**self._solution.marginals, "weight": StudentTWeights(self._solution, self._y)}

    def _contents(self) -> list[Any]:
        return [self.prior, self._y]

    def _draw(self, shape: tuple[int, int], rng: np.random.Generator) -> "xr.DataTree":
        drawn = self._solution.draw(shape[0] * shape[1], rng)
        return as_tree({"posterior": {name: x.reshape(shape) for name, x in drawn.items()}})

    def expected_weights(self) -> pd.Series:
        """Each observation's posterior mean weight. An outlier's is small.

        Returns
        -------
        pandas.Series
            On the data's index.
        """
        return pd.Series(self.marginals()["weight"].mean(), self._data.index, name="weight")

    def predictive(self) -> ContinuousPredictive:
        """The distribution of the next observation.

        Returns
        -------
        ContinuousPredictive
            With the methods of a frozen SciPy distribution.
        """
        return ContinuousPredictive(NextObservation(self._solution, self._y), 1, self.columns)

    def __repr__(self) -> str:
        return f"{self.prior!r} after {len(self._y)} observation{'s' * (len(self._y) > 1)}"

    def _element_labels(self, name: str, size: int) -> list[Hashable]:
        index = self._data.index
        return list(index if index.is_unique else range(size))

    def _summarised(self) -> dict[str, Distribution]:
        return dict(self._solution.marginals)


def solution_of(posterior: StudentTPosterior) -> GridPosterior:
    return posterior._solution


def data_of(posterior: StudentTPosterior) -> Observations:
    return posterior._data
