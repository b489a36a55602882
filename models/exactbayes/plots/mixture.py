"""What a mixture says of its clusters: how many, which rows, and how surely."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from .._core.data import column_labels
from .._core.observations import Observations
from .._core.types import Floats, Ints
from ..mixture.answers.profile import best_pair, divisors_of, explained_by_column
from ..mixture.fit import MixtureFit
from ..mixture.posterior import MixturePosterior, observations_of
from . import style
from .choosing import choose_columns
from .layer import Layer

_A_POSTERIOR = "a MixtureFit or an exact mixture posterior, prior.update(y)"
#: A row is drawn hollow if it belongs elsewhere with a greater chance.
_UNSURE = 0.2
_MOST_NAMED_ROWS = 20
_BAR = "n_clusters"
#: Finding the best order of the rows takes cubic time.
_MOST_ROWS_IN_BEST_ORDER = 500
_MOST_CLUSTERS = 12
_MOST_CATEGORIES = 80
#: Numbers are not drawn if the clusters explain under this share of what they do of a category.
_FAINT = 0.25


def plot_n_clusters(
    posterior: MixturePosterior, *, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the posterior of the number of occupied clusters, beside its prior.

    Parameters
    ----------
    posterior : MixtureFit or ExactMixture
        The mixture.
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
    >>> prior = eb.DPMixture(concentration=1, base=eb.NormalMean(mean=0, sd=5, noise_sd=0.5))
    >>> eb.plot_n_clusters(prior.update([-4.1, -3.8, 3.9, 4.4])).get_xlabel()
    'number of clusters'
    """
    style.require("posterior", posterior, MixturePosterior, _A_POSTERIOR)
    table = posterior.n_clusters_table()
    table = table.loc[: table.index[table["posterior"] > 1e-3 * table["posterior"].max()][-1] + 3]
    ax = style.open_axes(ax)
    layer = Layer(ax, label)
    marks: style.Look = {"marker": layer.marker if len(table) <= 60 else "", "markersize": 4}
    colour, name = layer.accent(style.GREY), layer.name("prior")
    ax.plot(table.index, table["prior"], "--", color=colour, label=name, **marks)
    bars: style.Look = {"color": layer.colour, "alpha": 0.7, "gid": _BAR}
    ax.bar(table.index, table["posterior"], label=layer.main_name("posterior"), **bars)
    _side_by_side([group for group in ax.containers if group[0].get_gid() == _BAR])
    style.whole_ticks(ax.xaxis)
    style.stand_on_zero(ax, table.to_numpy().max())
    return style.finish(ax, "number of clusters", "probability")


