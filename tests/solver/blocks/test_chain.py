"""Hidden chains, held to a list of all their paths, and long ones to a plain forward recursion."""

from itertools import product

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.logprob.abstract import _logprob
from scipy import special, stats

import exactbayes as eb
from exactbayes.graph.node import Program
from exactbayes.graph.reading.model import ModelGraph
from exactbayes.solver.blocks import chain_kernels
from exactbayes.solver.blocks.chain import ChainBlock, ChainPart
from exactbayes.solver.plan import make_plan
from solver_cases import Sum, assert_within_error, grid, solved, true_error

pytestmark = pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")

FIRST = np.array([0.5, 0.3, 0.2])
MOVES = np.array([[0.7, 0.2, 0.1], [0.25, 0.6, 0.15], [0.05, 0.35, 0.6]])
ONE_WAY = np.array([[0.6, 0.4, 0], [0, 0.7, 0.3], [0, 0, 1]])
MEANS = np.array([-1.0, 0.5, 2.0])
Y = np.array([-0.8, 0.9, 0.1, 2.4, 1.3, -0.2])


def by_potential(moves, shape):
    state = pm.Categorical("state", np.full(3, 1 / 3), shape=shape)
    pm.Potential("first", pt.log(3 * pt.as_tensor(FIRST)[state[..., 0]]))
    pm.Potential("moves", pt.log(3 * pt.as_tensor(moves)[state[..., :-1], state[..., 1:]]))
    return state


def scanned(first, step, steps, parameter):
    """The states after the first, as a CustomDist, with the first before them."""

    def one(last, rng, parameter):
        return step(last, parameter, rng=rng, return_next_rng=True)[::-1]

    def dist(first, parameter, size):
        outputs = [first, pt.random.shared_rng(seed=0)]
        return pytensor.scan(one, None, outputs, parameter, steps, return_updates=False)[0]

    later = pm.CustomDist("later", first, parameter, dist=dist, dtype="int64")
    return pm.Deterministic("state", pt.concatenate([first[None], later]).T)


def by_scan(moves, shape):
    def step(last, moves, **rng):
        return pm.Categorical.dist(moves[last], **rng)

    return scanned(pm.Categorical("first", FIRST, shape=shape[:-1]), step, shape[-1] - 1, moves)


class DiscreteMarkovChainRV(pm.distributions.distribution.SymbolicRandomVariable):
    """Built as that of pymc-extras is: a scan for its draws, and a density of its own."""


@_logprob.register(DiscreteMarkovChainRV)
def _(op, values, moves, first, rng, **__):
    (state,) = values
    return pm.logp(first, state[..., 0]) + pt.log(moves)[state[..., :-1], state[..., 1:]].sum(-1)


def by_distribution(moves, shape):
    def step(last, rng, moves):
        return pm.Categorical.dist(moves[last], rng=rng, return_next_rng=True)[::-1]

    given = pt.as_tensor(moves), pm.Categorical.dist(FIRST, shape=shape[:-1])
    rng = pt.random.shared_rng(seed=0)
    inputs = [x.type() for x in (*given, rng)]
    later, last = pytensor.scan(
        step, None, inputs[1:], inputs[0], shape[-1] - 1, return_updates=False
    )
    outputs = [last, pt.concatenate([inputs[1][None], later]).T]
    op = DiscreteMarkovChainRV(inputs, outputs, extended_signature="(p,p),(),[rng]->[rng],(t)")
    return pm.modelcontext(None).register_rv(op(*given, rng), "state")


def all_paths(states, length):
    return np.array(list(product(range(states), repeat=length)))


def log_prior(paths, moves):
    with np.errstate(divide="ignore"):
        return np.log(FIRST[paths[:, 0]] * moves[paths[:, :-1], paths[:, 1:]].prod(axis=1))


def block_of(write):
    with pm.Model() as model:
        write()
    graph = ModelGraph(model)
    (part,) = [part for part in make_plan(graph).parts if isinstance(part, ChainPart)]
    return part.block(graph)


def assert_as_listed(solution, paths, logs):
    assert "by the forward-backward algorithm" in solution.method
    assert solution.is_proved
    assert solution.log_evidence == pytest.approx(special.logsumexp(logs), abs=1e-10)
    marginal = solution.marginals()["state"]
    for k in np.unique(paths):
        expected = special.softmax(logs) @ (paths == k)
        np.testing.assert_allclose(marginal.pmf(k).ravel(), expected, atol=1e-12)


