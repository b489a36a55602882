"""What calibration needs of each kind of prior: data from it, and quantities to rank."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import numpy as np

from ..._core.observations import Observations
from ..._core.types import Data, Floats, Unknowns
from ..._numerics.chunks import chunks
from ...families.conjugate import Conjugate
from ...families.contract import Family, family_of
from ...families.gamma import Gamma, gamma
from ...families.student_t import StudentT
from ...families.student_t.joint import t_log_likelihood
from ...mixture.fit import MixtureFit
from ...mixture.hierarchical.fit import HierarchicalFit
from ...mixture.hierarchical.groups import Groups
from ...mixture.hierarchical.prior import HierarchicalDPMixture
from ...mixture.likelihood import log_likelihood_at, log_likelihood_draws
from ...mixture.prior import MixturePrior, partition_law
from ...process.dirichlet import DirichletProcess, as_categories
from ..compare.draws import Axes, element_names, posterior_of, read_variables, require_shape
from ..compare.layout import in_chains, without_chains
from ..compare.matching import require_among, submodel
from .pilot import require_usable_simulations
from .ranks import LOG_LIKELIHOOD, LOG_PRIOR, Pair, log_density_pair

#: The unknowns to which the families give a Gamma prior.
_GAMMAS = ("lam", "precision")


@singledispatch
def experiment_for(prior: Any, n_obs: int, row_data: dict[str, Data]) -> "Experiment":
    raise TypeError(f"prior must be a pm.Model or one of the package's priors, got {prior!r}.")


@experiment_for.register(Conjugate)
@dataclass(frozen=True)
class Experiment:
    prior: Any
    n_obs: int
    row_data: dict[str, Data]

    def simulate(self, rng: np.random.Generator) -> tuple[Unknowns, Data]:
        return self.prior.simulate(self.n_obs, random_seed=rng, **self.row_data)

    def require_usable(self) -> None:
        """Refuses a Gamma prior so vague that its draws underflow, and are all one small value."""
        seen: set[float] = set()

        def repeats(seed: int) -> bool:
            truth = self.simulate(np.random.default_rng(seed))[0]
            values = {x for name in gammas for x in np.ravel(truth[name]).tolist()}
            is_repeat = not seen.isdisjoint(values)
            seen.update(values)
            return is_repeat

        truth = self.simulate(np.random.default_rng(0))[0]
        if gammas := [name for name in _GAMMAS if name in truth.keys() - self._left_out]:
            cause = f"The prior of {gammas[0]} (Gamma) is too wide: its draws underflow."
            require_usable_simulations(
                lambda rng: int(rng.integers(2**63)), repeats, lambda _: cause
            )

    def quantities(
        self, truth: Unknowns, y: Data, result: Any, var_names: Sequence[str] | None = None
    ) -> tuple[dict[str, Pair], tuple[str, ...]]:
        """What to rank, and the unknowns that ``result`` lacks though they were asked for."""
        everything = posterior_of(result)
        wanted = [name for name in truth if name not in self._left_out]
        require_among("var_names", var_names or (), "the prior's unknowns", wanted)
        found = submodel(everything, wanted, None)
        if "sigma" in wanted and not var_names:  # its ranks would mirror the precision's
            wanted.remove("precision" if "sigma" in found and "precision" not in found else "sigma")
        # The entropy is a summary, and no unknown of the model.
        asked = var_names or [name for name in wanted if name != "entropy" or name in found]
        shared = {name: found[name] for name in wanted if name in found}
        if shared.keys().isdisjoint(asked):
            raise ValueError(
                f"There is nothing to rank: the draws hold {list(everything)}, and the prior's "
                f"unknowns are {asked}."
            )
        shared = in_chains(shared, without_chains(shared, {n: np.shape(truth[n]) for n in shared}))
        variables = read_variables(shared, {name: self._axes(name) for name in shared})
        pairs = {
            label: pair
            for name, draws in variables.items()
            if name in asked
            for label, pair in self._elements(name, np.asarray(truth[name]), draws)
        }
        if "entropy" in pairs:
            pairs["entropy"] = log_density_pair(*pairs["entropy"])
        densities = self._log_densities(truth, y, variables, result)
        pairs |= {name: log_density_pair(*pair) for name, pair in densities.items()}
        return pairs, tuple(name for name in asked if name not in found)

    @property
    def _family(self) -> Family[Any]:
        return family_of(self.prior).adapted(self.row_data)

    @property
    def _left_out(self) -> set[str]:
        return set()

    def _axes(self, name: str) -> Axes:
        return {dim: self._family.coords[dim] for dim in self._family.dims.get(name, ())}

    def _elements(self, name: str, truth: Floats, draws: Floats) -> Iterator[tuple[str, Pair]]:
        require_shape(name, draws, truth.shape)
        for label, at in element_names(name, truth.shape, [*self._axes(name).values()]).items():
            if list(at) == sorted(at):  # every matrix here is symmetric
                yield label, (float(truth[at]), draws[..., *at])

    def _log_densities(
        self, truth: Unknowns, y: Data, variables: Unknowns, result: Any
    ) -> dict[str, Pair]:
        """The log prior and the log likelihood, as far as ``result`` has what they need."""
        if "sigma" in variables:
            variables = {"precision": variables["sigma"] ** -2.0} | variables
        needed = truth.keys() - {"sigma", *self._left_out}
        if not needed <= variables.keys():
            return {}
        true = {name: np.array([[truth[name]]]) for name in needed}
        drawn, data = {name: variables[name] for name in needed}, self._read(y)
        densities = {}
        if sum(values.size for values in true.values()) > 1:  # else its own rank says as much
            with np.errstate(all="ignore"):
                densities[LOG_PRIOR] = self._log_prior(true).item(), self._log_prior(drawn)
        densities[LOG_LIKELIHOOD] = self._total(true, data).item(), self._total(drawn, data)
        return densities

    def _log_prior(self, unknowns: Unknowns) -> Floats:
        return self._family.logpdf(unknowns)

    def _read(self, y: Data) -> Observations:
        return self._family.read(y, **self.row_data)

    def _of_each_row(self, unknowns: Unknowns, data: Observations) -> Floats:
        return self._family.log_likelihood(unknowns, data)

    def _total(self, unknowns: Unknowns, data: Observations) -> Floats:
        """Summed over a few rows at a time, so that no array is draws × n."""
        width = max(values.size for values in unknowns.values())
        against_rows = {name: values[:, :, None] for name, values in unknowns.items()}
        batches = (data[rows] for rows in chunks(len(data), width))
        return np.asarray(sum(self._of_each_row(against_rows, b).sum(axis=-1) for b in batches))


@experiment_for.register(StudentT)
class _StudentTExperiment(Experiment):
    @property
    def _family(self) -> Family[Any]:
        return family_of(self.prior.base)

    @property
    def _left_out(self) -> set[str]:
        """Latent values of single observations, which would swamp the unknowns."""
        return {"weight"}

    def _log_prior(self, unknowns: Unknowns) -> Floats:
        df = self.prior.df
        of_df = gamma(df.shape, df.rate).logpdf(unknowns["df"]) if isinstance(df, Gamma) else 0
        return super()._log_prior(unknowns) + of_df

    def _of_each_row(self, unknowns: Unknowns, data: Observations) -> Floats:
        return t_log_likelihood(self.prior, unknowns, data)


@experiment_for.register(DirichletProcess)
class _OnCells(Experiment):
    def simulate(self, rng: np.random.Generator) -> tuple[Unknowns, Data]:
        # A truncated G would give small cells no mass at all. The urn, then p given y, is exact.
        y = self.prior.urn(self.n_obs, rng)
        return self._family.updated(self._read(y)).draw((), rng), y

    @property
    def _family(self) -> Family[Any]:
        return family_of(as_categories(self.prior, [], self.row_data.get("edges"))[0])

    def _read(self, y: Data) -> Observations:
        others = {name: each for name, each in self.row_data.items() if name != "edges"}
        cells, labels = as_categories(self.prior, y, self.row_data.get("edges"))
        return family_of(cells).read(labels, **others)


@experiment_for.register(MixturePrior)
class _Mixture(Experiment):
    @property
    def _family(self) -> Family[Any]:
        return family_of(self.prior.base).adapted(self.row_data)

    @property
    def _left_out(self) -> set[str]:
        """Whatever depends on how the clusters are numbered."""
        return {"labels", *self._family.dims}

    def _log_densities(
        self, truth: Unknowns, y: Data, variables: Unknowns, result: Any
    ) -> dict[str, Pair]:
        densities = {}
        if "n_clusters" in variables and variables.keys() & {"concentration", "n_components"}:
            true = {name: np.array([[truth[name]]]) for name in variables}
            densities[f"{LOG_PRIOR}[n_clusters]"] = self._link(true).item(), self._link(variables)
        if isinstance(result, MixtureFit):
            at_truth = log_likelihood_at(self.prior, truth, y, None, **self.row_data)
            densities[LOG_LIKELIHOOD] = at_truth, log_likelihood_draws(result, None)
        return densities

    def _link(self, unknowns: Unknowns) -> Floats:
        """The prior's term that ties the number of clusters to the unknown that governs it."""
        k = unknowns["n_clusters"].astype(int)
        with np.errstate(all="ignore"):
            possible = k.clip(1, self.n_obs)
            logs = partition_law(self.prior).log_chance_given(self.n_obs, possible, unknowns)
        return np.where(k == possible, logs, -np.inf)


@experiment_for.register(HierarchicalDPMixture)
class _GroupedExperiment(_Mixture):
    def _log_densities(
        self, truth: Unknowns, y: Data, variables: Unknowns, result: Any
    ) -> dict[str, Pair]:
        if not isinstance(result, HierarchicalFit):
            return {}
        row_data = dict(self.row_data)
        codes = Groups.read(row_data.pop("groups"), len(y)).codes
        at_truth = log_likelihood_at(self.prior, truth, y, codes, **row_data)
        return {LOG_LIKELIHOOD: (at_truth, log_likelihood_draws(result, codes))}
