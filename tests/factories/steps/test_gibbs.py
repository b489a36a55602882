"""A right step fails one of these with a chance of at most 1e-3."""

from itertools import accumulate, product

import cloudpickle
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pymc.step_methods.state import equal_dataclass_values
from scipy import special, stats

import exactbayes as eb
from exactbayes._core.observations import Observations
from exactbayes.factories.steps import stick_chain
from exactbayes.factories.steps.stick_chain import StickChain
from mixture_cases import (
    FAMILIES,
    GALAXY_PRIOR,
    Z_LIMIT,
    block_evidence,
    blocks_of,
    case,
    largest_z,
    prior_of,
)
from mixture_tiers import by_family
from uncompiled import uncompiled


@uncompiled
def sample(model, draws=700, step=None, **options):
    defaults = {"tune": 20, "chains": 2, "cores": 1, "random_seed": 1, "quiet": True}
    options = defaults | {"compute_convergence_checks": False} | options
    return pm.sample(draws, model=model, step=step or eb.MixtureGibbs(model), **options)


@pytest.mark.parametrize("family", by_family(FAMILIES, quick={"NormalGamma"}))
def test_pm_sample_finds_the_exact_posterior(family):
    law = ["DP", "DP with Gamma"][list(FAMILIES).index(family) % 2]
    prior, y, row_data = case(family, law)
    model, exact = eb.dp_mixture_model(y, prior, **row_data), prior.update(y, **row_data)
    eb.check(sample(model), exact, false_alarm=1e-3).assert_passed()


def truncated_means(prior, y):
    """Of each stick's size, the first two weights and α, by listing all 3ⁿ labellings."""
    evidence, gamma = block_evidence(prior.base, y, {}), prior.concentration
    alpha, density = np.array([gamma]), 1.0
    if isinstance(gamma, eb.Gamma):
        alpha = np.linspace(0.0025, 25, 5000)
        density = stats.gamma.pdf(alpha, gamma.shape, scale=1 / gamma.rate)
    totals, mass = 0.0, 0.0
    for labels in product(range(3), repeat=len(y)):
        a, b, c = np.bincount(labels, minlength=3)
        chance = alpha**2 * special.beta(1 + a, alpha + b + c) * special.beta(1 + b, alpha + c)
        chance = chance * density * np.exp(sum(map(evidence, blocks_of(labels))))
        first = (1 + a) / (1 + alpha + a + b + c)
        second = (1 - first) * (1 + b) / (1 + alpha + b + c)
        totals += np.array(np.broadcast_arrays(a, b, c, first, second, alpha)) @ chance
        mass += chance.sum()
    return totals / mass


def z_at_three_sticks(law):
    prior, y, _ = case("NormalGamma", law)
    chain, rng = StickChain(prior, Observations(y[:, None]), 3), np.random.default_rng(1)
    states = list(accumulate([rng] * 3049, chain.advance, initial=chain.start(rng)))[50:]
    draws = np.array([[*s.sizes, *np.exp(s.log_weights[:2]), s.concentration] for s in states])
    return largest_z(draws, truncated_means(prior, y))


@pytest.mark.parametrize("law", ["DP", "DP with Gamma"])
@pytest.mark.slow
def test_three_sticks_are_sampled_as_truncated(law):
    assert z_at_three_sticks(law) < Z_LIMIT


@pytest.mark.slow
def test_forgetting_the_truncation_is_caught(monkeypatch):
    monkeypatch.setattr(stick_chain, "_log_last_factor", lambda size, concentration: 0.0)
    assert z_at_three_sticks("DP") > Z_LIMIT


@pytest.mark.slow
def test_using_the_last_stick_warns():
    prior, y, _ = case("NormalGamma")
    model = eb.dp_mixture_model(y, prior, truncation=3)
    with pytest.warns(eb.TruncationWarning, match="last of the 3 sticks"):
        idata = sample(model, 500)
    assert idata["sample_stats"]["last_stick_used"].mean() > 0.5
    with pytest.warns(eb.TruncationWarning, match="Raise truncation"):
        eb.mixture_from_pymc(idata, model, random_seed=1)


@pytest.mark.parametrize("concentration", [1e-6, eb.Gamma(shape=1e-3, rate=1)])
@pytest.mark.slow
def test_tiny_concentrations_stay_finite(concentration):
    prior = prior_of("NormalGamma", concentration=concentration)
    posterior = sample(eb.dp_mixture_model([0.1, 0.3, 0.2], prior, truncation=5), 100)["posterior"]
    assert all(np.isfinite(values).all() for values in posterior.data_vars.values())
    assert_allclose(posterior["w"].sum("component"), 1)


