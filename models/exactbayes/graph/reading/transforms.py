"""Maps from the real line onto a variable's support, in forms that suit quadrature."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.logprob import transforms as basic_transforms

from ..bounds import Bounds
from ..internals import default_transform
from ..node import Node, constant
from ..operations import arrays
from ..operations.elementwise import add, elementwise, exp, log, mul, neg, restricted, sub
from .translate import Translator

#: The log ratio below which two ordered values count as close. It decides only the efficiency.
_CLOSE_RATIO = 0.25


def chosen_transform(given: Any, rv: Any, shape: tuple[int, ...]) -> Any:
    """The transform to integrate through: the model's, unless another has the same range."""
    transform = given or default_transform(rv)
    is_circular = getattr(transform, "name", None) == transforms.circular.name
    if is_circular and hasattr(rv.type, "dims"):
        # Importing this changes PyTensor's settings, so only a model that has done so gets here.
        from pymc.dims.distributions.transforms import IntervalTransform

        return IntervalTransform(-np.pi, np.pi)
    if is_circular:
        return transforms.Interval(-np.pi, np.pi)
    if ordering := _ordering_of_positives(transform):
        return OrderedRatios(ascending=ordering.ascending)
    is_packed = type(transform) is transforms.CholeskyCovPacked
    return ScalesAndAngles(shape[-1]) if is_packed else transform


def _ordering_of_positives(transform: Any) -> Any:
    """The ordering, if the transform is one onto positive numbers, alone or after a logarithm."""
    *before, last = getattr(transform, "transform_list", [transform])
    if type(last) is not transforms.Ordered:
        return None
    needed = [] if last.positive else [basic_transforms.LogTransform]
    return last if list(map(type, before)) == needed else None


def stand_in(rv: Any, shape: tuple[int, ...]) -> Any:
    """An input of PyTensor's for a variable on either scale."""
    return rv.type.clone(dtype="float64", shape=shape)()


def transformed(u: Node, transform: Any, rv: Any, translate: Translator) -> tuple[Node, Node]:
    """A variable and its log Jacobian. Common transforms get forms that keep their digits."""
    inputs = rv.owner.inputs
    if transform is None:
        return u, constant(0.0)
    if type(transform) is basic_transforms.SimplexTransform:
        return simplex(u)
    if type(transform) in (basic_transforms.IntervalTransform, transforms.Interval):
        lower, upper = (
            elementwise("float", translate(pt.as_tensor(end)))
            for end in transform.get_a_and_b(inputs)[:2]
        )
        if lower.bounds.finite and upper.bounds.finite:
            return interval(u, lower, upper)
    free = stand_in(rv, u.shape)
    translate.known[free] = u
    value, log_jacobian = transform.backward(free, *inputs), transform.log_jac_det(free, *inputs)
    return translate(value), translate(log_jacobian)


def simplex(u: Node) -> tuple[Node, Node]:
    """PyMC's map onto chances and its log Jacobian, through logarithms that never underflow."""
    last = arrays.reshape(neg(arrays.reduce("sum", u, [-1])), (*u.shape[:-1], 1))
    logs = arrays.log_softmax(arrays.assemble([u, last], lambda p: np.concatenate(p, -1)), [-1])
    return exp(logs), add(arrays.reduce("sum", logs, [-1]), np.log(logs.shape[-1]))


def interval(u: Node, lower: Node, upper: Node) -> tuple[Node, Node]:
    """PyMC's map between two finite bounds and its log Jacobian, as a monotone chain."""
    share, width = elementwise("sigmoid", u), sub(upper, lower)
    value = restricted(
        add(lower, mul(width, share)), Bounds(lower.bounds.lower, upper.bounds.upper)
    )
    return value, add(log(width), add(log(share), log(sub(1, share))))


class OrderedRatios:
    """Ordered positive numbers, from the log of the least and the log ratio of each to the last.

    Rates and scales are near Normal in their logarithms. PyMC takes the logarithm of each gap,
    which draws the side towards the neighbour out into a long tail. A softplus does so only where
    two values are close.
    """

    def __init__(self, *, ascending: bool) -> None:
        self._order = slice(None, None, 1 if ascending else -1)

    def forward(self, value: Any, *_: Any) -> Any:
        logs = pt.log(value[..., self._order])
        steps = (logs[..., 1:] - logs[..., :-1]) / _CLOSE_RATIO
        return pt.concatenate([logs[..., :1], steps + pt.log1mexp(-steps)], axis=-1)

    def _logs(self, u: Any) -> Any:
        steps = _CLOSE_RATIO * pt.softplus(u[..., 1:])
        return pt.concatenate([u[..., :1], steps], axis=-1).cumsum(axis=-1)

    def backward(self, u: Any, *_: Any) -> Any:
        return pt.exp(self._logs(u))[..., self._order]

    def log_jac_det(self, u: Any, *_: Any) -> Any:
        log_slopes = np.log(_CLOSE_RATIO) - pt.softplus(-u[..., 1:])
        return self._logs(u).sum(axis=-1) + log_slopes.sum(axis=-1)


class ScalesAndAngles:
    """A packed Cholesky factor, from each row's log length and its direction.

    PyMC leaves the entries below the diagonal as they are, and they shrink with the row's length: a
    funnel. Here a row is length × (sinh u, 1) / ‖(sinh u, 1)‖, so lengths and angles vary apart.
    """

    def __init__(self, entries: int) -> None:
        self._rows, columns = np.tril_indices(int(np.sqrt(2 * entries)))
        self._on_diagonal = self._rows == columns
        self._diagonal = np.flatnonzero(self._on_diagonal)[self._rows]
        self._same_row = (self._rows[:, None] == self._rows).astype(float)

    def _directions(self, u: Any) -> tuple[Any, Any]:
        direction = pt.switch(self._on_diagonal, 1.0, pt.sinh(u))
        return direction, pt.log(direction**2 @ self._same_row) / 2

    def forward(self, value: Any, *_: Any) -> Any:
        log_length = pt.log(value**2 @ self._same_row) / 2
        return pt.switch(
            self._on_diagonal, log_length, pt.arcsinh(value / value[..., self._diagonal])
        )

    def backward(self, u: Any, *_: Any) -> Any:
        direction, log_norm = self._directions(u)
        return direction * pt.exp(u[..., self._diagonal] - log_norm)

    def log_jac_det(self, u: Any, *_: Any) -> Any:
        stretch = pt.switch(self._on_diagonal, 0.0, pt.log(pt.cosh(u)))
        return (u[..., self._diagonal] - self._directions(u)[1] + stretch).sum(axis=-1)
