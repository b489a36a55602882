"""Small mixtures, and their posteriors by listing every partition."""

from functools import cache

import numpy as np
from scipy import integrate, special, stats

import exactbayes as eb
from exactbayes.families.contract import family_of
from seatings import chance_of, seatings

_LINE = np.array([-1.3, -0.9, 0.2, 0.6, 2.4, 0.9])
_PLANE = np.column_stack([_LINE, [4.0, 6.5, 5.0, 9.0, 7.5, 3.0]])

#: By family: a base with unequal parameters, six rows, and their row data.
FAMILIES = {
    "NormalMean": (eb.NormalMean(mean=0.4, sd=1.5, noise_sd=0.6), _LINE, {}),
    "GammaPrecision": (eb.GammaPrecision(shape=0.8, rate=0.1, known_mean=0.5), _LINE, {}),
    "NormalGamma": (eb.NormalGamma(mean=0.3, kappa=0.2, shape=2.5, rate=0.7), _LINE, {}),
    "DiagonalNormalGamma": (
        eb.DiagonalNormalGamma(mean=[0.3, 5], kappa=[0.2, 0.5], shape=[2.5, 3], rate=[0.7, 6]),
        _PLANE,
        {},
    ),
    "NormalInverseWishart": (
        eb.NormalInverseWishart(mean=[0.3, 5], kappa=0.3, df=4.5, scale=[[1.5, 0.8], [0.8, 7]]),
        _PLANE,
        {},
    ),
    "GammaPoisson": (
        eb.GammaPoisson(shape=1.5, rate=0.3),
        np.array([0, 2, 5, 14, 9, 3]),
        {"exposure": np.array([1, 0.5, 2, 1.5, 1, 1])},
    ),
    "BetaBinomial": (
        eb.BetaBinomial(a=0.7, b=1.4),
        np.array([0, 2, 5, 11, 9, 3]),
        {"trials": np.array([4, 9, 10, 12, 9, 7])},
    ),
}

#: The same, for bases whose row data are no divisors.
WITH_ROW_DATA = {
    "NormalMean with se": (
        eb.NormalMean(mean=0.4, sd=1.5),
        _LINE,
        {"se": np.array([0.2, 0.9, 0.4, 1.5, 0.6, 0.1])},
    ),
    "LinearRegression": (
        eb.LinearRegression(
            mean=[0.3, -0.5, 0.2],
            kappa=[[0.4, 0.2, -0.1], [0.2, 0.9, 0.3], [-0.1, 0.3, 1.5]],
            shape=2.5,
            rate=0.4,
        ),
        _LINE,
        {"X": np.array([[0.5, 1], [-1, 0.2], [2, 1.5], [0.1, -1], [-0.7, 2], [1.2, 0]])},
    ),
}

LAWS = {
    "DP": (eb.DPMixture, {"concentration": 1.3}),
    "DP with Gamma": (eb.DPMixture, {"concentration": eb.Gamma(shape=2, rate=1.5)}),
    "Pitman-Yor": (eb.PitmanYorMixture, {"concentration": -0.5, "discount": 0.8}),
    "Pitman-Yor with Gamma": (
        eb.PitmanYorMixture,
        {"concentration": eb.Gamma(shape=0.7, rate=2), "discount": 0.3},
    ),
    "finite": (
        eb.MixtureOfFiniteMixtures,
        {"components": stats.poisson(2, loc=1), "weight_concentration": 0.6},
    ),
    "at most three": (eb.MixtureOfFiniteMixtures, {"components": stats.randint(2, 4)}),
}

GALAXY_PRIOR = eb.DPMixture(
    concentration=1, base=eb.NormalGamma(mean=0, kappa=0.1, shape=2, rate=0.2)
)


def prior_of(family, law="DP", **changes):
    kind, fields = LAWS[law]
    return kind(**{"base": FAMILIES[family][0]} | fields | changes)


def case(family, law="DP", rows=slice(None)):
    _, y, row_data = FAMILIES[family]
    return prior_of(family, law), y[rows], {name: each[rows] for name, each in row_data.items()}


def start_of(prior, y, random_seed=2, labels=None):
    """The target, and a chain's state with one cluster or with these labels."""
    from exactbayes.mixture.kernels.chain import ChainState
    from exactbayes.mixture.kernels.choice import target_of

    target = target_of(prior, family_of(prior.base).read(y))
    labels = np.zeros(len(y), dtype=int) if labels is None else labels
    return target, ChainState.start(target, labels, np.random.default_rng(random_seed))


def standardised(y):
    return (y - y.mean()) / y.std()


@cache
def chance_of_sizes(law, sizes):
    """The prior probability of one partition, by a route that shares nothing with the package."""
    fields, seating = LAWS[law][1], tuple(np.repeat(range(len(sizes)), sizes).tolist())
    if "components" in fields:
        return sum(chance_with_components(law, sizes, count) for count in range(1, 60))
    alpha, discount = fields["concentration"], fields.get("discount", 0)
    if not isinstance(alpha, eb.Gamma):
        return chance_of(seating, alpha, discount)
    density = stats.gamma(alpha.shape, scale=1 / alpha.rate).pdf
    return integrate.quad(lambda a: density(a) * chance_of(seating, a, discount), 0, 60)[0]


def chance_with_components(law, sizes, count):
    fields = LAWS[law][1]
    gamma = fields.get("weight_concentration", 1)
    labelled = np.prod(special.poch(gamma, sizes)) / special.poch(gamma * count, sum(sizes))
    return fields["components"].pmf(count) * special.perm(count, len(sizes)) * labelled


def block_evidence(base, y, row_data):
    """A cached function from a tuple of rows to their log evidence."""
    return cache(
        lambda rows: base.log_evidence(
            y[list(rows)], **{name: each[list(rows)] for name, each in row_data.items()}
        )
    )


def blocks_of(seating):
    return [tuple(np.flatnonzero(np.equal(seating, label))) for label in set(seating)]


def enumerated(base, law, y, row_data):
    """Every partition, its posterior probability, and the log evidence."""
    every, evidence = seatings(len(y)), block_evidence(base, y, row_data)
    with np.errstate(divide="ignore"):
        logs = [
            np.log(chance_of_sizes(law, tuple(sorted(map(len, blocks)))))
            + sum(map(evidence, blocks))
            for blocks in map(blocks_of, every)
        ]
    return np.array(every), special.softmax(logs), special.logsumexp(logs)


def summaries(labels):
    """The number of clusters, then whether each pair of rows is together."""
    labels = np.asarray(labels)
    together = labels[..., None] == labels[..., None, :]
    first, second = np.triu_indices(labels.shape[-1], 1)
    counts = np.rint((1 / together.sum(axis=-1)).sum(axis=-1, keepdims=True))
    return np.concatenate([counts, together[..., first, second]], axis=-1)


def largest_z(draws, exact):
    """Over the last axis of (chain, draw, quantity), with errors from the means of 40 batches.

    Right draws pass ``Z_LIMIT`` with a chance of 1.2e-5 for each quantity.
    """
    batches = draws.reshape(40, -1, draws.shape[-1]).mean(axis=1)
    # An event too rare to have been drawn has no spread to judge it by.
    unseen = ~batches.any(axis=0)
    error = np.maximum(batches.std(axis=0, ddof=1) / np.sqrt(40), 1e-12)
    error[unseen] = draws.shape[-1] / draws.size
    return np.abs((batches.mean(axis=0) - exact) / error).max()


Z_LIMIT = 5
