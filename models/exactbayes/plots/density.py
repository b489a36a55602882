"""A density over the data: a curve with its band, or contours."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes

from .._arguments import probability
from .._data import read_column, read_table
from .._posterior import Posterior
from .._rounding import rounding_steps
from .._types import Columns, Data, Distribution, Floats
from ..density.estimate import Estimate
from ..families.conjugate import Conjugate
from ..families.dirichlet_categorical import DirichletCategorical
from ..mixture.fit import MixtureFit
from . import style
from .choosing import choose_columns

_POINTS, _POINTS_A_SIDE = 500, 80
_MOST_COUNTS, _MOST_IN_RUG = 2000, 1000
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
    mass. For counts, ``trials=`` or ``exposure=`` is one number, and picks the fit's rows to show.

    >>> import exactbayes as eb
    >>> eb.plot_density(eb.fit_mixture(eb.datasets.galaxies(), random_seed=1)).get_xlabel()
    'velocity'
    """
    wanted = "a MixtureFit, a posterior such as prior.update(y), a KernelDensity or a KNNDensity"
    style.require("estimate", estimate, Posterior | Estimate, wanted)
    prob = None if prob is None else probability("prob", prob)
    subject = _Subject.of(estimate, y, columns, facts)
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


@dataclass(frozen=True)
class _Subject:
    """A distribution of one or two columns, with their names and any data."""

    density: Distribution
    names: list[object]
    data: Floats | None

    @classmethod
    def of(cls, estimate: Any, y: Data, wanted: Any, facts: dict[str, Data]) -> Self:
        if isinstance(estimate, DirichletCategorical):
            raise TypeError("Categories have no density. Use plot_posterior for their chances.")
        if any(np.ndim(fact) for fact in facts.values()):
            raise ValueError(f"{' and '.join(facts)} must be one number, to give one distribution.")
        own, columns, width = _own_data(estimate, facts)
        if y is not None:
            table = read_table(y, width=width, columns=columns)
            own, columns = table.values, table.columns
        positions = choose_columns(wanted, columns, width)
        names = [style.name_of(columns, position, width) for position in positions]
        data = own[:, positions] if len(own) else None
        return cls(_marginal(estimate, positions, width, facts), names, data)

    def sample(self) -> Floats:
        """Points that spread as the density does. A neighbour estimate has only its data."""
        if not hasattr(self.density, "rvs"):
            return self.density.data
        return self.density.rvs(2000, random_state=0).reshape(2000, -1)

    def span(self, column: int) -> style.Span:
        if self.data is not None and np.ptp(self.data[:, column]) > 0:
            return style.padded(self.data[:, column].min(), self.data[:, column].max())
        return style.padded(*style.bulk(lambda q: np.quantile(self.sample()[:, column], q)))


def _own_data(estimate: Any, facts: dict[str, Data]) -> tuple[Floats, Columns, int]:
    if isinstance(estimate, Estimate):
        return estimate.data, estimate.columns, estimate.data.shape[1]
    if isinstance(estimate, Conjugate):
        return np.empty((0, estimate._width)), estimate.columns, estimate._width
    table, base = estimate._table, estimate.prior.base
    if not base._facts:
        return table.values, table.columns, table.width
    alike = (estimate._rows[:, table.width :] == base._read_facts(1, **facts)).all(axis=1)
    return table.values[alike], table.columns, table.width


def _marginal(estimate: Any, positions: list[int], width: int, facts: dict[str, Data]) -> Any:
    whole = positions == list(range(width))
    if isinstance(estimate, Estimate):
        for name in facts:
            raise TypeError(f"plot_density takes no keyword {name!r}.")
        if not whole:
            raise ValueError(
                f"A {type(estimate).__name__} is drawn in all its columns, in their order, and "
                f"this one has {width}. Make it from the one or two that you want to see."
            )
        return estimate
    if whole:
        return estimate.predictive(**facts)
    if isinstance(estimate, Conjugate):
        return estimate._select(positions).predictive(**facts)
    predictive = estimate.predictive(**facts)
    return predictive.marginal([(predictive.columns or range(width))[at] for at in positions])


def _default_label(estimate: Any) -> str:
    if hasattr(estimate, "kernel"):
        return f"{estimate.kernel.capitalize()} kernel"
    return f"{estimate.k} nearest" if hasattr(estimate, "k") else "predictive"


def _curve(
    ax: Axes,
    subject: _Subject,
    data: Floats | None,
    look: style.Look,
    x: Floats | None,
    prob: float | None,
) -> Axes:
    density, discrete = subject.density, hasattr(subject.density, "pmf")
    if x is None:
        x = np.linspace(*subject.span(0), _MOST_COUNTS if discrete else _POINTS)
    if discrete:
        x = np.unique(np.rint(x.clip(min=0)))
        look |= {"marker": "o" if len(x) <= 60 else "", "markersize": 4}
        style.whole_ticks(ax.xaxis)
    heights = density.pmf(x) if discrete else density.pdf(x)
    tallest = heights[np.isfinite(heights)].max(initial=0)
    if data is not None:
        tallest = max(tallest, _draw_data(ax, data[:, 0], x[0], x[-1], discrete) / 1.2)
    ax.plot(x, heights, linewidth=1.8, **look)
    if prob is not None:
        lower, upper = density.band(x, prob)
        label = f"{style.percent(prob)} band"
        ax.fill_between(x, lower, upper, color=look["color"], alpha=style.WASH, lw=0, label=label)
        tallest = max(tallest, upper.max() / 1.2)
    style.stand_on_zero(ax, tallest)
    return style.finish(ax, subject.names[0], "probability" if discrete else "density")


def _draw_data(ax: Axes, values: Floats, left: float, right: float, discrete: bool) -> float:
    """A histogram and a rug. Each bin holds as many rounding steps, or some would stand out."""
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
    return style.draw_histogram(ax, values, edges, "data", style.GREY)


def _contours(ax: Axes, subject: _Subject, data: Floats | None, look: style.Look) -> Axes:
    if data is not None:
        many = len(data) > style.MANY
        dots: style.Look = {
            "markersize": 1 if many else 7,
            "alpha": 0.7,
            "markeredgewidth": 0,
            "gid": _DATA,
        }
        ax.plot(*data.T, ".", color=style.GREY, label="data", rasterized=many, **dots)
    sample = subject.sample()[:: 1 + len(subject.sample()) // style.MANY]
    heights = subject.density.pdf(sample)
    levels = np.quantile(heights, 1 - np.array(_CONTOURS), method="lower")
    inside = sample[heights >= levels.min()]
    spans = [
        np.append(subject.span(at), style.padded(inside[:, at].min(), inside[:, at].max()))
        for at in (0, 1)
    ]
    grid = np.meshgrid(*(np.linspace(s.min(), s.max(), _POINTS_A_SIDE) for s in spans))
    surface = subject.density.pdf(np.stack(grid, axis=-1))
    lines = {"colors": look["color"], "linestyles": [look["linestyle"]], "linewidths": 1.3}
    ax.contour(*grid, surface, np.unique(levels[np.isfinite(levels)]), **lines)
    look["label"] += ": 50, 80 and 95%"
    ax.plot([], [], **look)
    return style.finish(ax, *subject.names)