def plot_partition(
    fit: MixtureFit,
    *,
    columns: Hashable | Sequence[Hashable] = None,
    loss: str = "vi",
    n_clusters: int | None = None,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the rows, marked by their cluster. A row whose cluster is uncertain is hollow.

    Clusters after the sixth largest share one mark. Counts are divided by their ``trials`` or
    ``exposure``, if that was given. For columns of categories, the plot shows each category's share
    in each cluster. A row with a gap in a drawn column is left out, and the legend counts it.

    Parameters
    ----------
    fit : MixtureFit
        The mixture.
    columns : str, int or sequence, optional
        One or two columns. By default, the two columns of numbers that best separate the clusters,
        or the categories if the numbers hardly do. A single column is drawn against each row's
        uncertainty.
    loss : {"vi", "binder"}
        As for ``MixtureFit.partition``.
    n_clusters : int, optional
        Likewise.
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
    >>> eb.plot_partition(eb.fit_mixture(eb.datasets.galaxies(), random_seed=1)).get_xlabel()
    'velocity'
    """
    style.require("fit", fit, MixtureFit, "a MixtureFit, from fit_mixture or mixture_from_pymc")
    data = observations_of(fit)
    positions = None if columns is None else _columns_named(columns, data)
    partition = fit.partition(loss, n_clusters)
    labels, uncertainty = partition.labels.to_numpy(), partition.uncertainty.to_numpy()
    positions = positions or _telling_columns(data, labels)
    if data.categories.keys() >= set(positions):
        return plot_shares(data, positions, labels, label, ax)
    values = data.y[:, positions]
    names = [style.name_of(data.columns, position, data.width) for position in positions]
    for name, divisor in divisors_of(data).items():
        if (divisor != 1).any():
            with np.errstate(invalid="ignore"):  # a row of no trials has no rate
                values, names = values / divisor[:, None], [f"{names[0]} / {name}"]
    gaps, near = data.gaps[:, positions].any(axis=1), np.isfinite(values).all(axis=1)
    if near.any():
        near[near] = np.all([style.is_near(column) for column in values[near].T], axis=0)
    points = np.column_stack([values, uncertainty])[:, :2]

    ax = style.open_axes(ax, height=3.6 if len(positions) == 1 else 4.2)
    layer = _PartitionLayer(ax, label)
    size = float(np.clip(100 / len(points) ** 0.5, 1, 5))
    shared: style.Look = {"linestyle": "", "rasterized": len(points) > style.MANY}
    groups, unsure = np.minimum(labels, len(style.COLOURS)), uncertainty > _UNSURE
    for group, (colour, marker) in enumerate(layer.looks(groups.max() + 1)):
        members = groups == group
        look: style.Look = shared | {"color": colour, "marker": marker, "markersize": size}
        name = f"{group} to {labels.max()}" if labels[members].max() > group else str(group)
        name = layer.name(f"{name}: {members.sum():,} row{'s' * int(members.sum() > 1)}")
        if n_gaps := (members & gaps).sum():
            name += f" ({n_gaps:,} with gaps)"
        name = style.out_of_view(name, (members & ~near & ~gaps).sum())
        ax.plot(*points[members & near & ~unsure].T, markeredgewidth=0, label=name, **look)
        ax.plot(*points[members & near & unsure].T, fillstyle="none", **look)
    hollow = f"under {style.percent(1 - _UNSURE)} sure"
    if unsure.any() and hollow not in ax.get_legend_handles_labels()[1]:
        ax.plot([], [], "o", color=style.GREY, fillstyle="none", markersize=size, label=hollow)
    for axis, position in zip((ax.xaxis, ax.yaxis), positions, strict=False):
        if categories := data.categories.get(position):
            axis.set_ticks(range(len(categories)), [style.text(each) for each in categories])
    beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "markerscale": 6 / size}
    x, y = [*names, "chance of belonging elsewhere"][:2]
    return style.finish(ax, x, y, title="cluster", alignment="left", **beside)


def plot_similarity(
    posterior: MixturePosterior, *, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the probability that each pair of rows shares a cluster.

    The rows are sorted so that clusters form blocks: by value for one column, and otherwise by how
    often they are together. The matrix fills its axes, so this plot does not overlay.

    Parameters
    ----------
    posterior : MixtureFit or ExactMixture
        The mixture.
    label : str, optional
        The title.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> import exactbayes as eb
    >>> prior = eb.DPMixture(concentration=1, base=eb.NormalMean(mean=0, sd=5, noise_sd=0.5))
    >>> ax = eb.plot_similarity(prior.update([4.4, -4.1, 3.9, -3.8]))
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['-4.1', '-3.8', '3.9', '4.4']
    """
    style.require("posterior", posterior, MixturePosterior, _A_POSTERIOR)
    chances, data = posterior.similarity(), observations_of(posterior)
    by_value = data.width == 1 and not data.row_data
    order = np.argsort(data.y[:, 0], kind="stable") if by_value else _together(chances)

    ax = style.open_axes(ax, 5.6, 4.6)
    image = ax.imshow(chances[np.ix_(order, order)], cmap="Blues", vmin=0, vmax=1)
    ax.figure.colorbar(image, ax=ax, label="chance of sharing a cluster", shrink=0.85)
    ax.spines[:].set_visible(True)
    ax.grid(visible=False)
    if label is not None:
        ax.set_title(style.text(label))
    n = len(order)
    named = np.arange(n) if n <= _MOST_NAMED_ROWS else np.linspace(0, n - 1, 8).round().astype(int)
    if by_value:
        names = [f"{value:.10g}" for value in _shortened(data.y[order[named], 0])]
    else:
        names = [style.text(name) for name in data.index[order[named]]]
    if not by_value and n > _MOST_NAMED_ROWS:
        named, names = named[:0], []
    ax.set_xticks(named, names, rotation=90)
    ax.set_yticks(named, names)
    title = f"rows, in order of {style.name_of(data.columns)}" if by_value else "rows, by cluster"
    return style.finish(ax, title, title)


class _PartitionLayer(Layer):
    n_marks = 0

    def looks(self, count: int) -> list[tuple[str, str]]:
        """A colour and a marker for each cluster, going on from those of earlier partitions."""
        self.n_marks, first = count, sum(layer.n_marks for layer in self.earlier)
        kinds = len(style.COLOURS)
        looks = [
            (style.COLOURS[turn % kinds], style.MARKERS[(turn + turn // kinds) % kinds])
            for turn in range(first, first + kinds)
        ]
        return [*looks, (style.GREY, "X")][:count]


def _telling_columns(data: Observations, labels: Ints) -> list[int]:
    """Two that hold numbers, or else as many of the categories as fit, the most telling first."""
    numbers = [position for position in range(data.width) if position not in data.categories]
    if not data.categories:
        return best_pair(data, numbers, labels)
    explained = explained_by_column(data, labels)
    categories = sorted(data.categories, key=lambda position: -explained[position].round(9))
    if numbers and explained[numbers].max() >= _FAINT * explained[categories[0]]:
        return best_pair(data, numbers, labels)
    rows = np.cumsum([len(data.categories[position]) for position in categories])
    return categories[: max(1, int(np.sum(rows <= _MOST_CATEGORIES)))]


def _columns_named(wanted: Any, data: Observations) -> list[int]:
    names = column_labels(data.columns, data.width)
    categories = [names[position] for position in data.categories]
    if isinstance(wanted, list | tuple) and wanted and all(name in categories for name in wanted):
        return [names.index(name) for name in wanted]
    return choose_columns(wanted, data.columns, data.width)


def _side_by_side(groups: Sequence[Any]) -> None:
    """Share the room at each whole number among the groups of bars."""
    width = 0.8 / len(groups)
    for turn, bars in enumerate(groups):
        for bar in bars:
            bar.set(x=round(bar.get_center()[0]) - 0.4 + turn * width, width=width)


def _together(chances: Floats) -> Ints:
    if len(chances) == 1:
        return np.zeros(1, dtype=int)
    best = len(chances) <= _MOST_ROWS_IN_BEST_ORDER
    distances = squareform(1 - chances, checks=False)
    return hierarchy.leaves_list(hierarchy.linkage(distances, "average", optimal_ordering=best))


def _shortened(values: Floats) -> Floats:
    """To about five digits of their range."""
    return values.round(4 - int(np.floor(np.log10(np.ptp(values) or abs(values[0]) or 1))))


def plot_shares(
    data: Observations, positions: list[int], labels: Ints, title: str | None, ax: Axes | None
) -> Axes:
    """Of the columns at these positions, for the largest clusters."""
    categories = {position: data.categories[position] for position in positions}
    counts = [len(each) for each in categories.values()]
    if sum(counts) > _MOST_CATEGORIES:
        raise ValueError(
            f"These columns have {sum(counts)} categories, and a plot has room for "
            f"{_MOST_CATEGORIES}. Pick fewer with columns=, or read partition().table."
        )
    shares = replace(data, categories=categories).shares(labels).iloc[:_MOST_CLUSTERS].T
    sizes = np.bincount(labels)

    ax = style.open_axes(ax, height=1.4 + 0.24 * len(shares))
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, cluster), share in np.ndenumerate(shares):
        if not np.isnan(share):
            colour = "white" if share > 0.6 else "black"
            ax.text(cluster, row, f"{share:.0%}", color=colour, ha="center", va="center", size=8)
    for edge in np.cumsum(counts)[:-1]:
        ax.axhline(edge - 0.5, color=style.GREY, linewidth=1)
    ax.grid(visible=False)
    names = [style.text(name.removeprefix("share[")[:-1]) for name in shares.index]
    ax.set_yticks(range(len(shares)), names)
    ax.set_xticks(shares.columns, [f"{each}\n({sizes[each]:,})" for each in shares.columns])
    if title is not None:
        ax.set_title(style.text(title))
    shown = f", the {_MOST_CLUSTERS} largest of {len(sizes)}" * (len(sizes) > _MOST_CLUSTERS)
    return style.finish(ax, f"cluster (rows){shown}", "share of the cluster")
