"""What ``check`` and ``plot_posterior`` ask of the right answer, whichever form it has."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ...._core.types import Distribution
from ..draws import element_names
from ..quantity import Comparison, Quantity, Reference
from ..variables import Expected

if TYPE_CHECKING:
    from ....solver.solution import Solution

#: A shape, or an index into one. NumPy's stubs take no tuple of ints after a slice.
type ElementIndex = tuple[Any, ...]


class Answer(Expected):
    #: What the report calls it.
    subject: str
    #: What it judges by, if that is a model's solution.
    solution: "Solution | None" = None

    @abstractmethod
    def marginal(self, name: str, index: ElementIndex) -> Distribution | Reference:
        """Of one element."""

    @abstractmethod
    def compare(self, found: dict[str, Any], chosen: list[str]) -> Comparison:
        """The quantities by which to judge the ``chosen`` variables, among draws not yet read."""

    def elements(self, name: str) -> dict[str, ElementIndex]:
        """The name and index of each element that has a marginal."""
        return element_names(name, self.shape(name), list(self.axes(name).values()))


def marginal_quantities(
    name: str, draws: NDArray[Any], target: Any, elements: dict[str, ElementIndex] | None = None
) -> list[Quantity]:
    """Without named ``elements``, the target is a user's own, and one may serve every element."""
    shape = shape_of(target)
    if shape != draws.shape[2:] and (shape or elements):
        raise ValueError(
            f"{name} has shape {draws.shape}, but the exact answer needs "
            f"({', '.join(['chain', 'draw', *map(str, shape)])})."
        )
    return [
        Quantity(
            label, draws[:, :, *at], element_of(target, shape, at if shape else ()), unknown=name
        )
        for label, at in (elements or element_names(name, draws.shape[2:])).items()
    ]


def shape_of(target: Any) -> tuple[int, ...]:
    return np.shape(target if isinstance(target, np.ndarray) else target.ppf(0.5))


def element_of(target: Any, shape: tuple[int, ...], index: ElementIndex) -> Any:
    if isinstance(target, np.ndarray):
        return float(target[index])
    if not index:
        return target
    if hasattr(target, "dist") and hasattr(target, "kwds"):  # SciPy exports no frozen class
        args = (np.broadcast_to(value, shape)[index] for value in target.args)
        kwds = {key: np.broadcast_to(value, shape)[index] for key, value in target.kwds.items()}
        return target.dist(*args, **kwds)
    return _Element(target, index)


class _Element:
    """One element of an elementwise distribution that is not one of SciPy's frozen ones."""

    def __init__(self, whole: Distribution, index: ElementIndex) -> None:
        self._whole, self._index = whole, index

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method, spare_axes = getattr(self._whole, name), (None,) * len(self._index)
        return lambda *x: method(*(np.asarray(a)[..., *spare_axes] for a in x))[..., *self._index]
