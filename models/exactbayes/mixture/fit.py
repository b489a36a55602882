"""A fitted mixture, and the answers that it gives."""

from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Executor
from functools import cached_property
from os import PathLike
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from .._core.arguments import one_of, whole
from .._core.data import column_labels
from .._core.display import html_card, show_briefly
from .._core.observations import Observations
from .._core.types import Data, Distribution, Floats, Ints, Seed, Unknowns
from .._numerics.distributions import Empirical
from .._numerics.whole_numbers import tabulated
from ..families.contract import family_of
from .answers.groups.local_independence import without_shifts
from .answers.imputation import completed, drawn_cells, expected_cells, expected_new_cells
from .answers.labels import similarity_of
from .answers.measures import shuffled_measures
from .answers.partition import Consensus, Partition, cluster_columns, partition_of
from .answers.points import Points, without_other_numbers
from .answers.predictive import MixturePredictive, predictive_of
from .answers.rows import ByRow, rows_of_draws
from .answers.search import LOSSES
from .answers.trees import replicate, tree_of
from .cells.coding import Coding, latent_rows
from .cells.rows import FittedRows
from .diagnostics import MixingVerdict, diagnose
from .distributions.density import Known, MixtureDensity
from .distributions.methods import positions_of
from .draws import Draws, evenly
from .driver import MarkovKernel, Sampling, extend
from .hyperpriors import learnt_values
from .kernels.chain import Target
from .kernels.chains import Workers
from .kernels.choice import kernel_for, target_of
from .posterior import MixturePosterior
from .prior import MixturePrior, base_family, coding_of
from .transforms import Transform

if TYPE_CHECKING:
    import xarray as xr

#: The predictive varies less from draw to draw as rows are added, so it then takes fewer draws.
_ROWS_TIMES_DRAWS = 4_000_000
_FEWEST_DRAWS, _MOST_DRAWS = 16, 2000
#: Where answers are integrals over intervals or through a link, each draw costs far more.
#: They then take as many draws as hold so many entries of covariance matrices, within bounds.
_CODED_NUMBERS, _CODED_DRAWS = 1_000_000, (100, 500)


