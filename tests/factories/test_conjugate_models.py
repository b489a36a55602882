"""Each conjugate factory: its log density against SciPy's, and its MCMC against the closed form."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import exactbayes as eb
from conjugate_cases import CASES, COLUMN, TABLE
from exactbayes._core.value import fields_of
from exactbayes.factories.parts.variables import conjugate_model, variables_for
from exactbayes.families.contract import family_of
from exactbayes.graph.reading.faults import HAS_FAULTS
from pymc_runs import BRIEFLY, log_density, nuts, nuts_in_python
from uncompiled import uncompiled

FACTORIES = {
    "NormalMean": eb.normal_mean_model,
    "GammaPrecision": eb.gamma_precision_model,
    "NormalGamma": eb.normal_gamma_model,
    "NormalInverseWishart": eb.normal_inverse_wishart_model,
    "GammaPoisson": eb.gamma_poisson_model,
    "BetaBinomial": eb.beta_binomial_model,
}
every_family = pytest.mark.parametrize("family", FACTORIES)
NEWCOMB = eb.datasets.newcomb()


def model_of(family, **options):
    case = CASES[family]
    return FACTORIES[family](case.y, case.prior, **case.row_data, **options)


@every_family
def test_the_log_density_is_scipys(family):
    case, density = CASES[family], log_density(model_of(family))
    for unknowns in case.some_unknowns():
        expected = case.log_joint(**unknowns)
        free = variables_for(case.prior).free_values(unknowns)
        if "cov" in unknowns:  # the model's variable is Wishart, where SciPy's is its inverse
            expected += stats.wishart.logpdf(free["whitened_precision"], 7.5, np.eye(3))
            expected -= stats.invwishart.logpdf(unknowns["cov"], 7.5, case.prior.scale)
            if HAS_FAULTS:  # PyMC 6.3 takes the log 2 of the Wishart's constant in single precision
                expected -= 7.5 * 3 / 2 * (float(np.float32(np.log(2))) - np.log(2))
        assert_allclose(density(**free), expected, rtol=1e-11)


def test_the_log_density_of_independent_columns_is_scipys():
    case = CASES["DiagonalNormalGamma"]
    model = conjugate_model(eb.DiagonalNormalGamma, "", case.y, case.prior, None)
    unknowns = case.some_unknowns()[0]
    assert_allclose(log_density(model)(**unknowns), case.log_joint(**unknowns), rtol=1e-11)


@pytest.mark.parametrize(
    ("family", "sample"),
    [
        *((family, nuts_in_python) for family in ("NormalMean", "GammaPrecision")),
        *(pytest.param(family, nuts, marks=pytest.mark.slow) for family in FACTORIES),
    ],
)
def test_mcmc_finds_the_exact_posterior(family, sample):
    case, draws = CASES[family], sample(model_of(family))
    report = eb.check(draws, case.posterior, 0.001)
    report.assert_passed()
    assert not any("not compared" in note for note in report.notes)
    assert eb.check(draws, case.prior.update(**case.rows(slice(2)))).verdict == "fail"


def test_the_flat_prior_is_flat_in_mu_and_log_precision():
    density = log_density(eb.normal_gamma_model(COLUMN, eb.NormalGamma.flat()))
    for mu, precision in [(1.1, 0.3), (-4.0, 2.5)]:
        expected = stats.norm.logpdf(COLUMN, mu, precision**-0.5).sum() - np.log(precision)
        assert_allclose(density(mu=mu, precision=precision), expected, rtol=1e-11)
    with pytest.raises(ValueError, match="improper"):
        eb.normal_gamma_model([4, 4], eb.NormalGamma.flat())


@pytest.mark.slow
def test_mcmc_copes_with_the_flat_prior_in_tiny_units():
    y, flat = NEWCOMB * 1e-9, eb.NormalGamma.flat()
    draws = pm.sample(model=eb.normal_gamma_model(y, flat), **BRIEFLY)
    eb.check(draws, flat.update(y), 0.001).assert_passed()


@pytest.mark.parametrize(
    "family",
    ["NormalMean", "NormalGamma", pytest.param("NormalInverseWishart", marks=pytest.mark.slow)],
)
@uncompiled
def test_in_extreme_units_the_sampler_sees_one_problem(family):
    """Up to the data's own Jacobian, so that what converges in one unit does in all."""

    def seen(unit):
        y = CASES[family].y * unit
        known = {"noise_sd": 1.3 * unit} if family == "NormalMean" else {}
        model = FACTORIES[family](y, getattr(eb, family).for_data(y, **known))
        shapes = [6, 3] if family == "NormalInverseWishart" else [(), ()]
        point = {v.name: np.full(n, 0.3) for v, n in zip(model.value_vars, shapes, strict=False)}
        if "precision_log__" in point:
            point["precision_log__"] -= 2 * np.log(unit)
        return model.compile_logp()(point) + y.size * np.log(unit)

    assert_allclose(seen(1e-9), seen(1e9), rtol=1e-10)


