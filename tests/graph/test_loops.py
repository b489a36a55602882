"""Scans as loops and stacked maps, held to PyTensor's values and to their written-out steps."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest

import exactbayes as eb
from exactbayes.graph.affine import Enclosure, enclose
from exactbayes.graph.concavity import is_concave
from exactbayes.graph.dependence import Dependence
from exactbayes.graph.node import Program, ancestors, unknown
from exactbayes.graph.operations import instructions
from exactbayes.graph.operations.elementwise import mul
from exactbayes.graph.reading import scans
from exactbayes.graph.reading.model import ModelGraph
from exactbayes.graph.reading.translate import Translator
from exactbayes.graph.singularities import branches, divisors
from exactbayes.graph.terms import is_affine, weighted_terms
from exactbayes.solver.plan import make_plan
from solver_cases import solved

STEPS = 20
DATA = np.sin(np.arange(STEPS) * 1.7)
GAPS = np.where(np.arange(STEPS) % 6 == 2, np.nan, DATA)
KINDS = np.arange(STEPS) ** 2 % 3
#: Two parameters, and a shock for each step.
A, Z = pt.vector("a", shape=(2,)), pt.vector("z", shape=(STEPS,))


def scan(step, sequences=(), first=None, **options):
    sequences = [pt.as_tensor(x) for x in sequences]
    return pytensor.scan(step, sequences, first, return_updates=False, **options)


def forward(a, z):
    logs = pt.log(pt.stack([[pt.sigmoid(a[0]), pt.sigmoid(-a[0])], [0.0, 1.0]]))
    rows = -((z[:, None] - a) ** 2)
    first = pt.as_tensor(np.array([0, -np.inf]))
    return scan(lambda row, last: pt.logsumexp(last[:, None] + logs, axis=0) + row, [rows], first)


def scaled_forward(a, z):
    def step(row, last, total):
        joint = (last @ pt.as_tensor([[0.8, 0.2], [0.4, 0.6]]).astype(float)) * pt.exp(row)
        return joint / joint.sum(), total + pt.log(joint.sum())

    return scan(step, [z[:, None] * a], [pt.exp(a), a[0]])


def many_functions(x, shock, a):
    inside = pt.tanh(x) - pt.sigmoid(a[0] * x) + pt.softplus(x) ** pt.sigmoid(a[1])
    return pt.log1p(pt.exp(-(x**2))) + pt.sqrt(pt.exp(shock) + inside**2) / 3 - pt.log(2 + x**2)


#: Each has one compiled loop.
LOOPS = {
    "variance": lambda a, z: scan(
        lambda y, v: pt.exp(a[0]) + (y - a[1]) ** 2 + 0.5 * v, [DATA], pt.exp(z[0])
    ),
    "lags": lambda a, z: scan(
        lambda e, old, last: a[0] * old - last / 2 + e, [z], {"initial": z[:3], "taps": [-3, -1]}
    ),
    "two states": lambda a, z: scan(
        lambda e, level, old, trend: [level + trend * a[0], old / 2 + level / 9 - e, e * level],
        [z],
        [z[0], {"initial": z[1:3], "taps": [-2, -1]}, None],
    ),
    "resets": lambda a, z: scan(lambda k, e, x: k * (x * a[0]) + e, [1.0 * KINDS, z], a[1]),
    "gaps": lambda a, z: scan(
        lambda y, x: pt.switch(pt.isnan(y), x, x + pt.sigmoid(a[0]) * (y - x)), [GAPS], z[0]
    ),
    "backwards": lambda a, z: scan(lambda e, x: x[::-1] * a + e, [z], a, go_backwards=True),
    "forward algorithm": forward,
    "scaled forward algorithm": scaled_forward,
    "many functions": lambda a, z: scan(lambda e, x: many_functions(x, e, a), [z], a[0]),
}
#: These need no loop at all.
MAPS = {
    "density": lambda a, z: scan(
        lambda x, last: pm.logp(pm.Normal.dist(a[0] * last, pt.exp(a[1])), x), [z[1:], z]
    ),
    "index": lambda a, z: scan(lambda t, k: z[t] * a[k % 2], [np.arange(STEPS), KINDS]),
    "counter": lambda a, z: scan(lambda t: [t + 1, z[t]], [], [np.int64(0), None], n_steps=STEPS)[
        1
    ],
    "total": lambda a, z: scan(lambda e, total: e**2 + total - a[0], [z], a[1]),
    "product": lambda a, z: scan(lambda e, x: x * pt.exp(e), [z], a[1]),
    "copy": lambda a, z: scan(lambda e, last: [e, e - last], [z], [a[0], None]),
    "mask": lambda a, z: scan(lambda y, e: pt.switch(pt.isnan(y), 0, (y - e) ** 2), [GAPS, z]),
    "matrices": lambda a, z: scan(
        lambda e: pt.special.softmax(pt.linalg.solve(pt.diag(pt.exp(a + e)) + 1, a).cumsum()), [z]
    ),
}
#: These are written out while they are short enough, and are loops beyond that.
AWKWARD = {
    "kink": lambda a, z: scan(lambda e, x: pt.maximum(x + e, a[0]), [z], a[1]),
    "pole": lambda a, z: scan(lambda e, x: e + 1 / (x - a[0]), [z], a[1]),
    "matrix": lambda a, z: scan(
        lambda e, x: pt.linalg.inv(x + pt.exp(e) * pt.eye(2)), [z], pt.diag(pt.exp(a))
    ),
    "sorted": lambda a, z: scan(lambda e: pt.sort(a * e), [z]),
}


def outputs_of(write):
    found = write(A, Z)
    return found if isinstance(found, list) else [found]


def read(write):
    a, z = unknown("a", np.array([0.3, 0.6])), unknown("z", DATA)
    return a, z, list(map(Translator({A: a, Z: z}), outputs_of(write)))


def loops_in(nodes):
    return [node for node in ancestors(nodes) if node.kind == "loop"]


@pytensor.config.change_flags(cxx="", mode="FAST_COMPILE")
def assert_as_pytensor(write):
    """At points that do not fill the kernel's lanes, each with two values of the shocks."""
    rng, (a, z, nodes) = np.random.default_rng(0), read(write)
    points, shocks = rng.normal(size=(5, 1, 2)), rng.normal(size=(1, 2, STEPS))
    function = pytensor.function([A, Z], outputs_of(write), on_unused_input="ignore")
    ours = Program(nodes)({a: points, z: shocks})
    for i, j in np.ndindex(5, 2):
        for node, found, value in zip(
            nodes, ours, theirs(function, points[i, 0], shocks[0, j]), strict=True
        ):
            found = np.broadcast_to(found, (5, 2, *node.shape))[i, j]
            np.testing.assert_allclose(found, value, rtol=1e-10, atol=1e-13)
            lower, upper = node.bounds
            assert not node.bounds.finite or ((lower <= value) & (value <= upper)).all()
    return nodes