@pytest.mark.parametrize("moves", [MOVES, ONE_WAY], ids=["any move", "one way"])
@pytest.mark.parametrize("shape", [(6,), (2, 3)], ids=["one sequence", "two"])
@pytest.mark.parametrize("chain", [by_potential, by_scan, by_distribution])
def test_a_chain_has_the_marginals_of_its_listed_paths(chain, shape, moves):
    def write():
        pm.Normal("y", pt.as_tensor(MEANS)[chain(moves, shape)], 1, observed=Y.reshape(shape))

    paths = all_paths(3, 6)
    logs = log_prior(paths.reshape(-1, shape[-1]), moves).reshape(len(paths), -1).sum(axis=1)
    assert_as_listed(solved(write), paths, logs + stats.norm.logpdf(Y, MEANS[paths]).sum(axis=1))


def test_a_tree_in_any_order_with_states_that_start_at_two():
    parents, children = np.array([4, 4, 4, 0, 0]), np.array([0, 5, 2, 1, 3])
    pulls = np.array([0.3, -0.8, 1.1, 0.5, -0.2])

    def write():
        state = pm.DiscreteUniform("state", 2, 4, shape=7)
        pm.Potential("links", -pulls * (state[parents] - 2 * state[children]) ** 2)
        pm.Potential("again", 0.2 * state[4] * state[0])

    paths = all_paths(3, 7) + 2
    logs = -((paths[:, parents] - 2 * paths[:, children]) ** 2) @ pulls - 7 * np.log(3)
    assert_as_listed(solved(write), paths, logs + 0.2 * paths[:, 4] * paths[:, 0])


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_missing_symbols_join_a_chain_of_more_states():
    chances, symbols = np.array([0.1, 0.5, 0.8]), np.array([1, np.nan, 0, 0, np.nan, 1])
    solution = solved(
        lambda: pm.Bernoulli("y", pt.as_tensor(chances)[by_scan(MOVES, (6,))], observed=symbols)
    )
    paths = all_paths(3, 6)
    logs = log_prior(paths, MOVES) + np.nansum(stats.bernoulli.logpmf(symbols, chances[paths]), 1)
    assert_as_listed(solution, paths, logs)
    expected = special.softmax(logs) @ chances[paths[:, [1, 4]]]
    np.testing.assert_allclose(solution.marginals()["y_unobserved"].mean(), expected, atol=1e-12)


@pytest.mark.parametrize(
    "tie", [lambda s: s * pt.roll(s, 1), lambda s: s[2:] * s[1:-1] * s[:-2]], ids=["ring", "three"]
)
def test_what_is_no_chain_is_not_taken_for_one(tie):
    with pm.Model() as model:
        pm.Potential("tie", tie(pm.Bernoulli("state", 0.4, shape=6)))
    assert not make_plan(ModelGraph(model)).parts


def test_a_state_that_falls_far_behind_is_not_lost():
    # The first rows favour the last state by 4,000 nats, and the final one rules it out.
    y = np.array([-1.0, 0.5, 2.0, 2.0, 2.0, 2.0])

    def write():
        state = by_potential(ONE_WAY, (6,))
        pm.Normal("y", pt.as_tensor(MEANS)[state], 0.05, observed=y)
        pm.Potential("ends", pt.log(pt.eq(state[[0, -1]], 0).astype(float)))
        pm.Potential("mirror", -4000.0 * pt.neq(state[1], 2))

    logs = log_prior(np.zeros((1, 6), int), ONE_WAY) + stats.norm.logpdf(y, -1, 0.05).sum() - 4000
    assert_as_listed(solved(write), np.zeros((1, 6), int), logs)


def test_draws_have_the_chances_of_whole_paths():
    count, paths = 40_000, all_paths(3, 4)
    block = block_of(
        lambda: pm.Normal("y", pt.as_tensor(MEANS)[by_potential(ONE_WAY, (4,))], 2, observed=Y[:4])
    )
    logs = log_prior(paths, ONE_WAY) + stats.norm.logpdf(Y[:4], MEANS[paths], 2).sum(axis=1)
    chances, conditional = special.softmax(logs), block.given({}, 1)
    drawn = conditional.draw(np.random.default_rng(0).random((1, count, 4)))
    which = drawn.values[block.nodes[0]][0] @ 3 ** np.arange(4)[::-1]
    errors = np.sqrt(chances * (1 - chances) / count)
    assert (np.abs(np.bincount(which, minlength=81) / count - chances) <= 4 * errors).all()
    found = drawn.log_ratio[0] - conditional.log_normaliser
    np.testing.assert_allclose(found, np.log(chances[which]), atol=1e-12)


def test_a_planted_error_in_the_links_is_refused(monkeypatch):
    def transposed(own, pair, *others, sum_out=chain_kernels.sum_out):
        sum_out(own, pair.swapaxes(1, 2).copy(), *others)

    monkeypatch.setattr(chain_kernels, "sum_out", transposed)
    with pytest.raises(eb.NotSolvableError, match="does not have the form"):
        solved(by_potential, MOVES, (6,))


