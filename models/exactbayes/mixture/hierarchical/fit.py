"""A mixture that was fitted to groups, and its answers by group."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ..._core.arguments import whole
from ..._core.types import Data, Floats, Ints, Seed
from ..answers.components import Components
from ..answers.groups.drawn import DRAWS_TO_COUNT, DrawnClusters
from ..answers.partition import Consensus, cluster_columns
from ..answers.predictive import MixturePredictive
from ..clusters.interface import SIZE
from ..diagnostics import diagnose
from ..draws import evenly
from ..fit import MixtureFit, require_function, verdict_of
from ..kernels.chain import Target
from ..storage.encoding import decode_index, encode_index
from .draws import OWN, GroupedDraws
from .franchise.kernel import FranchiseKernel
from .groups import Groups, labels_in, name_of, refuse_groups
from .prior import HierarchicalDPMixture, franchise_of, pooled
from .shares import Shares

if TYPE_CHECKING:
    import xarray as xr

#: With fewer draws that have labels, the groups' answers cannot be shown to have converged.
_FEWEST_LABELLED = 1000
#: So many groups are followed for their sizes, and as many because the chains differ most on them.
_FOLLOWED = 4
#: Each one's density is followed at so many of its own rows.
_ROWS = 3


class HierarchicalFit(MixtureFit):
    """Draws from the posterior of groups that share clusters, from ``fit_mixture(groups=...)``.

    It has every answer of a ``MixtureFit``. Those about a density or a new row take ``group``, the
    label of one group. Without it, they are for a new group, which has no rows yet. In
    ``replicate``, each row follows its own group's density.

    Examples
    --------
    >>> import exactbayes as eb
    >>> iris = eb.datasets.iris()
    >>> fit = eb.fit_mixture(iris["petal_length"], groups=iris["species"], random_seed=1)
    >>> print(fit.predictive(group="setosa").median().round(1))
    1.5
    >>> fit.shares().sum(axis=1).round().to_dict()
    {'setosa': 1.0, 'versicolor': 1.0, 'virginica': 1.0}
    >>> fit.share_draws(draws=50, random_seed=1).dims
    ('draw', 'group', 'cluster')
    """

    prior: HierarchicalDPMixture
    _draws: GroupedDraws

    @property
    def groups(self) -> pd.Series:
        """Each row's group, on the data's index."""
        codes = self._data.for_every_row(self._groups.codes)
        return replace(self._groups, codes=codes).series(self._data.as_given.index)

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        """A DataFrame of the bulk ``ess`` and ``r_hat`` of each unknown.

        The row ``groups`` is the worst of the densities and weights of up to eight groups,
        including those on which the chains differ most. ``density`` and ``large_clusters`` are the
        worst over those groups and a new one. An unknown that never varies has no R-hat.
        """
        return _with_groups(super().diagnostics, self._labelled, self._modelled.packed())

    def predictive(self, group: Hashable = None, **row_data: Data) -> MixturePredictive:
        """The distribution of a group's next row.

        Parameters
        ----------
        group : label, optional
            The group. By default a new one, which has no rows yet.
        **row_data
            The new row's ``trials``, ``exposure``, ``se`` or ``X``, if the model has them.

        Returns
        -------
        MixturePredictive
            With SciPy's methods. Its ``band`` is for that group's true density.
        """
        predictive = self._of(group, row_data).predictive(**row_data)
        return replace(predictive, _whose=name_of(group))

    def functional(
        self,
        f: Callable[..., Any],
        *,
        group: Any = None,
        draws: int = 1000,
        random_seed: Seed = None,
        **row_data: Data,
    ) -> Floats:
        """Posterior draws of any quantity computed from one group's density, or from several.

        Parameters
        ----------
        f : callable
            Takes a ``MixtureDensity`` for each group asked for, and returns a number or an array.
        group : label or list of labels, optional
            One group, or several for joint draws. None stands for a new group.
        draws : int
            The number of densities to draw.
        random_seed : int or numpy.random.Generator, optional
            Calls with the same ``draws``, and the same seed or none, give joint draws. So the
            results for two groups can be subtracted.
        **row_data
            The new row's ``trials``, ``exposure``, ``se`` or ``X``, if the model has them.

        Returns
        -------
        numpy.ndarray
            The values of ``f``, with the draws along the first axis.

        Examples
        --------
        >>> import exactbayes as eb
        >>> iris = eb.datasets.iris()
        >>> fit = eb.fit_mixture(iris["petal_length"], groups=iris["species"], random_seed=1)
        >>> pair = ["versicolor", "setosa"]
        >>> gaps = fit.functional(lambda a, b: a.median() - b.median(), group=pair, draws=100)
        >>> print(2.5 < gaps.mean() < 3.2)
        True
        """
        require_function(f)
        fits = [self._of(label, row_data) for label in labels_in(group)]
        seed = _as_number(random_seed)
        each = zip(*(fit._densities(draws, seed, row_data) for fit in fits), strict=True)
        return np.array([f(*densities) for densities in each], dtype=float)

    def density_draws(
        self,
        x: Data,
        *,
        group: Hashable = None,
        draws: int = 1000,
        random_seed: Seed = None,
        missing: str | None = None,
        **row_data: Data,
    ) -> Floats:
        """Posterior draws of a group's density at some points.

        Parameters
        ----------
        x : array-like
            One point or many.
        group : label, optional
            The group. By default a new one, which has no rows yet.
        draws : int
            The number of densities to draw.
        random_seed : int or numpy.random.Generator, optional
            Calls with the same ``draws``, and the same seed or none, give joint draws. So the
            results for two groups can be subtracted.
        missing : {"impute"}, optional
            Allow missing values in ``x``, and use the known cells alone.
        **row_data
            The new row's ``trials``, ``exposure``, ``se`` or ``X``, if the model has them.

        Returns
        -------
        numpy.ndarray
            With the draws along the first axis, and then the points.
        """
        return self._of(group, row_data).density_draws(
            x, draws=draws, random_seed=_as_number(random_seed), missing=missing, **row_data
        )

    def shares(self, loss: str = "vi", n_clusters: int | None = None) -> pd.DataFrame:
        """Each group's share of each cluster: the probability that its next row belongs there.

        Parameters
        ----------
        loss : {"vi", "binder"}
            As for ``partition``.
        n_clusters : int, optional
            As for ``partition``.

        Returns
        -------
        pandas.DataFrame
            A row for each group, which sums to one, and a column for each cluster of the partition.
            The last column, ``"none"``, is for belonging to none of them.
        """
        means = Shares.of(self._labelled, self._consensus_for(loss, n_clusters)).means()
        return pd.DataFrame(means, self._groups.labels.copy(), cluster_columns(means))

    def share_draws(
        self,
        loss: str = "vi",
        n_clusters: int | None = None,
        *,
        draws: int = 1000,
        random_seed: Seed = None,
    ) -> "xr.DataArray":
        """Joint posterior draws of the groups' true shares, whose mean is ``shares``.

        Parameters
        ----------
        loss : {"vi", "binder"}
            As for ``partition``.
        n_clusters : int, optional
            As for ``partition``.
        draws : int
            The number of draws.
        random_seed : int or numpy.random.Generator, optional
            Makes the result repeatable.

        Returns
        -------
        xarray.DataArray
            With the dimensions ``draw``, ``group`` and ``cluster``.
        """
        import xarray as xr

        shares = Shares.of(self._labelled, self._consensus_for(loss, n_clusters))
        values = shares.draw(whole("draws", draws), np.random.default_rng(random_seed))
        coords = {"group": self._groups.labels.rename("group"), "cluster": cluster_columns(values)}
        return xr.DataArray(values, coords, ("draw", "group", "cluster"), name="share")

    def predict_proba(
        self,
        x: Data,
        loss: str = "vi",
        n_clusters: int | None = None,
        *,
        group: Hashable = None,
        missing: str | None = None,
        **row_data: Data,
    ) -> pd.DataFrame:
        """The probability that a group's new row belongs to each cluster of the partition.

        Parameters
        ----------
        x : array-like
            The new rows. A DataFrame or a dict may have only some of the columns.
        loss : {"vi", "binder"}
            As for ``partition``.
        n_clusters : int, optional
            As for ``partition``.
        group : label, optional
            The group. By default a new one, which has no rows yet.
        missing : {"impute"}, optional
            Allow missing values in ``x``, and use the known cells alone.
        **row_data
            The new row's ``trials``, ``exposure``, ``se`` or ``X``, if the model has them.

        Returns
        -------
        pandas.DataFrame
            A row for each point, and a column for each cluster and then for ``"none"``.
        """
        draws, consensus = self._of(group, row_data)._draws, self._consensus_for(loss, n_clusters)
        if consensus.is_of_fit:
            count = int(np.count_nonzero(consensus.components.clusters[:, SIZE] == 0))
            components = draws.components(evenly(draws.n_clusters.size, count))
        else:
            components = _reweighted(consensus, self._labelled, self._groups.code_of(group))
        return self._memberships(x, replace(consensus, components=components), missing, row_data)

    def replicate(
        self, draws: int | None = None, random_seed: Seed = None, *, column: Hashable = None
    ) -> "xr.DataTree":
        return self._with_code(OWN).replicate(draws, random_seed, column=column)

    def _extras(self) -> tuple[dict[str, Any], dict[str, Any]]:
        arrays = {
            "groups": (("row",), self._groups.codes),
            "tables": (("cluster",), self._draws.tables),
        }
        return {"groups": encode_index(self._groups.labels)}, arrays

    @classmethod
    def _with_extras(cls, parts: Any, description: dict[str, Any], arrays: dict[str, Any]) -> Self:
        if "groups" not in description:
            raise ValueError("The file holds a fit without groups. Open it with MixtureFit.load.")
        prior, data, transform, draws, sampling = parts
        groups = Groups(arrays["groups"], decode_index(description["groups"]))
        draws = GroupedDraws.around(draws, franchise_of(prior), groups, arrays["tables"])
        return cls(prior, data, transform, draws, sampling)

    def _kernel(self) -> FranchiseKernel:
        return FranchiseKernel.of(self.prior, self._data, self._groups, self._transform)

    @property
    def _lacks_labels(self) -> bool:
        """A longer run would keep no more of them."""
        return self._draws.keep_every > 1 and len(self._draws.kept) < _FEWEST_LABELLED

    def _could_converge(self, most_draws: int) -> bool:
        return not self._lacks_labels

    def _warn_unless_converged(self, time_limit: float | None = None) -> None:
        remedy, kept = None, len(self._draws.kept)
        if self._lacks_labels:
            remedy = (
                f"The groups' answers rest on the {kept:,} draws that keep their labels. Fit again "
                "with keep_labels=True, and a larger thin if that is not enough."
            )
        verdict_of(self).warn_unless_converged(remedy, self._sampling.seconds_a_draw, time_limit)

    @property
    def _groups(self) -> Groups:
        return self._draws.groups

    @property
    def _rows_in_words(self) -> str:
        return f"{super()._rows_in_words}, in {self._groups.describe()}"

    def _prior_n_clusters(self, most: int) -> Floats:
        law = franchise_of(self.prior).n_clusters(self._groups.sizes)
        return law.pmf(np.arange(1, most + 1))

    def _find_consensus(self, loss: str, count: int | None) -> Consensus:
        # With fewer draws a row's uncertainty would be that of a new row, whatever its group.
        rows, join = self._to_classify(self._fitted_points), self.prior.join_fragments
        found = Consensus.of(self._labelled, self._target, rows, loss, count, join, DRAWS_TO_COUNT)
        if found.is_of_fit:
            return found
        # That came from the pooled rows. Only the fit's own draws know each group's weights.
        return found.in_terms_of(DrawnClusters.of(self._labelled, DRAWS_TO_COUNT), count is None)

    @property
    def _target(self) -> Target:
        """That of the pooled rows."""
        return MixtureFit(pooled(self.prior), self._data, self._transform, self._draws)._target

    @cached_property
    def _labelled(self) -> GroupedDraws:
        return self._draws.labelled()

    def _of(self, group: Hashable, row_data: dict[str, Data]) -> MixtureFit:
        refuse_groups(row_data)
        return self._with_code(self._groups.code_of(group))

    def _with_code(self, code: int) -> MixtureFit:
        """A plain fit, whose next row and random measure are this group's."""
        return MixtureFit(
            self.prior, self._data, self._transform, replace(self._labelled, code=code)
        )