def test_counts_beyond_32_bits():
    y, trials, p = np.array([3e9, 5e11]), np.array([1e10, 1.6e12]), 0.3124
    expected = stats.binom.logpmf(y, trials, p).sum()
    model = eb.beta_binomial_model(y.astype(int), trials=trials.astype(int))
    # Both sum terms near 1e13, which keep two decimals.
    assert_allclose(log_density(model)(p=p), expected, rtol=0, atol=0.1)
    prior = eb.GammaPoisson(shape=1, rate=1)
    model = eb.gamma_poisson_model(y.astype(int), prior, exposure=trials)
    expected = stats.poisson.logpmf(y, p * trials).sum() - p
    assert_allclose(log_density(model)(lam=p), expected, rtol=0, atol=0.1)


@pytest.mark.slow
def test_mcmc_copes_with_a_trillion_trials():
    y, trials = [3 * 10**9, 5 * 10**11], [10**10, 16 * 10**11]
    draws = nuts(eb.beta_binomial_model(y, trials=trials))
    eb.check(draws, eb.BetaBinomial(a=1, b=1).update(y, trials=trials), 0.001).assert_passed()


@uncompiled
def test_data_can_be_swapped_for_more_rows():
    model = model_of("BetaBinomial")
    y, trials = [1, 0, 4, 2, 2, 5, 3], [3, 1, 9, 2, 4, 5, 8]
    pm.set_data({"y_data": y, "trials": trials}, model=model)
    expected = stats.binom.logpmf(y, trials, 0.4).sum() + stats.beta.logpdf(0.4, 2.5, 1.7)
    assert_allclose(log_density(model)(p=0.4), expected, rtol=1e-11)


@every_family
@uncompiled
def test_prior_and_posterior_prediction_and_the_log_likelihood(family):
    case, model = CASES[family], model_of(family)
    prior = pm.sample_prior_predictive(3, random_seed=1, model=model)
    draws = prior.copy()
    draws["posterior"] = prior["prior"].to_dataset()
    pm.compute_log_likelihood(draws, progressbar=False, model=model)
    first = {name: draws.posterior[name].values[0, 0] for name in family_of(case.prior).unknowns}
    expected = case.log_likelihood(case.y, **first, **case.row_data)
    assert_allclose(draws.log_likelihood["y"][0, 0], expected, rtol=1e-9)
    replicated = pm.sample_posterior_predictive(draws, model, progressbar=False, random_seed=1)
    assert replicated.posterior_predictive["y"].shape == (1, 3, *case.y.shape)


@every_family
def test_a_factory_stands_alone_unless_it_is_named(family):
    with pm.Model() as outer:
        alone = model_of(family)
        assert not outer.named_vars
        model_of(family, name="first")
        model_of(family, name="second")
    prefixed = {f"{name}::{short}" for name in ("first", "second") for short in alone.named_vars}
    assert set(outer.named_vars) == prefixed
    assert alone.named_vars_to_dims["y"][0] == "obs"


