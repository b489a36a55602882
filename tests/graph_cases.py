"""Generated graphs, and plain ways to evaluate and differentiate them."""

import numpy as np
from hypothesis import strategies as st

from exactbayes.graph.node import Program, constant
from exactbayes.graph.operations import arrays
from exactbayes.graph.operations.elementwise import elementwise

SEEDS = st.integers(0, 2**32 - 1)
ROWS = 12
_BOUNDED = ["sigmoid", "tanh", "sin", "arctan", "erf", "softplus", "arcsinh", "neg", "ndtr"]


def smooth_rows(rng, x, depth):
    """A random node of ROWS elements. Its constants have few values, so that some rows agree."""

    def few(*shape):
        return constant(rng.integers(-1, 2, shape) / 2)

    if not depth:
        if rng.random() < 0.5:
            return arrays.take(x, rng.integers(x.size, size=ROWS))
        product = arrays.matmul(few(ROWS, x.size), arrays.reshape(x, (x.size, 1)))
        return arrays.reshape(product, (ROWS,))
    a, b = smooth_rows(rng, x, depth - 1), smooth_rows(rng, x, rng.integers(depth))
    pairs = arrays.assemble([a, b], lambda parts: np.stack(parts, axis=1))
    match rng.integers(9):
        case 0:
            return elementwise(rng.choice(["add", "sub", "mul"]), a, rng.choice([b, few(ROWS)]))
        case 1:
            return elementwise("switch", constant(rng.random(ROWS) < 0.5), a, b)
        case 2:
            return arrays.reduce(rng.choice(["sum", "prod", "logsumexp"]), pairs, [1])
        case 3:
            return arrays.take(arrays.log_softmax(pairs, [1]), rng.integers(2 * ROWS, size=ROWS))
        case 4:
            return arrays.scatter(a, rng.integers(ROWS, size=ROWS), (ROWS,))
        case 5:
            return arrays.take(arrays.cumsum(pairs, 1), rng.integers(2 * ROWS, size=ROWS))
        case 6:
            return arrays.take(pairs, rng.integers(2 * ROWS, size=ROWS))
    return elementwise(rng.choice(_BOUNDED), a)


def value(node, point):
    given = {unknown: np.asarray(x)[None, None] for unknown, x in point.items()}
    return Program([node])(given)[0][0, 0]


def total(terms, point):
    pairs = [(value(term, point), value(weight, point)) for term, weight in terms.items()]
    return sum(np.sum(np.where(weight == 0, 0, term) * weight) for term, weight in pairs)


def differences(function, x, step=1e-3):
    """The gradient, by the central difference of five points."""

    def along(way):
        near, far = (function(x + k * way) - function(x - k * way) for k in (step, 2 * step))
        return (8 * near - far) / (12 * step)

    return np.reshape([along(way.reshape(x.shape)) for way in np.eye(x.size)], x.shape)
