"""The step method that makes ``pm.sample`` converge on Dirichlet process mixtures."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pymc as pm
from pymc.initial_point import make_initial_point_fn
from pymc.step_methods.compound import BlockedStep, StepMethodState
from pymc.step_methods.state import dataclass_state
from pymc.util import get_random_generator
from scipy import special

from ..._core.types import Floats, Seed
from ..parts.sticks import LAST_STICK_SHARE, warn_of_last_stick
from ..parts.variables import variables_for
from .blueprint import Blueprint
from .stick_chain import State, StickChain
from .variable.blueprint import VariableBlueprint, mixtures_in
from .variable.chain import VariableChain, VariableState
from .variable.markov_blanket import Point


@dataclass_state
class MixtureGibbsState(StepMethodState):  # type: ignore[misc]
    _state: State | None
    _variable_states: list[VariableState]
    _to_tune: int
    _uses_to_warn: list[int]


class MixtureGibbs(BlockedStep):  # type: ignore[misc]
    """The step method for a ``dp_mixture_model``, and for each ``mixture_variable`` in a model.

    It samples each mixture exactly as truncated, by collapsed and blocked Gibbs, and leaves the
    model's other variables to PyMC. It also samples a mixture variable's own values, where they are
    numbers and no term of the likelihood involves two of them. It refuses a model in which a
    mixture's weights or components were changed, or in which anything else depends on them.

    Parameters
    ----------
    model : pymc.Model, optional
        Left out, the model whose block is open. Each chain reads its ``pm.Data`` afresh, and starts
        its mixtures from a random partition, not from ``initvals``.
    rng : int or numpy.random.Generator, optional
        Seeds a step that is called by hand. As with PyMC's own steps, ``pm.sample`` replaces it,
        and ``sampling_state`` saves and restores a chain.

    Examples
    --------
    >>> import exactbayes as eb, pymc as pm
    >>> model = eb.dp_mixture_model(eb.datasets.galaxies())
    >>> eb.MixtureGibbs(model).vars
    [concentration_log__, w_sticks_log__, precision_log__, mu]

    Then ``pm.sample(model=model, step=eb.MixtureGibbs(model))``.
    """

    name = "mixture_gibbs"
    default_tune_steps = 200
    _state_class = MixtureGibbsState
    stats_dtypes_shapes: dict[str, Any] = {  # noqa: RUF012 (PyMC sets it on each instance)
        "n_clusters": (np.int64, []),
        "last_stick_used": (bool, []),
    }

    def __new__(cls, model: pm.Model | None = None, *, rng: Seed = None) -> Self:
        model = pm.modelcontext(model)
        mixtures = mixtures_in(model, "MixtureGibbs")
        free = [model.root[name] for each in mixtures for name in each.free_names]
        return super().__new__(cls, [model.rvs_to_values[rv] for rv in free], model=model)

    def __init__(self, model: pm.Model | None = None, *, rng: Seed = None) -> None:
        self._model = model = pm.modelcontext(model)
        mixtures = mixtures_in(model, "MixtureGibbs")
        self._slots = [_Slots(model, each) for each in mixtures]
        self.vars = [value for each in self._slots for value in each.values]

        # One mixture's statistics have plain names. Those of several have their prefixes.
        self._prefixes = [each.prefix * (len(mixtures) > 1) for each in mixtures]
        kinds = type(self).stats_dtypes_shapes.items()
        self.stats_dtypes_shapes = {p + name: kind for p in self._prefixes for name, kind in kinds}
        self.stats_dtypes = [{name: kind[0] for name, kind in self.stats_dtypes_shapes.items()}]

        # All is compiled here, once, rather than in every worker.
        variables = [each for each in mixtures if isinstance(each, VariableBlueprint)]
        self._variable_chains = [VariableChain(model, each) for each in variables]
        self.setup_chain(get_random_generator(rng), 0, 1000)
        if variables:
            point = make_initial_point_fn(model=model.root, return_transformed=True)(0)
            for chain, variable in zip(self._variable_chains, variables, strict=True):
                chain.prepare(point)
                chain.start(point, np.random.default_rng(0))
                self.vars += [model.rvs_to_values[model.root[variable.name]]] * chain.moves_variable

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (type(self),), self.__dict__

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        """Start a new chain. ``pm.sample`` calls this for you.

        Parameters
        ----------
        rng : numpy.random.Generator
            The chain's source of randomness.
        tune, draws : int
            The numbers of tuning steps and of draws that will follow.
        """
        super().setup_chain(rng, tune, draws)
        first = mixtures_in(self._model, "MixtureGibbs")[0]
        self._state: State | None = None
        if isinstance(first, Blueprint):
            self._chain = StickChain(first.prior, first.read_data(self._model), first.truncation)
            self._state = self._chain.start(self.rng)
        self._variable_states: list[VariableState] = []  # they start from the first point
        self._to_tune = tune
        self._uses_to_warn = [int(LAST_STICK_SHARE * draws) + 1] * len(self._slots)

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        """Make one step of the chain. ``pm.sample`` calls this for you.

        Parameters
        ----------
        point : dict
            The present values of the model's free variables, on their transformed scales.

        Returns
        -------
        tuple
            The next point, and a list with one dict of the statistics ``n_clusters`` and
            ``last_stick_used``.
        """
        point, states = dict(point), []
        self._to_tune -= 1
        if self._state is not None:
            self._state = self._chain.advance(self._state, self.rng)
            self._slots[0].write(self._state, point)
            states.append(self._state)
        for slots, state in zip(self._slots[len(states) :], self._variable_states, strict=False):
            slots.require_unmoved(state.sticks, point)
        if not self._variable_states:
            self._variable_states = [each.start(point, self.rng) for each in self._variable_chains]
        for i, chain in enumerate(self._variable_chains):
            state, point = chain.advance(
                self._variable_states[i], point, self._to_tune >= 0, self.rng
            )
            self._variable_states[i] = state
            self._slots[len(states)].write(state.sticks, point)
            states.append(state.sticks)

        stats: dict[str, Any] = {}
        for i, prefix in enumerate(self._prefixes):
            sizes = states[i].sizes
            stats[prefix + "n_clusters"] = np.count_nonzero(sizes)
            stats[prefix + "last_stick_used"] = on_last = bool(sizes[-1])
            if on_last and self._to_tune < 0:
                self._uses_to_warn[i] -= 1
                if self._uses_to_warn[i] == 0:
                    warn_of_last_stick(len(sizes))
        return point, [stats]


class _Slots:
    """Where one mixture's state goes in a point."""

    def __init__(self, model: pm.Model, blueprint: Blueprint | VariableBlueprint) -> None:
        free = [model.root[name] for name in blueprint.free_names]
        self.values = [model.rvs_to_values[rv] for rv in free]
        self._places = [
            (rv.name.removeprefix(blueprint.prefix), value.name, model.rvs_to_transforms[rv])
            for rv, value in zip(free, self.values, strict=True)
        ]
        self._variables = variables_for(blueprint.prior.base)

    def write(self, state: State, point: Point) -> None:
        values = self._variables.free_values(state.atoms) | {
            "concentration": state.concentration,
            "w_sticks": state.concentration * state.lengths,
        }
        for name, value_name, transform in self._places:
            forward = _FORWARD[getattr(transform, "name", None)]
            point[value_name] = np.asarray(forward(values[name], transform))

    def require_unmoved(self, state: State, point: Point) -> None:
        """The step goes on from its own state, which is wrong if the point no longer agrees."""
        written: Point = {}
        self.write(state, written)
        for name, value in written.items():
            if not np.allclose(point[name], value, rtol=1e-5, atol=0, equal_nan=True):
                raise ValueError(
                    f"Something other than MixtureGibbs has moved {name}. Pass MixtureGibbs alone "
                    "as the step, or give each other step its variables, as in pm.NUTS([beta])."
                )


def _packed_cholesky(matrices: Floats, _: Any) -> Floats:
    factors, diagonal = np.linalg.cholesky(matrices), np.arange(matrices.shape[-1])
    factors[..., diagonal, diagonal] = np.log(factors[..., diagonal, diagonal])
    return factors[..., *np.tril_indices(len(diagonal))]


def _centred_logs(shares: Floats, _: Any) -> Floats:
    # An empty component's share of a rare label can round to 0.
    logs = np.log(np.maximum(shares, np.finfo(float).tiny))
    return (logs - logs.mean(axis=-1, keepdims=True))[..., :-1]


#: PyMC's transforms by name, in NumPy: compiling them would take longer than most runs.
_FORWARD: dict[str | None, Callable[[Any, Any], Any]] = {
    None: lambda value, _: value,
    "log": lambda value, _: np.log(value),
    "logodds": lambda value, _: special.logit(value),
    "whitened": lambda value, transform: (value - transform.centre) @ transform.root.T,
    "standardised": lambda value, transform: (value - transform.centre) / transform.unit,
    "cholesky-cov": _packed_cholesky,
    "simplex": _centred_logs,
}
