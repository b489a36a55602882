"""One element of one unknown, found in a posterior, in a prior and among draws."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._posterior import Posterior
from .._types import Distribution, Floats
from ..checks.check import _labels
from ..checks.draws import posterior_of, read_variables, submodel
from ..checks.marginals import _checked, _element
from ..families.conjugate import Conjugate
from ..families.gamma import Gamma, gamma
from ..families.student_t import StudentT, StudentTPosterior
from ..families.student_t.averages import Weights
from ..mixture.posterior import MixturePosterior
from ..mixture.priors import MixtureOfFiniteMixtures, MixturePrior
from .choosing import choose_unknown
from .style import require


@dataclass(frozen=True)
class Unknown:
    exact: Posterior | Mapping[str, Distribution]
    #: As in ``"mu"``, and as in ``"mu[waiting]"``.
    name: str
    label: str
    shape: tuple[int, ...]
    index: tuple[int, ...]
    posterior: Distribution

    @classmethod
    def chosen(cls, exact: Posterior | Mapping[str, Distribution], var_name: str | None) -> Self:
        marginals = exact.marginals() if isinstance(exact, Posterior) else exact
        if not marginals:
            raise ValueError("exact is empty: there is no unknown to plot.")
        name = var_name.partition("[")[0] if isinstance(var_name, str) else var_name
        name = choose_unknown(var_name if var_name in [*marginals] else name, list(marginals))
        marginal = _checked(name, marginals[name])
        if isinstance(marginal, np.ndarray):
            raise ValueError(f"{name} is a constant, so it has no curve.")
        shape = np.shape(marginal.mean())
        elements = {f"{name}[{', '.join(map(str, at))}]": at for at in np.ndindex(shape)}
        if not shape:
            elements = {name: ()}
        elif isinstance(exact, Posterior):
            labels = exact._element_labels(name, shape[0])
            elements = {f"{name}[{label}]": (at,) for at, label in enumerate(labels)}
        label = choose_unknown(var_name, list(elements))
        index = elements[label]
        if isinstance(exact, StudentTPosterior) and shape:  # each weight costs a quadrature
            element = _element(Weights(exact._solution, exact._y[list(index)]), (1,), (0,))
        else:
            element = _element(marginal, shape, index)
        return cls(exact, name, label, shape, index, element)

    def under(self, prior: Any) -> Distribution:
        """Its distribution before the data."""
        marginals = self._marginals_of(prior)
        if self.name not in marginals:
            raise ValueError(f"{prior!r} has no curve for {self.name}. Leave prior out.")
        marginal = _checked(self.name, marginals[self.name])
        shape = np.shape(marginal.ppf(0.5))
        if shape not in ((), self.shape):
            raise ValueError(f"{self.name} has shape {self.shape}, but {shape} in the prior.")
        return _element(marginal, shape, self.index if shape else ())

    def among(self, draws: Any, model: str | None) -> Floats:
        """Its draws, from all the chains."""
        everything = posterior_of(draws)
        found = submodel(everything, [self.name], model)
        if self.name not in found:
            remedy = " Pass mixture_from_pymc(idata, model)." * ("w" in everything)
            raise ValueError(f"The draws hold {list(everything)}, but not {self.name}.{remedy}")
        values = read_variables({self.name: found[self.name]}, _labels(self.exact))[self.name]
        if self.shape and values.shape[2:] == self.shape * 2:
            values = np.linalg.diagonal(values)
        if values.shape[2:] != self.shape:
            needed = ", ".join(["chain", "draw", *map(str, self.shape)])
            raise ValueError(f"{self.name} has shape {values.shape}, but ({needed}) is needed.")
        return np.asarray(values.T[self.index[::-1]], dtype=float).ravel()

    def _marginals_of(self, prior: Any) -> Mapping[str, Distribution]:
        kinds = Posterior, Mapping, StudentT, MixturePrior
        require("prior", prior, kinds, "a prior, or a dict of SciPy distributions")
        if isinstance(prior, Mapping):
            return prior
        if isinstance(prior, Posterior):
            return {} if isinstance(prior, Conjugate) and not prior._proper else prior.marginals()
        fields = prior._fields().items()
        marginals = {name: gamma(v.shape, v.rate) for name, v in fields if isinstance(v, Gamma)}
        if isinstance(prior, StudentT):
            return marginals | dict(self._marginals_of(prior.base))
        if isinstance(prior, MixtureOfFiniteMixtures):
            marginals["n_components"] = prior.components
        if self.name == "n_clusters" and isinstance(self.exact, MixturePosterior):
            marginals["n_clusters"] = prior.n_clusters(len(self.exact._table))
        return marginals
