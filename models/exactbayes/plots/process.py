"""The Dirichlet process: one measure, the base, a band for the CDF, and the restaurant."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .._core.arguments import whole
from .._core.data import read_column
from .._core.labels import read_labels, respelt
from .._core.types import Data, Seed
from .._numerics.distributions import as_frozen, is_discrete
from ..process.base import SpikeAndSlab
from ..process.dirichlet import DirichletProcess
from ..process.measure import Measure
from . import style
from .layer import Layer, only_in_view

_A_PROCESS = "a DirichletProcess, before or after update(y)"
_POINTS = 400
#: A spike lower than this share of the tallest is less than a pixel high.
_VISIBLE = 2e-3
_MOST_SPIKES = 2000
_MOST_NAMED_TABLES = 20


def plot_measure(measure: Measure, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot one draw of a Dirichlet process: a spike at each atom, as tall as its weight.

    Atoms too light to see are left out.

    Parameters
    ----------
    measure : Measure
        From ``DirichletProcess.sample_measure``.
    label : str, optional
        The name in the legend.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> import exactbayes as eb
    >>> from scipy import stats
    >>> process = eb.DirichletProcess(concentration=5, base=stats.norm(0, 1))
    >>> eb.plot_measure(process.sample_measure(random_seed=1)).get_ylabel()
    'weight'
    """
    style.require("measure", measure, Measure, "a random measure, from process.sample_measure()")
    ax = style.open_axes(ax)
    layer = Layer(ax, label)
    near = style.is_near(measure.atoms, measure.weights)
    _draw_spikes(ax, layer, measure, near, layer.main_name("measure"))
    style.stand_on_zero(ax, measure.weights.max())
    return style.finish(ax, "atom", "weight")


