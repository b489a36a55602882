"""The route for latent fields on random models, each held to an oracle that shares no code with it.

    python benchmarks/generated_fields.py FIRST END

Each seed gives a structure and a likelihood. Models of independent groups are integrated on a grid,
with a quadrature for each group. The others are kept small, and integrated by a million draws
from the prior and a t distribution. A number is a fault if it is farther off than both errors
allow. Errors are four standard errors of twelve replicates, so about one number in 500 may be.
"""

import argparse
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from unittest import mock

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special, stats

import exactbayes as eb
from exactbayes.solver import routes

CUTS, DISPERSION, TAILS = np.array([-0.8, 0.9]), 2.5, np.array([0.025, 0.975])
EDGES = np.r_[-np.inf, CUTS, np.inf]
#: For each likelihood: its draws, its log density up to a constant, and PyMC's own.
LIKELIHOODS = {
    "logit": (
        lambda rng, eta: rng.binomial(1, special.expit(eta)),
        lambda y, eta: special.log_expit((2 * y - 1) * eta),
        lambda y, eta: pm.Bernoulli("y", logit_p=eta, observed=y),
    ),
    "probit": (
        lambda rng, eta: rng.binomial(1, special.ndtr(eta)),
        lambda y, eta: special.log_ndtr((2 * y - 1) * eta),
        lambda y, eta: pm.Bernoulli("y", pm.math.invprobit(eta), observed=y),
    ),
    "poisson": (
        lambda rng, eta: rng.poisson(np.exp(eta)),
        lambda y, eta: y * eta - np.exp(eta),
        lambda y, eta: pm.Poisson("y", pt.exp(eta), observed=y),
    ),
    "negative binomial": (
        lambda rng, eta: rng.poisson(rng.gamma(DISPERSION, np.exp(eta) / DISPERSION)),
        lambda y, eta: y * eta - (y + DISPERSION) * np.logaddexp(eta, np.log(DISPERSION)),
        lambda y, eta: pm.NegativeBinomial("y", mu=pt.exp(eta), alpha=DISPERSION, observed=y),
    ),
    "ordinal": (
        lambda rng, eta: np.searchsorted(CUTS, rng.logistic(eta)),
        lambda y, eta: special.log_expit(EDGES[y + 1] - eta) + special.log_expit(eta - EDGES[y]),
        lambda y, eta: pm.OrderedLogistic("y", eta, CUTS, compute_p=False, observed=y),
    ),
    "volatility": (
        lambda rng, eta: rng.normal(0, np.exp(eta / 2)),
        lambda y, eta: -(eta + y**2 * np.exp(-eta)) / 2,
        lambda y, eta: pm.Normal("y", 0, pt.exp(eta / 2), observed=y),
    ),
    "t": (
        lambda rng, eta: eta + rng.standard_t(5, eta.shape),
        lambda y, eta: -3 * np.log1p((y - eta) ** 2 / 5),
        lambda y, eta: pm.StudentT("y", nu=5, mu=eta, sigma=1, observed=y),
    ),
}
STRUCTURES = ["groups", "crossed", "slopes", "process", "walk"]
#: The shape and rate of each scale's Gamma prior, and the sd of the intercept's Normal prior.
SHAPE, RATE, INTERCEPT_SD = 3.0, 4.0, 1.5


@dataclass
class Expected:
    """A row for each element: the mean, the sd and the interval's ends, and their errors in sds."""

    rows: np.ndarray
    errors: np.ndarray


@contextmanager
def by_field():
    """Small models would otherwise go to the blocks."""
    with mock.patch.multiple(routes, QUICK=-1, _USUAL=0):
        yield


def _effects(name, scale, size, is_centred):
    if is_centred:
        return pm.Normal(name, 0, scale, shape=size)
    return pm.Deterministic(name, scale * pm.Normal(f"z_{name}", shape=size))