def test_nested_models_keep_their_own_data():
    case, flat = CASES["NormalMean"], eb.NormalGamma.flat()
    with pm.Model() as outer:
        model_of("NormalMean", name="a")
        eb.normal_gamma_model(NEWCOMB, flat, name="b")
    expected = case.log_joint(mu=0.4) + stats.norm.logpdf(NEWCOMB, 25, 10).sum() - np.log(0.01)
    found = log_density(outer)(**{"a::mu": 0.4, "b::mu": 25, "b::precision": 0.01})
    assert_allclose(found, expected, rtol=1e-11)


def test_labels_reach_the_model_and_columns_are_matched():
    frame = pd.DataFrame(TABLE, index=list("uvwxyz"), columns=["<b>é", "$x$", "a/b"])
    prior, turned = eb.NormalInverseWishart.for_data(frame), frame.iloc[:, ::-1].copy()
    model = eb.normal_inverse_wishart_model(turned, prior)
    turned *= 2
    assert model.coords["feature"] == tuple(frame.columns)
    assert model.coords["obs"] == tuple(frame.index)
    assert_array_equal(model["y_data"].get_value(), TABLE)


@every_family
def test_bad_calls_are_refused(family):
    case, factory = CASES[family], FACTORIES[family]
    with pytest.raises(TypeError, match=f"needs a {family} prior"):
        factory(case.y, stats.norm())
    with pytest.raises(ValueError, match="missing"):  # PyMC would impute them
        factory(case.y * np.nan, case.prior, **case.row_data)


@pytest.mark.parametrize("family", ["NormalMean", "GammaPrecision"])
def test_a_default_asks_for_what_data_cannot_tell(family):
    with pytest.raises(TypeError, match=r"takes the (mean|noise) as known"):
        FACTORIES[family](COLUMN)


@pytest.mark.parametrize(
    "change", [{"sigma": 2.0}, {"precision": 0.25}], ids=["sigma", "precision"]
)
@pytest.mark.parametrize(
    ("build", "law"),
    [
        (lambda: model_of("NormalGamma"), stats.norm(0.8, 2)),
        (lambda: model_of("GammaPrecision"), stats.norm(0.8, 2)),
        (lambda: eb.normal_gamma_model(COLUMN, eb.NormalGamma.flat()), stats.norm(0.8, 2)),
        (lambda: student_t(marginalize=True), stats.t(4, 0.8, 2)),
        (lambda: student_t(), stats.t(4, 0.8, 2)),
        (lambda: pm.do(student_t(marginalize=False), {"weight": [4.0] * 6}), stats.norm(0.8, 1)),
    ],
    ids=["NormalGamma", "GammaPrecision", "flat", "marginal t", "default t", "latent t"],
)
@uncompiled
def test_an_intervention_on_the_scale_reaches_y(build, law, change):
    model = build()
    model = pm.do(model, change | ({"mu": 0.8} if "mu" in model.named_vars else {}))
    assert_allclose(pm.logp(model["y"], COLUMN).eval(), law.logpdf(COLUMN), rtol=1e-7)


def student_t(**options):
    return eb.student_t_model(COLUMN, eb.StudentT.for_data(COLUMN, df=4), **options)


def test_single_precision_is_refused_where_it_would_change_the_data():
    with pytensor.config.change_flags(floatX="float32"):
        for y in (1e7 + COLUMN / 10, 1e60 * COLUMN, 1e-60 * COLUMN):
            with pytest.raises(ValueError, match="y_data would lose its digits"):
                eb.normal_gamma_model(y)
        with pytest.raises(ValueError, match="trials would lose its digits"):
            eb.beta_binomial_model([2**24], trials=2**24 + 1)
        assert_allclose(eb.normal_gamma_model(COLUMN)["y_data"].get_value(), COLUMN, rtol=1e-7)


@uncompiled
def test_a_subclass_has_its_parents_model():
    case = CASES["NormalGamma"]
    mine = type("Mine", (eb.NormalGamma,), {})(**fields_of(case.prior))
    found = log_density(eb.normal_gamma_model(case.y, mine))(mu=0.3, precision=2)
    assert_allclose(found, case.log_joint(mu=0.3, precision=2), rtol=1e-11)
