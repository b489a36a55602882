"""Clusters and a density, as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._core.arguments import whole
from .._core.types import Data, Floats, Ints
from ..mixture.converging import TIME_LIMIT
from ..mixture.prior import MixturePrior
from .estimator import MixtureEstimator


class DPMixtureClusterer(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    ClusterMixin,  # type: ignore[misc]
    MixtureEstimator,
):
    """Clustering by a Dirichlet process mixture, which need not be told the number of clusters.

    ``X`` may have missing values and, as a pandas DataFrame, columns of categories.

    Parameters
    ----------
    n_clusters : int, optional
        How many groups to make. By default, the data decide.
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
    labels_ : numpy.ndarray
        Each fitted row's cluster. The largest cluster is 0.
    n_clusters_ : int
        How many clusters there are.
    mixture_ : MixtureFit
        The fit, with its diagnostics and all its other answers.

    Examples
    --------
    >>> import exactbayes as eb
    >>> from exactbayes.sklearn import DPMixtureClusterer
    >>> y = eb.datasets.faithful()
    >>> clusterer = DPMixtureClusterer(n_clusters=2, random_state=1).fit(y)
    >>> clusterer.predict(y[:4]).tolist()
    [0, 1, 0, 1]
    >>> clusterer.predict_proba(y[:2]).round(1).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    >>> clusterer.set_output(transform="pandas").transform(y).columns.tolist()
    ['dpmixtureclusterer0', 'dpmixtureclusterer1']
    >>> clusterer.score_samples(y).shape, round(clusterer.score(y))
    ((272,), -4)
    >>> rows, labels = clusterer.sample(5)
    >>> rows.shape, labels.shape
    ((5, 2), (5,))
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        prior: MixturePrior | None = None,
        draws: int | None = None,
        tune: int | None = None,
        time_limit: float | None = TIME_LIMIT,
        chains: int = 4,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.prior, self.draws, self.tune, self.chains = prior, draws, tune, chains
        self.time_limit, self.n_jobs, self.random_state = time_limit, n_jobs, random_state

    def fit(self, X: Data, y: Any = None) -> Self:
        """Sample the mixture's posterior, and partition the rows of ``X``.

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
        # Kept, so that set_params cannot part the predictions from the labels.
        self._told = None if self.n_clusters is None else whole("n_clusters", self.n_clusters)
        self._fit_mixture(X)
        labels = self.mixture_.partition(n_clusters=self._told).labels
        self.labels_ = labels.to_numpy(np.int64, copy=True)
        self.n_clusters_ = int(self.labels_.max()) + 1
        return self

    def predict(self, X: Data) -> Ints:
        """Each row's most probable cluster.

        Parameters
        ----------
        X : array-like or pandas.DataFrame
            Rows with the columns that were fitted. Cells may be missing.

        Returns
        -------
        numpy.ndarray
            A label for each row.
        """
        return self.predict_proba(X).argmax(axis=1)

    def predict_proba(self, X: Data) -> Floats:
        """Each row's probability of each cluster, given that it belongs to one of them.

        Parameters
        ----------
        X : array-like or pandas.DataFrame
            Rows with the columns that were fitted. Cells may be missing.

        Returns
        -------
        numpy.ndarray
            With the shape ``(rows, n_clusters_)``. Each row sums to one.
        """
        return self._chances(self._new_rows(X))

    def transform(self, X: Data) -> Any:
        """The probabilities of ``predict_proba``, as features for the next step of a pipeline.

        Parameters
        ----------
        X : array-like or pandas.DataFrame
            Rows with the columns that were fitted. Cells may be missing.

        Returns
        -------
        numpy.ndarray or DataFrame
            With the shape ``(rows, n_clusters_)``, in the container that ``set_output`` chose.
        """
        return self.predict_proba(X)

    def score_samples(self, X: Data) -> Floats:
        """The log predictive density of each row's known cells. Outliers score low.

        Parameters
        ----------
        X : array-like or pandas.DataFrame
            Rows with the columns that were fitted. Cells may be missing.

        Returns
        -------
        numpy.ndarray
            A log density for each row.
        """
        rows = self._new_rows(X)
        predictive: Any = self.mixture_.predictive()
        log_density = predictive.logpdf if hasattr(predictive, "logpdf") else predictive.logpmf
        return np.reshape(log_density(rows, missing="impute"), len(rows))

    def score(self, X: Data, y: Any = None) -> float:
        """The mean of ``score_samples``, which is what cross-validation compares.

        Parameters
        ----------
        X : array-like or pandas.DataFrame
            Rows with the columns that were fitted. Cells may be missing.
        y : None
            Ignored. It is here for scikit-learn's pipelines.

        Returns
        -------
        float
            The mean log density of a row. Higher is better.
        """
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1) -> tuple[Any, Ints]:
        """Draw new rows from the predictive distribution.

        Parameters
        ----------
        n_samples : int
            How many rows to draw.

        Returns
        -------
        tuple
            ``(X, labels)``: the rows, and the cluster of each.
        """
        check_is_fitted(self, "mixture_")
        n, rng = whole("n_samples", n_samples), np.random.default_rng(self._seed())
        rows = self.mixture_.predictive().rvs(n, random_state=rng)
        rows = rows[:, None] if np.ndim(rows) == 1 else rows
        return rows, rng.multinomial(1, self._chances(rows)).argmax(axis=1)

    @property
    def _n_features_out(self) -> int:
        return self.n_clusters_

    def _chances(self, rows: Data) -> Floats:
        table = self.mixture_.predict_proba(rows, n_clusters=self._told, missing="impute")
        chances = table.to_numpy(copy=True)[:, :-1]
        # A row so far away that every chance underflows says nothing for one cluster or another.
        chances[chances.sum(axis=1) == 0] = np.bincount(self.labels_)
        return chances / chances.sum(axis=1, keepdims=True)
