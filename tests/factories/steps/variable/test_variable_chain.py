"""``MixtureGibbs`` beside NUTS. A right step fails one of these with a chance of at most 1e-3."""

import re
from functools import partial
from itertools import product
from pathlib import Path

import cloudpickle
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import exactbayes as eb
from exactbayes.factories.steps.variable import chain
from mixture_cases import Z_LIMIT, case, chance_of_sizes, largest_z, prior_of, summaries
from seatings import seatings
from uncompiled import uncompiled

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::exactbayes.ConvergenceWarning"),
    # A draw may use the last stick once in 10,000, and in chains this short one use is over 1%.
    pytest.mark.filterwarnings("ignore::exactbayes.TruncationWarning"),
]

Y, SE = np.array([-1.6, -0.9, 2.4, 0.7]), np.array([0.4, 0.9, 0.5, 1.2])
X = np.array([[1, 0.5], [1, -1.0], [1, 0.2], [1, 1.4]])
BETA_MEAN, BETA_SD = np.array([0.5, -0.2]), np.array([0.8, 0.6])


@pytest.fixture(autouse=True)
def _one_round(monkeypatch):
    """Further rounds only repeat the moves, and are slow without a compiler."""
    monkeypatch.setattr(chain, "_ROUNDS", 1)


def sample(model, draws, step=None, **options):
    defaults = {"tune": 20, "chains": 2, "cores": 1, "random_seed": 1, "quiet": True}
    options = defaults | {"compute_convergence_checks": False} | options
    return pm.sample(draws, model=model, step=step or eb.MixtureGibbs(model), **options)


def tiny_model(kind, prior):
    """y = X beta + b + noise, where the "errors" have no further noise."""
    with pm.Model() as model:
        beta = pm.Normal("beta", BETA_MEAN, BETA_SD)
        if kind == "errors":
            eb.mixture_variable("b", prior, loc=X @ beta, observed=Y)
        else:
            b = eb.mixture_variable("b", prior, loc=beta[1] * X[:, 1])
            # A matrix without zeros mixes the elements, which NUTS then samples.
            mixed = (np.eye(4) + 1e-30) @ b
            pm.Normal("y", beta[0] + (mixed if kind == "mixed" else b), SE, observed=Y)
    return model


def enumerated(base, law, noise):
    """The means of ``z_of``'s quantities. Given a partition and its precisions, all is Normal."""
    variances, weights = np.array([getattr(base, "noise_sd", 1.0) ** 2]), np.ones(1)
    if isinstance(base, eb.NormalGamma):
        precisions = np.exp(np.linspace(-3, 3.4, 13))  # the trapezoid rule, good to 1e-4 here
        variances = 1 / precisions
        weights = precisions * stats.gamma.pdf(precisions, base.shape, scale=1 / base.rate)
    totals, mass = 0.0, 0.0
    for labels in map(np.array, seatings(4)):
        nodes = np.array(list(product(range(len(variances)), repeat=labels.max() + 1)))
        own = variances[nodes][:, labels, None]
        spread = own / base.kappa if isinstance(base, eb.NormalGamma) else base.sd**2 + 0 * own
        of_mu = spread * (labels[:, None] == labels)
        of_b, of_beta = (
            of_mu + own * np.eye(4),
            np.tile(BETA_SD[:, None] ** 2 * X.T, (len(own), 1, 1)),
        )
        inverse = np.linalg.inv(X @ of_beta + of_b + np.diag(noise**2))
        residual = Y - X @ BETA_MEAN - base.mean
        chance = np.exp(-residual @ inverse @ residual / 2) * np.sqrt(np.linalg.det(inverse))
        chance *= (weights / weights.sum())[nodes].prod(axis=1)
        chance *= chance_of_sizes(law, tuple(sorted(np.bincount(labels))))

        with_y = np.concatenate([of_beta, of_b, of_mu], axis=1)
        gain = with_y @ inverse
        means = np.r_[BETA_MEAN, np.full(8, base.mean)] + gain @ residual
        before = np.hstack([np.tile(BETA_SD**2, (len(own), 1)), np.linalg.diagonal(of_b)])
        squares = means[:, :6] ** 2 + before - (gain * with_y).sum(axis=-1)[:, :6]
        totals += np.r_[chance @ means, chance @ squares, chance.sum() * summaries(labels)]
        mass += chance.sum()
    return totals / mass


