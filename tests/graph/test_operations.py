"""Each operation, over types and flags, gives what PyTensor's own Python code gives."""

import warnings

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from exactbayes.graph.bounds import bounds_of
from exactbayes.graph.node import Program, unknown
from exactbayes.graph.reading.pytensor_ops import OPERATIONS
from exactbayes.graph.reading.reference import PlainEvaluator, Source
from exactbayes.graph.reading.translate import Translator

FLOATS, WHOLE = ["float64", "float32"], ["int64", "int32", "int8", "uint8", "bool"]
#: The first fixes the graph's examples. The others are evaluated together, as a batch.
POINTS = 3
UNCOMPILED = pytensor.compile.Mode("py", None)


class Case:
    """Makes the inputs of one expression. Each is a constant, or an unknown with a few values."""

    def __init__(self, rng):
        self.rng, self.values = rng, {}

    def one_of(self, *options):
        return options[self.rng.integers(len(options))]

    def flag(self):
        return self.one_of(False, True)

    def given(self, values):
        if self.values and self.rng.random() < 0.3:
            return pt.constant(values[0], dtype=values.dtype.name)
        x = pt.tensor(dtype=values.dtype.name, shape=values.shape[1:])
        self.values[x] = values
        return x

    def array(self, shape=None, dtypes=FLOATS + WHOLE):
        shape = self.one_of((), (3,), (2, 3), (2, 1)) if shape is None else shape
        dtype, size = self.one_of(*dtypes), (POINTS, *shape)
        if dtype in FLOATS:
            values = self.one_of(self.rng.normal(0, 2, size), self.rng.integers(-4, 5, size) / 2)
        else:
            values = self.rng.integers(*self.one_of((0, 2), (-3, 4), (-120, 120)), size)
        return self.given(self.one_of(values, np.abs(values)).astype(dtype))

    def index(self, length, shape=()):
        return self.given(self.rng.integers(-length, length, (POINTS, *shape)))

    def cube(self):
        return self.array(self.one_of((2, 3, 4), (2, 1, 3), (3, 3, 3)))

    def axes(self):
        return self.one_of(None, 0, 1, -1, (0, 2), (-1, 1))

    def matrix(self):
        """Not symmetric, and positive definite whichever triangle is read."""
        shape = self.one_of((3, 3), (2, 3, 3), (1, 3, 3))
        values = self.rng.integers(-2, 3, (POINTS, *shape)) + 9 * np.eye(3)
        return self.given(values.astype(self.one_of(*FLOATS, "int64")))

    def right_side(self):
        shape, ndim = self.one_of(((3,), 1), ((2, 3), 1), ((3, 2), 2), ((2, 3, 4), 2))
        return {"b": self.array(shape, FLOATS), "b_ndim": ndim}

    def place(self):
        """An index into an array of shape (3, 3, 3)."""
        mask, every = np.array([True, False, True]), slice(None)
        return self.one_of(
            lambda: self.index(3),
            lambda: (slice(None, None, -1), self.index(3)),
            lambda: (self.index(3, (4,)), every, self.index(3, (4,))),
            lambda: (every, self.index(3, (2, 1)), self.index(3, (2,))),
            lambda: (None, ..., self.index(3, (2,))),
            lambda: (self.index(3), slice(1, None), [0, 0, 2]),
            lambda: ([1, 1, -1], slice(2)),
            lambda: (mask, every, 1),
            lambda: np.eye(3, dtype=bool),
        )()


UNARY = """abs neg sign sqr sqrt reciprocal exp exp2 expm1 log log2 log10 log1p sigmoid softplus
    log1mexp tanh sin cos arctan arcsinh erf erfc erfcx erfinv gammaln gamma psi i0 floor ceil trunc
    round isnan isinf identity zeros_like"""
BINARY = """add sub mul true_div int_div mod pow maximum minimum lt le gt ge eq neq second arctan2
    logaddexp isclose gammainc"""
#: Functions of these are rewritten, and their bounds decide which rewrites are made.
INNER = [pt.exp, pt.sigmoid, pt.sqrt, pt.log, pt.neg, pt.abs, pt.sqr, pt.log1p, pt.reciprocal]
INNER += [lambda x: 1 - x, lambda x: 1 + x, lambda x: 0 * x, lambda x: x**2, lambda x: x**0.5]
INNER += [lambda x: x * x, lambda x: x - x, lambda x: 1 / x, lambda x: pt.erfc(x) / 2, pt.sum]


