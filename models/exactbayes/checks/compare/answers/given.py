"""A user's own dict of SciPy distributions and constants as the right answer."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from scipy import stats

from ...._core.arguments import finite_array
from ...._core.types import Distribution, Floats
from ...._numerics.distributions import as_frozen
from ..quantity import Comparison, DrawnVariables, Reference
from ..statistics.standard_errors import QUANTILES
from .answer import Answer, ElementIndex, element_of, marginal_quantities, shape_of
from .reference import ReferenceDraws, private_generator, reference_size

_MULTIVARIATE_NORMAL: Any = type(stats.multivariate_normal())
#: The quantiles of a Student-t model's posterior come from a quadrature.
_TWIN_TOLERANCE = 1e-4


class GivenDistributions(Answer):
    """Each entry is judged by itself: the dict does not say that its entries are independent."""

    subject = "the given distributions"

    def __init__(self, given: Mapping[Any, Any]) -> None:
        self._marginals: dict[str, Any] = {}
        self._joints: dict[str, _JointSampler] = {}
        self.names = []
        for key, target in given.items():
            if _is_joint(target):
                joint = _JointSampler(key, target)
                self._joints |= dict.fromkeys(joint.names, joint)
                self.names += joint.names
            else:
                self._marginals[str(key)] = _checked(key, target)
                self.names.append(str(key))
        if len(set(self.names)) < len(self.names):
            raise ValueError(f"exact gives a variable two distributions: {list(given)}.")

    def shape(self, name: str) -> tuple[int, ...]:
        if name in self._joints:
            return self._joints[name].shape(name)
        return shape_of(self._marginals[name])

    def required_shape(self, name: str) -> tuple[int, ...] | None:
        """One distribution may serve every element."""
        return self.shape(name) if name in self._joints else self.shape(name) or None

    def marginal(self, name: str, index: ElementIndex) -> Distribution | Reference:
        if name in self._joints:
            return self._joints[name].marginal(name, index)
        if isinstance(self._marginals[name], np.ndarray):
            raise ValueError(f"{name} is a constant, so it has no curve.")
        return element_of(self._marginals[name], self.shape(name), index)

    def _has_twins(self) -> bool:
        """As in a posterior's ``marginals()``. The names alone do not show it."""
        sigma, precision = (self._marginals.get(name, 0) for name in ("sigma", "precision"))
        if not (hasattr(sigma, "ppf") and hasattr(precision, "ppf")):
            return False
        return self.shape("sigma") == self.shape("precision") and all(
            np.allclose(sigma.ppf(q) ** 2 * precision.ppf(1 - q), 1, rtol=_TWIN_TOLERANCE)
            for q in QUANTILES.values()
        )

    def compare(self, found: dict[str, Any], chosen: list[str]) -> Comparison:
        quantities = [
            quantity
            for name, draws in self.read(found, chosen).items()
            if name in self._marginals
            for quantity in marginal_quantities(name, draws, self._marginals[name])
        ]
        notes: tuple[str, ...] = ()
        for joint in dict.fromkeys(self._joints[name] for name in chosen if name in self._joints):
            part = joint.compare(found, [name for name in chosen if name in joint.names])
            quantities, notes = quantities + part.quantities, notes + part.notes
        return Comparison(quantities, notes)


class _JointSampler(ReferenceDraws):
    """A joint distribution, of one variable or of a tuple of scalars, known through its draws."""

    independent = True

    def __init__(self, key: Any, joint: Any) -> None:
        self._key, self._joint = key, joint
        super().__init__(self._draw(2))

    def _reference_for(self, names: list[str], draws: int) -> DrawnVariables:
        width = sum(math.prod(self.shape(name)) for name in self.names)
        return self._draw(reference_size(draws, width))

    def _draw(self, size: int) -> DrawnVariables:
        values = self._joint.rvs(size=size, random_state=private_generator())
        return {name: each[None] for name, each in self._split(values).items()}

    def _moments(self, name: str) -> tuple[Floats, Floats] | None:
        if not isinstance(self._joint, _MULTIVARIATE_NORMAL):
            return None
        mean, sd = self._joint.mean, np.sqrt(np.diag(self._joint.cov))
        shape = self.shape(name)
        return self._split(mean)[name].reshape(shape), self._split(sd)[name].reshape(shape)

    def _split(self, values: Floats) -> dict[str, Floats]:
        if not isinstance(self._key, tuple):
            return {str(self._key): values}
        if values.ndim > 2 or values.shape[-1] != len(self._key):
            raise ValueError(
                f"exact[{self._key!r}] must have one dimension for each name, but a draw of it has "
                f"shape {values.shape[1:]}."
            )
        return {str(name): values[..., at] for at, name in enumerate(self._key)}


def _is_joint(target: Any) -> bool:
    """SciPy's joint distributions have no quantiles. Until they are frozen, they are callable."""
    return hasattr(target, "rvs") and not hasattr(target, "ppf") and not callable(target)


def _checked(name: Any, target: Any) -> Any:
    target = as_frozen(target)
    # Those that are made from values, rather than from parameters, need no freezing.
    unfrozen = isinstance(target, stats.rv_continuous | stats.rv_discrete) and not (
        hasattr(target, "pk") or isinstance(target, stats.rv_histogram)
    )
    if not unfrozen and all(hasattr(target, method) for method in ("cdf", "ppf", "mean", "std")):
        return target
    if isinstance(target, Real | np.ndarray | list | tuple):
        return finite_array(f"exact[{name!r}]", target)
    raise TypeError(
        f"exact[{name!r}] must be a frozen SciPy distribution, such as scipy.stats.norm(0, 1), "
        f"or a constant; got {type(target).__name__}."
    )
