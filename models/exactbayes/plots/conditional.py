"""One column of a mixture against another: density regression."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._core.arguments import probability
from .._core.data import column_labels, read_column
from .._core.observations import Observations
from .._core.types import Data, Floats
from ..mixture.distributions.conditional import ConditionalPredictive
from ..mixture.fit import MixtureFit
from ..mixture.posterior import MixturePosterior, observations_of
from . import style
from .choosing import Group, choose_columns
from .layer import Layer

_POINTS = 70
_BAND_DRAWS = 500


def plot_conditional(
    posterior: MixturePosterior,
    column: Hashable = None,
    given: Hashable = None,
    *,
    group: Hashable = None,
    x: Data = None,
    quantile: float | None = None,
    prob: float = 0.95,
    label: str | None = None,
    ax: Axes | None = None,
    **row_data: Data,
) -> Axes:
    """Plot one column of a mixture against another, over the data.

    The curve is the conditional mean, or the median where there is no mean. Thin lines bound a new
    row, and a ``MixtureFit`` adds a credible band for the curve. A column of categories gets a
    curve for the probability of each.

    Parameters
    ----------
    posterior : MixtureFit or ExactMixture
        A mixture of two or more columns.
    column, given : str or int, optional
        The columns on the vertical and horizontal axes. By default, the second and the first.
    group : label, optional
        For a mixture with ``groups``: the group to draw, over its own rows. By default a new group
        is drawn, over all the rows.
    x : array-like, optional
        The values of ``given`` at which to draw the curve.
    quantile : float, optional
        Draw this quantile in place of the mean.
    prob : float
        The probability within the band, and between the thin lines.
    label : str, optional
        The name in the legend.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.
    **row_data
        The ``trials`` or ``exposure`` of a new row, if the model has them.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> import exactbayes as eb
    >>> fit = eb.fit_mixture(eb.datasets.mcycle(), random_seed=1)
    >>> eb.plot_conditional(fit, "accel", given="times", x=[10, 20, 30, 40]).get_ylabel()
    'accel'
    """
    style.require("posterior", posterior, MixturePosterior, "a MixtureFit or an exact mixture")
    prob, shown = probability("prob", prob), Group.of(posterior, group)
    data = observations_of(posterior)
    quantile = None if quantile is None else probability("quantile", quantile)
    across, up = _choose(column, given, data)
    names = column_labels(data.columns, data.width)
    predictive = posterior.predictive(**shown.keywords, **row_data)
    places, values = _places(data, across, x, predictive.marginal(names[across]))
    pair = predictive.marginal([names[across], names[up]])
    conditional = pair.given({column_labels(pair.columns, 2)[0]: values})
    if up in data.categories and quantile is not None:
        raise ValueError(f"{names[up]!r} holds categories, which have no quantiles.")

    ax = style.open_axes(ax)
    layer = _ConditionalLayer(ax, shown.name if label is None else label)
    layer.places, layer.apart = places, across in data.categories
    banded = isinstance(posterior, MixtureFit)
    if layer.apart:
        ax.set_xticks(places, list(map(style.text, values)))
        ax.update_datalim([[-0.5, 0], [places[-1] + 0.5, 0]], updatey=False)
    axis_names = [style.name_of(data.columns, at, data.width) for at in (across, up)]
    if up in data.categories:
        _draw_chances(ax, layer, conditional, data.categories[up], prob, banded)
        return style.finish(ax, axis_names[0], f"chance of each {axis_names[1]}")
    _draw_data(ax, layer, data.y[shown.rows][:, [across, up]], one_of_several=group is not None)
    _draw_regression(ax, layer, conditional, quantile, prob, banded)
    return style.finish(ax, *axis_names)


class _ConditionalLayer(Layer):
    places: Floats
    #: Whether the places are categories, which no line should join.
    apart: bool
    data: Floats | None = None

    def curve(self, ax: Axes, heights: Floats, name: str, turn: int) -> None:
        colour, dashes, marker = (
            each[turn % len(each)] for each in (style.COLOURS, style.DASHES, style.MARKERS)
        )
        look: style.Look = (
            {"linestyle": "", "marker": marker} if self.apart else {"linestyle": dashes}
        )
        ax.plot(self.places, heights, color=colour, linewidth=1.8, label=name, **look)

    def wash(self, ax: Axes, band: tuple[Any, Any], name: str | None, turn: int) -> None:
        colour = style.COLOURS[turn % len(style.COLOURS)]
        look: style.Look = {"color": colour, "alpha": style.WASH, "label": name}
        if self.apart:
            ax.vlines(self.places, *band, linewidth=14, **look)
        else:
            ax.fill_between(self.places, *band, linewidth=0, **look)


def _choose(column: Hashable, given: Hashable, data: Observations) -> list[int]:
    """The positions of the column given and of the column shown."""
    if data.width < 2:
        raise ValueError("plot_conditional needs two columns, and there is one. Use plot_density.")
    at = [
        None if n is None else choose_columns([n], data.columns, data.width)[0]
        for n in (given, column)
    ]
    if at[0] is not None and at[0] == at[1]:
        raise ValueError(f"column and given must differ, and both are {column!r}.")
    spare = (position for position in range(data.width) if position not in at)
    return [next(spare) if position is None else position for position in at]


def _places(data: Observations, column: int, x: Data, marginal: Any) -> tuple[Floats, Any]:
    """Where to draw along the axis, and the values that are given there."""
    if column in data.categories:
        labels = list(data.categories[column] if x is None else x)
        return np.arange(len(labels), dtype=float), labels
    if x is None:
        known = data.y[~data.gaps[:, column], column]
        near = known[style.is_near(known)]
        x = np.linspace(near.min(), near.max(), _POINTS)
        x = np.rint(x) if hasattr(marginal, "pmf") else x
    places = np.unique(read_column(x, "x"))
    return places, places


def _draw_data(ax: Axes, layer: _ConditionalLayer, data: Floats, one_of_several: bool) -> None:
    layer.data = data = data[~np.isnan(data).any(axis=1)]
    if not len(data) or any(np.array_equal(data, other.data) for other in layer.earlier):
        return
    shown = data[style.is_near(data[:, 0]) & style.is_near(data[:, 1])]
    many = len(data) > style.MANY
    if layer.apart:  # spread out, or they would hide each other
        shown[:, 0] += np.random.default_rng(0).uniform(-0.2, 0.2, len(shown))
    is_own = one_of_several or layer.earlier
    name = style.out_of_view(layer.name("data") if is_own else "data", len(data) - len(shown))
    dots: style.Look = {"markersize": 1 if many else 6, "markeredgewidth": 0, "alpha": 0.6}
    colour = layer.colour if is_own else style.GREY
    ax.plot(*shown.T, ".", color=colour, rasterized=many, label=name, **dots)


def _draw_regression(
    ax: Axes,
    layer: _ConditionalLayer,
    conditional: ConditionalPredictive,
    quantile: float | None,
    prob: float,
    banded: bool,
) -> None:
    if quantile is None and np.isfinite(heights := conditional.mean()).all():
        name, bounds = "mean", banded and conditional.mean_band(prob, draws=_BAND_DRAWS)
    else:
        level = quantile or 0.5
        name = "median" if level == 0.5 else f"{style.percent(level)} quantile"
        heights = conditional.ppf(level)
        bounds = banded and conditional.quantile_band(level, prob, draws=_BAND_DRAWS)
    layer.curve(ax, heights, layer.main_name(name), layer.turn)
    if bounds:
        layer.wash(ax, bounds, layer.name(f"{style.percent(prob)} band"), layer.turn)
    if quantile is None:
        look: style.Look = {"color": layer.colour, "linewidth": 0.7, "linestyle": layer.dashes}
        look |= {"linestyle": "", "marker": "_", "markersize": 14} if layer.apart else {}
        lines = ax.plot(layer.places, np.transpose(conditional.interval(prob)), **look)
        lines[0].set_label(layer.name(f"{style.percent(prob)} of new rows"))


def _draw_chances(
    ax: Axes,
    layer: _ConditionalLayer,
    conditional: ConditionalPredictive,
    categories: Any,
    prob: float,
    banded: bool,
) -> None:
    for turn, category in enumerate(categories, start=layer.turn * len(categories)):
        layer.curve(ax, conditional.pmf(category), layer.name(style.text(category)), turn)
        if banded:
            layer.wash(ax, conditional.band(category, prob, draws=_BAND_DRAWS), None, turn)
    ax.set_ylim(-0.02, 1.02)