@uncompiled
def z_of(kind, family, law, draws):
    """Over beta, the effects, their clusters' means, the first six's squares, and the partition."""
    prior = prior_of(family, law)
    model = tiny_model(kind, prior)
    idata = sample(model, draws)
    beta = idata["posterior"]["beta"].values
    b = Y - beta[..., :1] if kind == "errors" else idata["posterior"]["b"].values
    b = b - beta[..., 1:] * X[:, 1]

    fit = eb.mixture_from_pymc(idata, model, random_seed=1)
    assert_allclose(fit.data.to_numpy()[:, 0], b.mean(axis=(0, 1)))
    labels, made = fit.label_draws(), fit._draws
    mu = made.clusters.mean[made.starts.reshape(2, -1, 1) + 1 + labels]
    found = np.concatenate([beta, b, mu, beta**2, b**2, summaries(labels)], axis=-1)
    return largest_z(found, enumerated(prior.base, law, SE * (kind != "errors")))


@pytest.mark.parametrize(
    ("kind", "family", "law", "draws"),
    [
        ("effects", "NormalGamma", "DP with Gamma", 200),
        ("errors", "NormalMean", "DP", 160),
    ],
)
def test_a_tiny_normal_model_agrees_with_enumeration(kind, family, law, draws):
    assert z_of(kind, family, law, draws) < Z_LIMIT


def test_a_ridge_that_forgets_the_base_is_caught(monkeypatch):
    right = chain.follow_ridges

    def wrong(ridges, around, base, *others):
        return right(ridges, around, base._replace(mean=base.mean + 1), *others)

    monkeypatch.setattr(chain, "follow_ridges", wrong)
    assert z_of("errors", "NormalMean", "DP", 160) > Z_LIMIT


def logistic_model(groups, rows):
    """Its base gives narrow clusters that lie apart, so most simulated effects have two modes."""
    base = eb.NormalGamma(mean=0, kappa=0.05, shape=4, rate=0.5)
    prior = eb.DPMixture(concentration=0.6, base=base)
    group, x = np.repeat(np.arange(groups), rows), np.cos(np.arange(groups * rows))
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 1, shape=2)
        b = eb.mixture_variable("b", prior, shape=groups)
        y = np.zeros(len(x), dtype=int)
        pm.Bernoulli("y", logit_p=beta[0] + beta[1] * x + b[group], observed=y)
    return model


def calibrated(model, **options):
    report = eb.calibrate(model, progressbar=False, **options)
    # The components swap places, so by default they are not ranked.
    ranked = {name.partition("[")[0] for name in report.table.index}
    assert ranked == {"beta", "b", "b::mean", "b::sd", "log_prior", "log_likelihood"}
    return report


@uncompiled
def test_a_logistic_model_with_random_effects_is_calibrated(monkeypatch):
    """The chains are too short for a verdict of "pass", so only the ranks are judged."""
    monkeypatch.setattr(chain, "_UPDATES", 1)
    model = logistic_model(groups=5, rows=6)
    report = calibrated(model, simulations=15, draws=8, tune=8, false_alarm=1e-3, random_seed=1)
    assert "by MixtureGibbs" in str(report)
    assert len(report.failures) == 0
    assert report.table["p_value"].min() > 1e-3 / len(report.table)


@uncompiled
def test_effects_that_ignore_the_data_fail_calibration(monkeypatch):
    right = chain.Effects
    monkeypatch.setattr(chain, "Effects", lambda base, _, *rest: right(base, np.zeros_like, *rest))
    monkeypatch.setattr(chain, "_UPDATES", 1)
    model = logistic_model(groups=5, rows=6)
    report = calibrated(model, simulations=15, draws=8, tune=8, false_alarm=1e-3, random_seed=1)
    assert report.table["p_value"].min() < 1e-3 / len(report.table)


@uncompiled
def test_known_vectors_give_the_exact_posterior():
    prior, y, _ = case("NormalInverseWishart")
    with pm.Model() as model:
        eb.mixture_variable("y", prior, loc=[3.0, -1.0], observed=y + np.array([3, -1]))
    fit = eb.mixture_from_pymc(sample(model, 400, tune=5), model, random_seed=1)
    assert type(fit) is eb.MixtureFit
    assert_allclose(fit.data, y)
    eb.check(fit, prior.update(fit.data.to_numpy()), false_alarm=1e-3).assert_passed()


