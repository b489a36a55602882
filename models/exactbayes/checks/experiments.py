"""What calibration needs of each kind of prior: data from it, and quantities to rank."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._types import Data, Floats, Unknowns
from ..families.conjugate import Conjugate
from ..process.dirichlet import DirichletProcess
from .draws import posterior_of, read_variables, submodel

LOG_LIKELIHOOD = "log_likelihood"

#: A true value, and its draws with the shape (chain, draw).
type Pair = tuple[float, Floats]

#: Sums of logarithms are compared to this many decimals: their terms' order moves the last ones.
_DECIMALS = 8
_VALUES_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class Experiment:
    prior: Any
    n_obs: int
    facts: dict[str, Data]

    def simulate(self, rng: np.random.Generator) -> tuple[Unknowns, Data]:
        return self.prior.simulate(self.n_obs, random_seed=rng, **self.facts)

    def quantities(self, truth: Unknowns, y: Data, result: Any) -> dict[str, Pair]:
        """Each element of each unknown that ``result`` holds, and the log likelihood."""
        everything = posterior_of(result)
        wanted = [name for name in truth if name not in self._left_out]
        found = submodel(everything, wanted, None)
        if "precision" in found and "sigma" in wanted:
            wanted.remove("sigma")  # its ranks would mirror the precision's
        shared = {name: found[name] for name in wanted if name in found}
        if not shared:
            raise ValueError(
                f"There is nothing to rank: the draws hold {list(everything)}, and the prior's "
                f"unknowns are {wanted}."
            )
        variables = read_variables(shared, self._family._coords().values())
        pairs = {
            label: pair
            for name, draws in variables.items()
            for label, pair in self._elements(name, np.asarray(truth[name]), draws)
        }
        if log_likelihood := self._log_likelihood(truth, y, variables, result):
            pairs[LOG_LIKELIHOOD] = log_likelihood
        for name in pairs.keys() & {LOG_LIKELIHOOD, "entropy"}:
            pairs[name] = round(pairs[name][0], _DECIMALS), pairs[name][1].round(_DECIMALS)
        return pairs

    @property
    def _family(self) -> Conjugate:
        return getattr(self.prior, "base", self.prior)

    @property
    def _left_out(self) -> set[str]:
        """Latent values of single observations, which would swamp the unknowns."""
        return {"weight"}

    def _elements(self, name: str, truth: Floats, draws: Floats) -> Iterator[tuple[str, Pair]]:
        if draws.shape[2:] != truth.shape:
            needed = ", ".join(["chain", "draw", *map(str, truth.shape)])
            raise ValueError(f"{name} has shape {draws.shape}, but ({needed}) is needed.")
        labels = next(iter(self._family._coords().values()), [])
        for index in np.ndindex(truth.shape):
            if list(index) == sorted(index):  # every matrix here is symmetric
                label = ", ".join(str(labels[i]) for i in index)
                yield (
                    f"{name}[{label}]" if index else name,
                    (float(truth[index]), draws[..., *index]),
                )

    def _log_likelihood(
        self, truth: Unknowns, y: Data, variables: Unknowns, result: Any
    ) -> Pair | None:
        if "sigma" in variables:
            variables = variables | {"precision": variables["sigma"] ** -2.0}
        needed = truth.keys() - {"sigma", *self._left_out}
        if not needed <= variables.keys():
            return None
        rows = self._rows(y)
        at_truth = self._total({name: np.array([[truth[name]]]) for name in needed}, rows)
        return at_truth.item(), self._total({name: variables[name] for name in needed}, rows)

    def _rows(self, y: Data) -> Floats:
        return self._family._read(y, **self.facts)[1]

    @property
    def _likelihood(self) -> Any:
        return self.prior

    def _total(self, unknowns: Unknowns, rows: Floats) -> Floats:
        """Summed over a few rows at a time, so that no array is draws × n."""
        size = max(values.size for values in unknowns.values())
        batches = np.array_split(rows, min(len(rows), 1 + size * len(rows) // _VALUES_AT_ONCE))
        against_rows = {name: values[:, :, None] for name, values in unknowns.items()}
        each = self._likelihood._log_likelihood
        return np.asarray(sum(each(against_rows, batch).sum(axis=-1) for batch in batches))


@dataclass(frozen=True)
class _OnCells(Experiment):
    def simulate(self, rng: np.random.Generator) -> tuple[Unknowns, Data]:
        # A truncated G would give small cells no mass at all. The urn, then p given y, is exact.
        y = self.prior.urn(self.n_obs, rng)
        return self._family._updated(self._rows(y))._draw((), rng), y

    @property
    def _family(self) -> Conjugate:
        return self.prior._as_categories([], self.facts.get("edges"))[0]

    @property
    def _likelihood(self) -> Any:
        return self._family

    def _rows(self, y: Data) -> Floats:
        others = {name: fact for name, fact in self.facts.items() if name != "edges"}
        cells, labels = self.prior._as_categories(y, self.facts.get("edges"))
        return cells._read(labels, **others)[1]


@dataclass(frozen=True)
class _Mixture(Experiment):
    @property
    def _left_out(self) -> set[str]:
        """Whatever depends on how the clusters are numbered."""
        return {"labels", *self._family._dims()}

    def _log_likelihood(
        self, truth: Unknowns, y: Data, variables: Unknowns, result: Any
    ) -> Pair | None:
        if not hasattr(result, "_log_likelihood_draws"):
            return None
        return self.prior._log_likelihood_of(truth, y, **self.facts), result._log_likelihood_draws()


def is_mixture(prior: Any) -> bool:
    return hasattr(prior, "_log_likelihood_of")


def experiment_for(prior: Any, n_obs: int, facts: dict[str, Data]) -> Experiment:
    if not hasattr(prior, "simulate"):
        raise TypeError(f"prior must be one of the package's priors, got {prior!r}.")
    if isinstance(prior, DirichletProcess):
        return _OnCells(prior, n_obs, facts)
    return (_Mixture if is_mixture(prior) else Experiment)(prior, n_obs, facts)