def nested(c):
    def chain():
        x = c.array(dtypes=["float64"])
        for _ in range(c.one_of(1, 2)):
            x = c.one_of(*INNER)(x)
        return x

    joined = c.one_of(pt.add, pt.mul, pt.true_div, pt.pow, pt.maximum, lambda a, _: a)
    return c.one_of(*INNER)(joined(chain(), chain()))


def updated(c):
    x = c.array((3, 3, 3))
    part, y = x[c.place()], c.array((), [x.dtype])
    y = c.one_of(y, y * pt.arange(part.shape[-1]).astype(x.dtype))
    return pt.inc_subtensor(part, y, set_instead_of_inc=c.flag(), ignore_duplicates=c.flag())


def looped(c):
    dtype = c.one_of("float64", "int8", "int64")
    start, rows, weight = (c.array(shape, [dtype]) for shape in [(3, 2), (5, 2), ()])
    return pytensor.scan(
        lambda now, then, old, last, a, w: [old * w + last - now, a + then, now > last],
        sequences={"input": rows, "taps": [0, -1]},
        outputs_info=[{"initial": start, "taps": [-3, -1]}, start[0], None],
        non_sequences=weight,
        go_backwards=c.flag(),
        return_updates=False,
    )


def sparse_product(c):
    values = np.array([[0, 2, 0], [-1, 0, 3]], c.one_of("float64", "int64"))
    matrix = pytensor.sparse.as_sparse(c.one_of(sparse.csr_matrix, sparse.csc_matrix)(values))
    return c.one_of(
        lambda: pytensor.sparse.structured_dot(matrix, c.array((3, 2))),
        lambda: pytensor.sparse.dot(matrix, c.array(c.one_of((3,), (3, 2)))),
        lambda: pytensor.sparse.dot(c.array(c.one_of((2,), (4, 2))), matrix),
    )()


def branches(c):
    x = c.array()
    return pytensor.ifelse(c.array((), WHOLE), x, c.array(x.type.shape, [x.dtype]))


def product(c):
    shapes = c.one_of([(3,), (3,)], [(2, 3), (3,)], [(3,), (3, 2)], [(4, 2, 3), (3, 2)])
    return c.one_of(pt.dot, pt.matmul)(*map(c.array, shapes))


def solved(c):
    structure = c.one_of("gen", "sym", "her", "pos", "tridiagonal", "diagonal", "upper triangular")
    return pt.linalg.solve(c.matrix(), assume_a=structure, lower=c.flag(), **c.right_side())


def one_of_names(names, module=pt):
    return lambda c: getattr(module, c.one_of(*names.split()))


CASES = {
    "unary": lambda c: one_of_names(UNARY)(c)(c.array()),
    "binary": lambda c: one_of_names(BINARY)(c)(c.array(), c.array()),
    "nested": nested,
    # Python's code, unlike the compilers, works out the first two terms in their own types.
    "many terms": lambda c: c.one_of(pt.add, pt.mul)(
        c.array(None, ["float64", "int64"]), c.array(), c.array()
    ),
    "bits": lambda c: one_of_names("and_ or_ xor")(c)(~c.array(None, WHOLE), c.array(None, WHOLE)),
    "cast": lambda c: abs(c.array() % 100).astype(c.one_of(*FLOATS, *WHOLE)),
    "choices": lambda c: c.one_of(pt.switch, pt.clip)(c.array(), c.array(), c.array()),
    "x log y": lambda c: one_of_names("xlogy xlog1py", pt.special)(c)(c.array(), c.array()),
    "reductions": lambda c: one_of_names("sum prod max min all any mean var argmax logsumexp")(c)(
        c.cube(), axis=c.axes(), keepdims=c.flag()
    ),
    "typed sum": lambda c: c.one_of(pt.sum, pt.prod)(
        c.array((2, 3), WHOLE), axis=c.one_of(0, None), dtype=c.one_of("int8", "float64")
    ),
    "softmax": lambda c: one_of_names("softmax log_softmax", pt.special)(c)(c.cube(), c.axes()),
    "running": lambda c: c.one_of(pt.cumsum, pt.cumprod)(c.array((2, 3)), c.one_of(None, 0, -1)),
    "running, then used": lambda c: pt.cumsum(c.array((4,))) * c.array((4,)),
    "moves": lambda c: c.one_of(
        lambda x: x.dimshuffle(2, "x", 0, 1),
        lambda x: x.reshape((-1, x.shape[0])),
        lambda x: pt.repeat(x, c.one_of(2, 1), axis=c.one_of(None, 0, -1)),
        lambda x: pt.repeat(x[0, 0, :3], [2, 0, 1]),
        lambda x: pt.diagonal(x, c.one_of(-1, 0, 1), *c.one_of((0, 1), (2, 0), (-1, -2))),
        lambda x: pt.split(x, [1, x.shape[-1] - 1], n_splits=2, axis=c.one_of(2, -1)),
        lambda x: pt.broadcast_to(x, (2, *x.shape)),
        lambda x: pt.pad(x[0], 1, mode=c.one_of("constant", "edge")),
        lambda x: pt.tril(pt.roll(x, 1, axis=0)),
        lambda x: pt.sort(pytensor.gradient.zero_grad(x), axis=c.one_of(0, -1)),
    )(c.cube()),
    "joins": lambda c: c.one_of(pt.stack, pt.concatenate)(
        [c.array((2, 3)), c.array((2, 3))], axis=c.one_of(0, -1)
    ),
    "vector": lambda c: pt.stack([c.array(()), c.array(()), c.array(())]),
    "range": lambda c: c.array(()) * pt.arange(*c.one_of((4,), (5, 0, -2), (0.5, 2, 0.25))),
    "index": lambda c: c.array((3, 3, 3))[c.place()],
    "update": updated,
    "product": product,
    "sparse product": sparse_product,
    "solve": solved,
    "triangular solve": lambda c: pt.linalg.solve_triangular(
        c.matrix(), lower=c.flag(), unit_diagonal=c.flag(), trans=c.one_of(0, 1), **c.right_side()
    ),
    "cholesky": lambda c: pt.linalg.cholesky(c.matrix(), lower=c.flag()),
    "cholesky solve": lambda c: pt.linalg.cho_solve((c.matrix(), c.flag()), **c.right_side()),
    "of a matrix": lambda c: one_of_names("inv det slogdet", pt.linalg)(c)(-c.matrix()),
    "if": branches,
    "scan": looped,
}