@pytest.mark.slow
def test_awkward_units_give_the_same_draws():
    y = FAMILIES["NormalGamma"][1]
    plain, tiny = (sample(eb.dp_mixture_model(unit * y), 20)["posterior"] for unit in (1, 1e-9))
    assert_allclose(tiny["mu"], 1e-9 * plain["mu"], rtol=1e-6)


@pytest.mark.slow
def test_data_are_read_when_a_chain_starts():
    model = eb.dp_mixture_model([0.0, 0.1, 0.2], GALAXY_PRIOR)
    step, y = eb.MixtureGibbs(model), np.array([-2.0, 2.0, 2.1, 2.2, 6.0])
    pm.set_data({"y_data": y}, model=model)
    model, step = cloudpickle.loads(cloudpickle.dumps((model, step)))  # as in a spawned worker
    idata = sample(model, step=step)
    eb.check(idata, GALAXY_PRIOR.update(y), false_alarm=1e-3).assert_passed()


@pytest.mark.slow
def test_spawned_workers_give_the_same_draws():
    model = eb.dp_mixture_model([-2.0, 2.0, 2.1, 2.2, 6.0], GALAXY_PRIOR)
    here, there = sample(model, 5), sample(model, 5, cores=2, mp_ctx="spawn")
    assert_array_equal(here["posterior"]["mu"], there["posterior"]["mu"])


@pytest.mark.slow
def test_other_variables_are_left_to_pymc():
    with pm.Model() as model:
        pm.Bernoulli("coin", 0.3)
        inner = eb.dp_mixture_model([0.0, 1.0, 3.0], GALAXY_PRIOR, name="inner")
    idata = sample(model, step=eb.MixtureGibbs(inner))
    eb.check(idata, {"coin": stats.bernoulli(0.3)}, false_alarm=1e-3).assert_passed()
    eb.check(idata, GALAXY_PRIOR.update([0.0, 1.0, 3.0]), false_alarm=1e-3).assert_passed()


def with_potential(model):
    with model:
        pm.Potential("tilt", model["mu"].sum())
    return model


def with_more_data(model):
    with model:
        pm.Normal("z", model["w"][0], observed=1.0)
    return model


@pytest.mark.parametrize(
    ("alter", "message"),
    [
        (with_potential, "tilt depends on the mixture"),
        (with_more_data, "z depends on the mixture"),
        (lambda m: pm.do(m, {"concentration": 2.0}), "concentration is no longer a free"),
        (lambda m: pm.do(m, {"w": np.full(4, 0.25)}), "of y has changed"),
        (lambda m: pm.observe(m, {"y": [5.0, 6.0]}), "of y has changed"),
        (lambda m: pm.observe(m, {"mu": np.zeros(4)}), "mu is no longer a free"),
        (pm.model.transform.conditioning.remove_value_transforms, "transform of concentration"),
        (lambda m: eb.normal_gamma_model([1.0, 2.0]), "needs a model that dp_mixture_model made"),
    ],
)
def test_an_altered_model_is_refused(alter, message):
    model = eb.dp_mixture_model([0.0, 1.0], prior_of("NormalGamma", "DP with Gamma"), truncation=4)
    assert len(eb.MixtureGibbs(model.copy()).vars) == 4
    with pytest.raises(ValueError, match=message):
        eb.MixtureGibbs(alter(model))


@pytest.mark.slow
def test_a_pymc_run_gives_the_answers_of_a_fit():
    prior, y, _ = case("NormalGamma", "DP with Gamma")
    model, exact = eb.dp_mixture_model(y, prior), prior.update(y)
    idata = sample(model, 1000)
    fit = eb.mixture_from_pymc(idata, model, random_seed=1)
    eb.check(fit, exact, false_alarm=1e-3).assert_passed()
    left_out = [exact.log_evidence - prior.log_evidence(np.delete(y, i)) for i in range(6)]
    assert largest_z(np.exp(-fit._draws.held_out), np.exp(np.negative(left_out))) < Z_LIMIT
    assert fit.partition().labels.index.tolist() == list(range(6))
    with pytest.raises(ValueError, match="other data"):
        eb.mixture_from_pymc(idata, eb.dp_mixture_model(y + 1, prior))


def test_a_seeded_step_can_be_saved_and_restored():
    model = eb.dp_mixture_model([0.0, 1.0, 3.0], prior_of("NormalGamma", "DP with Gamma"))

    def walk(step):
        return [step.step({})[0]["mu"] for _ in range(5)]

    step, twin, other = (eb.MixtureGibbs(model, rng=seed) for seed in (1, 1, 2))
    assert_array_equal(walk(step), walk(twin))
    saved, onward = step.sampling_state, walk(step)
    assert not np.array_equal(walk(other), onward)
    other.sampling_state = saved
    assert equal_dataclass_values(other.sampling_state, twin.sampling_state)
    assert_array_equal(walk(other), onward)
