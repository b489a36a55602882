"""Chains whose stationary distribution is known, and the slips that a sampler might make."""

import numpy as np
from scipy import signal, special, stats

import exactbayes as eb


def independent(shape, rng):
    return rng.standard_normal(shape)


def autoregressive(shape, rng, rho=0.9):
    """Standard Normal scores whose correlation at lag k is rho ** k."""
    shocks = rng.standard_normal(shape)
    shocks[:, 1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], shocks, axis=1)


def sticky(shape, rng, rho=0.9):
    """The same correlations, from a chain that stays put as Metropolis's does."""
    last_move = np.maximum.accumulate((rng.random(shape) > rho) * np.arange(shape[1]), axis=1)
    return np.take_along_axis(rng.standard_normal(shape), last_move, axis=1)


def with_a_gap(scores):
    """None at 0.45 < |z| < 0.95, where 31% of the mass lies: each moves to the nearer side."""
    size = np.abs(scores)
    moved = np.where(size < 0.7, (size - 0.45) * 0.45 / 0.25, 0.95 + (size - 0.7))
    return np.where((size > 0.45) & (size < 0.95), np.sign(scores) * moved, scores)


def following(distribution, scores):
    return distribution.ppf(special.ndtr(scores))


def normal_gamma_draws(exact, of_precision, of_mu):
    precision = following(stats.gamma(exact.shape, scale=1 / exact.rate), of_precision)
    return {"mu": exact.mean + of_mu / np.sqrt(exact.kappa * precision), "precision": precision}


def common_slips(rng):
    """``{slip: (draws, exact)}`` with 4,000 independent draws: few data, and a prior at odds."""
    y = np.array([3.1, 4.6, 2.2, 5.0, 3.9])
    n, mean, squares = len(y), y.mean(), np.sum((y - y.mean()) ** 2)

    def normal_mean(prior_variance, noise_variance):
        variance = 1 / (1 / prior_variance + n / noise_variance)
        centre = variance * (1 / prior_variance + n * mean / noise_variance)
        draws = {"mu": rng.normal(centre, np.sqrt(variance), (4, 1000))}
        return draws, eb.NormalMean(mean=1, sd=2, noise_sd=1.2).update(y)

    def normal_gamma(shape=3 + n / 2, prior_rate=2.0, surprise=1, apart=False):
        rate = prior_rate + squares / 2 + surprise * n * (mean - 1) ** 2 / (2 * (1 + n))
        precision = rng.gamma(shape, 1 / rate, (4, 1000))
        mu = rng.normal((1 + n * mean) / (1 + n), ((1 + n) * precision) ** -0.5)
        draws = {"mu": mu[::-1] if apart else mu, "precision": precision}
        return draws, eb.NormalGamma(mean=1, kappa=1, shape=3, rate=2).update(y)

    return {
        "none, Normal mean": normal_mean(2**2, 1.2**2),
        "none, Normal-Gamma": normal_gamma(),
        "the noise variance for the prior's": normal_mean(1.2**2, 1.2**2),
        "an sd for a variance": normal_mean(2, 1.2),
        "a scale for a rate": normal_gamma(prior_rate=1 / 2),
        "shape + n for shape + n/2": normal_gamma(shape=3 + n),
        "the rate without its last term": normal_gamma(surprise=0),
        "mu drawn apart from the precision": normal_gamma(apart=True),
    }
