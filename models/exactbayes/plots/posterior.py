"""One unknown: its prior, its exact posterior and a sampler's draws."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from .._core.posterior import Posterior
from .._core.types import Distribution, Floats
from .._core.value import fields_of
from .._numerics.distributions import is_discrete
from ..checks.compare.answers.answer import Answer, ElementIndex
from ..checks.compare.answers.forms import answer_for
from ..checks.compare.answers.given import GivenDistributions
from ..checks.compare.answers.reference import ReferenceDraws
from ..checks.compare.draws import posterior_of, require_shape
from ..checks.compare.matching import submodel
from ..checks.compare.quantity import Reference
from ..families.conjugate import Conjugate
from ..families.contract import family_of
from ..families.gamma import Gamma, gamma
from ..families.student_t import StudentT
from ..families.student_t.posterior import StudentTPosterior
from ..mixture.fit import MixtureFit
from ..mixture.hierarchical.groups import groups_of
from ..mixture.hierarchical.prior import HierarchicalDPMixture
from ..mixture.posterior import MixturePosterior, observations_of
from ..mixture.prior import MixturePrior
from ..mixture.priors import MixtureOfFiniteMixtures
from .choosing import choose_unknown
from .layer import Layer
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
    require,
    stand_on_zero,
    whole_ticks,
    with_tails,
)

_POINTS, _BINS = 300, 40
#: The prior is brought into view too, unless that would squeeze the posterior more than this.
_MOST_SQUEEZE = 6


@dataclass(frozen=True)
class Unknown:
    exact: Any
    answer: Answer
    #: As in ``"mu"``, and as in ``"mu[waiting]"``.
    name: str
    label: str
    index: ElementIndex
    posterior: Distribution | Reference

    @classmethod
    def chosen(cls, exact: Any, var_name: str | None) -> Self:
        answer = answer_for(exact)
        if not answer.names:
            raise ValueError("exact is empty: there is no unknown to plot.")
        name = var_name.partition("[")[0] if isinstance(var_name, str) else var_name
        name = choose_unknown(var_name if var_name in answer.names else name, answer.names)
        elements = answer.elements(name)
        label = choose_unknown(var_name, list(elements))
        index = elements[label]
        return cls(exact, answer, name, label, index, answer.marginal(name, index))

    def under(self, prior: Any) -> Distribution | Reference:
        """Its distribution before the data."""
        marginals = self._marginals_of(prior)
        if self.name not in marginals:
            raise ValueError(f"{prior!r} has no curve for {self.name}. Leave prior out.")
        before = GivenDistributions({self.name: marginals[self.name]})
        shape, needed = before.shape(self.name), self.answer.shape(self.name)[: len(self.index)]
        if shape not in ((), needed):
            raise ValueError(f"{self.name} has shape {needed}, but {shape} in the prior.")
        return before.marginal(self.name, self.index if shape else ())

    def among(self, draws: Any, model: str | None) -> Floats:
        """Its draws, from all the chains."""
        everything = posterior_of(draws)
        found = submodel(everything, [self.name], model)
        if self.name not in found:
            remedy = " Pass mixture_from_pymc(idata, model)." * ("w" in everything)
            raise ValueError(f"The draws hold {list(everything)}, but not {self.name}.{remedy}")
        values = self.answer.read(found, [self.name])[self.name]
        shape = self.answer.shape(self.name)[: len(self.index)]
        if shape and values.shape[2:] == shape * 2:  # a covariance's marginals are its diagonal
            values = np.linalg.diagonal(values)
        require_shape(self.name, values, shape)
        return np.asarray(values[:, :, *self.index], dtype=float).ravel()

    def _marginals_of(self, prior: Any) -> Mapping[str, Distribution]:
        kinds = Posterior, Mapping, StudentT, MixturePrior
        require("prior", prior, kinds, "a prior, or a dict of SciPy distributions")
        if isinstance(prior, Mapping):
            return prior
        if isinstance(prior, Posterior):
            is_flat = isinstance(prior, Conjugate) and not family_of(prior).proper
            return {} if is_flat else prior.marginals()
        fields = fields_of(prior).items()
        marginals = {name: gamma(v.shape, v.rate) for name, v in fields if isinstance(v, Gamma)}
        if isinstance(prior, StudentT):
            return marginals | dict(self._marginals_of(prior.base))
        if isinstance(prior, MixtureOfFiniteMixtures):
            marginals["n_components"] = prior.components
        if self.name == "n_clusters" and isinstance(self.exact, MixturePosterior):
            n, groups = len(observations_of(self.exact)), groups_of(self.exact)
            grouped = isinstance(prior, HierarchicalDPMixture)
            given = {"groups": groups.codes} if groups and grouped else {}
            marginals["n_clusters"] = prior.n_clusters(n, **given)
        return marginals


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

    Parameters
    ----------
    exact : pymc.Model, posterior, dict or xarray.DataTree
        As ``check`` takes it. A model is solved at each call, so for several plots pass its
        solution. Reference draws are drawn as an outline.
    var_name : str, optional
        A row of ``exact.summary()``, such as ``"sigma"`` or ``"mu[age]"``. By default, the first.
    prior : prior or dict, optional
        One of the package's priors, or a dict of SciPy distributions.
    draws : xarray.DataTree, dict or MixtureFit, optional
        A sampler's draws, as ``check`` takes them.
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
    posterior = _drawable(unknown.posterior)
    before = None if prior is None else _drawable(unknown.under(prior))
    values = None if draws is None else unknown.among(draws, name)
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
    x_label = name_of_unknown(unknown.label, columns)
    return finish(ax, x_label, "probability" if discrete else "density")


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
