"""A density over the data: a curve with its band, or contours."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from .._core.arguments import probability
from .._core.data import read_column
from .._core.posterior import Posterior
from .._core.summaries.rounding import rounding_steps
from .._core.types import Data, Floats
from ..density.estimate import Estimate
from ..density.kernel import KernelDensity
from ..density.neighbours import KNNDensity
from ..mixture.fit import MixtureFit
from ..mixture.hierarchical.groups import labels_in
from . import style
from .choosing import Group
from .layer import Layer, only_in_view
from .subject import Subject

_POINTS_A_SIDE = 80
_MOST_IN_RUG = 1000
_CONTOURS = (0.5, 0.8, 0.95)


def plot_density(
    estimate: Posterior | Estimate,
    y: Data = None,
    *,
    columns: Hashable | Sequence[Hashable] = None,
    group: Any = None,
    x: Data = None,
    prob: float | None = 0.95,
    label: str | None = None,
    ax: Axes | None = None,
    **row_data: Data,
) -> Axes:
    """Plot a density estimate, or a posterior's predictive, over the data.

    One column gives a curve. Two give the contours that hold 50, 80 and 95% of the mass. Estimates
    of the same data share one grey histogram, and different data take their curves' colours.

    Parameters
    ----------
    estimate : MixtureFit, posterior, KernelDensity or KNNDensity
        What to draw.
    y : array-like, optional
        The data, for an estimate that does not keep them, such as a conjugate posterior.
    columns : str, int or sequence, optional
        One or two columns of a posterior. By default, the first two that hold numbers.
    group : label or list of labels, optional
        For a mixture with ``groups``: the groups to draw, each over its own rows. By default a new
        group is drawn, over all the rows.
    x : array-like, optional
        Where to evaluate a curve.
    prob : float or None
        The probability within a ``MixtureFit``'s pointwise credible band. None draws no band.
    label : str, optional
        The name in the legend.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.
    **row_data
        The row data of a new observation. For counts, ``trials`` or ``exposure`` is one number, and
        only rows with that value are shown.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> import exactbayes as eb
    >>> eb.plot_density(eb.fit_mixture(eb.datasets.galaxies(), random_seed=1)).get_xlabel()
    'velocity'
    """
    wanted = "a MixtureFit, a posterior such as prior.update(y), a KernelDensity or a KNNDensity"
    style.require("estimate", estimate, Posterior | Estimate, wanted)
    prob = None if prob is None else probability("prob", prob)
    groups = [Group.of(estimate, each) for each in labels_in(group)]
    subjects = [Subject.of(estimate, y, columns, row_data, each) for each in groups]
    is_curve = len(subjects[0].names) == 1
    if not is_curve and x is not None:
        raise ValueError("x is for one column. For contours, set the limits on the axes returned.")
    points = None if x is None else np.unique(read_column(x, "x"))
    if points is not None and len(points) < 2:
        raise ValueError("x must hold at least two different points.")

    ax = style.open_axes(ax, height=3.6 if is_curve else 4.6)
    prob = prob if isinstance(estimate, MixtureFit) else None
    for each, subject in zip(groups, subjects, strict=True):
        title = label if label is None or len(groups) == 1 else f"{label}, {each.name}"
        layer = _DensityLayer(ax, each.name if title is None else title)
        layer.brief = len(groups) > 1
        name = layer.main_name(_default_label(estimate))
        look = {"color": layer.colour, "linestyle": layer.dashes, "label": name}
        if is_curve:
            _curve(ax, subject, layer, look, points, prob)
        else:
            _contours(ax, subject, layer, look)
    if is_curve and len(groups) > 1 and prob is not None:
        ax.get_legend().set_title(f"with {style.percent(prob)} bands")  # type: ignore[union-attr]
    return ax


class _DensityLayer(Layer):
    #: The data that this layer drew, what it drew them with, and how many are out of view.
    data: Floats | None = None
    marks: Sequence[Artist] = ()
    unseen = 0
    #: One of several groups: the legend names only its curve, and a rug serves for its histogram.
    brief = False

    def lacks(self, data: Floats) -> bool:
        """Whether no earlier layer shows these data."""
        return not any(np.array_equal(data, other.data) for other in self.earlier)

    def shows(self, data: Floats, marks: Sequence[Artist], unseen: int) -> None:
        """The last mark stands for the data in the legend."""
        self.data, self.marks, self.unseen = data, marks, unseen
        groups = [layer for layer in (*self.earlier, self) if layer.marks]
        for layer in groups:
            name = "data" if len(groups) == 1 else layer.name("data")
            named = layer.unseen or not layer.brief
            layer.marks[-1].set_label(style.out_of_view(name, layer.unseen) if named else None)
            for mark in layer.marks if len(groups) > 1 else ():
                mark.set(color=layer.colour, alpha=0.35)


def _default_label(estimate: Any) -> str:
    if isinstance(estimate, KernelDensity):
        return f"{estimate.kernel.capitalize()} kernel"
    return f"{estimate.k} nearest" if isinstance(estimate, KNNDensity) else "predictive"


def _curve(
    ax: Axes,
    subject: Subject,
    layer: _DensityLayer,
    look: style.Look,
    given: Floats | None,
    prob: float | None,
) -> Axes:
    density, discrete = subject.density, subject.discrete
    core = subject.points() if given is None else given
    x = style.with_tails(core).clip(*subject.support()) if given is None else given
    if discrete:
        core, x = (np.unique(np.rint(points.clip(min=0))) for points in (core, x))
        look |= {"marker": "o" if len(core) <= 60 else "", "markersize": 4}
        look["markevery"] = np.diff(x, append=x[-1] + 1) == 1
        style.whole_ticks(ax.xaxis)
    heights, in_view = density.pmf(x) if discrete else density.pdf(x), np.isin(x, core)
    tallest = heights[np.isfinite(heights) & in_view].max(initial=0)
    if subject.data is not None and layer.lacks(subject.data):
        tallest = max(tallest, _draw_data(ax, subject, subject.data, layer, core) / 1.2)
    with only_in_view(ax, (core[0], core[-1])):
        ax.plot(x, heights, linewidth=1.8, **look)
        if prob is not None:
            lower, upper = density.band(x, prob)
            name = None if layer.brief else layer.name(f"{style.percent(prob)} band")
            ax.fill_between(x, lower, upper, color=layer.colour, alpha=style.WASH, lw=0, label=name)
            tallest = max(tallest, upper[in_view].max() / 1.2)
    style.stand_on_zero(ax, tallest)
    return style.finish(ax, subject.names[0], "probability" if discrete else "density")


def _draw_data(ax: Axes, subject: Subject, data: Floats, layer: _DensityLayer, x: Floats) -> float:
    """A histogram and a rug. Each bin holds as many rounding steps, or some would stand out."""
    values, left, right = data[:, 0], x[0], x[-1]
    near = values[style.is_near(values)]
    step = 1.0 if subject.discrete else rounding_steps(near[:, None])[0]
    bins = int(np.clip(3 * len(values) ** 0.5, 10, 100))
    edges, width = np.linspace(left, right, bins + 1, retstep=True)
    if step > 0:
        width = step * max(1, round(width / step))
        left -= (left - near.min() + step / 2) % step
        edges = np.arange(left, right + width, width)
    if not subject.discrete:
        edges = np.unique(edges.clip(*subject.support()))
    shown = values[(values >= left) & (values <= right)]
    ticks = shown if len(values) <= _MOST_IN_RUG and not subject.discrete else shown[:0]
    on_floor: style.Look = {"transform": ax.get_xaxis_transform(), "markeredgewidth": 0.7}
    rug = ax.plot(ticks, np.full(len(ticks), 0.018), "|", c=style.GREY, markersize=7, **on_floor)
    if layer.brief and len(ticks):
        layer.shows(data, rug, len(values) - len(shown))
        return 0.0
    tallest = style.draw_histogram(ax, values, edges, "data", style.GREY, subject.weights)
    layer.shows(data, [*rug, ax.patches[-1]], len(values) - len(shown))
    return tallest


def _contours(ax: Axes, subject: Subject, layer: _DensityLayer, look: style.Look) -> Axes:
    sample, data = subject.sample(), subject.data
    sample = sample[:: 1 + len(sample) // style.MANY]
    heights = subject.density.pdf(sample)
    levels = np.quantile(heights, 1 - np.array(_CONTOURS), method="lower")
    inside = [values[style.is_near(values)] for values in sample[heights >= levels.min()].T]
    ends = [[*subject.span(at), *style.padded(v.min(), v.max())] for at, v in enumerate(inside)]
    lower, upper = np.min(ends, axis=1), np.max(ends, axis=1)

    if data is not None and layer.lacks(data):
        shown, many = data[((data >= lower) & (data <= upper)).all(axis=1)], len(data) > style.MANY
        dots: style.Look = {"markersize": 1 if many else 7, "markeredgewidth": 0, "alpha": 0.7}
        marks = ax.plot(*shown.T, ".", color=style.GREY, rasterized=many, **dots)
        layer.shows(data, marks, len(data) - len(shown))
    # More lines where the mass is, since an even grid could step over it.
    even, shares = np.linspace(lower, upper, _POINTS_A_SIDE).T, np.linspace(0.02, 0.98, 20)
    grid = np.meshgrid(*map(np.union1d, even, [np.quantile(v, shares) for v in inside]))
    surface = subject.density.pdf(np.stack(grid, axis=-1))
    lines = {"colors": look["color"], "linestyles": [look["linestyle"]], "linewidths": 1.3}
    ax.contour(*grid, surface, np.unique(levels[np.isfinite(levels)]), **lines)
    look["label"] += ": 50, 80 and 95%"
    ax.plot([], [], **look)
    # Matplotlib does not keep a legend clear of contours, so it gets room above them.
    ax.update_datalim([[lower[0], upper[1] + 0.08 * (upper[1] - lower[1])]])
    ax.autoscale_view()
    return style.finish(ax, *subject.names, loc="upper left")
