"""The evidence behind a verdict: ``check``'s z-scores, and ``calibrate``'s ranks."""

from textwrap import fill
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import stats

from .._core.arguments import one_of
from .._core.types import Floats, Ints
from ..checks.calibration.verdict import CalibrationReport
from ..checks.compare.report import CheckReport, minor_quantities
from ..process.bands import simultaneous_band
from . import style
from .choosing import choose_unknown
from .layer import Layer

_MOST_QUANTITIES = 15
#: The axis of z is linear, and reaches this far at least and at most. A mark beyond says its z.
_LEAST_REACH, _MOST_REACH = 5, 40
#: Each kind of statistic has a marker, and a height of its own within its quantity's row.
_KINDS = {"mean": ("o", -0.22), "sd": ("s", 0.0), "quantile or other": ("^", 0.22)}
#: What is off without having a z.
_WITHOUT_Z = {
    "lowest": "low tail missed",
    "highest": "high tail missed",
    "extreme": "impossible draw",
    "value": "wrong value",
}
_MOST_RANKS = 200
_BAND = "95% band if right"
_BESIDE = {"loc": "upper left", "bbox_to_anchor": (1, 1)}


class _CheckLayer(Layer):
    #: The quantities that have a row in the axes, from the top.
    rows: list[str]
    heading: str


class _CalibrationLayer(Layer):
    #: What its band depends on: the kind of plot, and the number of ranks.
    band: tuple[str, int]
    heading: str


