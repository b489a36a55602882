"""One unknown: its prior, its exact posterior and a sampler's draws."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._posterior import Posterior
from .._types import Distribution, Floats
from ..families.conjugate import Conjugate
from ..families.student_t.posterior import StudentTPosterior
from .style import (
    BLUE,
    GREY,
    ORANGE,
    Look,
    Span,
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

_POINTS, _BINS = 300, 40
#: The prior is brought into view too, unless that would squeeze the posterior more than this.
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
    edges, view = _frame(posterior, before, values)

    ax = open_axes(ax)
    discrete = hasattr(posterior, "pmf")
    marks: Look = {"marker": "o" if discrete else "", "markersize": 4}
    tallest = _peak(posterior, view)
    if before is not None:
        ax.plot(*_curve(before, view), "--", color=GREY, label="prior", **marks)
        tallest = float(np.clip(_peak(before, view), tallest, 3 * tallest))
    label = "posterior" if hasattr(exact, "diagnostics") else "exact posterior"
    ax.plot(*_curve(posterior, view), color=BLUE, linewidth=2, label=label, **marks)
    if values is not None:
        tallest = max(tallest, draw_histogram(ax, values, edges, "draws", ORANGE))

    stand_on_zero(ax, tallest)
    seen = np.append(view, () if ax.get_autoscalex_on() else ax.get_xlim())
    ax.set_xlim(seen.min(), seen.max())
    if discrete:
        whole_ticks(ax.xaxis)
    columns = exact.columns if isinstance(exact, Conjugate | StudentTPosterior) else None
    of_data = f" of {columns[0]}" if columns and unknown.label == unknown.name else ""
    return finish(ax, unknown.label + of_data, "probability" if discrete else "density")


def _frame(
    posterior: Distribution, prior: Distribution | None, values: Floats | None
) -> tuple[Floats, Span]:
    """The edges of the histogram's bins, and what is in view."""
    spans = [bulk(posterior.ppf)]
    if values is not None:
        spans.append(bulk(lambda q: np.quantile(values, q, method="inverted_cdf")))
    left, right = lowest, highest = np.min(spans), np.max(spans)
    if prior is not None:
        lower, upper = prior.ppf(np.array([0.01, 0.99]))
        if max(upper, right) - min(lower, left) < _MOST_SQUEEZE * (right - left):
            left, right = min(lower, left), max(upper, right)
    if hasattr(posterior, "pmf"):
        return np.arange(lowest - 0.5, highest + 1), (left - 0.7, right + 0.7)
    if not 1e-12 * abs(highest) < highest - lowest < np.inf:
        raise ValueError(f"The posterior lies from {lowest:g} to {highest:g}: it has no curve.")
    return np.linspace(lowest, highest, _BINS + 1), padded(left, right, 0.03)


def _curve(law: Distribution, view: Span) -> tuple[Floats, Floats]:
    """Over the view, and over its own bulk: that may be far narrower, or be brought into view."""
    if hasattr(law, "pmf"):
        x = np.arange(np.ceil(view[0]), view[1])
        return x, law.pmf(x)
    spans = [span for span in (view, bulk(law.ppf)) if np.isfinite(span).all()]
    x = np.unique([np.linspace(*span, _POINTS) for span in spans])
    return x, law.pdf(x)


def _peak(law: Distribution, view: Span) -> float:
    """Its greatest height in view. As a mean over a bin, since a density may be infinite."""
    lowest, highest = np.clip(bulk(law.ppf), *view)
    if hasattr(law, "pmf"):
        return float(law.pmf(np.arange(np.floor(lowest), highest + 1)).max())
    edges, width = np.linspace(lowest, highest, _BINS + 1, retstep=True)
    return float(np.diff(law.cdf(edges)).max() / width) if width > 0 else 0.0