@uncompiled
@pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")
@pytest.mark.parametrize("kind", ["effects", "mixed"])
def test_a_pickled_step_and_workers_give_the_same_draws(kind):
    model = tiny_model(kind, prior_of("NormalGamma"))
    step = eb.MixtureGibbs(model)
    assert (model.rvs_to_values[model["b"]] in step.vars) == (kind == "effects")
    copy, sent = cloudpickle.loads(cloudpickle.dumps((model, step)))  # as in a spawned worker
    here, there = sample(model, 3, step, tune=2), sample(copy, 3, sent, tune=2, cores=2)
    assert_array_equal(here["posterior"]["b"], there["posterior"]["b"])


@uncompiled
def test_a_second_step_on_the_mixture_is_refused():
    with tiny_model("errors", prior_of("NormalGamma")) as model:
        steps = [eb.MixtureGibbs(model), pm.Slice([model["b::mu"]])]
    with pytest.raises(ValueError, match="other than MixtureGibbs has moved b::mu"):
        sample(model, 2, steps)


@uncompiled
def test_two_mixtures_are_told_apart():
    prior = prior_of("NormalGamma")
    with pm.Model(coords={"clinic": ["a", "b"]}) as model:
        b = eb.mixture_variable("b", prior, dims="clinic")
        eb.mixture_variable("y", prior, loc=b[[0, 0, 1, 1]] + pm.Data("x", X[:, 1]), observed=Y)
    idata = sample(model, 8, tune=2)
    assert {"b::n_clusters", "y::n_clusters"} <= set(idata["sample_stats"].data_vars)
    with pytest.raises(ValueError, match=r"var_name must be one of .*\['b', 'y'\]"):
        eb.mixture_from_pymc(idata, model)
    fit = eb.mixture_from_pymc(idata, model, var_name="b")
    assert fit.partition().labels.index.tolist() == ["a", "b"]
    for call in (fit.loo, fit.replicate, lambda: fit.extend(5), lambda: fit.save("fit.nc")):
        with pytest.raises(ValueError, match="needs the whole model"):
            call()
    pm.set_data({"x": -X[:, 1]}, model=model)
    with pytest.raises(ValueError, match="values of x differ"):
        eb.mixture_from_pymc(idata, model, var_name="y")


@uncompiled
def test_new_rows_are_predicted_from_the_drawn_density():
    with pm.Model() as model:
        line = pm.Normal("slope") * pm.Data("x", X[:, 1])
        eb.mixture_variable("y", prior_of("NormalGamma"), loc=line, observed=Y, shape=line.shape)
        idata, x = sample(model, 5, tune=2), np.linspace(-9, 9, 300)
        pm.set_data({"x": x})
        new = pm.sample_posterior_predictive(
            idata, predictions=True, random_seed=1, progressbar=False
        )
    drawn = idata["posterior"].to_dataset()
    errors = new["predictions"]["y"].values - drawn["slope"].values[..., None] * x
    w, mu, sd = (drawn[name].values[:, :, None] for name in ("y::w", "y::mu", "y::sigma"))
    levels = (w * special.ndtr((errors[..., None] - mu) / sd)).sum(axis=-1)
    assert stats.kstest(levels.ravel(), "uniform").pvalue > 1e-3


@uncompiled
def test_the_manuals_examples_run(monkeypatch):
    """With short chains. The test of all the pages leaves out the blocks that sample."""
    page = Path(__file__).parents[4] / "docs" / "own-model.md"
    blocks = re.findall(r"^```py(?:thon)?\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
    short = {"draws": 4, "tune": 1, "cores": 1, "quiet": True, "compute_convergence_checks": False}
    real = partial(pm.sample, nuts={"max_treedepth": 2})
    monkeypatch.setattr(pm, "sample", lambda **given: real(**given | short))
    exec("".join(blocks), names := {})
    plt.close("all")
    assert len(names["fit"].data) == 60
    assert names["new"]["predictions"]["y"].shape == (2, 4, 2)
