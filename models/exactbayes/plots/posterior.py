"""One unknown: its prior, its exact posterior and a sampler's draws."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from .._core.types import Distribution, Floats
from .._numerics.distributions import is_discrete
from ..checks.compare.answers.reference import ReferenceDraws
from ..checks.compare.quantity import Reference
from ..families.conjugate import Conjugate
from ..families.student_t.posterior import StudentTPosterior
from ..mixture.fit import MixtureFit
from .layer import Layer
from .rows.forest import FOREST_LEVELS, plot_intervals
from .style import (
    GREY,
    ORANGE,
    Look,
    Span,
    bulk,
    draw_histogram,
    finish,
    name_of_unknown,
    open_axes,
    padded,
    stand_on_zero,
    whole_ticks,
    with_tails,
)
from .unknown import Unknown

_POINTS, _BINS = 300, 40
#: The prior is brought into view too, unless that would squeeze the posterior more than this.
_MOST_SQUEEZE = 6


def plot_posterior(
    exact: Any,
    var_name: str | None = None,
    *,
    prior: Any = None,
    draws: Any = None,
    name: str | None = None,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot one unknown's exact posterior, over its prior and a histogram of its draws.

    A vector is drawn as a forest: each element's median, and its 50% and 95% intervals, beside
    those of the prior and of the draws.

    Parameters
    ----------
    exact : pymc.Model, posterior, marginal, dict or xarray.DataTree
        As ``check`` takes it. A model is solved at each call, so for several plots pass its
        solution. Reference draws are drawn as an outline. A solution's marginal may be of some
        elements, as ``marginals()["b"][:3]`` is, or of an expression.
    var_name : str, optional
        A row of ``exact.summary()``, such as ``"sigma"`` or ``"mu[age]"``, or the name of a
        vector. By default, the first row.
    prior : prior or dict, optional
        One of the package's priors, or a dict of SciPy distributions.
    draws : xarray.DataTree, dict or MixtureFit, optional
        A sampler's draws, as ``check`` takes them. An expression is evaluated at each.
    name : str, optional
        The prefix of a nested model, where the draws hold several.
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
    >>> prior = eb.NormalMean(mean=0, sd=2, noise_sd=1)
    >>> exact = prior.update([1.2, 0.4, 2.1])
    >>> eb.plot_posterior(exact, prior=prior, draws=exact.draw(random_seed=1)).get_xlabel()
    'mu'
    """
    unknown = Unknown.chosen(exact, var_name)
    priors = None if prior is None else unknown.under(prior)
    table = None if draws is None else unknown.among(draws, name)
    if unknown.is_vector:
        return _forest(unknown, priors, table, label, ax)
    posterior = _drawable(unknown.posterior(0))
    before = None if priors is None else _drawable(priors[0])
    values = None if table is None else table[:, 0]
    edges, view = _frame(posterior, before, values)

    ax = open_axes(ax)
    layer, discrete = Layer(ax, label), is_discrete(posterior)
    marks: Look = {"marker": layer.marker if discrete else "", "markersize": 4}
    tallest = _peak(posterior, view)
    if before is not None:
        colour = layer.accent(GREY)
        ax.plot(*_curve(before, view), "--", color=colour, label=layer.name("prior"), **marks)
        tallest = float(np.clip(_peak(before, view), tallest, 3 * tallest))
    title = layer.main_name(_title(unknown))
    ax.plot(*_curve(posterior, view), color=layer.colour, linewidth=2, label=title, **marks)
    if values is not None:
        height = draw_histogram(ax, values, edges, layer.name("draws"), layer.accent(ORANGE))
        tallest = max(tallest, height)

    stand_on_zero(ax, tallest)
    seen = np.append(view, () if ax.get_autoscalex_on() else ax.get_xlim())
    ax.set_xlim(seen.min(), seen.max())
    if discrete:
        whole_ticks(ax.xaxis)
    columns = exact.columns if isinstance(exact, Conjugate | StudentTPosterior) else None
    x_label = name_of_unknown(unknown.labels[0], columns)
    return finish(ax, x_label, "probability" if discrete else "density")


def _forest(
    unknown: Unknown,
    priors: list[Distribution | Reference] | None,
    draws: Floats | None,
    label: str | None,
    ax: Axes | None,
) -> Axes:
    exact, before, drawn = unknown.quantiles(FOREST_LEVELS), None, None
    if priors is not None:
        before = np.transpose([each.ppf(FOREST_LEVELS) for each in priors])
    if draws is not None:
        drawn = np.quantile(draws, FOREST_LEVELS, axis=0, method="inverted_cdf")
    return plot_intervals(
        unknown.name, unknown.labels, _title(unknown), exact, before, drawn, label=label, ax=ax
    )


def _title(unknown: Unknown) -> str:
    if isinstance(unknown.exact, MixtureFit):
        return "posterior"
    is_run = isinstance(unknown.answer, ReferenceDraws) and not unknown.answer.independent
    return "reference" if is_run else "exact posterior"


def _drawable(target: Distribution | Reference) -> Distribution:
    """Draws become the distribution that their histogram is."""
    if not isinstance(target, Reference):
        return target
    draws = target.draws.ravel().astype(float)
    if (draws == np.rint(draws)).all():
        values, counts = np.unique(draws, return_counts=True)
        return stats.rv_discrete(values=(values, counts / len(draws)))
    edges = np.unique([draws.min(), *np.linspace(*bulk(target.ppf), _BINS + 1), draws.max()])
    if len(edges) < _BINS:
        raise ValueError(
            f"The posterior is concentrated at {draws[0]:g}, so it has no curve to plot."
        )
    return stats.rv_histogram(np.histogram(draws, edges), density=False)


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
    if is_discrete(posterior):
        return np.arange(lowest - 0.5, highest + 1), (left - 0.7, right + 0.7)
    if not 1e-12 * abs(highest) < highest - lowest < np.inf:
        raise ValueError(
            f"The posterior runs from {lowest:g} to {highest:g}, which is too narrow or too wide "
            "to plot: it has no curve."
        )
    return np.linspace(lowest, highest, _BINS + 1), padded(left, right, 0.03)


def _curve(law: Distribution, view: Span) -> tuple[Floats, Floats]:
    """Over the view, and over its own bulk: that may be far narrower, or be brought into view."""
    if is_discrete(law):
        x = np.arange(np.ceil(view[0]), view[1])
        return x, law.pmf(x)
    spans = [span for span in (view, bulk(law.ppf)) if np.isfinite(span).all()]
    x = with_tails(np.unique([np.linspace(*span, _POINTS) for span in spans]))
    with np.errstate(all="ignore"):  # far out, where a later plot may widen the axes to
        return x, law.pdf(x)


def _peak(law: Distribution, view: Span) -> float:
    """Its greatest height in view. As a mean over a bin, since a density may be infinite."""
    lowest, highest = np.clip(bulk(law.ppf), *view)
    if is_discrete(law):
        return float(law.pmf(np.arange(np.floor(lowest), highest + 1)).max())
    edges, width = np.linspace(lowest, highest, _BINS + 1, retstep=True)
    return float(np.diff(law.cdf(edges)).max() / width) if width > 0 else 0.0