def plot_check(report: CheckReport, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot how far each statistic of the draws is from its exact value, and which are off.

    At most 15 quantities are shown: any that are off, then the unknowns, then the furthest out.

    Parameters
    ----------
    report : CheckReport
        What ``check`` returned.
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
    >>> exact = eb.NormalMean(mean=0, sd=2, noise_sd=1).update([1.2, 0.4, 2.1])
    >>> eb.plot_check(eb.check(exact.draw(random_seed=1), exact)).get_title("left")
    'Check: pass'
    """
    style.require("report", report, CheckReport, "what check returns")
    if report.table.empty:
        raise ValueError(f"The report has no comparisons to plot. {report.findings[0]}")
    table = report.table.reset_index()
    table["main"] = ~table["quantity"].isin(minor_quantities(report))
    table["distance"] = table["z"].abs()
    worst = table.sort_values(["off", "main", "distance"], ascending=False)["quantity"].unique()
    names = [name for name in table["quantity"].unique() if name in worst[:_MOST_QUANTITIES]]
    table = table[table["quantity"].isin(names)]

    ax = style.open_axes(ax, 7.5, max(1.5 + 0.35 * len(names), 2.4))
    layer = _CheckLayer(ax, label)
    layer.rows = list(dict.fromkeys([*(layer.earlier[-1].rows if layer.earlier else ()), *names]))
    reach = float(np.clip(1.1 * table["distance"].fillna(0).max(), _LEAST_REACH, _MOST_REACH))
    _mark_statistics(ax, layer, table, reach)
    if not layer.earlier:
        ax.axvspan(-2, 2, color=style.GREY, alpha=0.15, linewidth=0, label="within ±2")
    reach = max(1.08 * reach, ax.get_xlim()[1] if layer.earlier else 0)
    ax.set_xlim(-reach, reach)
    ticks = [style.text(fill(name, 26)) for name in layer.rows]
    ax.set_yticks(range(len(ticks)), ticks, size="small")
    ax.set_yticks(np.arange(1, len(ticks)) - 0.5, minor=True)
    ax.tick_params(axis="y", which="minor", length=0)
    ax.grid(axis="y", which="minor", color=style.GREY, linewidth=0.3)
    ax.set_ylim(len(ticks) - 0.5, -0.5)
    some = f" ({len(names)} of {len(worst)} quantities)" * (len(worst) > len(names))
    _head(ax, layer, "Check", report.verdict, some)
    return style.finish(ax, "z: sampled − exact, in standard errors", "", **_BESIDE)


def plot_calibration(
    report: CalibrationReport,
    var_name: str | None = None,
    *,
    kind: Literal["ecdf", "histogram"] = "ecdf",
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each quantity's calibration ranks against uniform ones.

    The ranks of a right sampler stay within the band 95% of the time.

    Parameters
    ----------
    report : CalibrationReport
        What ``calibrate`` returned.
    var_name : str, optional
        One row of its table. By default all are drawn or, of many, the six least uniform.
    kind : {"ecdf", "histogram"}
        In a ``"histogram"``, draws that are too narrow make a U, too wide a hump, and too high or
        low a slope. The ``"ecdf"`` needs no bins and shows smaller faults. In it, draws that are
        too high make a hill, too low a valley, and too narrow a hill and then a valley.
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
    >>> prior = eb.NormalMean(mean=0, sd=1, noise_sd=2)
    >>> def exact(y, random_seed):
    ...     return prior.update(y).draw(100, random_seed=random_seed)
    >>> report = eb.calibrate(prior, 5, exact, simulations=50, random_seed=1)
    >>> eb.plot_calibration(report, "mu", kind="histogram").get_title("left")
    'Calibration: pass'
    """
    style.require("report", report, CalibrationReport, "what calibrate returns")
    is_ecdf = one_of("kind", kind, ["ecdf", "histogram"]) == "ecdf"
    names = list(report.table["p_value"].nsmallest(len(style.COLOURS)).index)
    if var_name is not None:
        names = [choose_unknown(var_name, list(report.table.index))]
    shown = report.ranks.loc[:, report.ranks.columns.isin(names)]
    n = int(shown.count().min())
    bins = int(np.clip(n // 20, 5, 20))

    ax = style.open_axes(ax, 7.5)
    layer = _CalibrationLayer(ax, label)
    marks: style.Look = (
        {"marker": layer.marker, "markersize": 3, "markevery": 0.15} if layer.turn else {}
    )
    for (name, ranks), colour, dashes in zip(
        shown.items(), style.COLOURS, style.DASHES, strict=False
    ):
        ordered = np.sort(ranks.dropna())
        ax.plot(
            *(_ecdf_excess(ordered) if is_ecdf else _histogram_outline(ordered, bins)),
            color=layer.accent(colour),
            linestyle=dashes,
            **marks,
            label=layer.name(style.text(name))
            + " (fails)" * (report.table["verdict"][name] == "fail"),
        )
    band = _ecdf_band(n) if is_ecdf else _histogram_band(n, bins)
    layer.band = kind, n
    if layer.band not in [each.band for each in layer.earlier]:
        title = layer.name(_BAND) if layer.earlier else _BAND
        ax.fill(*band, color=style.GREY, alpha=style.WASH, lw=0, label=title)
    ax.set_xlim(0, 1)
    if not is_ecdf:
        ax.update_datalim([(0, 0)])
        ax.set_ylim(0, 1.05 * ax.dataLim.ymax)
    total = report.ranks.shape[1]
    some = f" (the least uniform {len(names)} of {total})" * (total > len(names) and not var_name)
    _head(ax, layer, "Calibration", report.verdict, some)
    y_label = "ECDF − uniform" if is_ecdf else "density of the ranks"
    return style.finish(ax, "the truth's rank among the draws", y_label, **_BESIDE)


def _head(
    ax: Axes, layer: _CheckLayer | _CalibrationLayer, tool: str, verdict: str, some: str
) -> None:
    """The title, with the verdict of every report in the axes."""
    layer.heading = verdict if layer.title is None else f"{verdict} for {layer.title}"
    verdicts = "; ".join([*(each.heading for each in layer.earlier), layer.heading])
    ax.set_title(
        f"{tool}: {verdicts}{'' if layer.earlier else some}", loc="left", fontsize="medium"
    )


def _mark_statistics(ax: Axes, layer: _CheckLayer, table: pd.DataFrame, reach: float) -> None:
    kinds = table["statistic"].str.removeprefix("score ").str.removeprefix("joint ")
    kinds = kinds.replace({"location": "mean", "spread": "sd"})
    kinds = kinds.where(kinds.isin(list(_KINDS)), "quantile or other")
    y = table["quantity"].map(layer.rows.index) + kinds.map(lambda kind: _KINDS[kind][1])
    y += 0.07 * (len(layer.earlier) % 3)
    # What is off without having a z stands at the edge. Draws that miss the top are too low.
    edge = np.where(table["statistic"] == "highest", -reach, reach)
    x = table["z"].mask(table["off"] & table["z"].isna(), edge).clip(-reach, reach)
    off, legend = table["off"], ax.get_legend_handles_labels()[1]
    alone = layer.turn == 0 and layer.title is None

    if not alone:
        ax.plot([], [], color=layer.colour, linewidth=4, label=layer.main_name("report"))
    for kind, (marker, _) in _KINDS.items():
        look: style.Look = {"marker": marker, "markersize": 4.5, "linestyle": ""}
        for chosen, colour in ((~off, layer.colour), (off, layer.accent(style.VERMILION))):
            ax.plot(x[chosen & (kinds == kind)], y[chosen & (kinds == kind)], color=colour, **look)
        if (kinds == kind).any() and kind not in legend:
            ax.plot([], [], color=layer.colour if alone else style.GREY, label=kind, **look)
    if off.any():
        ring: style.Look = {"marker": "o", "markersize": 10, "fillstyle": "none", "linestyle": ""}
        ax.plot(x[off], y[off], color=layer.accent(style.VERMILION), **ring)
        if "off" not in legend:
            ax.plot([], [], color=style.VERMILION if alone else style.GREY, label="off", **ring)
    _explain_edges(ax, table[x.abs() == reach].assign(x=x, y=y), layer.accent(style.VERMILION))


def _explain_edges(ax: Axes, marks: pd.DataFrame, colour: str) -> None:
    """One remark on each side of a row, for its furthest mark that is not where its z would be."""
    marks = marks.dropna(subset="quantity").sort_values("distance", ascending=False)
    for mark in marks.drop_duplicates(["quantity", "x"]).itertuples():
        remark = _WITHOUT_Z[mark.statistic] if np.isnan(mark.z) else f"z = {mark.z:+.3g}"
        inwards: style.Look = {"ha": "right" if mark.x > 0 else "left", "va": "center"}
        offset: style.Look = {"xytext": (-8 * np.sign(mark.x), 0), "textcoords": "offset points"}
        ax.annotate(remark, (mark.x, mark.y), size="x-small", color=colour, **inwards | offset)


def _places(n: int) -> Ints:
    """Which of the sorted ranks are drawn, counting from one."""
    return np.unique(np.linspace(1, n, _MOST_RANKS).round().astype(int))


def _excess(ranks: Floats, shares: Floats) -> Floats:
    return np.array([[0, *ranks, 1], [0, *(shares - ranks), 0]])


def _ecdf_excess(ordered: Floats) -> Floats:
    places = _places(len(ordered))
    return _excess(ordered[places - 1], places / (len(ordered) + 1))


def _ecdf_band(n: int) -> Floats:
    """Sorted uniform ranks are the running sums of a flat Dirichlet, as a process's CDF is."""
    places = _places(n)
    band = simultaneous_band(np.diff([0.0, *places, n + 1]), 0.95, 1000, np.random.default_rng(0))
    lower, upper = (_excess(bound, places / (n + 1)) for bound in band)
    return np.hstack([lower, upper[:, ::-1]])


def _histogram_outline(ranks: Floats, bins: int) -> Floats:
    heights, edges = np.histogram(ranks, bins, (0, 1), density=True)
    return np.array([np.repeat(edges, 2)[1:-1], np.repeat(heights, 2)])


def _histogram_band(n: int, bins: int) -> Floats:
    """The bins share the 5% between them. Counts are whole, so it holds a little more than 95%."""
    lower, upper = np.multiply(stats.binom(n, 1 / bins).interval(1 - 0.05 / bins), bins / n)
    return np.array([[0, 1, 1, 0], [lower, lower, upper, upper]])