def theirs(function, *values):
    with np.errstate(all="ignore"):
        return function(*values)


@pytest.mark.parametrize("name", LOOPS)
def test_a_recurrence_is_one_node_with_pytensors_values(name):
    nodes = assert_as_pytensor(LOOPS[name])
    assert len(loops_in(nodes)) == 1
    assert len(ancestors(nodes)) < 60


@pytest.mark.parametrize("name", MAPS)
def test_a_map_over_steps_needs_no_loop(name):
    nodes = assert_as_pytensor(MAPS[name])
    assert not loops_in(nodes)
    assert len(ancestors(nodes)) < 60


@pytest.mark.parametrize("name", AWKWARD)
def test_an_awkward_scan_is_written_out_unless_it_is_too_long(name, monkeypatch):
    assert len(ancestors(assert_as_pytensor(AWKWARD[name]))) > 3 * STEPS
    monkeypatch.setattr(scans, "_MOST_OPERATIONS", 0)
    nodes = assert_as_pytensor(AWKWARD[name])
    assert len(ancestors(nodes)) < 2 * STEPS
    assert bool(branches(nodes)) == (name in ("kink", "sorted"))
    assert bool(divisors(nodes[0])) == (name in ("pole", "matrix"))


def test_a_slice_that_grows_is_written_out():
    assert_as_pytensor(lambda a, z: scan(lambda t: z[:t].sum() * a, [np.arange(1, STEPS)]))