def groups(rng, likelihood, count=None, each=None, sd=None):
    """An intercept, a scale and independent groups, with the exact moments of all of them."""
    simulate, log_likelihood, observe = LIKELIHOODS[likelihood]
    count, each = count or int(rng.integers(20, 120)), each or rng.integers(1, 7)
    y = simulate(rng, np.repeat(rng.normal(0.2, sd or rng.uniform(0.3, 1.5), (count, 1)), each, 1))
    with pm.Model() as model:
        mu, scale = pm.Normal("mu", 0, INTERCEPT_SD), pm.Gamma("scale", SHAPE, RATE)
        effects = _effects("a", scale, count, is_centred=rng.random() < 0.5)
        observe(y.ravel(), mu + effects[np.repeat(np.arange(count), each)])
    # Each group's mean lies on one grid, so its integral at each mu and scale is a matrix product.
    means, mus = np.arange(-14, 14, 0.01), np.arange(-3, 3.5, 0.02)
    scales = np.exp(np.arange(-4.5, 1.8, 0.02))
    logs = log_likelihood(y[:, :, None], means).sum(axis=1)
    table, offsets = np.exp(logs - logs.max(axis=1, keepdims=True)), means - mus[:, None]
    log_masses, moments = (
        np.empty((len(scales), len(mus))),
        np.empty((2, len(scales), len(mus), count)),
    )
    for k, s in enumerate(scales):
        kernel = np.exp(-((offsets / s) ** 2) / 2) / s
        masses = np.maximum(kernel @ table.T, 1e-300)
        log_masses[k] = np.log(masses).sum(axis=1) + SHAPE * np.log(s) - RATE * s
        moments[:, k] = [(kernel * offsets**power) @ table.T / masses for power in (1, 2)]
    weights = special.softmax(log_masses - (mus / INTERCEPT_SD) ** 2 / 2)
    first, second = np.einsum("sm,ksmg->kg", weights, moments)
    unknown = np.full((2, count), np.nan)
    rows = {"a": np.c_[first, np.sqrt(second - first**2), unknown.T]}
    for name, x, w in [("mu", mus, weights.sum(axis=0)), ("scale", scales, weights.sum(axis=1))]:
        # The grid's cdf is a line between its cells' edges in Normal scores, to second order.
        scores = special.ndtri(w.cumsum().clip(1e-300, 1 - 1e-16))[:-1]
        ends = np.interp(special.ndtri(TAILS), scores, (x[1:] + x[:-1]) / 2)
        rows[name] = np.array([[w @ x, np.sqrt(w @ (x - w @ x) ** 2), *ends]])
    return model, {
        name: Expected(x, np.array([1e-5, 1e-5, 0.01, 0.01])) for name, x in rows.items()
    }


def small(rng, structure, likelihood):
    """A field of up to a dozen unknowns, with one or two scales."""
    simulate, log_likelihood, observe = LIKELIHOODS[likelihood]
    is_centred, size = rng.random() < 0.5, {"crossed": 7, "slopes": 8}.get(structure, 7)
    rows, lags = int(rng.integers(14, 40)), np.abs(np.arange(size)[:, None] - np.arange(size))
    first, second, x = rng.integers(4, size=rows), rng.integers(3, size=rows), rng.normal(size=rows)
    design = {
        "crossed": np.c_[np.eye(4)[first], np.eye(3)[second]],
        "slopes": np.c_[np.eye(4)[first], np.eye(4)[first] * x[:, None]],
    }.get(structure, np.eye(size)[np.arange(rows) % size])

    def field(s, z):
        """From the scales and standard scores, in NumPy and by recursions of its own."""
        if structure == "crossed":
            return z * np.repeat(s, [4, 3], axis=1)
        if structure == "slopes":
            return np.c_[s[:, :1] * z[:, :4], s[:, 1:] * (0.6 * z[:, :4] + 0.8 * z[:, 4:])]
        memory = np.exp(-1 / (3 * s[:, 1])) if structure == "process" else 1
        renewal, values = np.sqrt(1 - memory**2) if structure == "process" else 1, [z[:, 0]]
        for step in z.T[1:]:
            values.append(memory * values[-1] + renewal * step)
        return s[:, :1] * np.transpose(values)

    y = simulate(rng, design @ field(np.array([[0.8, 0.6]]), rng.normal(size=(1, size)))[0])
    count = 1 if structure == "walk" else 2
    with pm.Model() as model:
        mu, s = pm.Normal("mu", 0, INTERCEPT_SD), pm.Gamma("scale", SHAPE, RATE, shape=count)
        if structure == "crossed":
            f = pt.concatenate(
                [_effects(f"a{k}", s[k], n, is_centred) for k, n in enumerate([4, 3])]
            )
        elif structure == "slopes":
            factor = s[:, None] * np.array([[1, 0], [0.6, 0.8]])
            if is_centred:
                f = pm.MvNormal("u", 0, chol=factor, shape=(4, 2)).T.ravel()
            else:
                f = (factor @ pm.Normal("z", shape=(2, 4))).ravel()
        elif structure == "process":
            covariance = s[0] ** 2 * pt.exp(-lags / (3 * s[1]))
            if is_centred:
                f = pm.MvNormal("u", 0, covariance)
            else:
                f = pt.linalg.cholesky(covariance) @ pm.Normal("z", shape=size)
        elif is_centred:
            f = pm.GaussianRandomWalk(
                "u", sigma=s[0], init_dist=pm.Normal.dist(0, s[0]), shape=size
            )
        else:
            f = s[0] * pt.cumsum(pm.Normal("z", shape=size))
        pm.Deterministic("f", f)
        pm.Deterministic("chance", pm.math.sigmoid(mu + f))
        pm.Deterministic("product", f[0] * f[-1])
        observe(y, mu + pt.dot(design, f))

    def log_density(u):
        s, z = np.exp(u[:, 1 : 1 + count]), u[:, 1 + count :]
        f, mu = field(s, z), u[:, :1]
        prior = (SHAPE * np.log(s) - RATE * s).sum(axis=1) - (z**2).sum(axis=1) / 2
        logs = log_likelihood(y, mu + f @ design.T).sum(axis=1) + prior
        values = {"mu": mu, "scale": s, "f": f, "chance": special.expit(mu + f)}
        return logs - (u[:, 0] / INTERCEPT_SD) ** 2 / 2, values | {"product": f[:, :1] * f[:, -1:]}

    return model, _by_sampling(log_density, count, size, rng)


