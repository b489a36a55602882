"""Checks of hyperparameters and options. Each returns the clean value or names the argument."""

from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np

from ._types import Floats


def finite(name: str, value: Any) -> float:
    if hasattr(value, "__array__") and np.ndim(value) == 0:
        value = np.asarray(value).item()
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be one number, got {value!r}.")
    if not np.isfinite(float(value)):
        raise ValueError(f"{name} must be finite, got {value}.")
    return float(value)


def positive(name: str, value: Any) -> float:
    number = finite(name, value)
    if number <= 0:
        raise ValueError(f"{name} must be positive, got {number:g}.")
    return number


def probability(name: str, value: Any) -> float:
    number = finite(name, value)
    if not 0 < number < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1, got {number:g}.")
    return number


def whole(name: str, value: Any, minimum: int = 1) -> int:
    number = finite(name, value)
    if not number.is_integer() or number < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, got {value}.")
    return int(number)


def one_of[T](name: str, value: T, choices: Collection[T]) -> T:
    if not any(type(value) is type(choice) and value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
    return value


def finite_array(name: str, value: Any) -> Floats:
    """A read-only copy, so that a prior stays as it was made."""
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold numbers, got {value!r}.") from error
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, got {array}.")
    array.flags.writeable = False
    return array


def positive_array(name: str, value: Any) -> Floats:
    array = finite_array(name, value)
    if (array <= 0).any():
        raise ValueError(f"{name} must be positive, got {array}.")
    return array


def positive_definite(name: str, value: Any, size: int) -> Floats:
    matrix = finite_array(name, value)
    if matrix.shape != (size, size):
        raise ValueError(f"{name} must have shape {(size, size)}, got {matrix.shape}.")
    if (np.diag(matrix) > 0).all():
        # Judged as correlations, so that the columns' units do not matter.
        spread = np.sqrt(np.diag(matrix))
        correlation = matrix / np.outer(spread, spread)
        symmetric = np.allclose(correlation, correlation.T, rtol=0, atol=1e-10)
        if symmetric and np.linalg.eigvalsh(correlation)[0] > size * np.finfo(float).eps:
            return finite_array(name, (matrix + matrix.T) / 2)
    raise ValueError(f"{name} must be symmetric and positive definite, got {matrix.tolist()}.")
