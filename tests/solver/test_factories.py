"""Each factory's model, solved from its graph alone, gives that family's closed form."""

import numpy as np
import pytest

import exactbayes as eb
from solver_cases import assert_same_distribution, true_error

RNG = np.random.default_rng(3)
Y, TABLE = RNG.normal(3, 2, 15), RNG.normal(size=(25, 4)) @ RNG.normal(size=(4, 4)) + 2
CASES = {
    "normal_mean": (eb.NormalMean(mean=1, sd=3, noise_sd=2), Y, {}),
    "gamma_precision": (eb.GammaPrecision(shape=2, rate=3, known_mean=2.5), Y, {}),
    "normal_gamma": (eb.NormalGamma(mean=1, kappa=0.5, shape=2, rate=3), Y, {}),
    "beta_binomial": (eb.BetaBinomial(a=0.5, b=2), [3, 0, 7], {"trials": [9, 4, 12]}),
    "gamma_poisson": (eb.GammaPoisson(shape=0.5, rate=2), [3, 0, 7], {"exposure": [1, 0.5, 2]}),
    "dirichlet_categorical": (eb.DirichletCategorical(concentration=[1, 2, 4]), [0, 0, 2], {}),
}


def solution_of(factory, y, prior, **facts):
    return eb.solve(getattr(eb, f"{factory}_model")(y, prior, **facts), random_seed=0)


@pytest.mark.parametrize("factory", CASES)
def test_closed_form_and_evidence(factory):
    prior, y, facts = CASES[factory]
    solution = solution_of(factory, y, prior, **facts)
    for name, exact in prior.update(y, **facts).marginals().items():
        assert_same_distribution(solution.marginals()[name], exact)
    assert solution.log_evidence == pytest.approx(prior.log_evidence(y, **facts), abs=1e-6)


@pytest.mark.parametrize(("unit", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e8)])
@pytest.mark.parametrize("flat", [False, True])
def test_units_and_origin_do_not_matter(unit, shift, flat):
    y = Y * unit + shift
    prior = eb.NormalGamma.flat() if flat else eb.NormalGamma.for_data(y)
    solution = solution_of("normal_gamma", y, prior)
    for name, exact in prior.update(y).marginals().items():
        assert_same_distribution(solution.marginals()[name], exact)
    assert (solution.log_evidence is None) == flat


@pytest.mark.slow
@pytest.mark.parametrize(("columns", "most"), [(2, 1e-4), (4, 1e-2)])
def test_normal_inverse_wishart(columns, most):
    y = TABLE[:, :columns]
    prior = eb.NormalInverseWishart.for_data(y)
    solution, exact = solution_of("normal_inverse_wishart", y, prior), prior.update(y)
    assert_same_distribution(solution.marginals()["mu"], exact.marginals()["mu"], most)
    cov = solution.marginals()["cov"]
    assert (
        np.abs(cov.mean() - exact.scale / (exact.df - columns - 1)) <= cov.error * cov.std()
    ).all()
    assert solution.log_evidence == pytest.approx(prior.log_evidence(y), abs=most)


@pytest.mark.slow
@pytest.mark.parametrize(("df", "marginalize"), [(4, False), (4, True), (None, True)])
def test_student_t(df, marginalize):
    y = eb.datasets.newcomb()[:25]
    prior = eb.StudentT.for_data(y) if df is None else eb.StudentT.for_data(y, df=df)
    solution = solution_of("student_t", y, prior, marginalize=marginalize)
    for name, exact in prior.update(y).marginals().items():
        if name != "weight" or not marginalize:
            assert_same_distribution(solution.marginals()[name], exact, 2e-4)


@pytest.mark.slow
def test_dirichlet_process_built_from_sticks():
    y, edges = eb.datasets.newcomb(), [0, 15, 20, 25, 30, 35, 45]
    prior = eb.DirichletProcess.for_data(y)
    solution = eb.solve(eb.dirichlet_process_model(y, prior, edges=edges), random_seed=0)
    exact, p = prior.update(y).on_cells(edges).marginals()["p"], solution.marginals()["p"]
    assert true_error(p, exact.mean(), exact.std()) <= min(p.error.max(), 1e-2)
    assert "error" not in solution.summary()
