"""Elementwise functions: how each is computed, and what bounds its values."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from . import bounds as b
from .bounds import BELOW_ONE, POSITIVE, REAL, TINY, Bounds
from .node import Array


def softplus(x: Array) -> Array:
    return np.log1p(np.exp(-np.abs(x))) + np.maximum(x, 0)


def log1mexp(x: Array) -> Array:
    return np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


def weigh(weight: Array, x: Array) -> Array:
    """A product in which a weight of zero silences even an infinite or undefined ``x``."""
    return np.where(weight == 0, 0.0, weight * x)


FUNCTIONS: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "weigh": weigh,
    "div": np.divide,
    "neg": np.negative,
    "pow": np.power,
    "sqr": np.square,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "sign": np.sign,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "sigmoid": special.expit,
    "softplus": softplus,
    "log1mexp": log1mexp,
    "ndtr": special.ndtr,
    "logndtr": special.log_ndtr,
    "tanh": np.tanh,
    "gammaln": special.gammaln,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "switch": np.where,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "isnan": np.isnan,
    "isinf": np.isinf,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "invert": np.invert,
    "mod": np.mod,
    "float": lambda x: x.astype(float),
    "integer": lambda x: x.astype(np.int64),
}

#: The inverses of functions that rise. Beyond a function's range they give ±∞.
INVERSES: dict[str, Callable[[Array], Array]] = {
    "exp": lambda y: np.log(np.maximum(y, 0)),
    "expm1": lambda y: np.log1p(np.maximum(y, -1)),
    "log": np.exp,
    "log1p": np.expm1,
    "sqrt": lambda y: y * np.abs(y),
    "sigmoid": lambda y: special.logit(np.clip(y, 0, 1)),
    "softplus": lambda y: y + log1mexp(-np.maximum(y, 0)),
    "ndtr": lambda y: special.ndtri(np.clip(y, 0, 1)),
    "tanh": lambda y: np.arctanh(np.clip(y, -1, 1)),
}


def _rising(name: str, image: Bounds) -> Callable[[Bounds], Bounds]:
    return partial(b.increasing, FUNCTIONS[name], image=image)


def _of_two(choose: Any) -> Callable[[Bounds, Bounds], Bounds]:
    def of_two(x: Bounds, y: Bounds) -> Bounds:
        # What has no finite bounds may be a NaN, which would pass through.
        if not all(each.finite or each.lower == each.upper for each in (x, y)):
            return b.ANYTHING
        return Bounds(choose(x.lower, y.lower), choose(x.upper, y.upper))

    return of_two


def _root(x: Bounds) -> Bounds:
    return _rising("sqrt", Bounds(0, b.HUGE))(x) if x.lower >= 0 else b.ANYTHING


BOUNDS: dict[str, Callable[..., Bounds]] = {
    "add": b.add,
    "sub": lambda x, y: b.add(x, y.negated()),
    "mul": b.multiply,
    "weigh": b.multiply,
    "div": lambda x, y: b.multiply(x, b.reciprocal(y)),
    "neg": Bounds.negated,
    "pow": b.power,
    "sqr": lambda x: b.multiply(b.absolute(x), b.absolute(x)),
    "sqrt": _root,
    "abs": b.absolute,
    "sign": lambda x: Bounds(np.sign(x.lower), np.sign(x.upper)) if x.finite else b.ANYTHING,
    "exp": _rising("exp", POSITIVE),
    "expm1": _rising("expm1", Bounds(-BELOW_ONE, b.HUGE)),
    "log": b.logarithm,
    "log1p": lambda x: REAL if x.finite and x.lower > -1 else b.ANYTHING,
    "sigmoid": _rising("sigmoid", Bounds(TINY, BELOW_ONE)),
    "softplus": _rising("softplus", POSITIVE),
    "log1mexp": lambda x: b.NEGATIVE if x.finite and x.upper < 0 else b.ANYTHING,
    "ndtr": _rising("ndtr", Bounds(TINY, BELOW_ONE)),
    "logndtr": _rising("logndtr", b.NEGATIVE),
    "tanh": _rising("tanh", Bounds(-BELOW_ONE, BELOW_ONE)),
    "gammaln": lambda x: REAL if x.positive else b.ANYTHING,
    "sin": lambda x: Bounds(-1, 1) if x.finite else b.ANYTHING,
    "cos": lambda x: Bounds(-1, 1) if x.finite else b.ANYTHING,
    **dict.fromkeys(
        ["arctan", "arcsinh", "sinh", "cosh", "erf"], lambda x: REAL if x.finite else b.ANYTHING
    ),
    "maximum": _of_two(max),
    "minimum": _of_two(min),
    "switch": lambda _, x, y: b.union(x, y),
    "lt": b.less,
    "le": b.at_most,
    "eq": b.equal,
    "isnan": lambda x: Bounds(0, not x.finite),
    "isinf": lambda x: Bounds(0, not x.finite),
    "float": lambda x: x,
    "integer": lambda x: Bounds(np.trunc(x.lower), np.trunc(x.upper)),
}
