"""One quantity for each element of each unknown."""

from collections.abc import Callable, Hashable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from .._arguments import finite_array
from .._types import Distribution
from .quantity import Quantity

type Labeller = Callable[[str, int], list[Hashable]]


def marginal_quantities(
    variables: Mapping[str, NDArray[Any]], targets: Mapping[str, Any], labeller: Labeller | None
) -> list[Quantity]:
    """Without a ``labeller``, the targets are a user's own, and one may serve every element."""
    quantities = []
    for name in (name for name in targets if name in variables):
        draws, target = variables[name], _checked(name, targets[name])
        shape = np.shape(target if isinstance(target, np.ndarray) else target.ppf(0.5))
        if shape != draws.shape[2:] and (shape or labeller):
            raise ValueError(
                f"{name} has shape {draws.shape}, but the exact answer needs "
                f"({', '.join(['chain', 'draw', *map(str, shape)])})."
            )
        labels = labeller(name, shape[0]) if labeller and len(shape) == 1 else None
        for index in np.ndindex(draws.shape[2:]):
            label = labels[index[0]] if labels else ", ".join(map(str, index))
            quantities.append(
                Quantity(
                    f"{name}[{label}]" if index else name,
                    draws[:, :, *index],
                    _element(target, shape, index if shape else ()),
                )
            )
    return quantities


def _checked(name: str, target: Any) -> Any:
    frozen = not isinstance(target, stats.rv_continuous | stats.rv_discrete) or hasattr(
        target, "pk"
    )
    if frozen and all(hasattr(target, method) for method in ("cdf", "ppf", "mean", "std")):
        return target
    if isinstance(target, Real | np.ndarray | list | tuple):
        return finite_array(f"exact[{name!r}]", target)
    raise TypeError(
        f"exact[{name!r}] must be a frozen SciPy distribution with cdf and ppf, such as "
        f"scipy.stats.norm(0, 1), or a constant; got {type(target).__name__}."
    )


def _element(target: Any, shape: tuple[int, ...], index: tuple[int, ...]) -> Any:
    if isinstance(target, np.ndarray):
        return float(target[index])
    if not index:
        return target
    if hasattr(target, "dist") and hasattr(target, "kwds"):
        args = (np.broadcast_to(value, shape)[index] for value in target.args)
        kwds = {key: np.broadcast_to(value, shape)[index] for key, value in target.kwds.items()}
        return target.dist(*args, **kwds)
    return _Element(target, index)


class _Element:
    """One element of an elementwise distribution that is not SciPy's own."""

    def __init__(self, whole: Distribution, index: tuple[int, ...]) -> None:
        self._whole, self._index = whole, index

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method, spare_axes = getattr(self._whole, name), (None,) * len(self._index)
        return lambda *x: method(*(np.asarray(a)[..., *spare_axes] for a in x))[..., *self._index]
