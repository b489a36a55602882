"""A user's PyMC model as a source of true values and of data."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import IntervalTransform
from pymc.pytensorf import find_rng_nodes, reseed_rngs
from pytensor.graph.traversal import ancestors

from ..._core.types import Unknowns
from ...graph.internals import default_transform
from .template import names_of, own_data

#: A prior that its transforms allow less often than this is too slow to draw by rejection.
_MOST_TRIES = 5000


class Simulator:
    """Draws from the joint distribution that the model's posterior belongs to.

    PyMC's own simulation ignores transforms, but one such as ``ordered`` cuts the prior down to the
    values that it allows. Drawing until they are allowed gives exactly that prior.
    """

    def __init__(self, model: pm.Model) -> None:
        self._model, self._rngs = model, find_rng_nodes(model.basic_RVs)
        #: By the names of the unknowns that are held fixed.
        self._draws: dict[tuple[str, ...], Any] = {(): interpreted(model, model.basic_RVs)}
        self._restricted = [rv for rv in model.free_RVs if _may_restrict(model, rv)]
        self._allowed = interpreted(model, [_is_allowed(model, rv) for rv in self._restricted])

    def __call__(self, rng: np.random.Generator) -> tuple[Unknowns, Unknowns]:
        """The true values of the unknowns, and the data."""
        return self.at(self.allowed_seed(rng))

    def allowed_seed(self, rng: np.random.Generator) -> int:
        return next(seed for seed in _seeds(rng) if self._allows(seed))

    def at(self, seed: int, held: Unknowns | None = None) -> tuple[Unknowns, Unknowns]:
        """Some unknowns may be ``held`` at given values. The rest use the same random numbers."""
        model, held = self._model, held or {}
        if tuple(held) not in self._draws:
            self._draws[tuple(held)] = interpreted(model, model.basic_RVs, [model[n] for n in held])
        reseed_rngs(self._rngs, seed)
        names = [rv.name for rv in model.basic_RVs]
        with np.errstate(all="ignore"):
            drawn = self._draws[tuple(held)](*held.values())
        values = dict(zip(names, map(np.array, drawn), strict=True))
        for name in (name for name in names if not np.isfinite(values[name]).all()):
            raise ValueError(f"The simulated {name} is not finite.")
        data = {rv.name: values.pop(rv.name) for rv in self._model.observed_RVs}
        for name, simulated in data.items():
            if simulated.shape != (given := own_data(self._model, name).get_value().shape):
                raise ValueError(
                    f"{name} is simulated with shape {simulated.shape}, but its data have {given}."
                )
        return values, data

    def require_allowed_values(self, rng: np.random.Generator) -> None:
        if not any(map(self._allows, islice(_seeds(rng), _MOST_TRIES))):
            raise ValueError(
                f"The transform of {names_of(self._restricted)} allows none of {_MOST_TRIES} draws "
                "from the prior. Write the constraint into the prior instead: an ordered vector, "
                "say, as a cumulative sum of positive steps."
            )

    def _allows(self, seed: int) -> bool:
        reseed_rngs(self._rngs, seed)
        with np.errstate(all="ignore"):
            return all(self._allowed())


def name_missing_simulator(model: pm.Model) -> str:
    """The first variable that has a density but no way to be drawn."""
    for variable in ancestors(model.basic_RVs):
        if variable in model.basic_RVs:
            parents = [rv for rv in model.basic_RVs if rv in ancestors(variable.owner.inputs)]
            if _can_draw(model, parents) and not _can_draw(model, [variable]):
                return variable.name
    return "The model"


def _can_draw(model: pm.Model, variables: list[Any]) -> bool:
    try:
        interpreted(model, variables)()
    except NotImplementedError:
        return False
    return True


def _may_restrict(model: pm.Model, rv: Any) -> bool:
    """A distribution's default transform covers its whole support. Another may not."""
    transform = model.rvs_to_transforms[rv]
    is_default = type(transform) is type(default_transform(rv))
    return transform is not None and (isinstance(transform, IntervalTransform) or not is_default)


def _is_allowed(model: pm.Model, rv: Any) -> Any:
    """A value is allowed if it comes back from the sampler's scale unchanged."""
    transform, inputs = model.rvs_to_transforms[rv], rv.owner.inputs
    back = transform.backward(transform.forward(rv, *inputs), *inputs)
    gap, value = (pt.as_tensor(x, allow_xtensor_conversion=True) for x in (back - rv, rv))
    return pt.all(abs(gap) <= 1e-5 * pt.max(abs(value)) + 1e-12)


def interpreted(model: pm.Model, outputs: list[Any], inputs: Sequence[Any] = ()) -> Any:
    """A few hundred calls do not repay a compiler."""
    return model.compile_fn(
        outputs, inputs=list(inputs), mode="FAST_COMPILE", point_fn=False, on_unused_input="ignore"
    )


def _seeds(rng: np.random.Generator) -> Iterator[int]:
    while True:
        yield int(rng.integers(2**63))
