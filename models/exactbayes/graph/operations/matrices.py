"""Linear algebra on stacks of matrices, in which one that fails gives NaN and spares the rest."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from ..dependence import Dependence
from ..node import Array, Node, Operation, apply

#: A stack in which some matrix fails is tried again in so many pieces. Arbitrary.
_PIECES = 16
#: Past this size, LAPACK on one triangle at a time is quicker than NumPy on the whole stack.
_SMALL = 12
#: A factorisation of size n does n / 3 steps for each entry, and LAPACK does about eight at once.
_STEPS_AN_ENTRY = 1 / 24
#: The rounding of a determinant, beside Hadamard's bound on it: some hundreds of roundings.
_ROUNDING = 1e-13

_MATRIX = Operation("matrix", dependence=Dependence.along_axes, smoothness="polynomial")
_INVERSE = replace(_MATRIX, pole=lambda node: of_matrix(_sure_determinant, node.inputs[0]))


def _each_that_works(function: Callable[[Array], Array], stack: Array) -> Array:
    try:
        return function(stack)
    except np.linalg.LinAlgError:
        matrices = stack.reshape(-1, *stack.shape[-2:])
        if len(matrices) == 1:
            return np.full(stack.shape, np.nan)
        parts = np.array_split(matrices, min(len(matrices), _PIECES))
        return np.concatenate([_each_that_works(function, p) for p in parts]).reshape(stack.shape)


def cholesky(stack: Array) -> Array:
    return _each_that_works(np.linalg.cholesky, stack)


def inverse(stack: Array) -> Array:
    return _each_that_works(np.linalg.inv, stack)


def lower_inverse(stack: Array) -> Array:
    """The inverses of the matrices' lower triangles."""
    size = stack.shape[-1]
    result = np.zeros(stack.shape)
    if size > _SMALL:
        for at in np.ndindex(stack.shape[:-2]):
            upper, failed = lapack.dtrtri(stack[at].T)
            result[at] = np.nan if failed else np.tril(upper.T)
        return result
    for i in range(size):
        result[..., i, :] = -np.einsum("...j,...jk->...k", stack[..., i, :i], result[..., :i, :])
        result[..., i, i] = 1
        result[..., i, :] /= stack[..., i, i, None]
    return result


def of_matrix(function: Callable[[Array], Array], x: Node) -> Node:
    """A function of each matrix in the last two axes."""
    op, axes = _INVERSE if function is inverse else _MATRIX, (len(x.shape) - 2, len(x.shape) - 1)
    node = apply(op, function, [x], detail=axes, key=function)
    node.cost = x.size * (4 + x.shape[-1] * _STEPS_AN_ENTRY)
    return node


def determinant_sign(stack: Array) -> Array:
    return np.linalg.slogdet(stack).sign


def log_determinant(stack: Array) -> Array:
    return np.linalg.slogdet(stack).logabsdet


def _sure_determinant(stack: Array) -> Array:
    """NaN where its sign may be rounding: beside Hadamard's bound, it has no digits left."""
    determinant, bound = np.linalg.det(stack), np.linalg.norm(stack, axis=-1).prod(axis=-1)
    return np.where(np.abs(determinant) > _ROUNDING * bound, determinant, np.nan)
