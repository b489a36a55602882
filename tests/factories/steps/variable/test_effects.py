"""Each move alone, by a joint-distribution test: unknowns and data are drawn from the model, so the
unknowns are a draw from their posterior, and must still be one after the move.

Many such models lie side by side, as clusters. A right move fails with a chance of 6e-6.
"""

import numpy as np
import pytest
from scipy import special

from exactbayes.factories.steps.variable.effects import Effects, NormalBase
from mixture_cases import FAMILIES, Z_LIMIT

CLUSTERS, TRIALS = 10_000, 4
BASES = ["NormalGamma", "NormalMean", "GammaPrecision"]


def drawn(name, count, rng):
    base = FAMILIES[name][0]
    if name == "NormalMean":
        return rng.normal(base.mean, base.sd, count), np.full(count, base.noise_sd)
    sd = rng.gamma(base.shape, 1 / base.rate, count) ** -0.5
    if name == "GammaPrecision":
        return np.full(count, base.known_mean), sd
    return rng.normal(base.mean, sd / np.sqrt(base.kappa)), sd


def z_after(move, name="NormalGamma", alter=lambda base: base, claimed=(0.5, 0.2, 0.3)):
    rng = np.random.default_rng(1)
    if move == "redraw":
        mu, sd = drawn(name, 3, rng)
        labels = rng.choice(3, 2 * CLUSTERS, p=[0.5, 0.2, 0.3])
    else:
        mu, sd = drawn(name, CLUSTERS, rng)
        labels = np.repeat(np.arange(CLUSTERS), 2)
    values = rng.normal(mu[labels], sd[labels])
    y = rng.binomial(TRIALS, special.expit(values))

    def log_likelihood(values):
        return y * values - TRIALS * np.logaddexp(0, values)

    base = alter(NormalBase.of(FAMILIES[name][0]))
    effects = Effects(base, log_likelihood, values, 0.1 + y * (TRIALS - y) / TRIALS, rng)
    effects.labels, effects.mu, effects.sd = labels, mu, sd

    def statistics():
        b, mu, sd = effects.values, effects.mu[effects.labels], effects.sd[effects.labels]
        each = [b, b**2, mu, mu**2, ((b - mu) / sd) ** 2, np.log(sd), log_likelihood(b)]
        return np.arcsinh([*each, np.log(sd) ** 2, b * y]).reshape(9, CLUSTERS, 2).sum(axis=-1)

    before = statistics()
    for _ in range(6):
        getattr(effects, move)(*[np.array(claimed)] * (move == "redraw"))
    assert np.mean(effects.values != values) > 0.5
    change = statistics() - before
    return np.max(np.abs(change.mean(axis=1)) / (change.std(axis=1) / CLUSTERS**0.5 + 1e-9))


@pytest.mark.parametrize("name", BASES)
@pytest.mark.parametrize("move", ["redraw", "walk", "carry"])
def test_a_move_keeps_the_posterior(move, name):
    assert z_after(move, name) < Z_LIMIT


def test_a_forgotten_jacobian_is_caught():
    assert z_after("carry", alter=lambda base: base._replace(power=base.power - 1)) > Z_LIMIT


def test_wrong_weights_are_caught():
    assert z_after("redraw", claimed=(0.4, 0.3, 0.3)) > Z_LIMIT


def test_a_walk_under_half_its_prior_is_caught(monkeypatch):
    right = Effects._try_elements
    monkeypatch.setattr(Effects, "_try_elements", lambda self, b, gain: right(self, b, gain / 2))
    assert z_after("walk") > Z_LIMIT
