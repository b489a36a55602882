"""The one look that every plot has. It is set on each artist, so ``rcParams`` stay the user's."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from .._core.summaries.outliers import is_wild
from .._core.types import Columns, Floats

type Span = tuple[float, float]
#: Keywords for Matplotlib.
type Look = dict[str, Any]

# Okabe and Ito's colours, which the colour-blind can tell apart. Nothing relies on colour alone.
BLUE, VERMILION, GREEN, ORANGE = "#0072b2", "#d55e00", "#009e73", "#e69f00"
PURPLE, SKY, GREY = "#cc79a7", "#56b4e9", "#777777"
COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY)
DASHES = ("-", "--", "-.", ":", (0, (6, 1.5, 1, 1.5, 1, 1.5)), (0, (8, 3)))
MARKERS = ("o", "s", "^", "D", "v", "P")

#: The opacity of a band.
WASH = 0.25
#: More marks than this are painted as pixels, even in a PDF.
MANY = 5000
#: In interquartile ranges beyond the quartiles: what lies further out is left out of view.
_FENCE = 12
_ZERO_WIDTH_SPACE = "\u200b"
_MEANINGS = {"lam": "Poisson rate", "p": "chance of success", "df": "degrees of freedom"}
_OF_COLUMN = {"mu": "centre", "sigma": "spread", "precision": "1 / squared spread"}


def open_axes(ax: Axes | None, width: float = 6.4, height: float = 3.6) -> Axes:
    """Call it once the arguments are checked, so that an error leaves no empty figure."""
    if ax is None:
        ax = plt.subplots(figsize=(width, height), layout="constrained")[1]
    elif not isinstance(ax, Axes):
        raise TypeError(f"ax must be one Matplotlib Axes, got {type(ax).__name__}.")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def finish(ax: Axes, x: object, y: object, **legend: Any) -> Axes:
    """Name the axes, and explain whatever has a label."""
    ax.set(xlabel=text(x), ylabel=text(y))
    if legend or ax.get_legend_handles_labels()[0]:
        box = ax.legend(**{"loc": "best", "frameon": False, "fontsize": "small"} | legend)
        for entry in box.get_texts():
            entry.set_text(entry.get_text().removeprefix(_ZERO_WIDTH_SPACE))
    return ax


def in_legend(label: str) -> str:
    """Matplotlib leaves a label out of the legend if it starts with an underscore."""
    return _ZERO_WIDTH_SPACE + label if label.startswith("_") else label


def text(label: object) -> str:
    """Matplotlib would take what stands between two dollar signs for mathematics."""
    return str(label).replace("$", r"\$")


def percent(prob: float) -> str:
    return f"{100 * prob:.10g}%"


def name_of(columns: Columns, position: int = 0, width: int = 1) -> object:
    if columns is not None:
        return columns[position]
    return "y" if width == 1 else f"column {position}"


def name_of_unknown(name: str, columns: Columns) -> str:
    """With its meaning, as in "mu (centre of time)"."""
    if name in _OF_COLUMN and columns:
        return f"{name} ({_OF_COLUMN[name]} of {columns[0]})"
    return f"{name} ({_MEANINGS[name]})" if name in _MEANINGS and columns else name


def out_of_view(label: str, count: int) -> str:
    return label + f" ({count:,} out of view)" * bool(count)


def whole_ticks(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def stand_on_zero(ax: Axes, tallest: float) -> None:
    """With room above for the legend, and for whatever was in the axes before."""
    before = 0 if ax.get_autoscaley_on() else ax.get_ylim()[1]
    ax.set_ylim(0, max(1.25 * tallest, before) or 1)
    if isinstance(formatter := ax.yaxis.get_major_formatter(), ScalarFormatter):
        formatter.set_powerlimits((-4, 5))
        formatter.set_useMathText(True)


def padded(lowest: float, highest: float, share: float = 0.1) -> Span:
    margin = share * (highest - lowest) or max(1e-6 * abs(lowest), 0.5)
    return lowest - margin, highest + margin


def bulk(ppf: Any) -> Span:
    """Where nearly all of a distribution lies, without following a heavy tail far."""
    lowest, lower, upper, highest = ppf(np.array([0.0005, 0.25, 0.75, 0.9995]))
    reach = 5 * (upper - lower) or np.inf
    return max(lowest, lower - reach), min(highest, upper + reach)


def is_near(values: Floats, weights: Floats | None = None) -> Any:
    """False for a value so wild, or so far out in a heavy tail, that the rest would be a speck."""
    weights = np.ones(len(values)) if weights is None else weights
    usual = ~is_wild(values) | (weights > np.median(weights))
    lowest, lower, upper, highest = np.quantile(
        values[usual], [0.05, 0.25, 0.75, 0.95], weights=weights[usual], method="inverted_cdf"
    )
    if lowest == highest:
        return usual
    reach, margin = _FENCE * (upper - lower), (highest - lowest) / 2
    left, right = min(lower - reach, lowest - margin), max(upper + reach, highest + margin)
    return (values >= left) & (values <= right)


def with_tails(x: Floats) -> Floats:
    """Increasing points, and ever sparser ones out to 10,000 times their range on either side."""
    offsets = (x[-1] - x[0]) * np.geomspace(2e-3, 1e4, 100)
    return np.concatenate([x[0] - offsets[::-1], x, x[-1] + offsets])


def draw_histogram(
    ax: Axes, values: Floats, edges: Floats, label: str, colour: str, weights: Floats | None = None
) -> float:
    """As a density over all the values, those beyond the edges included. Returns its height."""
    shares = np.full(len(values), 1 / len(values)) if weights is None else weights
    heights = np.histogram(values, edges, weights=shares)[0] / np.diff(edges)
    ax.stairs(heights, edges, fill=True, color=colour, alpha=0.35, linewidth=0, label=label)
    return float(heights.max())


def require(name: str, value: object, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind):
        given = f"the class {value.__name__}" if isinstance(value, type) else type(value).__name__
        raise TypeError(f"{name} must be {wanted}; got {given}.")
