"""The evidence behind a verdict: ``check``'s z-scores, and ``calibrate``'s ranks."""

from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import StrMethodFormatter

from .._types import Floats, Ints
from ..checks.calibration_report import CalibrationReport
from ..checks.verdict import CheckReport
from ..process.bands import simultaneous_band
from . import style

_MOST_QUANTITIES = 15
#: Beyond this many standard errors the axis is logarithmic.
_LINEAR = 5
#: Each kind of statistic has a marker, and a height of its own within its quantity's row.
_KINDS = {"mean": ("o", -0.22), "sd": ("s", 0.0), "quantile or other": ("^", 0.22)}
_MOST_RANKS = 200


def plot_check(report: CheckReport, *, ax: Axes | None = None) -> Axes:
    """How far each statistic of the draws is from its exact value, and which are off.

    Of many quantities 15 are shown: any that are off, the unknowns, and then the furthest out.

    >>> import exactbayes as eb
    >>> exact = eb.NormalMean(mean=0, sd=2, noise_sd=1).update([1.2, 0.4, 2.1])
    >>> eb.plot_check(eb.check(exact.draw(random_seed=1), exact)).get_title("left")
    'Check: pass'
    """
    style.require("report", report, CheckReport, "what check returns")
    table = report.table.reset_index()
    reach = max(_LINEAR, 1.2 * table["z"].abs()[np.isfinite(table["z"])].to_numpy().max(initial=0))
    # An impossible draw is off without having a z, so it stands at the edge.
    table["z"] = table["z"].mask(table["off"] & table["z"].isna(), reach).clip(-reach, reach)
    table["main"], table["distance"] = ~table["quantity"].isin(report._minor), table["z"].abs()
    worst = table.sort_values(["off", "main", "distance"], ascending=False)["quantity"].unique()
    names = [name for name in table["quantity"].unique() if name in worst[:_MOST_QUANTITIES]]
    table = table[table["quantity"].isin(names)]
    rows = pd.Index(names).get_indexer(table["quantity"])
    kinds = table["statistic"].str.removeprefix("score ")
    kinds = kinds.where(kinds.isin(list(_KINDS)), "quantile or other")

    ax = style.open_axes(ax, 7.5, 1.5 + 0.35 * len(names))
    for kind, (marker, shift) in _KINDS.items():
        look: style.Look = {"marker": marker, "markersize": 4.5, "linestyle": ""}
        if (fine := (kinds == kind) & ~table["off"]).any():
            ax.plot(table["z"][fine], rows[fine] + shift, color=style.BLUE, **look)
        if (off := (kinds == kind) & table["off"]).any():
            ax.plot(table["z"][off], rows[off] + shift, color=style.VERMILION, **look)
            _ring(ax, table["z"][off], rows[off] + shift)
        if (kinds == kind).any():
            ax.plot([], [], color=style.BLUE, label=kind, **look)
    if table["off"].any():
        _ring(ax, [], [], "off")
    ax.axvspan(-2, 2, color=style.GREY, alpha=0.15, linewidth=0, label="within ±2")
    ax.hlines(np.arange(1, len(names)) - 0.5, -2 * reach, 2 * reach, style.GREY, lw=0.3)
    _scale_z(ax, reach)
    ax.set_yticks(range(len(names)), [style.text(fill(name, 22)) for name in names], size="small")
    ax.set_ylim(len(names) - 0.5, -0.5)
    some = f" ({len(names)} of {len(worst)} quantities)" * (len(worst) > len(names))
    ax.set_title(f"Check: {report.verdict}{some}", loc="left", fontsize="medium")
    beside = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    return style.finish(ax, "sampled − exact, in standard errors", "", **beside)


def plot_calibration(report: CalibrationReport, *, ax: Axes | None = None) -> Axes:
    """Each quantity's ranks against uniform ones. A right one stays in the band 95% of the time.

    Draws that are too high make a hill, and too low a valley. Too narrow, they make a hill and
    then a valley; too wide, the reverse. Of many quantities, the six least uniform are shown.

    >>> import exactbayes as eb
    >>> prior = eb.NormalMean(mean=0, sd=1, noise_sd=2)
    >>> def exact(y, random_seed):
    ...     return prior.update(y).draw(100, random_seed=random_seed)
    >>> report = eb.calibrate(prior, 5, exact, simulations=50, random_seed=1)
    >>> eb.plot_calibration(report).get_title("left")
    'Calibration: pass'
    """
    style.require("report", report, CalibrationReport, "what calibrate returns")
    worst = report.table["p_value"].nsmallest(len(style.COLOURS)).index
    shown = report.ranks.loc[:, report.ranks.columns.isin(worst)]

    ax = style.open_axes(ax, 7.5)
    handles = []
    for (name, ranks), colour, dashes in zip(
        shown.items(), style.COLOURS, style.DASHES, strict=False
    ):
        places = _places(n := ranks.count())
        curve = _excess(np.sort(ranks.dropna())[places - 1], places / (n + 1))
        label = style.text(name) + " (fails)" * (report.table.loc[name, "verdict"] == "fail")
        handles += ax.plot(*curve, color=colour, linestyle=dashes, label=label)
    # Sorted uniform ranks are the running sums of a flat Dirichlet, as a process's CDF is.
    places = _places(n := shown.count().min())
    band = simultaneous_band(np.diff([0.0, *places, n + 1]), 0.95, 1000, np.random.default_rng(0))
    lower, upper = (_excess(bound, places / (n + 1)) for bound in band)
    outline = np.hstack([lower, upper[:, ::-1]])
    wash = ax.fill(*outline, color=style.GREY, alpha=style.WASH, lw=0, label="95% band if right")
    ax.set_xlim(0, 1)
    total = report.ranks.shape[1]
    some = f" (the least uniform {len(worst)} of {total})" * (total > len(worst))
    ax.set_title(f"Calibration: {report.verdict}{some}", loc="left", fontsize="medium")
    beside = {"handles": [*handles, *wash], "loc": "upper left", "bbox_to_anchor": (1, 1)}
    return style.finish(ax, "the truth's rank among the draws", "ECDF − uniform", **beside)


def _ring(ax: Axes, x: Any, y: Any, label: str | None = None) -> None:
    ax.plot(x, y, "o", color=style.VERMILION, markersize=10, fillstyle="none", label=label)


def _scale_z(ax: Axes, reach: float) -> None:
    if reach > 3 * _LINEAR:
        ax.set_xscale("symlog", linthresh=_LINEAR, linscale=1 + np.log10(reach) / 4)
        decades = np.arange(1, np.log10(2 * reach))
        ticks = 10 ** decades[:: 1 + len(decades) // 3]
        ax.set_xticks([*-ticks[::-1], 0, *ticks])
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        ax.set_xticks([], minor=True)
        reach *= 1.5
    ax.set_xlim(-1.08 * reach, 1.08 * reach)


def _places(n: int) -> Ints:
    """Which of the sorted ranks are drawn, counting from one."""
    return np.unique(np.linspace(1, n, _MOST_RANKS).round().astype(int))


def _excess(ranks: Floats, shares: Floats) -> Floats:
    return np.array([[0, *ranks, 1], [0, *(shares - ranks), 0]])
