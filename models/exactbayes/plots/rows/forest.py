"""Forest plots: of each row's shrunken parameter, and of the elements of a vector."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..._core.arguments import one_of
from ..._core.types import Floats
from ...families.contract import family_of
from ...learning.path import by_element
from ...mixture.posterior import MixturePosterior, modelled_by
from .. import style
from ..choosing import choose_unknown
from ..layer import Layer

_MOST_NAMED_ROWS = 40
#: In rows: how far each later plot on the same axes stands below the one before.
_STAGGER = 0.22
#: Further intervals go between the first ones, so that none reaches the next row.
_ROW_DEPTH = 3.5 * _STAGGER
#: The ends of the 95% interval, those of the 50% interval, and the median.
FOREST_LEVELS = np.array([0.025, 0.975, 0.25, 0.75, 0.5])


def plot_row_summary(
    posterior: MixturePosterior,
    var_name: str | None = None,
    *,
    prob: float = 0.95,
    sort: bool = True,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each row's posterior mean and interval, beside the estimate from that row alone.

    Parameters
    ----------
    posterior : MixtureFit or ExactMixture
        The mixture, whose ``row_summary`` is drawn.
    var_name : str, optional
        One of the base's unknowns, such as ``"p"`` or ``"mu[waiting]"``. By default, the first.
    prob : float
        The probability that the interval holds.
    sort : bool
        Sort the rows by their means. A later plot of the same rows keeps the first one's order.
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
    >>> schools = eb.datasets.eight_schools()
    >>> prior = eb.DPMixture(concentration=1, base=eb.NormalMean(mean=0, sd=10))
    >>> eb.plot_row_summary(prior.update(schools["effect"], se=schools["se"])).get_ylabel()
    'school'
    """
    wanted = "a MixtureFit or an exact mixture posterior, prior.update(y)"
    style.require("posterior", posterior, MixturePosterior, wanted)
    table, sort = posterior.row_summary(prob), one_of("sort", sort, (True, False))
    unknowns = table.attrs["unknowns"]
    name = choose_unknown(var_name, unknowns)
    mean, lower, upper = (table[f"{name}_{part}"].to_numpy() for part in ("mean", "lower", "upper"))
    n, alone = len(table), _estimates_alone(posterior).get(name)

    ax = _open_forest(ax, n)
    layer = _ForestLayer(ax, label)
    order = np.lexsort([upper, mean])[::-1] if sort else np.arange(n)
    layer.rows, layer.order = table.index, order
    if layer.earlier and layer.earlier[0].rows.equals(table.index):
        order = layer.earlier[0].order
    heights = np.argsort(order) + _STAGGER * len(layer.earlier)

    size, many = _marker_size(n), n > style.MANY
    marks: style.Look = {"linestyle": "", "markersize": size, "rasterized": many}
    bars: style.Look = {"color": layer.colour, "linewidth": size / 3, "alpha": 0.6}
    ax.hlines(heights, lower, upper, rasterized=many, **bars)
    title = layer.main_name(f"mean and {style.percent(prob)} interval")
    ax.plot(mean, heights, marker=layer.marker, color=layer.colour, label=title, **marks)
    if alone is not None:
        colour, title = layer.accent(style.GREY), layer.name("the row alone")
        ax.plot(alone, heights, marker="x", color=colour, label=title, **marks)
    x = style.name_of_unknown(name, modelled_by(posterior).columns)
    return _finish_forest(ax, table.index[order], x, table.index.name or "row", "rows", size)


def plot_intervals(
    name: str,
    rows: list[str],
    title: str,
    exact: Floats,
    prior: Floats | None,
    draws: Floats | None,
    *,
    label: str | None,
    ax: Axes | None,
) -> Axes:
    """Each table has the quantiles at ``FOREST_LEVELS``, with a column for each of the ``rows``."""
    n, ax = len(rows), _open_forest(ax, len(rows))
    layer = _IntervalLayer(ax, label)
    if layer.earlier and layer.earlier[0].rows != rows:
        layer.remove()
        raise ValueError("ax holds a forest of other elements. Give each forest its own axes.")
    parts = [(exact, layer.main_name(title), layer.colour, layer.marker)]
    if draws is not None:
        parts.append((draws, layer.name("draws"), layer.accent(style.ORANGE), "x"))
    if prior is not None:
        parts.append((prior, layer.name("prior"), layer.accent(style.GREY), "|"))
    layer.rows, layer.count = rows, len(parts)
    size, many = _marker_size(n), n > style.MANY
    for k, (table, text, colour, marker) in enumerate(parts, sum(x.count for x in layer.earlier)):
        heights = np.arange(n) + _STAGGER * k % _ROW_DEPTH
        look: style.Look = {"color": colour, "rasterized": many, "zorder": 2 + (table is exact)}
        look["alpha"] = 2 * style.WASH if table is prior else 1
        view = ax.dataLim.intervalx.copy()
        ax.hlines(heights, *table[:2], linewidth=size / 4, **look)
        ax.hlines(heights, *table[2:4], linewidth=size / 1.8, **look)
        ax.plot(table[4], heights, marker, markersize=1.3 * size, label=text, **look)
        if table is prior:  # A vague one would squeeze the posterior to a point.
            ax.dataLim.intervalx = view
    ax.update_datalim([(0, -_STAGGER), (0, n - _ROW_DEPTH)], updatex=False)
    ax.autoscale_view()
    x = f"{name}: median, 50% and 95% intervals"
    return _finish_forest(ax, rows, x, "", "elements", size)


class _ForestLayer(Layer):
    rows: pd.Index
    order: np.ndarray


class _IntervalLayer(Layer):
    rows: list[str]
    #: The intervals that it has drawn in each row.
    count: int


def _open_forest(ax: Axes | None, rows: int) -> Axes:
    return style.open_axes(ax, height=float(np.clip(1.2 + 0.28 * rows, 3, 7)))


def _marker_size(rows: int) -> float:
    return float(np.clip(200 / rows, 1.5, 5))


def _finish_forest(ax: Axes, rows: Any, x: str, y: object, plural: str, size: float) -> Axes:
    """With the rows named from the top if they are few, and the legend above them."""
    named = rows if len(rows) <= _MOST_NAMED_ROWS else []
    ax.set_yticks(np.arange(len(named)), [style.text(row) for row in named])
    ax.yaxis.set_inverted(True)
    above = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 2, "markerscale": 5 / size}
    return style.finish(ax, x, y if len(named) else f"{len(rows):,} {plural}", **above)


def _estimates_alone(posterior: MixturePosterior) -> dict[str, Floats]:
    """By element, each row's maximum-likelihood estimate, where a single row has one."""
    data = modelled_by(posterior)
    family = family_of(posterior.prior.base).named(data.columns)
    if "X" in data.row_data:
        return {}
    with np.errstate(divide="ignore", invalid="ignore"):  # a row of no trials has none
        known = ~data.gaps.all(axis=1)
        elementwise = family.elementwise()
        shrinkage = elementwise.shrinkage(elementwise.statistics(data[known][None]))
    if shrinkage is None:
        return {}
    estimates = np.full((len(data), *shrinkage.estimate.shape[1:]), np.nan)
    estimates[known] = np.where(shrinkage.weight > 0, shrinkage.estimate, np.nan)
    return by_element(family.prior, shrinkage.unknown, estimates)