def plot_base(
    process: DirichletProcess, *, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the distribution of a Dirichlet process's next value.

    It has spikes at the data, and a slab: what is left of the prior's base. The spikes are
    probabilities, so the slab is drawn as its probability in each of 30 cells. All the heights then
    add up to one.

    Parameters
    ----------
    process : DirichletProcess
        A prior or a posterior.
    label : str, optional
        The name in the legend.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> import exactbayes as eb
    >>> y = eb.datasets.newcomb()
    >>> eb.plot_base(eb.DirichletProcess.for_data(y, concentration=20).update(y)).get_xlabel()
    'time'
    """
    style.require("process", process, DirichletProcess, _A_PROCESS)
    base = process.predictive()
    slab, (left, right) = as_frozen(base.slab), _span(base)
    edges = np.linspace(left, right, 31)
    if is_discrete(slab) and slab.ppf(0.5) % 1 == 0:
        edges = np.arange(np.floor(left) - 0.5, right + 1, np.ceil((right - left) / 60))
    chances = base.slab_weight * np.diff(slab.cdf(edges))

    ax = style.open_axes(ax)
    layer = Layer(ax, label)
    name = layer.name(f"slab, by cell: {base.slab_weight:.3g} in all")
    cells: style.Look = {"align": "edge", "edgecolor": "white", "linewidth": 0.5, "alpha": 0.45}
    colour = layer.accent(style.ORANGE)
    ax.bar(edges[:-1], chances, np.diff(edges), color=colour, label=name, **cells)
    if len(base.atoms):
        name = layer.name(f"spikes: {1 - base.slab_weight:.3g} in all")
        _draw_spikes(ax, layer, base, (base.atoms >= left) & (base.atoms <= right), name)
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
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the mean of a Dirichlet process's CDF, with a credible band.

    Parameters
    ----------
    process : DirichletProcess
        A prior or a posterior.
    x : array-like, optional
        Where to evaluate the CDF.
    prob : float
        The probability that the band holds the CDF.
    simultaneous : bool
        Hold the CDF at all the points at once, rather than at each by itself.
    curves : int
        How many random CDFs to draw as well.
    random_seed : int or numpy.random.Generator
        Makes the result repeatable.
    label : str, optional
        The name in the legend.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> import exactbayes as eb
    >>> y = eb.datasets.newcomb()
    >>> eb.plot_cdf_band(eb.DirichletProcess.for_data(y).update(y), curves=5).get_xlabel()
    'time'
    """
    style.require("process", process, DirichletProcess, _A_PROCESS)
    base, rng = process.predictive(), np.random.default_rng(random_seed)
    if x is None:
        # With the atoms among the points, each step stands just where it should.
        view, atoms = _span(base), base.atoms[:: 1 + len(base.atoms) // _POINTS]
        points = np.union1d(style.with_tails(np.linspace(*view, _POINTS)), atoms)
    else:
        points = np.unique(read_column(x, "x"))
        view = points[0], points[-1]
    band = process.cdf_band(points, prob=prob, simultaneous=simultaneous, random_seed=rng)
    count = whole("curves", curves, minimum=0)
    cdfs = [process.sample_measure(random_seed=rng).cdf(points) for _ in range(count)]

    ax = style.open_axes(ax)
    layer = Layer(ax, label)
    name = layer.name(
        f"{style.percent(prob)} {'simultaneous' if simultaneous else 'pointwise'} band"
    )
    line: style.Look = {"color": layer.colour, "linestyle": layer.dashes, "lw": 2, "zorder": 3}
    wash: style.Look = {"color": layer.colour, "alpha": style.WASH, "linewidth": 0}
    thin: style.Look = {"color": layer.accent(style.VERMILION), "lw": 0.7, "alpha": 0.7}
    with only_in_view(ax, view):
        ax.step(points, band["mean"], where="post", label=layer.main_name("mean"), **line)
        ax.fill_between(points, band["lower"], band["upper"], step="post", label=name, **wash)
        for number, cdf in enumerate(cdfs):
            named = layer.name("random measures") if number == 0 else None
            ax.step(points, cdf, where="post", label=named, **thin)
    ax.set_ylim(-0.02, 1.02)
    corner = "best" if layer.turn else "upper left"
    return style.finish(ax, style.name_of(process.columns), "cumulative probability", loc=corner)


def plot_seating(labels: Data, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot a partition as a Chinese restaurant: each customer at their table.

    Parameters
    ----------
    labels : array-like
        Each customer's table, under any names, in order of arrival.
    label : str, optional
        The name in the legend.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> import exactbayes as eb
    >>> ax = eb.plot_seating(["tea", "coffee", "tea"])
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['tea (2)', 'coffee (1)']
    """
    tables, names = pd.factorize(respelt(read_labels(labels, "labels")))
    if len(tables) == 0:
        raise ValueError("labels is empty: there is nobody to seat.")
    arrivals, founders = np.arange(1, len(tables) + 1), np.unique(tables, return_index=True)[1]
    joiners = np.delete(arrivals - 1, founders)

    ax = style.open_axes(ax)
    size = float(np.clip(min(400 / len(tables), 150 / len(names)), 1.5, 6))
    look: style.Look = {"markersize": size, "rasterized": len(tables) > style.MANY}
    layer, top = Layer(ax, label), ax.get_ylim()[1] if ax.has_data() else 0
    opens, joins = layer.name("opens"), layer.name("joins")
    colour = layer.accent(style.VERMILION)
    ax.plot(arrivals[founders], tables[founders], "D", c=colour, label=opens, **look)
    ax.plot(arrivals[joiners], tables[joiners], "o", c=layer.colour, label=joins, **look)
    style.whole_ticks(ax.xaxis)
    style.whole_ticks(ax.yaxis)
    ax.set_ylim(-0.5 - len(names) / 40, max(1.15 * len(names), top))
    # Names and sizes would be those of only one of several seatings.
    named = len(names) <= _MOST_NAMED_TABLES and layer.turn == 0
    if named:
        ticks = [
            f"{style.text(t)} ({n:,})" for t, n in zip(names, np.bincount(tables), strict=True)
        ]
        ax.set_yticks(range(len(names)), ticks, fontsize="small")
        ax.hlines(tables[founders], arrivals[founders], len(tables), style.GREY, lw=0.5, zorder=1)
    else:
        ax.yaxis.set_major_formatter("{x:,.0f}")
    table = "table (and its size)" if named else "table, in order of opening"
    legend = {"loc": "upper left", "ncols": 2, "markerscale": 6 / size}
    return style.finish(ax, "customer, in order of arrival", table, **legend)


def _span(base: SpikeAndSlab) -> style.Span:
    """The middle 90% and all but wild atoms, and up to half as much again for each tail."""
    core = base.ppf([0.05, 0.95])
    if len(base.atoms):
        near = style.is_near(
            np.append(base.atoms, core), np.append(base.weights, [base.slab_weight / 2] * 2)
        )
        core = np.append(base.atoms, core)[near]
    tails = np.clip(base.ppf([0.001, 0.999]), *style.padded(core.min(), core.max(), 0.5))
    return style.padded(min(core.min(), tails[0]), max(core.max(), tails[1]), 0.04)


def _draw_spikes(ax: Axes, layer: Layer, law: Measure | SpikeAndSlab, near: Any, name: str) -> None:
    visible = law.weights >= _VISIBLE * law.weights.max()
    atoms, weights = law.atoms[visible & near], law.weights[visible & near]
    if len(atoms) > _MOST_SPIKES:  # the tallest in each pixel hides the rest
        tallest = pd.Series(weights).groupby(pd.cut(atoms, _MOST_SPIKES, labels=False)).idxmax()
        atoms, weights = atoms[tallest], weights[tallest]
    ax.vlines(atoms, 0, weights, color=layer.colour, linewidth=1)
    size, name = 3.5 if len(atoms) <= 200 else 1.5, style.out_of_view(name, np.sum(visible & ~near))
    ax.plot(atoms, weights, layer.marker, color=layer.colour, markersize=size, label=name)
