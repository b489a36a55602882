"""Models of 10 to 5,000 unknowns, on which ``identities.py`` measures how often ``check`` errs.

Each is a function that fills the model of the ``with`` block, from simulated data.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special

EFFECTS, ERRORS = [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]


def schools(rng, tau_scale=5.0):
    mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", tau_scale)
    pm.Normal("y", mu + tau * pm.Normal("z", shape=8), ERRORS, observed=EFFECTS)


def centred_schools(rng):
    mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
    pm.Normal("y", pm.Normal("theta", mu, tau, shape=8), ERRORS, observed=EFFECTS)


def binary(rng, centred=False):
    """A funnel from which nothing can be integrated out by a formula."""
    mu, tau = pm.Normal("mu", 0, 1), pm.HalfNormal("tau", 1)
    theta = (
        pm.Normal("theta", mu, tau, shape=50) if centred else mu + tau * pm.Normal("z", shape=50)
    )
    pm.Binomial(
        "y", 4, logit_p=theta, observed=rng.binomial(4, special.expit(rng.normal(0, 0.3, 50)))
    )


def rates_of_ten(rng):
    effects = pm.Gamma("spread", 3, 4) * pm.Normal("z", shape=10)
    pm.Poisson(
        "y",
        pt.exp(pm.Normal("level", 1, 1) + effects),
        observed=rng.poisson(rng.lognormal(1, 0.6, 10)),
    )


def centred_binary(rng):
    binary(rng, centred=True)


def collinear(rng, prior_sd=2.5):
    x = rng.normal(size=(200, 20)) + 2 * rng.normal(size=(200, 1))
    y = rng.random(200) < special.expit(x[:, 0] - x[:, 1])
    level, slopes = pm.Flat("level"), pm.Normal("slopes", 0, prior_sd, shape=20)
    pm.Bernoulli("y", logit_p=level + pt.dot(x, slopes), observed=y)


def crossed(rng, level_sd=2.0):
    person, item = rng.integers(45, size=600), rng.integers(20, size=600)
    x = rng.normal(size=600)
    true = 0.8 + 0.5 * x + rng.normal(0, 1, 45)[person] + rng.normal(0, 0.7, 20)[item]
    level, slope = pm.Normal("level", 0, level_sd), pm.Normal("slope", 0, 2)
    people = pm.HalfNormal("person_sd", 1) * pm.Normal("person", shape=45)
    items = pm.HalfNormal("item_sd", 1) * pm.Normal("item", shape=20)
    eta = level + slope * x + people[person] + items[item]
    pm.Bernoulli("y", logit_p=eta, observed=rng.random(600) < special.expit(true))


def volatility(rng):
    y = rng.normal(0, np.exp(np.cumsum(rng.normal(0, 0.15, 200)) / 2))
    steps = pm.HalfNormal("step_sd", 0.3) * pm.Normal("steps", shape=200)
    pm.Normal("y", 0, pt.exp((pm.Normal("start") + steps.cumsum()) / 2), observed=y)


def lasso(rng):
    x = rng.normal(size=(60, 40))
    y = x[:, :3] @ [2, -1, 1] + rng.laplace(size=60)
    slopes = pm.Laplace("slopes", 0, pm.Gamma("width", 4, 10), shape=40)
    pm.Laplace("y", pt.dot(x, slopes), pm.HalfFlat("noise"), observed=y)


def groups_1000(rng):
    group = np.repeat(np.arange(1000), 2)
    y = rng.poisson(np.exp(0.5 + rng.normal(0, 0.5, 1000)[group]))
    effects = pm.HalfNormal("sd", 1) * pm.Normal("z", shape=1000)
    pm.Poisson("y", pt.exp(pm.Normal("level", 0, 2) + effects[group]), observed=y)


def groups_5000(rng):
    y = rng.normal(rng.standard_t(5, 4998), 0.5)
    theta = pm.StudentT("theta", 5, pm.Normal("mu"), sigma=pm.HalfNormal("tau", 2), shape=4998)
    pm.Normal("y", theta, 0.5, observed=y)


def ordered_mixture(rng):
    y = rng.normal(np.array([-6, -2, 2, 6])[rng.integers(4, size=200)], 0.8)
    means = pm.Normal(
        "means", 0, 5, shape=4, transform=pm.distributions.transforms.ordered,
        initval=[-6, -2, 2, 6],
    )  # fmt: skip
    weights, sds = pm.Dirichlet("w", np.full(4, 3.0)), pm.LogNormal("sds", 0, 0.3, shape=4)
    pm.NormalMixture("y", weights, means, sds, observed=y)


def varying_slopes(rng):
    group, x = np.repeat(np.arange(20), 6), rng.normal(size=120)
    y = rng.normal(rng.normal(size=20)[group] + x * rng.normal(1, 0.6, 20)[group])
    spread = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.HalfNormal.dist(1))[0]
    both = pm.Normal("means", 0, 2, shape=2) + pm.Normal("z", shape=(20, 2)) @ spread.T
    pm.Normal("y", both[group, 0] + both[group, 1] * x, pm.HalfNormal("noise", 2), observed=y)


def latent_gp(rng):
    x = np.linspace(0, 6, 25)
    length, height = pm.LogNormal("length", 0, 0.3), pm.LogNormal("height", 0, 0.3)
    kernel = height**2 * pt.exp(-np.abs(np.subtract.outer(x, x)) / length)
    f = pt.linalg.cholesky(kernel) @ pm.Normal("z", shape=25)
    pm.Poisson("y", pt.exp(f), observed=rng.poisson(np.exp(np.sin(x))))


def small_shapes(rng):
    """On the log scale each rate has a long flat tail, and then all but a wall."""
    rates = pm.Gamma("rates", 0.2, 1, shape=30)
    pm.Poisson("y", rates, observed=rng.poisson(rng.gamma(0.2, 5, 30)))


def walls(rng):
    x = pm.Flat("x", shape=10, initval=np.full(10, 0.5))
    pm.Potential("floor", pt.switch(x > 0, 0, -np.inf))
    pm.Potential("step", pt.switch(x.sum() > 8, -1.0, 0))
    pm.Normal("y", x, 1, observed=rng.normal(size=10))
    pm.Uniform("u", 0, pm.HalfNormal("top", 5, initval=3), observed=rng.uniform(0, 2, 8))


def spike_and_slab(rng):
    x = rng.normal(size=(40, 10))
    slopes = pm.Bernoulli("included", 0.4, shape=10) * pm.Normal("slopes", 0, 0.4, shape=10)
    y = rng.normal(x[:, :2] @ [1.0, 0.3])
    pm.Normal("y", pt.dot(x, slopes), pm.HalfNormal("noise", 2), observed=y)


def labels(rng):
    y = rng.normal(np.array([-4, 0, 4])[rng.integers(3, size=30)])
    means = pm.Normal("means", [-4, 0, 4], 0.7)
    label = pm.Categorical("label", pm.Dirichlet("w", np.full(3, 4.0)), shape=30)
    pm.Normal("y", means[label], 1, observed=y)


def abundance(rng):
    seen = rng.binomial(rng.poisson(5, 12), 0.6)
    rate, chance = pm.Gamma("rate", 10, 2), pm.Beta("chance", 30, 20)
    pm.Binomial("y", pm.Poisson("n", rate, shape=12, initval=seen + 2), chance, observed=seen)


def item_response(rng):
    y = rng.random((60, 12)) < special.expit(rng.normal(size=(60, 1)) - rng.normal(size=12))
    gap = pm.Normal("ability", shape=(60, 1)) - pm.Normal("difficulty", 0, 2, shape=12)
    pm.Bernoulli("y", logit_p=pm.LogNormal("slope", 0, 0.4, shape=12) * gap, observed=y)


def survival(rng):
    x = rng.normal(size=(120, 10))
    times = np.minimum(rng.weibull(1.5, 120) * np.exp(x[:, 0] / 2), 1.5)
    scale = pt.exp(pm.Normal("level") + pt.dot(x, pm.Normal("slopes", shape=10)))
    pm.Censored("y", pm.Weibull.dist(pm.Gamma("shape", 2, 1), scale), None, 1.5, observed=times)


def ordinal(rng):
    group = rng.integers(15, size=200)
    y = np.digitize(rng.normal(size=15)[group] + rng.logistic(size=200), [-1.5, 0, 1.5])
    cuts = pm.Normal(
        "cuts", 0, 3, shape=3, transform=pm.distributions.transforms.ordered, initval=[-1, 0, 1]
    )
    effects = pm.ZeroSumNormal("effects", pm.HalfNormal("sd", 1), shape=15)
    pm.OrderedLogistic("y", effects[group], cuts, observed=y, compute_p=False)


def autoregression(rng):
    start = pm.Normal.dist(0, 1)
    rho = pm.Uniform("rho", -1, 1, shape=1)
    state = pm.AR("state", rho, pm.LogNormal("sd", -0.5, 0.2), init_dist=start, steps=299)
    true = np.convolve(rng.normal(0, 0.6, 320), 0.7 ** np.arange(21), "valid")
    pm.NegativeBinomial("y", mu=pt.exp(2 + state), alpha=30, observed=rng.poisson(np.exp(2 + true)))


def rates(rng):
    trials = rng.integers(10, 50, 70)
    mean, size = pm.Beta("mean", 2, 2), pm.Gamma("size", 6, 0.5)
    chances = pm.Beta("chances", mean * size, (1 - mean) * size, shape=70)
    pm.Binomial("y", trials, chances, observed=rng.binomial(trials, rng.beta(2, 10, 70)))


def change_point(rng):
    y = rng.poisson(np.where(np.arange(40) < 18, 3.5, 1.0))
    change, means = pm.DiscreteUniform("change", 0, 39), pm.Exponential("means", 0.5, shape=2)
    mean = pt.switch(np.arange(40) < change, means[0], means[1])
    pm.Poisson("y", mean * pm.Gamma("frailty", 20, 20, shape=40), observed=y)


#: The samplers that take turns on each model, and how many runs it gets in a hundred.
BOTH, COMPOUND = ("nutpie", "nutpie", "pymc"), ("compound",)
MODELS = {
    schools: (BOTH, 15),
    collinear: (BOTH, 7),
    crossed: (BOTH, 9),
    volatility: (("nutpie",), 6),
    lasso: (("nutpie",), 6),
    groups_1000: (("nutpie",), 4),
    groups_5000: (("nutpie",), 2),
    ordered_mixture: (BOTH, 7),
    varying_slopes: (("nutpie",), 7),
    latent_gp: (("nutpie",), 6),
    small_shapes: (BOTH, 11),
    walls: (("slice",), 6),
    spike_and_slab: (COMPOUND, 7),
    labels: (COMPOUND, 3),
    abundance: (COMPOUND, 4),
}
#: Not looked at while the method was made.
SET_ASIDE = {
    item_response: (("nutpie",), 2),
    survival: (BOTH, 3),
    ordinal: (BOTH, 3),
    autoregression: (("nutpie",), 2),
    rates: (BOTH, 3),
    change_point: (COMPOUND, 2),
}


def build(fill, **changes):
    with pm.Model() as model:
        fill(np.random.default_rng(1), **changes)
    return model
