"""The solver's own evaluation of a model is held to PyMC's."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import sparse

from exactbayes.graph.node import Program, ancestors
from exactbayes.graph.reading.model import ModelGraph, free_variables, log_density, log_jacobians
from exactbayes.graph.terms import TermSum

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 12))
GROUP, COUNTS = RNG.integers(0, 3, 12), RNG.integers(0, 5, 12)
transforms = pm.distributions.transforms


def positive_families():
    a, b = pm.HalfStudentT("a", 3, 2), pm.LogNormal("b", 0.3, 1)
    for name in ["Gamma", "InverseGamma", "Weibull", "Wald", "Rice", "LogNormal"]:
        getattr(pm, name)(name, a, b, observed=np.abs(Y))
    pm.Exponential("e", a, observed=np.abs(Y))
    pm.Pareto("p", a, 0.001, observed=np.abs(Y))
    pm.Kumaraswamy("k", a, b, shape=2)
    pm.Beta("beta", a, b, shape=2)


def real_families():
    m, s = pm.Cauchy("m", 1, 2), pm.HalfCauchy("s", 2)
    for name in ["Laplace", "Logistic", "Gumbel", "Moyal", "Cauchy", "VonMises"]:
        getattr(pm, name)(name, m, s, observed=Y)
    pm.SkewNormal("skew", mu=m, tau=s, alpha=m, observed=Y)
    pm.ExGaussian("ex", m, s, nu=2.0, observed=Y)
    pm.StudentT("t", nu=s, mu=m * X, lam=s, observed=Y)
    pm.AsymmetricLaplace("al", kappa=s, mu=m, b=1.5, observed=Y)


def counts():
    p, rate = pm.Beta("p", 2, 3, shape=3), pm.Gamma("rate", 2, 1, shape=3)
    pm.Binomial("binomial", 6, p[GROUP], observed=COUNTS)
    pm.Poisson("poisson", rate[GROUP] * np.exp(X), observed=COUNTS)
    pm.NegativeBinomial("nb", mu=rate[0], alpha=rate[1], observed=COUNTS)
    pm.ZeroInflatedPoisson("zip", p[0], rate[GROUP], observed=COUNTS)
    pm.BetaBinomial("bb", n=6, alpha=rate[0], beta=rate[2], observed=COUNTS)
    pm.Geometric("geometric", p[1], observed=COUNTS + 1)
    pm.Bernoulli("probit", pm.math.invprobit(pm.Normal("b") * X), observed=Y > 0)
    pm.Bernoulli("logit", 1 / (1 + pt.exp(-rate[0] * X)), observed=Y > 0)
    pm.HurdlePoisson("hurdle", p[2], rate[1], observed=COUNTS)


def categories():
    chances = pm.Dirichlet("chances", np.ones((3, 5)) * 0.7)
    pm.Categorical("c", chances[GROUP], observed=COUNTS)
    pm.Multinomial("m", 9, chances[0], observed=[1, 0, 3, 5, 0])
    pm.DirichletMultinomial("dm", 9, 3 * chances[1], observed=[1, 0, 3, 5, 0])
    cuts = pm.Normal("cuts", [-1, 1], 2, transform=transforms.ordered)
    pm.OrderedLogistic("o", X, cuts, observed=GROUP)
    pm.OrderedProbit("op", X / 3, cuts, observed=GROUP)


def limits():
    lower = pm.Uniform("lower", -9, -3)
    upper = pm.Uniform("upper", lower + 12, 20)
    s = pm.TruncatedNormal("s", 1, 2, lower=0.5)
    pm.TruncatedNormal("y", 0.3, s, lower=lower, upper=upper, observed=Y)
    pm.Truncated("g", pm.Gamma.dist(s, 1), upper=upper, observed=np.abs(Y))
    pm.Censored("c", pm.Normal.dist(lower / 9, s), -0.5, 1, observed=Y.clip(-0.5, 1))
    pm.Triangular("t", lower=lower, c=0, upper=upper)


def series():
    rho, s = pm.Normal("rho", 0, 0.5, shape=3), pm.Exponential("s", 1)
    start = pm.Normal.dist(0, 3)
    pm.AR("ar", rho, sigma=s, constant=True, init_dist=start, shape=8)
    pm.GaussianRandomWalk("walk", rho[0], s, init_dist=start, shape=(2, 5))
    pm.GARCH11("garch", s, 0.2, 0.3, 1.0, observed=Y)
    path = pytensor.scan(
        lambda x, before, last, rho: rho[0] * last + rho[1] * before + x,
        sequences=pt.as_tensor(X),
        outputs_info={"initial": rho[:2], "taps": [-2, -1]},
        non_sequences=rho,
        return_updates=False,
    )
    pm.Normal("y", path, s, observed=Y)


def matrices():
    s, table = pm.HalfNormal("s", shape=2), np.column_stack([X, Y])
    cov = pt.diag(s) + 0.3
    mean = pm.MvNormal("mean", np.zeros(2), tau=cov)
    pm.MvNormal("by_cov", mean, cov, observed=table)
    pm.MvStudentT("t", 4, mu=mean, scale=cov, observed=table)
    pm.MvNormal("by_chol", mean, chol=pm.LKJCorr("corr", n=2, eta=2), observed=table)
    pm.MatrixNormal("matrix", mean, rowcov=np.eye(12), colcov=cov, observed=table)
    pm.ZeroSumNormal("zero_sum", s[0], shape=(3, 4), n_zerosum_axes=2)
    process = pm.gp.Marginal(cov_func=s[0] * pm.gp.cov.Matern32(1, s[1]))
    process.marginal_likelihood("gp", X[:, None], Y, sigma=0.5)


def mixtures():
    w, m = pm.Dirichlet("w", np.ones(3)), pm.Normal("m", shape=3)
    pm.NormalMixture("y", w, m, pm.HalfNormal("s", shape=3), observed=np.tile(Y, 3))
    parts = [pm.Normal.dist(m[0], 1), pm.Laplace.dist(m[1], 2), pm.Cauchy.dist(0, 1)]
    pm.Mixture("listed", w, parts, observed=Y)
    pm.Normal("picked", m[pm.Categorical("z", w, shape=12)], 1, observed=Y)


def array_operations():
    b, k = pm.Normal("b", shape=(3, 4)), pm.DiscreteUniform("k", 0, 2)
    design = pytensor.sparse.as_sparse(sparse.csr_matrix(np.eye(3)[GROUP]))
    pieces = [
        b.T.reshape((2, 6))[::-1, 1::2].ravel(),
        b[k, 1:],
        pt.zeros(3)[GROUP].inc(b.ravel()),
        pt.ones(4)[k:].set(b[0, 0]),
        pt.cumprod(b, axis=1).max(axis=0) + pt.sort(b[1]),
        pt.einsum("ij,kj->ik", b, b).diagonal(),
        pytensor.sparse.structured_dot(design, b)[:, 0],
        pt.tile(b[0], 2) * pt.repeat(b[1], 2),
        pt.clip(b[2], -0.5, 0.5) + pt.erf(b[0]) + pt.logaddexp(b[0], b[1]) + b[0].std(),
        pt.linalg.slogdet(b @ b.T)[1][None] + pt.linalg.solve(b @ b.T + np.eye(3), b[:, 0]),
    ]
    joined = pt.concatenate(pieces)
    pm.Potential("all", pt.sin(joined * pt.arange(1, joined.size + 1) / 9))


WRITERS = [positive_families, real_families, counts, categories, limits, series, matrices]
WRITERS += [mixtures, array_operations]
SLOW = [pytest.param(w, marks=[] if w is counts else [pytest.mark.slow]) for w in WRITERS]
UNCOMPILED = pytensor.compile.Mode("py", None)


@pytest.mark.parametrize("write", SLOW)
@pytensor.config.change_flags(cxx="", mode="FAST_COMPILE")
def test_density_and_jacobian_are_pymcs_and_every_bound_holds(write):
    with pm.Model() as model:
        write()
    graph, rng = ModelGraph(model), np.random.default_rng(1)
    points = {
        v.unknown: rng.integers(0, 3, (5, 1, *v.unknown.shape))
        if v.is_discrete
        else rng.normal(0, 0.7, (5, 1, *v.unknown.shape))
        for v in graph.variables
    }
    outputs = [model.logp(), model.logp(jacobian=False)]
    theirs = pytensor.function(model.value_vars, outputs, mode=UNCOMPILED)
    expected = np.array([theirs(*(x[i, 0] for x in points.values())) for i in range(5)])
    assert np.isfinite(expected).all()

    found = TermSum(graph.terms, frozenset(points))(points)[0][:, 0]
    # PyMC works out some constants in single precision.
    np.testing.assert_allclose(found, expected[:, 0], rtol=1e-7, atol=1e-4)
    values = dict(
        zip(free_variables(model), Program(v.value for v in graph.variables)(points), strict=True)
    )
    np.testing.assert_allclose(log_density(model, values), expected[:, 1], rtol=1e-7, atol=1e-4)
    jacobian = sum(log_jacobians(model, values).values())
    np.testing.assert_allclose(jacobian, expected[:, 0] - expected[:, 1], atol=1e-6)

    nodes = [node for node in ancestors(graph.terms) if node.bounds.finite and node.size]
    for node, value in zip(nodes, Program(nodes)(points), strict=True):
        slack = 1e-12 * (1 + np.abs(value))
        assert ((value >= node.bounds.lower - slack) & (value <= node.bounds.upper + slack)).all()