def test_a_planted_error_is_caught_here_and_by_the_audit(monkeypatch):
    monkeypatch.setitem(instructions._BY_NAME, "add", instructions.SUB)
    with pytest.raises(AssertionError):
        assert_as_pytensor(LOOPS["lags"])

    def write():
        path = scan(lambda y, x: 0.5 * x + y, [DATA], pm.Normal("first"))
        pm.Normal("culprit", path, 1, observed=DATA)

    with pytest.raises(eb.NotSolvableError, match="of culprit is not PyMC's"):
        solved(write)


def structure(write):
    a, z, nodes = read(write)
    return [
        (is_affine(x, frozenset([z])), x.bounds.positive, Dependence([a, z])(x).toarray().tolist())
        for x in nodes
    ]


@pytest.mark.parametrize("name", [*LOOPS, *MAPS])
def test_the_structure_is_that_of_the_steps_written_out(name, monkeypatch):
    write = (LOOPS | MAPS)[name]
    found = structure(write)
    monkeypatch.setattr(scans.ScanReader, "stacked", lambda *_, **__: None)
    assert found == structure(write)


@pytest.mark.parametrize("name", ["lags", "two states", "resets", "gaps", "backwards"])
def test_weights_pass_back_through_a_linear_loop(name):
    rng, (a, z, (node, *_)) = np.random.default_rng(0), read(LOOPS[name])
    weight = unknown("weight", rng.normal(size=node.shape))
    terms = weighted_terms([mul(weight, node)], frozenset([z]))
    assert list(terms) == [z]
    given = {a: rng.normal(size=(1, 1, 2)), weight: weight.example}
    (values,) = Program([node])(given | {z: np.eye(STEPS + 1, STEPS)[None]})
    totals = (values * weight.example).reshape(STEPS + 1, -1).sum(axis=1)
    np.testing.assert_allclose(
        Program([terms[z]])(given)[0][0, 0], totals[:-1] - totals[-1], atol=1e-9
    )


@pytest.mark.parametrize("name", ["variance", "two states", "many functions"])
def test_a_loop_lies_within_its_enclosure(name):
    a, z, (node, *_) = read(LOOPS[name])
    centre, half, steps = a.example, 0.01, np.random.default_rng(0).uniform(-1, 1, (50, 1, 2))
    box = Enclosure(centre - half, centre + half, centre, half * np.eye(2)[None], 0 * centre)
    point = Enclosure(*[z.example] * 3, *[0 * z.example] * 2)
    (found,) = enclose([node], {a: box, z: point})
    (values,) = Program([node])({a: centre + half * steps, z: z.example})
    plane = found.centre + (found.slopes * steps.mT).sum(axis=1, keepdims=True)
    assert (np.abs(values - plane) <= found.radius + 1e-12).all()
    assert (found.upper - found.lower <= 3 * np.ptp(values, axis=0) + 0.01).all()


@pytest.mark.parametrize(("slope", "expected"), [(0.5, True), (-0.5, False)])
def test_only_a_loop_that_rises_keeps_its_inputs_curvature(slope, expected):
    _, z, (node,) = read(lambda a, z: pt.exp(scan(lambda e, x: slope * x + e**2, [z], z[0])))
    assert is_concave({node: mul(-1, np.ones(()).item())}, frozenset([z])) == expected


@pytest.mark.slow
def test_a_long_linear_scan_is_read_whole_and_is_gaussian():
    with pm.Model() as model:
        rho, y = pm.Uniform("rho", -1, 1), np.sin(np.arange(80_000))
        effect, first = pm.Normal("effect"), pm.Normal("first")
        path = scan(
            lambda x, last, rho: rho * last + x, [effect * y[::-1]], first, non_sequences=rho
        )
        pm.Normal("y", path, 1, observed=y)
    graph = ModelGraph(model)
    assert len(ancestors(graph.terms)) < 60
    assert [variable.name for variable in make_plan(graph).outer] == ["rho"]


def test_a_deterministic_shows_where_it_bends():
    with pm.Model() as model:
        path = scan(lambda y, x: pt.tanh(x + y), [DATA], pm.Normal("first"))
        pm.Potential("fit", -((pm.Deterministic("path", path) - DATA) ** 2))
    graph = ModelGraph(model)
    assert loops_in(graph.terms)
    assert not loops_in(graph.deterministics.values())
