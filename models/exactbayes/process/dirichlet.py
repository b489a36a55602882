"""The Dirichlet process: a prior on distributions (Ferguson 1973)."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
from scipy import stats

from .._core.arguments import one_of, positive, probability, whole
from .._core.data import read_column, read_table
from .._core.posterior import own_stream
from .._core.summaries.moments import column_means, column_spreads
from .._core.types import Columns, Data, Distribution, Floats, Seed, Unknowns
from .._core.value import Value, with_fields
from .._numerics.shares import draw_shares
from ..families.dirichlet_categorical import DirichletCategorical
from .bands import pointwise_band, simultaneous_band
from .base import SpikeAndSlab, require_base
from .measure import Measure, break_stick, read_line
from .restaurant import ChineseRestaurant

TOLERANCE = 1e-8


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DirichletProcess(Value):
    """A prior on an unknown distribution G: G ~ DP(concentration, base), and y ~ G.

    For any cells that cover the line, (G(A₁), ..., G(Aₖ)) ~ Dirichlet(αH(A₁), ..., αH(Aₖ)).

    Parameters
    ----------
    concentration : float
        α: how many observations the base is worth.
    base : distribution
        H, the mean of G: a SciPy distribution of one variable, continuous or discrete.
    columns : sequence, optional
        The names of the data's columns. By default, those of the first table seen.

    Examples
    --------
    >>> import exactbayes as eb
    >>> from scipy import stats
    >>> posterior = eb.DirichletProcess(concentration=2, base=stats.norm(0, 1)).update([1, 1, -3])
    >>> posterior
    DirichletProcess(concentration=5, base=SpikeAndSlab(2 atoms, and norm(0, 1) with weight 0.4))
    >>> posterior.on_cells([0])
    DirichletCategorical(concentration=[2, 3])
    """

    concentration: float
    base: Distribution
    #: The name of the data's column, once known.
    columns: Columns = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self._set(concentration=positive("concentration", self.concentration))
        if not isinstance(self.base, SpikeAndSlab):
            require_base(self.base)

    @classmethod
    def for_data(cls, y: Data, **overrides: Any) -> Self:
        """A prior worth one observation, on a Normal with the data's mean and sd.

        Parameters
        ----------
        y : array-like
            The data. Rows are observations.
        **overrides
            Hyperparameters to set yourself, in place of the defaults.

        Returns
        -------
        DirichletProcess
            A prior, not yet updated with ``y``.
        """
        table = read_table(y, width=1)
        values: dict[str, Any] = {"concentration": 1.0, "columns": table.columns} | overrides
        if "base" not in values:
            mean, sd = column_means(table, "Pass base."), column_spreads(table, "Pass base.")
            values["base"] = stats.norm(mean.item(), sd.item())
        return cls(**values)

    def update(self, y: Data) -> Self:
        """The exact posterior, DP(α + n, (αH + Σ δ(yᵢ)) / (α + n)).

        Parameters
        ----------
        y : array-like
            The data. Rows are observations.

        Returns
        -------
        DirichletProcess
            The posterior, which can be updated again.
        """
        table = read_table(y, width=1, columns=self.columns)
        if len(table) == 0:
            return self
        base = self.predictive()._observed(table.values[:, 0])
        return with_fields(self, concentration=base._total, base=base, columns=table.columns)

    def predictive(self) -> SpikeAndSlab:
        """The distribution of the next value, which is the base.

        Returns
        -------
        SpikeAndSlab
            Point masses at the data, and the prior's base for a new value.
        """
        return SpikeAndSlab._of(self.base, self.concentration)

    def on_cells(self, edges: Data) -> DirichletCategorical:
        """The distribution of G's mass in the cells (−∞, e₁], (e₁, e₂], ..., (e_last, ∞).

        Parameters
        ----------
        edges : array-like
            The points e, in increasing order.

        Returns
        -------
        DirichletCategorical
            Its labels are 0, 1, 2, ..., so ``numpy.searchsorted(edges, y)`` labels data.
        """
        edges = _read_edges(edges)
        cells = DirichletCategorical(concentration=self.predictive()._cell_masses(edges))
        return with_fields(cells, _captions=_captions(edges), columns=self.columns)

    def sample_measure(self, *, tolerance: float = TOLERANCE, random_seed: Seed = None) -> Measure:
        """One draw of the distribution G, by stick-breaking.

        Observed atoms get exact Dirichlet weights. Only the slab's share is broken into sticks.

        Parameters
        ----------
        tolerance : float
            The most by which the mass of any set may differ from that in an exact draw.
        random_seed : int or numpy.random.Generator, optional
            Makes the result repeatable.

        Returns
        -------
        Measure
            The draw's atoms and their weights.
        """
        return self._measure(probability("tolerance", tolerance), self._stream(random_seed))

    def _measure(self, tolerance: float, rng: np.random.Generator) -> Measure:
        base = self.predictive()
        shares = draw_shares(np.append(base._masses, base._slab_mass), (), rng)
        sticks = break_stick(shares[-1], base._slab_mass, tolerance, rng)
        atoms = np.append(base.atoms, base._slab.rvs(size=len(sticks), random_state=rng))
        return Measure._merged(atoms, np.append(shares[:-1], sticks))

    def urn(self, n: int, random_seed: Seed = None) -> Floats:
        """Values from one draw of G, by Pólya's urn.

        G is integrated out, so nothing is truncated.

        Parameters
        ----------
        n : int
            The number of values.
        random_seed : int or numpy.random.Generator, optional
            Makes the result repeatable.

        Returns
        -------
        numpy.ndarray
            The values, among which there will usually be ties.
        """
        rng = np.random.default_rng(random_seed)
        tables = ChineseRestaurant(concentration=self.concentration).sample(n, rng)
        return self.predictive().rvs(tables.max(initial=-1) + 1, rng)[tables]

    def simulate(self, n: int, random_seed: Seed = None) -> tuple[Unknowns, Floats]:
        """Draw G, and then a data set from it.

        Parameters
        ----------
        n : int
            The number of observations.
        random_seed : int or numpy.random.Generator, optional
            Makes the result repeatable.

        Returns
        -------
        tuple
            ``({"measure": G}, y)``.
        """
        n, rng = whole("n", n, minimum=0), np.random.default_rng(random_seed)
        measure = self._measure(TOLERANCE, rng)
        return {"measure": measure}, measure.rvs(n, rng)

    def cdf_band(
        self,
        x: Data,
        *,
        prob: float = 0.95,
        simultaneous: bool = False,
        draws: int = 4000,
        random_seed: Seed = None,
    ) -> pd.DataFrame:
        """The mean of G's CDF, with a credible band.

        Parameters
        ----------
        x : array-like
            Where to evaluate the CDF.
        prob : float
            The probability that the band holds the CDF.
        simultaneous : bool
            Hold the CDF at all the points at once. Otherwise the band is exact, and holds it at
            each point by itself.
        draws : int
            How many CDFs are drawn to find a simultaneous band.
        random_seed : int or numpy.random.Generator, optional
            Makes the result repeatable.

        Returns
        -------
        pandas.DataFrame
            For each ``x``, the ``mean``, ``lower`` and ``upper``.
        """
        prob, draws, points = probability("prob", prob), whole("draws", draws), read_line(x).ravel()
        edges, position = np.unique(points, return_inverse=True)
        base = self.predictive()
        masses = base._cell_masses(edges)
        if one_of("simultaneous", simultaneous, (False, True)):
            band = simultaneous_band(masses, prob, draws, np.random.default_rng(random_seed))
        else:
            band = pointwise_band(masses, prob)
        lower, upper = band[:, position]
        index = pd.Index(points, name=getattr(x, "name", None) or (self.columns or ["x"])[0])
        return pd.DataFrame({"mean": base.cdf(points), "lower": lower, "upper": upper}, index)

    def functional(
        self,
        f: Callable[[Measure], Any],
        *,
        draws: int = 4000,
        tolerance: float = TOLERANCE,
        random_seed: Seed = None,
    ) -> Floats:
        """Independent draws of any quantity that is computed from G.

        As the prior's concentration goes to zero, this is the Bayesian bootstrap.

        Parameters
        ----------
        f : callable
            A function of a ``Measure``, such as ``lambda G: G.ppf(0.9)``.
        draws : int
            The number of draws.
        tolerance : float
            As for ``sample_measure``.
        random_seed : int or numpy.random.Generator, optional
            Makes the result repeatable. Different processes give independent draws with one seed.

        Returns
        -------
        numpy.ndarray
            The values of ``f``, along the first axis.
        """
        if not callable(f):
            raise TypeError(f"f must be a function such as lambda G: G.mean(), got {f!r}.")
        tolerance, rng = probability("tolerance", tolerance), self._stream(random_seed)
        measures = (self._measure(tolerance, rng) for _ in range(whole("draws", draws)))
        return np.array([f(measure) for measure in measures], dtype=float)

    def _stream(self, random_seed: Seed) -> np.random.Generator:
        base = self.predictive()
        quartiles = np.asarray(base._slab.ppf([0.25, 0.5, 0.75]))
        return own_stream(random_seed, [base.atoms, base._masses, base._slab_mass, quartiles])

    def log_evidence(self, y: Data) -> NoReturn:
        """Not defined: values drawn from G have ties, and so no joint density.

        Parameters
        ----------
        y : array-like
            The data. Rows are observations.

        Raises
        ------
        TypeError
            Always. Use ``on_cells(edges).log_evidence``, or a ``DPMixture``.
        """
        raise TypeError(
            "A DirichletProcess has atoms, so data have no density and no evidence under it. "
            "Use on_cells(edges).log_evidence for their cells, or a DPMixture."
        )

    def _repr_html_(self) -> str:
        return self.predictive()._card(repr(self))


def as_categories(
    process: DirichletProcess, y: Data, edges: Data
) -> tuple[DirichletCategorical, pd.Series]:
    """The same problem on cells: their prior, and each observation's cell."""
    if edges is None:
        raise TypeError("A DirichletProcess needs edges=, to cut the line into cells.")
    table = read_table(y, width=1)
    cells = np.searchsorted(_read_edges(edges), table.values[:, 0])
    name = table.columns[0] if table.columns else None
    return process.on_cells(edges), pd.Series(cells, table.index, name=name)


def _read_edges(edges: Data) -> Floats:
    if np.isinf(read_line(edges, "edges")).any():
        raise ValueError("edges must be finite: the outer cells reach −∞ and ∞ already.")
    values = read_column(edges, "edges")
    if (np.diff(values) <= 0).any():
        first = int((np.diff(values) <= 0).argmax())
        raise ValueError(f"edges must increase, but {values[first + 1]} follows {values[first]}.")
    return values


def _captions(edges: Floats) -> tuple[str, ...]:
    """The cells as intervals, with enough digits to tell the edges apart."""
    for digits in (6, 12, 17):
        texts = [f"{edge:.{digits}g}" for edge in edges]
        if len(set(texts)) == len(texts):
            break
    cells = pairwise(["-inf", *texts, "inf"])
    return tuple(f"({low}, {high}{')' if high == 'inf' else ']'}" for low, high in cells)
