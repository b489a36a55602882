"""Functions of arrays that NumPy and SciPy lack, or that they compute with a loss of digits."""

import numpy as np
from scipy import special

from ..node import Array

#: Past this, the hazard less x has lost two digits, and so many levels of the fraction have all.
_FAR, _LEVELS = 10.0, 16


def softplus(x: Array) -> Array:
    """log(1 + exp x), in two passes over one array. Where exp x overflows, it is x."""
    result = np.empty(np.shape(x))
    with np.errstate(over="ignore"):
        np.log1p(np.exp(x, out=result), out=result)
    if not result.max(initial=0) < np.inf:
        np.copyto(result, x, where=np.isinf(result))
    return result


def log_softplus(x: Array) -> Array:
    """Far to the left softplus is exp, to every digit, and then it underflows."""
    result = softplus(x)
    np.log(result, out=result)
    np.copyto(result, x, where=x < np.log(np.finfo(float).eps))
    return result


def log1mexp(x: Array) -> Array:
    """log(1 − exp x), by whichever form keeps its digits (Mächler 2012)."""
    x = np.asarray(x)
    result, is_far = np.empty(x.shape), x < -np.log(2)
    result[is_far], result[~is_far] = np.log1p(-np.exp(x[is_far])), np.log(-np.expm1(x[~is_far]))
    return result


def weigh(weight: Array, x: Array) -> Array:
    """A product in which a weight of zero silences even an infinite or undefined ``x``."""
    product = np.multiply(weight, x, dtype=float)
    return np.where(weight == 0, 0.0, product) if _has_nan(product) else product


def chain(a: Array, b: Array) -> Array:
    """The chain rule's product, in which a zero on either side silences the other."""
    product = np.multiply(a, b, dtype=float)
    return np.where((a == 0) | (b == 0), 0.0, product) if _has_nan(product) else product


def _has_nan(x: Array) -> bool:
    return bool(np.isnan(x.max(initial=0)))


def hazard(x: Array) -> Array:
    """The standard Normal's density over its upper tail."""
    return np.sqrt(2 / np.pi) / special.erfcx(x / np.sqrt(2))


def mean_excess(x: Array) -> Array:
    """E[Z − x | Z > x] for a standard Normal, which is its hazard less x.

    Far out it is Laplace's continued fraction (Abramowitz and Stegun 1964, 26.2.14).
    """
    result, is_far = hazard(x) - x, x > _FAR
    far, fraction = x[is_far], np.zeros(())
    for level in range(_LEVELS, 0, -1):
        fraction = level / (far + fraction)
    result[is_far] = fraction
    return result


def polygamma(order: Array, x: Array) -> Array:
    return special.polygamma(order.astype(int), x)
