"""How a posterior moves as the observations arrive."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from . import style
from .choosing import choose_unknown

_MOST_POINTS = 2000
#: A vague prior's first intervals would flatten the rest. Above this many times the median width,
#: they may run off the axes.
_WIDEST = 30


def plot_learning_path(
    path: pd.DataFrame, var_name: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """One unknown's mean and interval along a ``learning_path``, or along some of its rows.

    The maximum-likelihood estimate stands beside them, where the path has one.

    >>> import exactbayes as eb
    >>> path = eb.learning_path(eb.NormalMean(mean=0, sd=1, noise_sd=1), [4, 2, 6])
    >>> eb.plot_learning_path(path).get_ylabel()
    'mu'
    """
    wanted = "the DataFrame that learning_path returns"
    style.require("path", path, pd.DataFrame, wanted)
    names = [str(name)[: -len("_lower")] for name in path if str(name).endswith("_lower")]
    names = [name for name in names if f"{name}_mean" in path and f"{name}_upper" in path]
    if not names or path.empty:
        raise ValueError(f"path must be {wanted}, with at least one row.")
    name = choose_unknown(var_name, names)
    if len(path) > _MOST_POINTS:  # it moves fastest at first
        path = path.iloc[
            np.unique(np.geomspace(1, len(path), _MOST_POINTS).round().astype(int)) - 1
        ]
    path = path.filter(like=name).replace([np.inf, -np.inf], np.nan)

    ax = style.open_axes(ax)
    ax.plot(path[f"{name}_mean"], color=style.BLUE, linewidth=2, label="posterior mean", zorder=3)
    prob = path.attrs.get("prob")
    ax.fill_between(
        path.index,
        path[f"{name}_lower"],
        path[f"{name}_upper"],
        color=style.BLUE,
        alpha=style.WASH,
        linewidth=0,
        label=f"{style.percent(prob)} interval" if prob else "interval",
    )
    if f"{name}_mle" in path:
        ax.plot(path[f"{name}_mle"], "--", color=style.VERMILION, label="maximum likelihood")
    widths = path[f"{name}_upper"] - path[f"{name}_lower"]
    if (wild := widths > _WIDEST * widths.median()).any():
        seen = path.loc[~wild, [f"{name}_lower", f"{name}_upper"]]
        ax.set_ylim(style.padded(seen.min(axis=None), seen.max(axis=None)))
    style.whole_ticks(ax.xaxis)
    columns = path.attrs.get("columns")
    of_data = f" of {columns[0]}" if columns and "[" not in name else ""
    return style.finish(ax, "observations seen", name + of_data)
