"""A fitted mixture, and the answers that it gives."""

from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from .._arguments import one_of, whole
from .._data import Table
from .._display import html_card, show_briefly
from .._types import Data, Distribution, Floats, Ints, Seed, Unknowns
from ..families.whole_numbers import tabulated
from .diagnostics import diagnose, fault_in
from .draws import Draws, evenly
from .empirical import Empirical
from .hyperpriors import learnt_values
from .measures import Measures
from .partition import Consensus, Partition
from .posterior import MixturePosterior
from .predictive import MixturePredictive, Points, predictive_of
from .priors import MixturePrior
from .rounding import log_jacobians, round_to
from .search import LOSSES
from .similarity import similarity_of
from .trees import tree_of

if TYPE_CHECKING:
    import xarray as xr

#: The predictive varies less from draw to draw as rows are added, so it then takes fewer draws.
_ROWS_TIMES_DRAWS = 4_000_000
_FEWEST_DRAWS, _MOST_DRAWS = 16, 2000
_MOST_REPLICATED = 100_000_000


class MixtureFit(MixturePosterior):
    """Draws from a mixture's posterior, made by ``fit_mixture`` or ``mixture_from_pymc``.

    >>> import exactbayes as eb
    >>> fit = eb.fit_mixture(eb.datasets.faithful(), random_seed=1)
    >>> fit.partition().table["mean[waiting]"].round().tolist()[:2]
    [80.0, 54.0]
    >>> fit.predict_proba([[2.0, 55.0]]).idxmax(axis=1).tolist()
    [1]
    """

    def __init__(
        self, prior: MixturePrior, table: Table, rows: Floats, transform: str | None, draws: Draws
    ) -> None:
        #: With ``"log"``, ``prior.base`` is for the logarithms of the data.
        self.transform = transform
        self.prior, self._table, self._rows, self._draws = prior, table, rows, draws
        self._consensus: dict[str, Consensus] = {}

    @cached_property
    def idata(self) -> "xr.DataTree":
        """For ArviZ: the data, and the draws of all that is free of labels."""
        return self._tree()

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        """The bulk ``ess`` and ``r_hat`` of each unknown. What never varies has no R-hat."""
        scalars = {}
        for name, draws in self._elementwise.items():
            if draws.ndim == 2:
                scalars[name] = draws
            else:
                labels = self._element_labels(name, draws.shape[-1])
                scalars |= {f"{name}[{label}]": draws[..., j] for j, label in enumerate(labels)}
        return diagnose(scalars)

    def marginals(self) -> dict[str, Distribution]:
        """The distribution of each unknown's draws; the diagonal for ``scale``."""
        return {
            name: _counted(draws, name)
            if draws.dtype.kind == "i"
            else Empirical(draws.reshape(-1, *draws.shape[2:]))
            for name, draws in self._elementwise.items()
        }

    def n_clusters(self) -> Distribution:
        return _counted(self._draws.n_clusters, "n_clusters")

    def predictive(self, **facts: Data) -> MixturePredictive:
        """The next observation's distribution, with ``marginal`` and ``band`` besides SciPy's."""
        most = np.clip(_ROWS_TIMES_DRAWS // len(self._table), _FEWEST_DRAWS, _MOST_DRAWS)
        components = self._draws.components(evenly(self._draws.n_clusters.size, most))
        return predictive_of(components, facts, self.transform, self._draws)

    def label_draws(self) -> Ints:
        """(chain, draw, row). A label means nothing outside its own draw.

        With many rows, only some evenly spaced draws have labels, unless ``keep_labels`` was set.
        """
        return self._draws.labels.copy()

    def similarity(self) -> Floats:
        return similarity_of(self._draws.labels.reshape(-1, len(self._table)))

    def partition(self, loss: str = "vi") -> Partition:
        """The labels with the least expected variation of information, or ``"binder"`` loss."""
        return self._consensus_for(loss).partition(self._table, self._facts)

    def predict_proba(self, x: Data, loss: str = "vi", **facts: Data) -> pd.DataFrame:
        """For new points, the chance of each cluster of ``partition(loss)``, then of ``"none"``."""
        points = Points.read(x, self._draws.base, self.transform, facts)
        if not points.inside.all():
            raise ValueError(
                f"The point at position {points.inside.argmin()} of x is impossible under this "
                "model, so it belongs to no cluster."
            )
        chances = self._consensus_for(loss).probabilities(points.rows)
        indexed = isinstance(x, pd.Series | pd.DataFrame) and len(x) == len(chances)
        columns = pd.Index([*range(chances.shape[1] - 1), "none"], name="cluster")
        return pd.DataFrame(chances, x.index if indexed else None, columns)

    def replicate(self, draws: int | None = None, random_seed: Seed = None) -> "xr.DataTree":
        """Data sets like the data, each from one draw of the random measure, for ArviZ's checks.

        There are 200 by default, or fewer if the data are large.
        """
        rng, size = np.random.default_rng(random_seed), self._table.values.size
        count = int(np.clip(2_000_000 // size, 2, 200)) if draws is None else whole("draws", draws)
        if count * size > _MOST_REPLICATED:
            raise ValueError(
                f"{count:,} data sets of {size:,} values are past the limit of "
                f"{_MOST_REPLICATED:,} values. Ask for fewer draws."
            )
        numbers = np.arange(count) * self._draws.n_clusters.size // count
        measures, facts = Measures.of(self._draws, numbers, rng), self._rows[:, self._table.width :]
        y = np.array([[measures.sample(measure, facts, rng) for measure in range(count)]])
        y = round_to(
            np.exp(y) if self.transform else y, self.prior.resolution, self._table.values[0]
        )
        return tree_of(self._draws.base, self._table, self._facts, posterior_predictive={"y": y})

    def loo(self) -> Any:
        """The leave-one-out log score in the data's units, as ``az.compare`` takes it."""
        from .loo import leave_one_out

        jacobians = log_jacobians(self._table.values, self.prior.resolution, self.transform)
        return leave_one_out(
            self._draws.held_out, jacobians, self.idata["observed_data"]["obs"].values
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write one netCDF file. If that fails, a file that was there stays whole."""
        from .storage import write_fit

        parts = self.prior, self._table, self._rows, self.transform, self._draws
        write_fit(path, parts, self._tree()["posterior"].to_dataset())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Open what ``save`` wrote, in this release or an earlier one."""
        from .storage import read_fit

        return cls(*read_fit(path))

    def __repr__(self) -> str:
        table = self._overview().to_string(float_format=show_briefly, max_rows=40)
        return f"{self._heading}\n{self.prior!r}\n{table}\n{self._verdict}"

    def _repr_html_(self) -> str:
        notes = "lower and upper bound a 95% interval", self._verdict, repr(self.prior)
        return html_card(self._heading, self._overview(), *notes)

    @property
    def _heading(self) -> str:
        chains, draws = self._draws.n_clusters.shape
        rows = f"{len(self._table):,} rows" + " on the log scale" * bool(self.transform)
        return f"MixtureFit of {rows}: {chains} chain{'s' * (chains > 1)} of {draws:,} draws"

    @property
    def _verdict(self) -> str:
        fault = fault_in(self.diagnostics)
        return f"Not converged: {fault}." if fault else "The chains agree."

    def _tree(self) -> "xr.DataTree":
        return tree_of(self._draws.base, self._table, self._facts, posterior=self._unknowns)

    def _overview(self) -> pd.DataFrame:
        return self.summary().join(self.diagnostics.round({"ess": 0}))

    @property
    def _facts(self) -> dict[str, Floats]:
        return dict(zip(self.prior.base._facts, self._rows[:, self._table.width :].T, strict=True))

    @cached_property
    def _unknowns(self) -> Unknowns:
        draws = self._draws
        unknowns = {"n_clusters": draws.n_clusters, "entropy": draws.entropy()} | draws.of_law
        if self.prior.learn_base:
            unknowns |= learnt_values(
                draws.clusters._take(draws.starts.reshape(draws.n_clusters.shape))
            )
        return unknowns

    @property
    def _elementwise(self) -> Unknowns:
        return {
            name: np.linalg.diagonal(draws) if draws.ndim == 4 else draws
            for name, draws in self._unknowns.items()
        }

    def _consensus_for(self, loss: str) -> Consensus:
        if one_of("loss", loss, list(LOSSES)) not in self._consensus:
            self._consensus[loss] = Consensus.of(self._draws, self._rows, loss)
        return self._consensus[loss]

    def _log_likelihood_draws(self) -> Floats:
        """``prior._log_likelihood_of`` at each draw, with the clusters' parameters drawn afresh."""
        draws, occupied = self._draws, np.flatnonzero(self._draws.sizes)
        rng = np.random.default_rng(draws.sizes[:1000])  # other noise for every fit
        atoms = draws.clusters._take(occupied)._draw(occupied.shape, rng)
        log_shares = np.log(draws.sizes[occupied] / draws.n_rows)
        starts, total = draws.starts - np.arange(len(draws.starts)), np.zeros(len(draws.starts))
        for rows in np.array_split(self._rows, 1 + self._rows.size * len(occupied) // 2_000_000):
            each = draws.base._log_likelihood(atoms, rows[:, None]) + log_shares
            total += np.logaddexp.reduceat(each, starts, axis=1).sum(axis=0)
        return total.reshape(draws.n_clusters.shape)


def _counted(draws: Ints, name: str) -> Distribution:
    return tabulated(np.bincount(draws.ravel())[1:].astype(float), 1, name)
