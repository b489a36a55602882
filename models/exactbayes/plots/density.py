"""A density over the data: a curve with its band, or contours."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._arguments import probability
from .._data import read_column
from .._posterior import Posterior
from .._rounding import rounding_steps
from .._types import Data, Floats
from ..density.estimate import Estimate
from ..mixture.fit import MixtureFit
from . import style
from .subject import Subject

_POINTS_A_SIDE = 80
_MOST_IN_RUG = 1000
_CONTOURS = (0.5, 0.8, 0.95)
#: What marks our artists, so that a second estimate on the same axes takes another colour.
_CURVE, _DATA = "density", "data"


def plot_density(
    estimate: Posterior | Estimate,
    y: Data = None,
    *,
    columns: Hashable | Sequence[Hashable] = None,
    x: Data = None,
    prob: float | None = 0.95,
    label: str | None = None,
    ax: Axes | None = None,
    **facts: Data,
) -> Axes:
    """A density estimate, or a posterior's predictive, over the data. Call it again to overlay.

    ``y`` is needed only where the estimate keeps no data, as a conjugate posterior does not.
    ``columns`` picks one or two columns of a posterior; by default the first two.

    One column gives a curve, at ``x`` if that is given, and a ``MixtureFit`` adds a pointwise band
    of mass ``prob``, unless that is None. Two give the contours that hold 50, 80 and 95% of the
    mass. For counts, ``trials=`` or ``exposure=`` is one number, and picks the rows to show.

    >>> import exactbayes as eb
    >>> eb.plot_density(eb.fit_mixture(eb.datasets.galaxies(), random_seed=1)).get_xlabel()
    'velocity'
    """
    wanted = "a MixtureFit, a posterior such as prior.update(y), a KernelDensity or a KNNDensity"
    style.require("estimate", estimate, Posterior | Estimate, wanted)
    prob = None if prob is None else probability("prob", prob)
    subject = Subject.of(estimate, y, columns, facts)
    if len(subject.names) == 2 and x is not None:
        raise ValueError("x is for one column. For contours, set the limits on the axes returned.")
    points = None if x is None else np.unique(read_column(x, "x"))
    if points is not None and len(points) < 2:
        raise ValueError("x must hold at least two different points.")

    ax = style.open_axes(ax, height=3.6 if len(subject.names) == 1 else 4.6)
    drawn = [line.get_gid() for line in ax.lines]
    turn = drawn.count(_CURVE) % len(style.COLOURS)
    look = {"color": style.COLOURS[turn], "linestyle": style.DASHES[turn], "gid": _CURVE}
    look["label"] = style.text(_default_label(estimate) if label is None else label)
    data = None if _DATA in drawn else subject.data
    if len(subject.names) == 2:
        return _contours(ax, subject, data, look)
    return _curve(
        ax, subject, data, look, points, prob if isinstance(estimate, MixtureFit) else None
    )


def _default_label(estimate: Any) -> str:
    if hasattr(estimate, "kernel"):
        return f"{estimate.kernel.capitalize()} kernel"
    return f"{estimate.k} nearest" if hasattr(estimate, "k") else "predictive"


def _curve(
    ax: Axes,
    subject: Subject,
    data: Floats | None,
    look: style.Look,
    x: Floats | None,
    prob: float | None,
) -> Axes:
    density, discrete = subject.density, hasattr(subject.density, "pmf")
    x = subject.points() if x is None else x
    if discrete:
        x = np.unique(np.rint(x.clip(min=0)))
        look |= {"marker": "o" if len(x) <= 60 else "", "markersize": 4}
        style.whole_ticks(ax.xaxis)
    heights = density.pmf(x) if discrete else density.pdf(x)
    tallest = heights[np.isfinite(heights)].max(initial=0)
    if data is not None:
        tallest = max(tallest, _draw_data(ax, data[:, 0], subject.weights, x, discrete) / 1.2)
    ax.plot(x, heights, linewidth=1.8, **look)
    if prob is not None:
        lower, upper = density.band(x, prob)
        label = f"{style.percent(prob)} band"
        ax.fill_between(x, lower, upper, color=look["color"], alpha=style.WASH, lw=0, label=label)
        tallest = max(tallest, upper.max() / 1.2)
    style.stand_on_zero(ax, tallest)
    return style.finish(ax, subject.names[0], "probability" if discrete else "density")


def _draw_data(
    ax: Axes, values: Floats, weights: Floats | None, x: Floats, discrete: bool
) -> float:
    """A histogram and a rug. Each bin holds as many rounding steps, or some would stand out."""
    left, right = x[0], x[-1]
    step = 1.0 if discrete else rounding_steps(values[:, None])[0]
    width = (right - left) / np.clip(3 * len(values) ** 0.5, 10, 100)
    if step > 0:
        width = step * max(1, round(width / step))
        left -= (left - values.min() + step / 2) % step
    edges = np.arange(left, right + width, width)
    shown = values[(values >= left) & (values <= right)]
    rug = shown if len(values) <= _MOST_IN_RUG and not discrete else shown[:0]
    on_floor: style.Look = {
        "transform": ax.get_xaxis_transform(),
        "color": style.GREY,
        "gid": _DATA,
    }
    ax.plot(rug, np.full(len(rug), 0.018), "|", markersize=7, markeredgewidth=0.7, **on_floor)
    label = _data_label(len(values) - len(shown))
    return style.draw_histogram(ax, values, edges, label, style.GREY, weights)


def _data_label(unseen: int) -> str:
    return "data" + f" ({unseen:,} out of view)" * (unseen > 0)


def _contours(ax: Axes, subject: Subject, data: Floats | None, look: style.Look) -> Axes:
    sample = subject.sample()
    sample = sample[:: 1 + len(sample) // style.MANY]
    heights = subject.density.pdf(sample)
    levels = np.quantile(heights, 1 - np.array(_CONTOURS), method="lower")
    inside = sample[heights >= levels.min()]
    ends = [[*subject.span(at), *style.padded(v.min(), v.max())] for at, v in enumerate(inside.T)]
    lower, upper = np.min(ends, axis=1), np.max(ends, axis=1)

    if data is not None:
        shown, many = data[((data >= lower) & (data <= upper)).all(axis=1)], len(data) > style.MANY
        dots: style.Look = {"markersize": 1 if many else 7, "markeredgewidth": 0, "gid": _DATA}
        label = _data_label(len(data) - len(shown))
        ax.plot(*shown.T, ".", color=style.GREY, alpha=0.7, label=label, rasterized=many, **dots)
    grid = np.meshgrid(*np.linspace(lower, upper, _POINTS_A_SIDE).T)
    surface = subject.density.pdf(np.stack(grid, axis=-1))
    lines = {"colors": look["color"], "linestyles": [look["linestyle"]], "linewidths": 1.3}
    ax.contour(*grid, surface, np.unique(levels[np.isfinite(levels)]), **lines)
    look["label"] += ": 50, 80 and 95%"
    ax.plot([], [], **look)
    # Matplotlib does not keep a legend clear of contours, so it gets room above them.
    ax.update_datalim([[lower[0], upper[1] + 0.08 * (upper[1] - lower[1])]])
    ax.autoscale_view()
    return style.finish(ax, *subject.names, loc="upper left")
