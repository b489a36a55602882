"""The Dirichlet process: one measure, the base, a band for the CDF, and the restaurant."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .._arguments import whole
from .._data import read_column
from .._types import Data, Floats, Seed
from ..families.labels import read_labels
from ..process.base import SpikeAndSlab
from ..process.dirichlet import DirichletProcess
from ..process.measure import Measure
from . import style

_A_PROCESS = "a DirichletProcess, before or after update(y)"
_POINTS = 400
#: A spike lower than this share of the tallest is less than a pixel high.
_VISIBLE = 2e-3
_MOST_SPIKES = 2000
_MOST_NAMED_TABLES = 20


def plot_measure(measure: Measure, *, ax: Axes | None = None) -> Axes:
    """One random measure: a spike at each atom, as tall as its weight, if that is enough to see.

    >>> import exactbayes as eb
    >>> from scipy import stats
    >>> process = eb.DirichletProcess(concentration=5, base=stats.norm(0, 1))
    >>> eb.plot_measure(process.sample_measure(random_seed=1)).get_ylabel()
    'weight'
    """
    style.require("measure", measure, Measure, "a random measure, from process.sample_measure()")
    ax = style.open_axes(ax)
    _draw_spikes(ax, measure.atoms, measure.weights)
    style.stand_on_zero(ax, measure.weights.max())
    return style.finish(ax, "atom", "weight")


def plot_base(process: DirichletProcess, *, ax: Axes | None = None) -> Axes:
    """The next value's distribution: spikes at the data, and the slab that is left of the prior's.

    Spikes are chances and a slab is a density, so the slab is drawn as its chance in each of 30
    cells. All the heights then add up to one.

    >>> import exactbayes as eb
    >>> y = eb.datasets.newcomb()
    >>> eb.plot_base(eb.DirichletProcess.for_data(y, concentration=20).update(y)).get_xlabel()
    'time'
    """
    style.require("process", process, DirichletProcess, _A_PROCESS)
    base = process.predictive()
    slab, (left, right) = base._slab, _span(base)
    edges = np.linspace(left, right, 31)
    if slab.pmf(slab.ppf(0.5)) > 0 and slab.ppf(0.5) % 1 == 0:
        edges = np.arange(np.floor(left) - 0.5, right + 1, np.ceil((right - left) / 60))
    chances = base.slab_weight * np.diff(slab.cdf(edges))

    ax = style.open_axes(ax)
    label = f"slab, by cell: {base.slab_weight:.3g} in all"
    cells: style.Look = {"align": "edge", "edgecolor": "white", "linewidth": 0.5}
    ax.bar(edges[:-1], chances, np.diff(edges), color=style.ORANGE, alpha=0.6, label=label, **cells)
    if len(base.atoms):
        _draw_spikes(ax, base.atoms, base.weights, f"spikes: {1 - base.slab_weight:.3g} in all")
    style.stand_on_zero(ax, max(chances.max(), base.weights.max(initial=0)))
    return style.finish(ax, style.name_of(process.columns), "probability")


def plot_cdf_band(
    process: DirichletProcess,
    *,
    x: Data = None,
    prob: float = 0.95,
    simultaneous: bool = False,
    curves: int = 0,
    random_seed: Seed = 0,
    ax: Axes | None = None,
) -> Axes:
    """The mean of the unknown CDF in its ``cdf_band``, and the CDFs of ``curves`` random measures.

    >>> import exactbayes as eb
    >>> y = eb.datasets.newcomb()
    >>> eb.plot_cdf_band(eb.DirichletProcess.for_data(y).update(y), curves=5).get_xlabel()
    'time'
    """
    style.require("process", process, DirichletProcess, _A_PROCESS)
    base, rng = process.predictive(), np.random.default_rng(random_seed)
    if x is None:
        # With the atoms among the points, each step stands just where it should.
        atoms = base.atoms if len(base.atoms) <= _POINTS else np.empty(0)
        points = np.union1d(np.linspace(*_span(base), _POINTS), atoms)
    else:
        points = np.unique(read_column(x, "x"))
    band = process.cdf_band(points, prob=prob, simultaneous=simultaneous, random_seed=rng)
    count = whole("curves", curves, minimum=0)
    cdfs = [process.sample_measure(random_seed=rng).cdf(points) for _ in range(count)]

    ax = style.open_axes(ax)
    ax.step(points, band["mean"], where="post", color=style.BLUE, lw=2, label="mean", zorder=3)
    label = f"{style.percent(prob)} {'simultaneous' if simultaneous else 'pointwise'} band"
    wash: style.Look = {"color": style.BLUE, "alpha": style.WASH, "linewidth": 0}
    ax.fill_between(points, band["lower"], band["upper"], step="post", label=label, **wash)
    for number, cdf in enumerate(cdfs):
        named = "random measures" if number == 0 else None
        ax.step(points, cdf, where="post", color=style.VERMILION, lw=0.7, alpha=0.7, label=named)
    ax.set_ylim(-0.02, 1.02)
    return style.finish(
        ax, style.name_of(process.columns), "cumulative probability", loc="upper left"
    )


def plot_seating(labels: Data, *, ax: Axes | None = None) -> Axes:
    """Each customer at their table, in order of arrival. Labels may be of any hashable kind.

    >>> import exactbayes as eb
    >>> ax = eb.plot_seating(["tea", "coffee", "tea"])
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['tea (2)', 'coffee (1)']
    """
    tables, names = pd.factorize(read_labels(labels, "labels"))
    if len(tables) == 0:
        raise ValueError("labels is empty: there is nobody to seat.")
    arrivals, founders = np.arange(1, len(tables) + 1), np.unique(tables, return_index=True)[1]
    joiners = np.delete(arrivals - 1, founders)

    ax = style.open_axes(ax)
    size = float(np.clip(min(400 / len(tables), 150 / len(names)), 1.5, 6))
    look: style.Look = {"markersize": size, "rasterized": len(tables) > style.MANY}
    ax.plot(arrivals[founders], tables[founders], "D", c=style.VERMILION, label="opens", **look)
    ax.plot(arrivals[joiners], tables[joiners], "o", c=style.BLUE, label="joins", **look)
    style.whole_ticks(ax.xaxis)
    style.whole_ticks(ax.yaxis)
    ax.set_ylim(-0.5 - len(names) / 40, 1.15 * len(names))
    named = len(names) <= _MOST_NAMED_TABLES
    if named:
        ticks = [
            f"{style.text(t)} ({n:,})" for t, n in zip(names, np.bincount(tables), strict=True)
        ]
        ax.set_yticks(range(len(names)), ticks, fontsize="small")
        ax.hlines(tables[founders], arrivals[founders], len(tables), style.GREY, lw=0.5, zorder=1)
    table = "table (and its size)" if named else "table, in order of opening"
    legend = {"loc": "upper left", "ncols": 2, "markerscale": 6 / size}
    return style.finish(ax, "customer, in order of arrival", table, **legend)


def _span(base: SpikeAndSlab) -> style.Span:
    """All the atoms and the middle 90%, and up to half as much again on each side for the tails."""
    core = np.append(base.ppf([0.05, 0.95]), base.atoms)
    tails = np.clip(base.ppf([0.001, 0.999]), *style.padded(core.min(), core.max(), 0.5))
    return style.padded(min(core.min(), tails[0]), max(core.max(), tails[1]), 0.04)


def _draw_spikes(ax: Axes, atoms: Floats, weights: Floats, label: str | None = None) -> None:
    visible = weights >= _VISIBLE * weights.max()
    atoms, weights = atoms[visible], weights[visible]
    if len(atoms) > _MOST_SPIKES:  # the tallest in each pixel hides the rest
        tallest = pd.Series(weights).groupby(pd.cut(atoms, _MOST_SPIKES, labels=False)).idxmax()
        atoms, weights = atoms[tallest], weights[tallest]
    ax.vlines(atoms, 0, weights, color=style.BLUE, linewidth=1)
    size = 3.5 if len(atoms) <= 200 else 1.5
    ax.plot(atoms, weights, "o", color=style.BLUE, markersize=size, label=label)
