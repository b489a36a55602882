"""A prior whose data cannot be fitted is named before any fit, and an ordinary one is let be."""

import numpy as np
import pymc as pm
import pytest

import exactbayes as eb
from exactbayes.checks.calibration.of_model import ModelSimulation

Y, X, GROUP = np.arange(10), np.linspace(-1, 1, 10), np.arange(10) % 5


def effects(scale):
    return scale * pm.Normal("z", shape=5)[GROUP]


def normal(mu, **spread):
    pm.Normal("y", mu, **spread, observed=Y)


def poisson(log_rate):
    pm.Poisson("y", np.exp(log_rate), observed=Y)


VAGUE = {
    "tau (Gamma)": lambda: normal(pm.Normal("mu", 0, 1e3), tau=pm.Gamma("tau", 1e-3, 1e-3)),
    "sd (Gamma)": lambda: normal(pm.Normal("mu", 0, 10), sigma=pm.Gamma("sd", 1e-3, 1e-3)),
    "v (InverseGamma)": lambda: normal(0, sigma=pm.InverseGamma("v", 1e-3, 1e-3) ** 0.5),
    "rate (Gamma)": lambda: pm.Poisson("y", pm.Gamma("rate", 1e-3, 1e-3), observed=Y),
    "a (Normal)": lambda: poisson(pm.Normal("a", 0, 1000) + pm.Normal("b") * X),
    "scale (HalfCauchy)": lambda: poisson(effects(pm.HalfCauchy("scale", 25))),
    "scale (Uniform)": lambda: poisson(effects(pm.Uniform("scale", 0, 1000))),
    # Every value is finite, but y is mu to the last digit.
    "log_sd (Uniform)": lambda: normal(
        5 + pm.Normal("mu"), sigma=np.exp(pm.Uniform("log_sd", -99))
    ),
}
ORDINARY = {
    "wide but linear": lambda: normal(pm.Normal("mu", 0, 1e3), sigma=pm.Uniform("sd", 0, 100)),
    "half-Cauchy": lambda: normal(effects(pm.HalfCauchy("tau", 25)), sigma=pm.HalfCauchy("sd", 25)),
    "log rate": lambda: poisson(pm.Normal("a", 0, 10) + effects(pm.HalfNormal("scale", 2.5))),
    "separated": lambda: pm.Bernoulli("y", logit_p=pm.Normal("b", 0, 1e3) * X, observed=Y % 2),
    "small units": lambda: normal(pm.Normal("mu", 1e-30, 1e-31), sigma=pm.HalfNormal("sd", 1e-32)),
    "far from 0": lambda: normal(pm.Normal("mu", 1e8), sigma=pm.HalfNormal("sd", 0.1)),
    "censored": lambda: pm.Censored("y", pm.Normal.dist(pm.Normal("mu")), 0, None, observed=Y),
}


@pytest.mark.parametrize("prior", VAGUE)
def test_the_vague_prior_is_named_and_no_other(prior):
    with pm.Model() as model:
        VAGUE[prior]()
    with pytest.raises(ValueError, match="cannot be fitted") as raised:
        eb.calibrate(model)
    assert f"The prior of {prior} is too wide" in str(raised.value)


@pytest.mark.parametrize("build", ORDINARY.values(), ids=ORDINARY)
def test_an_ordinary_prior_is_not_refused(build):
    with pm.Model() as model:
        build()
    ModelSimulation(model, None, None, {}, {})


def test_a_simulator_that_is_broken_is_not_blamed_on_a_prior():
    def random(mu, rng, size):
        return np.full(size, np.nan)

    with pm.Model() as model:
        pm.CustomDist("y", pm.Normal("mu"), logp=lambda y, mu: -y * mu, random=random, observed=X)
    ModelSimulation(model, None, None, {}, {})


def test_a_prior_that_seldom_overflows_is_named_in_the_report():
    """Poisson rates end at e^43.7, which HalfCauchy(2.5) exceeds one time in 27."""
    with pm.Model() as model:
        poisson(pm.HalfCauchy("a", 2.5))
    report = eb.calibrate(
        model, fit=lambda model: {"a": np.ones((1, 2))}, simulations=100, random_seed=1
    )
    assert report.failures
    assert "The prior of a (HalfCauchy) is too wide" in repr(report)


@pytest.mark.parametrize(
    ("prior", "name"),
    [
        (eb.GammaPoisson(shape=1e-3, rate=1e-3), "lam"),
        (eb.NormalGamma(mean=0, kappa=1, shape=1e-3, rate=1e-3), "precision"),
    ],
)
def test_the_packages_own_vague_priors_are_refused_too(prior, name):
    with pytest.raises(ValueError, match=f"prior of {name} .* is too wide"):
        eb.calibrate(prior, 5, lambda y: prior.update(y).draw())
