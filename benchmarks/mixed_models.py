"""Generalised linear mixed models on simulated data, as PyMC's users write them.

``mixed_model`` is the generator. ``MIXED`` names a dozen of its models, each family with each
structure, and ``LARGE`` some models whose size is the difficulty.
"""

from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special

FAMILIES = ["bernoulli", "poisson", "negative_binomial", "ordinal"]
#: Each structure, in the notation of lme4.
STRUCTURES = {
    "intercepts": "y ~ x + (1|g)",
    "nested": "y ~ x + (1|g/h)",
    "crossed": "y ~ x + (1|g) + (1|h)",
    "slopes": "y ~ x + (1 + x|g)",
}
#: The values from which the data are simulated. They are arbitrary, and of a usual size.
INTERCEPT, SLOPE, DISPERSION, CUTPOINTS = 0.3, 0.5, 4.0, np.array([-1.0, 0.3, 1.5])
FIRST_SD, SECOND_SD, CORRELATION = 0.7, 0.4, 0.3
#: Subgroups in each group of a nested model, and the levels of a crossed model's second factor.
SUBGROUPS, CROSSED_LEVELS = 4, 15
#: Groups are of uneven size: their shares of the rows are Dirichlet with this concentration.
EVENNESS = 4.0


def mixed_model(family, structure, *, is_centred, rows, groups, seed=0):
    """A model of one of ``FAMILIES`` and ``STRUCTURES``, with data that ``seed`` decides."""
    if family not in FAMILIES or structure not in STRUCTURES:
        raise ValueError(f"There is no {family} model with the structure {structure}.")
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    g = rng.choice(groups, rows, p=rng.dirichlet(np.full(groups, EVENNESS)))
    with pm.Model(coords={"group": range(groups)}) as model:
        if structure == "slopes":
            effects, truth = _correlated_slopes(x, g, groups, is_centred, rng)
        else:
            effects = _intercepts("g", "group", is_centred)[g]
            truth = rng.normal(0, FIRST_SD, groups)[g]
        if structure in ("nested", "crossed"):
            if structure == "nested":
                levels, h = groups * SUBGROUPS, g * SUBGROUPS + rng.integers(SUBGROUPS, size=rows)
            else:
                levels, h = CROSSED_LEVELS, rng.integers(CROSSED_LEVELS, size=rows)
            model.add_coord("level", range(levels))
            effects = effects + _intercepts("h", "level", is_centred)[h]
            truth = truth + rng.normal(0, SECOND_SD, levels)[h]
        eta = pm.Normal("slope", 0, 1) * x + effects
        _observe(family, eta, INTERCEPT + SLOPE * x + truth, rng)
    return model


def _intercepts(factor, dim, is_centred):
    sigma = pm.HalfNormal(f"sigma_{factor}", 1)
    if is_centred:
        return pm.Normal(f"u_{factor}", 0, sigma, dims=dim)
    return pm.Deterministic(f"u_{factor}", sigma * pm.Normal(f"z_{factor}", dims=dim), dims=dim)


def _correlated_slopes(x, g, groups, is_centred, rng):
    """The groups' share of the linear predictor: in the model, and in the simulation."""
    pm.modelcontext(None).add_coord("term", ["intercept", "slope"])
    factor, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.HalfNormal.dist(1, shape=2))
    if is_centred:
        u = pm.MvNormal("u_g", np.zeros(2), chol=factor, dims=("group", "term"))
    else:
        z = pm.Normal("z_g", dims=("term", "group"))
        u = pm.Deterministic("u_g", pt.dot(factor, z).T, dims=("group", "term"))
    between = CORRELATION * FIRST_SD * SECOND_SD
    covariance = [[FIRST_SD**2, between], [between, SECOND_SD**2]]
    true = rng.multivariate_normal(np.zeros(2), covariance, groups, method="cholesky")
    return u[g, 0] + u[g, 1] * x, true[g, 0] + true[g, 1] * x


