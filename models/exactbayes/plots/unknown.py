"""What ``plot_posterior`` draws: some elements of one unknown, whichever form the answer has."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.posterior import Posterior
from .._core.types import Distribution, Floats
from .._core.value import fields_of
from .._numerics.distributions import Univariate
from ..checks.compare.answers.answer import ElementIndex
from ..checks.compare.answers.forms import answer_for
from ..checks.compare.answers.given import GivenDistributions
from ..checks.compare.draws import Axes, posterior_of, require_shape
from ..checks.compare.matching import submodel
from ..checks.compare.quantity import DrawnVariables, Reference
from ..checks.compare.variables import Expected
from ..families.conjugate import Conjugate
from ..families.contract import family_of
from ..families.gamma import Gamma, gamma
from ..families.student_t import StudentT
from ..mixture.hierarchical.groups import groups_of
from ..mixture.hierarchical.prior import HierarchicalDPMixture
from ..mixture.posterior import MixturePosterior, observations_of
from ..mixture.prior import MixturePrior
from ..mixture.priors import MixtureOfFiniteMixtures
from .choosing import choose_unknown
from .style import require

if TYPE_CHECKING:
    from ..solver.answers.selection import Recipe


@dataclass(frozen=True)
class Unknown:
    exact: Any
    #: It reads the draws. Unless ``exact`` is a marginal, it is the answer that ``check`` uses.
    answer: Expected
    #: As in ``"mu"``, and for each element as in ``"mu[waiting]"``.
    name: str
    labels: list[str]
    #: The shape of the whole unknown, and each element's place in it.
    shape: tuple[int, ...]
    indices: list[ElementIndex]
    is_vector: bool
    #: The distribution of each element, by its number.
    posterior: Callable[[int], Distribution | Reference]
    #: One distribution of all the elements, if there is one. It is far quicker to ask.
    together: Distribution | None = None

    @staticmethod
    def chosen(exact: Any, var_name: str | None) -> "Unknown":
        if isinstance(exact, Univariate) and (found := _of_marginal(exact, var_name)):
            return found
        answer = answer_for(exact)
        if not answer.names:
            raise ValueError("exact is empty: there is no unknown to plot.")
        name = var_name.partition("[")[0] if isinstance(var_name, str) else var_name
        name = choose_unknown(var_name if var_name in answer.names else name, answer.names)
        elements = answer.elements(name)
        is_vector = var_name == name and name not in elements
        labels = list(elements) if is_vector else [choose_unknown(var_name, list(elements))]
        indices = [elements[label] for label in labels]
        shape, source = answer.shape(name)[: len(indices[0])], answer.solution or exact
        is_exact = isinstance(source, Posterior) and not isinstance(source, MixturePosterior)
        together = source.marginals().get(name) if is_exact and is_vector else None

        def posterior(k: int) -> Distribution | Reference:
            return answer.marginal(name, indices[k])

        return Unknown(exact, answer, name, labels, shape, indices, is_vector, posterior, together)

    def quantiles(self, levels: Floats) -> Floats:
        """A row for each level, and a column for each element."""
        if self.together is None:
            return np.transpose([self.posterior(k).ppf(levels) for k in range(len(self.labels))])
        ndim = len(getattr(self.together, "shape", self.shape))
        return np.reshape(self.together.ppf(levels.reshape(-1, *[1] * ndim)), (len(levels), -1))

    def under(self, prior: Any) -> list[Distribution | Reference]:
        """Each element's distribution before the data."""
        marginals = self._marginals_of(prior)
        if self.name not in marginals:
            raise ValueError(f"{prior!r} has no curve for {self.name}. Leave prior out.")
        before = GivenDistributions({self.name: marginals[self.name]})
        if (shape := before.shape(self.name)) not in ((), self.shape):
            raise ValueError(f"{self.name} has shape {self.shape}, but {shape} in the prior.")
        return [before.marginal(self.name, index if shape else ()) for index in self.indices]

    def among(self, draws: Any, model: str | None) -> Floats:
        """A column for each element, of its draws from all the chains."""
        names = self.answer.names if isinstance(self.answer, _Ingredients) else [self.name]
        everything = posterior_of(draws)
        found = submodel(everything, names, model)
        if not isinstance(self.answer, _Ingredients) and self.answer.model is not None:
            from ..checks.compare.bambi import completed  # it loads PyMC

            found = completed(found, self.answer, draws)
        if lacking := [name for name in names if name not in found]:
            remedy = " Pass mixture_from_pymc(idata, model)." * ("w" in everything)
            raise ValueError(f"The draws hold {list(everything)}, but not {lacking[0]}.{remedy}")
        variables = self.answer.read(found, names)
        values = (
            self.answer.combined(variables)
            if isinstance(self.answer, _Ingredients)
            else variables[self.name]
        )
        if self.shape and values.shape[2:] == self.shape * 2:
            values = np.linalg.diagonal(values)  # a covariance's marginals are its diagonal
        require_shape(self.name, values, self.shape)
        return np.column_stack([values[:, :, *at].ravel() for at in self.indices]).astype(float)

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


class _Ingredients(Expected):
    """The variables from which the draws of a solution's marginal are made."""

    def __init__(self, recipe: "Recipe") -> None:
        self._recipe, self.names = recipe, list(recipe.inputs)

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(len(axis.labels) for axis in self._recipe.inputs[name])

    def axes(self, name: str) -> Axes:
        return {axis.name: axis.coords for axis in self._recipe.inputs[name]}

    def combined(self, variables: DrawnVariables) -> Floats:
        """As one chain."""
        if not variables:
            raise ValueError("The expression holds no variable, so it has no draws.")
        for name, values in variables.items():
            require_shape(name, values, self.shape(name))
        flat = {name: x.reshape(-1, *x.shape[2:]) for name, x in variables.items()}
        return self._recipe.function(flat, len(flat[self.names[0]]))[None]


def _of_marginal(exact: Univariate, var_name: str | None) -> Unknown | None:
    """None unless it is a solution's."""
    # Only now, since the solver loads PyMC.
    from ..solver.answers.marginals import SolvedMarginal, element_at, selection_of

    if not isinstance(exact, SolvedMarginal):
        return None
    if var_name is not None:
        raise ValueError("A marginal takes no var_name. Index it, as in marginal[0].")
    chosen = selection_of(exact)
    if not chosen.names:
        raise ValueError("exact is empty: there is no unknown to plot.")
    shape, answer = chosen.whole_shape, _Ingredients(chosen.recipe)
    indices: list[ElementIndex] = [np.unravel_index(at, shape) for at in chosen.places.flat]
    elements = chosen.name, chosen.names, shape, indices, bool(exact.shape)
    return Unknown(exact, answer, *elements, lambda k: element_at(exact, k), exact)