def test_a_planted_error_in_the_marginals_is_caught(monkeypatch):
    def backwards(chances, order, *others, pass_on=chain_kernels.pass_on):
        pass_on(chances, order[::-1].copy(), *others)

    monkeypatch.setattr(chain_kernels, "pass_on", backwards)
    paths = all_paths(3, 6)
    with pytest.raises(AssertionError):
        assert_as_listed(solved(by_potential, MOVES, (6,)), paths, log_prior(paths, MOVES))


def switching(stay, length):
    def step(last, stay, **rng):
        return pm.Bernoulli.dist(pt.switch(last, stay, 1 - stay), **rng)

    return scanned(pm.Bernoulli("first", 0.5), step, length - 1, stay)


def forward_backward(stay, likelihoods):
    """The log likelihood, and each step's chance of state 1, for each chance of staying."""
    moves = np.where(np.eye(2, dtype=bool), stay[:, None, None], 1 - stay[:, None, None])
    ahead, filtered, total = np.full((len(stay), 2), 0.5), [], 0
    for row in likelihoods:
        total += np.log(scale := ahead @ row)
        filtered.append(ahead * row / scale[:, None])
        ahead = np.einsum("pj,pjk->pk", filtered[-1], moves)
    behind, smoothed = np.ones((len(stay), 2)), []
    for row, known in zip(likelihoods[::-1], filtered[::-1], strict=True):
        smoothed.append((known * behind)[:, 1] / (known * behind).sum(axis=1))
        behind = np.einsum("pjk,pk->pj", moves, behind * row)
        behind /= behind.sum(axis=1, keepdims=True)
    return total, np.array(smoothed[::-1]).T


@pytest.mark.slow
def test_a_long_chain_with_gaps_and_an_unknown_chance_of_staying():
    rng, length = np.random.default_rng(0), 300
    y = rng.normal(2 * (np.cumsum(rng.random(length) < 0.1) % 2))
    y[gaps := np.array([0, 40, 41, 42, 299])] = np.nan
    solution = solved(
        lambda: pm.Normal("y", 2 * switching(pm.Beta("stay", 2, 2), length), 1, observed=y)
    )
    stay, cell = grid((0.6, 1, 400))
    logs, ones = forward_backward(stay, np.nan_to_num(stats.norm.pdf(y[:, None], [0, 2]), nan=1))
    exact = Sum(logs + stats.beta.logpdf(stay, 2, 2) + cell)
    expected = {"stay": exact.moments(stay), "state": exact.moments(ones, ones * (1 - ones))}
    assert_within_error(solution, expected)
    assert solution.log_evidence == pytest.approx(exact.log_evidence, abs=1e-6)
    missing = exact.moments(2 * ones[:, gaps], 1 + 4 * (ones * (1 - ones))[:, gaps])
    # These come from weighted draws, for which no error is aimed at. It must still be covered.
    marginal = solution.marginals()["y_unobserved"]
    assert true_error(marginal, *missing) <= np.max(marginal.error) < np.inf


def test_the_cost_is_linear_in_the_length_and_the_graph_does_not_grow():
    def write(length):
        state = switching(pm.Beta("stay", 2, 2), length)
        pm.Normal("y", pm.Normal("shift") * state, 1, observed=np.sin(np.arange(length)))

    short, long = (block_of(lambda n=n: write(n)) for n in (100, 2000))
    assert isinstance(long, ChainBlock)
    assert long.cost <= 20.5 * short.cost
    assert len(long.part.terms) == len(short.part.terms)


def test_the_chance_of_an_absorbing_state_is_not_rounded_above_one():
    with pm.Model() as model:
        stay = pm.Beta("stay", 2, 2)
        by_scan(stay * np.eye(3) + (1 - stay) * np.eye(3)[[1, 2, 2]], (4,))
    graph = ModelGraph(model)
    given = {v.unknown: np.full_like(v.unknown.example, 2) for v in graph.variables}
    given[graph.variables[0].unknown] = np.linspace(-3, 3, 1000)[:, None]
    np.testing.assert_allclose(Program([graph.factors["later"]])(given)[0], 0, atol=1e-14)


def test_a_short_chain_is_listed_where_that_leaves_a_formula_for_the_rest():
    with pm.Model() as model:
        means = pm.Normal("means", MEANS, 1)
        pm.Normal("y", means[by_potential(MOVES, (4,))], 1, observed=Y[:4])
    assert [variable.name for variable in make_plan(ModelGraph(model)).outer] == ["state"]
