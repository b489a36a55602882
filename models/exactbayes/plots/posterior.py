"""One unknown: its prior, its exact posterior and a sampler's draws."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._posterior import Posterior
from .._types import Distribution, Floats
from ..families.conjugate import Conjugate
from .style import (
    BLUE,
    GREY,
    ORANGE,
    bulk,
    draw_histogram,
    finish,
    open_axes,
    padded,
    require,
    stand_on_zero,
    whole_ticks,
)
from .unknowns import Unknown

_POINTS, _BINS = 400, 50
#: The prior's bulk is shown too, unless that would squeeze the posterior more than this.
_MOST_SQUEEZE = 6


def plot_posterior(
    exact: Posterior | Mapping[str, Distribution],
    var_name: str | None = None,
    *,
    prior: Any = None,
    draws: Any = None,
    name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One unknown's exact posterior, over its ``prior`` and a histogram of its ``draws``.

    ``exact``, ``draws`` and ``name`` are as ``check`` takes them. ``var_name`` is a row of
    ``exact.summary()``, such as ``"sigma"`` or ``"mu[waiting]"``; by default the first.

    >>> import exactbayes as eb
    >>> prior = eb.NormalMean(mean=0, sd=2, noise_sd=1)
    >>> exact = prior.update([1.2, 0.4, 2.1])
    >>> eb.plot_posterior(exact, prior=prior, draws=exact.draw(random_seed=1)).get_xlabel()
    'mu'
    """
    wanted = "a posterior, such as prior.update(y), or a dict of SciPy distributions"
    require("exact", exact, Posterior | Mapping, wanted)
    unknown = Unknown.chosen(exact, var_name)
    posterior = unknown.posterior
    before = None if prior is None else unknown.under(prior)
    values = None if draws is None else unknown.among(draws, name)
    x, edges = _grid(posterior, before, values)

    ax = open_axes(ax)
    discrete = hasattr(posterior, "pmf")
    method, marks = ("pmf", {"marker": "o", "markersize": 4}) if discrete else ("pdf", {})
    heights = [getattr(posterior, method)(x)]
    if before is not None:
        heights.append(getattr(before, method)(x))
        ax.plot(x, heights[1], "--", color=GREY, label="prior", **marks)
    label = "posterior" if hasattr(exact, "diagnostics") else "exact posterior"
    ax.plot(x, heights[0], color=BLUE, linewidth=2, label=label, **marks)
    tallest = 0.0 if values is None else draw_histogram(ax, values, edges, "draws", ORANGE)

    # A density may be infinite at a bound, and then only its histogram's height is kept in view.
    peaks = [np.max(h if discrete else h[(x > edges[1]) & (x < edges[-2])]) for h in heights]
    stand_on_zero(ax, max(tallest, peaks[0], min(peaks[-1], 3 * peaks[0])))
    if discrete:
        whole_ticks(ax.xaxis)
    columns = exact.columns if isinstance(exact, Conjugate) else None
    of_data = f" of {columns[0]}" if columns and unknown.label == unknown.name else ""
    return finish(ax, unknown.label + of_data, "probability" if discrete else "density")


def _grid(
    posterior: Distribution, prior: Distribution | None, values: Floats | None
) -> tuple[Floats, Floats]:
    """Where to evaluate the curves, and the edges of the histogram's bins."""
    spans = [bulk(posterior.ppf)]
    if values is not None:
        spans.append(bulk(lambda q: np.quantile(values, q, method="inverted_cdf")))
    lowest, highest = np.min(spans), np.max(spans)
    left, right = lowest, highest
    if prior is not None:
        lower, upper = prior.ppf(np.array([0.02, 0.98]))
        if max(upper, right) - min(lower, left) < _MOST_SQUEEZE * (right - left):
            left, right = min(lower, left), max(upper, right)
    if hasattr(posterior, "pmf"):
        return np.arange(left, right + 1), np.arange(lowest - 0.5, highest + 1)
    if not 1e-12 * abs(highest) < highest - lowest < np.inf:
        raise ValueError(f"The posterior lies from {lowest:g} to {highest:g}: it has no curve.")
    x = np.union1d(
        np.linspace(*padded(left, right, 0.03), _POINTS), np.linspace(*spans[0], _POINTS)
    )
    return x, np.linspace(lowest, highest, _BINS + 1)