def _reweighted(consensus: Consensus, draws: GroupedDraws, code: int) -> Components:
    """The pooled rows' components, at one group's weights given the partition."""
    labels, components = consensus.labels, consensus.components
    own = labels[draws.groups.codes == code]
    alpha, shared = draws.concentration().mean(), np.bincount(labels) / len(labels)
    ratios = np.append(np.bincount(own, minlength=len(shared)) / shared, 0) + alpha
    log_ratios = np.log(ratios / (len(own) + alpha))[consensus.stands_for]
    return replace(components, log_weights=components.log_weights + log_ratios)


def _as_number(random_seed: Seed) -> int:
    """The same for every group. Without a seed it is fixed, so that two calls are still joint."""
    return int(np.random.default_rng(0 if random_seed is None else random_seed).integers(2**63))


def _with_groups(shared: pd.DataFrame, draws: GroupedDraws, rows: Floats) -> pd.DataFrame:
    """The diagnostics, with a row for the worst of some groups' own densities and weights.

    The rows ``density`` and ``large_clusters`` then vouch for those groups too. ``rows`` are
    packed, on the scale that is modelled, and every one of the ``draws`` has labels.
    """
    tables = []
    for code in _followed(draws):
        own = rows[draws.groups.rows_of(code)]
        own = own[np.argsort(own[:, 0])[(evenly(len(own), _ROWS) + len(own) // (2 * _ROWS))]]
        tables.append(diagnose({}, replace(draws, code=code), own))
    of_groups, worst = pd.concat(tables), {"ess": "min", "r_hat": "max"}
    every = [of_groups.rename(index=lambda _: "groups"), of_groups]
    return pd.concat([shared, *every]).groupby(level=0, sort=False).agg(worst)


def _followed(draws: GroupedDraws) -> Ints:
    """Every group is screened, by its rows' leave-one-out score in each half of each chain."""
    sizes = draws.groups.sizes
    if len(sizes) <= 2 * _FOLLOWED or draws.held_out.shape[1] < 4:
        return evenly(len(sizes), 2 * _FOLLOWED)
    order, starts = np.argsort(draws.groups.codes), np.cumsum(sizes) - sizes
    scores = [
        np.add.reduceat(half[:, order], starts, axis=1, dtype=float)
        for chain in draws.held_out
        for half in np.array_split(chain, 2)
    ]
    between = np.var([each.mean(axis=0) for each in scores], axis=0)
    within = np.mean([each.var(axis=0) for each in scores], axis=0)
    doubtful = np.argsort(between / (within + 1e-12))[-_FOLLOWED:]
    return np.union1d(doubtful, np.argsort(-sizes)[evenly(len(sizes), _FOLLOWED)])
