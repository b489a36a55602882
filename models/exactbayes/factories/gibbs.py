"""The step method that makes ``pm.sample`` converge on ``dp_mixture_model``."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep
from scipy import special

from .._types import Floats
from .blueprint import Blueprint
from .stick_chain import StickChain
from .truncation import LAST_STICK_SHARE, warn_of_last_stick
from .variables import variables_for


class MixtureGibbs(BlockedStep):  # type: ignore[misc]
    """Samples a ``dp_mixture_model`` exactly as truncated, by collapsed and blocked Gibbs.

    It answers for the mixture's own variables, and leaves any others to PyMC. It refuses a model in
    which they were changed, or in which anything else depends on them. Each chain starts from a
    random partition, not from ``initvals``.

    >>> import exactbayes as eb, pymc as pm
    >>> model = eb.dp_mixture_model(eb.datasets.galaxies())
    >>> eb.MixtureGibbs(model).vars
    [concentration_log__, w_sticks_log__, precision_log__, mu]

    Then ``pm.sample(model=model, step=eb.MixtureGibbs(model))``.
    """

    name = "mixture_gibbs"
    default_tune_steps = 200
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {
        "n_clusters": (np.int64, []),
        "last_stick_used": (bool, []),
    }

    def __new__(cls, model: pm.Model | None = None) -> Self:
        model = pm.modelcontext(model)
        free = [model.root[name] for name in Blueprint.of(model, "MixtureGibbs").free_names]
        return super().__new__(cls, [model.rvs_to_values[rv] for rv in free], model=model)

    def __init__(self, model: pm.Model | None = None) -> None:
        self._model = model = pm.modelcontext(model)
        self._blueprint = blueprint = Blueprint.of(model, "MixtureGibbs")
        free = [model.root[name] for name in blueprint.free_names]
        self.vars = [model.rvs_to_values[rv] for rv in free]
        self._slots = [
            (rv.name.removeprefix(blueprint.prefix), value.name, model.rvs_to_transforms[rv])
            for rv, value in zip(free, self.vars, strict=True)
        ]
        self._variables = variables_for(blueprint.prior.base)
        # Compiles once, rather than in every worker.
        self.setup_chain(np.random.default_rng(), 0, 1000)

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (type(self),), self.__dict__

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        blueprint = Blueprint.of(self._model, "MixtureGibbs")
        rows = blueprint.read_data(self._model)[1]
        self._chain = StickChain(blueprint.prior, rows, blueprint.truncation, self.rng)
        self._to_tune, self._uses_to_warn = tune, int(LAST_STICK_SHARE * draws) + 1

    def step(self, point: dict[str, Any]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        state, point = self._chain.advance(), dict(point)
        values = self._variables.free_values(state.atoms) | {
            "concentration": state.concentration,
            "w_sticks": state.concentration * state.lengths,
        }
        for name, value_name, transform in self._slots:
            forward = _FORWARD[getattr(transform, "name", None)]
            point[value_name] = np.asarray(forward(values[name], transform))

        on_last = bool(state.sizes[-1])
        self._to_tune -= 1
        if on_last and self._to_tune < 0:
            self._uses_to_warn -= 1
            if self._uses_to_warn == 0:
                warn_of_last_stick(len(state.sizes))
        return point, [{"n_clusters": np.count_nonzero(state.sizes), "last_stick_used": on_last}]


def _packed_cholesky(matrices: Floats, _: Any) -> Floats:
    factors, diagonal = np.linalg.cholesky(matrices), np.arange(matrices.shape[-1])
    factors[..., diagonal, diagonal] = np.log(factors[..., diagonal, diagonal])
    return factors[..., *np.tril_indices(len(diagonal))]


#: PyMC's transforms by name, in NumPy: compiling them would take longer than most runs.
_FORWARD: dict[str | None, Callable[[Any, Any], Any]] = {
    None: lambda value, _: value,
    "log": lambda value, _: np.log(value),
    "logodds": lambda value, _: special.logit(value),
    "standardised": lambda value, transform: (value - transform.centre) / transform.unit,
    "cholesky-cov": _packed_cholesky,
}
