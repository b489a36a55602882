"""What a mixture says of its clusters: how many, which rows, and how surely."""

from collections.abc import Hashable, Sequence

import numpy as np
from matplotlib.axes import Axes
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from .._types import Floats, Ints
from ..mixture.fit import MixtureFit
from ..mixture.posterior import MixturePosterior
from . import style
from .choosing import choose_columns

_A_POSTERIOR = "a MixtureFit or an exact mixture posterior, prior.update(y)"
#: A row is drawn hollow if it belongs elsewhere with a greater chance.
_UNSURE = 0.2
_MOST_NAMED_ROWS = 20
#: Finding the best order of the rows takes cubic time.
_MOST_ROWS_IN_BEST_ORDER = 500


def plot_n_clusters(posterior: MixturePosterior, *, ax: Axes | None = None) -> Axes:
    """The posterior of the number of occupied clusters, beside its prior.

    >>> import exactbayes as eb
    >>> prior = eb.DPMixture(concentration=1, base=eb.NormalMean(mean=0, sd=5, noise_sd=0.5))
    >>> eb.plot_n_clusters(prior.update([-4.1, -3.8, 3.9, 4.4])).get_xlabel()
    'number of clusters'
    """
    style.require("posterior", posterior, MixturePosterior, _A_POSTERIOR)
    table = posterior.n_clusters_table()
    table = table.loc[: table.index[table["posterior"] > 1e-3 * table["posterior"].max()][-1] + 3]
    ax = style.open_axes(ax)
    marks: style.Look = {"marker": "o" if len(table) <= 60 else "", "markersize": 4}
    ax.plot(table.index, table["prior"], "--", color=style.GREY, label="prior", **marks)
    ax.bar(table.index, table["posterior"], color=style.BLUE, alpha=0.7, label="posterior")
    style.whole_ticks(ax.xaxis)
    style.stand_on_zero(ax, table.to_numpy().max())
    return style.finish(ax, "number of clusters", "probability")


def plot_partition(
    fit: MixtureFit,
    *,
    columns: Hashable | Sequence[Hashable] = None,
    loss: str = "vi",
    ax: Axes | None = None,
) -> Axes:
    """The rows, marked by their cluster in ``fit.partition(loss)``, and hollow where it is unsure.

    ``columns`` picks one or two; by default the first two. One is drawn against the uncertainty.
    Clusters after the sixth largest share one mark.

    >>> import exactbayes as eb
    >>> eb.plot_partition(eb.fit_mixture(eb.datasets.galaxies(), random_seed=1)).get_xlabel()
    'velocity'
    """
    style.require("fit", fit, MixtureFit, "a MixtureFit, from fit_mixture or mixture_from_pymc")
    table = fit._table
    positions = choose_columns(columns, table.columns, table.width)
    partition = fit.partition(loss)
    labels, uncertainty = partition.labels.to_numpy(), partition.uncertainty.to_numpy()
    points = np.column_stack([table.values[:, positions], uncertainty])[:, :2]
    names = [style.name_of(table.columns, position, table.width) for position in positions]

    ax = style.open_axes(ax, height=3.6 if len(positions) == 1 else 4.2)
    size = float(np.clip(100 / len(points) ** 0.5, 1, 5))
    shared: style.Look = {"linestyle": "", "rasterized": len(points) > style.MANY}
    looks = [*zip(style.COLOURS, style.MARKERS, strict=True), (style.GREY, "X")]
    groups, unsure = np.minimum(labels, len(looks) - 1), uncertainty > _UNSURE
    for group, (colour, marker) in enumerate(looks[: groups.max() + 1]):
        members = groups == group
        look: style.Look = shared | {"color": colour, "marker": marker, "markersize": size}
        name = f"{group} to {labels.max()}" if labels[members].max() > group else str(group)
        label = f"{name}: {members.sum():,} row{'s' * int(members.sum() > 1)}"
        ax.plot(*points[members & ~unsure].T, markeredgewidth=0, label=label, **look)
        ax.plot(*points[members & unsure].T, fillstyle="none", **look)
    if unsure.any():
        label = f"under {style.percent(1 - _UNSURE)} sure"
        ax.plot([], [], "o", color=style.GREY, fillstyle="none", markersize=size, label=label)
    beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "markerscale": 6 / size}
    x, y = [*names, "chance of belonging elsewhere"][:2]
    return style.finish(ax, x, y, title="cluster", alignment="left", **beside)


def plot_similarity(posterior: MixturePosterior, *, ax: Axes | None = None) -> Axes:
    """The chance that each pair of rows shares a cluster, sorted so that clusters form blocks.

    One column is sorted by its values, and more by how often the rows are together.

    >>> import exactbayes as eb
    >>> prior = eb.DPMixture(concentration=1, base=eb.NormalMean(mean=0, sd=5, noise_sd=0.5))
    >>> ax = eb.plot_similarity(prior.update([4.4, -4.1, 3.9, -3.8]))
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['-4.1', '-3.8', '3.9', '4.4']
    """
    style.require("posterior", posterior, MixturePosterior, _A_POSTERIOR)
    chances, table = posterior.similarity(), posterior._table
    by_value = posterior._rows.shape[1] == 1
    order = np.argsort(table.values[:, 0], kind="stable") if by_value else _together(chances)

    ax = style.open_axes(ax, 5.6, 4.6)
    image = ax.imshow(chances[np.ix_(order, order)], cmap="Blues", vmin=0, vmax=1)
    ax.figure.colorbar(image, ax=ax, label="chance of sharing a cluster", shrink=0.85)
    ax.spines[:].set_visible(True)
    ax.grid(visible=False)
    n = len(order)
    named = np.arange(n) if n <= _MOST_NAMED_ROWS else np.linspace(0, n - 1, 8).round().astype(int)
    if by_value:
        names = [f"{value:.10g}" for value in _shortened(table.values[order[named], 0])]
    else:
        names = [style.text(name) for name in table.index[order[named]]]
    if not by_value and n > _MOST_NAMED_ROWS:
        named, names = named[:0], []
    ax.set_xticks(named, names, rotation=90)
    ax.set_yticks(named, names)
    title = f"rows, in order of {style.name_of(table.columns)}" if by_value else "rows, by cluster"
    return style.finish(ax, title, title)


def _together(chances: Floats) -> Ints:
    if len(chances) == 1:
        return np.zeros(1, dtype=int)
    best = len(chances) <= _MOST_ROWS_IN_BEST_ORDER
    distances = squareform(1 - chances, checks=False)
    return hierarchy.leaves_list(hierarchy.linkage(distances, "average", optimal_ordering=best))


def _shortened(values: Floats) -> Floats:
    """To about five digits of their range."""
    return values.round(4 - int(np.floor(np.log10(np.ptp(values) or abs(values[0]) or 1))))