class MixtureFit(MixturePosterior):
    """Draws from a mixture's posterior, as ``fit_mixture`` or ``mixture_from_pymc`` returns them.

    Displaying a fit shows its summary, and says whether its chains have converged.

    Attributes
    ----------
    prior : DPMixture, PitmanYorMixture or MixtureOfFiniteMixtures
        The prior that was used. Its ``kinds`` names each column's kind, and its ``base``
        describes their latent values.
    transform, bounds
        As ``fit_mixture`` takes them.

    Examples
    --------
    >>> import exactbayes as eb
    >>> fit = eb.fit_mixture(eb.datasets.faithful(), random_seed=1)

    The clusters, and which of them a new row belongs to:

    >>> fit.partition().table["mean[waiting]"].round().tolist()[:2]
    [80.0, 54.0]
    >>> fit.predict_proba([[2.0, 55.0]]).idxmax(axis=1).tolist()
    [1]
    >>> fit.similarity().shape, fit.label_draws().shape
    ((272, 272), (4, 1000, 272))
    >>> print(fit.n_clusters().pmf(1))
    0.0

    The density, and its uncertainty:

    >>> print(fit.predictive().marginal("waiting").sf(70).round(1))
    0.6
    >>> fit.density_draws([[2.0, 55.0], [4.4, 80.0]], draws=100, random_seed=1).shape
    (100, 2)

    Checks of the chains and of the model:

    >>> fit.diagnostics.columns.tolist()
    ['ess', 'r_hat']
    >>> fit.loo().elpd_i.shape
    (272,)
    >>> fit.replicate(10, random_seed=1)["posterior_predictive"]["y"].shape
    (1, 10, 272, 2)

    Keeping it, and running it on:

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     fit.save(f"{folder}/faithful.nc")
    ...     again = eb.MixtureFit.load(f"{folder}/faithful.nc")
    >>> again.extend(100).settings["draws"]
    1100
    """

    _data: FittedRows

    def __init__(
        self,
        prior: MixturePrior,
        data: Observations,
        transform: Transform | None,
        draws: Draws,
        sampling: Sampling | None = None,
    ) -> None:
        self.prior, self._data, self._draws = prior, FittedRows.around(data), draws
        self._transform = transform or Transform.none(data.width)
        self._sampling = sampling or Sampling({})
        self._consensus: dict[tuple[str, int | None], Consensus] = {}
        #: As ``fit_mixture`` takes them. ``prior.base`` is for the transformed columns.
        self.transform, self.bounds = self._transform.arguments(
            column_labels(data.columns, data.width)
        )

    @property
    def data(self) -> pd.DataFrame:
        """A copy of the table that was fitted, in its own units."""
        return self._data.as_given.frame()

    @property
    def settings(self) -> dict[str, Any]:
        """The package's ``version``, and the arguments of ``fit_mixture`` that repeat the run.

        A fit from PyMC, or from a file of format 1, knows only its ``chains`` and ``draws``.
        """
        chains, draws = self._draws.n_clusters.shape
        return self._sampling.settings | {"chains": chains, "draws": draws}

    @cached_property
    def idata(self) -> "xr.DataTree":
        """A DataTree for ArviZ, with the data and the draws of the unknowns.

        It leaves out the clusters' own parameters, since clusters have no fixed numbering.
        """
        return self._tree()

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        """A DataFrame of the bulk ``ess`` and ``r_hat`` of each unknown.

        The rows ``density`` and ``large_clusters`` each give the worst of several quantities. An
        unknown that never varies has no R-hat.
        """
        scalars = {}
        for name, draws in self._elementwise.items():
            if draws.ndim == 2:
                scalars[name] = draws
            else:
                labels = self._element_labels(name, draws.shape[-1])
                scalars |= {f"{name}[{label}]": draws[..., j] for j, label in enumerate(labels)}
        return diagnose(scalars, self._draws, self._modelled.packed())

    def marginals(self) -> dict[str, Distribution]:
        """The distribution of each unknown's draws.

        Returns
        -------
        dict
            By name, distributions with SciPy's methods: ``n_clusters``, ``entropy`` and any learnt
            hyperparameter. For a matrix ``scale``, that of its diagonal.
        """
        return {
            name: _counted(draws, name)
            if draws.dtype.kind == "i"
            else Empirical(draws.reshape(-1, *draws.shape[2:]))
            for name, draws in self._elementwise.items()
        }

    def n_clusters(self) -> Distribution:
        return _counted(self._draws.n_clusters, "n_clusters")

    def predictive(self, **row_data: Data) -> MixturePredictive:
        """The distribution of the next row, which is the posterior mean of the density.

        Parameters
        ----------
        **row_data
            The new row's ``trials``, ``exposure``, ``se`` or ``X``, if the model has them.

        Returns
        -------
        MixturePredictive
            With SciPy's methods, and also ``marginal``, ``given`` and ``band``.
        """
        most = np.clip(_ROWS_TIMES_DRAWS // len(self._data), _FEWEST_DRAWS, _MOST_DRAWS)
        if self._coding.recognised and not self._coding.is_plain:
            size = self._draws.n_clusters.mean() * self._coding.base_width**2
            most = min(most, int(np.clip(_CODED_NUMBERS / size, *_CODED_DRAWS)))
        components = self._draws.components(evenly(self._draws.n_clusters.size, most))
        return predictive_of(components, row_data, self._coding, self._draws)

    def functional(
        self,
        f: Callable[[MixtureDensity], Any],
        *,
        draws: int = 1000,
        random_seed: Seed = None,
        **row_data: Data,
    ) -> Floats:
        """Posterior draws of any quantity that is computed from the density.

        Parameters
        ----------
        f : callable
            Takes one draw of the density, a ``MixtureDensity``, and returns a number or an array.
        draws : int
            The number of densities to draw.
        random_seed : int or numpy.random.Generator, optional
            With the same seed and ``draws``, two calls on one fit use the same densities. Another
            fit's densities are independent of them, whatever the seed.
        **row_data
            The new row's ``trials``, ``exposure``, ``se`` or ``X``, if the model has them.

        Returns
        -------
        numpy.ndarray
            The values of ``f``, with the draws along the first axis.

        Examples
        --------
        >>> import exactbayes as eb
        >>> fit = eb.fit_mixture(eb.datasets.galaxies(), random_seed=1)
        >>> fast = fit.functional(lambda density: density.sf(30_000), random_seed=1)
        >>> print(fast.shape, 0.02 < fast.mean() < 0.05)  # 3 of the 82 galaxies are this fast
        (1000,) True
        """
        require_function(f)
        densities = self._densities(draws, random_seed, row_data)
        return np.array([f(density) for density in densities], dtype=float)

    def density_draws(
        self,
        x: Data,
        *,
        draws: int = 1000,
        random_seed: Seed = None,
        missing: str | None = None,
        **row_data: Data,
    ) -> Floats:
        """Posterior draws of the density at some points.

        The result is that of ``functional(lambda density: density.pdf(x))``, computed faster.

        Parameters
        ----------
        x : array-like
            One point or many.
        draws : int
            The number of densities to draw.
        random_seed : int or numpy.random.Generator, optional
            With the same seed and ``draws``, two calls on one fit use the same densities. Another
            fit's densities are independent of them, whatever the seed.
        missing : {"impute"}, optional
            Allow missing values in ``x``, and use the known cells alone.
        **row_data
            The new row's ``trials``, ``exposure``, ``se`` or ``X``, if the model has them.

        Returns
        -------
        numpy.ndarray
            With the draws along the first axis, and then the points.
        """
        points = Points.read(x, self._coding, row_data, missing).unrounded()
        measures = shuffled_measures(self._draws, self._data.y, draws, random_seed)
        densities = np.exp(measures.log_densities(points) + points.log_jacobian)
        return np.array([points.spread(each, 0.0) for each in densities])

    def extend(
        self,
        draws: int,
        *,
        cores: int | None = None,
        executor: Executor | None = None,
        progressbar: bool = True,
    ) -> Self:
        """Run the chains for longer.

        They go on from where they stopped, so the draws are those of a longer run. A fit from PyMC,
        or from a file of format 1, goes on from its last labels.

        Parameters
        ----------
        draws : int
            The number of draws to add to each chain.
        cores : int, optional
            The number of threads. It does not change the result.
        executor : concurrent.futures.Executor, optional
            Where to run the chains, such as Dask's ``client.get_executor()``. It does not change
            the result.
        progressbar : bool
            Whether to show progress.

        Returns
        -------
        Self
            A new, longer fit. This one does not change.
        """
        more, workers = whole("draws", draws), Workers.of(cores, executor)
        made = extend(self._kernel(), self._draws, self._sampling, more, workers, progressbar)
        longer = type(self)(self.prior, self._data, self._transform, *made)
        longer._warn_unless_converged()
        return longer

    def label_draws(self) -> Ints:
        """Each row's cluster in each draw.

        A label means nothing outside its own draw. With many rows, only some evenly spaced draws
        have labels, unless ``keep_labels`` was set.

        Returns
        -------
        numpy.ndarray
            Integers, with the shape ``(chain, draw, row)``.
        """
        return self._data.for_every_row(self._draws.labels, axis=-1)

    def similarity(self) -> Floats:
        return similarity_of(self.label_draws().reshape(-1, len(self._data.as_given)))

    def partition(self, loss: str = "vi", n_clusters: int | None = None) -> Partition:
        """The rows in groups, with the probability that each belongs elsewhere.

        With ``n_clusters``, or if the prior has ``join_fragments``, the groups come from a model in
        which a group may take several clusters. Otherwise they are the clustering with the least
        expected ``loss``.

        Parameters
        ----------
        loss : {"vi", "binder"}
            The variation of information, or the number of wrongly paired rows. The second favours
            more small clusters.
        n_clusters : int, optional
            Make exactly this many groups. An outlier goes to the likeliest one, with an uncertainty
            near 1.

        Returns
        -------
        Partition
            With ``labels``, ``uncertainty`` and a ``table`` of the clusters.

        Examples
        --------
        >>> import exactbayes as eb
        >>> fit = eb.fit_mixture(eb.datasets.iris().select_dtypes("number"), random_seed=1)
        >>> fit.partition(n_clusters=2).table["size"].tolist()
        [100, 50]
        """
        consensus = self._consensus_for(loss, n_clusters)
        by_row = map(self._data.for_every_row, (consensus.labels, consensus.uncertainty))
        return partition_of(self._data.as_given, *by_row)

    def predict_proba(
        self,
        x: Data,
        loss: str = "vi",
        n_clusters: int | None = None,
        *,
        missing: str | None = None,
        **row_data: Data,
    ) -> pd.DataFrame:
        """The probability that a new row belongs to each cluster of the partition.

        Parameters
        ----------
        x : array-like
            The new rows. A DataFrame or a dict may have only some of the columns.
        loss : {"vi", "binder"}
            As for ``partition``.
        n_clusters : int, optional
            As for ``partition``.
        missing : {"impute"}, optional
            Allow missing values in ``x``, and use the known cells alone.
        **row_data
            The new row's ``trials``, ``exposure``, ``se`` or ``X``, if the model has them.

        Returns
        -------
        pandas.DataFrame
            A row for each point, and a column for each cluster. The last column, ``"none"``, is the
            probability of belonging to none of them.
        """
        return self._memberships(x, self._consensus_for(loss, n_clusters), missing, row_data)

    def impute(self, draws: int | None = None, random_seed: Seed = None) -> Any:
        """Fill in the missing values of the table that was fitted.

        The known cells, the dtypes and the index stay as they are, and each new value is one that
        its column can hold. Under a ``transform`` or ``bounds``, a mean is taken on that scale.
        A new value is negative, or zero, only if its column has such a value.

        Parameters
        ----------
        draws : int, optional
            Return this many tables, with the missing values drawn from the posterior. By default
            there is one, with each value's posterior mean, median grade or likeliest category.
        random_seed : int or numpy.random.Generator, optional
            Makes the result repeatable.

        Returns
        -------
        pandas.DataFrame or list of pandas.DataFrame
            The completed table, or tables.

        Examples
        --------
        >>> import exactbayes as eb
        >>> y = eb.datasets.penguins().drop(columns="year")
        >>> fit = eb.fit_mixture(y, missing="impute", random_seed=1)
        >>> fit.impute().loc[9, "sex"]
        'male'
        """
        data, points = self._data, self._fitted_points
        if draws is None:
            tables = [expected_cells(self._draws, points, self._coding)]
        else:
            count, rng = whole("draws", draws), np.random.default_rng(random_seed)
            tables = list(drawn_cells(self._draws, points, self._coding, count, rng))
        frames = [completed(data.as_given, data.for_every_row(y)) for y in tables]
        return frames[0] if draws is None else frames

    def replicate(
        self, draws: int | None = None, random_seed: Seed = None, *, column: Hashable = None
    ) -> "xr.DataTree":
        """Simulate data sets like the one that was fitted, with its rounding and missing values.

        Parameters
        ----------
        draws : int, optional
            The number of data sets. By default 200, or fewer if the data are large.
        random_seed : int or numpy.random.Generator, optional
            Makes the result repeatable.
        column : label, optional
            Keep only this column, in the rows where it is known.

        Returns
        -------
        xarray.DataTree
            For ArviZ's ``plot_ppc_dist``, ``plot_loo_pit`` and the like.
        """
        labels = column_labels(self._data.columns, self._data.width)
        at = None if column is None else positions_of([column], labels, "column")[0]
        rng = np.random.default_rng(random_seed)
        return replicate(self._draws, self._fitted_points, self._coding, draws, at, rng)

    def loo(self) -> Any:
        """The leave-one-out log score: how well the other rows predict each row.

        A row that is all gaps scores 0.

        Returns
        -------
        ELPDData
            As ``arviz.compare`` takes it. ``elpd`` is the total and ``elpd_i`` each row's log
            density, in the data's own units. A count, a label or a censored value enters with its
            probability.
        """
        from .answers.loo import held_out_intervals, leave_one_out

        points, held_out = self._fitted_points, self._draws.held_out
        if points.intervals.unsettled.any():
            held_out = held_out_intervals(self._kernel(), self._draws, self._sampling, points)
        obs = self.idata["observed_data"]["obs"].values
        return leave_one_out(held_out, points.cell_jacobians(self._coding), obs)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit to one netCDF file, which every later release can open.

        Parameters
        ----------
        path : str or path-like
            Where to write. A file that is already there is replaced only if the save succeeds.
        """
        from .storage.netcdf import write_fit

        parts = self.prior, self._data, self._transform, self._draws, self._sampling
        write_fit(path, parts, self._tree()["posterior"].to_dataset(), self._extras())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Open a fit that ``save`` wrote, in this release or an earlier one.

        Parameters
        ----------
        path : str or path-like
            The file.

        Returns
        -------
        MixtureFit
            With the same answers as the fit that was saved.
        """
        from .storage.netcdf import read_fit

        parts, description, arrays = read_fit(path)
        kind = resolve_name(f"exactbayes:{parts[0]._fit_name}")
        return (cls if issubclass(cls, kind) else kind)._with_extras(parts, description, arrays)

    def _extras(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """What a subclass adds to a file's description, and to its arrays."""
        return {}, {}

    @classmethod
    def _with_extras(cls, parts: Any, description: dict[str, Any], arrays: dict[str, Any]) -> Self:
        return cls(*parts)

    def _kernel(self) -> MarkovKernel[Any, Any, Any]:
        return kernel_for(self._target)

    @property
    def _target(self) -> Target:
        return target_of(self.prior, self._data, self._transform)

    @cached_property
    def _coding(self) -> Coding:
        return coding_of(self.prior, self._data, self._transform)

    @property
    def _fitted_points(self) -> Points:
        return Points.of(self._data, self._coding, (len(self._data),))

    def _could_converge(self, most_draws: int) -> bool:
        return verdict_of(self).could_pass_with(most_draws)

    def _warn_unless_converged(self, time_limit: float | None = None) -> None:
        verdict_of(self).warn_unless_converged(None, self._sampling.seconds_a_draw, time_limit)

    def _memberships(
        self, x: Data, consensus: Consensus, missing: str | None, row_data: dict[str, Data]
    ) -> pd.DataFrame:
        points = Points.read(x, self._coding, row_data, missing, subset=True)
        points.require_possible("it belongs to no cluster")
        chances = consensus.probabilities(self._to_classify(points))
        indexed = isinstance(x, pd.Series | pd.DataFrame) and len(x) == len(chances)
        return pd.DataFrame(chances, x.index if indexed else None, cluster_columns(chances))

    def _to_classify(self, points: Points) -> Points:
        """A prior without kinds takes a rounded value at its centre, as saved fits always have."""
        return points if self._coding.recognised else points.unrounded()

    def __repr__(self) -> str:
        table = self._overview().to_string(float_format=show_briefly, max_rows=40)
        return f"{self._heading}\n{self.prior!r}\n{table}\n{verdict_of(self)}"

    def _repr_html_(self) -> str:
        notes = "lower and upper bound a 95% interval", str(verdict_of(self)), repr(self.prior)
        return html_card(self._heading, self._overview(), *notes)

    @property
    def _heading(self) -> str:
        chains, draws = self._draws.n_clusters.shape
        length = f"{chains} chain{'s' * (chains > 1)} of {draws:,} draws"
        return f"{self.prior._fit_name} of {self._rows_in_words}: {length}"

    @property
    def _rows_in_words(self) -> str:
        data, censored = self._data, self._data.censoring
        notes = [f"{len(data):,} different"] * (data.whole is not None)
        notes += [] if censored is None else [f"{np.sum(~np.isnan(censored[..., 0])):,} censored"]
        counts = f" ({', '.join(notes)})" * bool(notes)
        return f"{len(data.as_given):,} rows{counts}{self._transform.describe()}"

    def _densities(
        self, draws: int, random_seed: Seed, row_data: dict[str, Data]
    ) -> Iterator[MixtureDensity]:
        measures = shuffled_measures(self._draws, self._data.y, draws, random_seed)
        columns = list(range(self._data.width))
        for terms in measures.terms(row_data, self._coding.base_columns(columns)):
            yield MixtureDensity(terms, self._coding, row_data, columns, Known())

    def _by_row(self, tail: float) -> ByRow:
        return rows_of_draws(self._draws, tail, np.random.default_rng(0))

    def _tree(self) -> "xr.DataTree":
        return tree_of(self._coding.table, self._data, self._family, posterior=self._unknowns)

    def _overview(self) -> pd.DataFrame:
        return self.summary().join(self.diagnostics.round({"ess": 0}))

    @property
    def _modelled(self) -> Observations:
        intervals = self._coding.intervals(self._data.y, self._data.censoring)
        return latent_rows(self._data, intervals, base_family(self.prior, self._data))

    @cached_property
    def _unknowns(self) -> Unknowns:
        draws = self._draws
        unknowns = {"n_clusters": draws.n_clusters, "entropy": draws.entropy()} | draws.of_law
        if self.prior.learn_base:
            unknowns |= learnt_values(
                family_of(draws.clusters).take(draws.starts.reshape(draws.n_clusters.shape)).prior
            )
        return unknowns

    @property
    def _elementwise(self) -> Unknowns:
        return {
            name: np.linalg.diagonal(draws) if draws.ndim == 4 else draws
            for name, draws in self._unknowns.items()
        }

    def _consensus_for(self, loss: str, n_clusters: int | None) -> Consensus:
        count = None if n_clusters is None else whole("n_clusters", n_clusters)
        if (key := (one_of("loss", loss, list(LOSSES)), count)) not in self._consensus:
            self._consensus[key] = self._find_consensus(loss, count)
        return self._consensus[key]

    def _find_consensus(self, loss: str, count: int | None) -> Consensus:
        rows, join = self._to_classify(self._fitted_points), self.prior.join_fragments
        fitted = self._without_shifts if join or count else (self._draws, self._target)
        return Consensus.of(*fitted, rows, loss, count, join)

    @cached_property
    def _without_shifts(self) -> tuple[Draws, Target]:
        return without_shifts(self._draws, self._target)


def impute_new_rows(fit: MixtureFit, x: Data, **row_data: Data) -> pd.DataFrame:
    """``fit.impute()`` for rows that were not fitted. Each is filled in on its own."""
    data = fit._coding.table.read(x, missing="impute", **row_data)
    points = Points.of(without_other_numbers(data, fit._coding), fit._coding, (len(data),))
    points.require_possible("its gaps cannot be filled")
    return completed(data, expected_new_cells(fit._draws, points, fit._coding, fit._data.y))


def verdict_of(fit: MixtureFit) -> MixingVerdict:
    chains, draws = fit._draws.n_clusters.shape
    return MixingVerdict(fit.diagnostics, chains, draws, fit._sampling.modes)


def require_function(f: object) -> None:
    if not callable(f):
        raise TypeError(f"f must be a function such as lambda G: G.mean(), got {f!r}.")


def _counted(draws: Ints, name: str) -> Distribution:
    return tabulated(np.bincount(draws.ravel())[1:].astype(float), 1, name)