def _by_sampling(log_density, count, size, rng, batches=10, draws=100_000):
    """Adaptive importance sampling from a t distribution, with errors from its batches.

    Half of the draws come from the prior, so that no weight is much above the likelihood.
    """
    priors = [stats.norm(0, INTERCEPT_SD), *[stats.loggamma(SHAPE, -np.log(RATE))] * count]
    priors += [stats.norm()] * size
    centre, shape, found = np.zeros(len(priors)), np.eye(len(priors)), {}
    for turn in range(-3, batches):
        fitted = stats.multivariate_t(centre, shape, df=6)
        u = np.r_[
            fitted.rvs(draws // 2, rng), np.transpose([x.rvs(draws // 2, rng) for x in priors])
        ]
        with np.errstate(all="ignore"):
            logs, values = log_density(u)
            prior = sum(law.logpdf(x) for law, x in zip(priors, u.T, strict=True))
        logs -= np.logaddexp(fitted.logpdf(u), prior)
        weights = special.softmax(np.nan_to_num(logs, nan=-np.inf))
        if turn < 0:
            weights = np.minimum(weights, np.sort(weights)[-100])
            centre, shape = np.average(u, 0, weights), np.cov(u.T, aweights=weights)
            continue
        for name, x in values.items():
            x, w = x[weights > 0], weights[weights > 0]
            ends = np.quantile(x, TAILS, axis=0, weights=w, method="inverted_cdf")
            found.setdefault(name, []).append(np.c_[w @ x, np.sqrt(w @ (x - w @ x) ** 2), ends.T])
    means = {name: np.mean(x, axis=0) for name, x in found.items()}
    return {
        name: Expected(x, 4 * stats.sem(found[name], axis=0) / x[:, 1:2])
        for name, x in means.items()
    }


def generated(seed):
    rng = np.random.default_rng(seed)
    pairs = list(product(STRUCTURES, LIKELIHOODS))
    structure, likelihood = pairs[seed * 8 % len(pairs)]
    made = groups(rng, likelihood) if structure == "groups" else small(rng, structure, likelihood)
    return f"{structure}, {likelihood}", *made


def compared(solution, expected):
    """For each number: its distance from the oracle, the stated error and the oracle's, in sds."""
    found = []
    for name, truth in expected.items():
        marginal, sd = solution.marginals()[name], truth.rows[:, 1:2]
        ours = [marginal.mean(), marginal.std(), *map(marginal.ppf, TAILS)]
        stated = [marginal.error] * 2 + [np.ravel(marginal.ppf_error(q)) / sd[:, 0] for q in TAILS]
        ours, stated = (np.column_stack([np.ravel(x) for x in each]) for each in (ours, stated))
        columns = np.abs(ours - truth.rows) / sd, stated, np.broadcast_to(truth.errors, ours.shape)
        found.append(np.stack(columns, axis=-1))
    return np.concatenate(found)


def faults(table):
    """Which numbers are farther off than both errors allow."""
    return table[..., 0] > np.hypot(table[..., 1], table[..., 2])


def main(seeds):
    tables, refused = [], 0
    for seed in seeds:
        name, model, expected = generated(seed)
        try:
            with by_field():
                solution = eb.solve(model, random_seed=seed, progressbar=False)
        except eb.NotSolvableError as error:
            refused += 1
            print(seed, name, error, flush=True)
            continue
        if "expectation propagation" not in solution.method:
            refused += 1
            print(seed, name, "was left to the blocks", flush=True)
            continue
        tables.append(table := compared(solution, expected))
        off, stated, _ = table[:, :2].max(axis=(0, 1))
        print(
            seed,
            name,
            f"off {off:.4f}, stated {stated:.4f}, faults {faults(table).sum()}",
            flush=True,
        )
    table = np.concatenate(tables)
    print(f"{len(tables)} models solved as fields, and {refused} not.")
    for what, part in [("means and sds", table[:, :2]), ("ends of intervals", table[:, 2:])]:
        count, worst = np.isfinite(part[..., 0]).sum(), np.nanmax(part[..., 0])
        print(f"{faults(part).sum()} faults in {count:,} {what}. The farthest is {worst:.3f} off.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int)
    arguments = parser.parse_args()
    main(range(arguments.first, arguments.end))