def _observe(family, eta, truth, rng):
    if family == "ordinal":
        # The cutpoints stand for the intercept.
        ordered, count = pm.distributions.transforms.ordered, len(CUTPOINTS)
        start = np.linspace(-1, 1, count)
        cutpoints = pm.Normal("cutpoints", 0, 2, shape=count, transform=ordered, initval=start)
        y = np.searchsorted(CUTPOINTS, truth + rng.logistic(size=len(truth)))
        pm.OrderedLogistic("y", eta=eta, cutpoints=cutpoints, compute_p=False, observed=y)
        return
    eta = pm.Normal("intercept", 0, 2) + eta
    if family == "bernoulli":
        pm.Bernoulli("y", logit_p=eta, observed=rng.binomial(1, special.expit(truth)))
    elif family == "poisson":
        pm.Poisson("y", pt.exp(eta), observed=rng.poisson(np.exp(truth)))
    else:
        y = rng.negative_binomial(DISPERSION, DISPERSION / (DISPERSION + np.exp(truth)))
        pm.NegativeBinomial("y", mu=pt.exp(eta), alpha=pm.Gamma("alpha", 2, 0.5), observed=y)


#: The family, the structure, whether it is centred, the rows and the groups. The plain
#: ``y ~ x + (1|g)`` is the Bernoulli family's nested model, with one level.
_DESIGNS = [
    ("bernoulli", "intercepts", False, 1900, 60),
    ("bernoulli", "crossed", True, 3000, 40),
    ("bernoulli", "slopes", False, 2000, 40),
    ("poisson", "nested", True, 1000, 20),
    ("poisson", "crossed", False, 800, 30),
    ("poisson", "slopes", True, 1200, 30),
    ("negative_binomial", "nested", False, 1500, 25),
    ("negative_binomial", "crossed", True, 500, 20),
    ("negative_binomial", "slopes", False, 1000, 25),
    ("ordinal", "nested", True, 2000, 20),
    ("ordinal", "crossed", False, 1200, 30),
    ("ordinal", "slopes", True, 1500, 30),
]
MIXED = {
    f"{family}_{structure}": partial(
        mixed_model, family, structure, is_centred=is_centred, rows=rows, groups=groups, seed=seed
    )
    for seed, (family, structure, is_centred, rows, groups) in enumerate(_DESIGNS)
}

POISSON_GROUPS, ROWS_IN_GROUP = 20_000, 3
LOGISTIC_ROWS, LOGISTIC_COLUMNS = 1_000_000, 10


def poisson_groups(fraction=1.0, *, has_covariate=False, seed=0):
    """Counts with an effect for each group. ``fraction`` scales the number of groups."""
    rng, groups = np.random.default_rng(seed), round(fraction * POISSON_GROUPS)
    g = np.repeat(np.arange(groups), ROWS_IN_GROUP)
    x = rng.normal(size=len(g))
    truth = rng.normal(INTERCEPT, FIRST_SD, groups)[g] + has_covariate * SLOPE * x
    with pm.Model() as model:
        eta = pm.Normal("u", pm.Normal("mu", 0, 2), pm.HalfNormal("sigma", 1), shape=groups)[g]
        if has_covariate:
            eta = eta + pm.Normal("slope", 0, 1) * x
        pm.Poisson("y", pt.exp(eta), observed=rng.poisson(np.exp(truth)))
    return model


def logistic_regression(fraction=1.0, *, seed=0):
    """``fraction`` scales the number of rows. The first column is the intercept's."""
    rng = np.random.default_rng(seed)
    design = rng.normal(size=(round(fraction * LOGISTIC_ROWS), LOGISTIC_COLUMNS))
    design[:, 0] = 1
    y = rng.binomial(1, special.expit(design @ rng.normal(0, SLOPE, LOGISTIC_COLUMNS)))
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 2, shape=LOGISTIC_COLUMNS)
        pm.Bernoulli("y", logit_p=pt.dot(design, beta), observed=y)
    return model


#: Each builder takes the fraction of its full size, which is 1 by default.
LARGE = {
    "poisson_groups": poisson_groups,
    "poisson_groups_covariate": partial(poisson_groups, has_covariate=True),
    "logistic_regression": logistic_regression,
}