def pytensors_own(write, case):
    """The outputs and their values at each point, or None if PyTensor refuses the case."""
    try:
        outputs = write(case)
        outputs = list(outputs) if isinstance(outputs, list | tuple) else [outputs]
        function = pytensor.function(
            list(case.values), outputs, UNCOMPILED, on_unused_input="ignore"
        )
        return outputs, [function(*(x[i] for x in case.values.values())) for i in range(POINTS)]
    except (TypeError, ValueError, NotImplementedError, ZeroDivisionError):
        return None


def assert_as_pytensor(write, rng):
    case = Case(rng)
    while not (theirs := pytensors_own(write, case)):
        case = Case(rng)
    outputs, expected = theirs
    unknowns = {x: unknown("x", v[0], bounds_of(v)) for x, v in case.values.items()}
    if any(
        np.max(value) >= 2**63 for each in expected for value in each if value.dtype == "uint64"
    ):
        return  # These are refused.
    nodes = list(map(Translator(unknowns), outputs))
    batch = {u: case.values[x].astype(u.example.dtype)[:, None] for x, u in unknowns.items()}
    ours, reference = Program(nodes)(batch), PlainEvaluator(Source(), with_errors=True)
    for i, values in enumerate(expected):
        results = reference(outputs, {x: v[i, ...] for x, v in case.values.items()})
        for node, found, result, value in zip(nodes, ours, results, values, strict=True):
            value, found = np.asarray(value, float), found[i % len(found), 0].astype(float)
            error = np.broadcast_to(0 if result.error is None else result.error, value.shape)
            assert found.shape == value.shape
            for each in (found, np.asarray(result.value, float)):
                is_same = (each == value) | (np.isnan(each) & np.isnan(value)) | np.isinf(error)
                assert (is_same | (abs(each - value) <= 10 * error + 1e-12 * abs(value))).all()
            if node.bounds.finite:
                slack = 1e-12 * np.abs(found)
                is_inside = (found >= node.bounds.closure.lower - slack) & (
                    found <= node.bounds.closure.upper + slack
                )
                assert (is_inside | np.isinf(error)).all()


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=4)
@given(seed=st.integers(0, 2**32))
@pytensor.config.change_flags(cxx="", mode="FAST_COMPILE")
def test_an_operation_is_pytensors(name, seed):
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        assert_as_pytensor(CASES[name], np.random.default_rng(seed))


@pytensor.config.change_flags(cxx="", mode="FAST_COMPILE")
def test_a_planted_error_is_found(monkeypatch):
    monkeypatch.setitem(OPERATIONS, "Max", OPERATIONS["Min"])
    with pytest.raises(AssertionError):
        assert_as_pytensor(lambda c: c.array((9,), FLOATS).max(), np.random.default_rng(0))
