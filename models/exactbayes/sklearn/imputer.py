"""Filling in gaps, as a scikit-learn transformer."""

from typing import Any, Self

from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from .._core.types import Data
from ..mixture.fit import impute_new_rows
from .estimator import MixtureEstimator


class DPMixtureImputer(OneToOneFeatureMixin, TransformerMixin, MixtureEstimator):  # type: ignore[misc]
    """Fills each missing value with its posterior mean, or likeliest category, under a mixture.

    Known cells never change. Values are assumed to be missing at random.

    Parameters
    ----------
    prior : DPMixture, PitmanYorMixture or MixtureOfFiniteMixtures, optional
        By default, ``DPMixture.for_data(X)``.
    draws, tune : int, optional
        The draws in each chain, and the sweeps of warm-up. By default, ``fit_mixture`` chooses
        them.
    time_limit : float or None
        The seconds for which a fit may go on in order to converge, as in ``fit_mixture``.
    chains : int
        The number of chains.
    n_jobs : int, optional
        How many threads run the chains: one by default, and all for -1.
    random_state : int or numpy.random.RandomState, optional
        Makes the result repeatable, whatever ``n_jobs`` is, unless a fit nears its time limit.

    Attributes
    ----------
    mixture_ : MixtureFit
        The fit. Its ``impute(draws=)`` gives several completed tables.

    Examples
    --------
    >>> import exactbayes as eb
    >>> from exactbayes.sklearn import DPMixtureImputer
    >>> y = eb.datasets.faithful().to_numpy()
    >>> DPMixtureImputer(random_state=1).fit(y).transform([[float("nan"), 50]]).round().tolist()
    [[2.0, 50.0]]
    """

    def fit(self, X: Data, y: Any = None) -> Self:
        """Sample the mixture's posterior, from complete and incomplete rows alike.

        Parameters
        ----------
        X : array-like or pandas.DataFrame
            Rows are observations. Cells may be missing, and a DataFrame may have columns of
            categories.
        y : None
            Ignored. It is here for scikit-learn's pipelines.

        Returns
        -------
        Self
            The fitted estimator.
        """
        self._fit_mixture(X)
        return self

    def transform(self, X: Data) -> Any:
        """Fill in the missing values of ``X``. Each row is treated as a new one.

        Parameters
        ----------
        X : array-like or pandas.DataFrame
            Rows with the columns that were fitted. Cells may be missing.

        Returns
        -------
        numpy.ndarray or pandas.DataFrame
            An array of floats, or a DataFrame if there are categories.
        """
        rows = self._new_rows(X)
        filled = impute_new_rows(self.mixture_, rows)
        numbers_only = all(dtype.kind in "iuf" for dtype in filled.dtypes)
        return filled.to_numpy(float, copy=True) if numbers_only else filled
