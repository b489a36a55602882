"""Seventeen models from posteriordb (BSD 3-Clause, Stan Developers), written the ordinary way."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from hidden_chains import hmm_drive


def eight_schools(data):
    mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
    theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", shape=8))
    pm.Normal("y", theta, data["sigma"], observed=data["y"])


def earnings(data):
    beta = pm.Flat("beta", shape=2)
    pm.Normal("y", beta[0] + beta[1] * data["height"], pm.HalfFlat("sigma"), observed=data["earn"])


def kidiq(data):
    school, iq = data["mom_hs"], data["mom_iq"]
    design = np.column_stack([np.ones(len(iq)), school, iq, school * iq])
    beta = pm.Flat("beta", shape=4)
    pm.Normal("y", design @ beta, pm.HalfCauchy("sigma", 2.5), observed=data["kid_score"])


def sblrc(data):
    beta = pm.Normal("beta", 0, 10, shape=5)
    pm.Normal("y", pt.dot(data["X"], beta), pm.HalfNormal("sigma", 10), observed=data["y"])


def diamonds(data):
    design = data["X"][:, 1:] - data["X"][:, 1:].mean(axis=0)
    mean = pm.StudentT("Intercept", nu=3, mu=8, sigma=10) + design @ pm.Normal("b", shape=24)
    pm.Normal("y", mean, pm.HalfStudentT("sigma", nu=3, sigma=10), observed=data["Y"])


def gp_regr(data):
    rho, alpha = pm.Gamma("rho", 25, 4), pm.HalfNormal("alpha", 2)
    process = pm.gp.Marginal(cov_func=alpha**2 * pm.gp.cov.ExpQuad(1, rho))
    noise = pt.sqrt(pm.HalfNormal("sigma", 1))
    process.marginal_likelihood("y", data["x"][:, None].astype(float), data["y"], sigma=noise)


def garch(data):
    mu, alpha0, alpha1 = pm.Flat("mu"), pm.HalfFlat("alpha0"), pm.Uniform("alpha1", 0, 1)
    beta1 = pm.Uniform("beta1", 0, 1 - alpha1)
    pm.Potential("flat", pt.log(1 - alpha1))  # Undoes the normaliser of beta1's prior.
    first = pt.constant(data["sigma1"] ** 2, dtype="float64")
    later = pytensor.scan(
        lambda y, variance, mu, a0, a1, b1: a0 + a1 * (y - mu) ** 2 + b1 * variance,
        sequences=pt.as_tensor(data["y"][:-1]),
        outputs_info=first,
        non_sequences=[mu, alpha0, alpha1, beta1],
        return_updates=False,
    )
    pm.Normal("y", mu, pt.sqrt(pt.concatenate([first[None], later])), observed=data["y"])


def gauss_mix(data):
    ordered = pm.distributions.transforms.ordered
    mu = pm.Normal("mu", 0, 2, shape=2, transform=ordered, initval=np.array([-1.0, 1.0]))
    sigma, theta = pm.HalfNormal("sigma", 2, shape=2), pm.Beta("theta", 5, 5)
    pm.NormalMixture("y", pt.stack([theta, 1 - theta]), mu, sigma, observed=data["y"])


def radon(data):
    a = pm.Normal("a", pm.Normal("m", 0, 10), pm.HalfNormal("sa", 1), shape=data["J"])
    b = pm.Normal("b", 0, 10, shape=2)
    mean = a[data["county_idx"] - 1] + b[0] * data["log_uppm"] + b[1] * data["floor_measure"]
    pm.Normal("y", mean, pm.HalfNormal("sy", 1), observed=data["log_radon"])


def surgical(data):
    mu, v = pm.Normal("mu", 0, 1000), pm.InverseGamma("v", 0.001, 0.001)
    b = pm.Normal("b", mu, pt.sqrt(v), shape=data["N"])
    pm.Binomial("r", data["n"], logit_p=b, observed=data["r"])


def wells(data):
    design = np.column_stack([data["dist"] / 100, data["arsenic"], data["assoc"], data["educ"]])
    eta = pm.Flat("alpha") + design @ pm.Flat("beta", shape=4)
    pm.Bernoulli("y", logit_p=eta, observed=data["switched"])


def rats(data):
    alpha = pm.Normal(
        "alpha", pm.Normal("mu_alpha", 0, 100), pm.HalfFlat("sigma_alpha"), shape=data["N"]
    )
    beta = pm.Normal(
        "beta", pm.Normal("mu_beta", 0, 100), pm.HalfFlat("sigma_beta"), shape=data["N"]
    )
    rat = data["rat"] - 1
    mean = alpha[rat] + beta[rat] * (data["x"] - data["xbar"])
    pm.Normal("y", mean, pm.HalfFlat("sigma_y"), observed=data["y"])


def seeds(data):
    x1, x2 = data["x1"], data["x2"]
    design = np.column_stack([np.ones(len(x1)), x1, x2, x1 * x2])
    alpha, tau = pm.Normal("alpha", 0, 1000, shape=4), pm.Gamma("tau", 0.001, 0.001)
    b = pm.Normal("b", 0, 1 / pt.sqrt(tau), shape=data["I"])
    pm.Binomial("n", data["N"], logit_p=design @ alpha + b, observed=data["n"])


def lsat(data):
    answers = np.repeat(data["response"], np.diff(data["culm"], prepend=0), axis=0)
    alpha, beta = pm.Normal("alpha", 0, 100, shape=data["T"]), pm.HalfNormal("beta", 100)
    theta = pm.Normal("theta", shape=data["N"])
    pm.Bernoulli("r", logit_p=beta * theta[:, None] - alpha, observed=answers)


def election88(data):
    black, female = data["black"], data["female"]
    columns = [np.ones(data["N"]), black, female, data["v_prev_full"], female * black]
    eta = np.column_stack(columns) @ pm.Normal("beta", 0, 100, shape=5)
    for factor in ["age", "edu", "age_edu", "state", "region_full"]:
        sigma = pm.Uniform(f"sigma_{factor}", 0, 100)
        eta += pm.Normal(factor, 0, sigma, shape=data[f"n_{factor}"])[data[factor] - 1]
    pm.Bernoulli("y", logit_p=eta, observed=data["y"])


def gp_pois_regr(data):
    rho, alpha = pm.Gamma("rho", 25, 4), pm.HalfNormal("alpha", 2)
    process = pm.gp.Latent(cov_func=alpha**2 * pm.gp.cov.ExpQuad(1, rho))
    f = process.prior("f", data["x"][:, None].astype(float), jitter=1e-10)
    pm.Poisson("k", pt.exp(f), observed=data["k"])


MODELS = {
    write.__name__: write
    for write in [
        eight_schools, earnings, kidiq, sblrc, diamonds, gp_regr, garch, gauss_mix, radon, surgical,
        wells, rats, seeds, lsat, election88, gp_pois_regr, hmm_drive,
    ]
}  # fmt: skip


def build(name, data):
    with pm.Model() as model:
        MODELS[name]({key: np.asarray(x) if isinstance(x, list) else x for key, x in data.items()})
    return model
