import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import exactbayes as eb
from conjugate_cases import CASES
from pymc_runs import log_density, nuts
from uncompiled import uncompiled

Y = np.array([2.3, -0.4, 4.1, 1.7, 3.2, 19.0])
WEIGHTS = np.array([0.9, 1.4, 0.6, 2.2, 1.1, 0.05])
UNKNOWN = eb.Gamma(shape=3, rate=0.4)
BASE = CASES["NormalGamma"].prior


@pytest.mark.parametrize("family", ["NormalMean", "GammaPrecision", "NormalGamma"])
@pytest.mark.parametrize("df", [3.5, UNKNOWN], ids=["df known", "df unknown"])
@pytest.mark.parametrize("marginalize", [True, False, None], ids=["marginal", "latent", "default"])
def test_the_log_density_is_scipys(family, df, marginalize):
    case = CASES[family]
    point = case.some_unknowns()[0]
    expected = case.log_density(case.prior, **point)
    mu, sigma = point.get("mu", 0.8), point.get("precision", 1.3**-2) ** -0.5
    if df is UNKNOWN:
        point["df"] = 3.5
        expected += stats.gamma.logpdf(3.5, 3, scale=1 / 0.4)
    if marginalize or (marginalize is None and df is UNKNOWN):
        expected += stats.t.logpdf(Y, 3.5, mu, sigma).sum()
    else:
        point["weight"] = WEIGHTS
        expected += stats.gamma.logpdf(WEIGHTS, 3.5 / 2, scale=2 / 3.5).sum()
        expected += stats.norm.logpdf(Y, mu, sigma / np.sqrt(WEIGHTS)).sum()
    model = eb.student_t_model(Y, eb.StudentT(df=df, base=case.prior), marginalize=marginalize)
    assert_allclose(log_density(model)(**point), expected, rtol=1e-11)


@pytest.mark.parametrize(
    ("df", "extra"), [(3.5, "weight"), pytest.param(UNKNOWN, "df", marks=pytest.mark.slow)]
)
def test_mcmc_finds_the_exact_posterior(df, extra):
    prior = eb.StudentT(df=df, base=BASE)
    model = eb.student_t_model(Y, prior)
    draws = nuts(model, draws=2000)
    assert set(draws.posterior) == {"mu", "precision", "sigma", extra}
    eb.check(draws, prior.update(Y), 0.001).assert_passed()
    assert eb.check(draws, eb.StudentT(df=30, base=BASE).update(Y)).verdict == "fail"


@uncompiled
def test_by_default_no_row_is_scored_by_its_own_weight():
    model = eb.student_t_model(Y, eb.StudentT(df=4, base=BASE))
    draws = pm.sample_prior_predictive(3, random_seed=1, model=model)
    draws["posterior"] = posterior = draws["prior"].to_dataset()
    pm.compute_log_likelihood(draws, model=model, progressbar=False)
    mu, sigma = (posterior[name].values[..., None] for name in ("mu", "sigma"))
    assert_allclose(draws.log_likelihood["y"], stats.t.logpdf(Y, 4, mu, sigma), rtol=1e-9)


def test_the_weights_do_not_change_a_solutions_leave_one_out_scores():
    prior = eb.StudentT(df=4, base=BASE)
    whole = prior.log_evidence(Y)
    expected = [whole - prior.log_evidence(np.delete(Y, row)) for row in range(len(Y))]
    scores = eb.solve(eb.student_t_model(Y, prior), random_seed=0).loo()
    assert_allclose(scores.elpd_i, expected, atol=1e-3)


def test_it_stands_alone_unless_it_is_named():
    prior = eb.StudentT(df=4, base=eb.NormalGamma.flat())
    with pm.Model() as outer:
        eb.student_t_model(Y, prior)
        eb.student_t_model(Y, prior, name="t")
    assert [rv.name for rv in outer.basic_RVs] == ["t::precision", "t::mu", "t::weight", "t::y"]


def test_bad_calls_are_refused():
    with pytest.raises(TypeError, match="needs a StudentT prior"):
        eb.student_t_model(Y, BASE)
    with pytest.raises(ValueError, match="marginalize must be one of"):
        eb.student_t_model(Y, marginalize="no")
    with pytest.raises(ValueError, match="improper unless df exceeds 1"):
        eb.student_t_model([0, 0, 0, 1, 2], eb.StudentT(df=1, base=eb.NormalGamma.flat()))
